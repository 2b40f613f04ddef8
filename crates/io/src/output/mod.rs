//! The output formats.
//!
//! Those that need no schema are written batch by batch. For the others, the documents are first kept as BSON in a
//! temporary file, while their profile is taken.

mod columnar;
mod csv;
mod flat;
mod plain;
mod replace;
mod report;
mod spool;
mod table;
mod terminal;

use std::io::{self, Write};
use std::sync::Arc;

use aggrow_column::Column;
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Type, Value};
pub use plain::PlainBatches;
use rayon::ThreadPool;
pub use replace::{Compressor, Replacement, has_objects, make_folders, remove_object};
pub use report::report;
pub use spool::Spool;

use crate::Reading;
use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One document on each line.
    Json(JsonMode),
    Shell,
    Bson,
    Table,
    /// With its delimiter.
    Csv(u8),
    Parquet,
    Arrow,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// Whether control characters must be escaped.
    pub is_terminal: bool,
    pub has_colour: bool,
    /// Whether CSV keeps text that a spreadsheet would take as a formula.
    pub keeps_formulas: bool,
    /// Whether the output is to be read again, so that what JSON loses is worth a warning.
    pub is_stored: bool,
}

/// What a batch of documents comes to. Those of successive batches can be joined, so threads encode in parallel.
pub struct Encoded {
    pub bytes: Vec<u8>,
    rows: usize,
    pub profile: Profile,
}

#[derive(Clone)]
pub struct Encoder {
    pub format: Format,
    pub style: Style,
    /// Takes the warnings.
    pub reading: Arc<Reading>,
}

const INFALLIBLE: &str = "writing to memory cannot fail";

impl Encoder {
    fn needs_schema(&self) -> bool {
        !matches!(self.format, Format::Json(_) | Format::Shell | Format::Bson)
    }

    pub fn encode(&self, documents: &Column) -> Encoded {
        let (mut bytes, mut profile) = (Vec::new(), Profile::default());
        match self.format {
            Format::Json(mode) => {
                let mut loss = None;
                documents.for_each(|document| {
                    text::write_json(&mut bytes, document, mode).expect(INFALLIBLE);
                    bytes.push(b'\n');
                    let fields = document
                        .as_object()
                        .filter(|_| self.style.is_stored && loss.is_none())
                        .unwrap_or_default();
                    loss = loss
                        .or_else(|| fields.iter().find_map(|&(_, value)| json_loss(value, mode)));
                });
                loss.into_iter()
                    .for_each(|loss| self.reading.warn(loss.to_owned()));
                bytes = terminal::json(bytes, self.style);
            }
            Format::Shell => {
                let mut lines = String::new();
                documents.for_each(|document| {
                    text::write_shell(&mut lines, document).expect(INFALLIBLE);
                    lines.push('\n');
                });
                bytes = terminal::coloured(lines, self.style).into_bytes();
            }
            _ => {
                for row in 0..documents.len() {
                    let start = bytes.len();
                    documents.write_bson(row, &mut bytes);
                    if self.needs_schema() {
                        profile.add(Type::Object, &bytes[start..]);
                    }
                }
            }
        }
        Encoded {
            bytes,
            rows: documents.len(),
            profile,
        }
    }
}

/// Why a value would read back from JSON as another.
fn json_loss(value: Value<'_>, mode: JsonMode) -> Option<&'static str> {
    match value {
        Value::Long(long) if mode == JsonMode::Relaxed && i32::try_from(long).is_ok() => {
            Some("in JSON, a small long reads back as an int; --format canonical keeps every type")
        }
        Value::Object(fields) if text::extended::looks_wrapped(fields) => Some(
            "an object has a key such as $oid or $date, and reads back from JSON as that type; BSON keeps it",
        ),
        Value::Object(fields) => fields.iter().find_map(|&(_, inner)| json_loss(inner, mode)),
        Value::Array(items) => items.iter().find_map(|&item| json_loss(item, mode)),
        _ => None,
    }
}

pub struct Writer {
    encoder: Encoder,
    spool: Option<Spool>,
}

impl Writer {
    /// See [`Spool`] for `whole`.
    pub fn new(encoder: Encoder, whole: Option<Profile>) -> Writer {
        Writer {
            spool: encoder
                .needs_schema()
                .then(|| Spool::new(&encoder.reading, whole)),
            encoder,
        }
    }

    pub fn push(&mut self, encoded: Encoded, out: &mut dyn Write) -> io::Result<()> {
        match &mut self.spool {
            Some(spool) => spool.push(encoded),
            None => out.write_all(&encoded.bytes),
        }
    }

    pub fn finish(self, pool: &Arc<ThreadPool>, out: &mut dyn Write) -> io::Result<()> {
        let Some(spooled) = self.spool.map(|spool| spool.finish(pool)) else {
            return Ok(());
        };
        match self.encoder.format {
            Format::Parquet => columnar::parquet(&spooled, out),
            Format::Arrow => columnar::arrow(&spooled, out),
            Format::Csv(delimiter) => csv::write(&spooled, delimiter, &self.encoder, out),
            _ => table::write(&spooled, self.encoder.style, out),
        }
    }
}
