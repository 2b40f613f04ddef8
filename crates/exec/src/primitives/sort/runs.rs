//! Sorted runs on disk, and their merge.
//!
//! A run is a series of blocks, whose first keys stay in memory. The merge loads blocks in the order of those keys, many
//! at a time. All that is loaded and lies below the next block's first key can then be sorted and given out. So the merge
//! is the same parallel sort as any other, and no row passes through a serial heap.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Morsels, Reservation, Rows, Threshold};
use aggrow_value::Result;
use rayon::prelude::*;

use super::keys::{SortKeys, partition_point};
use super::radix::sort_indices;
use crate::runtime::context::TaskContext;
use crate::runtime::stream::Stream;
use crate::spill::{SpillFiles, SpilledBlock};

/// The blocks that one step loads, and one block of each run, may each take one part in this many of the memory.
const FRACTION: usize = 8;

/// How many runs a merge should be able to take. It sets the size of a block, within these bounds.
const FAN_IN: usize = 256;
const MIN_BLOCK_BYTES: Threshold = Threshold::new(16 << 10, 1 << 10);
const MAX_BLOCK_BYTES: usize = 1 << 20;

/// Rows on their way through a sort.
pub struct KeyedRows {
    pub keys: SortKeys,
    /// A packed batch.
    pub payload: Column,
}

impl KeyedRows {
    pub fn concat(parts: impl IntoIterator<Item = KeyedRows>) -> KeyedRows {
        let (keys, payloads): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .map(|part| (part.keys, part.payload))
            .unzip();
        KeyedRows {
            keys: SortKeys::concat(keys),
            payload: Column::concat(&payloads),
        }
    }

    pub fn len(&self) -> usize {
        self.payload.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.payload.bytes()
    }

    fn slice(&self, rows: Range<usize>) -> KeyedRows {
        KeyedRows {
            keys: self.keys.map(|key| key.slice(rows.clone())),
            payload: self.payload.slice(rows),
        }
    }
}

/// The rows of a packed batch, in that order. The reservation lasts until the last of them has been taken.
pub fn emit_in_order(
    payload: Column,
    order: Rows,
    reservation: Reservation,
    context: &TaskContext,
) -> Morsels {
    context.emit(order.len(), move |places| {
        let _held = &reservation;
        Batch::unpack(&payload.take(&order.slice(places)))
    })
}

/// No two rows of any runs that are merged have equal keys.
pub struct Run {
    blocks: Vec<SpilledBlock>,
    /// The keys of each block's first row.
    first_keys: SortKeys,
}

fn step_bytes(context: &TaskContext) -> usize {
    (context.memory().limit() / FRACTION).clamp(8 * MIN_BLOCK_BYTES.get(), FAN_IN * MAX_BLOCK_BYTES)
}

impl Run {
    /// Sorts the rows, and writes them.
    pub fn write(rows: &KeyedRows, files: &Arc<SpillFiles>, context: &TaskContext) -> Result<Run> {
        let len = rows.len();
        let order = sort_indices(&rows.keys, &context.collation);
        let block_bytes = (step_bytes(context) / FAN_IN).max(MIN_BLOCK_BYTES.get());
        let block_rows = (block_bytes * len / rows.bytes()).max(1);
        let write = |block: usize| {
            let own = order.slice(block * block_rows..len.min((block + 1) * block_rows));
            files.write(&[rows.keys.take(&own).pack(), rows.payload.take(&own)])
        };
        let blocks = (0..len.div_ceil(block_rows)).into_par_iter().map(write);
        let first_rows: Rows = order.iter().copied().step_by(block_rows).collect();
        Ok(Run {
            blocks: blocks.collect::<Result<_>>()?,
            first_keys: rows.keys.take(&first_rows).map(Column::compacted),
        })
    }

    fn concat(runs: Vec<Run>) -> Run {
        let (blocks, first_keys): (Vec<_>, Vec<_>) = runs
            .into_iter()
            .map(|run| (run.blocks, run.first_keys))
            .unzip();
        Run {
            blocks: blocks.concat(),
            first_keys: SortKeys::concat(first_keys),
        }
    }

    fn largest_block(&self) -> usize {
        self.blocks
            .iter()
            .map(|block| block.bytes)
            .max()
            .unwrap_or(0)
    }
}

