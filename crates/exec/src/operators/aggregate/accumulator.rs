//! The life of an accumulator: updates on one thread, then one merge in which all threads take part.

use std::any::Any;

use aggrow_column::{Arrays, Batch, Column, cpu};
use aggrow_functions::Function;
use aggrow_value::{Collation, Result};
use arrow::buffer::BooleanBuffer;

use super::merge::GroupMerge;
use super::spec::AggregateFunction;
use super::state_rows::StateRows;
use crate::expr::{Guard, Scope, apply};
use crate::primitives::sort::SortKeys;
use crate::runtime::context::TaskContext;

/// How many rows ahead a group's state is prefetched.
const AHEAD: usize = 32;

/// A batch as an accumulator sees it.
pub struct AccumulatorInput<'a> {
    pub function: &'a AggregateFunction,
    /// Its input, if that has been computed.
    pub computed: Option<Column>,
    pub batch: &'a Batch,
    pub scope: &'a Scope<'a>,
    /// The group of each row.
    pub groups: &'a [u32],
    /// How many groups there are now.
    pub group_count: usize,
    /// The `_id` of each group that this batch has added.
    pub new_ids: &'a Column,
    /// The keys of a sort that the rows count as having had; often none.
    pub order: &'a SortKeys,
    /// The position of the first row.
    pub position: u64,
    pub context: &'a TaskContext,
}

impl AccumulatorInput<'_> {
    /// The function's input in each row.
    pub fn values(&self) -> Result<Column> {
        let compute = || self.function.input.evaluate(self.scope);
        self.computed.clone().map_or_else(compute, Ok)
    }

    /// Fails for the first value that is not valid, as the definition does for a group that has only that value.
    pub fn check_values(
        &self,
        values: &Column,
        is_valid: &BooleanBuffer,
        definition: &'static Function,
    ) -> Result<()> {
        if let Some(row) = (!is_valid).set_indices().next() {
            let group = Arrays::column(vec![0, 1], values.slice(row..row + 1));
            apply(
                definition,
                0,
                &[group],
                1,
                &self.context.collation,
                Guard::NONE,
            )?;
        }
        Ok(())
    }
}

/// The state of one accumulator for all groups of a table.
pub trait Accumulator: Any + Send + Sync {
    /// After an error the state is fit only to be dropped.
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()>;

    /// The memory that it has, and will need to finish.
    fn bytes(&self) -> usize;

    /// Drops all that cannot count, before its group is refused as too large. It can still take rows.
    fn prune(&mut self, _: &Collation) {}

    /// Drops what cannot count, before it is sent to another process.
    fn shrink(&mut self, _: &Collation) {}

    fn export(self: Box<Self>) -> StateRows;

    /// Adds an exported state, whose groups have been renumbered. States may come in any order.
    fn import(&mut self, state: StateRows, group_count: usize, collation: &Collation);

    /// The same for a state whose groups are all new, so that there is nothing to drop.
    fn append(&mut self, state: StateRows, group_count: usize, collation: &Collation) {
        self.import(state, group_count, collation);
    }

    /// The results of each block. This is the first thread's state, and the others have its type.
    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>>;
}

/// The groups of some rows. As it goes, it asks for the states of those to come, so that their cache misses overlap.
#[inline]
pub fn prefetching<'a, T>(
    groups: &'a [u32],
    states: &[T],
) -> impl Iterator<Item = usize> + use<'a, T> {
    let states = states.as_ptr();
    groups.iter().enumerate().map(move |(row, &group)| {
        cpu::prefetch(states.wrapping_add(groups[(row + AHEAD).min(groups.len() - 1)] as usize));
        group as usize
    })
}

/// The states of all threads, with their type.
pub fn downcast_all<A: Accumulator>(first: A, others: Vec<Box<dyn Accumulator>>) -> Vec<A> {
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
