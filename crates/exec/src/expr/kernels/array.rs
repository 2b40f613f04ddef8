//! Functions of arrays, from their views and typed items. Those that read a part of an array touch no other item.

use std::ops::Range;

use aggrow_column::{Arrays, Column};
use aggrow_functions::Context;
use aggrow_value::{DoubleDouble, Value};
use arrow::buffer::BooleanBuffer;

use super::boolean::choose;
use super::numeric::narrowed;
use super::operand::Operand;

/// A kernel has no guard, so it leaves a batch that would take more than this to the definition.
const MAX_ALLOCATED_BYTES: usize = 4 << 20;

pub fn size(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays)] = arguments else {
        return None;
    };
    Some(Column::Int(
        arrays
            .lengths()
            .map(|length| length as i32)
            .collect::<Vec<_>>()
            .into(),
    ))
}

/// Numbers of any binary type, if each is a 32-bit integer.
fn exact_ints(column: &Column) -> Option<Vec<i32>> {
    let len = column.len();
    if let Some(ints) = Operand::ints(column) {
        return Some(ints.zip(&ints, len, |int, _| int));
    }
    let numbers = Operand::doubles(column)?;
    let are_exact = !numbers.any(|number| f64::from(number as i32) != number);
    are_exact.then(|| numbers.zip(&numbers, len, |number, _| number as i32))
}

pub fn item_at(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays), indexes] = arguments else {
        return None;
    };
    Some(items_at(arrays, exact_ints(indexes)?.into_iter()))
}

/// `$first` for the index 0, and `$last` for -1.
pub fn end_item(arguments: &[Column], index: i32) -> Option<Column> {
    let [Column::Array(arrays)] = arguments else {
        return None;
    };
    Some(items_at(arrays, std::iter::repeat(index)))
}

/// A negative index counts from the end. One outside its array gives missing.
fn items_at(arrays: &Arrays, indexes: impl Iterator<Item = i32>) -> Column {
    let from_start = |(length, index): (u32, i32)| {
        let origin = if index < 0 { length } else { 0 };
        origin.checked_add_signed(index).filter(|&at| at < length)
    };
    let indexes: Vec<Option<u32>> = arrays.lengths().zip(indexes).map(from_start).collect();
    let places = (0..).zip(&indexes);
    let items = arrays.take_items(places.filter_map(|(row, &index)| Some((row, index?))));
    if items.len() == indexes.len() {
        return items;
    }
    let is_found = BooleanBuffer::collect_bool(indexes.len(), |row| indexes[row].is_some());
    let absent = Column::missing(indexes.len() - items.len());
    choose(&is_found, items, absent)
}

pub fn slice(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays), positions, counts @ ..] = arguments else {
        return None;
    };
    let positions = exact_ints(positions)?;
    let rows = arrays.lengths().zip(positions);
    let place = |length: u32, position: i32| {
        let distance = length.min(position.unsigned_abs());
        if position < 0 {
            length - distance
        } else {
            distance
        }
    };
    let [counts] = counts else {
        return Some(arrays.narrowed(rows.map(|(length, position)| {
            let place = place(length, position);
            if position < 0 {
                place..length
            } else {
                0..place
            }
        })));
    };
    let counts = exact_ints(counts)?;
    if counts.iter().any(|&count| count <= 0) {
        return None;
    }
    let indexes = |((length, position), count): ((u32, i32), i32)| -> Range<u32> {
        let start = place(length, position);
        start..length.min(start.saturating_add_signed(count))
    };
    Some(arrays.narrowed(rows.zip(counts).map(indexes)))
}

/// `$range` with the step 1.
pub fn range(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [starts, ends] = arguments else {
        return None;
    };
    let starts = exact_ints(starts)?;
    let ends = exact_ints(ends)?;
    let ranges = || starts.iter().zip(&ends).map(|(&start, &end)| start..end);
    let count: usize = ranges().map(|range| range.len()).sum();
    if count > MAX_ALLOCATED_BYTES / size_of::<i32>() {
        return None;
    }
    let mut items = Vec::with_capacity(count);
    ranges().for_each(|range| items.extend(range));
    let lengths = ranges().map(|range| range.len() as u32);
    Some(Arrays::with_lengths(lengths, Column::Int(items.into())))
}

pub fn sum(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays)] = arguments else {
        return None;
    };
    if arrays.contiguous_bytes() > MAX_ALLOCATED_BYTES {
        return None;
    }
    let arrays = arrays.contiguous();
    let ranges = (0..arrays.len()).map(|row| arrays.range(row));
    match &arrays.items {
        Column::Int(items) => {
            let totals = ranges.map(|range| {
                items.values()[range]
                    .iter()
                    .map(|&item| i64::from(item))
                    .sum()
            });
            Some(narrowed(&totals.collect::<Vec<i64>>()))
        }
        Column::Double(items) => {
            let total = |items: &[f64]| {
                let mut total = DoubleDouble::default();
                items.iter().for_each(|&item| total.add(item));
                if items.is_empty() {
                    Value::Int(0)
                } else {
                    Value::Double(total.value())
                }
            };
            Some(ranges.map(|range| total(&items.values()[range])).collect())
        }
        _ => None,
    }
}
