//! The CSV files of a collection, surveyed together, so that a column has one type in all of them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Code, Error, PathSet, Result, error};
use rayon::prelude::*;

use crate::chunking::row_source::RowSource;
use crate::csv::{Bounds, Csv, Table, Tallies, Text};
use crate::input::detect::{self, Detected};
use crate::input::file::{Blob, Content, io_error};
use crate::input::{Input, Opened};
use crate::{Loss, Reading};

/// What had to be opened before the scan reaches it.
enum Early {
    Table(Box<Table>),
    /// A pipe that turned out to have another format.
    Other(Arc<dyn Source>),
}

fn survey(
    inputs: &[Input],
    paths: &PathSet,
    reading: &Arc<Reading>,
    bounds: Bounds<'_>,
) -> Result<Vec<(PathBuf, Early)>> {
    let open = |input: &Input| {
        (bounds.check)()?;
        let input = &input.counted_in(bounds.memory);
        let early = match detect::open(input, reading) {
            Ok(Detected::Csv(opened)) => {
                Early::Table(table(input, opened, paths, reading, bounds)?.into())
            }
            Ok(Detected::Source(source)) if input.is_pipe() => Early::Other(source),
            Ok(Detected::Source(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        Ok(Some((input.path.clone(), early)))
    };
    let candidates = inputs
        .par_iter()
        .filter(|input| detect::may_be_csv(input, &reading.options));
    // All are surveyed, so that of several errors the first file's is the one given.
    let outcomes: Vec<Result<_>> = candidates.map(open).collect();
    outcomes.into_iter().filter_map(Result::transpose).collect()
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
    let table = text(input, opened, reading)
        .and_then(|text| Table::new(&name, &start, input.ending() == "tsv", text, reading));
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
            Detected::Source(_) => Err(changed(&input)),
        }
    }))
}

pub fn changed(input: &Input) -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "{} changed while it was read",
        input.name()
    )
}

fn tallies_of(surveyed: &[(PathBuf, Early)]) -> Tallies {
    let mut tallies = Tallies::new();
    for (_, early) in surveyed {
        if let Early::Table(table) = early {
            table.add_tallies(&mut tallies);
        }
    }
    tallies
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
    Ok(Some(tallies_of(&survey(inputs, paths, &unheard, bounds)?)))
}

/// The sources of the inputs that may be CSV, by their paths. `whole` has the tallies of a larger collection.
pub fn sources(
    inputs: &[Input],
    whole: Option<&Arc<Tallies>>,
    paths: &PathSet,
    reading: &Arc<Reading>,
    bounds: Bounds<'_>,
) -> Result<HashMap<PathBuf, Arc<dyn Source>>> {
    let surveyed = survey(inputs, paths, reading, bounds)?;
    let tallies = whole
        .cloned()
        .unwrap_or_else(|| Arc::new(tallies_of(&surveyed)));
    let source = |early| match early {
        Early::Other(source) => source,
        Early::Table(table) => Arc::new(TableSource {
            table,
            tallies: tallies.clone(),
            reading: reading.clone(),
        }),
    };
    Ok(surveyed
        .into_iter()
        .map(|(path, early)| (path, source(early)))
        .collect())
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
