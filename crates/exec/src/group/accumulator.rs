//! The life of an accumulator: thread-local updates, then one merge that all threads share.

use std::any::Any;
use std::ops::Range;

use aggrow_column::{Batch, Column, Threshold, cpu};
use aggrow_functions::accumulators::Method;
use aggrow_plan::Accumulation;
use aggrow_value::{Collation, Result};
use rayon::prelude::*;

use super::collect::Collected;
use super::heaps::GroupedHeaps;
use super::piece::Items;
use super::sum::Sums;
use crate::buckets::Buckets;
use crate::expr::Scope;
use crate::sort::keys::Keys;

/// The most groups in a block: few enough that the work on it stays in a core's own cache.
const BLOCK_GROUPS: Threshold = Threshold::new(1 << 13, 8);

const AHEAD: usize = 32;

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
    /// The keys of a sort that the rows count as having had; often none.
    pub order: &'a Keys,
    /// The position of the first row.
    pub position: u64,
}

/// The state of one accumulator for all groups.
pub trait Accumulator: Any + Send + Sync {
    /// After an error the state is fit only to be dropped.
    fn update(&mut self, input: &Input<'_>) -> Result<()>;

    /// The memory that it has, and will need to finish.
    fn bytes(&self) -> usize;

    /// Drops what cannot count, before it is sent to another process.
    fn shrink(&mut self, _: &Collation) {}

    fn export(self: Box<Self>) -> Items;

    /// Adds exported items, whose groups have been renumbered. States may come in any order.
    fn import(&mut self, items: Items, group_count: usize, collation: &Collation);

    /// The same for items whose groups are all new, so that there is nothing to drop.
    fn append(&mut self, items: Items, group_count: usize, collation: &Collation) {
        self.import(items, group_count, collation);
    }

    /// The results of each block. This is the first thread's state, and the others have its type.
    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &Merge<'_>,
    ) -> Result<Vec<Column>>;
}

pub fn new(accumulation: &Accumulation) -> Box<dyn Accumulator> {
    match accumulation.accumulator.method {
        Method::Sum | Method::Count => Box::new(Sums::new(false)),
        Method::Average => Box::new(Sums::new(true)),
        Method::Pick(pick) => Box::new(GroupedHeaps::new(
            pick,
            accumulation.sort_by.as_ref().map_or(0, |by| by.0.len()),
        )),
        Method::Collect { distinct, then } => Box::new(Collected::new(
            distinct,
            then,
            accumulation.parameter.clone(),
        )),
    }
}

/// The groups of some rows. As it goes, it asks for the states of those to come, so that their cache misses overlap.
#[inline]
pub fn fetching_ahead<'a, T>(
    groups: &'a [u32],
    states: &[T],
) -> impl Iterator<Item = usize> + use<'a, T> {
    let states = states.as_ptr();
    groups.iter().enumerate().map(move |(row, &group)| {
        cpu::prefetch(states.wrapping_add(groups[(row + AHEAD).min(groups.len() - 1)] as usize));
        group as usize
    })
}

/// The states of all threads.
pub fn states<A: Accumulator>(first: A, others: Vec<Box<dyn Accumulator>>) -> Vec<A> {
    let typed = |state: Box<dyn Accumulator>| {
        *(state as Box<dyn Any>)
            .downcast()
            .expect("all threads run the same one")
    };
    [first]
        .into_iter()
        .chain(others.into_iter().map(typed))
        .collect()
}

/// How the threads' groups become those of the result, which are numbered in its order, and finished in blocks.
pub struct Merge<'a> {
    pub groups: usize,
    /// For each thread, what each of its groups becomes. Several may become the same.
    pub targets: Vec<Vec<u32>>,
    pub collation: &'a Collation,
    /// A block has two to this power groups.
    pub block_bits: u32,
}

impl<'a> Merge<'a> {
    pub fn new(groups: usize, targets: Vec<Vec<u32>>, collation: &'a Collation) -> Merge<'a> {
        // Even a few groups are shared between the threads, since each may hold much.
        let block_bits = (groups / (4 * targets.len() - 3))
            .clamp(1, BLOCK_GROUPS.get())
            .ilog2();
        Merge {
            groups,
            targets,
            collation,
            block_bits,
        }
    }

    fn block_count(&self) -> usize {
        self.groups.div_ceil(1 << self.block_bits)
    }

    /// The number and the groups of each block.
    pub fn blocks(&self) -> impl IndexedParallelIterator<Item = (usize, Range<usize>)> {
        let groups = |block: usize| {
            block << self.block_bits..self.groups.min((block + 1) << self.block_bits)
        };
        (0..self.block_count())
            .into_par_iter()
            .map(move |block| (block, groups(block)))
    }

    /// Files items by the blocks of their merged groups. See [`Buckets::shared`].
    pub fn by_block<T: Copy + Default + Send, I: Iterator<Item = (u32, T)>>(
        &self,
        len: usize,
        items: impl Fn(Range<usize>) -> I + Sync,
    ) -> Buckets<T> {
        let bits = self.block_bits;
        Buckets::shared(self.block_count(), len, |range| {
            items(range).map(move |(group, item)| (group as usize >> bits, item))
        })
    }

    /// Renumbers one thread's groups as merged ones.
    pub fn renumber(&self, thread: usize, groups: &mut [u32]) {
        let targets = &self.targets[thread][..];
        groups
            .iter_mut()
            .for_each(|group| *group = targets[*group as usize]);
    }
}
