//! How much memory a column holds.

use aggrow_value::bson::payload_size;
use arrow::array::GenericByteViewArray;
use arrow::datatypes::ByteViewType;

use crate::{Batch, Column, Dictionary, Kind};

/// What a column costs apart from its rows.
const OVERHEAD: usize = 160;

fn of_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
    let held: usize = array
        .data_buffers()
        .iter()
        .map(|buffer| buffer.capacity().max(buffer.len()))
        .sum();
    let used = array.total_buffer_bytes_used();
    // Buffers that are mostly unused are shared with other columns, since one that is kept has been compacted.
    16 * array.views().len() + if held > 3 * used { used } else { held }
}

impl Column {
    /// An estimate, which errs upwards for a column that has been [compacted](Column::compacted).
    pub fn bytes(&self) -> usize {
        let len = self.len();
        OVERHEAD
            + match self {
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
                Column::Array(arrays) => 4 * len + arrays.items.bytes(),
                Column::Mixed(mixed) => {
                    5 * len
                        + mixed
                            .children()
                            .map(|(_, child)| child.bytes())
                            .sum::<usize>()
                }
            }
    }
}

impl Column {
    /// About how many bytes it takes once each row has a copy of its own, and how deep its columns nest.
    pub fn extent(&self) -> (usize, usize) {
        let len = self.len();
        let of_all = |children: &mut dyn Iterator<Item = &Column>| {
            children
                .map(Column::extent)
                .fold((0, 0), |(sum, most), (bytes, depth)| {
                    (bytes + sum, depth.max(most))
                })
        };
        let ((bytes, depth), is_level) = match self {
            Column::Constant(constant, _) => ((len * payload_size(constant.get()), 0), false),
            Column::String(array) => ((12 * len + array.total_buffer_bytes_used(), 0), false),
            Column::Document(array) | Column::Other(array) => {
                ((12 * len + array.total_buffer_bytes_used(), 0), false)
            }
            Column::Object(objects) => (
                of_all(&mut objects.fields.iter().map(|(_, child)| child)),
                true,
            ),
            Column::Array(arrays) => (arrays.items.extent(), true),
            Column::Mixed(mixed) => (of_all(&mut mixed.children().map(|(_, child)| child)), false),
            _ => ((self.bytes(), 0), false),
        };
        (OVERHEAD + 4 * len + bytes, depth + usize::from(is_level))
    }

    /// About how many bytes a [take](Column::take) of those rows allocates. Text and BSON are shared, not copied.
    pub fn bytes_of(&self, rows: &[u32]) -> usize {
        match self {
            Column::Constant(..) => 0,
            Column::Object(objects) => objects
                .fields
                .iter()
                .map(|(_, child)| child.bytes_of(rows))
                .sum(),
            Column::Array(arrays) => {
                let items: usize = rows
                    .iter()
                    .map(|&row| arrays.range(row as usize).len())
                    .sum();
                4 * rows.len() + items * (4 + arrays.items.bytes_per_row())
            }
            Column::Mixed(mixed)
                if mixed
                    .children()
                    .any(|(kind, _)| matches!(kind, Kind::Array | Kind::Object)) =>
            {
                let own = |kind| {
                    rows.iter()
                        .filter(move |&&row| mixed.kinds()[row as usize] == kind)
                };
                let of_kind = |(kind, child): (Kind, &Column)| {
                    child.bytes_of(
                        &own(kind)
                            .map(|&row| mixed.locate(row as usize).1 as u32)
                            .collect::<Vec<_>>(),
                    )
                };
                5 * rows.len() + mixed.children().map(of_kind).sum::<usize>()
            }
            _ => rows.len() * self.bytes_per_row(),
        }
    }

    fn bytes_per_row(&self) -> usize {
        match self {
            Column::String(_) | Column::Document(_) | Column::Other(_) | Column::Decimal(_) => 16,
            Column::ObjectId(_) => 12,
            Column::Object(_) | Column::Array(_) | Column::Mixed(_) => {
                self.bytes() / self.len().max(1)
            }
            _ => 8,
        }
    }
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.documents.bytes()
            + self
                .metadata
                .iter()
                .map(|(_, column)| column.bytes())
                .sum::<usize>()
    }

    /// See [`Column::compacted`].
    pub fn compacted(&self) -> Batch {
        self.map(Column::compacted)
    }
}
