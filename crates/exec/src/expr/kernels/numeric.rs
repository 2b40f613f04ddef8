//! The four operations and the remainder, on columns of numbers and dates.

use std::ops::{Add, Div, Mul, Sub};

use aggrow_column::{Column, Kind, cpu};
use aggrow_functions::Context;
use aggrow_value::{Decimal, Value, arithmetic};

use super::operand::{Operand, constant, each_row, has_kind};

pub fn add(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    match arguments {
        [] | [_] => None,
        [date, number] | [number, date] if date.kind() == Some(Kind::Date) => {
            shifted(date, number, i64::overflowing_add)
        }
        [left, right] if has_kind(arguments, Kind::Decimal) => {
            // The definition starts from zero, which may change a decimal's exponent.
            let starts_as_decimal = left.kind() == Some(Kind::Decimal);
            decimals(left, right, |a, b| match starts_as_decimal {
                true => (Decimal::ZERO + a).add(b),
                false => a + b,
            })
        }
        _ => {
            let is_whole = |column: &&Column| column.kind() != Some(Kind::Double);
            let (whole, rest) = arguments.split_at(arguments.iter().take_while(is_whole).count());
            // Starting from zero also turns a sum of negative zeros positive.
            let on_doubles = |a, b| 0.0 + a + b;
            match (whole, rest) {
                (_, []) => integers(whole, i64::overflowing_add),
                ([] | [_], _) => doubles(arguments, on_doubles),
                _ => {
                    let start = integers(whole, i64::overflowing_add)?;
                    doubles(&[&[start], rest].concat(), on_doubles)
                }
            }
        }
    }
}

pub fn subtract(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    match (left.kind()?, right.kind()?) {
        (Kind::Date, Kind::Date) => {
            let [ends, starts] = [Operand::dates(left)?, Operand::dates(right)?];
            let millis = exact(&ends, &starts, left.len(), i64::overflowing_sub)?;
            Some(Column::Long(millis.into()))
        }
        (Kind::Date, _) => shifted(left, right, i64::overflowing_sub),
        (Kind::Decimal, _) | (_, Kind::Decimal) => decimals(left, right, Decimal::sub),
        (Kind::Double, _) | (_, Kind::Double) => doubles(arguments, f64::sub),
        _ => integers(arguments, i64::overflowing_sub),
    }
}

pub fn multiply(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    match arguments {
        [] | [_] => None,
        [left, right] if has_kind(arguments, Kind::Decimal) => decimals(left, right, Decimal::mul),
        _ if has_kind(arguments, Kind::Double) => doubles(arguments, f64::mul),
        _ => integers(arguments, i64::overflowing_mul),
    }
}

pub fn divide(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    if has_kind(arguments, Kind::Decimal) {
        let has_zero = as_decimals(right)?.any(|bits| Decimal::from_bytes(bits).is_zero());
        return (!has_zero).then(|| decimals(left, right, Decimal::div))?;
    }
    let dividends = Operand::doubles(left)?;
    let divisors = Operand::doubles(right).filter(|divisors| !divisors.any(|n| n == 0.0))?;
    Some(Column::Double(
        dividends.zip(&divisors, left.len(), f64::div).into(),
    ))
}

pub fn remainder(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    if Operand::doubles(right)?.any(|divisor| divisor == 0.0) {
        return None;
    }
    if has_kind(arguments, Kind::Double) {
        return doubles(arguments, |a, b| a % b);
    }
    let remainders =
        Operand::integers(left)?.zip(&Operand::integers(right)?, left.len(), i64::wrapping_rem);
    Some(typed_as(remainders, arguments))
}

/// Applies an operation from left to right, to numbers that are all taken as doubles.
fn doubles(arguments: &[Column], operation: impl Fn(f64, f64) -> f64 + Copy) -> Option<Column> {
    let len = arguments[0].len();
    let mut results = Operand::doubles(&arguments[0])?;
    for argument in &arguments[1..] {
        results = Operand::Many(
            results
                .zip(&Operand::doubles(argument)?, len, operation)
                .into(),
        );
    }
    Some(Column::Double(results.into_vec(len).into()))
}

