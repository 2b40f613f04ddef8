//! Documents that wait until their schema is known. Parquet, Arrow, CSV and tables name their columns first, and the
//! last document may still add one.
//!
//! Batches wait as columns, and in three places, so that memory is bounded and a small result needs no file:
//!
//! 1. The first are held as record batches, which share the buffers that the query made.
//! 2. Later ones are encoded as for a spill, into a buffer.
//! 3. Once that is full, it and all that follow go to a temporary file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, EncodedBatch, Threshold};
use arrow::array::RecordBatch;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::Encoded;
use crate::Reading;
use crate::input::file::Blob;
use crate::profile::Profile;
use crate::stored::{Layout, shred};

/// A block is closed at any of these sizes, the first being that of its BSON.
const BLOCK_BYTES: usize = 2 << 20;
const BLOCK_ROWS: usize = 8192;
const BLOCK_BATCHES: usize = 512;
/// A batch with this many rows is a block by itself, since joining it to others would copy its values.
const LONE_ROWS: usize = 2048;
/// Encoded batches stay in memory until they take this much.
const BUFFERED_BYTES: Threshold = Threshold::new(8 << 20, 4 << 10);
/// The most tasks under way at once, which bounds the memory on a machine with many cores.
const MAX_TASKS: usize = 8;

/// Successive batches that are read back as one, and become one record batch.
#[derive(Default)]
pub struct Block {
    places: Vec<Place>,
    batches: usize,
    pub bson_bytes: usize,
    pub rows: usize,
}

enum Place {
    Held(RecordBatch),
    /// One or more batches, at these bytes of the buffer or the file.
    Encoded(Range<u64>),
}

impl Block {
    fn is_full(&self) -> bool {
        self.bson_bytes >= BLOCK_BYTES
            || self.rows >= BLOCK_ROWS
            || self.batches >= BLOCK_BATCHES
            || (self.batches == 1 && self.rows >= LONE_ROWS)
    }

    fn push(&mut self, place: Place) {
        self.batches += 1;
        match (self.places.last_mut(), place) {
            (Some(Place::Encoded(last)), Place::Encoded(next)) => last.end = next.end,
            (_, place) => self.places.push(place),
        }
    }
}

pub struct Spool {
    /// What has not been written to the file.
    buffer: Vec<u8>,
    file: Option<File>,
    encoded_bytes: u64,
    blocks: Vec<Block>,
    profile: Profile,
    /// The profile of a result that these documents are a part of, so that all parts get the same columns.
    whole: Option<Profile>,
    reading: Arc<Reading>,
}

impl Spool {
    pub fn new(reading: &Arc<Reading>, whole: Option<Profile>) -> Spool {
        Spool {
            buffer: Vec::new(),
            file: None,
            encoded_bytes: 0,
            blocks: Vec::new(),
            profile: Profile::default(),
            whole,
            reading: reading.clone(),
        }
    }

    pub fn push(&mut self, batch: Encoded) -> io::Result<()> {
        if batch.rows == 0 {
            return Ok(());
        }
        self.profile.merge(batch.profile);
        let place = match batch.held {
            Some(held) => Place::Held(held),
            None => Place::Encoded(self.append(&batch.bytes)?),
        };
        if batch.rows >= LONE_ROWS || self.blocks.last().is_none_or(Block::is_full) {
            self.blocks.push(Block::default());
        }
        let block = self.blocks.last_mut().expect("one is open");
        block.push(place);
        block.bson_bytes += batch.bson_bytes;
        block.rows += batch.rows;
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let start = self.encoded_bytes;
        self.encoded_bytes += bytes.len() as u64;
        if self.encoded_bytes < BUFFERED_BYTES.get() as u64 {
            self.buffer.extend_from_slice(bytes);
        } else {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(self.reading.temporary_file()?),
            };
            file.write_all(&std::mem::take(&mut self.buffer))
                .and_then(|()| file.write_all(bytes))
                .map_err(|cause| self.reading.in_temporary_file(cause))?;
        }
        Ok(start..self.encoded_bytes)
    }

    pub fn finish(self, pool: &Arc<ThreadPool>) -> Spooled {
        let blob = match self.file {
            Some(file) => Blob::new(file, self.encoded_bytes, Arc::default()),
            None => Blob::of(self.buffer.into()),
        };
        Spooled {
            blob,
            blocks: self.blocks,
            profile: self.whole.unwrap_or(self.profile),
            pool: pool.clone(),
            reading: self.reading,
        }
    }
}

pub struct Spooled {
    blob: Blob,
    /// None is empty.
    pub blocks: Vec<Block>,
    pub profile: Profile,
    pool: Arc<ThreadPool>,
    pub reading: Arc<Reading>,
}

impl Spooled {
    /// A block's documents.
    pub fn read(&self, block: &Block) -> io::Result<Column> {
        let mut batches = Vec::with_capacity(block.batches);
        for place in &block.places {
            match place {
                Place::Held(held) => {
                    let batch = Batch::from_record_batch(held).expect("it was made from a batch");
                    batches.push(batch.documents);
                }
                Place::Encoded(range) => {
                    let decoded = self.decode(range);
                    batches.extend(decoded.map_err(|cause| self.reading.in_temporary_file(cause))?);
                }
            }
        }
        Ok(Column::concat(&batches))
    }

    /// A block's documents in the columns of a layout.
    pub fn shred(&self, block: &Block, layout: &Layout) -> io::Result<RecordBatch> {
        shred(layout, &self.read(block)?).map_err(io::Error::other)
    }

    fn decode(&self, range: &Range<u64>) -> io::Result<Vec<Column>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.blob.reader(range.start).read_exact(&mut bytes)?;
        EncodedBatch::decode(&bytes).ok_or_else(|| io::Error::other("it is damaged"))
    }

    /// How many tasks are done at a time.
    pub fn tasks_at_once(&self) -> usize {
        (2 * self.pool.current_num_threads()).min(MAX_TASKS)
    }

    /// Does the tasks in parallel, a few at a time, and hands their results to `take` in order.
    pub fn in_order<T: Sync, R: Send>(
        &self,
        tasks: &[T],
        work: impl Fn(&T) -> io::Result<R> + Sync,
        mut take: impl FnMut(R) -> io::Result<()>,
    ) -> io::Result<()> {
        for some in tasks.chunks(self.tasks_at_once()) {
            let results: Vec<_> = self
                .pool
                .install(|| some.par_iter().with_max_len(1).map(&work).collect());
            results.into_iter().try_for_each(|result| take(result?))?;
        }
        Ok(())
    }
}
