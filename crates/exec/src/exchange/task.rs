//! What a task is given, and what it gives back.

use super::block::{ShuffleBlock, ShuffleBlocks};

pub enum Received {
    /// In order.
    Documents(ShuffleBlocks),
    /// Partial aggregates for the plan's first stage, in any order.
    Groups(ShuffleBlocks),
}

/// A task's place in its round, and how it sends.
#[derive(Clone, Copy)]
pub struct Sender {
    pub number: usize,
    pub tasks: usize,
    /// How many blocks it sends.
    pub blocks: usize,
    /// Whether an error is sent in its place among the documents, since the receiver may not read that far.
    pub defers_errors: bool,
    /// More than this, once decoded, is an error, with the code for too little memory.
    pub max_bytes: u64,
    /// Groups that take no more than this may be sent without being partitioned.
    pub max_unpartitioned_bytes: u64,
}

pub struct Sent {
    pub blocks: Vec<ShuffleBlock>,
    /// The memory that each takes once it is decoded.
    pub sizes: Vec<u64>,
    /// Some sort keys of documents that will be partitioned by ranges.
    pub sample: Option<Vec<u8>>,
}
