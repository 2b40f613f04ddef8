//! One thread's groups: their keys, where each first came, and the state of each accumulator.
//!
//! Groups come out in the order of their first rows. Where rows arrive in the order that counts, it is enough to note
//! which groups each batch has added. Otherwise, as after a fused sort or a spill, each group keeps its first row in a
//! heap of one.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Kind, Reservation, Rows, slices};
use aggrow_value::Result;

use super::accumulator::{Accumulator, AccumulatorInput};
use super::collect::CollectedValues;
use super::deviations::Deviations;
use super::heaps::{self, GroupedHeaps};
use super::merge::renumber;
use super::merged_objects::MergedObjects;
use super::numbering::Numbering;
use super::operands::Operands;
use super::partial::PartialAggregate;
use super::spec::{AggregateFunction, Algorithm, HashAggregate};
use super::state_rows::StateRows;
use super::sums::Sums;
use crate::expr::Scope;
use crate::primitives::key_table::Interned;
use crate::primitives::sort::SortKeys;
use crate::primitives::top_k::{Candidates, Finalists, GroupedTopK};
use crate::runtime::context::TaskContext;
use crate::runtime::row_errors::first_error;
use crate::runtime::split::split_to_fit;

/// What matching a key with those of other threads needs, beside a copy of it.
const WORKING_BYTES: usize = 32;

pub struct GroupTable {
    aggregate: Arc<HashAggregate>,
    pub(super) numbering: Numbering,
    pub(super) new_groups: Vec<NewGroups>,
    new_group_bytes: usize,
    /// The first row of each group, with its `_id`; or else no groups.
    first_rows: GroupedTopK,
    pub(super) accumulators: Vec<Box<dyn Accumulator>>,
    pub(super) reservation: Reservation,
    context: TaskContext,
}

/// The groups that one batch has added to a table, in the order of their first rows.
pub struct NewGroups {
    pub position: u64,
    /// That of each group, if they come from another process. They rise.
    pub positions: Vec<u64>,
    pub groups: Vec<u32>,
    /// The parts of their keys.
    pub keys: Vec<Column>,
}

/// Each part of the keys of all those groups.
pub fn concat_keys<'a>(
    all: impl Iterator<Item = &'a NewGroups> + Clone,
    parts: usize,
) -> Vec<Column> {
    let concat = |part: usize| {
        Column::concat(&Vec::from_iter(
            all.clone().map(|new| new.keys[part].clone()),
        ))
    };
    (0..parts).map(concat).collect()
}

fn new_accumulator(function: &AggregateFunction) -> Box<dyn Accumulator> {
    match &function.algorithm {
        Algorithm::Sum => Box::new(Sums::new(false)),
        Algorithm::Average => Box::new(Sums::new(true)),
        Algorithm::Heaps(heaps) => Box::new(GroupedHeaps::new(heaps.clone())),
        Algorithm::Deviation { is_sample } => Box::new(Deviations::new(*is_sample)),
        Algorithm::MergeObjects(definition) => Box::new(MergedObjects::new(definition)),
        Algorithm::Collect(collection) => Box::new(CollectedValues::new(collection.clone())),
    }
}

/// What looking up some keys gives.
struct Entered {
    /// The group of each row.
    groups: Vec<u32>,
    /// The parts of the new groups' keys, in the order of the groups.
    new_keys: Vec<Column>,
}

