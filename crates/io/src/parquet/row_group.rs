//! Reads the top-level fields of one row group, each at its own pace.

use std::ops::Range;

use aggrow_column::{ArrowReader, Column, Rows};
use aggrow_value::{Name, PathSet, Result};
use arrow::array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};

use super::decode::{Chunks, Decoder, damaged, in_column};
use super::{FORMAT, ParquetSource, schema};
use crate::input::file::{Blob, guarded};

/// With fewer wanted rows than one in this many, skipping between them beats decoding all.
const SPARSE: usize = 128;

/// How a row group will be read.
pub enum Visit<'a> {
    /// In batches of this many rows, some of which may be passed over.
    Scan(usize),
    /// These rows, at once.
    Fetch(&'a Rows),
}

pub struct RowGroup {
    fields: Vec<Field>,
    is_fetch: bool,
}

struct Field {
    name: Name,
    reader: ArrowReader,
    decoding: Decoding,
}

enum Decoding {
    Own(Decoder),
    /// With the first row of its next batch.
    Library(ParquetRecordBatchReader, usize),
}

fn runs(start: usize, rows: &[u32]) -> Vec<Range<usize>> {
    let run = |run: &[u32]| start + run[0] as usize..start + run[0] as usize + run.len();
    rows.chunk_by(|a, b| a + 1 == *b).map(run).collect()
}

impl RowGroup {
    pub fn new(
        source: &ParquetSource,
        blob: &Blob,
        index: usize,
        columns: &PathSet,
        visit: Visit<'_>,
    ) -> Result<RowGroup> {
        let metadata = &source.metadata;
        let needed = &schema::leaves(metadata, columns);
        let group = metadata.metadata().row_group(index);
        let library = |leaves: Range<usize>| {
            let leaves = leaves.filter(|&leaf| needed.leaf_included(leaf));
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(blob.clone(), metadata.clone())
                    .with_row_groups(vec![index])
                    .with_projection(ProjectionMask::leaves(metadata.parquet_schema(), leaves));
            let builder = match visit {
                Visit::Scan(batch_size) => builder.with_batch_size(batch_size),
                Visit::Fetch(rows) => {
                    let end = rows[rows.len() - 1] as usize + 1;
                    builder
                        .with_batch_size(rows.len())
                        .with_row_selection_policy(RowSelectionPolicy::Selectors)
                        .with_row_selection(RowSelection::from_consecutive_ranges(
                            runs(0, rows).into_iter(),
                            end,
                        ))
                }
            };
            guarded(FORMAT, || builder.build())
        };
        let chunks = Chunks {
            blob,
            group,
            needed,
        };
        let mut fields = Vec::new();
        for (field, leaves) in chunks.needed(metadata.schema().fields(), 0) {
            let decoding = match chunks.decoder(field, leaves.start) {
                Some(decoder) => Decoding::Own(decoder),
                None => Decoding::Library(library(leaves).map_err(in_column(field.name()))?, 0),
            };
            fields.push(Field {
                name: field.name().as_str().into(),
                reader: source.assembler.reader(),
                decoding,
            });
        }
        Ok(RowGroup {
            fields,
            is_fetch: matches!(visit, Visit::Fetch(_)),
        })
    }

    /// A column or `None` for each field.
    pub fn unread(&self) -> Vec<Option<Column>> {
        vec![None; self.fields.len()]
    }

    /// Completes `read` with the fields that `columns` needs: some rows of a batch, or with `None` all. Gives those
    /// fields. Each is read at most once for a batch, and the batches come in order.
    pub fn read(
        &mut self,
        read: &mut [Option<Column>],
        columns: &PathSet,
        batch: Range<usize>,
        rows: Option<&Rows>,
    ) -> Result<Vec<(Name, Column)>> {
        let mut fields = Vec::new();
        for (field, read) in self.fields.iter_mut().zip(read) {
            let Some(inner) = columns.get(&field.name) else {
                continue;
            };
            let column = match (read.as_ref(), rows) {
                (Some(all), _) => some(all.project(inner), rows),
                (None, Some(rows)) if self.is_fetch || rows.len() * SPARSE < batch.len() => {
                    field.read_sparse(batch.clone(), rows, self.is_fetch)?
                }
                (None, _) => some(read.insert(field.read_whole(batch.clone())?).clone(), rows),
            };
            fields.push((field.name.clone(), column));
        }
        Ok(fields)
    }
}

pub fn some(column: Column, rows: Option<&Rows>) -> Column {
    rows.map_or_else(|| column.clone(), |rows| column.take(rows))
}

/// Reads on to the batch with those rows. `next` is the first row of the reader's next batch.
fn batch_of(
    batches: &mut ParquetRecordBatchReader,
    next: &mut usize,
    rows: Range<usize>,
) -> Result<RecordBatch> {
    loop {
        let batch = guarded(FORMAT, || batches.next().transpose())?.ok_or_else(damaged)?;
        *next += batch.num_rows();
        if *next > rows.start {
            let is_expected =
                *next == rows.end && batch.num_rows() == rows.len() && batch.num_columns() == 1;
            return is_expected.then_some(batch).ok_or_else(damaged);
        }
    }
}

impl Field {
    fn read_whole(&mut self, rows: Range<usize>) -> Result<Column> {
        let (batches, next) = match &mut self.decoding {
            Decoding::Own(decoder) => {
                return decoder
                    .read(&[rows], &self.reader)
                    .map_err(in_column(&self.name));
            }
            Decoding::Library(batches, next) => (batches, next),
        };
        let batch = batch_of(batches, next, rows).map_err(in_column(&self.name))?;
        self.reader.next_batch();
        self.reader
            .field(batch.schema_ref().field(0), batch.column(0))
    }

    fn read_sparse(&mut self, batch: Range<usize>, rows: &Rows, is_fetch: bool) -> Result<Column> {
        match &mut self.decoding {
            Decoding::Own(decoder) => decoder
                .read(&runs(batch.start, rows), &self.reader)
                .map_err(in_column(&self.name)),
            Decoding::Library(..) if is_fetch => self.read_whole(0..rows.len()),
            Decoding::Library(..) => Ok(self.read_whole(batch)?.take(rows)),
        }
    }
}
