//! Streams of morsels, and the operators' ways to make and change them.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::{Collation, Error, Result};

use crate::row_errors::until_error;
use crate::{InOrder, Metrics};

/// Rounds of morsels, in order. Only the thread that drives the query asks for the next round, holding no lock, so
/// a blocking operator may use the whole pool to make one. All threads then share its morsels.
pub type Stream = Box<dyn Iterator<Item = Result<Morsels>> + Send>;

/// What one operator needs besides its part of the plan.
#[derive(Clone)]
pub struct Operator {
    pub collation: Collation,
    pub batch_size: usize,
    pub metrics: Arc<Metrics>,
}

/// A stream of one round, made when it is asked for.
pub fn deferred(make: impl FnOnce() -> Result<Morsels> + Send + 'static) -> Stream {
    Box::new(std::iter::once_with(make))
}

/// A stage that treats each document on its own. It may cut its result into several batches.
pub type Step = Arc<dyn Fn(Batch) -> Batches + Send + Sync>;

/// Makes a step, on the thread that drives the query: a join first reads its other side.
pub type LazyStep = Box<dyn FnOnce() -> Step + Send>;

/// All that a stream gave.
#[derive(Clone, Default)]
pub struct Collected {
    pub batches: Vec<Batch>,
    /// What ended it early.
    pub error: Option<Error>,
}

impl Collected {
    pub fn new(stream: Stream) -> Collected {
        let (mut stream, mut collected) = (InOrder::new(stream), Collected::default());
        while collected.error.is_none()
            && let Some(wave) = stream.next_wave(u64::MAX, Ok)
        {
            collected.error =
                wave.into_iter().try_for_each(|batch| batch.map(|batch| collected.batches.push(batch))).err();
        }
        collected
    }

    pub fn whole(self) -> Result<Batch> {
        self.error.map_or_else(|| Ok(Batch::concat(self.batches)), Err)
    }

    pub fn morsels(self) -> Morsels {
        let results = self.batches.into_iter().map(Ok).chain(self.error.map(Err));
        Box::new(results.enumerate().map(|(number, result)| Morsel::lazy(number, || result)))
    }

    pub fn stream(self) -> Stream {
        deferred(|| Ok(self.morsels()))
    }
}

impl Operator {
    /// The same settings, for a part of an operator whose rows are not its output.
    pub fn uncounted(&self) -> Operator {
        Operator { metrics: Arc::new(Metrics::new(String::new())), ..self.clone() }
    }

    /// The step that applies a function of rows.
    pub fn step(&self, work: impl Fn(&Batch, &Collation) -> Result<Batch> + Send + Sync + 'static) -> LazyStep {
        let Operator { collation, metrics, .. } = self.clone();
        let step = move |batch: Batch| -> Batches {
            let results = metrics.timed(|| until_error(&batch, |rows| work(rows, &collation)));
            results.iter().flatten().flatten().for_each(|batch| metrics.count(batch.len()));
            Box::new(results.into_iter().flatten())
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
                Morsel { number, batches: Box::new(batches.flat_map(apply)) }
            })) as Morsels)
        }))
    }

    pub fn transform(
        &self,
        input: Stream,
        work: impl Fn(&Batch, &Collation) -> Result<Batch> + Send + Sync + 'static,
    ) -> Stream {
        self.expand(input, self.step(work))
    }

    /// Counts and times the making of batches.
    pub fn measured(&self, mut morsels: Morsels) -> Morsels {
        let metrics = self.metrics.clone();
        Box::new(std::iter::from_fn(move || {
            let Morsel { number, batches } = metrics.timed(|| morsels.next())?;
            Some(Morsel { number, batches: metrics.clone().measured(batches) })
        }))
    }

    /// The output of a blocking operator: `make` builds each batch-sized range of its rows, in parallel.
    pub fn emit(&self, rows: usize, make: impl Fn(Range<usize>) -> Batch + Send + Sync + 'static) -> Morsels {
        let (make, size) = (Arc::new(make), self.batch_size);
        self.measured(Box::new((0..rows).step_by(size).enumerate().map(move |(number, start)| {
            let make = make.clone();
            Morsel::lazy(number, move || Ok(make(start..rows.min(start.saturating_add(size)))))
        })))
    }
}
