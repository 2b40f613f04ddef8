//! Bytes that many threads can read at any offset.

use std::fs::File;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_value::{Code, Error, Result, error};

use crate::Reading;

pub fn io_error(cause: &io::Error) -> Error {
    if let Some(own) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    let code = if cause.kind() == io::ErrorKind::NotFound { Code::NO_SUCH_PATH } else { Code::FILE_STREAM_FAILED };
    error!(code, "{cause}")
}

/// Runs a library's decoder on bytes that may be damaged. It panics on some, which is an error like any other here.
pub fn guarded<T, E: std::fmt::Display>(format: &str, decode: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|cause| error!(Code::FAILED_TO_PARSE, "invalid or incomplete {format}: {cause}")),
        Err(_) => Err(error!(Code::FAILED_TO_PARSE, "invalid {format}: its data does not match its own description")),
    }
}

/// A file is read, not mapped: one that shrinks meanwhile then gives an error rather than a signal.
#[derive(Clone)]
pub struct Blob {
    file: Arc<File>,
    len: u64,
    /// Counts the bytes that are read.
    reading: Arc<Reading>,
}

impl Blob {
    pub fn new(file: File, len: u64, reading: Arc<Reading>) -> Blob {
        Blob { file: Arc::new(file), len, reading }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn reader(&self, offset: u64) -> BlobReader {
        BlobReader { blob: self.clone(), offset }
    }
}

pub struct BlobReader {
    blob: Blob,
    offset: u64,
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.blob.len().saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..wanted];
        if wanted == 0 {
            return Ok(0);
        }
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&*self.blob.file, buffer, self.offset)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&*self.blob.file, buffer, self.offset)?;
        if count == 0 {
            return Err(io::Error::other("the file became shorter while it was read"));
        }
        self.offset += count as u64;
        self.blob.reading.read_bytes.fetch_add(count as u64, Relaxed);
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
    Stream(Box<dyn Read + Send>),
}
