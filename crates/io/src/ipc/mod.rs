//! Arrow IPC, as a file (Feather) or as a stream.
//!
//! The library decodes the arrays, but its readers are not used: they decode a stream's unneeded columns too, refuse a
//! schema for one column's type, and have no place for a checksum.

mod messages;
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

use crate::Reading;
use crate::batches::{Typed, morsels};
use crate::file::{guarded, io_error};
use crate::input::Opened;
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
        let (schema, messages): (Schema, Messages) = if opened.sample.starts_with(b"ARROW1") {
            let blob = opened
                .into_blob(&self.reading)
                .map_err(|cause| io_error(&cause))?;
            let footer = guarded(FORMAT, || Footer::read(&blob))?;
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
            decoder: Decoder::new(schema, &paths, &self.reading)?,
            paths,
            reading: self.reading.clone(),
        })
    }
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
                return Ok(Some(Typed {
                    batch: self.decoder.batch(&message, batch, header.version())?,
                    assembler: self.decoder.assembler.clone(),
                }));
            } else if let Some(dictionary) = header.header_as_dictionary_batch() {
                self.decoder
                    .add_dictionary(&message, dictionary, header.version())?;
            } else {
                let schema = guarded(FORMAT, || native_schema(header.header_as_schema()))?;
                self.decoder = Decoder::new(schema, &self.paths, &self.reading)?;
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
}

impl Decoder {
    fn new(schema: Schema, paths: &PathSet, reading: &Reading) -> Result<Decoder> {
        let assembler = Assembler::for_file(&schema, reading)?;
        let columns = assembler.columns(paths);
        let is_needed = |&index: &usize| columns.get(schema.field(index).name()).is_some();
        Ok(Decoder {
            needed: (0..schema.fields().len()).filter(is_needed).collect(),
            schema: Arc::new(schema),
            assembler,
            dictionaries: HashMap::new(),
        })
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
