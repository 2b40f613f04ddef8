//! Temporary files of encoded columns.
//!
//! A spill file has no name and no rights for others from the moment that it is made, so the system removes it however
//! the process ends.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use aggrow_column::{Column, EncodedBatch};
use aggrow_value::{Code, Error, Result, error};

use crate::runtime::context::TaskContext;

/// The system lets one thread at a time write to a file, so up to this many that would wait get one each.
const FILES: usize = 4;

/// Files that all threads append to. Each is made when first needed, and all last while any of their blocks does.
pub struct SpillFiles {
    context: TaskContext,
    files: [OnceLock<io::Result<File>>; FILES],
    /// Each is locked while its file is written.
    lengths: [Mutex<u64>; FILES],
}

/// Some columns in a spill file.
#[derive(Clone)]
pub struct SpilledBlock {
    files: Arc<SpillFiles>,
    file: usize,
    offset: u64,
    len: usize,
    /// The memory that they take once they are read.
    pub bytes: usize,
}

impl SpillFiles {
    pub fn new(context: &TaskContext) -> Arc<SpillFiles> {
        Arc::new(SpillFiles {
            context: context.clone(),
            files: Default::default(),
            lengths: Default::default(),
        })
    }

    fn file(&self, number: usize) -> Result<&File> {
        let create = || self.context.resources.temp_file();
        let file = self.files[number].get_or_init(create);
        file.as_ref().map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: &io::Error) -> Error {
        error!(
            Code::FILE_STREAM_FAILED,
            "a temporary file in {}: {cause}",
            self.context.resources.temp_dir().display()
        )
    }

    /// The number of a file, an idle one if there is any, and the lock on its length.
    fn lock_a_file(&self) -> (usize, MutexGuard<'_, u64>) {
        let idle = (0..FILES).find_map(|file| Some((file, self.lengths[file].try_lock().ok()?)));
        idle.unwrap_or_else(|| {
            let file = rayon::current_thread_index().unwrap_or(0) % FILES;
            let length = self.lengths[file].lock();
            (file, length.unwrap_or_else(PoisonError::into_inner))
        })
    }

    pub fn write(self: &Arc<Self>, columns: &[Column]) -> Result<SpilledBlock> {
        self.context.resources.check()?;
        let encoded = EncodedBatch::new(columns);
        let (file, mut length) = self.lock_a_file();
        let offset = *length;
        write_at(self.file(file)?, &encoded.bytes, offset).map_err(|cause| self.failure(&cause))?;
        *length += encoded.bytes.len() as u64;
        self.context.metrics.count_spilled(encoded.bytes.len());
        Ok(SpilledBlock {
            files: self.clone(),
            file,
            offset,
            len: encoded.bytes.len(),
            bytes: encoded.decoded_bytes + columns.iter().map(Column::fixed_bytes).sum::<usize>(),
        })
    }
}

impl SpilledBlock {
    pub fn read(&self) -> Result<Vec<Column>> {
        let files = &self.files;
        files.context.resources.check()?;
        let mut bytes = vec![0; self.len];
        read_at(files.file(self.file)?, &mut bytes, self.offset)
            .map_err(|cause| files.failure(&cause))?;
        EncodedBatch::decode(&bytes)
            .ok_or_else(|| files.failure(&io::ErrorKind::InvalidData.into()))
    }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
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
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, bytes, offset)?;
    if read == bytes.len() {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
