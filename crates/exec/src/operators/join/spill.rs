//! `$lookup` into more documents than fit in memory.
//!
//! The foreign side is indexed a segment at a time, and each outer batch is given a copy of the rows of that segment
//! that it matches. The batch is then joined with its own few rows, in the usual way. All of that reads and writes whole
//! blocks.
//!
//! If keys have very many rows, every batch would get a copy of much of the foreign side. The join notices that while it
//! copies, and builds a [table on disk](super::disk_table) instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use aggrow_column::{Batch, Batches, Morsel, Morsels, Threshold};
use aggrow_value::{Error, Result};
use rayon::prelude::*;

use super::build_side::{BuildSide, SideBuilder, take_rising};
use super::foreign::StoredSide;
use super::index::Lifetime;
use super::probe::{Foreign, Probe};
use super::task::JoinTask;
use crate::runtime::ordered::OrderedStream;
use crate::runtime::row_errors::attempts;
use crate::runtime::stream::{Stream, failed_batches, one_round};
use crate::runtime::transform::{Transform, run_transform};
use crate::spill::{BufferedBatch, SpillFiles, SpillableBuffer};

/// A segment with its index may take one part in this many of the memory.
const SEGMENT_FRACTION: usize = 2;

/// The small joins that run together may take one part in this many.
const SMALL_JOIN_FRACTION: usize = 3;

/// The least that is worth a pass of its own, whatever the limit.
const SMALL_BYTES: Threshold = Threshold::new(1 << 20, 8 << 10);

/// The copies may be this many times the foreign side, and [`COPIED_BYTES_PER_ROW`] more for each outer row.
const MAX_COPIES: usize = 4;

/// Copying this much takes about as long as finding a row in a table on disk.
const COPIED_BYTES_PER_ROW: usize = 2 << 10;

/// Outer rows, and the foreign rows that any of them matches, in their order.
struct SmallJoin {
    outer: BufferedBatch,
    /// What a probe reads of the outer rows.
    outer_keys: BufferedBatch,
    foreign: Vec<BufferedBatch>,
    /// What those rows take while they are indexed.
    indexed_bytes: usize,
}

impl SmallJoin {
    fn run(self, task: Arc<JoinTask>, foreign_error: Option<Error>) -> Result<Batches> {
        let context = task.context.clone();
        let mut builder = SideBuilder::new(&task.join, Lifetime::Short, &context);
        for batch in &self.foreign {
            builder.push(batch.load()?);
        }
        let side = Foreign::Indexed(Arc::new(builder.finish(foreign_error)));
        Ok(Arc::new(Probe::new(task, side)).transform(self.outer.load()?, &context))
    }
}

struct SpilledJoin {
    task: Arc<JoinTask>,
    pending: std::vec::IntoIter<SmallJoin>,
    /// What ended each side early.
    foreign_error: Option<Error>,
    outer_error: Option<Error>,
}

pub fn run_spilled(task: Arc<JoinTask>, input: Stream, foreign: SpillableBuffer) -> Result<Stream> {
    let files = SpillFiles::new(&task.context);
    let mut joins = Vec::new();
    let outer_error = spill_outer(&task, input, &files, &mut joins).err();
    joins.retain(|join| join.outer.len() > 0);
    let Distribution::Done { key_error } = distribute(&task, &foreign.batches, &mut joins)? else {
        let outer = joins.into_iter().map(|join| join.outer).collect();
        return probe_on_disk(task, outer, outer_error, foreign);
    };
    let mut spilled = SpilledJoin {
        task,
        pending: joins.into_iter(),
        foreign_error: key_error.or(foreign.error),
        outer_error,
    };
    Ok(Box::new(std::iter::from_fn(move || spilled.next_round())))
}

fn probe_on_disk(
    task: Arc<JoinTask>,
    outer: Vec<BufferedBatch>,
    outer_error: Option<Error>,
    foreign: SpillableBuffer,
) -> Result<Stream> {
    let context = task.context.clone();
    let side = StoredSide::new(foreign, &task.join, &context)?;
    let probe = Arc::new(Probe::new(task, Foreign::Stored(side)));
    let morsel =
        |(number, batch): (usize, BufferedBatch)| Morsel::lazy(number, move || batch.load());
    let input = one_round(Box::new(outer.into_iter().enumerate().map(morsel)));
    let input = Box::new(input.chain(outer_error.map(Err)));
    Ok(run_transform(probe, input, context))
}

/// Adds a join, as yet with no foreign rows, for each batch of the input.
fn spill_outer(
    task: &JoinTask,
    input: Stream,
    files: &Arc<SpillFiles>,
    joins: &mut Vec<SmallJoin>,
) -> Result<()> {
    let spill = |batch: Batch| {
        let keys = batch.with_documents(batch.documents.project(&task.join.outer_paths));
        Ok(SmallJoin {
            outer: BufferedBatch::spilled(&batch, files)?,
            outer_keys: BufferedBatch::spilled(&keys, files)?,
            foreign: Vec::new(),
            indexed_bytes: 0,
        })
    };
    let mut input = OrderedStream::new(input, &task.context);
    while let Some(spilled) = input.map_next(u64::MAX, |batch| {
        task.context.metrics.timed(|| spill(batch))
    }) {
        for join in spilled {
            joins.push(join?);
        }
    }
    Ok(())
}

