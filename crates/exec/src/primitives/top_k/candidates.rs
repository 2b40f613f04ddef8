//! Rows that may be among the best of their groups, and the heap that selects from them.

use std::cmp::Ordering;
use std::sync::Arc;

use aggrow_column::{Column, KeyPrefixes, Rows, Threshold, cpu, slices};
use aggrow_value::Collation;

use crate::primitives::sort::{KeyColumn, SortKeys, sort_indices, take_compacted};

/// Up to this many winners, a heap of them beats partitioning all the candidates.
const MAX_HEAP: Threshold = Threshold::new(24, 3);

pub struct Candidates {
    pub keys: SortKeys,
    /// Of two rows with equal keys, the one with the lower position wins. With no keys, the position is the prefix.
    pub positions: Vec<u64>,
    pub groups: Vec<u32>,
    pub outputs: Column,
}

/// Refers to a candidate. It is small, and its key prefix settles most comparisons.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub prefix: u64,
    pub row: u32,
    pub group: u32,
}

/// Where the keys of candidates come from when they are moved.
#[derive(Clone, Default)]
pub enum KeySource {
    /// They are columns of their own, which are moved beside the outputs.
    #[default]
    Separate,
    /// They are fields of the outputs, where this function finds them again. Only the outputs are moved.
    InOutputs(Arc<dyn Fn(&Column) -> SortKeys + Send + Sync>),
}

impl KeySource {
    /// The keys of some outputs, if they are in them.
    pub fn keys_in(&self, outputs: &Column) -> Option<SortKeys> {
        match self {
            KeySource::InOutputs(find) if !outputs.is_empty() => Some(find(outputs)),
            _ => None,
        }
    }

    pub fn concat(&self, parts: impl IntoIterator<Item = Candidates>) -> Candidates {
        let parts = parts.into_iter().map(|part| self.drop_keys(part));
        self.restore_keys(Candidates::concat(parts.collect()))
    }

    pub fn take(&self, all: Candidates, rows: &Rows) -> Candidates {
        self.restore_keys(self.drop_keys(all).take(rows))
    }

    fn drop_keys(&self, mut candidates: Candidates) -> Candidates {
        if let KeySource::InOutputs(_) = self {
            candidates.keys = SortKeys::default();
        }
        candidates
    }

    fn restore_keys(&self, mut candidates: Candidates) -> Candidates {
        if let Some(keys) = self.keys_in(&candidates.outputs) {
            candidates.keys = keys;
        }
        candidates
    }
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn bytes(&self) -> usize {
        let positions_and_groups = (size_of::<u64>() + size_of::<u32>()) * self.len();
        self.keys.bytes() + self.outputs.bytes() + positions_and_groups
    }

    pub fn concat(parts: Vec<Candidates>) -> Candidates {
        let parts = parts
            .into_iter()
            .map(|part| (part.keys, part.positions, part.groups, part.outputs));
        let (keys, positions, groups, outputs): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = parts.collect();
        Candidates {
            positions: slices::join_owned(positions),
            keys: SortKeys::concat(keys),
            groups: slices::join_owned(groups),
            outputs: Column::concat(&outputs),
        }
    }

    /// Those rows, which rise, with no hold on the memory of the others.
    pub fn take(&self, rows: &Rows) -> Candidates {
        Candidates {
            keys: self.keys.take_compacted(rows),
            positions: rows.pick(&self.positions),
            groups: rows.pick(&self.groups),
            outputs: take_compacted(&self.outputs, rows),
        }
    }

    /// The keys, and the positions as one more.
    pub fn total_order(&self) -> SortKeys {
        let positions = cpu::map(&self.positions, |position| position as i64);
        let mut keys = self.keys.clone();
        keys.columns
            .push(KeyColumn::ascending(Column::Long(positions.into())));
        keys
    }

    /// Those rows, in the order of the input.
    pub fn by_position(&self, rows: Rows) -> Rows {
        let positions = cpu::map(&rows, |row| self.positions[row as usize] as i64);
        let keys = SortKeys::single(&Column::Long(positions.into()), false);
        sort_indices(&keys, Collation::SIMPLE).pick(&rows)
    }

    pub fn prefixes(&self, collation: &Collation) -> Vec<u64> {
        match self.keys.columns.first() {
            Some(key) => KeyPrefixes::default().of(&key.values, key.descending, collation),
            None => self.positions.clone(),
        }
    }

    /// The better of two entries is the lesser.
    #[inline(always)]
    pub fn compare(&self, a: &Entry, b: &Entry, collation: &Collation) -> Ordering {
        if a.prefix == b.prefix {
            self.compare_rows(a.row as usize, b.row as usize, collation)
        } else {
            a.prefix.cmp(&b.prefix)
        }
    }

    #[inline(never)]
    fn compare_rows(&self, a: usize, b: usize, collation: &Collation) -> Ordering {
        self.keys
            .compare(a, &self.keys, b, collation)
            .then_with(|| self.positions[a].cmp(&self.positions[b]))
    }

    /// Moves the best `n` entries to the front, and gives them. If there are that many, their worst is the first.
    #[inline]
    pub fn select<'a>(
        &self,
        entries: &'a mut [Entry],
        n: usize,
        collation: &Collation,
    ) -> &'a mut [Entry] {
        if entries.len() < n {
            return entries;
        }
        if n > MAX_HEAP.get() {
            entries.select_nth_unstable_by(n - 1, |a, b| self.compare(a, b, collation));
            entries.swap(0, n - 1);
            return &mut entries[..n];
        }
        let (heap, others) = entries.split_at_mut(n);
        for at in (0..n / 2).rev() {
            self.sift_down(heap, at, heap[at], collation);
        }
        for entry in others {
            if self.compare(entry, &heap[0], collation).is_lt() {
                self.sift_down(heap, 0, *entry, collation);
            }
        }
        heap
    }

    /// Puts `entry` in the hole at `at` of a heap whose worst entry is first.
    #[inline(always)]
    fn sift_down(&self, heap: &mut [Entry], mut at: usize, entry: Entry, collation: &Collation) {
        loop {
            let mut child = 2 * at + 1;
            if child + 1 < heap.len() {
                child += usize::from(
                    self.compare(&heap[child], &heap[child + 1], collation)
                        .is_lt(),
                );
            }
            if child >= heap.len() || self.compare(&heap[child], &entry, collation).is_lt() {
                break;
            }
            heap[at] = heap[child];
            at = child;
        }
        heap[at] = entry;
    }
}
