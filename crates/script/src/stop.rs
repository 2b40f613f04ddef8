//! What ends a script early: its time limit, Ctrl-C, or its own `quit()`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use aggrow_value::{Result, bail, codes, ensure};

codes! { TIMED_OUT = 50, CANCELLED = 11601 }

pub struct Stop {
    timeout: Option<Duration>,
    start: Mutex<Instant>,
    is_interrupted: Arc<AtomicBool>,
    /// The status that the script gave to `quit()`.
    pub status: OnceLock<u8>,
}

impl Stop {
    pub fn new(timeout: Option<Duration>, is_interrupted: Arc<AtomicBool>) -> Stop {
        Stop {
            timeout,
            start: Instant::now().into(),
            is_interrupted,
            status: OnceLock::new(),
        }
    }

    fn start(&self) -> MutexGuard<'_, Instant> {
        self.start.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// At a prompt, each input has the whole time.
    pub fn restart(&self) {
        *self.start() = Instant::now();
        self.is_interrupted.store(false, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if let Some(time) = self.timeout
            && self.start().elapsed() >= time
        {
            bail!(
                TIMED_OUT,
                "the script was stopped at its time limit of {time:?}"
            );
        }
        let goes_on = !self.is_interrupted.load(Relaxed) && self.status.get().is_none();
        ensure!(goes_on, CANCELLED, "the script was interrupted");
        Ok(())
    }
}
