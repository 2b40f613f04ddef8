//! Documents of any shapes under one Arrow schema, with nothing lost. `docs/stored-format.md` describes the format.
//!
//! These types are that format: they are written into each file as JSON, and every later version must read them.

mod assemble;
mod cells;
mod design;
mod fixed;
mod frame;
mod lost_ids;
mod mapping;
mod recover;
mod shred;
mod values;

use std::sync::Arc;

use aggrow_column::Extension;
use aggrow_value::{Code, Result, Type, ensure, error};
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
pub use assemble::Assembler;
pub use fixed::FixedColumns;
pub use frame::Library;
pub use mapping::Mapping;
pub use recover::needs_column;
use serde::{Deserialize, Serialize};
pub use shred::{DeclaredSchema, shred};

/// The key of the layout in a file's metadata.
pub const KEY: &str = "aggrow";
const VERSION: u64 = 1;

const ORDER_NAME: &str = "$order";
const WHOLE_NAME: &str = "$document";
/// What the columns of an array's items are named after.
const ITEM_NAME: &str = "value";

/// In a `tag` column: a decimal whose scale is what the tag has above this. Lesser tags are BSON's type bytes.
const SCALE_TAG: i8 = 64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    version: u64,
    document: Record,
}

/// The columns for objects at one path.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    /// In their usual order.
    fields: Vec<(String, Slot)>,
    /// The column with the order of an object's fields, where that is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    order: Option<String>,
    /// The column with the BSON of an object that the other columns do not hold exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    whole: Option<String>,
    /// Those of its columns that only their names make a part of the format. See `recover`.
    #[serde(skip)]
    recovered: Vec<String>,
}

/// The columns for values at one path. In a row, at most one of them has a value.
#[derive(Debug, Serialize, Deserialize)]
struct Slot {
    columns: Vec<(String, Form)>,
    /// The column with a value's type, where that is not the one that the others suggest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tag: Option<String>,
    /// What a row with no value and no tag is.
    absent: Absent,
    /// Whether only its name makes `tag` a column of tags.
    #[serde(skip)]
    is_tag_recovered: bool,
    /// The library whose data frame it is part of. In a file there is none.
    #[serde(skip)]
    frame: Option<Library>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Absent {
    Never,
    Null,
    Missing,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Form {
    Null,
    Bool,
    Int,
    Long,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    String,
    ObjectId,
    Binary,
    Uuid,
    Object(Record),
    Array(Box<Slot>),
    /// A BSON type byte and its payload.
    Raw,
    /// Only in a data frame: the objects, or the arrays, as in `Raw`.
    #[serde(skip)]
    Encoded(Type),
    /// Only in a data frame: numbers of all types, as the type of this field.
    #[serde(skip)]
    Numbers(Field),
}

impl Layout {
    pub fn schema(&self) -> Schema {
        Schema::new(self.document.arrow_fields())
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a layout is plain data")
    }

    /// The layout in a schema's metadata. `None` if it has none; an error if it cannot be read.
    pub fn of(schema: &Schema) -> Result<Option<Layout>> {
        let Some(text) = schema.metadata().get(KEY) else {
            return Ok(None);
        };
        let damaged = |cause| error!(Code::FAILED_TO_PARSE, "its layout is damaged: {cause}");
        let layout: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        let version = &layout["version"];
        ensure!(
            *version == VERSION,
            Code::NOT_IMPLEMENTED,
            "it is in version {version} of aggrow's format; use a newer aggrow"
        );
        serde_json::from_value(layout).map(Some).map_err(damaged)
    }
}

impl Record {
    fn arrow_fields(&self) -> Fields {
        let extras = [
            (&self.order, DataType::Utf8),
            (&self.whole, DataType::Binary),
        ];
        let extras = extras
            .into_iter()
            .filter_map(|(name, data_type)| Some(Field::new(name.as_ref()?, data_type, true)));
        self.fields
            .iter()
            .flat_map(|(_, slot)| slot.arrow_fields())
            .chain(extras)
            .collect()
    }
}

impl Slot {
    fn arrow_fields(&self) -> Vec<Field> {
        let field = |(name, form): &(String, Form)| {
            let field = Field::new(
                name,
                form.data_type(),
                self.absent != Absent::Never
                    || self.columns.len() > 1
                    || matches!(form, Form::Null),
            );
            let field = match form {
                Form::Uuid => Extension::Uuid.mark(field),
                _ => field,
            };
            match self.frame {
                Some(library) => library.marked(field, form),
                None => field,
            }
        };
        self.columns
            .iter()
            .map(field)
            .chain(
                self.tag
                    .as_ref()
                    .map(|name| Field::new(name, DataType::Int8, true)),
            )
            .collect()
    }

    /// As the items of a list: its only column, or else a struct of them.
    fn item_field(&self) -> Field {
        match &self.arrow_fields()[..] {
            [only] => only.clone().with_name("item"),
            fields => Field::new("item", DataType::Struct(fields.to_vec().into()), false),
        }
    }

    /// The place of the first column with such a form.
    fn position(&self, is_sought: impl Fn(&Form) -> bool) -> Option<usize> {
        self.columns.iter().position(|(_, form)| is_sought(form))
    }

    fn is_one_column(&self) -> bool {
        self.columns.len() == 1 && self.tag.is_none()
    }
}

impl Form {
    fn data_type(&self) -> DataType {
        match self {
            Form::Null => DataType::Null,
            Form::Bool => DataType::Boolean,
            Form::Int => DataType::Int32,
            Form::Long => DataType::Int64,
            Form::Double => DataType::Float64,
            Form::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Form::Date => DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
            Form::String => DataType::Utf8,
            Form::ObjectId => DataType::FixedSizeBinary(12),
            Form::Uuid => DataType::FixedSizeBinary(16),
            Form::Binary | Form::Raw | Form::Encoded(_) => DataType::Binary,
            Form::Numbers(field) => field.data_type().clone(),
            Form::Object(record) => DataType::Struct(record.arrow_fields()),
            Form::Array(items) => DataType::List(Arc::new(items.item_field())),
        }
    }
}
