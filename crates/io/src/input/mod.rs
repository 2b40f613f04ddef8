//! One file of a collection, as a format's reader wants it: opened, unpacked, and with its first bytes at hand, by which
//! [`detect`] tells the format. Pipes, archives, packs and S3 differ only below this point.

pub mod archive;
mod compression;
pub mod detect;
pub mod file;
pub mod pack;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::iter::once;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_column::MemoryConsumer;
use aggrow_value::{Code, Result};
use compression::Codec;
use pack::{Container, Pack, PackKind};
use serde::{Deserialize, Serialize};

use crate::Reading;
use crate::catalog::{FileName, Partition};
use crate::input::file::{Blob, Content, Stream, io_error, require_window};
use crate::parquet::footer;
use crate::s3::{self, Remote};

/// How much of a file's start is looked at to tell its format and its dialect.
const SAMPLE_BYTES: u64 = 1 << 16;
/// A table's sample grows until it has this many line breaks, or this many bytes.
const TABLE_SAMPLE_BREAKS: usize = 4;
pub const MAX_TABLE_SAMPLE_BYTES: u64 = 4 << 20;
/// How many layers of compression are taken off. More are no accident.
const MAX_LAYERS: usize = 4;

/// What tells one content of a file or an object from another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub len: u64,
    pub tag: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub path: PathBuf,
    /// Its `key=value` folders, which give each document a field.
    pub partition: Partition,
    /// The database to read, if it is an archive.
    pub database: Option<String>,
    /// The collection to read, if it is an archive or a workbook, or holds buckets.
    pub collection: Option<String>,
    pub container: Option<Container>,
    /// An object or a member has one from its listing, and a file once it is in a split.
    pub stamp: Option<Stamp>,
    /// About which of its bytes to read. The ranges of a file, one in each of several splits, have each of its documents once.
    pub byte_range: Option<Range<u64>>,
    #[serde(skip)]
    pub started: Option<Arc<Remote>>,
    /// What counts the downloads of an object.
    #[serde(skip)]
    pub memory: Option<MemoryConsumer>,
}

impl Input {
    pub fn new(path: PathBuf) -> Input {
        Input {
            path,
            partition: Vec::new(),
            database: None,
            collection: None,
            container: None,
            stamp: None,
            byte_range: None,
            started: None,
            memory: None,
        }
    }

    pub fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    /// Whether it can be read only once.
    pub fn is_pipe(&self) -> bool {
        self.is_stdin() || (self.stamp.is_none() && !self.path.is_file())
    }

    pub fn is_remote(&self) -> bool {
        self.container.is_none() && s3::is_url(&self.path)
    }

    /// The file or the object that has its bytes.
    pub fn stored(&self) -> &Input {
        self.container.as_ref().map_or(self, |pack| &pack.file)
    }

    pub fn len(&self) -> u64 {
        self.stamp.as_ref().map_or_else(
            || self.path.metadata().map_or(0, |file| file.len()),
            |stamp| stamp.len,
        )
    }

    /// Asks for the bytes that opening an object needs.
    fn remote(&self, reading: &Arc<Reading>) -> Option<Result<Arc<Remote>>> {
        let stamp = self.stamp.as_ref().filter(|_| self.is_remote())?;
        let start = |remote: Remote| {
            if let Some(memory) = &self.memory {
                remote.count_in(memory);
            }
            let sampled = remote.expecting(once(0..SAMPLE_BYTES), true);
            let first = (self.ending() == "parquet").then(|| footer(stamp.len));
            // One more request now spares a small object another when its turn has come.
            let first =
                first.or((stamp.len < 16 * SAMPLE_BYTES).then_some(SAMPLE_BYTES..stamp.len));
            Arc::new(sampled.expecting(first, true).streaming(stamp.len))
        };
        Some(
            self.started
                .clone()
                .map_or_else(|| Remote::new(&self.path, stamp, reading).map(start), Ok),
        )
    }

    /// Lets an object's first bytes travel while others are read.
    pub fn start(self, reading: &Arc<Reading>) -> Input {
        Input {
            started: self.remote(reading).and_then(Result::ok),
            ..self
        }
    }

