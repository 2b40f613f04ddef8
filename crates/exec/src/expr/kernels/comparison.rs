//! Comparisons of two uniform columns, for expressions and for queries.

use std::cmp::Ordering;

use aggrow_column::{Column, Kind, masks};
use aggrow_functions::{Comparison, Context};
use aggrow_value::{Collation, Decimal, Type, Value, compare_numbers};
use arrow::array::{BooleanArray, Datum, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow_ord::cmp;

use super::operand::{Operand, constant};
use super::types::uniform_type;

/// Integers up to this size are exact as doubles.
const EXACT: f64 = (1u64 << 53) as f64;

pub fn expression(
    cx: &Context<'_>,
    arguments: &[Column],
    comparison: Comparison,
) -> Option<Column> {
    let left = &arguments[0];
    let right = &arguments[1];
    let rank = |column| uniform_type(column).map(Type::rank);
    let mask = match rank(left)?.cmp(&rank(right)?) {
        // An array need not be read to be compared with an empty one.
        Ordering::Equal
            if let (Column::Array(arrays), Some(Value::Array([]))) = (left, constant(right)) =>
        {
            let orders = arrays.lengths().map(|length| length.cmp(&0));
            orders.map(|order| comparison.accepts(order)).collect()
        }
        Ordering::Equal => compare(comparison, left, right, cx.collation)?,
        order => masks::filled(left.len(), comparison.accepts(order)),
    };
    Some(Column::bools(mask))
}

/// Compares scalars of one type, or numbers of any. It declines NaN, on which queries and expressions differ.
pub fn compare(
    comparison: Comparison,
    left: &Column,
    right: &Column,
    collation: &Collation,
) -> Option<BooleanBuffer> {
    if matches!(left, Column::Constant(..)) && matches!(right, Column::Constant(..)) {
        return None;
    }
    match (left.kind()?, right.kind()?) {
        (Kind::String, Kind::String) if collation.is_simple() => by_arrow(comparison, left, right),
        (Kind::Int, Kind::Int) => Some(numbers(
            comparison,
            &Operand::ints(left)?,
            &Operand::ints(right)?,
            left.len(),
        )),
        (Kind::Bool, Kind::Bool) => by_arrow(comparison, left, right),
        (Kind::Date, Kind::Date) => Some(numbers(
            comparison,
            &Operand::dates(left)?,
            &Operand::dates(right)?,
            left.len(),
        )),
        (Kind::ObjectId, Kind::ObjectId) => Some(numbers(
            comparison,
            &Operand::object_ids(left)?.map(id_number),
            &Operand::object_ids(right)?.map(id_number),
            left.len(),
        )),
        (Kind::Decimal, _) if let Some([digits, bound]) = on_one_scale(left, right) => {
            Some(numbers(comparison, &digits, &bound, left.len()))
        }
        (Kind::Decimal, _) | (_, Kind::Decimal) => Some(numbers(
            comparison,
            &Operand::Many(decimal_orders(left, right)?.into()),
            &Operand::One(0),
            left.len(),
        )),
        (Kind::Int | Kind::Long, Kind::Int | Kind::Long) => Some(numbers(
            comparison,
            &Operand::integers(left)?,
            &Operand::integers(right)?,
            left.len(),
        )),
        _ => Some(numbers(
            comparison,
            &exact_doubles(left)?,
            &exact_doubles(right)?,
            left.len(),
        )),
    }
}

/// A number that compares as the id does.
pub fn id_number(id: [u8; 12]) -> u128 {
    let mut bytes = [0; 16];
    bytes[..12].copy_from_slice(&id);
    u128::from_be_bytes(bytes)
}

/// The digits of decimals that have one exponent, and those of a constant under that exponent.
fn on_one_scale(decimals: &Column, bound: &Column) -> Option<[Operand<'static, i64>; 2]> {
    let (Column::Decimal(decimals), bound @ (Value::Int(_) | Value::Long(_) | Value::Decimal(_))) =
        (decimals, constant(bound)?)
    else {
        return None;
    };
    let (digits, exponent) = decimals.uniform_digits()?;
    let bound = bound.as_decimal()?.as_scaled()?.digits_at(exponent)?;
    Some([
        Operand::Many(digits.into()),
        Operand::One(bound.try_into().ok()?),
    ])
}

/// For each row -1, 0 or 1. The left side has decimals, or both have decimals or integers.
fn decimal_orders(left: &Column, right: &Column) -> Option<Vec<i8>> {
    let without_nan = |column| {
        Operand::decimals(column).filter(|all| !all.any(|bits| Decimal::from_bytes(bits).is_nan()))
    };
    let lefts = without_nan(left)?;
    if let Some(double @ Value::Double(_)) = constant(right).filter(|value| !value.is_nan()) {
        let order = |bits| compare_numbers(Value::Decimal(Decimal::from_bytes(bits)), double) as i8;
        return Some(lefts.map(order).into_vec(left.len()));
    }
    Some(lefts.zip(&without_nan(right)?, left.len(), |a, b| {
        Decimal::from_bytes(a).compare(Decimal::from_bytes(b)) as i8
    }))
}

/// Numbers as doubles that compare as they do. It declines NaN.
pub fn exact_doubles(column: &Column) -> Option<Operand<'_, f64>> {
    let operand = Operand::doubles(column)?;
    let is_odd = if column.kind() == Some(Kind::Long) {
        operand.any(|n| n.abs() >= EXACT)
    } else {
        operand.any(f64::is_nan)
    };
    (!is_odd).then_some(operand)
}

fn numbers<T: Copy + PartialOrd>(
    comparison: Comparison,
    a: &Operand<'_, T>,
    b: &Operand<'_, T>,
    len: usize,
) -> BooleanBuffer {
    match comparison {
        Comparison::Equal => a.mask(b, len, |a, b| a == b),
        Comparison::NotEqual => a.mask(b, len, |a, b| a != b),
        Comparison::Less => a.mask(b, len, |a, b| a < b),
        Comparison::LessOrEqual => a.mask(b, len, |a, b| a <= b),
        Comparison::Greater => b.mask(a, len, |b, a| b < a),
        Comparison::GreaterOrEqual => b.mask(a, len, |b, a| b <= a),
    }
}

/// For the types on which Arrow's order is MongoDB's. Doubles are not one: Arrow tells the two zeros apart.
fn by_arrow(comparison: Comparison, left: &Column, right: &Column) -> Option<BooleanBuffer> {
    let kernel = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
    };
    let answers = kernel(&*datum(left)?, &*datum(right)?).ok()?;
    Some(answers.values().clone())
}

fn datum(column: &Column) -> Option<Box<dyn Datum>> {
    Some(match column {
        Column::Bool(array) => Box::new(array.clone()),
        Column::String(array) => Box::new(array.clone()),
        Column::Dictionary(dictionary) => Box::new(dictionary.strings()),
        Column::Constant(constant, _) => match constant.get() {
            Value::Bool(truth) => Box::new(BooleanArray::new_scalar(truth)),
            Value::String(text) => Box::new(StringViewArray::new_scalar(text)),
            _ => return None,
        },
        _ => return None,
    })
}
