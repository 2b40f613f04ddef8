//! Conversions between types.

use aggrow_value::{Code, Result, Value, codes, error};

use crate::Signature::Between;
use crate::{Context, Function};

codes! { NEEDS_ONE_ARGUMENT = 50723 }

pub(super) const FUNCTIONS: &[Function] = &[Function::new("$toInt", Between(1, 1, NEEDS_ONE_ARGUMENT), to_int)];

fn to_int<'a>(_: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let integer = match args[0] {
        value if value.is_nullish() => return Ok(Value::Null),
        Value::Bool(truth) => Some(truth.into()),
        Value::String(text) => text.parse().ok(),
        value => value.as_truncated_i64(),
    };
    let int = integer.and_then(|integer| integer.try_into().ok()).map(Value::Int);
    int.ok_or_else(|| error!(Code::CONVERSION_FAILURE, "$toInt cannot convert {}", args[0]))
}
