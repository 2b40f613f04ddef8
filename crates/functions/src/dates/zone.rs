//! Time zones: fixed offsets, and the rules of the IANA database.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use aggrow_value::{Result, Value, bail, codes, error};
use foldhash::HashMap;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::{Local, check_constant, optional};
use crate::{Context, Preparation};

codes! { UNKNOWN_ZONE = 40485, ZONE_NOT_STRING = 40517 }

/// Seconds in 400 years, after which dates and weekdays repeat, and so do a zone's rules for the future.
const ERA: i128 = 146_097 * 86_400;

/// A zone whose standard time is its summer's, and whose daylight saving sets the clock back.
struct NegativeSaving {
    name: &'static str,
    years: Range<i16>,
    standard_hours: i32,
}

/// Some builds of the database, the bundled one among them, swap the two kinds of time in these zones.
const NEGATIVE_SAVING: [NegativeSaving; 5] = [
    NegativeSaving {
        name: "Europe/Dublin",
        years: 1971..i16::MAX,
        standard_hours: 1,
    },
    NegativeSaving {
        name: "Eire",
        years: 1971..i16::MAX,
        standard_hours: 1,
    },
    NegativeSaving {
        name: "Africa/Windhoek",
        years: 1994..i16::MAX,
        standard_hours: 2,
    },
    NegativeSaving {
        name: "Africa/Casablanca",
        years: 2019..i16::MAX,
        standard_hours: 1,
    },
    NegativeSaving {
        name: "Africa/El_Aaiun",
        years: 2019..i16::MAX,
        standard_hours: 1,
    },
];

thread_local! {
    /// The zones that this thread has met, for calls that read theirs from each document. Each has its own `Arc`, so
    /// that threads do not contend for a reference count.
    static KNOWN: RefCell<HashMap<Box<str>, Arc<TimeZone>>> = RefCell::default();
}

#[derive(Clone)]
pub enum Zone {
    /// Milliseconds ahead of UTC.
    Fixed(i64),
    Rules(Arc<TimeZone>),
}

/// The offsets of a zone over a stretch of time, which spare a search of its rules for each date.
pub struct Offsets {
    /// The dates at which the next offset starts.
    changes: Vec<i64>,
    offsets: Vec<i64>,
}

impl Offsets {
    /// Milliseconds ahead of UTC at a time within the stretch.
    #[inline]
    pub fn at(&self, date: i64) -> i64 {
        self.offsets[self.changes.partition_point(|&change| change <= date)]
    }

    /// The offset, if it never changes.
    pub fn fixed(&self) -> Option<i64> {
        self.changes.is_empty().then_some(self.offsets[0])
    }
}

impl Zone {
    pub const UTC: Zone = Zone::Fixed(0);

    /// An IANA name, or an offset such as `+05`, `-0330` or `+05:45`.
    pub fn parse(value: Value<'_>) -> Result<Zone> {
        let Value::String(name) = value else {
            bail!(
                ZONE_NOT_STRING,
                "a time zone must be a string, not {}",
                value.type_name()
            );
        };
        if name == "UTC" {
            return Ok(Zone::UTC);
        }
        let zone = fixed_offset(name.as_bytes())
            .map(Zone::Fixed)
            .or_else(|| rules(name).map(Zone::Rules));
        zone.ok_or_else(|| error!(UNKNOWN_ZONE, "{name:?} is not a time zone"))
    }

    /// The `timezone` argument of a call; `None` if it is nullish.
    pub(super) fn argument<'a>(
        cx: &Context<'a>,
        args: &[Value<'_>],
        index: usize,
    ) -> Result<Option<Cow<'a, Zone>>> {
        if let Some(zone) = cx.prepared(index) {
            return Ok(Some(Cow::Borrowed(zone)));
        }
        Ok(optional(cx, args, index, Zone::UTC, Zone::parse)?.map(Cow::Owned))
    }

    /// The same for a call whose `timezone` is constant; `None` if it is not valid either.
    pub fn constant(cx: &Context<'_>, args: &[Value<'_>], index: usize) -> Option<Zone> {
        Some(Zone::argument(cx, args, index).ok()??.into_owned())
    }

    /// Its offsets from one date to another. `None` if they change more than `most` times, or if the dates are so far
    /// away that the rules of another era stand in for theirs.
    pub fn offsets(&self, first: i64, last: i64, most: usize) -> Option<Offsets> {
        let mut found = Offsets {
            changes: Vec::new(),
            offsets: vec![self.offset(first)],
        };
        let Zone::Rules(rules) = self else {
            return Some(found);
        };
        let is_near = |date: i64| (-ERA..2 * ERA).contains(&date.div_euclid(1000).into());
        (is_near(first) && is_near(last)).then_some(())?;
        for change in rules.following(with_same_rules(first.into())) {
            let date = change.timestamp().as_millisecond();
            if date > last {
                break;
            }
            (found.changes.len() < most).then_some(())?;
            found.changes.push(date);
            found.offsets.push(millis(change.offset()));
        }
        Some(found)
    }

    pub fn is_utc(&self) -> bool {
        matches!(self, Zone::Fixed(0))
    }

    /// Milliseconds ahead of UTC at that time.
    pub(super) fn offset(&self, date: i64) -> i64 {
        match self {
            Zone::Fixed(offset) => *offset,
            Zone::Rules(rules) => millis(rules.to_offset(with_same_rules(date.into()))),
        }
    }

    pub(super) fn local(&self, date: i64) -> Local {
        let utc = Local::utc(date);
        Local::new(utc.days, utc.time + self.offset(date))
    }

    /// The date at which the clock shows that time, if it is in range. A time that the clock skips is read with the
    /// offset before the jump. For one that it shows twice, see [`takes_first`]; `start` is the date that the time
    /// was counted from.
    pub(super) fn date(&self, local: Local, start: Option<i64>) -> Option<i64> {
        let offset = match self {
            Zone::Fixed(offset) => *offset,
            Zone::Rules(rules) => {
                let clock = Offset::UTC.to_datetime(with_same_rules(local.millis()));
                millis(match rules.to_ambiguous_timestamp(clock).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. } => offset,
                    AmbiguousOffset::Fold { before, after } => {
                        if takes_first(rules, local, [before, after], start) {
                            before
                        } else {
                            after
                        }
                    }
                })
            }
        };
        (local.millis() - i128::from(offset)).try_into().ok()
    }
}

