//! `$unwind`: the items of the arrays become the column, and the other columns repeat.
//!
//! ```text
//! _id [1,      2  ]        _id [1, 1, 2]
//! a   [[x, y], [z]]   ->   a   [x, y, z]
//! ```

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Kind, Rows, ranges_of_sizes};
use aggrow_value::{Path, Result};

use crate::primitives::paths::{overwrite, put};
use crate::runtime::context::TaskContext;
use crate::runtime::split::{split_to_fit, split_to_fit_within};
use crate::runtime::stream::failed_batches;
use crate::runtime::transform::Transform;

/// The columns that it repeats take this part of a batch's bytes, which leaves room for what is computed from them.
const BATCH_FRACTION: usize = 4;

pub struct Unwind {
    pub path: Path,
    /// Whether a document with no items there stays.
    pub preserve: bool,
    /// Where to put each item's index.
    pub index: Option<Path>,
}

impl Transform for Unwind {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        let max_bytes = context.memory().batch_bytes();
        let values = batch.documents.descend(&self.path);
        if let Some(unwound) = self.one_to_one(&batch, &values) {
            return Box::new(std::iter::once(Ok(unwound)));
        }
        let ranges = ranges_to_unwind(&values, max_bytes);
        Box::new(ranges.into_iter().flat_map(move |range| {
            let unwind = self.clone();
            let batch = batch.slice(range.clone());
            let values = values.slice(range);
            let attempts = split_to_fit(batch.len(), move |rows| {
                let values = values.slice(rows.clone());
                unwind.clone().unwind(batch.slice(rows), &values, max_bytes)
            });
            attempts.flat_map(|(_, unwound)| unwound.unwrap_or_else(failed_batches))
        }))
    }
}

/// Rows may share an array, whose items take memory only once each row has its own.
fn ranges_to_unwind(values: &Column, max_bytes: usize) -> Vec<Range<usize>> {
    let Some(Column::Array(arrays)) = values.part(Kind::Array).map(Column::expanded) else {
        return std::iter::once(0..values.len()).collect();
    };
    let bytes = arrays.contiguous_bytes();
    if bytes <= max_bytes {
        return std::iter::once(0..values.len()).collect();
    }
    let item_bytes = bytes / arrays.item_count();
    let mut lengths = arrays.lengths();
    let are_arrays = values.mask_kinds(|kind| kind == Kind::Array);
    let row_bytes = |is_array: bool| {
        let length = is_array.then(|| lengths.next()).flatten();
        length.unwrap_or(1) as usize * item_bytes
    };
    ranges_of_sizes(are_arrays.iter().map(row_bytes), max_bytes)
}

impl Unwind {
    /// The output if each row has one item there, as after a `$lookup` by `_id`. No other column then moves.
    fn one_to_one(&self, batch: &Batch, values: &Column) -> Option<Batch> {
        match values {
            _ if self.index.is_some() => None,
            Column::Object(_) | Column::Document(_) => Some(batch.clone()),
            Column::Array(arrays) => {
                let documents = overwrite(&batch.documents, &self.path, &arrays.only_items()?);
                Some(batch.with_documents(documents.ok()?))
            }
            _ => None,
        }
    }

    fn unwind(self: Arc<Self>, batch: Batch, values: &Column, max_bytes: usize) -> Result<Batches> {
        let Column::Array(arrays) = values.map_parts(|part| as_arrays(part, self.preserve)) else {
            return Ok(Box::new(std::iter::once(Ok(batch))));
        };
        let arrays = arrays.contiguous();
        let indexes = self.index.as_ref().and_then(|_| {
            match values.map_parts(|part| as_arrays(&indexes(part), self.preserve)) {
                Column::Array(indexes) => Some(indexes.contiguous().items),
                _ => None,
            }
        });
        // The arrays are taken out first, so that they are not repeated with the rest. Null keeps their place even in BSON.
        let placeholders = Column::null(batch.len());
        let rest = batch.with_documents(overwrite(&batch.documents, &self.path, &placeholders)?);
        let parents: Rows = arrays.parents();
        let metadata = rest.metadata.iter().map(|(_, column)| column);
        let columns = metadata.chain([&rest.documents, &arrays.items]);
        let row_bytes: usize = columns.map(Column::cell_bytes).sum();
        // Later operators may pass over all that a batch holds, so each batch is at least as large as what it shares.
        let cell_bytes = (max_bytes / BATCH_FRACTION).max(rest.bytes());
        let max_rows = cell_bytes / row_bytes.max(1);
        let len = parents.len();
        let unwound = move |items: Range<usize>| {
            let repeated = rest.take(&parents.slice(items.clone()));
            let own_items = arrays.items.slice(items.clone());
            let mut documents = overwrite(&repeated.documents, &self.path, &own_items)?;
            if let (Some(path), Some(indexes)) = (&self.index, &indexes) {
                documents = put(&documents, path, &indexes.slice(items).missing_as_null())?;
            }
            Ok(repeated.with_documents(documents))
        };
        let batches = split_to_fit_within(len, even_size(len, max_rows), unwound);
        Ok(Box::new(batches.map(|(_, batch)| batch)))
    }
}

/// The size that divides rows evenly into as few ranges as can have at most `max_rows` each.
fn even_size(len: usize, max_rows: usize) -> usize {
    let count = len.div_ceil(max_rows.max(1)).max(1);
    len.div_ceil(count)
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
                Column::Long(Vec::from_iter(indexes).into()),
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

impl Display for Unwind {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Unwind {}", self.path)?;
        if self.preserve {
            f.write_str(" preserving")?;
        }
        self.index
            .iter()
            .try_for_each(|index| write!(f, " index={index}"))
    }
}
