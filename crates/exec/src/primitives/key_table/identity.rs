//! What makes two values the same group key, in a form that is quick to hash and to compare.

use aggrow_column::Column;
use aggrow_value::{Collation, Value, sort_key};

/// Equal values have equal identities, whatever their types and columns: 1, 1.0 and long 1 are one integer.
#[derive(Clone, Copy, Hash)]
pub enum Identity<'a> {
    Integer(i64),
    /// A short string as its Arrow view, whose low bits are a length up to 12; or else a tag above that, and 96 bits.
    Fixed(u128),
    /// A longer string.
    Text(&'a [u8]),
    /// The sort key of anything else.
    Encoded(&'a [u8]),
}

const MAX_INLINE: u32 = 12;

fn fixed(tag: u32, bits: impl Into<u128>) -> Identity<'static> {
    Identity::Fixed(bits.into() << 32 | u128::from(MAX_INLINE + 1 + tag))
}

#[inline]
fn of_object_id(id: &[u8]) -> Identity<'static> {
    let mut bits = [0; 16];
    bits[..12].copy_from_slice(id);
    fixed(2, u128::from_le_bytes(bits))
}

#[inline]
fn of_double(number: f64) -> Identity<'static> {
    match Value::Double(number).as_exact_i64() {
        Some(integer) => Identity::Integer(integer),
        None => fixed(0, if number.is_nan() { f64::NAN } else { number }.to_bits()),
    }
}

fn of_text(text: &str) -> Identity<'_> {
    if text.len() <= MAX_INLINE as usize {
        Identity::Fixed(arrow::array::make_view(text.as_bytes(), 0, 0))
    } else {
        Identity::Text(text.as_bytes())
    }
}

/// The identity of any value. It may borrow `scratch`.
pub fn of_value<'a>(
    value: Value<'a>,
    collation: &Collation,
    scratch: &'a mut Vec<u8>,
) -> Identity<'a> {
    match value {
        Value::Int(int) => Identity::Integer(int.into()),
        Value::Long(long) => Identity::Integer(long),
        Value::Double(double) => of_double(double),
        Value::Decimal(decimal) if let Some(integer) = decimal.to_exact_i64() => {
            Identity::Integer(integer)
        }
        Value::Decimal(decimal) if let (double, false) = decimal.floor_f64() => of_double(double),
        Value::Date(millis) => fixed(1, millis as u64),
        Value::ObjectId(id) => of_object_id(&id),
        Value::String(text) | Value::Symbol(text) if collation.is_simple() => of_text(text),
        _ => {
            scratch.clear();
            sort_key::write(value, collation, scratch);
            Identity::Encoded(scratch)
        }
    }
}

/// Maps the identity of each row, in a loop that is specialised for the column's type.
#[inline]
pub fn map<T>(
    column: &Column,
    collation: &Collation,
    mut map: impl FnMut(Identity<'_>) -> T,
) -> Vec<T> {
    match column {
        Column::Int(array) => array
            .values()
            .iter()
            .map(|&int| map(Identity::Integer(int.into())))
            .collect(),
        Column::Long(array) => array
            .values()
            .iter()
            .map(|&long| map(Identity::Integer(long)))
            .collect(),
        Column::Double(array) => array
            .values()
            .iter()
            .map(|&double| map(of_double(double)))
            .collect(),
        Column::Date(array) => array
            .values()
            .iter()
            .map(|&millis| map(fixed(1, millis as u64)))
            .collect(),
        Column::ObjectId(ids) => ids
            .values()
            .iter()
            .map(|id| map(of_object_id(id)))
            .collect(),
        Column::String(array) if collation.is_simple() => {
            let identity = |(row, &view): (usize, &u128)| match view as u32 {
                ..=MAX_INLINE => map(Identity::Fixed(view)),
                _ => map(Identity::Text(array.value(row).as_bytes())),
            };
            array.views().iter().enumerate().map(identity).collect()
        }
        _ => {
            let mut results = Vec::with_capacity(column.len());
            let mut scratch = Vec::new();
            column.for_each(|value| results.push(map(of_value(value, collation, &mut scratch))));
            results
        }
    }
}
