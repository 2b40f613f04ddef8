//! The threads that all queries of a server share.
//!
//! A sort or a group keeps every thread of its rayon pool until its input ends, so on a single pool a quick query would
//! wait for a slow one. The threads are therefore a few lanes, each a pool, which take waves from one queue. A cursor that
//! waits for its client holds none.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aggrow_value::Result;
use rayon::ThreadPool;

use crate::workers::new_pool;

const LANES: usize = 8;

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(crate) struct Lanes(Mutex<State>);

#[derive(Default)]
struct State {
    busy: usize,
    idle: Vec<Arc<ThreadPool>>,
    waiting: VecDeque<Task>,
}

impl Lanes {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn spawn(self: &Arc<Self>, threads: Option<NonZeroUsize>, task: Task) -> Result<()> {
        let mut state = self.state();
        if state.busy == LANES {
            state.waiting.push_back(task);
            return Ok(());
        }
        let pool = state.idle.pop().map_or_else(|| new_pool(threads), Ok)?;
        state.busy += 1;
        let (lanes, own) = (self.clone(), pool.clone());
        pool.spawn(move || {
            task();
            loop {
                let mut state = lanes.state();
                let Some(next) = state.waiting.pop_front() else {
                    state.busy -= 1;
                    return state.idle.push(own);
                };
                drop(state);
                next();
            }
        });
        Ok(())
    }

    /// Ends the threads of the idle lanes, which frees what the allocator keeps for each.
    pub fn rest(&self) {
        self.state().idle.clear();
    }
}
