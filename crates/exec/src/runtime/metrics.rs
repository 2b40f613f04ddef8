//! What an operator did, for `explain --analyze`.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use aggrow_column::{Batches, Gauge, Morsel, Morsels};

use super::stream::Stream;

thread_local! {
    /// The time that the innermost timed section of this thread has spent in other timed sections. An operator pulls
    /// its input while it is being timed, and that time belongs to the operators before it.
    static NESTED_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[derive(Debug, Default)]
pub struct Metrics {
    rows: AtomicU64,
    examined_rows: AtomicU64,
    nanoseconds: AtomicU64,
    fallback_rows: AtomicU64,
    pub(crate) reserved: Arc<Gauge>,
    spilled_bytes: AtomicU64,
}

impl Metrics {
    /// The rows that came out.
    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// For a scan, the rows that it read, whether or not its filter kept them.
    pub fn examined_rows(&self) -> u64 {
        self.examined_rows.load(Relaxed).max(self.rows())
    }

    /// The operator's own time, summed over the threads that took its batches.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    /// The values that a function computed one at a time, by its definition, because no kernel took them.
    pub fn fallback_rows(&self) -> u64 {
        self.fallback_rows.load(Relaxed)
    }

    /// The most that it had reserved at once.
    pub fn peak_bytes(&self) -> usize {
        self.reserved.peak()
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.spilled_bytes.load(Relaxed)
    }

    pub fn count_rows(&self, rows: usize) {
        self.rows.fetch_add(rows as u64, Relaxed);
    }

    pub fn count_examined(&self, rows: usize) {
        self.examined_rows.fetch_add(rows as u64, Relaxed);
    }

    pub fn count_fallback(&self, rows: usize) {
        self.fallback_rows.fetch_add(rows as u64, Relaxed);
    }

    pub fn count_spilled(&self, bytes: usize) {
        self.spilled_bytes.fetch_add(bytes as u64, Relaxed);
    }

    /// Adds the time of `work`, less that of the timed sections inside it.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let enclosing = NESTED_TIME.take();
        let start = Instant::now();
        let result = work();
        let elapsed = start.elapsed();
        let nested = NESTED_TIME.replace(enclosing + elapsed);
        let own = elapsed.saturating_sub(nested);
        self.nanoseconds.fetch_add(own.as_nanos() as u64, Relaxed);
        result
    }

    /// Counts the rows of an operator's output, and times all that is done to make it.
    pub fn measure(self: &Arc<Self>, mut output: Stream) -> Stream {
        let metrics = self.clone();
        Box::new(std::iter::from_fn(move || {
            let round = metrics.timed(|| output.next())?;
            Some(round.map(|morsels| metrics.measure_morsels(morsels)))
        }))
    }

    fn measure_morsels(self: &Arc<Self>, mut morsels: Morsels) -> Morsels {
        let metrics = self.clone();
        Box::new(std::iter::from_fn(move || {
            let Morsel { number, batches } = metrics.timed(|| morsels.next())?;
            let batches = metrics.measure_batches(batches);
            Some(Morsel { number, batches })
        }))
    }

    pub fn measure_batches(self: &Arc<Self>, mut batches: Batches) -> Batches {
        let metrics = self.clone();
        Box::new(std::iter::from_fn(move || {
            let batch = metrics.timed(|| batches.next())?;
            Some(batch.inspect(|batch| metrics.count_rows(batch.len())))
        }))
    }
}

/// Keeps the time of `work` out of the enclosing timed section. It is for a thread that waits for others.
pub fn untimed<T>(work: impl FnOnce() -> T) -> T {
    Metrics::default().timed(work)
}
