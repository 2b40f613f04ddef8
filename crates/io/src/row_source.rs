//! A source for any format that stores one document after another. Threads take turns to read a chunk, and parse
//! their chunks in parallel, straight into the columns that are needed.

use std::io::Read;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Batch, Builder, Column, Morsel, Morsels, Objects, ScanRequest, Source};
use aggrow_value::{Code, Error, PathSet, Result, Variable, error};

use crate::chunks::{Chunk, Chunker};
use crate::file::{Blob, Content, io_error};

/// A chunk has this many bytes for each row of a batch. At the default that is 512 KB, which a core's own cache holds
/// between the read and the parse.
const CHUNK_BYTES_PER_ROW: usize = 64;
const MAX_CHUNK_BYTES: usize = 16 << 20;
const FETCH_BYTES: usize = 2048;

/// An error, and where in its chunk it is.
pub type Fault = (usize, Error);

/// A format, and what it has learnt about one input's layout. Each chunk gets a copy.
pub trait RowFormat: Clone + Default + Send + Sync + 'static {
    /// Whether places are told by line.
    const IS_TEXT: bool;

    /// Looks at the start of the input, as many times as it takes to find the first boundary.
    fn inspect(&mut self, _start: &[u8]) {}

    /// The end of a whole document in bytes that start between documents, as late as it can be found quickly.
    fn boundary(&self, bytes: &[u8]) -> Option<usize>;

    /// The start of the next document after `at`, which is zero or the end of one.
    fn next_start(&self, chunk: &Chunk, at: usize) -> Result<Option<usize>, Fault>;

    /// Adds the document that starts at `at`, and gives its end.
    fn read(chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault>;
}

pub struct RowSource<F> {
    origin: Arc<Origin>,
    stream: Mutex<Option<Box<dyn Read + Send>>>,
    format: PhantomData<F>,
}

struct Origin {
    name: String,
    blob: Option<Blob>,
}

/// Counts the lines of the text that has gone by.
#[derive(Clone, Copy, Default)]
struct Place {
    lines: u64,
    column: u64,
}

impl Place {
    fn advance(&mut self, text: &[u8]) {
        self.lines += memchr::memchr_iter(b'\n', text).count() as u64;
        self.column =
            memchr::memrchr(b'\n', text).map_or(self.column + text.len() as u64, |at| (text.len() - at - 1) as u64);
    }
}

impl Origin {
    /// Names the place of a fault. A file's lines are counted only now; a stream's were counted as it went by.
    fn locate<F: RowFormat>(&self, chunk: &Chunk, mut place: Place, (at, error): Fault) -> Error {
        let at = at.min(chunk.len);
        if !F::IS_TEXT {
            return error.within(format_args!("{}, document at byte {}", self.name, chunk.offset + at as u64));
        }
        if let Some(blob) = &self.blob {
            let (mut before, mut buffer) = (blob.reader(0).take(chunk.offset), vec![0; 1 << 16]);
            while let Ok(count @ 1..) = before.read(&mut buffer) {
                place.advance(&buffer[..count]);
            }
        }
        place.advance(&chunk.bytes()[..at]);
        error.within(format_args!("{}, line {}, column {}", self.name, place.lines + 1, place.column + 1))
    }
}

impl<F: RowFormat> RowSource<F> {
    pub fn new(name: &str, content: Content) -> RowSource<F> {
        let (blob, stream) = match content {
            Content::Seekable(blob) => (Some(blob), None),
            Content::Stream(stream) => (None, Some(stream)),
        };
        RowSource {
            origin: Arc::new(Origin { name: name.to_owned(), blob }),
            stream: stream.into(),
            format: PhantomData,
        }
    }

    /// The smallest chunk at a row id that holds its whole document.
    fn chunk_at(&self, blob: &Blob, offset: u64) -> Result<Chunk> {
        let mut size = FETCH_BYTES;
        loop {
            let chunk = Chunker::new(Box::new(blob.reader(offset)), offset, size).next(|bytes| Some(bytes.len()));
            let chunk =
                chunk.map_err(|cause| io_error(&cause).within(&self.origin.name))?.expect("there is a first chunk");
            if chunk.is_last || F::read(&chunk, 0, &mut Builder::new(&PathSet::NONE)).is_ok() {
                return Ok(chunk);
            }
            size *= 4;
        }
    }
}

