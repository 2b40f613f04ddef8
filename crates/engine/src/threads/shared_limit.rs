//! A server holds memory outside its queries too, in cursors and replies, and counts that against their limit. So does a
//! script, in its variables.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aggrow_column::{MemoryConsumer, Reservation};
use aggrow_exec::Resources;

use crate::Engine;

/// The memory limit and the temporary folder of an engine that is [attached](super::QueryPools::attach) to pools.
#[derive(Clone)]
pub struct SharedLimit {
    resources: Arc<Resources>,
}

impl SharedLimit {
    /// That of an engine.
    pub fn of(engine: &Engine) -> SharedLimit {
        SharedLimit {
            resources: Resources::new(engine.allowance.clone()),
        }
    }

    /// Gives all runs of an engine one memory limit and one timeout between them, which starts now.
    pub fn attach(engine: &mut Engine) -> SharedLimit {
        engine.allowance.shared = Some(Arc::default());
        engine.allowance.start = Some(Instant::now());
        SharedLimit::of(engine)
    }

    /// The engine's timeout.
    pub fn timeout(engine: &mut Engine) -> &mut Option<Duration> {
        &mut engine.allowance.time
    }

    /// The memory that is limited.
    pub fn memory(&self) -> MemoryConsumer {
        self.resources.consumer()
    }

    /// The limit.
    pub fn bytes(&self) -> usize {
        self.resources.consumer().limit()
    }

    /// An empty reservation.
    pub fn reserve(&self) -> Reservation {
        self.resources.consumer().reserve()
    }

    /// A file with no name.
    pub fn temp_file(&self) -> io::Result<File> {
        self.resources.temp_file()
    }
}
