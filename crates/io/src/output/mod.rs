//! The output formats.
//!
//! Those that need no schema are written batch by batch. For the others, the batches wait in a [`Spool`] while their
//! profile is taken, from which the columns are then designed.

mod bson_size;
mod columnar;
mod csv;
mod fit;
mod flat;
mod held;
mod ids;
mod markdown;
mod parts;
mod plain;
mod relay;
mod replace;
mod report;
mod spool;
mod table;
mod terminal;
#[cfg(feature = "xlsx")]
mod xlsx;

use std::cell::LazyCell;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use aggrow_column::{Column, EncodedBatch, MemoryConsumer, Threshold};
use aggrow_value::Value;
use aggrow_value::text::{self, JsonMode};
use arrow::array::RecordBatch;
use bson_size::bson_size;
use columnar::Columns;
use held::HeldBudget;
pub use ids::with_text_ids;
pub use plain::PlainBatches;
use rayon::ThreadPool;
pub use relay::Relay;
pub use replace::{Compressor, Replacement, has_objects, make_folders, remove_object};
pub use report::report;
pub use spool::Spool;
pub use terminal::coloured;

use crate::profile::{BatchProfile, Profile};
use crate::{FixedColumns, Reading};

/// Fails once the query has been stopped. Writers ask it wherever they may work or wait for long, on any thread.
pub type Check = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One document on each line.
    Json(JsonMode),
    JsonArray,
    Shell,
    Bson,
    Table,
    Markdown,
    /// With its delimiter.
    Csv(u8),
    Xlsx,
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
    /// Whether CSV starts with the mark by which Excel knows UTF-8.
    pub has_byte_order_mark: bool,
    /// Whether ObjectIds and UUIDs are written as text.
    pub has_text_ids: bool,
    /// Whether the output is to be read again, so that what JSON loses is worth a warning.
    pub is_stored: bool,
    /// How many characters a line of a table may have.
    pub width: Option<usize>,
    /// Whether each document only holds a value as [`VALUE_FIELD`]. Formats that can write any value write that alone.
    pub is_wrapped: bool,
}

/// The field that holds a result which is no document.
pub const VALUE_FIELD: &str = "value";

impl Style {
    fn content(self, document: Value<'_>) -> Value<'_> {
        if self.is_wrapped {
            document.get(VALUE_FIELD)
        } else {
            document
        }
    }
}

/// What a batch of documents comes to. Those of successive batches can be joined, so threads encode in parallel.
#[derive(Default)]
pub struct Encoded {
    /// The output itself. In a format with a schema, the encoded columns, unless they are held.
    pub bytes: Vec<u8>,
    /// The documents that follow those bytes, if their text would have made them too many.
    rest: Option<Column>,
    waiting: Option<Waiting>,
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

/// The text of a batch is made ahead only up to so many times the batch's size, or that many bytes. Deep indentation or
/// escapes can make it a hundred times as large, and many batches are under way at once.
const MAX_TEXT_GROWTH: usize = 4;
const SHORT_TEXT_BYTES: Threshold = Threshold::new(1 << 20, 16 << 10);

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
        !matches!(
            self.format,
            Format::Json(_) | Format::JsonArray | Format::Shell | Format::Bson
        )
    }

    pub fn encode(&self, documents: &Column) -> Encoded {
        if self.style.has_text_ids {
            return self.encode_as_given(&ids::ids_as_text(documents));
        }
        self.encode_as_given(documents)
    }

    fn encode_as_given(&self, documents: &Column) -> Encoded {
        match self.format {
            _ if documents.is_empty() => Encoded::default(),
            Format::Json(mode) => self.json(documents, mode),
            Format::JsonArray => self.json(documents, JsonMode::Relaxed),
            Format::Shell => self.shell(documents),
            Format::Bson => Encoded {
                bytes: bson(documents),
                ..Encoded::default()
            },
            Format::Table
            | Format::Markdown
            | Format::Csv(_)
            | Format::Xlsx
            | Format::Parquet
            | Format::Arrow => self.for_spool(documents),
        }
    }

    fn json(&self, documents: &Column, mode: JsonMode) -> Encoded {
        let mut lines = Vec::new();
        let mut loss = None;
        let (before, after) = match self.format {
            Format::JsonArray => (",\n", ""),
            _ => ("", "\n"),
        };
        let rest = write_while_short(documents, |document| {
            lines.extend_from_slice(before.as_bytes());
            text::write_json(&mut lines, self.style.content(document), mode).expect(INFALLIBLE);
            lines.extend_from_slice(after.as_bytes());
            if self.style.is_stored && loss.is_none() {
                let fields = document.as_object().unwrap_or_default();
                loss = fields.iter().find_map(|&(_, value)| json_loss(value, mode));
            }
            lines.len()
        });
        if let Some(loss) = loss {
            self.reading.warn(loss.to_owned());
        }
        Encoded {
            bytes: terminal::json(lines, self.style),
            rest,
            waiting: None,
        }
    }

