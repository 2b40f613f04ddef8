//! Operators that take a date apart, or make one.

use std::ops::RangeInclusive;

use aggrow_value::calendar::days_from_civil;
use aggrow_value::{Code, Result, Value, bail, codes, ensure, error};

use super::local::days_from_iso_week;
use super::unit::DURATION_OVERFLOW;
use super::{Local, NOT_A_DATE, Zone, check_constant, instant, optional, or_null};
use crate::{Context, Function, Named, Parameter, Signature};

codes! {
    PART_OUT_OF_RANGE = 31034, ISO_YEAR_OUT_OF_RANGE = 31095, YEAR_WITH_ISO_PART = 40489, PART_NOT_INTEGER = 40515,
    NO_YEAR = 40516, ISO_NOT_BOOL = 40521, YEAR_OUT_OF_RANGE = 40523, ISO_YEAR_WITH_MONTH = 40525,
}

pub(super) const ONE_PART: Named = Named {
    parameters: &[
        Parameter::required("date", Code(40539)),
        Parameter::optional("timezone"),
    ],
    if_not_object: Code(40536),
    if_unknown: Code(40535),
};

pub(super) const TO_PARTS: Named = Named {
    parameters: &[
        Parameter::required("date", Code(40522)),
        Parameter::optional("timezone"),
        Parameter::optional("iso8601"),
    ],
    if_not_object: Code(40524),
    if_unknown: Code(40520),
};

pub(super) const FROM_PARTS: Named = Named {
    parameters: &[
        Parameter::optional("year"),
        Parameter::optional("month"),
        Parameter::optional("day"),
        Parameter::optional("isoWeekYear"),
        Parameter::optional("isoWeek"),
        Parameter::optional("isoDayOfWeek"),
        Parameter::optional("hour"),
        Parameter::optional("minute"),
        Parameter::optional("second"),
        Parameter::optional("millisecond"),
        Parameter::optional("timezone"),
    ],
    if_not_object: Code(40519),
    if_unknown: Code(40518),
};

// Places among the parameters of `$dateFromParts`.
const YEAR: usize = 0;
const ISO_YEAR: usize = 3;
const HOUR: usize = 6;
pub(super) const ZONE: usize = 10;

/// The time at which it is evaluated, unlike `$$NOW`.
pub const CURRENT_DATE: Function = Function::new("$currentDate", Signature::Exactly(0), |_, _| {
    Ok(Value::Date(jiff::Timestamp::now().as_millisecond()))
})
.infallible()
.volatile();

pub(super) fn one_part<'a>(
    cx: &Context<'a>,
    args: &[Value<'a>],
    part: impl Fn(Local) -> Value<'a>,
) -> Result<Value<'a>> {
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let date = instant(cx, args[0], NOT_A_DATE)?;
    Ok(part(or_null!(Zone::argument(cx, args, 1)?).local(date)))
}

pub(super) fn to_parts<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let zone = or_null!(Zone::argument(cx, args, 1)?);
    let is_iso = or_null!(optional(cx, args, 2, false, |value| match value {
        Value::Bool(truth) => Ok(truth),
        _ => bail!(
            ISO_NOT_BOOL,
            "iso8601 must be a bool, not {}",
            value.type_name()
        ),
    })?);
    if args[0].is_nullish() {
        return Ok(Value::Null);
    }
    let at = zone.local(instant(cx, args[0], NOT_A_DATE)?);
    let day = if is_iso {
        [
            ("isoWeekYear", at.iso_week_year()),
            ("isoWeek", at.iso_week()),
            ("isoDayOfWeek", at.iso_day_of_week()),
        ]
    } else {
        [
            ("year", at.year()),
            ("month", at.month()),
            ("day", at.day_of_month()),
        ]
    };
    let time = [
        ("hour", at.hour()),
        ("minute", at.minute()),
        ("second", at.second()),
        ("millisecond", at.millisecond()),
    ];
    Ok(Value::object(
        cx.arena,
        day.into_iter()
            .chain(time)
            .map(|(name, part)| (name, Value::integer(part))),
    ))
}

