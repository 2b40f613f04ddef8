//! The output formats, and the rules that keep a file's ending and its content in agreement: `-o out.pdf` must not
//! leave JSON under that name.

use std::path::Path;

use aggrow_io::output;
use aggrow_value::text::JsonMode;
use aggrow_value::{Code, error};

use crate::{Error, Result};

/// Endings that say nothing of a file's format.
const NEUTRAL_ENDINGS: [&str; 6] = ["dat", "log", "out", "text", "tmp", "txt"];

/// Endings of files that no format of ours could be: documents, images, programs, keys, databases, and containers.
const FOREIGN_ENDINGS: &str = "\
    doc docx htm html numbers odp ods odt pages pdf ppt pptx rtf xls xlsb xlsm xml \
    gif jpeg jpg mp3 mp4 png svg \
    exe ipynb py rs sh crt key pem \
    accdb archive arrows avro db dta duckdb h5 mdb npy orc pickle pkl rds sav sql sqlite sqlite3 wt \
    7z br bz2 gz gzip lz4 lzma rar snappy tar tgz xz zip zst zstd";

/// What is longer is a part of the name, such as the random one that `mktemp` gives.
const LONGEST_ENDING: usize = 8;

aggrow_io::choices! {
    /// How documents are written.
    Format {
        /// Relaxed Extended JSON, one document on each line.
        Json = "json",
        /// Canonical Extended JSON, one document on each line. It keeps every type.
        Canonical = "canonical",
        /// Relaxed Extended JSON, as one array.
        JsonArray = "json-array",
        /// The syntax of mongosh, for reading.
        Shell = "shell",
        /// Aligned columns, for reading.
        Table = "table",
        /// A table in Markdown.
        Markdown = "markdown",
        /// A column for each path. Text that a spreadsheet would run as a formula gets a `'` before it.
        Csv = "csv",
        /// The same with tabs.
        Tsv = "tsv",
        /// BSON documents one after another, as mongodump writes them.
        Bson = "bson",
        /// Parquet with typed columns, from which aggrow reads the very same documents.
        Parquet = "parquet",
        /// The same as an Arrow IPC file.
        Arrow = "arrow",
        /// An Excel workbook, with typed cells in the columns of CSV.
        Xlsx = "xlsx",
    }
}

impl Format {
    /// The format that a file's name ends in, before any number, `.gz` or `.zst`.
    pub fn of_path(file: impl AsRef<Path>) -> Option<Format> {
        Format::of_ending(&ending(file.as_ref())?)
    }

    fn of_ending(ending: &str) -> Option<Format> {
        Some(match ending {
            "json" | "jsonl" | "ndjson" => Format::Json,
            "md" | "markdown" => Format::Markdown,
            "bson" => Format::Bson,
            "csv" => Format::Csv,
            "tsv" => Format::Tsv,
            "xlsx" => Format::Xlsx,
            "parquet" | "parq" | "pq" => Format::Parquet,
            "arrow" | "feather" | "ipc" => Format::Arrow,
            _ => return None,
        })
    }

    /// The format for a file when none was asked for: that of its ending, or JSON for a name such as `out` or
    /// `out.txt`. `None` if the ending may be that of another kind of file.
    pub fn default_for(file: impl AsRef<Path>) -> Option<Format> {
        let file = file.as_ref();
        let is_neutral = ending(file).is_none_or(|ending| NEUTRAL_ENDINGS.contains(&&*ending));
        Format::of_path(file).or(is_neutral.then_some(Format::Json))
    }

    /// Fails if a file's ending names another kind of file than this format makes, as `.pdf` does, or `.parquet`
    /// for CSV.
    pub fn check_path(self, file: impl AsRef<Path>) -> Result<()> {
        let file = file.as_ref();
        let Some(ending) = ending(file) else {
            return Ok(());
        };
        let name = self.name();
        let fault = match (Format::of_path(file), self) {
            (Some(named), _) if named == self => return Ok(()),
            (Some(Format::Json), Format::Canonical | Format::JsonArray | Format::Shell) => {
                return Ok(());
            }
            // People keep any text in such a file.
            (Some(Format::Markdown), _) if !self.is_binary() => return Ok(()),
            (Some(Format::Csv), Format::Tsv) => return Ok(()),
            (Some(_), _) => format!("names another format than {name}"),
            (None, _) if ending == "arrows" => {
                "names the Arrow stream format, but aggrow writes Arrow files; use .arrow"
                    .to_owned()
            }
            (None, _) if is_foreign(&ending) => {
                "names a format that aggrow does not write".to_owned()
            }
            (None, _) => return Ok(()),
        };
        let refusal = error!(Code::BAD_VALUE, "the ending of {file:?} {fault}");
        Err(Error::plain(refusal))
    }

    /// Whether it is no text.
    pub fn is_binary(self) -> bool {
        matches!(
            self,
            Format::Bson | Format::Parquet | Format::Arrow | Format::Xlsx
        )
    }

    pub(crate) fn inner(self) -> output::Format {
        match self {
            Format::Json => output::Format::Json(JsonMode::Relaxed),
            Format::Canonical => output::Format::Json(JsonMode::Canonical),
            Format::JsonArray => output::Format::JsonArray,
            Format::Markdown => output::Format::Markdown,
            Format::Shell => output::Format::Shell,
            Format::Table => output::Format::Table,
            Format::Csv => output::Format::Csv(b','),
            Format::Tsv => output::Format::Csv(b'\t'),
            Format::Bson => output::Format::Bson,
            Format::Parquet => output::Format::Parquet,
            Format::Arrow => output::Format::Arrow,
            Format::Xlsx => output::Format::Xlsx,
        }
    }
}

fn is_foreign(ending: &str) -> bool {
    FOREIGN_ENDINGS.split(' ').any(|own| own == ending)
}

/// In lowercase, and before any `.gz` or `.zst`. A number or a date is none: `out.1` has no ending, and
/// `out.csv.2025-01-31` has `csv`.
fn ending(file: &Path) -> Option<String> {
    let name = file.file_name()?.to_string_lossy().to_lowercase();
    let unpacked = name.strip_suffix(".gz").or(name.strip_suffix(".zst"));
    let (_, parts) = unpacked.unwrap_or(&name).split_once('.')?;
    let has_letter = |part: &&str| part.chars().any(char::is_alphabetic);
    let ending = parts.rsplit('.').find(has_letter)?;
    let is_ending = if parts.ends_with(ending) {
        ending.len() <= LONGEST_ENDING && ending.bytes().all(|byte| byte.is_ascii_alphanumeric())
    } else {
        // Any other word before a number is a part of the name, as in `sales.north.2025`.
        Format::of_ending(ending).is_some() || is_foreign(ending)
    };
    is_ending.then(|| ending.to_owned())
}
