//! Where results go, and in what format.

use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};

use aggrow::{Catalog, Format, Query, Results};

use crate::arguments::{OutputFormat, WriteArguments};
use crate::failure::Failure;
use crate::terminal::{Progress, has_colour, warn};

pub struct Output {
    format: Format,
    file: Option<PathBuf>,
    raw_text: bool,
}

impl From<OutputFormat> for Format {
    fn from(format: OutputFormat) -> Format {
        match format {
            OutputFormat::Json => Format::Json,
            OutputFormat::Canonical => Format::Canonical,
            OutputFormat::Shell => Format::Shell,
            OutputFormat::Table => Format::Table,
            OutputFormat::Csv => Format::Csv,
            OutputFormat::Tsv => Format::Tsv,
            OutputFormat::Bson => Format::Bson,
            OutputFormat::Parquet => Format::Parquet,
            OutputFormat::Arrow => Format::Arrow,
        }
    }
}

impl Output {
    /// `readable` is the format for a terminal.
    pub fn new(
        arguments: &WriteArguments,
        file: Option<PathBuf>,
        readable: OutputFormat,
    ) -> Result<Output, Failure> {
        let file = file.filter(|file| file != Path::new("-"));
        let is_terminal = file.is_none() && io::stdout().is_terminal();
        let asked = arguments
            .format
            .map(Format::from)
            .or_else(|| Format::of_path(file.as_ref()?));
        let format = asked.unwrap_or(if is_terminal {
            readable.into()
        } else {
            Format::Json
        });
        if is_terminal && matches!(format, Format::Bson | Format::Parquet | Format::Arrow) {
            return Err(Failure::Usage(
                "that format is binary; write it to a file".to_owned(),
            ));
        }
        Ok(Output {
            format,
            file,
            raw_text: arguments.raw_text,
        })
    }

    /// Runs the query, and writes what `derive` makes of its results.
    pub fn deliver(
        self,
        query: &Query,
        catalog: &Catalog,
        derive: fn(Results) -> aggrow::Result<Results>,
    ) -> Result<(), Failure> {
        if let Some(path) = self.file.as_ref().filter(|path| catalog.is_input(path)) {
            return Err(Failure::Usage(format!(
                "{path:?} is an input, and will not be overwritten"
            )));
        }
        let progress = Progress::start(query);
        let outcome = query.run().and_then(derive).and_then(|mut results| {
            results = if self.raw_text {
                results.with_raw_text()
            } else {
                results
            };
            match &self.file {
                Some(path) => results.save(self.format, path),
                None if io::stdout().is_terminal() => results.for_terminal(has_colour()).write(
                    self.format,
                    BufWriter::new(progress.before(io::stdout().lock())),
                ),
                None => results.write(self.format, BufWriter::new(io::stdout().lock())),
            }
        });
        drop(progress);
        warn(query);
        Ok(outcome?)
    }
}
