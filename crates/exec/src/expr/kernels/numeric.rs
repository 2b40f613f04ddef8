//! Arithmetic on columns of ints, longs or doubles.

use aggrow_column::{Column, Kind, cpu};
use aggrow_functions::Context;
use aggrow_value::Value;

use super::operand::Operand;

pub fn add(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    // The definition starts from zero, which turns a sum of negative zeros positive.
    binary(arguments, i64::overflowing_add, |a, b| 0.0 + a + b)
}

pub fn subtract(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    binary(arguments, i64::overflowing_sub, |a, b| a - b)
}

pub fn multiply(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    binary(arguments, i64::overflowing_mul, |a, b| a * b)
}

pub fn divide(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    let dividends = Operand::doubles(left)?;
    let divisors = Operand::doubles(right).filter(|divisors| !divisors.any(|n| n == 0.0))?;
    Some(Column::Double(
        dividends.zip(&divisors, left.len(), |a, b| a / b).into(),
    ))
}

pub fn remainder(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    let dividends = Operand::integers(left)?;
    let divisors = Operand::integers(right).filter(|divisors| !divisors.any(|n| n == 0))?;
    Some(integers(
        dividends.zip(&divisors, left.len(), i64::wrapping_rem),
        arguments,
    ))
}

pub fn abs(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    match arguments {
        [Column::Double(doubles)] => {
            Some(Column::Double(cpu::map(doubles.values(), f64::abs).into()))
        }
        [Column::Int(ints)] => Some(narrowed(&cpu::map(ints.values(), |int| {
            i64::from(int).abs()
        }))),
        _ => None,
    }
}

pub fn ceil(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    rounded(arguments, f64::ceil)
}

pub fn floor(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    rounded(arguments, f64::floor)
}

fn rounded(arguments: &[Column], round: impl Fn(f64) -> f64) -> Option<Column> {
    match arguments {
        [Column::Double(doubles)] => Some(Column::Double(cpu::map(doubles.values(), round).into())),
        [whole @ (Column::Int(_) | Column::Long(_))] => Some(whole.clone()),
        _ => None,
    }
}

/// Works on doubles if either argument has them. `on_integers` also tells whether it overflowed.
fn binary(
    arguments: &[Column],
    on_integers: impl Fn(i64, i64) -> (i64, bool),
    on_doubles: impl Fn(f64, f64) -> f64,
) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    if arguments
        .iter()
        .any(|column| column.kind() == Some(Kind::Double))
    {
        let results =
            Operand::doubles(left)?.zip(&Operand::doubles(right)?, left.len(), on_doubles);
        return Some(Column::Double(results.into()));
    }
    let mut overflowed = false;
    let results = Operand::integers(left)?.zip(&Operand::integers(right)?, left.len(), |a, b| {
        let (result, overflows) = on_integers(a, b);
        overflowed |= overflows;
        result
    });
    (!overflowed).then(|| integers(results, arguments))
}

/// The results are longs if an argument is.
fn integers(results: Vec<i64>, arguments: &[Column]) -> Column {
    if arguments
        .iter()
        .all(|column| column.kind() == Some(Kind::Int))
    {
        narrowed(&results)
    } else {
        Column::Long(results.into())
    }
}

/// Ints, and longs for the results that no int holds.
pub fn narrowed(results: &[i64]) -> Column {
    if results.iter().fold(true, |all_fit, &result| {
        all_fit & (result == i64::from(result as i32))
    }) {
        Column::Int(
            results
                .iter()
                .map(|&result| result as i32)
                .collect::<Vec<_>>()
                .into(),
        )
    } else {
        results
            .iter()
            .map(|&result| Value::integer(result))
            .collect()
    }
}
