//! The size of documents once every row has a copy of its own, which bounds record batches and row groups.
//!
//! What a column takes in memory would not do: a constant, a dictionary or a repeated array is small until it is
//! written out.

use aggrow_column::{Column, Dictionary, Kind};
use aggrow_value::bson::payload_size;

/// A string's length and its closing zero, or a document's.
const FRAME_BYTES: usize = 5;
/// An element's type and the zero after its name.
const ELEMENT_BYTES: usize = 2;

/// About how many bytes the values take as BSON.
pub fn bson_size(values: &Column) -> usize {
    let len = values.len();
    match values {
        Column::Constant(constant, _) => len * payload_size(constant.get()),
        Column::Bool(_) => len,
        Column::Int(_) => 4 * len,
        Column::Long(_) | Column::Double(_) | Column::Date(_) => 8 * len,
        Column::ObjectId(_) => 12 * len,
        Column::Decimal(_) => 16 * len,
        Column::String(strings) => FRAME_BYTES * len + total(strings.lengths()),
        Column::Dictionary(Dictionary { codes, values }) => {
            let views = values.views();
            FRAME_BYTES * len + total(codes.iter().map(|&code| views[code as usize] as u32))
        }
        Column::Document(bson) | Column::Other(bson) => total(bson.lengths()),
        Column::Object(objects) => {
            let fields = objects.fields.iter();
            let fields = fields.map(|(name, field)| {
                let present = len - field.part(Kind::Missing).map_or(0, Column::len);
                (ELEMENT_BYTES + name.len()) * present + bson_size(field)
            });
            FRAME_BYTES * len + fields.sum::<usize>()
        }
        Column::Array(arrays) => {
            let items = &arrays.contiguous().items;
            FRAME_BYTES * len + (ELEMENT_BYTES + 1) * items.len() + bson_size(items)
        }
        Column::Mixed(mixed) => mixed.children().map(|(_, child)| bson_size(child)).sum(),
    }
}

fn total(lengths: impl Iterator<Item = u32>) -> usize {
    lengths.map(|length| length as usize).sum()
}

#[cfg(test)]
#[test]
fn a_missing_field_takes_nothing() {
    use aggrow_column::Objects;
    use aggrow_value::Value;

    let sparse = Column::from_iter([Value::Int(1), Value::Missing, Value::Missing]);
    let documents = Objects::uniform(3, vec![("name".into(), sparse)]);
    assert_eq!(bson_size(&documents.into()), 15 + 5 + 5);
}
