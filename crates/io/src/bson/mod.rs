//! BSON files, as mongodump writes them: documents one after another, each starting with its length.

use aggrow_column::Builder;
use aggrow_value::bson::{self, Elements};
use aggrow_value::{Code, Result, Type, ensure, error};

use crate::Reading;
use crate::chunking::chunks::Chunk;
use crate::chunking::row_source::{Fault, RowFormat};

const MIN_DOCUMENT_BYTES: usize = 5;
/// Four times MongoDB's own limit. A longer length is damage, and is not worth reading that far to find out.
const MAX_DOCUMENT_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub struct Bson {
    keeps_order: bool,
}

impl Bson {
    pub fn new(reading: &Reading) -> Bson {
        Bson {
            keeps_order: reading.options.keeps_id_in_place,
        }
    }
}

fn length(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

pub fn is_possible(length: usize) -> bool {
    (MIN_DOCUMENT_BYTES..=MAX_DOCUMENT_BYTES).contains(&length)
}

impl RowFormat for Bson {
    const IS_TEXT: bool = false;

    fn boundary(&self, bytes: &[u8]) -> Option<usize> {
        let mut end = 0;
        while let Some(length) = length(&bytes[end..]) {
            if !is_possible(length) {
                // The chunk takes the damage along, to report it in its place.
                return Some(bytes.len());
            } else if length > bytes.len() - end {
                break;
            }
            end += length;
        }
        (end > 0).then_some(end)
    }

    #[inline]
    fn next_start(&mut self, chunk: &Chunk, at: usize) -> Result<Option<usize>, Fault> {
        Ok((at < chunk.len).then_some(at))
    }

    #[inline]
    fn read(&mut self, chunk: &Chunk, at: usize, builder: &mut Builder) -> Result<usize, Fault> {
        read(&chunk.bytes()[at..], self.keeps_order, builder)
            .map(|length| at + length)
            .map_err(|error| Fault { at, error })
    }

    fn resume(&mut self, chunk: &Chunk, at: usize) -> Option<usize> {
        length(&chunk.bytes()[at..]).map_or(Some(chunk.len), |length| {
            is_possible(length).then_some(at + length)
        })
    }
}

#[inline]
fn read(bytes: &[u8], keeps_order: bool, builder: &mut Builder) -> Result<usize> {
    let cut_off = || {
        error!(
            Code::INVALID_BSON,
            "the file is incomplete: it is cut off {} bytes into the document",
            bytes.len()
        )
    };
    let length = length(bytes).ok_or_else(cut_off)?;
    ensure!(
        is_possible(length),
        Code::INVALID_BSON,
        "invalid BSON: no document has a length of {length} bytes"
    );
    let document = bytes.get(..length).ok_or_else(cut_off)?;
    match builder.begin_object() {
        Some(object) => object.push_bson(bytes, length, Some(0))?,
        None => {
            bson::check(Type::Object, document, 0)?;
            builder.push_document(|out| {
                let start = out.len();
                out.extend_from_slice(document);
                if !keeps_order {
                    put_id_first(&mut out[start..]);
                }
            });
        }
    }
    Ok(length)
}

/// Moves a valid document's `_id` to its front, as an import does.
#[inline]
pub fn put_id_first(document: &mut [u8]) {
    if document.get(5..9) == Some(b"_id\0") {
        return;
    }
    let mut end = 4;
    let id = Elements::of(document)
        .into_iter()
        .flatten()
        .flatten()
        .find_map(|element| {
            let size = element.name.len() + element.payload.len() + 2;
            end += size;
            (element.name == b"_id").then_some(size)
        });
    if let Some(size) = id {
        document[4..end].rotate_right(size);
    }
}
