//! Columns as Arrow arrays and batches as record batches, and back, with nothing lost and no value copied.
//!
//! The output formats start from these arrays, and a small result waits as these record batches until its schema is
//! known. The schema belongs to one batch: the next may have other types. `from_arrow` is for what other tools write.
//!
//! | Column | Arrow type | Shares | Makes anew |
//! |---|---|---|---|
//! | Bool, int, long, double | `Boolean`, `Int32`, `Int64`, `Float64` | Values | |
//! | Date | `Timestamp(ms, UTC)` | Values | |
//! | String | `Utf8View` | Views and text | |
//! | Dictionary | `Dictionary(UInt32, Utf8View)` | Codes, views and text | |
//! | ObjectId, decimal | `FixedSizeBinary` of 12 and 16 | Values | |
//! | Document, other | `BinaryView` | Views and BSON | |
//! | Object | `Struct`, with one more child if rows differ in shape | Fields and shape ids | The list of shapes |
//! | Array | `ListView` | Starts, lengths and items | |
//! | Mixed | A dense `Union`, whose type ids are the kinds | Children | Type ids and offsets |
//! | Null, missing | `Null` | | |
//! | Any other constant | `RunEndEncoded`, with one run | | The one value |
//!
//! What an Arrow type leaves open is in its field's metadata, as a [`Role`].

mod export;
mod import;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use aggrow_value::Variable;
use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{Field, Schema};

use crate::{Batch, Column};

/// A column as Arrow has it.
pub struct ArrowColumn {
    /// It has no name, and its metadata is needed to read the array back.
    pub field: Field,
    pub array: ArrayRef,
}

impl ArrowColumn {
    fn new(array: impl Array + 'static) -> ArrowColumn {
        ArrowColumn {
            field: Field::new("", array.data_type().clone(), array.is_nullable()),
            array: Arc::new(array),
        }
    }

    fn named(mut self, name: &str) -> ArrowColumn {
        self.field.set_name(name);
        self
    }

    fn with_role(mut self, role: Role) -> ArrowColumn {
        let metadata = self.field.metadata_mut();
        metadata.insert(role.key().to_owned(), "true".to_owned());
        self
    }
}

#[derive(Clone, Copy)]
enum Role {
    /// The nulls stand for missing values.
    Missing,
    /// Each value is a BSON type byte and a payload. Without this role it is a document.
    TypedBson,
    /// It is no field of the objects, and has for each the indexes of its fields in order.
    Shapes,
    /// It has whole documents, because they are not all held as a column for each field.
    Documents,
    /// It is a batch's metadata column, and is named by the number of its variable.
    Variable,
}

impl Role {
    fn key(self) -> &'static str {
        match self {
            Role::Missing => "aggrow.missing",
            Role::TypedBson => "aggrow.typed_bson",
            Role::Shapes => "aggrow.shapes",
            Role::Documents => "aggrow.documents",
            Role::Variable => "aggrow.variable",
        }
    }

    fn is_of(self, field: &Field) -> bool {
        field.metadata().contains_key(self.key())
    }
}

fn structs(len: usize, children: Vec<ArrowColumn>) -> StructArray {
    let pairs = children.into_iter().map(|child| (child.field, child.array));
    let (fields, arrays): (Vec<Field>, _) = pairs.unzip();
    StructArray::try_new_with_length(fields.into(), arrays, None, len)
        .expect("the children have that length")
}

impl Batch {
    /// A record batch with a column for each field of the documents, and then the metadata columns.
    pub fn to_record_batch(&self) -> RecordBatch {
        let mut columns = match &self.documents {
            Column::Object(objects) => export::children(objects),
            other => vec![other.to_arrow().named("$$ROOT").with_role(Role::Documents)],
        };
        for (Variable(number), values) in &self.metadata {
            let column = values.to_arrow().named(&number.to_string());
            columns.push(column.with_role(Role::Variable));
        }
        let (fields, arrays, _) = structs(self.len(), columns).into_parts();
        let options = RecordBatchOptions::new().with_row_count(Some(self.len()));
        RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)
            .expect("the arrays made a struct")
    }

    /// Undoes [`Batch::to_record_batch`], and trusts the BSON that it finds. `None` for a type that it does not make.
    pub fn from_record_batch(batch: &RecordBatch) -> Option<Batch> {
        let fields = batch.schema_ref().fields();
        let is_variable = |field: &&Arc<Field>| Role::Variable.is_of(field);
        let own = fields.len() - fields.iter().rev().take_while(is_variable).count();
        let documents = match (&fields[..own], batch.columns()) {
            ([only], [array, ..]) if Role::Documents.is_of(only) => import::column(only, array)?,
            (fields, arrays) => import::objects(batch.num_rows(), fields, &arrays[..own])?.into(),
        };
        let mut metadata = Vec::new();
        for (field, array) in fields.iter().zip(batch.columns()).skip(own) {
            let variable = Variable(field.name().parse().ok()?);
            metadata.push((variable, import::column(field, array)?));
        }
        Some(Batch {
            documents,
            metadata,
        })
    }
}
