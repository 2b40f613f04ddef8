//! Arithmetic across the four number types.
//!
//! A result has the wider type of its operands, in the order int, long, double, decimal. An int that overflows
//! becomes a long, and a long a double. Each function gives `None` for an operand that is not a number.

use crate::{Decimal, Value};

/// Two numbers, brought to their common type.
pub enum Pair {
    Ints(i32, i32),
    Longs(i64, i64),
    Doubles(f64, f64),
    Decimals(Decimal, Decimal),
}

impl Pair {
    #[inline]
    pub fn of(left: Value<'_>, right: Value<'_>) -> Option<Pair> {
        Some(match (left, right) {
            (Value::Int(a), Value::Int(b)) => Pair::Ints(a, b),
            (Value::Int(a), Value::Long(b)) => Pair::Longs(a.into(), b),
            (Value::Long(a), Value::Int(b)) => Pair::Longs(a, b.into()),
            (Value::Long(a), Value::Long(b)) => Pair::Longs(a, b),
            (Value::Decimal(_), _) | (_, Value::Decimal(_)) => {
                Pair::Decimals(left.as_decimal()?, right.as_decimal()?)
            }
            _ => Pair::Doubles(left.as_f64()?, right.as_f64()?),
        })
    }
}

macro_rules! widening {
    ($name:ident, $operator:tt, $checked:ident) => {
        #[inline]
        pub fn $name(left: Value<'_>, right: Value<'_>) -> Option<Value<'static>> {
            Some(match Pair::of(left, right)? {
                Pair::Ints(a, b) => Value::integer(i64::from(a) $operator i64::from(b)),
                Pair::Longs(a, b) => a.$checked(b).map_or_else(|| Value::Double(a as f64 $operator b as f64), Value::Long),
                Pair::Doubles(a, b) => Value::Double(a $operator b),
                Pair::Decimals(a, b) => Value::Decimal(a $operator b),
            })
        }
    };
}

widening!(add, +, checked_add);
widening!(subtract, -, checked_sub);
widening!(multiply, *, checked_mul);

/// A double, or a decimal if either operand is one.
#[inline]
pub fn divide(left: Value<'_>, right: Value<'_>) -> Option<Value<'static>> {
    Some(match Pair::of(left, right)? {
        Pair::Decimals(a, b) => Value::Decimal(a / b),
        _ => Value::Double(left.as_f64()? / right.as_f64()?),
    })
}

/// The whole part of a double, if it fits 64 bits.
#[inline]
pub fn truncate(number: f64) -> Option<i64> {
    const LIMIT: f64 = -(i64::MIN as f64);
    (-LIMIT..LIMIT).contains(&number).then_some(number as i64)
}
