//! `$dateFromString`, and reading a date by a `%` format.

use aggrow_value::calendar::{civil_from_days, days_from_civil};
use aggrow_value::{Code, Result, Value, codes, error};

use super::format::{Dialect, FORMAT};
use super::local::{month_from_name, month_from_roman};
use super::written::{self, Written, leading, microseconds, number, unreadable};
use super::{Zone, free_form};
use crate::{Context, Named, Parameter, Preparation};

codes! { FORMAT_NOT_STRING = 40684 }

pub(super) const FROM_STRING: Named = Named {
    parameters: &[
        Parameter::required("dateString", Code(40542)),
        Parameter::optional("timezone"),
        Parameter::optional("format"),
        Parameter::fallback("onNull"),
        Parameter::fallback("onError"),
    ],
    if_not_object: Code(40540),
    if_unknown: Code(40541),
};

const INPUT: Dialect = Dialect {
    specifiers: b"YmdHMSLbBGjuVzZ%",
    if_not_string: FORMAT_NOT_STRING,
};

pub(super) const INPUT_FORMAT: Preparation = Preparation {
    argument: FORMAT,
    form: "format",
    prepare: |_, format, _| INPUT.prepare(format),
};

pub(super) fn from_string<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let format = INPUT.argument(cx, args)?;
    let date = match (args[0], Zone::argument(cx, args, 1)?, format) {
        (value, ..) if value.is_nullish() => {
            return Ok(if cx.is_given(3) { args[3] } else { Value::Null });
        }
        (Value::String(text), Some(zone), Some(format)) => by_format(text, format, &zone),
        (Value::String(text), Some(zone), None) if !cx.is_given(FORMAT) => {
            free_form::parse(text, &zone)
        }
        (Value::String(_), ..) => return Ok(Value::Null),
        (value, ..) => Err(error!(
            Code::CONVERSION_FAILURE,
            "dateString must be a string, not {}",
            value.type_name()
        )),
    };
    match date {
        Err(error) if error.code() == Code::CONVERSION_FAILURE && cx.is_given(4) => Ok(args[4]),
        date => date.map(Value::Date),
    }
}

/// How a `$dateFromString` whose zone and format are constant reads a text, if those are valid.
pub fn date_parser<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
) -> Option<impl Fn(&str) -> Result<i64> + use<'a>> {
    let format = INPUT.argument(cx, args).ok()?;
    let zone = Zone::constant(cx, args, 1)?;
    (format.is_some() || !cx.is_given(FORMAT)).then_some(move |text: &str| match format {
        Some(format) => by_format(text, format, &zone),
        None => free_form::parse(text, &zone),
    })
}

fn by_format(text: &str, format: &str, zone: &Zone) -> Result<i64> {
    let mut reader = Reader {
        rest: text.as_bytes(),
        written: Written::default(),
        has_calendar_year: false,
    };
    let mut bytes = format.bytes();
    let mismatch = || unreadable(text, &format!("it does not fit the format {format:?}"));
    while let Some(byte) = bytes.next() {
        match if byte == b'%' { bytes.next() } else { None } {
            None | Some(b'%') => {
                reader.rest = reader.rest.strip_prefix(&[byte]).ok_or_else(mismatch)?
            }
            Some(specifier) => reader.field(specifier).ok_or_else(mismatch)?,
        }
    }
    let Reader {
        rest: [],
        written,
        has_calendar_year,
    } = reader
    else {
        return Err(mismatch());
    };
    let has_iso_part = written.iso_week.or(written.iso_day).is_some();
    if has_iso_part && (has_calendar_year || written.month.or(written.day).is_some()) {
        return Err(unreadable(
            text,
            "the format mixes a year, month or day with ISO week parts",
        ));
    }
    written.date(text, zone)
}

struct Reader<'a> {
    rest: &'a [u8],
    written: Written,
    has_calendar_year: bool,
}

impl<'a> Reader<'a> {
    fn digits(&mut self, least: usize, most: usize) -> Option<&'a [u8]> {
        let (digits, rest) = leading(self.rest, most, u8::is_ascii_digit);
        self.rest = rest;
        (digits.len() >= least).then_some(digits)
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        self.digits(least, most).map(number)
    }

    fn field(&mut self, specifier: u8) -> Option<()> {
        match specifier {
            b'Y' => {
                self.written.year = Some(self.number(1, 4)?);
                self.has_calendar_year = true;
            }
            b'm' => self.written.month = Some(self.number(1, 2)?),
            b'd' => self.written.day = Some(self.number(1, 2)?),
            b'H' => self.written.hour = Some(self.number(1, 2)?),
            b'M' => self.written.minute = self.number(2, 2)?,
            b'S' => self.written.second = self.number(2, 2)?,
            b'L' => self.written.microsecond = microseconds(self.digits(1, 3)?),
            b'G' => {
                self.written.year = Some(self.number(1, 4)?);
                self.written.iso_week.get_or_insert(1);
            }
            b'V' => {
                self.written.iso_week =
                    Some(self.number(1, 2).filter(|week| (1..=53).contains(week))?)
            }
            b'u' => {
                self.written.iso_day = Some(self.number(1, 1).filter(|day| (1..=7).contains(day))?)
            }
            // Unlike `$dateToString`, this counts the days of the year from 0.
            b'j' => {
                let (year, month, day) =
                    civil_from_days(days_from_civil(self.written.year?, 1, 1) + self.number(1, 3)?);
                self.written.year = Some(year);
                self.written.month = Some(month);
                self.written.day = Some(day);
            }
            b'b' | b'B' => {
                let (word, rest) = leading(self.rest, usize::MAX, u8::is_ascii_alphabetic);
                self.rest = rest;
                self.written.month =
                    Some(month_from_name(word).or_else(|| month_from_roman(word))?);
            }
            b'z' => {
                let (offset, rest) = written::zone(self.rest)?;
                self.rest = rest;
                self.written.offset = Some(offset);
            }
            // `%Z`: an offset in minutes.
            _ => {
                let [sign @ (b'+' | b'-'), rest @ ..] = self.rest else {
                    return None;
                };
                self.rest = rest;
                self.written.offset =
                    Some(self.number(1, 9)? * if *sign == b'-' { -60 } else { 60 });
            }
        }
        Some(())
    }
}
