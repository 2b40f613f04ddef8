//! Columns that wait on disk.
//!
//! A spill file has no name and no rights for others from the moment that it is made, so the system removes it however
//! the process ends.

mod shelf;

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use aggrow_column::{Column, EncodedBatch};
use aggrow_value::{Code, Error, Result, error};
pub use shelf::{Shelved, SpillableBuffer};

use crate::Resources;

/// The system lets one thread at a time write to a file, so up to this many that would wait get one each.
const FILES: usize = 4;

/// Files that all threads append to. Each is made when first needed, and all last while anything in them is referred to.
pub struct Spill {
    resources: Arc<Resources>,
    files: [OnceLock<io::Result<File>>; FILES],
    /// Each is locked while its file is written.
    lengths: [Mutex<u64>; FILES],
}

/// Some columns in a spill file.
#[derive(Clone)]
pub struct Stored {
    spill: Arc<Spill>,
    file: usize,
    offset: u64,
    len: usize,
    /// The memory that they take once they are read.
    pub bytes: usize,
}

impl Spill {
    pub fn new(resources: &Arc<Resources>) -> Arc<Spill> {
        Arc::new(Spill {
            resources: resources.clone(),
            files: Default::default(),
            lengths: Default::default(),
        })
    }

    fn file(&self, number: usize) -> Result<&File> {
        let file =
            self.files[number].get_or_init(|| tempfile::tempfile_in(self.resources.temp_dir()));
        file.as_ref().map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: &io::Error) -> Error {
        error!(
            Code::FILE_STREAM_FAILED,
            "a temporary file in {}: {cause}",
            self.resources.temp_dir().display()
        )
    }

    pub fn write(self: &Arc<Self>, columns: &[Column]) -> Result<Stored> {
        self.resources.check()?;
        let EncodedBatch {
            bytes,
            decoded_bytes: thawed_bytes,
        } = EncodedBatch::new(columns);
        let idle = (0..FILES).find_map(|file| Some((file, self.lengths[file].try_lock().ok()?)));
        let (file, mut len) = idle.unwrap_or_else(|| {
            let file = rayon::current_thread_index().unwrap_or(0) % FILES;
            (
                file,
                self.lengths[file]
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner),
            )
        });
        let offset = *len;
        write_at(self.file(file)?, &bytes, offset).map_err(|cause| self.failure(&cause))?;
        *len += bytes.len() as u64;
        self.resources
            .spilled
            .fetch_add(bytes.len() as u64, Relaxed);
        Ok(Stored {
            spill: self.clone(),
            file,
            offset,
            len: bytes.len(),
            bytes: thawed_bytes,
        })
    }
}

impl Stored {
    pub fn read(&self) -> Result<Vec<Column>> {
        self.spill.resources.check()?;
        let mut bytes = vec![0; self.len];
        read_at(self.spill.file(self.file)?, &mut bytes, self.offset)
            .map_err(|cause| self.spill.failure(&cause))?;
        EncodedBatch::decode(&bytes)
            .ok_or_else(|| self.spill.failure(&io::ErrorKind::InvalidData.into()))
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
    if written == bytes.len() {
        Ok(())
    } else {
        Err(io::ErrorKind::WriteZero.into())
    }
}

#[cfg(windows)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if read == bytes.len() {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
