//! Choosing rows of one column.

use std::ops::Range;

use arrow::array::{Array, GenericByteViewArray, PrimitiveArray, StringViewArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowPrimitiveType, ByteViewType};

use crate::{Column, Dictionary, FixedBytes, Rows};

/// How many entries a dictionary may have for each row that keeps it. The batches of a row group share one.
const MAX_UNUSED: usize = 32;

fn take<A: Array + Clone + 'static>(array: &A, rows: &Rows) -> A {
    let taken = arrow_select::take::take(array, &rows.0, None).expect("rows are in bounds");
    taken
        .as_any()
        .downcast_ref::<A>()
        .expect("take keeps the type")
        .clone()
}

impl Dictionary {
    pub fn strings(&self) -> StringViewArray {
        take(&*self.values, &self.codes)
    }
}

impl Column {
    pub fn take(&self, rows: &Rows) -> Column {
        match self {
            Column::Constant(constant, _) => Column::Constant(constant.clone(), rows.len()),
            Column::Bool(array) => Column::Bool(take(array, rows)),
            Column::Int(array) => Column::Int(take(array, rows)),
            Column::Long(array) => Column::Long(take(array, rows)),
            Column::Double(array) => Column::Double(take(array, rows)),
            Column::Date(array) => Column::Date(take(array, rows)),
            Column::String(array) => Column::String(take(array, rows)),
            Column::Dictionary(Dictionary { codes, values }) => Column::Dictionary(Dictionary {
                codes: Rows(take(&codes.0, rows)),
                values: values.clone(),
            }),
            Column::Object(objects) => objects.take(rows).into(),
            Column::Document(array) => Column::Document(take(array, rows)),
            Column::Array(arrays) => arrays.take(rows),
            Column::ObjectId(ids) => Column::ObjectId(ids.take(rows)),
            Column::Decimal(decimals) => Column::Decimal(decimals.take(rows)),
            Column::Other(array) => Column::Other(take(array, rows)),
            Column::Mixed(mixed) => mixed.take(rows),
        }
    }

    pub fn filter(&self, mask: &BooleanBuffer) -> Column {
        if mask.count_set_bits() == self.len() {
            self.clone()
        } else {
            self.take(&Rows::of(mask))
        }
    }

    pub fn slice(&self, range: Range<usize>) -> Column {
        let (start, len) = (range.start, range.len());
        match self {
            _ if len == self.len() => self.clone(),
            Column::Int(array) => Column::Int(array.slice(start, len)),
            Column::Long(array) => Column::Long(array.slice(start, len)),
            Column::Double(array) => Column::Double(array.slice(start, len)),
            Column::Date(array) => Column::Date(array.slice(start, len)),
            Column::String(array) => Column::String(array.slice(start, len)),
            Column::Document(array) => Column::Document(array.slice(start, len)),
            Column::Dictionary(Dictionary { codes, values }) => Column::Dictionary(Dictionary {
                codes: codes.slice(range),
                values: values.clone(),
            }),
            Column::Constant(constant, _) => Column::Constant(constant.clone(), len),
            Column::Bool(array) => Column::Bool(array.slice(start, len)),
            Column::ObjectId(ids) => Column::ObjectId(ids.slice(range)),
            Column::Decimal(decimals) => Column::Decimal(decimals.slice(range)),
            Column::Other(array) => Column::Other(array.slice(start, len)),
            Column::Object(objects) => objects.slice(range).into(),
            _ => self.take(&(range.start as u32..range.end as u32).collect()),
        }
    }

    /// The same values, without a hold on the memory of rows that were dropped.
    pub fn compacted(&self) -> Column {
        match self {
            Column::Int(array) => Column::Int(own_numbers(array)),
            Column::Long(array) => Column::Long(own_numbers(array)),
            Column::Double(array) => Column::Double(own_numbers(array)),
            Column::Date(array) => Column::Date(own_numbers(array)),
            Column::String(array) => Column::String(compacted(array)),
            Column::Dictionary(dictionary)
                if dictionary.values.len() > MAX_UNUSED * dictionary.codes.len() =>
            {
                Column::String(compacted(&dictionary.strings()))
            }
            Column::Dictionary(Dictionary { codes, values }) => Column::Dictionary(Dictionary {
                codes: Rows(own_numbers(&codes.0)),
                values: values.clone(),
            }),
            Column::Document(array) => Column::Document(compacted(array)),
            Column::ObjectId(ids) => Column::ObjectId(own_bytes(ids)),
            Column::Decimal(decimals) => Column::Decimal(own_bytes(decimals)),
            Column::Other(array) => Column::Other(compacted(array)),
            Column::Object(objects) => objects
                .filter_map(|_, child| Some(child.compacted()))
                .into(),
            Column::Array(arrays) => arrays.with_items(arrays.items.compacted()),
            Column::Mixed(_) => self.map_parts(Column::compacted),
            _ => self.clone(),
        }
    }
}

/// Copies the bytes in use, if they are under a third of those held.
fn compacted<T: ByteViewType>(array: &GenericByteViewArray<T>) -> GenericByteViewArray<T> {
    let held: usize = array
        .data_buffers()
        .iter()
        .map(|buffer| buffer.capacity().max(buffer.len()))
        .sum();
    let is_slice = array.views().inner().len() * 2 < array.views().inner().capacity();
    if is_slice || array.total_buffer_bytes_used() * 3 < held {
        array.gc()
    } else {
        array.clone()
    }
}

fn own_bytes<const N: usize>(values: &FixedBytes<N>) -> FixedBytes<N> {
    if values.buffer().len() * 2 < values.buffer().capacity() {
        values.values().to_vec().into()
    } else {
        values.clone()
    }
}

fn own_numbers<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>) -> PrimitiveArray<T> {
    let buffer = array.values().inner();
    if buffer.len() * 2 < buffer.capacity() {
        PrimitiveArray::new(array.values().to_vec().into(), None)
    } else {
        array.clone()
    }
}
