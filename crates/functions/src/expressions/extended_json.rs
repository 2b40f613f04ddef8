//! `$serializeEJSON` and `$deserializeEJSON`: between BSON's types and the objects that wrap them in Extended JSON.
//!
//! MongoDB's operators are stricter than its tools, whose dialect `aggrow_value::text` reads and writes.

use aggrow_value::bson::{OLD_BINARY_SUBTYPE, stored_bytes};
use aggrow_value::calendar::parse_iso;
use aggrow_value::text::{Hex, extended, parse_hex};
use aggrow_value::{ArenaVec, Code, Field, Result, Value, bail, error, field};

use super::conversion::{Format, UUID_SUBTYPE, parse_decimal, parse_double, show, to_string};
use crate::{Context, Function, Named, Parameter, Signature};

const INPUT: Parameter = Parameter::required("input", Code::FAILED_TO_PARSE);
const ON_ERROR: Parameter = Parameter::fallback("onError");

const fn named(parameters: &'static [Parameter]) -> Signature {
    Signature::Named(Named {
        parameters,
        if_not_object: Code::FAILED_TO_PARSE,
        if_unknown: Code::FAILED_TO_PARSE,
    })
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "$serializeEJSON",
        named(&[INPUT, ON_ERROR, Parameter::optional("relaxed")]),
        serialize,
    ),
    Function::new(
        "$deserializeEJSON",
        named(&[INPUT, ON_ERROR]),
        |cx, args| or_fallback(cx, args, unwrap(cx, args[0].or_null())),
    ),
];

fn or_fallback<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    result: Result<Value<'a>>,
) -> Result<Value<'a>> {
    match result {
        Err(error) if error.code() == Code::CONVERSION_FAILURE && cx.is_given(1) => Ok(args[1]),
        result => result,
    }
}

fn map_fields<'a>(
    cx: &Context<'a>,
    fields: &[Field<'a>],
    map: impl Fn(Value<'a>) -> Result<Value<'a>>,
) -> Result<&'a [Field<'a>]> {
    let mut mapped = ArenaVec::with_capacity_in(fields.len(), cx.arena);
    fields
        .iter()
        .try_for_each(|&(name, value)| map(value).map(|value| mapped.push((name, value))))?;
    Ok(mapped.into_bump_slice())
}

fn map_items<'a>(
    cx: &Context<'a>,
    items: &[Value<'a>],
    map: impl Fn(Value<'a>) -> Result<Value<'a>>,
) -> Result<Value<'a>> {
    Ok(Value::Array(cx.arena.alloc_slice_try_fill_iter(
        items.iter().map(|&item| map(item)),
    )?))
}

fn serialize<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let is_relaxed = match args[2] {
        Value::Bool(truth) => truth,
        _ if !cx.is_given(2) => true,
        other => bail!(
            Code::BAD_VALUE,
            "$serializeEJSON needs true or false as relaxed, not {other}"
        ),
    };
    or_fallback(cx, args, wrap(cx, args[0], is_relaxed))
}

