//! Streaming operators: those that treat each batch on its own, such as a filter or the probe of a join.
//!
//! A transform runs on the thread that made its batch, so a chain of them is one pipeline with no hand-over.

use std::fmt::Display;
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::Result;

use super::context::TaskContext;
use super::row_errors::attempts;
use super::stream::{Stream, failed_batches};

/// It displays as its line in `explain`.
pub trait Transform: Display + Send + Sync + 'static {
    /// The output for a batch that has rows. If a row fails, the output of the rows before it comes first, and then its
    /// error: a later `$limit` may end without reaching it.
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches;
}

/// Applies a transform to each batch of a stream.
pub fn run_transform(transform: Arc<dyn Transform>, input: Stream, context: TaskContext) -> Stream {
    let context = Arc::new(context);
    Box::new(input.map(move |round| {
        let round = round?;
        let transform = transform.clone();
        let context = context.clone();
        let morsels = round.map(move |Morsel { number, batches }| Morsel {
            number,
            batches: transformed(batches, transform.clone(), context.clone()),
        });
        Ok(Box::new(morsels) as Morsels)
    }))
}

pub fn transformed(
    batches: Batches,
    transform: Arc<dyn Transform>,
    context: Arc<TaskContext>,
) -> Batches {
    Box::new(batches.flat_map(move |batch| match batch {
        Ok(batch) if batch.is_empty() => Box::new(std::iter::empty()),
        Ok(batch) => transform.clone().transform(batch, &context),
        Err(error) => failed_batches(error),
    }))
}

/// The output of a transform that is a plain function of rows. This takes fewer rows at a time if all would make too
/// much, and finds the row that an error belongs to.
pub fn map_rows(
    batch: Batch,
    context: &TaskContext,
    map: impl Fn(&Batch, &TaskContext) -> Result<Batch> + Send + Sync + 'static,
) -> Batches {
    let context = context.clone();
    let map = Arc::new(move |rows: &Batch| map(rows, &context));
    Box::new(attempts(batch, move |rows| map(rows)))
}
