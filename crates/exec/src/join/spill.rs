//! `$lookup` into more documents than fit in memory.
//!
//! The foreign side is indexed a segment at a time, and each outer batch is given a copy of the rows of that segment
//! that it matches. The batch is then joined with its own few rows, in the usual way. No key's share of the rows
//! matters to this, so skew costs nothing.

use std::sync::Arc;

use aggrow_column::{Batch, Batches, Morsel, Rows, Threshold};
use aggrow_plan::{JoinKey, Stage};
use aggrow_value::{Error, PathSet, Result};
use rayon::prelude::*;

use super::foreign::Foreign;
use super::{Join, Prepared};
use crate::InOrder;
use crate::runtime::row_errors::first_error;
use crate::runtime::stream::{Collected, Stream};
use crate::spill::{Shelved, Spill, SpillableBuffer};

/// A segment may take one part in this many of the memory. Its index and the copies from it take more.
const SEGMENT_FRACTION: usize = 4;

/// The least that is worth a pass of its own, whatever the limit.
const SMALL_BYTES: Threshold = Threshold::new(1 << 20, 8 << 10);

/// Outer rows, and the foreign rows that any of them matches, in their order.
struct Task {
    outer: Shelved,
    foreign: Vec<Shelved>,
}

impl Task {
    fn bytes(&self) -> usize {
        self.foreign.iter().map(Shelved::bytes).sum()
    }
}

pub fn join(input: Stream, foreign: SpillableBuffer, prepared: Arc<Prepared>) -> Result<Stream> {
    let (resources, spill) = (
        prepared.context.resources.clone(),
        Spill::new(&prepared.context.resources),
    );
    if let JoinKey::All = prepared.stage.key {
        let bytes = foreign.batches.iter().map(Shelved::bytes).sum();
        resources.require(
            bytes,
            "a $lookup with no equality to join by",
            "all foreign documents",
        )?;
    }
    let paths = Stage::Lookup(prepared.stage.clone().into()).input_paths(PathSet::NONE);
    let shelve = |batch: Batch| {
        let keys = batch.with_documents(batch.documents.project(&paths));
        Ok((
            Shelved::stored(&keys, &spill)?,
            Task {
                outer: Shelved::stored(&batch, &spill)?,
                foreign: Vec::new(),
            },
        ))
    };
    let (mut input, mut tasks, mut outer_error) =
        (InOrder::new(input, &resources), Vec::new(), None);
    while let Some(wave) = outer_error
        .is_none()
        .then(|| input.next_wave(u64::MAX, shelve))
        .flatten()
    {
        outer_error = wave
            .into_iter()
            .try_for_each(|task| task.map(|task| tasks.push(task)))
            .err();
    }
    drop(input);
    tasks.retain(|(keys, _)| keys.len() > 0);
    let error = distribute(&foreign.batches, &mut tasks, &spill, &prepared)?.or(foreign.error);
    let mut tasks: Vec<Task> = tasks.into_iter().rev().map(|(_, task)| task).collect();
    Ok(Box::new(std::iter::from_fn(move || {
        let (mut morsels, mut bytes) = (Vec::new(), 0);
        while morsels.is_empty() || resources.allows(2 * SEGMENT_FRACTION, bytes) {
            let Some(task) = next_task(&mut tasks, &prepared).transpose() else {
                break;
            };
            bytes += task
                .as_ref()
                .map_or(0, |task| task.bytes() + task.outer.bytes());
            let (prepared, error) = (prepared.clone(), error.clone());
            let batches = move || {
                task.and_then(|task| run(task, prepared, error))
                    .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            };
            morsels.push(Morsel::new(
                morsels.len(),
                std::iter::once_with(batches).flatten(),
            ));
        }
        if morsels.is_empty() {
            outer_error.take().map(Err)
        } else {
            Some(Ok(Box::new(morsels.into_iter()) as _))
        }
    })))
}

