//! Converting Arrow's arrays may copy their values, so the rows of a batch are chosen by their bytes beforehand. Offsets
//! tell those without a look at each row.

use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;

/// What a value takes besides its content, and what a string does.
const VALUE_OVERHEAD: usize = 4;
const STRING_OVERHEAD: usize = 12;

/// A value of a flat type becomes one of at most this size.
const FLAT_BYTES: usize = 8;

fn span<O: OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

fn view_bytes(views: &[u128]) -> usize {
    views.iter().map(|&view| view as u32 as usize).sum()
}

/// About what some rows take once they are written out, but for what they [share](may_share).
pub fn written_bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    bytes_of(array, rows, false)
}

/// A map becomes BSON, so inside one even the values of a dictionary are copied for each row.
fn bytes_of(array: &dyn Array, rows: Range<usize>, is_in_map: bool) -> usize {
    let len = rows.len();
    let strings = |bytes: usize| len * STRING_OVERHEAD + bytes;
    let items = |items: &dyn Array, rows| len * VALUE_OVERHEAD + bytes_of(items, rows, is_in_map);
    match array.data_type() {
        DataType::Utf8 => strings(span(array.as_string::<i32>().offsets(), &rows).len()),
        DataType::LargeUtf8 => strings(span(array.as_string::<i64>().offsets(), &rows).len()),
        DataType::Binary => strings(span(array.as_binary::<i32>().offsets(), &rows).len()),
        DataType::LargeBinary => strings(span(array.as_binary::<i64>().offsets(), &rows).len()),
        DataType::Utf8View => strings(view_bytes(&array.as_string_view().views()[rows])),
        DataType::BinaryView => strings(view_bytes(&array.as_binary_view().views()[rows])),
        &DataType::FixedSizeBinary(width) => strings(len * width as usize),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            items(lists.values(), span(lists.offsets(), &rows))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            items(lists.values(), span(lists.offsets(), &rows))
        }
        &DataType::FixedSizeList(_, length) => {
            let length = length as usize;
            let all = array.as_fixed_size_list().values();
            items(all, rows.start * length..rows.end * length)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            len * VALUE_OVERHEAD + bytes_of(maps.entries(), span(maps.offsets(), &rows), true)
        }
        DataType::Dictionary(..) if is_in_map && !array.as_any_dictionary().values().is_empty() => {
            let own = array.slice(rows.start, len);
            let dictionary = own.as_any_dictionary();
            let codes = dictionary.normalized_keys().into_iter();
            codes
                .map(|code| bytes_of(dictionary.values(), code..code + 1, true))
                .sum()
        }
        DataType::Struct(fields) => {
            let children = fields.iter().zip(array.as_struct().columns());
            let named = children.map(|(field, child)| {
                len * field.name().len() + bytes_of(child, rows.clone(), is_in_map)
            });
            len * VALUE_OVERHEAD + named.sum::<usize>()
        }
        _ => len * (VALUE_OVERHEAD + FLAT_BYTES),
    }
}

/// Whether rows of that type may share values of any size, which converting them does not copy.
pub fn may_share(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Dictionary(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_) | Union(..) => true,
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            may_share(item.data_type())
        }
        Struct(fields) => fields.iter().any(|field| may_share(field.data_type())),
        _ => false,
    }
}
