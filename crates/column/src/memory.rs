//! The memory limit.
//!
//! An operator, a reader or a writer estimates what it holds and sets its [`Reservation`] to that. Nothing is refused
//! at that point: when the pool is over its limit, the owners of the larger reservations are told to spill.
//!
//! The batch that a thread is working on is in no reservation. Instead each is kept within
//! [`MemoryPool::batch_bytes`], which leaves room for a few on every thread.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use aggrow_value::{Code, Result, ensure};

use crate::Threshold;

/// No machine has less than this to give, so a query that stays below it never asks how much there is.
const SURELY_AVAILABLE: usize = 32 << 20;

/// What cannot be spilled may always take this much, so that no limit refuses a document that MongoDB could hold.
const ALWAYS_ALLOWED: usize = 64 << 20;

/// What a thread takes that no reservation counts: its batches, its stack and its part of the allocator.
pub const THREAD_BYTES: usize = 16 << 20;

/// So many threads run under any limit.
const MIN_THREADS: usize = 4;

/// One batch may take one part in this many of a thread's share of the memory.
const BATCH_FRACTION: usize = 32;

/// Larger batches are no quicker.
const MAX_BATCH_BYTES: Threshold = Threshold::new(16 << 20, 256 << 10);

/// Below this size, the fixed costs of a batch show.
const MIN_BATCH_BYTES: Threshold = Threshold::new(512 << 10, 16 << 10);

/// What is reserved now, by one run or by all runs that have one limit between them.
#[derive(Debug, Default)]
pub struct Usage {
    bytes: AtomicUsize,
    /// How many reservations are not empty.
    reservations: AtomicUsize,
    /// How many runs are working now. Each sizes its buffers by its share of the limit.
    workers: AtomicUsize,
}

impl Usage {
    pub fn set_workers(&self, count: usize) {
        self.workers.store(count, Relaxed);
    }
}

/// One run's view of the memory.
#[derive(Debug)]
pub struct MemoryPool {
    /// `None` for the default, which is worked out when it first matters.
    limit: Option<usize>,
    default_limit: OnceLock<usize>,
    usage: Arc<Usage>,
    is_shared: bool,
    /// What this run has reserved.
    own: Gauge,
}

/// Two thirds of what the machine or its container has. The rest is for the allocator's slack, the page cache and
/// other programs.
fn default_limit() -> usize {
    let Ok(mut system) = sysinfo::System::new() else {
        return usize::MAX;
    };
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let total = system
        .cgroup_limits()
        .map_or(system.total_memory(), |container| container.total_memory);
    // An unknown system reports nothing.
    usize::try_from(total / 3 * 2)
        .ok()
        .filter(|&bytes| bytes > 0)
        .unwrap_or(usize::MAX)
}

