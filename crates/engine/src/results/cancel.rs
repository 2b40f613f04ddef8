//! Taking results consumes or borrows them, so another thread needs a handle of its own to stop the query.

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
