//! Rows share long strings and field orders, and a few rows taken from many keep all the orders of those. The memory
//! limit counts a shared value once, so the encoding must write it once, and only if a row has it.

use std::hash::Hash;

use arrow::array::GenericByteViewArray;
use arrow::datatypes::ByteViewType;
use hashbrown::HashMap;

use crate::Column;

/// Shorter values, on average, are quicker to write again than to look up.
const MIN_SHARED_BYTES: usize = 64;

/// Some rows, numbered by their distinct values.
pub struct SharedViews {
    /// The first row with each value.
    pub first_rows: Vec<u32>,
    /// For each row, the number of its value.
    pub codes: Vec<u32>,
}

impl SharedViews {
    pub fn of<T: Copy + Eq + Hash>(values: &[T]) -> SharedViews {
        let mut known = HashMap::new();
        let mut first_rows = Vec::new();
        let code = |(row, &value): (u32, &T)| {
            *known.entry(value).or_insert_with(|| {
                first_rows.push(row);
                first_rows.len() as u32 - 1
            })
        };
        let codes = (0..).zip(values).map(code).collect();
        SharedViews { first_rows, codes }
    }

    /// `None` unless several rows point to the same long text or BSON.
    pub fn of_long_values(column: &Column) -> Option<SharedViews> {
        match column {
            Column::String(array) => SharedViews::of_views(array),
            Column::Document(array) | Column::Other(array) => SharedViews::of_views(array),
            _ => None,
        }
    }

    fn of_views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Option<SharedViews> {
        let views = &array.views()[..];
        if array.total_buffer_bytes_used() < MIN_SHARED_BYTES * views.len() {
            return None;
        }
        Some(SharedViews::of(views)).filter(|repeats| repeats.first_rows.len() < views.len())
    }
}

#[cfg(test)]
#[test]
fn a_long_value_that_rows_share_is_written_once() {
    use aggrow_value::{Arena, Value};

    use crate::EncodedBatch;

    let texts = ["a".repeat(10_000), "b".repeat(10_000)];
    let values = Column::from_iter(texts.iter().map(|text| Value::String(text)));
    let encoded = EncodedBatch::new(&[values.take(&(0..1000).map(|row| row % 2).collect())]);
    assert!(encoded.bytes.len() < 25_000 && encoded.decoded_bytes < 50_000);
    let decoded = EncodedBatch::decode(&encoded.bytes).unwrap().remove(0);
    let arena = Arena::new();
    assert_eq!(decoded.len(), 1000);
    assert!((0..1000).all(|row| decoded.value(row, &arena).as_str() == Some(&texts[row % 2])));
}
