//! What operators ask of a column of any layout: the values at a path, their order, their size and their BSON.

mod compare;
pub mod edit;
pub mod key_prefixes;
mod navigate;
pub mod repeats;
pub mod row_sizes;
pub mod size;
mod to_bson;
