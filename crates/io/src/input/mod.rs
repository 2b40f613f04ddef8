//! One file of a collection, as a format's reader wants it: opened, unpacked, and with its first bytes at hand, by which
//! [`detect`] tells the format. Pipes, archives and S3 differ only below this point.

pub mod archive;
pub mod detect;
pub mod file;

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::iter::once;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_column::MemoryConsumer;
use aggrow_value::Result;
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::Reading;
use crate::budget::saturated;
use crate::catalog::{FileName, Partition};
use crate::input::file::{Blob, Content, Stream, own_error};
use crate::parquet::footer;
use crate::s3::{self, Remote};

/// How much of a file's start is looked at to tell its format and its dialect.
const SAMPLE_BYTES: u64 = 1 << 16;
/// A table's sample grows until it has this many line breaks, or this many bytes.
const TABLE_SAMPLE_BREAKS: usize = 4;
pub const MAX_TABLE_SAMPLE_BYTES: u64 = 4 << 20;
/// What a decompressor holds besides a window of zstd.
const DECODER_BYTES: usize = 256 << 10;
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
    /// The collection to read, if it is an archive.
    pub collection: Option<String>,
    /// An object has one from its listing, and a file once it is in a split.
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
        s3::is_url(&self.path)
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

    pub fn open(&self, reading: &Arc<Reading>) -> io::Result<Opened> {
        let counted = |stream: Box<dyn Read + Send>| {
            let reading = reading.clone();
            Content::Stream(Stream::new(Counted { stream, reading }, 0))
        };
        let mut opened = Opened::new(if self.is_stdin() {
            counted(Box::new(io::stdin()))
        } else if let Some(remote) = self.remote(reading) {
            Content::Seekable(Blob::remote(remote.map_err(io::Error::other)?))
        } else {
            let file = File::open(&self.path)?;
            let metadata = file.metadata()?;
            if let Some(Stamp { len, .. }) = self
                .stamp
                .as_ref()
                .filter(|stamp| stamp.len != metadata.len())
            {
                let now = metadata.len();
                return Err(io::Error::other(format!(
                    "it had {len} bytes when the query began, and has {now} here"
                )));
            }
            if metadata.is_file() {
                Content::Seekable(Blob::new(file, metadata.len(), reading.clone()))
            } else {
                counted(Box::new(file))
            }
        })?;
        for _ in 0..MAX_LAYERS {
            let zstd_bytes = DECODER_BYTES.saturating_add(zstd_window(&opened.sample));
            opened = match opened.sample[..] {
                // A BSON document's length can look like that, but not with those bytes after it.
                [0x1F, 0x8B, 0x08, ..0x20, ..] if !opened.is_one_bson_document() => opened
                    .through(DECODER_BYTES, |stream| {
                        Ok(Unpacking {
                            codec: "gzip",
                            decoder: MultiGzDecoder::new(stream),
                        })
                    })?,
                [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => opened
                    .through(zstd_bytes, |stream| {
                        zstd::Decoder::new(stream).map(|decoder| Unpacking {
                            codec: "zstd",
                            decoder,
                        })
                    })?,
                _ => break,
            };
        }
        Ok(opened)
    }
}

/// The window that the header of a zstd frame asks for, or 0 if the bytes start with none.
fn zstd_window(start: &[u8]) -> usize {
    const SINGLE_SEGMENT: u8 = 0x20;
    match *start {
        [0x28, 0xB5, 0x2F, 0xFD, flags, window, ..] if flags & SINGLE_SEGMENT == 0 => {
            let base = 1u64 << (10 + (window >> 3));
            saturated(base + base / 8 * u64::from(window & 7))
        }
        _ => match zstd::zstd_safe::get_frame_content_size(start) {
            Ok(Some(content)) => saturated(content),
            _ => 0,
        },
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
    fn new(content: Content) -> io::Result<Opened> {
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

    /// Whether it starts with a document of 559,903 bytes, whose length is gzip's signature.
    fn is_one_bson_document(&self) -> bool {
        self.sample[3] == 0
            && !self.is_whole()
            && MultiGzDecoder::new(&self.sample[..])
                .read(&mut [0; 64])
                .is_err()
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
            Content::Stream(mut stream) => {
                let mut copy = reading.temporary_file()?;
                io::copy(&mut stream, &mut copy).map(|len| Blob::new(copy, len, Arc::default()))
            }
        }
    }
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

/// Words a decompressor's errors for the user.
struct Unpacking<R> {
    codec: &'static str,
    decoder: R,
}

impl<R: Read> Read for Unpacking<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder
            .read(buffer)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::Interrupted => cause,
                _ if own_error(&cause).is_some() => cause,
                io::ErrorKind::UnexpectedEof => io::Error::other(format!(
                    "the file is incomplete: its {} data is cut off",
                    self.codec
                )),
                _ => io::Error::other(format!("cannot unpack its {} data: {cause}", self.codec)),
            })
    }
}
