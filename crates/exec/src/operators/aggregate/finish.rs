//! From the threads' tables to finished groups: match the keys, put the groups in order, and merge each accumulator.

use std::ops::Range;

use aggrow_column::{Batch, Column, Objects, Reservation, Rows, cpu, masks, slices};
use aggrow_value::{Collation, Result, Variable};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::heaps::{Winners, select_winners};
use super::merge::{Block, GroupMerge, renumber};
use super::spec::HashAggregate;
use super::state_rows::positions_column;
use super::table::{GroupTable, NewGroups, concat_keys};
use crate::primitives::key_table::Duplicates;
use crate::primitives::sort::{SortKeys, sort_indices};
use crate::primitives::top_k::Finalists;
use crate::runtime::context::TaskContext;

/// Documents, in the order of their groups' first rows.
pub struct FinishedGroups {
    pub len: usize,
    /// The keys of that order, if the tables kept their first rows or the results carry it.
    pub order: SortKeys,
    emits_order: bool,
    blocks: Vec<Objects>,
    block_bits: u32,
    _reservation: Reservation,
}

impl FinishedGroups {
    pub fn bytes(&self) -> usize {
        let fields = self.blocks.iter().flat_map(|block| &block.fields);
        fields.map(|(_, values)| values.bytes()).sum()
    }

    pub fn batch(&self, rows: Range<usize>) -> Batch {
        let mut batch = Batch::new(self.documents(rows.clone()));
        if self.emits_order {
            for (number, key) in self.order.columns.iter().enumerate() {
                batch =
                    batch.with_metadata(Variable::order(number), key.values.slice(rows.clone()));
            }
        }
        batch
    }

    fn documents(&self, rows: Range<usize>) -> Column {
        let in_block = |block: usize| {
            let start = block << self.block_bits;
            let objects = &self.blocks[block];
            Column::from(objects.clone())
                .slice(rows.start.saturating_sub(start)..objects.len.min(rows.end - start))
        };
        let blocks = rows.start >> self.block_bits..=(rows.end - 1) >> self.block_bits;
        Column::concat(&Vec::from_iter(blocks.map(in_block)))
    }
}

/// The merged groups, in their final order.
struct OrderedIds {
    /// The `_id`s of each block.
    blocks: Vec<Column>,
    order: SortKeys,
}

/// No table is empty.
pub fn merge_tables(
    mut tables: Vec<GroupTable>,
    aggregate: &HashAggregate,
    context: &TaskContext,
) -> Result<FinishedGroups> {
    let first_rows: Option<Vec<Finalists>> = (!were_added_in_order(&tables))
        .then(|| tables.iter_mut().map(GroupTable::take_first_rows).collect());
    let matched = MatchedKeys::new(&mut tables, aggregate.keys.len(), &context.collation);
    let mut merge = matched.group_merge(&tables, &context.collation);
    let ids = match first_rows {
        Some(first_rows) => order_by_first_rows(first_rows, &mut merge, aggregate),
        None => matched.into_ids(&merge, aggregate),
    };
    let document = |ids: Column| Objects::uniform(ids.len(), vec![("_id".into(), ids)]);
    let mut blocks: Vec<Objects> = ids.blocks.into_iter().map(document).collect();
    let mut threads = Vec::new();
    let mut reservation = context.reserve();
    for table in tables {
        threads.push(table.accumulators.into_iter());
        reservation.absorb(table.reservation);
    }
    for function in &aggregate.functions {
        context.resources.check()?;
        let mut others: Vec<_> = threads.iter_mut().filter_map(Iterator::next).collect();
        let first = others.remove(0);
        let results = first
            .merge(others, &merge)
            .map_err(|error| error.at(function.span))?;
        for (block, values) in blocks.iter_mut().zip(results) {
            block.fields.push((function.field.clone(), values));
        }
    }
    reservation.set(reservation.bytes() / 2);
    Ok(FinishedGroups {
        len: merge.group_count,
        order: ids.order,
        emits_order: aggregate.emits_order,
        blocks,
        block_bits: merge.block_bits,
        _reservation: reservation,
    })
}

/// Whether the tables' new groups, sorted by their batches' positions, are in the order of their first rows. Those from
/// another process may span many batches, and must not overlap.
fn were_added_in_order(tables: &[GroupTable]) -> bool {
    if tables.iter().any(GroupTable::keeps_first_rows) {
        return false;
    }
    let all = tables.iter().flat_map(|table| &table.new_groups);
    let mut spans: Vec<Range<u64>> = all
        .filter_map(|new| Some(new.position..*new.positions.last()? + 1))
        .collect();
    spans.sort_unstable_by_key(|span| span.start);
    spans.is_sorted_by(|a, b| a.end <= b.start)
}

