//! The best n rows of each group, as one thread keeps them. A top-k is one group.
//!
//! ```text
//! bars        for each group, the prefix of its worst winner so far     nearly every row loses here, to one compare
//! candidates  the rows that did not, appended as whole columns
//! ```
//!
//! When the candidates are twice as many as can win, each group's pass through a heap, which drops the losers and
//! lowers the bars. So memory follows groups x n, and no row is a cache miss of its own however many groups there are.

use std::cmp::Ordering;

use aggrow_column::{Column, KeyPrefixes, Rows, Threshold, masks};
use aggrow_value::Collation;
use aggrow_value::sort_key::ordered_bits;

use super::candidates::{Candidates, Entry, Mover};
use super::keys::Keys;
use super::sieve;
use crate::buckets::Buckets;

/// The prefix of a row that must not be picked.
pub const EXCLUDED: u64 = u64::MAX;

/// The bar of a group that has fewer rows than it wants.
const OPEN: u64 = EXCLUDED - 1;

/// The most candidates to gather, beyond the usual, while later rows keep beating earlier ones.
const MAX_PATIENCE: usize = 1 << 19;

/// Many groups are filed in blocks of this many first, whose places stay in a core's own cache.
const BLOCK_GROUPS: Threshold = Threshold::new(1 << 13, 2);

#[derive(Default)]
pub struct Best {
    /// For each group: how many rows it wants, its bar, and its worst winner's row in the first candidates.
    wanted: Vec<u32>,
    bars: Vec<u64>,
    worst: Vec<u32>,
    /// The sum of `wanted`, and the highest bar.
    capacity: usize,
    highest_bar: u64,
    /// Among the first candidates of an only group.
    highest_head: u64,
    candidates: Vec<Candidates>,
    /// How many candidates there are, and were after the last pruning.
    len: usize,
    kept: usize,
    candidate_bytes: usize,
    /// Whether the last pruning dropped most of the winners before it, as it does for input in the worst order.
    is_improving: bool,
    prefixes: KeyPrefixes,
    mover: Mover,
}

pub struct Finished {
    /// How many rows each group wants.
    pub wanted: Vec<u32>,
    pub candidates: Vec<Candidates>,
}

/// The rows of a batch.
pub struct Offer<'a> {
    pub keys: &'a Keys,
    pub prefixes: &'a [u64],
    pub groups: &'a [u32],
    /// The position of the first row.
    pub position: u64,
    /// Whether the later of two rows with equal keys wins.
    pub is_reversed: bool,
    pub collation: &'a Collation,
}

impl Offer<'_> {
    #[inline]
    fn position(&self, row: u32) -> u64 {
        (self.position + u64::from(row)) ^ if self.is_reversed { u64::MAX >> 1 } else { 0 }
    }
}

/// Drops the rows that fail a test, with no branch on it.
#[inline]
fn retain(rows: &mut Vec<u32>, mut stays: impl FnMut(usize) -> bool) {
    let (all, mut count) = (&mut rows[..], 0);
    for at in 0..all.len() {
        let row = all[at];
        all[count] = row;
        count += usize::from(stays(row as usize));
    }
    rows.truncate(count);
}

impl Best {
    pub fn new(mover: Mover) -> Best {
        Best {
            mover,
            ..Best::default()
        }
    }

    /// Adds groups that each want `n` rows.
    pub fn add_groups(&mut self, count: usize, n: usize) {
        let (groups, n) = (self.groups() + count, u32::try_from(n).unwrap_or(u32::MAX));
        self.wanted.resize(groups, n);
        self.bars.resize(groups, OPEN);
        self.capacity += count * n as usize;
        self.highest_bar = if count > 0 { OPEN } else { self.highest_bar };
    }

    pub fn groups(&self) -> usize {
        self.wanted.len()
    }

    /// The prefixes of a batch's rows. What the offer has as those does not matter.
    pub fn prefixes(&mut self, offer: &Offer<'_>) -> Vec<u64> {
        match offer.keys.0.first() {
            Some((column, descending)) => self.prefixes.of(column, *descending, offer.collation),
            None => (0..offer.groups.len() as u32)
                .map(|row| offer.position(row))
                .collect(),
        }
    }

    /// The memory that it has, and will need to finish.
    pub fn bytes(&self) -> usize {
        24 * self.groups() + 2 * self.candidate_bytes + 2 * size_of::<Entry>() * self.len
    }

    /// No row with a greater prefix than this can win.
    pub fn highest_bar(&self) -> u64 {
        self.highest_bar
    }

