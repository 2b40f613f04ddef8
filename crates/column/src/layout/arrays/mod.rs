//! `$unwind`, `$lookup` and the body of a loop repeat rows, and a row may hold a long array. So an array is a view, as
//! in Arrow's `ListView`: a start and a length in items that rows and columns share. Choosing rows copies no item.
//!
//! ```text
//! rows      [c, d]   []   [c, d]   [a]
//! starts    2        0    2        0
//! lengths   2        0    2        1
//! items     a  b  c  d                    b belongs to no row
//! ```
//!
//! An item that belongs to no row must not cause an error or cost time, so the items are private. Read single ones
//! through their rows, and call [`Arrays::contiguous`] to work on all at once.

mod contiguous;
pub mod runs;
mod shared;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use aggrow_value::{Arena, Value};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
pub use contiguous::ContiguousArrays;
use runs::Runs;

use crate::{Column, Limit, Rows, masks, slices};

/// Arrays of up to this many items are quicker to copy than to keep shared.
const SHORT: usize = 8;

/// No item is missing. Starts and lengths are within [`Limit::ITEMS`], so Arrow can read their buffers as signed.
#[derive(Clone, Debug)]
pub struct Arrays {
    starts: ScalarBuffer<u32>,
    lengths: ScalarBuffer<u32>,
    items: Arc<Column>,
    coverage: Coverage,
}

/// How the rows cover the items.
#[derive(Clone, Debug)]
enum Coverage {
    /// Each row starts where the one before it ends, from the first item to the last. These are the starts and the
    /// last end.
    Contiguous(ScalarBuffer<u32>),
    /// Every item belongs to one row or more.
    Complete,
    /// Some items may belong to no row. The same arrays without those are made once, when they are first needed.
    Partial(OnceLock<Box<Arrays>>),
}

impl Arrays {
    /// Arrays that lie one after another. The offsets rise from 0 to the number of items.
    pub fn column(offsets: impl Into<ScalarBuffer<u32>>, items: Column) -> Column {
        Arrays::from_offsets(offsets.into(), items).into()
    }

    /// Arrays of those lengths, which add up to the number of items.
    pub fn with_lengths(lengths: impl Iterator<Item = u32>, items: Column) -> Column {
        Arrays::column(offsets_of(lengths), items)
    }

    fn from_offsets(offsets: ScalarBuffer<u32>, items: Column) -> Arrays {
        let count = Limit::ITEMS.enforce(items.len());
        let len = offsets.len() - 1;
        assert!(
            offsets[0] == 0 && offsets[len] == count,
            "the offsets do not cover the items"
        );
        let bounds = offsets.iter().zip(&offsets[1..]);
        Arrays {
            starts: offsets.slice(0, len),
            lengths: bounds.map(|(start, end)| end - start).collect(),
            items: Arc::new(items),
            coverage: Coverage::Contiguous(offsets),
        }
    }

    /// Arrays that lie anywhere in the items. `None` if one does not lie within them.
    pub fn from_views(starts: Vec<u32>, lengths: Vec<u32>, items: Column) -> Option<Arrays> {
        Arrays::from_buffers(starts.into(), lengths.into(), items)
    }

    /// The same, in buffers that stay shared.
    pub(crate) fn from_buffers(
        starts: ScalarBuffer<u32>,
        lengths: ScalarBuffer<u32>,
        items: Column,
    ) -> Option<Arrays> {
        let count = Limit::ITEMS.check(items.len()).ok()?;
        let is_within = |(&start, &length): (&u32, &u32)| start.saturating_add(length) <= count;
        let are_valid = starts.len() == lengths.len() && starts.iter().zip(&lengths).all(is_within);
        are_valid.then(|| Arrays::partial(starts, lengths, Arc::new(items)))
    }

