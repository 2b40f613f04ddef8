//! Powers, roots and logarithms. A result is a decimal if an argument is, else a double; but see [`power`].

use aggrow_value::arithmetic::Pair;
use aggrow_value::{Code, Decimal, Result, Value, codes, compare_numbers, ensure};

use crate::Signature::Exactly;
use crate::{Context, Function};

codes! {
    NEGATIVE_ROOT = 28714, LOG_NEEDS_NUMBER = 28756, LOG_BASE_NOT_NUMBER = 28757, LOG_NEEDS_POSITIVE = 28758,
    LOG_BASE_OUT_OF_RANGE = 28759, LOG10_NEEDS_POSITIVE = 28761, BASE_NOT_NUMBER = 28762, EXPONENT_NOT_NUMBER = 28763,
    NEGATIVE_POWER_OF_ZERO = 28764, pub(super) NEEDS_NUMBER = 28765, LN_NEEDS_POSITIVE = 28766,
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$sqrt", Exactly(1), sqrt),
    Function::new("$exp", Exactly(1), |cx, args| {
        real(cx, args[0], f64::exp, Decimal::exp)
    }),
    Function::new("$ln", Exactly(1), |cx, args| {
        logarithm(cx, args[0], f64::ln, Decimal::ln, LN_NEEDS_POSITIVE)
    }),
    Function::new("$log10", Exactly(1), |cx, args| {
        logarithm(
            cx,
            args[0],
            f64::log10,
            Decimal::log10,
            LOG10_NEEDS_POSITIVE,
        )
    }),
    Function::new("$log", Exactly(2), logarithm_to_base),
    Function::new("$pow", Exactly(2), power),
];

pub const SIGMOID: Function = Function::new("$sigmoid", Exactly(1), |cx, args| {
    let one = Decimal::from(1);
    match args[0] {
        Value::Decimal(number) => Ok(Value::Decimal(one / (one + (-number).exp()))),
        value if let Some(number) = value.as_f64() => {
            Ok(Value::Double(1.0 / (1.0 + (-number).exp())))
        }
        other => null_or_refusal(cx, other, Code::TYPE_MISMATCH),
    }
});

/// The result for an argument that should be a number and is not.
pub(super) fn null_or_refusal(
    cx: &Context<'_>,
    value: Value<'_>,
    code: Code,
) -> Result<Value<'static>> {
    ensure!(
        value.is_nullish(),
        code,
        "{} needs a number, not {}",
        cx.name,
        value.type_name()
    );
    Ok(Value::Null)
}

/// The same for two arguments, of which at least one is not a number.
pub(super) fn null_or_refusal_of_two(
    cx: &Context<'_>,
    args: &[Value<'_>],
    codes: [Code; 2],
) -> Result<Value<'static>> {
    if args.iter().any(Value::is_nullish) {
        return Ok(Value::Null);
    }
    let wrong = usize::from(args[0].is_number());
    null_or_refusal(cx, args[wrong], codes[wrong])
}

/// A function of one number, in its two precisions.
pub(super) fn real(
    cx: &Context<'_>,
    value: Value<'_>,
    on_double: fn(f64) -> f64,
    on_decimal: fn(Decimal) -> Decimal,
) -> Result<Value<'static>> {
    match value {
        Value::Decimal(number) => Ok(Value::Decimal(on_decimal(number))),
        _ if let Some(number) = value.as_f64() => Ok(Value::Double(on_double(number))),
        _ => null_or_refusal(cx, value, NEEDS_NUMBER),
    }
}

fn is_negative(value: Value<'_>) -> bool {
    !value.is_nan() && compare_numbers(value, Value::Int(0)).is_lt()
}

fn sqrt<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    ensure!(
        !is_negative(args[0]),
        NEGATIVE_ROOT,
        "$sqrt needs a number of 0 or more, not {}",
        args[0]
    );
    real(cx, args[0], f64::sqrt, Decimal::sqrt)
}

fn has_logarithm(number: Value<'_>) -> bool {
    number.is_truthy() && !is_negative(number)
}

/// The logarithm of a decimal NaN is a double.
fn logarithm(
    cx: &Context<'_>,
    value: Value<'_>,
    on_double: fn(f64) -> f64,
    on_decimal: fn(Decimal) -> Decimal,
    if_not_positive: Code,
) -> Result<Value<'static>> {
    let is_allowed = !value.is_number() || has_logarithm(value);
    ensure!(
        is_allowed,
        if_not_positive,
        "{} needs a number above 0, not {value}",
        cx.name
    );
    if value.is_nan() {
        Ok(Value::Double(f64::NAN))
    } else {
        real(cx, value, on_double, on_decimal)
    }
}

fn logarithm_to_base<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let value = args[0];
    let base = args[1];
    let Some((double, double_base)) = value.as_f64().zip(base.as_f64()) else {
        return null_or_refusal_of_two(cx, args, [LOG_NEEDS_NUMBER, LOG_BASE_NOT_NUMBER]);
    };
    ensure!(
        has_logarithm(value),
        LOG_NEEDS_POSITIVE,
        "$log needs a number above 0, not {value}"
    );
    let is_base = has_logarithm(base) && compare_numbers(base, Value::Int(1)).is_ne();
    ensure!(
        is_base,
        LOG_BASE_OUT_OF_RANGE,
        "$log needs a base above 0 and other than 1, not {base}"
    );
    Ok(match Pair::of(value, base) {
        _ if value.is_nan() || base.is_nan() => Value::Double(f64::NAN),
        Some(Pair::Decimals(number, base)) => Value::Decimal(number.ln() / base.ln()),
        _ => Value::Double(double.ln() / double_base.ln()),
    })
}

/// A power of integers is an integer where it is whole and fits a long.
fn power<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let Some(pair) = Pair::of(args[0], args[1]) else {
        return null_or_refusal_of_two(cx, args, [BASE_NOT_NUMBER, EXPONENT_NOT_NUMBER]);
    };
    let is_defined = args[0].as_f64() != Some(0.0) || !is_negative(args[1]);
    ensure!(
        is_defined,
        NEGATIVE_POWER_OF_ZERO,
        "$pow cannot raise {} to the power {}",
        args[0],
        args[1]
    );
    let of_integers = |base: i64, exponent: i64, typed: fn(i64) -> Value<'a>| {
        let exact = match base {
            -1..=1 if exponent != 0 => Some(if exponent % 2 == 0 { base * base } else { base }),
            _ => u32::try_from(exponent)
                .ok()
                .and_then(|exponent| base.checked_pow(exponent)),
        };
        exact.map_or_else(|| Value::Double((base as f64).powf(exponent as f64)), typed)
    };
    Ok(match pair {
        Pair::Ints(base, exponent) => of_integers(base.into(), exponent.into(), Value::integer),
        Pair::Longs(base, exponent) => of_integers(base, exponent, Value::Long),
        Pair::Doubles(base, exponent) => Value::Double(base.powf(exponent)),
        Pair::Decimals(base, exponent) => Value::Decimal(base.pow(exponent)),
    })
}
