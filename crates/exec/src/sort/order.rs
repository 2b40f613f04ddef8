//! Orders entries by their keys, eight bytes at a time.
//!
//! Entries are ordered by the word that they carry. Only a run of equal words loads its next eight bytes, so no
//! comparison follows a pointer, and each part of a key is read at most once.

use std::ops::Range;

use aggrow_value::sort_key;
use rayon::prelude::*;

use super::candidates::{Candidates, Entry};
use crate::tuned;

/// Below this many entries, splitting the work between threads costs more than it saves.
const PARALLEL: usize = tuned(1 << 15, 64);

/// Up to this many entries with equal words, comparing whole keys beats another pass.
const SMALL_RUN: usize = tuned(12, 3);

/// Past this many equal bytes, whole keys are compared, which bounds the recursion.
const MAX_DEPTH: usize = 256;

/// Rearranges the entries so that those in `wanted` are where a full sort would put them, with all lesser ones before
/// and all greater ones after. An empty range just splits them there. It overwrites their words.
pub fn arrange(entries: &mut [Entry], wanted: Range<usize>, parts: &[&Candidates]) {
    Arranger { parts }.arrange(entries, wanted, 0);
}

struct Arranger<'a> {
    parts: &'a [&'a Candidates],
}

impl Arranger<'_> {
    #[inline]
    fn key(&self, entry: &Entry) -> &[u8] {
        self.parts[entry.part as usize].key(entry.slot)
    }

    /// The words hold the bytes at `depth`, and all bytes before those are equal.
    fn arrange(&self, entries: &mut [Entry], wanted: Range<usize>, depth: usize) {
        if wanted.start >= entries.len() {
            return;
        }
        let start = if wanted.start > 0 { split(entries, wanted.start).start } else { 0 };
        let entries = &mut entries[start..];
        let wanted = wanted.start - start..wanted.end - start;
        let end = if wanted.end < entries.len() { split(entries, wanted.end).end } else { entries.len() };
        let entries = &mut entries[..end];
        if entries.len() >= PARALLEL && wanted.len() >= PARALLEL {
            entries.par_sort_unstable_by_key(|entry| entry.word);
        } else {
            entries.sort_unstable_by_key(|entry| entry.word);
        }
        let base = entries.as_ptr() as usize;
        let refine = |run: &mut [Entry]| {
            if run.len() > 1 {
                let offset = (run.as_ptr() as usize - base) / size_of::<Entry>();
                let len = run.len();
                let within = |bound: usize| bound.saturating_sub(offset).min(len);
                self.refine(run, within(wanted.start)..within(wanted.end), depth);
            }
        };
        if entries.len() >= PARALLEL && wanted.len() >= PARALLEL {
            entries.par_chunk_by_mut(|a, b| a.word == b.word).for_each(refine);
        } else {
            entries.chunk_by_mut(|a, b| a.word == b.word).for_each(refine);
        }
    }

    /// Arranges a run of equal words.
    fn refine(&self, run: &mut [Entry], wanted: Range<usize>, depth: usize) {
        if wanted.end == 0 || wanted.start == run.len() {
            return;
        }
        if run.len() <= SMALL_RUN || depth >= MAX_DEPTH {
            return run.sort_unstable_by(|a, b| self.key(a).cmp(self.key(b)));
        }
        // A head is padded where the key is shorter; the position then starts inside the first word.
        let depth =
            if depth == 0 { self.parts[run[0].part as usize].sort_bytes(run[0].slot).len().min(8) } else { depth + 8 };
        for entry in run.iter_mut() {
            entry.word = sort_key::head(self.key(entry).get(depth..).unwrap_or_default());
        }
        self.arrange(run, wanted, depth);
    }
}

/// Partitions the entries by word around the one that belongs at `at`, and gives the range of those that equal it.
fn split(entries: &mut [Entry], at: usize) -> Range<usize> {
    let (before, pivot, after) = entries.select_nth_unstable_by_key(at, |entry| entry.word);
    let word = pivot.word;
    partition(before, |entry| entry.word < word)..at + 1 + partition(after, |entry| entry.word == word)
}

/// Moves the entries that pass to the front, and counts them.
fn partition(entries: &mut [Entry], passes: impl Fn(&Entry) -> bool) -> usize {
    let mut count = 0;
    for at in 0..entries.len() {
        let passed = passes(&entries[at]);
        entries.swap(at, count);
        count += usize::from(passed);
    }
    count
}
