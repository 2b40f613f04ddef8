//! A collection's `_id`s in their order, each with the row id of its document.
//!
//! ```text
//! keys     | key of 2 | key of 5 | key of "a" |      sort keys under the simple collation, end to end
//! ends            8         16          19
//! row ids       410          0         205
//! ```

use std::cmp::Ordering;
use std::ops::Range;

use aggrow_value::{Collation, Value, sort_key};
use rayon::prelude::*;

use crate::Column;

/// Keys with their row ids, in any order.
#[derive(Default)]
pub struct IdEntries {
    keys: Vec<u8>,
    ends: Vec<u32>,
    row_ids: Vec<u64>,
}

impl IdEntries {
    /// `None` if some `_id` is one that MongoDB would not store, and that compares in its own way. A missing one is null.
    pub fn of(ids: &Column, row_ids: &[i64]) -> Option<IdEntries> {
        let mut entries = IdEntries {
            row_ids: row_ids.iter().map(|&id| id as u64).collect(),
            ..IdEntries::default()
        };
        let pushed = ids.try_for_each(|id, _| {
            if matches!(id, Value::Array(_) | Value::Undefined) {
                return Err(());
            }
            sort_key::write(id.or_null(), Collation::SIMPLE, &mut entries.keys);
            entries
                .ends
                .push(entries.keys.len().try_into().map_err(drop)?);
            Ok(())
        });
        pushed.ok().map(|()| entries)
    }

    pub fn bytes(&self) -> usize {
        self.keys.len() + size_of_val(&self.ends[..]) + size_of_val(&self.row_ids[..])
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    fn key(&self, at: usize) -> &[u8] {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.keys[start as usize..self.ends[at] as usize]
    }

    /// `None` if the keys are too many for their offsets.
    fn with_room_for<'a>(parts: impl Iterator<Item = &'a IdEntries> + Clone) -> Option<IdEntries> {
        let len = parts.clone().map(IdEntries::len).sum();
        let key_bytes: usize = parts.map(|part| part.keys.len()).sum();
        u32::try_from(key_bytes).ok()?;
        Some(IdEntries {
            keys: Vec::with_capacity(key_bytes),
            ends: Vec::with_capacity(len),
            row_ids: Vec::with_capacity(len),
        })
    }

    fn push(&mut self, from: &IdEntries, at: usize) {
        self.keys.extend_from_slice(from.key(at));
        self.ends.push(self.keys.len() as u32);
        self.row_ids.push(from.row_ids[at]);
    }
}

pub struct IdIndex {
    entries: IdEntries,
    is_in_input_order: bool,
    has_ties: bool,
}

impl IdIndex {
    /// The parts are in the order of the input. It takes up to three times their memory meanwhile.
    pub fn new(parts: Vec<IdEntries>) -> Option<IdIndex> {
        let mut entries = IdEntries::with_room_for(parts.iter())?;
        for part in parts {
            (0..part.len()).for_each(|at| entries.push(&part, at));
        }
        let is_in_input_order = (0..entries.len()).is_sorted_by_key(|at| entries.key(at));
        if !is_in_input_order {
            let prefixed = |at| (sort_key::prefix(entries.key(at)), at as u32);
            let mut order: Vec<(u64, u32)> = (0..entries.len()).map(prefixed).collect();
            order.par_sort_unstable_by(|&(a_prefix, a), &(b_prefix, b)| {
                let by_key = || entries.key(a as usize).cmp(entries.key(b as usize));
                a_prefix.cmp(&b_prefix).then_with(by_key)
            });
            let mut sorted = IdEntries::with_room_for([&entries].into_iter())?;
            for (_, at) in order {
                sorted.push(&entries, at as usize);
            }
            entries = sorted;
        }
        Some(IdIndex {
            has_ties: (1..entries.len()).any(|at| entries.key(at - 1) == entries.key(at)),
            is_in_input_order,
            entries,
        })
    }

    pub fn bytes(&self) -> usize {
        self.entries.bytes()
    }

    /// In the order of the `_id`s.
    pub fn row_ids(&self) -> &[u64] {
        &self.entries.row_ids
    }

    /// Whether the row ids rise too.
    pub fn is_in_input_order(&self) -> bool {
        self.is_in_input_order
    }

    /// Whether two documents have one `_id`, or none.
    pub fn has_ties(&self) -> bool {
        self.has_ties
    }

    /// The first place whose key is not one of those that `is_before` accepts.
    fn partition_point(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let mut places = 0..self.entries.len();
        while !places.is_empty() {
            let middle = places.start.midpoint(places.end);
            match is_before(self.entries.key(middle)) {
                true => places.start = middle + 1,
                false => places.end = middle,
            }
        }
        places.start
    }

    /// The places of the `_id`s that have the operand's type, and compare with it in a way that `accepts` allows. As in
    /// a query, NaN is less than no number.
    pub fn range(&self, operand: Value<'_>, accepts: impl Fn(Ordering) -> bool) -> Range<usize> {
        let key_of = |value| {
            let mut key = Vec::new();
            sort_key::write(value, Collation::SIMPLE, &mut key);
            key
        };
        let own = key_of(operand);
        let rank = own[0];
        let least = match operand.is_number() {
            true => key_of(Value::Double(f64::NEG_INFINITY)),
            false => vec![rank],
        };
        let first_equal = || self.partition_point(|key| key < &own[..]);
        let first_greater = || self.partition_point(|key| key <= &own[..]);
        let start = match (accepts(Ordering::Less), accepts(Ordering::Equal)) {
            (true, _) => self.partition_point(|key| key < &least[..]),
            (false, true) => first_equal(),
            (false, false) => first_greater(),
        };
        let end = match (accepts(Ordering::Greater), accepts(Ordering::Equal)) {
            (true, _) => self.partition_point(|key| key[0] <= rank),
            (false, true) => first_greater(),
            (false, false) => first_equal(),
        };
        start..end
    }
}
