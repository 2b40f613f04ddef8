//! Documents that wait for their client in a temporary file, first in and first out.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use aggrow_engine::SharedLimit;
use aggrow_value::{Code, Error, Result, error};

pub struct Spool {
    /// It stands at the next document.
    file: BufReader<File>,
    unread_bytes: u64,
}

fn failure(cause: io::Error) -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "the temporary file of a cursor: {cause}"
    )
}

impl Spool {
    pub fn new(limit: &SharedLimit) -> Result<Spool> {
        Ok(Spool {
            file: BufReader::new(limit.temp_file().map_err(failure)?),
            unread_bytes: 0,
        })
    }

    pub fn unread_bytes(&self) -> u64 {
        self.unread_bytes
    }

    /// Adds some whole documents.
    pub fn push(&mut self, documents: &[u8]) -> Result<()> {
        let next = self.file.stream_position().map_err(failure)?;
        let end = SeekFrom::Start(next + self.unread_bytes);
        self.file.seek(end).map_err(failure)?;
        let written = self.file.get_mut().write_all(documents);
        self.file.seek(SeekFrom::Start(next)).map_err(failure)?;
        written.map_err(failure)?;
        self.unread_bytes += documents.len() as u64;
        Ok(())
    }

    /// The length of the next document, of which there must be one.
    pub fn next_len(&mut self) -> Result<usize> {
        let mut length = [0; 4];
        self.file.read_exact(&mut length).map_err(failure)?;
        self.file
            .seek_relative(-(length.len() as i64))
            .map_err(failure)?;
        Ok(u32::from_le_bytes(length) as usize)
    }

    /// Appends the next document, which has that length.
    pub fn take(&mut self, len: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.resize(start + len, 0);
        self.unread_bytes -= len as u64;
        self.file.read_exact(&mut out[start..]).map_err(failure)
    }
}
