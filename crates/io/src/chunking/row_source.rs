//! A source for any format that stores one document after another. Threads parse chunks of it in parallel, straight
//! into the columns that are needed. They read a file in parallel too, and take turns at a pipe.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{
    Batch, Batches, Builder, Column, Morsel, Morsels, Objects, ScanRequest, Source,
};
use aggrow_value::{Code, Error, PathSet, Result, Variable, error};

use crate::Reading;
use crate::batches::split;
use crate::chunking::blocks::blocks;
use crate::chunking::chunks::{Chunk, Chunker};
use crate::input::file::{Blob, Content, Stream, io_error};

/// A chunk has this many bytes for each row of a batch. At the default that is 512 KB, which a core's own cache holds
/// between the read and the parse.
const CHUNK_BYTES_PER_ROW: usize = 64;
/// The size of a batch is estimated from this many documents.
const SAMPLE_ROWS: usize = 32;
const FETCH_BYTES: usize = 2048;
/// No more than this is downloaded again to count the lines before a fault.
const MAX_RECOUNTED_BYTES: u64 = 64 << 20;

/// An error, and where in its chunk it is.
pub struct Fault {
    pub at: usize,
    pub error: Error,
}

/// Some successive documents of a chunk.
pub struct ReadRows {
    pub documents: Column,
    pub starts: Vec<usize>,
    /// That of the last.
    pub end: usize,
}

/// A format, and what it has learnt about one input's layout. Each chunk gets a copy.
pub trait RowFormat: Clone + Send + Sync + 'static {
    /// Whether places are told by line.
    const IS_TEXT: bool;

    /// The end of a whole document in bytes that start between documents, as late as it can be found quickly.
    fn boundary(&self, bytes: &[u8]) -> Option<usize>;

    /// The start of the next document after `at`, which is zero or the end of one.
    fn next_start(&mut self, chunk: &Chunk, at: usize) -> Result<Option<usize>, Fault>;

    /// Adds the document that starts at `at`, and gives its end.
    fn read(&mut self, chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault>;

    /// Reads the next documents together, which is quicker: `most` of them, or all that are left. `None` leaves them
    /// to [`RowFormat::read`], as it must if one has a fault.
    fn read_columns(
        &mut self,
        _: &Chunk,
        _at: usize,
        _: &PathSet,
        _most: usize,
    ) -> Option<ReadRows> {
        None
    }

    /// The bytes of the names that a document may get from outside its own text.
    fn implied_bytes(&self) -> usize {
        0
    }

    /// Turns to a wider syntax, if there is one in which that might be no fault.
    fn widen(&mut self, _: &Chunk, _: &Fault) -> bool {
        false
    }

    /// Where the next document starts after a bad one at `at`, or the chunk ends; `None` if that cannot be told.
    fn resume(&mut self, chunk: &Chunk, at: usize) -> Option<usize>;
}

pub struct RowSource<F> {
    origin: Arc<Origin>,
    stream: Mutex<Option<Stream>>,
    format: F,
    /// The part of a file that it reads, which starts and ends between documents.
    bytes: Range<u64>,
}

struct Origin {
    name: String,
    blob: Option<Blob>,
    reading: Arc<Reading>,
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
        self.column = memchr::memrchr(b'\n', text).map_or(self.column + text.len() as u64, |at| {
            (text.len() - at - 1) as u64
        });
    }
}

impl Origin {
    /// Names the place of a fault. A file's lines are counted only now; a stream's were counted as it went by.
    fn locate<F: RowFormat>(
        &self,
        chunk: &Chunk,
        mut place: Place,
        Fault { at, error }: Fault,
    ) -> Error {
        let at = at.min(chunk.len);
        if !F::IS_TEXT {
            return error.within(format_args!(
                "{}, document at byte {}",
                self.name,
                chunk.offset + at as u64
            ));
        }
        if let Some(blob) = &self.blob {
            if blob.is_remote() && chunk.offset > MAX_RECOUNTED_BYTES {
                return error.within(format_args!(
                    "{}, byte {}",
                    self.name,
                    chunk.offset + at as u64
                ));
            }
            let mut before = blob.reader(0).take(chunk.offset);
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = before.read(&mut buffer) {
                place.advance(&buffer[..count]);
            }
        }
        place.advance(&chunk.bytes()[..at]);
        error.within(format_args!(
            "{}, line {}, column {}",
            self.name,
            place.lines + 1,
            place.column + 1
        ))
    }

