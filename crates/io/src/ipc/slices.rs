//! A writer may put a whole table in one record batch. One that does not fit in memory is read a range of rows at a
//! time, from each buffer only as much as those rows have. The library validates each slice as it would the whole.

use std::io::{self, BufReader, Read};
use std::ops::Range;

use aggrow_column::MemoryPool;
use arrow::array::{
    ArrayData, ByteView, MAX_INLINE_VIEW_LEN, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;

use super::layout::Node;
use super::messages::{invalid, read_range};
use crate::budget::saturated;
use crate::input::file::Blob;

const VIEW_BYTES: usize = size_of::<u128>();

pub struct Slices {
    pub blob: Blob,
    /// Of the columns.
    pub schema: SchemaRef,
    pub columns: Vec<Node>,
    /// Those that have not been read.
    pub rows: Range<usize>,
    /// How many rows the next slice is first tried with.
    pub guess: usize,
}

fn outside() -> ArrowError {
    invalid("an array reaches past the end of its buffer")
}

fn scaled(rows: &Range<usize>, factor: usize) -> Result<Range<usize>, ArrowError> {
    let end = rows.end.checked_mul(factor).ok_or_else(outside)?;
    Ok(rows.start * factor..end)
}

impl Slices {
    /// The next rows, which take at most `max_bytes` unless they are only one, and how much they take.
    pub fn next(
        &mut self,
        max_bytes: usize,
        memory: &MemoryPool,
    ) -> Result<(RecordBatch, usize), ArrowError> {
        let start = self.rows.start;
        let mut len = self.guess.min(self.rows.len());
        let bytes = loop {
            let mut bytes = 0usize;
            for column in &self.columns {
                bytes = bytes.saturating_add(column.bytes(&self.blob, start..start + len)?);
            }
            if bytes <= max_bytes || len == 1 {
                let allowed = memory.require(bytes, "a scan", "a row of Arrow");
                allowed.map_err(io::Error::other)?;
                break bytes;
            }
            len /= 2;
        };
        self.guess = 2 * len;
        self.rows.start += len;
        let array = |column: &Node| column.array(&self.blob, start..start + len).map(make_array);
        let arrays = self.columns.iter().map(array).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?;
        Ok((batch, bytes))
    }
}

impl Node {
    /// Whether a range of its rows has a range of each buffer.
    pub fn can_be_sliced(&self) -> bool {
        use DataType::{LargeListView, ListView, RunEndEncoded, Union};
        let is_scattered = matches!(
            self.data_type,
            ListView(_) | LargeListView(_) | RunEndEncoded(..) | Union(..)
        );
        !is_scattered && self.children.iter().all(Node::can_be_sliced)
    }

    /// The bytes of an offset, if it has offsets.
    fn offset_width(&self) -> Option<usize> {
        match self.data_type {
            DataType::Utf8 | DataType::Binary | DataType::List(_) | DataType::Map(..) => Some(4),
            DataType::LargeUtf8 | DataType::LargeBinary | DataType::LargeList(_) => Some(8),
            _ => None,
        }
    }

    /// The bytes of a value, if it has one buffer of them.
    fn value_width(&self) -> Option<usize> {
        match &self.data_type {
            DataType::Dictionary(keys, _) => keys.primitive_width(),
            &DataType::FixedSizeBinary(width) => width.try_into().ok(),
            other => other.primitive_width(),
        }
    }

    /// Where in the file a buffer has those bytes.
    fn place(&self, buffer: usize, bytes: &Range<usize>) -> Result<u64, ArrowError> {
        let own = self.buffers.get(buffer).ok_or_else(outside)?;
        let is_within = bytes.end as u64 <= own.end - own.start;
        let place = is_within.then(|| own.start + bytes.start as u64);
        place.ok_or_else(outside)
    }

    fn read(&self, blob: &Blob, buffer: usize, bytes: Range<usize>) -> Result<Buffer, ArrowError> {
        read_range(blob, self.place(buffer, &bytes)?, bytes.len() as u64)
    }

    fn bits(
        &self,
        blob: &Blob,
        buffer: usize,
        rows: &Range<usize>,
    ) -> Result<BooleanBuffer, ArrowError> {
        let bytes = self.read(blob, buffer, rows.start / 8..rows.end.div_ceil(8))?;
        Ok(BooleanBuffer::new(bytes, rows.start % 8, rows.len()))
    }

    fn offsets(&self, blob: &Blob, at: Range<usize>, width: usize) -> Result<Vec<i64>, ArrowError> {
        let bytes = self.read(blob, 1, scaled(&at, width)?)?;
        Ok(match width {
            4 => bytes
                .typed_data::<i32>()
                .iter()
                .map(|&own| own.into())
                .collect(),
            _ => bytes.typed_data::<i64>().to_vec(),
        })
    }

    /// The items or the bytes that those rows have, or else the same rows.
    fn inner(&self, blob: &Blob, rows: &Range<usize>) -> Result<Range<usize>, ArrowError> {
        if rows.end > self.len {
            return Err(outside());
        }
        if let DataType::FixedSizeList(_, length) = self.data_type {
            return scaled(rows, length.try_into().map_err(invalid)?);
        }
        let Some(width) = self.offset_width().filter(|_| !rows.is_empty()) else {
            return Ok(if rows.is_empty() { 0..0 } else { rows.clone() });
        };
        let offset = |row: usize| {
            usize::try_from(self.offsets(blob, row..row + 1, width)?[0]).map_err(invalid)
        };
        let inner = offset(rows.start)?..offset(rows.end)?;
        (inner.start <= inner.end)
            .then_some(inner)
            .ok_or_else(outside)
    }

    /// About what those rows take in memory.
    fn bytes(&self, blob: &Blob, rows: Range<usize>) -> Result<usize, ArrowError> {
        let inner = self.inner(blob, &rows)?;
        let width = self.offset_width().or(self.value_width()).unwrap_or(1);
        let mut bytes = rows.len().saturating_mul(width);
        match self.data_type {
            DataType::Utf8View | DataType::BinaryView => {
                let views = self.read(blob, 1, scaled(&rows, VIEW_BYTES)?)?;
                let lengths = views.typed_data::<u128>().iter().map(|&view| view as u32);
                bytes = views.len() + saturated(lengths.map(u64::from).sum());
            }
            _ if self.offset_width().is_some() && self.children.is_empty() => {
                self.place(2, &inner)?;
                bytes += inner.len();
            }
            _ => {}
        }
        for child in &self.children {
            bytes = bytes.saturating_add(child.bytes(blob, inner.clone())?);
        }
        Ok(bytes)
    }

    fn array(&self, blob: &Blob, rows: Range<usize>) -> Result<ArrayData, ArrowError> {
        if rows.is_empty() {
            return Ok(ArrayData::new_empty(&self.data_type));
        }
        let inner = self.inner(blob, &rows)?;
        let mut buffers = Vec::new();
        if let Some(width) = self.offset_width() {
            let offsets = self.offsets(blob, rows.start..rows.end + 1, width)?;
            let rebased = offsets.iter().map(|own| own.saturating_sub(offsets[0]));
            buffers.push(match width {
                4 => Buffer::from_iter(rebased.map(|own| i32::try_from(own).unwrap_or(-1))),
                _ => Buffer::from_iter(rebased),
            });
            if self.children.is_empty() {
                buffers.push(self.read(blob, 2, inner.clone())?);
            }
        } else if let Some(width) = self.value_width() {
            buffers.push(self.read(blob, 1, scaled(&rows, width)?)?);
        } else if self.data_type == DataType::Boolean {
            buffers.push(self.bits(blob, 1, &rows)?.sliced());
        }
        let has_validity = self.has_nulls && !self.buffers.is_empty();
        let validity = has_validity.then(|| self.bits(blob, 0, &rows));
        let nulls = validity.transpose()?.map(NullBuffer::new);
        if matches!(self.data_type, DataType::Utf8View | DataType::BinaryView) {
            buffers = self.views(blob, &rows, nulls.as_ref())?;
        }
        let children = self
            .children
            .iter()
            .map(|own| own.array(blob, inner.clone()));
        let dictionary = self.dictionary.iter().map(|values| Ok(values.to_data()));
        ArrayData::builder(self.data_type.clone())
            .len(rows.len())
            .nulls(nulls)
            .buffers(buffers)
            .child_data(children.chain(dictionary).collect::<Result<_, _>>()?)
            .build()
    }

    /// The views of those rows, and one buffer with all that they point to.
    fn views(
        &self,
        blob: &Blob,
        rows: &Range<usize>,
        nulls: Option<&NullBuffer>,
    ) -> Result<Vec<Buffer>, ArrowError> {
        let stored = self.read(blob, 1, scaled(rows, VIEW_BYTES)?)?;
        let mut views = stored.typed_data::<u128>().to_vec();
        let mut strings = Vec::new();
        // The strings mostly lie in the order of their views.
        let mut reader = BufReader::new(blob.reader(0));
        let mut position = 0;
        for (row, view) in views.iter_mut().enumerate() {
            let own = ByteView::from(*view);
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                *view = 0;
            } else if own.length > MAX_INLINE_VIEW_LEN {
                let bytes = own.offset as usize..own.offset as usize + own.length as usize;
                let place = self.place(own.buffer_index as usize + 2, &bytes)?;
                let start = strings.len();
                strings.resize(start + bytes.len(), 0);
                reader.seek_relative(place as i64 - position as i64)?;
                reader.read_exact(&mut strings[start..])?;
                position = place + u64::from(own.length);
                let offset = start.try_into().map_err(invalid)?;
                *view = own.with_buffer_index(0).with_offset(offset).as_u128();
            }
        }
        Ok(vec![Buffer::from_vec(views), Buffer::from_vec(strings)])
    }
}
