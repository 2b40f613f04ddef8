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

use aggrow_column::{Batch, Column, EncodedBatch, MemoryConsumer, Reservation, Threshold};
use arrow::array::RecordBatch;
use rayon::ThreadPool;
use rayon::prelude::*;

use super::parts::Part;
use super::{Check, Encoded, Encoder};
use crate::Reading;
use crate::input::file::Blob;
use crate::profile::{Profile, Profiler};
use crate::stored::{Layout, shred};

/// A block is closed at any of these sizes, the first being that of its BSON.
const BLOCK_BYTES: usize = 2 << 20;
const BLOCK_ROWS: usize = 8192;
const BLOCK_BATCHES: usize = 512;
/// A batch with this many rows is a block by itself, since joining it to others would copy its values.
const LONE_ROWS: usize = 2048;
/// Encoded batches stay in memory until they take this much.
const BUFFERED_BYTES: Threshold = Threshold::new(8 << 20, 4 << 10);
/// Held batches, and the buffer, may each take one part in so many of the memory, and always that many bytes.
const KEPT_FRACTION: usize = 8;
const ALWAYS_KEPT_BYTES: usize = 1 << 20;
/// The most tasks under way at once, and the part of the memory that they may take between them.
const MAX_TASKS: usize = 8;
const TASKS_FRACTION: usize = 2;

/// Whether the memory limit lets that many bytes wait in memory.
pub fn may_keep(memory: &MemoryConsumer, bytes: usize) -> bool {
    bytes <= ALWAYS_KEPT_BYTES || (memory.allows(KEPT_FRACTION, bytes) && !memory.is_crowded())
}

/// Successive batches that are read back as one, and usually become one record batch.
#[derive(Default)]
pub struct Block {
    places: Vec<Place>,
    batches: usize,
    pub bson_bytes: usize,
    pub rows: usize,
    /// Those of all its arrays.
    pub items: usize,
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
    buffer_reservation: Reservation,
    file: Option<File>,
    encoded_bytes: u64,
    blocks: Vec<Block>,
    profiler: Profiler,
    /// The profile of a result that these documents are a part of, so that all parts get the same columns.
    whole: Option<Profile>,
    encoder: Encoder,
}

impl Spool {
    pub fn new(encoder: &Encoder, whole: Option<Profile>) -> Spool {
        Spool {
            buffer: Vec::new(),
            buffer_reservation: encoder.memory.reserve(),
            file: None,
            encoded_bytes: 0,
            blocks: Vec::new(),
            profiler: Profiler::new(&encoder.memory),
            whole,
            encoder: encoder.clone(),
        }
    }

    pub fn push(&mut self, encoded: Encoded) -> io::Result<()> {
        let Some(batch) = encoded.waiting else {
            return Ok(());
        };
        let items = self.profiler.add(batch.profile);
        let place = match batch.held {
            Some(held) => Place::Held(held),
            None => Place::Encoded(self.append(&encoded.bytes)?),
        };
        if batch.rows >= LONE_ROWS || self.blocks.last().is_none_or(Block::is_full) {
            self.blocks.push(Block::default());
        }
        let block = self.blocks.last_mut().expect("one is open");
        block.push(place);
        block.bson_bytes += batch.bson_bytes;
        block.rows += batch.rows;
        block.items += items;
        Ok(())
    }

    #[cfg(feature = "xlsx")]
    pub fn rows(&self) -> usize {
        self.blocks.iter().map(|block| block.rows).sum()
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let start = self.encoded_bytes;
        self.encoded_bytes += bytes.len() as u64;
        let Encoder {
            reading, memory, ..
        } = &self.encoder;
        let buffered = self.buffer.len() + bytes.len();
        if self.file.is_none() && buffered < BUFFERED_BYTES.get() && may_keep(memory, buffered) {
            self.buffer.extend_from_slice(bytes);
        } else {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(reading.temporary_file()?),
            };
            file.write_all(&std::mem::take(&mut self.buffer))
                .and_then(|()| file.write_all(bytes))
                .map_err(|cause| reading.in_temporary_file(cause))?;
        }
        self.buffer_reservation.set(self.buffer.len());
        Ok(start..self.encoded_bytes)
    }

    pub fn finish(self, pool: &Arc<ThreadPool>, check: Check) -> (Profile, Spooled) {
        let blob = match self.file {
            Some(file) => Blob::new(file, self.encoded_bytes, Arc::default()),
            None => Blob::of(self.buffer.into()),
        };
        let spooled = Spooled {
            blob,
            _blob_reservation: self.buffer_reservation,
            blocks: self.blocks,
            pool: pool.clone(),
            check,
            encoder: self.encoder,
        };
        (self.whole.unwrap_or(self.profiler.finish()), spooled)
    }
}

