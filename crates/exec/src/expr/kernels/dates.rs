//! Date operators on columns of dates, where no zone's rules are needed.

use aggrow_column::Column;
use aggrow_functions::dates::{Local, fixed_bins};
use aggrow_value::{Collation, Value, arithmetic};

use super::operand::Operand;

pub const PARTS: &[&str] = &[
    "$year",
    "$month",
    "$dayOfMonth",
    "$dayOfWeek",
    "$dayOfYear",
    "$hour",
    "$minute",
    "$second",
    "$millisecond",
    "$week",
    "$isoWeek",
    "$isoWeekYear",
    "$isoDayOfWeek",
];

/// Dates and bins up to this size, in milliseconds, are far from every overflow that the definitions report.
const SAFE: i64 = 1 << 60;

/// The value of a constant argument, which is `None` if the call leaves it out.
fn setting(column: &Column) -> Option<Option<Value<'_>>> {
    let Column::Constant(constant, _) = column else {
        return None;
    };
    Some(Some(constant.get()).filter(|value| !value.is_missing()))
}

fn require_utc(zone: &Column) -> Option<()> {
    matches!(setting(zone)?, None | Some(Value::String("UTC"))).then_some(())
}

fn safe_dates(column: &Column) -> Option<Operand<'_, i64>> {
    let dates = match (column, setting(column)) {
        (Column::Date(dates), _) => Operand::Many(dates.values()[..].into()),
        (_, Some(Some(Value::Date(date)))) => Operand::One(date),
        _ => return None,
    };
    (!dates.any(|date| !(-SAFE..=SAFE).contains(&date))).then_some(dates)
}

pub fn part(name: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    let [Column::Date(dates), zone] = arguments else {
        return None;
    };
    require_utc(zone)?;
    let locals = dates.values().iter().map(|&date| Local::utc(date));
    Some(match name {
        "$year" => ints(locals.map(Local::year)),
        "$month" => ints(locals.map(Local::month)),
        "$dayOfMonth" => ints(locals.map(Local::day_of_month)),
        "$dayOfWeek" => ints(locals.map(Local::day_of_week)),
        "$dayOfYear" => ints(locals.map(Local::day_of_year)),
        "$hour" => ints(locals.map(Local::hour)),
        "$minute" => ints(locals.map(Local::minute)),
        "$second" => ints(locals.map(Local::second)),
        "$millisecond" => ints(locals.map(Local::millisecond)),
        "$week" => ints(locals.map(Local::week)),
        "$isoWeek" => ints(locals.map(Local::iso_week)),
        "$isoWeekYear" => Column::Long(locals.map(Local::iso_week_year).collect::<Vec<_>>().into()),
        "$isoDayOfWeek" => ints(locals.map(Local::iso_day_of_week)),
        _ => return None,
    })
}

/// Every part of every date fits an int.
fn ints(parts: impl Iterator<Item = i64>) -> Column {
    Column::Int(parts.map(|part| part as i32).collect::<Vec<_>>().into())
}

pub fn trunc(_: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    let [dates, size, unit, zone, first_day] = arguments else {
        return None;
    };
    let (origin, width) = fixed_bins(
        setting(size)?,
        setting(unit)??,
        setting(zone)?,
        setting(first_day)?,
    )?;
    let Operand::Many(dates) = safe_dates(dates).filter(|_| width <= SAFE)? else {
        return None;
    };
    Some(Column::Date(
        dates
            .iter()
            .map(|&date| date - (date - origin).rem_euclid(width))
            .collect::<Vec<_>>()
            .into(),
    ))
}

pub fn diff(_: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    let [start, end, unit, zone, first_day] = arguments else {
        return None;
    };
    let (origin, width) = fixed_bins(None, setting(unit)??, setting(zone)?, setting(first_day)?)?;
    let bin = |date: i64| (date - origin).div_euclid(width);
    Some(Column::Long(
        safe_dates(start)?
            .zip(&safe_dates(end)?, start.len(), |start, end| {
                bin(end) - bin(start)
            })
            .into(),
    ))
}

pub fn to_date(_: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    match arguments {
        [dates @ Column::Date(_)] => Some(dates.clone()),
        [Column::Long(longs)] => Some(Column::Date(longs.reinterpret_cast())),
        [Column::Double(doubles)] => {
            let dates: Option<Vec<_>> = doubles
                .values()
                .iter()
                .map(|&double| arithmetic::truncate(double))
                .collect();
            Some(Column::Date(dates?.into()))
        }
        _ => None,
    }
}
