//! `$lookup` and then `$unwind` needs no array, so one document may have more matches than fit in memory.
//!
//! The join then repeats that document, each time with the next piece of its array. Unwinding the pieces gives the same
//! rows as unwinding the whole, except that each piece would count its indexes from zero.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column};
use aggrow_value::{Path, Value, Variable};

use crate::primitives::paths::put;
use crate::runtime::context::TaskContext;
use crate::runtime::transform::Transform;

/// Beside a piece that is not the first, the index of its first item. No pipeline has enough variables to reach it.
const FIRST_INDEX: Variable = Variable(u32::MAX);

/// Marks a document whose array is a piece that starts at that index.
pub fn starting_at(batch: Batch, first_index: usize) -> Batch {
    if first_index == 0 {
        return batch;
    }
    batch.with_metadata(FIRST_INDEX, Column::Long(vec![first_index as i64].into()))
}

pub fn is_later_piece(batch: &Batch) -> bool {
    batch
        .metadata
        .iter()
        .any(|&(variable, _)| variable == FIRST_INDEX)
}

/// The `$unwind` that follows such a join.
pub struct UnwindPieces {
    pub unwind: Arc<dyn Transform>,
    /// Where it puts each item's index.
    pub index: Option<Path>,
}

impl Transform for UnwindPieces {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        let first_index = batch.metadata(FIRST_INDEX).constant(0);
        let batch = batch.without_metadata(FIRST_INDEX);
        let unwound = self.unwind.clone().transform(batch, context);
        let (Value::Long(first_index), Some(path)) = (first_index.get(), self.index.clone()) else {
            return unwound;
        };
        let mut next_index = first_index;
        Box::new(unwound.map(move |batch| {
            let batch = batch?;
            let indexes = Vec::from_iter((next_index..).take(batch.len()));
            next_index += batch.len() as i64;
            let documents = put(&batch.documents, &path, &Column::Long(indexes.into()))?;
            Ok(batch.with_documents(documents))
        }))
    }
}

impl Display for UnwindPieces {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.unwind.fmt(f)
    }
}
