//! Rows that may be among the best of their groups, and the heap that selects from them.

use std::cmp::Ordering;
use std::sync::Arc;

use aggrow_column::{Column, KeyPrefixes, Rows, Threshold, cpu, slices};
use aggrow_value::Collation;

use super::arrange;
use super::keys::{Keys, keep};

/// Up to this many winners, a heap of them beats partitioning all the candidates.
const MAX_HEAP: Threshold = Threshold::new(24, 3);

pub struct Candidates {
    pub keys: Keys,
    /// Of two rows with equal keys, the one with the lower position wins. With no keys it is the prefix.
    pub positions: Vec<u64>,
    pub groups: Vec<u32>,
    pub outputs: Column,
}

/// Refers to a candidate. It is small, and its prefix settles most comparisons.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub prefix: u64,
    pub row: u32,
    pub group: u32,
}

type FindKeys = dyn Fn(&Column) -> Keys + Send + Sync;

/// Moves candidates. Where it can find their keys in their outputs, it moves only those.
#[derive(Clone, Default)]
pub struct Mover(pub Option<Arc<FindKeys>>);

impl Mover {
    /// The keys of some outputs, if it can find them.
    pub fn keys(&self, outputs: &Column) -> Option<Keys> {
        self.0
            .as_ref()
            .filter(|_| !outputs.is_empty())
            .map(|find| find(outputs))
    }

    pub fn concat(&self, parts: impl IntoIterator<Item = Candidates>) -> Candidates {
        self.with_keys(Candidates::concat(
            parts
                .into_iter()
                .map(|part| self.without_keys(part))
                .collect(),
        ))
    }

    pub fn keep(&self, all: Candidates, rows: &Rows) -> Candidates {
        self.with_keys(self.without_keys(all).keep(rows))
    }

    fn without_keys(&self, candidates: Candidates) -> Candidates {
        Candidates {
            keys: if self.0.is_some() {
                Keys::default()
            } else {
                candidates.keys
            },
            ..candidates
        }
    }

    fn with_keys(&self, candidates: Candidates) -> Candidates {
        Candidates {
            keys: self.keys(&candidates.outputs).unwrap_or(candidates.keys),
            ..candidates
        }
    }
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.outputs.bytes() + 12 * self.len()
    }

    pub fn concat(parts: Vec<Candidates>) -> Candidates {
        let parts = parts
            .into_iter()
            .map(|part| ((part.keys, part.positions), (part.groups, part.outputs)));
        let ((keys, positions), (groups, outputs)): ((Vec<_>, Vec<_>), (Vec<_>, Vec<_>)) =
            parts.unzip();
        Candidates {
            positions: slices::join_owned(positions),
            keys: Keys::concat(keys),
            groups: slices::join_owned(groups),
            outputs: Column::concat(&outputs),
        }
    }

    /// Those rows, which rise.
    pub fn keep(&self, rows: &Rows) -> Candidates {
        let (keys, outputs) = (self.keys.keep(rows), keep(&self.outputs, rows));
        Candidates {
            keys,
            positions: rows.pick(&self.positions),
            groups: rows.pick(&self.groups),
            outputs,
        }
    }

    /// The keys, and the positions as one more.
    pub fn total_order(&self) -> Keys {
        let positions = Column::Long(cpu::map(&self.positions, |position| position as i64).into());
        Keys(
            self.keys
                .0
                .iter()
                .cloned()
                .chain([(positions, false)])
                .collect(),
        )
    }

    /// Those rows, in the order of the input.
    pub fn by_position(&self, rows: Rows) -> Rows {
        let positions =
            Column::Long(cpu::map(&rows, |row| self.positions[row as usize] as i64).into());
        arrange(
            &Keys::single(&positions, false),
            rows.len(),
            0..rows.len(),
            Collation::SIMPLE,
        )
        .pick(&rows)
    }

    pub fn prefixes(&self, collation: &Collation) -> Vec<u64> {
        match self.keys.0.first() {
            Some((column, descending)) => KeyPrefixes::default().of(column, *descending, collation),
            None => self.positions.clone(),
        }
    }

    #[inline(always)]
    pub fn order(&self, a: &Entry, b: &Entry, collation: &Collation) -> Ordering {
        if a.prefix == b.prefix {
            self.order_of_rows(a.row as usize, b.row as usize, collation)
        } else {
            a.prefix.cmp(&b.prefix)
        }
    }

    #[inline(never)]
    fn order_of_rows(&self, a: usize, b: usize, collation: &Collation) -> Ordering {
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
            entries.select_nth_unstable_by(n - 1, |a, b| self.order(a, b, collation));
            entries.swap(0, n - 1);
            return &mut entries[..n];
        }
        let (heap, others) = entries.split_at_mut(n);
        (0..n / 2)
            .rev()
            .for_each(|at| self.sift_down(heap, at, heap[at], collation));
        for entry in others {
            if self.order(entry, &heap[0], collation).is_lt() {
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
                    self.order(&heap[child], &heap[child + 1], collation)
                        .is_lt(),
                );
            }
            if child >= heap.len() || self.order(&heap[child], &entry, collation).is_lt() {
                return heap[at] = entry;
            }
            heap[at] = heap[child];
            at = child;
        }
    }
}
