//! Choosing rows shares buffers with the column that they came from. An operator that keeps a few rows of each batch,
//! as a top-k does, would thereby keep its whole input, so it compacts what it keeps.

use arrow::array::{Array, GenericByteViewArray, PrimitiveArray};
use arrow::datatypes::{ArrowPrimitiveType, ByteViewType};

use crate::read::size::held_bytes;
use crate::{Column, Dictionary, FixedBytes, Rows};

/// How many entries a dictionary may have for each row that keeps it. The batches of a row group share one.
const MAX_UNUSED: usize = 32;

impl Column {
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
                codes: Rows::from_arrow(own_numbers(codes.as_arrow())),
                values: values.clone(),
            }),
            Column::Document(array) => Column::Document(compacted(array)),
            Column::ObjectId(ids) => Column::ObjectId(own_bytes(ids)),
            Column::Decimal(decimals) => Column::Decimal(own_bytes(decimals)),
            Column::Other(array) => Column::Other(compacted(array)),
            Column::Object(objects) => objects
                .filter_map(|_, child| Some(child.compacted()))
                .into(),
            Column::Array(arrays) => arrays.map_items(Column::compacted),
            Column::Mixed(_) => self.map_parts(Column::compacted),
            Column::Constant(..) | Column::Bool(_) => self.clone(),
        }
    }

    /// The same values, with only those arrays compacted that may hold the items of dropped rows. Such items are not in
    /// [`Column::bytes`], so a batch that waits in a queue must not hold them.
    pub(crate) fn without_dropped_items(&self) -> Column {
        match self {
            _ if !self.may_have_dropped_items() => self.clone(),
            Column::Array(arrays) if arrays.may_have_dropped_items() => self.compacted(),
            Column::Array(arrays) => arrays.map_items(Column::without_dropped_items),
            Column::Object(objects) => objects
                .filter_map(|_, child| Some(child.without_dropped_items()))
                .into(),
            Column::Mixed(_) => self.map_parts(Column::without_dropped_items),
            _ => self.clone(),
        }
    }

    /// Whether [`Column::without_dropped_items`] has anything to do.
    fn may_have_dropped_items(&self) -> bool {
        match self {
            Column::Array(arrays) => {
                arrays.may_have_dropped_items() || arrays.shared_items().may_have_dropped_items()
            }
            Column::Object(objects) => objects
                .fields
                .iter()
                .any(|(_, child)| child.may_have_dropped_items()),
            Column::Mixed(mixed) => mixed
                .children()
                .any(|(_, child)| child.may_have_dropped_items()),
            _ => false,
        }
    }
}

/// Copies the bytes in use, if they are under a third of those held.
fn compacted<T: ByteViewType>(array: &GenericByteViewArray<T>) -> GenericByteViewArray<T> {
    let held = held_bytes(array);
    let used = array.total_buffer_bytes_used();
    let is_slice = array.views().inner().len() * 2 < array.views().inner().capacity();
    if used * 3 < held {
        array.gc()
    } else if is_slice {
        // Copying only the views keeps a repeated value shared.
        let views = array.views().to_vec().into();
        // SAFETY: these are the views and the buffers of a valid array.
        unsafe { GenericByteViewArray::new_unchecked(views, array.data_buffers().clone(), None) }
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
