//! What each operator means: its arguments, its definition on single values, and whether it can fail.
//!
//! Internal to aggrow: this interface changes without notice.

pub mod accumulators;
pub mod buckets;
mod comparison;
pub mod dates;
pub mod expressions;
pub mod find;
mod function;
pub mod geo;
pub mod javascript;
pub mod query;
mod regex;
mod sort;
pub mod text;
pub mod vector;

pub use comparison::Comparison;
pub use function::{
    Context, Evaluate, Function, Named, Parameter, Preparation, Prepared, Signature,
};
pub use regex::{Regex, Searcher};
pub use sort::{ArrayKeys, SortBy, SortKey};
