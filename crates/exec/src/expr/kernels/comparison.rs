//! Comparisons of two uniform columns, for expressions and for queries.

use aggrow_column::{Column, Kind, masks};
use aggrow_functions::{Comparison, Context};
use aggrow_value::{Collation, Type, Value};
use arrow::array::{Datum, StringViewArray, TimestampMillisecondArray};
use arrow::buffer::BooleanBuffer;
use arrow_ord::cmp;

use super::operand::Operand;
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
    // An array or an object need not be read to be compared with a value of another type.
    let is_container = |column: &Column| {
        matches!(
            column.kind(),
            Some(Kind::Array | Kind::Object | Kind::Document)
        )
    };
    if is_container(left) || is_container(right) {
        let rank = |column| uniform_type(cx, column).map(Type::rank);
        let order = Some(rank(left)?.cmp(&rank(right)?)).filter(|order| order.is_ne())?;
        return Some(Column::bools(masks::filled(
            left.len(),
            comparison.accepts(order),
        )));
    }
    compare(comparison, left, right, cx.collation).map(Column::bools)
}

/// Compares numbers with numbers, dates with dates, or strings with strings. It declines NaN, on which queries and
/// expressions differ.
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
        (Kind::Date, Kind::Date) => by_arrow(comparison, left, right),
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

fn exact_doubles(column: &Column) -> Option<Operand<'_, f64>> {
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
        Column::Date(array) => Box::new(array.clone()),
        Column::String(array) => Box::new(array.clone()),
        Column::Dictionary(dictionary) => Box::new(dictionary.strings()),
        Column::Constant(constant, _) => match constant.get() {
            Value::Date(millis) => Box::new(TimestampMillisecondArray::new_scalar(millis)),
            Value::String(text) => Box::new(StringViewArray::new_scalar(text)),
            _ => return None,
        },
        _ => return None,
    })
}
