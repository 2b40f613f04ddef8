//! Membership, and arrays taken as sets. The items are scalars of one type, so that equal ones are the same.

use std::ops::Range;

use aggrow_column::{Arrays, Column, ContiguousArrays, Kind, cpu, masks};
use aggrow_functions::query::ValueSet;
use aggrow_functions::{Comparison, Context};
use arrow::array::{MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::BooleanBuffer;

use super::comparison::{compare, id_number};
use super::operand::{MAX_ALLOCATED_BYTES, arrays, constant, strings};

/// Which rows are in the set.
pub fn members(column: &Column, set: &ValueSet) -> Option<BooleanBuffer> {
    Some(match column {
        Column::Int(ints) => masks::of(ints.values(), |int| set.contains_integer(int.into())),
        Column::Long(longs) => masks::of(longs.values(), |long| set.contains_integer(long)),
        Column::ObjectId(ids) => masks::of(ids.values(), |id| set.contains_object_id(id)),
        _ => {
            let strings = strings(column)?;
            BooleanBuffer::collect_bool(column.len(), |row| set.contains_text(strings.value(row)))
        }
    })
}

/// `$in`.
pub fn contains(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let sought = &arguments[0];
    if let Some(set) = cx.prepared(1) {
        return members(sought, set).map(Column::bools);
    }
    let arrays = arrays(&arguments[1])?;
    let are_equal = equal_items(cx, &arrays, sought)?;
    let rank = masks::ranks(&are_equal);
    let has_equal = |items: Range<usize>| rank(items.start) < rank(items.end);
    Some(Column::bools(BooleanBuffer::collect_bool(
        arrays.len(),
        |row| has_equal(arrays.range(row)),
    )))
}

/// Which items equal the value that is sought in their row.
fn equal_items(
    cx: &Context<'_>,
    arrays: &ContiguousArrays,
    sought: &Column,
) -> Option<BooleanBuffer> {
    let for_each_item = match sought {
        Column::Constant(constant, _) => Column::Constant(constant.clone(), arrays.items.len()),
        _ => sought.take(&arrays.parents()),
    };
    compare(
        Comparison::Equal,
        &arrays.items,
        &for_each_item,
        cx.collation,
    )
}

/// `$indexOfArray` without bounds.
pub fn index_of(cx: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [all, sought] = arguments else {
        return None;
    };
    let arrays = arrays(all)?;
    let are_equal = equal_items(cx, &arrays, sought)?;
    let index = |row| arrays.range(row).position(|item| are_equal.value(item));
    let indexes = (0..arrays.len()).map(|row| index(row).map_or(-1, |index| index as i32));
    Some(Column::Int(Vec::from_iter(indexes).into()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum SetOperation {
    Union,
    Intersection,
    Difference,
    Equals,
    IsSubset,
}

/// The arrays of one argument.
struct Side {
    /// A constant has only one row.
    arrays: ContiguousArrays,
    is_constant: bool,
    /// Where its items start among those of both sides.
    first: usize,
}

impl Side {
    fn new(column: &Column, first: usize) -> Option<Side> {
        let rows =
            constant(column).map_or_else(|| column.clone(), |array| Column::from_iter([array]));
        Some(Side {
            arrays: arrays(&rows)?,
            is_constant: constant(column).is_some(),
            first,
        })
    }

    /// Makes `set` the distinct items of a row, in order, each with the place where it first comes.
    #[inline]
    fn load<K: Copy + Ord>(&self, row: usize, keys: &[K], set: &mut Vec<(K, u32)>) {
        if self.is_constant && row > 0 {
            return;
        }
        set.clear();
        let places = self.arrays.range(row).map(|place| self.first + place);
        set.extend(places.map(|place| (keys[place], place as u32)));
        set.sort_unstable();
        set.dedup_by_key(|&mut (key, _)| key);
    }
}

pub fn combine(cx: &Context<'_>, arguments: &[Column], operation: SetOperation) -> Option<Column> {
    let (left, right) = match arguments {
        [left, right] => (left, right),
        [only] if operation == SetOperation::Union => (only, only),
        _ => return None,
    };
    let len = left.len();
    let left = Side::new(left, 0)?;
    let right = Side::new(right, left.arrays.items.len())?;
    // Each row may pass over all of a constant, so a long one is left to the definition, which has it prepared.
    let is_short = |side: &Side| {
        !side.is_constant
            || len * side.arrays.items.len() <= MAX_ALLOCATED_BYTES / size_of::<u128>()
    };
    if !is_short(&left) || !is_short(&right) {
        return None;
    }
    let parts = [&left, &right].map(|side| side.arrays.items.clone());
    let items = Column::concat(&parts);
    let sides = [left, right];
    let signed = |long: i64| u128::from(long as u64 ^ 1 << 63);
    let keys = match &items {
        Column::Int(ints) => cpu::map(ints.values(), |int| signed(int.into())),
        Column::Long(longs) => cpu::map(longs.values(), signed),
        Column::Date(dates) => cpu::map(dates.values(), signed),
        Column::ObjectId(ids) => cpu::map(ids.values(), id_number),
        _ if items.kind()? == Kind::String && cx.collation.is_simple() => {
            let strings = strings(&items)?;
            if strings.lengths().any(|length| length > MAX_INLINE_VIEW_LEN) {
                let texts = Vec::from_iter(strings.bytes_iter());
                return Some(by_keys(operation, &sides, &texts, &items, len));
            }
            cpu::map(strings.views(), StringViewArray::inline_key_fast)
        }
        _ => return None,
    };
    Some(by_keys(operation, &sides, &keys, &items, len))
}

/// `keys` compare as the items do.
fn by_keys<K: Copy + Ord>(
    operation: SetOperation,
    sides: &[Side; 2],
    keys: &[K],
    items: &Column,
    len: usize,
) -> Column {
    let mut left = Vec::new();
    let mut right = Vec::new();
    let mut both = Vec::new();
    let mut truths = Vec::new();
    let mut places = Vec::new();
    let mut offsets = vec![0];
    let place = |&(_, place): &(K, u32)| place;
    for row in 0..len {
        sides[0].load(row, keys, &mut left);
        sides[1].load(row, keys, &mut right);
        let is_right =
            |&&(key, _): &&(K, u32)| right.binary_search_by(|(own, _)| own.cmp(&key)).is_ok();
        let start = places.len();
        match operation {
            SetOperation::Union => {
                both.clone_from(&right);
                both.extend(left.iter().filter(|item| !is_right(item)));
                both.sort_unstable();
                places.extend(both.iter().map(place));
            }
            SetOperation::Intersection => places.extend(left.iter().filter(is_right).map(place)),
            SetOperation::Difference => {
                places.extend(left.iter().filter(|item| !is_right(item)).map(place));
                places[start..].sort_unstable();
            }
            SetOperation::Equals => {
                truths.push(left.len() == right.len() && left.iter().all(|item| is_right(&item)))
            }
            SetOperation::IsSubset => truths.push(left.iter().all(|item| is_right(&item))),
        }
        offsets.push(places.len() as u32);
    }
    match operation {
        SetOperation::Equals | SetOperation::IsSubset => {
            Column::bools(masks::of(&truths, |truth| truth))
        }
        _ => Arrays::column(offsets, items.take(&places.into())),
    }
}
