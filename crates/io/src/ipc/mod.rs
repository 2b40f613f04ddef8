//! Arrow IPC, as a file (Feather) or as a stream.
//!
//! The library decodes the arrays, but its readers are not used: they decode a stream's unneeded columns too, refuse a
//! schema for one column's type, and have no place for a checksum.

mod layout;
mod messages;
pub mod range_index;
pub mod schema;
mod slices;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, MemoryPool, Morsel, Morsels, Reservation, ScanRequest, Source};
use aggrow_value::{Code, Error, PathSet, Result, error};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::{read_dictionary, read_record_batch};
use arrow::ipc::{self, MetadataVersion};
use messages::{Body, Footer, Message, invalid, native_schema};
use range_index::RangeIndex;
use slices::Slices;

use crate::Reading;
use crate::batches::{BATCHES_PER_MORSEL, Typed, morsels};
use crate::budget::{fits, saturated};
use crate::excerpt::excerpt;
use crate::input::Opened;
use crate::input::file::{Blob, guarded, io_error, require_window};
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

    fn open(&self, request: &Arc<ScanRequest>) -> Result<Reader> {
        let paths = request.all_paths();
        let memory = request.memory.clone();
        let mut input = memory.reserve();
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
                Box::new(move || {
                    entries
                        .next()
                        .map(|entry| entry.read(&blob, &memory))
                        .transpose()
                }),
            )
        } else {
            let mut stream = opened.into_stream();
            require_window(stream.held_bytes, &memory)?;
            input.set(stream.held_bytes);
            let reading = self.reading.clone();
            let schema = guarded(FORMAT, || {
                let first = Message::read(&mut stream, &memory, &reading)?
                    .ok_or_else(|| invalid("it has no schema"))?;
                native_schema(first.header()?.header_as_schema())
            })?;
            (
                schema,
                Box::new(move || Message::read(&mut stream, &memory, &reading)),
            )
        };
        Ok(Reader {
            messages,
            decoder: Decoder::new(schema, rows, &paths, &self.reading)?,
            paths,
            reading: self.reading.clone(),
            request: request.clone(),
            slices: None,
            finished: 0,
            _input: input,
            dictionaries: request.memory.reserve(),
        })
    }
}

