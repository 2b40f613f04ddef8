//! `$push`, `$addToSet`, and the accumulators that are a function of all of a group's values.
//!
//! Values are appended as whole columns, with their groups beside them. They are partitioned by group only at the end.

use aggrow_column::{Arrays, Column, Kind, Rows, Threshold, slices};
use aggrow_value::{Collation, Result};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::accumulator::{Accumulator, AccumulatorInput, downcast_all};
use super::merge::{Block, GroupMerge};
use super::spec::Collection;
use super::state_rows::{
    StateRows, numbers_column, pack_columns, positions_column, positions_of, unpack_columns,
};
use crate::expr::{Guard, apply};
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::Duplicates;
use crate::primitives::sort::{SortKeys, sort_indices, take_compacted};

/// The values to gather, beyond those that stayed the last time, before repeats are dropped again.
const SLACK: Threshold = Threshold::new(1 << 15, 4);

/// The same in bytes, for long values.
const SLACK_BYTES: Threshold = Threshold::new(4 << 20, 16 << 10);

/// From this mean size on, values count as long.
const LONG_VALUE_BYTES: usize = 512;

/// The places that so many groups are written to stay in the cache.
const MAX_SCATTERED_GROUPS: Threshold = Threshold::new(1 << 12, 16);

/// What partitioning needs for each value.
const WORKING_BYTES: usize = 32;

pub struct CollectedValues {
    collection: Collection,
    chunks: Vec<Chunk>,
    len: usize,
    bytes: usize,
    /// At this many values, or this many bytes, repeats are dropped.
    limit: usize,
    byte_limit: usize,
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
        let [positions, values] = unpack_columns(values)?;
        let positions = positions_of(positions);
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
    pub fn new(collection: Collection) -> CollectedValues {
        CollectedValues {
            collection,
            chunks: Vec::new(),
            len: 0,
            bytes: 0,
            limit: SLACK.get(),
            byte_limit: SLACK_BYTES.get(),
            are_mostly_new: false,
        }
    }

    fn push(&mut self, chunk: Chunk, collation: &Collation) {
        if !chunk.groups.is_empty() {
            self.len += chunk.groups.len();
            self.bytes += chunk.bytes();
            self.chunks.push(chunk);
        }
        let is_due = self.len >= self.limit || self.bytes >= self.byte_limit;
        if self.collection.is_distinct() && is_due {
            self.look_for_repeats(collation);
        }
    }

    /// Which values have no equal before them in their group, once the chunks are in order.
    fn find_firsts(&mut self, collation: &Collation) -> BooleanBuffer {
        sort(&mut self.chunks);
        first_occurrences(
            all_groups(&self.chunks),
            all_values(&self.chunks),
            collation,
        )
    }

    fn look_for_repeats(&mut self, collation: &Collation) {
        let are_first = self.find_firsts(collation);
        // Where most values are new, it is not worth looking again soon, nor copying them. The few repeats among long
        // values may have most of the bytes, though.
        let are_short = self.bytes < LONG_VALUE_BYTES * self.len;
        self.are_mostly_new = are_short && are_first.count_set_bits() > self.len / 2;
        if self.are_mostly_new {
            self.limit = 8 * self.len;
            self.byte_limit = 8 * self.bytes + SLACK_BYTES.get();
        } else {
            self.retain(&are_first);
        }
    }

    fn retain(&mut self, are_first: &BooleanBuffer) {
        let kept = are_first.count_set_bits();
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
        self.byte_limit = 4 * self.bytes + SLACK_BYTES.get();
    }
}

/// What a collection keeps of a batch.
fn kept_values(collection: &Collection, input: &AccumulatorInput<'_>) -> Result<Chunk> {
    let values = input.values()?;
    if let Collection::Items(definition) | Collection::DistinctItems(definition) = collection {
        let is_valid = values.mask_kinds(|kind| matches!(kind, Kind::Array | Kind::Missing));
        input.check_values(&values, &is_valid, definition)?;
    }
    let rows = Rows::of(&values.mask_kinds(|kind| match collection {
        Collection::Numbers { .. } => {
            matches!(kind, Kind::Int | Kind::Long | Kind::Double | Kind::Decimal)
        }
        _ => kind != Kind::Missing,
    }));
    let mut chunk = Chunk {
        positions: vec![input.position],
        groups: rows.pick(input.groups),
        values: take_compacted(&values, &rows),
    };
    if let Collection::Items(_) | Collection::DistinctItems(_) = collection
        && let Column::Array(arrays) = chunk.values.expanded()
    {
        let arrays = arrays.contiguous();
        if collection.is_distinct() {
            chunk.groups = arrays.parents().pick(&chunk.groups);
            chunk.values = arrays.items;
        } else {
            // The result has a repeated array each time, so it must count each time.
            chunk.values = arrays.with_items(arrays.items.clone());
        }
    }
    Ok(chunk)
}

