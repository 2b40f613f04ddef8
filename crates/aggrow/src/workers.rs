//! The threads that do a query's work, and the caller's wait for them.

use std::fmt;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use aggrow_exec::Resources;
use aggrow_value::{Code, Result, error};
use rayon::{ThreadPool, ThreadPoolBuilder};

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
    idle: Pools,
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").field("count", &self.count).field("given", &self.given).finish_non_exhaustive()
    }
}

/// Dropping it cancels what still runs.
pub(crate) struct Workers {
    pub pool: Arc<ThreadPool>,
    pub resources: Arc<Resources>,
    threads: Threads,
    key: PoolKey,
    unfinished: Arc<AtomicUsize>,
    last_asked: Instant,
}

pub(crate) struct Job<T>(Receiver<Result<T>>);

impl Workers {
    pub fn new(threads: &Threads, resources: Arc<Resources>) -> Result<Workers> {
        let key = (threads.count, std::process::id());
        let reused = || {
            let mut idle = threads.idle.0.try_lock().ok()?;
            // Dropping another process's pool would signal threads that are not there.
            idle.extract_if(.., |((_, process), _)| *process != key.1).for_each(std::mem::forget);
            idle.iter().rposition(|(own, _)| *own == key).map(|at| idle.remove(at).1)
        };
        let builder = ThreadPoolBuilder::new().num_threads(key.0.map_or(0, NonZeroUsize::get)).stack_size(STACK_BYTES);
        let pool = threads.given.clone().or_else(reused).map_or_else(|| builder.build().map(Arc::new), Ok);
        let pool = pool.map_err(|cause| error!(Code::EXCEEDED_MEMORY_LIMIT, "cannot start the threads: {cause}"))?;
        let (threads, unfinished) = (threads.clone(), Arc::default());
        Ok(Workers { pool, resources, threads, key, unfinished, last_asked: Instant::now() })
    }

    /// A caller who is one of the pool's threads does the work at once, since there may be no other to do it.
    pub fn start<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Job<T> {
        let ((sender, receiver), unfinished) = (mpsc::sync_channel(1), self.unfinished.clone());
        unfinished.fetch_add(1, SeqCst);
        let job = move || {
            let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                Err(error!(Code::INTERNAL, "a panic stopped the query: {}", text.unwrap_or_default()))
            });
            unfinished.fetch_sub(1, SeqCst);
            _ = sender.send(outcome);
        };
        if self.pool.current_thread_index().is_some() {
            job()
        } else {
            self.pool.spawn(job)
        }
        Job(receiver)
    }

    /// It does not wait for the pool to notice that the query has been stopped, which may take until a sort ends.
    pub fn wait<T>(&mut self, job: Job<T>) -> Result<T> {
        loop {
            self.check()?;
            if let Ok(outcome) = job.0.recv_timeout(PATIENCE) {
                return outcome;
            }
        }
    }

    pub fn run<T: Send + 'static>(&mut self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        self.wait(self.start(work))
    }

    /// Fails once the query has been stopped.
    pub fn check(&mut self) -> Result<()> {
        if let Some(is_time) = self.threads.cancel_when.as_ref().filter(|_| self.last_asked.elapsed() >= PATIENCE) {
            self.last_asked = Instant::now();
            is_time().then(|| self.resources.cancel());
        }
        self.resources.check()
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.resources.cancel();
        if self.threads.given.is_none() && self.unfinished.load(SeqCst) == 0 {
            let mut idle = self.threads.idle.0.lock().unwrap_or_else(PoisonError::into_inner);
            idle.push((self.key, self.pool.clone()));
            let excess = idle.len().saturating_sub(MAX_IDLE_POOLS);
            idle.drain(..excess);
        }
    }
}
