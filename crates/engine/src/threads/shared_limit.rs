//! A server holds memory outside its queries too, in cursors and replies, and counts that against their limit.

use std::fs::File;
use std::io;
use std::sync::Arc;

use aggrow_column::Reservation;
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
