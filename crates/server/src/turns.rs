//! Only a few commands work on data at once, since each takes memory that no reservation counts: its batches, its
//! request and its reply. The others wait in the order that they came.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use aggrow_value::Result;

use crate::{lock, watch};

/// How often a command that waits looks whether its time is up or its client has gone.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Turns {
    count: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

struct Queue {
    free: usize,
    /// The numbers of the connections.
    waiting: VecDeque<u64>,
}

/// The right to work, until it is dropped.
pub struct Turn<'a> {
    turns: &'a Turns,
}

impl Turns {
    pub fn new(count: usize) -> Turns {
        let queue = Queue {
            free: count,
            waiting: VecDeque::new(),
        };
        Turns {
            count,
            queue: Mutex::new(queue),
            changed: Condvar::new(),
        }
    }

    pub fn taken(&self) -> usize {
        self.count - lock(&self.queue).free
    }

    pub fn waiting(&self) -> usize {
        lock(&self.queue).waiting.len()
    }

    pub fn wait(&self, connection: u64) -> Result<Turn<'_>> {
        let mut queue = lock(&self.queue);
        queue.waiting.push_back(connection);
        let mut outcome = Ok(());
        while outcome.is_ok() && (queue.free == 0 || queue.waiting[0] != connection) {
            let waited = self.changed.wait_timeout(queue, POLL_INTERVAL);
            (queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
            outcome = watch::check();
        }
        queue.waiting.retain(|&other| other != connection);
        self.changed.notify_all();
        outcome?;
        queue.free -= 1;
        Ok(Turn { turns: self })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.turns.queue).free += 1;
        self.turns.changed.notify_all();
    }
}
