//! Moves rows without looking at their values, for filters, sorts, joins and the branches of an expression.

mod concat;
mod take;