struct ThreadGroups {
    thread: usize,
    new: NewGroups,
}

/// The groups of all threads as rows, in the order in which they were added, and which of them have equal keys.
struct MatchedKeys {
    batches: Vec<ThreadGroups>,
    keys: Vec<Column>,
    duplicates: Duplicates,
    /// The rows at which each merged group first comes, as a mask and as a list.
    are_first: BooleanBuffer,
    first_rows: Rows,
}

impl MatchedKeys {
    fn new(tables: &mut [GroupTable], key_parts: usize, collation: &Collation) -> MatchedKeys {
        let are_distinct = matches!(tables, [only] if only.numbering.is_distinct());
        let mut batches = Vec::new();
        for (thread, table) in tables.iter_mut().enumerate() {
            table.numbering.close();
            batches.extend(
                table
                    .new_groups
                    .drain(..)
                    .map(|new| ThreadGroups { thread, new }),
            );
        }
        batches.sort_unstable_by_key(|batch| batch.new.position);
        let keys = concat_keys(batches.iter().map(|batch| &batch.new), key_parts);
        batches.iter_mut().for_each(|batch| batch.new.keys.clear());
        let duplicates = match are_distinct {
            true => Duplicates::none(keys[0].len()),
            false => Duplicates::new(&keys, collation),
        };
        let are_first = duplicates.are_first();
        MatchedKeys {
            first_rows: Rows::of(&are_first),
            are_first,
            batches,
            keys,
            duplicates,
        }
    }

    /// Numbers the merged groups in the order of their first rows here.
    fn group_merge<'a>(&self, tables: &[GroupTable], collation: &'a Collation) -> GroupMerge<'a> {
        let number_at = masks::ranks(&self.are_first);
        let targets = |(thread, table): (usize, &GroupTable)| {
            let mut targets = vec![0; table.len()];
            let mut start = 0;
            for batch in &self.batches {
                if batch.thread == thread {
                    cpu::vectorized(
                        &mut targets[..],
                        #[inline(always)]
                        |targets| {
                            for (row, &group) in (start..).zip(&batch.new.groups) {
                                targets[group as usize] =
                                    number_at(self.duplicates.first(row)) as u32;
                            }
                        },
                    );
                }
                start += batch.new.groups.len();
            }
            targets
        };
        let targets = tables.par_iter().enumerate().map(targets).collect();
        GroupMerge::new(self.first_rows.len(), targets, collation)
    }

    fn into_ids(self, merge: &GroupMerge<'_>, aggregate: &HashAggregate) -> OrderedIds {
        let ids = |block: Block| {
            let rows = self.first_rows.slice(block.groups);
            aggregate.id(self.keys.iter().map(|part| part.take(&rows)).collect())
        };
        let mut order = SortKeys::default();
        if aggregate.emits_order {
            let positions = slices::join(self.batches.iter().map(|batch| &batch.new.positions[..]));
            order = SortKeys::single(&positions_column(self.first_rows.pick(&positions)), false);
        }
        OrderedIds {
            blocks: merge.blocks().map(ids).collect(),
            order,
        }
    }
}

/// Renumbers the merged groups in the order of their first rows.
fn order_by_first_rows(
    threads: Vec<Finalists>,
    merge: &mut GroupMerge<'_>,
    aggregate: &HashAggregate,
) -> OrderedIds {
    let Winners {
        mut candidates,
        blocks,
    } = select_winners(threads, merge, |_, _| {});
    let tied = usize::from(aggregate.order_starts_with_key);
    candidates.keys.columns.rotate_right(tied);
    let first_rows = Rows::from(slices::join(blocks.iter().map(|block| &block.rows[..])));
    let keys = candidates.total_order();
    let order = sort_indices(&keys.take(&first_rows), merge.collation);
    let first_rows: Rows = order.pick(&first_rows);
    let mut places = vec![0; merge.group_count];
    for (place, &group) in (0..).zip(order.iter()) {
        places[group as usize] = place;
    }
    merge
        .targets
        .par_iter_mut()
        .for_each(|targets| renumber(targets, &places));
    let ids = |block: Block| candidates.outputs.take(&first_rows.slice(block.groups));
    OrderedIds {
        blocks: merge.blocks().map(ids).collect(),
        order: keys.take(&first_rows),
    }
}
