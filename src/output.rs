//! Where results go, and in what format. Both are settled before the query runs, so that a wrong file name or a binary
//! format on a terminal is refused before any work.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use aggrow::{Format, Query, Results};
use aggrow_engine::{Counts, Presentation};
use aggrow_io::FixedColumns;
use aggrow_io::output::{Check, Replacement};

use crate::arguments::WriteArguments;
use crate::columns::ColumnsFile;
use crate::failure::Failure;
use crate::script::Printing;
use crate::sources::Sources;
use crate::terminal::{self, Progress, has_colour, warn};

/// How many documents of a query a terminal gets, unless `--max-rows` says otherwise.
pub const MAX_ROWS: usize = 40;

pub struct Output {
    format: Format,
    file: Option<PathBuf>,
    writing: WriteArguments,
    /// Those of Parquet or Arrow, if they are fixed.
    pub fixed_columns: Option<Arc<OnceLock<FixedColumns>>>,
    /// The file that has them, if it is for this output alone.
    columns_file: Option<ColumnsFile>,
    /// The most documents that a terminal gets.
    max_rows: Option<usize>,
    /// Whether the documents only hold the values that a script ended in.
    pub is_wrapped: bool,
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

/// Writes a small file, which is replaced only once all went well.
pub fn save_text(path: &Path, text: &[u8]) -> Result<(), Failure> {
    let never_stops: Check = Arc::new(|| Ok(()));
    let saved = Replacement::new(path, &never_stops).and_then(|mut file| {
        file.writer().write_all(text)?;
        file.commit()
    });
    saved.map_err(|cause| Failure::io(path, &cause))
}

impl WriteArguments {
    /// Fails if a flag is for another format.
    pub fn check(&self, format: Format) -> Result<(), Failure> {
        let fault = if self.bom && !matches!(format, Format::Csv | Format::Tsv) {
            "--bom is for CSV and TSV"
        } else if self.columns.is_some() && !matches!(format, Format::Parquet | Format::Arrow) {
            "--columns is for Parquet and Arrow"
        } else {
            return Ok(());
        };
        Err(Failure::Usage(format!("{fault}, not {}", format.name())))
    }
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
        if is_terminal && format.is_binary() {
            return Err(Failure::Usage(
                "that format is binary; write it to a file".to_owned(),
            ));
        }
        arguments.check(format)?;
        let columns = arguments.columns.as_deref();
        let place = |path: &Path| std::path::absolute(path).ok();
        if columns.is_some() && columns.and_then(place) == file.as_deref().and_then(place) {
            return Err(Failure::Usage(
                "--columns needs a file of its own".to_owned(),
            ));
        }
        let mut columns_file = columns
            .map(|path| ColumnsFile::open(path, false))
            .transpose()?;
        Ok(Output {
            file,
            fixed_columns: columns_file.as_mut().map(|file| file.slot(None)),
            columns_file,
            ..Output::of_file(arguments, PathBuf::new(), format)
        })
    }

    /// For a file whose name and format have been checked.
    pub fn of_file(arguments: &WriteArguments, file: PathBuf, format: Format) -> Output {
        Output {
            format,
            file: Some(file),
            writing: arguments.clone(),
            fixed_columns: None,
            columns_file: None,
            max_rows: arguments.max_rows,
            is_wrapped: false,
        }
    }

    /// Unless the command line has a number of its own.
    pub fn with_max_rows(mut self, rows: usize) -> Output {
        self.max_rows.get_or_insert(rows);
        self
    }

    /// Lines of text can stand among lines of JSON, or above a table, but not in a file of another format.
    pub fn printing(&self) -> Printing {
        let is_lines = matches!(
            self.format,
            Format::Json | Format::Canonical | Format::Shell | Format::Table | Format::Markdown
        );
        if is_lines || self.file.is_some() {
            Printing::ToOutput
        } else {
            Printing::ToErrors
        }
    }

    /// Fails if its file is one of those.
    pub fn protect(&self, sources: &Sources<'_>) -> Result<(), Failure> {
        self.file.iter().try_for_each(|file| sources.protect(file))
    }

    /// Whether it is a table that is cut to a terminal's width.
    pub fn is_fitted(&self) -> bool {
        self.format == Format::Table && self.file.is_none() && io::stdout().is_terminal()
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Runs the query, and writes its results. On a terminal, a note tells if they are cut or empty.
    pub fn deliver(&self, query: &Query, sources: &Sources<'_>) -> Result<(), Failure> {
        self.protect(sources)?;
        let progress = Progress::start(query);
        let outcome = query.run().map_err(Failure::from).and_then(|results| {
            if let Some(file) = results.stored_file() {
                sources.protect(file)?;
            }
            Ok(self.write(results, &progress)?)
        });
        if let Err(failure) = &outcome {
            failure.limit_reporting();
        }
        drop(progress);
        warn(query);
        outcome?;
        self.columns_file.iter().try_for_each(ColumnsFile::save)
    }

    fn write(&self, mut results: Results, progress: &Progress) -> aggrow::Result<()> {
        if self.writing.raw_text {
            results = results.with_raw_text();
        }
        if self.writing.bom {
            results = results.with_byte_order_mark();
        }
        if self.writing.ids_as_text {
            results = results.with_ids_as_text();
        }
        let is_terminal = self.file.is_none() && io::stdout().is_terminal();
        let presentation = Presentation {
            width: is_terminal.then(terminal::width).flatten(),
            is_wrapped: self.is_wrapped,
            fixed_columns: self.fixed_columns.clone(),
        };
        let results = presentation.apply(results);
        match &self.file {
            Some(path) => results.save(self.format, path),
            None if is_terminal && results.stored_file().is_none() => {
                let most = self.max_rows.filter(|&rows| rows > 0).unwrap_or(usize::MAX);
                let out = progress.before(io::stdout());
                let counts = Presentation::write_first(
                    results.for_terminal(has_colour()),
                    most,
                    self.format,
                    out,
                )?;
                progress.clear();
                note_counts(counts);
                Ok(())
            }
            None => Presentation::write(results, self.format, io::stdout()),
        }
    }
}

fn note_counts(Counts { shown, total }: Counts) {
    if total == 0 {
        terminal::note("no documents");
    } else if shown < total {
        let left_out = total - shown;
        terminal::note(&format!(
            "{left_out} of {total} documents left out; --max-rows 0 shows all"
        ));
    }
}
