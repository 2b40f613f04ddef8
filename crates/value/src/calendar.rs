//! The proleptic Gregorian calendar over the whole range of BSON dates, which is wider than date libraries allow.

use std::fmt;
use std::ops::Range;

pub const MILLIS_PER_DAY: i64 = 86_400_000;

/// Days in 400 years, after which the calendar repeats.
const DAYS_PER_ERA: i64 = 146_097;
/// Days from 0000-03-01 to 1970-01-01. Years that start in March end with their leap day.
const DAYS_BEFORE_1970: i64 = 719_468;

/// Days since 1970. A day outside the month counts on from its start.
#[inline]
pub fn days_from_civil(year: i64, month: i64, day: i64) -> i64 {
    let (year, month) = if month > 2 {
        (year, month - 3)
    } else {
        (year - 1, month + 9)
    };
    let year_of_era = year.rem_euclid(400);
    let day_of_era =
        year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + (153 * month + 2) / 5 + day - 1;
    year.div_euclid(400) * DAYS_PER_ERA + day_of_era - DAYS_BEFORE_1970
}

/// The year, month and day of a count of days since 1970.
#[inline]
pub fn civil_from_days(days: i64) -> (i64, i64, i64) {
    let days = days + DAYS_BEFORE_1970;
    let day_of_era = days.rem_euclid(DAYS_PER_ERA);
    let year_of_era =
        (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (year_of_era * 365 + year_of_era / 4 - year_of_era / 100);
    let month = (5 * day_of_year + 2) / 153;
    let year = days.div_euclid(DAYS_PER_ERA) * 400 + year_of_era;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 {
        (year, month + 3, day)
    } else {
        (year + 1, month - 9, day)
    }
}

pub fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Shows milliseconds since 1970 as `2024-01-31T23:59:59.000Z`. Years past four digits have a sign and six.
/// The alternate form leaves out a fraction of zero.
pub struct Iso(pub i64);

impl fmt::Display for Iso {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, month, day) = civil_from_days(self.0.div_euclid(MILLIS_PER_DAY));
        let time = self.0.rem_euclid(MILLIS_PER_DAY);
        let mut text = *b"0000-00-00T00:00:00.000Z";
        let mut fill = |place: Range<usize>, number: i64| {
            let mut number = number as u32;
            for digit in text[place].iter_mut().rev() {
                *digit += (number % 10) as u8;
                number /= 10;
            }
        };
        fill(0..4, year);
        fill(5..7, month);
        fill(8..10, day);
        fill(11..13, time / 3_600_000);
        fill(14..16, time / 60_000 % 60);
        fill(17..19, time / 1000 % 60);
        fill(20..23, time % 1000);
        let mut shown = 0..text.len();
        if f.alternate() && time % 1000 == 0 {
            text[19] = b'Z';
            shown.end = 20;
        }
        if !(0..=9999).contains(&year) {
            write!(f, "{year:+07}")?;
            shown.start = 4;
        }
        f.write_str(str::from_utf8(&text[shown]).expect("it is ASCII"))
    }
}

/// Reads an ISO 8601 date, with or without a time and an offset, as milliseconds since 1970. No offset means UTC,
/// and digits finer than a millisecond are dropped.
pub fn parse_iso(text: &[u8]) -> Option<i64> {
    let mut rest = Cursor(text);
    let year = match rest.sign() {
        Some(sign) => {
            sign * rest.digits(
                rest.0
                    .iter()
                    .position(|&byte| byte == b'-')
                    .filter(|n| (6..=9).contains(n))?,
            )?
        }
        None => rest.digits(4)?,
    };
    rest.eat(b'-').then_some(())?;
    let month = rest.digits(2).filter(|month| (1..=12).contains(month))?;
    rest.eat(b'-').then_some(())?;
    let day = rest
        .digits(2)
        .filter(|&day| day >= 1 && day <= days_in_month(year, month))?;
    let mut time = 0;
    if rest.eat(b'T') || rest.eat(b' ') {
        time = rest.digits(2).filter(|&hour| hour < 24)? * 3_600_000;
        rest.eat(b':').then_some(())?;
        time += rest.digits(2).filter(|&minute| minute < 60)? * 60_000;
        if rest.eat(b':') {
            time += rest.digits(2).filter(|&second| second < 60)? * 1000;
            if rest.eat(b'.') {
                time += rest.digits(1)? * 100
                    + rest.digits(1).unwrap_or(0) * 10
                    + rest.digits(1).unwrap_or(0);
                while rest.digits(1).is_some() {}
            }
        }
        if let Some(sign) = rest.sign() {
            let hours = rest.digits(2).filter(|&hours| hours < 24)?;
            let minutes = if rest.eat(b':') {
                rest.digits(2)?
            } else {
                rest.digits(2).unwrap_or(0)
            };
            time -= sign * (hours * 60 + minutes) * 60_000;
        } else {
            rest.eat(b'Z');
        }
    }
    let millis = i128::from(days_from_civil(year, month, day)) * i128::from(MILLIS_PER_DAY)
        + i128::from(time);
    if rest.0.is_empty() {
        millis.try_into().ok()
    } else {
        None
    }
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        self.0
            .strip_prefix(&[byte])
            .map(|rest| self.0 = rest)
            .is_some()
    }

    #[inline]
    fn sign(&mut self) -> Option<i64> {
        if self.eat(b'-') {
            Some(-1)
        } else {
            self.eat(b'+').then_some(1)
        }
    }

    #[inline(always)]
    fn digits(&mut self, count: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at_checked(count)?;
        let number = digits.iter().try_fold(0, |n, &d| {
            d.is_ascii_digit().then(|| n * 10 + i64::from(d - b'0'))
        })?;
        self.0 = rest;
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_round_trip_over_the_whole_range() {
        for millis in [
            i64::MIN,
            -62_167_219_200_001,
            -1,
            0,
            951_782_400_000,
            253_402_300_800_000,
            i64::MAX,
        ] {
            assert_eq!(
                parse_iso(Iso(millis).to_string().as_bytes()),
                Some(millis),
                "{}",
                Iso(millis)
            );
        }
        assert_eq!(Iso(951_782_400_001).to_string(), "2000-02-29T00:00:00.001Z");
        assert_eq!(parse_iso(b"1970-01-01T02:00:00.1239+0200"), Some(123));
        assert_eq!(parse_iso(b"1900-02-29"), None);
    }
}
