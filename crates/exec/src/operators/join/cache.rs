//! The arrays that a join has computed, by the values that decided them.
//!
//! "The three best of each document's category" has one answer for each category, and not for each document. All threads
//! share the cache. None waits for another's answer, since a waiting thread of the pool may be handed the very task that
//! it waits for; so threads that meet a new key at the same moment each compute it.
//!
//! Arrays are kept and dropped in the *blocks* in which they were computed. The largest block is outside the budget:
//! computing it again, on every thread at once, would take more memory than keeping it.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use aggrow_column::{Column, Reservation, Threshold};
use hashbrown::{HashMap, HashSet};

use crate::runtime::context::TaskContext;
use crate::runtime::tally::Tally;

/// Its budget is one part in this many of the memory.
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

/// Arrays that were computed together.
pub struct Block {
    pub arrays: Column,
    /// What it holds, with its entries.
    bytes: usize,
    /// The part of that which nothing else is charged for.
    charged_bytes: usize,
    /// The bytes of the arrays that it has lately supplied.
    supplied_bytes: AtomicUsize,
}

impl Block {
    /// How much work each of its bytes has spared, in 1024ths.
    fn worth(&self) -> usize {
        self.supplied_bytes.load(Relaxed).saturating_mul(1024) / self.bytes
    }
}

/// One row of a block.
#[derive(Clone)]
pub struct SharedArray {
    pub block: Arc<Block>,
    pub row: u32,
    /// Its part of what the block holds.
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
    /// The newest is the last.
    blocks: Vec<Arc<Block>>,
    sizes: Tally,
    reservation: Reservation,
}

impl Entries {
    /// The array, whose block gains in worth.
    pub fn fetch(&self, signature: &[u8]) -> Option<&SharedArray> {
        let array = self.by_signature.get(signature)?;
        array.block.supplied_bytes.fetch_add(array.bytes, Relaxed);
        Some(array)
    }

    fn push(&mut self, block: Arc<Block>) {
        self.sizes.add(block.bytes);
        let charged_bytes = self.reservation.bytes() + block.charged_bytes;
        self.reservation.set(charged_bytes);
        self.blocks.push(block);
    }

    /// Keeps the newest block, which has had no time to prove its worth, and the worthiest others that `fit`.
    fn evict(&mut self, fits: impl Fn(usize) -> bool) {
        let mut others = std::mem::take(&mut self.blocks);
        let Some(newest) = others.pop() else {
            return;
        };
        others.sort_by_cached_key(|block| Reverse(block.worth()));
        self.sizes = Tally::default();
        self.reservation.set(0);
        for block in others {
            let mut sizes = self.sizes;
            sizes.add(newest.bytes);
            sizes.add(block.bytes);
            if fits(sizes.without_largest()) {
                // What was in demand long ago must not stay for ever.
                let supplied_bytes = block.supplied_bytes.load(Relaxed);
                block.supplied_bytes.store(supplied_bytes / 2, Relaxed);
                self.push(block);
            }
        }
        self.push(newest);
        let kept: HashSet<_> = self.blocks.iter().map(Arc::as_ptr).collect();
        let is_kept = |array: &SharedArray| kept.contains(&Arc::as_ptr(&array.block));
        self.by_signature.retain(|_, array| is_kept(array));
        self.by_signature.shrink_to_fit();
    }
}

impl ResultCache {
    pub fn new(context: &TaskContext) -> ResultCache {
        ResultCache {
            entries: RwLock::new(Entries {
                by_signature: HashMap::new(),
                blocks: Vec::new(),
                sizes: Tally::default(),
                reservation: context.reserve(),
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

    fn write(&self) -> RwLockWriteGuard<'_, Entries> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether those bytes are little, or at most one part in `fraction` of the memory.
    fn is_within(&self, fraction: usize, bytes: usize) -> bool {
        let memory = self.context.memory();
        bytes <= memory.batch_bytes() || memory.allows(fraction, bytes)
    }

    /// It goes down to half of the budget, so that evictions are rare.
    fn keep_within(&self, fraction: usize, entries: &mut Entries) {
        if !self.is_within(fraction, entries.sizes.without_largest()) {
            entries.evict(|bytes| self.is_within(fraction, 2 * bytes));
        }
    }

    /// Shrinks if the run needs the memory.
    pub fn give_way(&self) {
        let is_in_the_way = |entries: &Entries| {
            !self.is_within(OWN_FRACTION, entries.sizes.without_largest())
                && entries.reservation.should_spill()
        };
        if is_in_the_way(&self.read()) {
            self.keep_within(OWN_FRACTION, &mut self.write());
        }
    }

    /// Keeps an array for each signature, and gives them. With `compacts`, what it keeps lets go of the rows that it was
    /// taken from, unless it is too large to copy.
    pub fn insert(
        &self,
        signatures: Vec<Signature>,
        mut arrays: Column,
        compacts: bool,
    ) -> Vec<SharedArray> {
        let sizes = arrays.row_bytes();
        let lengths = signatures.iter().map(|signature| signature.len());
        let entry_bytes = lengths.sum::<usize>() + ENTRY_BYTES * signatures.len();
        let is_small = self.is_within(MEMORY_FRACTION, entry_bytes + arrays.bytes());
        if is_small && compacts {
            arrays = arrays.compacted();
        }
        let held_bytes = arrays.bytes();
        let bytes = entry_bytes + held_bytes;
        // Arrays that are not compacted are of rows that the join is charged for. Charging large ones again would only
        // make others spill.
        let is_charged = is_small || compacts;
        let block = Arc::new(Block {
            arrays,
            bytes,
            charged_bytes: if is_charged { bytes } else { entry_bytes },
            supplied_bytes: AtomicUsize::new(0),
        });
        // Several arrays may share one large document.
        let copies = (sizes.iter().sum::<usize>() / held_bytes).max(1);
        let share = |(row, written_bytes): (u32, usize)| SharedArray {
            block: block.clone(),
            row,
            bytes: written_bytes / copies,
        };
        let shared: Vec<SharedArray> = (0..).zip(sizes).map(share).collect();
        let mut entries = self.write();
        entries.push(block);
        let new = signatures.into_iter().zip(shared.iter().cloned());
        entries.by_signature.extend(new);
        self.keep_within(MEMORY_FRACTION, &mut entries);
        shared
    }
}
