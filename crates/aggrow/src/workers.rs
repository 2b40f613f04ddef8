//! The threads that do a query's work, and the caller's wait for them.

use std::fmt;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aggrow_exec::Resources;
use aggrow_value::{Code, Result, error};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::lanes::Lanes;

/// Room for the deepest pipeline on the deepest document. Only what is used is ever mapped.
const STACK_BYTES: usize = 64 << 20;

/// How often a caller who waits looks whether the query has been stopped.
const PATIENCE: Duration = Duration::from_millis(20);

const MAX_IDLE_POOLS: usize = 4;

/// The pools that an engine and its clones have finished with. Starting threads costs more than a small query, but runs
/// at the same time get a pool each: one that blocks in a caller's source then holds up no other.
#[derive(Clone, Default)]
pub(crate) struct Pools(Arc<Mutex<Vec<Idle>>>);

type Idle = (PoolKey, Arc<ThreadPool>);

/// The threads that were asked for, and the process: a forked one has none of its parent's threads.
type PoolKey = (Option<NonZeroUsize>, u32);

#[derive(Clone, Default)]
pub(crate) struct Threads {
    pub count: Option<NonZeroUsize>,
    pub given: Option<Arc<ThreadPool>>,
    pub cancel_when: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    pub lanes: Option<Arc<Lanes>>,
    idle: Pools,
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads")
            .field("count", &self.count)
            .field("given", &self.given)
            .finish_non_exhaustive()
    }
}

/// Dropping it cancels what still runs.
pub(crate) struct Workers {
    /// Taken when it is first needed.
    pool: Option<Arc<ThreadPool>>,
    pub resources: Arc<Resources>,
    threads: Threads,
    key: PoolKey,
    unfinished: Arc<AtomicUsize>,
    last_asked: Instant,
}

pub(crate) struct Job<T>(Result<Receiver<Result<T>>>);

pub(crate) fn new_pool(threads: Option<NonZeroUsize>) -> Result<Arc<ThreadPool>> {
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads.map_or(0, NonZeroUsize::get))
        .stack_size(STACK_BYTES);
    builder.build().map(Arc::new).map_err(|cause| {
        error!(
            Code::EXCEEDED_MEMORY_LIMIT,
            "cannot start the threads: {cause}"
        )
    })
}

impl Workers {
    pub fn new(threads: &Threads, resources: Arc<Resources>) -> Workers {
        let (key, pool) = ((threads.count, std::process::id()), threads.given.clone());
        Workers {
            pool,
            resources,
            threads: threads.clone(),
            key,
            unfinished: Arc::default(),
            last_asked: Instant::now(),
        }
    }

    pub fn pool(&mut self) -> Result<Arc<ThreadPool>> {
        let reused = || {
            let mut idle = self.threads.idle.0.try_lock().ok()?;
            // Dropping another process's pool would signal threads that are not there.
            idle.extract_if(.., |((_, process), _)| *process != self.key.1)
                .for_each(std::mem::forget);
            idle.iter()
                .rposition(|(own, _)| *own == self.key)
                .map(|at| idle.remove(at).1)
        };
        let pool = self
            .pool
            .clone()
            .or_else(reused)
            .map_or_else(|| new_pool(self.key.0), Ok)?;
        Ok(self.pool.insert(pool).clone())
    }

    /// A caller who is one of the pool's threads does the work at once, since there may be no other to do it.
    pub fn start<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Job<T> {
        let ((sender, receiver), unfinished) = (mpsc::sync_channel(1), self.unfinished.clone());
        unfinished.fetch_add(1, SeqCst);
        let job = move || {
            let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                Err(error!(
                    Code::INTERNAL,
                    "a panic stopped the query: {}",
                    text.unwrap_or_default()
                ))
            });
            unfinished.fetch_sub(1, SeqCst);
            _ = sender.send(outcome);
        };
        let started = match &self.threads.lanes {
            Some(lanes) => lanes.spawn(self.key.0, Box::new(job)),
            None => self.pool().map(|pool| {
                if pool.current_thread_index().is_some() {
                    job()
                } else {
                    pool.spawn(job)
                }
            }),
        };
        Job(started.map(|()| receiver))
    }

    /// It does not wait for the pool to notice that the query has been stopped, which may take until a sort ends.
    pub fn wait<T>(&mut self, job: Job<T>) -> Result<T> {
        let receiver = job.0?;
        loop {
            self.check()?;
            match receiver.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Timeout) => {}
                outcome => {
                    return outcome
                        .map_err(|_| error!(Code::INTERNAL, "the pool has dropped a job"))?;
                }
            }
        }
    }

    pub fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let job = self.start(work);
        self.wait(job)
    }

    /// Fails once the query has been stopped.
    pub fn check(&mut self) -> Result<()> {
        if let Some(is_time) = self
            .threads
            .cancel_when
            .as_ref()
            .filter(|_| self.last_asked.elapsed() >= PATIENCE)
        {
            self.last_asked = Instant::now();
            is_time().then(|| self.resources.cancel());
        }
        self.resources.check()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.resources.cancel();
        if let Some(pool) = self
            .pool
            .take()
            .filter(|_| self.threads.given.is_none() && self.unfinished.load(SeqCst) == 0)
        {
            let mut idle = self
                .threads
                .idle
                .0
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            idle.push((self.key, pool));
            let excess = idle.len().saturating_sub(MAX_IDLE_POOLS);
            idle.drain(..excess);
        }
    }
}
