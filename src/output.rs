//! Where results go, and in what format. Both are settled before the query runs, so that a wrong file name or a binary
//! format on a terminal is refused before any work.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use aggrow::{Format, Query, Results};
use aggrow_engine::write_relayed;

use crate::arguments::WriteArguments;
use crate::failure::Failure;
use crate::sources::Sources;
use crate::terminal::{Progress, has_colour, warn};

pub struct Output {
    format: Format,
    file: Option<PathBuf>,
    raw_text: bool,
}

/// The refusal of a file whose format is neither given nor told by its name.
pub fn no_format(file: &Path) -> Failure {
    Format::Json
        .check_path(file)
        .map_or_else(Failure::usage, |()| {
            Failure::Usage(format!(
                "the ending of {file:?} names no format; give --format"
            ))
        })
}

impl Output {
    /// `readable` is the format for a terminal.
    pub fn new(
        arguments: &WriteArguments,
        file: Option<PathBuf>,
        readable: Format,
    ) -> Result<Output, Failure> {
        let file = file.filter(|file| file != Path::new("-"));
        let is_terminal = file.is_none() && io::stdout().is_terminal();
        let format = match (arguments.format, &file) {
            (Some(asked), _) => asked,
            (None, Some(file)) => Format::default_for(file).ok_or_else(|| no_format(file))?,
            (None, None) if is_terminal => readable,
            (None, None) => Format::Json,
        };
        if let Some(file) = &file {
            format.check_path(file).map_err(Failure::usage)?;
        }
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
        sources: &Sources<'_>,
        derive: fn(Results) -> aggrow::Result<Results>,
    ) -> Result<(), Failure> {
        if let Some(file) = &self.file {
            sources.protect(file)?;
        }
        let progress = Progress::start(query);
        let outcome = query.run().map_err(Failure::from).and_then(|results| {
            if let Some(file) = results.stored_file() {
                sources.protect(file)?;
            }
            Ok(self.write(derive(results)?, &progress)?)
        });
        if let Err(failure) = &outcome {
            failure.limit_reporting();
        }
        drop(progress);
        warn(query);
        outcome
    }

    fn write(&self, mut results: Results, progress: &Progress) -> aggrow::Result<()> {
        if self.raw_text {
            results = results.with_raw_text();
        }
        match &self.file {
            Some(path) => results.save(self.format, path),
            None if io::stdout().is_terminal() => {
                let out = progress.before(io::stdout());
                write_relayed(results.for_terminal(has_colour()), self.format, out)
            }
            None => write_relayed(results, self.format, io::stdout()),
        }
    }
}
