//! Cuts a file into chunks without a thread that reads for the others.
//!
//! Each thread reads a block of the file. It then learns from the block before where its first document starts, and
//! finds where its last whole one ends. Only that last step is done in turn.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use aggrow_column::MemoryConsumer;

use crate::chunking::chunks::{Buffer, Chunk, check_length};
use crate::input::file::Blob;

/// A block is read with this fraction of the one before it, which usually holds the start of its first document.
const LOOKBACK: u64 = 128;

/// Finds the end of a whole document in bytes that start between documents, as late as it can.
type Boundary = dyn Fn(&[u8]) -> Option<usize> + Send + Sync;

struct File {
    blob: Blob,
    wanted: Range<u64>,
    block_size: u64,
    boundary: Box<Boundary>,
    memory: MemoryConsumer,
}

pub struct Block {
    file: Arc<File>,
    start: u64,
    previous: Mutex<Option<Arc<Block>>>,
    /// Where the next chunk starts. Whoever first needs that reads the block, so nobody waits for one that is not read.
    end: OnceLock<u64>,
    chunk: Mutex<Option<io::Result<Chunk>>>,
}

pub fn blocks(
    blob: Blob,
    wanted: Range<u64>,
    size: usize,
    boundary: Box<Boundary>,
    memory: MemoryConsumer,
) -> impl Iterator<Item = Arc<Block>> + Send {
    let starts = wanted.start..wanted.end.max(1);
    let mut previous = None;
    let file = Arc::new(File {
        blob,
        wanted,
        block_size: size as u64,
        boundary,
        memory,
    });
    starts.step_by(size).map(move |start| {
        let block = Block {
            file: file.clone(),
            start,
            previous: previous.take().into(),
            end: OnceLock::new(),
            chunk: None.into(),
        };
        previous.insert(Arc::new(block)).clone()
    })
}

fn take<T>(place: &Mutex<Option<T>>) -> Option<T> {
    place.lock().unwrap_or_else(PoisonError::into_inner).take()
}

impl Block {
    /// `None` if an earlier chunk has all its bytes, or has failed.
    pub fn chunk(&self) -> Option<io::Result<Chunk>> {
        self.end();
        take(&self.chunk)
    }

    fn end(&self) -> u64 {
        *self.end.get_or_init(|| {
            let (end, chunk) = self.cut();
            *self.chunk.lock().unwrap_or_else(PoisonError::into_inner) = chunk;
            end
        })
    }

    fn cut(&self) -> (u64, Option<io::Result<Chunk>>) {
        let File {
            blob,
            wanted,
            block_size,
            boundary,
            memory,
        } = &*self.file;
        let mut from = self.start.saturating_sub(block_size / LOOKBACK);
        let mut to = wanted.end.min(self.start + block_size);
        // Within a long document the block before has read this one already.
        let is_passed = |previous: &Arc<Block>| previous.end.get().is_some_and(|&end| end >= to);
        let previous = take(&self.previous);
        if let Some(previous) = previous.as_ref().filter(|own| is_passed(own)) {
            return (previous.end(), None);
        }
        let mut buffer = Buffer::new(Some(memory));
        let mut outcome = read(blob, from, to, &mut buffer);
        let start = previous.map_or(wanted.start, |previous| previous.end());
        if start >= to && self.start > wanted.start {
            return (start, None);
        }
        loop {
            if start < from {
                from = start;
                outcome = read(blob, start, to, &mut buffer);
            }
            if let Err(cause) = outcome {
                return (u64::MAX, Some(Err(cause)));
            }
            let bytes = (start - from) as usize..(to - from) as usize;
            let is_last = to == blob.len();
            if let Some(len) = if to == wanted.end {
                Some(bytes.len())
            } else {
                boundary(&buffer.bytes[bytes.clone()])
            } {
                let chunk = Chunk::within(buffer, bytes.start..bytes.start + len, start, is_last);
                return (start + len as u64, Some(Ok(chunk)));
            }
            if let Err(cause) = check_length(bytes.len(), start, Some(memory)) {
                return (u64::MAX, Some(Err(cause)));
            }
            from = u64::MAX;
            to = wanted.end.min(to + (to - start).max(*block_size));
        }
    }
}

fn read(blob: &Blob, from: u64, to: u64, buffer: &mut Buffer) -> io::Result<()> {
    let len = (to - from) as usize;
    buffer.grow(len, 0);
    blob.reader(from).read_exact(&mut buffer.bytes[..len])
}
