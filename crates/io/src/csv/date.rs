//! Days and times in the spellings of spreadsheets, databases and logs. A time with no zone is in UTC.

use aggrow_value::calendar::{self, MILLIS_PER_DAY};

use crate::DateOrder;

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
];
#[rustfmt::skip]
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The abbreviations that have one usual meaning, with their hours east of UTC.
#[rustfmt::skip]
const ZONES: [(&str, i64); 11] = [
    ("EST", -5), ("EDT", -4), ("MST", -7), ("MDT", -6), ("PST", -8), ("PDT", -7), ("CET", 1), ("CEST", 2), ("EET", 2),
    ("EEST", 3), ("JST", 9),
];

/// Of the years with two digits, spreadsheets put these in the 1900s, and POSIX in the 2000s.
const DISPUTED_YEARS: std::ops::RangeInclusive<i64> = 30..=68;

pub enum Date {
    Instant(i64),
    Parts(Parts),
}

/// A date's three numbers in the order of the text.
pub struct Parts {
    numbers: [i64; 3],
    /// Which orders its spelling allows.
    orders: &'static [DateOrder],
    has_short_year: bool,
    pub has_dots: bool,
    /// Milliseconds from the day's midnight in UTC.
    time: i64,
}

impl Date {
    #[inline]
    pub fn of(text: &[u8]) -> Option<Date> {
        calendar::parse_iso(text)
            .map(Date::Instant)
            .or_else(|| Parts::of(text).map(Date::Parts))
    }

    /// `order` counts only if the spelling leaves it open.
    #[inline]
    pub fn millis(&self, order: DateOrder) -> Option<i64> {
        match self {
            Date::Instant(millis) => Some(*millis),
            Date::Parts(parts) => parts.millis(order),
        }
    }
}

impl Parts {
    fn of(text: &[u8]) -> Option<Parts> {
        use DateOrder::*;
        use Part::*;
        let mut rest = Cursor { unread: text };
        if rest.name(&WEEKDAYS).is_some() {
            rest.separator()?;
        }
        let first = rest.part()?;
        let separator = rest.separator()?;
        let second = rest.part()?;
        let is_even = rest.separator()? == separator && separator != b' ';
        // C's `asctime` has the year last: `Mon Jan 15 09:30:00 2024`.
        let mut time = None;
        if matches!(first, Month(_)) && rest.unread.get(2) == Some(&b':') {
            time = Some(rest.time()?);
            rest.skip_spaces();
        }
        let third = rest.part()?;
        rest.eat("日");
        if time.is_none() && !rest.unread.is_empty() {
            ["T", ", ", " at ", " ", ":"]
                .iter()
                .find(|gap| rest.eat(gap))?;
            rest.skip_spaces();
            time = Some(rest.time()?);
        }
        // `1.2.10` and `2024.1.5` are versions, and `1-2-10` is a score.
        let orders: &[DateOrder] = match (first, second, third) {
            _ if !rest.unread.is_empty() => return None,
            (Month(_), One(_) | Two(_), Two(_) | Four(_)) => &[Mdy],
            (One(_) | Two(_), Month(_), Two(_) | Four(_)) => &[Dmy],
            (Four(_), Month(_), One(_) | Two(_)) => &[Ymd],
            _ if !is_even => return None,
            (Four(_), Two(_), Two(_)) => &[Ymd],
            (Four(_), One(_) | Two(_), One(_) | Two(_)) if separator != b'.' => &[Ymd],
            (One(_) | Two(_), One(_) | Two(_), Four(_)) => &[Dmy, Mdy],
            (Two(_), Two(1..=12), Two(_)) if separator == b'.' => &[Dmy, Mdy],
            (Two(_), Two(_), Two(_)) if separator != b'.' => &[Dmy, Mdy, Ymd],
            (One(_) | Two(_), One(_) | Two(_), Two(_)) if separator == b'/' => &[Dmy, Mdy],
            _ => return None,
        };
        let parts = [first, second, third];
        Some(Parts {
            numbers: parts.map(|(One(number) | Two(number) | Four(number) | Month(number))| number),
            orders,
            has_short_year: !parts.iter().any(|part| matches!(part, Four(_))),
            has_dots: separator == b'.',
            time: time.unwrap_or(0),
        })
    }

    pub fn is_order_open(&self) -> bool {
        self.orders.len() > 1
    }

    /// Whether its year has two digits that could be of either century.
    pub fn has_disputed_year(&self) -> bool {
        let is_disputed = |&order: &DateOrder| {
            let [year, ..] = self.year_month_day(order);
            DISPUTED_YEARS.contains(&year) && self.millis(order).is_some()
        };
        self.has_short_year && self.orders.iter().take(2).any(is_disputed)
    }

    fn year_month_day(&self, order: DateOrder) -> [i64; 3] {
        let [first, second, third] = self.numbers;
        match order {
            DateOrder::Dmy => [third, second, first],
            DateOrder::Mdy => [third, first, second],
            DateOrder::Ymd => [first, second, third],
        }
    }

