//! Orders rows by their keys: a stable radix sort, from the most significant digit.
//!
//! Digits are taken from the range that the words span, so constant bits cost nothing. Only a run of equal words loads
//! its next ones, and only the buckets that hold wanted places are looked at again.

use std::ops::Range;

use aggrow_column::{Rows, Threshold, masks};
use aggrow_value::Collation;
use rayon::prelude::*;

use super::keys::Keys;
use super::words::{WORD_BYTES, Words, with_word};
use crate::buckets::{Buckets, SHARE, shares};

/// Up to this many entries, an insertion sort beats another pass.
const SMALL: Threshold = Threshold::new(24, 3);

/// More buckets than this would not all have a line in the core's own cache.
const MAX_DIGIT_BITS: Threshold = Threshold::new(11, 3);

/// Past this many equal bytes of a key, whole rows are compared, which bounds the recursion.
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

/// The rows at the `wanted` places of the order of `len` rows. Equal ones are in the order of their numbers.
pub fn arrange(keys: &Keys, len: usize, wanted: Range<usize>, collation: &Collation) -> Rows {
    rows_at(wanted.clone(), keys, len, wanted, collation)
}

/// The rows at the first `count` places, by their numbers.
pub fn least(keys: &Keys, len: usize, count: usize, collation: &Collation) -> Rows {
    let mut are_least = vec![count >= len; len];
    if (1..len).contains(&count) {
        rows_at(0..count, keys, len, count - 1..count, collation)
            .iter()
            .for_each(|&row| are_least[row as usize] = true);
    }
    Rows::of(&masks::of(&are_least, |is_least| is_least))
}

/// The rows at some places. Only those at the `wanted` ones are in order; the others are on the right side of them.
fn rows_at(
    places: Range<usize>,
    keys: &Keys,
    len: usize,
    wanted: Range<usize>,
    collation: &Collation,
) -> Rows {
    if len <= SMALL.get() {
        let mut rows = Vec::from_iter(0..len as u32);
        rows.sort_by(|&a, &b| keys.compare(a as usize, keys, b as usize, collation));
        return rows[places].to_vec().into();
    }
    let mut words: Vec<Words> = keys
        .0
        .iter()
        .filter_map(|(column, descending)| Words::new(column, *descending, collation))
        .collect();
    // A last key that rises with the rows, as ids and times often do, says no more than their numbers.
    while words.pop_if(|last| last.is_sorted(len)).is_some() {}
    let Some(first) = words.first() else {
        return (places.start as u32..places.end as u32).collect();
    };
    let mut filed = with_word!(first, 0, |word| {
        let entries = |rows: Range<usize>| {
            rows.map(move |row| Entry {
                word: word(row),
                row: row as u32,
            })
        };
        by_digit(len, extremes(len, entries), entries)
    });
    let sorter = Sorter {
        keys,
        words: &words,
        collation,
    };
    sorter.buckets(
        &mut filed.items,
        &filed.offsets,
        wanted,
        Level { key: 0, depth: 0 },
    );
    filed.items[places]
        .par_iter()
        .with_min_len(SHARE.get())
        .map(|entry| entry.row)
        .collect::<Vec<_>>()
        .into()
}

fn extremes<I: Iterator<Item = Entry>>(
    len: usize,
    entries: impl Fn(Range<usize>) -> I + Sync,
) -> (u64, u64) {
    let (none, both) = ((u64::MAX, 0), |a: (u64, u64), b: (u64, u64)| {
        (a.0.min(b.0), a.1.max(b.1))
    });
    let of = |range| {
        entries(range)
            .map(|entry| (entry.word, entry.word))
            .fold(none, both)
    };
    if len < 2 * SHARE.get() {
        of(0..len)
    } else {
        shares(len).map(of).reduce(|| none, both)
    }
}

fn by_digit<I>(
    len: usize,
    (least, greatest): (u64, u64),
    entries: impl Fn(Range<usize>) -> I + Sync,
) -> Buckets<Entry>
where
    I: Iterator<Item = Entry>,
{
    let shift = (u64::BITS - (greatest - least).leading_zeros())
        .saturating_sub((len.ilog2() + 1).min(MAX_DIGIT_BITS.get() as u32));
    let digit = move |word: u64| ((word - least) >> shift) as usize;
    Buckets::shared(digit(greatest) + 1, len, |range| {
        entries(range).map(move |entry| (digit(entry.word), entry))
    })
}

