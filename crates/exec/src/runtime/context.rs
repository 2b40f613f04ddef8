//! What one run of an operator needs besides its node of the plan.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, MemoryConsumer, MemoryPool, Morsel, Morsels, Reservation};
use aggrow_value::{Collation, Constant, Variable};

use super::metrics::Metrics;
use super::resources::Resources;

/// The values of a `$lookup`'s variables, while its pipeline runs for one outer document.
pub type Parameters = Arc<[(Variable, Constant)]>;

#[derive(Clone)]
pub struct TaskContext {
    pub collation: Collation,
    pub batch_size: usize,
    pub parameters: Parameters,
    pub resources: Arc<Resources>,
    /// The operator's own. Its reservations and spill files report to them.
    pub metrics: Arc<Metrics>,
}

impl TaskContext {
    /// The context of a whole query, from which those of its operators are made.
    pub fn new(collation: Collation, batch_size: usize, resources: &Arc<Resources>) -> TaskContext {
        TaskContext {
            collation,
            batch_size,
            parameters: Parameters::default(),
            resources: resources.clone(),
            metrics: Arc::default(),
        }
    }

    pub fn with_metrics(&self, metrics: &Arc<Metrics>) -> TaskContext {
        TaskContext {
            metrics: metrics.clone(),
            ..self.clone()
        }
    }

    pub fn memory(&self) -> &MemoryPool {
        &self.resources.memory
    }

    /// An empty reservation.
    pub fn reserve(&self) -> Reservation {
        self.consumer().reserve()
    }

    pub fn consumer(&self) -> MemoryConsumer {
        MemoryConsumer::new(&self.resources.memory, &self.metrics.reserved)
    }

    /// How many rows, of `rows` that hold `bytes` between them, make one batch.
    pub fn rows_per_batch(&self, rows: usize, bytes: usize) -> usize {
        let row_bytes = bytes.div_ceil(rows.max(1)).max(1);
        (self.memory().batch_bytes() / row_bytes).clamp(1, self.batch_size)
    }

    /// The output of a blocking operator. `make` builds each batch-sized range of its `rows`, on any thread.
    pub fn emit(
        &self,
        rows: usize,
        make: impl Fn(Range<usize>) -> Batch + Send + Sync + 'static,
    ) -> Morsels {
        self.emit_sized(rows, 0, make)
    }

    /// The same for rows that hold `bytes` between them, in batches that are bounded in bytes too. Choosing rows copies
    /// only their parts of a fixed size, so the mean size of a row is enough to know.
    pub fn emit_sized(
        &self,
        rows: usize,
        bytes: usize,
        make: impl Fn(Range<usize>) -> Batch + Send + Sync + 'static,
    ) -> Morsels {
        let make = Arc::new(make);
        let size = self.rows_per_batch(rows, bytes);
        let morsel = move |(number, start): (usize, usize)| {
            let make = make.clone();
            let range = start..rows.min(start.saturating_add(size));
            Morsel::lazy(number, move || Ok(make(range)))
        };
        Box::new((0..rows).step_by(size).enumerate().map(morsel))
    }

    /// The same for documents that are all at hand.
    pub fn emit_documents(&self, documents: Column) -> Morsels {
        self.emit_sized(documents.len(), documents.bytes(), move |rows| {
            Batch::new(documents.slice(rows))
        })
    }
}
