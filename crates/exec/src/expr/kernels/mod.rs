//! Vector kernels: typed loops for common functions on their usual types.
//!
//! A kernel gives what the function's definition gives, or declines. It declines where any row would fail.

mod arithmetic;
mod array;
pub mod compare;
mod dates;
mod operand;

use aggrow_column::Column;
use aggrow_value::Collation;
pub use arithmetic::narrowed;

/// Takes the function's name and its arguments. A named argument is a missing constant only if the call leaves it out.
pub type Kernel = fn(&str, &[Column], &Collation) -> Option<Column>;

const KERNELS: &[(&[&str], Kernel)] = &[
    (
        &["$add", "$subtract", "$multiply", "$divide"],
        arithmetic::binary,
    ),
    (
        &["$eq", "$ne", "$lt", "$lte", "$gt", "$gte"],
        compare::expression,
    ),
    (&["$abs", "$ceil", "$floor"], arithmetic::unary),
    (&["$mod"], arithmetic::remainder),
    (dates::PARTS, dates::part),
    (&["$dateDiff"], dates::diff),
    (&["$dateTrunc"], dates::trunc),
    (&["$toDate"], dates::to_date),
    (&["$not"], |_, arguments, _| {
        Some(Column::bools(!&crate::expr::truth(&arguments[0])))
    }),
    (&["$size"], array::size),
    (&["$sum"], array::sum),
];

pub fn find(function: &str) -> Option<Kernel> {
    KERNELS
        .iter()
        .find(|(names, _)| names.contains(&function))
        .map(|&(_, kernel)| kernel)
}

#[cfg(test)]
mod tests;
