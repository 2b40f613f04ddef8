//! From the arrays that `export` makes, or slices of them, back to columns. `None` stands for any other type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListViewArray, UnionArray};
use arrow::datatypes::{
    DataType, Field, FieldRef, Int64Type, TimestampMillisecondType, UInt32Type, UnionFields,
};

use super::Role;
use crate::layout::mixed::Children;
use crate::{Arrays, Column, Dictionary, FixedBytes, Kind, Mixed, Objects, Rows, Shapes};

pub fn column(field: &Field, array: &dyn Array) -> Option<Column> {
    let len = array.len();
    Some(match array.data_type() {
        _ if array.null_count() > 0 => return None,
        DataType::Null if Role::Missing.is_of(field) => Column::missing(len),
        DataType::Null => Column::null(len),
        DataType::RunEndEncoded(..) => {
            let runs = array.as_run_opt::<Int64Type>()?;
            let only = Some(runs.values()).filter(|values| values.len() == 1)?;
            Column::Constant(column(field, only)?.constant(0), len)
        }
        DataType::Boolean => Column::Bool(array.as_boolean().clone()),
        DataType::Int32 => Column::Int(array.as_primitive().clone()),
        DataType::Int64 => Column::Long(array.as_primitive().clone()),
        DataType::Float64 => Column::Double(array.as_primitive().clone()),
        DataType::Timestamp(..) => {
            let dates = array.as_primitive_opt::<TimestampMillisecondType>()?;
            Column::Date(dates.clone().with_timezone_opt(None::<&str>))
        }
        DataType::Utf8View => Column::String(array.as_string_view().clone()),
        DataType::Dictionary(..) => {
            let dictionary = array.as_dictionary_opt::<UInt32Type>()?;
            Column::Dictionary(Dictionary {
                codes: Rows::from_arrow(dictionary.keys().clone()),
                values: Arc::new(dictionary.values().as_string_view_opt()?.clone()),
            })
        }
        DataType::FixedSizeBinary(12) => {
            Column::ObjectId(FixedBytes::from_arrow(array.as_fixed_size_binary())?)
        }
        DataType::FixedSizeBinary(16) => {
            Column::Decimal(FixedBytes::from_arrow(array.as_fixed_size_binary())?)
        }
        DataType::BinaryView if Role::TypedBson.is_of(field) => {
            Column::Other(array.as_binary_view().clone())
        }
        DataType::BinaryView => Column::Document(array.as_binary_view().clone()),
        DataType::Struct(fields) => objects(len, fields, array.as_struct().columns())?.into(),
        DataType::ListView(item) => arrays(item, array.as_list_view())?,
        DataType::Union(fields, _) => mixed(fields, array.as_union())?,
        _ => return None,
    })
}

pub fn objects(len: usize, fields: &[FieldRef], arrays: &[ArrayRef]) -> Option<Objects> {
    let mut objects = Objects::uniform(len, Vec::new());
    for (field, array) in fields.iter().zip(arrays) {
        if Role::Shapes.is_of(field) {
            objects.shapes = Some(shapes(array)?);
        } else {
            let name = field.name().as_str().into();
            objects.fields.push((name, column(field, array)?));
        }
    }
    Some(objects)
}

fn shapes(array: &dyn Array) -> Option<Shapes> {
    let dictionary = array.as_dictionary_opt::<UInt32Type>()?;
    let order =
        |order: Option<ArrayRef>| Some(order?.as_primitive_opt::<UInt32Type>()?.values().to_vec());
    let orders = dictionary.values().as_list_opt::<i32>()?.iter().map(order);
    Some(Shapes {
        ids: Rows::from_arrow(dictionary.keys().clone()),
        orders: Arc::new(orders.collect::<Option<_>>()?),
    })
}

fn arrays(item: &Field, lists: &ListViewArray) -> Option<Column> {
    let items = column(item, lists.values())?;
    let starts = lists.offsets().inner().clone();
    let lengths = lists.sizes().inner().clone();
    Arrays::from_buffers(starts.into(), lengths.into(), items).map(Column::from)
}

fn mixed(fields: &UnionFields, union: &UnionArray) -> Option<Column> {
    let kind = |id: i8| Kind::ALL.get(usize::try_from(id).ok()?).copied();
    let kinds = union.type_ids().iter().map(|&id| kind(id));
    let kinds: Vec<Kind> = kinds.collect::<Option<_>>()?;
    let offsets = union.offsets()?;
    let mut children = Children::default();
    for (id, field) in fields.iter() {
        let child = column(field, union.child(id))?;
        let own = child.kind().filter(|&own| Some(own) == kind(id))?;
        // A slice of a union keeps its whole children, of which its rows are a range.
        let count = kinds.iter().filter(|&&kind| kind == own).count();
        let first = kinds.iter().position(|&kind| kind == own);
        let start = first.map_or(0, |row| offsets[row] as usize);
        children[own as usize] = Some(child.slice(start..start + count));
    }
    Some(Mixed::assemble(kinds, children))
}
