//! Arrays as BSON's binary vectors: a byte for the type of the items, one for the unused bits, then the items.

use aggrow_value::{Arena, ArenaVec, Result, Value, bail, codes, ensure};

use super::options::ByteOrder;
use crate::vector::{BINARY_VECTOR, FLOAT32, INT8, PACKED_BIT};

codes! {
    UNKNOWN_ITEM_TYPE = 10506600, NO_HEADER = 10506601, PARTIAL_FLOAT = 10506602, BAD_PADDING = 10506606,
    BOOL_AMONG_INTS = 16003, BOOL_AMONG_FLOATS = 16005,
}

pub(super) fn to_array<'a>(arena: &'a Arena, bytes: &[u8], order: ByteOrder) -> Result<Value<'a>> {
    let (item_type, padding, items) = match bytes {
        [] => return Ok(Value::Array(&[])),
        [_] => bail!(
            NO_HEADER,
            "a binary vector starts with two bytes, and this has one"
        ),
        [
            item_type @ (INT8 | PACKED_BIT | FLOAT32),
            padding,
            items @ ..,
        ] => (*item_type, usize::from(*padding), items),
        [other, ..] => bail!(
            UNKNOWN_ITEM_TYPE,
            "{other:#04x} is not a type of binary vector"
        ),
    };
    let most_padding = if item_type == PACKED_BIT { 7 } else { 0 };
    ensure!(
        padding <= most_padding,
        BAD_PADDING,
        "this binary vector cannot have {padding} unused bits"
    );
    Ok(match item_type {
        INT8 => Value::array(
            arena,
            items.iter().map(|&byte| Value::Int((byte as i8).into())),
        ),
        PACKED_BIT => {
            let bits = 0..(items.len() * 8).saturating_sub(padding);
            Value::array(
                arena,
                bits.map(|bit| Value::Bool(items[bit / 8] << (bit % 8) & 0x80 != 0)),
            )
        }
        _ => {
            let (floats, rest) = items.as_chunks();
            ensure!(
                rest.is_empty(),
                PARTIAL_FLOAT,
                "a vector of 4-byte floats cannot have {} bytes",
                items.len()
            );
            Value::array(
                arena,
                floats
                    .iter()
                    .map(|&float| Value::Double(f32::from_le_bytes(order.swap(float)).into())),
            )
        }
    })
}

/// The vector of the narrowest type that holds the items; `None` if one fits no vector.
pub(super) fn from_array<'a>(
    arena: &'a Arena,
    items: &[Value<'_>],
    order: ByteOrder,
) -> Result<Option<Value<'a>>> {
    if !items.iter().all(|item| {
        matches!(
            item,
            Value::Bool(_) | Value::Int(-128..=127) | Value::Double(_)
        )
    }) {
        return Ok(None);
    }
    let has_bool = items.iter().any(|item| matches!(item, Value::Bool(_)));
    let numbers = items.iter().filter_map(Value::as_f64);
    let mut bytes = ArenaVec::new_in(arena);
    if items
        .iter()
        .all(|item| matches!(item, Value::Bool(_) | Value::Int(0 | 1)))
    {
        bytes.extend([PACKED_BIT, (items.len().wrapping_neg() % 8) as u8]);
        let pack = |bits: &[Value<'_>]| {
            (0..)
                .zip(bits)
                .map(|(at, bit)| u8::from(bit.is_truthy()) << (7 - at))
                .sum::<u8>()
        };
        bytes.extend(items.chunks(8).map(pack));
    } else if numbers
        .clone()
        .all(|number| f64::from(number as i8) == number)
    {
        ensure!(
            !has_bool,
            BOOL_AMONG_INTS,
            "a vector of integers cannot hold a bool"
        );
        bytes.extend([INT8, 0]);
        bytes.extend(numbers.map(|number| number as i8 as u8));
    } else {
        ensure!(
            !has_bool,
            BOOL_AMONG_FLOATS,
            "a vector of floats cannot hold a bool"
        );
        bytes.extend([FLOAT32, 0]);
        bytes.extend(numbers.flat_map(|number| order.swap((number as f32).to_le_bytes())));
    }
    Ok(Some(Value::Binary(BINARY_VECTOR, bytes.into_bump_slice())))
}