    /// The rows that may win, of those whose prefixes are not above `limit`.
    pub fn contenders(&self, offer: &Offer<'_>, limit: u64) -> Rows {
        let (
            &Offer {
                prefixes, groups, ..
            },
            limit,
        ) = (offer, limit.min(self.highest_bar));
        let mut rows = Rows::of(&masks::of(prefixes, |prefix| prefix <= limit)).to_vec();
        if self.kept > 0 {
            let kept = &self.candidates[0].keys;
            match (&offer.keys.0[..], &kept.0[..]) {
                ([(Column::Int(_), _)], [(Column::Int(_), _)]) => {
                    self.sift(&mut rows, offer, |_, _| Ordering::Equal)
                }
                ([(Column::Double(own), descending)], [(Column::Double(kept), _)]) => {
                    let word =
                        |double: f64| ordered_bits(double) ^ if *descending { u64::MAX } else { 0 };
                    let (own, kept) = (&own.values()[..], &kept.values()[..]);
                    self.sift(&mut rows, offer, |row, worst| {
                        word(own[row]).cmp(&word(kept[worst]))
                    });
                }
                _ => self.sift(&mut rows, offer, |row, worst| {
                    offer.keys.compare(row, kept, worst, offer.collation)
                }),
            }
        }
        if rows.len() / 2 > self.capacity {
            Tail::new(self).sift(&mut rows, prefixes, groups);
        }
        rows.into()
    }

    /// Drops the rows that lose to their groups' worst winners. `order` compares one with such a winner, if their prefixes
    /// are equal.
    #[inline]
    fn sift(
        &self,
        rows: &mut Vec<u32>,
        offer: &Offer<'_>,
        order: impl Fn(usize, usize) -> Ordering,
    ) {
        let (bars, worst, positions) = (
            &self.bars[..],
            &self.worst[..],
            &self.candidates[0].positions[..],
        );
        retain(rows, |row| {
            let (prefix, group) = (offer.prefixes[row], offer.groups[row] as usize);
            if prefix != bars[group] {
                return prefix < bars[group];
            }
            let worst = worst[group] as usize;
            order(row, worst)
                .then_with(|| offer.position(row as u32).cmp(&positions[worst]))
                .is_lt()
        });
    }

    /// Adds contenders, with an output for each.
    pub fn add(&mut self, offer: &Offer<'_>, rows: &Rows, outputs: &Column) {
        if rows.is_empty() {
            return;
        }
        if self.groups() == 1 && self.len < self.capacity {
            // Once it has the rows that it wants, the worst of them is a bar, which needs no pruning.
            self.highest_head = rows.iter().fold(self.highest_head, |prefix, &row| {
                prefix.max(offer.prefixes[row as usize])
            });
            self.highest_bar = if self.len + rows.len() < self.capacity {
                OPEN
            } else {
                self.highest_head
            };
        }
        let positions = rows.iter().map(|&row| offer.position(row)).collect();
        let outputs = outputs.compacted();
        let keys = self
            .mover
            .keys(&outputs)
            .unwrap_or_else(|| offer.keys.keep(rows));
        self.push(
            Candidates {
                keys,
                positions,
                groups: rows.pick(offer.groups),
                outputs,
            },
            offer.collation,
        );
    }

    /// Corrects how many rows a group wants, before candidates for it are pushed.
    #[inline]
    pub fn want(&mut self, group: u32, n: u32) {
        self.capacity = self.capacity + n as usize
            - std::mem::replace(&mut self.wanted[group as usize], n) as usize;
    }

    pub fn push(&mut self, candidates: Candidates, collation: &Collation) {
        (self.len, self.candidate_bytes) = (
            self.len + candidates.len(),
            self.candidate_bytes + candidates.bytes(),
        );
        self.candidates.push(candidates);
        let patience = if self.is_improving {
            self.capacity.saturating_mul(8).min(MAX_PATIENCE)
        } else {
            0
        };
        // Where n is huge, a few groups may have most of the rows, and should get their bars long before all are full.
        if self.len >= patience
            && self.len / 2 >= self.capacity.min(8 * self.groups().max(self.kept))
        {
            self.prune(collation);
        }
    }

    /// Drops what loses to the latest rows, without moving any that do.
    fn sift_by_tail(&mut self, collation: &Collation) {
        let (mut tail, mut highest) = (Tail::new(self), OPEN);
        for candidates in self.candidates.iter_mut().rev() {
            let prefixes = candidates.prefixes(collation);
            let mut rows = Rows::of(&masks::of(&prefixes, |prefix| prefix <= highest)).to_vec();
            tail.sift(&mut rows, &prefixes, &candidates.groups);
            if tail.open == 0 && highest == OPEN {
                highest = tail.bars.iter().copied().max().unwrap_or(OPEN);
            }
            *candidates = candidates.keep(&rows.into());
        }
    }

