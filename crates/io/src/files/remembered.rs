//! The count and the `_id` index of a collection's files, for a server's [`Cache`](crate::Cache).

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, IdEntries, IdIndex, Morsel, ScanRequest, Source};
use aggrow_value::{Path, Result, Variable};
use rayon::prelude::*;

use crate::cache::Fact;

/// An index is sorted in so many times the memory that it keeps.
const SORTING_COPIES: usize = 3;

pub struct Count(pub u64);

impl Fact for Count {}

pub fn count(source: &dyn Source, request: ScanRequest) -> Result<Count> {
    let check = request.check.clone();
    let rows = |morsel: Morsel| -> Result<u64> {
        check()?;
        morsel.batches.map(|batch| Ok(batch?.len() as u64)).sum()
    };
    let morsels = source.scan(Arc::new(request));
    morsels.par_bridge().map(rows).sum::<Result<_>>().map(Count)
}

/// `None` for files that can have no index, so that it is not tried again.
pub struct Indexed(pub Option<Arc<IdIndex>>);

impl Fact for Indexed {
    fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |index| index.bytes())
    }
}

/// Damaged files have none, since a query may well end before it meets the damage. Nor have those whose index would
/// take more than `room`.
pub fn index(source: &dyn Source, mut request: ScanRequest, room: usize) -> Result<Indexed> {
    let id = Path::split("_id");
    request.paths.insert(&id);
    request.row_ids = true;
    let check = request.check.clone();
    let reservation = Mutex::new(request.memory.reserve());
    let entries = |morsel: Morsel| {
        check().ok()?;
        let mut parts = Vec::new();
        for batch in morsel.batches {
            let batch = batch.ok()?;
            let Column::Long(row_ids) = batch.metadata(Variable::ROW_ID) else {
                batch.is_empty().then_some(())?;
                continue;
            };
            let part = IdEntries::of(&batch.documents.descend(&id), row_ids.values())?;
            let mut reservation = reservation.lock().unwrap_or_else(PoisonError::into_inner);
            let reserved = reservation.bytes() + SORTING_COPIES * part.bytes();
            reservation.set(reserved);
            // The entry in the cache needs a little room too.
            (reserved / SORTING_COPIES < room - room / 8).then_some(())?;
            parts.push(part);
        }
        Some((morsel.number, parts))
    };
    let morsels = source.scan(Arc::new(request));
    let numbered: Option<Vec<_>> = morsels.par_bridge().map(entries).collect();
    check()?;
    let index = numbered.and_then(|mut numbered| {
        numbered.sort_unstable_by_key(|&(number, _)| number);
        IdIndex::new(numbered.into_iter().flat_map(|(_, parts)| parts).collect())
    });
    Ok(Indexed(index.map(Arc::new)))
}
