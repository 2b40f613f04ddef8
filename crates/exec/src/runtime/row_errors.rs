//! Finds the row that an error belongs to.
//!
//! Kernels work a column at a time, and report any failure without saying where. A failure ends the query, so it is
//! cheap to search for its row afterwards. Running that row alone also raises the error that MongoDB meets first.

use aggrow_column::Batch;
use aggrow_value::{Error, Result};

/// The first row for which `work` fails, and its error, given that it failed on the whole batch with `error`.
pub fn first_error<T>(
    batch: &Batch,
    mut error: Error,
    work: impl Fn(&Batch) -> Result<T>,
) -> (usize, Error) {
    let mut suspects = 0..batch.len();
    while suspects.len() > 1 {
        let middle = suspects.start + suspects.len() / 2;
        match work(&batch.slice(suspects.start..middle)) {
            Ok(_) => suspects.start = middle,
            Err(earlier) => (suspects.end, error) = (middle, earlier),
        }
    }
    (
        suspects.start,
        work(&batch.slice(suspects)).err().unwrap_or(error),
    )
}

/// The result for the rows before the first that fails, and then its error.
pub fn until_error(
    batch: &Batch,
    error: Error,
    work: impl Fn(&Batch) -> Result<Batch>,
) -> [Option<Result<Batch>>; 2] {
    let (row, error) = first_error(batch, error, &work);
    [
        (row > 0).then(|| work(&batch.slice(0..row))),
        Some(Err(error)),
    ]
}
