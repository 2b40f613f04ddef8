//! Sorted runs on disk, for a sort that outgrows the memory.
//!
//! ```text
//! run       section                        section
//! section   first keys: [a, f, k]          first keys: [p, u]
//! blocks    [a..e] [f..j] [k..o]           [p..t] [u..z]
//! ```
//!
//! The [merge](super::merge) needs the first key of each block before it loads that block. A key may be as long as its
//! document, so those keys are on disk too, and only one section's are loaded at a time.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Morsels, Reservation, Rows, Threshold, ranges_of_sizes};
use aggrow_value::Result;
use rayon::prelude::*;

use super::keys::SortKeys;
use super::radix::sort_indices;
use crate::runtime::context::TaskContext;
use crate::spill::{SpillFiles, SpilledBlock};

/// The blocks that one step loads, and one block of each run, may each take one part in this many of the memory.
const FRACTION: usize = 8;

/// How many runs a merge should be able to take. It sets the size of a block, within these bounds.
const FAN_IN: usize = 256;
const MIN_BLOCK_BYTES: Threshold = Threshold::new(16 << 10, 1 << 10);
const MAX_BLOCK_BYTES: usize = 1 << 20;

/// The rows of a block take this many times its [fixed bytes](Column::fixed_bytes), if the memory allows.
const FIXED_MULTIPLE: usize = 4;

/// Rows that share a value may go to different blocks, so sharing is trusted to save no more than this factor.
const MAX_SHARING: usize = 4;

/// The first keys of a section take one part in this many of a block's size.
const SECTION_FRACTION: usize = 8;

/// Rows on their way through a sort.
pub struct KeyedRows {
    pub keys: SortKeys,
    /// A packed batch.
    pub payload: Column,
}

impl KeyedRows {
    pub fn concat(parts: impl IntoIterator<Item = KeyedRows>) -> KeyedRows {
        let (keys, payloads): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .map(|part| (part.keys, part.payload))
            .unzip();
        KeyedRows {
            keys: SortKeys::concat(keys),
            payload: Column::concat(&payloads),
        }
    }

    pub fn len(&self) -> usize {
        self.payload.len()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.payload.bytes()
    }

    pub fn slice(&self, rows: Range<usize>) -> KeyedRows {
        KeyedRows {
            keys: self.keys.map(|key| key.slice(rows.clone())),
            payload: self.payload.slice(rows),
        }
    }
}

/// The rows of a packed batch, in that order. The reservation lasts until the last of them has been taken.
pub fn emit_in_order(
    payload: Column,
    order: Rows,
    reservation: Reservation,
    context: &TaskContext,
) -> Morsels {
    let bytes = payload.bytes() / payload.len().max(1) * order.len();
    context.emit_sized(order.len(), bytes, move |places| {
        let _held = &reservation;
        Batch::unpack(&payload.take(&order.slice(places)))
    })
}

/// No two rows of any runs that are merged have equal keys.
#[derive(Default)]
pub struct Run {
    pub sections: Vec<Section>,
}

/// Consecutive blocks of a run. It has one or more.
pub struct Section {
    pub blocks: Vec<SpilledBlock>,
    /// The keys of each block's first row.
    first_keys: SpilledBlock,
}

impl Section {
    pub fn load_first_keys(&self) -> Result<SortKeys> {
        Ok(SortKeys::unpack(self.first_keys.read()?.remove(0)))
    }
}

/// What one step of a merge loads.
pub fn step_bytes(context: &TaskContext) -> usize {
    (context.memory().limit() / FRACTION).clamp(8 * MIN_BLOCK_BYTES.get(), FAN_IN * MAX_BLOCK_BYTES)
}

fn block_bytes(rows: &KeyedRows, context: &TaskContext) -> usize {
    let step = step_bytes(context);
    let worthwhile = FIXED_MULTIPLE * rows.payload.fixed_bytes();
    (step / FAN_IN)
        .max(MIN_BLOCK_BYTES.get())
        .max(worthwhile.min(step / 2))
}

impl Run {
    /// Sorts the rows, and writes them.
    pub fn write(rows: &KeyedRows, files: &Arc<SpillFiles>, context: &TaskContext) -> Result<Run> {
        let order = sort_indices(&rows.keys, &context.collation);
        let keys = rows.keys.clone().pack();
        let block_bytes = block_bytes(rows, context);
        let blocks = divide(rows, &keys, &order, block_bytes);
        let first_rows: Rows = blocks.iter().map(|places| order[places.start]).collect();
        let first_keys = keys.take(&first_rows);
        let write_block = |places: &Range<usize>| {
            let own = order.slice(places.clone());
            files.write(&[keys.take(&own), rows.payload.take(&own)])
        };
        let write_section = |numbers: Range<usize>| {
            let own = blocks[numbers.clone()].par_iter().map(write_block);
            Ok(Section {
                blocks: own.collect::<Result<_>>()?,
                first_keys: files.write(&[first_keys.slice(numbers)])?,
            })
        };
        let sections = first_keys.ranges_within(block_bytes / SECTION_FRACTION);
        let sections = sections.into_par_iter().map(write_section);
        Ok(Run {
            sections: sections.collect::<Result<_>>()?,
        })
    }

    /// The most that a merge holds of it between two steps.
    pub fn held_bytes(&self) -> usize {
        let of_section = |section: &Section| {
            let largest = section.blocks.iter().map(|block| block.bytes).max();
            section.first_keys.bytes + largest.unwrap_or(0)
        };
        self.sections.iter().map(of_section).max().unwrap_or(0)
    }
}

/// The places of each block's rows in the order. Long rows may come together there, so each counts with its own size.
fn divide(rows: &KeyedRows, keys: &Column, order: &Rows, block_bytes: usize) -> Vec<Range<usize>> {
    let mut sizes = rows.payload.row_bytes();
    for (size, key_bytes) in sizes.iter_mut().zip(keys.row_bytes()) {
        *size += key_bytes;
    }
    // Those sizes repeat the names and the shared values in every row, and a block has them once.
    let least = sizes.iter().copied().min().unwrap_or(0);
    let excess = least.saturating_sub(rows.bytes().div_ceil(rows.len()));
    let size = |&row: &u32| {
        let written = sizes[row as usize];
        (written - excess).max(written / MAX_SHARING)
    };
    let in_order = order.iter().map(size);
    ranges_of_sizes(in_order, block_bytes)
}

pub fn load_block(block: &SpilledBlock) -> Result<KeyedRows> {
    let [keys, payload] = block.read()?.try_into().expect("a block has two columns");
    Ok(KeyedRows {
        keys: SortKeys::unpack(keys),
        payload,
    })
}
