//! Units of time, and adding, counting and truncating by them.

use aggrow_value::calendar::{MILLIS_PER_DAY, civil_from_days, days_from_civil, days_in_month};
use aggrow_value::{Code, Result, codes, ensure, error, suggestion};

use super::{Local, Zone};

codes! {
    pub(super) DURATION_OVERFLOW = 159, DIFFERENCE_OVERFLOW = 5166308, SUM_OVERFLOW = 5166406,
    DISTANCE_OVERFLOW = 5439000, BIN_START_OVERFLOW = 5439001, BIN_OVERFLOW = 5439002, BIN_TOO_LARGE = 5439006,
    AMOUNT_TOO_LARGE = 5976500,
}

/// Bins are counted from 2000-01-01, here as days since 1970.
const ORIGIN: i64 = 10_957;
const LARGEST_CALENDAR_BIN: i64 = 100_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeUnit {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

use TimeUnit::*;

/// Each unit in the order of its declaration, with its name and the largest amount of it that MongoDB tries to add.
const UNITS: [(TimeUnit, &str, u64); 9] = [
    (Millisecond, "millisecond", u64::MAX),
    (Second, "second", 18_446_744_073_743_999),
    (Minute, "minute", 307_445_734_562_399),
    (Hour, "hour", 5_124_095_576_039),
    (Day, "day", 213_503_982_334),
    (Week, "week", 30_500_568_904),
    (Month, "month", 7_019_309_015),
    (Quarter, "quarter", 2_339_769_671),
    (Year, "year", 584_942_417),
];

/// The date that many units later, in UTC. A month that is too short for the day ends the count at its last day.
pub fn add(date: i64, unit: TimeUnit, amount: i64) -> Result<i64> {
    unit.add(date, amount, &Zone::UTC)
}

impl TimeUnit {
    pub fn parse(name: &str) -> Result<TimeUnit> {
        UNITS
            .iter()
            .find(|(_, known, _)| *known == name)
            .map(|&(unit, ..)| unit)
            .ok_or_else(|| {
                let hint = suggestion(name, UNITS.map(|(_, known, _)| known));
                error!(
                    Code::FAILED_TO_PARSE,
                    "{name:?} is not a unit of time{hint}"
                )
            })
    }

    pub fn name(self) -> &'static str {
        let (_, name, _) = UNITS[self as usize];
        name
    }

    /// Its length in UTC, if that is always the same.
    pub fn millis(self) -> Option<i64> {
        [
            1,
            1000,
            60_000,
            3_600_000,
            MILLIS_PER_DAY,
            7 * MILLIS_PER_DAY,
        ]
        .get(self as usize)
        .copied()
    }

    /// Its length, if that is the same in every zone.
    fn clock_millis(self) -> Option<i64> {
        self.millis().filter(|_| self < Day)
    }

    /// The length of a unit that is longer than a week.
    fn months(self) -> i64 {
        match self {
            Year => 12,
            Quarter => 3,
            _ => 1,
        }
    }

    pub(super) fn add(self, date: i64, amount: i64, zone: &Zone) -> Result<i64> {
        let (_, name, largest) = UNITS[self as usize];
        ensure!(
            amount.unsigned_abs() <= largest,
            AMOUNT_TOO_LARGE,
            "{amount} {name}s exceed the range of dates"
        );
        let sum = if let Some(length) = self.clock_millis() {
            (i128::from(date) + i128::from(amount) * i128::from(length))
                .try_into()
                .ok()
        } else {
            let start = zone.local(date);
            let days = if let Some(length) = self.millis() {
                start.days + amount * (length / MILLIS_PER_DAY)
            } else {
                let (year, month, day) = civil_from_days(start.days);
                let months = year * 12 + month - 1 + amount * self.months();
                let year = months.div_euclid(12);
                let month = months.rem_euclid(12) + 1;
                days_from_civil(year, month, day.min(days_in_month(year, month)))
            };
            // The start itself may be a time that the clock shows twice.
            match amount {
                0 => Some(date),
                _ => zone.date(Local { days, ..start }, Some(date)),
            }
        };
        let code = if self == Millisecond {
            DURATION_OVERFLOW
        } else {
            SUM_OVERFLOW
        };
        sum.ok_or_else(|| {
            error!(
                code,
                "adding {amount} {name}s gives a date that is out of range"
            )
        })
    }

    /// How many starts of the unit lie after `start` and up to `end`. Weeks start on `weekday`; Sunday is 1.
    pub(super) fn between(self, start: i64, end: i64, weekday: i64, zone: &Zone) -> Result<i64> {
        if self == Millisecond {
            let overflow = || {
                error!(
                    DIFFERENCE_OVERFLOW,
                    "the milliseconds between two dates do not fit a long"
                )
            };
            return end.checked_sub(start).ok_or_else(overflow);
        }
        let ordinal = |date| {
            let local = zone.local(date);
            match self.millis() {
                Some(length) if self < Week => {
                    local.days * (MILLIS_PER_DAY / length) + local.time / length
                }
                Some(_) => (local.days - self.origin(weekday).days).div_euclid(7),
                None => {
                    let (year, month, _) = civil_from_days(local.days);
                    (year * 12 + month - 1).div_euclid(self.months())
                }
            }
        };
        // Whole units that the clock skips or repeats do not count.
        let jump = self
            .clock_millis()
            .map_or(0, |length| (zone.offset(end) - zone.offset(start)) / length);
        Ok(ordinal(end) - ordinal(start) - jump)
    }

    /// Where bins are counted from: for weeks, the first such weekday of 2000.
    pub(super) fn origin(self, weekday: i64) -> Local {
        Local::new(
            if self == Week {
                ORIGIN + weekday % 7
            } else {
                ORIGIN
            },
            0,
        )
    }

    /// The start of the bin of `size` units that holds the date.
    pub(super) fn truncate(self, date: i64, size: i64, weekday: i64, zone: &Zone) -> Result<i64> {
        let origin = zone
            .date(self.origin(weekday), None)
            .expect("the year 2000 is in range");
        let too_large = |code| error!(code, "a bin of {size} {}s is too large", self.name());
        let Some(length) = self.clock_millis() else {
            if size > LARGEST_CALENDAR_BIN {
                return Err(too_large(BIN_TOO_LARGE));
            }
            let distance = self.between(origin, date, weekday, zone)?;
            return self.add(origin, distance - distance.rem_euclid(size), zone);
        };
        let width = size
            .checked_mul(length)
            .ok_or_else(|| too_large(BIN_OVERFLOW))?;
        let too_early = |code| {
            error!(
                code,
                "the date is too early for a bin of {size} {}s",
                self.name()
            )
        };
        let distance = date
            .checked_sub(origin)
            .ok_or_else(|| too_early(DISTANCE_OVERFLOW))?;
        date.checked_sub(distance.rem_euclid(width))
            .ok_or_else(|| too_early(BIN_START_OVERFLOW))
    }
}
