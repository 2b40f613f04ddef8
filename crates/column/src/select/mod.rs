//! Moves rows without looking at their values, for filters, sorts, joins and the branches of an expression.

mod compact;
mod concat;
mod merge;
mod take;
#[cfg(test)]
mod tests;

use arrow::array::{Array, ArrayRef};
use arrow::error::ArrowError;

use crate::Column;

type KernelResult = Result<ArrayRef, ArrowError>;

/// What one of Arrow's kernels made from the rows of arrays of that type.
fn same_type<A: Array + Clone + 'static>(result: KernelResult) -> A {
    let array = result.expect("the rows are in bounds");
    let typed: &A = array
        .as_any()
        .downcast_ref()
        .expect("choosing rows keeps the type");
    typed.clone()
}

impl Column {
    /// Its Arrow array, if it is nothing but one.
    fn flat_array(&self) -> Option<&dyn Array> {
        Some(match self {
            Column::Bool(array) => array,
            Column::Int(array) => array,
            Column::Long(array) => array,
            Column::Double(array) => array,
            Column::Date(array) => array,
            Column::String(array) => array,
            Column::Document(array) | Column::Other(array) => array,
            _ => return None,
        })
    }

    /// A column of the same kind, from what a kernel made of its [`Column::flat_array`].
    fn with_flat_array(&self, result: KernelResult) -> Column {
        match self {
            Column::Bool(_) => Column::Bool(same_type(result)),
            Column::Int(_) => Column::Int(same_type(result)),
            Column::Long(_) => Column::Long(same_type(result)),
            Column::Double(_) => Column::Double(same_type(result)),
            Column::Date(_) => Column::Date(same_type(result)),
            Column::String(_) => Column::String(same_type(result)),
            Column::Document(_) => Column::Document(same_type(result)),
            Column::Other(_) => Column::Other(same_type(result)),
            _ => unreachable!("it has no flat array"),
        }
    }
}
