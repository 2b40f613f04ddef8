//! From a logical plan to a physical one. Every choice of an algorithm is made here, and every expression is compiled.
//!
//! `stages` walks the plan. The other modules each make the choices for one kind of operator.

mod aggregate;
mod join;
mod scan;
mod shortcuts;
mod stages;
mod variables;
mod window;

pub use aggregate::plan_aggregate;
pub use stages::Planner;
