//! `$densify`: one pass over sorted rows, which keeps the next value that each partition needs, and adds a document for
//! each value that it skips.

mod gaps;
mod sink;

pub use sink::DensifySink;
