//! `$limit` and `$skip`. A limit that is satisfied asks for no more morsels, which stops the scan.

use aggrow_column::{Morsel, Morsels};

use crate::InOrder;
use crate::runtime::stream::{Stream, TaskContext};

/// The rows after the first `skip`, and at most `limit` of them. An error beyond those is never raised.
pub fn slice(input: Stream, mut skip: u64, mut limit: u64, context: TaskContext) -> Stream {
    let mut input = InOrder::new(input, &context.resources);
    Box::new(std::iter::from_fn(move || {
        let wave = (limit > 0).then(|| input.next_batches(skip.saturating_add(limit)))??;
        let mut kept = Vec::new();
        for result in wave {
            match result {
                _ if limit == 0 => break,
                Ok(batch) => {
                    let start = skip.min(batch.len() as u64);
                    let rows = limit.min(batch.len() as u64 - start);
                    (skip, limit) = (skip - start, limit - rows);
                    kept.push(Morsel::lazy(kept.len(), move || {
                        Ok(batch.slice(start as usize..(start + rows) as usize))
                    }));
                }
                Err(error) => {
                    kept.push(Morsel::failed(kept.len(), error));
                    limit = 0;
                }
            }
        }
        Some(Ok(context.measured(Box::new(kept.into_iter()) as Morsels)))
    }))
}
