//! The best n rows of each group, as one thread keeps them.
//!
//! ```text
//! thresholds  for each group, the key prefix of its worst winner so far    nearly every row loses here, to one compare
//! candidates  the rows that did not, appended as whole columns
//! ```
//!
//! When the candidates are twice as many as can win, they are *pruned*: each group's pass through a heap, which drops the
//! losers and lowers the thresholds. So memory follows groups x n, and no row is a cache miss of its own however many
//! groups there are.
//!
//! Where each group wants one row, the best prefix that it has had is known at every row, and spares most of that work.

use std::cmp::Ordering;

use aggrow_column::{Column, KeyPrefixes, Rows, Threshold, cpu, masks};
use aggrow_value::Collation;
use aggrow_value::sort_key::ordered_bits;

use super::candidates::{Candidates, Entry, KeySource};
use super::sieve::sieve;
use super::tail::{NO_THRESHOLD, TailThresholds, retain};
use crate::primitives::buckets::Buckets;
use crate::primitives::sort::SortKeys;

/// The most candidates to gather, beyond the usual, while later rows keep beating earlier ones.
const MAX_PATIENCE: usize = 1 << 19;

/// Many groups are first partitioned into blocks of this many, whose counters stay in a core's own cache.
const BLOCK_GROUPS: Threshold = Threshold::new(1 << 13, 2);

/// How many rows ahead a group's best prefix is prefetched.
const AHEAD: usize = 32;

/// What the state of a group takes, with its part in a pruning.
const GROUP_BYTES: usize = 32;

#[derive(Default)]
pub struct GroupedTopK {
    /// For each group: how many rows it wants, its threshold, and its worst winner's row in the first candidates.
    wanted: Vec<u32>,
    thresholds: Vec<u64>,
    worst_rows: Vec<u32>,
    /// The least prefix of each group's contenders, while each wants one row.
    best_prefixes: Vec<u64>,
    /// The sum of `wanted`.
    capacity: usize,
    highest_threshold: u64,
    /// The highest prefix among the first `capacity` candidates, if there is only one group.
    highest_early_prefix: u64,
    /// The first has the winners of the last pruning.
    candidates: Vec<Candidates>,
    candidate_count: usize,
    candidate_bytes: usize,
    /// How many candidates the last pruning left.
    winner_count: usize,
    /// Whether the last pruning dropped most of the winners before it, as it does for input in the worst order.
    is_improving: bool,
    prefixes: KeyPrefixes,
    key_source: KeySource,
}

/// What a thread is left with: all rows that may win, and perhaps some that will not.
pub struct Finalists {
    /// How many rows each group wants.
    pub wanted: Vec<u32>,
    pub candidates: Vec<Candidates>,
}

/// The rows of a batch, as [`GroupedTopK::input`] makes them.
pub struct TopKInput<'a> {
    /// The key prefix of each row. A caller may set one to [`EXCLUDED`](super::EXCLUDED).
    pub prefixes: Vec<u64>,
    keys: &'a SortKeys,
    groups: &'a [u32],
    /// The position of the first row.
    position: u64,
    /// Whether the later of two rows with equal keys wins.
    later_wins: bool,
    collation: &'a Collation,
}

impl TopKInput<'_> {
    /// What breaks a row's ties: the lower wins.
    #[inline]
    fn tie_breaker(&self, row: u32) -> u64 {
        let flip = if self.later_wins { u64::MAX >> 1 } else { 0 };
        (self.position + u64::from(row)) ^ flip
    }
}

impl GroupedTopK {
    pub fn new(key_source: KeySource) -> GroupedTopK {
        GroupedTopK {
            key_source,
            ..GroupedTopK::default()
        }
    }

    pub fn group_count(&self) -> usize {
        self.wanted.len()
    }

    /// Adds groups that each want `n` rows, until there are `total`.
    pub fn grow_to(&mut self, total: usize, n: usize) {
        let added = total - self.group_count();
        let n = u32::try_from(n).unwrap_or(u32::MAX);
        self.wanted.resize(total, n);
        self.thresholds.resize(total, NO_THRESHOLD);
        self.capacity += added * n as usize;
        if added > 0 {
            self.highest_threshold = NO_THRESHOLD;
        }
    }

