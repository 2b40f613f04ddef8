//! Circular and hyperbolic functions, and the units of angles.

use std::f64::consts::PI;

use aggrow_value::arithmetic::Pair;
use aggrow_value::{Decimal, Result, Value, codes, compare_numbers, ensure};

use super::power::{null_or_refusal_of_two, real};
use crate::Signature::Exactly;
use crate::{Context, Function};

codes! { OUT_OF_DOMAIN = 50989, Y_NOT_NUMBER = 51044, X_NOT_NUMBER = 51045 }

const RADIANS_IN_DEGREE: Decimal =
    Decimal::from_parts(false, 1745329251994329576923690768488613, -35);
const DEGREES_IN_RADIAN: Decimal =
    Decimal::from_parts(false, 5729577951308232087679815481410517, -32);

/// The C library's inverse hyperbolic functions. Those of `f64` are formulas that lose digits, and overflow early.
mod c {
    unsafe extern "C" {
        pub safe fn asinh(number: f64) -> f64;
        pub safe fn acosh(number: f64) -> f64;
        pub safe fn atanh(number: f64) -> f64;
    }
}

macro_rules! function {
    ($name:literal, $domain:ident, $on_double:expr, $on_decimal:expr) => {
        Function::new($name, Exactly(1), |cx, args| {
            Domain::$domain.check(cx, args[0])?;
            real(cx, args[0], $on_double, $on_decimal)
        })
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    function!("$sin", Finite, f64::sin, Decimal::sin),
    function!("$cos", Finite, f64::cos, Decimal::cos),
    function!("$tan", Finite, f64::tan, Decimal::tan),
    function!("$asin", WithinOne, f64::asin, Decimal::asin),
    function!("$acos", WithinOne, f64::acos, Decimal::acos),
    function!("$atan", All, f64::atan, Decimal::atan),
    function!("$sinh", All, f64::sinh, Decimal::sinh),
    function!("$cosh", All, f64::cosh, Decimal::cosh),
    function!("$tanh", All, f64::tanh, Decimal::tanh),
    function!("$asinh", All, |number| c::asinh(number), Decimal::asinh),
    function!("$acosh", FromOne, |number| c::acosh(number), Decimal::acosh),
    function!(
        "$atanh",
        WithinOne,
        |number| c::atanh(number),
        Decimal::atanh
    ),
    function!(
        "$degreesToRadians",
        All,
        |angle| angle * (PI / 180.0),
        |angle| angle * RADIANS_IN_DEGREE
    ),
    function!(
        "$radiansToDegrees",
        All,
        |angle| angle * (180.0 / PI),
        |angle| angle * DEGREES_IN_RADIAN
    ),
    Function::new("$atan2", Exactly(2), atan2),
];

/// The numbers that a function takes, besides NaN.
enum Domain {
    All,
    Finite,
    WithinOne,
    FromOne,
}

impl Domain {
    fn check(self, cx: &Context<'_>, value: Value<'_>) -> Result<()> {
        if !value.is_number() || value.is_nan() {
            return Ok(());
        }
        let to = |bound| compare_numbers(value, Value::Double(bound));
        let (is_inside, expected) = match self {
            Domain::All => return Ok(()),
            Domain::Finite => (
                to(f64::NEG_INFINITY).is_gt() && to(f64::INFINITY).is_lt(),
                "a finite number",
            ),
            Domain::WithinOne => (to(-1.0).is_ge() && to(1.0).is_le(), "a number from -1 to 1"),
            Domain::FromOne => (to(1.0).is_ge(), "a number of 1 or more"),
        };
        ensure!(
            is_inside,
            OUT_OF_DOMAIN,
            "{} needs {expected}, not {value}",
            cx.name
        );
        Ok(())
    }
}

fn atan2<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(match Pair::of(args[0], args[1]) {
        Some(Pair::Ints(y, x)) => Value::Double(f64::from(y).atan2(x.into())),
        Some(Pair::Longs(y, x)) => Value::Double((y as f64).atan2(x as f64)),
        Some(Pair::Doubles(y, x)) => Value::Double(y.atan2(x)),
        Some(Pair::Decimals(y, x)) => Value::Decimal(y.atan2(x)),
        None => return null_or_refusal_of_two(cx, args, [Y_NOT_NUMBER, X_NOT_NUMBER]),
    })
}
