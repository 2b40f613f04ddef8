//! The date operators, and the calendar arithmetic that stages and kernels share with them.

mod abbreviations;
mod arithmetic;
mod format;
mod free_form;
mod from_string;
mod layout;
mod local;
mod parts;
mod unit;
mod written;
mod zone;

use aggrow_value::{Code, Result, Value, bail, codes};

pub use arithmetic::{Calendar, FixedBins, constant_bin_size, constant_shift};
pub use format::DateFormat;
pub use free_form::parse_default;
pub use from_string::date_parser;
pub use local::Local;
pub(crate) use local::MONTHS;
pub use parts::CURRENT_DATE;
pub use unit::{TimeUnit, add};
use zone::prepared_zone;
pub use zone::{Offsets, Zone};

use crate::Signature::{DateInZone, Named};
use crate::{Context, Function};

codes! { NOT_A_DATE = 16006 }

/// An operator that gives one number of a date's local time.
macro_rules! part {
    ($name:literal, $part:path) => {
        part!($name, $part, Value::integer)
    };
    ($name:literal, $part:path, $number:path) => {
        Function::new($name, DateInZone(parts::ONE_PART), |cx, args| {
            parts::one_part(cx, args, |local| $number($part(local)))
        })
        .preparing(&[prepared_zone(1)])
        .checked(zone::check_at::<1>)
    };
}

pub(crate) const FUNCTIONS: &[Function] = &[
    part!("$year", Local::year),
    part!("$month", Local::month),
    part!("$dayOfMonth", Local::day_of_month),
    part!("$dayOfWeek", Local::day_of_week),
    part!("$dayOfYear", Local::day_of_year),
    part!("$hour", Local::hour),
    part!("$minute", Local::minute),
    part!("$second", Local::second),
    part!("$millisecond", Local::millisecond),
    part!("$week", Local::week),
    part!("$isoWeek", Local::iso_week),
    part!("$isoWeekYear", Local::iso_week_year, Value::Long),
    part!("$isoDayOfWeek", Local::iso_day_of_week),
    Function::new("$dateToParts", Named(parts::TO_PARTS), parts::to_parts)
        .preparing(&[prepared_zone(1)])
        .checked(zone::check_at::<1>),
    Function::new(
        "$dateFromParts",
        Named(parts::FROM_PARTS),
        parts::from_parts,
    )
    .preparing(&[prepared_zone(parts::ZONE)])
    .checked(parts::check_from_parts),
    Function::new("$dateToString", Named(format::TO_STRING), format::to_string)
        .preparing(&[prepared_zone(1), format::OUTPUT_FORMAT])
        .checked(zone::check_at::<1>),
    Function::new(
        "$dateFromString",
        Named(from_string::FROM_STRING),
        from_string::from_string,
    )
    .preparing(&[prepared_zone(1), from_string::INPUT_FORMAT])
    .checked(zone::check_at::<1>),
    Function::new("$dateAdd", Named(arithmetic::SHIFT), arithmetic::add)
        .preparing(arithmetic::SHIFT_CONSTANTS)
        .checked(arithmetic::check_shift),
    Function::new(
        "$dateSubtract",
        Named(arithmetic::SHIFT),
        arithmetic::subtract,
    )
    .preparing(arithmetic::SHIFT_CONSTANTS)
    .checked(arithmetic::check_shift),
    Function::new("$dateDiff", Named(arithmetic::DIFF), arithmetic::diff)
        .folding_at_null()
        .preparing(arithmetic::CALENDAR_CONSTANTS)
        .checked(arithmetic::check_diff),
    Function::new("$dateTrunc", Named(arithmetic::TRUNC), arithmetic::trunc)
        .folding_at_null()
        .preparing(arithmetic::CALENDAR_CONSTANTS)
        .checked(arithmetic::check_trunc),
];

/// The time that a date, a timestamp or an ObjectId stands for, else the error with that code.
fn instant(cx: &Context<'_>, value: Value<'_>, code: Code) -> Result<i64> {
    match value {
        Value::Date(millis) => Ok(millis),
        Value::Timestamp(stamp) => Ok((stamp >> 32) as i64 * 1000),
        Value::ObjectId([a, b, c, d, ..]) => Ok(i64::from(i32::from_be_bytes([a, b, c, d])) * 1000),
        _ => bail!(
            code,
            "{} takes a date, a timestamp or an ObjectId, not {}",
            cx.name,
            value.type_name()
        ),
    }
}

/// An optional argument: the default if the call leaves it out, `None` if it is nullish, else what `read` makes of it.
fn optional<'a, T>(
    cx: &Context<'_>,
    args: &[Value<'a>],
    index: usize,
    default: T,
    read: impl FnOnce(Value<'a>) -> Result<T>,
) -> Result<Option<T>> {
    match args[index] {
        _ if !cx.is_given(index) => Ok(Some(default)),
        value if value.is_nullish() => Ok(None),
        value => read(value).map(Some),
    }
}

/// Checks an argument before any row is read, if it is a constant that is not nullish.
fn check_constant<'a, T>(
    constant: Option<Value<'a>>,
    read: impl FnOnce(Value<'a>) -> Result<T>,
) -> Result<()> {
    constant
        .filter(|value| !value.is_nullish())
        .map_or(Ok(()), |value| read(value).map(drop))
}

/// The content of an `Option`; without one, the operator gives null.
macro_rules! or_null {
    ($option:expr) => {
        match $option {
            Some(content) => content,
            None => return Ok(Value::Null),
        }
    };
}
use or_null;