    fn documents(&self, builder: Builder) -> Column {
        match builder.finish() {
            Column::Object(objects) if !self.reading.options.keeps_id_in_place => {
                let mut objects = Objects::clone(&objects);
                objects.put_id_first();
                objects.into()
            }
            column => column,
        }
    }
}

/// Reads one document whole, to see where it ends and that nothing in it is bad.
fn check<F: RowFormat>(format: &mut F, chunk: &Chunk, start: usize) -> Result<usize, Fault> {
    format
        .read(chunk, start, &mut Builder::default())
        .or_else(|fault| {
            let mut wider = format.clone();
            if !wider.widen(chunk, &fault) {
                return Err(fault);
            }
            wider
                .read(chunk, start, &mut Builder::default())
                .inspect(|_| *format = wider)
        })
}

impl<F: RowFormat> RowSource<F> {
    pub fn new(name: &str, content: Content, format: F, reading: &Arc<Reading>) -> RowSource<F> {
        let (blob, stream) = match content {
            Content::Seekable(blob) => (Some(blob), None),
            Content::Stream(stream) => (None, Some(stream)),
        };
        let bytes = 0..blob.as_ref().map_or(0, Blob::len);
        let origin = Arc::new(Origin {
            name: name.to_owned(),
            blob,
            reading: reading.clone(),
        });
        RowSource {
            origin,
            stream: stream.into(),
            format,
            bytes,
        }
    }

    pub fn only(self, bytes: Range<u64>) -> RowSource<F> {
        RowSource { bytes, ..self }
    }

    /// The smallest chunk at a row id that holds its whole document.
    fn chunk_at(&self, format: &mut F, blob: &Blob, offset: u64) -> Result<Chunk> {
        let input = Stream::new(blob.reader(offset), 0);
        let chunk =
            Chunker::new(input, offset, FETCH_BYTES, None).next(|bytes| format.boundary(bytes));
        let chunk = chunk
            .map_err(|cause| io_error(&cause).within(&self.origin.name))?
            .expect("there is a first chunk");
        check(format, &chunk, 0)
            .map_err(|fault| self.origin.locate::<F>(&chunk, Place::default(), fault))?;
        Ok(chunk)
    }
}

