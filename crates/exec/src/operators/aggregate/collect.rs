//! `$push`, `$addToSet`, and the accumulators that are a function of all of a group's values.
//!
//! Values are appended as whole columns, with their groups beside them. They are partitioned by group only at the end.

use aggrow_column::{Arrays, Column, Kind, Rows, Threshold, slices};
use aggrow_functions::Function;
use aggrow_value::{Collation, Constant, Result};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::accumulator::{Accumulator, AccumulatorInput, downcast_all};
use super::merge::{Block, GroupMerge};
use super::state_rows::{StateRows, numbers_column, positions_column, positions_of};
use crate::expr::{Guard, apply};
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::Duplicates;
use crate::primitives::sort::{KeyColumn, SortKeys, sort_indices, take_compacted};

/// The values to gather, beyond those that stayed the last time, before repeats are dropped again.
const SLACK: Threshold = Threshold::new(1 << 15, 4);

/// What partitioning needs for each value.
const WORKING_BYTES: usize = 32;

pub struct CollectedValues {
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

/// A value, by its row among all values.
#[derive(Clone, Copy, Default)]
struct GroupedRow {
    group: u32,
    row: u32,
}

impl Chunk {
    /// Undoes the export.
    fn of(StateRows { groups, values }: StateRows) -> Option<Chunk> {
        let mut columns = SortKeys::unpack(values).columns;
        let values = columns.pop()?.values;
        let positions = positions_of(columns.pop()?.values);
        Some(Chunk {
            positions,
            groups,
            values,
        })
    }

    fn each_position(&self) -> impl Iterator<Item = u64> {
        self.positions
            .iter()
            .copied()
            .cycle()
            .take(self.groups.len())
    }

    fn retain(&mut self, rows: &Rows) {
        if self.positions.len() > 1 {
            self.positions = rows.pick(&self.positions);
        }
        self.groups = rows.pick(&self.groups);
        self.values = take_compacted(&self.values, rows);
    }

    /// The memory that it has, and will need to be merged.
    fn bytes(&self) -> usize {
        2 * (self.values.bytes() + size_of_val(&self.positions[..]))
            + WORKING_BYTES * self.groups.len()
    }
}

/// Whether each group's values are in the order of the input.
fn are_in_order(chunks: &[Chunk]) -> bool {
    let last_group = chunks.iter().flat_map(|chunk| &chunk.groups).max();
    let mut latest = vec![0; last_group.map_or(0, |&last| last as usize + 1)];
    for chunk in chunks {
        for (&group, position) in chunk.groups.iter().zip(chunk.each_position()) {
            if position < latest[group as usize] {
                return false;
            }
            latest[group as usize] = position;
        }
    }
    true
}

/// Puts each group's values in the order of the input.
fn sort(chunks: &mut Vec<Chunk>) {
    chunks.sort_by_key(|chunk| chunk.positions[0]);
    let rises = |chunk: &Chunk| chunk.positions.is_sorted();
    let follows = |a: &Chunk, b: &Chunk| a.positions.last() <= b.positions.first();
    if (chunks.iter().all(rises) && chunks.is_sorted_by(follows)) || are_in_order(chunks) {
        return;
    }
    let positions = all_positions(chunks);
    let keys = SortKeys::single(&positions_column(positions.clone()), false);
    let order = sort_indices(&keys, Collation::SIMPLE);
    *chunks = vec![Chunk {
        positions: order.pick(&positions),
        groups: order.pick(&all_groups(chunks)),
        values: all_values(chunks).take(&order),
    }];
}

fn all_positions(chunks: &[Chunk]) -> Vec<u64> {
    let mut all = Vec::with_capacity(chunks.iter().map(|chunk| chunk.groups.len()).sum());
    for chunk in chunks {
        match chunk.positions[..] {
            [only] => all.resize(all.len() + chunk.groups.len(), only),
            _ => all.extend_from_slice(&chunk.positions),
        }
    }
    all
}

fn all_groups(chunks: &[Chunk]) -> Vec<u32> {
    slices::join(chunks.iter().map(|chunk| &chunk.groups[..]))
}

fn all_values(chunks: &[Chunk]) -> Column {
    Column::concat(&Vec::from_iter(
        chunks.iter().map(|chunk| chunk.values.clone()),
    ))
}

/// Which values have no equal before them in their group.
fn first_occurrences(groups: Vec<u32>, values: Column, collation: &Collation) -> BooleanBuffer {
    Duplicates::new(&[numbers_column(groups), values], collation).are_first()
}

impl CollectedValues {
    pub fn new(
        is_distinct: bool,
        then: Option<&'static Function>,
        parameter: Option<Constant>,
    ) -> CollectedValues {
        CollectedValues {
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
            self.len += chunk.groups.len();
            self.bytes += chunk.bytes();
            self.chunks.push(chunk);
        }
        if self.is_distinct && self.len >= self.limit {
            self.drop_repeats(collation);
        }
    }

