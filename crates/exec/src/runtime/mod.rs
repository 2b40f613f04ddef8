//! What every operator runs on: streams of morsels, their scheduling, the memory pool and metrics.

pub mod metrics;
pub mod resources;
pub mod row_errors;
pub mod schedule;
pub mod split;
pub mod stream;
