//! Parquet files. A morsel is a row group; only the needed leaves are decoded, and statistics rule out whole groups.

mod schema;
mod statistics;

use std::io::{BufReader, Read};
use std::sync::Arc;

use aggrow_column::{Batch, Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Code, PathSet, Result, Variable, error};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
    RowSelectionPolicy,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use rayon::prelude::*;

use crate::Reading;
use crate::file::{Blob, BlobReader, guarded};
use crate::stored::Assembler;

/// A page's header is read through a buffer of this size; most take under 100 bytes.
const HEADER_BYTES: usize = 512;

impl Length for Blob {
    fn len(&self) -> u64 {
        Blob::len(self)
    }
}

impl ChunkReader for Blob {
    type T = BufReader<BlobReader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, self.reader(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF(format!("{length} bytes at byte {start} lie past the end of the file")));
        }
        let mut bytes = vec![0; length];
        self.reader(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

const FORMAT: &str = "Parquet";

#[derive(Clone)]
pub struct ParquetSource {
    name: Arc<str>,
    blob: Blob,
    metadata: ArrowReaderMetadata,
    assembler: Assembler,
    /// The row id at which each row group starts.
    starts: Arc<[u64]>,
}

impl ParquetSource {
    pub fn open(name: &str, blob: Blob, reading: &Reading) -> Result<ParquetSource> {
        let metadata = guarded(FORMAT, || {
            let plain = ArrowReaderMetadata::load(&blob, ArrowReaderOptions::new())?;
            let options = ArrowReaderOptions::new().with_schema(schema::preferred(&plain));
            ArrowReaderMetadata::try_new(plain.metadata().clone(), options).or(Ok::<_, ParquetError>(plain))
        })?;
        let sizes = metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64);
        let starts = sizes.scan(0u64, |next, size| Some(std::mem::replace(next, next.wrapping_add(size)))).collect();
        let assembler = Assembler::new(name, metadata.schema(), reading)?;
        Ok(ParquetSource { name: name.into(), blob, metadata, assembler, starts })
    }

    fn leaves(&self, paths: &PathSet) -> ProjectionMask {
        schema::leaves(&self.metadata, &self.assembler.columns(paths))
    }

    /// The documents of a row group, or of those rows of it.
    fn read(
        &self,
        group: usize,
        paths: PathSet,
        batch_size: usize,
        rows: Option<RowSelection>,
    ) -> impl Iterator<Item = Result<Column>> + use<> {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.blob.clone(), self.metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(self.leaves(&paths))
            .with_row_selection_policy(RowSelectionPolicy::Selectors)
            .with_batch_size(batch_size);
        let builder = if let Some(rows) = rows { builder.with_row_selection(rows) } else { builder };
        let mut reader: Option<Result<ParquetRecordBatchReader>> = Some(guarded(FORMAT, || builder.build()));
        let (mut assembler, name) = (self.assembler.clone(), self.name.clone());
        std::iter::from_fn(move || {
            let next = reader.take()?.and_then(|mut batches| {
                let Some(batch) = guarded(FORMAT, || batches.next().transpose())? else { return Ok(None) };
                let documents = assembler.documents(batch, &paths)?;
                reader = Some(Ok(batches));
                Ok(Some(documents))
            });
            next.map_err(|error| error.within(format_args!("{name}, row group {group}"))).transpose()
        })
    }

    fn batches(&self, group: usize, request: Arc<ScanRequest>) -> impl Iterator<Item = Result<Batch>> + use<> {
        let mut next_id = self.starts[group] as i64;
        self.read(group, request.all_paths(), request.batch_size, None).map(move |documents| {
            let mut batch = Batch::new(documents?);
            if request.row_ids {
                let ids = next_id..next_id + batch.len() as i64;
                next_id = ids.end;
                batch.metadata.push((Variable::ROW_ID, Column::Long(ids.collect::<Vec<_>>().into())));
            }
            request.filtered(batch)
        })
    }
}

impl Source for ParquetSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let (source, leaves) = (self.clone(), self.leaves(&request.all_paths()));
        let groups = statistics::plan(&self.metadata, self.assembler.layout.as_deref(), &request, &leaves);
        Box::new(groups.into_iter().map(move |group| {
            let (source, request) = (source.clone(), request.clone());
            let can_win = request.cut_off.as_ref().is_none_or(|cut_off| group.best_head <= cut_off.head());
            let batches = can_win.then_some(group.index).into_iter();
            Morsel::new(group.number, batches.flat_map(move |index| source.batches(index, request.clone())))
        }))
    }

    fn can_fetch(&self) -> bool {
        true
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let group_of = |id: u64| self.starts.partition_point(|&start| start <= id) - 1;
        let parts = row_ids.par_chunk_by(|&a, &b| group_of(a) == group_of(b)).map(|ids| {
            let group = group_of(ids[0]);
            let rows = ids.iter().map(|id| (id - self.starts[group]) as usize);
            let end = (ids[ids.len() - 1] - self.starts[group]) as usize + 1;
            let selection = RowSelection::from_consecutive_ranges(rows.map(|row| row..row + 1), end);
            self.read(group, paths.clone(), ids.len(), Some(selection)).map(|part| Ok(part?.compacted())).collect()
        });
        let documents = Column::concat(&parts.collect::<Result<Vec<Vec<Column>>>>()?.concat());
        match documents.len() == row_ids.len() {
            true => Ok(documents),
            false => Err(error!(Code::FAILED_TO_PARSE, "{}: invalid Parquet: its columns differ in length", self.name)),
        }
    }
}
