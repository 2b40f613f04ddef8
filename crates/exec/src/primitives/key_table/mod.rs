//! Equality of keys as MongoDB has it, for groups, joins and sets.
//!
//! A [`KeyTable`] numbers keys as batches arrive, on one thread. [`Duplicates`] matches keys that are all at hand, on
//! all threads.

mod arranged;
mod duplicates;
mod identity;
mod interner;
mod slots;
mod table;

pub use arranged::ArrangedKeyTable;
pub use duplicates::{Duplicates, hash_rows};
pub use table::{Interned, KeyTable};
