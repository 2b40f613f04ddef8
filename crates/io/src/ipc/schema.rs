//! Decodes the schema of Arrow IPC, which Parquet files carry too.
//!
//! Polars writes 128-bit integers, for which the Arrow library refuses the whole schema. Their buffers are those of 16
//! fixed bytes, so that is the type that they get here, with an extension type that says what they are.

use std::collections::HashMap;
use std::sync::Arc;

use aggrow_column::Extension;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::ipc;

use crate::excerpt::excerpt;

fn children(field: ipc::Field<'_>) -> impl Iterator<Item = ipc::Field<'_>> {
    field.children().into_iter().flatten()
}

fn is_or_has_wide_integer(field: ipc::Field<'_>) -> bool {
    field.type_as_int().is_some_and(|int| int.bitWidth() == 128)
        || children(field).any(is_or_has_wide_integer)
}

pub fn has_wide_integers(schema: ipc::Schema<'_>) -> bool {
    schema
        .fields()
        .into_iter()
        .flatten()
        .any(is_or_has_wide_integer)
}

/// The library panics on some damaged fields, so this needs a guard.
pub fn decode(schema: ipc::Schema<'_>) -> Result<Schema, ArrowError> {
    if !has_wide_integers(schema) {
        return ipc::convert::try_fb_to_schema(schema);
    }
    let fields: Vec<Field> = schema
        .fields()
        .into_iter()
        .flatten()
        .map(field)
        .collect::<Result<_, _>>()?;
    let pairs = schema.custom_metadata().into_iter().flatten();
    let metadata: HashMap<String, String> = pairs
        .filter_map(|pair| Some((pair.key()?.to_owned(), pair.value()?.to_owned())))
        .collect();
    Ok(Schema::new_with_metadata(fields, metadata))
}

fn field(encoded: ipc::Field<'_>) -> Result<Field, ArrowError> {
    if !is_or_has_wide_integer(encoded) {
        return Ok(encoded.into());
    }
    let name = encoded.name().unwrap_or_default();
    let typed = |data_type| Field::new(name, data_type, encoded.nullable());
    let inner: Vec<Field> = children(encoded).map(field).collect::<Result<_, _>>()?;
    Ok(match (encoded.type_type(), &inner[..]) {
        _ if let Some(int) = encoded.type_as_int()
            && encoded.dictionary().is_none() =>
        {
            let extension = if int.is_signed() {
                Extension::Int128
            } else {
                Extension::UInt128
            };
            extension.mark(typed(DataType::FixedSizeBinary(16)))
        }
        (ipc::Type::Struct_, _) => typed(DataType::Struct(inner.into())),
        (ipc::Type::List, [item]) => typed(DataType::List(Arc::new(item.clone()))),
        (ipc::Type::LargeList, [item]) => typed(DataType::LargeList(Arc::new(item.clone()))),
        (ipc::Type::Map, [entries]) => typed(DataType::Map(Arc::new(entries.clone()), false)),
        (_, [item]) if let Some(list) = encoded.type_as_fixed_size_list() => typed(
            DataType::FixedSizeList(Arc::new(item.clone()), list.listSize()),
        ),
        (other, _) => {
            let cause = format!(
                "column {:?} has 128-bit integers in a {other:?}",
                excerpt(name)
            );
            return Err(ArrowError::SchemaError(cause));
        }
    })
}