impl<F: RowFormat> Source for RowSource<F> {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let origin = self.origin.clone();
        let file = origin.blob.as_ref().map(|blob| Box::new(blob.reader(0)) as Box<dyn Read + Send>);
        let Some(input) = file.or_else(|| self.stream.lock().unwrap_or_else(PoisonError::into_inner).take()) else {
            let error = error!(Code::FILE_STREAM_FAILED, "{} can be read only once", origin.name);
            return Box::new(std::iter::once(Morsel::failed(0, error)));
        };
        let size = request.batch_size.saturating_mul(CHUNK_BYTES_PER_ROW).min(MAX_CHUNK_BYTES);
        let size = origin.blob.as_ref().map_or(size, |blob| size.min(blob.len() as usize + 1));
        let (mut chunker, mut format, mut place) = (Chunker::new(input, 0, size), F::default(), Place::default());
        Box::new((0..).map_while(move |number| {
            let boundary = |bytes: &[u8]| {
                if number == 0 {
                    format.inspect(bytes);
                }
                format.boundary(bytes)
            };
            let chunk = match chunker.next(boundary) {
                Ok(chunk) => chunk?,
                Err(cause) => return Some(Morsel::failed(number, io_error(&cause).within(&origin.name))),
            };
            if number == 0 {
                format.inspect(chunk.bytes());
            }
            let start = place;
            if F::IS_TEXT && origin.blob.is_none() {
                place.advance(chunk.bytes());
            }
            let (format, origin, request) = (format.clone(), origin.clone(), request.clone());
            Some(Morsel::new(number, ChunkBatches { format, origin, request, chunk, start, at: Some(0), fault: None }))
        }))
    }

    fn can_fetch(&self) -> bool {
        self.origin.blob.is_some()
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let blob = self.origin.blob.as_ref().expect("only a source that can fetch is asked to");
        let mut builder = Builder::new(paths);
        for &offset in row_ids {
            let chunk = self.chunk_at(blob, offset)?;
            F::read(&chunk, 0, &mut builder)
                .map_err(|fault| self.origin.locate::<F>(&chunk, Place::default(), fault))?;
        }
        Ok(documents(builder))
    }
}

fn documents(builder: Builder) -> Column {
    let column = builder.finish();
    let Column::Object(objects) = &column else { return column };
    let mut objects = Objects::clone(objects);
    objects.put_id_first();
    objects.into()
}

struct ChunkBatches<F> {
    format: F,
    origin: Arc<Origin>,
    request: Arc<ScanRequest>,
    chunk: Chunk,
    start: Place,
    /// `None` at the end.
    at: Option<usize>,
    /// A fault that waits until the documents before it have been taken.
    fault: Option<Fault>,
}

impl<F: RowFormat> ChunkBatches<F> {
    /// Reads on for a batch of documents, and adds their starts.
    fn read_on(&mut self, mut at: usize, paths: &PathSet, starts: &mut Vec<usize>) -> Result<Column, Fault> {
        let mut builder = Builder::new(paths);
        while let Some(start) = self.format.next_start(&self.chunk, at)? {
            at = F::read(&self.chunk, start, &mut builder)?;
            starts.push(start);
            if starts.len() == self.request.batch_size {
                self.at = Some(at);
                break;
            }
        }
        Ok(documents(builder))
    }

    /// Reads the documents at those starts. If one is damaged, those before it come first, and the starts are cut.
    fn read_again(&mut self, paths: &PathSet, starts: &mut Vec<usize>) -> Column {
        let mut builder = Builder::new(paths);
        for index in 0..starts.len() {
            if let Err(fault) = F::read(&self.chunk, starts[index], &mut builder) {
                (self.fault, self.at) = (Some(fault), None);
                starts.truncate(index);
                return self.read_again(paths, starts);
            }
        }
        documents(builder)
    }

    fn batch(&mut self, at: usize) -> Result<Batch> {
        let request = self.request.clone();
        // Whole documents are costly, so a filter first reads only its own paths.
        let first_pass =
            request.filter.as_ref().filter(|filter| request.paths == PathSet::Whole && filter.paths != PathSet::Whole);
        let paths = first_pass.map_or_else(|| request.all_paths(), |filter| filter.paths.clone());
        let mut starts = Vec::new();
        let mut documents = self.read_on(at, &paths, &mut starts).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            self.read_again(&paths, &mut starts)
        });
        if let Some(filter) = first_pass {
            starts = (filter.keeps)(&documents)?.set_indices().map(|row| starts[row]).collect();
            documents = self.read_again(&request.paths, &mut starts);
        }
        let mut batch = Batch::new(documents);
        if request.row_ids {
            let ids = starts.iter().map(|&start| (self.chunk.offset + start as u64) as i64);
            batch.metadata.push((Variable::ROW_ID, Column::Long(ids.collect::<Vec<_>>().into())));
        }
        if first_pass.is_some() { Ok(batch) } else { request.filtered(batch) }
    }
}

impl<F: RowFormat> Iterator for ChunkBatches<F> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        match self.at.take() {
            Some(at) => Some(self.batch(at)),
            None => Some(Err(self.origin.locate::<F>(&self.chunk, self.start, self.fault.take()?))),
        }
    }
}
