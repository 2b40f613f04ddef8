//! Reads a file's footer, and finds the logical types that the Parquet library would lose or misread.
//!
//! | Logical type | What the library alone does |
//! |---|---|
//! | ENUM, BSON, VARIANT | Gives bytes |
//! | JSON | Gives text, and does not check that it is UTF-8 |
//! | UUID | Gives bytes if the file has an Arrow schema that does not say so too |
//! | INTERVAL | Drops the months |
//! | One that is newer than the library, on integers | Refuses the whole file |
//!
//! The library is shown such a leaf as plain text, bytes or integers, and its Arrow field gets an [`Extension`].

use std::sync::Arc;

use aggrow_column::Extension;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::schema;
use crate::input::file::Blob;
use crate::ipc;

pub fn load(blob: &Blob) -> Result<ArrowReaderMetadata> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(blob)?;
    let file = footer.file_metadata();

    let mut pairs = file.key_value_metadata().cloned();
    let hint = pairs
        .iter_mut()
        .flatten()
        .find(|pair| pair.key == ARROW_SCHEMA_META_KEY);
    let mut leaves = Leaves {
        is_from_arrow: hint.is_some(),
        extensions: Vec::new(),
    };
    if let Some(encoded) = hint.and_then(|pair| pair.value.as_mut())
        && let Some(readable) = without_wide_integers(encoded)
    {
        *encoded = readable;
    }
    let root = leaves.simplified(&file.schema_descr().root_schema_ptr(), None)?;

    let file = FileMetaData::new(
        file.version(),
        file.num_rows(),
        file.created_by().map(str::to_owned),
        pairs,
        Arc::new(SchemaDescriptor::new(root)),
        file.column_orders().cloned(),
    );
    let footer = Arc::new(ParquetMetaData::new(
        file,
        footer.into_builder().take_row_groups(),
    ));
    let plain = ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new())?;
    let preferred = schema::preferred(&plain, &leaves.extensions);
    ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(preferred))
}

/// The writer's Arrow schema in a form that the library can decode, if it has 128-bit integers. Ignoring the schema
/// would not do: only it tells a duration from a long.
fn without_wide_integers(encoded: &str) -> Option<String> {
    let bytes = BASE64.decode(encoded).ok()?;
    let message = match &bytes[..] {
        [0xFF, 0xFF, 0xFF, 0xFF, _, _, _, _, message @ ..] => message,
        message => message,
    };
    let schema = arrow::ipc::root_as_message(message)
        .ok()?
        .header_as_schema()?;
    if !ipc::schema::has_wide_integers(schema) {
        return None;
    }
    Some(encode_arrow_schema(&ipc::schema::decode(schema).ok()?))
}

struct Leaves {
    /// Whether an Arrow library wrote the file. Its schema then says which parts of an interval are in use.
    is_from_arrow: bool,
    /// One for each leaf so far. A variant is known by its `metadata` leaf, which has [`Extension::Variant`].
    extensions: Vec<Option<Extension>>,
}

impl Leaves {
    fn simplified(&mut self, node: &TypePtr, parent: Option<&LogicalType>) -> Result<TypePtr> {
        let info = node.get_basic_info();
        let (physical, length) = match &**node {
            Type::PrimitiveType {
                physical_type,
                type_length,
                ..
            } => (*physical_type, *type_length),
            Type::GroupType { fields, .. } => {
                let fields = fields
                    .iter()
                    .map(|field| self.simplified(field, info.logical_type_ref()));
                let fields = fields.collect::<Result<_>>()?;
                return Ok(Arc::new(Type::GroupType {
                    basic_info: info.clone(),
                    fields,
                }));
            }
        };
        let is_integer = matches!(physical, Physical::INT32 | Physical::INT64);
        let is_in_variant = matches!(parent, Some(LogicalType::Variant(_)));
        let extension = match (info.logical_type_ref(), info.converted_type()) {
            _ if is_in_variant && info.name() == "metadata" => Some(Extension::Variant),
            (Some(LogicalType::Uuid), _) => Some(Extension::Uuid),
            (Some(LogicalType::_Unknown { .. }), _) if is_integer => Some(Extension::Unknown),
            (_, ConvertedType::JSON) => Some(Extension::Json),
            (_, ConvertedType::BSON) => Some(Extension::Bson),
            (_, ConvertedType::INTERVAL) if !self.is_from_arrow => Some(Extension::Interval),
            _ => None,
        };
        self.extensions.push(extension);

        let is_text = matches!(
            info.converted_type(),
            ConvertedType::ENUM | ConvertedType::JSON
        );
        if extension.is_none() && !is_text {
            return Ok(node.clone());
        }
        let plain = Type::primitive_type_builder(info.name(), physical)
            .with_repetition(info.repetition())
            .with_length(length)
            .with_logical_type(is_text.then_some(LogicalType::String));
        Ok(Arc::new(plain.build()?))
    }
}
