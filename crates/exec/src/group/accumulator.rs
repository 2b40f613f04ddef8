//! The life of an accumulator: thread-local updates, a seal, then a merge for each partition of the groups.

use std::any::Any;

use aggrow_column::{Batch, Column};
use aggrow_functions::accumulators::Method;
use aggrow_plan::Accumulation;
use aggrow_value::{Collation, Result};

use super::collect::Collected;
use super::heaps::GroupedHeaps;
use super::sum::Sums;
use crate::eval::Scope;

/// A batch as an accumulator sees it.
pub struct Input<'a> {
    pub accumulation: &'a Accumulation,
    pub batch: &'a Batch,
    pub scope: &'a Scope<'a>,
    /// The group of each row.
    pub groups: &'a [u32],
    /// How many groups there are now.
    pub group_count: usize,
    /// The `_id` of each group that this batch has added.
    pub new_ids: &'a Column,
    /// The position of the first row.
    pub position: u64,
}

/// One thread's share of some of the groups: its group `from[i]` is the merged group `to[i]`.
pub struct Share<'a, A: ?Sized> {
    pub state: &'a A,
    pub from: &'a [u32],
    pub to: &'a [u32],
}

impl<A: ?Sized> Share<'_, A> {
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.from.iter().zip(self.to).map(|(&from, &to)| (from as usize, to as usize))
    }
}

/// The state of one accumulator for all groups.
pub trait Accumulator: Any + Send + Sync {
    /// After an error the state is fit only to be dropped.
    fn update(&mut self, input: &Input<'_>) -> Result<()>;

    /// Ends the input.
    fn seal(&mut self) {}

    /// The result for each merged group. All shares have this one's type.
    fn merge(&self, shares: &[Share<'_, dyn Accumulator>], groups: usize, collation: &Collation) -> Result<Column>;
}

pub fn new(accumulation: &Accumulation) -> Box<dyn Accumulator> {
    match accumulation.accumulator.method {
        Method::Sum | Method::Count => Box::new(Sums::new(false)),
        Method::Average => Box::new(Sums::new(true)),
        Method::Pick(pick) => Box::new(GroupedHeaps::new(pick)),
        Method::Collect { distinct, then } => Box::new(Collected::new(distinct, then, accumulation.parameter.clone())),
    }
}

pub fn downcast<'a, A: Accumulator>(shares: &[Share<'a, dyn Accumulator>]) -> Vec<Share<'a, A>> {
    let typed = |share: &Share<'a, dyn Accumulator>| {
        let state = (share.state as &dyn Any).downcast_ref().expect("all threads run the same accumulator");
        Share { state, from: share.from, to: share.to }
    };
    shares.iter().map(typed).collect()
}

/// Items that are filed by group.
pub struct Buckets<T> {
    /// Where each group starts, and where the last one ends.
    pub offsets: Vec<u32>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Buckets<T> {
    /// A stable counting sort of runs of items by their groups. `runs` is called twice.
    pub fn new<R, I>(groups: usize, runs: impl Fn() -> R) -> Buckets<T>
    where
        R: Iterator<Item = (usize, I)>,
        I: ExactSizeIterator<Item = T>,
    {
        let mut offsets = vec![0; groups + 1];
        runs().for_each(|(group, run)| offsets[group + 1] += run.len() as u32);
        // Each group's cursor starts at its start, one place late, and so ends as the next group's start.
        let total = offsets.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut items = vec![T::default(); total as usize];
        for (group, run) in runs() {
            for item in run {
                items[offsets[group + 1] as usize] = item;
                offsets[group + 1] += 1;
            }
        }
        Buckets { offsets, items }
    }

    #[inline]
    pub fn get(&self, group: usize) -> &[T] {
        &self.items[self.range(group)]
    }

    #[inline]
    pub fn range(&self, group: usize) -> std::ops::Range<usize> {
        self.offsets[group] as usize..self.offsets[group + 1] as usize
    }
}