    fn partial(
        starts: ScalarBuffer<u32>,
        lengths: ScalarBuffer<u32>,
        items: Arc<Column>,
    ) -> Arrays {
        Arrays {
            starts,
            lengths,
            items,
            coverage: Coverage::Partial(OnceLock::new()),
        }
    }

    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.lengths.iter().copied()
    }

    /// The sum of the lengths, in which an item counts once for each row that has it.
    pub fn item_count(&self) -> usize {
        match self.coverage {
            Coverage::Contiguous(_) => self.items.len(),
            _ => self.lengths().map(|length| length as usize).sum(),
        }
    }

    /// The items of one row, each built when it is reached.
    #[inline]
    pub fn values<'a>(
        &'a self,
        row: usize,
        arena: &'a Arena,
    ) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.range(row).map(|item| self.items.value(item, arena))
    }

    /// For each `(row, index)`, the item at that index of that row, which must be long enough. No other is touched.
    pub fn take_items(&self, places: impl Iterator<Item = (u32, u32)>) -> Column {
        let item = |(row, index): (u32, u32)| {
            assert!(index < self.lengths[row as usize], "the array is too short");
            self.starts[row as usize] + index
        };
        self.items.take(&places.map(item).collect())
    }

    /// The items of the rows, one row after another, and no others. It is free if they lie so already. Otherwise a
    /// repeated row is written out each time, so a caller that repeats rows first checks [`Arrays::contiguous_bytes`].
    pub fn contiguous(&self) -> ContiguousArrays {
        match &self.coverage {
            Coverage::Contiguous(offsets) => ContiguousArrays::new(offsets.clone(), self.clone()),
            Coverage::Partial(trimmed)
                if trimmed.get().is_some() || self.gains_little_by_sharing() =>
            {
                self.trimmed().contiguous()
            }
            _ => self.written_out().contiguous(),
        }
    }

    pub(crate) fn take(&self, rows: &Rows) -> Arrays {
        let starts: Vec<u32> = rows.pick(&self.starts);
        let lengths: Vec<u32> = rows.pick(&self.lengths);
        Arrays::partial(starts.into(), lengths.into(), self.items.clone())
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Arrays {
        let starts = self.starts.slice(rows.start, rows.len());
        let lengths = self.lengths.slice(rows.start, rows.len());
        Arrays::partial(starts, lengths, self.items.clone())
    }

    /// The rows of one or more parts, one part after another. Items that all the parts share stay shared.
    pub(crate) fn concat(parts: &[&Arrays]) -> Arrays {
        let lengths = slices::join(parts.iter().map(|part| &part.lengths[..]));
        let shared = &parts[0].items;
        if parts.iter().all(|part| Arc::ptr_eq(&part.items, shared)) {
            let starts = slices::join(parts.iter().map(|part| &part.starts[..]));
            return Arrays::partial(starts.into(), lengths.into(), shared.clone());
        }
        let parts: Vec<&Arrays> = parts.iter().map(|part| part.trimmed()).collect();
        let items: Vec<Column> = parts
            .iter()
            .map(|part| part.shared_items().clone())
            .collect();
        let firsts = offsets_of(items.iter().map(|own| own.len() as u32));
        let starts: Vec<&[u32]> = parts.iter().map(|part| &part.starts[..]).collect();
        let items = Column::concat(&items);
        let are_contiguous = parts.iter().all(|part| part.is_contiguous());
        let moved = |part: usize, start: u32| firsts[part] + start;
        if are_contiguous {
            // A part with one start, which is 0, adds the last end.
            let offsets = slices::join_mapped(&[&starts[..], &[&[0]]].concat(), moved);
            let offsets = ScalarBuffer::from(offsets);
            return Arrays {
                starts: offsets.slice(0, lengths.len()),
                lengths: lengths.into(),
                items: Arc::new(items),
                coverage: Coverage::Contiguous(offsets),
            };
        }
        Arrays {
            starts: slices::join_mapped(&starts, moved).into(),
            lengths: lengths.into(),
            items: Arc::new(items),
            coverage: Coverage::Complete,
        }
    }

    pub(crate) fn may_have_dropped_items(&self) -> bool {
        matches!(self.coverage, Coverage::Partial(_))
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        matches!(self.coverage, Coverage::Contiguous(_))
    }

    /// Where a row lies in [`Arrays::shared_items`].
    #[inline]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        let start = self.starts[row] as usize;
        start..start + self.lengths[row] as usize
    }

    pub(crate) fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        let views = self.starts.iter().zip(self.lengths());
        views.map(|(&start, length)| start as usize..start as usize + length as usize)
    }

    pub(crate) fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// The starts and the lengths, as Arrow's `ListView` has them.
    pub(crate) fn view_buffers(&self) -> [ScalarBuffer<i32>; 2] {
        [&self.starts, &self.lengths].map(|buffer| buffer.inner().clone().into())
    }

    /// Unless the arrays are [trimmed](Arrays::trimmed), some of these may belong to no row.
    #[inline]
    pub(crate) fn shared_items(&self) -> &Column {
        &self.items
    }

    /// The same arrays without the items that belong to no row. Long arrays that are repeated stay shared.
    pub(crate) fn trimmed(&self) -> &Arrays {
        match &self.coverage {
            Coverage::Partial(trimmed) => trimmed.get_or_init(|| Box::new(self.trim())),
            _ => self,
        }
    }

    /// The same arrays, with no more items than their rows have between them. Unlike [`Arrays::trimmed`] it never writes
    /// out repeated items, which would double with each level of arrays that share theirs.
    pub(crate) fn measurable(&self) -> &Arrays {
        if self.items.len() <= self.item_count() {
            self
        } else {
            self.trimmed()
        }
    }

    /// Whether the arrays are short, or rise through the items and so cannot overlap.
    fn gains_little_by_sharing(&self) -> bool {
        let count = self.item_count();
        let are_short = count <= SHORT * self.len() && Limit::ITEMS.allows(count);
        are_short
            || self
                .ranges()
                .is_sorted_by(|row, next| row.end <= next.start)
    }

    fn trim(&self) -> Arrays {
        if self.gains_little_by_sharing() {
            return self.written_out();
        }
        let runs = Runs::covering(self.ranges());
        let items = match runs.only() {
            Some(run) => self.items.slice(run),
            None if runs.len() == self.item_count() => return self.written_out(),
            None => self
                .items
                .take(&runs.items().map(|item| item as u32).collect()),
        };
        Arrays {
            starts: self
                .ranges()
                .map(|range| runs.start_of(&range) as u32)
                .collect(),
            lengths: self.lengths.to_vec().into(),
            items: Arc::new(items),
            coverage: Coverage::Complete,
        }
    }

    /// Contiguous arrays, in which each row has items of its own.
    fn written_out(&self) -> Arrays {
        let offsets = offsets_of(self.lengths());
        let count = offsets[self.len()] as usize;
        let first = self.starts.first().copied().unwrap_or(0);
        let mut places = self.starts.iter().zip(&offsets);
        if places.all(|(&start, &offset)| start == first + offset) {
            let items = self.items.slice(first as usize..first as usize + count);
            return Arrays::from_offsets(offsets.into(), items);
        }
        // Each row writes a few items whatever its length, so that short arrays need no branch.
        let mut items = vec![0; count + SHORT];
        for (&first, bounds) in self.starts.iter().zip(offsets.windows(2)) {
            let start = bounds[0] as usize;
            let end = bounds[1] as usize;
            let few: [u32; SHORT] = std::array::from_fn(|index| first + index as u32);
            items[start..start + SHORT].copy_from_slice(&few);
            if end - start > SHORT {
                for (place, item) in items[start..end].iter_mut().zip(first..) {
                    *place = item;
                }
            }
        }
        items.truncate(count);
        Arrays::from_offsets(offsets.into(), self.items.take(&items.into()))
    }

    /// Replaces each item that belongs to a row. `map` sees no other, and gives as many as it gets.
    pub(crate) fn map_items(&self, map: impl FnOnce(&Column) -> Column) -> Column {
        let trimmed = self.trimmed();
        trimmed.with_items(map(&trimmed.items))
    }

    /// The same trimmed arrays with other items.
    fn with_items(&self, items: Column) -> Column {
        assert_eq!(
            items.len(),
            self.items.len(),
            "each item needs a replacement"
        );
        Arrays {
            items: Arc::new(items),
            ..self.clone()
        }
        .into()
    }

    /// The same trimmed arrays with those of `items` whose bit is set.
    pub(crate) fn with_some_items(&self, items: &Column, kept: &BooleanBuffer) -> Column {
        if kept.count_set_bits() == kept.len() {
            return self.with_items(items.clone());
        }
        let items = items.filter(kept);
        let rank = masks::ranks(kept);
        if let Coverage::Contiguous(offsets) = &self.coverage {
            let offsets = offsets.iter().map(|&offset| rank(offset as usize) as u32);
            return Arrays::column(offsets.collect::<Vec<_>>(), items);
        }
        let length = |range: Range<usize>| (rank(range.end) - rank(range.start)) as u32;
        Arrays {
            starts: self
                .ranges()
                .map(|range| rank(range.start) as u32)
                .collect(),
            lengths: self.ranges().map(length).collect(),
            items: Arc::new(items),
            coverage: Coverage::Complete,
        }
        .into()
    }
}

impl From<Arrays> for Column {
    fn from(arrays: Arrays) -> Column {
        Column::Array(Arc::new(arrays))
    }
}

/// Where each of those lengths starts, and where the last one ends.
fn offsets_of(lengths: impl Iterator<Item = u32>) -> Vec<u32> {
    let (known, _) = lengths.size_hint();
    let mut offsets = Vec::with_capacity(known + 1);
    offsets.push(0);
    let mut end = 0;
    offsets.extend(lengths.map(|length| {
        end += length as usize;
        end as u32
    }));
    Limit::ITEMS.enforce(end);
    offsets
}

#[cfg(test)]
mod tests;
