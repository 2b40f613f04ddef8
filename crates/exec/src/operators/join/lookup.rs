//! The start of a `$lookup`: it reads its foreign side, and then probes it in memory or by way of the disk.

use std::fmt::{self, Display, Formatter};
use std::sync::{Arc, OnceLock};

use aggrow_column::{Batch, Batches};
use aggrow_value::Result;

use super::probe::{JoinTask, Probe};
use super::spec::JoinStrategy;
use super::spill::run_spilled;
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::stream::{Stream, deferred};
use crate::runtime::transform::{Transform, run_transform};
use crate::spill::{BufferedBatch, SpillableBuffer};

/// The foreign rows that all outer documents have in common, if there are such.
fn foreign_rows(task: &JoinTask) -> Option<Stream> {
    match task.join.strategy {
        JoinStrategy::Hash | JoinStrategy::NestedLoop => {
            Some(task.foreign.run(&task.context.parameters))
        }
        JoinStrategy::Correlated => None,
    }
}

pub fn run_lookup(task: JoinTask, mut input: Stream) -> Stream {
    deferred(move || {
        // What blocks in the input goes first, so that it has the memory to itself.
        let Some(first_round) = input.next().transpose()? else {
            return Ok(input);
        };
        let input = Box::new(std::iter::once(Ok(first_round)).chain(input));
        let context = task.context.clone();
        let foreign = foreign_rows(&task).map(|rows| SpillableBuffer::collect(rows, &context));
        task.open_body();
        let task = Arc::new(task);
        let probe = match foreign {
            Some(buffer) if buffer.is_spilled => return run_spilled(task, input, buffer),
            Some(buffer) => {
                let rows = Materialized {
                    batches: buffer
                        .batches
                        .iter()
                        .map(BufferedBatch::load)
                        .collect::<Result<_>>()?,
                    error: buffer.error,
                };
                Probe::new(task, Some(rows), buffer.reservation)
            }
            None => Probe::new(task, None, context.reserve()),
        };
        Ok(run_transform(Arc::new(probe), input, context))
    })
}

/// A `$lookup` in the batched body of another. It cannot spill, since it sees its outer rows a few at a time.
pub struct NestedLookup {
    task: Arc<JoinTask>,
    probe: OnceLock<Arc<Probe>>,
}

impl NestedLookup {
    pub fn new(task: JoinTask) -> NestedLookup {
        NestedLookup {
            task: Arc::new(task),
            probe: OnceLock::new(),
        }
    }
}

impl Transform for NestedLookup {
    fn open(&self, context: &TaskContext) {
        let collect = |rows| {
            Materialized::collect(
                rows,
                context,
                "a $lookup inside another",
                "its foreign documents",
            )
        };
        let foreign = foreign_rows(&self.task).map(collect);
        let mut reservation = context.reserve();
        reservation.set(foreign.as_ref().map_or(0, Materialized::bytes));
        self.task.open_body();
        let probe = Probe::new(self.task.clone(), foreign, reservation);
        self.probe.get_or_init(|| Arc::new(probe));
    }

    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        let probe = self.probe.get().expect("it has been opened");
        probe.clone().transform(batch, context)
    }
}

impl Display for NestedLookup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.task.join.fmt(f)
    }
}
