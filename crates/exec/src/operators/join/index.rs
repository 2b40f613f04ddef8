//! The hash table of a join: built once, then read by all threads.

use std::ops::Range;

use aggrow_column::{Column, Kind, Rows, Threshold};
use aggrow_value::{Code, Collation, Result, ensure};

use super::keys::JoinKeys;
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::KeyTable;

/// The keys that are entered at a time, so that the working memory stays in the cache.
const BUILD_ROWS: Threshold = Threshold::new(1 << 13, 8);

pub struct JoinIndex {
    table: KeyTable,
    /// For each key, its rows, rising. A row that has a key twice is there twice. `None` if each key has one row, whose
    /// number is its own, as with `_id`.
    rows_by_key: Option<Buckets<u32>>,
}

impl JoinIndex {
    pub fn new(keys: &JoinKeys, collation: &Collation) -> JoinIndex {
        let mut table = KeyTable::new(keys.parts.len());
        let len = keys.rows.len();
        let mut ids = Vec::with_capacity(len);
        for start in (0..len).step_by(BUILD_ROWS.get()) {
            let parts: Vec<Column> = keys
                .parts
                .iter()
                .map(|part| part.slice(start..len.min(start + BUILD_ROWS.get())))
                .collect();
            ids.extend(table.intern(&parts, collation).ids);
        }
        let is_unique = keys.is_single(ids.len()) && ids[..] == keys.rows[..];
        let entries = || {
            ids.iter()
                .zip(keys.rows.iter())
                .map(|(&id, &row)| (id as usize, row))
        };
        JoinIndex {
            rows_by_key: (!is_unique).then(|| Buckets::scatter(table.len(), entries)),
            table,
        }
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

    /// For each of `len` rows, the numbers of those of its keys that the index has.
    pub fn find(&self, keys: &JoinKeys, len: usize, collation: &Collation) -> Buckets<u32> {
        let ids = self.table.find(&keys.parts, collation);
        let found = || {
            keys.rows
                .iter()
                .zip(&ids)
                .filter(|&(_, &id)| id != KeyTable::ABSENT)
        };
        Buckets::scatter(len, || found().map(|(&row, &id)| (row as usize, id)))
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