/// Whether the call names a day by its ISO week. It must use one calendar only.
fn uses_iso_weeks(cx: &Context<'_>) -> Result<bool> {
    let uses = |first: usize| (first..first + 3).any(|index| cx.is_given(index));
    ensure!(
        cx.is_given(YEAR) || cx.is_given(ISO_YEAR),
        NO_YEAR,
        "$dateFromParts needs year or isoWeekYear"
    );
    let code = if cx.is_given(YEAR) {
        YEAR_WITH_ISO_PART
    } else {
        ISO_YEAR_WITH_MONTH
    };
    ensure!(
        !(uses(YEAR) && uses(ISO_YEAR)),
        code,
        "$dateFromParts cannot mix year, month or day with ISO week parts"
    );
    Ok(cx.is_given(ISO_YEAR))
}

pub(super) fn check_from_parts(cx: &Context<'_>, constants: &[Option<Value<'_>>]) -> Result<()> {
    uses_iso_weeks(cx)?;
    check_constant(constants[ZONE], Zone::parse)
}

fn within(index: usize, part: i64, range: RangeInclusive<i64>, code: Code) -> Result<i64> {
    let name = FROM_PARTS.parameters[index].name;
    ensure!(
        range.contains(&part),
        code,
        "{name} must be from {} to {}, not {part}",
        range.start(),
        range.end()
    );
    Ok(part)
}

pub(super) fn from_parts<'a>(cx: &Context<'a>, args: &[Value<'a>]) -> Result<Value<'a>> {
    let is_iso = uses_iso_weeks(cx)?;
    let integer = |index: usize, default| {
        optional(cx, args, index, default, |value| {
            let name = FROM_PARTS.parameters[index].name;
            value
                .as_exact_i64()
                .ok_or_else(|| error!(PART_NOT_INTEGER, "{name} must be an integer, not {value}"))
        })
    };
    let bounded = |index, default, range, code| {
        integer(index, default)?
            .map(|part| within(index, part, range, code))
            .transpose()
    };
    let short = |index, default| {
        bounded(
            index,
            default,
            i16::MIN.into()..=i16::MAX.into(),
            PART_OUT_OF_RANGE,
        )
    };

    let hour = or_null!(short(HOUR, 0)?);
    let minute = or_null!(short(HOUR + 1, 0)?);
    let second = or_null!(integer(HOUR + 2, 0)?);
    let millisecond = or_null!(integer(HOUR + 3, 0)?);
    let zone = or_null!(Zone::argument(cx, args, ZONE)?);
    let days = if is_iso {
        let year = or_null!(bounded(ISO_YEAR, 1, 1..=9999, ISO_YEAR_OUT_OF_RANGE)?);
        days_from_iso_week(
            year,
            or_null!(short(ISO_YEAR + 1, 1)?),
            or_null!(short(ISO_YEAR + 2, 1)?),
        )
    } else {
        let year = or_null!(integer(YEAR, 1)?);
        let months = or_null!(short(YEAR + 1, 1)?) - 1;
        let day = or_null!(short(YEAR + 2, 1)?);
        let year = within(YEAR, year, 1..=9999, YEAR_OUT_OF_RANGE)?;
        days_from_civil(year + months.div_euclid(12), months.rem_euclid(12) + 1, day)
    };
    // MongoDB counts the milliseconds as microseconds, which must fit a long.
    let time = millisecond.checked_mul(1000).and_then(|_| {
        second
            .checked_mul(1000)?
            .checked_add(millisecond + (hour * 60 + minute) * 60_000)
    });
    let date = time.and_then(|time| zone.date(Local::new(days, time), None));
    date.map(Value::Date).ok_or_else(|| {
        error!(
            DURATION_OVERFLOW,
            "$dateFromParts gives a date that is out of range"
        )
    })
}
