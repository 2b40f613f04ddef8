//! `$out` and `$merge`. These operators give all the documents that a collection is to hold, as a server would store
//! them. The caller writes the file, and replaces the old one only if nothing failed.

mod merge;
mod merge_sink;
mod stored_form;
mod unique_ids;

pub use merge::{Merge, OnMatch};
pub use merge_sink::MergeSink;
pub use stored_form::StoredForm;
pub use unique_ids::UniqueIdsSink;
