//! `$push`, `$addToSet`, and the accumulators that are a function of all of a group's values.
//!
//! Values are appended as whole columns, with their groups beside them, and are filed by group only at the end.

use std::ops::Range;

use aggrow_column::{Arrays, Column, Kind, Rows, Threshold, slices};
use aggrow_functions::Function;
use aggrow_value::{Collation, Constant, Result};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::accumulator::{Accumulator, Input, Merge, states};
use super::equals::Equals;
use super::piece::{Items, positions, positions_of};
use crate::buckets::Buckets;
use crate::expr::{Guard, apply};
use crate::sort::arrange;
use crate::sort::keys::{Keys, keep};

/// The values to gather, beyond those that stayed the last time, before repeats are dropped again.
const SLACK: Threshold = Threshold::new(1 << 15, 4);

/// What filing needs for each value.
const WORKING_BYTES: usize = 32;

pub struct Collected {
    is_distinct: bool,
    then: Option<&'static Function>,
    parameter: Option<Constant>,
    chunks: Vec<Chunk>,
    len: usize,
    bytes: usize,
    /// At this many values, repeats are dropped.
    limit: usize,
    /// Whether the last look for repeats found few.
    are_mostly_new: bool,
}

struct Chunk {
    /// The position of the batch that they come from, or of each one's batch.
    positions: Vec<u64>,
    groups: Vec<u32>,
    values: Column,
}

impl Chunk {
    fn of(Items { groups, values }: Items) -> Option<Chunk> {
        let mut columns = Keys::into_unpacked(values).0;
        Some(Chunk {
            values: columns.pop()?.0,
            positions: positions_of(columns.pop()?.0),
            groups,
        })
    }

    fn each_position(&self) -> impl Iterator<Item = u64> {
        self.positions
            .iter()
            .copied()
            .cycle()
            .take(self.groups.len())
    }

    fn keep(&mut self, rows: &Rows) {
        if self.positions.len() > 1 {
            self.positions = rows.pick(&self.positions);
        }
        (self.groups, self.values) = (rows.pick(&self.groups), keep(&self.values, rows));
    }

    fn bytes(&self) -> usize {
        2 * self.values.bytes() + 16 * self.positions.len() + WORKING_BYTES * self.groups.len()
    }
}

/// Whether each group's values are in the order of the input.
fn are_in_order(chunks: &[Chunk]) -> bool {
    let count = chunks
        .iter()
        .flat_map(|chunk| &chunk.groups)
        .max()
        .map_or(0, |&last| last as usize + 1);
    let mut latest = vec![0; count];
    let mut rises = |(&group, position): (&u32, u64)| {
        std::mem::replace(&mut latest[group as usize], position) <= position
    };
    chunks.iter().all(|chunk| {
        chunk
            .groups
            .iter()
            .zip(chunk.each_position())
            .all(&mut rises)
    })
}

/// Puts each group's values in the order of the input.
fn sort(chunks: &mut Vec<Chunk>) {
    chunks.sort_by_key(|chunk| chunk.positions[0]);
    let rises = |chunk: &Chunk| chunk.positions.is_sorted();
    let follows = |a: &Chunk, b: &Chunk| a.positions.last() <= b.positions.first();
    if (chunks.iter().all(rises) && chunks.is_sorted_by(follows)) || are_in_order(chunks) {
        return;
    }
    let (own, (groups, values)) = (positions_of_all(chunks), joined(chunks));
    let order = arrange(
        &Keys::single(&positions(own.clone()), false),
        own.len(),
        0..own.len(),
        Collation::SIMPLE,
    );
    *chunks = vec![Chunk {
        positions: order.pick(&own),
        groups: order.pick(&groups),
        values: values.take(&order),
    }];
}

fn positions_of_all(chunks: &[Chunk]) -> Vec<u64> {
    let mut all = Vec::with_capacity(chunks.iter().map(|chunk| chunk.groups.len()).sum());
    for chunk in chunks {
        match chunk.positions[..] {
            [shared] => all.resize(all.len() + chunk.groups.len(), shared),
            _ => all.extend_from_slice(&chunk.positions),
        }
    }
    all
}

fn joined(chunks: &[Chunk]) -> (Vec<u32>, Column) {
    let values: Vec<Column> = chunks.iter().map(|chunk| chunk.values.clone()).collect();
    (
        slices::join(chunks.iter().map(|chunk| &chunk.groups[..])),
        Column::concat(&values),
    )
}

/// Which values are the first of their kind in their group.
fn firsts(groups: &[u32], values: &Column, collation: &Collation) -> BooleanBuffer {
    let groups = Column::Int(
        groups
            .iter()
            .map(|&group| group as i32)
            .collect::<Vec<_>>()
            .into(),
    );
    Equals::new(&[groups, values.clone()], collation).are_first()
}

