//! Cuts a stream of documents into chunks that threads can parse independently.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::Range;

use aggrow_column::{MemoryConsumer, Reservation};
use aggrow_value::{Code, error};

use crate::input::file::{Stream, require_window};

/// A chunk is followed by this many zeros, so that a parser can load a whole vector at any byte of it.
pub const PADDING: usize = 64;

/// If no document ends in this many bytes, the input is refused. A BSON document of 16 MB takes less as any text.
const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// A document is held about this many times while it is parsed: in a buffer that has doubled, and in a column.
const DOCUMENT_COPIES: usize = 3;

/// A larger buffer is freed once its chunk has been parsed.
const MAX_SPARE_BYTES: usize = 1 << 20;

thread_local! {
    /// The buffer of this thread's last chunk. Reuse spares zeroing it, and it is likely still in the cache. It belongs to
    /// the thread, so that a scan which waits holds none.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Fails if no document has ended in that many bytes from an offset on, and they are too many.
pub fn check_length(bytes: usize, offset: u64, memory: Option<&MemoryConsumer>) -> io::Result<()> {
    let what = format!("the document or line at byte {offset}");
    if bytes >= MAX_DOCUMENT_BYTES {
        let limit = MAX_DOCUMENT_BYTES >> 20;
        let error = error!(Code::OVERFLOW, "{what} is longer than {limit} MiB");
        return Err(io::Error::other(error));
    }
    let require = |memory: &MemoryConsumer| {
        memory.require_copies(DOCUMENT_COPIES, bytes + 1, "a scan", &what)
    };
    memory.map_or(Ok(()), require).map_err(io::Error::other)
}

/// The bytes of a chunk, which count against the memory limit for as long as they are held.
pub struct Buffer {
    pub bytes: Vec<u8>,
    reservation: Option<Reservation>,
}

impl Buffer {
    pub fn new(memory: Option<&MemoryConsumer>) -> Buffer {
        Buffer {
            bytes: SPARE.take(),
            reservation: memory.map(MemoryConsumer::reserve),
        }
    }

    /// Makes room for that many bytes and the padding. Of its content, the first `kept` bytes stay.
    pub fn grow(&mut self, len: usize, kept: usize) {
        if self.bytes.len() < len + PADDING {
            // Fresh zeroed memory costs nothing until it is touched, which keeps a small input quick.
            let old = std::mem::replace(&mut self.bytes, vec![0; len + PADDING]);
            self.bytes[..kept].copy_from_slice(&old[..kept]);
        }
        if let Some(reservation) = &mut self.reservation {
            reservation.set(self.bytes.len());
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.bytes.len() <= MAX_SPARE_BYTES {
            let own = std::mem::take(&mut self.bytes);
            // A thread that is ending has no spare buffer.
            _ = SPARE.try_with(|spare| {
                spare.set(std::cmp::max_by_key(spare.take(), own, Vec::len));
            });
        }
    }
}

pub struct Chunk {
    buffer: Buffer,
    /// Where in the buffer it starts.
    start: usize,
    pub len: usize,
    /// Where in the input it starts.
    pub offset: u64,
    /// Whether it runs to the end of the input. Any other ends just after a document.
    pub is_last: bool,
}

impl Chunk {
    /// A copy of a whole input.
    pub fn of(bytes: &[u8]) -> Chunk {
        let buffer = Buffer {
            bytes: [bytes, &[0; PADDING]].concat(),
            reservation: None,
        };
        Chunk::within(buffer, 0..bytes.len(), 0, true)
    }

    /// Some bytes of a buffer that has room for the padding after them.
    pub fn within(mut buffer: Buffer, bytes: Range<usize>, offset: u64, is_last: bool) -> Chunk {
        buffer.bytes[bytes.end..bytes.end + PADDING].fill(0);
        Chunk {
            buffer,
            start: bytes.start,
            len: bytes.len(),
            offset,
            is_last,
        }
    }

    /// Its bytes and the padding.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        &self.buffer.bytes[self.start..self.start + self.len + PADDING]
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer.bytes[self.start..self.start + self.len]
    }
}

pub struct Chunker {
    input: Box<dyn Read + Send>,
    size: usize,
    offset: u64,
    /// What was read past the end of the last chunk.
    carry: Vec<u8>,
    is_done: bool,
    memory: Option<MemoryConsumer>,
    /// For the carry, and for `input_bytes`, which the input holds.
    reservation: Option<Reservation>,
    input_bytes: usize,
}

impl Chunker {
    pub fn new(
        input: Stream,
        offset: u64,
        size: usize,
        memory: Option<&MemoryConsumer>,
    ) -> Chunker {
        Chunker {
            input: input.reader,
            input_bytes: input.held_bytes,
            size,
            offset,
            carry: Vec::new(),
            is_done: false,
            memory: memory.cloned(),
            reservation: memory.map(MemoryConsumer::reserve),
        }
    }

    /// The next chunk. `boundary` finds the end of a whole document in some bytes, as late as it can.
    pub fn next(
        &mut self,
        mut boundary: impl FnMut(&[u8]) -> Option<usize>,
    ) -> io::Result<Option<Chunk>> {
        if std::mem::replace(&mut self.is_done, true) {
            return Ok(None);
        }
        if let Some(memory) = &self.memory {
            require_window(self.input_bytes, memory).map_err(io::Error::other)?;
        }
        let mut buffer = Buffer::new(self.memory.as_ref());
        let mut filled = self.carry.len();
        let mut wanted = self.size.max(2 * filled);
        buffer.grow(wanted, 0);
        buffer.bytes[..filled].copy_from_slice(&std::mem::take(&mut self.carry));
        let (len, is_last) = loop {
            filled += self.fill(&mut buffer.bytes[filled..wanted])?;
            if filled < wanted {
                break (filled, true);
            }
            if let Some(len) = boundary(&buffer.bytes[..filled]) {
                break (len, false);
            }
            check_length(filled, self.offset, self.memory.as_ref())?;
            wanted *= 2;
            buffer.grow(wanted, filled);
        };
        self.carry = buffer.bytes[len..filled].to_vec();
        if let Some(reservation) = &mut self.reservation {
            reservation.set(self.input_bytes + self.carry.len());
        }
        let offset = self.offset;
        self.offset += len as u64;
        self.is_done = is_last;
        Ok(Some(Chunk::within(buffer, 0..len, offset, is_last)))
    }

    fn fill(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.input.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(filled)
    }
}
