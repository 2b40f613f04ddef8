//! The memory limit, and the bound on the bytes of a batch, need to know how large a column is. Rows share long
//! strings, BSON and items, so there are two answers: what a column holds, and what it takes once it is written out.

use aggrow_value::bson::payload_size;
use arrow::array::{GenericByteViewArray, MAX_INLINE_VIEW_LEN};
use arrow::datatypes::ByteViewType;

use crate::{Arrays, Batch, Column, Dictionary, Kind};

/// What a column costs apart from its rows.
const OVERHEAD: usize = 160;

/// Repeats multiply with each level of arrays. This many are more than any batch may have, and can still be summed.
const MAX_REPEATS: usize = u32::MAX as usize;

/// More than any memory, with room to add the sizes of many columns.
pub(super) const MAX_BYTES: usize = usize::MAX >> 16;

/// The size of a column once each row has a copy of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extent {
    pub bytes: usize,
    /// How deep its columns nest.
    pub depth: usize,
}

impl Extent {
    fn flat(bytes: usize) -> Extent {
        Extent { bytes, depth: 0 }
    }

    fn beside(self, other: Extent) -> Extent {
        Extent {
            bytes: self.bytes.saturating_add(other.bytes).min(MAX_BYTES),
            depth: self.depth.max(other.depth),
        }
    }

    fn nested(self) -> Extent {
        Extent {
            depth: self.depth + 1,
            ..self
        }
    }
}

/// The memory of the buffers that views point into.
pub(crate) fn held_bytes<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
    let buffers = array.data_buffers().iter();
    buffers
        .map(|buffer| buffer.capacity().max(buffer.len()))
        .sum()
}

fn of_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
    let held = held_bytes(array);
    let used = array.total_buffer_bytes_used();
    // Buffers that are mostly unused are shared with other columns, since one that is kept has been compacted.
    16 * array.views().len() + if held > 3 * used { used } else { held }
}

/// The bytes that views point to, if each row is there as often as `repeats` says.
fn repeated_text<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    repeats: Option<&[usize]>,
) -> usize {
    let Some(repeats) = repeats else {
        return array.total_buffer_bytes_used();
    };
    let lengths = array.lengths().zip(repeats);
    let long = lengths.filter(|&(length, _)| length > MAX_INLINE_VIEW_LEN);
    long.map(|(length, &times)| length as usize * times)
        .fold(0, usize::saturating_add)
}

/// How often each item of the arrays is there, if each row is there as often as `repeats` says. `None` is once.
fn item_repeats(arrays: &Arrays, repeats: Option<&[usize]>) -> Option<Vec<usize>> {
    let count = arrays.shared_items().len();
    if repeats.is_none() && !arrays.may_have_dropped_items() && arrays.item_count() == count {
        return None;
    }
    // Notes where the number changes and sums the changes, so a long array costs nothing for each repeat.
    let mut changes = vec![0usize; count + 1];
    for (row, range) in arrays.ranges().enumerate() {
        let times = repeats.map_or(1, |repeats| repeats[row]);
        changes[range.start] = changes[range.start].wrapping_add(times);
        changes[range.end] = changes[range.end].wrapping_sub(times);
    }
    changes.pop();
    let mut times = 0usize;
    for change in &mut changes {
        times = times.wrapping_add(*change);
        *change = times.min(MAX_REPEATS);
    }
    Some(changes)
}

impl Column {
    /// An estimate of its memory, which errs upwards for a column that has been [compacted](Column::compacted).
    ///
    /// Repeated items count once, and those of no row only while they are few. Whatever writes the rows out needs
    /// [`Column::written_bytes`] instead.
    pub fn bytes(&self) -> usize {
        let len = self.len();
        let own = match self {
            Column::Constant(..) => 0,
            Column::Bool(_) => len / 8,
            Column::Int(_) => 4 * len,
            Column::Long(_) | Column::Double(_) | Column::Date(_) => 8 * len,
            Column::ObjectId(_) => 12 * len,
            Column::Decimal(_) => 16 * len,
            Column::String(array) => of_views(array),
            Column::Document(array) | Column::Other(array) => of_views(array),
            Column::Dictionary(Dictionary { values, .. }) => {
                let text: usize = values
                    .data_buffers()
                    .iter()
                    .map(|buffer| buffer.len())
                    .sum();
                let entries = values.views().len();
                4 * len + (16 + text / entries.max(1)) * entries.min(len)
            }
            Column::Object(objects) => {
                let fields: usize = objects.fields.iter().map(|(_, child)| child.bytes()).sum();
                fields + objects.shapes.as_ref().map_or(0, |_| 4 * len)
            }
            Column::Array(arrays) => 8 * len + arrays.measurable().shared_items().bytes(),
            Column::Mixed(mixed) => {
                let children: usize = mixed.children().map(|(_, child)| child.bytes()).sum();
                5 * len + children
            }
        };
        OVERHEAD + own
    }

