//! Finds the equal rows among many that are all at hand, on all threads.
//!
//! Rows are scattered by their hashes into partitions whose tables stay in the cache, and are matched by hash alone. The
//! matches are then checked in one pass, in which the cache misses overlap.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use aggrow_column::{Column, Dictionary, Rows, Threshold, cpu, masks};
use aggrow_value::Collation;
use arrow::buffer::BooleanBuffer;
use foldhash::quality::RandomState;
use rayon::prelude::*;

use super::identity::{self, Identity, Visitor};
use crate::primitives::buckets::Buckets;
use crate::primitives::parallel::{GRAIN, par_ranges};

const PARTITION_ROWS: Threshold = Threshold::new(1 << 13, 8);

/// A debug build starts with short hashes, so that tests meet the collisions which 64 bits all but rule out.
const HASH_BITS: Threshold = Threshold::new(64, 10);
const MAX_PARTITIONS: usize = 1 << 12;

/// Filling an array is serial, but some ten times less work than hashing. With more threads than this it gains nothing.
const MAX_DIRECT_THREADS: usize = 8;

/// How many rows ahead of a comparison its string is asked for.
const AHEAD: usize = 16;

pub struct Duplicates {
    /// For each row, how far back the first row with its key is.
    distances: Vec<u32>,
}

impl Duplicates {
    pub fn new(columns: &[Column], collation: &Collation) -> Duplicates {
        let direct = match columns {
            _ if rayon::current_num_threads() > MAX_DIRECT_THREADS => None,
            [Column::Int(ints)] => Duplicates::direct(ints.values()),
            [Column::Long(longs)] => Duplicates::direct(longs.values()),
            _ => None,
        };
        direct.unwrap_or_else(|| Duplicates::hashed(columns, collation))
    }

    /// For integers so close together that they can index an array.
    fn direct<T: Copy + Ord + Into<i64> + Sync>(keys: &[T]) -> Option<Duplicates> {
        let [least, most] = cpu::bounds(keys)?.map(T::into);
        let span = usize::try_from(most.checked_sub(least)?)
            .ok()
            .filter(|span| span / 4 < keys.len())?;
        let place = |key: T| (key.into() - least) as usize;
        let mut firsts = vec![0; span + 1];
        keys.iter()
            .enumerate()
            .rev()
            .for_each(|(row, &key)| firsts[place(key)] = row as u32);
        let distance = |(row, &key): (usize, &T)| row as u32 - firsts[place(key)];
        Some(Duplicates {
            distances: keys
                .par_iter()
                .enumerate()
                .with_min_len(GRAIN.get())
                .map(distance)
                .collect(),
        })
    }

    fn hashed(columns: &[Column], collation: &Collation) -> Duplicates {
        let mut bits = HASH_BITS.get();
        loop {
            let mut hashes = hash_rows(columns, &RandomState::default(), collation);
            if bits < 64 {
                hashes.iter_mut().for_each(|hash| *hash <<= 64 - bits);
            }
            let duplicates = Duplicates::by_hash(&hashes);
            if par_ranges(duplicates.distances.len())
                .all(|rows| duplicates.holds(columns, rows, collation))
            {
                return duplicates;
            }
            bits = 64;
        }
    }

    /// `len` rows that are known to differ.
    pub fn none(len: usize) -> Duplicates {
        Duplicates {
            distances: vec![0; len],
        }
    }

    /// The first row with the same key.
    #[inline]
    pub fn first(&self, row: usize) -> usize {
        row - self.distances[row] as usize
    }

    pub fn are_first(&self) -> BooleanBuffer {
        masks::of(&self.distances, |distance| distance == 0)
    }

