//! `$lookup` and `$graphLookup`.
//!
//! A `$lookup` is a hash join: its foreign side is read and indexed once, and each thread probes it with its batches. The
//! matches then go through the *body*, which is the rest of its pipeline, and become an array in the outer document.
//!
//! ```text
//! foreign plan -> build side --.
//! outer batch ----> probe -> pairs -> body -> an array for each outer row
//! ```
//!
//! The body runs for a whole batch of outer rows at once where it can. It runs for one outer document at a time where it
//! cannot, and also where the batch fails, since only that says which errors count.

mod body;
mod build_side;
mod graph;
mod index;
mod keys;
mod lookup;
mod probe;
mod spec;
mod spill;

pub use body::{BodyOperator, BodyStage, OwnerGroup, OwnerSlice};
pub use graph::{GraphJoin, GraphJoinTask};
pub use lookup::{NestedLookup, run_lookup};
pub use probe::JoinTask;
pub use spec::{Join, JoinCondition, JoinStrategy};
