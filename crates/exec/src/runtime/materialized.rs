//! A whole stream in memory, for what cannot be spilled: the result of a `$facet`, or of a `$lookup` for one document.

use aggrow_column::{Batch, Morsel, Morsels, Reservation};
use aggrow_value::{Error, Result};

use super::context::TaskContext;
use super::ordered::OrderedStream;
use super::stream::{Stream, one_round};

#[derive(Clone, Default)]
pub struct Materialized {
    pub batches: Vec<Batch>,
    /// What ended the stream early. It counts only for a reader who gets that far.
    pub error: Option<Error>,
}

impl Materialized {
    pub fn of(batches: Vec<Batch>) -> Materialized {
        Materialized {
            batches,
            error: None,
        }
    }

    /// Runs a stream to its end. If it is too large, the error says that `stage` must hold `what`.
    pub fn collect(
        stream: Stream,
        context: &TaskContext,
        stage: &'static str,
        what: &'static str,
    ) -> Materialized {
        let mut collector = Collector::new(context, stage, what);
        let outcome = collector.push_all(stream);
        Materialized {
            batches: collector.batches,
            error: outcome.err(),
        }
    }

    /// Takes the batches as a round, if there are any.
    pub fn flush(batches: &mut Vec<Batch>) -> Option<Morsels> {
        (!batches.is_empty()).then(|| Materialized::of(std::mem::take(batches)).into_morsels())
    }

    pub fn into_batch(self) -> Result<Batch> {
        match self.error {
            Some(error) => Err(error),
            None => Ok(Batch::concat(self.batches)),
        }
    }

    pub fn into_morsels(self) -> Morsels {
        let results = self.batches.into_iter().map(Ok).chain(self.error.map(Err));
        let morsel = |(number, result)| Morsel::lazy(number, || result);
        Box::new(results.enumerate().map(morsel))
    }

    pub fn into_stream(self) -> Stream {
        one_round(self.into_morsels())
    }
}

/// Gathers batches that must all be in memory, and fails when they do not fit.
pub struct Collector {
    batches: Vec<Batch>,
    reservation: Reservation,
    context: TaskContext,
    stage: &'static str,
    what: &'static str,
}

impl Collector {
    /// Its error says that `stage` must hold `what`.
    pub fn new(context: &TaskContext, stage: &'static str, what: &'static str) -> Collector {
        Collector {
            batches: Vec::new(),
            reservation: context.reserve(),
            context: context.clone(),
            stage,
            what,
        }
    }

    pub fn push(&mut self, batch: Batch) -> Result<()> {
        let batch = batch.compacted();
        self.reservation
            .set(self.reservation.bytes() + batch.bytes());
        self.batches.push(batch);
        // Joining the batches will copy them.
        self.context
            .memory()
            .require(2 * self.reservation.bytes(), self.stage, self.what)
    }

    /// Runs a stream to its end, and frees what its operators hold.
    pub fn push_all(&mut self, stream: Stream) -> Result<()> {
        let mut stream = OrderedStream::new(stream, &self.context);
        std::iter::from_fn(|| stream.next_batches(u64::MAX))
            .flatten()
            .try_for_each(|batch| self.push(batch?))
    }

    /// The rows since the last call. They still count, for as long as the collector lasts.
    pub fn take_batch(&mut self) -> Batch {
        Batch::concat(std::mem::take(&mut self.batches))
    }

    pub fn into_batch(self) -> Batch {
        Batch::concat(self.batches)
    }
}
