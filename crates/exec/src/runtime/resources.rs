//! What one run of a query may use: memory, temporary files and time.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use aggrow_value::{Code, Result, bail, codes, ensure};

codes! { TIMED_OUT = 50, CANCELLED = 11601 }

/// No machine has less than this to give, so a query that stays below it never asks how much there is.
const SURELY_AVAILABLE: usize = 32 << 20;

/// What cannot be spilled may always take this much, so that no limit refuses a document that MongoDB could hold.
const ALWAYS_ALLOWED: usize = 64 << 20;

#[derive(Clone, Debug, Default)]
pub struct Allowance {
    /// By default, most of what the machine or its container has.
    pub memory: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub time: Option<Duration>,
    /// When the time began, if that was before this run.
    pub start: Option<Instant>,
    /// The memory in use by all runs that share the limit. Without it, each run has the limit to itself.
    pub shared: Option<Arc<Usage>>,
}

#[derive(Debug, Default)]
pub struct Usage {
    bytes: AtomicUsize,
    reservations: AtomicUsize,
}

#[derive(Debug)]
pub struct Resources {
    allowance: Allowance,
    start: Instant,
    is_cancelled: AtomicBool,
    available: OnceLock<usize>,
    used: Arc<Usage>,
    peak: AtomicUsize,
    pub(crate) spilled: AtomicU64,
}

fn available() -> usize {
    let Ok(mut system) = sysinfo::System::new() else {
        return usize::MAX;
    };
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let total = system
        .cgroup_limits()
        .map_or(system.total_memory(), |container| container.total_memory);
    // The rest is for the allocator's slack, the page cache and other programs. An unknown system reports nothing.
    usize::try_from(total / 3 * 2)
        .ok()
        .filter(|&bytes| bytes > 0)
        .unwrap_or(usize::MAX)
}

impl Resources {
    pub fn new(allowance: Allowance) -> Arc<Resources> {
        let (is_cancelled, available, peak, spilled) = Default::default();
        let used = allowance.shared.clone().unwrap_or_default();
        let start = allowance.start.unwrap_or_else(Instant::now);
        Arc::new(Resources {
            allowance,
            start,
            is_cancelled,
            available,
            used,
            peak,
            spilled,
        })
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// Fails once the query has been cancelled, or its time is up.
    pub fn check(&self) -> Result<()> {
        if let Some(time) = self
            .allowance
            .time
            .filter(|&time| self.start.elapsed() >= time)
        {
            bail!(
                TIMED_OUT,
                "the query was stopped at its time limit of {time:?}"
            );
        }
        ensure!(
            !self.is_cancelled.load(Relaxed),
            CANCELLED,
            "the query was cancelled"
        );
        Ok(())
    }

    /// The most memory that has been reserved at once, and the bytes that have been spilled.
    pub fn usage(&self) -> (usize, u64) {
        (self.peak.load(Relaxed), self.spilled.load(Relaxed))
    }

    pub(crate) fn temp_dir(&self) -> PathBuf {
        self.allowance
            .temp_dir
            .clone()
            .unwrap_or_else(std::env::temp_dir)
    }

    pub(crate) fn limit(&self) -> usize {
        self.allowance
            .memory
            .unwrap_or_else(|| *self.available.get_or_init(available))
    }

    /// Whether that many times those bytes are within the limit.
    pub(crate) fn allows(&self, times: usize, bytes: usize) -> bool {
        let bytes = bytes.saturating_mul(times);
        (self.allowance.memory.is_none() && bytes <= SURELY_AVAILABLE) || bytes <= self.limit()
    }

    /// Whether the runs that share this one's limit have used it up.
    pub(crate) fn is_crowded(&self) -> bool {
        self.allowance.shared.is_some() && !self.allows(1, self.used.bytes.load(Relaxed))
    }

    /// Fails if something that cannot be spilled is too large.
    pub(crate) fn require(&self, bytes: usize, stage: &str, what: &str) -> Result<()> {
        self.require_copies(1, bytes, stage, what)
    }

    pub(crate) fn require_copies(
        &self,
        copies: usize,
        bytes: usize,
        stage: &str,
        what: &str,
    ) -> Result<()> {
        ensure!(
            bytes <= ALWAYS_ALLOWED || self.allows(copies, bytes),
            Code::EXCEEDED_MEMORY_LIMIT,
            "{stage} must hold {what} in memory, which takes more than the memory limit of {} MiB",
            self.limit().div_ceil(1 << 20)
        );
        Ok(())
    }

    pub(crate) fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation {
            resources: self.clone(),
            bytes: 0,
        }
    }
}

/// Memory that counts against the limit until this is dropped.
pub struct Reservation {
    resources: Arc<Resources>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn set(&mut self, bytes: usize) {
        let Resources { used, peak, .. } = &*self.resources;
        used.reservations.fetch_add(
            usize::from(bytes > 0).wrapping_sub((self.bytes > 0).into()),
            Relaxed,
        );
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.bytes, bytes));
        peak.fetch_max(
            used.bytes.fetch_add(change, Relaxed).wrapping_add(change),
            Relaxed,
        );
    }

    /// Sets it, and tells whether its owner should now spill. One that holds very little need not, since that would
    /// only make tiny files while another operator has the memory.
    #[must_use]
    pub fn overflows_at(&mut self, bytes: usize) -> bool {
        self.set(bytes);
        let Usage {
            bytes: used,
            reservations,
        } = &*self.resources.used;
        let shares = (8 * rayon::current_num_threads()).max(2 * reservations.load(Relaxed));
        !self.resources.allows(1, used.load(Relaxed)) && !self.resources.allows(shares, bytes)
    }

    /// Takes over another.
    pub fn join(&mut self, other: Reservation) {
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
