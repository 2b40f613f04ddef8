//! The threads and the memory limit that all queries of a server have in common.
//!
//! A sort or a group keeps every thread of its rayon pool until its input ends, so on a single pool a quick query would
//! wait for a slow one. There are therefore a few pools, which take tasks from one queue. A cursor that waits for its
//! client holds none.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aggrow_value::Result;
use rayon::ThreadPool;

use super::new_pool;
use crate::Engine;

const MAX_POOLS: usize = 8;

type Task = Box<dyn FnOnce() + Send>;

/// A bounded number of thread pools, on which the runs of an engine and of its clones take turns.
#[derive(Clone, Default)]
pub struct QueryPools {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    busy: usize,
    idle: Vec<Arc<ThreadPool>>,
    waiting: VecDeque<Task>,
}

impl QueryPools {
    /// Makes the engine run on these pools, with one memory limit for all its runs together.
    pub fn attach(&self, mut engine: Engine) -> Engine {
        engine.allowance.shared = Some(Arc::default());
        engine.threads.query_pools = Some(self.clone());
        engine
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
        if state.busy == MAX_POOLS {
            state.waiting.push_back(task);
            return Ok(());
        }
        let pool = state.idle.pop().map_or_else(|| new_pool(threads), Ok)?;
        state.busy += 1;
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
                state.idle.push(pool);
                return;
            };
            drop(state);
            task();
        }
    }
}
