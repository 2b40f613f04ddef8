//! What a text says of a date, and the tokens that both date parsers read.

use aggrow_value::calendar::{days_from_civil, days_in_month};
use aggrow_value::{Code, Error, Result, error};

use super::local::days_from_iso_week;
use super::{Local, Zone, abbreviations};

/// The parts of a date that a text has given so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Written {
    pub year: Option<i64>,
    pub month: Option<i64>,
    pub day: Option<i64>,
    /// With either of these two, the year is that of the ISO week.
    pub iso_week: Option<i64>,
    pub iso_day: Option<i64>,
    /// The date moves on to this day of the week. Sunday is 1.
    pub weekday: Option<i64>,
    pub hour: Option<i64>,
    pub minute: i64,
    pub second: i64,
    pub microsecond: i64,
    /// Seconds ahead of UTC.
    pub offset: Option<i64>,
}

pub(super) fn unreadable(text: &str, why: &str) -> Error {
    error!(
        Code::CONVERSION_FAILURE,
        "cannot read {text:?} as a date: {why}"
    )
}

impl Written {
    fn days(&self) -> Result<i64, &'static str> {
        match (self.year, self.month, self.day) {
            (Some(year), ..) if self.iso_week.is_some() || self.iso_day.is_some() => Ok(
                days_from_iso_week(year, self.iso_week.unwrap_or(1), self.iso_day.unwrap_or(1)),
            ),
            (Some(year), Some(month @ 1..=12), Some(day))
                if (1..=days_in_month(year, month)).contains(&day) =>
            {
                Ok(days_from_civil(year, month, day))
            }
            (Some(_), Some(_), Some(_)) => Err("there is no such day"),
            _ => Err("it needs a year, a month and a day"),
        }
    }

    /// The date, in `zone` unless the text has an offset.
    pub fn date(&self, text: &str, zone: &Zone) -> Result<i64> {
        let mut days = self.days().map_err(|why| unreadable(text, why))?;
        if let Some(weekday) = self.weekday {
            days += (weekday - Local::new(days, 0).day_of_week()).rem_euclid(7);
        }
        let hour = self.hour.unwrap_or(0);
        if hour > 23 || self.minute > 59 || self.second > 59 {
            return Err(unreadable(text, "there is no such time of day"));
        }
        let local = Local::new(
            days,
            ((hour * 60 + self.minute) * 60 + self.second) * 1000 + self.microsecond / 1000,
        );
        let date = match self.offset {
            None => zone.date(local, None),
            Some(offset) if zone.is_utc() => Zone::Fixed(offset * 1000).date(local, None),
            Some(_) => {
                return Err(unreadable(
                    text,
                    "it has a time zone, and the call gives another",
                ));
            }
        };
        let date = date.ok_or_else(|| unreadable(text, "it is out of range"))?;
        // What is finer than a millisecond is cut toward 1970.
        Ok(date + i64::from(date < 0 && self.microsecond % 1000 != 0))
    }
}

/// Splits off the longest start of at most `most` bytes that all pass the test.
pub(super) fn leading(text: &[u8], most: usize, test: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take(most).take_while(|byte| test(byte)).count())
}

/// What is left after the bytes at the start that pass the test.
pub(super) fn skip(text: &[u8], test: impl Fn(&u8) -> bool) -> &[u8] {
    let (_, rest) = leading(text, usize::MAX, test);
    rest
}

/// The value of at most 18 digits.
pub(super) fn number(digits: &[u8]) -> i64 {
    digits
        .iter()
        .fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}

/// The digits after a decimal point, as microseconds.
pub(super) fn microseconds(digits: &[u8]) -> i64 {
    let digits = &digits[..digits.len().min(6)];
    number(digits) * 10_i64.pow(6 - digits.len() as u32)
}

/// The seconds of an offset without its sign: `5`, `530`, `0530`, `5:30`, `053015` or `05:30:15`.
fn offset_size(text: &[u8]) -> Option<i64> {
    let mut groups = text.split(|&byte| byte == b':');
    let [hours, minutes, seconds] =
        match (groups.next()?, groups.next(), groups.next(), groups.next()) {
            (all @ ([_] | [_, _]), None, ..) => [all, &[], &[]],
            ([hours @ .., _, _], None, ..) if hours.len() <= 2 => {
                [hours, &text[hours.len()..], &[]]
            }
            (all, None, ..) if all.len() == 6 => [&all[..2], &all[2..4], &all[4..]],
            (hours @ ([_] | [_, _]), Some(minutes @ ([_] | [_, _])), None, _) => {
                [hours, minutes, &[]]
            }
            (hours @ [_, _], Some(minutes @ [_, _]), Some(seconds @ [_, _]), None) => {
                [hours, minutes, seconds]
            }
            _ => return None,
        };
    Some((number(hours) * 60 + number(minutes)) * 60 + number(seconds))
}

/// Reads an offset or a zone's abbreviation, perhaps in parentheses: the seconds ahead of UTC, and the rest.
pub(super) fn zone(text: &[u8]) -> Option<(i64, &[u8])> {
    let (_, text) = leading(text, usize::MAX, |byte| b" \t(".contains(byte));
    let (offset, rest) = match text {
        [b'G', b'M', b'T', sign @ (b'+' | b'-'), rest @ ..] | [sign @ (b'+' | b'-'), rest @ ..] => {
            let (size, rest) = leading(rest, usize::MAX, |&byte| {
                byte.is_ascii_digit() || byte == b':'
            });
            (
                offset_size(size)? * if *sign == b'-' { -1 } else { 1 },
                rest,
            )
        }
        _ => {
            let (word, rest) = leading(text, usize::MAX, |byte| {
                byte.is_ascii_alphanumeric() || b"/_-+".contains(byte)
            });
            (abbreviations::offset(word)?, rest)
        }
    };
    Some((offset, skip(rest, |&byte| byte == b')')))
}
