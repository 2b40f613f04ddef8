//! A query's work runs on a rayon pool while the caller's thread only waits. The caller can so notice a timeout or a
//! Ctrl-C at once, even during a long sort, and needs no deep stack of its own.

mod process;
mod query_pools;
mod shared_limit;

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

pub(crate) use process::Process;
pub use query_pools::QueryPools;
pub use shared_limit::SharedLimit;

/// Room for the deepest pipeline on the deepest document. Only what is used is ever mapped.
const STACK_BYTES: usize = 64 << 20;

/// How often a caller who waits looks whether the query has been stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How often it looks for work of its own, if it may get some.
const ERRAND_INTERVAL: Duration = Duration::from_micros(200);

const MAX_IDLE_POOLS: usize = 4;

/// The pools that an engine and its clones have finished with. Starting threads costs more than a small query, but runs
/// at the same time get a pool each: one that blocks in a caller's source then holds up no other.
#[derive(Clone, Default)]
struct IdlePools {
    pools: Arc<Mutex<Vec<IdlePool>>>,
}

struct IdlePool {
    key: PoolKey,
    pool: Arc<ThreadPool>,
}

#[derive(Clone, Copy, PartialEq)]
struct PoolKey {
    /// `None` for one on each core.
    threads: Option<NonZeroUsize>,
    process: Process,
}

impl IdlePools {
    fn take(&self, key: PoolKey) -> Option<Arc<ThreadPool>> {
        let mut pools = self.pools.try_lock().ok()?;
        // Dropping another process's pool would signal threads that are not there.
        pools
            .extract_if(.., |idle| idle.key.process != key.process)
            .for_each(std::mem::forget);
        let index = pools.iter().rposition(|idle| idle.key == key)?;
        Some(pools.remove(index).pool)
    }

    fn put(&self, key: PoolKey, pool: Arc<ThreadPool>) {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.push(IdlePool { key, pool });
        let excess = pools.len().saturating_sub(MAX_IDLE_POOLS);
        pools.drain(..excess);
    }
}

#[derive(Clone, Default)]
pub(crate) struct ThreadOptions {
    pub count: Option<NonZeroUsize>,
    pub given: Option<Arc<ThreadPool>>,
    pub cancel_when: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    errand: Option<Arc<dyn Fn() + Send + Sync>>,
    query_pools: Option<QueryPools>,
    idle: IdlePools,
}

/// The thread that waits for a query. Some sources can be read only there, as Python's generators over a database
/// connection can.
pub struct Waiter;

impl Waiter {
    /// Has it call `errand` many times a millisecond, for as long as it waits for one of the engine's queries.
    pub fn attach(engine: &mut crate::Engine, errand: impl Fn() + Send + Sync + 'static) {
        engine.threads.errand = Some(Arc::new(errand));
    }
}

impl ThreadOptions {
    /// How many threads a run gets. `None` is one for each core, which no default limit is too small for.
    fn fitting_count(&self, resources: &Resources) -> Option<NonZeroUsize> {
        let memory = resources.consumer();
        let wanted = match self.count {
            None if memory.has_default_limit() => return None,
            None => std::thread::available_parallelism().ok()?,
            Some(count) => count,
        };
        NonZeroUsize::new(memory.threads_that_fit(wanted.get()))
    }
}

impl fmt::Debug for ThreadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadOptions")
            .field("count", &self.count)
            .field("given", &self.given)
            .finish_non_exhaustive()
    }
}

/// The threads of one run. Dropping it cancels what still runs.
pub(crate) struct RunThreads {
    /// Taken when it is first needed.
    pool: Option<Arc<ThreadPool>>,
    pub resources: Arc<Resources>,
    options: ThreadOptions,
    key: PoolKey,
    unfinished: Arc<AtomicUsize>,
    last_asked: Instant,
}

/// Work that has been handed to the pool.
pub(crate) struct Pending<T> {
    /// An error if no thread could be started.
    receiver: Result<Receiver<Result<T>>>,
}

fn new_pool(threads: Option<NonZeroUsize>) -> Result<Arc<ThreadPool>> {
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

impl RunThreads {
    pub fn new(options: &ThreadOptions, resources: Arc<Resources>) -> RunThreads {
        RunThreads {
            pool: options.given.clone(),
            options: options.clone(),
            key: PoolKey {
                threads: options.fitting_count(&resources),
                process: Process::current(),
            },
            resources,
            unfinished: Arc::default(),
            last_asked: Instant::now(),
        }
    }

    pub fn process(&self) -> Process {
        self.key.process
    }

    pub fn pool(&mut self) -> Result<Arc<ThreadPool>> {
        self.key.process.check()?;
        let existing = self
            .pool
            .clone()
            .or_else(|| self.options.idle.take(self.key));
        let pool = existing.map_or_else(|| new_pool(self.key.threads), Ok)?;
        Ok(self.pool.insert(pool).clone())
    }

    /// A caller who is one of the pool's threads does the work at once, since there may be no other to do it.
    pub fn start<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let unfinished = self.unfinished.clone();
        unfinished.fetch_add(1, SeqCst);
        let task = move || {
            let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
                // A column that outgrows its offsets unwinds with its error.
                if let Some(error) = panic.downcast_ref::<aggrow_value::Error>() {
                    return Err(error.clone());
                }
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
        let started = match &self.options.query_pools {
            Some(pools) => pools.spawn(self.key.threads, Box::new(task)),
            None => self.pool().map(|pool| {
                if pool.current_thread_index().is_some() {
                    task()
                } else {
                    pool.spawn(task)
                }
            }),
        };
        Pending {
            receiver: started.map(|()| receiver),
        }
    }

    /// It does not wait for the pool to notice that the query has been stopped, which may take until a sort ends.
    pub fn wait<T>(&mut self, pending: Pending<T>) -> Result<T> {
        let receiver = pending.receiver?;
        self.key.process.check()?;
        let interval = match self.options.errand {
            Some(_) => ERRAND_INTERVAL,
            None => POLL_INTERVAL,
        };
        loop {
            self.check()?;
            match receiver.recv_timeout(interval) {
                Err(RecvTimeoutError::Timeout) => {
                    if let Some(errand) = &self.options.errand {
                        errand();
                    }
                }
                outcome => {
                    return outcome
                        .map_err(|_| error!(Code::INTERNAL, "the pool has dropped a task"))?;
                }
            }
        }
    }

    pub fn run<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let pending = self.start(work);
        self.wait(pending)
    }

    /// Fails once the query has been stopped.
    pub fn check(&mut self) -> Result<()> {
        if let Some(is_time) = &self.options.cancel_when
            && self.last_asked.elapsed() >= POLL_INTERVAL
        {
            self.last_asked = Instant::now();
            if is_time() {
                self.resources.cancel();
            }
        }
        self.resources.check()
    }
}

impl Drop for RunThreads {
    fn drop(&mut self) {
        self.resources.cancel();
        if self.key.process != Process::current() {
            std::mem::forget(self.pool.take());
        }
        let is_reusable = self.options.given.is_none() && self.unfinished.load(SeqCst) == 0;
        if is_reusable && let Some(pool) = self.pool.take() {
            self.options.idle.put(self.key, pool);
        }
    }
}
