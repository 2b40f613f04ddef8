//! `$unwind`: the items of the arrays become the column, and the other columns repeat.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Rows, Threshold};
use aggrow_plan::Unwind;
use aggrow_value::Result;

use crate::reshape::{overwrite, put};
use crate::runtime::stream::{LazyStep, TaskContext};

/// The most bytes to aim at in one batch, which bounds the memory of long arrays in large documents.
const PIECE_BYTES: Threshold = Threshold::new(8 << 20, 4 << 10);

pub fn unwind(stage: Unwind, context: &TaskContext) -> LazyStep {
    let (stage, metrics) = (Arc::new(stage), context.metrics.clone());
    let step = move |batch: Batch| {
        let (stage, len) = (stage.clone(), batch.len());
        // A constant array takes memory only once each row has a copy.
        let values = batch.documents.descend(&stage.path);
        let parts = if let Column::Constant(..) = values {
            values.extent().bytes.div_ceil(PIECE_BYTES.get())
        } else {
            1
        };
        metrics
            .clone()
            .measured(ranges(len, parts).flat_map(move |rows| {
                let (batch, values) = if parts == 1 {
                    (batch.clone(), values.clone())
                } else {
                    (batch.slice(rows.clone()), values.slice(rows))
                };
                unwound(stage.clone(), batch, &values)
                    .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
            }))
    };
    Box::new(|| Arc::new(step))
}

fn ranges(len: usize, parts: usize) -> impl Iterator<Item = Range<usize>> {
    let size = len.div_ceil(parts.max(1)).max(1);
    (0..len)
        .step_by(size)
        .map(move |start| start..len.min(start + size))
}

fn unwound(stage: Arc<Unwind>, batch: Batch, values: &Column) -> Result<Batches> {
    let Column::Array(arrays) = values.map_parts(|part| as_arrays(part, stage.preserve)) else {
        return Ok(Box::new(std::iter::once(Ok(batch))));
    };
    let arrays = arrays.contiguous();
    let indexes = stage
        .index
        .as_ref()
        .map(|_| values.map_parts(|part| as_arrays(&indexes(part), stage.preserve)));
    // The arrays go first, so that they are not repeated with the rest.
    let without = batch.with_documents(overwrite(
        &batch.documents,
        &stage.path,
        &Column::missing(batch.len()),
    )?);
    let parents: Rows = arrays.parents();
    let repeated_bytes = without.documents.extent().bytes / batch.len() * parents.len();
    let bytes =
        repeated_bytes.max(without.documents.bytes_of(&parents)) + arrays.items.extent().bytes;
    Ok(Box::new(
        ranges(parents.len(), bytes.div_ceil(PIECE_BYTES.get())).map(move |items| {
            let own = |all: &Column| {
                if items.len() == all.len() {
                    all.clone()
                } else {
                    all.slice(items.clone())
                }
            };
            let repeated = without.take(&parents.slice(items.clone()));
            let mut documents = overwrite(&repeated.documents, &stage.path, &own(&arrays.items))?;
            if let (Some(path), Some(Column::Array(indexes))) = (&stage.index, &indexes) {
                documents = put(
                    &documents,
                    path,
                    &own(&indexes.contiguous().items).missing_as_null(),
                )?;
            }
            Ok(repeated.with_documents(documents))
        }),
    ))
}

/// For each row of a uniform column, the values that its output rows get. Unlike real arrays these may hold missing.
fn as_arrays(part: &Column, preserve: bool) -> Column {
    match part.expanded() {
        Column::Array(arrays) if preserve => {
            let empty = arrays.lengths().filter(|&length| length == 0).count();
            let order = arrays.lengths().flat_map(|length| {
                std::iter::repeat_n(usize::from(length == 0), length.max(1) as usize)
            });
            let items = Column::merge(
                order,
                vec![arrays.contiguous().items, Column::missing(empty)],
            );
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
            let indexes = arrays.lengths().flat_map(|length| 0..i64::from(length));
            Arrays::with_lengths(
                arrays.lengths(),
                Column::Long(indexes.collect::<Vec<_>>().into()),
            )
        }
        _ => {
            let present = !&part.nullish();
            Arrays::with_lengths(
                present.iter().map(u32::from),
                Column::missing(present.count_set_bits()),
            )
        }
    }
}
