//! From the text of a pipeline to an optimized logical plan.
//!
//! Internal to aggrow: this interface changes without notice.

mod explain;
mod expr;
pub mod fragments;
mod group;
mod join;
mod measure;
pub mod optimize;
pub mod parse;
mod plan;
mod projection;
mod store;
mod window;

pub use aggrow_value::Variable;
pub use explain::describe_fields;
pub use expr::{Call, Evaluator, Expr, Loop, LoopKind, Predicate, PredicateExt, Switch};
pub use group::{Accumulation, BucketAuto, Group, GroupKey};
pub use join::{GraphLookup, JoinKey, Lookup};
pub use measure::{Distance, Measure, Metric, QueryPoint};
pub use plan::{Collection, Origin, Plan, Redact, Scan, Sort, Stage, TopK, Unwind};
pub use projection::{Action, Fields, Mode, Places, Projection};
pub use store::{Destination, Merge, Store, WhenMatched, WhenNotMatched};
pub use window::{
    Bound, Densify, DensifyBounds, Frame, FrameUnit, Window, WindowFunction, WindowOutput,
};
