//! Messages as bytes. No input makes this panic, or allocate more than has arrived.
//!
//! ```text
//! header    length, id, id of the request that it answers, operation
//! OP_MSG    flags, sections (0 and a document | 1, length, name, documents), perhaps a CRC-32C
//! OP_QUERY  flags, "db.$cmd", skip, limit, a document; old clients' first message, answered by OP_REPLY
//! ```

use std::io::{self, Read};

use aggrow_value::{Type, bson};
use crc::{CRC_32_ISCSI, Crc};

use crate::MAX_DOCUMENT_BYTES;

pub const MAX_MESSAGE_BYTES: usize = 48_000_000;
/// A command may be a little larger than a document.
const MAX_COMMAND_BYTES: usize = MAX_DOCUMENT_BYTES + (16 << 10);
const HEADER_BYTES: usize = 16;

const OP_REPLY: u32 = 1;
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;

const HAS_CHECKSUM: u32 = 1;
const MORE_TO_COME: u32 = 2;
/// A receiver must understand each of these flags that is set.
const REQUIRED_FLAGS: u32 = 0xFFFF;

static CHECKSUM: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

#[derive(Debug)]
pub struct Message<'a> {
    id: u32,
    /// Valid BSON.
    pub command: &'a [u8],
    pub is_legacy: bool,
    pub wants_reply: bool,
}

/// Its text says nothing of the message's content, so that it can be logged.
fn malformed(cause: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// The length of the next message, or `None` at the end.
pub fn read_length(stream: &mut impl Read, most_bytes: usize) -> io::Result<Option<usize>> {
    let mut bytes = Vec::new();
    stream.take(4).read_to_end(&mut bytes)?;
    let Some(&length) = bytes.first_chunk() else {
        return Ok(None);
    };
    let length = u32::from_le_bytes(length) as usize;
    if !(HEADER_BYTES..=most_bytes).contains(&length) {
        return Err(malformed(
            "a message is too long, or is not in MongoDB's protocol",
        ));
    }
    Ok(Some(length))
}

/// The whole message whose length has been read, or `None` if the stream ends within it.
pub fn read_rest(stream: &mut impl Read, length: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::with_capacity(512);
    bytes.extend((length as u32).to_le_bytes());
    stream.take(length as u64 - 4).read_to_end(&mut bytes)?;
    Ok((bytes.len() == length).then_some(bytes))
}

fn bytes<'a>(rest: &mut &'a [u8], len: usize) -> io::Result<&'a [u8]> {
    rest.split_off(..len)
        .ok_or_else(|| malformed("a part of a message runs past its end"))
}

fn number(rest: &mut &[u8]) -> io::Result<u32> {
    bytes(rest, 4).map(|bytes| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
}

/// Bytes that start with their own length.
fn sized<'a>(rest: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let len = number(&mut &**rest)? as usize;
    bytes(rest, len.max(4))
}

fn command<'a>(rest: &mut &'a [u8]) -> io::Result<&'a [u8]> {
    let document = sized(rest)?;
    let is_valid =
        document.len() <= MAX_COMMAND_BYTES && bson::check(Type::Object, document, 0).is_ok();
    is_valid
        .then_some(document)
        .ok_or_else(|| malformed("a command is not BSON, is too large, or nests too deep"))
}

impl<'a> Message<'a> {
    pub fn parse(whole: &'a [u8]) -> io::Result<Message<'a>> {
        let rest = &mut &*whole;
        let [_, id, _, operation, flags] = [(); 5].map(|()| number(rest));
        let id = id?;
        let operation = operation?;
        let flags = flags?;
        if operation == OP_QUERY {
            let name = rest
                .iter()
                .position(|&byte| byte == 0)
                .unwrap_or(rest.len());
            if !bytes(rest, name + 9)?[..name].ends_with(b".$cmd") {
                return Err(malformed("OP_QUERY is only for the handshake"));
            }
            return Ok(Message {
                id,
                command: command(rest)?,
                is_legacy: true,
                wants_reply: true,
            });
        } else if operation != OP_MSG
            || flags & REQUIRED_FLAGS & !(HAS_CHECKSUM | MORE_TO_COME) != 0
        {
            return Err(malformed("a message has an unknown operation or flag"));
        } else if flags & HAS_CHECKSUM != 0 {
            let sections = bytes(rest, rest.len().saturating_sub(4))?;
            if number(rest)? != CHECKSUM.checksum(&whole[..whole.len() - 4]) {
                return Err(malformed("a message has a wrong checksum"));
            }
            *rest = sections;
        }
        let mut body = None;
        while let Some(kind) = rest.split_off_first() {
            match (kind, body) {
                (0, None) => body = Some(command(rest)?),
                // Only writes have these, and those are refused.
                (1, _) => {
                    sized(rest)?;
                }
                _ => {
                    return Err(malformed(
                        "a message has an unknown section, or two commands",
                    ));
                }
            }
        }
        let command = body.ok_or_else(|| malformed("a message has no command"))?;
        Ok(Message {
            id,
            command,
            is_legacy: false,
            wants_reply: flags & MORE_TO_COME == 0,
        })
    }

    /// The message that answers it with that document.
    pub fn reply(&self, mut document: Vec<u8>) -> Vec<u8> {
        // OP_REPLY has flags, a cursor, the number of its first document, and how many there are.
        let (operation, fields): (_, &[u8]) = if self.is_legacy {
            (OP_REPLY, b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0")
        } else {
            (OP_MSG, &[0; 5])
        };
        let header = [
            (HEADER_BYTES + fields.len() + document.len()) as u32,
            self.id,
            self.id,
            operation,
        ];
        let header = header.map(u32::to_le_bytes);
        document.splice(..0, header.as_flattened().iter().chain(fields).copied());
        document
    }
}
