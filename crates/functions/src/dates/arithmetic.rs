//! `$dateAdd`, `$dateSubtract`, `$dateDiff` and `$dateTrunc`.
//!
//! The order in which each reads its arguments decides between a null and an error, so it is MongoDB's.

use std::borrow::Cow;

use aggrow_value::{Code, Result, Value, bail, codes, ensure, error};

use super::local::weekday_from_name;
use super::{TimeUnit, Zone, check_constant, instant, optional, or_null, prepared_zone};
use crate::{Context, Named, Parameter, Preparation};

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

pub(super) const SHIFT_CONSTANTS: &[Preparation] = &[prepared_unit(1), prepared_zone(3)];

pub(super) const CALENDAR_CONSTANTS: &[Preparation] = &[
    prepared_unit(2),
    prepared_zone(3),
    Preparation {
        argument: 4,
        form: "weekday",
        prepare: |_, name, _| Some(Box::new(weekday(name).ok()?)),
    },
];

const fn prepared_unit(argument: usize) -> Preparation {
    Preparation {
        argument,
        form: "unit",
        prepare: |_, name, _| Some(Box::new(unit(name).ok()?)),
    }
}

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

/// What `$dateDiff` and `$dateTrunc` count by. They have these arguments in the same places.
pub struct Calendar<'a> {
    pub unit: TimeUnit,
    first_day: i64,
    pub zone: Cow<'a, Zone>,
}

impl<'a> Calendar<'a> {
    /// `None` if an argument that matters is nullish.
    fn read(cx: &Context<'a>, args: &[Value<'_>]) -> Result<Option<Calendar<'a>>> {
        let Some(unit) = setting(cx, args, 2, TimeUnit::Day, unit)? else {
            return Ok(None);
        };
        let first_day = if unit == TimeUnit::Week {
            setting(cx, args, 4, SUNDAY, weekday)?
        } else {
            Some(SUNDAY)
        };
        let Some(first_day) = first_day else {
            return Ok(None);
        };
        Ok(Zone::argument(cx, args, 3)?.map(|zone| Calendar {
            unit,
            first_day,
            zone,
        }))
    }

    /// The same for a call whose settings are constant; `None` if they are not valid either. No date is read.
    pub fn constant(cx: &Context<'a>, args: &[Value<'_>]) -> Option<Calendar<'a>> {
        Calendar::read(cx, args).ok()?
    }

    /// The bins of that many units, if all have one width.
    pub fn fixed_bins(&self, size: i64) -> Option<FixedBins> {
        let is_fixed = matches!(*self.zone, Zone::Fixed(_)) || self.unit < TimeUnit::Day;
        is_fixed.then_some(FixedBins {
            origin: self.zone.date(self.unit.origin(self.first_day), None)?,
            width: size.checked_mul(self.unit.millis()?)?,
        })
    }

    pub fn between(&self, start: i64, end: i64) -> Result<i64> {
        self.unit.between(start, end, self.first_day, &self.zone)
    }

    pub fn truncate(&self, date: i64, size: i64) -> Result<i64> {
        self.unit.truncate(date, size, self.first_day, &self.zone)
    }
}

/// The prepared form of an argument, or else what [`optional`] gives.
fn setting<T: Copy + 'static>(
    cx: &Context<'_>,
    args: &[Value<'_>],
    index: usize,
    default: T,
    read: fn(Value<'_>) -> Result<T>,
) -> Result<Option<T>> {
    match cx.prepared(index) {
        Some(&prepared) => Ok(Some(prepared)),
        None => optional(cx, args, index, default, read),
    }
}

fn shift<'a>(cx: &Context<'a>, args: &[Value<'a>], sign: i64) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let unit = or_null!(setting(cx, args, 1, TimeUnit::Day, unit)?);
    let amount = args[2];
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
    let calendar = or_null!(Calendar::read(cx, args)?);
    let start = instant(cx, args[0], NOT_A_DATE)?;
    let end = instant(cx, args[1], NOT_A_DATE)?;
    calendar.between(start, end).map(Value::Long)
}

pub(super) fn trunc<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let size = or_null!(optional(cx, args, 1, 1, bin_size)?);
    let calendar = or_null!(Calendar::read(cx, args)?);
    let date = instant(cx, args[0], NOT_A_DATE)?;
    calendar.truncate(date, size).map(Value::Date)
}

/// Bins that all have one width, which a kernel can find by division. Both fields are milliseconds.
pub struct FixedBins {
    /// The start of one bin.
    pub origin: i64,
    pub width: i64,
}

/// The `binSize` of a `$dateTrunc` whose settings are constant, if it is valid.
pub fn constant_bin_size(cx: &Context<'_>, args: &[Value<'_>]) -> Option<i64> {
    optional(cx, args, 1, 1, bin_size).ok()?
}

/// What a `$dateAdd` whose unit and zone are constant does with a date and an amount, if those are valid.
pub fn constant_shift(
    cx: &Context<'_>,
    args: &[Value<'_>],
) -> Option<impl Fn(i64, i64) -> Result<i64> + use<>> {
    let unit = setting(cx, args, 1, TimeUnit::Day, unit).ok()??;
    let zone = Zone::constant(cx, args, 3)?;
    Some(move |date, amount| unit.add(date, amount, &zone))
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