impl GroupTable {
    pub fn new(aggregate: &Arc<HashAggregate>, context: &TaskContext) -> GroupTable {
        GroupTable {
            aggregate: aggregate.clone(),
            numbering: Numbering::new(aggregate.keys.len(), context.memory().batch_bytes()),
            new_groups: Vec::new(),
            new_group_bytes: 0,
            first_rows: GroupedTopK::default(),
            accumulators: aggregate.functions.iter().map(new_accumulator).collect(),
            reservation: context.reserve(),
            context: context.clone(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.numbering.len()
    }

    /// The memory that it has, and will need to finish.
    pub(super) fn bytes(&self) -> usize {
        let states: usize = self.accumulators.iter().map(|state| state.bytes()).sum();
        self.numbering.bytes()
            + 2 * self.new_group_bytes
            + WORKING_BYTES * self.len()
            + self.first_rows.bytes()
            + states
    }

    /// Brings its reservation up to date, and tells whether it should leave the memory.
    pub(super) fn is_full(&mut self) -> bool {
        self.reservation.set(self.bytes());
        self.reservation.should_spill()
    }

    /// Gives its groups, and starts again with none.
    pub(super) fn take(&mut self) -> GroupTable {
        let empty = GroupTable::new(&self.aggregate, &self.context);
        std::mem::replace(self, empty)
    }

    pub fn take_if_full(&mut self) -> Option<GroupTable> {
        self.is_full().then(|| self.take())
    }

    fn enter(&mut self, parts: &[Column], is_exact: bool, position: u64) -> Entered {
        let Interned {
            ids: groups,
            mut first_rows,
        } = self
            .numbering
            .number(parts, is_exact, &self.context.collation);
        let keys_at = |rows: &[u32]| -> Vec<Column> {
            if rows.len() == groups.len() && rows.is_sorted() {
                return parts.iter().map(Column::compacted).collect();
            }
            let rows = Rows::from(rows.to_vec());
            parts
                .iter()
                .map(|part| part.take(&rows).compacted())
                .collect()
        };
        let new_keys = keys_at(&first_rows);
        if !first_rows.is_empty() {
            // A mixed column is numbered one type after another, which is not the order of its rows.
            let keys = if first_rows.is_sorted() {
                new_keys.clone()
            } else {
                first_rows.sort_unstable();
                keys_at(&first_rows)
            };
            self.new_group_bytes += keys.iter().map(Column::bytes).sum::<usize>();
            self.new_groups.push(NewGroups {
                position,
                positions: Vec::new(),
                groups: first_rows.iter().map(|&row| groups[row as usize]).collect(),
                keys,
            });
        }
        Entered { groups, new_keys }
    }

    /// Adds a batch whose first row has that position. The error is that of the first row that fails.
    ///
    /// Whenever the table outgrows the memory, `on_full` gets its groups, and it starts again with none.
    pub fn consume(
        &mut self,
        batch: &Batch,
        mut position: u64,
        mut on_full: impl FnMut(GroupTable) -> Result<()>,
    ) -> Result<()> {
        let aggregate = &self.aggregate.clone();
        let context = &self.context.clone();
        let batch = batch.with_documents(batch.documents.project(&aggregate.paths));
        let operands_of = |rows: Batch| Operands::of(aggregate, rows, context);
        let earliest = |rows: &Batch, error| {
            let alone = |rows: &Batch| {
                GroupTable::new(aggregate, context).update(operands_of(rows.clone())?, 0)
            };
            first_error(rows, error, alone).error
        };
        let mut add = |operands: Operands| {
            let rows = operands.batch.clone();
            self.update(operands, position)
                .map_err(|error| earliest(&rows, error))?;
            position += rows.len() as u64;
            self.take_if_full().map_or(Ok(()), &mut on_full)
        };
        for (rows, operands) in split_to_fit(batch.len(), |rows| operands_of(batch.slice(rows))) {
            let operands = operands.map_err(|error| earliest(&batch.slice(rows), error))?;
            match operands.ranges(aggregate, context.memory().batch_bytes()) {
                Some(ranges) => ranges
                    .into_iter()
                    .try_for_each(|rows| add(operands.slice(rows)))?,
                None => add(operands)?,
            }
        }
        Ok(())
    }

    fn update(&mut self, operands: Operands, position: u64) -> Result<()> {
        let aggregate = &self.aggregate.clone();
        let context = &self.context.clone();
        let Operands {
            batch,
            keys: parts,
            inputs,
        } = operands;
        let batch = &batch;
        let scope = &Scope::new(batch, context);
        let Entered { groups, new_keys } = self.enter(&parts, false, position);
        let group_count = self.len();
        let mut order = SortKeys::default();
        if let Some(sort) = &aggregate.order {
            order = SortKeys::of_stage(sort, batch, &context.collation)?;
            // The group's own key ties within it. The first rows keep it last, for the order of the groups.
            let tied = usize::from(aggregate.order_starts_with_key);
            order.columns.rotate_left(tied);
            self.first_rows.grow_to(group_count, 1);
            let input = self
                .first_rows
                .input(&order, &groups, position, false, &context.collation);
            let rows = self.first_rows.contenders(&input, u64::MAX);
            self.first_rows
                .add(&input, &rows, &aggregate.id(parts).take(&rows));
            order.columns.truncate(order.columns.len() - tied);
        }
        let new_ids = &aggregate.id(new_keys);
        let functions = aggregate.functions.iter().zip(inputs);
        for ((function, computed), state) in functions.zip(&mut self.accumulators) {
            let input = AccumulatorInput {
                function,
                computed,
                batch,
                scope,
                groups: &groups,
                group_count,
                new_ids,
                order: &order,
                position,
                context,
            };
            state
                .update(&input)
                .map_err(|error| error.at(function.span))?;
        }
        Ok(())
    }

    /// Fails if it is too large for the memory even without what cannot count. It has only one group.
    pub(super) fn require_memory(&mut self) -> Result<()> {
        let context = self.context.clone();
        let require = |bytes| {
            context
                .memory()
                .require(bytes, "$group", "the values of one group")
        };
        if require(self.bytes()).is_err() {
            self.first_rows.drop_surplus(&context.collation);
            for state in &mut self.accumulators {
                state.prune(&context.collation);
            }
        }
        require(self.bytes())
    }

    /// Drops what cannot count, before it is sent to another process.
    pub fn shrink(&mut self) {
        self.first_rows.shrink(&self.context.collation);
        for state in &mut self.accumulators {
            state.shrink(&self.context.collation);
        }
    }

    pub(super) fn keeps_first_rows(&self) -> bool {
        self.first_rows.group_count() > 0
    }

    fn all_keys(&self) -> Vec<Column> {
        concat_keys(self.new_groups.iter(), self.aggregate.keys.len())
    }

    /// The groups' first rows as a heap would have kept them, with an output for each of the groups as they were added.
    fn implied_first_rows(&self, outputs: Column) -> Finalists {
        let mut positions = Vec::new();
        for new in &self.new_groups {
            positions.extend_from_slice(&new.positions);
            positions.extend((new.position..).take(new.groups.len() - new.positions.len()));
        }
        let candidates = Candidates {
            keys: SortKeys::default(),
            positions,
            groups: slices::join(self.new_groups.iter().map(|new| &new.groups[..])),
            outputs,
        };
        Finalists {
            wanted: vec![1; self.len()],
            candidates: vec![candidates],
        }
    }

    /// The first row of each group, with its `_id`.
    pub(super) fn take_first_rows(&mut self) -> Finalists {
        if self.keeps_first_rows() {
            std::mem::take(&mut self.first_rows).finish()
        } else {
            self.implied_first_rows(self.aggregate.id(self.all_keys()))
        }
    }

    /// `None` if it is empty. The reservation is for the partial aggregate, and should last as long.
    pub fn export(mut self) -> Option<(PartialAggregate, Reservation)> {
        let len = self.len();
        if len == 0 {
            return None;
        }
        let mut first_rows = std::mem::take(&mut self.first_rows).finish();
        if first_rows.candidates.is_empty() {
            // Their `_id`s are the keys, which need not travel twice.
            first_rows = self.implied_first_rows(Column::missing(len));
        }
        // The hash table is not needed, and the copies below may need its memory.
        self.numbering.close();
        let mut states = vec![heaps::export(first_rows)];
        states.extend(self.accumulators.drain(..).map(|state| state.export()));
        if !self.new_groups.iter().all(|new| new.groups.is_sorted()) {
            let mut key_rows = vec![0; len];
            for (&group, row) in self.new_groups.iter().flat_map(|new| &new.groups).zip(0..) {
                key_rows[group as usize] = row;
            }
            for state in &mut states {
                renumber(&mut state.groups, &key_rows);
            }
        }
        let keys = self.all_keys();
        Some((PartialAggregate { keys, states }, self.reservation))
    }

    /// Merges a partial aggregate into its groups.
    pub fn import(&mut self, PartialAggregate { keys, states }: PartialAggregate) {
        let Entered { groups, .. } = self.enter(&keys, true, self.new_groups.len() as u64);
        let mut states = states.into_iter();
        if let Some(mut first_rows) = states.next().and_then(heaps::exported_candidates) {
            if first_rows.outputs.kind() == Some(Kind::Missing) {
                first_rows.outputs = self
                    .aggregate
                    .id(keys)
                    .take(&first_rows.groups.clone().into());
            }
            renumber(&mut first_rows.groups, &groups);
            self.push_first_rows(first_rows);
        }
        let group_count = self.len();
        for (accumulator, mut state) in self.accumulators.iter_mut().zip(states) {
            renumber(&mut state.groups, &groups);
            accumulator.import(state, group_count, &self.context.collation);
        }
    }

    /// Adds a task's partial aggregate without looking up its keys, which are matched only at the end, as those of
    /// threads are. Such a table takes nothing else.
    pub fn append(&mut self, partial: PartialAggregate) {
        let first_group = self.len() as u32;
        self.numbering.add_unlisted(partial.len());
        let group_count = self.len();
        let mut states = partial.states.into_iter().map(|mut state: StateRows| {
            state
                .groups
                .iter_mut()
                .for_each(|group| *group += first_group);
            state
        });
        let mut positions = Vec::new();
        if let Some(first_rows) = states.next().and_then(heaps::exported_candidates) {
            if self.aggregate.order.is_some() {
                self.push_first_rows(first_rows);
            } else {
                // These are one for each key, in the same order.
                positions = first_rows.positions;
            }
        }
        for (accumulator, state) in self.accumulators.iter_mut().zip(states) {
            accumulator.append(state, group_count, &self.context.collation);
        }
        self.new_group_bytes +=
            partial.keys.iter().map(Column::bytes).sum::<usize>() + size_of_val(&positions[..]);
        self.new_groups.push(NewGroups {
            position: positions.first().copied().unwrap_or(0),
            positions,
            groups: (first_group..group_count as u32).collect(),
            keys: partial.keys,
        });
    }

    fn push_first_rows(&mut self, rows: Candidates) {
        self.first_rows.grow_to(self.len(), 1);
        self.first_rows.push(rows, &self.context.collation);
    }
}
