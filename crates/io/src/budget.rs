//! Every thread may be reading at once, and a reader cannot spill on request. So each decides beforehand whether what
//! it is about to hold fits its thread's share of the memory, and takes a slower way if not.

use aggrow_column::MemoryPool;

/// The readers of all threads together may take half the limit, which is this many batches each.
const BATCHES_PER_SHARE: usize = 16;

/// The bytes that one reader may always hold. Ask on a thread of the query.
pub fn share(memory: &MemoryPool) -> usize {
    BATCHES_PER_SHARE * memory.batch_bytes()
}

/// Whether one reader may hold that many bytes. With a high limit, that is more than [`share`].
pub fn fits(memory: &MemoryPool, bytes: u64) -> bool {
    let bytes = saturated(bytes);
    bytes <= share(memory) || memory.allows(2 * rayon::current_num_threads(), bytes)
}

pub fn saturated(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}
