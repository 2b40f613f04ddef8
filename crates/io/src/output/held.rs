//! Decides which batches of a result stay in memory as they are, so that a small result is never copied.
//!
//! A batch keeps whole buffers alive, however few of their bytes it uses, and batches share buffers: the slices of a
//! caller's table, or a row group's dictionary. So each allocation counts once, at its full size.

use std::sync::{Mutex, PoisonError};

use aggrow_column::{Batch, Column, MemoryConsumer, Reservation, Threshold};
use arrow::array::{ArrayData, RecordBatch};
use hashbrown::{HashMap, HashSet};

use super::spool::may_keep;

const HELD_BYTES: Threshold = Threshold::new(512 << 20, 64 << 10);
/// What an array and its field cost apart from their buffers.
const ARRAY_BYTES: usize = 256;

pub struct HeldBudget {
    memory: MemoryConsumer,
    state: Mutex<State>,
}

struct State {
    reservation: Reservation,
    /// Once a batch has not fitted, none is tried after it.
    is_full: bool,
    /// The addresses of the allocations that have been counted.
    counted: HashSet<usize>,
}

impl HeldBudget {
    pub fn new(memory: &MemoryConsumer) -> HeldBudget {
        let state = State {
            reservation: memory.reserve(),
            is_full: false,
            counted: HashSet::new(),
        };
        HeldBudget {
            memory: memory.clone(),
            state: Mutex::new(state),
        }
    }

    /// The documents as a record batch, if there is room for all that it keeps alive.
    pub fn hold(&self, documents: &Column) -> Option<RecordBatch> {
        let state = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state().is_full {
            return None;
        }
        let batch = Batch::new(documents.clone()).to_record_batch();
        let mut footprint = Footprint::default();
        for array in batch.columns() {
            footprint.add(&array.to_data());
        }
        let mut state = state();
        let mut bytes = state.reservation.bytes() + (1 + footprint.arrays) * ARRAY_BYTES;
        for (address, size) in footprint.allocations {
            if state.counted.insert(address) {
                bytes += size;
            }
        }
        state.is_full |= bytes > HELD_BYTES.get() || !may_keep(&self.memory, bytes);
        if state.is_full {
            return None;
        }
        state.reservation.set(bytes);
        Some(batch)
    }
}

#[derive(Default)]
struct Footprint {
    arrays: usize,
    /// The size of each, by its address.
    allocations: HashMap<usize, usize>,
}

impl Footprint {
    fn add(&mut self, array: &ArrayData) {
        self.arrays += 1;
        for buffer in array.buffers() {
            let address = buffer.data_ptr().addr().get();
            let size = buffer.capacity().max(buffer.len());
            self.allocations.insert(address, size);
        }
        for child in array.child_data() {
            self.add(child);
        }
    }
}
