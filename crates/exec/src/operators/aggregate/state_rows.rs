//! An accumulator's state as rows, which is how it is spilled or sent.

use aggrow_column::Column;
use arrow::array::PrimitiveArray;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType};

use crate::primitives::sort::{KeyColumn, SortKeys};

/// The rows of one group can be imported apart from those of the others.
pub struct StateRows {
    pub groups: Vec<u32>,
    pub values: Column,
}

/// The parts of a state as one column.
pub fn pack_columns<const N: usize>(columns: [Column; N]) -> Column {
    SortKeys::from_iter(columns.map(KeyColumn::ascending)).pack()
}

/// Undoes [`pack_columns`]. It may be `None` if there are no rows.
pub fn unpack_columns<const N: usize>(packed: Column) -> Option<[Column; N]> {
    let columns = SortKeys::unpack(packed).columns.into_iter();
    Vec::from_iter(columns.map(|key| key.values))
        .try_into()
        .ok()
}

pub fn numbers_column(numbers: Vec<u32>) -> Column {
    Column::Int(bytemuck::cast_vec::<_, i32>(numbers).into())
}

pub fn positions_column(positions: Vec<u64>) -> Column {
    Column::Long(bytemuck::cast_vec::<_, i64>(positions).into())
}

/// Undoes [`numbers_column`]. A column with no rows may have lost its type on the way.
pub fn numbers_of(column: Column) -> Vec<u32> {
    match column {
        Column::Int(numbers) => unsigned(numbers),
        _ => Vec::new(),
    }
}

/// Undoes [`positions_column`].
pub fn positions_of(column: Column) -> Vec<u64> {
    match column {
        Column::Long(positions) => unsigned(positions),
        _ => Vec::new(),
    }
}

/// They are copied only if the array is shared.
fn unsigned<T: ArrowPrimitiveType, U: ArrowNativeType>(array: PrimitiveArray<T>) -> Vec<U> {
    let (_, values, _) = array.into_parts();
    ScalarBuffer::from(values.into_inner()).into()
}
