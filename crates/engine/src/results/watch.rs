//! Writing goes on after the query's last operator has ended, and may wait for a pipe. It must notice a timeout or a
//! cancellation by itself, on the caller's thread and on the pool.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use aggrow_exec::Resources;
use aggrow_io::output::Check;

/// How often the caller's own condition is asked, at most.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) type Condition = Arc<dyn Fn() -> bool + Send + Sync>;

/// A check that fails once the query has been stopped. `cancel_when` is asked only on the thread that calls this.
pub(super) fn watch(resources: Arc<Resources>, cancel_when: Option<Condition>) -> Check {
    let caller = thread::current().id();
    let last_asked = Mutex::new(Instant::now());
    Arc::new(move || {
        if let Some(is_time) = &cancel_when
            && thread::current().id() == caller
        {
            let mut last_asked = last_asked.lock().unwrap_or_else(PoisonError::into_inner);
            if last_asked.elapsed() >= POLL_INTERVAL {
                *last_asked = Instant::now();
                if is_time() {
                    resources.cancel();
                }
            }
        }
        resources.check().map_err(io::Error::other)
    })
}
