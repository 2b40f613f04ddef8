//! Keys whose bytes compare as their values do, and are equal exactly when the values are.
//!
//! No key is a prefix of another, so keys can be concatenated, and inverted for a descending order. The first eight
//! bytes of a key, padded with zeros, are its *prefix*: one integer compare of two prefixes settles most comparisons.
//!
//! ```text
//! any value   rank of the type, body
//! number      55 bits of the double at or below it, 1 bit "more"       integers below 2^44 end here
//!             if more: the other 9 bits, 1 bit "inexact"               every double ends here
//!             if inexact: exponent, 34 digits                          big longs, most decimals
//! string      collation key, 0
//! object      (rank, name, 0, body)*, 0
//! array       (rank, body)*, 0
//! ```

use crate::{Collation, Decimal, Field, Type, Value};

const SIGN: u64 = 1 << 63;

/// Appends the key of a value.
#[inline]
pub fn write(value: Value<'_>, collation: &Collation, out: &mut Vec<u8>) {
    match value {
        Value::Int(number) => write_double(number.into(), out),
        Value::Double(number) => write_double(number, out),
        _ => {
            out.push(value.type_of().rank());
            write_body(value, collation, out);
        }
    }
}

/// The first eight bytes of a key, padded with zeros.
#[inline]
pub fn prefix(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(&bytes) => u64::from_be_bytes(bytes),
        None => key
            .iter()
            .zip((0..8).rev())
            .fold(0, |prefix, (&byte, place)| {
                prefix | u64::from(byte) << (8 * place)
            }),
    }
}

#[inline]
pub fn prefix_of_double(number: f64) -> u64 {
    number_prefix(ordered_bits(number), false)
}

/// A double that no positive one with that prefix exceeds. `None` if it is not the prefix of a finite, positive number.
pub fn ceiling_of_prefix(prefix: u64) -> Option<f64> {
    let magnitude = (prefix << 8 | 0x1FF).checked_sub(SIGN)?;
    let is_number = prefix >> 56 == u64::from(Type::Double.rank());
    Some(f64::from_bits(magnitude)).filter(|ceiling| is_number && ceiling.is_finite())
}

#[inline]
pub fn prefix_of_long(number: i64) -> u64 {
    let (floor, inexact) = floor_of_long(number);
    number_prefix(ordered_bits(floor), inexact)
}

#[inline(always)]
pub fn prefix_of_decimal(number: Decimal) -> u64 {
    let (floor, inexact) = number.floor_f64();
    number_prefix(ordered_bits(floor), inexact)
}

#[inline]
pub fn prefix_of_date(millis: i64) -> u64 {
    u64::from(Type::Date.rank()) << 56 | (millis as u64 ^ SIGN) >> 8
}

/// A double as an integer of the same order. NaN is lowest, the two zeros are one, and small whole numbers end in
/// zero bits whatever their sign.
#[inline]
pub fn ordered_bits(number: f64) -> u64 {
    let magnitude = number.to_bits() & !SIGN;
    let bits = if number < 0.0 {
        SIGN - magnitude
    } else {
        SIGN + magnitude
    };
    if number.is_nan() { 0 } else { bits }
}

#[inline]
fn number_prefix(bits: u64, inexact: bool) -> u64 {
    u64::from(Type::Double.rank()) << 56
        | (bits >> 9) << 1
        | u64::from(inexact | (bits & 0x1FF != 0))
}

#[inline]
fn write_double(number: f64, out: &mut Vec<u8>) {
    let bits = ordered_bits(number);
    let prefix = number_prefix(bits, false);
    out.extend_from_slice(&prefix.to_be_bytes());
    if prefix & 1 == 1 {
        out.extend_from_slice(&((bits as u16 & 0x1FF) << 1).to_be_bytes());
    }
}

/// The greatest double that is not above the number, and whether it is below.
#[inline]
fn floor_of_long(number: i64) -> (f64, bool) {
    let nearest = number as f64;
    if number.unsigned_abs() <= 1 << 53 {
        return (nearest, false);
    }
    let excess = nearest as i128 - i128::from(number);
    (
        if excess > 0 {
            nearest.next_down()
        } else {
            nearest
        },
        excess != 0,
    )
}

fn write_number_body(number: Value<'_>, out: &mut Vec<u8>) {
    let (floor, inexact) = match number {
        Value::Long(number) => floor_of_long(number),
        Value::Decimal(number) => number.floor_f64(),
        _ => (number.as_f64().unwrap_or_default(), false),
    };
    let bits = ordered_bits(floor);
    let prefix = number_prefix(bits, inexact);
    out.extend_from_slice(&prefix.to_be_bytes()[1..]);
    if prefix & 1 == 1 {
        out.extend_from_slice(&((bits as u16 & 0x1FF) << 1 | u16::from(inexact)).to_be_bytes());
    }
    if inexact && let Some((coefficient, exponent)) = number.as_decimal().and_then(Decimal::parts) {
        // Numbers with one floor have one sign, and an inexact number is not zero.
        let padding = 33 - coefficient.ilog10();
        let magnitude = ((exponent - padding as i32 + 8192) as u128) << 113
            | (coefficient * 10u128.pow(padding));
        out.extend_from_slice(&if floor < 0.0 { !magnitude } else { magnitude }.to_be_bytes());
    }
}

#[inline]
fn write_text(text: &str, collation: &Collation, out: &mut Vec<u8>) {
    collation.write_key(text, out);
    out.push(0);
}

