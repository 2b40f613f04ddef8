//! The threads and the memory limit that all queries of a server have in common.
//!
//! A sort or a group keeps every thread of its rayon pool until its input ends, so on a single pool a quick query would
//! wait for a slow one. There are therefore a few pools, which take tasks from one queue. A cursor that waits for its
//! client holds none.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aggrow_column::{THREAD_BYTES, Usage};
use aggrow_exec::Resources;
use aggrow_value::Result;
use rayon::ThreadPool;

use super::new_pool;
use crate::Engine;

/// With fewer, a quick query would always wait for a slow one.
const MIN_POOLS: usize = 2;
const MAX_POOLS: usize = 8;

/// What a query takes besides its threads and its reservations: a reply, while that is made and copied.
const REPLY_BYTES: usize = 32 << 20;

type Task = Box<dyn FnOnce() + Send>;

/// A bounded number of thread pools, on which the runs of an engine and of its clones take turns.
#[derive(Clone)]
pub struct QueryPools {
    count: usize,
    usage: Arc<Usage>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    busy: usize,
    idle: Vec<Arc<ThreadPool>>,
    waiting: VecDeque<Task>,
}

impl QueryPools {
    /// Makes an engine run on as many pools as its memory limit has room for, with that limit for all runs together.
    pub fn attach(engine: &mut Engine) -> QueryPools {
        let resources = Resources::new(engine.allowance.clone());
        let threads = engine.threads.fitting_count(&resources);
        let threads = threads.or_else(|| std::thread::available_parallelism().ok());
        let query_bytes = REPLY_BYTES + THREAD_BYTES * threads.map_or(1, NonZeroUsize::get);
        let pools = QueryPools {
            count: (resources.consumer().limit() / query_bytes).clamp(MIN_POOLS, MAX_POOLS),
            usage: Arc::default(),
            state: Arc::default(),
        };
        engine.allowance.shared = Some(pools.usage.clone());
        engine.threads.query_pools = Some(pools.clone());
        pools
    }

    /// How many queries can work at once.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Ends the threads of the idle pools, which frees what the allocator keeps for each.
    pub fn end_idle_threads(&self) {
        self.state().idle.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn spawn(&self, threads: Option<NonZeroUsize>, task: Task) -> Result<()> {
        let mut state = self.state();
        if state.busy == self.count {
            state.waiting.push_back(task);
            return Ok(());
        }
        let pool = state.idle.pop().map_or_else(|| new_pool(threads), Ok)?;
        state.busy += 1;
        self.usage.set_workers(state.busy);
        let pools = self.clone();
        let own_pool = pool.clone();
        pool.spawn(move || {
            task();
            pools.drain_queue(own_pool);
        });
        Ok(())
    }

    /// Runs the waiting tasks on the calling pool, which then becomes idle.
    fn drain_queue(&self, pool: Arc<ThreadPool>) {
        loop {
            let mut state = self.state();
            let Some(task) = state.waiting.pop_front() else {
                state.busy -= 1;
                self.usage.set_workers(state.busy);
                state.idle.push(pool);
                return;
            };
            drop(state);
            task();
        }
    }
}