fn wrap<'a>(cx: &Context<'a>, value: Value<'a>, is_relaxed: bool) -> Result<Value<'a>> {
    let object = |fields: &[Field<'a>]| Value::Object(cx.arena.alloc_slice_copy(fields));
    let as_text =
        |key, value| to_string(cx, value).map(|text| object(&[(key, Value::String(text))]));
    Ok(match value {
        Value::Missing | Value::Null => Value::Null,
        Value::Bool(_) | Value::String(_) => value,
        Value::Int(_) | Value::Long(_) if is_relaxed => value,
        Value::Double(double) if is_relaxed && double.is_finite() => value,
        Value::Array(items) => map_items(cx, items, |item| wrap(cx, item, is_relaxed))?,
        Value::Object(fields) => {
            Value::Object(map_fields(cx, fields, |value| wrap(cx, value, is_relaxed))?)
        }
        Value::Int(_) => as_text("$numberInt", value)?,
        Value::Long(_) => as_text("$numberLong", value)?,
        Value::Double(_) => as_text("$numberDouble", value)?,
        Value::Decimal(_) => as_text("$numberDecimal", value)?,
        Value::ObjectId(_) => as_text("$oid", value)?,
        Value::Symbol(_) => as_text("$symbol", value)?,
        Value::Code(_) => as_text("$code", value)?,
        // The conversion to a string fails after the year 9999.
        Value::Date(0..) if is_relaxed && let Ok(date) = as_text("$date", value) => date,
        Value::Date(millis) => object(&[("$date", as_text("$numberLong", Value::Long(millis))?)]),
        Value::Binary(UUID_SUBTYPE, bytes) if bytes.len() == 16 => as_text("$uuid", value)?,
        Value::Binary(subtype, _) => {
            let subtype = Value::String(show(cx.arena, format_args!("{subtype:x}")));
            object(&[(
                "$binary",
                object(&[
                    ("base64", Value::String(to_string(cx, value)?)),
                    ("subType", subtype),
                ]),
            )])
        }
        Value::Timestamp(stamp) => {
            let [seconds, ordinal] =
                [stamp >> 32, stamp].map(|half| Value::Long((half as u32).into()));
            object(&[("$timestamp", object(&[("t", seconds), ("i", ordinal)]))])
        }
        Value::Regex((pattern, flags)) => {
            let parts = object(&[
                ("pattern", Value::String(pattern)),
                ("options", Value::String(flags)),
            ]);
            object(&[("$regularExpression", parts)])
        }
        Value::DbPointer((name, id)) => {
            let parts = object(&[
                ("$ref", Value::String(name)),
                ("$id", Value::String(show(cx.arena, Hex(id)))),
            ]);
            object(&[("$dbPointer", parts)])
        }
        Value::CodeWithScope((code, scope)) => object(&[
            ("$code", Value::String(code)),
            ("$scope", wrap(cx, Value::Object(scope), false)?),
        ]),
        Value::Undefined => object(&[("$undefined", Value::Bool(true))]),
        Value::MinKey => object(&[("$minKey", Value::Int(1))]),
        Value::MaxKey => object(&[("$maxKey", Value::Int(1))]),
    })
}

fn unwrap<'a>(cx: &Context<'a>, value: Value<'a>) -> Result<Value<'a>> {
    let invalid = || {
        error!(
            Code::CONVERSION_FAILURE,
            "{value} is not valid Extended JSON"
        )
    };
    match value {
        Value::Null
        | Value::Bool(_)
        | Value::Int(_)
        | Value::Long(_)
        | Value::Double(_)
        | Value::String(_) => Ok(value),
        Value::Array(items) => map_items(cx, items, |item| unwrap(cx, item)),
        Value::Object(fields)
            if !fields
                .iter()
                .any(|(name, _)| extended::KEYS.contains(name) || *name == "$scope") =>
        {
            map_fields(cx, fields, |value| unwrap(cx, value)).map(Value::Object)
        }
        Value::Object(fields @ [_, _])
            if let (Value::String(code), Value::Object(scope)) =
                (field(fields, "$code"), field(fields, "$scope")) =>
        {
            Ok(Value::CodeWithScope(cx.arena.alloc((
                code,
                map_fields(cx, scope, |value| unwrap(cx, value))?,
            ))))
        }
        Value::Object(fields @ [_]) => unwrap_scalar(cx, fields).ok_or_else(invalid),
        _ => Err(invalid()),
    }
}

fn unwrap_scalar<'a>(cx: &Context<'a>, fields: &'a [Field<'a>]) -> Option<Value<'a>> {
    match fields[0] {
        ("$numberDouble", Value::String(text)) => {
            let double = parse_double(text).ok()??;
            (double.is_finite() || matches!(text, "NaN" | "Infinity" | "-Infinity"))
                .then_some(Value::Double(double))
        }
        ("$numberDecimal", Value::String(text)) => parse_decimal(text).map(Value::Decimal),
        ("$date", Value::String(text)) => {
            let (_, time) = text.split_once('T')?;
            let zone = time.find(['Z', '+', '-'])?;
            (zone <= "00:00:00.000".len()).then(|| parse_iso(text.as_bytes()).map(Value::Date))?
        }
        ("$date", Value::Object([("$numberLong", Value::String(text))])) => {
            text.parse().ok().map(Value::Date)
        }
        ("$binary", parts @ Value::Object([_, _])) => {
            let subtype = u8::from_str_radix(parts.get("subType").as_str()?, 16).ok()?;
            let stored = Format::Base64.read(cx.arena, parts.get("base64").as_str()?)?;
            let bytes = if subtype == OLD_BINARY_SUBTYPE {
                stored.get(4..)?
            } else {
                stored
            };
            (stored_bytes(subtype, bytes) == stored).then_some(Value::Binary(subtype, bytes))
        }
        ("$timestamp", parts @ Value::Object([_, _])) => {
            let half = |name| match parts.get(name) {
                Value::Int(int) => Some(u64::from(int as u32)),
                Value::Long(long) => Some(u64::from(long as u32)),
                _ => None,
            };
            Some(Value::Timestamp(half("t")? << 32 | half("i")?))
        }
        ("$dbPointer", parts @ Value::Object([_, _])) => {
            let mut id = [0; 12];
            parse_hex(parts.get("$id").as_str()?, &mut id)?;
            Some(Value::DbPointer(
                cx.arena.alloc((parts.get("$ref").as_str()?, id)),
            ))
        }
        ("$date" | "$scope", _) | ("$numberLong", Value::Int(_) | Value::Long(_)) => None,
        _ => extended::unwrap(fields, cx.arena).ok(),
    }
}
