//! The batches of one row group. The fields that can rule rows out are read first, and the others for what is left.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{
    Batch, Column, DynamicFilter, KeyPrefixes, Reservation, Rows, ScanRequest, Threshold,
};
use aggrow_value::{PathSet, Result, Variable};
use arrow::buffer::BooleanBuffer;

use super::decode::Chunks;
use super::pace::can_start_anywhere;
use super::row_group::{Progress, RowGroup, some};
use super::statistics::Visit;
use super::{ParquetSource, schema, summary};
use crate::budget::fits;
use crate::input::file::{Blob, io_error};

/// Each morsel of a row group reads its dictionaries again, and a page that it shares with the next.
const MIN_MORSEL_ROWS: Threshold = Threshold::new(1 << 17, 100);

/// What is the same for all row groups of a scan.
pub struct Scan {
    source: ParquetSource,
    request: Arc<ScanRequest>,
    /// The request's, if skipping a row by it can hide no error.
    dynamic_filter: Option<Arc<DynamicFilter>>,
    filtered: Option<Projection>,
    sorted: Option<Projection>,
    output: Projection,
    all: Projection,
    _footer: Reservation,
}

/// Paths of the documents, and the columns that hold them.
struct Projection {
    paths: PathSet,
    columns: PathSet,
}

/// What one batch leaves for the next.
#[derive(Default)]
struct ScanState {
    prefixes: KeyPrefixes,
    /// Whether most rows were kept. Then nothing is saved by reading the filter's fields apart.
    is_lenient: bool,
}

impl Scan {
    pub fn new(
        source: ParquetSource,
        request: Arc<ScanRequest>,
        dynamic_filter: Option<Arc<DynamicFilter>>,
    ) -> Scan {
        let unordered = |paths: &PathSet| Projection {
            paths: paths.clone(),
            columns: source.assembler.unordered_columns(paths),
        };
        let with_columns = |paths: &PathSet| {
            if request.needs_order {
                Projection {
                    paths: paths.clone(),
                    columns: source.assembler.columns(paths),
                }
            } else {
                unordered(paths)
            }
        };
        let filtered = request
            .filter
            .as_ref()
            .map(|filter| unordered(&filter.paths));
        let sorted = dynamic_filter.as_ref().map(|dynamic_filter| {
            let mut paths = PathSet::NONE;
            paths.insert(dynamic_filter.path.before_index());
            unordered(&paths)
        });
        let output = with_columns(&request.paths);
        let all = with_columns(&request.all_paths());
        let mut footer = request.memory.reserve();
        footer.set(source.metadata.metadata().memory_size());
        Scan {
            _footer: footer,
            source,
            request,
            dynamic_filter,
            filtered,
            sorted,
            output,
            all,
        }
    }

    pub fn remote_bytes(&self, index: usize) -> u64 {
        self.source
            .ranges(index, &self.all.columns)
            .iter()
            .map(|range| range.end - range.start)
            .fold(0, u64::saturating_add)
    }

    /// Whether what an object has of a row group may be kept in memory.
    fn may_hold(&self, index: usize) -> bool {
        fits(&self.request.memory, self.remote_bytes(index))
    }

    /// A temporary file that has the needed chunks of a row group where the object has them.
    fn downloaded(&self, index: usize) -> io::Result<Blob> {
        let ranges = self.source.ranges(index, &self.all.columns);
        let end = ranges.iter().map(|range| range.end).max().unwrap_or(0);
        let object = self.source.blob.streaming(end);
        let mut file = self.source.reading.temporary_file()?;
        for range in ranges.iter().filter(|range| range.start < object.len()) {
            (self.request.check)().map_err(io::Error::other)?;
            file.seek(SeekFrom::Start(range.start))?;
            let mut chunk = object.reader(range.start).take(range.end - range.start);
            io::copy(&mut chunk, &mut file)?;
        }
        Ok(Blob::new(file, end.min(object.len()), Arc::default()))
    }

    fn open(&self, blob: &Blob, index: usize) -> Result<RowGroup> {
        let blob = match self.may_hold(index) {
            true => blob.clone(),
            false => self.downloaded(index).map_err(|cause| io_error(&cause))?,
        };
        RowGroup::new(&self.source, &blob, index, &self.all.columns, &self.request)
    }

    /// The file, ready for a row group. An object's other columns travel only if the first leave some rows.
    pub fn expected(&self, index: usize, asks_now: bool) -> Blob {
        if !self.may_hold(index) {
            return self.source.blob.clone();
        }
        let first = self
            .sorted
            .as_ref()
            .or(self.filtered.as_ref())
            .unwrap_or(&self.all);
        let blob = self
            .source
            .blob
            .expecting(self.source.ranges(index, &first.columns), asks_now);
        blob.expecting(self.source.ranges(index, &self.all.columns), false)
    }