/// Adds their foreign rows to tasks, each of which comes with what a probe reads of its outer rows. Gives the error of
/// a foreign row's key, which ends those rows.
fn distribute(
    foreign: &[Shelved],
    tasks: &mut [(Shelved, Task)],
    spill: &Arc<Spill>,
    prepared: &Prepared,
) -> Result<Option<Error>> {
    let (resources, mut rest) = (&prepared.context.resources, foreign);
    let mut reservation = resources.reserve();
    while !rest.is_empty() {
        let mut bytes = 0;
        let has_room = |batch: &&Shelved| {
            let has_room = bytes < SMALL_BYTES.get()
                || resources.allows(SEGMENT_FRACTION, bytes + batch.bytes());
            bytes += if has_room { batch.bytes() } else { 0 };
            has_room
        };
        let segment;
        (segment, rest) = rest.split_at(rest.iter().take_while(has_room).count());
        reservation.set(2 * bytes);
        let batches = segment
            .par_iter()
            .map(Shelved::get)
            .collect::<Result<_>>()?;
        let segment = Foreign::new(
            Collected {
                batches,
                error: None,
            },
            &prepared.stage.key,
            &prepared.context,
        );
        tasks.par_iter_mut().try_for_each(|(keys, task)| {
            let rows = matched(&keys.get()?, &segment, prepared);
            for start in (0..rows.len()).step_by(prepared.context.batch_size) {
                let rows = rows.slice(start..rows.len().min(start + prepared.context.batch_size));
                task.foreign
                    .push(Shelved::stored(&segment.rows.take(&rows), spill)?);
            }
            Ok(())
        })?;
        if segment.error.is_some() {
            return Ok(segment.error);
        }
    }
    Ok(None)
}

/// The foreign rows that go with any outer row before the first that fails.
fn matched(outer: &Batch, foreign: &Foreign, prepared: &Prepared) -> Rows {
    let probe = |rows: &Batch| prepared.probe(rows, Some(foreign));
    match probe(outer) {
        Ok((_, matches)) => foreign.matched(&matches.expect("there is a foreign side")),
        Err(error) => match first_error(outer, error, probe).0 {
            0 => Vec::new().into(),
            row => matched(&outer.slice(0..row), foreign, prepared),
        },
    }
}

/// Takes the last task, and halves it until its foreign rows fit.
fn next_task(tasks: &mut Vec<Task>, prepared: &Prepared) -> Result<Option<Task>> {
    let resources = &prepared.context.resources;
    while let Some(task) = tasks.pop() {
        if task.bytes() < SMALL_BYTES.get() || resources.allows(SEGMENT_FRACTION, task.bytes()) {
            return Ok(Some(task));
        } else if task.outer.len() == 1 {
            let fits =
                resources.require(2 * task.bytes(), "$lookup", "the matches of one document");
            return fits
                .map(|()| Some(task))
                .map_err(|error| error.at(prepared.stage.span));
        }
        let (outer, spill) = (task.outer.get()?, Spill::new(resources));
        let half = |rows| {
            let outer = Shelved::Held(outer.slice(rows));
            (
                outer.clone(),
                Task {
                    outer,
                    foreign: Vec::new(),
                },
            )
        };
        let mut halves = [half(outer.len() / 2..outer.len()), half(0..outer.len() / 2)];
        distribute(&task.foreign, &mut halves, &spill, prepared)?;
        tasks.extend(halves.map(|(_, task)| task));
    }
    Ok(None)
}

fn run(task: Task, prepared: Arc<Prepared>, error: Option<Error>) -> Result<Batches> {
    let mut reservation = prepared.context.resources.reserve();
    reservation.set(2 * task.bytes());
    let batches = task
        .foreign
        .iter()
        .map(Shelved::get)
        .collect::<Result<_>>()?;
    Ok(
        Join::new(prepared, Some(Collected { batches, error }), reservation)
            .join(task.outer.get()?),
    )
}
