//! Streaming operators: those that treat each batch on its own, such as a filter or the probe of a join.
//!
//! A transform runs on the thread that made its batch, so a chain of them is one pipeline with no hand-over.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::Result;

use super::context::TaskContext;
use super::row_errors::{RowError, first_error};
use super::split::split_to_fit;
use super::stream::{Stream, failed_batches};

/// It displays as its line in `explain`.
pub trait Transform: Display + Send + Sync + 'static {
    /// Called on the driving thread before the first batch, so it may use the whole pool. A join builds its table here.
    fn open(&self, _context: &TaskContext) {}

    /// The output for a batch that has rows. If a row fails, the output of the rows before it comes first, and then its
    /// error: a later `$limit` may end without reaching it.
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches;
}

/// Applies a transform to each batch of a stream.
pub fn run_transform(transform: Arc<dyn Transform>, input: Stream, context: TaskContext) -> Stream {
    let context = Arc::new(context);
    let mut is_open = false;
    Box::new(input.map(move |round| {
        let round = round?;
        if !is_open {
            transform.open(&context);
            is_open = true;
        }
        let transform = transform.clone();
        let context = context.clone();
        let morsels =
            round.map(move |morsel| transformed(morsel, transform.clone(), context.clone()));
        Ok(Box::new(morsels) as Morsels)
    }))
}

fn transformed(morsel: Morsel, transform: Arc<dyn Transform>, context: Arc<TaskContext>) -> Morsel {
    let batches = morsel.batches.flat_map(move |batch| match batch {
        Ok(batch) if batch.is_empty() => Box::new(std::iter::empty()),
        Ok(batch) => transform.clone().transform(batch, &context),
        Err(error) => failed_batches(error),
    });
    Morsel {
        number: morsel.number,
        batches: Box::new(batches),
    }
}

/// The output of a transform that is a plain function of rows. This takes fewer rows at a time if all would make too
/// much, and finds the row that an error belongs to.
pub fn map_rows(
    batch: Batch,
    context: &TaskContext,
    map: impl Fn(&Batch, &TaskContext) -> Result<Batch> + Send + Sync + 'static,
) -> Batches {
    let mapper = Arc::new(RowMapper {
        batch,
        context: context.clone(),
        map,
    });
    let attempts = split_to_fit(mapper.batch.len(), {
        let mapper = mapper.clone();
        move |rows| mapper.apply(&mapper.rows(rows))
    });
    let results = attempts.flat_map(move |(rows, outcome)| {
        let error = match outcome {
            Ok(output) => return [Some(Ok(output)), None],
            Err(error) => error,
        };
        let rows = mapper.rows(rows);
        let RowError { row, error } = first_error(&rows, error, |rows| mapper.apply(rows));
        let before = (row > 0).then(|| mapper.apply(&rows.slice(0..row)));
        [before, Some(Err(error))]
    });
    Box::new(results.flatten())
}

struct RowMapper<F> {
    batch: Batch,
    context: TaskContext,
    map: F,
}

impl<F: Fn(&Batch, &TaskContext) -> Result<Batch>> RowMapper<F> {
    fn rows(&self, rows: Range<usize>) -> Batch {
        if rows.len() == self.batch.len() {
            self.batch.clone()
        } else {
            self.batch.slice(rows)
        }
    }

    fn apply(&self, rows: &Batch) -> Result<Batch> {
        (self.map)(rows, &self.context)
    }
}
