//! `$lookup` and `$graphLookup`.
//!
//! A `$lookup` is a hash join: its foreign side is read and indexed once, and each thread probes it with its batches. The
//! matches then go through the *body*, which is the rest of its pipeline, and become an array in the outer document.
//!
//! ```text
//! foreign plan -> build side --.
//! outer batch ----> probe -> pairs -> body -> an array for each outer row
//!                     '-> the cache of arrays, by key and variables -'
//! ```
//!
//! If the outer rows are few, their keys first go into the foreign scan, so that only the rows that match are indexed.
//!
//! The body runs for many outer rows at once where it can. It runs for one outer document at a time where it cannot,
//! where one document has very many matches, and where the batch fails, since only that says which errors count.

mod body;
mod build_side;
mod byte_file;
mod cache;
mod disk_table;
mod foreign;
mod graph;
mod hash_order;
mod index;
mod key_filter;
mod keys;
mod lookup;
mod pieces;
mod probe;
mod sizes;
mod sought;
mod spec;
mod spill;
mod subquery;
mod task;

pub use body::{BodyOperator, BodyStage, OwnerGroup, OwnerSlice};
pub use cache::ResultCache;
pub use graph::{GraphJoin, open_graph_join};
pub use hash_order::{HashSorter, HashedRows, KeyHasher};
pub use key_filter::key_filter;
pub use lookup::{open_nested_lookup, run_lookup};
pub use pieces::UnwindPieces;
pub use spec::{Join, JoinCondition, JoinStrategy};
pub use task::JoinTask;
