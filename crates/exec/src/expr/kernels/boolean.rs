//! Between columns and masks, which every condition and branch needs.

use aggrow_column::Column;
use aggrow_column::masks::{self, filled};
use aggrow_functions::Context;
use aggrow_value::Arena;
use arrow::buffer::BooleanBuffer;

/// Which rows an expression takes as true.
pub fn truth(column: &Column) -> BooleanBuffer {
    let arena = Arena::new();
    match column {
        Column::Bool(values) => values.values().clone(),
        Column::Int(ints) => masks::of(ints.values(), |int| int != 0),
        Column::Long(longs) => masks::of(longs.values(), |long| long != 0),
        Column::Double(doubles) => masks::of(doubles.values(), |double| double != 0.0),
        Column::Constant(constant, len) => filled(*len, constant.get().is_truthy()),
        Column::String(_)
        | Column::Dictionary(_)
        | Column::Date(_)
        | Column::ObjectId(_)
        | Column::Object(_)
        | Column::Document(_)
        | Column::Array(_) => filled(column.len(), true),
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

/// The values where the mask is set, and null elsewhere.
pub fn or_null(mask: &BooleanBuffer, values: Column) -> Column {
    match mask.len() - values.len() {
        0 => values,
        absent => choose(mask, values, Column::null(absent)),
    }
}

pub fn not(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    Some(Column::bools(!&truth(&arguments[0])))
}

/// `$anyElementTrue` if a true item is `decisive`, `$allElementsTrue` if a false one is.
pub fn of_items(arguments: &[Column], decisive: bool) -> Option<Column> {
    let Column::Array(arrays) = &arguments[0] else {
        return None;
    };
    let as_asked = |mask: BooleanBuffer| if decisive { mask } else { !&mask };
    let Ok(is_decided) =
        arrays.any_item(|items| Ok::<_, std::convert::Infallible>(as_asked(truth(items))));
    Some(Column::bools(as_asked(is_decided)))
}
