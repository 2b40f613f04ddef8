//! Vector kernels: typed loops for common functions on their usual types.
//!
//! A kernel gives what the function's definition gives, or declines. It declines where any row would fail.

mod arithmetic;
mod array;
pub mod compare;
pub mod masks;
mod operand;

use aggrow_column::Column;
use aggrow_value::Collation;

/// Takes the function's name and its arguments.
pub type Kernel = fn(&str, &[Column], &Collation) -> Option<Column>;

const KERNELS: &[(&[&str], Kernel)] = &[
    (&["$add", "$subtract", "$multiply", "$divide"], arithmetic::binary),
    (&["$eq", "$ne", "$lt", "$lte", "$gt", "$gte"], compare::expression),
    (&["$not"], |_, arguments, _| Some(Column::bools(!&crate::eval::truth(&arguments[0])))),
    (&["$size"], array::size),
    (&["$sum"], array::sum),
];

pub fn find(function: &str) -> Option<Kernel> {
    KERNELS.iter().find(|(names, _)| names.contains(&function)).map(|&(_, kernel)| kernel)
}

#[cfg(test)]
mod tests;
