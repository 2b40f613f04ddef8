//! The executor: vector kernels and parallel operators over batches of columns.
//!
//! Internal to aggrow: this interface changes without notice.

mod bucket_auto;
mod buckets;
mod densify;
pub mod exchange;
mod expr;
mod facet;
mod group;
mod join;
mod limit;
mod physical;
mod reshape;
mod runtime;
mod scan;
mod search;
mod sort;
mod spill;
mod store;
mod unwind;
mod window;

pub use expr::constant_evaluator;
pub use physical::{Catalog, Execution, StreamBuilder, execute};
pub use runtime::metrics::Metrics;
pub use runtime::resources::{Allowance, Resources};
pub use runtime::schedule::InOrder;
