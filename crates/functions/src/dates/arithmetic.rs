//! `$dateAdd`, `$dateSubtract`, `$dateDiff` and `$dateTrunc`.
//!
//! The order in which each reads its arguments decides between a null and an error, so it is MongoDB's.

use aggrow_value::{Code, Result, Value, bail, codes, ensure, error};

use super::local::weekday_from_name;
use super::{TimeUnit, Zone, check_constant, instant, optional, or_null};
use crate::{Context, Named, Parameter};

codes! {
    NOT_A_DATE = 5166307, SHIFT_NEEDS_ARGUMENT = 5166402, START_NOT_A_DATE = 5166403, AMOUNT_NOT_INTEGER = 5166405,
    UNIT_NOT_STRING = 5439013, WEEKDAY_NOT_STRING = 5439015, UNKNOWN_WEEKDAY = 5439016, BIN_NOT_INTEGER = 5439017,
    BIN_NOT_POSITIVE = 5439018, AMOUNT_HAS_NO_NEGATIVE = 6045000,
}

const SUNDAY: i64 = 1;

pub(super) const SHIFT: Named = Named {
    parameters: &[
        Parameter::required("startDate", SHIFT_NEEDS_ARGUMENT),
        Parameter::required("unit", SHIFT_NEEDS_ARGUMENT),
        Parameter::required("amount", SHIFT_NEEDS_ARGUMENT),
        Parameter::optional("timezone"),
    ],
    if_not_object: Code(5166400),
    if_unknown: Code(5166401),
};

pub(super) const DIFF: Named = Named {
    parameters: &[
        Parameter::required("startDate", Code(5166303)),
        Parameter::required("endDate", Code(5166304)),
        Parameter::required("unit", Code(5166305)),
        Parameter::optional("timezone"),
        Parameter::optional("startOfWeek"),
    ],
    if_not_object: Code(5166301),
    if_unknown: Code(5166302),
};

pub(super) const TRUNC: Named = Named {
    parameters: &[
        Parameter::required("date", Code(5439009)),
        Parameter::optional("binSize"),
        Parameter::required("unit", Code(5439010)),
        Parameter::optional("timezone"),
        Parameter::optional("startOfWeek"),
    ],
    if_not_object: Code(5439007),
    if_unknown: Code(5439008),
};

fn unit(value: Value<'_>) -> Result<TimeUnit> {
    let Value::String(name) = value else {
        bail!(
            UNIT_NOT_STRING,
            "unit must be a string, not {}",
            value.type_name()
        )
    };
    TimeUnit::parse(name)
}

fn weekday(value: Value<'_>) -> Result<i64> {
    let Value::String(name) = value else {
        bail!(
            WEEKDAY_NOT_STRING,
            "startOfWeek must be a string, not {}",
            value.type_name()
        );
    };
    weekday_from_name(name.as_bytes())
        .ok_or_else(|| error!(UNKNOWN_WEEKDAY, "{name:?} is not a day of the week"))
}

fn bin_size(value: Value<'_>) -> Result<i64> {
    let size = value
        .as_exact_i64()
        .ok_or_else(|| error!(BIN_NOT_INTEGER, "binSize must be an integer, not {value}"))?;
    ensure!(
        size > 0,
        BIN_NOT_POSITIVE,
        "binSize must be positive, not {size}"
    );
    Ok(size)
}

/// The unit, the first day of the week and the zone, which `$dateDiff` and `$dateTrunc` have in the same places.
/// `None` if one that matters is nullish.
fn calendar(cx: &Context<'_>, args: &[Value<'_>]) -> Result<Option<(TimeUnit, i64, Zone)>> {
    let Some(unit) = optional(cx, args, 2, TimeUnit::Day, unit)? else {
        return Ok(None);
    };
    let first_day = if unit == TimeUnit::Week {
        optional(cx, args, 4, SUNDAY, weekday)?
    } else {
        Some(SUNDAY)
    };
    let Some(first_day) = first_day else {
        return Ok(None);
    };
    Ok(Zone::argument(cx, args, 3)?.map(|zone| (unit, first_day, zone)))
}

fn shift<'a>(cx: &Context<'a>, args: &[Value<'a>], sign: i64) -> Result<Value<'a>> {
    if args[0].is_nullish() || args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let (unit, amount) = (unit(args[1])?, args[2]);
    if amount.is_nullish() {
        return Ok(Value::Null);
    }
    let zone = or_null!(Zone::argument(cx, args, 3)?);
    let start = instant(cx, args[0], START_NOT_A_DATE)?;
    let Some(amount) = amount.as_exact_i64() else {
        bail!(
            AMOUNT_NOT_INTEGER,
            "the amount of {} must be an integer, not {amount}",
            cx.name
        );
    };
    let amount = amount
        .checked_mul(sign)
        .ok_or_else(|| error!(AMOUNT_HAS_NO_NEGATIVE, "cannot subtract {amount}"))?;
    unit.add(start, amount, &zone).map(Value::Date)
}

pub(super) fn add<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    shift(cx, args, 1)
}

pub(super) fn subtract<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    shift(cx, args, -1)
}

pub(super) fn diff<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() || args[1].is_nullish() {
        return Ok(Value::Null);
    }
    let (unit, first_day, zone) = or_null!(calendar(cx, args)?);
    let (start, end) = (
        instant(cx, args[0], NOT_A_DATE)?,
        instant(cx, args[1], NOT_A_DATE)?,
    );
    unit.between(start, end, first_day, &zone).map(Value::Long)
}

pub(super) fn trunc<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let size = or_null!(optional(cx, args, 1, 1, bin_size)?);
    let (unit, first_day, zone) = or_null!(calendar(cx, args)?);
    unit.truncate(instant(cx, args[0], NOT_A_DATE)?, size, first_day, &zone)
        .map(Value::Date)
}

/// The start of one bin and the width of all, in milliseconds, if these arguments of `$dateTrunc` give bins of one
/// width. `None` stands for an argument that the call leaves out.
pub fn fixed_bins(
    size: Option<Value<'_>>,
    unit_name: Value<'_>,
    zone: Option<Value<'_>>,
    first_day: Option<Value<'_>>,
) -> Option<(i64, i64)> {
    let unit = unit(unit_name).ok()?;
    let width = size
        .map_or(Ok(1), bin_size)
        .ok()?
        .checked_mul(unit.millis()?)?;
    let zone = zone
        .map_or(Ok(Zone::UTC), Zone::parse)
        .ok()
        .filter(|zone| matches!(zone, Zone::Fixed(_)))?;
    Some((
        zone.date(
            unit.origin(first_day.map_or(Ok(SUNDAY), weekday).ok()?),
            None,
        )?,
        width,
    ))
}

pub(super) fn check_shift(_: &Context<'_>, constants: &[Option<Value<'_>>]) -> Result<()> {
    check_constant(constants[1], unit)?;
    check_constant(constants[3], Zone::parse)
}

pub(super) fn check_diff(_: &Context<'_>, constants: &[Option<Value<'_>>]) -> Result<()> {
    check_constant(constants[2], unit)?;
    check_constant(constants[4], weekday)?;
    check_constant(constants[3], Zone::parse)
}

pub(super) fn check_trunc(cx: &Context<'_>, constants: &[Option<Value<'_>>]) -> Result<()> {
    check_diff(cx, constants)?;
    check_constant(constants[1], bin_size)
}
