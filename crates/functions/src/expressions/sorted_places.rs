//! An index on a constant array or object, so that no row has to walk it to find a place in it.

use std::cmp::Ordering;

use crate::Prepared;

/// Up to this many entries, a walk is as quick.
const FEW_ENTRIES: usize = 16;

/// The places of the entries, in the order of the entries. Those of equal entries rise.
pub(super) struct SortedPlaces(Vec<usize>);

impl SortedPlaces {
    pub fn prepare<T>(entries: &[T], order: impl Fn(&T, &T) -> Ordering) -> Option<Prepared> {
        if entries.len() <= FEW_ENTRIES {
            return None;
        }
        let mut places = Vec::from_iter(0..entries.len());
        places.sort_by(|&left, &right| order(&entries[left], &entries[right]));
        Some(Box::new(SortedPlaces(places)))
    }

    /// The first place from `start` on that has the sought entry. `order` compares the entry at a place with that one.
    pub fn find(&self, start: usize, order: impl Fn(usize) -> Ordering) -> Option<usize> {
        let SortedPlaces(places) = self;
        let is_before = |&place: &usize| order(place).then(place.cmp(&start)).is_lt();
        let first = places.get(places.partition_point(is_before));
        first.copied().filter(|&place| order(place).is_eq())
    }
}
