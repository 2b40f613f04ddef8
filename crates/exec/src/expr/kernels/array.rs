//! Functions of arrays, from their views and typed items. Those that read a part of an array touch no other item.

use std::ops::Range;

use aggrow_column::{Arrays, Column, Rows, masks};
use aggrow_functions::Context;

use super::boolean::choose;
use super::operand::{MAX_ALLOCATED_BYTES, arrays, exact_ints};

/// In place of an index that is outside its array.
const OUTSIDE: u32 = u32::MAX;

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

fn ints(column: &Column) -> Option<Vec<i32>> {
    Some(exact_ints(column)?.into_vec(column.len()))
}

pub fn item_at(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays), indexes] = arguments else {
        return None;
    };
    Some(items_at(arrays, ints(indexes)?.into_iter()))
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
        let at = origin.wrapping_add_signed(index);
        if at < length { at } else { OUTSIDE }
    };
    let indexes: Vec<u32> = arrays.lengths().zip(indexes).map(from_start).collect();
    let is_found = masks::of(&indexes, |index| index != OUTSIDE);
    let found = Rows::of(&is_found);
    let items = arrays.take_items(found.iter().map(|&row| (row, indexes[row as usize])));
    if items.len() == indexes.len() {
        return items;
    }
    let absent = Column::missing(indexes.len() - items.len());
    choose(&is_found, items, absent)
}

pub fn slice(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays), positions, counts @ ..] = arguments else {
        return None;
    };
    let positions = ints(positions)?;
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
    let counts = ints(counts)?;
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
    let starts = ints(starts)?;
    let ends = ints(ends)?;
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

pub fn reverse(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let arrays = arrays(&arguments[0])?;
    let mut places = Vec::with_capacity(arrays.items.len());
    for row in 0..arrays.len() {
        places.extend(arrays.range(row).rev().map(|place| place as u32));
    }
    Some(arrays.with_items(arrays.items.take(&places.into())))
}

pub fn concat(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let parts = arguments.iter().map(|column| arrays(&column.expanded()));
    let parts: Vec<_> = parts.collect::<Option<_>>()?;
    let items = Vec::from_iter(parts.iter().map(|part| part.items.clone()));
    let count: usize = items.iter().map(Column::len).sum();
    if count * items.iter().map(Column::cell_bytes).max()? > MAX_ALLOCATED_BYTES {
        return None;
    }
    let mut places = Vec::with_capacity(count);
    let mut offsets = vec![0];
    for row in 0..arguments[0].len() {
        let mut first = 0;
        for part in &parts {
            places.extend(part.range(row).map(|place| (first + place) as u32));
            first += part.items.len();
        }
        offsets.push(places.len() as u32);
    }
    Some(Arrays::column(
        offsets,
        Column::concat(&items).take(&places.into()),
    ))
}