    /// Corrects how many rows a group wants, before candidates for it are pushed.
    #[inline]
    pub fn set_wanted(&mut self, group: u32, n: u32) {
        let wanted = &mut self.wanted[group as usize];
        self.capacity = self.capacity + n as usize - *wanted as usize;
        *wanted = n;
    }

    /// The memory that it has, and will need to finish.
    pub fn bytes(&self) -> usize {
        let entry_bytes = size_of::<Entry>() * self.candidate_count;
        GROUP_BYTES * self.group_count() + 2 * (self.candidate_bytes + entry_bytes)
    }

    /// No row with a greater key prefix than this can win.
    pub fn highest_threshold(&self) -> u64 {
        self.highest_threshold
    }

    /// Prepares a batch whose first row has that position. With no keys, rows are ranked by their positions alone.
    pub fn input<'a>(
        &mut self,
        keys: &'a SortKeys,
        groups: &'a [u32],
        position: u64,
        later_wins: bool,
        collation: &'a Collation,
    ) -> TopKInput<'a> {
        let mut input = TopKInput {
            prefixes: Vec::new(),
            keys,
            groups,
            position,
            later_wins,
            collation,
        };
        input.prefixes = match keys.columns.first() {
            Some(key) => self.prefixes.of(&key.values, key.descending, collation),
            None => (0..groups.len() as u32)
                .map(|row| input.tie_breaker(row))
                .collect(),
        };
        input
    }

    /// The rows that may win, of those whose prefixes are not above `limit`. Only they need outputs, and all must be added.
    pub fn contenders(&mut self, input: &TopKInput<'_>, limit: u64) -> Rows {
        let limit = limit.min(self.highest_threshold);
        let mut rows = Rows::of(&masks::of(&input.prefixes, |prefix| prefix <= limit)).to_vec();
        if self.wants_one_of_each() {
            self.drop_beaten(&mut rows, input);
        }
        if self.winner_count > 0 {
            self.drop_losers(&mut rows, input);
        }
        if rows.len() / 2 > self.capacity {
            let mut tail = TailThresholds::new(&self.wanted, self.capacity);
            tail.filter(&mut rows, &input.prefixes, input.groups);
        }
        rows.into()
    }

    fn wants_one_of_each(&self) -> bool {
        self.capacity == self.group_count() && self.capacity > 1
    }

    /// Drops the rows whose groups have had a lower prefix.
    fn drop_beaten(&mut self, rows: &mut Vec<u32>, input: &TopKInput<'_>) {
        self.best_prefixes.resize(self.wanted.len(), NO_THRESHOLD);
        let best_prefixes = &mut self.best_prefixes[..];
        for (at, &row) in rows.iter().enumerate() {
            let later = rows[(at + AHEAD).min(rows.len() - 1)];
            cpu::prefetch(
                best_prefixes
                    .as_ptr()
                    .wrapping_add(input.groups[later as usize] as usize),
            );
            let best = &mut best_prefixes[input.groups[row as usize] as usize];
            *best = input.prefixes[row as usize].min(*best);
        }
        retain(rows, |row| {
            input.prefixes[row] == best_prefixes[input.groups[row] as usize]
        });
    }

    /// The same for the candidates. That leaves the groups without worst winners until the next pruning.
    fn drop_beaten_candidates(&mut self, collation: &Collation) {
        self.best_prefixes.resize(self.wanted.len(), NO_THRESHOLD);
        for candidates in &mut self.candidates {
            let bests = cpu::map(&candidates.groups, |group| {
                self.best_prefixes[group as usize]
            });
            let are_best = cpu::zip(&candidates.prefixes(collation), &bests, |own, best| {
                own <= best
            });
            let rows = Rows::of(&masks::of(&are_best, |is_best| is_best));
            if rows.len() < candidates.len() {
                *candidates = candidates.take(&rows);
            }
        }
        self.candidates.retain(|candidates| candidates.len() > 0);
        self.candidate_count = self.candidates.iter().map(Candidates::len).sum();
        self.candidate_bytes = self.candidates.iter().map(Candidates::bytes).sum();
        self.winner_count = 0;
    }

    /// Drops the rows that lose to their groups' worst winners, in a loop that is specialised for the usual keys.
    fn drop_losers(&self, rows: &mut Vec<u32>, input: &TopKInput<'_>) {
        let winners = &self.candidates[0].keys;
        if let ([key], [winners]) = (&input.keys.columns[..], &winners.columns[..]) {
            match (&key.values, &winners.values) {
                // The prefix of an int is all of it.
                (Column::Int(_), Column::Int(_)) => {
                    self.drop_losers_by(rows, input, |_, _| Ordering::Equal);
                    return;
                }
                (Column::Double(own), Column::Double(winners)) => {
                    let flip = if key.descending { u64::MAX } else { 0 };
                    let word = |double: f64| ordered_bits(double) ^ flip;
                    let own = &own.values()[..];
                    let winners = &winners.values()[..];
                    self.drop_losers_by(rows, input, |row, worst| {
                        word(own[row]).cmp(&word(winners[worst]))
                    });
                    return;
                }
                _ => {}
            }
        }
        self.drop_losers_by(rows, input, |row, worst| {
            input.keys.compare(row, winners, worst, input.collation)
        });
    }

    /// `compare` orders a row and a worst winner whose prefixes are equal.
    #[inline]
    fn drop_losers_by(
        &self,
        rows: &mut Vec<u32>,
        input: &TopKInput<'_>,
        compare: impl Fn(usize, usize) -> Ordering,
    ) {
        let prefixes = &input.prefixes[..];
        let thresholds = &self.thresholds[..];
        let worst_rows = &self.worst_rows[..];
        let positions = &self.candidates[0].positions[..];
        retain(rows, |row| {
            let group = input.groups[row] as usize;
            if prefixes[row] != thresholds[group] {
                return prefixes[row] < thresholds[group];
            }
            let worst = worst_rows[group] as usize;
            compare(row, worst)
                .then_with(|| input.tie_breaker(row as u32).cmp(&positions[worst]))
                .is_lt()
        });
    }

    /// Adds contenders, with an output for each.
    pub fn add(&mut self, input: &TopKInput<'_>, rows: &Rows, outputs: &Column) {
        if rows.is_empty() {
            return;
        }
        if self.group_count() == 1 && self.candidate_count < self.capacity {
            // Once it has the rows that it wants, the worst of them is a threshold, which needs no pruning.
            let prefixes = rows.iter().map(|&row| input.prefixes[row as usize]);
            self.highest_early_prefix = prefixes.fold(self.highest_early_prefix, u64::max);
            let is_full = self.candidate_count + rows.len() >= self.capacity;
            self.highest_threshold = if is_full {
                self.highest_early_prefix
            } else {
                NO_THRESHOLD
            };
        }
        let outputs = outputs.compacted();
        let keys = self.key_source.keys_in(&outputs);
        let candidates = Candidates {
            keys: keys.unwrap_or_else(|| input.keys.take_compacted(rows)),
            positions: rows.iter().map(|&row| input.tie_breaker(row)).collect(),
            groups: rows.pick(input.groups),
            outputs,
        };
        self.push(candidates, input.collation);
    }

    /// Adds candidates, and prunes if it is time to.
    pub fn push(&mut self, candidates: Candidates, collation: &Collation) {
        self.candidate_count += candidates.len();
        self.candidate_bytes += candidates.bytes();
        self.candidates.push(candidates);
        let patience = if self.is_improving {
            self.capacity.saturating_mul(8).min(MAX_PATIENCE)
        } else {
            0
        };
        // Where n is huge, a few groups may have most of the rows, and should get thresholds long before all are full.
        let expected = self
            .capacity
            .min(8 * self.group_count().max(self.winner_count));
        if self.candidate_count >= patience && self.candidate_count / 2 >= expected {
            if self.wants_one_of_each() && self.capacity >= BLOCK_GROUPS.get() {
                self.drop_beaten_candidates(collation);
                if self.candidate_count <= self.capacity + self.capacity / 4 {
                    return;
                }
            }
            self.prune(collation);
        }
    }

    /// Drops the candidates that lose to the latest ones, before any is moved.
    fn filter_by_tail(&mut self, collation: &Collation) {
        let mut tail = TailThresholds::new(&self.wanted, self.capacity);
        let mut highest = None;
        for candidates in self.candidates.iter_mut().rev() {
            let prefixes = candidates.prefixes(collation);
            let limit = highest.unwrap_or(NO_THRESHOLD);
            let mut rows = Rows::of(&masks::of(&prefixes, |prefix| prefix <= limit)).to_vec();
            tail.filter(&mut rows, &prefixes, &candidates.groups);
            highest = highest.or_else(|| tail.highest());
            *candidates = candidates.take(&rows.into());
        }
    }

    fn prune(&mut self, collation: &Collation) {
        if self.is_improving {
            self.filter_by_tail(collation);
        }
        let old_winners = self.candidates[0].len();
        let all = self.key_source.concat(std::mem::take(&mut self.candidates));
        let winners = self.select_winners(&all, collation);
        let mut new_rows = vec![0; all.len()];
        for (new, &old) in (0..).zip(winners.iter()) {
            new_rows[old as usize] = new;
        }
        for row in &mut self.worst_rows {
            *row = new_rows[*row as usize];
        }
        self.highest_threshold = self
            .thresholds
            .iter()
            .copied()
            .max()
            .unwrap_or(NO_THRESHOLD);
        let old_winners_left = winners.partition_point(|&row| (row as usize) < old_winners);
        self.is_improving = old_winners_left < self.winner_count / 4;
        self.winner_count = winners.len();
        self.candidate_count = winners.len();
        let winners = self.key_source.take(all, &winners);
        self.candidate_bytes = winners.bytes();
        self.candidates.push(winners);
    }

    /// Passes each group's candidates through a heap. Sets the thresholds and the worst rows, and gives the winners.
    fn select_winners(&mut self, all: &Candidates, collation: &Collation) -> Rows {
        let group_count = self.group_count();
        self.worst_rows.resize(group_count, 0);
        let prefixes = all.prefixes(collation);
        let entries = || {
            (0..)
                .zip(prefixes.iter().zip(&all.groups))
                .map(|(row, (&prefix, &group))| Entry { prefix, row, group })
        };
        let mut wins = vec![false; all.len()];
        let mut select = |first_group: usize, mut by_group: Buckets<Entry>| {
            for (group, bucket) in (first_group..).zip(0..by_group.count()) {
                let n = self.wanted[group] as usize;
                let winners = all.select(by_group.get_mut(bucket), n, collation);
                for entry in &*winners {
                    wins[entry.row as usize] = true;
                }
                if winners.len() == n {
                    self.thresholds[group] = winners[0].prefix;
                    self.worst_rows[group] = winners[0].row;
                }
            }
        };
        let block_groups = BLOCK_GROUPS.get();
        if group_count == 1 {
            let offsets = vec![0, all.len() as u32];
            let items = entries().collect();
            select(0, Buckets { offsets, items });
        } else if group_count <= 4 * block_groups {
            let with_groups = || entries().map(|entry| (entry.group as usize, entry));
            select(0, Buckets::scatter(group_count, with_groups));
        } else {
            let with_blocks =
                || entries().map(|entry| (entry.group as usize / BLOCK_GROUPS.get(), entry));
            let blocks = Buckets::scatter(group_count.div_ceil(block_groups), with_blocks);
            for (block, first) in (0..group_count).step_by(block_groups).enumerate() {
                let with_groups = || {
                    blocks
                        .get(block)
                        .iter()
                        .map(|&entry| (entry.group as usize - first, entry))
                };
                select(
                    first,
                    Buckets::scatter(block_groups.min(group_count - first), with_groups),
                );
            }
        }
        Rows::of(&masks::of(&wins, |wins| wins))
    }

    /// Leaves no more candidates than can win. It takes no rows after this.
    pub fn shrink(&mut self, collation: &Collation) {
        if self.candidate_count > self.capacity {
            sieve(&mut self.candidates, &self.wanted, collation);
            self.candidate_count = self.candidates.iter().map(Candidates::len).sum();
        }
        self.drop_surplus(collation);
    }

    /// Prunes now, if there are more candidates than can win.
    pub fn drop_surplus(&mut self, collation: &Collation) {
        if self.candidate_count > self.capacity {
            self.prune(collation);
        }
    }

    pub fn finish(self) -> Finalists {
        Finalists {
            wanted: self.wanted,
            candidates: self.candidates,
        }
    }
}
