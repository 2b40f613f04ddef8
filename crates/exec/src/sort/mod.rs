//! `$sort`, top-k, and what else orders rows.

pub mod best;
pub mod candidates;
pub mod keys;
mod order;
mod ordered;
mod runs;
mod sieve;
pub mod sorter;
mod top_k;
mod words;

use aggrow_column::{Batch, Column};
use aggrow_plan::Sort;
use aggrow_value::{Collation, PathSet, Result};
use keys::Keys;
pub use order::arrange;
pub use ordered::Ordered;
use sorter::{Sorter, sorted};
pub use top_k::{Ranking, top_k};

use crate::runtime::row_errors::first_error;
use crate::runtime::schedule::drain;
use crate::runtime::stream::{Stream, TaskContext, deferred_stream};

pub fn keys_of(stage: &Sort, batch: &Batch, collation: &Collation) -> Result<Keys> {
    let keys_of = |batch: &Batch| Keys::of(&stage.by, batch, false, collation);
    keys_of(batch).map_err(|error| first_error(batch, error, keys_of).1.at(stage.span))
}

fn packed(batch: &Batch, paths: &PathSet) -> Column {
    batch.with_documents(batch.documents.project(paths)).pack()
}

pub fn sort(input: Stream, stage: Sort, context: TaskContext) -> Stream {
    deferred_stream(move || {
        let consume = |sorter: &mut Sorter, batch: Batch, position| {
            context.metrics.timed(|| {
                let keys = keys_of(&stage, &batch, &context.collation)?;
                sorter.push(position, &keys, &packed(&batch, &stage.keep), &context)
            })
        };
        let threads = drain(input, &context.resources, || Sorter::new(&context), consume)?;
        context.metrics.timed(|| sorted(threads, &context))
    })
}

/// How many of the numbers below `len` pass a test, which all lesser ones pass if one does.
pub fn partition_point(len: usize, passes: impl Fn(usize) -> bool) -> usize {
    let mut open = 0..len;
    while !open.is_empty() {
        let middle = open.start + open.len() / 2;
        open = if passes(middle) {
            middle + 1..open.end
        } else {
            open.start..middle
        };
    }
    open.start
}
