//! An Arrow stream whose producer may be Python code.
//!
//! A query reads ahead, so one of its threads can be in the producer when the program ends. Taking the GIL then would
//! abort the interpreter, which therefore waits for those threads, and lets in no more.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use aggrow::arrow::array::RecordBatch;
use aggrow::arrow::error::ArrowError;
use aggrow::arrow::ffi_stream::RecordBatchStreamReader;
use pyo3::prelude::*;

const PATIENCE: Duration = Duration::from_secs(5);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static INSIDE: AtomicUsize = AtomicUsize::new(0);

/// It is `None` only while it is dropped.
pub struct Producer(pub Option<RecordBatchStreamReader>);

pub fn unless_exiting<T>(call: impl FnOnce() -> T) -> Option<T> {
    INSIDE.fetch_add(1, SeqCst);
    let result = (!IS_EXITING.load(SeqCst)).then(call);
    INSIDE.fetch_sub(1, SeqCst);
    result
}

impl Iterator for Producer {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let exiting = || {
            Some(Err(ArrowError::CDataInterface(
                "the interpreter is exiting".to_owned(),
            )))
        };
        unless_exiting(|| self.0.as_mut()?.next()).unwrap_or_else(exiting)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        unless_exiting(|| self.0 = None);
        std::mem::forget(self.0.take());
    }
}

#[pyfunction]
pub fn leave_producers(py: Python<'_>) {
    IS_EXITING.store(true, SeqCst);
    let start = Instant::now();
    while INSIDE.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
    }
}
