//! A temporary file that is written once and then read at any offset, as a table on disk needs. Like a spill file, it has
//! no name.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use aggrow_value::{Code, Error, Result, error};

use crate::runtime::context::TaskContext;
use crate::spill::read_at;

const BUFFER_BYTES: usize = 64 << 10;

pub struct ByteFile {
    file: BufWriter<File>,
    len: u64,
    context: TaskContext,
}

fn failure(cause: io::Error, context: &TaskContext) -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "a temporary file in {}: {cause}",
        context.resources.temp_dir().display()
    )
}

impl ByteFile {
    pub fn new(context: &TaskContext) -> Result<ByteFile> {
        let file = context.resources.temp_file();
        let file = file.map_err(|cause| failure(cause, context))?;
        Ok(ByteFile {
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            len: 0,
            context: context.clone(),
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        let outcome = self.file.write_all(bytes);
        outcome.map_err(|cause| failure(cause, &self.context))
    }

    /// Ends the writing. It can be read from now on.
    pub fn close(&mut self) -> Result<()> {
        self.context.metrics.count_spilled(self.len as usize);
        let outcome = self.file.flush();
        outcome.map_err(|cause| failure(cause, &self.context))
    }

    pub fn read(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.context.resources.check()?;
        read_at(self.file.get_ref(), bytes, offset).map_err(|cause| failure(cause, &self.context))
    }
}
