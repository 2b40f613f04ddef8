//! Divides a loop over rows that are all at hand between the threads.

use std::ops::Range;

use aggrow_column::Threshold;
use rayon::prelude::*;

/// The rows that one thread takes at a time.
pub const GRAIN: Threshold = Threshold::new(1 << 16, 32);

/// Below two grains, waking other threads costs more than it saves.
pub fn is_worth_threads(len: usize) -> bool {
    len >= 2 * GRAIN.get()
}

/// The numbers below `len`, in ranges for the threads to take.
pub fn par_ranges(len: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let grain = GRAIN.get();
    (0..len.div_ceil(grain))
        .into_par_iter()
        .map(move |number| number * grain..len.min((number + 1) * grain))
}