impl<F: RowFormat> Source for RowSource<F> {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let origin = self.origin.clone();
        let format = self.format.clone();
        let cutting = self.format.clone();
        let memory = request.memory.clone();
        let max_bytes = memory.batch_bytes();
        let size = request
            .batch_size
            .saturating_mul(CHUNK_BYTES_PER_ROW)
            .min(max_bytes);
        let max_rows = (max_bytes / format.implied_bytes().max(1)).clamp(1, request.batch_size);
        let is_lenient = Arc::new(AtomicBool::new(false));
        let batches = Arc::new(move |chunk: io::Result<Chunk>, start: Place| -> Batches {
            let format = format.clone();
            let origin = origin.clone();
            let request = request.clone();
            match chunk {
                Ok(chunk) => ChunkBatches {
                    max_rows,
                    format,
                    origin,
                    request,
                    is_lenient: is_lenient.clone(),
                    chunk,
                    start,
                    at: Some(0),
                    good: None,
                    fault: None,
                }
                .within(max_bytes),
                Err(cause) => Box::new(std::iter::once(Err(io_error(&cause).within(&origin.name)))),
            }
        });
        if let Some(blob) = self.origin.blob.clone() {
            let blocks = blocks(
                blob,
                self.bytes.clone(),
                size,
                Box::new(move |bytes| cutting.boundary(bytes)),
                memory,
            );
            return Box::new(blocks.enumerate().map(move |(number, block)| {
                let chunk = std::iter::once_with(move || block.chunk()).flatten();
                let batches = batches.clone();
                Morsel::new(
                    number,
                    chunk.flat_map(move |chunk| batches(chunk, Place::default())),
                )
            }));
        }
        let Some(input) = self
            .stream
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
        else {
            let error = error!(
                Code::FILE_STREAM_FAILED,
                "{} can be read only once", self.origin.name
            );
            return Box::new(std::iter::once(Morsel::failed(0, error)));
        };
        let mut chunker = Chunker::new(input, 0, size, Some(&memory));
        let mut place = Place::default();
        Box::new((0..).map_while(move |number| {
            let chunk = chunker.next(|bytes| cutting.boundary(bytes)).transpose()?;
            let start = place;
            chunk
                .iter()
                .filter(|_| F::IS_TEXT)
                .for_each(|chunk| place.advance(chunk.bytes()));
            Some(Morsel {
                number,
                batches: batches(chunk, start),
            })
        }))
    }

    fn can_fetch(&self) -> bool {
        self.origin
            .blob
            .as_ref()
            .is_some_and(|blob| !blob.is_remote())
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let blob = self
            .origin
            .blob
            .as_ref()
            .expect("only a source that can fetch is asked to");
        let mut builder = Builder::new(paths);
        let mut format = self.format.clone();
        for &offset in row_ids {
            let chunk = self.chunk_at(&mut format, blob, offset)?;
            format
                .read(&chunk, 0, &mut builder)
                .map_err(|fault| self.origin.locate::<F>(&chunk, Place::default(), fault))?;
        }
        Ok(self.origin.documents(builder))
    }
}

struct ChunkBatches<F> {
    format: F,
    origin: Arc<Origin>,
    request: Arc<ScanRequest>,
    /// Whether the filter kept most of the scan's latest batch. Then nothing is saved by reading its paths apart.
    is_lenient: Arc<AtomicBool>,
    max_rows: usize,
    chunk: Chunk,
    start: Place,
    /// `None` at the end.
    at: Option<usize>,
    /// If bad rows are skipped, the starts of the others that are still to be read.
    good: Option<VecDeque<usize>>,
    /// A fault that waits until the documents before it have been taken.
    fault: Option<Fault>,
}

impl<F: RowFormat> ChunkBatches<F> {
    /// Its batches, divided by their bytes. The chunk is freed before the last one is given, since whoever takes that
    /// may not ask again for a long time.
    fn within(self, max_bytes: usize) -> Batches {
        let mut unfinished = Some(self);
        let batches = std::iter::from_fn(move || {
            let next = unfinished.as_mut()?.next();
            unfinished.take_if(|own| own.at.is_none() && own.fault.is_none());
            next
        });
        Box::new(batches.flat_map(move |batch| split(batch, max_bytes)))
    }

    /// Reads on for a batch of documents, and adds their starts.
    fn read_on(
        &mut self,
        mut at: usize,
        paths: &PathSet,
        starts: &mut Vec<usize>,
    ) -> Result<Column, Fault> {
        if let Some(read) = self
            .format
            .read_columns(&self.chunk, at, paths, self.max_rows)
        {
            self.at = (read.starts.len() == self.max_rows).then_some(read.end);
            *starts = read.starts;
            return Ok(read.documents);
        }
        let mut builder = Builder::new(paths);
        while let Some(start) = self.format.next_start(&self.chunk, at)? {
            at = self.format.read(&self.chunk, start, &mut builder)?;
            starts.push(start);
            if starts.len() == SAMPLE_ROWS {
                let by_bytes = (self.chunk.len - starts[0]) as f64 / (at - starts[0]) as f64;
                let by_rows = self.max_rows as f64 / SAMPLE_ROWS as f64;
                builder.reserve_documents(by_bytes.min(by_rows));
            }
            if starts.len() == self.max_rows {
                self.at = Some(at);
                break;
            }
        }
        Ok(self.origin.documents(builder))
    }

