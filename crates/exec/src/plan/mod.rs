//! The physical plan: which operators run, with which algorithms, and with their expressions compiled.
//!
//! The [`Planner`] makes one from a logical plan, and a [`Runner`] connects its operators to streams.

mod execute;
mod explain;
mod physical;
mod planner;

pub use execute::{Input, Runner};
pub use explain::PlanLine;
pub use physical::{Catalog, PhysicalPlan};
pub use planner::{Planner, plan_aggregate};
