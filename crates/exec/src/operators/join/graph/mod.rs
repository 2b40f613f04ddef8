//! `$graphLookup`: for each document, the foreign documents that a breadth-first search reaches from its start values.
//!
//! A graph that fits in memory is searched there. Of one that does not, the part that some outer rows can reach is fetched
//! from a table on disk, and that part is searched in the same way.

mod join;
mod search;
mod spec;
mod stored;

pub use join::open_graph_join;
pub use spec::GraphJoin;