/// Whether MongoDB reads a time that the clock shows twice as the first of the two.
///
/// East of Greenwich it takes the second, and west of it the first. But a count from daylight saving time does not
/// leave it for the second, and any other does not enter it for the first. A time with no `start` counts from 1970.
fn takes_first(rules: &TimeZone, local: Local, offsets: [Offset; 2], start: Option<i64>) -> bool {
    let [first_saves, second_saves] =
        offsets.map(|offset| saves_daylight(rules, local.millis() - i128::from(millis(offset))));
    let start_saves = saves_daylight(rules, start.unwrap_or(0).into());
    if offsets[1].is_negative() {
        start_saves || !first_saves
    } else {
        start_saves && !second_saves
    }
}

/// Whether the IANA database counts that time as daylight saving time.
fn saves_daylight(rules: &TimeZone, date: i128) -> bool {
    let time = with_same_rules(date);
    let info = rules.to_offset_info(time);
    let year = Offset::UTC.to_datetime(time).year();
    let negative = NEGATIVE_SAVING
        .iter()
        .find(|zone| Some(zone.name) == rules.iana_name() && zone.years.contains(&year));
    match negative {
        Some(zone) => info.offset().seconds() < zone.standard_hours * 3600,
        None => info.dst().is_dst(),
    }
}

/// A constant at that place becomes a [`Zone`].
pub(super) const fn prepared_zone(argument: usize) -> Preparation {
    Preparation {
        argument,
        form: "zone",
        prepare: |_, name, _| Some(Box::new(Zone::parse(name).ok()?)),
    }
}

/// Rejects a constant that is no time zone, at that place among the arguments.
pub(super) fn check_at<const INDEX: usize>(
    _: &Context<'_>,
    constants: &[Option<Value<'_>>],
) -> Result<()> {
    check_constant(constants[INDEX], Zone::parse)
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

/// A time within jiff's years at which every zone has the offset that it has at `millis`.
fn with_same_rules(millis: i128) -> Timestamp {
    let seconds = millis.div_euclid(1000);
    let seconds = if seconds < 2 * ERA {
        seconds.max(-ERA)
    } else {
        ERA + seconds % ERA
    };
    Timestamp::from_second(seconds as i64).expect("the time lies between the years 1570 and 2770")
}

fn fixed_offset(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match *text {
        [sign @ (b'+' | b'-'), a, b] => (sign, [a, b, b'0', b'0']),
        [sign @ (b'+' | b'-'), a, b, c, d] | [sign @ (b'+' | b'-'), a, b, b':', c, d] => {
            (sign, [a, b, c, d])
        }
        _ => return None,
    };
    digits.iter().all(u8::is_ascii_digit).then_some(())?;
    let [a, b, c, d] = digits.map(|digit| i64::from(digit - b'0'));
    Some(((a * 10 + b) * 60 + c * 10 + d) * if sign == b'-' { -60_000 } else { 60_000 })
}

fn rules(name: &str) -> Option<Arc<TimeZone>> {
    KNOWN.with_borrow_mut(|known| {
        if let Some(rules) = known.get(name) {
            return Some(rules.clone());
        }
        // The system's directory has files that are no zones, such as `localtime`; those start in lower case.
        name.starts_with(|first: char| first.is_ascii_uppercase())
            .then_some(())?;
        let rules = jiff::tz::db()
            .get(name)
            .or_else(|_| TimeZoneDatabase::bundled().get(name))
            .ok()?;
        // jiff ignores case, and MongoDB does not.
        (rules.iana_name() == Some(name))
            .then(|| known.entry(name.into()).or_insert(Arc::new(rules)).clone())
    })
}
