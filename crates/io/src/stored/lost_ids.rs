//! Refuses to compare an ObjectId with binary data that may have been one.
//!
//! pandas, Polars and DuckDB write aggrow's ObjectIds back as plain bytes, of which `{_id: ObjectId("…")}` matches
//! none. Twelve bytes prove nothing, though. To convert only the field that a query compares would also break its joins
//! with fields that stay bytes.

use aggrow_column::{Column, Extension, Kind};
use aggrow_value::text::Hex;
use aggrow_value::{Code, Name, Result, Value, bail};
use arrow::datatypes::{DataType, Field, Fields, Schema};

use super::mapping::list_item;
use super::{ITEM_NAME, KEY};
use crate::Reading;

/// The paths of the fields that the pipeline compares with an ObjectId, and whose columns have plain bytes.
#[derive(Clone, Default)]
pub struct LostIds {
    paths: Vec<Vec<Name>>,
}

impl LostIds {
    pub fn of(schema: &Schema, reading: &Reading) -> LostIds {
        let mut lost = LostIds::default();
        // With aggrow's metadata, binary data is known to be that.
        if !schema.metadata().contains_key(KEY) {
            for column in schema.fields() {
                lost.find(column, &mut Vec::new(), reading);
            }
        }
        lost
    }

    fn find(&mut self, column: &Field, path: &mut Vec<Name>, reading: &Reading) {
        path.push(column.name().as_str().into());
        if reading.field_use(column.name()).as_object_id && has_plain_bytes(column) {
            self.paths.push(path.clone());
        }
        for inner in innermost(column).into_iter().flatten() {
            self.find(inner, path, reading);
        }
        path.pop();
    }

    pub fn check(&self, documents: &Column) -> Result<()> {
        for path in &self.paths {
            if let Err(bytes) = without_ids(documents, path) {
                bail!(
                    Code::TYPE_MISMATCH,
                    "column {:?} is compared with an ObjectId, but holds binary data, as ObjectIds do once pandas, \
                     Polars or DuckDB has written them; compare it with bytes, such as HexData(0, \"{}\")",
                    path.join("."),
                    Hex(&bytes)
                );
            }
        }
        Ok(())
    }
}

/// The fields of a struct, also inside lists.
fn innermost(column: &Field) -> Option<&Fields> {
    match column.data_type() {
        DataType::Struct(fields) => Some(fields),
        other => innermost(list_item(other)?),
    }
}

/// Whether its values or its items may be binary data. Items of several types are a struct.
fn has_plain_bytes(column: &Field) -> bool {
    match column.data_type() {
        _ if Extension::of(column).is_some() => false,
        DataType::Dictionary(_, values) => values.is_binary(),
        DataType::Struct(fields) => fields
            .find(ITEM_NAME)
            .is_some_and(|(_, values)| has_plain_bytes(values)),
        list if let Some(item) = list_item(list) => has_plain_bytes(item),
        other => other.is_binary(),
    }
}

/// Fails with the first binary data at that path that is as long as an ObjectId.
fn without_ids(column: &Column, path: &[Name]) -> Result<(), [u8; 12]> {
    if let Some(Column::Array(arrays)) = column.part(Kind::Array) {
        without_ids(&arrays.contiguous().items, path)?;
    }
    if let Some(whole) = column.part(Kind::Document).filter(|_| !path.is_empty()) {
        whole.try_for_each(|document, _| is_no_id(document, path))?;
    }
    match (path, column.part(Kind::Object), column.part(Kind::Other)) {
        ([name, rest @ ..], Some(Column::Object(objects)), _) => objects
            .get(name)
            .map_or(Ok(()), |inner| without_ids(inner, rest)),
        ([], _, Some(others)) => others.try_for_each(|value, _| is_no_id(value, path)),
        _ => Ok(()),
    }
}

/// The same for one value.
fn is_no_id(value: Value<'_>, path: &[Name]) -> Result<(), [u8; 12]> {
    match (value, path) {
        (Value::Array(items), _) => items.iter().try_for_each(|&item| is_no_id(item, path)),
        (Value::Object(_), [name, rest @ ..]) => is_no_id(value.get(name), rest),
        (Value::Binary(0, bytes), []) if let Ok(id) = bytes.try_into() => Err(id),
        _ => Ok(()),
    }
}
