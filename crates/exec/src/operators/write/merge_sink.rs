//! The operator of `$merge`. It gathers the input and the stored collection, and merges them in one piece if they fit.
//!
//! Otherwise both are sorted by the hash of their keys, and merged a batch at a time. What a batch leaves for its last hash
//! counts as stored for the next, so one key may have any number of documents. A second sort restores the order.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Rows};
use aggrow_value::{Code, Error, Path, Result};

use super::merge::{Merge, Merged, Merger};
use super::stored_form::as_stored;
use crate::operators::join::{HashSorter, HashedRows, KeyHasher};
use crate::primitives::sort::{ExternalSorter, SortKeys, sorted_stream};
use crate::runtime::context::TaskContext;
use crate::runtime::row_errors::{RowError, first_error};
use crate::runtime::sink::Sink;
use crate::runtime::split::split_to_fit;
use crate::runtime::stream::{Stream, one_round};
use crate::runtime::subplan::Subplan;
use crate::spill::{BufferedBatch, SpillFiles, SpillableBuffer};

/// A merge in memory has this many more copies of its documents: joined, updated, and in their final order.
const COPIES: usize = 4;

/// What it needs for each document beside those: its key's entry in a table, and its places in several lists.
const WORKING_BYTES: usize = 128;

pub struct MergeSink {
    incoming: SpillableBuffer,
    /// Reads the collection as it is.
    existing: Subplan,
    merger: Merger,
}

impl MergeSink {
    pub fn new(
        spec: &Arc<Merge>,
        existing: Subplan,
        update: Subplan,
        context: &TaskContext,
    ) -> MergeSink {
        MergeSink {
            incoming: SpillableBuffer::new(context),
            existing,
            merger: Merger {
                spec: spec.clone(),
                update,
                context: context.clone(),
            },
        }
    }
}

impl Sink for MergeSink {
    type Local = Option<BufferedBatch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<BufferedBatch> {
        None
    }

    fn sink(&self, local: &mut Option<BufferedBatch>, batch: Batch, _: u64) -> Result<()> {
        let spec = &self.merger.spec;
        let mut documents = batch.documents.clone();
        if spec.is_by_id() {
            let with_ids = |rows: &Batch| as_stored(&rows.documents);
            documents = with_ids(&batch)
                .map_err(|error| first_error(&batch, error, with_ids).error.at(spec.span))?;
        }
        *local = Some(self.incoming.prepare(Batch::new(documents))?);
        Ok(())
    }

    fn combine(&mut self, local: Option<BufferedBatch>) -> Result<()> {
        local.map_or(Ok(()), |batch| self.incoming.push(batch))
    }

    fn finalize(mut self) -> Result<Stream> {
        let context = &self.merger.context;
        self.incoming.close(None);
        let stored = SpillableBuffer::collect(self.existing.run(&context.parameters), context);
        if let Some(error) = stored.error {
            return Err(error);
        }
        match merge_in_memory(&self.merger, &stored, &self.incoming)? {
            Some(output) => Ok(output),
            None => merge_sorted(&self.merger, stored, self.incoming),
        }
    }
}

/// `None` if it does not fit.
fn merge_in_memory(
    merger: &Merger,
    stored: &SpillableBuffer,
    incoming: &SpillableBuffer,
) -> Result<Option<Stream>> {
    if stored.is_spilled || incoming.is_spilled {
        return Ok(None);
    }
    let batches = stored.batches.iter().chain(&incoming.batches);
    let needs = batches.map(|batch| COPIES * batch.bytes() + WORKING_BYTES * batch.len());
    let mut reservation = merger.context.reserve();
    reservation.set(needs.sum());
    if reservation.should_spill() {
        return Ok(None);
    }
    let documents = |buffer: &SpillableBuffer| -> Result<Column> {
        let batches = buffer.batches.iter().map(BufferedBatch::load);
        Ok(Batch::concat(batches.collect::<Result<Vec<_>>>()?).documents)
    };
    let merged = match merger.merge(&documents(stored)?, &documents(incoming)?) {
        Ok(merged) => merged.documents,
        Err(failure) if failure.error.code() == Code::EXCEEDED_MEMORY_LIMIT => return Ok(None),
        Err(failure) => return Err(failure.error),
    };
    reservation.set(merged.bytes());
    Ok(Some(one_round(merger.context.emit(
        merged.len(),
        move |rows| {
            let _held_with_the_documents = &reservation;
            Batch::new(merged.slice(rows))
        },
    ))))
}

