//! Functions of whole arrays, from their offsets and typed items.

use aggrow_column::Column;
use aggrow_functions::Context;
use aggrow_value::{DoubleDouble, Value};

use super::numeric::narrowed;

pub fn size(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays)] = arguments else {
        return None;
    };
    Some(Column::Int(
        arrays
            .lengths()
            .map(|length| length as i32)
            .collect::<Vec<_>>()
            .into(),
    ))
}

pub fn sum(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Array(arrays)] = arguments else {
        return None;
    };
    let arrays = arrays.contiguous();
    let ranges = (0..arrays.len()).map(|row| arrays.range(row));
    match &arrays.items {
        Column::Int(items) => {
            let totals = ranges.map(|range| {
                items.values()[range]
                    .iter()
                    .map(|&item| i64::from(item))
                    .sum()
            });
            Some(narrowed(&totals.collect::<Vec<i64>>()))
        }
        Column::Double(items) => {
            let total = |items: &[f64]| {
                let mut total = DoubleDouble::default();
                items.iter().for_each(|&item| total.add(item));
                if items.is_empty() {
                    Value::Int(0)
                } else {
                    Value::Double(total.value())
                }
            };
            Some(ranges.map(|range| total(&items.values()[range])).collect())
        }
        _ => None,
    }
}
