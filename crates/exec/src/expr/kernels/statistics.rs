//! Accumulators used as expressions, on arrays of one type of number; and the bucket that a number falls in.

use std::cmp::Ordering;

use aggrow_column::{Arrays, Column, ContiguousArrays, masks};
use aggrow_functions::expressions::shared::percentile;
use aggrow_functions::{Comparison, Context};
use aggrow_value::{Constant, Decimal, DoubleDouble, Sum, Value};

use super::boolean::choose;
use super::comparison::{compare, exact_doubles};
use super::numeric::narrowed;
use super::operand::{Operand, arrays, constant, each_row};

/// A result for each array that has items.
fn of_each<T, R>(arrays: &ContiguousArrays, items: &[T], result: impl FnMut(&[T]) -> R) -> Vec<R> {
    let own = (0..arrays.len()).map(|row| &items[arrays.range(row)]);
    let mut results = Vec::with_capacity(arrays.len());
    results.extend(own.filter(|own| !own.is_empty()).map(result));
    results
}

/// Those results, and another for the arrays that have none.
fn or_if_empty(arrays: &ContiguousArrays, results: Column, otherwise: Value<'static>) -> Column {
    let empty = arrays.len() - results.len();
    if empty == 0 {
        return results;
    }
    let has_items = masks::of(&Vec::from_iter(arrays.lengths()), |length| length > 0);
    choose(
        &has_items,
        results,
        Column::Constant(Constant::fixed(otherwise), empty),
    )
}

fn total_of_ints(ints: &[i32]) -> i64 {
    ints.iter().map(|&int| i64::from(int)).sum()
}

fn total_of_doubles(doubles: &[f64]) -> f64 {
    let mut total = DoubleDouble::default();
    doubles.iter().for_each(|&double| total.add(double));
    total.value()
}

/// For longs and decimals, whose totals may change their type.
fn of_sums(arrays: &ContiguousArrays, result: impl Fn(&Sum) -> Value<'static>) -> Option<Column> {
    let results = match &arrays.items {
        Column::Long(longs) => of_each(arrays, longs.values(), |own| {
            result(&own.iter().copied().map(Value::Long).collect())
        }),
        Column::Decimal(decimals) => of_each(arrays, decimals.values(), |own| {
            let decimals = own.iter().copied().map(Decimal::from_bytes);
            result(&decimals.map(Value::Decimal).collect())
        }),
        _ => return None,
    };
    Some(results.into_iter().collect())
}

fn only_arrays(arguments: &[Column]) -> Option<ContiguousArrays> {
    let [only] = arguments else {
        return None;
    };
    arrays(only)
}

pub fn sum(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let arrays = only_arrays(arguments)?;
    let totals = match &arrays.items {
        Column::Int(ints) => narrowed(&of_each(&arrays, ints.values(), total_of_ints)),
        Column::Double(doubles) => {
            Column::Double(of_each(&arrays, doubles.values(), total_of_doubles).into())
        }
        items if items.is_empty() => Column::missing(0),
        _ => of_sums(&arrays, Sum::total)?,
    };
    Some(or_if_empty(&arrays, totals, Value::Int(0)))
}

pub fn average(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let arrays = only_arrays(arguments)?;
    let of_ints = |own: &[i32]| total_of_ints(own) as f64 / own.len() as f64;
    let of_doubles = |own: &[f64]| total_of_doubles(own) / own.len() as f64;
    let means = match &arrays.items {
        Column::Int(ints) => Column::Double(of_each(&arrays, ints.values(), of_ints).into()),
        Column::Double(doubles) => {
            Column::Double(of_each(&arrays, doubles.values(), of_doubles).into())
        }
        _ => of_sums(&arrays, Sum::average)?,
    };
    Some(or_if_empty(&arrays, means, Value::Null))
}

