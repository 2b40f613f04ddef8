//! Work on arrays that leaves their items shared, and so costs the same however often the rows repeat them.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;

use super::Arrays;
use crate::{Column, Kind, masks};

impl Arrays {
    /// The most that [`Arrays::contiguous`] allocates beyond what the arrays hold.
    pub fn contiguous_bytes(&self) -> usize {
        if self.is_contiguous() || self.len() <= 1 {
            return 0;
        }
        let item_bytes = size_of::<u32>() + self.items.cell_bytes();
        self.item_count().saturating_mul(item_bytes)
    }

    /// The only item of each row, if each has just one.
    pub fn only_items(&self) -> Option<Column> {
        let are_single = self.lengths().fold(true, |all, length| all & (length == 1));
        match self.is_contiguous() {
            _ if !are_single => None,
            true => Some(Column::clone(&self.items)),
            false => Some(self.items.take(&self.starts.to_vec().into())),
        }
    }

    /// For each row, whether any of its items passes. `test` sees only items that belong to a row.
    pub fn any_item<E>(
        &self,
        test: impl FnOnce(&Column) -> Result<BooleanBuffer, E>,
    ) -> Result<BooleanBuffer, E> {
        let trimmed = self.trimmed();
        let rank = masks::ranks(&test(&trimmed.items)?);
        Ok(BooleanBuffer::collect_bool(self.len(), |row| {
            let items = trimmed.range(row);
            rank(items.start) < rank(items.end)
        }))
    }

    /// Replaces each item that belongs to a row, and drops those that become missing.
    pub fn filter_map_items<E>(
        &self,
        map: impl FnOnce(&Column) -> Result<Column, E>,
    ) -> Result<Column, E> {
        let trimmed = self.trimmed();
        let items = map(&trimmed.items)?;
        let are_present = items.mask_kinds(|kind| kind != Kind::Missing);
        Ok(trimmed.with_some_items(&items, &are_present))
    }

    /// For each row, the items with those indexes, which must be within it.
    pub fn narrowed(&self, indexes: impl Iterator<Item = Range<u32>>) -> Column {
        let view = |(row, indexes): (usize, Range<u32>)| {
            assert!(indexes.end <= self.lengths[row], "the array is too short");
            (self.starts[row] + indexes.start, indexes.len() as u32)
        };
        let (starts, lengths): (Vec<u32>, Vec<u32>) = indexes.enumerate().map(view).unzip();
        assert_eq!(starts.len(), self.len(), "each row needs its indexes");
        Arrays::partial(starts.into(), lengths.into(), self.items.clone()).into()
    }
}
