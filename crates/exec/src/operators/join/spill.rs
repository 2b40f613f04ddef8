//! `$lookup` into more documents than fit in memory.
//!
//! The foreign side is indexed a segment at a time, and each outer batch is given a copy of the rows of that segment
//! that it matches. The batch is then joined with its own few rows, in the usual way. How many rows one key has does not
//! matter to this, so skew costs nothing.

use std::sync::Arc;

use aggrow_column::{Batch, Batches, Morsel, Morsels, Rows, Threshold};
use aggrow_value::{Error, Result};
use rayon::prelude::*;

use super::build_side::BuildSide;
use super::probe::{JoinTask, Probe};
use super::spec::JoinStrategy;
use crate::runtime::materialized::Materialized;
use crate::runtime::ordered::OrderedStream;
use crate::runtime::row_errors::first_error;
use crate::runtime::stream::{Stream, failed_batches};
use crate::runtime::transform::Transform;
use crate::spill::{BufferedBatch, SpillFiles, SpillableBuffer};

/// A segment may take one part in this many of the memory. Its index and the copies from it take more.
const SEGMENT_FRACTION: usize = 4;

/// The least that is worth a pass of its own, whatever the limit.
const SMALL_BYTES: Threshold = Threshold::new(1 << 20, 8 << 10);

/// Outer rows, and the foreign rows that any of them matches, in their order.
struct SmallJoin {
    outer: BufferedBatch,
    /// What a probe reads of the outer rows.
    outer_keys: BufferedBatch,
    foreign: Vec<BufferedBatch>,
}

impl SmallJoin {
    fn foreign_bytes(&self) -> usize {
        self.foreign.iter().map(BufferedBatch::bytes).sum()
    }

    fn run(self, task: Arc<JoinTask>, foreign_error: Option<Error>) -> Result<Batches> {
        let context = task.context.clone();
        let mut reservation = context.reserve();
        reservation.set(2 * self.foreign_bytes());
        let foreign = Materialized {
            batches: self
                .foreign
                .iter()
                .map(BufferedBatch::load)
                .collect::<Result<_>>()?,
            error: foreign_error,
        };
        let probe = Arc::new(Probe::new(task, Some(foreign), reservation));
        Ok(probe.transform(self.outer.load()?, &context))
    }
}

struct SpilledJoin {
    task: Arc<JoinTask>,
    /// The last comes first in the output.
    pending: Vec<SmallJoin>,
    /// What ended each side early.
    foreign_error: Option<Error>,
    outer_error: Option<Error>,
}

pub fn run_spilled(task: Arc<JoinTask>, input: Stream, foreign: SpillableBuffer) -> Result<Stream> {
    let context = &task.context;
    if task.join.strategy == JoinStrategy::NestedLoop {
        let bytes = foreign.batches.iter().map(BufferedBatch::bytes).sum();
        context.memory().require(
            bytes,
            "a $lookup with no equality to join by",
            "all foreign documents",
        )?;
    }
    let files = SpillFiles::new(context);
    let mut joins = Vec::new();
    let outer_error = spill_outer(&task, input, &files, &mut joins).err();
    joins.retain(|join| join.outer.len() > 0);
    let foreign_error = distribute(&task, &foreign.batches, &mut joins, &files)?.or(foreign.error);
    joins.reverse();
    let mut spilled = SpilledJoin {
        task,
        pending: joins,
        foreign_error,
        outer_error,
    };
    Ok(Box::new(std::iter::from_fn(move || spilled.next_round())))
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

/// Gives each join its foreign rows. The error in the result is that of a foreign row's key, which ends those rows.
fn distribute(
    task: &JoinTask,
    mut foreign: &[BufferedBatch],
    joins: &mut [SmallJoin],
    files: &Arc<SpillFiles>,
) -> Result<Option<Error>> {
    let context = &task.context;
    let mut reservation = context.reserve();
    while !foreign.is_empty() {
        let mut segment = Vec::new();
        let mut bytes = 0;
        while let [batch, rest @ ..] = foreign
            && (bytes < SMALL_BYTES.get()
                || context
                    .memory()
                    .allows(SEGMENT_FRACTION, bytes + batch.bytes()))
        {
            bytes += batch.bytes();
            segment.push(batch);
            foreign = rest;
        }
        reservation.set(2 * bytes);
        let batches = segment
            .into_par_iter()
            .map(BufferedBatch::load)
            .collect::<Result<_>>()?;
        let side = BuildSide::new(Materialized::of(batches), &task.join, context);
        joins.par_iter_mut().try_for_each(|join| -> Result<()> {
            let rows = matched(task, &join.outer_keys.load()?, &side);
            for start in (0..rows.len()).step_by(context.batch_size) {
                let rows = rows.slice(start..rows.len().min(start + context.batch_size));
                join.foreign
                    .push(BufferedBatch::spilled(&side.rows.take(&rows), files)?);
            }
            Ok(())
        })?;
        if side.error.is_some() {
            return Ok(side.error);
        }
    }
    Ok(None)
}

/// The foreign rows that go with any outer row before the first that fails.
fn matched(task: &JoinTask, outer: &Batch, side: &BuildSide) -> Rows {
    let probe = |rows: &Batch| task.probe(rows, Some(side));
    match probe(outer) {
        Ok(probed) => side.matched(&probed.matches.expect("there is a build side")),
        Err(error) => match first_error(outer, error, probe).row {
            0 => Vec::new().into(),
            row => matched(task, &outer.slice(0..row), side),
        },
    }
}

impl SpilledJoin {
    /// A morsel for each of as many joins as fit in memory together.
    fn next_round(&mut self) -> Option<Result<Morsels>> {
        let mut morsels = Vec::new();
        let mut bytes = 0;
        while (morsels.is_empty()
            || self
                .task
                .context
                .memory()
                .allows(2 * SEGMENT_FRACTION, bytes))
            && let Some(join) = self.next_join().transpose()
        {
            bytes += join
                .as_ref()
                .map_or(0, |join| join.foreign_bytes() + join.outer.bytes());
            let task = self.task.clone();
            let foreign_error = self.foreign_error.clone();
            let run = move || {
                join.and_then(|join| join.run(task, foreign_error))
                    .unwrap_or_else(failed_batches)
            };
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

    /// Takes the next join, and halves it until its foreign rows fit.
    fn next_join(&mut self) -> Result<Option<SmallJoin>> {
        let context = &self.task.context;
        while let Some(join) = self.pending.pop() {
            let bytes = join.foreign_bytes();
            if bytes < SMALL_BYTES.get() || context.memory().allows(SEGMENT_FRACTION, bytes) {
                return Ok(Some(join));
            }
            if join.outer.len() == 1 {
                let fits =
                    context
                        .memory()
                        .require(2 * bytes, "$lookup", "the matches of one document");
                fits.map_err(|error| error.at(self.task.join.span))?;
                return Ok(Some(join));
            }
            let outer = join.outer.load()?;
            let half = |rows| {
                let outer = BufferedBatch::InMemory(outer.slice(rows));
                SmallJoin {
                    outer_keys: outer.clone(),
                    outer,
                    foreign: Vec::new(),
                }
            };
            let middle = outer.len() / 2;
            let mut halves = [half(middle..outer.len()), half(0..middle)];
            distribute(
                &self.task,
                &join.foreign,
                &mut halves,
                &SpillFiles::new(context),
            )?;
            self.pending.extend(halves);
        }
        Ok(None)
    }
}
