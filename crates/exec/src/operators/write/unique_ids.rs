//! Passes documents on, and fails if an `_id` has come before.
//!
//! While the `_id`s fit in a hash table, the first repeat stops the run at once. After that they only go to disk, and are
//! sorted by their hashes and checked when the input ends. The caller keeps nothing of a run that fails, so it makes no
//! difference that later documents have been passed on by then.

use aggrow_column::{Batch, Column, Morsels, Objects, Reservation};
use aggrow_value::{Code, Collation, Error, Result, Span, error};

use crate::operators::join::{HashSorter, HashedRows, KeyHasher};
use crate::primitives::key_table::{Interned, KeyTable};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream};
use crate::spill::{BufferedBatch, SpillableBuffer};

pub const DUPLICATE_KEY: Code = Code(11000);

/// While a table grows, it is there once at its old size and once at twice that.
const GROWTH: usize = 3;

pub struct UniqueIdsSink {
    /// `None` once it has outgrown the memory.
    table: Option<KeyTable>,
    reservation: Reservation,
    /// Every `_id` so far, in a document of its own.
    ids: SpillableBuffer,
    checked: Vec<Batch>,
    span: Option<Span>,
    context: TaskContext,
}

pub struct Identified {
    documents: Batch,
    ids: Column,
    kept_ids: BufferedBatch,
}

fn ids_of(batch: &Batch) -> Column {
    batch.documents.descend(&["_id".into()])
}

impl UniqueIdsSink {
    pub fn new(span: Option<Span>, context: &TaskContext) -> UniqueIdsSink {
        UniqueIdsSink {
            table: Some(KeyTable::with_sparse_bytes(
                1,
                context.memory().batch_bytes(),
            )),
            reservation: context.reserve(),
            ids: SpillableBuffer::new(context),
            checked: Vec::new(),
            span,
            context: context.clone(),
        }
    }

    fn duplicate(&self, ids: &Column, row: usize) -> Error {
        let id = ids.constant(row);
        error!(DUPLICATE_KEY, "two documents have the _id {id:?}").at(self.span)
    }

    /// Fails for the earliest repeat, if the table has not seen all `_id`s.
    fn check_rest(mut self) -> Result<()> {
        if self.table.is_some() {
            return Ok(());
        }
        self.ids.close(None);
        let hasher = KeyHasher::new(Collation::SIMPLE);
        let mut sorter = HashSorter::new(&self.context);
        for batch in std::mem::take(&mut self.ids.batches) {
            let ids = ids_of(&batch.load()?);
            sorter.push(hasher.hashes(std::slice::from_ref(&ids)), ids)?;
        }
        self.ids.reservation.set(0);
        let mut outcome = Ok(());
        let mut earliest = i64::MAX;
        // The distinct `_id`s of the last hash, which the next batch may have too.
        let mut open = HashedRows::empty();
        for sorted in sorter.finish()? {
            let rows = open.chain(&sorted?);
            let keys = std::slice::from_ref(&rows.values);
            let mut table = KeyTable::with_sparse_bytes(1, 0);
            let Interned { ids, first_rows } = table.intern(keys, Collation::SIMPLE);
            for (row, &id) in ids.iter().enumerate() {
                if first_rows[id as usize] as usize != row && rows.positions[row] < earliest {
                    earliest = rows.positions[row];
                    outcome = Err(self.duplicate(&rows.values, row));
                }
            }
            let last_hash = rows.hashes[rows.len() - 1];
            let distinct = rows.take(&first_rows.into());
            open = distinct.with_hashes(|hash| hash == last_hash);
            open.values = open.values.compacted();
        }
        outcome
    }
}

impl Sink for UniqueIdsSink {
    type Local = Option<Identified>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<Identified> {
        None
    }

    fn sink(&self, local: &mut Option<Identified>, documents: Batch, _: u64) -> Result<()> {
        let ids = ids_of(&documents);
        let only_ids = Objects::uniform(ids.len(), vec![("_id".into(), ids.clone())]);
        *local = Some(Identified {
            kept_ids: self.ids.prepare(Batch::new(only_ids.into()))?,
            documents,
            ids,
        });
        Ok(())
    }

    fn combine(&mut self, local: Option<Identified>) -> Result<()> {
        let Some(rows) = local else {
            return Ok(());
        };
        if let Some(table) = &mut self.table {
            let repeat = first_repeat(table, std::slice::from_ref(&rows.ids), Collation::SIMPLE);
            self.reservation.set(GROWTH * table.bytes());
            if let Some(row) = repeat {
                return Err(self.duplicate(&rows.ids, row));
            }
            if self.reservation.should_spill() {
                self.table = None;
                self.reservation.set(0);
            }
        }
        self.ids.push(rows.kept_ids)?;
        self.checked.push(rows.documents);
        Ok(())
    }

    fn flush(&mut self) -> Option<Morsels> {
        Materialized::flush(&mut self.checked)
    }

    fn finalize(self) -> Result<Stream> {
        self.check_rest()?;
        Ok(stream::empty())
    }

    /// A repeat among the rows before the failure is the earlier error.
    fn fail(self, error: Error) -> Result<Stream> {
        self.check_rest()?;
        Err(error)
    }
}

/// Adds the keys to the table, and gives the first row whose key was there already.
pub fn first_repeat(table: &mut KeyTable, keys: &[Column], collation: &Collation) -> Option<usize> {
    let Interned {
        ids,
        mut first_rows,
    } = table.intern(keys, collation);
    first_rows.sort_unstable();
    (0..ids.len()).find(|&row| first_rows.get(row) != Some(&(row as u32)))
}
