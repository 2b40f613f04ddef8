//! Streams of morsels, and the operators' ways to make and change them.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::{Collation, Result};

use crate::Metrics;
use crate::row_errors::until_error;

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

impl Operator {
    /// Applies a function of rows to each batch, on the thread that made the batch.
    pub fn transform(
        self,
        input: Stream,
        work: impl Fn(&Batch, &Collation) -> Result<Batch> + Send + Sync + 'static,
    ) -> Stream {
        let step = Arc::new(move |batch: Result<Batch>| {
            let results = match batch {
                Ok(batch) if batch.is_empty() => [None, None],
                Ok(batch) => self.metrics.timed(|| until_error(&batch, |rows| work(rows, &self.collation))),
                Err(error) => [Some(Err(error)), None],
            };
            results.iter().flatten().flatten().for_each(|batch| self.metrics.count(batch.len()));
            results.into_iter().flatten()
        });
        Box::new(input.map(move |round| {
            let step = step.clone();
            Ok(Box::new(round?.map(move |Morsel { number, batches }| {
                let step = step.clone();
                Morsel { number, batches: Box::new(batches.flat_map(move |batch| step(batch))) }
            })) as Morsels)
        }))
    }

    /// Counts and times the making of batches.
    pub fn measured(&self, morsels: Morsels) -> Morsels {
        let metrics = self.metrics.clone();
        let mut morsels = morsels;
        Box::new(std::iter::from_fn(move || {
            let Morsel { number, mut batches } = metrics.timed(|| morsels.next())?;
            let metrics = metrics.clone();
            let batches: Batches = Box::new(std::iter::from_fn(move || {
                let batch = metrics.timed(|| batches.next())?;
                Some(batch.inspect(|batch| metrics.count(batch.len())))
            }));
            Some(Morsel { number, batches })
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
