//! Parquet files. A morsel is a row group or a part; only the needed leaves are decoded, and statistics rule out whole groups.

pub mod checksums;
mod decode;
mod footer;
mod library;
mod pace;
mod row_group;
mod scan;
mod schema;
mod statistics;
mod summary;

use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Column, Morsel, Morsels, Rows, ScanRequest, Source};
use aggrow_value::{Code, Error, Name, PathSet, Result, bail};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use rayon::prelude::*;
use scan::Scan;

use crate::input::file::{Blob, BlobReader, guarded};
use crate::ipc::range_index::RangeIndex;
use crate::s3::ahead;
use crate::stored::Assembler;
use crate::{Reading, budget};

/// A page's header is read through a buffer of this size; most take under 100 bytes.
const HEADER_BYTES: usize = 512;

/// How much of an object's row groups may be on its way before a thread has taken them, and how many of them.
const AHEAD_BYTES: u64 = 64 << 20;
const GROUPS_AHEAD: u64 = 16;

/// The bytes that usually hold the footer of a file of that length.
pub fn footer(len: u64) -> Range<u64> {
    len.saturating_sub(64 << 10)..len
}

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
            return Err(ParquetError::EOF(format!(
                "{length} bytes at byte {start} lie past the end of the file"
            )));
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
    reading: Arc<Reading>,
    index: Option<RangeIndex>,
    /// Those of the whole file.
    rows: u64,
    /// The row id at which each row group starts.
    starts: Arc<[u64]>,
    /// Those that it reads.
    groups: Range<usize>,
}

impl ParquetSource {
    /// A range of the bytes stands for the row groups that start in the same fraction of the rows.
    pub fn open(
        name: &str,
        blob: Blob,
        bytes: Option<Range<u64>>,
        reading: &Arc<Reading>,
    ) -> Result<ParquetSource> {
        let blob = blob.expecting([footer(blob.len())], true);
        let metadata = guarded(FORMAT, || footer::load(&blob))?;
        let mut starts = Vec::new();
        let mut rows = 0;
        for group in metadata.metadata().row_groups() {
            starts.push(rows);
            let size = u64::try_from(group.num_rows()).ok();
            let Some(end) = size.and_then(|size| size.checked_add(rows)) else {
                bail!(
                    Code::FAILED_TO_PARSE,
                    "invalid Parquet: a row group claims {} rows",
                    group.num_rows()
                );
            };
            rows = end;
        }
        let starts: Arc<[u64]> = starts.into();
        let before = |offset: u64| {
            let is_before = |&start: &u64| {
                u128::from(start) * u128::from(blob.len()) < u128::from(offset) * u128::from(rows)
            };
            starts
                .iter()
                .take_while(|start| offset == blob.len() || is_before(start))
                .count()
        };
        let groups = bytes.map_or(0..starts.len(), |bytes| {
            before(bytes.start)..before(bytes.end)
        });
        let index = RangeIndex::of(metadata.schema());
        let assembler = match &index {
            Some(index) => Assembler::new(&index.added_to(metadata.schema()), reading)?,
            None => Assembler::new(metadata.schema(), reading)?,
        };
        Ok(ParquetSource {
            name: name.into(),
            blob,
            metadata,
            assembler,
            reading: reading.clone(),
            index,
            rows,
            starts,
            groups,
        })
    }

    /// Where a row group has those columns, if they must be fetched.
    fn ranges(&self, group: usize, columns: &PathSet) -> Vec<Range<u64>> {
        if !self.blob.is_remote() {
            return Vec::new();
        }
        let leaves = schema::leaves(&self.metadata, columns);
        let chunks = self.metadata.metadata().row_group(group).columns();
        let range = |chunk: &ColumnChunkMetaData| {
            let start = chunk
                .dictionary_page_offset()
                .unwrap_or(chunk.data_page_offset()) as u64;
            start..start.saturating_add(chunk.compressed_size() as u64)
        };
        (0..)
            .zip(chunks)
            .filter(|&(leaf, _)| leaves.leaf_included(leaf))
            .map(|(_, chunk)| range(chunk))
            .collect()
    }

