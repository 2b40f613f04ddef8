//! Stopping a query from outside.

use std::io::{self, Write};
use std::sync::Arc;

use aggrow_exec::Resources;

/// Stops a running query, from any thread. The call that takes its results then fails with code 11601.
#[derive(Clone, Debug)]
pub struct Canceller(pub(crate) Arc<Resources>);

impl Canceller {
    /// Returns at once. It does nothing to a query that has ended.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

/// Cancels what is still running for results that nobody will take.
pub(crate) struct Running(pub Arc<Resources>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// A writer that fails once its query has been stopped.
pub(crate) struct Watched<'a, W>(pub W, pub &'a Resources);

impl<W: Write> Write for Watched<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
