//! Documents as the columns of a schema that the caller has declared. It needs no profile, so each batch is converted
//! as it comes. A field that the schema lacks is left out, and a value that its column cannot hold is an error.

use std::sync::Arc;

use aggrow_column::{Column, Kind};
use aggrow_value::{Arena, Code, Error, PathSet, Result, bail, ensure, error};
use arrow::array::{
    ArrayRef, GenericListArray, NullArray, OffsetSizeTrait, RecordBatch, RecordBatchOptions,
    StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use arrow::error::ArrowError;

use super::converted::{self, mismatch};
use super::{Sparse, check_offset, nulls, scalars};
use crate::profile::objects_of;

#[derive(Clone)]
pub struct DeclaredSchema {
    schema: SchemaRef,
    paths: PathSet,
}

fn failed(cause: ArrowError) -> Error {
    error!(Code::BAD_VALUE, "{cause}")
}

impl DeclaredSchema {
    /// It fails for a type that no value can be written as.
    pub fn new(schema: SchemaRef) -> Result<DeclaredSchema> {
        let declared = DeclaredSchema {
            paths: paths_of(schema.fields())?,
            schema,
        };
        declared.record_batch(&Column::missing(0))?;
        Ok(declared)
    }

    pub fn record_batch(&self, documents: &Column) -> Result<RecordBatch> {
        let opened = Sparse::dense(documents.project(&self.paths));
        let arrays = children(&opened, self.schema.fields())?;
        let options = RecordBatchOptions::new().with_row_count(Some(documents.len()));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(failed)
    }
}

fn paths_of(fields: &Fields) -> Result<PathSet> {
    let mut paths = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let name = field.name();
        ensure!(
            !name.contains('.'),
            Code::BAD_VALUE,
            "the schema's column {name:?} is named as a path; make it a struct, or give it a plain name with $project"
        );
        ensure!(
            fields.find(name).is_some_and(|(first, _)| first == index),
            Code::BAD_VALUE,
            "the schema has two columns named {name:?}"
        );
        paths.push((name.as_str().into(), paths_inside(field)?));
    }
    Ok(PathSet::Fields(paths.into()))
}

fn paths_inside(field: &Field) -> Result<PathSet> {
    match field.data_type() {
        DataType::Struct(fields) => paths_of(fields),
        DataType::List(item) | DataType::LargeList(item) => paths_inside(item),
        _ => Ok(PathSet::Whole),
    }
}

/// The arrays of a struct, for values that are all objects.
fn children(objects: &Sparse, fields: &Fields) -> Result<Vec<ArrayRef>> {
    let opened = objects_of(&objects.values).unwrap_or(Column::missing(0));
    let child = |field: &FieldRef| {
        let values = opened.descend(&[field.name().as_str().into()]);
        array(&objects.with_values(values), field)
            .map_err(|error| error.within(format_args!("column {:?}", field.name())))
    };
    fields.iter().map(child).collect()
}

fn array(values: &Sparse, field: &Field) -> Result<ArrayRef> {
    let present = values.only(|kind| !matches!(kind, Kind::Missing | Kind::Null));
    if !field.is_nullable() && present.values.len() < values.values.len() {
        bail!(
            Code::TYPE_MISMATCH,
            "the schema allows no null, and a value is null or missing"
        );
    }
    let require = |accepts: &dyn Fn(Kind) -> bool| {
        let others = present.values.mask_kinds(|kind| !accepts(kind));
        match others.set_indices().next() {
            Some(row) => Err(mismatch(present.values.value(row, &Arena::new()), field)),
            None => Ok(()),
        }
    };
    let uniform = |kind| {
        let part = present.part(kind)?;
        let is_all = part.values.len() == present.values.len();
        (is_all && field.extension_type_name().is_none()).then_some(part)
    };
    match field.data_type() {
        DataType::Null => {
            require(&|_| false)?;
            Ok(Arc::new(NullArray::new(values.len())))
        }
        DataType::Boolean => {
            require(&|kind| kind == Kind::Bool)?;
            match present.part(Kind::Bool) {
                Some(part) => scalars::spread(&part).map_err(failed),
                None => Ok(new_null_array(&DataType::Boolean, values.len())),
            }
        }
        DataType::Struct(fields) => {
            require(&Kind::is_object)?;
            let arrays = children(&present, fields)?;
            let nulls = nulls(&present.rows);
            let structs =
                StructArray::try_new_with_length(fields.clone(), arrays, nulls, values.len());
            Ok(Arc::new(structs.map_err(failed)?))
        }
        DataType::List(item) => {
            require(&|kind| kind == Kind::Array)?;
            lists::<i32>(&present, item)
        }
        DataType::LargeList(item) => {
            require(&|kind| kind == Kind::Array)?;
            lists::<i64>(&present, item)
        }
        DataType::Int32 if let Some(part) = uniform(Kind::Int) => {
            scalars::spread(&part).map_err(failed)
        }
        DataType::Int64 if let Some(part) = uniform(Kind::Long) => {
            scalars::spread(&part).map_err(failed)
        }
        DataType::Float64 if let Some(part) = uniform(Kind::Double) => {
            scalars::spread(&part).map_err(failed)
        }
        DataType::Utf8 if let Some(part) = uniform(Kind::String) => {
            scalars::strings(&part).map_err(failed)
        }
        _ => converted::array(&present, field),
    }
}

/// For values that are all arrays.
fn lists<O: OffsetSizeTrait>(arrays: &Sparse, item: &FieldRef) -> Result<ArrayRef> {
    let mut lengths = vec![0; arrays.len()];
    let mut items = Column::missing(0);
    if let Some(Column::Array(lists)) = arrays.part(Kind::Array).map(|part| part.values) {
        check_offset(lists.item_count()).map_err(failed)?;
        for (row, length) in arrays.rows.set_indices().zip(lists.lengths()) {
            lengths[row] = length as usize;
        }
        items = lists.contiguous().items.clone();
    }
    let lists = GenericListArray::<O>::try_new(
        item.clone(),
        OffsetBuffer::from_lengths(lengths),
        array(&Sparse::dense(items), item)?,
        nulls(&arrays.rows),
    );
    Ok(Arc::new(lists.map_err(failed)?))
}
