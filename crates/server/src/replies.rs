//! A reply waits until its client reads it, which may be never. So the replies that wait count against the memory
//! limit, and those that do not fit wait in temporary files.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Mutex;

use aggrow_engine::{Reservation, SharedLimit};

use crate::lock;

/// Replies together take at most one part in this many of the memory.
const MEMORY_FRACTION: usize = 8;

/// A reply up to this size always stays in memory. The socket's own buffer usually takes it at once.
const SMALL_BYTES: usize = 32 << 10;

pub struct Replies {
    limit: SharedLimit,
    held: Mutex<Reservation>,
}

/// A whole message.
pub struct Reply<'a> {
    replies: &'a Replies,
    content: Content,
}

enum Content {
    Memory(Vec<u8>),
    Disk(File),
}

impl Replies {
    pub fn new(limit: &SharedLimit) -> Replies {
        Replies {
            limit: limit.clone(),
            held: Mutex::new(limit.reserve()),
        }
    }

    fn try_reserve(&self, bytes: usize) -> bool {
        let mut held = lock(&self.held);
        let total = held.bytes() + bytes;
        let fits = bytes <= SMALL_BYTES || total <= self.limit.bytes() / MEMORY_FRACTION;
        if fits {
            held.set(total);
        }
        fits
    }

    pub fn hold(&self, message: Vec<u8>) -> io::Result<Reply<'_>> {
        let content = if self.try_reserve(message.len()) {
            Content::Memory(message)
        } else {
            let mut file = self.limit.temp_file()?;
            file.write_all(&message)?;
            file.rewind()?;
            Content::Disk(file)
        };
        Ok(Reply {
            replies: self,
            content,
        })
    }
}

impl Reply<'_> {
    pub fn send(mut self, client: &mut impl Write) -> io::Result<()> {
        match &mut self.content {
            Content::Memory(message) => client.write_all(message)?,
            Content::Disk(file) => {
                io::copy(&mut io::BufReader::with_capacity(SMALL_BYTES, file), client)?;
            }
        }
        client.flush()
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        if let Content::Memory(message) = &self.content {
            let mut held = lock(&self.replies.held);
            let rest = held.bytes() - message.len();
            held.set(rest);
        }
    }
}
