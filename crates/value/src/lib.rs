//! BSON values: their order, sort keys, arithmetic, and binary and text forms; and the error type.
//!
//! Internal to aggrow: this interface changes without notice.

pub mod arithmetic;
pub mod bson;
pub mod calendar;
pub mod clock;
mod collation;
mod constant;
mod decimal;
mod error;
pub mod message;
mod name_map;
mod order;
mod path;
pub mod sort_key;
mod sum;
pub mod text;
mod value;
mod variable;

pub use bumpalo::Bump as Arena;
pub use bumpalo::collections::{String as ArenaString, Vec as ArenaVec};
pub use collation::Collation;
pub use constant::Constant;
pub use decimal::{Decimal, Rounding, Scaled};
pub use error::{Code, Error, Result, Span, suggestion};
pub use name_map::NameMap;
pub use order::{compare, compare_numbers, equal};
pub use path::{Name, Path, PathSet};
pub use sum::{DoubleDouble, Sum};
pub use value::{Field, Type, Value, field};
pub use variable::Variable;

/// How deep objects and arrays may nest in a document or a pipeline. MongoDB stops at 200.
pub const MAX_DEPTH: usize = 256;