pub struct Spooled {
    blob: Blob,
    _blob_reservation: Reservation,
    /// None is empty.
    pub blocks: Vec<Block>,
    pool: Arc<ThreadPool>,
    check: Check,
    /// It has the reservation of the held batches.
    encoder: Encoder,
}

/// Some work on a spool's documents.
pub trait Task: Sync {
    /// About how much memory it takes, with its result.
    fn working_bytes(&self) -> usize;
}

impl Task for Part {
    fn working_bytes(&self) -> usize {
        self.working_bytes
    }
}

impl Spooled {
    pub fn memory(&self) -> &MemoryConsumer {
        &self.encoder.memory
    }

    pub fn reading(&self) -> &Reading {
        &self.encoder.reading
    }

    /// A part's documents, if it has any.
    pub fn read(&self, part: &Part) -> io::Result<Option<Column>> {
        (self.check)()?;
        let block = &self.blocks[part.block];
        let mut batches = Vec::with_capacity(block.batches);
        for place in &block.places {
            match place {
                Place::Held(held) => {
                    let batch = Batch::from_record_batch(held).expect("it was made from a batch");
                    batches.push(batch.documents);
                }
                Place::Encoded(range) => {
                    let decoded = self.decode(range);
                    batches
                        .extend(decoded.map_err(|cause| self.reading().in_temporary_file(cause))?);
                }
            }
        }
        Ok(part.select(Column::concat(&batches)))
    }

    /// The same in the columns of a layout.
    pub fn shred(&self, part: &Part, layout: &Layout) -> io::Result<Option<RecordBatch>> {
        let batch = self.read(part)?.map(|documents| shred(layout, &documents));
        batch.transpose().map_err(io::Error::other)
    }

    fn decode(&self, range: &Range<u64>) -> io::Result<Vec<Column>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.blob.reader(range.start).read_exact(&mut bytes)?;
        EncodedBatch::decode(&bytes).ok_or_else(|| io::Error::other("it is damaged"))
    }

    /// The first tasks, as many as are done at a time, with a reservation for them.
    pub fn next_tasks<'a, T: Task>(&self, tasks: &'a [T]) -> (&'a [T], Reservation) {
        let memory = self.memory();
        let most = (2 * self.pool.current_num_threads()).min(MAX_TASKS);
        let mut reservation = memory.reserve();
        let mut count = 0;
        for task in tasks.iter().take(most) {
            let bytes = reservation.bytes() + task.working_bytes();
            if count > 0 && (!memory.allows(TASKS_FRACTION, bytes) || memory.is_crowded()) {
                break;
            }
            reservation.set(bytes);
            count += 1;
        }
        (&tasks[..count], reservation)
    }

    /// Does the tasks in parallel, and gives their results in order.
    pub fn run<T: Task, R: Send>(
        &self,
        tasks: &[T],
        work: impl Fn(&T) -> io::Result<R> + Sync,
    ) -> io::Result<Vec<R>> {
        (self.check)()?;
        self.pool
            .install(|| tasks.par_iter().with_max_len(1).map(&work).collect())
    }

    /// The same a few at a time. Each result goes to `take`, while the next tasks run if there is memory for both.
    pub fn in_order<T: Task, R: Send>(
        &self,
        mut tasks: &[T],
        work: impl Fn(&T) -> io::Result<R> + Sync,
        mut take: impl FnMut(R) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut take_all = |results: Vec<R>| {
            results.into_iter().try_for_each(|result| {
                (self.check)()?;
                take(result)
            })
        };
        let mut waiting = None;
        while !tasks.is_empty() {
            let (some, reservation) = self.next_tasks(tasks);
            let mut results = Ok(Vec::new());
            self.pool.in_place_scope(|scope| {
                scope.spawn(|_| results = self.run(some, &work));
                let earlier = waiting.take();
                earlier.map_or(Ok(()), |(earlier, _reservation)| take_all(earlier))
            })?;
            tasks = &tasks[some.len()..];
            let memory = self.memory();
            if memory.allows(2 * TASKS_FRACTION, reservation.bytes()) && !memory.is_crowded() {
                waiting = Some((results?, reservation));
            } else {
                take_all(results?)?;
            }
        }
        waiting.map_or(Ok(()), |(last, _reservation)| take_all(last))
    }
}
