//! Threads scan a file at once, and Parquet reads its footer first, so both need bytes that can be read at any offset,
//! whether they are on a disk, in memory or in S3.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_column::MemoryPool;
use aggrow_value::{Code, Error, Result, error};
use bytes::Bytes;

use crate::Reading;
use crate::s3::Remote;

/// An error of ours that has passed through a reader.
pub fn own_error(cause: &io::Error) -> Option<Error> {
    cause.get_ref()?.downcast_ref().cloned()
}

pub fn io_error(cause: &io::Error) -> Error {
    if let Some(own) = own_error(cause) {
        return own;
    }
    let code = if cause.kind() == io::ErrorKind::NotFound {
        Code::NO_SUCH_PATH
    } else {
        Code::FILE_STREAM_FAILED
    };
    error!(code, "{cause}")
}

/// Runs a library's decoder on bytes that may be damaged. It panics on some, which is an error like any other here.
pub fn guarded<T, E: std::error::Error + 'static>(
    format: &str,
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let worded = |cause: E| {
        let mut causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |&inner| {
            inner.source()
        });
        let own = causes.find_map(|inner| own_error(inner.downcast_ref()?));
        own.unwrap_or_else(|| {
            error!(
                Code::FAILED_TO_PARSE,
                "invalid or incomplete {format}: {cause}"
            )
        })
    };
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(worded),
        Err(_) => Err(error!(
            Code::FAILED_TO_PARSE,
            "invalid {format}: its data does not match its own description"
        )),
    }
}

/// A file is read, not mapped: one that shrinks meanwhile then gives an error rather than a signal.
#[derive(Clone)]
pub struct Blob {
    content: Store,
    len: u64,
    /// Counts the bytes that are read.
    reading: Arc<Reading>,
}

#[derive(Clone)]
enum Store {
    File(Arc<File>),
    Memory(Bytes),
    /// It counts the bytes that travel.
    Remote(Arc<Remote>),
    /// Parts of another blob, end to end.
    Pieces(Box<Blob>, Arc<[Piece]>),
}

pub struct Piece {
    /// Its offset among all the pieces.
    start: u64,
    bytes: Range<u64>,
}

impl Piece {
    pub fn joined(ranges: Vec<Range<u64>>) -> Arc<[Piece]> {
        let mut end = 0;
        let piece = |bytes: Range<u64>| {
            let start = end;
            end += bytes.end - bytes.start;
            Piece { start, bytes }
        };
        ranges.into_iter().map(piece).collect()
    }

    fn end(&self) -> u64 {
        self.start + (self.bytes.end - self.bytes.start)
    }
}

impl Blob {
    pub fn new(file: impl Into<Arc<File>>, len: u64, reading: Arc<Reading>) -> Blob {
        Blob {
            content: Store::File(file.into()),
            len,
            reading,
        }
    }

    pub fn of(bytes: Bytes) -> Blob {
        Blob {
            len: bytes.len() as u64,
            content: Store::Memory(bytes),
            reading: Arc::default(),
        }
    }

    pub fn remote(remote: impl Into<Arc<Remote>>) -> Blob {
        let remote = remote.into();
        Blob {
            len: remote.len(),
            content: Store::Remote(remote),
            reading: Arc::default(),
        }
    }

    pub fn pieces(&self, pieces: &Arc<[Piece]>) -> Blob {
        Blob {
            content: Store::Pieces(self.clone().into(), pieces.clone()),
            len: pieces.last().map_or(0, Piece::end),
            reading: Arc::default(),
        }
    }

    /// The same bytes, for a look ahead that is no progress.
    pub fn uncounted(&self) -> Blob {
        self.counted_in(&Arc::default())
    }

    pub fn counted_in(&self, reading: &Arc<Reading>) -> Blob {
        Blob {
            reading: reading.clone(),
            ..self.clone()
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.content, Store::Remote(_))
    }

    fn if_remote(&self, change: impl FnOnce(&Remote) -> Remote) -> Blob {
        if let Store::Remote(remote) = &self.content {
            Blob::remote(change(remote))
        } else {
            self.clone()
        }
    }

    /// See [`Remote::streaming`].
    pub fn streaming(&self, end: u64) -> Blob {
        self.if_remote(|remote| remote.streaming(end))
    }

    /// See [`Remote::expecting`].
    pub fn expecting(&self, ranges: impl IntoIterator<Item = Range<u64>>, asks_now: bool) -> Blob {
        self.if_remote(|remote| remote.expecting(ranges, asks_now))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn reader(&self, offset: u64) -> BlobReader {
        BlobReader {
            blob: self.clone(),
            offset,
        }
    }
}

#[derive(Clone)]
pub struct BlobReader {
    blob: Blob,
    offset: u64,
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self
            .blob
            .len()
            .saturating_sub(self.offset)
            .min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..wanted];
        if wanted == 0 {
            return Ok(0);
        }
        let count = match &self.blob.content {
            #[cfg(unix)]
            Store::File(file) => std::os::unix::fs::FileExt::read_at(&**file, buffer, self.offset)?,
            #[cfg(windows)]
            Store::File(file) => {
                std::os::windows::fs::FileExt::seek_read(&**file, buffer, self.offset)?
            }
            Store::Memory(bytes) => (&bytes[self.offset as usize..]).read(buffer)?,
            Store::Remote(remote) => remote
                .read_at(buffer, self.offset)
                .map_err(io::Error::other)?,
            Store::Pieces(whole, pieces) => {
                let piece = &pieces[pieces.partition_point(|piece| piece.end() <= self.offset)];
                let reader = whole.reader(piece.bytes.start + (self.offset - piece.start));
                reader.take(piece.end() - self.offset).read(buffer)?
            }
        };
        if count == 0 {
            return Err(io::Error::other(
                "the file became shorter while it was read",
            ));
        }
        self.offset += count as u64;
        self.blob
            .reading
            .read_bytes
            .fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}

impl io::Seek for BlobReader {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        let offset = match to {
            io::SeekFrom::Start(offset) => Some(offset),
            io::SeekFrom::End(by) => self.blob.len.checked_add_signed(by),
            io::SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// An input that has been opened.
pub enum Content {
    Seekable(Blob),
    /// A pipe, which can be read only once.
    Stream(Stream),
}

pub struct Stream {
    pub reader: Box<dyn Read + Send>,
    /// The buffers and the windows of its decompressors.
    pub held_bytes: usize,
}

impl Stream {
    pub fn new(reader: impl Read + Send + 'static, held_bytes: usize) -> Stream {
        Stream {
            reader: Box::new(reader),
            held_bytes,
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer)
    }
}

/// Fails if what a stream holds is too much for the memory limit. Its pages are touched only as it is read.
pub fn require_window(held_bytes: usize, memory: &MemoryPool) -> Result<()> {
    memory.require(held_bytes, "a scan", "the window of its decompressor")
}
