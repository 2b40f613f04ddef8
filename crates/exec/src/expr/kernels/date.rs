//! Date operators on columns of dates, where no zone's rules are needed.

use aggrow_column::Column;
use aggrow_functions::Context;
use aggrow_functions::dates::{FixedBins, Local, diff_bins, is_part_in_utc, trunc_bins};
use aggrow_value::{Value, arithmetic};

use super::operand::Operand;

/// Dates and bins up to this size, in milliseconds, are far from every overflow that the definitions report.
const SAFE: i64 = 1 << 60;

fn constant(column: &Column) -> Option<Value<'_>> {
    match column {
        Column::Constant(constant, _) => Some(constant.get()),
        _ => None,
    }
}

/// The five arguments of `$dateTrunc` or `$dateDiff`, if all but the leading `dates` are constant. Those are missing.
fn settings(arguments: &[Column], dates: usize) -> Option<[Value<'_>; 5]> {
    let mut values = [Value::Missing; 5];
    for (value, column) in values.iter_mut().zip(arguments).skip(dates) {
        *value = constant(column)?;
    }
    Some(values)
}

fn safe_dates(column: &Column) -> Option<Operand<'_, i64>> {
    let dates = match (column, constant(column)) {
        (Column::Date(dates), _) => Operand::Many(dates.values()[..].into()),
        (_, Some(Value::Date(date))) => Operand::One(date),
        _ => return None,
    };
    (!dates.any(|date| !(-SAFE..=SAFE).contains(&date))).then_some(dates)
}

fn parts<T>(cx: &Context<'_>, arguments: &[Column], part: impl Fn(Local) -> T) -> Option<Vec<T>> {
    let [Column::Date(dates), zone] = arguments else {
        return None;
    };
    let parts = dates.values().iter().map(|&date| part(Local::utc(date)));
    is_part_in_utc(cx, constant(zone)?).then(|| parts.collect())
}

/// Every part of every date fits an int.
pub fn part(cx: &Context<'_>, arguments: &[Column], part: impl Fn(Local) -> i64) -> Option<Column> {
    Some(Column::Int(
        parts(cx, arguments, |local| part(local) as i32)?.into(),
    ))
}

pub fn iso_week_year(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    Some(Column::Long(
        parts(cx, arguments, Local::iso_week_year)?.into(),
    ))
}

pub fn trunc(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let FixedBins { origin, width } =
        trunc_bins(cx, &settings(arguments, 1)?).filter(|bins| bins.width <= SAFE)?;
    let Operand::Many(dates) = safe_dates(&arguments[0])? else {
        return None;
    };
    let starts = dates
        .iter()
        .map(|&date| date - (date - origin).rem_euclid(width));
    Some(Column::Date(starts.collect::<Vec<_>>().into()))
}

pub fn diff(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let FixedBins { origin, width } = diff_bins(cx, &settings(arguments, 2)?)?;
    let bin = |date: i64| (date - origin).div_euclid(width);
    let starts = safe_dates(&arguments[0])?;
    let ends = safe_dates(&arguments[1])?;
    let counts = starts.zip(&ends, arguments[0].len(), |start, end| {
        bin(end) - bin(start)
    });
    Some(Column::Long(counts.into()))
}

pub fn to_date(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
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
