//! Spills and shuffles need columns as bytes and back, with nothing changed, not even the places of missing fields.
//!
//! The bytes are the columns' own buffers, packed only in ways that cost little more than a copy. They are for the
//! build that wrote them, and are no file format.

mod doubles;
mod fixed;
mod integers;
mod repeats;
mod texts;
mod wide;

use std::sync::Arc;

use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{ArrowNativeType, ToByteSlice};
use doubles::doubles;
use integers::integers;
use repeats::SharedViews;
use texts::{binaries, strings};

use crate::layout::mixed::Children;
use crate::{Arrays, Column, Dictionary, Kind, Limit, Mixed, Objects, Shapes, cpu};

/// The tags that are no [`Kind`].
const CONSTANT: usize = Kind::COUNT;
const DICTIONARY: usize = Kind::COUNT + 1;
const MIXED: usize = Kind::COUNT + 2;
const REPEATED: usize = Kind::COUNT + 3;

/// Up to this many field orders, writing all of them is quicker than finding those in use.
const FEW_ORDERS: usize = 8;

#[derive(Default)]
pub struct EncodedBatch {
    pub bytes: Vec<u8>,
    /// About how much memory the columns take once they are decoded, apart from their [`Column::fixed_bytes`].
    pub decoded_bytes: usize,
}

impl EncodedBatch {
    pub fn new(columns: &[Column]) -> EncodedBatch {
        let estimate: usize = columns.iter().map(Column::bytes).sum();
        let mut encoded = EncodedBatch {
            bytes: Vec::with_capacity(estimate),
            decoded_bytes: 0,
        };
        columns.iter().for_each(|column| encoded.put_column(column));
        encoded
    }

    /// The columns of those bytes. `None` if they are not encoded ones.
    pub fn decode(mut bytes: &[u8]) -> Option<Vec<Column>> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| column(&mut bytes))).collect()
    }

    fn put(&mut self, number: usize) {
        self.bytes.extend_from_slice(&number.to_ne_bytes());
        self.decoded_bytes += size_of::<usize>();
    }

    fn put_all<T: ArrowNativeType>(&mut self, items: &[T]) {
        self.put(size_of_val(items));
        self.bytes.extend_from_slice(items.to_byte_slice());
        self.decoded_bytes += size_of_val(items);
    }

    fn put_column(&mut self, column: &Column) {
        if let Some(SharedViews { first_rows, codes }) = SharedViews::of_long_values(column) {
            self.put(REPEATED);
            self.put(column.len());
            self.put_integers(&codes);
            self.decoded_bytes += column.len() * size_of::<u128>();
            return self.put_column(&column.take(&first_rows.into()));
        }
        let kind = column.kind().map_or(MIXED, |kind| kind as usize);
        match column {
            Column::Constant(..) if kind > Kind::Null as usize => self.put(CONSTANT),
            Column::Dictionary(own) if !is_worth_writing(own) => {
                return self.put_column(&Column::String(own.strings()));
            }
            Column::Dictionary(_) => self.put(DICTIONARY),
            _ => self.put(kind),
        }
        self.put(column.len());
        match column {
            Column::Constant(..) if kind <= Kind::Null as usize => {}
            Column::Constant(constant, _) => self.put_column(&Column::from_iter([constant.get()])),
            Column::Bool(array) => self.put_all(&array.values().sliced()),
            Column::Int(array) => self.put_integers(array.values()),
            Column::Long(array) => self.put_integers(array.values()),
            Column::Double(array) => self.put_doubles(array.values()),
            Column::Date(array) => self.put_integers(array.values()),
            Column::ObjectId(ids) => self.put_object_ids(ids),
            Column::Decimal(decimals) => self.put_decimals(decimals),
            Column::String(array) => self.put_texts(array),
            Column::Document(array) | Column::Other(array) => self.put_texts(array),
            Column::Dictionary(Dictionary { codes, values }) => {
                self.put_integers(codes);
                self.put_texts(values);
            }
            Column::Array(arrays) => {
                let arrays = arrays.trimmed();
                // Contiguous arrays need no starts.
                let starts = if arrays.is_contiguous() {
                    &[]
                } else {
                    arrays.starts()
                };
                self.put_integers(&arrays.lengths().collect::<Vec<_>>());
                self.put_integers(starts);
                self.decoded_bytes += size_of_val(arrays.starts()) - size_of_val(starts);
                self.put_column(arrays.shared_items());
            }
            Column::Mixed(mixed) => {
                self.put_integers(&cpu::map(mixed.kinds(), |kind| kind as u8));
                self.put(mixed.children().count());
                mixed
                    .children()
                    .for_each(|(_, child)| self.put_column(child));
            }
            Column::Object(objects) => {
                self.put(objects.fields.len());
                for (name, child) in &objects.fields {
                    self.put_all(name.as_bytes());
                    self.put_column(child);
                }
                match &objects.shapes {
                    Some(shapes) if objects.len > 0 => self.put_shapes(shapes),
                    _ => self.put(0),
                }
            }
        }
    }

    fn put_shapes(&mut self, Shapes { ids, orders }: &Shapes) {
        if orders.len() <= FEW_ORDERS {
            self.put(orders.len());
            orders.iter().for_each(|order| self.put_all(order));
            return self.put_integers(ids);
        }
        let SharedViews { first_rows, codes } = SharedViews::of(ids);
        self.put(first_rows.len());
        for row in first_rows {
            self.put_all(&orders[ids[row as usize] as usize]);
        }
        self.put_integers(&codes);
    }
}

