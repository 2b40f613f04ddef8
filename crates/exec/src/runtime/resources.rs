//! What one run of a query may use: memory, temporary files, time and a JavaScript engine.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use aggrow_column::{MemoryConsumer, MemoryPool, Usage};
use aggrow_functions::javascript::JavaScript;
use aggrow_value::{Result, bail, codes, ensure};

codes! { TIMED_OUT = 50, CANCELLED = 11601 }

#[derive(Clone, Debug, Default)]
pub struct Allowance {
    /// By default, most of what the machine or its container has.
    pub memory: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    pub time: Option<Duration>,
    /// When the time began, if that was before this run.
    pub start: Option<Instant>,
    /// The memory in use by all runs that have the limit between them. Without it, each run has the limit to itself.
    pub shared: Option<Arc<Usage>>,
    pub javascript: Option<NewJavaScript>,
}

/// Makes the JavaScript engine of a run, which keeps to that run's limits.
pub type NewJavaScript = fn(Weak<Resources>) -> Box<dyn JavaScript>;

#[derive(Debug)]
pub struct Resources {
    pub(crate) memory: Arc<MemoryPool>,
    temp_dir: Option<PathBuf>,
    time_limit: Option<Duration>,
    start: Instant,
    is_cancelled: AtomicBool,
    pub(crate) javascript: Option<Box<dyn JavaScript>>,
}

impl Resources {
    pub fn new(allowance: Allowance) -> Arc<Resources> {
        Arc::new_cyclic(|resources| Resources {
            memory: Arc::new(MemoryPool::new(allowance.memory, allowance.shared)),
            temp_dir: allowance.temp_dir,
            time_limit: allowance.time,
            start: allowance.start.unwrap_or_else(Instant::now),
            is_cancelled: AtomicBool::new(false),
            javascript: allowance.javascript.map(|new| new(resources.clone())),
        })
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    /// Fails once the query has been cancelled, or its time is up.
    pub fn check(&self) -> Result<()> {
        if let Some(time) = self.time_limit
            && self.start.elapsed() >= time
        {
            bail!(
                TIMED_OUT,
                "the query was stopped at its time limit of {time:?}"
            );
        }
        ensure!(
            !self.is_cancelled.load(Relaxed),
            CANCELLED,
            "the query was cancelled"
        );
        Ok(())
    }

    /// The most memory that has been reserved at once.
    pub fn peak_bytes(&self) -> usize {
        self.memory.peak()
    }

    /// The run's memory, for what holds some outside any operator.
    pub fn consumer(&self) -> MemoryConsumer {
        MemoryConsumer::new(&self.memory, &Arc::default())
    }

    /// A file with no name, in the run's temporary folder.
    pub fn temp_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.temp_dir())
    }

    pub(crate) fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }
}
