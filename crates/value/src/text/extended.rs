//! Extended JSON's type wrappers, such as `{"$oid": "..."}`, in their current and legacy forms.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::{parse_hex, parse_uuid};
use crate::{Arena, Code, Decimal, Field, Result, Value, calendar, error, field};

/// The keys that make an object a wrapper, whatever else it holds.
pub const KEYS: &[&str] = &[
    "$binary",
    "$code",
    "$date",
    "$dbPointer",
    "$maxKey",
    "$minKey",
    "$numberDecimal",
    "$numberDouble",
    "$numberInt",
    "$numberLong",
    "$oid",
    "$regularExpression",
    "$symbol",
    "$timestamp",
    "$undefined",
    "$uuid",
];

/// The value of a well-formed wrapper around one string: the usual case, which a scan reads without a tree.
#[inline]
pub fn from_text(key: &[u8], text: &str) -> Option<Value<'static>> {
    match key {
        b"$date" => calendar::parse_iso(text.as_bytes()).map(Value::Date),
        b"$oid" => object_id(text).map(Value::ObjectId),
        b"$numberInt" => text.parse().ok().map(Value::Int),
        b"$numberLong" => text.parse().ok().map(Value::Long),
        b"$numberDouble" => fast_float2::parse(text).ok().map(Value::Double),
        b"$numberDecimal" => Decimal::parse_exact(text).map(Value::Decimal),
        _ => None,
    }
}

pub(super) fn object_id(text: &str) -> Option<[u8; 12]> {
    let mut id = [0; 12];
    parse_hex(text, &mut id).map(|()| id)
}

pub(super) fn binary<'a>(subtype: u8, base64: &str, arena: &'a Arena) -> Option<Value<'a>> {
    Some(Value::Binary(
        subtype,
        arena.alloc_slice_copy(&BASE64.decode(base64).ok()?),
    ))
}

/// A regular expression with its flags in BSON's order.
pub(super) fn regex<'a>(pattern: &'a str, flags: &str, arena: &'a Arena) -> Option<Value<'a>> {
    let mut sorted: Vec<char> = flags.chars().collect();
    sorted.sort_unstable();
    let flags = &*arena.alloc_str(&String::from_iter(sorted));
    (!pattern.contains('\0') && !flags.contains('\0'))
        .then(|| Value::Regex(arena.alloc((pattern, flags))))
}

pub(super) fn timestamp(seconds: Value<'_>, ordinal: Value<'_>) -> Option<Value<'static>> {
    let half = |part: Value<'_>| u32::try_from(part.as_exact_i64()?).ok().map(u64::from);
    Some(Value::Timestamp(half(seconds)? << 32 | half(ordinal)?))
}

fn wrapper_key<'a>(fields: &[Field<'a>]) -> Option<Field<'a>> {
    let starts_like_one = fields
        .first()
        .is_some_and(|(name, _)| name.starts_with('$'));
    fields
        .iter()
        .take(if starts_like_one { 2 } else { 0 })
        .find(|(name, _)| KEYS.contains(name))
        .copied()
}

/// Whether an object, written as JSON, would be taken for a wrapper.
pub fn looks_wrapped(fields: &[Field<'_>]) -> bool {
    wrapper_key(fields).is_some()
        || matches!(
            fields,
            [("$regex", Value::String(_)), ("$options", Value::String(_))]
        )
}

/// The value that an object stands for: itself, unless it is a wrapper. A `$` key that is no wrapper stays data.
pub fn unwrap<'a>(fields: &'a [Field<'a>], arena: &'a Arena) -> Result<Value<'a>> {
    let Some((key, inner)) = wrapper_key(fields) else {
        return Ok(Value::Object(fields));
    };
    wrapped(key, inner, fields, arena).ok_or_else(|| {
        error!(
            Code::FAILED_TO_PARSE,
            "{} is not a valid Extended JSON {key}",
            Value::Object(fields)
        )
    })
}

fn wrapped<'a>(
    key: &str,
    inner: Value<'a>,
    fields: &'a [Field<'a>],
    arena: &'a Arena,
) -> Option<Value<'a>> {
    let subtype = |value: Value<'_>| u8::from_str_radix(value.as_str()?, 16).ok();
    match (key, inner, fields.len()) {
        ("$binary", Value::String(text), 2) => {
            binary(subtype(field(fields, "$type"))?, text, arena)
        }
        ("$binary", Value::Object([_, _]), 1) => binary(
            subtype(inner.get("subType"))?,
            inner.get("base64").as_str()?,
            arena,
        ),
        ("$uuid", Value::String(text), 1) => Some(Value::Binary(4, arena.alloc(parse_uuid(text)?))),
        ("$code", Value::String(code), 1) => Some(Value::Code(code)),
        ("$code", Value::String(code), 2) => Some(Value::CodeWithScope(
            arena.alloc((code, field(fields, "$scope").as_object()?)),
        )),
        ("$symbol", Value::String(text), 1) => Some(Value::Symbol(text)),
        ("$date", Value::Int(_) | Value::Long(_) | Value::Double(_), 1) => {
            inner.as_exact_i64().map(Value::Date)
        }
        ("$timestamp", Value::Object([_, _]), 1) => timestamp(inner.get("t"), inner.get("i")),
        ("$regularExpression", Value::Object([_, _]), 1) => regex(
            inner.get("pattern").as_str()?,
            inner.get("options").as_str()?,
            arena,
        ),
        ("$dbPointer", Value::Object([_, _]), 1) => match (inner.get("$ref"), inner.get("$id")) {
            (Value::String(name), Value::ObjectId(id)) => {
                Some(Value::DbPointer(arena.alloc((name, id))))
            }
            _ => None,
        },
        ("$minKey", Value::Int(1), 1) => Some(Value::MinKey),
        ("$maxKey", Value::Int(1), 1) => Some(Value::MaxKey),
        ("$undefined", Value::Bool(true), 1) => Some(Value::Undefined),
        (_, Value::String(text), 1) => from_text(key.as_bytes(), text),
        _ => None,
    }
}
