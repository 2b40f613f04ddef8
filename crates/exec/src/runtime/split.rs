//! Retries work on fewer rows when a whole batch would make more than fits in memory.

use std::ops::Range;

use aggrow_column::{Batch, Batches};
use aggrow_value::{Code, Result};

/// After this many ranges of one size have fitted, twice that size is tried.
const STREAK: usize = 8;

/// Works on all rows at once, or else on ranges of them that are small enough. Gives each range with its outcome, and
/// ends after the first failure.
pub fn split_to_fit<T>(
    len: usize,
    work: impl FnMut(Range<usize>) -> Result<T>,
) -> impl Iterator<Item = (Range<usize>, Result<T>)> {
    split_to_fit_within(len, len, work)
}

/// The batches that `make` gives for such ranges.
pub fn batches_that_fit(
    len: usize,
    make: impl FnMut(Range<usize>) -> Result<Batch> + Send + 'static,
) -> Batches {
    Box::new(split_to_fit(len, make).map(|(_, batch)| batch))
}

/// The same as [`split_to_fit`], with at most `max_rows` in a range.
pub fn split_to_fit_within<T>(
    len: usize,
    max_rows: usize,
    mut work: impl FnMut(Range<usize>) -> Result<T>,
) -> impl Iterator<Item = (Range<usize>, Result<T>)> {
    let mut start = 0;
    let mut size = max_rows;
    let mut streak = 0;
    std::iter::from_fn(move || {
        while start < len {
            let rows = start..len.min(start + size);
            match work(rows.clone()) {
                Err(error) if error.code() == Code::EXCEEDED_MEMORY_LIMIT && rows.len() > 1 => {
                    size = rows.len() / 2;
                    streak = 0;
                }
                outcome => {
                    start = if outcome.is_ok() { rows.end } else { len };
                    streak += 1;
                    if streak % STREAK == 0 {
                        size = max_rows.min(2 * size);
                    }
                    return Some((rows, outcome));
                }
            }
        }
        None
    })
}
