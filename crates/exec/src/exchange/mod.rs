//! What crosses processes when a query runs as a job: the two ends of each task.
//!
//! A task sends *shuffle blocks*, one for each task of the next round. A block is a list of *messages*, and a message is
//! some columns in the encoding of a spill: a batch of documents, or a partial aggregate.

mod aggregate;
mod block;
mod documents;
mod outbox;
mod ranges;
mod task;

pub(crate) use aggregate::{PartialAggregateSink, merge_partial_aggregates};
pub use block::{ShuffleBlock, ShuffleBlocks};
pub(crate) use documents::DocumentSink;
pub(crate) use outbox::Outbox;
pub(crate) use ranges::RangePartitionSink;
pub use ranges::{Sample, range_bounds};
pub use task::{Received, Sender, Sent};
