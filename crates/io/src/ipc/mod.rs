//! Arrow IPC, as a file (Feather) or as a stream.
//!
//! The library decodes the arrays, but its readers are not used: they decode a stream's unneeded columns too, refuse a
//! schema for one column's type, and have no place for a checksum.

mod messages;
pub mod range_index;
pub mod schema;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Code, PathSet, Result, error};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{self, MetadataVersion};
use messages::{Footer, Message, invalid, native_schema};
use range_index::RangeIndex;

use crate::Reading;
use crate::batches::{Typed, morsels};
use crate::input::Opened;
use crate::input::file::{Blob, guarded, io_error};
use crate::stored::Assembler;

const FORMAT: &str = "Arrow";

/// In the footer of a file that aggrow wrote: a JSON array with the CRC-32 of each record batch's message. Tools that
/// rewrite a table keep its schema's metadata, but not the footer's.
pub const CHECKSUMS_KEY: &str = "aggrow.crc32";

type Messages = Box<dyn FnMut() -> Result<Option<Message>, ArrowError> + Send>;

pub struct IpcSource {
    name: Arc<str>,
    opened: Mutex<Option<Opened>>,
    reading: Arc<Reading>,
}

impl IpcSource {
    pub fn new(name: &str, opened: Opened, reading: &Arc<Reading>) -> IpcSource {
        IpcSource {
            name: name.into(),
            opened: Some(opened).into(),
            reading: reading.clone(),
        }
    }

    fn open(&self, paths: PathSet) -> Result<Reader> {
        let opened = self
            .opened
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let opened =
            opened.ok_or_else(|| error!(Code::FILE_STREAM_FAILED, "it can be read only once"))?;
        let mut rows = None;
        let (schema, messages): (Schema, Messages) = if opened.sample.starts_with(b"ARROW1") {
            let blob = opened
                .into_blob(&self.reading)
                .map_err(|cause| io_error(&cause))?;
            let footer = guarded(FORMAT, || Footer::read(&blob))?;
            let index = RangeIndex::of(&footer.schema);
            if index.is_some_and(|index| paths.get(&index.name).is_some()) {
                rows = Some(guarded(FORMAT, || count_rows(&footer, &blob))?);
            }
            let mut entries = footer.entries.into_iter();
            (
                footer.schema,
                Box::new(move || entries.next().map(|entry| entry.read(&blob)).transpose()),
            )
        } else {
            let mut stream = opened.into_stream();
            let schema = guarded(FORMAT, || {
                let first =
                    Message::read(&mut stream)?.ok_or_else(|| invalid("it has no schema"))?;
                native_schema(first.header()?.header_as_schema())
            })?;
            (schema, Box::new(move || Message::read(&mut stream)))
        };
        Ok(Reader {
            messages,
            decoder: Decoder::new(schema, rows, &paths, &self.reading)?,
            paths,
            reading: self.reading.clone(),
        })
    }
}

fn count_rows(footer: &Footer, blob: &Blob) -> Result<u64, ArrowError> {
    let mut rows = 0u64;
    for entry in &footer.entries {
        if let Some(batch) = entry.read(blob)?.header()?.header_as_record_batch() {
            rows = rows.saturating_add(batch.length() as u64);
        }
    }
    Ok(rows)
}

struct Reader {
    messages: Messages,
    decoder: Decoder,
    paths: PathSet,
    reading: Arc<Reading>,
}

impl Reader {
    fn next_batch(&mut self) -> Result<Option<Typed>> {
        while let Some(message) = guarded(FORMAT, &mut self.messages)? {
            let header = guarded(FORMAT, || message.header())?;
            if let Some(batch) = header.header_as_record_batch() {
                let batch = self.decoder.batch(&message, batch, header.version())?;
                return Ok(Some(Typed {
                    batch: self.decoder.with_index(batch)?,
                    assembler: self.decoder.assembler.clone(),
                }));
            } else if let Some(dictionary) = header.header_as_dictionary_batch() {
                self.decoder
                    .add_dictionary(&message, dictionary, header.version())?;
            } else {
                let schema = guarded(FORMAT, || native_schema(header.header_as_schema()))?;
                self.decoder = Decoder::new(schema, None, &self.paths, &self.reading)?;
            }
        }
        Ok(None)
    }
}

