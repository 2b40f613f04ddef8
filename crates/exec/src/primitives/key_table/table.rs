//! The hash table of `$group` and `$lookup`, for keys of one or more parts.
//!
//! Each part is numbered on its own, with its own fast path, and then the pairs of numbers are:
//!
//! ```text
//! {state: "NY", year: 2020}   ->   state 3, year 0   ->   pair (3, 0)   ->   key 7
//! ```

use std::ops::Range;

use aggrow_column::{Column, cpu};
use aggrow_value::Collation;

use super::interner::Interner;
use super::slots::UNSEEN;

pub struct KeyTable {
    parts: Vec<Interner>,
    /// For each part but the first, the pairs of its ids with those of all parts before it.
    pairs: Vec<Interner>,
}

pub struct Interned {
    /// The id of each row's key.
    pub ids: Vec<u32>,
    /// For each new id, in order, the first row that has it.
    pub first_rows: Vec<u32>,
}

impl Interned {
    pub(super) fn new(ids: Vec<u32>, new: Range<usize>) -> Interned {
        // One more slot takes the rows of known keys, which spares the loop a branch.
        let mut first_rows = vec![0; new.len() + 1];
        if !new.is_empty() {
            for (row, &id) in ids.iter().enumerate().rev() {
                first_rows[(id as usize).wrapping_sub(new.start).min(new.len())] = row as u32;
            }
        }
        first_rows.pop();
        Interned { ids, first_rows }
    }
}

/// Two ids as one integer, which is small if they are.
#[inline]
fn pair(first: u32, second: u32) -> i64 {
    let first = i64::from(first);
    let second = i64::from(second);
    if (first < 1 << 10) & (second < 1 << 8) {
        first << 8 | second
    } else {
        (first << 32 | second) ^ i64::MIN
    }
}

impl KeyTable {
    pub const ABSENT: u32 = UNSEEN;

    pub fn new(parts: usize) -> KeyTable {
        KeyTable::with_sparse_bytes(parts, usize::MAX)
    }

    /// A table that spends at most those bytes on indexing sparse integers directly, as each of many threads' must.
    pub fn with_sparse_bytes(parts: usize, bytes: usize) -> KeyTable {
        let interners = |count| (0..count).map(|_| Interner::new(bytes / parts)).collect();
        KeyTable {
            parts: interners(parts),
            pairs: interners(parts - 1),
        }
    }

    pub fn len(&self) -> usize {
        self.pairs.last().unwrap_or(&self.parts[0]).len()
    }

    /// The memory that it has, and will need to grow.
    pub fn bytes(&self) -> usize {
        self.parts
            .iter()
            .chain(&self.pairs)
            .map(Interner::bytes)
            .sum()
    }

    /// The size of its hash tables, which small integers do without.
    pub fn hashed_bytes(&self) -> usize {
        self.parts
            .iter()
            .chain(&self.pairs)
            .map(Interner::hashed_bytes)
            .sum()
    }

    /// The id of each row's key, or [`KeyTable::ABSENT`].
    pub fn find(&self, columns: &[Column], collation: &Collation) -> Vec<u32> {
        let mut ids = self.parts[0].find(&columns[0], collation);
        for (index, pairs) in (1..).zip(&self.pairs) {
            let next_ids = self.parts[index].find(&columns[index], collation);
            ids = pairs.find_integers(&cpu::zip(&ids, &next_ids, pair));
        }
        ids
    }

    /// Numbers the rows' keys. Those that are new get the next ids.
    pub fn intern(&mut self, columns: &[Column], collation: &Collation) -> Interned {
        let known = self.len();
        let ids = self.ids(columns, collation);
        Interned::new(ids, known..self.len())
    }

    pub(super) fn ids(&mut self, columns: &[Column], collation: &Collation) -> Vec<u32> {
        let mut ids = self.parts[0].intern(&columns[0], collation);
        for (index, pairs) in (1..).zip(&mut self.pairs) {
            let next_ids = self.parts[index].intern(&columns[index], collation);
            ids = pairs.intern_integers(&cpu::zip(&ids, &next_ids, pair));
        }
        ids
    }

    pub(super) fn parts(&self) -> &[Interner] {
        &self.parts
    }
}
