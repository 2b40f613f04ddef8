//! The CSV files and the sheets of a collection, surveyed together, so that a column has one type in all of them.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, MemoryConsumer, Morsel, Morsels, Reservation, ScanRequest, Source};
use aggrow_value::{Code, Error, PathSet, Result, error};
use rayon::prelude::*;

use crate::budget::fits;
use crate::chunking::row_source::RowSource;
use crate::csv::{Bounds, Csv, Dialect, Table, Tallies, Text};
use crate::input::detect::{self, Detected};
use crate::input::file::{Blob, Content, io_error};
use crate::input::{Input, Opened};
use crate::workbook::{self, SheetText};
use crate::{Loss, Reading};

/// What had to be opened before the scan reaches it.
enum Early {
    Table(Box<Table>),
    /// A pipe that turned out to have another format.
    Other(Arc<dyn Source>),
}

/// How many files are surveyed before their tallies are merged.
const FILES_PER_ROUND: usize = 256;

/// A table takes about this much for each column. That adds up in a folder of very many files, so past a reader's share
/// of the memory, one of a small file is dropped, and made again when the scan reaches it.
const COLUMN_BYTES: usize = 1 << 10;
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// The files of a collection that may be CSV.
pub struct Surveyed {
    /// By their paths.
    ready: HashMap<PathBuf, Arc<dyn Source>>,
    dropped: HashSet<PathBuf>,
    tallies: Arc<Tallies>,
    paths: PathSet,
    reading: Arc<Reading>,
    memory: MemoryConsumer,
    _tables: Reservation,
}

/// Hands what it opens to `take`, in order, and gives the tallies of all the tables.
fn survey(
    inputs: &[Input],
    paths: &PathSet,
    reading: &Arc<Reading>,
    bounds: Bounds<'_>,
    mut take: impl FnMut(&Input, Early),
) -> Result<Tallies> {
    let open = |input: &Input| {
        (bounds.check)()?;
        let input = &input.counted_in(bounds.memory);
        let early = match detect::open(input, reading) {
            Ok(Detected::Csv(opened)) => {
                Early::Table(table(input, opened, paths, reading, bounds)?.into())
            }
            Ok(Detected::Workbook(opened)) => {
                Early::Table(sheet(input, opened, paths, reading, bounds)?.into())
            }
            Ok(Detected::Source(source)) if input.is_pipe() => Early::Other(source),
            Ok(Detected::Source(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        Ok(Some(early))
    };
    let may_be_csv = |input: &&Input| detect::may_be_csv(input, &reading.options);
    let candidates: Vec<&Input> = inputs.iter().filter(may_be_csv).collect();
    let mut tallies = Tallies::new();
    for round in candidates.chunks(FILES_PER_ROUND) {
        // All are surveyed, so that of several errors the first file's is the one given.
        let outcomes: Vec<Result<_>> = round.par_iter().copied().map(open).collect();
        for (input, outcome) in round.iter().zip(outcomes) {
            let Some(early) = outcome? else { continue };
            if let Early::Table(table) = &early {
                table.add_tallies(&mut tallies);
            }
            take(input, early);
        }
    }
    Ok(tallies)
}

fn table(
    input: &Input,
    opened: Opened,
    paths: &PathSet,
    reading: &Arc<Reading>,
    bounds: Bounds<'_>,
) -> Result<Table> {
    reading.lose(Loss::Types);
    let name = input.name();
    let start = opened.start();
    let dialect = if input.ending() == "tsv" {
        Dialect::NamedTsv
    } else {
        Dialect::Unknown
    };
    let table = text(input, opened, reading)
        .and_then(|text| Table::new(&name, &start, dialect, text, reading));
    let mut table = table.map_err(|error| error.within(&name))?;
    table.survey(paths, bounds)?;
    Ok(table)
}

fn sheet(
    input: &Input,
    opened: Opened,
    paths: &PathSet,
    reading: &Arc<Reading>,
    bounds: Bounds<'_>,
) -> Result<Table> {
    reading.lose(Loss::Types);
    let SheetText {
        name,
        csv,
        has_numbers,
    } = workbook::read_sheet(input, opened, reading, bounds.check)?;
    let start = Opened::new(Content::Seekable(csv.clone())).and_then(Opened::with_first_lines);
    let text = Box::new(move || Ok(Content::Seekable(csv.clone())));
    let table = (start.map_err(|cause| io_error(&cause)))
        .and_then(|start| Table::new(&name, &start, Dialect::Sheet { has_numbers }, text, reading));
    let mut table = table.map_err(|error| error.within(&name))?;
    table.survey(paths, bounds)?;
    Ok(table)
}

/// A pipe is copied to a temporary file. A file is opened again for each pass.
fn text(input: &Input, opened: Opened, reading: &Arc<Reading>) -> Result<Text> {
    if input.is_pipe() {
        let blob = match opened.is_whole() {
            true => Blob::of(opened.sample.into()),
            false => opened
                .into_blob(reading)
                .map_err(|cause| io_error(&cause))?,
        };
        return Ok(Box::new(move || Ok(Content::Seekable(blob.clone()))));
    }
    let unread = Mutex::new(Some(opened.content));
    let input = input.clone();
    let reading = reading.clone();
    Ok(Box::new(move || {
        if let Some(content) = unread.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(content);
        }
        reading.total_bytes.fetch_add(input.len(), Relaxed);
        match detect::open(&input, &reading)? {
            Detected::Csv(opened) => Ok(opened.content),
            Detected::Source(_) | Detected::Workbook(_) => Err(changed(&input)),
        }
    }))
}

fn changed(input: &Input) -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "{} changed while it was read",
        input.name()
    )
}

