//! Finds the row that an error belongs to.
//!
//! Kernels work a column at a time, and report any failure without saying where. A failure ends the query, so it is
//! cheap to search for its row afterwards. Running that row alone also raises the error that MongoDB meets first.

use std::ops::Range;

use aggrow_column::Batch;
use aggrow_value::{Error, Result};

use super::split::split_to_fit;

pub struct RowError {
    pub row: usize,
    pub error: Error,
}

/// Bisects for the first row on which `work` fails, given that it failed on the whole batch with `error`.
pub fn first_error<T>(batch: &Batch, error: Error, work: impl Fn(&Batch) -> Result<T>) -> RowError {
    first_error_in(batch.len(), error, |rows| work(&batch.slice(rows)))
}

/// The same for work on ranges of that many rows.
pub fn first_error_in<T>(
    len: usize,
    mut error: Error,
    work: impl Fn(Range<usize>) -> Result<T>,
) -> RowError {
    let mut suspects = 0..len;
    while suspects.len() > 1 {
        let middle = suspects.start + suspects.len() / 2;
        match work(suspects.start..middle) {
            Ok(_) => suspects.start = middle,
            Err(earlier) => {
                suspects.end = middle;
                error = earlier;
            }
        }
    }
    RowError {
        row: suspects.start,
        error: work(suspects).err().unwrap_or(error),
    }
}

/// What `work` makes of a batch, or of ranges of it if the whole would take too much memory. If a row fails, what the
/// rows before it make comes first, and then its error.
pub fn attempts<T>(
    batch: Batch,
    work: impl Fn(&Batch) -> Result<T> + Clone,
) -> impl Iterator<Item = Result<T>> {
    let outcomes = split_to_fit(batch.len(), {
        let batch = batch.clone();
        let work = work.clone();
        move |rows| work(&batch.slice(rows))
    });
    let results = outcomes.flat_map(move |(rows, outcome)| {
        let error = match outcome {
            Ok(output) => return [Some(Ok(output)), None],
            Err(error) => error,
        };
        let rows = batch.slice(rows);
        let RowError { row, error } = first_error(&rows, error, &work);
        let before = (row > 0).then(|| work(&rows.slice(0..row)));
        [before, Some(Err(error))]
    });
    results.flatten()
}