    /// The same input, whose downloads count against a memory limit from now on.
    pub fn counted_in(&self, memory: &MemoryConsumer) -> Input {
        if let Some(remote) = &self.started {
            remote.count_in(memory);
        }
        Input {
            memory: Some(memory.clone()),
            ..self.clone()
        }
    }

    /// How messages name it.
    pub fn name(&self) -> String {
        if self.is_stdin() {
            "standard input".to_owned()
        } else {
            shown(&self.path)
        }
    }

    /// The ending of its name before any for rotation or compression, in lowercase.
    pub fn ending(&self) -> String {
        FileName::of(&self.path).ending
    }

    /// A file of that name in the same folder, pack or bucket, if there is one. To keys that may not list its bucket, S3
    /// says that an object is forbidden when it is not there. A key that cannot be used is left for this file to report.
    pub fn neighbour(&self, path: PathBuf) -> Result<Option<Input>> {
        if let Some(container) = &self.container {
            let member = container.member(path, &Arc::default());
            return member.map_err(|cause| io_error(&cause));
        }
        if !s3::is_url(&path) {
            return Ok(path.is_file().then(|| Input::new(path)));
        }
        match s3::locate(&path).and_then(|(bucket, key)| bucket.stamp(key)) {
            Ok(stamp) => Ok(stamp.map(|stamp| Input {
                stamp: Some(stamp),
                ..Input::new(path)
            })),
            Err(error) if [Code::UNAUTHORIZED, Code::BAD_VALUE].contains(&error.code()) => Ok(None),
            Err(error) => Err(error.within(path.display())),
        }
    }

    /// What it holds, beneath any compression and any pack of one file.
    pub fn open(&self, reading: &Arc<Reading>) -> io::Result<Opened> {
        let opened = self.decompressed(reading)?;
        let Some(kind) = PackKind::of(&opened.sample, &self.ending()) else {
            return Ok(opened);
        };
        let only = Pack::list(kind, opened, reading)?.only_file()?;
        Opened::new(only)?.decompressed()
    }

    fn decompressed(&self, reading: &Arc<Reading>) -> io::Result<Opened> {
        Opened::new(self.content(reading)?)?.decompressed()
    }

    fn content(&self, reading: &Arc<Reading>) -> io::Result<Content> {
        let counted = |stream: Stream| {
            let reader = Counted {
                stream: stream.reader,
                reading: reading.clone(),
            };
            Content::Stream(Stream::new(reader, stream.held_bytes))
        };
        if self.is_stdin() {
            return Ok(counted(Stream::new(io::stdin(), 0)));
        }
        if let Some(container) = &self.container {
            return Ok(match container.open(&self.path, reading)? {
                Content::Seekable(blob) => Content::Seekable(blob.counted_in(reading)),
                Content::Stream(stream) => counted(stream),
            });
        }
        if let Some(remote) = self.remote(reading) {
            return Ok(Content::Seekable(Blob::remote(
                remote.map_err(io::Error::other)?,
            )));
        }
        let file = File::open(&self.path)?;
        let metadata = file.metadata()?;
        let now = metadata.len();
        if let Some(Stamp { len, .. }) = self.stamp.as_ref().filter(|stamp| stamp.len != now) {
            return Err(io::Error::other(format!(
                "it had {len} bytes when the query began, and has {now} here"
            )));
        }
        Ok(match metadata.is_file() {
            true => Content::Seekable(Blob::new(file, now, reading.clone())),
            false => counted(Stream::new(file, 0)),
        })
    }
}

/// A path as messages show it. None has a NUL but where a listing of S3 has marked the odd part of a key.
pub fn shown(path: &Path) -> String {
    path.to_string_lossy().replace('\0', "")
}

/// Content, with a copy of its start.
pub struct Opened {
    pub sample: Vec<u8>,
    pub content: Content,
    is_whole: bool,
}

impl Opened {
    pub fn new(content: Content) -> io::Result<Opened> {
        Opened::sampled(content, SAMPLE_BYTES)
    }

