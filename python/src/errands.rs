//! Python code that a scan needs to run, such as a generator. It runs on the thread that waits for the query, and not
//! on the scan's: a generator over a database connection may work on no other.

use std::collections::VecDeque;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aggrow_value::{Code, Error, Result};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;

use crate::waiting::raise_later;

/// How often a scan that waits looks whether its query has been stopped.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

type Errand = Box<dyn FnOnce(Python<'_>) + Send>;

#[derive(Clone, Default)]
pub struct Errands(Arc<Mutex<VecDeque<Errand>>>);

impl Errands {
    fn queue(&self) -> MutexGuard<'_, VecDeque<Errand>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For the scan: waits until the work has been done, or `check` fails.
    pub fn run<T: Send + 'static>(
        &self,
        check: &dyn Fn() -> Result<()>,
        work: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::channel();
        self.queue().push_back(Box::new(move |py| {
            _ = sender.send(work(py).map_err(|raised| as_error(py, raised)));
        }));
        loop {
            check()?;
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(
                        Code::FILE_STREAM_FAILED,
                        "the interpreter is exiting",
                    ));
                }
            }
        }
    }

    /// For the thread that waits: does the next errand, if there is one.
    pub fn do_next(&self) {
        let next = self.queue().pop_front();
        if let Some(errand) = next {
            Python::try_attach(errand);
        }
    }
}

/// Ctrl-C is raised even if the query turns out not to need the errand.
fn as_error(py: Python<'_>, raised: PyErr) -> Error {
    let value = raised.value(py);
    let own = py
        .import("aggrow._errors")
        .and_then(|errors| errors.getattr("Error"));
    if own.and_then(|own| value.is_instance(&own)).unwrap_or(false)
        && let Ok(code) = value.getattr("code").and_then(|code| code.extract())
    {
        return Error::new(Code(code), value.to_string());
    }
    let error = Error::new(Code::FILE_STREAM_FAILED, raised.to_string());
    if !raised.is_instance_of::<PyException>(py) {
        raise_later(raised);
    }
    error
}
