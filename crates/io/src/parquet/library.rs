//! A top-level field that our own decoder leaves to the Parquet library.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{ArrowReader, Column};
use aggrow_value::Result;
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::FORMAT;
use super::decode::{Chunks, damaged, in_column};
use crate::input::file::guarded;

pub struct LibraryField {
    field: FieldRef,
    batches: ParquetRecordBatchReader,
    /// The first row of its next record batch.
    next: usize,
}

/// The footer of a file with only that field and that row group. The library looks at every field of a footer to read
/// one, which for each field of a wide file would be quadratic.
fn alone(
    schema: &SchemaDescriptor,
    group: &RowGroupMetaData,
    field: &FieldRef,
    leaves: Range<usize>,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let root = Type::group_type_builder(schema.name())
        .with_fields(vec![schema.get_column_root_ptr(leaves.start)])
        .build()?;
    let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
    let group = RowGroupMetaData::builder(schema.clone())
        .set_num_rows(group.num_rows())
        .set_column_metadata(group.columns()[leaves].to_vec())
        .build()?;
    let file = FileMetaData::new(1, group.num_rows(), None, None, schema, None);
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new([field.clone()])));
    ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(file, vec![group])), options)
}

impl LibraryField {
    /// It decodes `step` rows at a time. With `runs`, it has only those rows, and numbers them from 0.
    pub fn new(
        schema: &SchemaDescriptor,
        chunks: &Chunks<'_>,
        field: &FieldRef,
        leaves: Range<usize>,
        step: usize,
        runs: Option<&[Range<usize>]>,
    ) -> Result<LibraryField> {
        let build = || {
            let metadata = alone(schema, chunks.group, field, leaves.clone())?;
            let is_needed = |own: &usize| chunks.needed.leaf_included(leaves.start + own);
            let needed = (0..leaves.len()).filter(is_needed);
            let projection = ProjectionMask::leaves(metadata.parquet_schema(), needed);
            let blob = chunks.blob.clone();
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(blob, metadata)
                .with_projection(projection)
                .with_batch_size(step);
            let Some(runs @ [.., last]) = runs else {
                return builder.build();
            };
            let selection = RowSelection::from_consecutive_ranges(runs.iter().cloned(), last.end);
            builder
                .with_row_selection_policy(RowSelectionPolicy::Selectors)
                .with_row_selection(selection)
                .build()
        };
        Ok(LibraryField {
            field: field.clone(),
            batches: guarded(FORMAT, build).map_err(in_column(field.name()))?,
            next: 0,
        })
    }

    /// Whole steps, which lie after all that have been read.
    pub fn read(&mut self, rows: Range<usize>, reader: &mut ArrowReader) -> Result<Column> {
        let located = in_column(self.field.name());
        let mut parts = Vec::new();
        while self.next < rows.end {
            let batch = guarded(FORMAT, || self.batches.next().transpose());
            let batch = batch.and_then(|batch| batch.ok_or_else(damaged));
            let batch = batch.map_err(&located)?;
            let start = self.next;
            self.next += batch.num_rows();
            if self.next <= rows.start {
                continue;
            }
            if start < rows.start || self.next > rows.end || batch.num_columns() != 1 {
                return Err(located(damaged()));
            }
            reader.next_batch();
            parts.push(reader.field(batch.schema_ref().field(0), batch.column(0))?);
        }
        Ok(Column::concat(&parts))
    }
}
