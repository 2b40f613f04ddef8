//! From rows to columns. The readers of BSON, JSON and CSV push values here, and so does any function that has no
//! kernel.

pub mod builder;
pub mod field_predictor;
pub mod object_builder;
pub mod splice;
pub mod strings;
pub mod views;
