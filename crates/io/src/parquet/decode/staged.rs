//! A batch needs a page and a dictionary of every leaf, and with thousands of leaves, or with huge pages, those do not
//! fit in memory together. Then each leaf in turn is decoded to a temporary file, in a piece for each batch, and the
//! batches are read from there. Every page is still decompressed only once.
//!
//! ```text
//! file    leaf a: piece 0, piece 1, ... | leaf b: piece 0, piece 1, ...
//! piece   its last row + 1 | entries | three lengths | definition levels | repetition levels | the values, encoded
//! ```

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Column, EncodedBatch, ScanRequest};
use aggrow_value::Result;

use super::leaf::Levels;
use crate::Reading;
use crate::input::file::{Blob, BlobReader, io_error};
use crate::parquet::pace::Pace;

const HEADER_WORDS: usize = 5;
const WORD: usize = size_of::<usize>();

/// The temporary file of one row group.
pub struct Stage {
    file: File,
    blob: Blob,
    reading: Arc<Reading>,
}

/// What is to be staged: a row group's batches, from one of them on.
pub struct Staging<'a> {
    pub stage: &'a Stage,
    pub pace: &'a Pace,
    pub first_row: usize,
    pub request: &'a ScanRequest,
}

/// The pieces of one leaf.
pub struct Pieces {
    reader: BlobReader,
    reading: Arc<Reading>,
}

impl Stage {
    pub fn new(reading: &Arc<Reading>) -> io::Result<Stage> {
        let file = reading.temporary_file()?;
        Ok(Stage {
            // The file grows, and only what has been written is asked for.
            blob: Blob::new(file.try_clone()?, u64::MAX, Arc::default()),
            file,
            reading: reading.clone(),
        })
    }
}

impl Staging<'_> {
    /// Writes what `read` gives for each batch.
    pub fn pieces(
        &self,
        mut read: impl FnMut(Range<usize>) -> Result<(Levels, Column)>,
    ) -> Result<Pieces> {
        let Stage {
            file,
            blob,
            reading,
        } = self.stage;
        let failed = |cause| io_error(&reading.in_temporary_file(cause));
        let mut out = BufWriter::new(file);
        let start = out.seek(SeekFrom::End(0)).map_err(failed)?;
        for rows in self.pace.batches_from(self.first_row) {
            (self.request.check)()?;
            let (levels, values) = read(rows.clone())?;
            let encoded = EncodedBatch::new(&[values]).bytes;
            let parts = [&levels.definitions, &levels.repetitions, &encoded];
            let header = [rows.end, levels.len]
                .into_iter()
                .chain(parts.map(Vec::len));
            for word in header {
                out.write_all(&word.to_ne_bytes()).map_err(failed)?;
            }
            for part in parts {
                out.write_all(part).map_err(failed)?;
            }
        }
        out.flush().map_err(failed)?;
        Ok(Pieces {
            reader: blob.reader(start),
            reading: reading.clone(),
        })
    }
}

impl Pieces {
    /// The piece of a batch, which lies after all that have been read.
    pub fn read(&mut self, batch: &Range<usize>) -> Result<(Levels, Column)> {
        self.find(batch.end)
            .map_err(|cause| io_error(&self.reading.in_temporary_file(cause)))
    }

    fn find(&mut self, wanted_end: usize) -> io::Result<(Levels, Column)> {
        loop {
            let mut header = [[0; WORD]; HEADER_WORDS];
            self.reader.read_exact(header.as_flattened_mut())?;
            let [end, len, definitions, repetitions, values] = header.map(usize::from_ne_bytes);
            let size = definitions + repetitions + values;
            if end < wanted_end {
                self.reader.seek_relative(size as i64)?;
                continue;
            }
            let mut bytes = vec![0; size];
            self.reader.read_exact(&mut bytes)?;
            let (definitions, rest) = bytes.split_at(definitions);
            let (repetitions, values) = rest.split_at(repetitions);
            let values = EncodedBatch::decode(values).and_then(|mut columns| columns.pop());
            let levels = Levels {
                len,
                definitions: definitions.to_vec(),
                repetitions: repetitions.to_vec(),
            };
            return Ok((levels, values.ok_or(io::ErrorKind::InvalidData)?));
        }
    }
}
