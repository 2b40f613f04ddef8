//! Magnitudes, and rounding to a decimal place. A result has the type of its argument, if that holds it.

use std::ops::RangeInclusive;

use aggrow_value::{Decimal, Result, Rounding, Value, bail, codes, error};

use super::array::WRONG_ARGUMENT_COUNT;
use super::power::{NEEDS_NUMBER, null_or_refusal};
use crate::Signature::{Between, Exactly};
use crate::{Context, Function};

codes! {
    PLACE_NOT_NUMBER = 16004, ABS_OVERFLOW = 28680, PLACE_NOT_LONG = 31109, ROUND_OVERFLOW = 51080,
    ROUND_NEEDS_NUMBER = 51081, PLACE_NOT_INT = 51082, PLACE_OUT_OF_RANGE = 51083,
}

/// The decimal places that a number can be rounded to.
pub const PLACES: RangeInclusive<i32> = -20..=100;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$abs", Exactly(1), abs),
    Function::new("$ceil", Exactly(1), |cx, args| {
        whole(cx, args[0], f64::ceil, Rounding::Up)
    }),
    Function::new("$floor", Exactly(1), |cx, args| {
        whole(cx, args[0], f64::floor, Rounding::Down)
    }),
    Function::new("$round", Between(1, 2, WRONG_ARGUMENT_COUNT), |cx, args| {
        round(cx, args, Rounding::HalfEven)
    })
    .stopping_at_null(),
    Function::new("$trunc", Between(1, 2, WRONG_ARGUMENT_COUNT), |cx, args| {
        round(cx, args, Rounding::TowardZero)
    })
    .stopping_at_null(),
];

fn abs<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(match args[0] {
        Value::Int(number) => Value::integer(i64::from(number).abs()),
        Value::Long(i64::MIN) => {
            bail!(ABS_OVERFLOW, "the $abs of {} does not fit a long", i64::MIN)
        }
        Value::Long(number) => Value::Long(number.abs()),
        Value::Double(number) => Value::Double(number.abs()),
        Value::Decimal(number) => Value::Decimal(number.abs()),
        other => return null_or_refusal(cx, other, NEEDS_NUMBER),
    })
}

/// As in MongoDB, a decimal of more than 34 whole digits gives NaN.
fn whole<'a>(
    cx: &Context<'a>,
    value: Value<'a>,
    on_double: fn(f64) -> f64,
    rounding: Rounding,
) -> Result<Value<'a>> {
    match value {
        Value::Int(_) | Value::Long(_) => Ok(value),
        Value::Double(number) => Ok(Value::Double(on_double(number))),
        Value::Decimal(number) => Ok(Value::Decimal(number.quantize(0, rounding))),
        other => null_or_refusal(cx, other, NEEDS_NUMBER),
    }
}

fn round<'a>(cx: &Context<'a>, args: &[Value<'a>], rounding: Rounding) -> Result<Value<'a>> {
    let value = args[0];
    if !value.is_number() {
        return null_or_refusal(cx, value, ROUND_NEEDS_NUMBER);
    }
    let place = match args.get(1) {
        None => 0,
        Some(place) if place.is_nullish() => return Ok(Value::Null),
        Some(&place) => decimal_place(cx, place)?,
    };
    let integer = |number: i64| {
        let rounded = Decimal::from(number)
            .round_to(-place, rounding)
            .to_exact_i64();
        rounded.ok_or_else(|| {
            error!(
                ROUND_OVERFLOW,
                "the {} of {number} does not fit a long", cx.name
            )
        })
    };
    Ok(match value {
        Value::Double(number) => Value::Double(round_double(number, place, rounding)),
        Value::Decimal(number) => Value::Decimal(number.round_to(-place, rounding)),
        Value::Int(number) if place < 0 => Value::integer(integer(number.into())?),
        Value::Long(number) if place < 0 => Value::Long(integer(number)?),
        _ => value,
    })
}

fn decimal_place(cx: &Context<'_>, place: Value<'_>) -> Result<i32> {
    let code = match place.as_exact_i32() {
        Some(place) if PLACES.contains(&place) => return Ok(place),
        Some(_) => PLACE_OUT_OF_RANGE,
        None if matches!(place, Value::Decimal(_)) || place.as_truncated_i64().is_some() => {
            PLACE_NOT_INT
        }
        None if place.is_number() => PLACE_NOT_LONG,
        None => PLACE_NOT_NUMBER,
    };
    bail!(
        code,
        "{} needs an integer from -20 to 100 as its place, not {place}",
        cx.name
    )
}

/// Rounds the double's exact value, so 2.675, which is a little less than it reads, gives 2.67.
#[inline]
pub fn round_double(number: f64, place: i32, rounding: Rounding) -> f64 {
    let to_whole = if rounding == Rounding::HalfEven {
        f64::round_ties_even
    } else {
        f64::trunc
    };
    if place == 0 || !number.is_finite() {
        return to_whole(number);
    }
    if let 1..=15 = place {
        // The product is off by less than the margin. If that cannot change the whole number, the quotient of two
        // exact numbers is correctly rounded.
        let scale = 10u64.pow(place as u32) as f64;
        let scaled = number * scale;
        let margin = scaled * (2.0 * f64::EPSILON);
        if scaled.abs() < 1e15 && to_whole(scaled - margin) == to_whole(scaled + margin) {
            return to_whole(scaled) / scale;
        }
    }
    Decimal::from_f64(number)
        .round_to(-place, rounding)
        .to_f64()
}
