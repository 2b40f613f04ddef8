//! From a column of documents to the Arrow arrays of a layout that was designed for them.
//!
//! It works a column at a time. A field that has one type and is in every row keeps its buffers, unless it is text or
//! decimals, which the format lays out in another way. Any other is spread out to leave room for Arrow's nulls:
//!
//! ```text
//! column        Int [5]   Double [2.5]   String ["free"]   Missing x 1
//! price         5.0    2.5    null     null
//! price$string  null   null   "free"   null
//! price$type    int    null   null     null
//! ```
//!
//! Objects that are held as BSON are first opened into the columns that the layout has for them (`open`).

mod converted;
mod declared;
mod open;
mod scalars;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use aggrow_column::{Column, Kind, Objects, Shapes, masks};
use aggrow_value::Type;
use arrow::array::{
    ArrayRef, BinaryBuilder, Int8Array, ListArray, NullArray, RecordBatch, StringArray,
    StructArray, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::error::ArrowError;
pub use declared::DeclaredSchema;
use hashbrown::HashMap;

use super::{Absent, Form, Layout, Record, Slot};
use crate::profile::objects_of;

type Result<T> = std::result::Result<T, ArrowError>;

pub fn shred(layout: &Layout, documents: &Column) -> Result<RecordBatch> {
    let objects = Sparse::dense(objects_of(documents).ok_or_else(misfit)?);
    Ok(shred_record(&layout.document, &objects)?.into())
}

/// Only a query that runs twice, once for its profile, can come to this.
fn misfit() -> ArrowError {
    ArrowError::SchemaError("a value has no column: the documents changed between two runs".into())
}

/// Values for some rows of an Arrow array. The other rows are null.
struct Sparse {
    values: Column,
    /// A bit for each row of the array. As many are set as there are values.
    rows: BooleanBuffer,
}

impl Sparse {
    fn dense(values: Column) -> Sparse {
        Sparse {
            rows: masks::filled(values.len(), true),
            values,
        }
    }

    /// Other values for the same rows.
    fn with_values(&self, values: Column) -> Sparse {
        Sparse {
            values,
            rows: self.rows.clone(),
        }
    }

    fn rows_of(&self, accepts: impl Fn(Kind) -> bool) -> BooleanBuffer {
        masks::spread(&self.rows, &self.values.mask_kinds(accepts))
    }

    fn only(&self, accepts: impl Fn(Kind) -> bool) -> Sparse {
        let mask = self.values.mask_kinds(accepts);
        Sparse {
            values: self.values.filter(&mask),
            rows: masks::spread(&self.rows, &mask),
        }
    }

    /// The values of one kind, if there are any, with a constant written out.
    fn part(&self, kind: Kind) -> Option<Sparse> {
        let part = self.values.part(kind).filter(|part| !part.is_empty())?;
        Some(Sparse {
            values: part.expanded(),
            rows: self.rows_of(|own| own == kind),
        })
    }

    fn objects(&self) -> Option<Sparse> {
        Some(Sparse {
            values: objects_of(&self.values).filter(|objects| !objects.is_empty())?,
            rows: self.rows_of(Kind::is_object),
        })
    }

    /// The length of the array.
    fn len(&self) -> usize {
        self.rows.len()
    }
}

/// `None` if every row has a value.
fn nulls(rows: &BooleanBuffer) -> Option<NullBuffer> {
    Some(NullBuffer::new(rows.clone())).filter(|nulls| nulls.null_count() > 0)
}

/// The format's arrays have offsets of 32 bits.
fn check_offset(end: usize) -> Result<()> {
    match i32::try_from(end) {
        Ok(_) => Ok(()),
        Err(_) => Err(ArrowError::InvalidArgumentError(format!(
            "one field of a batch has {end} bytes or items, which is too many; use a smaller batch size"
        ))),
    }
}

fn shred_record(record: &Record, objects: &Sparse) -> Result<StructArray> {
    let names = record.fields.iter().map(|(name, _)| name.as_bytes());
    let indexes: HashMap<&[u8], u32> = names.zip(0..).collect();
    let opened = open::open(record, &indexes, &objects.values);
    let columns = &opened.columns;
    // The record's index for each of the columns.
    let index = |name: &str| indexes.get(name.as_bytes()).copied();
    let places: Vec<Option<u32>> = columns.fields.iter().map(|(name, _)| index(name)).collect();

    let mut fields = vec![Column::missing(columns.len); record.fields.len()];
    for ((_, values), place) in columns.fields.iter().zip(&places) {
        if let Some(place) = *place {
            fields[place as usize] = values.clone();
        }
    }
    let mut arrays = Vec::new();
    for ((_, slot), values) in record.fields.iter().zip(fields) {
        arrays.extend(shred_slot(slot, &objects.with_values(values))?);
    }
    if record.order.is_some() {
        arrays.push(orders(columns, &places, &objects.rows));
    }
    if record.whole.is_some() {
        let irregular = masks::spread(&objects.rows, &opened.irregular);
        arrays.push(as_bson(objects, &irregular, |_, _, payload| payload)?);
    }
    StructArray::try_new(record.arrow_fields(), arrays, nulls(&objects.rows))
}

/// The `$order` column: the record's indexes of an object's fields, such as `2,0,1`, unless they rise.
fn orders(objects: &Objects, places: &[Option<u32>], rows: &BooleanBuffer) -> ArrayRef {
    let text = |order: &[u32]| {
        let indexes = || order.iter().filter_map(|&field| places[field as usize]);
        if indexes().is_sorted() {
            return None;
        }
        let mut text = String::with_capacity(4 * order.len());
        for index in indexes() {
            text.push_str(itoa::Buffer::new().format(index));
            text.push(',');
        }
        text.pop();
        Some(text)
    };
    let Shapes { ids, orders } = objects.shapes.clone().unwrap_or_else(|| Shapes {
        ids: vec![0; objects.len].into(),
        orders: Arc::new(vec![(0..objects.fields.len() as u32).collect()]),
    });
    let texts: Vec<Option<String>> = orders.iter().map(|order| text(order)).collect();
    let mut ids = ids.iter();
    let of_row = |has_object: bool| {
        let id = if has_object { ids.next() } else { None };
        id.and_then(|&id| texts[id as usize].as_deref())
    };
    Arc::new(rows.iter().map(of_row).collect::<StringArray>())
}

/// The BSON of the values in the `wanted` rows. `keep` gets a row, its type byte with its payload, and its payload.
fn as_bson(
    values: &Sparse,
    wanted: &BooleanBuffer,
    mut keep: impl for<'a> FnMut(usize, &'a [u8], &'a [u8]) -> &'a [u8],
) -> Result<ArrayRef> {
    let rank = masks::ranks(&values.rows);
    let mut array = BinaryBuilder::with_capacity(values.len(), 0);
    let mut typed = Vec::new();
    let mut next = 0;
    for row in wanted.set_indices() {
        typed.clear();
        typed.push(0);
        typed[0] = values.values.write_bson(rank(row), &mut typed) as u8;
        let bytes = keep(row, &typed, &typed[1..]);
        check_offset(array.values_slice().len() + bytes.len())?;
        array.append_nulls(row - next);
        array.append_value(bytes);
        next = row + 1;
    }
    array.append_nulls(values.len() - next);
    Ok(Arc::new(array.finish()))
}

/// The `$type` column under way. It takes no notice of tags if the slot has no such column.
struct Tags(Option<Vec<i8>>);

impl Tags {
    /// No type has this byte.
    const NONE: i8 = 0;

    fn set(&mut self, row: usize, tag: i8) {
        if let Tags(Some(tags)) = self {
            tags[row] = tag;
        }
    }

    fn set_all(&mut self, rows: &BooleanBuffer, kind: Type) {
        if let Tags(Some(tags)) = self {
            for row in rows.set_indices() {
                tags[row] = kind as i8;
            }
        }
    }

    fn finish(self) -> Option<ArrayRef> {
        let Tags(tags) = self;
        let tags = tags?;
        let tagged = masks::of(&tags, |tag| tag != Tags::NONE);
        Some(Arc::new(Int8Array::new(tags.into(), nulls(&tagged))))
    }
}

/// A slot's arrays, in the order of its Arrow fields.
fn shred_slot(slot: &Slot, values: &Sparse) -> Result<Vec<ArrayRef>> {
    let len = values.len();
    let mut tags = Tags(slot.tag.as_ref().map(|_| vec![Tags::NONE; len]));
    if slot.absent == Absent::Missing
        && let Some(null) = values.part(Kind::Null)
    {
        tags.set_all(&null.rows, Type::Null);
    }

    // The rows whose values no column has taken yet.
    let mut rest = values.rows_of(|kind| !matches!(kind, Kind::Missing | Kind::Null));
    let mut arrays = Vec::with_capacity(slot.columns.len() + 1);
    for (_, form) in &slot.columns {
        let array = match shred_form(slot, form, values, &mut tags)? {
            Some(array) => array,
            None if matches!(form, Form::Null) => Arc::new(NullArray::new(len)),
            None => new_null_array(&form.data_type(), len),
        };
        rest = match array.logical_nulls() {
            Some(nulls) => &rest & &!nulls.inner(),
            None => masks::filled(len, false),
        };
        arrays.push(array);
    }

    if rest.count_set_bits() > 0 {
        let raw = slot.position(|form| matches!(form, Form::Raw));
        let raw = raw.ok_or_else(misfit)?;
        arrays[raw] = as_bson(values, &rest, |row, typed, _| {
            if raw == 0 {
                tags.set(row, typed[0] as i8);
            }
            typed
        })?;
    }
    arrays.extend(tags.finish());
    Ok(arrays)
}

/// The array of those values that belong in one of a slot's columns. `None` stands for an array of nulls.
fn shred_form(
    slot: &Slot,
    form: &Form,
    values: &Sparse,
    tags: &mut Tags,
) -> Result<Option<ArrayRef>> {
    let of_kind = |kind, convert: &mut dyn FnMut(&Sparse) -> Result<ArrayRef>| {
        values.part(kind).map(|part| convert(&part)).transpose()
    };
    match form {
        // What is left for `Raw` is known only once the other columns have taken theirs.
        Form::Null | Form::Raw => Ok(None),
        Form::Bool => of_kind(Kind::Bool, &mut scalars::spread),
        Form::Date => of_kind(Kind::Date, &mut scalars::spread),
        Form::ObjectId => of_kind(Kind::ObjectId, &mut scalars::spread),
        Form::Int | Form::Long | Form::Double => scalars::numbers(slot, form, values, tags),
        Form::String => of_kind(Kind::String, &mut scalars::strings),
        Form::Binary => of_kind(Kind::Other, &mut scalars::binaries),
        Form::Uuid => of_kind(Kind::Other, &mut scalars::uuids),
        &Form::Decimal { precision, scale } => of_kind(Kind::Decimal, &mut |decimals| {
            scalars::decimals(decimals, precision, scale, tags)
        }),
        Form::Numbers(field) => converted::array(&values.only(Kind::is_number), field)
            .map(Some)
            .map_err(|_| misfit()),
        Form::Encoded(kind) => {
            let rows = match kind {
                Type::Array => values.rows_of(|own| own == Kind::Array),
                _ => values.rows_of(Kind::is_object),
            };
            as_bson(values, &rows, |_, typed, _| typed).map(Some)
        }
        Form::Array(items) => of_kind(Kind::Array, &mut |arrays| shred_arrays(items, arrays)),
        Form::Object(record) => match values.objects() {
            Some(objects) => Ok(Some(Arc::new(shred_record(record, &objects)?))),
            None => Ok(None),
        },
    }
}

fn shred_arrays(slot: &Slot, arrays: &Sparse) -> Result<ArrayRef> {
    let Column::Array(lists) = &arrays.values else {
        unreachable!("a part of that kind has this layout");
    };
    check_offset(lists.item_count())?;
    let lists = lists.contiguous();
    let nulls = nulls(&arrays.rows);
    let offsets = if nulls.is_none() {
        OffsetBuffer::new(lists.offsets.inner().clone().into())
    } else {
        let mut lengths = lists.lengths();
        let length = |has_array| if has_array { lengths.next() } else { None };
        let lengths = arrays.rows.iter().map(length);
        OffsetBuffer::from_lengths(lengths.map(|length| length.unwrap_or(0) as usize))
    };
    let mut columns = shred_slot(slot, &Sparse::dense(lists.items.clone()))?;
    let items = if slot.is_one_column() {
        columns.remove(0)
    } else {
        Arc::new(StructArray::try_new(
            slot.arrow_fields().into(),
            columns,
            None,
        )?)
    };
    let item = slot.item_field().into();
    Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls)?))
}
