//! The best n rows of each group: `{$bottomN: {n: 3, sortBy: {rating: -1}, output: "$title"}}`, and with other keys
//! `$topN`, `$min`, `$max`, `$first`, `$last` and their kin.
//!
//! ```text
//! to_beat     one head for each group           nearly every row loses here, to one compare
//! heaps       (start, len, n) for each group
//! entries     all groups' heaps, in one vector; the worst of each is at its start
//! candidates  keys and outputs, made only for rows that enter a heap
//! ```

use aggrow_column::{Arrays, Batch, Column, Kind, Rows};
use aggrow_functions::accumulators::{Pick, PickOrder, constant_count_to_pick, count_to_pick};
use aggrow_value::{Collation, Result};

use super::accumulator::{Accumulator, Buckets, Input, Share, downcast};
use crate::eval::Scope;
use crate::sort::candidates::{Candidates, Entry, gather};
use crate::sort::keys::SortKeys;
use crate::tuned;

/// A heap has room for this many at first, and then doubles, so that a huge n costs nothing in advance.
const FIRST_CAPACITY: u32 = 4;

/// How many evicted candidates may lie around beyond twice the live ones. More means rarer sweeps, and more memory.
const SLACK: usize = tuned(1 << 14, 4);

/// The rows whose heaps are fetched together.
const STRIDE: usize = tuned(256, 4);

pub struct GroupedHeaps {
    pick: Pick,
    to_beat: Vec<u64>,
    heaps: Vec<Heap>,
    entries: Vec<Entry>,
    candidates: Candidates,
    live: usize,
}

#[derive(Clone, Copy)]
struct Heap {
    start: usize,
    len: u32,
    n: u32,
}

impl Heap {
    fn range(self) -> std::ops::Range<usize> {
        self.start..self.start + self.len as usize
    }
}

impl GroupedHeaps {
    pub fn new(pick: Pick) -> GroupedHeaps {
        let (to_beat, heaps, entries) = Default::default();
        GroupedHeaps { pick, to_beat, heaps, entries, candidates: Candidates::default(), live: 0 }
    }

    fn add_groups(&mut self, input: &Input<'_>) -> Result<()> {
        let heap = |n: usize| Heap { start: 0, len: 0, n: n.try_into().unwrap_or(u32::MAX) };
        let name = input.accumulation.accumulator.name;
        match &input.accumulation.n {
            None => self.heaps.resize(input.group_count, heap(1)),
            Some(n) if let Some(n) = n.as_constant() => {
                self.heaps.resize(input.group_count, heap(constant_count_to_pick(name, self.pick, n.get())?))
            }
            Some(n) => {
                // The expression sees the fields of a key that is an object, and nothing of any other key.
                let is_object = |part: &Column| matches!(part.kind(), Some(Kind::Object | Kind::Document));
                let ids = input
                    .new_ids
                    .map_parts(|part| if is_object(part) { part.clone() } else { Column::missing(part.len()) });
                let counts = Scope::new(&Batch::new(ids), input.scope.collation).evaluate(n)?;
                counts.try_for_each(|n, _| count_to_pick(name, n).map(|n| self.heaps.push(heap(n))))?;
            }
        }
        self.to_beat.resize(input.group_count, u64::MAX);
        Ok(())
    }

    /// Offers rows to their groups' heaps, and gives those that entered.
    #[inline]
    fn offer_all(
        &mut self,
        input: &Input<'_>,
        mut rows: impl Iterator<Item = (usize, u64)>,
        write_key: impl Fn(usize, &mut Vec<u8>),
    ) -> Vec<u32> {
        let (mut entered, mut hopeful) = (Vec::new(), [(0, 0); STRIDE]);
        // A stride's loads do not wait for each other, so with many groups their cache misses overlap.
        for _ in 0..input.groups.len().div_ceil(STRIDE) {
            let mut count = 0;
            for (row, head) in rows.by_ref().take(STRIDE) {
                hopeful[count % STRIDE] = (row, head);
                count += usize::from(head < self.to_beat[input.groups[row] as usize]);
            }
            let worst = |&(row, _): &(usize, u64)| self.entries.get(self.heaps[input.groups[row] as usize].start);
            std::hint::black_box(hopeful[..count].iter().filter_map(worst).fold(0, |any, entry| any | entry.word));
            for &(row, head) in &hopeful[..count] {
                let group = input.groups[row] as usize;
                if head < self.to_beat[group] {
                    let entry = self.candidates.push_key(input.position + row as u64, |out| write_key(row, out));
                    if self.offer(group, entry) { entered.push(row as u32) } else { self.candidates.pop_key() }
                }
            }
        }
        entered
    }

    #[inline]
    fn offer(&mut self, group: usize, entry: Entry) -> bool {
        let heap = &mut self.heaps[group];
        if heap.len < heap.n {
            if heap.len == 0 || (heap.len >= FIRST_CAPACITY && heap.len.is_power_of_two()) {
                let start = self.entries.len();
                self.entries.extend_from_within(heap.range());
                self.entries.resize(start + heap.len.saturating_mul(2).max(FIRST_CAPACITY).min(heap.n) as usize, entry);
                heap.start = start;
            }
            self.entries[heap.range().end] = entry;
            (heap.len, self.live) = (heap.len + 1, self.live + 1);
            if heap.len < heap.n {
                return true;
            }
            let entries = &mut self.entries[heap.range()];
            (0..entries.len() / 2).rev().for_each(|at| sift_down(entries, at, entries[at], &self.candidates));
        } else if self.candidates.is_before(entry, self.entries[heap.start]) {
            sift_down(&mut self.entries[heap.range()], 0, entry, &self.candidates);
        } else {
            return false;
        }
        self.to_beat[group] = self.candidates.head_to_beat(self.entries[heap.start]);
        true
    }

