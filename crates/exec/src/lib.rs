//! The executor: from a logical plan to a physical one, and from that to batches of columns.
//!
//! Each module imports only those below it in this list:
//!
//! | Module | Its job |
//! |---|---|
//! | `executor` | What the engine calls |
//! | `plan` | The physical plan, the planner that makes every choice in it, and its execution and printing |
//! | `exchange` | What crosses processes |
//! | `operators` | One module for each physical operator |
//! | `primitives` | Key tables, sorts, grouped top-k and radix partitioning |
//! | `spill` | Temporary files, and a buffer that overflows into them |
//! | `expr` | Compiled expressions and their kernels |
//! | `runtime` | Streams, the two operator traits, scheduling and metrics |
//!
//! Internal to aggrow: this interface changes without notice.

pub mod exchange;
mod executor;
mod expr;
#[cfg(test)]
mod layers;
mod operators;
mod plan;
mod primitives;
mod runtime;
mod spill;

pub use executor::{Execution, Executor};
pub use expr::constant_evaluator;
pub use plan::{Catalog, PhysicalPlan, PlanLine};
pub use runtime::metrics::Metrics;
pub use runtime::ordered::OrderedStream;
pub use runtime::resources::{Allowance, Resources};
