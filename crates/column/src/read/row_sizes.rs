//! Rows share long strings and arrays, so a small batch may be huge once each row has a copy of its own. Whatever makes
//! those copies, such as a writer, first divides the batch by the sizes here.

use std::ops::Range;

use aggrow_value::bson::payload_size;
use arrow::array::{Array, GenericByteViewArray, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::datatypes::ByteViewType;

use super::size::MAX_BYTES;
use crate::{Arrays, Batch, Column, Kind, Objects, cpu};

/// What a value takes besides its content: a length, an offset, or its type and its index in BSON.
const VALUE_OVERHEAD: usize = 4;

const TEXT_OVERHEAD: usize = 3 * VALUE_OVERHEAD;

/// A dictionary is quicker to look through than its rows, if it has at most this many entries for each.
const ENTRIES_PER_ROW: usize = 4;

fn sum(first: usize, second: usize) -> usize {
    (first + second).min(MAX_BYTES)
}

fn text_bytes<T: ByteViewType>(array: &GenericByteViewArray<T>) -> impl Iterator<Item = usize> {
    array
        .lengths()
        .map(|length| TEXT_OVERHEAD + length as usize)
}

fn longest(array: &StringViewArray) -> u32 {
    cpu::vectorized(
        &mut (),
        #[inline(always)]
        |()| array.lengths().fold(0, u32::max),
    )
}

/// What each string takes at most, if all are short. It looks at them only if they are at most that many.
fn short_text_bytes(array: &StringViewArray, most_read: usize) -> Option<usize> {
    let are_short = array.data_buffers().is_empty()
        || (array.len() <= most_read && longest(array) <= MAX_INLINE_VIEW_LEN);
    are_short.then_some(TEXT_OVERHEAD + MAX_INLINE_VIEW_LEN as usize)
}

fn add(sizes: &mut [usize], more: impl Iterator<Item = usize>) {
    for (size, more) in sizes.iter_mut().zip(more) {
        *size = sum(*size, more);
    }
}

impl Column {
    /// About how many bytes each row takes once it is written out, with the names of its fields. The time is linear in
    /// what the column holds, however often its rows repeat that.
    pub fn row_bytes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.len()];
        self.add_row_bytes(0, &mut sizes);
        sizes
    }

    /// A size that no row exceeds and all are near, if the layout alone tells one.
    pub fn fixed_row_bytes(&self) -> Option<usize> {
        match self {
            Column::String(array) => short_text_bytes(array, 0),
            Column::Dictionary(dictionary) => {
                short_text_bytes(&dictionary.values, ENTRIES_PER_ROW * self.len())
            }
            Column::Object(objects) if objects.shapes.is_none() => {
                let fields = objects.fields.iter();
                let named = fields.map(|(name, child)| Some(name.len() + child.fixed_row_bytes()?));
                Some(VALUE_OVERHEAD + named.sum::<Option<usize>>()?)
            }
            Column::Constant(constant, _) => Some(VALUE_OVERHEAD + payload_size(constant.get())),
            Column::Bool(_)
            | Column::Int(_)
            | Column::Long(_)
            | Column::Double(_)
            | Column::Date(_)
            | Column::ObjectId(_)
            | Column::Decimal(_) => Some(VALUE_OVERHEAD + self.width()),
            _ => None,
        }
    }

    /// `name` is the length of the name that each value is written under.
    fn add_row_bytes(&self, name: usize, sizes: &mut [usize]) {
        let named = move |bytes| name + bytes;
        match self {
            _ if self.kind() == Some(Kind::Missing) => {}
            Column::String(array) => add(sizes, text_bytes(array).map(named)),
            Column::Document(array) | Column::Other(array) => {
                add(sizes, text_bytes(array).map(named));
            }
            Column::Dictionary(dictionary) => {
                add(sizes, text_bytes(&dictionary.strings()).map(named));
            }
            Column::Object(objects) => {
                add(sizes, std::iter::repeat(named(VALUE_OVERHEAD)));
                add_fields(objects, sizes);
            }
            Column::Array(arrays) => add(sizes, array_bytes(arrays).into_iter().map(named)),
            Column::Mixed(mixed) => {
                let merged = mixed.merge_values(|_, child| {
                    let mut own = vec![0; child.len()];
                    child.add_row_bytes(name, &mut own);
                    own
                });
                add(sizes, merged.into_iter());
            }
            fixed => {
                let bytes = fixed.fixed_row_bytes().unwrap_or_default();
                add(sizes, std::iter::repeat(named(bytes)));
            }
        }
    }

    /// What all rows take once they are written out, or somewhat more. It is quicker than [`Column::row_bytes`].
    pub fn written_bytes(&self) -> usize {
        let len = self.len();
        match self {
            Column::String(_) if let Some(bytes) = self.fixed_row_bytes() => len * bytes,
            Column::String(array) => text_bytes(array).sum(),
            Column::Document(array) | Column::Other(array) => text_bytes(array).sum(),
            Column::Dictionary(dictionary) if dictionary.values.len() <= ENTRIES_PER_ROW * len => {
                let most = || TEXT_OVERHEAD + longest(&dictionary.values) as usize;
                len * short_text_bytes(&dictionary.values, 0).unwrap_or_else(most)
            }
            Column::Object(objects) => {
                let fields = objects.fields.iter();
                let named = fields.map(|(name, child)| len * name.len() + child.written_bytes());
                named.fold(len * VALUE_OVERHEAD, sum)
            }
            Column::Array(arrays) if arrays.is_contiguous() => {
                sum(len * VALUE_OVERHEAD, arrays.shared_items().written_bytes())
            }
            Column::Mixed(mixed) => {
                let children = mixed.children().map(|(_, child)| child.written_bytes());
                children.fold(0, sum)
            }
            _ => match self.fixed_row_bytes() {
                Some(bytes) => len.saturating_mul(bytes).min(MAX_BYTES),
                None => self.row_bytes().into_iter().fold(0, sum),
            },
        }
    }

    /// Divides the rows into ranges that each take at most `max_bytes` once they are written out, or have one row.
    pub fn ranges_within(&self, max_bytes: usize) -> Vec<Range<usize>> {
        ranges_within(&[self], max_bytes)
    }
}