    /// Drops the keys and outputs of evicted rows.
    fn sweep(&mut self) {
        let mut is_live = vec![false; self.entries.len()];
        self.heaps.iter().for_each(|heap| is_live[heap.range()].fill(true));
        self.candidates
            .retain(self.entries.iter_mut().zip(is_live).filter_map(|(entry, is_live)| is_live.then_some(entry)));
    }
}

/// Puts `entry` in the hole at `at` of a heap whose greatest entry is first.
#[inline]
fn sift_down(heap: &mut [Entry], mut at: usize, entry: Entry, candidates: &Candidates) {
    loop {
        let mut child = 2 * at + 1;
        if child + 1 < heap.len() {
            child += usize::from(candidates.is_before(heap[child], heap[child + 1]));
        }
        if child >= heap.len() || candidates.is_before(heap[child], entry) {
            return heap[at] = entry;
        }
        heap[at] = heap[child];
        at = child;
    }
}

impl Accumulator for GroupedHeaps {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        self.add_groups(input)?;
        let (expr, collation, from_end) = (&input.accumulation.input, input.scope.collation, self.pick.from_end);
        // An output that can fail must do so for a losing row too. Any other is computed for the winners alone.
        let is_eager = expr.can_fail() || self.pick.order == PickOrder::Value;
        let values = is_eager.then(|| input.scope.evaluate(expr)).transpose()?;
        let rows = 0..input.groups.len();
        let entered = match (&input.accumulation.sort_by, &values) {
            (Some(by), _) => {
                let keys = SortKeys::of(by, input.batch, from_end, collation)?;
                self.offer_all(input, keys.heads().into_iter().enumerate(), |row, out| keys.write(row, out))
            }
            (None, Some(values)) if self.pick.order == PickOrder::Value => {
                let keys = SortKeys::new(vec![(values.clone(), from_end)], collation);
                let mut heads = keys.heads();
                values.nullish().set_indices().for_each(|row| heads[row] = u64::MAX);
                self.offer_all(input, heads.into_iter().enumerate(), |row, out| keys.write(row, out))
            }
            _ => {
                let key = |row: usize| (input.position + row as u64) ^ if from_end { u64::MAX >> 1 } else { 0 };
                let write = |row, out: &mut Vec<u8>| out.extend_from_slice(&key(row).to_be_bytes());
                match from_end {
                    true => self.offer_all(input, rows.rev().map(|row| (row, key(row))), write),
                    false => self.offer_all(input, rows.map(|row| (row, key(row))), write),
                }
            }
        };
        let entered = Rows::from(entered);
        let outputs =
            values.map_or_else(|| input.scope.take(&entered).evaluate(expr), |values| Ok(values.take(&entered)))?;
        self.candidates.push_outputs(&outputs.missing_as_null());
        if self.candidates.len() > 2 * self.live + SLACK {
            self.sweep();
        }
        Ok(())
    }

    fn seal(&mut self) {
        self.candidates.seal();
    }

    fn merge(&self, shares: &[Share<'_, dyn Accumulator>], groups: usize, _: &Collation) -> Result<Column> {
        let shares = downcast::<GroupedHeaps>(shares);
        let parts: Vec<&Candidates> = shares.iter().map(|share| &share.state.candidates).collect();
        let mut merged = Buckets::new(groups, || {
            (0..).zip(&shares).flat_map(|(part, share)| {
                let GroupedHeaps { heaps, entries, .. } = share.state;
                share
                    .pairs()
                    .map(move |(from, to)| (to, entries[heaps[from].range()].iter().map(move |&e| Entry { part, ..e })))
            })
        });
        let mut counts = vec![0; groups];
        for share in &shares {
            share.pairs().for_each(|(from, to)| counts[to] = share.state.heaps[from].n);
        }
        let key = |entry: &Entry| parts[entry.part as usize].key(entry.slot);
        let sort_bytes = |entry: &Entry| parts[entry.part as usize].sort_bytes(entry.slot);
        let mut winners = Vec::with_capacity(merged.items.len());
        for (group, count) in counts.iter_mut().enumerate() {
            let range = merged.range(group);
            let entries = &mut merged.items[range];
            entries.sort_unstable_by(|a, b| a.word.cmp(&b.word).then_with(|| key(a).cmp(key(b))));
            *count = (*count).min(entries.len() as u32);
            let best = &entries[..*count as usize];
            if self.pick.from_end && self.pick.order != PickOrder::Value {
                // Back into the order of the sort, in which equal keys stay in the order of the input.
                winners
                    .extend(best.chunk_by(|a, b| a.word == b.word && sort_bytes(a) == sort_bytes(b)).rev().flatten());
            } else {
                winners.extend_from_slice(best);
            }
        }
        let values = gather(&parts, &winners);
        if self.pick.many {
            return Ok(Arrays::with_lengths(counts.into_iter(), values));
        }
        let nulls = Column::null(groups - values.len());
        Ok(Column::merge(counts.iter().map(|&count| count as usize), vec![nulls, values]))
    }
}
