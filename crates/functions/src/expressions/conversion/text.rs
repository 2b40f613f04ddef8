//! Values as strings: by conversion, and by the narrower coercion that the older string operators apply.

use std::fmt::{self, Display, Write};

use aggrow_value::calendar::{Iso, MILLIS_PER_DAY, civil_from_days};
use aggrow_value::text::Hex;
use aggrow_value::{Arena, ArenaString, Error, Result, Type, Value, bail, codes, ensure};

use super::options::Options;
use super::{Format, failure};
use crate::Context;
use crate::dates::MONTHS;
use crate::expressions::string::check_length;

codes! { NOT_COERCIBLE = 16007, YEAR_OUT_OF_RANGE = 18537 }

pub fn show(arena: &Arena, shown: impl Display) -> &str {
    let mut text = ArenaString::new_in(arena);
    write!(text, "{shown}").expect("a string takes any text");
    text.into_bump_str()
}

/// What `$toString` makes of a value that is not nullish.
pub fn to_string<'a>(cx: &Context<'a>, value: Value<'a>) -> Result<&'a str> {
    convert(cx, value, Options::with_format(Format::Auto))?
        .ok_or_else(|| failure(cx, value, Type::String))
}

pub(super) fn convert<'a>(
    cx: &Context<'a>,
    input: Value<'a>,
    options: Options,
) -> Result<Option<&'a str>> {
    let arena = cx.arena;
    Ok(Some(match input {
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => text,
        _ if let (Some(base), true) = (options.base, input.is_number()) => {
            return Ok(in_base(arena, input, base));
        }
        Value::Int(int) => show(arena, int),
        Value::Long(long) => show(arena, long),
        Value::Double(double) => shortest(arena, double),
        Value::Decimal(decimal) => show(arena, decimal),
        Value::Bool(truth) => ["false", "true"][usize::from(truth)],
        Value::Date(millis) => {
            let (year, ..) = civil_from_days(millis.div_euclid(MILLIS_PER_DAY));
            ensure!(
                (0..=9999).contains(&year),
                YEAR_OUT_OF_RANGE,
                "{} writes years 0 to 9999, not {year}",
                cx.name
            );
            show(arena, Iso(millis))
        }
        Value::ObjectId(id) => show(arena, Hex(&id)),
        Value::Binary(subtype, bytes) => return Ok(options.format()?.write(arena, subtype, bytes)),
        Value::Timestamp(stamp) => show(
            arena,
            format_args!("Timestamp({}, {})", stamp >> 32, stamp as u32),
        ),
        Value::Regex((pattern, flags)) => show(arena, format_args!("/{pattern}/{flags}")),
        Value::MinKey => "MinKey",
        Value::MaxKey => "MaxKey",
        Value::Array(_) | Value::Object(_) => {
            let mut json = ArenaString::new_in(arena);
            write_json(cx, input, &mut json)?;
            json.into_bump_str()
        }
        Value::CodeWithScope(_) | Value::DbPointer(_) => {
            return Err(Error::unsupported(format_args!(
                "a {} as a string",
                input.type_name()
            )));
        }
        Value::Missing | Value::Null | Value::Undefined => return Ok(None),
    }))
}

/// The string that `$toUpper`, `$substr` and their like take a value for.
pub fn coerce_to_string<'a>(cx: &Context<'a>, value: Value<'a>) -> Result<&'a str> {
    match value {
        Value::String(text) | Value::Symbol(text) | Value::Code(text) => Ok(text),
        Value::Missing | Value::Null | Value::Undefined => Ok(""),
        Value::Double(double) => Ok(six_digits(cx.arena, double)),
        Value::Int(_) | Value::Long(_) | Value::Decimal(_) | Value::Date(_) => to_string(cx, value),
        Value::Timestamp(stamp) => {
            let seconds = stamp >> 32;
            let ordinal = stamp as u32;
            let (_, month, day) = civil_from_days(seconds as i64 / 86_400);
            let month = &MONTHS[month as usize - 1][..3];
            let hour = seconds / 3600 % 24;
            let minute = seconds / 60 % 60;
            Ok(show(
                cx.arena,
                format_args!(
                    "{month} {day:2} {hour:02}:{minute:02}:{:02}:{ordinal}",
                    seconds % 60
                ),
            ))
        }
        _ => bail!(
            NOT_COERCIBLE,
            "{} needs a string, a number or a date, not {}",
            cx.name,
            value.type_name()
        ),
    }
}

