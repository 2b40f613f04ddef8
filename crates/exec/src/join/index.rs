//! The hash table of a join: built once, then read by all threads.

use std::ops::Range;

use aggrow_column::{Column, Kind, Rows};
use aggrow_value::{Code, Collation, Result, ensure};

use super::keys::Keys;
use crate::buckets::Buckets;
use crate::group::KeyTable;

pub struct Index {
    table: KeyTable,
    /// For each key, its rows, rising. A row that has a key twice is there twice.
    filed: Buckets<u32>,
    /// Whether each key has one row, whose number is its own, as with `_id`.
    is_unique: bool,
}

impl Index {
    pub fn new(keys: &Keys, collation: &Collation) -> Index {
        let mut table = KeyTable::new(keys.parts.len());
        let (ids, _) = table.intern(&keys.parts, collation);
        let is_unique = keys.is_single(ids.len()) && ids[..] == keys.rows[..];
        let filed = match is_unique {
            true => Buckets { offsets: (0..=ids.len() as u32).collect(), items: ids },
            false => {
                Buckets::new(table.len(), || ids.iter().zip(keys.rows.iter()).map(|(&id, &row)| (id as usize, row)))
            }
        };
        Index { table, filed, is_unique }
    }

    /// For each of `len` rows, its match or [`KeyTable::ABSENT`]; if none can have more than one.
    pub fn find_only(&self, keys: &Keys, len: usize, collation: &Collation) -> Option<Vec<u32>> {
        (self.is_unique && keys.is_single(len)).then(|| self.table.find(&keys.parts, collation))
    }

    /// For each of `len` rows, the numbers of those of its keys that the index has.
    pub fn find(&self, keys: &Keys, len: usize, collation: &Collation) -> Buckets<u32> {
        let ids = self.table.find(&keys.parts, collation);
        let found = || keys.rows.iter().zip(&ids).filter(|&(_, &id)| id != KeyTable::ABSENT);
        Buckets::new(len, || found().map(|(&row, &id)| (row as usize, id)))
    }

    /// Where the rows of each key are. The loads do not wait for each other, so their cache misses overlap.
    pub fn runs(&self, keys: &[u32]) -> Vec<Range<u32>> {
        keys.iter().map(|&key| self.filed.offsets[key as usize]..self.filed.offsets[key as usize + 1]).collect()
    }

    /// The rows at places that lie in runs.
    pub fn rows_at(&self, places: &Rows) -> Vec<u32> {
        places.pick(&self.filed.items)
    }

    #[inline]
    pub fn rows(&self, key: u32) -> &[u32] {
        self.filed.get(key as usize)
    }
}

/// Checks the values that a join looks for, as a query would.
pub fn check_sought(values: &Column) -> Result<()> {
    let has_undefined = values.part(Kind::Other).is_some_and(|others| others.nullish().count_set_bits() > 0);
    ensure!(!has_undefined, Code::BAD_VALUE, "a join cannot look for undefined");
    Ok(())
}
