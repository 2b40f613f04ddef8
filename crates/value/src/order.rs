//! MongoDB's order of values, across all types. It is the definition that sort keys and the typed kernels must agree with.

use std::cmp::Ordering;

use crate::{Collation, Decimal, Field, Value};

/// The order that expressions use: by the rank of the type, then by value. Missing is below null.
pub fn compare(left: Value<'_>, right: Value<'_>, collation: &Collation) -> Ordering {
    use Value::*;
    left.type_of()
        .rank()
        .cmp(&right.type_of().rank())
        .then_with(|| match (left, right) {
            (String(a) | Symbol(a), String(b) | Symbol(b)) => collation.compare(a, b),
            (Object(a), Object(b)) => compare_objects(a, b, collation),
            (Array(a), Array(b)) => {
                let mut orders = a.iter().zip(b).map(|(&a, &b)| compare(a, b, collation));
                orders
                    .find(|order| order.is_ne())
                    .unwrap_or(a.len().cmp(&b.len()))
            }
            (Binary(s, a), Binary(t, b)) => (stored_len(s, a), s, a).cmp(&(stored_len(t, b), t, b)),
            (ObjectId(a), ObjectId(b)) => a.cmp(&b),
            (Bool(a), Bool(b)) => a.cmp(&b),
            (Date(a), Date(b)) => a.cmp(&b),
            (Timestamp(a), Timestamp(b)) => a.cmp(&b),
            (Regex(a), Regex(b)) => a.cmp(b),
            (DbPointer(a @ (a_name, _)), DbPointer(b @ (b_name, _))) => {
                (a_name.len(), a).cmp(&(b_name.len(), b))
            }
            (Code(a), Code(b)) => a.cmp(b),
            (CodeWithScope((a, a_scope)), CodeWithScope((b, b_scope))) => a
                .cmp(b)
                .then_with(|| compare_objects(a_scope, b_scope, Collation::SIMPLE)),
            _ => compare_numbers(left, right),
        })
}

/// Binary data is ordered by its length in BSON, where the old subtype repeats that length inside.
pub(crate) fn stored_len(subtype: u8, bytes: &[u8]) -> u32 {
    bytes.len() as u32 + if subtype == 2 { 4 } else { 0 }
}

pub fn equal(left: Value<'_>, right: Value<'_>, collation: &Collation) -> bool {
    compare(left, right, collation).is_eq()
}

/// Field by field: the rank of the value's type, then the name, then the value.
fn compare_objects(left: &[Field<'_>], right: &[Field<'_>], collation: &Collation) -> Ordering {
    let mut orders = left.iter().zip(right).map(|(&(m, a), &(n, b))| {
        (a.type_of().rank(), m)
            .cmp(&(b.type_of().rank(), n))
            .then_with(|| compare(a, b, collation))
    });
    orders
        .find(|order| order.is_ne())
        .unwrap_or(left.len().cmp(&right.len()))
}

/// Exact across types. NaN is lowest and equals NaN. Values that are not numbers count as equal.
#[inline]
pub fn compare_numbers(left: Value<'_>, right: Value<'_>) -> Ordering {
    use Value::{Double, Int, Long};
    match (left, right) {
        (Int(a), Int(b)) => a.cmp(&b),
        (Int(a), Long(b)) => i64::from(a).cmp(&b),
        (Long(a), Int(b)) => a.cmp(&b.into()),
        (Long(a), Long(b)) => a.cmp(&b),
        (Double(a), Double(b)) => compare_doubles(a, b),
        (Int(a), Double(b)) => compare_doubles(a.into(), b),
        (Double(a), Int(b)) => compare_doubles(a, b.into()),
        (Long(a), Double(b)) => compare_long_to_double(a, b),
        (Double(a), Long(b)) => compare_long_to_double(b, a).reverse(),
        (Value::Decimal(a), Double(b)) => compare_decimal_to_double(a, b),
        (Double(a), Value::Decimal(b)) => compare_decimal_to_double(b, a).reverse(),
        _ => left
            .as_decimal()
            .zip(right.as_decimal())
            .map_or(Ordering::Equal, |(a, b)| a.compare(b)),
    }
}

fn compare_decimal_to_double(decimal: Decimal, double: f64) -> Ordering {
    let (floor, is_above) = decimal.floor_f64();
    compare_doubles(floor, double).then(is_above.cmp(&false))
}

#[inline]
fn compare_doubles(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right)
        .unwrap_or_else(|| right.is_nan().cmp(&left.is_nan()))
}

#[inline]
fn compare_long_to_double(long: i64, double: f64) -> Ordering {
    // Rounding is monotone, so only a tie needs the exact look; the double is then a whole number.
    compare_doubles(long as f64, double).then_with(|| i128::from(long).cmp(&(double as i128)))
}