impl MemoryPool {
    pub fn new(limit: Option<usize>, shared: Option<Arc<Usage>>) -> MemoryPool {
        MemoryPool {
            limit,
            default_limit: OnceLock::new(),
            is_shared: shared.is_some(),
            usage: shared.unwrap_or_default(),
            own: Gauge::default(),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
            .unwrap_or_else(|| *self.default_limit.get_or_init(default_limit))
    }

    /// How large a batch may be once each row is written out, unless it has only one row. Ask on a thread of the query.
    pub fn batch_bytes(&self) -> usize {
        let parts = BATCH_FRACTION * rayon::current_num_threads() * self.workers();
        let share = self.limit.map_or(usize::MAX, |limit| limit / parts);
        share.clamp(MIN_BATCH_BYTES.get(), MAX_BATCH_BYTES.get())
    }

    pub fn has_default_limit(&self) -> bool {
        self.limit.is_none()
    }

    /// How many of those threads to start.
    pub fn threads_that_fit(&self, wanted: usize) -> usize {
        if wanted <= MIN_THREADS {
            return wanted;
        }
        (self.limit() / THREAD_BYTES).clamp(MIN_THREADS, wanted)
    }

    /// What this run has reserved.
    pub fn reserved(&self) -> usize {
        self.own.bytes.load(Relaxed)
    }

    /// The most that this run has reserved at once.
    pub fn peak(&self) -> usize {
        self.own.peak()
    }

    fn workers(&self) -> usize {
        self.usage.workers.load(Relaxed).max(1)
    }

    /// Whether that many times those bytes are within this run's share of the limit.
    pub fn allows(&self, times: usize, bytes: usize) -> bool {
        self.is_within_limit(bytes.saturating_mul(times).saturating_mul(self.workers()))
    }

    fn is_within_limit(&self, bytes: usize) -> bool {
        (self.limit.is_none() && bytes <= SURELY_AVAILABLE) || bytes <= self.limit()
    }

    pub fn is_over_limit(&self) -> bool {
        !self.is_within_limit(self.usage.bytes.load(Relaxed))
    }

    /// Whether the runs that have this limit between them have used it up.
    pub fn is_crowded(&self) -> bool {
        self.is_shared && self.is_over_limit()
    }

    /// Fails if something that cannot be spilled is too large. The error says that `stage` must hold `what`.
    pub fn require(&self, bytes: usize, stage: &str, what: &str) -> Result<()> {
        self.require_copies(1, bytes, stage, what)
    }

    pub fn require_copies(
        &self,
        copies: usize,
        bytes: usize,
        stage: &str,
        what: &str,
    ) -> Result<()> {
        if bytes <= ALWAYS_ALLOWED {
            return Ok(());
        }
        let needed = bytes.saturating_mul(copies);
        ensure!(
            self.is_within_limit(needed),
            Code::EXCEEDED_MEMORY_LIMIT,
            "{stage} must hold {what} in memory, which takes more than the memory limit of {} MiB",
            self.limit().div_ceil(1 << 20)
        );
        // What other runs can spill they soon will, but only a quarter of the limit may be lent on that hope.
        let others = self
            .usage
            .bytes
            .load(Relaxed)
            .saturating_sub(self.reserved());
        ensure!(
            self.is_within_limit(needed.saturating_add(others) / 5 * 4),
            Code::EXCEEDED_MEMORY_LIMIT,
            "{stage} must hold {what} in memory, and other queries have too much of the memory limit now"
        );
        Ok(())
    }

    fn resize(&self, old: usize, new: usize) {
        match (old, new) {
            (0, 1..) => self.usage.reservations.fetch_add(1, Relaxed),
            (1.., 0) => self.usage.reservations.fetch_sub(1, Relaxed),
            _ => 0,
        };
        self.usage.bytes.fetch_add(new.wrapping_sub(old), Relaxed);
        self.own.resize(old, new);
    }
}

/// What one operator or one run has reserved.
#[derive(Debug, Default)]
pub struct Gauge {
    bytes: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    /// The most that it had reserved at once.
    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    fn resize(&self, old: usize, new: usize) {
        let change = new.wrapping_sub(old);
        let before = self.bytes.fetch_add(change, Relaxed);
        self.peak.fetch_max(before.wrapping_add(change), Relaxed);
    }
}

/// The pool as one operator sees it: its reservations also show on its gauge.
#[derive(Clone, Debug)]
pub struct MemoryConsumer {
    pool: Arc<MemoryPool>,
    gauge: Arc<Gauge>,
}

impl MemoryConsumer {
    pub fn new(pool: &Arc<MemoryPool>, gauge: &Arc<Gauge>) -> MemoryConsumer {
        MemoryConsumer {
            pool: pool.clone(),
            gauge: gauge.clone(),
        }
    }

    /// An empty reservation.
    pub fn reserve(&self) -> Reservation {
        Reservation {
            pool: self.pool.clone(),
            gauge: self.gauge.clone(),
            bytes: 0,
        }
    }
}

impl Deref for MemoryConsumer {
    type Target = MemoryPool;

    fn deref(&self) -> &MemoryPool {
        &self.pool
    }
}

/// Memory that counts against the limit until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    pool: Arc<MemoryPool>,
    gauge: Arc<Gauge>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        self.pool.resize(self.bytes, bytes);
        self.gauge.resize(self.bytes, bytes);
        self.bytes = bytes;
    }

    /// Whether its owner should spill now. One that holds very little need not, since that would only make tiny files
    /// while another operator has the memory.
    pub fn should_spill(&self) -> bool {
        let reservations = self.pool.usage.reservations.load(Relaxed);
        let small_fraction = (8 * rayon::current_num_threads()).max(2 * reservations);
        self.pool.is_over_limit() && !self.pool.allows(small_fraction, self.bytes)
    }

    /// Moves some of its bytes to a new reservation.
    pub fn split_off(&mut self, bytes: usize) -> Reservation {
        let mut part = Reservation {
            pool: self.pool.clone(),
            gauge: self.gauge.clone(),
            bytes: 0,
        };
        self.set(self.bytes - bytes);
        part.set(bytes);
        part
    }

    /// Takes over another reservation.
    pub fn absorb(&mut self, other: Reservation) {
        let bytes = self.bytes + other.bytes;
        drop(other);
        self.set(bytes);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}
