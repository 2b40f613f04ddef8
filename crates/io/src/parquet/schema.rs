//! Between paths and the leaves of a Parquet schema. Leaves are numbered depth first, in Arrow's schema as in Parquet's.

use std::sync::Arc;

use aggrow_value::{Name, PathSet};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{Encoding, Type as Physical};

fn item(data_type: &DataType) -> Option<&FieldRef> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item)
        }
        DataType::ListView(item) | DataType::LargeListView(item) | DataType::Map(item, _) => {
            Some(item)
        }
        _ => None,
    }
}

pub fn leaf_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields
            .iter()
            .map(|field| leaf_count(field.data_type()))
            .sum(),
        _ => item(data_type).map_or(1, |item| leaf_count(item.data_type())),
    }
}

/// The file's schema, with the Arrow types that are cheapest to decode and to work on.
pub fn preferred(metadata: &ArrowReaderMetadata) -> SchemaRef {
    let mut leaf = 0;
    let fields: Fields = metadata
        .schema()
        .fields()
        .iter()
        .map(|field| prefer(field, &mut leaf, metadata))
        .collect();
    Arc::new(Schema::new_with_metadata(
        fields,
        metadata.schema().metadata().clone(),
    ))
}

fn prefer(field: &FieldRef, leaf: &mut usize, metadata: &ArrowReaderMetadata) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| prefer(field, leaf, metadata))
                .collect(),
        ),
        DataType::List(item) => DataType::List(prefer(item, leaf, metadata)),
        DataType::LargeList(item) => DataType::LargeList(prefer(item, leaf, metadata)),
        other => {
            let index = *leaf;
            *leaf += leaf_count(other);
            match other {
                _ if is_text(other) && is_all_dictionary(index, metadata) => {
                    DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
                }
                _ if is_text(other) => DataType::Utf8View,
                // As nanoseconds, Spark's old timestamps would overflow outside the years 1677 to 2262.
                DataType::Timestamp(_, zone)
                    if metadata.parquet_schema().column(index).physical_type()
                        == Physical::INT96 =>
                {
                    DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
                }
                _ => other.clone(),
            }
        }
    };
    Arc::new((**field).clone().with_data_type(data_type))
}

pub fn is_text(data_type: &DataType) -> bool {
    if let DataType::Dictionary(_, values) = data_type {
        values.is_string()
    } else {
        data_type.is_string()
    }
}

/// Whether every page of a leaf holds codes. Asking for a dictionary where one does not would build it by hashing.
fn is_all_dictionary(leaf: usize, metadata: &ArrowReaderMetadata) -> bool {
    let is_codes = |encoding| {
        matches!(
            encoding,
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY
        )
    };
    metadata
        .metadata()
        .row_groups()
        .iter()
        .map(|group| group.column(leaf))
        .all(|chunk| match chunk.page_encoding_stats_mask() {
            Some(mask) => mask.encodings().all(is_codes),
            None => {
                chunk.encodings().any(is_codes)
                    && !chunk
                        .encodings()
                        .any(|encoding| encoding == Encoding::PLAIN)
            }
        })
}

/// The leaves that hold those paths.
pub fn leaves(metadata: &ArrowReaderMetadata, paths: &PathSet) -> ProjectionMask {
    let mut leaves = Vec::new();
    select_fields(metadata.schema().fields(), 0, paths, &mut leaves);
    ProjectionMask::leaves(metadata.parquet_schema(), leaves)
}

fn select_fields(fields: &Fields, mut first: usize, paths: &PathSet, leaves: &mut Vec<usize>) {
    for field in fields {
        if let Some(inner) = paths.get(field.name()) {
            select(field.data_type(), first, inner, leaves);
        }
        first += leaf_count(field.data_type());
    }
}

fn select(data_type: &DataType, first: usize, paths: &PathSet, leaves: &mut Vec<usize>) {
    let before = leaves.len();
    match data_type {
        DataType::Struct(fields) => {
            select_fields(fields, first, paths, leaves);
            // Only a leaf tells where its parents are null, and how long their lists are.
            if let Some(field) = fields.first().filter(|_| leaves.len() == before) {
                select(field.data_type(), first, &PathSet::NONE, leaves);
            }
        }
        DataType::Map(..) => leaves.extend(first..first + leaf_count(data_type)),
        _ => match item(data_type) {
            Some(item) => select(item.data_type(), first, paths, leaves),
            None => leaves.push(first),
        },
    }
}

/// The leaf at a path of structs, and its type.
pub fn leaf_at<'a>(mut fields: &'a Fields, path: &[Name]) -> Option<(usize, &'a DataType)> {
    let mut first = 0;
    for (depth, name) in path.iter().enumerate() {
        let index = fields.iter().position(|field| field.name() == &**name)?;
        first += fields[..index]
            .iter()
            .map(|field| leaf_count(field.data_type()))
            .sum::<usize>();
        match fields[index].data_type() {
            DataType::Struct(inner) => fields = inner,
            leaf => return (depth + 1 == path.len() && !leaf.is_nested()).then_some((first, leaf)),
        }
    }
    None
}
