//! `$dateToString`, and the `%` formats that it shares with `$dateFromString`.

use std::borrow::Cow;

use aggrow_value::calendar::{MILLIS_PER_DAY, civil_from_days};
use aggrow_value::{ArenaString, Code, Result, Value, bail, codes, ensure};

use super::local::MONTHS;
use super::{Local, NOT_A_DATE, Zone, instant, or_null};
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
    let format = DateFormat::read(cx, args)?;
    if args[0].is_nullish() {
        return Ok(if cx.is_given(3) { args[3] } else { Value::Null });
    }
    let format = or_null!(format);
    let date = instant(cx, args[0], NOT_A_DATE)?;
    let mut text = ArenaString::with_capacity_in(format.format.len() + 8, cx.arena);
    format.write(date, format.zone.offset(date), &mut text)?;
    Ok(Value::String(text.into_bump_str()))
}

/// How a `$dateToString` writes dates.
pub struct DateFormat<'a> {
    format: &'a str,
    pub zone: Cow<'a, Zone>,
}

impl<'a> DateFormat<'a> {
    /// `None` if the format or the zone is nullish. The date is not read.
    pub fn read(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Option<DateFormat<'a>>> {
        let format = OUTPUT.argument(cx, args)?;
        let Some(zone) = Zone::argument(cx, args, 1)? else {
            return Ok(None);
        };
        let format = match cx.is_given(FORMAT) {
            true => format,
            false if zone.is_utc() => Some("%Y-%m-%dT%H:%M:%S.%LZ"),
            false => Some("%Y-%m-%dT%H:%M:%S.%L"),
        };
        Ok(format.map(|format| DateFormat { format, zone }))
    }

    /// The most bytes that it writes for a date.
    pub fn max_bytes(&self) -> usize {
        "September".len() * self.format.len().div_ceil(2)
    }

    /// Local times have the same text within each stretch of this many milliseconds. `None` if it shows the offset.
    pub fn resolution(&self) -> Option<i64> {
        let has = |specifier| self.format.contains(specifier);
        let units = [("%L", 1), ("%S", 1000), ("%M", 60_000), ("%H", 3_600_000)];
        let finest = units.into_iter().find(|&(specifier, _)| has(specifier));
        (!has("%z") && !has("%Z")).then(|| finest.map_or(MILLIS_PER_DAY, |(_, millis)| millis))
    }

    /// Appends a date, at which the zone has that offset.
    #[inline]
    pub fn write(&self, date: i64, offset: i64, text: &mut impl Extend<char>) -> Result<()> {
        let utc = Local::utc(date);
        let local = Local::new(utc.days, utc.time + offset);
        let (year, month, day) = civil_from_days(local.days);
        let month_name = MONTHS[month as usize - 1];
        let mut characters = self.format.chars();
        while let Some(character) = characters.next() {
            if character != '%' {
                text.extend([character]);
                continue;
            }
            match characters.next() {
                Some('Y') => digits::<4>(text, four_digit(year)?),
                Some('G') => digits::<4>(text, four_digit(local.iso_week_year())?),
                Some('m') => digits::<2>(text, month),
                Some('d') => digits::<2>(text, day),
                Some('H') => digits::<2>(text, local.hour()),
                Some('M') => digits::<2>(text, local.minute()),
                Some('S') => digits::<2>(text, local.second()),
                Some('L') => digits::<3>(text, local.millisecond()),
                Some('j') => digits::<3>(text, local.day_of_year()),
                Some('w') => digits::<1>(text, local.day_of_week()),
                Some('u') => digits::<1>(text, local.iso_day_of_week()),
                Some('U') => digits::<2>(text, local.week()),
                Some('V') => digits::<2>(text, local.iso_week()),
                Some('b') => text.extend(month_name[..3].chars()),
                Some('B') => text.extend(month_name.chars()),
                Some('z') => {
                    text.extend([if offset < 0 { '-' } else { '+' }]);
                    digits::<2>(text, offset.abs() / 3_600_000);
                    digits::<2>(text, offset.abs() / 60_000 % 60);
                }
                Some('Z') => text.extend((offset / 60_000).to_string().chars()),
                _ => text.extend(['%']),
            }
        }
        Ok(())
    }
}

fn four_digit(year: i64) -> Result<i64> {
    ensure!(
        (0..=9999).contains(&year),
        YEAR_OUT_OF_RANGE,
        "only the years 0 to 9999 can be formatted, not {year}"
    );
    Ok(year)
}

/// Appends a number that is not negative, with zeros before it to fill the width. Only an offset can be wider.
#[inline]
fn digits<const WIDTH: u32>(text: &mut impl Extend<char>, number: i64) {
    let number = number as u32;
    let digit = |place| char::from(b'0' + (number / 10u32.pow(place) % 10) as u8);
    text.extend((number >= 10u32.pow(WIDTH)).then(|| digit(WIDTH)));
    text.extend((0..WIDTH).rev().map(digit));
}
