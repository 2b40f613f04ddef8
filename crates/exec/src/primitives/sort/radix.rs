//! Orders rows by their keys: a stable radix sort, from the most significant digit.
//!
//! It sorts the words of [normalized keys](super::normalized). Digits are taken from the range that the words span, so
//! constant bits cost nothing. Only a run of equal words loads its next ones, and only the buckets that hold wanted
//! places are looked at again.

use std::cmp::Ordering;
use std::ops::Range;

use aggrow_column::{Column, Rows, Threshold, masks};
use aggrow_value::Collation;
use rayon::prelude::*;

use super::keys::SortKeys;
use super::normalized::{Form, NormalizedKey, WORD_BYTES, with_word};
use crate::primitives::buckets::Buckets;
use crate::primitives::parallel::{GRAIN, is_worth_threads, par_ranges};

/// Up to this many entries, an insertion sort beats another pass.
const SMALL: Threshold = Threshold::new(24, 3);

/// More buckets than this would not all have a line in the core's own cache.
const MAX_DIGIT_BITS: Threshold = Threshold::new(11, 3);

/// Past this many equal bytes of a key, the rest is compared at once, which bounds the recursion.
const MAX_DEPTH: Threshold = Threshold::new(256, 20);

#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Entry {
    word: u64,
    row: u32,
}

/// Which words the entries hold: those of a key, from a byte on.
#[derive(Clone, Copy)]
struct Level {
    key: usize,
    depth: usize,
}

/// The least and the greatest of some words.
#[derive(Clone, Copy)]
struct WordRange {
    least: u64,
    greatest: u64,
}

/// The rows, in order. Equal ones are in the order of their numbers.
pub fn sort_indices(keys: &SortKeys, collation: &Collation) -> Rows {
    sort_indices_at(keys, 0..keys.rows(), collation)
}

/// The rows at some places of that order.
pub fn sort_indices_at(keys: &SortKeys, places: Range<usize>, collation: &Collation) -> Rows {
    partial_sort(keys, places.clone(), places, collation)
}

/// The rows at the first `count` places, in the order of their numbers.
pub fn smallest_rows(keys: &SortKeys, count: usize, collation: &Collation) -> Rows {
    let len = keys.rows();
    let mut are_smallest = vec![count >= len; len];
    if (1..len).contains(&count) {
        for &row in partial_sort(keys, 0..count, count - 1..count, collation).iter() {
            are_smallest[row as usize] = true;
        }
    }
    Rows::of(&masks::of(&are_smallest, |is_smallest| is_smallest))
}

/// For each place of an order, how many distinct keys are below its own.
pub fn dense_ranks(keys: &SortKeys, order: &Rows, collation: &Collation) -> Vec<u32> {
    let rises = |place: usize| {
        place > 0
            && keys
                .compare(
                    order[place - 1] as usize,
                    keys,
                    order[place] as usize,
                    collation,
                )
                .is_ne()
    };
    let places = (0..order.len()).into_par_iter().with_min_len(GRAIN.get());
    let mut ranks: Vec<u32> = places.map(|place| u32::from(rises(place))).collect();
    for place in 1..ranks.len() {
        ranks[place] += ranks[place - 1];
    }
    ranks
}

/// For each row, how many distinct values are below its own.
fn ranks_by_row(column: &Column, collation: &Collation) -> Vec<u32> {
    let keys = SortKeys::single(column, false);
    let order = sort_indices(&keys, collation);
    let mut ranks = vec![0; column.len()];
    for (&row, rank) in order.iter().zip(dense_ranks(&keys, &order, collation)) {
        ranks[row as usize] = rank;
    }
    ranks
}

