//! How the threads' groups become those of the result.
//!
//! The merged groups are numbered in the order of the result, and finished in *blocks* of consecutive numbers. Each block
//! is one thread's task, and small enough to stay in its cache.

use std::ops::Range;
use std::sync::OnceLock;

use aggrow_column::Threshold;
use aggrow_value::Collation;
use rayon::prelude::*;

use crate::primitives::buckets::Buckets;

const MAX_BLOCK_GROUPS: Threshold = Threshold::new(1 << 13, 8);

pub struct GroupMerge<'a> {
    pub group_count: usize,
    /// For each thread, what each of its groups becomes. Several may become the same.
    pub targets: Vec<Vec<u32>>,
    pub collation: &'a Collation,
    /// A block has two to this power groups.
    pub block_bits: u32,
    moves: OnceLock<Moves>,
}

/// For each thread and block, the thread's groups that go there.
pub struct Moves(Vec<Buckets<Move>>);

/// A thread's group, and the merged group that it becomes.
#[derive(Clone, Copy, Default)]
struct Move {
    from: u32,
    to: u32,
}

impl Moves {
    /// For each group of a block, `start` with each of the threads' groups added that becomes it.
    #[inline]
    pub fn fold<S, T: Clone>(
        &self,
        states: &[S],
        block: &Block,
        start: T,
        mut add: impl FnMut(&mut T, &S, usize),
    ) -> Vec<T> {
        let mut merged = vec![start; block.groups.len()];
        for (state, moves) in states.iter().zip(&self.0) {
            for &Move { from, to } in moves.get(block.number) {
                add(
                    &mut merged[to as usize - block.groups.start],
                    state,
                    from as usize,
                );
            }
        }
        merged
    }
}

pub struct Block {
    pub number: usize,
    pub groups: Range<usize>,
}

impl<'a> GroupMerge<'a> {
    pub fn new(
        group_count: usize,
        targets: Vec<Vec<u32>>,
        collation: &'a Collation,
    ) -> GroupMerge<'a> {
        // Even a few groups are divided between the threads, since each may hold much. One thread needs one block.
        let blocks_wanted = 4 * targets.len() - 3;
        GroupMerge {
            group_count,
            targets,
            collation,
            block_bits: (group_count / blocks_wanted)
                .clamp(1, MAX_BLOCK_GROUPS.get())
                .ilog2(),
            moves: OnceLock::new(),
        }
    }

    /// All accumulators share them, so `targets` must be final.
    pub fn moves(&self) -> &Moves {
        let of_thread = |targets: &Vec<u32>| {
            self.scatter_to_blocks(targets.len(), |groups| {
                let moves = targets[groups.clone()].iter().zip(groups.start as u32..);
                moves.map(|(&to, from)| (to, Move { from, to }))
            })
        };
        self.moves
            .get_or_init(|| Moves(self.targets.par_iter().map(of_thread).collect()))
    }

    fn block_count(&self) -> usize {
        self.group_count.div_ceil(1 << self.block_bits)
    }

    pub fn blocks(&self) -> impl IndexedParallelIterator<Item = Block> {
        (0..self.block_count()).into_par_iter().map(|number| Block {
            number,
            groups: number << self.block_bits
                ..self.group_count.min((number + 1) << self.block_bits),
        })
    }

    /// Scatters items, each of which comes with its merged group, to the blocks. See [`Buckets::par_scatter`].
    pub fn scatter_to_blocks<T: Copy + Default + Send, I: Iterator<Item = (u32, T)>>(
        &self,
        len: usize,
        items: impl Fn(Range<usize>) -> I + Sync,
    ) -> Buckets<T> {
        let bits = self.block_bits;
        Buckets::par_scatter(self.block_count(), len, |range| {
            items(range).map(move |(group, item)| (group as usize >> bits, item))
        })
    }

    /// Renumbers one thread's groups as merged ones.
    pub fn renumber(&self, thread: usize, groups: &mut [u32]) {
        renumber(groups, &self.targets[thread]);
    }
}

pub fn renumber(groups: &mut [u32], new_numbers: &[u32]) {
    for group in groups {
        *group = new_numbers[*group as usize];
    }
}
