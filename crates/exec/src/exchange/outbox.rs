//! The shuffle blocks that a task is making. All its threads add messages to them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use aggrow_column::{EncodedBatch, Threshold};
use aggrow_value::Result;
use arrow::array::LargeBinaryArray;
use arrow::buffer::{Buffer, OffsetBuffer};

use super::block::ShuffleBlock;
use super::task::Sent;
use crate::runtime::context::TaskContext;

/// Small messages are joined into arrays of this size. A large one is an array of its own, and is not copied.
const ARRAY_BYTES: Threshold = Threshold::new(8 << 20, 4 << 10);

#[derive(Default)]
struct BlockWriter {
    block: ShuffleBlock,
    decoded_bytes: u64,
    /// The messages of the array that is being filled.
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

impl BlockWriter {
    fn close_array(&mut self) {
        if !self.lengths.is_empty() {
            let offsets = OffsetBuffer::from_lengths(self.lengths.drain(..));
            let bytes = Buffer::from_vec(std::mem::take(&mut self.bytes));
            self.block
                .arrays
                .push(LargeBinaryArray::new(offsets, bytes, None));
        }
    }

    fn push(&mut self, message: EncodedBatch) {
        self.decoded_bytes += message.decoded_bytes as u64;
        let mut bytes = message.bytes;
        if bytes.len() > ARRAY_BYTES.get() / 8 {
            self.close_array();
            // Its spare room may be memory that was in use before, but a huge one is not worth a copy for that.
            if bytes.len() <= ARRAY_BYTES.get() {
                bytes.shrink_to_fit();
            }
            self.lengths.push(bytes.len());
            self.bytes = bytes;
            self.close_array();
            return;
        }
        if self.bytes.len() + bytes.len() > ARRAY_BYTES.get() {
            self.close_array();
            self.bytes.reserve(ARRAY_BYTES.get());
        }
        self.lengths.push(bytes.len());
        self.bytes.extend(bytes);
    }
}

pub struct Outbox {
    writers: Vec<Mutex<BlockWriter>>,
    sample: Mutex<Option<Vec<u8>>>,
    bytes: AtomicUsize,
    decoded_bytes: AtomicUsize,
    context: TaskContext,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Outbox {
    pub fn new(blocks: usize, context: &TaskContext) -> Outbox {
        Outbox {
            writers: std::iter::repeat_with(Mutex::default)
                .take(blocks)
                .collect(),
            sample: Mutex::default(),
            bytes: AtomicUsize::new(0),
            decoded_bytes: AtomicUsize::new(0),
            context: context.clone(),
        }
    }

    pub fn block_count(&self) -> usize {
        self.writers.len()
    }

    /// The memory that its messages will take once they are decoded.
    pub fn decoded_bytes(&self) -> usize {
        self.decoded_bytes.load(Relaxed)
    }

    pub fn push(&self, block: usize, message: EncodedBatch) -> Result<()> {
        let len = message.bytes.len();
        let earlier = self.bytes.fetch_add(len, Relaxed);
        self.decoded_bytes.fetch_add(message.decoded_bytes, Relaxed);
        lock(&self.writers[block]).push(message);
        self.context
            .memory()
            .require(earlier + len, "a task", "what it sends")
    }

    pub fn set_sample(&self, sample: Option<Vec<u8>>) {
        *lock(&self.sample) = sample;
    }

    pub fn take(&self) -> Sent {
        let finish = |writer| {
            let mut writer: BlockWriter = std::mem::take(&mut lock(writer));
            writer.close_array();
            (writer.block, writer.decoded_bytes)
        };
        let (blocks, sizes) = self.writers.iter().map(finish).unzip();
        Sent {
            blocks,
            sizes,
            sample: lock(&self.sample).take(),
        }
    }
}