/// The part of `wanted` that lies in `part`, counted from its start.
fn within(wanted: &Range<usize>, part: Range<usize>) -> Range<usize> {
    let [start, end] =
        [wanted.start, wanted.end].map(|place| place.clamp(part.start, part.end) - part.start);
    start..end
}

struct Sorter<'a> {
    keys: &'a Keys,
    words: &'a [Words],
    collation: &'a Collation,
}

impl Sorter<'_> {
    /// Finishes entries that are filed by a digit. Small buckets that are neighbours go together.
    fn buckets(
        &self,
        mut entries: &mut [Entry],
        offsets: &[u32],
        wanted: Range<usize>,
        level: Level,
    ) {
        let (is_shared, mut pieces, mut start) = (entries.len() >= 2 * SHARE.get(), Vec::new(), 0);
        let mut cut = |end: usize, is_one_bucket: bool| {
            let (piece, wanted) = (
                entries
                    .split_off_mut(..end - start)
                    .expect("the offsets rise"),
                within(&wanted, start..end),
            );
            start = end;
            pieces.extend((piece.len() > 1 && !wanted.is_empty()).then_some((
                piece,
                wanted,
                is_one_bucket,
            )));
        };
        for bucket in offsets
            .windows(2)
            .filter(|bucket| (bucket[1] - bucket[0]) as usize > SMALL.get())
        {
            cut(bucket[0] as usize, false);
            cut(bucket[1] as usize, true);
        }
        cut(offsets[offsets.len() - 1] as usize, false);
        let finish = |(piece, wanted, is_one_bucket)| match is_one_bucket {
            true => self.sort(piece, wanted, level),
            false => self.insert(piece, wanted, level),
        };
        if is_shared {
            pieces.into_par_iter().for_each(finish)
        } else {
            pieces.into_iter().for_each(finish)
        }
    }

    fn sort(&self, entries: &mut [Entry], wanted: Range<usize>, level: Level) {
        if entries.len() <= SMALL.get() {
            return self.insert(entries, wanted, level);
        }
        let some = |range: Range<usize>| entries[range].iter().copied();
        let (least, greatest) = extremes(entries.len(), some);
        if least == greatest {
            return self.refine(entries, wanted, level);
        }
        let Buckets { offsets, items } = by_digit(entries.len(), (least, greatest), some);
        entries.copy_from_slice(&items);
        drop(items);
        self.buckets(entries, &offsets, wanted, level);
    }

    /// Sorts entries of which none is far from its place.
    fn insert(&self, entries: &mut [Entry], wanted: Range<usize>, level: Level) {
        for next in 1..entries.len() {
            let (entry, mut at) = (entries[next], next);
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
                self.refine(run, within(&wanted, end - run.len()..end), level);
            }
        }
    }

    /// Sorts a run of equal words by their next ones.
    #[inline]
    fn refine(&self, run: &mut [Entry], wanted: Range<usize>, Level { key, depth }: Level) {
        let goes_on = self.words[key].goes_on(run[0].word);
        let next = if goes_on {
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
        if next.key < self.words.len() && !wanted.is_empty() {
            self.descend(run, wanted, next);
        }
    }

    fn descend(&self, run: &mut [Entry], wanted: Range<usize>, level: Level) {
        if level.depth > MAX_DEPTH.get() {
            return run.sort_by(|a, b| {
                self.keys
                    .compare(a.row as usize, self.keys, b.row as usize, self.collation)
            });
        }
        let load = |entries: &mut [Entry]| {
            with_word!(&self.words[level.key], level.depth, |word| {
                entries
                    .iter_mut()
                    .for_each(|entry| entry.word = word(entry.row as usize))
            })
        };
        if run.len() < 2 * SHARE.get() {
            load(run)
        } else {
            run.par_chunks_mut(SHARE.get()).for_each(load)
        }
        if !run.is_sorted_by(|a, b| a.word < b.word) {
            self.sort(run, wanted, level);
        }
    }
}
