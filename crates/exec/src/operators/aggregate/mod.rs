//! The hash aggregate, for `{$group: {_id: "$rated", best: {$bottomN: ...}, n: {$sum: 1}}}`.
//!
//! ```text
//! thread 1   keys -> 0 1 2 ...    sums [. . .]    heaps [. . .]  -.
//! thread 2   keys -> 0 1 2 ...    sums [. . .]    heaps [. . .]  --+-> match the keys -> merge, a block at a time
//! ```
//!
//! Each thread numbers the keys that it meets, and keeps each accumulator as vectors over all its groups. At the end the
//! threads' keys are matched, and the accumulators are merged in parallel. A table that outgrows the memory is spilled by
//! the hashes of its keys.

mod accumulator;
mod collect;
mod deviations;
mod extremes;
mod few_groups;
mod finish;
mod heaps;
mod merge;
mod merged_objects;
mod numbering;
mod operands;
mod partial;
mod sink;
mod spec;
mod spill;
mod state_rows;
mod sums;
mod table;

pub use partial::PartialAggregate;
pub use sink::AggregateSink;
pub use spec::{AggregateFunction, Algorithm, Collection, HashAggregate, HeapSize, Heaps};
pub use table::GroupTable;