fn load(block: &SpilledBlock) -> Result<KeyedRows> {
    let [keys, payload] = block.read()?.try_into().expect("a block has two columns");
    Ok(KeyedRows {
        keys: SortKeys::unpack(keys),
        payload,
    })
}

struct Merger {
    /// The blocks of all runs.
    all: Run,
    /// The numbers of the blocks that are not loaded, by their first keys.
    waiting: VecDeque<u32>,
    /// What is left of those that are.
    loaded: Vec<KeyedRows>,
    reservation: Reservation,
    context: TaskContext,
}

impl Merger {
    fn new(runs: Vec<Run>, context: &TaskContext) -> Merger {
        let all = Run::concat(runs);
        Merger {
            waiting: sort_indices(&all.first_keys, &context.collation)
                .to_vec()
                .into(),
            all,
            loaded: Vec::new(),
            reservation: context.reserve(),
            context: context.clone(),
        }
    }

    /// Rows, in no order, that all come before those of later steps.
    fn step(&mut self) -> Result<Option<KeyedRows>> {
        let mut blocks = Vec::new();
        let mut bytes = 0;
        while bytes < step_bytes(&self.context)
            && let Some(next) = self.waiting.pop_front()
        {
            let block = &self.all.blocks[next as usize];
            bytes += block.bytes;
            blocks.push(block);
        }
        if blocks.is_empty() {
            return Ok(None);
        }
        let left_over_bytes = self.loaded.len() * (bytes / blocks.len());
        let new: Vec<KeyedRows> = blocks.into_par_iter().map(load).collect::<Result<_>>()?;
        self.reservation.set(2 * bytes + left_over_bytes);
        self.loaded.extend(new);
        let mut ready = Vec::new();
        for rows in std::mem::take(&mut self.loaded) {
            let end = self.count_ready(&rows);
            if end > 0 {
                ready.push(rows.slice(0..end));
            }
            if end < rows.len() {
                self.loaded.push(rows.slice(end..rows.len()));
            }
        }
        Ok(Some(KeyedRows::concat(ready)))
    }

    /// How many of those rows lie below every block that is waiting.
    fn count_ready(&self, rows: &KeyedRows) -> usize {
        let Some(&next) = self.waiting.front() else {
            return rows.len();
        };
        let collation = &self.context.collation;
        partition_point(rows.len(), |row| {
            rows.keys
                .compare(row, &self.all.first_keys, next as usize, collation)
                .is_lt()
        })
    }
}

/// The runs, in sets that can each be merged at once.
fn mergeable_sets(runs: Vec<Run>, context: &TaskContext) -> Vec<Vec<Run>> {
    let mut sets = Vec::new();
    let mut set = Vec::new();
    let mut bytes = 0;
    for run in runs {
        if set.len() >= 2 && bytes + run.largest_block() > step_bytes(context) {
            sets.push(std::mem::take(&mut set));
            bytes = 0;
        }
        bytes += run.largest_block();
        set.push(run);
    }
    sets.push(set);
    sets
}

fn merge_into_run(runs: Vec<Run>, files: &Arc<SpillFiles>, context: &TaskContext) -> Result<Run> {
    let mut merger = Merger::new(runs, context);
    let mut parts = Vec::new();
    while let Some(rows) = merger.step()? {
        parts.push(Run::write(&rows, files, context)?);
    }
    Ok(Run::concat(parts))
}

/// The rows of the runs, in order. Where the runs are too many, they are first merged into longer ones.
pub fn merged_stream(runs: Vec<Run>, context: &TaskContext) -> Result<Stream> {
    let mut sets = mergeable_sets(runs, context);
    while sets.len() > 1 {
        let files = SpillFiles::new(context);
        let longer = sets
            .into_iter()
            .map(|runs| merge_into_run(runs, &files, context));
        sets = mergeable_sets(longer.collect::<Result<_>>()?, context);
    }
    let mut merger = Merger::new(sets.remove(0), context);
    let context = context.clone();
    let round = move |rows: KeyedRows| {
        let order = sort_indices(&rows.keys, &context.collation);
        emit_in_order(rows.payload, order, context.reserve(), &context)
    };
    let steps = std::iter::from_fn(move || merger.step().transpose());
    Ok(Box::new(steps.map(move |rows| rows.map(&round))))
}
