//! Columns that wait on disk.
//!
//! A spill file has no name and no rights for others from the moment that it is made, so the system removes it however
//! the process ends.

mod shelf;

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use aggrow_column::Column;
use aggrow_value::{Code, Error, Result, error};
pub use shelf::{Shelf, Shelved};

use crate::Resources;

/// A file that all threads append to. It is made when first needed, and lasts while anything in it is referred to.
pub struct Spill {
    resources: Arc<Resources>,
    file: OnceLock<io::Result<File>>,
    len: AtomicU64,
}

/// Some columns in a spill file.
#[derive(Clone)]
pub struct Stored {
    spill: Arc<Spill>,
    offset: u64,
    pub bytes: usize,
}

impl Spill {
    pub fn new(resources: &Arc<Resources>) -> Arc<Spill> {
        Arc::new(Spill { resources: resources.clone(), file: OnceLock::new(), len: AtomicU64::new(0) })
    }

    fn file(&self) -> Result<&File> {
        let file = self.file.get_or_init(|| tempfile::tempfile_in(self.resources.temp_dir()));
        file.as_ref().map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: &io::Error) -> Error {
        error!(Code::FILE_STREAM_FAILED, "a temporary file in {}: {cause}", self.resources.temp_dir().display())
    }

    pub fn write(self: &Arc<Self>, columns: &[Column]) -> Result<Stored> {
        self.resources.check()?;
        let mut bytes = Vec::new();
        columns.iter().for_each(|column| column.freeze(&mut bytes));
        let offset = self.len.fetch_add(bytes.len() as u64, Relaxed);
        write_at(self.file()?, &bytes, offset).map_err(|cause| self.failure(&cause))?;
        self.resources.spilled.fetch_add(bytes.len() as u64, Relaxed);
        Ok(Stored { spill: self.clone(), offset, bytes: bytes.len() })
    }
}

impl Stored {
    pub fn read(&self) -> Result<Vec<Column>> {
        self.spill.resources.check()?;
        let (mut bytes, mut columns) = (vec![0; self.bytes], Vec::new());
        read_at(self.spill.file()?, &mut bytes, self.offset).map_err(|cause| self.spill.failure(&cause))?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            columns
                .push(Column::thaw(&mut rest).ok_or_else(|| self.spill.failure(&io::ErrorKind::InvalidData.into()))?);
        }
        Ok(columns)
    }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
    if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if read == bytes.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
