//! Between columns and masks, which every condition and branch needs.

use aggrow_column::Column;
use aggrow_column::masks::filled;
use aggrow_functions::Context;
use aggrow_value::Arena;
use arrow::buffer::BooleanBuffer;

/// Which rows an expression takes as true.
pub fn truth(column: &Column) -> BooleanBuffer {
    let arena = Arena::new();
    match column {
        Column::Bool(values) => values.values().clone(),
        Column::Constant(constant, len) => filled(*len, constant.get().is_truthy()),
        Column::Object(_) | Column::Document(_) | Column::Array(_) => filled(column.len(), true),
        Column::Mixed(_) => {
            let Ok(mask) = column.mask_parts(|part| Ok::<_, std::convert::Infallible>(truth(part)));
            mask
        }
        _ => BooleanBuffer::collect_bool(column.len(), |row| column.value(row, &arena).is_truthy()),
    }
}

/// Rows of `then` where the mask is set, and of `otherwise` where it is not.
pub fn choose(mask: &BooleanBuffer, then: Column, otherwise: Column) -> Column {
    Column::merge(mask.iter().map(usize::from), vec![otherwise, then])
}

pub fn not(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    Some(Column::bools(!&truth(&arguments[0])))
}