    fn shell(&self, documents: &Column) -> Encoded {
        let mut lines = String::new();
        let rest = write_while_short(documents, |document| {
            text::write_shell(&mut lines, self.style.content(document)).expect(INFALLIBLE);
            lines.push('\n');
            lines.len()
        });
        Encoded {
            bytes: coloured(lines, self.style.has_colour).into_bytes(),
            rest,
            waiting: None,
        }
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
        Encoded {
            bytes,
            rest: None,
            waiting: Some(waiting),
        }
    }
}

/// `write` adds a document to some text, and tells that text's length. This gives the documents that it has not had.
fn write_while_short(
    documents: &Column,
    mut write: impl FnMut(Value<'_>) -> usize,
) -> Option<Column> {
    let max_bytes = LazyCell::new(|| MAX_TEXT_GROWTH.saturating_mul(documents.written_bytes()));
    let mut written = 0;
    _ = documents.try_for_each(|document, _| {
        let bytes = write(document);
        written += 1;
        (bytes <= SHORT_TEXT_BYTES.get() || bytes <= *max_bytes)
            .then_some(())
            .ok_or(())
    });
    (written < documents.len()).then(|| documents.slice(written..documents.len()))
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
    /// The columns of Parquet and Arrow, if they are to be fixed. Where they are not set yet, the writer sets them.
    pub fixed_columns: Option<Arc<OnceLock<FixedColumns>>>,
    pool: Arc<ThreadPool>,
    check: Check,
    /// Whether the bracket that opens a JSON array has been written.
    is_open: bool,
}

impl Writer {
    /// See [`Spool`] for `whole`.
    pub fn new(
        encoder: Encoder,
        whole: Option<Profile>,
        pool: Arc<ThreadPool>,
        check: Check,
    ) -> Writer {
        Writer {
            spool: encoder.needs_schema().then(|| Spool::new(&encoder, whole)),
            encoder,
            fixed_columns: None,
            pool,
            check,
            is_open: false,
        }
    }

    pub fn push(&mut self, mut encoded: Encoded, out: &mut dyn Write) -> io::Result<()> {
        if let Some(spool) = &mut self.spool {
            (self.check)()?;
            spool.push(encoded)?;
            #[cfg(feature = "xlsx")]
            if self.encoder.format == Format::Xlsx && spool.rows() > xlsx::MAX_DOCUMENTS {
                return Err(xlsx::too_many_rows());
            }
            return Ok(());
        }
        if self.encoder.format == Format::JsonArray
            && !self.is_open
            && let Some(comma) = encoded.bytes.first_mut()
        {
            *comma = b'[';
            self.is_open = true;
        }
        out.write_all(&encoded.bytes)?;
        while let Some(rest) = encoded.rest {
            (self.check)()?;
            // Only the pool's threads have the stack for the deepest document.
            encoded = self.pool.install(|| self.encoder.encode_as_given(&rest));
            out.write_all(&encoded.bytes)?;
        }
        Ok(())
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        if self.encoder.format == Format::JsonArray {
            return out.write_all(if self.is_open { b"\n]\n" } else { b"[]\n" });
        }
        let Some((profile, spooled)) = self.spool.map(|spool| spool.finish(&self.pool, self.check))
        else {
            return Ok(());
        };
        let fixed = self.fixed_columns.as_deref();
        match self.encoder.format {
            Format::Parquet => columnar::parquet(&Columns::new(profile, fixed)?, &spooled, out),
            Format::Arrow => columnar::arrow(&Columns::new(profile, fixed)?, &spooled, out),
            #[cfg(feature = "xlsx")]
            Format::Xlsx => xlsx::write(&profile, &spooled, out),
            #[cfg(not(feature = "xlsx"))]
            Format::Xlsx => Err(io::Error::other(crate::workbook::left_out())),
            Format::Csv(delimiter) => csv::write(&profile, &spooled, delimiter, &self.encoder, out),
            Format::Markdown => markdown::write(&profile, &spooled, out),
            _ => table::write(&profile, &spooled, self.encoder.style, out),
        }
    }
}
