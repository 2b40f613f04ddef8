//! The hash table of a join: built once, then read by all threads.

use std::ops::Range;

use aggrow_column::{Column, Kind, Rows, Threshold};
use aggrow_value::{Code, Collation, Result, ensure};

use super::keys::Keys;
use crate::buckets::Buckets;
use crate::group::KeyTable;

/// The keys that are entered at a time, so that the working memory stays in the cache.
const PIECE: Threshold = Threshold::new(1 << 13, 8);

pub struct Index {
    table: KeyTable,
    /// For each key, its rows, rising. A row that has a key twice is there twice. `None` if each key has one row, whose
    /// number is its own, as with `_id`.
    filed: Option<Buckets<u32>>,
}

impl Index {
    pub fn new(keys: &Keys, collation: &Collation) -> Index {
        let (mut table, len) = (KeyTable::new(keys.parts.len()), keys.rows.len());
        let mut ids = Vec::with_capacity(len);
        for start in (0..len).step_by(PIECE.get()) {
            let piece: Vec<Column> = keys
                .parts
                .iter()
                .map(|part| part.slice(start..len.min(start + PIECE.get())))
                .collect();
            ids.extend(table.intern(&piece, collation).0);
        }
        let is_unique = keys.is_single(ids.len()) && ids[..] == keys.rows[..];
        let entries = || {
            ids.iter()
                .zip(keys.rows.iter())
                .map(|(&id, &row)| (id as usize, row))
        };
        Index {
            filed: (!is_unique).then(|| Buckets::new(table.len(), entries)),
            table,
        }
    }

    /// For each of `len` rows, its match or [`KeyTable::ABSENT`]; if none can have more than one.
    pub fn find_only(&self, keys: &Keys, len: usize, collation: &Collation) -> Option<Vec<u32>> {
        (self.filed.is_none() && keys.is_single(len))
            .then(|| self.table.find(&keys.parts, collation))
    }

    /// For each of `len` rows, the numbers of those of its keys that the index has.
    pub fn find(&self, keys: &Keys, len: usize, collation: &Collation) -> Buckets<u32> {
        let ids = self.table.find(&keys.parts, collation);
        let found = || {
            keys.rows
                .iter()
                .zip(&ids)
                .filter(|&(_, &id)| id != KeyTable::ABSENT)
        };
        Buckets::new(len, || found().map(|(&row, &id)| (row as usize, id)))
    }

    /// Where the rows of each key are. The loads do not wait for each other, so their cache misses overlap.
    pub fn runs(&self, keys: &[u32]) -> Vec<Range<u32>> {
        let start = |key: u32| {
            self.filed
                .as_ref()
                .map_or(key, |filed| filed.offsets[key as usize])
        };
        keys.iter().map(|&key| start(key)..start(key + 1)).collect()
    }

    /// The rows at places that lie in runs.
    pub fn rows_at(&self, places: &Rows) -> Vec<u32> {
        self.filed
            .as_ref()
            .map_or_else(|| places.to_vec(), |filed| places.pick(&filed.items))
    }

    #[inline]
    pub fn rows<'a>(&'a self, key: &'a u32) -> &'a [u32] {
        self.filed
            .as_ref()
            .map_or(std::slice::from_ref(key), |filed| filed.get(*key as usize))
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