fn add_fields(objects: &Objects, sizes: &mut [usize]) {
    for (name, child) in &objects.fields {
        child.add_row_bytes(name.len(), sizes);
    }
}

fn array_bytes(arrays: &Arrays) -> Vec<usize> {
    if let Some(item) = arrays.shared_items().fixed_row_bytes() {
        let bytes = |length: u32| (VALUE_OVERHEAD + length as usize * item).min(MAX_BYTES);
        return arrays.lengths().map(bytes).collect();
    }
    let arrays = arrays.measurable();
    // The sum of all items may wrap, but the difference is right unless one array has more bytes than any memory.
    let mut ends = arrays.shared_items().row_bytes();
    let mut end = 0usize;
    for size in &mut ends {
        end = end.wrapping_add(*size);
        *size = end;
    }
    let before = |item: usize| item.checked_sub(1).map_or(0, |last| ends[last]);
    let bytes = |range: Range<usize>| before(range.end).wrapping_sub(before(range.start));
    let sizes = arrays.ranges().map(bytes);
    sizes
        .map(|items| VALUE_OVERHEAD + items.min(MAX_BYTES))
        .collect()
}

/// The columns are of one length.
fn ranges_within(columns: &[&Column], max_bytes: usize) -> Vec<Range<usize>> {
    let len = columns[0].len();
    let at_most = || columns.iter().map(|column| column.written_bytes());
    if len <= 1 || at_most().fold(0, sum) <= max_bytes {
        return std::iter::once(0..len).collect();
    }
    let mut sizes = vec![0; len];
    for column in columns {
        column.add_row_bytes(0, &mut sizes);
    }
    ranges_of_sizes(sizes, max_bytes)
}

/// Divides things of those sizes into ranges that each take at most `max_bytes`, or have only one.
pub fn ranges_of_sizes(
    sizes: impl IntoIterator<Item = usize>,
    max_bytes: usize,
) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut open = 0..0;
    let mut bytes = 0usize;
    for size in sizes {
        if !open.is_empty() && bytes.saturating_add(size) > max_bytes {
            ranges.push(open.clone());
            open.start = open.end;
            bytes = 0;
        }
        open.end += 1;
        bytes = bytes.saturating_add(size);
    }
    ranges.push(open);
    ranges
}

impl Batch {
    fn columns(&self) -> impl Iterator<Item = &Column> {
        let metadata = self.metadata.iter().map(|(_, column)| column);
        std::iter::once(&self.documents).chain(metadata)
    }

    /// See [`Column::written_bytes`].
    pub fn written_bytes(&self) -> usize {
        self.columns().map(Column::written_bytes).fold(0, sum)
    }

    /// The rows in batches that each take at most `max_bytes` once they are written out, or have one row.
    pub fn split_within(self, max_bytes: usize) -> impl Iterator<Item = Batch> + Send {
        let columns: Vec<&Column> = self.columns().collect();
        let ranges = ranges_within(&columns, max_bytes);
        let mut whole = Some(self);
        ranges.into_iter().filter_map(move |rows| {
            let is_all = |batch: &mut Batch| rows.len() == batch.len();
            let all = whole.take_if(is_all);
            all.or_else(|| Some(whole.as_ref()?.slice(rows)))
        })
    }
}
