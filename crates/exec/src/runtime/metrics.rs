//! What each operator did, for `explain --analyze`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use aggrow_column::{Batch, Batches};
use aggrow_value::Result;

pub struct Metrics {
    pub operator: String,
    rows: AtomicU64,
    nanoseconds: AtomicU64,
    fallback_rows: AtomicU64,
}

impl Metrics {
    pub(crate) fn new(operator: String) -> Metrics {
        Metrics {
            operator,
            rows: AtomicU64::new(0),
            nanoseconds: AtomicU64::new(0),
            fallback_rows: AtomicU64::new(0),
        }
    }

    /// The rows that came out.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// The operator's own time, summed over the threads.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    /// The values that a function computed one at a time, by its definition, because no kernel took them.
    pub fn fallback_rows(&self) -> u64 {
        self.fallback_rows.load(Relaxed)
    }

    pub(crate) fn count_fallback(&self, rows: usize) {
        self.fallback_rows.fetch_add(rows as u64, Relaxed);
    }

    pub(crate) fn count(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Relaxed);
    }

    /// Counts and times the making of batches.
    pub(crate) fn measured(
        self: Arc<Self>,
        mut batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
    ) -> Batches {
        Box::new(std::iter::from_fn(move || {
            Some(
                self.timed(|| batches.next())?
                    .inspect(|batch| self.count(batch.len())),
            )
        }))
    }

    pub(crate) fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.nanoseconds
            .fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }
}