fn count_rows(footer: &Footer, blob: &Blob) -> Result<u64, ArrowError> {
    let mut rows = 0u64;
    for entry in &footer.entries {
        if let Some(batch) = entry.without_body(blob)?.header()?.header_as_record_batch() {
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
    request: Arc<ScanRequest>,
    /// The rest of a record batch that is too large to be read at once.
    slices: Option<Slices>,
    /// How many record batches have been read to their end.
    finished: usize,
    _input: Reservation,
    dictionaries: Reservation,
}

/// How a record batch is read.
enum Way {
    /// With the bytes that it then takes.
    Whole(u64),
    Sliced(Slices),
}

/// What the library holds to decode all of a batch.
fn whole_bytes(body: &Body, batch: ipc::RecordBatch<'_>) -> io::Result<u64> {
    if batch.compression().is_none() {
        return Ok(body.len());
    }
    let (blob, range) = body.located();
    let place = |buffer: &ipc::Buffer| {
        let start = range.start.saturating_add(buffer.offset() as u64);
        start..start.saturating_add(buffer.length() as u64)
    };
    let buffers = batch.buffers().into_iter().flatten().map(place);
    let within = buffers.filter(|buffer| buffer.end <= range.end);
    Ok(layout::decompressed_bytes(&blob, within)?.saturating_add(body.len()))
}

impl Reader {
    fn next_batch(&mut self) -> Result<Option<Typed>> {
        let request = self.request.clone();
        let memory = &request.memory;
        loop {
            if let Some(slices) = &mut self.slices {
                slices.guess = slices.guess.min(BATCHES_PER_MORSEL * request.batch_size);
                let max_bytes = BATCHES_PER_MORSEL * memory.batch_bytes();
                let (batch, bytes) = guarded(FORMAT, || slices.next(max_bytes, memory))?;
                let last = self.slices.take_if(|slices| slices.rows.is_empty());
                let typed = self.typed(batch, bytes)?;
                self.finished += usize::from(last.is_some());
                return Ok(Some(typed));
            }
            (request.check)()?;
            let Some(message) = guarded(FORMAT, &mut self.messages)? else {
                return Ok(None);
            };
            let header = guarded(FORMAT, || message.header())?;
            if let Some(batch) = header.header_as_record_batch() {
                match guarded(FORMAT, || self.way(&message.body, batch, header.version()))? {
                    Way::Sliced(slices) => self.slices = Some(slices),
                    Way::Whole(bytes) => {
                        memory.require(saturated(bytes), "a scan", "a record batch of Arrow")?;
                        let batch = self.decoder.batch(&message, batch, header.version())?;
                        let typed = self.typed(batch, saturated(bytes))?;
                        self.finished += 1;
                        return Ok(Some(typed));
                    }
                }
            } else if let Some(dictionary) = header.header_as_dictionary_batch() {
                let version = header.version();
                self.decoder
                    .add_dictionary(&message, dictionary, version, memory)?;
                self.dictionaries
                    .set(self.decoder.dictionary_bytes.values().sum());
            } else {
                let schema = guarded(FORMAT, || native_schema(header.header_as_schema()))?;
                self.decoder = Decoder::new(schema, None, &self.paths, &self.reading)?;
            }
        }
    }

    fn typed(&mut self, batch: RecordBatch, bytes: usize) -> Result<Typed> {
        let mut reservation = self.request.memory.reserve();
        reservation.set(bytes);
        Ok(Typed {
            batch: self.decoder.with_index(batch)?,
            assembler: self.decoder.assembler.clone(),
            _reservation: Some(Arc::new(reservation)),
        })
    }

    fn way(
        &self,
        body: &Body,
        batch: ipc::RecordBatch<'_>,
        version: MetadataVersion,
    ) -> Result<Way, ArrowError> {
        let memory = &self.request.memory;
        let mut bytes = whole_bytes(body, batch)?;
        if fits(memory, bytes) {
            return Ok(Way::Whole(bytes));
        }
        let Decoder {
            schema,
            needed,
            dictionaries,
            ..
        } = &self.decoder;
        let (mut blob, range) = body.located();
        let all = layout::columns(schema, batch, version, dictionaries, range)?;
        let numbered = all.into_iter().enumerate();
        let wanted = numbered.filter(|(index, _)| needed.binary_search(index).is_ok());
        let mut columns: Vec<_> = wanted.map(|(_, column)| column).collect();
        if batch.compression().is_some() {
            let buffers = columns.iter_mut().flat_map(layout::Node::all_buffers);
            let decompressed = layout::decompressed_bytes(&blob, buffers.map(|own| own.clone()))?;
            bytes = decompressed.saturating_add(body.len());
        }
        let can_be_sliced = batch.length() > 0 && columns.iter().all(layout::Node::can_be_sliced);
        if fits(memory, bytes) || !can_be_sliced {
            return Ok(Way::Whole(bytes));
        }
        let rows = batch.length() as usize;
        if columns.iter().any(|column| column.len != rows) {
            return Err(invalid("the columns of a record batch differ in length"));
        }
        if let Some(compression) = batch.compression() {
            let codec = compression.codec();
            blob = layout::decompress(&mut columns, &blob, codec, &self.reading, &self.request)?;
        }
        Ok(Way::Sliced(Slices {
            blob,
            schema: Arc::new(schema.project(needed)?),
            columns,
            rows: 0..rows,
            guess: rows,
        }))
    }
}

/// Decodes the needed columns of the messages under one schema.
struct Decoder {
    schema: SchemaRef,
    assembler: Assembler,
    needed: Vec<usize>,
    dictionaries: HashMap<i64, ArrayRef>,
    dictionary_bytes: HashMap<i64, usize>,
    /// For the id of each needed dictionary, the first column that uses it.
    users: HashMap<i64, usize>,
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
                Assembler::new(&index.added_to(&schema), reading)?
            }
            None => Assembler::new(&schema, reading)?,
        };
        let columns = assembler.columns(paths);
        let is_needed = |&index: &usize| columns.get(schema.field(index).name()).is_some();
        let needed: Vec<usize> = (0..schema.fields().len()).filter(is_needed).collect();
        let mut users = HashMap::new();
        for &index in &needed {
            let alone = Schema::new([schema.fields()[index].clone()]);
            #[expect(deprecated, reason = "the library finds dictionaries by these ids too")]
            for id in alone
                .flattened_fields()
                .iter()
                .filter_map(|own| own.dict_id())
            {
                users.entry(id).or_insert(index);
            }
        }
        Ok(Decoder {
            needed,
            users,
            dictionary_bytes: HashMap::new(),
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
        memory: &MemoryPool,
    ) -> Result<()> {
        let Some(&user) = self.users.get(&dictionary.id()) else {
            return Ok(());
        };
        let read = || {
            let values = dictionary
                .data()
                .ok_or_else(|| invalid("a dictionary has no values"))?;
            let own = saturated(whole_bytes(&message.body, values)?);
            let bytes = self.dictionary_bytes.entry(dictionary.id()).or_default();
            *bytes = own.saturating_add(if dictionary.isDelta() { *bytes } else { 0 });
            let allowed = memory.require(*bytes, "a scan", "a dictionary of Arrow");
            allowed.map_err(io::Error::other)?;
            let body = message.body.load()?;
            read_dictionary(
                &body,
                dictionary,
                &self.schema,
                &mut self.dictionaries,
                &version,
            )
        };
        guarded(FORMAT, read).map_err(|error| self.in_column(error, user))
    }

    fn in_column(&self, error: Error, index: usize) -> Error {
        let name = excerpt(self.schema.field(index).name());
        error.within(format_args!("column {name:?}"))
    }

    fn batch(
        &self,
        message: &Message,
        batch: ipc::RecordBatch<'_>,
        version: MetadataVersion,
    ) -> Result<RecordBatch> {
        let body = guarded(FORMAT, || message.body.load())?;
        let read = |columns: &[usize]| {
            let schema = self.schema.clone();
            guarded(FORMAT, || {
                read_record_batch(
                    &body,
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
            Some(self.in_column(error, index))
        };
        read(&self.needed).map_err(|error| self.needed.iter().find_map(named).unwrap_or(error))
    }
}

impl Source for IpcSource {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        match self.open(&request) {
            Ok(mut reader) => {
                let batches = std::iter::from_fn(move || {
                    let index = reader.finished;
                    Some((index, reader.next_batch().transpose()?))
                });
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