    /// Reads the documents at those starts. If one is damaged, those before it come first, and the starts are cut.
    fn read_again(&mut self, paths: &PathSet, starts: &mut Vec<usize>) -> Column {
        let mut builder = Builder::new(paths);
        for index in 0..starts.len() {
            if let Err(fault) = self.format.read(&self.chunk, starts[index], &mut builder) {
                self.fault = Some(fault);
                self.at = None;
                starts.truncate(index);
                return self.read_again(paths, starts);
            }
        }
        self.origin.documents(builder)
    }

    /// The starts of the chunk's good documents. Each is checked whole, so that every pipeline skips the same ones.
    fn sift(&mut self) -> VecDeque<usize> {
        let mut good = VecDeque::new();
        let mut next = self.format.next_start(&self.chunk, 0);
        loop {
            let (at, fault) = match next {
                Ok(None) => return good,
                Ok(Some(start)) => match check(&mut self.format, &self.chunk, start) {
                    Ok(end) => {
                        good.push_back(start);
                        next = self.format.next_start(&self.chunk, end);
                        continue;
                    }
                    Err(fault) => (start, fault),
                },
                Err(fault) => (fault.at, fault),
            };
            let Some(resumed) = self.format.resume(&self.chunk, at) else {
                self.fault = Some(fault);
                return good;
            };
            self.origin
                .reading
                .skip(|| self.origin.locate::<F>(&self.chunk, self.start, fault));
            next = Ok((resumed < self.chunk.len).then_some(resumed));
        }
    }

    fn documents(&mut self, at: usize, paths: &PathSet, starts: &mut Vec<usize>) -> Column {
        if self.origin.reading.options.skip_bad_rows {
            let mut good = self.good.take().unwrap_or_else(|| self.sift());
            starts.extend(good.drain(..good.len().min(self.max_rows)));
            self.at = good.front().copied();
            self.good = Some(good);
            return self.read_again(paths, starts);
        }
        self.read_on(at, paths, starts).unwrap_or_else(|fault| {
            if self.format.widen(&self.chunk, &fault) {
                starts.clear();
                return self.documents(at, paths, starts);
            }
            self.fault = Some(fault);
            self.read_again(paths, starts)
        })
    }

    fn batch(&mut self, at: usize) -> Result<Batch> {
        let request = self.request.clone();
        // Whole documents are costly, so a filter first reads only its own paths.
        let first_pass = request
            .filter
            .as_ref()
            .filter(|filter| request.paths == PathSet::Whole && filter.paths != PathSet::Whole)
            .filter(|_| !self.is_lenient.load(Relaxed));
        let paths = first_pass.map_or_else(|| request.all_paths(), |filter| filter.paths.clone());
        let mut starts = Vec::new();
        let mut documents = self.documents(at, &paths, &mut starts);
        let read = starts.len();
        if let Some(filter) = first_pass {
            starts = (filter.keeps)(&documents)?
                .set_indices()
                .map(|row| starts[row])
                .collect();
            documents = self.read_again(&request.paths, &mut starts);
        }
        let mut batch = Batch::new(documents);
        if request.row_ids {
            let ids = starts
                .iter()
                .map(|&start| (self.chunk.offset + start as u64) as i64);
            batch.metadata.push((
                Variable::ROW_ID,
                Column::Long(ids.collect::<Vec<_>>().into()),
            ));
        }
        if first_pass.is_none() {
            batch = request.filtered(batch)?;
        }
        self.is_lenient.store(4 * batch.len() > 3 * read, Relaxed);
        Ok(batch)
    }
}

impl<F: RowFormat> Iterator for ChunkBatches<F> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        match self.at.take() {
            Some(at) => Some(self.batch(at)),
            None => Some(Err(self.origin.locate::<F>(
                &self.chunk,
                self.start,
                self.fault.take()?,
            ))),
        }
    }
}
