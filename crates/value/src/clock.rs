//! The time that a pipeline means by `$$NOW` and `new Date()`.

use std::cell::Cell;
use std::time::{SystemTime, UNIX_EPOCH};

thread_local! {
    static STOPPED: Cell<Option<i64>> = const { Cell::new(None) };
}

/// In milliseconds since 1970.
pub fn now() -> i64 {
    let running = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |elapsed| elapsed.as_millis() as i64)
    };
    STOPPED.get().unwrap_or_else(running)
}

/// While this lives, [`now`] gives one time on this thread, so that several processes can make the same plan.
pub struct Stopped(Option<i64>);

impl Stopped {
    pub fn at(time: i64) -> Stopped {
        Stopped(STOPPED.replace(Some(time)))
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        STOPPED.set(self.0);
    }
}
