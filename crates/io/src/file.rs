//! Bytes that many threads can read at any offset.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use aggrow_value::{Code, Error, error};
use bytes::Bytes;

pub fn io_error(cause: &io::Error) -> Error {
    let code = if cause.kind() == io::ErrorKind::NotFound { Code::NO_SUCH_PATH } else { Code::FILE_STREAM_FAILED };
    error!(code, "{cause}")
}

/// A file is read, not mapped: one that shrinks meanwhile then gives an error rather than a signal.
#[derive(Clone)]
pub enum Blob {
    File(Arc<File>, u64),
    Memory(Bytes),
}

impl Blob {
    pub fn len(&self) -> u64 {
        match self {
            Blob::File(_, len) => *len,
            Blob::Memory(bytes) => bytes.len() as u64,
        }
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
        let count = match &self.blob {
            _ if wanted == 0 => return Ok(0),
            #[cfg(unix)]
            Blob::File(file, _) => std::os::unix::fs::FileExt::read_at(&**file, buffer, self.offset)?,
            #[cfg(windows)]
            Blob::File(file, _) => std::os::windows::fs::FileExt::seek_read(&**file, buffer, self.offset)?,
            Blob::Memory(bytes) => (&bytes[self.offset as usize..]).read(buffer)?,
        };
        if count == 0 {
            return Err(io::Error::other("the file became shorter while it was read"));
        }
        self.offset += count as u64;
        Ok(count)
    }
}

/// An input that has been opened.
pub enum Content {
    Seekable(Blob),
    /// A pipe, which can be read only once.
    Stream(Box<dyn Read + Send>),
}
