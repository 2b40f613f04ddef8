//! Between paths and the leaves of a Parquet schema. Leaves are numbered depth first, in Arrow's schema as in
//! Parquet's.

use std::sync::Arc;

use aggrow_column::Extension;
use aggrow_value::{Name, PathSet};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::{Encoding, Type as Physical};

pub fn item(data_type: &DataType) -> Option<&FieldRef> {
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

/// The file's schema, with the Arrow types that are cheapest to decode and to work on, and with the extension types of
/// its leaves.
pub fn preferred(metadata: &ArrowReaderMetadata, extensions: &[Option<Extension>]) -> SchemaRef {
    let schema = metadata.schema();
    let fields = Preferring {
        metadata,
        extensions,
    }
    .fields(schema.fields(), 0);
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// In its methods, `first` is the number of the first leaf.
struct Preferring<'a> {
    metadata: &'a ArrowReaderMetadata,
    extensions: &'a [Option<Extension>],
}

impl Preferring<'_> {
    fn fields(&self, fields: &Fields, first: usize) -> Fields {
        let marked = |(field, first): (&FieldRef, usize)| {
            let preferred = self.field(field, first);
            match self.extension(field.data_type(), first) {
                Some(extension) => extension.mark(preferred),
                None => preferred,
            }
        };
        with_first_leaves(fields, first).map(marked).collect()
    }

    /// A list has the extension type of its items: in Parquet's older forms of lists, an item can have no metadata.
    fn extension(&self, data_type: &DataType, first: usize) -> Option<Extension> {
        let is_variant = |leaf: usize| self.extensions[leaf] == Some(Extension::Variant);
        match data_type {
            DataType::Map(..) => None,
            DataType::Struct(fields) => with_first_leaves(fields, first)
                .any(|(field, leaf)| !field.data_type().is_nested() && is_variant(leaf))
                .then_some(Extension::Variant),
            _ if let Some(item) = item(data_type) => self.extension(item.data_type(), first),
            _ => self.extensions[first].filter(|_| !is_variant(first)),
        }
    }

    fn field(&self, field: &Field, first: usize) -> Field {
        let inner = |item: &FieldRef| Arc::new(self.field(item, first));
        let is_plain = || Extension::of(field).or(self.extensions[first]).is_none();
        let is_int96 =
            || self.metadata.parquet_schema().column(first).physical_type() == Physical::INT96;
        let data_type = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(self.fields(fields, first)),
            DataType::List(item) => DataType::List(inner(item)),
            DataType::LargeList(item) => DataType::LargeList(inner(item)),
            DataType::FixedSizeList(item, length) => DataType::FixedSizeList(inner(item), *length),
            DataType::ListView(item) => DataType::ListView(inner(item)),
            DataType::LargeListView(item) => DataType::LargeListView(inner(item)),
            DataType::Map(entries, is_sorted) => DataType::Map(inner(entries), *is_sorted),
            text if is_text(text) && is_plain() && is_all_dictionary(first, self.metadata) => {
                DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into())
            }
            text if is_text(text) => DataType::Utf8View,
            // The library cannot build dictionaries of some types, and those of any but text would only be unpacked.
            DataType::Dictionary(_, values) => DataType::clone(values),
            // As nanoseconds, Spark's old timestamps would overflow outside the years 1677 to 2262.
            DataType::Timestamp(_, zone) if is_int96() => {
                DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
            }
            other => other.clone(),
        };
        field.clone().with_data_type(data_type)
    }
}

/// Each field with the number of its first leaf.
fn with_first_leaves(fields: &Fields, first: usize) -> impl Iterator<Item = (&FieldRef, usize)> {
    fields.iter().scan(first, |next, field| {
        let first = *next;
        *next += leaf_count(field.data_type());
        Some((field, first))
    })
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

fn select_fields(fields: &Fields, first: usize, paths: &PathSet, leaves: &mut Vec<usize>) {
    for (field, first) in with_first_leaves(fields, first) {
        if let Some(inner) = paths.get(field.name()) {
            select(field, first, inner, leaves);
        }
    }
}

fn select(field: &Field, first: usize, paths: &PathSet, leaves: &mut Vec<usize>) {
    let before = leaves.len();
    let data_type = field.data_type();
    match data_type {
        _ if matches!(data_type, DataType::Map(..))
            || Extension::of(field) == Some(Extension::Variant) =>
        {
            leaves.extend(first..first + leaf_count(data_type))
        }
        DataType::Struct(fields) => {
            select_fields(fields, first, paths, leaves);
            // Only a leaf tells where its parents are null, and how long their lists are.
            if let Some(field) = fields.first().filter(|_| leaves.len() == before) {
                select(field, first, &PathSet::NONE, leaves);
            }
        }
        _ => match item(data_type) {
            Some(item) => select(item, first, paths, leaves),
            None => leaves.push(first),
        },
    }
}

/// The leaf at a path of structs, and its type. `None` if an extension type gives its values another meaning.
pub fn leaf_at<'a>(mut fields: &'a Fields, path: &[Name]) -> Option<(usize, &'a DataType)> {
    let mut first = 0;
    for (depth, name) in path.iter().enumerate() {
        let field;
        (field, first) =
            with_first_leaves(fields, first).find(|(field, _)| field.name() == &**name)?;
        match field.data_type() {
            _ if Extension::of(field).is_some() => return None,
            DataType::Struct(inner) => fields = inner,
            leaf => return (depth + 1 == path.len() && !leaf.is_nested()).then_some((first, leaf)),
        }
    }
    None
}
