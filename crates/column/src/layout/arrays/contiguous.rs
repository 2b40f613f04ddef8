//! `$map`, `$unwind` and a query on an array's items run once on a column of all the items. For that, each item must
//! belong to exactly one row, as in Arrow's `List`.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, ScalarBuffer};

use super::Arrays;
use crate::{Column, Rows};

/// What [`Arrays::contiguous`] gives. `offsets` rises from 0 to the number of items.
#[derive(Clone, Debug)]
pub struct ContiguousArrays {
    pub offsets: ScalarBuffer<u32>,
    pub items: Column,
    views: Arrays,
}

impl ContiguousArrays {
    pub(super) fn new(offsets: ScalarBuffer<u32>, views: Arrays) -> ContiguousArrays {
        let items = views.shared_items().clone();
        ContiguousArrays {
            offsets,
            items,
            views,
        }
    }

    pub fn len(&self) -> usize {
        self.views.len()
    }

    pub fn is_empty(&self) -> bool {
        self.views.is_empty()
    }

    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    pub fn lengths(&self) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.views.lengths()
    }

    /// The row of each item.
    pub fn parents(&self) -> Rows {
        // Marks where each row starts and sums the marks, which has no branch on the lengths.
        let mut parents = vec![0; self.items.len() + 1];
        for &start in &self.offsets[1..] {
            parents[start as usize] += 1;
        }
        parents.pop();
        let mut row = 0;
        for mark in &mut parents {
            row += *mark;
            *mark = row;
        }
        parents.into()
    }

    /// The index of each item in its array.
    pub fn indexes(&self) -> impl Iterator<Item = u32> {
        self.lengths().flat_map(|length| 0..length)
    }

    /// The same arrays with other items.
    pub fn with_items(&self, items: Column) -> Column {
        self.views.with_items(items)
    }

    /// The same arrays with those of `items` whose bit is set.
    pub fn with_some_items(&self, items: &Column, kept: &BooleanBuffer) -> Column {
        self.views.with_some_items(items, kept)
    }
}
