//! `$addToSet` and `$setUnion` over a window. The values of a chunk are ordered once, and a window is a set of their ranks.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use aggrow_column::Column;
use aggrow_value::Collation;

use super::cursor::{Follower, Lists};
use crate::primitives::sort::{Ranking, SortKeys};

/// Its arrays are sorted.
pub struct DistinctValues {
    order: Ranking,
    places: Vec<u32>,
    /// By the rank of the value.
    window: BTreeMap<u32, EqualRows>,
    is_changed: bool,
    lists: Lists,
}

/// The rows of a window that have one value. Their places are consecutive, and they leave in that order.
struct EqualRows {
    first_place: u32,
    count: u32,
}

impl DistinctValues {
    pub fn new(values: &Column, collation: &Collation) -> DistinctValues {
        let order = Ranking::new(&SortKeys::single(values, false), collation);
        DistinctValues {
            places: order.places(),
            order,
            window: BTreeMap::new(),
            is_changed: false,
            lists: Lists::new(values),
        }
    }

    fn rank(&self, row: usize) -> u32 {
        self.order.dense_ranks[self.places[row] as usize]
    }
}

impl Follower for DistinctValues {
    fn enter(&mut self, row: usize) {
        let none = EqualRows {
            first_place: self.places[row],
            count: 0,
        };
        let equal = self.window.entry(self.rank(row)).or_insert(none);
        self.is_changed |= equal.count == 0;
        equal.count += 1;
    }

    fn leave(&mut self, row: usize) {
        // Even a value that stays may now be another row's, of another type.
        self.is_changed = true;
        if let Entry::Occupied(mut entry) = self.window.entry(self.rank(row)) {
            let equal = entry.get_mut();
            equal.first_place += 1;
            equal.count -= 1;
            if equal.count == 0 {
                entry.remove();
            }
        }
    }

    fn is_changed(&self) -> bool {
        self.is_changed
    }

    fn write(&mut self) -> usize {
        self.is_changed = false;
        let first_row = |equal: &EqualRows| self.order.rows[equal.first_place as usize];
        self.lists.push(self.window.values().map(first_row))
    }

    fn take(&mut self) -> Column {
        self.lists.take()
    }
}
