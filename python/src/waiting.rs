//! Waits for the engine without the GIL, and turns its errors, and Ctrl-C, into exceptions.

use std::cell::Cell;
use std::sync::LazyLock;

use aggrow::Engine;
use aggrow_engine::printable_message;
use pyo3::prelude::*;

pub const BAD_VALUE: i32 = 2;
pub const FILE_STREAM_FAILED: i32 = 39;

thread_local! {
    /// What a signal's handler or a check raised while this thread waited.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// All queries start from one engine, so that they reuse its threads.
pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| cancelled_by(Engine::new(), |_| Ok(())));

/// An engine whose queries end with what `check` raises, or a signal's handler.
pub fn cancelled_by(
    engine: Engine,
    check: impl Fn(Python<'_>) -> PyResult<()> + Send + Sync + 'static,
) -> Engine {
    engine.cancel_when(move || {
        let raised =
            Python::try_attach(|py| py.check_signals().and_then(|()| check(py)).err()).flatten();
        raised.map(raise_later).is_some()
    })
}

/// Raises it once this thread has stopped waiting.
pub fn raise_later(raised: PyErr) {
    RAISED.set(Some(raised));
}

pub fn exception(py: Python<'_>, code: i32, text: &str) -> PyErr {
    let lines: Vec<String> = text.lines().map(printable_message).collect();
    let made = py
        .import("aggrow._errors")
        .and_then(|module| module.call_method1("Error", (lines.join("\n"), code)));
    made.map_or_else(|error| error, PyErr::from_value)
}

pub fn wait<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> aggrow::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(work);
    RAISED.take().map_or(Ok(()), Err)?;
    outcome.map_err(|error| exception(py, error.code(), &error.to_string()))
}
