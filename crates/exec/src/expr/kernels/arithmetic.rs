//! Arithmetic on columns of ints, longs or doubles.

use aggrow_column::{Column, Kind, cpu};
use aggrow_value::{Collation, Value};

use super::operand::Operand;

pub fn binary(name: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    if name == "$divide"
        || arguments
            .iter()
            .any(|column| column.kind() == Some(Kind::Double))
    {
        return doubles(
            name,
            &Operand::doubles(left)?,
            &Operand::doubles(right)?,
            left.len(),
        );
    }
    let (a, b) = (Operand::integers(left)?, Operand::integers(right)?);
    let results = match name {
        "$add" => integers(&a, &b, left.len(), i64::overflowing_add),
        "$subtract" => integers(&a, &b, left.len(), i64::overflowing_sub),
        _ => integers(&a, &b, left.len(), i64::overflowing_mul),
    }?;
    let are_ints = arguments
        .iter()
        .all(|column| column.kind() == Some(Kind::Int));
    Some(if are_ints {
        narrowed(&results)
    } else {
        Column::Long(results.into())
    })
}

pub fn unary(name: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    Some(match (name, arguments) {
        ("$abs", [Column::Double(doubles)]) => {
            Column::Double(cpu::map(doubles.values(), f64::abs).into())
        }
        ("$ceil", [Column::Double(doubles)]) => {
            Column::Double(cpu::map(doubles.values(), f64::ceil).into())
        }
        ("$floor", [Column::Double(doubles)]) => {
            Column::Double(cpu::map(doubles.values(), f64::floor).into())
        }
        ("$abs", [Column::Int(ints)]) => {
            narrowed(&cpu::map(ints.values(), |int| i64::from(int).abs()))
        }
        ("$ceil" | "$floor", [whole @ (Column::Int(_) | Column::Long(_))]) => whole.clone(),
        _ => return None,
    })
}

pub fn remainder(_: &str, arguments: &[Column], _: &Collation) -> Option<Column> {
    let [left, right] = arguments else {
        return None;
    };
    let (a, b) = (
        Operand::integers(left)?,
        Operand::integers(right).filter(|divisors| !divisors.any(|n| n == 0))?,
    );
    let results = a.zip(&b, left.len(), i64::wrapping_rem);
    let are_ints = arguments
        .iter()
        .all(|column| column.kind() == Some(Kind::Int));
    Some(if are_ints {
        narrowed(&results)
    } else {
        Column::Long(results.into())
    })
}

fn doubles(
    name: &str,
    left: &Operand<'_, f64>,
    right: &Operand<'_, f64>,
    len: usize,
) -> Option<Column> {
    let results = match name {
        // The definition starts from zero, which turns a sum of negative zeros positive.
        "$add" => left.zip(right, len, |a, b| 0.0 + a + b),
        "$subtract" => left.zip(right, len, |a, b| a - b),
        "$multiply" => left.zip(right, len, |a, b| a * b),
        _ if right.any(|divisor| divisor == 0.0) => return None,
        _ => left.zip(right, len, |a, b| a / b),
    };
    Some(Column::Double(results.into()))
}

fn integers(
    left: &Operand<'_, i64>,
    right: &Operand<'_, i64>,
    len: usize,
    apply: impl Fn(i64, i64) -> (i64, bool),
) -> Option<Vec<i64>> {
    let mut overflowed = false;
    let results = left.zip(right, len, |a, b| {
        let (result, overflows) = apply(a, b);
        overflowed |= overflows;
        result
    });
    (!overflowed).then_some(results)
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
