//! The four operations and the remainder, on numbers and dates.

use aggrow_value::arithmetic::{self, Pair};
use aggrow_value::{Code, Error, Result, Rounding, Value, bail, codes, ensure, error};

use crate::Signature::{Any, Exactly};
use crate::{Context, Function};

codes! { MOD_BY_ZERO = 16610, MOD_NEEDS_NUMBERS = 16611, TWO_DATES = 16612, DECIMAL_MOD_BY_ZERO = 5733415 }

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$add", Any, add).stopping_at_null(),
    Function::new("$subtract", Exactly(2), subtract),
    Function::new("$multiply", Any, multiply).stopping_at_null(),
    Function::new("$divide", Exactly(2), divide),
    Function::new("$mod", Exactly(2), remainder),
];

/// Null if an argument is nullish, else the error for two arguments of the wrong types.
fn null_or_mismatch(cx: &Context<'_>, args: &[Value<'_>], code: Code) -> Result<Value<'static>> {
    let left = args[0].type_name();
    let right = args[1].type_name();
    ensure!(
        args.iter().any(Value::is_nullish),
        code,
        "{} cannot take {left} and {right}",
        cx.name
    );
    Ok(Value::Null)
}

fn date_overflow(cx: &Context<'_>) -> Error {
    error!(
        Code::OVERFLOW,
        "{} gives a date that is out of range", cx.name
    )
}

/// A number as the nearest whole count of milliseconds.
fn milliseconds(number: Value<'_>) -> Option<i64> {
    match number {
        Value::Double(number) => arithmetic::truncate(number.round()),
        Value::Decimal(number) => number.to_i64(Rounding::HalfEven),
        _ => number.as_exact_i64(),
    }
}

/// A running result that stays a long while it overflows an int, and is narrowed at the end.
fn narrowed<'a>(result: Value<'a>, args: &[Value<'_>]) -> Value<'a> {
    match result {
        Value::Long(result) if args.iter().all(|arg| matches!(arg, Value::Int(_))) => {
            Value::integer(result)
        }
        _ => result,
    }
}

fn add<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let shifted = |date: i64, by| {
        milliseconds(by)
            .and_then(|by| date.checked_add(by))
            .ok_or_else(|| date_overflow(cx))
    };
    let mut total = Value::Int(0);
    for &arg in args {
        total = match (total, arg) {
            _ if arg.is_nullish() => return Ok(Value::Null),
            (Value::Date(_), Value::Date(_)) => bail!(TWO_DATES, "$add takes at most one date"),
            (Value::Date(date), number) | (number, Value::Date(date)) if number.is_number() => {
                Value::Date(shifted(date, number)?)
            }
            _ => arithmetic::add(total, arg).ok_or_else(|| {
                error!(
                    Code::TYPE_MISMATCH,
                    "$add takes numbers and a date, not {}",
                    arg.type_name()
                )
            })?,
        };
    }
    Ok(narrowed(total, args))
}

fn subtract<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let result = match (args[0], args[1]) {
        (Value::Date(left), Value::Date(right)) => left.checked_sub(right).map(Value::Long),
        (Value::Date(date), by) if by.is_number() => milliseconds(by)
            .and_then(|by| date.checked_sub(by))
            .map(Value::Date),
        (left, right) => {
            return arithmetic::subtract(left, right)
                .map_or_else(|| null_or_mismatch(cx, args, Code::TYPE_MISMATCH), Ok);
        }
    };
    result.ok_or_else(|| date_overflow(cx))
}

fn multiply<'a>(_: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut product = Value::Int(1);
    let mut as_doubles = 1.0;
    for &arg in args {
        if arg.is_nullish() {
            return Ok(Value::Null);
        }
        product = arithmetic::multiply(product, arg).ok_or_else(|| {
            error!(
                Code::TYPE_MISMATCH,
                "$multiply takes numbers, not {}",
                arg.type_name()
            )
        })?;
        // A product of doubles starts from the first factor, since an integer zero has lost the sign of those so far.
        as_doubles *= arg.as_f64().unwrap_or(1.0);
        if let Value::Double(product) = &mut product {
            *product = as_doubles;
        }
    }
    Ok(narrowed(product, args))
}

fn divide<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let Some(quotient) = arithmetic::divide(args[0], args[1]) else {
        return null_or_mismatch(cx, args, Code::TYPE_MISMATCH);
    };
    ensure!(
        args[1].is_truthy(),
        Code::BAD_VALUE,
        "$divide cannot divide by zero"
    );
    Ok(quotient)
}

fn remainder<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let Some(pair) = Pair::of(args[0], args[1]) else {
        return null_or_mismatch(cx, args, MOD_NEEDS_NUMBERS);
    };
    let code = if matches!(pair, Pair::Decimals(..)) {
        DECIMAL_MOD_BY_ZERO
    } else {
        MOD_BY_ZERO
    };
    ensure!(args[1].is_truthy(), code, "$mod cannot divide by zero");
    Ok(match pair {
        Pair::Ints(left, right) => Value::Int(left.wrapping_rem(right)),
        Pair::Longs(left, right) => Value::Long(left.wrapping_rem(right)),
        Pair::Doubles(left, right) => Value::Double(left % right),
        Pair::Decimals(left, right) => Value::Decimal(left % right),
    })
}
