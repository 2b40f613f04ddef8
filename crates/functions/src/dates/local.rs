//! A reading of a wall clock, and its parts in the Gregorian and the ISO week calendar.

use aggrow_value::calendar::{MILLIS_PER_DAY, civil_from_days, days_from_civil};

/// The day is apart from the time so that an offset cannot overflow the first or last date.
#[derive(Clone, Copy)]
pub struct Local {
    /// Days since 1970.
    pub(super) days: i64,
    /// Milliseconds since midnight.
    pub(super) time: i64,
}

impl Local {
    #[inline]
    pub fn utc(date: i64) -> Local {
        Local {
            days: date.div_euclid(MILLIS_PER_DAY),
            time: date.rem_euclid(MILLIS_PER_DAY),
        }
    }

    /// A time outside the day carries into the days.
    pub(super) fn new(days: i64, time: i64) -> Local {
        Local {
            days: days + time.div_euclid(MILLIS_PER_DAY),
            time: time.rem_euclid(MILLIS_PER_DAY),
        }
    }

    pub(super) fn millis(self) -> i128 {
        i128::from(self.days) * i128::from(MILLIS_PER_DAY) + i128::from(self.time)
    }

    #[inline]
    pub fn year(self) -> i64 {
        let (year, _, _) = civil_from_days(self.days);
        year
    }

    #[inline]
    pub fn month(self) -> i64 {
        let (_, month, _) = civil_from_days(self.days);
        month
    }

    #[inline]
    pub fn day_of_month(self) -> i64 {
        let (_, _, day) = civil_from_days(self.days);
        day
    }

    /// Sunday is 1.
    #[inline]
    pub fn day_of_week(self) -> i64 {
        (self.days + 4).rem_euclid(7) + 1
    }

    #[inline]
    pub fn day_of_year(self) -> i64 {
        self.days - days_from_civil(self.year(), 1, 0)
    }

    #[inline]
    pub fn hour(self) -> i64 {
        self.time / 3_600_000
    }

    #[inline]
    pub fn minute(self) -> i64 {
        self.time / 60_000 % 60
    }

    #[inline]
    pub fn second(self) -> i64 {
        self.time / 1000 % 60
    }

    #[inline]
    pub fn millisecond(self) -> i64 {
        self.time % 1000
    }

    /// Week 1 starts on the year's first Sunday.
    #[inline]
    pub fn week(self) -> i64 {
        (self.day_of_year() + 7 - self.day_of_week()) / 7
    }

    /// Monday is 1.
    #[inline]
    pub fn iso_day_of_week(self) -> i64 {
        (self.days + 3).rem_euclid(7) + 1
    }

    #[inline]
    pub fn iso_week(self) -> i64 {
        (self.thursday().day_of_year() + 6) / 7
    }

    #[inline]
    pub fn iso_week_year(self) -> i64 {
        self.thursday().year()
    }

    /// An ISO week belongs to the year of its Thursday.
    #[inline]
    fn thursday(self) -> Local {
        Local {
            days: self.days + 4 - self.iso_day_of_week(),
            ..self
        }
    }
}

/// Days since 1970. A week or a day outside its range counts on.
pub(super) fn days_from_iso_week(year: i64, week: i64, day: i64) -> i64 {
    let in_first_week = Local::new(days_from_civil(year, 1, 4), 0);
    in_first_week.days - in_first_week.iso_day_of_week() + (week - 1) * 7 + day
}

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

/// The place, from 1, of a name that is written in full or as its first three letters, in any case.
fn place(names: &[&str], word: &[u8]) -> Option<i64> {
    let matches =
        |name: &[u8]| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
    names
        .iter()
        .position(|name| matches(name.as_bytes()))
        .map(|index| index as i64 + 1)
}

pub(super) fn month_from_name(word: &[u8]) -> Option<i64> {
    place(&MONTHS, word).or_else(|| word.eq_ignore_ascii_case(b"sept").then_some(9))
}

pub(super) fn month_from_roman(word: &[u8]) -> Option<i64> {
    let numerals = [
        "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII",
    ];
    numerals
        .iter()
        .position(|numeral| word.eq_ignore_ascii_case(numeral.as_bytes()))
        .map(|index| index as i64 + 1)
}

/// Sunday is 1.
pub(super) fn weekday_from_name(word: &[u8]) -> Option<i64> {
    place(&WEEKDAYS, word)
}