    /// The rows of each morsel of a row group. It has up to `most`, so that few large groups still occupy all threads.
    pub fn morsel_rows(
        &self,
        index: usize,
        most: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let metadata = &self.source.metadata;
        let group = metadata.metadata().row_group(index);
        let len = group.num_rows().max(0) as usize;
        let can_divide = || {
            let chunks = Chunks {
                blob: &self.source.blob,
                group,
                needed: &schema::leaves(metadata, &self.all.columns),
            };
            !self.source.blob.is_remote()
                && can_start_anywhere(&chunks, metadata.schema().fields(), &self.request)
        };
        let count =
            Some(most.min(len / MIN_MORSEL_ROWS.get())).filter(|&count| count > 1 && can_divide());
        let count = count.unwrap_or(1);
        let size = len.div_ceil(count);
        (0..count).map(move |part| len.min(part * size)..len.min((part + 1) * size))
    }

    /// See [`summary::batches`].
    pub fn summary(&self, index: usize, rows: &Range<usize>) -> Option<Vec<Batch>> {
        summary::batches(&self.source, &self.request, index, rows)
    }

    pub fn batches(
        self: Arc<Self>,
        blob: Blob,
        Visit { index, best_prefix }: Visit,
        Range { mut start, end }: Range<usize>,
    ) -> impl Iterator<Item = Result<Batch>> {
        let mut group = None;
        let mut state = ScanState::default();
        let next = move || {
            if start == end
                || self
                    .request
                    .dynamic_filter
                    .as_ref()
                    .is_some_and(|dynamic_filter| best_prefix > dynamic_filter.prefix())
            {
                return None;
            }
            let mut next = || {
                let group = match &mut group {
                    Some(group) => group,
                    None => group.insert(self.open(&blob, index)?),
                };
                let rows = start..end.min(group.pace.batch_at(start).end);
                start = rows.end;
                let mut progress = group.unread();
                let first_id = self.source.starts[index];
                let batch = self.batch(group, &mut progress, rows, first_id, &mut state)?;
                Ok(self.parts(batch, progress.written_bytes))
            };
            let parts = next().unwrap_or_else(|error| {
                start = end;
                vec![Err(self.source.located(error, index))]
            });
            group.take_if(|_| start == end);
            Some(parts)
        };
        std::iter::from_fn(next).flatten()
    }

    /// Rows that share the long strings of a dictionary take little to read, and much once they are written out.
    fn parts(&self, batch: Batch, written_bytes: usize) -> Vec<Result<Batch>> {
        let max_bytes = self.request.memory.batch_bytes();
        if written_bytes <= max_bytes {
            return vec![Ok(batch)];
        }
        batch.split_within(max_bytes).map(Ok).collect()
    }

    fn batch(
        &self,
        group: &mut RowGroup,
        progress: &mut Progress,
        batch: Range<usize>,
        first_id: u64,
        state: &mut ScanState,
    ) -> Result<Batch> {
        let mut documents = |Projection { paths, columns }: &Projection, rows: Option<&Rows>| {
            let mut fields = group.read(progress, columns, batch.clone(), rows)?;
            let len = rows.map_or(batch.len(), |rows| rows.len());
            let row = |at: usize| rows.map_or(at, |rows| rows[at] as usize);
            let row_ids = (0..len).map(|at| first_id + (batch.start + row(at)) as u64);
            self.source.add_index(&mut fields, columns, row_ids)?;
            self.source.assembler.documents(len, fields, paths)
        };
        let mut kept: Option<BooleanBuffer> = None;
        if let Some((dynamic_filter, sorted)) =
            self.dynamic_filter.as_ref().zip(self.sorted.as_ref())
        {
            kept = dynamic_filter.contenders(&documents(sorted, None)?, &mut state.prefixes);
        }
        let mut all = None;
        let is_hopeless = kept.as_ref().is_some_and(|kept| kept.count_set_bits() == 0);
        if let Some((filter, filtered)) = self
            .request
            .filter
            .as_ref()
            .zip(self.filtered.as_ref())
            .filter(|_| !is_hopeless)
        {
            let passing = match state.is_lenient {
                true => (filter.keeps)(all.insert(documents(&self.all, None)?))?,
                false => (filter.keeps)(&documents(filtered, None)?)?,
            };
            kept = Some(kept.map_or_else(|| passing.clone(), |kept| &kept & &passing));
        }
        let rows = kept
            .filter(|kept| kept.count_set_bits() < batch.len())
            .map(|kept| Rows::of(&kept));
        state.is_lenient = rows
            .as_ref()
            .is_none_or(|rows| 2 * rows.len() > batch.len());
        if rows.as_ref().is_some_and(|rows| rows.is_empty()) {
            return Ok(Batch::new(Column::missing(0)));
        }
        let mut output = Batch::new(match all {
            Some(all) => some(all.project(&self.output.paths), rows.as_ref()),
            None => documents(&self.output, rows.as_ref())?,
        });
        if self.request.row_ids {
            let first = (first_id + batch.start as u64) as i64;
            let ids: Vec<i64> = match rows {
                Some(rows) => rows.iter().map(|&row| first + i64::from(row)).collect(),
                None => (first..first + batch.len() as i64).collect(),
            };
            output
                .metadata
                .push((Variable::ROW_ID, Column::Long(ids.into())));
        }
        Ok(output)
    }
}