    fn prune(&mut self, collation: &Collation) {
        if self.is_improving {
            self.sift_by_tail(collation);
        }
        let earlier = self.candidates[0].len();
        let all = self.mover.concat(std::mem::take(&mut self.candidates));
        let prefixes = all.prefixes(collation);
        let entries = || {
            (0..)
                .zip(prefixes.iter().zip(&all.groups))
                .map(|(row, (&prefix, &group))| Entry { prefix, row, group })
        };
        let (mut wins, groups) = (vec![false; all.len()], self.groups());
        self.worst.resize(groups, 0);
        let mut select = |first: usize, mut filed: Buckets<Entry>| {
            for (group, bucket) in (first..).zip(0..filed.offsets.len() - 1) {
                let n = self.wanted[group] as usize;
                let winners = all.select(filed.get_mut(bucket), n, collation);
                winners
                    .iter()
                    .for_each(|entry| wins[entry.row as usize] = true);
                if winners.len() == n {
                    (self.bars[group], self.worst[group]) = (winners[0].prefix, winners[0].row);
                }
            }
        };
        if groups == 1 {
            select(
                0,
                Buckets {
                    offsets: vec![0, all.len() as u32],
                    items: entries().collect(),
                },
            );
        } else if groups <= 4 * BLOCK_GROUPS.get() {
            select(
                0,
                Buckets::new(groups, || {
                    entries().map(|entry| (entry.group as usize, entry))
                }),
            );
        } else {
            let by_block =
                || entries().map(|entry| (entry.group as usize / BLOCK_GROUPS.get(), entry));
            let blocks = Buckets::new(groups.div_ceil(BLOCK_GROUPS.get()), by_block);
            for (block, first) in (0..groups).step_by(BLOCK_GROUPS.get()).enumerate() {
                let by_group = || {
                    blocks
                        .get(block)
                        .iter()
                        .map(|&entry| (entry.group as usize - first, entry))
                };
                select(
                    first,
                    Buckets::new(BLOCK_GROUPS.get().min(groups - first), by_group),
                );
            }
        }
        let (rows, mut renumbered) = (Rows::of(&masks::of(&wins, |wins| wins)), vec![0; all.len()]);
        (0..)
            .zip(rows.iter())
            .for_each(|(new, &old)| renumbered[old as usize] = new);
        self.worst
            .iter_mut()
            .for_each(|row| *row = renumbered[*row as usize]);
        self.highest_bar = self.bars.iter().copied().max().unwrap_or(OPEN);
        self.is_improving =
            self.kept > 0 && rows.partition_point(|&row| (row as usize) < earlier) < self.kept / 4;
        (self.len, self.kept) = (rows.len(), rows.len());
        self.candidate_bytes = self
            .candidates
            .push_mut(self.mover.keep(all, &rows))
            .bytes();
    }

    /// Leaves no more candidates than can win. It takes no rows after this.
    pub fn shrink(&mut self, collation: &Collation) {
        if self.len > self.capacity {
            sieve::sift(&mut self.candidates, &self.wanted, collation);
            self.len = self.candidates.iter().map(Candidates::len).sum();
        }
        if self.len > self.capacity {
            self.prune(collation);
        }
    }

    pub fn finish(self) -> Finished {
        Finished {
            wanted: self.wanted,
            candidates: self.candidates,
        }
    }
}

/// The bars that each group's last n rows set. Input in the worst order passes all other bars, but not these.
struct Tail {
    bars: Vec<u64>,
    /// How many rows each group lacks, and all together.
    lacking: Vec<u32>,
    open: usize,
}

impl Tail {
    fn new(best: &Best) -> Tail {
        Tail {
            bars: vec![0; best.groups()],
            lacking: best.wanted.clone(),
            open: best.capacity,
        }
    }

    /// Drops the rows that lose to later ones, of these or of those that it has sifted before.
    fn sift(&mut self, rows: &mut Vec<u32>, prefixes: &[u64], groups: &[u32]) {
        let (bars, lacking) = (&mut self.bars[..], &mut self.lacking[..]);
        for block in rows.rchunks(256) {
            if self.open == 0 {
                break;
            }
            let mut taken = 0;
            for &row in block.iter().rev() {
                let group = groups[row as usize] as usize;
                let counts = u32::from(lacking[group] > 0);
                bars[group] = bars[group].max(prefixes[row as usize] * u64::from(counts));
                (lacking[group], taken) = (lacking[group] - counts, taken + counts as usize);
            }
            self.open -= taken;
        }
        retain(rows, |row| prefixes[row] <= bars[groups[row] as usize]);
    }
}