    fn by_hash(hashes: &[u64]) -> Duplicates {
        let count = (hashes.len() / PARTITION_ROWS.get()).clamp(1, MAX_PARTITIONS);
        let partitions = Buckets::par_scatter(count, hashes.len(), |rows| {
            let entry = move |(&hash, row): (&u64, usize)| {
                let high = (hash >> 32) as u32;
                let partition = (high as usize * count) >> 32;
                (partition, [hash as u32, high, row as u32])
            };
            hashes[rows.clone()].iter().zip(rows).map(entry)
        });
        let distances: Vec<AtomicU32> = vec![0; hashes.len()]
            .into_iter()
            .map(AtomicU32::new)
            .collect();
        (0..count).into_par_iter().for_each(|partition| {
            let entries = partitions.get(partition);
            let mask = (4 * entries.len()).next_power_of_two() - 1;
            let mut slots = vec![u32::MAX; mask + 1];
            for (at, &[low, high, row]) in (0..).zip(entries) {
                let mut slot = low as usize & mask;
                // A new key finds itself, so no branch depends on whether it is one.
                let first = loop {
                    slots[slot] = slots[slot].min(at);
                    match entries[slots[slot] as usize] {
                        [own_low, own_high, first] if (own_low ^ low) | (own_high ^ high) == 0 => {
                            break first;
                        }
                        _ => slot = (slot + 1) & mask,
                    }
                };
                distances[row as usize].store(row - first, Relaxed);
            }
        });
        Duplicates {
            distances: distances.into_iter().map(AtomicU32::into_inner).collect(),
        }
    }

    /// Whether those rows equal the ones that they were matched with.
    fn holds(&self, columns: &[Column], rows: Range<usize>, collation: &Collation) -> bool {
        let repeats = Rows::of(&masks::of(&self.distances[rows.clone()], |distance| {
            distance > 0
        }));
        let firsts: Rows = repeats
            .iter()
            .map(|&at| self.first(rows.start + at as usize) as u32)
            .collect();
        columns.iter().all(|column| {
            let firsts = column.take(&firsts);
            repeats.iter().enumerate().all(|(index, &at)| {
                if let Column::String(strings) = &firsts
                    && index + AHEAD < repeats.len()
                {
                    cpu::prefetch(strings.value(index + AHEAD).as_ptr());
                }
                column
                    .compare(rows.start + at as usize, &firsts, index, collation)
                    .is_eq()
            })
        })
    }
}

/// A hash of each row's key, which is the same for keys that are equal, whatever their types.
pub fn hash_rows(
    columns: &[Column],
    hasher: &(impl BuildHasher + Sync),
    collation: &Collation,
) -> Vec<u64> {
    let mut hashes = vec![0u64; columns[0].len()];
    hashes
        .par_chunks_mut(GRAIN.get())
        .enumerate()
        .for_each(|(number, hashes)| {
            let start = number * GRAIN.get();
            for column in columns {
                let own = hashes_of(
                    &column.slice(start..start + hashes.len()),
                    hasher,
                    collation,
                );
                hashes
                    .iter_mut()
                    .zip(own)
                    .for_each(|(hash, own)| *hash = hash.wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ own);
            }
        });
    hashes
}

fn hashes_of(column: &Column, hasher: &impl BuildHasher, collation: &Collation) -> Vec<u64> {
    match column {
        Column::Dictionary(Dictionary { codes, values }) if values.views().len() < codes.len() => {
            codes.pick(&hashes_of(
                &Column::String((**values).clone()),
                hasher,
                collation,
            ))
        }
        Column::Dictionary(dictionary) => {
            hashes_of(&Column::String(dictionary.strings()), hasher, collation)
        }
        Column::Mixed(mixed) => mixed.merge_values(|_, part| hashes_of(part, hasher, collation)),
        _ => identity::visit(column, collation, &mut Hashing(hasher)),
    }
}

struct Hashing<'a, H>(&'a H);

impl<H: BuildHasher> Visitor for Hashing<'_, H> {
    type Output = u64;

    #[inline(always)]
    fn one(&mut self, identity: Identity<'_>) -> u64 {
        identity.hash(self.0)
    }
}

#[cfg(test)]
#[test]
fn close_integers_are_matched_as_their_hashes_would_be() {
    let mut rng = fastrand::Rng::with_seed(1);
    for base in [0, -40, i64::MIN, i64::MAX - 99].repeat(20) {
        let keys: Vec<i64> = (0..rng.usize(25..400))
            .map(|_| base + rng.i64(0..100))
            .collect();
        let hashed = Duplicates::hashed(&[Column::Long(keys.clone().into())], Collation::SIMPLE);
        assert_eq!(
            Duplicates::direct(&keys).unwrap().distances,
            hashed.distances
        );
    }
    assert!(
        [&[][..], &[0, 1000], &[i64::MIN, i64::MAX]]
            .into_iter()
            .all(|keys| Duplicates::direct(keys).is_none())
    );
}
