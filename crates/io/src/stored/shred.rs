//! From BSON documents to the columns of a layout that was designed for them.

use std::sync::Arc;

use aggrow_value::Type;
use aggrow_value::bson::{self, Element};
use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBuilder, Decimal128Builder, FixedSizeBinaryBuilder,
    Float64Builder, Int8Builder, Int32Builder, Int64Builder, ListArray, NullArray,
    NullBufferBuilder, RecordBatch, StringBuilder, StructArray, TimestampMillisecondBuilder,
};
use arrow::buffer::OffsetBuffer;
use hashbrown::HashMap;

use super::{Absent, Form, Layout, Record, SCALE_TAG, Slot};
use crate::profile::{elements, fixed_point, has_plain_indexes};

const FITS: &str = "the layout was designed for these documents";

pub fn shred<'a>(layout: &Layout, documents: impl Iterator<Item = &'a [u8]>) -> RecordBatch {
    let mut writer = RecordWriter::new(&layout.document);
    documents.for_each(|document| writer.push(Some(document)));
    writer.finish().into()
}

struct RecordWriter<'a> {
    record: &'a Record,
    indexes: HashMap<&'a [u8], usize>,
    slots: Vec<SlotWriter<'a>>,
    order: StringBuilder,
    whole: BinaryBuilder,
    validity: NullBufferBuilder,
    /// The fields of the latest object.
    shape: Vec<usize>,
}

impl<'a> RecordWriter<'a> {
    fn new(record: &'a Record) -> RecordWriter<'a> {
        RecordWriter {
            record,
            indexes: record
                .fields
                .iter()
                .map(|(name, _)| name.as_bytes())
                .zip(0..)
                .collect(),
            slots: record
                .fields
                .iter()
                .map(|(_, slot)| SlotWriter::new(slot))
                .collect(),
            order: StringBuilder::with_capacity(0, 0),
            whole: BinaryBuilder::with_capacity(0, 0),
            validity: NullBufferBuilder::new(0),
            shape: Vec::new(),
        }
    }

    fn push(&mut self, document: Option<&[u8]>) {
        let (row, mut is_held) = (self.validity.len(), true);
        self.shape.clear();
        for Element {
            kind,
            name,
            payload,
        } in document.into_iter().flat_map(elements)
        {
            let next = self.shape.last().map_or(0, |last| last + 1);
            let guess = self
                .record
                .fields
                .get(next)
                .filter(|(field, _)| field.as_bytes() == name)
                .map(|_| next);
            match guess
                .or_else(|| self.indexes.get(name).copied())
                .filter(|&index| self.slots[index].len == row)
            {
                Some(index) => {
                    self.slots[index].push(kind, payload);
                    self.shape.push(index);
                    is_held &= self.record.whole.is_none() || has_plain_indexes(kind, payload);
                }
                None => is_held = false,
            }
        }
        if self.shape.len() < self.slots.len() {
            self.slots
                .iter_mut()
                .filter(|slot| slot.len == row)
                .for_each(|slot| slot.push(Type::Missing, &[]));
        }
        if self.record.order.is_some() {
            let listed = || {
                self.shape
                    .iter()
                    .map(usize::to_string)
                    .collect::<Vec<_>>()
                    .join(",")
            };
            self.order
                .append_option((!self.shape.is_sorted()).then(listed));
        }
        if self.record.whole.is_some() {
            self.whole.append_option(document.filter(|_| !is_held));
        }
        self.validity.append(document.is_some());
    }

    fn finish(mut self) -> StructArray {
        let mut arrays: Vec<ArrayRef> = self
            .slots
            .into_iter()
            .flat_map(SlotWriter::finish)
            .collect();
        arrays.extend(
            self.record
                .order
                .as_ref()
                .map(|_| Arc::new(self.order.finish()) as ArrayRef),
        );
        arrays.extend(
            self.record
                .whole
                .as_ref()
                .map(|_| Arc::new(self.whole.finish()) as ArrayRef),
        );
        StructArray::new(self.record.arrow_fields(), arrays, self.validity.finish())
    }
}

struct SlotWriter<'a> {
    slot: &'a Slot,
    columns: Vec<Values<'a>>,
    tags: Int8Builder,
    len: usize,
}

