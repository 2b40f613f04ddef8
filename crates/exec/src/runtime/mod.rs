//! What every operator runs on: streams of morsels, the two operator traits and their drivers, and metrics.
//! It knows no operator and no expression.

pub mod bounded;
pub mod context;
pub mod materialized;
pub mod metrics;
pub mod ordered;
pub mod read_ahead;
pub mod resources;
pub mod row_errors;
pub mod scheduler;
pub mod sink;
pub mod split;
pub mod stream;
pub mod subplan;
pub mod tally;
pub mod transform;
