//! The arrays that a join has computed, by the values that decided them.
//!
//! "The three best of each document's category" has one answer for each category, and not for each document. All threads
//! share the cache. None waits for another's answer, since a waiting thread of the pool may be handed the very task that
//! it waits for; so threads that meet a new key at the same moment each compute it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use aggrow_column::{Column, Reservation, Threshold};
use hashbrown::HashMap;

use crate::runtime::context::TaskContext;

/// It may take one part in this many of the memory.
const MEMORY_FRACTION: usize = 4;

/// Up to one part in this many it keeps even under pressure, since one answer may take a pass over the disk.
const OWN_FRACTION: usize = 8;

/// An entry beside its signature and its array, with the room that the table needs to grow.
const ENTRY_BYTES: usize = 128;

/// Work is measured as the bytes of the rows that it reads. Less than this costs no more than to look an answer up.
pub const LIGHT_WORK: Threshold = Threshold::new(2 << 10, 128);

/// Beside this much, looking up and keeping an answer hardly shows.
pub const HEAVY_WORK: Threshold = Threshold::new(32 << 10, 2 << 10);

/// After this many misses, a cache that has had few hits is used only for heavy work.
const TRIAL_MISSES: Threshold = Threshold::new(1 << 16, 256);

/// Fewer hits than one for this many misses do not pay.
const MISSES_PER_HIT: usize = 8;

/// The values that decide an outer row's array, as bytes. Only identical values have the same: 1 and 1.0 do not.
pub type Signature = Box<[u8]>;

pub fn write_signature(columns: &[Column], row: usize, signature: &mut Vec<u8>) {
    signature.clear();
    for column in columns {
        let kind = column.write_bson(row, signature);
        let end = signature.len();
        signature.push(kind as u8);
        signature.extend_from_slice(&end.to_ne_bytes());
    }
}

/// One row of a column of arrays.
#[derive(Clone)]
pub struct SharedArray {
    pub arrays: Arc<Column>,
    pub row: u32,
    /// Its part of what the column holds.
    pub bytes: usize,
}

pub struct ResultCache {
    entries: RwLock<Entries>,
    hits: AtomicUsize,
    misses: AtomicUsize,
    context: TaskContext,
}

pub struct Entries {
    by_signature: HashMap<Signature, SharedArray>,
    reservation: Reservation,
    /// The latest array that was too large for the cache. Computing it again, on every thread at once, would take more.
    oversized: Option<Oversized>,
}

struct Oversized {
    signature: Signature,
    array: SharedArray,
    _reservation: Reservation,
}

impl Entries {
    pub fn get(&self, signature: &[u8]) -> Option<&SharedArray> {
        match &self.oversized {
            Some(oversized) if *oversized.signature == *signature => Some(&oversized.array),
            _ => self.by_signature.get(signature),
        }
    }

    fn clear(&mut self) {
        self.by_signature = HashMap::new();
        self.reservation.set(0);
    }
}

impl ResultCache {
    pub fn new(context: &TaskContext) -> ResultCache {
        ResultCache {
            entries: RwLock::new(Entries {
                by_signature: HashMap::new(),
                reservation: context.reserve(),
                oversized: None,
            }),
            hits: AtomicUsize::new(0),
            misses: AtomicUsize::new(0),
            context: context.clone(),
        }
    }

    /// Whether to use it for outer rows that each cost that much work.
    pub fn pays_for(&self, work: usize) -> bool {
        let misses = self.misses.load(Relaxed);
        let has_failed_trial =
            misses > TRIAL_MISSES.get() && self.hits.load(Relaxed) < misses / MISSES_PER_HIT;
        let least = if has_failed_trial {
            HEAVY_WORK
        } else {
            LIGHT_WORK
        };
        work >= least.get()
    }

    pub fn count(&self, hits: usize, misses: usize) {
        self.hits.fetch_add(hits, Relaxed);
        self.misses.fetch_add(misses, Relaxed);
    }

    /// Nothing that uses the thread pool may run while the guard lives.
    pub fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn has_room_for(&self, bytes: usize) -> bool {
        let memory = self.context.memory();
        bytes <= memory.batch_bytes() || memory.allows(MEMORY_FRACTION, bytes)
    }

    /// Empties it if the run needs the memory.
    pub fn give_way(&self) {
        let is_in_the_way = |reservation: &Reservation| {
            let memory = self.context.memory();
            let bytes = reservation.bytes();
            let is_small = bytes <= memory.batch_bytes() || memory.allows(OWN_FRACTION, bytes);
            !is_small && reservation.should_spill()
        };
        if is_in_the_way(&self.read().reservation) {
            let entries = self.entries.write();
            entries.unwrap_or_else(PoisonError::into_inner).clear();
        }
    }

    /// Keeps an array for each signature if they fit, and gives them either way. A full cache starts afresh.
    /// With `compacts`, what it keeps lets go of the rows that it was taken from.
    pub fn insert(
        &self,
        signatures: Vec<Signature>,
        mut arrays: Column,
        compacts: bool,
    ) -> Vec<SharedArray> {
        let sizes = arrays.row_bytes();
        let lengths = signatures.iter().map(|signature| signature.len());
        let entry_bytes = lengths.sum::<usize>() + ENTRY_BYTES * signatures.len();
        let is_kept = self.has_room_for(entry_bytes + arrays.bytes());
        if is_kept && compacts {
            arrays = arrays.compacted();
        }
        let arrays = Arc::new(arrays);
        let held_bytes = arrays.bytes();
        // Several arrays may share one large document.
        let copies = (sizes.iter().sum::<usize>() / held_bytes).max(1);
        let share = |(row, written_bytes): (u32, usize)| SharedArray {
            arrays: arrays.clone(),
            row,
            bytes: written_bytes / copies,
        };
        let shared: Vec<SharedArray> = (0..).zip(sizes).map(share).collect();
        if is_kept {
            let bytes = entry_bytes + held_bytes;
            let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
            if !self.has_room_for(entries.reservation.bytes() + bytes) {
                entries.clear();
            }
            let total = entries.reservation.bytes() + bytes;
            entries.reservation.set(total);
            let new = signatures.into_iter().zip(shared.iter().cloned());
            entries.by_signature.extend(new);
        } else if let ([signature], [array]) = (&signatures[..], &shared[..]) {
            let mut reservation = self.context.reserve();
            reservation.set(if compacts { held_bytes } else { 0 });
            let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
            entries.oversized = Some(Oversized {
                signature: signature.clone(),
                array: array.clone(),
                _reservation: reservation,
            });
        }
        shared
    }
}