impl Collected {
    pub fn new(
        is_distinct: bool,
        then: Option<&'static Function>,
        parameter: Option<Constant>,
    ) -> Collected {
        Collected {
            is_distinct,
            then,
            parameter,
            chunks: Vec::new(),
            len: 0,
            bytes: 0,
            limit: SLACK.get(),
            are_mostly_new: false,
        }
    }

    fn push(&mut self, chunk: Chunk, collation: &Collation) {
        if !chunk.groups.is_empty() {
            (self.len, self.bytes) = (self.len + chunk.groups.len(), self.bytes + chunk.bytes());
            self.chunks.push(chunk);
        }
        if self.is_distinct && self.len >= self.limit {
            self.drop_repeats(collation);
        }
    }

    fn drop_repeats(&mut self, collation: &Collation) {
        sort(&mut self.chunks);
        let (groups, values) = joined(&self.chunks);
        let (firsts, mut start) = (firsts(&groups, &values, collation), 0);
        let kept = firsts.count_set_bits();
        // Where most values are new, it is not worth looking again soon, nor copying them.
        self.are_mostly_new = kept > self.len / 2;
        if self.are_mostly_new {
            return self.limit = 8 * self.len;
        }
        self.chunks.retain_mut(|chunk| {
            let rows = Rows::of(&firsts.slice(start, chunk.groups.len()));
            start += chunk.groups.len();
            chunk.keep(&rows);
            !rows.is_empty()
        });
        (self.len, self.limit, self.bytes) = (
            kept,
            4 * kept + SLACK.get(),
            self.chunks.iter().map(Chunk::bytes).sum(),
        );
    }
}

impl Accumulator for Collected {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        let values = input.scope.evaluate(&input.accumulation.input)?;
        let rows = Rows::of(&values.mask_kinds(|kind| kind != Kind::Missing));
        let chunk = Chunk {
            positions: vec![input.position],
            groups: rows.pick(input.groups),
            values: keep(&values, &rows),
        };
        self.push(chunk, input.scope.collation);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn shrink(&mut self, collation: &Collation) {
        if self.is_distinct && self.len > 0 && !self.are_mostly_new {
            self.drop_repeats(collation);
        }
    }

    fn export(self: Box<Self>) -> Items {
        let (own, (groups, values)) = (positions_of_all(&self.chunks), joined(&self.chunks));
        Items {
            groups,
            values: Keys(vec![(positions(own), false), (values, false)]).pack(),
        }
    }

    fn import(&mut self, items: Items, _: usize, collation: &Collation) {
        // Each piece may repeat the same set, and memory is short, so the repeats must not be left for long.
        self.limit = self.limit.min(2 * self.len + SLACK.get());
        Chunk::of(items)
            .into_iter()
            .for_each(|chunk| self.push(chunk, collation));
    }

    fn append(&mut self, items: Items, _: usize, collation: &Collation) {
        self.limit = usize::MAX;
        Chunk::of(items)
            .into_iter()
            .for_each(|chunk| self.push(chunk, collation));
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &Merge<'_>,
    ) -> Result<Vec<Column>> {
        let (is_distinct, then, parameter) = (self.is_distinct, self.then, self.parameter.clone());
        let renumbered = |(thread, mut state): (usize, Collected)| {
            state
                .chunks
                .par_iter_mut()
                .for_each(|chunk| merge.renumber(thread, &mut chunk.groups));
            state.chunks
        };
        let mut chunks: Vec<Chunk> = states(*self, others)
            .into_iter()
            .enumerate()
            .flat_map(renumbered)
            .collect();
        sort(&mut chunks);
        let (groups, values) = joined(&std::mem::take(&mut chunks));
        let kept = is_distinct.then(|| Rows::of(&firsts(&groups, &values, merge.collation)));
        let (kept, groups) = (kept.as_deref(), &groups[..]);
        let rows = merge.by_block(kept.map_or(groups.len(), <[u32]>::len), |places| {
            let rows = places.map(move |place| kept.map_or(place as u32, |kept| kept[place]));
            rows.map(move |row| (groups[row as usize], [groups[row as usize], row]))
        });
        let finish = |(block, groups): (usize, Range<usize>)| {
            let filed = Buckets::new(groups.len(), || {
                rows.get(block)
                    .iter()
                    .map(|&[group, row]| (group as usize - groups.start, row))
            });
            let arrays = Arrays::column(filed.offsets, values.take(&filed.items.into()));
            let Some(function) = then else {
                return Ok(arrays);
            };
            let parameter = parameter
                .clone()
                .map(|parameter| Column::Constant(parameter, groups.len()));
            apply(
                function,
                0,
                &[arrays].into_iter().chain(parameter).collect::<Vec<_>>(),
                groups.len(),
                merge.collation,
                Guard::NONE,
            )
        };
        merge
            .blocks()
            .map(finish)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }
}
