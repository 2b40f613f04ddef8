//! `$dateToString`, and the `%` formats that it shares with `$dateFromString`.

use aggrow_value::{ArenaVec, Code, Result, Value, bail, codes, ensure};

use super::local::MONTHS;
use super::{NOT_A_DATE, Zone, instant, or_null};
use crate::{Context, Named, Parameter, Preparation, Prepared};

codes! { FORMAT_NOT_STRING = 18533, UNFINISHED_SPECIFIER = 18535, UNKNOWN_SPECIFIER = 18536, YEAR_OUT_OF_RANGE = 18537 }

pub(super) const TO_STRING: Named = Named {
    parameters: &[
        Parameter::required("date", Code(18628)),
        Parameter::optional("timezone"),
        Parameter::optional("format"),
        Parameter::fallback("onNull"),
    ],
    if_not_object: Code(18629),
    if_unknown: Code(18534),
};

/// The specifiers that one operator knows, and its error for a format that is no string.
pub(super) struct Dialect {
    pub specifiers: &'static [u8],
    pub if_not_string: Code,
}

const OUTPUT: Dialect = Dialect {
    specifiers: b"YmdHMSLbBGjuUVwzZ%",
    if_not_string: FORMAT_NOT_STRING,
};

/// The place of the format among the parameters of both operators.
pub(super) const FORMAT: usize = 2;

pub(super) const OUTPUT_FORMAT: Preparation = Preparation {
    argument: FORMAT,
    form: "format",
    prepare: |_, format, _| OUTPUT.prepare(format),
};

/// A constant format whose specifiers are all known. It needs no other form: each specifier is one byte after a `%`.
struct CheckedFormat(Box<str>);

impl Dialect {
    pub fn prepare(&self, format: Value<'_>) -> Option<Prepared> {
        Some(Box::new(CheckedFormat(checked(format, self).ok()??.into())))
    }

    /// The `format` argument of a call; `None` if it is nullish.
    pub fn argument<'a>(&self, cx: &Context<'a>, args: &[Value<'a>]) -> Result<Option<&'a str>> {
        match cx.prepared(FORMAT) {
            Some(CheckedFormat(format)) => Ok(Some(format)),
            None => checked(args[FORMAT], self),
        }
    }
}

fn checked<'a>(value: Value<'a>, dialect: &Dialect) -> Result<Option<&'a str>> {
    let Value::String(format) = value else {
        ensure!(
            value.is_nullish(),
            dialect.if_not_string,
            "format must be a string, not {}",
            value.type_name()
        );
        return Ok(None);
    };
    let mut bytes = format.bytes();
    while bytes.any(|byte| byte == b'%') {
        let Some(specifier) = bytes.next() else {
            bail!(UNFINISHED_SPECIFIER, "the format {format:?} ends with %")
        };
        ensure!(
            dialect.specifiers.contains(&specifier),
            UNKNOWN_SPECIFIER,
            "the format {format:?} has the unknown specifier %{}",
            specifier.escape_ascii()
        );
    }
    Ok(Some(format))
}

pub(super) fn to_string<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let format = OUTPUT.argument(cx, args)?;
    let zone = Zone::argument(cx, args, 1)?;
    if args[0].is_nullish() {
        return Ok(if cx.is_given(3) { args[3] } else { Value::Null });
    }
    let zone = or_null!(zone);
    let format = match cx.is_given(FORMAT) {
        true => or_null!(format),
        false if zone.is_utc() => "%Y-%m-%dT%H:%M:%S.%LZ",
        false => "%Y-%m-%dT%H:%M:%S.%L",
    };
    let mut text = ArenaVec::with_capacity_in(format.len() + 8, cx.arena);
    write(&mut text, format, instant(cx, args[0], NOT_A_DATE)?, &zone)?;
    Ok(Value::String(
        str::from_utf8(text.into_bump_slice()).expect("only ASCII is replaced, and by ASCII"),
    ))
}

fn write(text: &mut ArenaVec<'_, u8>, format: &str, date: i64, zone: &Zone) -> Result<()> {
    let local = zone.local(date);
    let mut bytes = format.bytes();
    while let Some(byte) = bytes.next() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        match bytes.next() {
            Some(b'Y') => digits(text, four_digit(local.year())?, 4),
            Some(b'G') => digits(text, four_digit(local.iso_week_year())?, 4),
            Some(b'm') => digits(text, local.month(), 2),
            Some(b'd') => digits(text, local.day_of_month(), 2),
            Some(b'H') => digits(text, local.hour(), 2),
            Some(b'M') => digits(text, local.minute(), 2),
            Some(b'S') => digits(text, local.second(), 2),
            Some(b'L') => digits(text, local.millisecond(), 3),
            Some(b'j') => digits(text, local.day_of_year(), 3),
            Some(b'w') => digits(text, local.day_of_week(), 1),
            Some(b'u') => digits(text, local.iso_day_of_week(), 1),
            Some(b'U') => digits(text, local.week(), 2),
            Some(b'V') => digits(text, local.iso_week(), 2),
            Some(b'b') => text.extend(MONTHS[local.month() as usize - 1].bytes().take(3)),
            Some(b'B') => text.extend(MONTHS[local.month() as usize - 1].bytes()),
            Some(b'z') => {
                let offset = zone.offset(date);
                text.push(if offset < 0 { b'-' } else { b'+' });
                digits(text, offset.abs() / 3_600_000, 2);
                digits(text, offset.abs() / 60_000 % 60, 2);
            }
            Some(b'Z') => {
                let minutes = zone.offset(date) / 60_000;
                text.extend((minutes < 0).then_some(b'-'));
                digits(text, minutes.abs(), 1);
            }
            _ => text.push(b'%'),
        }
    }
    Ok(())
}

fn four_digit(year: i64) -> Result<i64> {
    ensure!(
        (0..=9999).contains(&year),
        YEAR_OUT_OF_RANGE,
        "only the years 0 to 9999 can be formatted, not {year}"
    );
    Ok(year)
}

/// Appends a number that is not negative, with zeros before it to fill the width.
fn digits(text: &mut ArenaVec<'_, u8>, number: i64, width: usize) {
    if width > 1 || number > 9 {
        digits(text, number / 10, width.saturating_sub(1));
    }
    text.push(b'0' + (number % 10) as u8);
}
