//! From the text of a pipeline to an optimized logical plan.
//!
//! Internal to aggrow: this interface changes without notice.

mod explain;
mod expr;
mod group;
pub mod optimize;
pub mod parse;
mod plan;
mod projection;

pub use expr::{Call, Evaluator, Expr, Loop, LoopKind, Predicate, PredicateExt, Switch, Variable};
pub use group::{Accumulation, Group, GroupKey};
pub use plan::{Origin, Plan, Scan, Sort, Stage, TopK, Unwind};
pub use projection::{Action, Fields, Mode, Projection};
