//! Gives each page of a column chunk the CRC-32 that Parquet provides for, which the library reads but cannot write.
//!
//! A page's header is a Thrift struct in the compact protocol. A field starts with a byte whose high half is the step
//! from the field before, and whose low half is its type. The checksum is field 4:
//!
//! ```text
//! before   15 kind | 15 size | 15 compressed size |               2C the header of a data page ... | the page
//! after    15 kind | 15 size | 15 compressed size | 15 checksum | 1C the header of a data page ... | the page
//! ```

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Crc;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescPtr;

/// The start of an `i32` that is the next field.
const NEXT_I32: u8 = 0x15;
const ONE_STEP: u8 = 0x10;

/// A column chunk whose offsets count from the start of its bytes.
pub struct Chunk {
    bytes: Bytes,
    description: ColumnCloseResult,
}

impl Chunk {
    pub fn append_to<W: Write + Send>(
        self,
        group: &mut SerializedRowGroupWriter<'_, W>,
    ) -> Result<()> {
        group.append_column(&self.bytes, self.description)
    }
}

/// The chunks of a row group, with checksums.
pub fn add(
    chunks: Vec<ArrowColumnChunk>,
    schema: &SchemaDescPtr,
    properties: &WriterPropertiesPtr,
) -> Result<Vec<Chunk>> {
    // Only a row group's writer gets at the bytes of a chunk.
    let descriptions: Vec<_> = chunks.iter().map(|chunk| chunk.close().clone()).collect();
    let bytes: u64 = descriptions.iter().map(|chunk| chunk.bytes_written).sum();
    let mut written = TrackedWrite::new(Vec::with_capacity(bytes as usize));
    let mut group = SerializedRowGroupWriter::new(
        Arc::clone(schema),
        Arc::clone(properties),
        &mut written,
        0,
        None,
    );
    for chunk in chunks {
        chunk.append_to_row_group(&mut group)?;
    }
    let group = group.close()?;
    let written = written.into_inner()?;

    let summed = descriptions
        .into_iter()
        .zip(group.columns())
        .map(|(description, placed)| {
            let (start, length) = placed.byte_range();
            with_checksums(&written[start as usize..][..length as usize], description)
        });
    summed.collect()
}

fn with_checksums(chunk: &[u8], mut description: ColumnCloseResult) -> Result<Chunk> {
    let unexpected =
        || ParquetError::General("a page is not as the library usually writes it".to_owned());
    let data_pages = &mut description
        .offset_index
        .as_mut()
        .ok_or_else(unexpected)?
        .page_locations;
    let data_length: usize = data_pages
        .iter()
        .map(|page| page.compressed_page_size as usize)
        .sum();
    let (dictionary, mut rest) = chunk.split_at(chunk.len() - data_length);

    let mut out = Vec::with_capacity(chunk.len() + 6 * (data_pages.len() + 1));
    if !dictionary.is_empty() {
        copy_page(dictionary, &mut out).ok_or_else(unexpected)?;
    }
    let data_offset = out.len();
    for location in data_pages {
        let page = rest
            .split_off(..location.compressed_page_size as usize)
            .ok_or_else(unexpected)?;
        let start = out.len();
        copy_page(page, &mut out).ok_or_else(unexpected)?;
        location.offset = start as i64;
        location.compressed_page_size = (out.len() - start) as i32;
    }

    // Both totals count the headers.
    let uncompressed = description.metadata.uncompressed_size() + (out.len() - chunk.len()) as i64;
    description.bytes_written = out.len() as u64;
    description.metadata = description
        .metadata
        .into_builder()
        .set_dictionary_page_offset((!dictionary.is_empty()).then_some(0))
        .set_data_page_offset(data_offset as i64)
        .set_total_compressed_size(out.len() as i64)
        .set_total_uncompressed_size(uncompressed)
        .build()?;
    Ok(Chunk {
        bytes: out.into(),
        description,
    })
}

/// Appends a page with its header. One that has a checksum already is copied as it is.
fn copy_page(page: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let mut rest = page;
    let _kind = take_i32(&mut rest)?;
    let _size = take_i32(&mut rest)?;
    let compressed_size = usize::try_from(take_i32(&mut rest)?).ok()?;
    out.extend_from_slice(&page[..page.len() - rest.len()]);
    if let [next, after @ ..] = rest
        && *next != NEXT_I32
    {
        let mut checksum = Crc::new();
        checksum.update(&after[after.len().checked_sub(compressed_size)?..]);
        write_i32(checksum.sum() as i32, out);
        out.push(next.checked_sub(ONE_STEP)?);
        rest = after;
    }
    out.extend_from_slice(rest);
    Some(())
}

/// A number is in zigzag form, seven bits to a byte, the lowest first.
pub(super) fn take_i32(bytes: &mut &[u8]) -> Option<i32> {
    let rest = bytes.strip_prefix(&[NEXT_I32])?;
    let (digits, rest) = rest.split_at(rest.iter().position(|&byte| byte < 0x80)? + 1);
    *bytes = rest;
    let zigzag = digits
        .iter()
        .rfold(0u32, |number, &byte| number << 7 | u32::from(byte & 0x7F));
    Some((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
}

fn write_i32(number: i32, out: &mut Vec<u8>) {
    out.push(NEXT_I32);
    let mut zigzag = (number << 1 ^ number >> 31) as u32;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
