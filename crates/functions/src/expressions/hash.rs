//! Digests of strings and binary data, and the key of a hashed index.

use aggrow_value::{Code, Result, Rounding, Type, Value, bail, bson, codes};
use md5::{Digest, Md5};
use sha2::Sha256;

use super::conversion::Format;
use super::string::string;
use crate::Signature::{self, Exactly};
use crate::{Context, Function, Named, Parameter};

codes! { BAD_INPUT = 10754000, ALGORITHM_NOT_STRING = 10754001, UNKNOWN_ALGORITHM = 10754002 }

const HASH: Signature = Signature::Named(Named {
    parameters: &[
        Parameter::required("input", Code::FAILED_TO_PARSE),
        Parameter::required("algorithm", Code::FAILED_TO_PARSE),
    ],
    if_not_object: Code::FAILED_TO_PARSE,
    if_unknown: Code::FAILED_TO_PARSE,
});

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("$hash", HASH, |cx, args| {
        Ok(digest(cx, args)?.map_or(Value::Null, |bytes| Value::Binary(0, bytes)))
    }),
    Function::new("$hexHash", HASH, hexadecimal_digest),
    Function::new("$toHashedIndexKey", Exactly(1), index_key).infallible(),
];

fn digest<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Option<&'a [u8]>> {
    let bytes = match args[0] {
        Value::String(text) => text.as_bytes().into(),
        Value::Binary(subtype, bytes) => bson::stored_bytes(subtype, bytes),
        other if other.is_nullish() => return Ok(None),
        other => bail!(
            BAD_INPUT,
            "{} needs a string or binary data, not {}",
            cx.name,
            other.type_name()
        ),
    };
    Ok(Some(match string(cx, args[1], ALGORITHM_NOT_STRING)? {
        "md5" => cx.arena.alloc_slice_copy(&Md5::digest(bytes)),
        "sha256" => cx.arena.alloc_slice_copy(&Sha256::digest(bytes)),
        "xxh64" => cx
            .arena
            .alloc(twox_hash::XxHash64::oneshot(0, &bytes).to_be_bytes()),
        other => bail!(
            UNKNOWN_ALGORITHM,
            "the algorithm of {} is md5, sha256 or xxh64, not {other:?}",
            cx.name
        ),
    }))
}

fn hexadecimal_digest<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let digits = digest(cx, args)?.and_then(|bytes| Format::Hex.write(cx.arena, 0, bytes));
    Ok(digits.map_or(Value::Null, Value::String))
}

/// The first half of the MD5 of a zero seed and the value.
fn index_key<'a>(_: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let mut bytes = vec![0; 4];
    write_hashed(&mut bytes, None, args[0].or_null());
    Ok(Value::Long(
        u128::from_le_bytes(Md5::digest(bytes).into()) as i64
    ))
}

/// Like BSON, but types that compare as one share a tag, and every number is a long.
fn write_hashed(out: &mut Vec<u8>, name: Option<&str>, value: Value<'_>) {
    let end_of_members = |out: &mut Vec<u8>| out.extend([0; 4]);
    out.extend(tag(value.type_of()).to_le_bytes());
    out.extend(name.into_iter().flat_map(|name| name.bytes().chain([0])));
    match value {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|&(name, value)| write_hashed(out, Some(name), value));
            end_of_members(out);
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, &item)| write_hashed(out, Some(&index.to_string()), item));
            end_of_members(out);
        }
        Value::CodeWithScope((code, scope)) => {
            out.extend(code.bytes().chain([0]));
            scope
                .iter()
                .for_each(|&(name, value)| write_hashed(out, Some(name), value));
            end_of_members(out);
        }
        _ if value.is_number() => out.extend(saturated(value).to_le_bytes()),
        _ => bson::write_value(out, value),
    }
}

fn saturated(number: Value<'_>) -> i64 {
    match number {
        // Hashed indexes on disk hold the least long for exactly 2 to the 63rd.
        Value::Double(double) if double == -(i64::MIN as f64) => i64::MIN,
        Value::Decimal(decimal) if let Some(long) = decimal.to_i64(Rounding::HalfEven) => long,
        _ => number
            .as_exact_i64()
            .unwrap_or_else(|| number.as_f64().unwrap_or_default() as i64),
    }
}

fn tag(kind: Type) -> i32 {
    match kind {
        Type::MinKey => -1,
        Type::MaxKey => 127,
        Type::Timestamp => 47,
        _ if kind.rank() < Type::Timestamp.rank() => 5 * i32::from(kind.rank() - 2),
        _ => 5 * i32::from(kind.rank() - 3),
    }
}