/// The tallies of a collection whose files are read by several processes. One file needs none.
pub fn tallies(
    inputs: &[Input],
    paths: &PathSet,
    reading: &Arc<Reading>,
    bounds: Bounds<'_>,
) -> Result<Option<Tallies>> {
    let may_be_csv = |input: &&Input| detect::may_be_csv(input, &reading.options);
    if inputs.iter().filter(may_be_csv).count() < 2 {
        return Ok(None);
    }
    // The tasks tell what they leave out.
    let unheard = Arc::new(Reading::new(reading.options.clone()));
    survey(inputs, paths, &unheard, bounds, |_, _| {}).map(Some)
}

impl Surveyed {
    /// `whole` has the tallies of a larger collection.
    pub fn new(
        inputs: &[Input],
        whole: Option<&Arc<Tallies>>,
        paths: &PathSet,
        reading: &Arc<Reading>,
        bounds: Bounds<'_>,
    ) -> Result<Surveyed> {
        let mut kept = Vec::new();
        let mut dropped = HashSet::new();
        let mut tables = bounds.memory.reserve();
        let take = |input: &Input, early: Early| {
            if let Early::Table(table) = &early {
                let bytes = tables.bytes() + table.width() * COLUMN_BYTES;
                // A second survey would count a skipped last row again.
                let can_repeat = || !input.is_pipe() && !reading.options.skip_bad_rows;
                if !fits(bounds.memory, bytes as u64)
                    && can_repeat()
                    && input.len() <= SMALL_FILE_BYTES
                {
                    dropped.insert(input.path.clone());
                    return;
                }
                tables.set(bytes);
            }
            kept.push((input.path.clone(), early));
        };
        let own = survey(inputs, paths, reading, bounds, take)?;
        let mut surveyed = Surveyed {
            ready: HashMap::new(),
            dropped,
            tallies: whole.cloned().unwrap_or_else(|| Arc::new(own)),
            paths: paths.clone(),
            reading: reading.clone(),
            memory: bounds.memory.clone(),
            _tables: tables,
        };
        for (path, early) in kept {
            let source = match early {
                Early::Other(source) => source,
                Early::Table(table) => surveyed.source(table),
            };
            surveyed.ready.insert(path, source);
        }
        Ok(surveyed)
    }

    fn source(&self, table: Box<Table>) -> Arc<dyn Source> {
        Arc::new(TableSource {
            table,
            tallies: self.tallies.clone(),
            reading: self.reading.clone(),
        })
    }

    /// Any file of the collection. It does not use the thread pool.
    pub fn open(&self, input: &Input) -> Result<Arc<dyn Source>> {
        if let Some(source) = self.ready.get(&input.path) {
            return Ok(source.clone());
        }
        let bounds = Bounds {
            check: &|| Ok(()),
            memory: &self.memory,
            is_parallel: false,
        };
        let table = match detect::open(input, &self.reading)? {
            Detected::Source(source) => return Ok(source),
            _ if !self.dropped.contains(&input.path) => return Err(changed(input)),
            Detected::Csv(opened) => table(input, opened, &self.paths, &self.reading, bounds)?,
            Detected::Workbook(opened) => sheet(input, opened, &self.paths, &self.reading, bounds)?,
        };
        self.reading.total_bytes.fetch_add(input.len(), Relaxed);
        Ok(self.source(table.into()))
    }
}

struct TableSource {
    table: Box<Table>,
    tallies: Arc<Tallies>,
    reading: Arc<Reading>,
}

impl TableSource {
    fn rows(&self, paths: &PathSet) -> Result<RowSource<Csv>> {
        let format = self.table.format(paths, &self.tallies)?;
        let content = self.table.content()?;
        Ok(RowSource::new(
            self.table.name(),
            content,
            format,
            &self.reading,
        ))
    }
}

impl Source for TableSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        match self.rows(&request.all_paths()) {
            Ok(rows) => rows.scan(request),
            Err(error) => Box::new(std::iter::once(Morsel::failed(0, error))),
        }
    }

    fn can_fetch(&self) -> bool {
        self.rows(&PathSet::NONE).is_ok_and(|rows| rows.can_fetch())
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        self.rows(paths)?.fetch(row_ids, paths)
    }
}
