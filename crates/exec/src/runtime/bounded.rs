//! A transform may repeat a long value in every row at no cost, since rows share it. Sorts, groups, spill files and
//! writers give each row a copy of its own, so their input is first divided into batches that stay small even then.

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::Result;

use super::context::TaskContext;
use super::stream::{Stream, failed_batches};

/// The same rows, in batches that are within [`batch_bytes`](aggrow_column::MemoryPool::batch_bytes).
pub fn bounded(input: Stream, context: &TaskContext) -> Stream {
    let resources = context.resources.clone();
    Box::new(input.map(move |round| {
        let max_bytes = resources.memory.batch_bytes();
        let morsels = round?.map(move |morsel| Morsel {
            number: morsel.number,
            batches: Box::new(
                morsel
                    .batches
                    .flat_map(move |batch| split(batch, max_bytes)),
            ),
        });
        Ok(Box::new(morsels) as Morsels)
    }))
}

fn split(batch: Result<Batch>, max_bytes: usize) -> Batches {
    match batch {
        Ok(batch) => Box::new(batch.split_within(max_bytes).map(Ok)),
        Err(error) => failed_batches(error),
    }
}
