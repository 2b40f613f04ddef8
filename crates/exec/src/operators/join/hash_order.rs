//! Brings equal keys together when there are more than fit in memory, by an external sort of their hashes.
//!
//! A join's table on disk, `$merge` and the check of `_id`s all need that. Unlike partitions by hash, a sorted stream comes
//! in small batches however many rows one key has.

use aggrow_column::{Batch, Column, Objects, Rows};
use aggrow_value::{Collation, Result};
use foldhash::fast::RandomState;

use crate::primitives::key_table::hash_rows;
use crate::primitives::sort::{ExternalSorter, SortKeys, sorted_stream};
use crate::runtime::context::TaskContext;
use crate::runtime::ordered::batches_in_order;

/// Gives equal keys equal hashes.
pub struct KeyHasher {
    state: RandomState,
    collation: Collation,
}

impl KeyHasher {
    pub fn new(collation: &Collation) -> KeyHasher {
        KeyHasher {
            state: RandomState::default(),
            collation: collation.clone(),
        }
    }

    pub fn hashes(&self, key_parts: &[Column]) -> Vec<i64> {
        let hashes = hash_rows(key_parts, &self.state, &self.collation);
        hashes.into_iter().map(u64::cast_signed).collect()
    }
}

/// Values, each with its key's hash and with its position among all that were pushed.
#[derive(Clone)]
pub struct HashedRows {
    pub hashes: Vec<i64>,
    pub positions: Vec<i64>,
    pub values: Column,
}

impl HashedRows {
    pub fn empty() -> HashedRows {
        HashedRows {
            hashes: Vec::new(),
            positions: Vec::new(),
            values: Column::missing(0),
        }
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn take(&self, rows: &Rows) -> HashedRows {
        HashedRows {
            hashes: rows.pick(&self.hashes),
            positions: rows.pick(&self.positions),
            values: self.values.take(rows),
        }
    }

    /// Its rows, and then those.
    pub fn chain(&self, later: &HashedRows) -> HashedRows {
        HashedRows {
            hashes: [&self.hashes[..], &later.hashes].concat(),
            positions: [&self.positions[..], &later.positions].concat(),
            values: Column::concat(&[self.values.clone(), later.values.clone()]),
        }
    }

    /// The rows whose hash passes a test.
    pub fn with_hashes(&self, accepts: impl Fn(i64) -> bool) -> HashedRows {
        let rows = (0..self.len() as u32).filter(|&row| accepts(self.hashes[row as usize]));
        self.take(&rows.collect())
    }
}

pub struct HashSorter {
    sorter: ExternalSorter,
    len: i64,
    context: TaskContext,
}

impl HashSorter {
    pub fn new(context: &TaskContext) -> HashSorter {
        HashSorter {
            sorter: ExternalSorter::new(context),
            len: 0,
            context: context.clone(),
        }
    }

    /// The position of the next row.
    pub fn next_position(&self) -> i64 {
        self.len
    }

    pub fn push(&mut self, hashes: Vec<i64>, values: Column) -> Result<()> {
        let first = self.len;
        self.len += hashes.len() as i64;
        let hashes = Column::Long(hashes.into());
        let positions = Column::Long(Vec::from_iter(first..self.len).into());
        let fields = vec![
            ("hash".into(), hashes.clone()),
            ("position".into(), positions),
            ("value".into(), values),
        ];
        let rows = Batch::new(Objects::uniform(hashes.len(), fields).into());
        let keys = SortKeys::single(&hashes, false);
        self.sorter.push(first as u64, &keys, &rows.pack())
    }

    /// The rows by hash, and then by position. No batch is empty. Pull them on the driving thread.
    pub fn finish(self) -> Result<impl Iterator<Item = Result<HashedRows>>> {
        let sorted = sorted_stream(vec![self.sorter], &self.context)?;
        let unpack = |batch: Batch| HashedRows {
            hashes: longs(&batch.documents, "hash"),
            positions: longs(&batch.documents, "position"),
            values: batch.documents.descend(&["value".into()]),
        };
        Ok(batches_in_order(sorted, &self.context).map(move |batch| batch.map(unpack)))
    }
}

/// A field that is a long in all of one or more rows.
pub fn longs(objects: &Column, name: &str) -> Vec<i64> {
    match objects.descend(&[name.into()]).expanded() {
        Column::Long(longs) => longs.values().to_vec(),
        _ => unreachable!("{name} was written as longs"),
    }
}