    fn drop_repeats(&mut self, collation: &Collation) {
        sort(&mut self.chunks);
        let are_first = first_occurrences(
            all_groups(&self.chunks),
            all_values(&self.chunks),
            collation,
        );
        let kept = are_first.count_set_bits();
        // Where most values are new, it is not worth looking again soon, nor copying them.
        self.are_mostly_new = kept > self.len / 2;
        if self.are_mostly_new {
            self.limit = 8 * self.len;
            return;
        }
        let mut start = 0;
        for chunk in &mut self.chunks {
            let rows = Rows::of(&are_first.slice(start, chunk.groups.len()));
            start += chunk.groups.len();
            chunk.retain(&rows);
        }
        self.chunks.retain(|chunk| !chunk.groups.is_empty());
        self.len = kept;
        self.limit = 4 * kept + SLACK.get();
        self.bytes = self.chunks.iter().map(Chunk::bytes).sum();
    }
}

impl Accumulator for CollectedValues {
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        let values = input.values()?;
        let rows = Rows::of(&values.mask_kinds(|kind| kind != Kind::Missing));
        let chunk = Chunk {
            positions: vec![input.position],
            groups: rows.pick(input.groups),
            values: take_compacted(&values, &rows),
        };
        self.push(chunk, &input.context.collation);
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

    fn export(self: Box<Self>) -> StateRows {
        let columns = [
            positions_column(all_positions(&self.chunks)),
            all_values(&self.chunks),
        ];
        StateRows {
            groups: all_groups(&self.chunks),
            values: SortKeys::from_iter(columns.map(KeyColumn::ascending)).pack(),
        }
    }

    fn import(&mut self, state: StateRows, _: usize, collation: &Collation) {
        // Each state may repeat the same set, and memory is short, so the repeats must not be left for long.
        self.limit = self.limit.min(2 * self.len + SLACK.get());
        if let Some(chunk) = Chunk::of(state) {
            self.push(chunk, collation);
        }
    }

    fn append(&mut self, state: StateRows, _: usize, collation: &Collation) {
        self.limit = usize::MAX;
        if let Some(chunk) = Chunk::of(state) {
            self.push(chunk, collation);
        }
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>> {
        let CollectedValues {
            is_distinct, then, ..
        } = *self;
        let parameter = self.parameter.clone();
        let mut chunks = Vec::new();
        for (thread, mut state) in downcast_all(*self, others).into_iter().enumerate() {
            state
                .chunks
                .par_iter_mut()
                .for_each(|chunk| merge.renumber(thread, &mut chunk.groups));
            chunks.extend(state.chunks);
        }
        sort(&mut chunks);
        let groups = &all_groups(&chunks)[..];
        let values = all_values(&chunks);
        drop(chunks);
        let kept = is_distinct.then(|| {
            Rows::of(&first_occurrences(
                groups.to_vec(),
                values.clone(),
                merge.collation,
            ))
        });
        let kept = kept.as_deref();
        let by_block = merge.scatter_to_blocks(kept.map_or(groups.len(), <[u32]>::len), |places| {
            places.map(move |place| {
                let row = kept.map_or(place as u32, |kept| kept[place]);
                let group = groups[row as usize];
                (group, GroupedRow { group, row })
            })
        });
        let finish = |Block { number, groups }| {
            let rows = || {
                by_block
                    .get(number)
                    .iter()
                    .map(|value| (value.group as usize - groups.start, value.row))
            };
            let by_group = Buckets::scatter(groups.len(), rows);
            let arrays = Arrays::column(by_group.offsets, values.take(&by_group.items.into()));
            let Some(function) = then else {
                return Ok(arrays);
            };
            let mut arguments = vec![arrays];
            arguments.extend(
                parameter
                    .clone()
                    .map(|parameter| Column::Constant(parameter, groups.len())),
            );
            apply(
                function,
                0,
                &arguments,
                groups.len(),
                merge.collation,
                Guard::NONE,
            )
        };
        // All blocks finish, so that the error is that of the first group that fails.
        let results: Vec<Result<Column>> = merge.blocks().map(finish).collect();
        results.into_iter().collect()
    }
}
