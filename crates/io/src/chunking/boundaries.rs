//! On Ray, several tasks read one large file, each a range of its bytes. This finds the first document of a range without
//! reading what lies before it.
//!
//! A task reads from the first boundary at or after its range's start to the first at or after its end. Whether an offset
//! is a boundary depends on the file alone, so neighbours agree. One inside a document would make the task before it fail.

use std::io::{self, BufRead, BufReader, Read};

use aggrow_column::Threshold;

use crate::bson::is_possible;
use crate::input::file::Blob;

const BUFFER_BYTES: usize = 64 << 10;

/// How a document that mongodump wrote goes on after its length and a type.
const ID: &[u8] = b"_id\0";
const ID_AT: usize = 5;

/// Documents in a row must reach this far, which those inside the chunks of GridFS cannot.
const CHAIN_BYTES: Threshold = Threshold::new(1 << 20, 1 << 8);

/// Gives the first boundary at or after an offset, or else the end.
pub type FindBoundary = fn(&Blob, u64) -> io::Result<u64>;

/// The end of a `}` that only space with a line break separates from a `{`.
pub fn json(blob: &Blob, from: u64) -> io::Result<u64> {
    let mut closed = None;
    let mut has_break = false;
    for (end, byte) in
        (from + 1..).zip(BufReader::with_capacity(BUFFER_BYTES, blob.reader(from)).bytes())
    {
        match (byte?, closed) {
            (b'{', Some(boundary)) if has_break => return Ok(boundary),
            (b'}', _) => {
                closed = Some(end);
                has_break = false;
            }
            (b'\n', _) => has_break = true,
            (byte, _) if byte.is_ascii_whitespace() => {}
            _ => closed = None,
        }
    }
    Ok(blob.len())
}

/// The length of the document that starts so, if its first field is `_id`.
pub fn bson_with_id(start: &[u8]) -> Option<u64> {
    let length = u32::from_le_bytes(*start.first_chunk()?);
    (start.get(ID_AT..)?.starts_with(ID) && is_possible(length as usize)).then_some(length.into())
}

/// The start of a long chain of documents that begin with `_id`. BSON has no other mark between them.
pub fn bson(blob: &Blob, mut from: u64) -> io::Result<u64> {
    let mut block = Vec::new();
    while from < blob.len() {
        block.clear();
        blob.reader(from)
            .take((BUFFER_BYTES + ID_AT + ID.len() - 1) as u64)
            .read_to_end(&mut block)?;
        for at in memchr::memmem::find_iter(block.get(ID_AT..).unwrap_or_default(), ID) {
            if bson_with_id(&block[at..]).is_some() && is_chain(blob, from + at as u64)? {
                return Ok(from + at as u64);
            }
        }
        from += BUFFER_BYTES as u64;
    }
    Ok(blob.len())
}

fn is_chain(blob: &Blob, start: u64) -> io::Result<bool> {
    let mut reader = BufReader::new(blob.reader(start));
    let mut at = start;
    let mut prefix = [0; ID_AT + ID.len()];
    while at + prefix.len() as u64 <= blob.len() {
        reader.read_exact(&mut prefix)?;
        let Some(length) = bson_with_id(&prefix).filter(|length| at + length <= blob.len()) else {
            break;
        };
        if at - start >= CHAIN_BYTES.get() as u64 {
            return Ok(true);
        }
        reader.seek_relative(length as i64 - prefix.len() as i64 - 1)?;
        if reader.fill_buf()?.first() != Some(&0) {
            break;
        }
        reader.consume(1);
        at += length;
    }
    Ok(false)
}