/// `$min` on the side `Less`, and `$max` on the other: of the items of one argument, or of two arguments.
pub fn extreme(cx: &Context<'_>, arguments: &[Column], side: Ordering) -> Option<Column> {
    if let [first, second] = arguments {
        let beats = if side.is_lt() {
            Comparison::Less
        } else {
            Comparison::Greater
        };
        let second_wins = compare(beats, second, first, cx.collation)?;
        return Some(choose(
            &second_wins,
            second.filter(&second_wins),
            first.filter(&!&second_wins),
        ));
    }
    fn best<T: Copy + PartialOrd>(
        arrays: &ContiguousArrays,
        items: &[T],
        side: Ordering,
    ) -> Vec<T> {
        let better = |best: T, &next: &T| {
            if next.partial_cmp(&best) == Some(side) {
                next
            } else {
                best
            }
        };
        of_each(arrays, items, |own| own.iter().fold(own[0], better))
    }
    let arrays = only_arrays(arguments)?;
    let extremes = match &arrays.items {
        Column::Int(ints) => Column::Int(best(&arrays, ints.values(), side).into()),
        Column::Long(longs) => Column::Long(best(&arrays, longs.values(), side).into()),
        Column::Date(dates) => Column::Date(best(&arrays, dates.values(), side).into()),
        Column::Double(doubles) if exact_doubles(&arrays.items).is_some() => {
            Column::Double(best(&arrays, doubles.values(), side).into())
        }
        _ => return None,
    };
    Some(or_if_empty(&arrays, extremes, Value::Null))
}

/// The percentiles of each array, one array after another. It declines an empty one, and NaN.
fn percentiles_of(column: &Column, fractions: &[f64]) -> Option<Column> {
    let arrays = arrays(column)?;
    let mut numbers = exact_doubles(&arrays.items)?.into_vec(arrays.items.len());
    let mut results = Vec::with_capacity(arrays.len() * fractions.len());
    for row in 0..arrays.len() {
        for &fraction in fractions {
            results.push(percentile(&mut numbers[arrays.range(row)], fraction)?);
        }
    }
    Some(Column::Double(results.into()))
}

pub fn median(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    percentiles_of(&arguments[0], &[0.5])
}

pub fn percentiles(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    /// Up to so many results for each row stay small without a guard.
    const MAX_FRACTIONS: usize = 64;
    let fractions = constant(&arguments[1])?.as_array()?.iter();
    let fractions = Vec::from_iter(fractions.filter_map(Value::as_f64));
    (fractions.len() <= MAX_FRACTIONS).then_some(())?;
    let lengths = std::iter::repeat_n(fractions.len() as u32, arguments[0].len());
    Some(Arrays::with_lengths(
        lengths,
        percentiles_of(&arguments[0], &fractions)?,
    ))
}

pub fn bucket(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [values, boundaries, default] = arguments else {
        return None;
    };
    fn passed<T: Copy + PartialOrd>(
        values: Operand<'_, T>,
        boundaries: Vec<T>,
        len: usize,
    ) -> Vec<u32> {
        let count = |value| boundaries.partition_point(|&boundary| boundary <= value) as u32;
        values.map(count).into_vec(len)
    }
    let boundaries = constant(boundaries)?
        .as_array()
        .filter(|all| all.len() <= values.len())?;
    let default = constant(default)?;
    let as_column = |row: usize| Column::Constant(Constant::new(boundaries[row]), 1);
    let passed = match Operand::dates(values) {
        Some(dates) => {
            let starts = each_row(boundaries.len(), |row| {
                Some(Operand::dates(&as_column(row))?.at(0))
            })?;
            passed(dates, starts, values.len())
        }
        None => {
            let starts = each_row(boundaries.len(), |row| {
                Some(exact_doubles(&as_column(row))?.at(0))
            })?;
            passed(exact_doubles(values)?, starts, values.len())
        }
    };
    let (_, starts) = boundaries.split_last()?;
    let is_outside = |count: u32| count == 0 || count as usize > starts.len();
    if default.is_missing() && Operand::Many(passed[..].into()).any(is_outside) {
        return None;
    }
    let results = [&[default], starts, &[default]].concat();
    Some(Column::from_iter(results).coded().take(&passed.into()))
}