    fn sampled(content: Content, len: u64) -> io::Result<Opened> {
        let mut sample = Vec::with_capacity(len as usize);
        let content = match content {
            Content::Seekable(blob) => {
                blob.reader(0).take(len).read_to_end(&mut sample)?;
                Content::Seekable(blob)
            }
            Content::Stream(mut stream) => {
                (&mut stream).take(len).read_to_end(&mut sample)?;
                let whole = Cursor::new(sample.clone()).chain(stream.reader);
                Content::Stream(Stream::new(whole, stream.held_bytes))
            }
        };
        Ok(Opened {
            is_whole: (sample.len() as u64) < len,
            sample,
            content,
        })
    }

    /// The same with a longer sample, if its first line does not end in the one that it has.
    pub fn with_first_lines(mut self) -> io::Result<Opened> {
        let breaks = |sample: &[u8]| memchr::memchr2_iter(b'\n', b'\r', sample).count();
        if breaks(&self.sample) > 0 {
            return Ok(self);
        }
        let mut len = SAMPLE_BYTES;
        while !self.is_whole
            && breaks(&self.sample) < TABLE_SAMPLE_BREAKS
            && len < MAX_TABLE_SAMPLE_BYTES
        {
            len *= 2;
            self = Opened::sampled(self.content, len)?;
        }
        Ok(self)
    }

    /// Only its sample.
    pub fn start(&self) -> Opened {
        Opened {
            sample: self.sample.clone(),
            content: Content::Seekable(Blob::of(Default::default())),
            is_whole: self.is_whole,
        }
    }

    /// Whether the sample is all that there is.
    pub fn is_whole(&self) -> bool {
        self.is_whole
    }

    fn decompressed(mut self) -> io::Result<Opened> {
        for _ in 0..MAX_LAYERS {
            let Some(codec) = Codec::of(&self) else { break };
            self = codec.decompress(self)?;
        }
        Ok(self)
    }

    /// What a decoder that holds that many bytes makes of the content.
    pub fn through<R: Read + Send + 'static>(
        self,
        held_bytes: usize,
        decoder: impl FnOnce(Stream) -> io::Result<R>,
    ) -> io::Result<Opened> {
        let stream = self.into_stream();
        let held_bytes = held_bytes.saturating_add(stream.held_bytes);
        Opened::new(Content::Stream(Stream::new(decoder(stream)?, held_bytes)))
    }

    pub fn into_stream(self) -> Stream {
        const BUFFER_BYTES: usize = SAMPLE_BYTES as usize;
        match self.content {
            Content::Seekable(blob) => {
                let reader = BufReader::with_capacity(BUFFER_BYTES, blob.reader(0));
                Stream::new(reader, BUFFER_BYTES)
            }
            Content::Stream(stream) => stream,
        }
    }

    /// For formats whose index is at their end. A pipe is first copied to a temporary file.
    pub fn into_blob(self, reading: &Reading) -> io::Result<Blob> {
        match self.content {
            Content::Seekable(blob) => Ok(blob),
            Content::Stream(stream) => temporary_copy(stream, reading),
        }
    }

    /// The same for a reader that jumps about in small steps, each of which would be a request to S3.
    #[cfg(any(feature = "packs", feature = "xlsx"))]
    pub fn into_local_blob(self, reading: &Reading) -> io::Result<Blob> {
        match self.content {
            Content::Seekable(blob) if !blob.is_remote() => Ok(blob),
            _ => temporary_copy(self.into_stream(), reading),
        }
    }
}

fn temporary_copy(stream: Stream, reading: &Reading) -> io::Result<Blob> {
    const BUFFER_BYTES: usize = 256 << 10;
    require_window(stream.held_bytes, &reading.memory()).map_err(io::Error::other)?;
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    let mut copy = reading.temporary_file()?;
    let mut len = 0;
    while let bytes @ [_, ..] = stream.fill_buf()? {
        (copy.write_all(bytes)).map_err(|cause| reading.in_temporary_file(cause))?;
        let count = bytes.len();
        stream.consume(count);
        len += count as u64;
    }
    Ok(Blob::new(copy, len, Arc::default()))
}

/// Adds what is read to the query's progress.
struct Counted {
    stream: Box<dyn Read + Send>,
    reading: Arc<Reading>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.reading.read_bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
