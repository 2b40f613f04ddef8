//! Cuts a stream of documents into chunks that threads can parse independently.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_value::{Code, error};

/// A chunk is followed by this many zeros, so that a parser can load a whole vector at any byte of it.
pub const PADDING: usize = 64;

/// If no document ends in this many bytes, the input is refused. A BSON document of 16 MB takes less as any text.
const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// Fails if no document has ended in that many bytes from an offset on, and they are too many.
pub fn check_length(bytes: usize, offset: u64) -> io::Result<()> {
    if bytes < MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    let limit = MAX_DOCUMENT_BYTES >> 20;
    Err(io::Error::other(error!(
        Code::OVERFLOW,
        "the document or line at byte {offset} is longer than {limit} MiB"
    )))
}

/// Buffers that parsed chunks have given back. Reuse spares zeroing them, and they are likely still in the cache.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Vec<u8>>>>);

impl Pool {
    pub fn take(&self) -> Vec<u8> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop()
            .unwrap_or_default()
    }

    pub fn give(&self, buffer: Vec<u8>) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(buffer);
    }
}

pub struct Chunk {
    buffer: Vec<u8>,
    /// Where in the buffer it starts.
    start: usize,
    pub len: usize,
    /// Where in the input it starts.
    pub offset: u64,
    /// Whether it runs to the end of the input. Any other ends just after a document.
    pub is_last: bool,
    pool: Pool,
}

impl Chunk {
    /// A copy of a whole input.
    pub fn of(bytes: &[u8]) -> Chunk {
        Chunk::within(
            [bytes, &[0; PADDING]].concat(),
            0..bytes.len(),
            0,
            true,
            &Pool::default(),
        )
    }

    /// Some bytes of a buffer that has room for the padding after them.
    pub fn within(
        mut buffer: Vec<u8>,
        bytes: Range<usize>,
        offset: u64,
        is_last: bool,
        pool: &Pool,
    ) -> Chunk {
        buffer[bytes.end..bytes.end + PADDING].fill(0);
        Chunk {
            buffer,
            start: bytes.start,
            len: bytes.len(),
            offset,
            is_last,
            pool: pool.clone(),
        }
    }

    /// Its bytes and the padding.
    #[inline]
    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.start..self.start + self.len + PADDING]
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..self.start + self.len]
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.pool.give(std::mem::take(&mut self.buffer));
    }
}

pub struct Chunker {
    input: Box<dyn Read + Send>,
    size: usize,
    offset: u64,
    /// What was read past the end of the last chunk.
    carry: Vec<u8>,
    is_done: bool,
    pool: Pool,
}

impl Chunker {
    pub fn new(input: Box<dyn Read + Send>, offset: u64, size: usize) -> Chunker {
        Chunker {
            input,
            size,
            offset,
            carry: Vec::new(),
            is_done: false,
            pool: Pool::default(),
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
        let mut buffer = self.pool.take();
        let mut filled = self.carry.len();
        let mut wanted = self.size.max(2 * filled);
        buffer.resize(buffer.len().max(filled), 0);
        buffer[..filled].copy_from_slice(&self.carry);
        let (len, is_last) = loop {
            if buffer.len() < wanted + PADDING {
                // Fresh zeroed memory costs nothing until it is touched, which keeps a small input quick.
                let old = std::mem::replace(&mut buffer, vec![0; wanted + PADDING]);
                buffer[..filled].copy_from_slice(&old[..filled]);
            }
            filled += self.fill(&mut buffer[filled..wanted])?;
            if filled < wanted {
                break (filled, true);
            }
            match boundary(&buffer[..filled]) {
                Some(len) => break (len, false),
                None => wanted = check_length(filled, self.offset).map(|()| 2 * wanted)?,
            }
        };
        self.carry.clear();
        self.carry.extend_from_slice(&buffer[len..filled]);
        self.offset += len as u64;
        self.is_done = is_last;
        Ok(Some(Chunk::within(
            buffer,
            0..len,
            self.offset - len as u64,
            is_last,
            &self.pool,
        )))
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
