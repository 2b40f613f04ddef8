//! `$unwind`: the items of the arrays become the column, and the other columns repeat.

use aggrow_column::{Arrays, Batch, Column};
use aggrow_plan::Unwind;
use aggrow_value::Result;

use crate::reshape::put;

pub fn unwind(stage: &Unwind, batch: &Batch) -> Result<Batch> {
    let Column::Array(values) = batch.documents.descend(&stage.path).map_parts(|part| as_arrays(part, stage.preserve))
    else {
        return Ok(batch.clone());
    };
    // The arrays go first, so that they are not repeated with the rest.
    let without = put(&batch.documents, &stage.path, &Column::missing(batch.len()), false)?;
    let repeated = batch.with_documents(without).take(&values.parents());
    let mut documents = put(&repeated.documents, &stage.path, &values.items, false)?;
    if let Some(path) = &stage.index {
        let indexes = batch.documents.descend(&stage.path).map_parts(|part| as_arrays(&indexes(part), stage.preserve));
        if let Column::Array(indexes) = indexes {
            documents = put(&documents, path, &indexes.items.missing_as_null(), true)?;
        }
    }
    Ok(repeated.with_documents(documents))
}

/// For each row of a uniform column, the values that its output rows get. Unlike real arrays these may hold missing.
fn as_arrays(part: &Column, preserve: bool) -> Column {
    match part.expanded() {
        Column::Array(arrays) if preserve => {
            let empty = arrays.lengths().filter(|&length| length == 0).count();
            let order = arrays
                .lengths()
                .flat_map(|length| std::iter::repeat_n(usize::from(length == 0), length.max(1) as usize));
            let items = Column::merge(order, vec![arrays.items.clone(), Column::missing(empty)]);
            Arrays::with_lengths(arrays.lengths().map(|length| length.max(1)), items)
        }
        arrays @ Column::Array(_) => arrays,
        _ if preserve => Arrays::with_lengths(std::iter::repeat_n(1, part.len()), part.clone()),
        _ => {
            let present = !&part.nullish();
            Arrays::with_lengths(present.iter().map(u32::from), part.filter(&present))
        }
    }
}

/// The indexes of each array's items. Any other value unwinds as it did, with a missing index.
fn indexes(part: &Column) -> Column {
    match part.expanded() {
        Column::Array(arrays) => {
            arrays.with_items(Column::Long(arrays.indexes().map(i64::from).collect::<Vec<_>>().into()))
        }
        _ => {
            let present = !&part.nullish();
            Arrays::with_lengths(present.iter().map(u32::from), Column::missing(present.count_set_bits()))
        }
    }
}