    /// Adds pandas' index to the fields of the rows with those ids, if it is among the columns.
    fn add_index(
        &self,
        fields: &mut Vec<(Name, Column)>,
        columns: &PathSet,
        row_ids: impl Iterator<Item = u64>,
    ) -> Result<()> {
        if let Some(index) = &self.index
            && columns.get(&index.name).is_some()
        {
            index.check(Some(self.rows))?;
            fields.push((
                index.name.as_str().into(),
                Column::Long(index.values(row_ids)),
            ));
        }
        Ok(())
    }

    fn located(&self, error: Error, group: usize) -> Error {
        error.within(format_args!("{}, row group {group}", self.name))
    }

    fn fetch_from(&self, group: usize, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let rows = row_ids
            .iter()
            .map(|id| u32::try_from(id - self.starts[group]).map_err(|_| decode::damaged()));
        let rows = rows.collect::<Result<Rows>>()?;
        let columns = self.assembler.columns(paths);
        let blob = self.blob.expecting(self.ranges(group, &columns), true);
        let mut fields = row_group::fetch(self, &blob, group, &columns, &rows)?;
        self.add_index(&mut fields, &columns, row_ids.iter().copied())?;
        Ok(self
            .assembler
            .documents(rows.len(), fields, paths)?
            .compacted())
    }
}

impl Source for ParquetSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let leaves = schema::leaves(
            &self.metadata,
            &self.assembler.columns(&request.all_paths()),
        );
        let columns = self.metadata.parquet_schema().columns().iter().enumerate();
        let reads_lists = columns
            .filter(|&(leaf, _)| leaves.leaf_included(leaf))
            .any(|(_, leaf)| leaf.max_rep_level() > 0);
        let dynamic_filter = request
            .dynamic_filter
            .clone()
            .filter(|dynamic_filter| !(dynamic_filter.has_more_keys && reads_lists));
        let groups = statistics::plan(
            &self.metadata,
            self.groups.clone(),
            self.assembler.mapping.as_deref(),
            &request,
            dynamic_filter.as_deref(),
        );
        // With a dynamic filter, most row groups turn out not to be needed.
        let is_sure = dynamic_filter.is_none();
        let ahead_bytes = AHEAD_BYTES.min(budget::share(&request.memory) as u64);
        let scan = Arc::new(Scan::new(self.clone(), request, dynamic_filter));
        let sizes = groups.iter().map(|group| scan.remote_bytes(group.index));
        let bytes = sizes.max().filter(|_| is_sure);
        let most = bytes
            .and_then(|bytes| ahead_bytes.checked_div(bytes))
            .unwrap_or(0)
            .min(GROUPS_AHEAD);
        // Each part decodes the dictionaries again, so there are only as many as give each thread a morsel.
        let wanted = rayon::current_num_threads();
        let parts_of = |&group: &statistics::Visit| {
            let parts = scan.morsel_rows(group.index, wanted.div_ceil(groups.len()));
            parts.map(move |rows| (group, rows))
        };
        let mut parts = Vec::from_iter(groups.iter().flat_map(parts_of).enumerate());
        parts.sort_by_key(|(_, (group, _))| group.best_prefix);
        let morsels = parts.into_iter().map(move |(number, (group, rows))| {
            if let Some(batches) = scan.summary(group.index, &rows) {
                return Morsel::new(number, batches.into_iter().map(Ok));
            }
            let blob = scan.expected(group.index, is_sure);
            Morsel::new(number, scan.clone().batches(blob, group, rows))
        });
        Box::new(ahead(morsels, most as usize))
    }

    fn can_fetch(&self) -> bool {
        true
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let group_of = |id: u64| self.starts.partition_point(|&start| start <= id) - 1;
        let parts = row_ids
            .par_chunk_by(|&a, &b| group_of(a) == group_of(b))
            .map(|ids| {
                let group = group_of(ids[0]);
                self.fetch_from(group, ids, paths)
                    .map_err(|error| self.located(error, group))
            });
        Ok(Column::concat(&parts.collect::<Result<Vec<Column>>>()?))
    }
}
