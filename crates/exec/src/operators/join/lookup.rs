//! The start of a `$lookup`: it reads its foreign side, and then probes it in memory or by way of the disk.

use std::sync::Arc;

use aggrow_value::Result;

use super::foreign::{Collected, StoredSide, collect};
use super::probe::{Foreign, Probe};
use super::spec::JoinStrategy;
use super::spill::run_spilled;
use super::task::JoinTask;
use crate::runtime::stream::Stream;
use crate::runtime::transform::{Transform, run_transform};

/// The foreign rows that all outer documents have in common, if there are such.
fn collected(task: &JoinTask, rows: Stream) -> Result<Option<Collected>> {
    if task.join.strategy == JoinStrategy::Correlated {
        return Ok(None);
    }
    collect(rows, &task.join, &task.context).map(Some)
}

fn probe(task: JoinTask, rows: Option<Collected>) -> Result<Arc<dyn Transform>> {
    let foreign = match rows {
        None => Foreign::Correlated,
        Some(Collected::Indexed(side)) => Foreign::Indexed(side),
        Some(Collected::Spilled(rows)) => {
            Foreign::Stored(StoredSide::new(rows, &task.join, &task.context)?)
        }
    };
    Ok(Arc::new(Probe::new(Arc::new(task), foreign)))
}

/// It reads the foreign side at once, so call it on the driving thread.
pub fn run_lookup(task: JoinTask, input: Stream, foreign: Stream) -> Result<Stream> {
    let context = task.context.clone();
    match collected(&task, foreign)? {
        Some(Collected::Spilled(rows)) if task.join.strategy == JoinStrategy::Hash => {
            run_spilled(Arc::new(task), input, rows)
        }
        rows => Ok(run_transform(probe(task, rows)?, input, context)),
    }
}

/// A `$lookup` in the pipeline of another. It sees its outer rows a few at a time, and must answer each batch at once.
pub fn open_nested_lookup(task: JoinTask) -> Result<Arc<dyn Transform>> {
    let rows = collected(&task, task.foreign_rows())?;
    probe(task, rows)
}
