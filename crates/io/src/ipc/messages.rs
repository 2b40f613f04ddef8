//! The framing of Arrow IPC. A stream is a sequence of messages; a file has the same, and a footer that lists them.
//!
//! ```text
//! message   FF FF FF FF | length of the header | header, a flatbuffer that has the body's length | body
//! file      ARROW1 | messages | footer, a flatbuffer | length of the footer | ARROW1
//! ```

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::MemoryPool;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::{self, Block};
use flate2::{Crc, CrcReader};

use super::{CHECKSUMS_KEY, schema};
use crate::Reading;
use crate::budget::{fits, saturated};
use crate::input::file::Blob;

const CONTINUATION: [u8; 4] = [0xFF; 4];
/// In the place of a length.
const END: [u8; 4] = [0; 4];
/// The footer's length and the magic.
const TRAILER_BYTES: u64 = 10;
/// A length may be damaged, so no more than this is reserved before the bytes have come.
const MOST_RESERVED: u64 = 256 << 20;
/// A header is trusted to be as long as it claims once this much of it has come.
const TRUSTED_HEADER_BYTES: u64 = 16 << 20;

pub fn invalid(cause: impl ToString) -> ArrowError {
    ArrowError::IpcError(cause.to_string())
}

fn read_bytes(from: &mut dyn Read, len: u64) -> Result<Vec<u8>, ArrowError> {
    let mut bytes = Vec::with_capacity(len.min(MOST_RESERVED) as usize);
    from.take(len).read_to_end(&mut bytes)?;
    if (bytes.len() as u64) < len {
        return Err(invalid("it ends within a message"));
    }
    Ok(bytes)
}

/// In one read, which for an object in S3 is one request.
pub fn read_range(blob: &Blob, start: u64, len: u64) -> Result<Buffer, ArrowError> {
    if start.saturating_add(len) > blob.len() {
        return Err(invalid("its footer points past its end"));
    }
    let mut bytes = MutableBuffer::from_len_zeroed(len as usize);
    blob.reader(start).read_exact(&mut bytes)?;
    Ok(bytes.into())
}

pub struct Message {
    header: Buffer,
    pub body: Body,
}

pub enum Body {
    Held(Buffer),
    /// It is too large to be held, and lies in that range of a file.
    Stored(Blob, Range<u64>),
}

impl Body {
    /// Where it can be read at any offset.
    pub fn located(&self) -> (Blob, Range<u64>) {
        match self {
            Body::Held(bytes) => (Blob::of(bytes.clone().into()), 0..bytes.len() as u64),
            Body::Stored(blob, range) => (blob.clone(), range.clone()),
        }
    }

    pub fn len(&self) -> u64 {
        match self {
            Body::Held(bytes) => bytes.len() as u64,
            Body::Stored(_, range) => range.end - range.start,
        }
    }

    pub fn load(&self) -> Result<Buffer, ArrowError> {
        match self {
            Body::Held(bytes) => Ok(bytes.clone()),
            Body::Stored(blob, range) => read_range(blob, range.start, self.len()),
        }
    }
}

impl Message {
    pub fn header(&self) -> Result<ipc::Message<'_>, ArrowError> {
        ipc::root_as_message(&self.header).map_err(invalid)
    }

    /// A stream's next message, or `None` at the end of the bytes. It passes over the mark that ends a stream, since
    /// `cat` may have put another stream there.
    pub fn read(
        from: &mut dyn Read,
        memory: &MemoryPool,
        reading: &Reading,
    ) -> Result<Option<Message>, ArrowError> {
        let mut word = Vec::new();
        let mut is_begun = false;
        let length = loop {
            word.clear();
            from.take(4).read_to_end(&mut word)?;
            match <[u8; 4]>::try_from(&word[..]) {
                Ok(mark @ (CONTINUATION | END)) => is_begun = mark == CONTINUATION,
                Ok(length) => break u32::from_le_bytes(length),
                Err(_) if word.is_empty() && !is_begun => return Ok(None),
                Err(_) => return Err(invalid("it ends within a message")),
            }
        };
        let length = u64::from(length);
        let mut header = read_bytes(from, length.min(TRUSTED_HEADER_BYTES))?;
        let allowed = memory.require(
            saturated(length),
            "a scan",
            "the header of an Arrow message",
        );
        allowed.map_err(io::Error::other)?;
        header.extend(read_bytes(from, length - header.len() as u64)?);
        let body_length = ipc::root_as_message(&header).map_err(invalid)?.bodyLength() as u64;
        let body = if fits(memory, body_length) {
            Body::Held(Buffer::from_vec(read_bytes(from, body_length)?))
        } else {
            let mut file = reading.temporary_file()?;
            if io::copy(&mut from.take(body_length), &mut file)? < body_length {
                return Err(invalid("it ends within a message"));
            }
            Body::Stored(Blob::new(file, body_length, Arc::default()), 0..body_length)
        };
        Ok(Some(Message {
            header: Buffer::from_vec(header),
            body,
        }))
    }
}

