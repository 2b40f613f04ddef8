//! Writing Extended JSON, version 2.

use std::io::{Result, Write};

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::Hex;
use crate::calendar::Iso;
use crate::{Field, Value};

/// The first millisecond of the year 10000, from which relaxed dates are numbers again.
const END_OF_ISO_DATES: i64 = 253_402_300_800_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonMode {
    /// Numbers and dates are readable; a long that fits an int reads back as one.
    Relaxed,
    /// Every type survives.
    Canonical,
}

fn write_string(out: &mut impl Write, text: &str) -> Result<()> {
    Ok(serde_json::to_writer(out, text)?)
}

fn write_fields(out: &mut impl Write, fields: &[Field<'_>], mode: JsonMode) -> Result<()> {
    out.write_all(b"{")?;
    for (index, &(name, value)) in fields.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        write_string(out, name)?;
        out.write_all(b":")?;
        write_json(out, value, mode)?;
    }
    out.write_all(b"}")
}

/// The shortest text that reads back as this double, and not as an integer.
pub(super) fn double_text(number: f64, buffer: &mut zmij::Buffer) -> &str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => buffer.format(number),
    }
}

/// Writes a value on one line.
pub fn write_json<W: Write>(out: &mut W, value: Value<'_>, mode: JsonMode) -> Result<()> {
    let relaxed = mode == JsonMode::Relaxed;
    let number = |out: &mut W, key: &str, text: &str, bare: bool| {
        if bare {
            out.write_all(text.as_bytes())
        } else {
            write!(out, r#"{{"{key}":"{text}"}}"#)
        }
    };
    let wrapper = |out: &mut W, key: &str, fields: &[Field<'_>]| {
        write_fields(out, &[(key, Value::Object(fields))], mode)
    };
    match value {
        Value::Missing | Value::Null => out.write_all(b"null"),
        Value::Bool(truth) => out.write_all(if truth { b"true" } else { b"false" }),
        Value::Int(int) => number(out, "$numberInt", itoa::Buffer::new().format(int), relaxed),
        Value::Long(long) => number(
            out,
            "$numberLong",
            itoa::Buffer::new().format(long),
            relaxed,
        ),
        Value::Double(double) => match double_text(double, &mut zmij::Buffer::new()) {
            text if !relaxed && text.contains('e') => {
                number(out, "$numberDouble", &text.replace('e', "E"), false)
            }
            text => number(out, "$numberDouble", text, relaxed && double.is_finite()),
        },
        Value::Decimal(decimal) => write!(out, r#"{{"$numberDecimal":"{decimal}"}}"#),
        Value::String(text) => write_string(out, text),
        Value::Object(fields) => write_fields(out, fields, mode),
        Value::Array(items) => {
            out.write_all(b"[")?;
            for (index, &item) in items.iter().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                write_json(out, item, mode)?;
            }
            out.write_all(b"]")
        }
        Value::Date(millis @ 0..END_OF_ISO_DATES) if relaxed => {
            write!(out, r#"{{"$date":"{:#}"}}"#, Iso(millis))
        }
        Value::Date(millis) => write!(out, r#"{{"$date":{{"$numberLong":"{millis}"}}}}"#),
        Value::ObjectId(id) => write!(out, r#"{{"$oid":"{}"}}"#, Hex(&id)),
        Value::Binary(subtype, bytes) => {
            let bytes = Base64Display::new(bytes, &BASE64);
            write!(
                out,
                r#"{{"$binary":{{"base64":"{bytes}","subType":"{subtype:02x}"}}}}"#
            )
        }
        Value::Timestamp(stamp) => write!(
            out,
            r#"{{"$timestamp":{{"t":{},"i":{}}}}}"#,
            stamp >> 32,
            stamp as u32
        ),
        Value::Regex(&(pattern, flags)) => {
            let mut sorted: Vec<char> = flags.chars().collect();
            sorted.sort_unstable();
            let flags = String::from_iter(sorted);
            wrapper(
                out,
                "$regularExpression",
                &[
                    ("pattern", Value::String(pattern)),
                    ("options", Value::String(&flags)),
                ],
            )
        }
        Value::DbPointer(&(name, id)) => wrapper(
            out,
            "$dbPointer",
            &[("$ref", Value::String(name)), ("$id", Value::ObjectId(id))],
        ),
        Value::Symbol(text) => write_fields(out, &[("$symbol", Value::String(text))], mode),
        Value::Code(code) => write_fields(out, &[("$code", Value::String(code))], mode),
        Value::CodeWithScope(&(code, scope)) => write_fields(
            out,
            &[
                ("$code", Value::String(code)),
                ("$scope", Value::Object(scope)),
            ],
            mode,
        ),
        Value::Undefined => out.write_all(br#"{"$undefined":true}"#),
        Value::MinKey => out.write_all(br#"{"$minKey":1}"#),
        Value::MaxKey => out.write_all(br#"{"$maxKey":1}"#),
    }
}
