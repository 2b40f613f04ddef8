//! Streams of morsels, and the operators' ways to make and change them.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::{Collation, Error, Result};

use crate::runtime::resources::Reservation;
use crate::runtime::row_errors::until_error;
use crate::runtime::split::split_to_fit;
use crate::{InOrder, Metrics, Resources};

/// Rounds of morsels, in order. Only the thread that drives the query asks for the next round, holding no lock, so
/// a blocking operator may use the whole pool to make one. All threads then share its morsels.
pub type Stream = Box<dyn Iterator<Item = Result<Morsels>> + Send>;

/// What one operator needs besides its part of the plan.
#[derive(Clone)]
pub struct TaskContext {
    pub collation: Collation,
    pub batch_size: usize,
    pub metrics: Arc<Metrics>,
    pub resources: Arc<Resources>,
}

/// A stream of one round, made when it is asked for.
pub fn deferred(make: impl FnOnce() -> Result<Morsels> + Send + 'static) -> Stream {
    Box::new(std::iter::once_with(make))
}

/// A stream that is made when its first round is asked for.
pub fn deferred_stream(make: impl FnOnce() -> Result<Stream> + Send + 'static) -> Stream {
    Box::new(
        std::iter::once_with(make)
            .flat_map(|made| made.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))),
    )
}

/// A stage that treats each document on its own. It may cut its result into several batches.
pub type Step = Arc<dyn Fn(Batch) -> Batches + Send + Sync>;

/// Makes a step, on the thread that drives the query: a join first reads its other side.
pub type LazyStep = Box<dyn FnOnce() -> Step + Send>;

/// All that a stream gave, in memory.
#[derive(Clone, Default)]
pub struct Collected {
    pub batches: Vec<Batch>,
    /// What ended it early.
    pub error: Option<Error>,
}

impl Collected {
    /// If it is too large, the error says that the `stage` must hold `what`.
    pub fn new(stream: Stream, context: &TaskContext, stage: &str, what: &str) -> Collected {
        let (mut stream, mut batches, mut bytes) =
            (InOrder::new(stream, &context.resources), Vec::new(), 0);
        let error = std::iter::from_fn(|| stream.next_batches(u64::MAX))
            .flatten()
            .try_for_each(|batch| {
                bytes += 2 * batches.push_mut(batch?.compacted()).bytes();
                context.resources.require(bytes, stage, what)
            });
        Collected {
            batches,
            error: error.err(),
        }
    }

    pub fn whole(self) -> Result<Batch> {
        self.error
            .map_or_else(|| Ok(Batch::concat(self.batches)), Err)
    }

    pub fn morsels(self) -> Morsels {
        let results = self.batches.into_iter().map(Ok).chain(self.error.map(Err));
        Box::new(
            results
                .enumerate()
                .map(|(number, result)| Morsel::lazy(number, || result)),
        )
    }

    pub fn stream(self) -> Stream {
        deferred(|| Ok(self.morsels()))
    }
}

impl TaskContext {
    /// The same settings, for a part of an operator whose rows are not its output.
    pub fn uncounted(&self) -> TaskContext {
        TaskContext {
            metrics: Arc::new(Metrics::new(String::new())),
            ..self.clone()
        }
    }

    /// The step that applies a function of rows.
    pub fn step(
        &self,
        work: impl Fn(&Batch, &TaskContext) -> Result<Batch> + Send + Sync + 'static,
    ) -> LazyStep {
        let shared = Arc::new((work, self.clone()));
        let step = move |batch: Batch| -> Batches {
            let (shared, metrics, len) = (shared.clone(), shared.1.metrics.clone(), batch.len());
            let run = move |rows: &Batch| shared.0(rows, &shared.1);
            let rows_at = move |rows: Range<usize>| {
                if rows.len() == len {
                    batch.clone()
                } else {
                    batch.slice(rows)
                }
            };
            let (again, own_rows) = (run.clone(), rows_at.clone());
            let results = split_to_fit(len, move |rows| run(&rows_at(rows))).flat_map(
                move |(rows, outcome)| match outcome {
                    Ok(result) => [Some(Ok(result)), None],
                    Err(error) => until_error(&own_rows(rows), error, &again),
                },
            );
            metrics.measured(results.flatten())
        };
        Box::new(|| Arc::new(step))
    }

    /// Applies a step to each batch, on the thread that made the batch.
    pub fn expand(&self, input: Stream, step: LazyStep) -> Stream {
        let step = LazyLock::new(step);
        Box::new(input.map(move |round| {
            let (round, step) = (round?, step.clone());
            Ok(Box::new(round.map(move |Morsel { number, batches }| {
                let step = step.clone();
                let apply = move |batch: Result<Batch>| match batch {
                    Ok(batch) if batch.is_empty() => Box::new(std::iter::empty()),
                    Ok(batch) => step(batch),
                    Err(error) => Box::new(std::iter::once(Err(error))),
                };
                Morsel {
                    number,
                    batches: Box::new(batches.flat_map(apply)),
                }
            })) as Morsels)
        }))
    }

    pub fn transform(
        &self,
        input: Stream,
        work: impl Fn(&Batch, &TaskContext) -> Result<Batch> + Send + Sync + 'static,
    ) -> Stream {
        self.expand(input, self.step(work))
    }

    /// Counts and times the making of batches.
    pub fn measured(&self, mut morsels: Morsels) -> Morsels {
        let metrics = self.metrics.clone();
        Box::new(std::iter::from_fn(move || {
            let Morsel { number, batches } = metrics.timed(|| morsels.next())?;
            Some(Morsel {
                number,
                batches: metrics.clone().measured(batches),
            })
        }))
    }

    /// The same as [`TaskContext::emit`], with the reservation of what `make` holds.
    pub fn emit_holding(
        &self,
        reservation: Reservation,
        rows: usize,
        make: impl Fn(Range<usize>) -> Batch + Send + Sync + 'static,
    ) -> Morsels {
        self.emit(rows, move |rows| (&reservation, make(rows)).1)
    }

    /// The output of a blocking operator: `make` builds each batch-sized range of its rows, in parallel.
    pub fn emit(
        &self,
        rows: usize,
        make: impl Fn(Range<usize>) -> Batch + Send + Sync + 'static,
    ) -> Morsels {
        let (make, size) = (Arc::new(make), self.batch_size);
        self.measured(Box::new((0..rows).step_by(size).enumerate().map(
            move |(number, start)| {
                let make = make.clone();
                Morsel::lazy(number, move || {
                    Ok(make(start..rows.min(start.saturating_add(size))))
                })
            },
        )))
    }
}
