//! Vector kernels: typed loops for common functions on their usual types, in one file for each family.
//!
//! A kernel gives what the function's definition gives, or declines. It declines where any row would fail. To add one,
//! define it in its family's file and give it a line in `table`; a test then holds it to the definition.

mod array;
mod boolean;
mod comparison;
mod conversion;
mod date;
mod maths;
mod numeric;
mod object;
mod operand;
mod order;
mod regex;
mod set;
mod statistics;
mod table;
mod text;
mod types;

pub use boolean::{choose, truth};
pub use comparison::compare;
pub use numeric::narrowed;
pub use regex::matching;
pub use set::members;
#[cfg(test)]
pub use table::KERNELS;
pub use table::{Kernel, find};
pub use types::uniform_type;