    pub fn millis(&self, order: DateOrder) -> Option<i64> {
        let order = match self.orders {
            &[only] => only,
            orders => Some(order).filter(|order| orders.contains(order))?,
        };
        let [year, month, day] = self.year_month_day(order);
        let year = match year {
            _ if !self.has_short_year => year,
            _ if year > *DISPUTED_YEARS.end() => 1900 + year,
            _ => 2000 + year,
        };
        let exists =
            (1..=12).contains(&month) && (1..=calendar::days_in_month(year, month)).contains(&day);
        exists.then(|| calendar::days_from_civil(year, month, day) * MILLIS_PER_DAY + self.time)
    }
}

/// A number by how many digits it has, or a month's name.
#[derive(Clone, Copy)]
enum Part {
    One(i64),
    Two(i64),
    Four(i64),
    Month(i64),
}

struct Cursor<'a> {
    unread: &'a [u8],
}

impl<'a> Cursor<'a> {
    fn eat(&mut self, expected: &str) -> bool {
        match self.unread.split_at_checked(expected.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(expected.as_bytes()) => {
                self.unread = rest;
                true
            }
            _ => false,
        }
    }

    fn skip_spaces(&mut self) {
        while self.eat(" ") || self.eat("\u{202f}") || self.eat("\u{a0}") {}
    }

    fn digits(&mut self) -> &'a [u8] {
        let count = self.unread.iter().take_while(|byte| byte.is_ascii_digit());
        self.unread.split_off(..count.count()).unwrap_or_default()
    }

    /// A number of one or two digits that is below the limit.
    fn small_number(&mut self, limit: i64) -> Option<i64> {
        let digits = Some(self.digits()).filter(|digits| matches!(digits.len(), 1 | 2))?;
        Some(number(digits)).filter(|&number| number < limit)
    }

    /// The place of a name, of which three letters are enough.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let letters = self
            .unread
            .iter()
            .take_while(|byte| byte.is_ascii_alphabetic());
        let (word, rest) = self.unread.split_at(letters.count());
        let starts = |name: &&str| {
            let start = name.as_bytes().get(..word.len());
            word.len() >= 3 && start.is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let place = names.iter().position(starts)?;
        self.unread = rest;
        Some(place)
    }

    fn part(&mut self) -> Option<Part> {
        let digits = self.digits();
        let part = match digits.len() {
            0 => return Some(Part::Month(self.name(&MONTHS)? as i64 + 1)),
            1 => Part::One(number(digits)),
            2 => Part::Two(number(digits)),
            4 => Part::Four(number(digits)),
            _ => return None,
        };
        for ordinal in ["st", "nd", "rd", "th"] {
            if self.eat(ordinal) {
                break;
            }
        }
        Some(part)
    }

    /// What stands between two parts, as one character.
    fn separator(&mut self) -> Option<u8> {
        if self.eat("年") || self.eat("月") {
            return Some(b'/');
        }
        let separator = match *self.unread.split_off_first()? {
            b',' | b' ' => b' ',
            byte @ (b'/' | b'.' | b'-') => byte,
            _ => return None,
        };
        self.skip_spaces();
        Some(separator)
    }

    /// A time of day with its zone, as milliseconds from midnight in UTC.
    fn time(&mut self) -> Option<i64> {
        let mut hour = self.small_number(24)?;
        self.eat(":").then_some(())?;
        let mut millis = self.small_number(60)? * 60_000;
        if self.eat(":") {
            millis += self.small_number(60)? * 1000;
            if self.eat(".") || self.eat(",") {
                let fraction = self.digits();
                let kept = &fraction[..fraction.len().min(3)];
                millis += number(kept) * 10_i64.pow(3 - kept.len() as u32);
            }
        }
        self.skip_spaces();
        let is_afternoon = self.eat("pm") || self.eat("p.m.");
        if is_afternoon || self.eat("am") || self.eat("a.m.") {
            (hour <= 12).then_some(())?;
            hour = hour % 12 + 12 * i64::from(is_afternoon);
        }
        Some(hour * 3_600_000 + millis - self.offset()?)
    }

    /// A zone's milliseconds east of UTC. An abbreviation such as CST names several, and is left unread.
    fn offset(&mut self) -> Option<i64> {
        self.skip_spaces();
        if let Some(&(_, hours)) = ZONES.iter().find(|(name, _)| self.eat(name)) {
            return Some(hours * 3_600_000);
        }
        if self.eat("UTC") || self.eat("GMT") || self.eat("Z") {
            self.skip_spaces();
        }
        let sign = match self.unread {
            [b'+', ..] => 1,
            [b'-', ..] => -1,
            _ => return Some(0),
        };
        self.unread = &self.unread[1..];
        let digits = self.digits();
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.eat(":") => (number(digits), self.small_number(60)?),
            1 | 2 => (number(digits), 0),
            4 => (number(&digits[..2]), number(&digits[2..])),
            _ => return None,
        };
        // Go and JavaScript add the zone's name after its offset.
        let is_name = |name: &[u8]| name.iter().all(u8::is_ascii_uppercase);
        match self.unread {
            [b' ', b'(', .., b')'] => self.unread = &[],
            [b' ', name @ ..] if is_name(name) => self.unread = &[],
            _ => {}
        }
        (hours < 24 && minutes < 60).then_some(sign * (hours * 60 + minutes) * 60_000)
    }
}

fn number(digits: &[u8]) -> i64 {
    digits
        .iter()
        .fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}
