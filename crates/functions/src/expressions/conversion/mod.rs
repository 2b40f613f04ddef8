//! `$convert`, and the operators that are short for it.
//!
//! Only an error with the code `CONVERSION_FAILURE` gives way to `onError`.

mod binary;
mod from_json;
mod number;
mod options;
mod text;
mod vector;

use aggrow_value::text::parse_hex;
use aggrow_value::{Code, Error, Result, Type, Value, codes, error};
pub(super) use binary::{Format, UUID_SUBTYPE};
pub(super) use number::parse_decimal;
pub use number::parse_double;
use options::{Options, Target};
pub(super) use text::{coerce_to_string, show, to_string};

use crate::Signature::{self, Between};
use crate::{Context, Function, Named, Parameter, dates};

codes! { NEEDS_ONE_ARGUMENT = 50723 }

const ONE: Signature = Between(1, 1, NEEDS_ONE_ARGUMENT);

const CONVERT: Signature = Signature::Named(Named {
    parameters: &[
        Parameter::required("input", Code::FAILED_TO_PARSE),
        Parameter::required("to", Code::FAILED_TO_PARSE),
        Parameter::fallback("onError"),
        Parameter::fallback("onNull"),
        Parameter::optional("base"),
        Parameter::optional("format"),
        Parameter::optional("byteOrder"),
    ],
    if_not_object: Code::FAILED_TO_PARSE,
    if_unknown: Code::FAILED_TO_PARSE,
});
const ON_ERROR: usize = 2;
const ON_NULL: usize = 3;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$convert", CONVERT, convert_with_options),
    Function::new("$toArray", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Array)
    }),
    Function::new("$toBool", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Bool)
    })
    .infallible(),
    Function::new("$toDate", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Date)
    }),
    Function::new("$toDecimal", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Decimal)
    }),
    Function::new("$toDouble", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Double)
    }),
    Function::new("$toInt", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Int)
    }),
    Function::new("$toLong", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Long)
    }),
    Function::new("$toObject", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::Object)
    }),
    Function::new("$toObjectId", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::ObjectId)
    }),
    Function::new("$toString", ONE, |cx, args| {
        convert_plainly(cx, args[0], Type::String)
    }),
    Function::new("$toUUID", ONE, to_uuid),
];

fn convert_with_options<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let target = Target::parse(args[1])?;
    if args[0].is_nullish() {
        return Ok(if cx.is_given(ON_NULL) {
            args[ON_NULL]
        } else {
            Value::Null
        });
    }
    let Some(target) = target else {
        return Ok(Value::Null);
    };
    match convert(
        cx,
        args[0],
        target,
        Options::parse(args[4], args[5], args[6])?,
    ) {
        Err(error) if error.code() == Code::CONVERSION_FAILURE && cx.is_given(ON_ERROR) => {
            Ok(args[ON_ERROR])
        }
        result => result,
    }
}

fn convert_plainly<'a>(cx: &Context<'a>, input: Value<'a>, kind: Type) -> Result<Value<'a>> {
    convert(
        cx,
        input,
        Target {
            kind,
            subtype: Value::Missing,
        },
        Options::with_format(Format::Auto),
    )
}

fn to_uuid<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    convert(
        cx,
        args[0],
        Target {
            kind: Type::Binary,
            subtype: Value::Int(UUID_SUBTYPE.into()),
        },
        Options::with_format(Format::Uuid),
    )
}

fn convert<'a>(
    cx: &Context<'a>,
    input: Value<'a>,
    target: Target<'_>,
    options: Options,
) -> Result<Value<'a>> {
    let converted = match (input, target.kind) {
        _ if input.is_nullish() => Some(Value::Null),
        (_, Type::Bool) => Some(Value::Bool(input.is_truthy())),
        (_, Type::String) => text::convert(cx, input, options)?.map(Value::String),
        (_, Type::Int | Type::Long | Type::Double | Type::Decimal) => {
            number::convert(input, target.kind, options)?
        }
        (Value::Array(items), Type::Binary) => {
            vector::from_array(cx.arena, items, options.byte_order)?
        }
        (_, Type::Binary) => binary::convert(cx.arena, input, target.subtype, options)?,
        (Value::Date(_), Type::Date) | (Value::ObjectId(_), Type::ObjectId) => Some(input),
        (Value::Long(_) | Value::Double(_) | Value::Decimal(_), Type::Date) => {
            input.as_truncated_i64().map(Value::Date)
        }
        (Value::String(text), Type::Date) => Some(Value::Date(dates::parse_default(text)?)),
        (Value::Timestamp(stamp), Type::Date) => Some(Value::Date((stamp >> 32) as i64 * 1000)),
        (Value::ObjectId([a, b, c, d, ..]), Type::Date) => Some(Value::Date(
            i64::from(i32::from_be_bytes([a, b, c, d])) * 1000,
        )),
        (Value::String(text), Type::ObjectId) => {
            let mut id = [0; 12];
            parse_hex(text, &mut id).map(|()| Value::ObjectId(id))
        }
        (Value::String(text), Type::Array | Type::Object) => {
            from_json::parse(text, cx.arena).filter(|parsed| parsed.type_of() == target.kind)
        }
        (Value::Binary(crate::vector::BINARY_VECTOR, bytes), Type::Array) => {
            Some(vector::to_array(cx.arena, bytes, options.byte_order)?)
        }
        _ => None,
    };
    converted.ok_or_else(|| failure(cx, input, target.kind))
}

#[cold]
fn failure(cx: &Context<'_>, input: Value<'_>, kind: Type) -> Error {
    error!(
        Code::CONVERSION_FAILURE,
        "{} cannot convert the {} {input} to {}",
        cx.name,
        input.type_name(),
        kind.name()
    )
}