/// Whether a dictionary is small beside its rows. A larger one may be mostly unused.
fn is_worth_writing(Dictionary { codes, values }: &Dictionary) -> bool {
    4 * values.views().len() <= codes.len()
        && values.total_buffer_bytes_used() <= size_of::<u128>() * codes.len()
}

fn column(bytes: &mut &[u8]) -> Option<Column> {
    let tag = number(bytes)?;
    let len = number(bytes).filter(|&len| Limit::ROWS.allows(len))?;
    Some(match (tag, Kind::ALL.get(tag)) {
        (CONSTANT, _) => Column::Constant(column(bytes)?.constant(0), len),
        (DICTIONARY, _) => Column::Dictionary(Dictionary {
            codes: integers(bytes)?.into(),
            values: Arc::new(strings(bytes)?),
        }),
        (REPEATED, _) => {
            let codes = integers::<u32>(bytes)?;
            let values = column(bytes)?;
            let are_valid = codes.iter().all(|&code| (code as usize) < values.len());
            are_valid.then(|| values.take(&codes.into()))?
        }
        (MIXED, _) => {
            let kinds = integers::<u8>(bytes)?
                .iter()
                .map(|&kind| Kind::ALL.get(kind as usize).copied())
                .collect::<Option<_>>()?;
            let mut children = Children::default();
            for _ in 0..number(bytes)? {
                let child = column(bytes)?;
                let kind = child.kind()?;
                children[kind as usize] = Some(child);
            }
            Mixed::assemble(kinds, children)
        }
        (_, kind) => match kind? {
            Kind::Missing => Column::missing(len),
            Kind::Null => Column::null(len),
            Kind::Bool => Column::bools(BooleanBuffer::new(Buffer::from(slice(bytes)?), 0, len)),
            Kind::Int => Column::Int(integers::<i32>(bytes)?.into()),
            Kind::Long => Column::Long(integers::<i64>(bytes)?.into()),
            Kind::Double => Column::Double(doubles(bytes)?.into()),
            Kind::Date => Column::Date(integers::<i64>(bytes)?.into()),
            Kind::String => Column::String(strings(bytes)?),
            Kind::Document => Column::Document(binaries(bytes)?),
            Kind::ObjectId => Column::ObjectId(fixed::object_ids(bytes)?),
            Kind::Decimal => Column::Decimal(fixed::decimals(bytes)?),
            Kind::Other => Column::Other(binaries(bytes)?),
            Kind::Array => arrays(bytes)?,
            Kind::Object => objects(len, bytes)?.into(),
        },
    })
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    Some(usize::from_ne_bytes(
        bytes.split_off(..size_of::<usize>())?.try_into().ok()?,
    ))
}

fn slice<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = number(bytes)?;
    bytes.split_off(..len)
}

fn all<T: ArrowNativeType + bytemuck::Pod>(bytes: &mut &[u8]) -> Option<Vec<T>> {
    Some(bytemuck::pod_collect_to_vec(slice(bytes)?))
}

fn arrays(bytes: &mut &[u8]) -> Option<Column> {
    let lengths = integers::<u32>(bytes)?;
    let starts = integers::<u32>(bytes)?;
    let items = column(bytes)?;
    if !starts.is_empty() {
        return Arrays::from_views(starts, lengths, items).map(Column::from);
    }
    let count: usize = lengths.iter().map(|&length| length as usize).sum();
    let are_valid = count == items.len() && Limit::ITEMS.allows(count);
    are_valid.then(|| Arrays::with_lengths(lengths.into_iter(), items))
}

fn objects(len: usize, bytes: &mut &[u8]) -> Option<Objects> {
    let fields = (0..number(bytes)?)
        .map(|_| Some((str::from_utf8(slice(bytes)?).ok()?.into(), column(bytes)?)));
    let fields = fields.collect::<Option<_>>()?;
    let orders = (0..number(bytes)?)
        .map(|_| all(bytes))
        .collect::<Option<Vec<_>>>()?;
    let shapes = if orders.is_empty() {
        None
    } else {
        Some(Shapes {
            ids: integers(bytes)?.into(),
            orders: Arc::new(orders),
        })
    };
    Some(Objects {
        len,
        fields,
        shapes,
    })
}