enum Distribution {
    /// The error is that of a foreign row's key, which ends those rows.
    Done { key_error: Option<Error> },
    /// One join would get more rows than fit in memory, or all together more than is worth copying.
    Abandoned,
}

/// Gives each join its foreign rows.
fn distribute(
    task: &JoinTask,
    mut foreign: &[BufferedBatch],
    joins: &mut [SmallJoin],
) -> Result<Distribution> {
    let context = &task.context;
    let files = SpillFiles::new(context);
    let foreign_bytes: usize = foreign.iter().map(BufferedBatch::bytes).sum();
    let outer_rows: usize = joins.iter().map(|join| join.outer.len()).sum();
    let max_copied = MAX_COPIES * foreign_bytes + COPIED_BYTES_PER_ROW * outer_rows;
    let copied = AtomicUsize::new(0);
    let is_abandoned = AtomicBool::new(false);
    while !foreign.is_empty() {
        let side = Arc::new(next_segment(task, &mut foreign)?);
        let growth = side.growth();
        joins.par_iter_mut().try_for_each(|join| -> Result<()> {
            if is_abandoned.load(Relaxed) {
                return Ok(());
            }
            let matched = matched(task, join.outer_keys.load()?, &side);
            for rows in side.in_batches(matched, context) {
                let copy = BufferedBatch::spilled(&take_rising(&side.rows, &rows), &files)?;
                let total = copied.fetch_add(copy.bytes(), Relaxed);
                join.indexed_bytes += growth * copy.bytes();
                join.foreign.push(copy);
                let fits = join.indexed_bytes < SMALL_BYTES.get()
                    || context
                        .memory()
                        .allows(SMALL_JOIN_FRACTION, join.indexed_bytes);
                if !fits || total > max_copied {
                    is_abandoned.store(true, Relaxed);
                    break;
                }
            }
            Ok(())
        })?;
        if is_abandoned.load(Relaxed) {
            return Ok(Distribution::Abandoned);
        }
        if side.error.is_some() {
            let key_error = side.error.clone();
            return Ok(Distribution::Done { key_error });
        }
    }
    Ok(Distribution::Done { key_error: None })
}

/// Takes as many of the first batches as fit, and indexes them.
fn next_segment(task: &JoinTask, foreign: &mut &[BufferedBatch]) -> Result<BuildSide> {
    let memory = task.context.memory();
    let mut builder = SideBuilder::new(&task.join, Lifetime::Long, &task.context);
    while !foreign.is_empty() && builder.error.is_none() {
        let count = foreign.len().min(rayon::current_num_threads());
        let loaded = foreign[..count].par_iter().map(BufferedBatch::load);
        for batch in loaded.collect::<Result<Vec<_>>>()? {
            builder.push(batch);
            *foreign = &foreign[1..];
            if builder.row_bytes >= SMALL_BYTES.get()
                && !memory.allows(SEGMENT_FRACTION, builder.reservation.bytes())
            {
                return Ok(builder.finish(None));
            }
        }
    }
    Ok(builder.finish(None))
}

/// The foreign rows that go with any outer row before the first that fails, rising.
fn matched(
    task: &JoinTask,
    outer: Batch,
    side: &Arc<BuildSide>,
) -> Box<dyn Iterator<Item = u32> + Send> {
    let context = &task.context;
    let evaluated = attempts(outer, |rows| task.evaluate(rows, context)).map_while(Result::ok);
    let lists = evaluated.map(|outer| {
        let matches = side.matches(&outer.keys, context);
        side.matched(&matches, 0..outer.batch.len())
    });
    let union = lists.reduce(|earlier, later| {
        let mut rows = Vec::from_iter(earlier.chain(later));
        rows.sort();
        rows.dedup();
        Box::new(rows.into_iter())
    });
    union.unwrap_or_else(|| Box::new(std::iter::empty()))
}

impl SpilledJoin {
    /// A morsel for each of as many joins as fit in memory together.
    fn next_round(&mut self) -> Option<Result<Morsels>> {
        let memory = self.task.context.memory();
        let mut morsels = Vec::new();
        let mut bytes = 0;
        while (morsels.is_empty() || memory.allows(SMALL_JOIN_FRACTION, bytes))
            && let Some(join) = self.pending.next()
        {
            bytes += join.indexed_bytes + join.outer.bytes();
            let task = self.task.clone();
            let foreign_error = self.foreign_error.clone();
            let run = move || join.run(task, foreign_error).unwrap_or_else(failed_batches);
            morsels.push(Morsel::new(
                morsels.len(),
                std::iter::once_with(run).flatten(),
            ));
        }
        if morsels.is_empty() {
            return self.outer_error.take().map(Err);
        }
        Some(Ok(Box::new(morsels.into_iter())))
    }
}
