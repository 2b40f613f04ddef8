//! The output formats.
//!
//! Those that need no schema are written batch by batch. For the others, the batches wait in a [`Spool`] while their
//! profile is taken, from which the columns are then designed.

mod bson_size;
mod columnar;
mod csv;
mod flat;
mod held;
mod parts;
mod plain;
mod relay;
mod replace;
mod report;
mod spool;
mod table;
mod terminal;

use std::io::{self, Write};
use std::sync::Arc;

use aggrow_column::{Column, EncodedBatch, MemoryConsumer, Reservation};
use aggrow_value::Value;
use aggrow_value::text::{self, JsonMode};
use arrow::array::RecordBatch;
use bson_size::bson_size;
use held::HeldBudget;
pub use plain::PlainBatches;
use rayon::ThreadPool;
pub use relay::Relay;
pub use replace::{Compressor, Replacement, has_objects, make_folders, remove_object};
pub use report::report;
pub use spool::Spool;

use crate::Reading;
use crate::profile::{BatchProfile, Profile};

/// Fails once the query has been stopped. Writers ask it wherever they may work or wait for long, on any thread.
pub type Check = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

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
    /// The output itself. In a format with a schema, the encoded columns, unless they are held.
    pub bytes: Vec<u8>,
    waiting: Option<Waiting>,
    _reservation: Reservation,
}

/// What the spool needs of a batch besides its bytes.
struct Waiting {
    held: Option<RecordBatch>,
    rows: usize,
    bson_bytes: usize,
    profile: BatchProfile,
}

/// Encodes the batches of one result.
#[derive(Clone)]
pub struct Encoder {
    format: Format,
    style: Style,
    /// Takes the warnings.
    reading: Arc<Reading>,
    budget: Arc<HeldBudget>,
    memory: MemoryConsumer,
}

const INFALLIBLE: &str = "writing to memory cannot fail";

impl Encoder {
    pub fn new(
        format: Format,
        style: Style,
        reading: &Arc<Reading>,
        memory: MemoryConsumer,
    ) -> Encoder {
        Encoder {
            format,
            style,
            reading: reading.clone(),
            budget: Arc::new(HeldBudget::new(&memory)),
            memory,
        }
    }

    fn needs_schema(&self) -> bool {
        !matches!(self.format, Format::Json(_) | Format::Shell | Format::Bson)
    }

    pub fn encode(&self, documents: &Column) -> Encoded {
        let bytes = match self.format {
            _ if documents.is_empty() => Vec::new(),
            Format::Json(mode) => self.json(documents, mode),
            Format::Shell => self.shell(documents),
            Format::Bson => bson(documents),
            Format::Table | Format::Csv(_) | Format::Parquet | Format::Arrow => {
                return self.for_spool(documents);
            }
        };
        self.encoded(bytes, None)
    }

    fn encoded(&self, bytes: Vec<u8>, waiting: Option<Waiting>) -> Encoded {
        let mut reservation = self.memory.reserve();
        reservation.set(bytes.len());
        Encoded {
            bytes,
            waiting,
            _reservation: reservation,
        }
    }

    fn json(&self, documents: &Column, mode: JsonMode) -> Vec<u8> {
        let mut lines = Vec::new();
        let mut loss = None;
        documents.for_each(|document| {
            text::write_json(&mut lines, document, mode).expect(INFALLIBLE);
            lines.push(b'\n');
            if self.style.is_stored && loss.is_none() {
                let fields = document.as_object().unwrap_or_default();
                loss = fields.iter().find_map(|&(_, value)| json_loss(value, mode));
            }
        });
        if let Some(loss) = loss {
            self.reading.warn(loss.to_owned());
        }
        terminal::json(lines, self.style)
    }

    fn shell(&self, documents: &Column) -> Vec<u8> {
        let mut lines = String::new();
        documents.for_each(|document| {
            text::write_shell(&mut lines, document).expect(INFALLIBLE);
            lines.push('\n');
        });
        terminal::coloured(lines, self.style).into_bytes()
    }

    fn for_spool(&self, documents: &Column) -> Encoded {
        let held = self.budget.hold(documents);
        let bytes = match held {
            Some(_) => Vec::new(),
            None => EncodedBatch::new(std::slice::from_ref(documents)).bytes,
        };
        let bson_bytes = bson_size(documents);
        let waiting = Waiting {
            held,
            rows: documents.len(),
            bson_bytes,
            profile: BatchProfile::of(documents, bson_bytes),
        };
        self.encoded(bytes, Some(waiting))
    }
}

fn bson(documents: &Column) -> Vec<u8> {
    let mut bytes = Vec::new();
    for row in 0..documents.len() {
        documents.write_bson(row, &mut bytes);
    }
    bytes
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
            spool: encoder.needs_schema().then(|| Spool::new(&encoder, whole)),
            encoder,
        }
    }

    pub fn push(&mut self, encoded: Encoded, out: &mut dyn Write) -> io::Result<()> {
        match &mut self.spool {
            Some(spool) => spool.push(encoded),
            None => out.write_all(&encoded.bytes),
        }
    }

    pub fn finish(
        self,
        pool: &Arc<ThreadPool>,
        check: Check,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some((profile, spooled)) = self.spool.map(|spool| spool.finish(pool, check)) else {
            return Ok(());
        };
        match self.encoder.format {
            Format::Parquet => columnar::parquet(profile, &spooled, out),
            Format::Arrow => columnar::arrow(profile, &spooled, out),
            Format::Csv(delimiter) => csv::write(&profile, &spooled, delimiter, &self.encoder, out),
            _ => table::write(&profile, &spooled, self.encoder.style, out),
        }
    }
}
