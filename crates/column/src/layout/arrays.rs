//! A column of arrays: Arrow's list layout, over items of any kinds.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, ScalarBuffer};

use crate::{Column, Rows};

const SHORT: usize = 8;

/// `offsets` runs from 0 to the number of items, so every item belongs to a row. No item is missing.
#[derive(Debug)]
pub struct Arrays {
    pub offsets: ScalarBuffer<u32>,
    pub items: Column,
}

impl Arrays {
    pub fn column(offsets: impl Into<ScalarBuffer<u32>>, items: Column) -> Column {
        let offsets = offsets.into();
        debug_assert!(offsets[0] == 0 && offsets[offsets.len() - 1] as usize == items.len());
        Column::Array(Arc::new(Arrays { offsets, items }))
    }

    /// Arrays of those lengths.
    pub fn with_lengths(lengths: impl Iterator<Item = u32>, items: Column) -> Column {
        let mut offsets = Vec::with_capacity(lengths.size_hint().0 + 1);
        offsets.push(0);
        offsets.extend(lengths.scan(0, |end, length| {
            *end += length;
            Some(*end)
        }));
        Arrays::column(offsets, items)
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = u32> {
        self.offsets.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The row of each item.
    pub fn parents(&self) -> Rows {
        // Marks where each row starts and sums the marks, which has no branch on the lengths.
        let mut parents = vec![0; self.items.len() + 1];
        self.offsets[1..]
            .iter()
            .for_each(|&start| parents[start as usize] += 1);
        parents.pop();
        parents.iter_mut().fold(0, |row, mark| {
            *mark += row;
            *mark
        });
        parents.into()
    }

    /// The index of each item in its array.
    pub fn indexes(&self) -> impl Iterator<Item = u32> {
        self.lengths().flat_map(|length| 0..length)
    }

    /// The same arrays with other items.
    pub fn with_items(&self, items: Column) -> Column {
        Arrays::column(self.offsets.clone(), items)
    }

    /// The same arrays with those of `items` whose bit is set.
    pub fn with_some_items(&self, items: &Column, kept: &BooleanBuffer) -> Column {
        if kept.count_set_bits() == kept.len() {
            return self.with_items(items.clone());
        }
        let lengths = (0..self.len())
            .map(|row| self.range(row).filter(|&item| kept.value(item)).count() as u32);
        Arrays::with_lengths(lengths, items.filter(kept))
    }

    /// For each row, whether any of its items has its bit set.
    pub fn any(&self, items: &BooleanBuffer) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.len(), |row| {
            self.range(row).any(|item| items.value(item))
        })
    }

    pub(crate) fn take(&self, rows: &Rows) -> Column {
        let (own, mut total) = (&self.offsets[..], 0);
        let mut offsets = Vec::with_capacity(rows.len() + 1);
        offsets.push(0);
        offsets.extend(
            rows.iter()
                .map(|&row| (total += own[row as usize + 1] - own[row as usize], total).1),
        );
        // Each row writes a few items whatever its length, so that short arrays need no branch.
        let mut items = vec![0; total as usize + SHORT];
        for (&row, ends) in rows.iter().zip(offsets.windows(2)) {
            let (first, start, end) = (own[row as usize], ends[0] as usize, ends[1] as usize);
            items[start..start + SHORT].copy_from_slice(&std::array::from_fn::<_, SHORT, _>(
                |index| first + index as u32,
            ));
            if end - start > SHORT {
                items[start..end]
                    .iter_mut()
                    .zip(first..)
                    .for_each(|(place, item)| *place = item);
            }
        }
        items.truncate(total as usize);
        Arrays::column(offsets, self.items.take(&items.into()))
    }
}