fn write_fields(fields: &[Field<'_>], collation: &Collation, out: &mut Vec<u8>) {
    for &(name, value) in fields {
        out.push(value.type_of().rank());
        write_text(name, Collation::SIMPLE, out);
        write_body(value, collation, out);
    }
    out.push(0);
}

fn write_body(value: Value<'_>, collation: &Collation, out: &mut Vec<u8>) {
    match value {
        Value::Missing | Value::MinKey | Value::Undefined | Value::Null | Value::MaxKey => {}
        Value::Int(_) | Value::Long(_) | Value::Double(_) | Value::Decimal(_) => {
            write_number_body(value, out)
        }
        Value::String(text) | Value::Symbol(text) => write_text(text, collation, out),
        Value::Object(fields) => write_fields(fields, collation, out),
        Value::Array(items) => {
            for &item in items {
                write(item, collation, out);
            }
            out.push(0);
        }
        Value::Binary(subtype, bytes) => {
            out.extend_from_slice(&crate::order::stored_len(subtype, bytes).to_be_bytes());
            out.push(subtype);
            out.extend_from_slice(bytes);
        }
        Value::ObjectId(id) => out.extend_from_slice(&id),
        Value::Bool(truth) => out.push(truth.into()),
        Value::Date(millis) => out.extend_from_slice(&(millis as u64 ^ SIGN).to_be_bytes()),
        Value::Timestamp(stamp) => out.extend_from_slice(&stamp.to_be_bytes()),
        Value::Regex(&(pattern, flags)) => {
            write_text(pattern, Collation::SIMPLE, out);
            write_text(flags, Collation::SIMPLE, out);
        }
        Value::DbPointer((name, id)) => {
            out.extend_from_slice(&(name.len() as u32).to_be_bytes());
            out.extend_from_slice(name.as_bytes());
            out.extend_from_slice(id);
        }
        Value::Code(code) => write_text(code, Collation::SIMPLE, out),
        Value::CodeWithScope(&(code, scope)) => {
            write_text(code, Collation::SIMPLE, out);
            write_fields(scope, Collation::SIMPLE, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Arena, compare, text};

    /// Rising; the values of one inner array are equal.
    const LADDER: &str = r#"[[MinKey()], [undefined], [null], [NaN, Decimal128("NaN")], [-Infinity, Decimal128("-Inf")],
        [Decimal128("-2E400")], [Decimal128("-1E400")], [Long("-9223372036854775808"), -9223372036854775808.0],
        [Long("-9223372036854775807")], [Long("-9007199254740993"), Decimal128("-9007199254740993.0")], [-1.5], [-1, -1.0],
        [-0.1], [Decimal128("-0.1")], [Decimal128("-1E-400")], [0, -0.0, Long(0), Decimal128("-0E9")], [Decimal128("1E-400")],
        [5e-324], [Decimal128("0.1"), Decimal128("0.100")],
        [Decimal128("0.1000000000000000055511151231257827")], [0.1], [1, 1.0, Long(1), Decimal128("1.00")], [1.0000000000000002],
        [9007199254740992.0, Long("9007199254740992")], [Long("9007199254740993")], [Decimal128("9007199254740993.5")],
        [Long("9223372036854775807")], [9223372036854775808.0], [1.7976931348623157e308], [Decimal128("1E400")], [Infinity],
        [""], ["\u0000"], ["a", {$symbol: "a"}], ["a\u0000"], ["abcdefg"], ["abcdefgh"], ["é"],
        [{}], [{b: null}], [{a: 1}, {a: 1.0}], [{a: 1, b: 1}], [{a: 2}], [{b: 0}], [{a: ""}], [[]], [[null]], [[1]], [[1, 2]], [[2]],
        [BinData(5, "")], [BinData(0, "/w==")], [BinData(1, "AA==")], [ObjectId("000000000000000000000001")], [false], [true],
        [new Date(-1)], [new Date(0)], [new Date(1)], [Timestamp(1, 2)], [Timestamp(2, 1)], [/a/], [/a/i], [/b/], [Code("x")], [MaxKey()]]"#;

    #[test]
    fn keys_and_comparison_follow_mongodbs_order() {
        let arena = Arena::new();
        let ladder = text::parse(LADDER, &arena).unwrap().as_array().unwrap();
        let rungs = ladder.iter().enumerate();
        let values: Vec<_> = rungs
            .flat_map(|(i, rung)| rung.as_array().unwrap().iter().map(move |&v| (i, v)))
            .collect();
        let key = |value| {
            let mut key = Vec::new();
            write(value, Collation::SIMPLE, &mut key);
            key
        };
        for &(i, a) in &values {
            for &(j, b) in &values {
                assert_eq!(
                    compare(a, b, Collation::SIMPLE),
                    i.cmp(&j),
                    "{a} against {b}"
                );
                assert_eq!(key(a).cmp(&key(b)), i.cmp(&j), "the keys of {a} and {b}");
                assert!(
                    i == j || !key(a).starts_with(&key(b)),
                    "{b} is a prefix of {a}"
                );
            }
            match a {
                Value::Double(number) => assert_eq!(prefix_of_double(number), prefix(&key(a))),
                Value::Long(number) => assert_eq!(prefix_of_long(number), prefix(&key(a))),
                Value::Decimal(number) => assert_eq!(prefix_of_decimal(number), prefix(&key(a))),
                Value::Date(millis) => assert_eq!(prefix_of_date(millis), prefix(&key(a))),
                _ => {}
            }
        }
    }
}