/// Decodes the needed columns of the messages under one schema.
struct Decoder {
    schema: SchemaRef,
    assembler: Assembler,
    needed: Vec<usize>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// If it is needed.
    index: Option<RangeIndex>,
    next_row: u64,
}

impl Decoder {
    /// `rows` is how many there are, if they have been counted.
    fn new(
        schema: Schema,
        rows: Option<u64>,
        paths: &PathSet,
        reading: &Reading,
    ) -> Result<Decoder> {
        let index = RangeIndex::of(&schema).filter(|index| paths.get(&index.name).is_some());
        let assembler = match &index {
            Some(index) => {
                index.check(rows)?;
                Assembler::for_file(&index.added_to(&schema), reading)?
            }
            None => Assembler::for_file(&schema, reading)?,
        };
        let columns = assembler.columns(paths);
        let is_needed = |&index: &usize| columns.get(schema.field(index).name()).is_some();
        Ok(Decoder {
            needed: (0..schema.fields().len()).filter(is_needed).collect(),
            schema: Arc::new(schema),
            assembler,
            dictionaries: HashMap::new(),
            index,
            next_row: 0,
        })
    }

    fn with_index(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(index) = &self.index else {
            return Ok(batch);
        };
        let rows = self.next_row..self.next_row + batch.num_rows() as u64;
        self.next_row = rows.end;
        let schema = Arc::new(index.added_to(batch.schema_ref()));
        let mut columns = batch.columns().to_vec();
        columns.push(Arc::new(index.values(rows)));
        guarded(FORMAT, || RecordBatch::try_new(schema, columns))
    }

    fn add_dictionary(
        &mut self,
        message: &Message,
        dictionary: ipc::DictionaryBatch<'_>,
        version: MetadataVersion,
    ) -> Result<()> {
        #[expect(
            deprecated,
            reason = "the library's decoder finds dictionaries by these ids too"
        )]
        let uses_it = |&index: &usize| {
            let alone = Schema::new([self.schema.fields()[index].clone()]);
            !alone.fields_with_dict_id(dictionary.id()).is_empty()
        };
        let Some(user) = self.needed.iter().copied().find(uses_it) else {
            return Ok(());
        };
        let read = || {
            read_dictionary(
                &message.body,
                dictionary,
                &self.schema,
                &mut self.dictionaries,
                &version,
            )
        };
        guarded(FORMAT, read).map_err(|error| {
            error.within(format_args!("column {:?}", self.schema.field(user).name()))
        })
    }

    fn batch(
        &self,
        message: &Message,
        batch: ipc::RecordBatch<'_>,
        version: MetadataVersion,
    ) -> Result<RecordBatch> {
        let read = |columns: &[usize]| {
            let schema = self.schema.clone();
            guarded(FORMAT, || {
                read_record_batch(
                    &message.body,
                    batch,
                    schema,
                    &self.dictionaries,
                    Some(columns),
                    &version,
                )
            })
        };
        // The library does not say which column failed.
        let named = |&index: &usize| {
            let error = read(&[index]).err()?;
            Some(error.within(format_args!("column {:?}", self.schema.field(index).name())))
        };
        read(&self.needed).map_err(|error| self.needed.iter().find_map(named).unwrap_or(error))
    }
}

impl Source for IpcSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        match self.open(request.all_paths()) {
            Ok(mut reader) => {
                let batches = std::iter::from_fn(move || reader.next_batch().transpose());
                morsels(&self.name, batches, request)
            }
            Err(error) => Box::new(std::iter::once(Morsel::failed(0, error.within(&self.name)))),
        }
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}