/// Numbers of one type, one group after another, and where each group starts. With few groups, one pass moves them there.
fn numbers_by_group(
    groups: &[u32],
    values: &Column,
    group_count: usize,
) -> Option<(Vec<u32>, Column)> {
    macro_rules! scattered {
        ($variant:ident, $numbers:expr) => {{
            let by_group = Buckets::par_scatter(group_count, groups.len(), |rows| {
                let groups = groups[rows.clone()].iter().map(|&group| group as usize);
                groups.zip($numbers.values()[rows].iter().copied())
            });
            Some((by_group.offsets, Column::$variant(by_group.items.into())))
        }};
    }
    match values {
        _ if group_count > MAX_SCATTERED_GROUPS.get() => None,
        Column::Int(ints) => scattered!(Int, ints),
        Column::Long(longs) => scattered!(Long, longs),
        Column::Double(doubles) => scattered!(Double, doubles),
        _ => None,
    }
}

/// The results of some groups. Their values lie one group after another, at those offsets.
fn results(
    collection: &Collection,
    offsets: Vec<u32>,
    values: Column,
    collation: &Collation,
) -> Result<Column> {
    let len = offsets.len() - 1;
    let call =
        |function, arguments: &[Column]| apply(function, 0, arguments, len, collation, Guard::NONE);
    match collection {
        Collection::Items(_) if let Column::Array(arrays) = values.expanded() => {
            let arrays = arrays.contiguous();
            let item_offsets: Vec<u32> = Rows::from(offsets).pick(&arrays.offsets);
            Ok(Arrays::column(item_offsets, arrays.items))
        }
        Collection::Values | Collection::DistinctValues | Collection::Items(_) => {
            Ok(Arrays::column(offsets, values))
        }
        Collection::DistinctItems(definition) => {
            let sets = Arrays::column(offsets, values);
            call(
                definition,
                &[Arrays::with_lengths(std::iter::repeat_n(1, len), sets)],
            )
        }
        Collection::Numbers {
            function,
            parameter,
        } => {
            let mut arguments = vec![Arrays::column(offsets, values)];
            arguments.extend(
                parameter
                    .clone()
                    .map(|parameter| Column::Constant(parameter, len)),
            );
            call(function, &arguments)
        }
    }
}

impl Accumulator for CollectedValues {
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        let chunk = kept_values(&self.collection, input)?;
        self.push(chunk, &input.context.collation);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn prune(&mut self, collation: &Collation) {
        if self.collection.is_distinct() && self.len > 0 {
            let are_first = self.find_firsts(collation);
            self.retain(&are_first);
        }
    }

    fn shrink(&mut self, collation: &Collation) {
        if self.collection.is_distinct() && self.len > 0 && !self.are_mostly_new {
            self.look_for_repeats(collation);
        }
    }

    fn export(self: Box<Self>) -> StateRows {
        let columns = [
            positions_column(all_positions(&self.chunks)),
            all_values(&self.chunks),
        ];
        StateRows {
            groups: all_groups(&self.chunks),
            values: pack_columns(columns),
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
        self.byte_limit = usize::MAX;
        if let Some(chunk) = Chunk::of(state) {
            self.push(chunk, collation);
        }
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>> {
        let collection = self.collection.clone();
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
        if !collection.is_distinct()
            && let Some((offsets, values)) = numbers_by_group(groups, &values, merge.group_count)
        {
            let finish = |Block { groups, .. }| {
                let offsets = &offsets[groups.start..=groups.end];
                let own = values.slice(offsets[0] as usize..offsets[groups.len()] as usize);
                let offsets = offsets.iter().map(|offset| offset - offsets[0]).collect();
                results(&collection, offsets, own, merge.collation)
            };
            return merge.blocks().map(finish).collect();
        }
        let kept = collection.is_distinct().then(|| {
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
            let own = values.take(&by_group.items.into());
            results(&collection, by_group.offsets, own, merge.collation)
        };
        merge.blocks().map(finish).collect()
    }
}