    pub fn extent(&self) -> Extent {
        self.repeated_extent(None)
    }

    /// The extent if each row is there as often as `repeats` says. `None` is once.
    fn repeated_extent(&self, repeats: Option<&[usize]>) -> Extent {
        let len = repeats.map_or(self.len(), |repeats| repeats.iter().sum());
        let own = match self {
            Column::Constant(constant, _) => {
                Extent::flat(len.saturating_mul(payload_size(constant.get())))
            }
            Column::String(array) => {
                Extent::flat(repeated_text(array, repeats).saturating_add(12 * len))
            }
            Column::Document(array) | Column::Other(array) => {
                Extent::flat(repeated_text(array, repeats).saturating_add(12 * len))
            }
            Column::Dictionary(dictionary) if repeats.is_some() => {
                return Column::String(dictionary.strings()).repeated_extent(repeats);
            }
            Column::Object(objects) => {
                let fields = objects
                    .fields
                    .iter()
                    .map(|(_, child)| child.repeated_extent(repeats));
                fields.fold(Extent::default(), Extent::beside).nested()
            }
            Column::Array(arrays) => {
                let arrays = arrays.measurable();
                let repeats = item_repeats(arrays, repeats);
                arrays
                    .shared_items()
                    .repeated_extent(repeats.as_deref())
                    .nested()
            }
            Column::Mixed(mixed) => {
                let of_child = |(kind, child): (Kind, &Column)| {
                    let own: Option<Vec<usize>> = repeats.map(|all| mixed.rows_of(kind).pick(all));
                    child.repeated_extent(own.as_deref())
                };
                mixed
                    .children()
                    .map(of_child)
                    .fold(Extent::default(), Extent::beside)
            }
            Column::Bool(_) => Extent::flat(len / 8),
            Column::Dictionary(_) => Extent::flat(self.bytes()),
            Column::Int(_)
            | Column::Long(_)
            | Column::Double(_)
            | Column::Date(_)
            | Column::ObjectId(_)
            | Column::Decimal(_) => Extent::flat(len * self.width()),
        };
        own.beside(Extent::flat(OVERHEAD + 4 * len))
    }

    /// The most that [`Column::take`] allocates for each row. Text, BSON and items stay shared.
    pub fn cell_bytes(&self) -> usize {
        match self {
            Column::Constant(..) => 0,
            Column::Object(objects) => {
                let fields = objects.fields.iter().map(|(_, child)| child.cell_bytes());
                4 + fields.sum::<usize>()
            }
            Column::Mixed(mixed) => {
                let children = mixed.children().map(|(_, child)| child.cell_bytes());
                5 + children.max().unwrap_or(0)
            }
            flat => flat.width(),
        }
    }

    /// About how many bytes a copy of one row of a flat column takes.
    pub(super) fn width(&self) -> usize {
        match self {
            Column::String(_) | Column::Document(_) | Column::Other(_) | Column::Decimal(_) => 16,
            Column::ObjectId(_) => 12,
            Column::Int(_) => 4,
            _ => 8,
        }
    }
}

impl Batch {
    pub fn bytes(&self) -> usize {
        let metadata: usize = self.metadata.iter().map(|(_, column)| column.bytes()).sum();
        self.documents.bytes() + metadata
    }

    /// See [`Column::compacted`].
    pub fn compacted(&self) -> Batch {
        self.map(Column::compacted)
    }

    /// The same batch, with no hold on the array items of rows that were dropped. [`Batch::bytes`] leaves those out.
    pub fn without_dropped_items(&self) -> Batch {
        self.map(Column::without_dropped_items)
    }
}