/// The rows at some places. Only those at the `wanted` ones are in order; the others are on the right side of them.
fn partial_sort(
    keys: &SortKeys,
    places: Range<usize>,
    wanted: Range<usize>,
    collation: &Collation,
) -> Rows {
    let len = keys.rows();
    if len <= SMALL.get() {
        let mut rows = Vec::from_iter(0..len as u32);
        rows.sort_by(|&a, &b| keys.compare(a as usize, keys, b as usize, collation));
        return rows[places].to_vec().into();
    }
    let mut normalized: Vec<NormalizedKey> = keys
        .columns
        .iter()
        .filter_map(|key| NormalizedKey::new(key, collation, ranks_by_row))
        .collect();
    // A last key that rises with the rows, as ids and times often do, says no more than their numbers.
    while normalized.last().is_some_and(|last| last.is_sorted(len)) {
        normalized.pop();
    }
    let Some(first) = normalized.first() else {
        return (places.start as u32..places.end as u32).collect();
    };
    let mut buckets = with_word!(first, 0, |word| {
        let entries = |rows: Range<usize>| {
            rows.map(move |row| Entry {
                word: word(row),
                row: row as u32,
            })
        };
        scatter_by_digit(len, word_range(len, entries), entries)
    });
    let sorter = RadixSorter {
        normalized: &normalized,
    };
    let level = Level { key: 0, depth: 0 };
    sorter.sort_buckets(&mut buckets.items, &buckets.offsets, wanted, level);
    let entries = buckets.items[places].par_iter().with_min_len(GRAIN.get());
    entries.map(|entry| entry.row).collect::<Vec<_>>().into()
}

impl WordRange {
    const EMPTY: WordRange = WordRange {
        least: u64::MAX,
        greatest: 0,
    };

    #[inline]
    fn of(word: u64) -> WordRange {
        WordRange {
            least: word,
            greatest: word,
        }
    }

    #[inline]
    fn union(self, other: WordRange) -> WordRange {
        WordRange {
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
        }
    }
}

fn word_range<I: Iterator<Item = Entry>>(
    len: usize,
    entries: impl Fn(Range<usize>) -> I + Sync,
) -> WordRange {
    let range_of = |rows| {
        entries(rows)
            .map(|entry| WordRange::of(entry.word))
            .fold(WordRange::EMPTY, WordRange::union)
    };
    if is_worth_threads(len) {
        par_ranges(len)
            .map(range_of)
            .reduce(|| WordRange::EMPTY, WordRange::union)
    } else {
        range_of(0..len)
    }
}

fn scatter_by_digit<I: Iterator<Item = Entry>>(
    len: usize,
    WordRange { least, greatest }: WordRange,
    entries: impl Fn(Range<usize>) -> I + Sync,
) -> Buckets<Entry> {
    let varying_bits = u64::BITS - (greatest - least).leading_zeros();
    let digit_bits = (len.ilog2() + 1).min(MAX_DIGIT_BITS.get() as u32);
    let shift = varying_bits.saturating_sub(digit_bits);
    let digit = move |word: u64| ((word - least) >> shift) as usize;
    Buckets::par_scatter(digit(greatest) + 1, len, |rows| {
        entries(rows).map(move |entry| (digit(entry.word), entry))
    })
}

/// The part of `wanted` that lies in `part`, counted from its start.
fn within(wanted: &Range<usize>, part: Range<usize>) -> Range<usize> {
    let place_in_part = |place: usize| place.clamp(part.start, part.end) - part.start;
    place_in_part(wanted.start)..place_in_part(wanted.end)
}

struct RadixSorter<'a> {
    normalized: &'a [NormalizedKey],
}

/// Entries that are left to sort after a pass: one large bucket, or a run of small ones.
struct Unsorted<'a> {
    entries: &'a mut [Entry],
    wanted: Range<usize>,
    is_one_bucket: bool,
}

