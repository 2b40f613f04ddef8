//! How a join reads rows without losing their order, or the place of an error among them.

use aggrow_column::{Batch, Batches};
use aggrow_value::Result;

use crate::runtime::context::TaskContext;
use crate::runtime::ordered::OrderedStream;
use crate::runtime::row_errors::{RowError, first_error};
use crate::runtime::split::split_to_fit;
use crate::runtime::stream::Stream;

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

/// Those batches of a stream that have rows. Pulling them may use the whole pool.
pub fn batches_in_order(stream: Stream, context: &TaskContext) -> Batches {
    let mut stream = OrderedStream::new(stream, context);
    let batches = std::iter::from_fn(move || stream.next_batches(u64::MAX)).flatten();
    Box::new(batches.filter(|batch| !batch.as_ref().is_ok_and(Batch::is_empty)))
}
