//! The executor: vector kernels and parallel operators over batches of columns.
//!
//! Internal to aggrow: this interface changes without notice.

mod bucket_auto;
mod buckets;
mod densify;
mod eval;
pub mod exchange;
mod facet;
mod filter;
mod group;
mod join;
mod kernels;
mod limit;
mod metrics;
mod physical;
mod project;
mod reshape;
mod resources;
mod row_errors;
mod scan;
mod schedule;
mod search;
mod sort;
mod spill;
mod store;
mod stream;
mod unwind;
mod window;

pub use eval::constant_evaluator;
pub use metrics::Metrics;
pub use physical::{Catalog, Execution, StreamBuilder, execute};
pub use resources::{Allowance, Resources};
pub use schedule::InOrder;
