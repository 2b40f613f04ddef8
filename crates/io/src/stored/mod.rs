//! Documents of any shapes under one Arrow schema, with nothing lost. `docs/stored-format.md` describes the format.
//!
//! These types are that format: they are written into each file as JSON, and every later version must read them.

mod assemble;
mod design;
mod shred;

use std::sync::Arc;

use aggrow_value::{Code, Name, PathSet, Result, ensure, error};
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
pub use assemble::Assembler;
use serde::{Deserialize, Serialize};
pub use shred::shred;

/// The key of the layout in a file's metadata.
pub const KEY: &str = "aggrow";
const VERSION: u64 = 1;

/// In a `tag` column: a decimal whose scale is what the tag has above this. Lesser tags are BSON's type bytes.
const SCALE_TAG: i8 = 64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    version: u64,
    document: Record,
}

/// The columns for objects at one path.
#[derive(Debug, Serialize, Deserialize)]
struct Record {
    /// In their usual order.
    fields: Vec<(String, Slot)>,
    /// The column with the order of an object's fields, where that is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    order: Option<String>,
    /// The column with the BSON of an object that the other columns do not hold exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    whole: Option<String>,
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

    /// Whether a file still has the layout's columns. Other tools copy metadata to tables that they have changed.
    pub fn describes(&self, schema: &Schema) -> bool {
        are_alike(&self.document.arrow_fields(), schema.fields())
    }

    /// The columns that hold those paths, and perhaps the order of their fields.
    pub fn columns(&self, paths: &PathSet, with_order: bool) -> PathSet {
        self.document.columns(paths, with_order)
    }

    /// Whether the column at a path of names has all the values at that path, so that its statistics hold.
    pub fn is_plain_at(&self, path: &[Name]) -> bool {
        let mut record = &self.document;
        for name in path {
            match record
                .fields
                .iter()
                .find(|(field, _)| **field == **name)
                .map(|(_, slot)| &slot.columns[..])
            {
                Some([(column, Form::Object(inner))]) if **column == **name => record = inner,
                Some([(column, _)]) => return **column == **name,
                _ => return false,
            }
        }
        false
    }
}

fn are_alike(own: &Fields, found: &Fields) -> bool {
    fn is_alike(own: &DataType, found: &DataType) -> bool {
        match (own, found) {
            (DataType::Struct(own), DataType::Struct(found)) => are_alike(own, found),
            (DataType::List(own), DataType::List(found)) => {
                is_alike(own.data_type(), found.data_type())
            }
            (DataType::Utf8, DataType::Dictionary(_, values)) => values.is_string(),
            _ => own == found || (own.is_string() && found.is_string()),
        }
    }
    own.len() == found.len()
        && own
            .iter()
            .zip(found)
            .all(|(a, b)| a.name() == b.name() && is_alike(a.data_type(), b.data_type()))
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

    /// Whether those paths may lie outside the fields.
    fn needs_whole(&self, paths: &PathSet) -> bool {
        let PathSet::Fields(needed) = paths else {
            return true;
        };
        needed
            .iter()
            .any(|(name, _)| self.fields.iter().all(|(field, _)| **field != **name))
    }

    fn columns(&self, paths: &PathSet, with_order: bool) -> PathSet {
        let PathSet::Fields(needed) = paths else {
            return PathSet::Whole;
        };
        let slots = self
            .fields
            .iter()
            .filter_map(|(name, slot)| Some(slot.columns(paths.get(name)?, with_order)));
        let extras = [
            self.order
                .as_ref()
                .filter(|_| with_order && needed.len() > 1),
            self.whole.as_ref().filter(|_| self.needs_whole(paths)),
        ];
        PathSet::Fields(
            slots
                .flatten()
                .chain(
                    extras
                        .into_iter()
                        .flatten()
                        .map(|name| (name.as_str().into(), PathSet::Whole)),
                )
                .collect(),
        )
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
            if let Form::Uuid = form {
                field.with_metadata([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())])
            } else {
                field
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

    fn is_one_column(&self) -> bool {
        self.columns.len() == 1 && self.tag.is_none()
    }

    fn columns(&self, paths: &PathSet, with_order: bool) -> Vec<(Name, PathSet)> {
        let inside = |form: &Form| match form {
            Form::Object(record) => record.columns(paths, with_order),
            Form::Array(items) if items.is_one_column() => {
                items.columns(paths, with_order).remove(0).1
            }
            Form::Array(items) => PathSet::Fields(items.columns(paths, with_order)),
            _ => PathSet::Whole,
        };
        let columns = self
            .columns
            .iter()
            .map(|(name, form)| (name, inside(form)))
            .chain(self.tag.iter().map(|tag| (tag, PathSet::Whole)));
        columns
            .map(|(name, inner)| (name.as_str().into(), inner))
            .collect()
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
            Form::Binary | Form::Raw => DataType::Binary,
            Form::Object(record) => DataType::Struct(record.arrow_fields()),
            Form::Array(items) => DataType::List(Arc::new(items.item_field())),
        }
    }
}
