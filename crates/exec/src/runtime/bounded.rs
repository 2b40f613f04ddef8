//! A transform may repeat a long value in every row at no cost, since rows share it. Sorts, groups, spill files and
//! writers give each row a copy of its own, so their input is first divided into batches that stay small even then.

use aggrow_column::{Batch, Batches, MemoryConsumer, Morsel, Morsels};
use aggrow_value::Result;

use super::context::TaskContext;
use super::stream::{Stream, failed_batches};

/// Names and frames make a document up to this many times as large as its columns, though it shares nothing.
const MAX_GROWTH: usize = 4;

/// The same rows, in batches that are within [`batch_bytes`](aggrow_column::MemoryPool::batch_bytes).
pub fn bounded(input: Stream, context: &TaskContext) -> Stream {
    let memory = context.consumer();
    Box::new(input.map(move |round| {
        let memory = memory.clone();
        let morsels = round?.map(move |Morsel { number, batches }| {
            let memory = memory.clone();
            let batches = Box::new(batches.flat_map(move |batch| split(batch, &memory)));
            Morsel { number, batches }
        });
        Ok(Box::new(morsels) as Morsels)
    }))
}

fn split(batch: Result<Batch>, memory: &MemoryConsumer) -> Batches {
    let batch = match batch {
        Ok(batch) => batch,
        Err(error) => return failed_batches(error),
    };
    let parts = batch.split_within(memory.batch_bytes());
    let memory = memory.clone();
    Box::new(parts.map(move |part| {
        if part.len() == 1 {
            check_document(&part, &memory)?;
        }
        Ok(part)
    }))
}

/// Refuses a document that fits only while its parts are shared. One that is as large as it is held has been paid for.
fn check_document(document: &Batch, memory: &MemoryConsumer) -> Result<()> {
    let bytes = document.written_bytes();
    if bytes <= memory.batch_bytes() || bytes <= MAX_GROWTH * document.bytes() {
        return Ok(());
    }
    memory.require(bytes, "the query", "a single document")
}
