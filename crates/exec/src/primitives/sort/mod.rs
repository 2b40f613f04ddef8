//! Ordering rows: their keys, a radix sort for rows that are all at hand, and an external sort for those that are not.

mod external;
mod keys;
mod merge;
mod normalized;
mod radix;
mod ranking;
mod runs;

pub use external::{ExternalSorter, first_in_order, sorted_stream};
pub use keys::{KeyColumn, SortKeys, partition_point, take_compacted};
pub use radix::{smallest_rows, sort_indices, sort_indices_at};
pub use ranking::Ranking;
pub use runs::emit_in_order;