/// Where a file has a message, and its checksum if aggrow wrote it.
pub struct Entry {
    block: Block,
    checksum: Option<u32>,
}

impl Entry {
    pub fn read(&self, blob: &Blob, memory: &MemoryPool) -> Result<Message, ArrowError> {
        let start = self.block.offset() as u64;
        let body_start = self.block.metaDataLength() as usize;
        let length = (body_start as u64).saturating_add(self.block.bodyLength() as u64);
        let check = |checksum: &Crc| match self.checksum {
            Some(expected) if checksum.sum() != expected => {
                Err(invalid("its checksum does not match its content"))
            }
            _ => Ok(()),
        };
        if !fits(memory, length) {
            let message = self.without_body(blob)?;
            if self.checksum.is_some() {
                let mut summed = CrcReader::new(blob.uncounted().reader(start).take(length));
                io::copy(&mut summed, &mut io::sink())?;
                check(summed.crc())?;
            }
            return Ok(message);
        }
        let bytes = read_range(blob, start, length)?;
        if self.checksum.is_some() {
            let mut checksum = Crc::new();
            checksum.update(&bytes);
            check(&checksum)?;
        }
        Ok(Message {
            header: self.header(&bytes)?,
            body: Body::Held(bytes.slice(body_start)),
        })
    }

    /// The message with its body left in the file, and its checksum not verified.
    pub fn without_body(&self, blob: &Blob) -> Result<Message, ArrowError> {
        let start = self.block.offset() as u64;
        let bytes = read_range(blob, start, self.block.metaDataLength() as u64)?;
        let body_start = start + bytes.len() as u64;
        let end = body_start.saturating_add(self.block.bodyLength() as u64);
        if end > blob.len() {
            return Err(invalid("its footer points past its end"));
        }
        Ok(Message {
            header: self.header(&bytes)?,
            body: Body::Stored(blob.clone(), body_start..end),
        })
    }

    fn header(&self, bytes: &Buffer) -> Result<Buffer, ArrowError> {
        // Before Arrow 0.15, a message started with its length.
        let header_start = if bytes.starts_with(&CONTINUATION) {
            8
        } else {
            4
        };
        if (self.block.metaDataLength() as usize) < header_start {
            return Err(invalid("its footer lists a message that is not there"));
        }
        Ok(bytes.slice(header_start))
    }
}

pub struct Footer {
    pub schema: Schema,
    /// The dictionaries, and then the record batches.
    pub entries: Vec<Entry>,
}

impl Footer {
    pub fn read(blob: &Blob) -> Result<Footer, ArrowError> {
        let before = |end: u64, len: u64| {
            end.checked_sub(len)
                .ok_or_else(|| invalid("it has no footer"))
        };
        let end = before(blob.len(), TRAILER_BYTES)?;
        let mut trailer = [0; TRAILER_BYTES as usize];
        blob.reader(end).read_exact(&mut trailer)?;
        let length = ipc::reader::read_footer_length(trailer)? as u64;
        let bytes = read_range(blob, before(end, length)?, length)?;
        let footer = ipc::root_as_footer(&bytes).map_err(invalid)?;

        let mut pairs = footer.custom_metadata().into_iter().flatten();
        let listed = pairs
            .find(|pair| pair.key() == Some(CHECKSUMS_KEY))
            .and_then(|pair| pair.value());
        let checksums: Vec<u32> = listed
            .map_or(Ok(Vec::new()), serde_json::from_str)
            .map_err(invalid)?;
        let batches = footer
            .recordBatches()
            .ok_or_else(|| invalid("its footer lists no record batches"))?;
        if listed.is_some() && checksums.len() != batches.len() {
            return Err(invalid("its checksums do not match its record batches"));
        }

        let dictionaries = footer.dictionaries().into_iter().flatten();
        let dictionaries = dictionaries.map(|&block| Entry {
            block,
            checksum: None,
        });
        let batches = batches.iter().enumerate().map(|(index, &block)| Entry {
            block,
            checksum: checksums.get(index).copied(),
        });
        Ok(Footer {
            schema: native_schema(footer.schema())?,
            entries: dictionaries.chain(batches).collect(),
        })
    }
}

/// A schema whose data is in this machine's byte order.
pub fn native_schema(encoded: Option<ipc::Schema<'_>>) -> Result<Schema, ArrowError> {
    let encoded = encoded.ok_or_else(|| invalid("it has no schema"))?;
    if !encoded.endianness().equals_to_target_endianness() {
        return Err(invalid("its byte order is not this machine's"));
    }
    schema::decode(encoded)
}
