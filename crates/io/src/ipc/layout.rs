//! Where in the body of a record batch each column has its buffers. The header lists them depth first, and the schema
//! says how many each type has.

use std::collections::HashMap;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::ScanRequest;
use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, UnionMode};
use arrow::error::ArrowError;
use arrow::ipc::{self, CompressionType, MetadataVersion};

use super::messages::invalid;
use crate::Reading;
use crate::input::file::Blob;

/// A compressed buffer starts with its length once it is decompressed, or with -1 if it was left as it is.
const PREFIX_BYTES: u64 = 8;

/// One array, at any depth.
pub struct Node {
    pub data_type: DataType,
    pub len: usize,
    pub has_nulls: bool,
    /// That of the validity comes first.
    pub buffers: Vec<Range<u64>>,
    pub children: Vec<Node>,
    pub dictionary: Option<ArrayRef>,
}

struct Walk<'a> {
    batch: ipc::RecordBatch<'a>,
    version: MetadataVersion,
    dictionaries: &'a HashMap<i64, ArrayRef>,
    body: Range<u64>,
    /// How many of each have been taken.
    nodes: usize,
    buffers: usize,
    view_arrays: usize,
}

/// The arrays of a batch whose body is in that range of a file, one for each field.
pub fn columns(
    schema: &Schema,
    batch: ipc::RecordBatch<'_>,
    version: MetadataVersion,
    dictionaries: &HashMap<i64, ArrayRef>,
    body: Range<u64>,
) -> Result<Vec<Node>, ArrowError> {
    let mut walk = Walk {
        batch,
        version,
        dictionaries,
        body,
        nodes: 0,
        buffers: 0,
        view_arrays: 0,
    };
    let nodes = schema.fields().iter().map(|field| walk.node(field));
    let nodes = nodes.collect::<Option<_>>();
    nodes.ok_or_else(|| invalid("a record batch does not match its schema"))
}

/// The number of the next of that many things.
fn take(taken: &mut usize, len: usize) -> Option<usize> {
    *taken += 1;
    (*taken <= len).then(|| *taken - 1)
}

impl Walk<'_> {
    fn buffer(&mut self) -> Option<Range<u64>> {
        let all = self.batch.buffers()?;
        let buffer = all.get(take(&mut self.buffers, all.len())?);
        let offset = u64::try_from(buffer.offset()).ok()?;
        let start = self.body.start.checked_add(offset)?;
        let end = start.checked_add(buffer.length().try_into().ok()?)?;
        (end <= self.body.end).then_some(start..end)
    }

    fn node(&mut self, field: &Field) -> Option<Node> {
        use DataType::*;
        let all = self.batch.nodes()?;
        let own = all.get(take(&mut self.nodes, all.len())?);
        let (buffers, children): (usize, Vec<&Field>) = match field.data_type() {
            Null => (0, vec![]),
            Utf8 | Binary | LargeUtf8 | LargeBinary => (3, vec![]),
            Utf8View | BinaryView => {
                let counts = self.batch.variadicBufferCounts()?;
                let count = counts.get(take(&mut self.view_arrays, counts.len())?);
                (usize::try_from(count).ok()? + 2, vec![])
            }
            List(item) | LargeList(item) | Map(item, _) => (2, vec![item]),
            ListView(item) | LargeListView(item) => (3, vec![item]),
            FixedSizeList(item, _) => (1, vec![item]),
            Struct(fields) => (1, fields.iter().map(Arc::as_ref).collect()),
            RunEndEncoded(ends, values) => (0, vec![ends, values]),
            Union(fields, mode) => {
                let validity = usize::from(self.version < MetadataVersion::V5);
                let offsets = usize::from(*mode == UnionMode::Dense);
                let children = fields.iter().map(|(_, field)| &**field);
                (validity + 1 + offsets, children.collect())
            }
            _ => (2, vec![]),
        };
        let buffers = (0..buffers).map(|_| self.buffer()).collect::<Option<_>>()?;
        let children = children.into_iter().map(|child| self.node(child));
        let children = children.collect::<Option<_>>()?;
        #[expect(deprecated, reason = "the library finds dictionaries by these ids too")]
        let dictionary = match field.data_type() {
            Dictionary(_, values) => {
                let known = self.dictionaries.get(&field.dict_id()?);
                Some(known.map_or_else(|| new_empty_array(values), Arc::clone))
            }
            _ => None,
        };
        Some(Node {
            data_type: field.data_type().clone(),
            len: own.length().try_into().ok()?,
            has_nulls: own.null_count() > 0,
            buffers,
            children,
            dictionary,
        })
    }
}

/// The length that a compressed buffer claims, or `None` if it was left as it is.
fn claimed_length(blob: &Blob, buffer: &Range<u64>) -> io::Result<Option<u64>> {
    if buffer.end - buffer.start < PREFIX_BYTES {
        return Ok(Some(0));
    }
    let mut prefix = [0; PREFIX_BYTES as usize];
    blob.reader(buffer.start).read_exact(&mut prefix)?;
    Ok(i64::from_le_bytes(prefix).try_into().ok())
}

/// What some compressed buffers take once they are decompressed.
pub fn decompressed_bytes(
    blob: &Blob,
    buffers: impl IntoIterator<Item = Range<u64>>,
) -> io::Result<u64> {
    let mut bytes = 0u64;
    for buffer in buffers {
        bytes = bytes.saturating_add(claimed_length(blob, &buffer)?.unwrap_or(0));
    }
    Ok(bytes)
}

impl Node {
    /// Its own buffers and those below it.
    pub fn all_buffers(&mut self) -> Vec<&mut Range<u64>> {
        let below = self.children.iter_mut().flat_map(Node::all_buffers);
        self.buffers.iter_mut().chain(below).collect()
    }
}

/// Decompresses the buffers of the columns to a temporary file, and makes them point there.
pub fn decompress(
    columns: &mut [Node],
    blob: &Blob,
    codec: CompressionType,
    reading: &Reading,
    request: &ScanRequest,
) -> Result<Blob, ArrowError> {
    let file = reading.temporary_file()?;
    let mut out = BufWriter::new(&file);
    let mut end = 0;
    for buffer in columns.iter_mut().flat_map(Node::all_buffers) {
        (request.check)().map_err(io::Error::other)?;
        let start = buffer.end.min(buffer.start + PREFIX_BYTES);
        let mut stored = blob.reader(start).take(buffer.end - start);
        let length = match (claimed_length(blob, buffer)?, codec) {
            (None, _) => io::copy(&mut stored, &mut out)?,
            (Some(0), _) => 0,
            (Some(length), CompressionType::LZ4_FRAME) => {
                let decoder = lz4_flex::frame::FrameDecoder::new(stored);
                io::copy(&mut decoder.take(length), &mut out)?
            }
            (Some(length), CompressionType::ZSTD) => {
                io::copy(&mut zstd::Decoder::new(stored)?.take(length), &mut out)?
            }
            _ => return Err(invalid("its compression is neither LZ4 nor zstd")),
        };
        *buffer = end..end + length;
        end += length;
    }
    out.flush()?;
    drop(out);
    Ok(Blob::new(file, end, Arc::default()))
}