/// A double or a decimal has a form in a base only if it is a 32-bit integer.
fn in_base<'a>(arena: &'a Arena, number: Value<'_>, base: u32) -> Option<&'a str> {
    let integer = if let Value::Long(long) = number {
        long
    } else {
        number.as_exact_i32()?.into()
    };
    let sign = if integer < 0 { "-" } else { "" };
    let size = integer.unsigned_abs();
    Some(match base {
        2 => show(arena, format_args!("{sign}{size:b}")),
        8 => show(arena, format_args!("{sign}{size:o}")),
        16 => show(arena, format_args!("{sign}{size:X}")),
        _ => show(arena, integer),
    })
}

/// The mantissa and exponent of a finite number that Rust has written with `{:e}`.
fn scientific_parts<'a>(arena: &'a Arena, scientific: fmt::Arguments<'_>) -> (&'a str, i32) {
    let (mantissa, exponent) = show(arena, scientific)
        .split_once('e')
        .expect("the form has an exponent");
    (
        mantissa,
        exponent.parse().expect("the exponent is a small integer"),
    )
}

/// The fewest digits that read back as the double.
fn shortest(arena: &Arena, double: f64) -> &str {
    match double {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ if double.is_nan() || double == 0.0 || (1e-4..1e16).contains(&double.abs()) => {
            show(arena, double)
        }
        _ => {
            let (mantissa, exponent) = scientific_parts(arena, format_args!("{double:e}"));
            show(arena, format_args!("{mantissa}e{exponent:+03}"))
        }
    }
}

/// C's `%g`.
fn six_digits(arena: &Arena, double: f64) -> &str {
    fn trimmed(digits: &str) -> &str {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            digits
        }
    }
    if !double.is_finite() {
        return if double.is_nan() {
            "nan"
        } else {
            show(arena, double)
        };
    }
    match scientific_parts(arena, format_args!("{double:.5e}")) {
        (_, exponent @ -4..6) => trimmed(show(
            arena,
            format_args!("{double:.*}", (5 - exponent) as usize),
        )),
        (mantissa, exponent) => show(arena, format_args!("{}e{exponent:+03}", trimmed(mantissa))),
    }
}

/// Plain JSON, in which what JSON lacks is the string that it converts to.
fn write_json<'a>(cx: &Context<'a>, value: Value<'a>, out: &mut ArenaString<'a>) -> Result<()> {
    match value {
        Value::Array(items) => {
            out.push('[');
            for (index, &item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_json(cx, item, out)?;
            }
            out.push(']');
        }
        Value::Object(fields) => {
            out.push('{');
            for (index, &(name, value)) in fields.iter().enumerate() {
                out.extend((index > 0).then_some(','));
                write_quoted(name, out);
                out.push(':');
                write_json(cx, value, out)?;
            }
            out.push('}');
        }
        Value::Missing | Value::Null | Value::Undefined => out.push_str("null"),
        Value::Bool(_) | Value::Int(_) | Value::Long(_) => out.push_str(to_string(cx, value)?),
        Value::Double(double) if double.is_finite() => out.push_str(to_string(cx, value)?),
        Value::Decimal(decimal) if decimal.is_finite() => out.push_str(to_string(cx, value)?),
        _ => write_quoted(to_string(cx, value)?, out),
    }
    check_length(cx, out.len())
}

fn write_quoted(text: &str, out: &mut ArenaString<'_>) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => out.extend(character.escape_default()),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            _ if character.is_ascii_control() => {
                write!(out, "\\u{:04x}", u32::from(character)).expect("a string takes any text")
            }
            _ => out.push(character),
        }
    }
    out.push('"');
}
