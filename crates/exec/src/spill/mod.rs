//! Columns that wait on disk.

mod buffer;
mod files;

pub use buffer::{BufferedBatch, SpillableBuffer};
pub use files::{SpillFiles, SpilledBlock, read_at};
