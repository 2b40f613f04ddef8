//! Tests of a value's type, which its layout tells without a look at the value.

use aggrow_column::{Column, Kind};
use aggrow_functions::Context;
use aggrow_value::{Arena, Constant, Type, Value};

/// The type of all rows. It is `None` if they may differ.
pub fn uniform_type(column: &Column) -> Option<Type> {
    match column.kind()? {
        Kind::Array => Some(Type::Array),
        Kind::Object | Kind::Document => Some(Type::Object),
        Kind::Other => None,
        _ => (!column.is_empty()).then(|| column.value(0, &Arena::new()).type_of()),
    }
}

pub fn name(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let name = Value::String(uniform_type(&arguments[0])?.name());
    Some(Column::Constant(Constant::fixed(name), arguments[0].len()))
}

pub fn is_array(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let are_arrays = arguments[0].mask_kinds(|kind| kind == Kind::Array);
    Some(Column::bools(are_arrays))
}

pub fn is_number(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let is_number = |kind| matches!(kind, Kind::Int | Kind::Long | Kind::Double | Kind::Decimal);
    Some(Column::bools(arguments[0].mask_kinds(is_number)))
}
