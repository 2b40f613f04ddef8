//! What makes two values the same group key, in a form that is quick to hash and to compare.

use std::hash::{BuildHasher, Hasher};

use aggrow_column::Column;
use aggrow_value::{Collation, Value, sort_key};
use arrow::array::StringViewArray;

/// Equal values have equal identities, whatever their types and columns: 1, 1.0 and long 1 are one integer.
#[derive(Clone, Copy)]
pub enum Identity<'a> {
    Integer(i64),
    /// A short string as its Arrow view, whose low bits are a length up to 12; or else a tag above that, and 96 bits.
    Fixed(u128),
    /// As words, which move without the stalls of unaligned bytes.
    ObjectId([u32; 3]),
    /// A longer string.
    Text(&'a [u8]),
    /// The sort key of anything else.
    Encoded(&'a [u8]),
}

const MAX_INLINE: u32 = 12;

/// The low bits with which other forms are hashed. No two keys may be hashed alike under every seed.
const INTEGER_TAG: u128 = 0xFFFF_FFFE;
const OBJECT_ID_TAG: u128 = 0xFFFF_FFFF;

#[inline]
fn fixed(tag: u32, bits: impl Into<u128>) -> Identity<'static> {
    Identity::Fixed(bits.into() << 32 | u128::from(MAX_INLINE + 1 + tag))
}

impl Identity<'_> {
    #[inline(always)]
    pub fn hash(self, hasher: &impl BuildHasher) -> u64 {
        let mut state = hasher.build_hasher();
        match self {
            Identity::Integer(integer) => {
                state.write_u128(u128::from(integer as u64) << 64 | INTEGER_TAG)
            }
            Identity::Fixed(bits) => state.write_u128(bits),
            Identity::ObjectId([a, b, c]) => {
                state.write_u128(
                    u128::from(a) << 96 | u128::from(b) << 64 | u128::from(c) << 32 | OBJECT_ID_TAG,
                );
            }
            Identity::Text(bytes) => state.write(bytes),
            Identity::Encoded(bytes) => {
                state.write(bytes);
                state.write_u8(1);
            }
        }
        state.finish()
    }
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
        Value::Bool(truth) => fixed(2, truth),
        Value::ObjectId(id) => Identity::ObjectId(bytemuck::cast(id)),
        Value::String(text) | Value::Symbol(text) if collation.is_simple() => of_text(text),
        _ => {
            scratch.clear();
            sort_key::write(value, collation, scratch);
            Identity::Encoded(scratch)
        }
    }
}

/// Under the simple collation.
#[inline(always)]
fn of_string(strings: &StringViewArray, row: usize) -> Identity<'_> {
    let view = strings.views()[row];
    match view as u32 {
        ..=MAX_INLINE => Identity::Fixed(view),
        _ => Identity::Text(strings.value(row).as_bytes()),
    }
}

/// Makes something of the identity of each row.
pub trait Visitor {
    type Output;

    fn one(&mut self, identity: Identity<'_>) -> Self::Output;

    /// The same for rows whose identities are cheap to get, in any order and more than once.
    #[inline(always)]
    fn all<'a>(
        &mut self,
        len: usize,
        identity: impl Fn(usize) -> Identity<'a>,
    ) -> Vec<Self::Output> {
        (0..len).map(|row| self.one(identity(row))).collect()
    }
}

/// Visits each row, in a loop that is specialised for the column's type.
#[inline]
pub fn visit<V: Visitor>(
    column: &Column,
    collation: &Collation,
    visitor: &mut V,
) -> Vec<V::Output> {
    let len = column.len();
    match column {
        Column::Int(ints) => visitor.all(len, |row| Identity::Integer(ints.values()[row].into())),
        Column::Long(longs) => visitor.all(len, |row| Identity::Integer(longs.values()[row])),
        Column::Double(doubles) => visitor.all(len, |row| of_double(doubles.values()[row])),
        Column::Date(dates) => visitor.all(len, |row| fixed(1, dates.values()[row] as u64)),
        Column::ObjectId(ids) => {
            let ids = ids.values();
            visitor.all(len, |row| Identity::ObjectId(bytemuck::cast(ids[row])))
        }
        Column::Bool(truths) => visitor.all(len, |row| fixed(2, truths.value(row))),
        Column::String(strings) if collation.is_simple() => visitor.all(
            len,
            #[inline(always)]
            |row| of_string(strings, row),
        ),
        _ => {
            let mut results = Vec::with_capacity(len);
            let mut scratch = Vec::new();
            column.for_each(|value| {
                results.push(visitor.one(of_value(value, collation, &mut scratch)))
            });
            results
        }
    }
}