/// The same for ints and longs. The operation also tells whether it overflowed.
fn integers(
    arguments: &[Column],
    operation: impl Fn(i64, i64) -> (i64, bool) + Copy,
) -> Option<Column> {
    let len = arguments[0].len();
    if let [left, right] = arguments
        && let (Some(left), Some(right)) = (Operand::ints(left), Operand::ints(right))
        && stays_within(&left, &right, operation, |result| {
            i32::try_from(result).is_ok()
        })
    {
        let results = left.zip(&right, len, |a, b| {
            let (result, _) = operation(a.into(), b.into());
            result as i32
        });
        return Some(Column::Int(results.into()));
    }
    let mut results = Operand::integers(&arguments[0])?;
    for argument in &arguments[1..] {
        results =
            Operand::Many(exact(&results, &Operand::integers(argument)?, len, operation)?.into());
    }
    Some(typed_as(results.into_vec(len), arguments))
}

/// Whether no pair of values can overflow or fail the test. A sum, a difference and a product are at their extremes
/// where their operands are.
fn stays_within<T: Copy + Ord + Into<i64>>(
    left: &Operand<'_, T>,
    right: &Operand<'_, T>,
    operation: impl Fn(i64, i64) -> (i64, bool),
    fits: impl Fn(i64) -> bool,
) -> bool {
    let (Some(left), Some(right)) = (left.bounds(), right.bounds()) else {
        return true;
    };
    let mut corners = left
        .into_iter()
        .flat_map(|a| right.map(|b| operation(a.into(), b.into())));
    corners.all(|(result, overflows)| !overflows && fits(result))
}

/// `None` if a result might overflow.
fn exact(
    left: &Operand<'_, i64>,
    right: &Operand<'_, i64>,
    len: usize,
    operation: impl Fn(i64, i64) -> (i64, bool) + Copy,
) -> Option<Vec<i64>> {
    stays_within(left, right, operation, |_| true).then(|| {
        left.zip(right, len, |a, b| {
            let (result, _) = operation(a, b);
            result
        })
    })
}

/// Dates that are moved by some milliseconds.
fn shifted(
    dates: &Column,
    by: &Column,
    operation: impl Fn(i64, i64) -> (i64, bool) + Copy,
) -> Option<Column> {
    let len = dates.len();
    let millis = Operand::integers(by).or_else(|| {
        let doubles = Operand::doubles(by)?;
        let rounded = each_row(len, |row| arithmetic::truncate(doubles.at(row).round()))?;
        Some(Operand::Many(rounded.into()))
    })?;
    let results = exact(&Operand::dates(dates)?, &millis, len, operation)?;
    Some(Column::Date(results.into()))
}

/// An operand beside a decimal. Of doubles it takes only a constant other than zero, whose sign would depend on its place.
fn as_decimals(column: &Column) -> Option<Operand<'_, [u8; 16]>> {
    match constant(column) {
        Some(double @ Value::Double(_)) if double.is_truthy() => {
            Some(Operand::One(double.as_decimal()?.to_bytes()))
        }
        _ => Operand::decimals(column),
    }
}

fn decimals(
    left: &Column,
    right: &Column,
    operation: impl Fn(Decimal, Decimal) -> Decimal,
) -> Option<Column> {
    let results = as_decimals(left)?.zip(&as_decimals(right)?, left.len(), |a, b| {
        operation(Decimal::from_bytes(a), Decimal::from_bytes(b)).to_bytes()
    });
    Some(Column::Decimal(results.into()))
}

/// The results are longs if an argument is.
pub fn typed_as(results: Vec<i64>, arguments: &[Column]) -> Column {
    if has_kind(arguments, Kind::Long) {
        Column::Long(results.into())
    } else {
        narrowed(&results)
    }
}

/// Ints, and longs for the results that no int holds.
pub fn narrowed(results: &[i64]) -> Column {
    let is_wide = |result: i64| result != i64::from(result as i32);
    if Operand::Many(results.into()).any(is_wide) {
        results.iter().copied().map(Value::integer).collect()
    } else {
        Column::Int(cpu::map(results, |result| result as i32).into())
    }
}