fn merge_sorted(
    merger: &Merger,
    mut stored: SpillableBuffer,
    mut incoming: SpillableBuffer,
) -> Result<Stream> {
    let context = &merger.context;
    // The sort gets all the memory.
    let files = SpillFiles::new(context);
    for buffer in [&mut stored, &mut incoming] {
        for batch in &mut buffer.batches {
            batch.spill(&files)?;
        }
        buffer.reservation.set(0);
    }
    let hasher = KeyHasher::new(&context.collation);
    let mut sorter = HashSorter::new(context);
    let push_all = |sorter: &mut HashSorter, buffer: SpillableBuffer| {
        buffer.batches.into_iter().try_for_each(|batch| {
            let documents = batch.load()?.documents;
            let key = |path: &Path| documents.descend(path).missing_as_null();
            let keys = Vec::from_iter(merger.spec.on.iter().map(key));
            sorter.push(hasher.hashes(&keys), documents)
        })
    };
    push_all(&mut sorter, stored)?;
    let mut merge = SortedMerge {
        merger,
        first_incoming: sorter.next_position(),
        open: HashedRows::empty(),
        output: ExternalSorter::new(context),
        output_len: 0,
        failure: None,
    };
    push_all(&mut sorter, incoming)?;
    drop(files);
    for rows in sorter.finish()? {
        let rows = rows?;
        let apply = |range: Range<usize>| merge.apply(&rows, range);
        split_to_fit(rows.len(), apply).try_for_each(|(_, outcome)| outcome)?;
    }
    if let Some(failure) = merge.failure {
        return Err(failure.error);
    }
    merge.emit(merge.open.clone())?;
    sorted_stream(vec![merge.output], context)
}

/// A merge of rows that come in the order of their hashes.
struct SortedMerge<'a> {
    merger: &'a Merger,
    /// The rows at earlier positions are the stored ones.
    first_incoming: i64,
    /// The documents of the last hash, which later rows may still change.
    open: HashedRows,
    output: ExternalSorter,
    output_len: u64,
    /// The earliest so far. Later hashes may have an earlier one, so the merge goes on with the rows before it.
    failure: Option<Failure>,
}

struct Failure {
    position: i64,
    error: Error,
}

impl SortedMerge<'_> {
    /// Merges a range of rows, which is not empty. If that takes too much memory, it fails and changes nothing.
    fn apply(&mut self, rows: &HashedRows, range: Range<usize>) -> Result<()> {
        let last_hash = rows.hashes[range.end - 1];
        let position = |&row: &u32| rows.positions[row as usize];
        let mut order = Vec::from_iter(range.start as u32..range.end as u32);
        order.sort_unstable_by_key(position);
        let merged = loop {
            if let Some(failure) = &self.failure {
                order.retain(|row| position(row) < failure.position);
            }
            let all = self.open.chain(&rows.take(&Rows::from(order.clone())));
            let stored_count =
                self.open.len() + order.partition_point(|row| position(row) < self.first_incoming);
            let stored = all.values.slice(0..stored_count);
            let incoming = all.values.slice(stored_count..all.len());
            match self.merger.merge(&stored, &incoming) {
                Ok(Merged { documents, origins }) => {
                    break HashedRows {
                        hashes: origins.pick(&all.hashes),
                        positions: origins.pick(&all.positions),
                        values: documents,
                    };
                }
                Err(RowError { row, error })
                    if error.code() == Code::EXCEEDED_MEMORY_LIMIT || row < self.open.len() =>
                {
                    return Err(error);
                }
                Err(RowError { row, error }) => {
                    let position = all.positions[row];
                    self.failure = Some(Failure { position, error });
                }
            }
        };
        self.open = merged.with_hashes(|hash| hash == last_hash);
        self.open.values = self.open.values.compacted();
        self.emit(merged.with_hashes(|hash| hash != last_hash))
    }

    fn emit(&mut self, rows: HashedRows) -> Result<()> {
        if self.failure.is_some() {
            return Ok(());
        }
        let first = self.output_len;
        self.output_len += rows.len() as u64;
        let keys = SortKeys::single(&Column::Long(rows.positions.into()), false);
        let payload = Batch::new(rows.values).pack();
        self.output.push(first, &keys, &payload)
    }
}
