//! Sizes and parts of arrays.

use aggrow_value::{Code, Result, Value, codes, ensure, error};

use crate::Signature::{Between, Exactly};
use crate::{Context, Function};

codes! {
    SIZE_NEEDS_ARRAY = 17124, WRONG_ARGUMENT_COUNT = 28667, SLICE_NEEDS_ARRAY = 28724, SLICE_START_NOT_NUMBER = 28725,
    SLICE_START_NOT_INT = 28726, SLICE_COUNT_NOT_NUMBER = 28727, SLICE_COUNT_NOT_INT = 28728, SLICE_COUNT_NOT_POSITIVE = 28729,
}

pub(super) const FUNCTIONS: &[Function] =
    &[Function::new("$size", Exactly(1), size), Function::new("$slice", Between(2, 3, WRONG_ARGUMENT_COUNT), slice)];

fn items<'a>(cx: &Context<'_>, value: Value<'a>, code: Code) -> Result<&'a [Value<'a>]> {
    value.as_array().ok_or_else(|| error!(code, "{} needs an array, not {}", cx.name, value.type_name()))
}

fn int(cx: &Context<'_>, value: Value<'_>, if_not_number: Code, if_not_int: Code) -> Result<i32> {
    let code = if value.is_number() { if_not_int } else { if_not_number };
    value.as_exact_i32().ok_or_else(|| error!(code, "{} needs a 32-bit integer, not {value}", cx.name))
}

fn size<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    Ok(Value::integer(items(cx, args[0], SIZE_NEEDS_ARRAY)?.len() as i64))
}

fn slice<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() || args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let items = items(cx, args[0], SLICE_NEEDS_ARRAY)?;
    let position = int(cx, args[1], SLICE_START_NOT_NUMBER, SLICE_START_NOT_INT)?;
    let distance = items.len().min(position.unsigned_abs() as usize);
    let (before, after) = items.split_at(if position < 0 { items.len() - distance } else { distance });
    Ok(Value::Array(match args.get(2) {
        None if position < 0 => after,
        None => before,
        Some(count) if count.is_nullish() => return Ok(Value::Null),
        Some(&count) => {
            let count = int(cx, count, SLICE_COUNT_NOT_NUMBER, SLICE_COUNT_NOT_INT)?;
            ensure!(count > 0, SLICE_COUNT_NOT_POSITIVE, "$slice needs a count above 0, not {count}");
            &after[..after.len().min(count as usize)]
        }
    }))
}
