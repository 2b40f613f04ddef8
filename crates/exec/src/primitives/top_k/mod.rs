//! The best n rows of each group. `$bottomN` and its relatives are built on it, and a top-k is one such group.

mod candidates;
mod grouped;
mod sieve;
mod tail;

pub use candidates::{Candidates, Entry, KeySource};
pub use grouped::{Finalists, GroupedTopK};
pub use tail::EXCLUDED;
