//! What flows between operators.
//!
//! ```text
//! stream   rounds, in order      only the driving thread asks for the next one
//! round    morsels, numbered     all threads take from it
//! morsel   batches, in order     one thread pulls them, which does the work
//! ```
//!
//! The driving thread holds no lock when it asks for a round, so a blocking operator may use the whole pool to make one.

use aggrow_column::{Batches, Morsels};
use aggrow_value::{Error, Result};

pub type Stream = Box<dyn Iterator<Item = Result<Morsels>> + Send>;

pub fn empty() -> Stream {
    Box::new(std::iter::empty())
}

pub fn one_round(morsels: Morsels) -> Stream {
    Box::new(std::iter::once(Ok(morsels)))
}

/// The stream, or else one that gives the error.
pub fn or_failure(stream: Result<Stream>) -> Stream {
    stream.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// A stream that is made when its first round is asked for.
pub fn deferred(make: impl FnOnce() -> Result<Stream> + Send + 'static) -> Stream {
    Box::new(std::iter::once_with(make).flat_map(or_failure))
}

/// Batches that end at once, with the error.
pub fn failed_batches(error: Error) -> Batches {
    Box::new(std::iter::once(Err(error)))
}
