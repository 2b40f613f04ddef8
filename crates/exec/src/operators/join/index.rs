//! The hash table of a join: built once, then read by all threads.

use std::ops::Range;

use aggrow_column::{Column, Kind, Rows, Threshold};
use aggrow_value::{Code, Collation, Result, ensure};

use super::keys::JoinKeys;
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::KeyTable;
use crate::runtime::context::TaskContext;

/// The keys that are entered at a time, so that the working memory stays in the cache.
const BUILD_ROWS: Threshold = Threshold::new(1 << 13, 8);

/// What each pair of a key and a row takes at most while an index is built and weighed.
const ENTRY_BYTES: usize = 28;

pub struct JoinIndex {
    table: KeyTable,
    /// For each key, its rows, rising. `None` if each key has one row, whose number is its own, as with `_id`.
    rows_by_key: Option<Buckets<u32>>,
    /// The key that every search finds, if some rows go with all others.
    wildcard: Option<u32>,
}

/// Only an index that serves many batches is worth a large array for a few sparse integers.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    Long,
    Short,
}

/// Takes the keys of one batch after another, so that its owner can stop when it grows too large.
pub struct IndexBuilder {
    table: KeyTable,
    /// The entries: the number of each one's key, and its row.
    ids: Vec<u32>,
    rows: Vec<u32>,
    /// For each key, the last row that had it. It is kept only for rows with several keys.
    last_rows: Vec<u32>,
    wildcard_rows: Vec<u32>,
    row_count: u32,
}

impl IndexBuilder {
    pub fn new(key_parts: usize, lifetime: Lifetime, context: &TaskContext) -> IndexBuilder {
        let sparse_bytes = match lifetime {
            Lifetime::Long => context.memory().batch_bytes(),
            Lifetime::Short => 0,
        };
        IndexBuilder {
            table: KeyTable::with_sparse_bytes(key_parts, sparse_bytes),
            ids: Vec::new(),
            rows: Vec::new(),
            last_rows: Vec::new(),
            wildcard_rows: Vec::new(),
            row_count: 0,
        }
    }

    /// Adds `len` rows. The `wildcards` among them go with whatever is sought.
    pub fn push(&mut self, keys: &JoinKeys, wildcards: &[u32], len: usize, collation: &Collation) {
        let first_row = self.row_count;
        let is_single = keys.is_single(len);
        for start in (0..keys.rows.len()).step_by(BUILD_ROWS.get()) {
            let range = start..keys.rows.len().min(start + BUILD_ROWS.get());
            let parts = Vec::from_iter(keys.parts.iter().map(|part| part.slice(range.clone())));
            let ids = self.table.intern(&parts, collation).ids;
            let rows = keys.rows[range].iter().map(|row| first_row + row);
            if is_single {
                self.ids.extend(ids);
                self.rows.extend(rows);
                continue;
            }
            self.last_rows.resize(self.table.len(), u32::MAX);
            for (id, row) in ids.into_iter().zip(rows) {
                if std::mem::replace(&mut self.last_rows[id as usize], row) != row {
                    self.ids.push(id);
                    self.rows.push(row);
                }
            }
        }
        let wildcards = wildcards.iter().map(|row| first_row + row);
        self.wildcard_rows.extend(wildcards);
        self.row_count += len as u32;
    }

    /// The most that it takes until it is finished.
    pub fn peak_bytes(&self) -> usize {
        self.table.bytes() + ENTRY_BYTES * (self.ids.len() + self.wildcard_rows.len())
    }

    pub fn finish(mut self) -> JoinIndex {
        let key_count = self.table.len();
        let wildcard = (!self.wildcard_rows.is_empty()).then_some(key_count as u32);
        self.rows.append(&mut self.wildcard_rows);
        self.ids.resize(self.rows.len(), key_count as u32);
        let is_unique = wildcard.is_none() && self.ids.len() == key_count && self.ids == self.rows;
        let entries = || {
            let entries = self.ids.iter().zip(&self.rows);
            entries.map(|(&id, &row)| (id as usize, row))
        };
        JoinIndex {
            rows_by_key: (!is_unique).then(|| Buckets::scatter(key_count + 1, entries)),
            table: self.table,
            wildcard,
        }
    }
}

impl JoinIndex {
    pub fn bytes(&self) -> usize {
        let numbers = |rows: &Buckets<u32>| rows.offsets.len() + rows.items.len();
        self.table.bytes() + size_of::<u32>() * self.rows_by_key.as_ref().map_or(0, numbers)
    }

    /// How many pairs of a key and a row it has. Runs are ranges of these places.
    pub fn place_count(&self) -> usize {
        let rows_by_key = self.rows_by_key.as_ref();
        rows_by_key.map_or(self.table.len(), |rows| rows.items.len())
    }

    #[inline]
    pub fn row_at(&self, place: u32) -> u32 {
        let rows_by_key = self.rows_by_key.as_ref();
        rows_by_key.map_or(place, |rows| rows.items[place as usize])
    }

    /// For each of `len` rows, its match or [`KeyTable::ABSENT`]; if none can have more than one.
    pub fn find_unique(
        &self,
        keys: &JoinKeys,
        len: usize,
        collation: &Collation,
    ) -> Option<Vec<u32>> {
        (self.rows_by_key.is_none() && keys.is_single(len))
            .then(|| self.table.find(&keys.parts, collation))
    }

    /// For each of `len` rows, the numbers of those of its keys that the index has, each once.
    pub fn find(&self, keys: &JoinKeys, len: usize, collation: &Collation) -> Buckets<u32> {
        let ids = self.table.find(&keys.parts, collation);
        let found = || {
            keys.rows
                .iter()
                .zip(&ids)
                .filter(|&(_, &id)| id != KeyTable::ABSENT)
                .map(|(&row, &id)| (row as usize, id))
        };
        if keys.is_single(len) && self.wildcard.is_none() {
            return Buckets::scatter(len, found);
        }
        let mut distinct = Vec::from_iter(found());
        for own in distinct.chunk_by_mut(|(row, _), (next, _)| row == next) {
            own.sort_unstable();
        }
        distinct.dedup();
        if let Some(wildcard) = self.wildcard {
            distinct.extend((0..len).map(|row| (row, wildcard)));
        }
        Buckets::scatter(len, || distinct.iter().copied())
    }

    /// Where the rows of each key are. The loads do not wait for each other, so their cache misses overlap.
    pub fn runs(&self, keys: &[u32]) -> Vec<Range<u32>> {
        let start = |key: u32| {
            self.rows_by_key
                .as_ref()
                .map_or(key, |rows_by_key| rows_by_key.offsets[key as usize])
        };
        keys.iter().map(|&key| start(key)..start(key + 1)).collect()
    }

    /// The rows at places that lie in runs.
    pub fn rows_at(&self, places: &Rows) -> Vec<u32> {
        self.rows_by_key.as_ref().map_or_else(
            || places.to_vec(),
            |rows_by_key| places.pick(&rows_by_key.items),
        )
    }

    #[inline]
    pub fn rows<'a>(&'a self, key: &'a u32) -> &'a [u32] {
        self.rows_by_key
            .as_ref()
            .map_or(std::slice::from_ref(key), |rows_by_key| {
                rows_by_key.get(*key as usize)
            })
    }
}

/// Checks the values that a join looks for, as a query would.
pub fn check_sought(values: &Column) -> Result<()> {
    let has_undefined = values
        .part(Kind::Other)
        .is_some_and(|others| others.nullish().count_set_bits() > 0);
    ensure!(
        !has_undefined,
        Code::BAD_VALUE,
        "a join cannot look for undefined"
    );
    Ok(())
}