impl<'a> SlotWriter<'a> {
    fn new(slot: &'a Slot) -> SlotWriter<'a> {
        SlotWriter {
            slot,
            columns: slot
                .columns
                .iter()
                .map(|(_, form)| Values::new(form))
                .collect(),
            tags: Int8Builder::with_capacity(0),
            len: 0,
        }
    }

    /// The column for a value, and its tag.
    #[inline]
    fn place(&self, kind: Type, payload: &[u8]) -> (Option<usize>, Option<i8>) {
        let find = |is_sought: &dyn Fn(&Form) -> bool| {
            self.slot
                .columns
                .iter()
                .position(|(_, form)| is_sought(form))
        };
        let exact = find(&|form| match (form, kind) {
            (Form::Bool, Type::Bool)
            | (Form::Int, Type::Int)
            | (Form::Long, Type::Long)
            | (Form::Double, Type::Double) => true,
            (Form::Date, Type::Date)
            | (Form::String, Type::String)
            | (Form::ObjectId, Type::ObjectId) => true,
            (Form::Object(_), Type::Object) | (Form::Array(_), Type::Array) => true,
            (Form::Binary, Type::Binary) => payload[4] == 0,
            (Form::Uuid, Type::Binary) => payload[..5] == [16, 0, 0, 0, 4],
            (&Form::Decimal { precision, scale }, Type::Decimal) => {
                scaled(payload, precision, scale).is_some()
            }
            _ => false,
        });
        match (kind, exact.map(|column| &self.slot.columns[column].1)) {
            (_, Some(&Form::Decimal { scale, .. })) => (
                exact,
                fixed_point(payload)
                    .filter(|&(_, own)| own != scale)
                    .map(|(_, own)| SCALE_TAG + own as i8),
            ),
            (_, Some(_)) | (Type::Missing, _) => (exact, None),
            (Type::Null, _) => (
                None,
                (self.slot.absent == Absent::Missing).then_some(kind as i8),
            ),
            (Type::Int | Type::Long, _) => (
                find(&|form| matches!(form, Form::Double))
                    .or_else(|| find(&|form| matches!(form, Form::Long))),
                Some(kind as i8),
            ),
            _ => {
                let raw = find(&|form| matches!(form, Form::Raw)).expect(FITS);
                (Some(raw), (raw == 0).then_some(kind as i8))
            }
        }
    }

    fn push(&mut self, kind: Type, payload: &[u8]) {
        let (place, tag) = self.place(kind, payload);
        for (index, column) in self.columns.iter_mut().enumerate() {
            column.push(kind, Some(payload).filter(|_| place == Some(index)));
        }
        if self.slot.tag.is_some() {
            self.tags.append_option(tag);
        }
        self.len += 1;
    }

    fn finish(mut self) -> Vec<ArrayRef> {
        let tags = self
            .slot
            .tag
            .as_ref()
            .map(|_| Arc::new(self.tags.finish()) as ArrayRef);
        self.columns
            .into_iter()
            .map(|column| column.finish(self.len))
            .chain(tags)
            .collect()
    }
}

/// A decimal's digits at a column's scale, if they fit its precision.
fn scaled(payload: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let (digits, own) = fixed_point(payload)?;
    digits
        .checked_mul(10i128.pow(scale.checked_sub(own)?.into()))
        .filter(|digits| digits.unsigned_abs() < 10u128.pow(precision.into()))
}

enum Values<'a> {
    Null,
    Bool(BooleanBuilder),
    Int(Int32Builder),
    Long(Int64Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder, u8, u8),
    Date(TimestampMillisecondBuilder),
    String(StringBuilder),
    /// The last so many bytes of the payload.
    Fixed(FixedSizeBinaryBuilder, usize),
    Binary(BinaryBuilder),
    Raw(BinaryBuilder),
    Object(Box<RecordWriter<'a>>),
    Array(Vec<i32>, NullBufferBuilder, Box<SlotWriter<'a>>),
}

impl<'a> Values<'a> {
    fn new(form: &'a Form) -> Values<'a> {
        let fixed = |len: usize| Values::Fixed(FixedSizeBinaryBuilder::new(len as i32), len);
        match form {
            Form::Null => Values::Null,
            Form::Bool => Values::Bool(BooleanBuilder::new()),
            Form::Int => Values::Int(Int32Builder::new()),
            Form::Long => Values::Long(Int64Builder::new()),
            Form::Double => Values::Double(Float64Builder::new()),
            &Form::Decimal { precision, scale } => Values::Decimal(
                Decimal128Builder::new().with_data_type(form.data_type()),
                precision,
                scale,
            ),
            Form::Date => {
                Values::Date(TimestampMillisecondBuilder::new().with_data_type(form.data_type()))
            }
            Form::String => Values::String(StringBuilder::new()),
            Form::ObjectId => fixed(12),
            Form::Uuid => fixed(16),
            Form::Binary => Values::Binary(BinaryBuilder::new()),
            Form::Raw => Values::Raw(BinaryBuilder::new()),
            Form::Object(record) => Values::Object(RecordWriter::new(record).into()),
            Form::Array(items) => Values::Array(
                vec![0],
                NullBufferBuilder::new(0),
                SlotWriter::new(items).into(),
            ),
        }
    }

    #[inline]
    fn push(&mut self, kind: Type, payload: Option<&[u8]>) {
        let integer = |bytes: &[u8]| match bytes.first_chunk() {
            Some(&long) => i64::from_le_bytes(long),
            None => i32::from_le_bytes(*bytes.first_chunk().expect(FITS)).into(),
        };
        let double = |bytes| {
            if kind == Type::Double {
                f64::from_bits(integer(bytes) as u64)
            } else {
                integer(bytes) as f64
            }
        };
        match self {
            Values::Null => {}
            Values::Bool(values) => values.append_option(payload.map(|bytes| bytes == [1])),
            Values::Int(values) => values.append_option(payload.map(|bytes| integer(bytes) as i32)),
            Values::Long(values) => values.append_option(payload.map(integer)),
            Values::Double(values) => values.append_option(payload.map(double)),
            Values::Decimal(values, precision, scale) => {
                values.append_option(payload.and_then(|bytes| scaled(bytes, *precision, *scale)))
            }
            Values::Date(values) => values.append_option(payload.map(integer)),
            Values::String(values) => {
                values.append_option(payload.map(|bytes| bson::text(bytes).expect(FITS)))
            }
            Values::Fixed(values, len) => match payload {
                Some(bytes) => values
                    .append_value(&bytes[bytes.len() - *len..])
                    .expect(FITS),
                None => values.append_null(),
            },
            Values::Binary(values) => values.append_option(payload.map(|bytes| &bytes[5..])),
            Values::Raw(values) => {
                values.append_option(payload.map(|bytes| [&[kind as u8], bytes].concat()))
            }
            Values::Object(record) => record.push(payload),
            Values::Array(offsets, validity, items) => {
                payload
                    .into_iter()
                    .flat_map(elements)
                    .for_each(|item| items.push(item.kind, item.payload));
                offsets.push(items.len as i32);
                validity.append(payload.is_some());
            }
        }
    }

    fn finish(self, len: usize) -> ArrayRef {
        match self {
            Values::Null => Arc::new(NullArray::new(len)),
            Values::Bool(mut values) => Arc::new(values.finish()),
            Values::Int(mut values) => Arc::new(values.finish()),
            Values::Long(mut values) => Arc::new(values.finish()),
            Values::Double(mut values) => Arc::new(values.finish()),
            Values::Decimal(mut values, ..) => Arc::new(values.finish()),
            Values::Date(mut values) => Arc::new(values.finish()),
            Values::String(mut values) => Arc::new(values.finish()),
            Values::Fixed(mut values, _) => Arc::new(values.finish()),
            Values::Binary(mut values) | Values::Raw(mut values) => Arc::new(values.finish()),
            Values::Object(record) => Arc::new(record.finish()),
            Values::Array(offsets, mut validity, items) => {
                let (slot, mut arrays) = (items.slot, items.finish());
                let items = if slot.is_one_column() {
                    arrays.remove(0)
                } else {
                    Arc::new(StructArray::new(slot.arrow_fields().into(), arrays, None))
                };
                Arc::new(ListArray::new(
                    slot.item_field().into(),
                    OffsetBuffer::new(offsets.into()),
                    items,
                    validity.finish(),
                ))
            }
        }
    }
}