impl RadixSorter<'_> {
    /// Finishes entries that have been scattered by a digit.
    fn sort_buckets(
        &self,
        mut entries: &mut [Entry],
        offsets: &[u32],
        wanted: Range<usize>,
        level: Level,
    ) {
        let is_parallel = is_worth_threads(entries.len());
        let mut tasks = Vec::new();
        let mut start = 0;
        let mut split_at = |end: usize, is_one_bucket: bool| {
            let task = Unsorted {
                entries: entries
                    .split_off_mut(..end - start)
                    .expect("the offsets rise"),
                wanted: within(&wanted, start..end),
                is_one_bucket,
            };
            start = end;
            if task.entries.len() > 1 && !task.wanted.is_empty() {
                tasks.push(task);
            }
        };
        for bucket in offsets.windows(2) {
            if (bucket[1] - bucket[0]) as usize > SMALL.get() {
                split_at(bucket[0] as usize, false);
                split_at(bucket[1] as usize, true);
            }
        }
        split_at(offsets[offsets.len() - 1] as usize, false);
        let finish = |task: Unsorted<'_>| {
            if task.is_one_bucket {
                self.sort(task.entries, task.wanted, level);
            } else {
                self.insertion_sort(task.entries, task.wanted, level);
            }
        };
        if is_parallel {
            tasks.into_par_iter().for_each(finish);
        } else {
            tasks.into_iter().for_each(finish);
        }
    }

    fn sort(&self, entries: &mut [Entry], wanted: Range<usize>, level: Level) {
        if entries.len() <= SMALL.get() {
            self.insertion_sort(entries, wanted, level);
            return;
        }
        let entries_at = |rows: Range<usize>| entries[rows].iter().copied();
        let words = word_range(entries.len(), entries_at);
        if words.least == words.greatest {
            self.break_ties(entries, wanted, level);
            return;
        }
        let Buckets { offsets, items } = scatter_by_digit(entries.len(), words, entries_at);
        entries.copy_from_slice(&items);
        drop(items);
        self.sort_buckets(entries, &offsets, wanted, level);
    }

    /// Sorts entries of which none is far from its place.
    fn insertion_sort(&self, entries: &mut [Entry], wanted: Range<usize>, level: Level) {
        for next in 1..entries.len() {
            let entry = entries[next];
            let mut at = next;
            while at > 0 && entries[at - 1].word > entry.word {
                entries[at] = entries[at - 1];
                at -= 1;
            }
            entries[at] = entry;
        }
        let mut end = 0;
        for run in entries.chunk_by_mut(|a, b| a.word == b.word) {
            end += run.len();
            if run.len() > 1 {
                self.break_ties(run, within(&wanted, end - run.len()..end), level);
            }
        }
    }

    /// Sorts a run of equal words by their next ones.
    #[inline]
    fn break_ties(&self, run: &mut [Entry], wanted: Range<usize>, Level { key, depth }: Level) {
        let next = if self.normalized[key].has_more_after(run[0].word) {
            Level {
                key,
                depth: depth + WORD_BYTES,
            }
        } else {
            Level {
                key: key + 1,
                depth: 0,
            }
        };
        if next.key < self.normalized.len() && !wanted.is_empty() {
            self.load_and_sort(run, wanted, next);
        }
    }

    /// Sorts a run by the rest of a long key, and then each run of equal keys by the next key.
    fn sort_by_rest(&self, run: &mut [Entry], wanted: Range<usize>, Level { key, depth }: Level) {
        let NormalizedKey {
            form: Form::Bytes(keys),
            flip,
        } = &self.normalized[key]
        else {
            unreachable!("only bytes have a depth")
        };
        let compare = |a: &Entry, b: &Entry| {
            let [a, b] = [a, b].map(|entry| &keys.value(entry.row as usize)[depth..]);
            match flip {
                _ if std::ptr::eq(a, b) => Ordering::Equal,
                0 => a.cmp(b),
                _ => b.cmp(a),
            }
        };
        run.sort_by(compare);
        let next = Level {
            key: key + 1,
            depth: 0,
        };
        if next.key == self.normalized.len() {
            return;
        }
        let mut end = 0;
        for ties in run.chunk_by_mut(|a, b| compare(a, b).is_eq()) {
            end += ties.len();
            let wanted = within(&wanted, end - ties.len()..end);
            if ties.len() > 1 && !wanted.is_empty() {
                self.load_and_sort(ties, wanted, next);
            }
        }
    }

    fn load_and_sort(&self, run: &mut [Entry], wanted: Range<usize>, level: Level) {
        if level.depth > MAX_DEPTH.get() {
            self.sort_by_rest(run, wanted, level);
            return;
        }
        let load = |entries: &mut [Entry]| {
            with_word!(&self.normalized[level.key], level.depth, |word| {
                for entry in entries {
                    entry.word = word(entry.row as usize);
                }
            })
        };
        if is_worth_threads(run.len()) {
            run.par_chunks_mut(GRAIN.get()).for_each(load);
        } else {
            load(run);
        }
        if !run.is_sorted_by(|a, b| a.word < b.word) {
            self.sort(run, wanted, level);
        }
    }
}
