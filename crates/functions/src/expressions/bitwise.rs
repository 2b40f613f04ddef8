//! Operations on the bits of ints and longs.

use aggrow_value::arithmetic::Pair;
use aggrow_value::{Code, Result, Value, bail};

use super::power::{NEEDS_NUMBER, null_or_refusal};
use crate::Signature::{Any, Exactly};
use crate::{Context, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$bitAnd", Any, |cx, args| {
        fold(cx, args, -1, |left, right| left & right)
    })
    .stopping_at_null()
    .commutative(),
    Function::new("$bitOr", Any, |cx, args| {
        fold(cx, args, 0, |left, right| left | right)
    })
    .stopping_at_null()
    .commutative(),
    Function::new("$bitXor", Any, |cx, args| {
        fold(cx, args, 0, |left, right| left ^ right)
    })
    .stopping_at_null()
    .commutative(),
    Function::new("$bitNot", Exactly(1), not),
];

fn fold<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    identity: i32,
    operation: fn(i64, i64) -> i64,
) -> Result<Value<'a>> {
    let mut result = Value::Int(identity);
    for &arg in args {
        result = match Pair::of(result, arg) {
            Some(Pair::Ints(left, right)) => Value::integer(operation(left.into(), right.into())),
            Some(Pair::Longs(left, right)) => Value::Long(operation(left, right)),
            _ if arg.is_nullish() => return Ok(Value::Null),
            _ => bail!(
                Code::TYPE_MISMATCH,
                "{} takes ints and longs, not {}",
                cx.name,
                arg.type_name()
            ),
        };
    }
    Ok(result)
}

fn not<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    match args[0] {
        Value::Int(bits) => Ok(Value::Int(!bits)),
        Value::Long(bits) => Ok(Value::Long(!bits)),
        other if other.is_number() => {
            bail!(
                Code::TYPE_MISMATCH,
                "$bitNot takes an int or a long, not {}",
                other.type_name()
            )
        }
        other => null_or_refusal(cx, other, NEEDS_NUMBER),
    }
}
