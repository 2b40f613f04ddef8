//! The output formats.

use std::path::Path;

use aggrow_io::output;
use aggrow_value::text::JsonMode;

/// How documents are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Relaxed Extended JSON, one document on each line.
    Json,
    /// Canonical Extended JSON, one document on each line. It keeps every type.
    Canonical,
    /// The syntax of mongosh, for reading.
    Shell,
    /// Aligned columns, for reading.
    Table,
    /// A column for each path. Text that a spreadsheet would run as a formula gets a `'` before it.
    Csv,
    /// The same with tabs.
    Tsv,
    /// BSON documents one after another, as mongodump writes them.
    Bson,
    /// Parquet with typed columns, from which aggrow reads the very same documents.
    Parquet,
    /// The same as an Arrow IPC file.
    Arrow,
}

impl Format {
    /// The format that a file's name ends in, before any `.gz` or `.zst`.
    pub fn of_path(file: impl AsRef<Path>) -> Option<Format> {
        let name = file.as_ref().file_name()?.to_string_lossy().to_lowercase();
        Some(
            match name
                .strip_suffix(".gz")
                .or(name.strip_suffix(".zst"))
                .unwrap_or(&name)
                .rsplit_once('.')?
                .1
            {
                "json" | "jsonl" | "ndjson" => Format::Json,
                "bson" => Format::Bson,
                "csv" => Format::Csv,
                "tsv" => Format::Tsv,
                "parquet" => Format::Parquet,
                "arrow" | "feather" => Format::Arrow,
                _ => return None,
            },
        )
    }

    pub(crate) fn inner(self) -> output::Format {
        match self {
            Format::Json => output::Format::Json(JsonMode::Relaxed),
            Format::Canonical => output::Format::Json(JsonMode::Canonical),
            Format::Shell => output::Format::Shell,
            Format::Table => output::Format::Table,
            Format::Csv => output::Format::Csv(b','),
            Format::Tsv => output::Format::Csv(b'\t'),
            Format::Bson => output::Format::Bson,
            Format::Parquet => output::Format::Parquet,
            Format::Arrow => output::Format::Arrow,
        }
    }
}
