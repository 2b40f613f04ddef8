//! Sorts rows that arrive in batches: in memory while they fit, and else by way of sorted runs on disk.
//!
//! `$sort` is this and little else. A top-k that outgrows the memory uses it too, and so does a spilled `$group`, to
//! restore the order of its groups.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Reservation, Threshold};
use aggrow_value::Result;
use rayon::prelude::*;

use super::keys::{KeyColumn, SortKeys};
use super::merge::merged_stream;
use super::normalized::written_key_bytes;
use super::radix::sort_indices;
use super::runs::{KeyedRows, Run, emit_in_order};
use crate::runtime::context::TaskContext;
use crate::runtime::stream::{Stream, one_round};
use crate::spill::SpillFiles;

/// What sorting needs for each row, beside two copies of it.
const WORKING_BYTES: usize = 24;

/// Documents are wide if their [fixed bytes](Column::fixed_bytes) are at least this many, and take more than one part
/// in `WIDE_FRACTION` of the memory. A merge could then hold the blocks of only a few runs.
const MIN_WIDE_BYTES: Threshold = Threshold::new(64 << 10, 8 << 10);
const WIDE_FRACTION: usize = 1024;

/// One thread's rows.
pub struct ExternalSorter {
    unsorted: Vec<PositionedRows>,
    reservation: Reservation,
    runs: Vec<Run>,
    files: Arc<SpillFiles>,
    context: TaskContext,
}

struct PositionedRows {
    /// That of the first row.
    position: u64,
    rows: KeyedRows,
}

impl ExternalSorter {
    pub fn new(context: &TaskContext) -> ExternalSorter {
        ExternalSorter {
            unsorted: Vec::new(),
            reservation: context.reserve(),
            runs: Vec::new(),
            files: SpillFiles::new(context),
            context: context.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.reservation.bytes()
    }

    pub fn has_spilled(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Adds a packed batch. Rows with equal keys come out in the order of their positions.
    pub fn push(&mut self, position: u64, keys: &SortKeys, payload: &Column) -> Result<()> {
        if payload.is_empty() {
            return Ok(());
        }
        let rows = KeyedRows {
            keys: keys.map(Column::compacted),
            payload: self.narrowed(payload).compacted(),
        };
        let written = |key: &KeyColumn| written_key_bytes(&key.values, &self.context.collation);
        let key_bytes: usize = keys.columns.iter().map(written).sum();
        let working_bytes = WORKING_BYTES * rows.len() + key_bytes;
        self.reservation
            .set(self.bytes() + 2 * rows.bytes() + working_bytes);
        self.unsorted.push(PositionedRows { position, rows });
        if self.reservation.should_spill() {
            self.spill()?;
        }
        Ok(())
    }

    /// The same packed batch, with its documents as BSON if they are wide.
    fn narrowed(&self, payload: &Column) -> Column {
        let bytes = payload.fixed_bytes();
        if bytes < MIN_WIDE_BYTES.get() || self.context.memory().allows(WIDE_FRACTION, bytes) {
            return payload.clone();
        }
        let batch = Batch::unpack(payload);
        batch
            .with_documents(batch.documents.closed_if_lossless())
            .pack()
    }

    /// Writes what it holds as a run. The positions become its last key, so that no two rows of any runs are equal.
    pub fn spill(&mut self) -> Result<()> {
        if !self.unsorted.is_empty() {
            let mut positions = Vec::new();
            for batch in &self.unsorted {
                positions.extend((batch.position as i64..).take(batch.rows.len()));
            }
            let mut rows = KeyedRows::concat(self.unsorted.drain(..).map(|batch| batch.rows));
            rows.keys
                .columns
                .push(KeyColumn::ascending(Column::Long(positions.into())));
            self.runs
                .push(Run::write(&rows, &self.files, &self.context)?);
        }
        self.reservation.set(0);
        Ok(())
    }
}

/// The rows of all threads, in order.
pub fn sorted_stream(sorters: Vec<ExternalSorter>, context: &TaskContext) -> Result<Stream> {
    first_in_order(sorters, usize::MAX, context)
}

/// The first `count` rows of all threads, in order. Any of the others may follow.
pub fn first_in_order(
    mut sorters: Vec<ExternalSorter>,
    count: usize,
    context: &TaskContext,
) -> Result<Stream> {
    if sorters.iter().any(ExternalSorter::has_spilled) {
        sorters.par_iter_mut().try_for_each(ExternalSorter::spill)?;
        let runs = sorters.into_iter().flat_map(|sorter| sorter.runs);
        return merged_stream(runs.collect(), count, context);
    }
    let mut unsorted = Vec::new();
    let mut reservation = context.reserve();
    for sorter in sorters {
        unsorted.extend(sorter.unsorted);
        reservation.absorb(sorter.reservation);
    }
    unsorted.sort_unstable_by_key(|batch| batch.position);
    let rows = KeyedRows::concat(unsorted.into_iter().map(|batch| batch.rows));
    let order = sort_indices(&rows.keys, &context.collation);
    reservation.set(reservation.bytes() / 2);
    Ok(one_round(emit_in_order(
        rows.payload,
        order,
        reservation,
        context,
    )))
}
