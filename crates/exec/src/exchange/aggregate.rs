//! `$group` in several processes. Tables travel as the partial aggregates that they would be spilled as.
//!
//! A task usually partitions its groups by hash, one block for each reducer. A task with few groups skips that and sends
//! them in one more block, the last. The caller then merges those itself, and needs no sort to restore the groups' order.
//! If the shuffle turns out large after all, every reducer gets the last blocks too, and keeps its own partition of them.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Threshold};
use aggrow_value::{Code, Collation, Result, ensure};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::block::{Message, ShuffleBlocks, encode};
use super::outbox::Outbox;
use super::task::Sender;
use crate::operators::aggregate::{AggregateSink, GroupTable, HashAggregate, PartialAggregate};
use crate::runtime::context::TaskContext;
use crate::runtime::scheduler::{run_tasks, thread_states};
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream, deferred};

/// No level of spilling has this seed, so the groups of one reducer still spread there.
const SEED: u64 = u64::MAX;

/// A thread leaves this many partial aggregates as they are, to be merged once, as the tables of threads are. Later ones
/// are merged as they come, so that memory follows the groups and not the tasks.
const MAX_APPENDED: Threshold = Threshold::new(8, 2);

/// Aggregates a task's documents, and sends the states of its groups.
pub struct PartialAggregateSink {
    aggregate: Arc<HashAggregate>,
    sender: Sender,
    tables: Vec<GroupTable>,
    outbox: Arc<Outbox>,
    context: TaskContext,
}

impl PartialAggregateSink {
    pub fn new(
        aggregate: HashAggregate,
        sender: Sender,
        outbox: &Arc<Outbox>,
        context: &TaskContext,
    ) -> PartialAggregateSink {
        PartialAggregateSink {
            aggregate: Arc::new(aggregate),
            sender,
            tables: Vec::new(),
            outbox: outbox.clone(),
            context: context.clone(),
        }
    }

    fn reducers(&self) -> usize {
        self.outbox.block_count() - 1
    }

    /// Its last column tells whether it is unpartitioned.
    fn push(&self, block: usize, partial: PartialAggregate) -> Result<()> {
        let mut columns = partial.into_columns();
        columns.push(Column::bools(BooleanBuffer::from(vec![
            block == self.reducers(),
        ])));
        self.outbox.push(block, encode(&columns))
    }

    fn send(&self, mut table: GroupTable, max_unpartitioned_bytes: u64) -> Result<()> {
        table.shrink();
        let Some((all, _reservation)) = table.export() else {
            return Ok(());
        };
        if self.reducers() == 0 || all.bytes() as u64 <= max_unpartitioned_bytes {
            return self.push(self.reducers(), all);
        }
        all.partition(SEED, self.reducers(), &self.context.collation)
            .try_for_each(|(reducer, partial)| self.push(reducer, partial))
    }
}

impl Sink for PartialAggregateSink {
    type Local = GroupTable;

    fn local_state(&self) -> GroupTable {
        GroupTable::new(&self.aggregate, &self.context)
    }

    fn sink(&self, table: &mut GroupTable, batch: Batch, position: u64) -> Result<()> {
        // Each task's positions lie after those of the tasks before it.
        let positions_per_task = (u64::MAX >> 1) / self.sender.tasks as u64;
        ensure!(
            position + batch.len() as u64 <= positions_per_task,
            Code::OVERFLOW,
            "a split has too many batches; cut its file into smaller ones"
        );
        let position = positions_per_task * self.sender.number as u64 + position;
        table.consume(&batch, position, |full| self.send(full, 0))
    }

    fn combine(&mut self, table: GroupTable) -> Result<()> {
        self.tables.push(table);
        Ok(())
    }

    fn finalize(mut self) -> Result<Stream> {
        // What several tables hold depends on timing, and a task that is run again must fill the same blocks.
        let is_repeatable = self.tables.len() == 1 && self.outbox.decoded_bytes() == 0;
        let max_bytes = if is_repeatable {
            self.sender.max_unpartitioned_bytes
        } else {
            0
        };
        std::mem::take(&mut self.tables)
            .into_par_iter()
            .try_for_each(|table| self.send(table, max_bytes))?;
        Ok(stream::empty())
    }
}

/// What a reducer, or else the caller, has to merge of a message.
fn own_groups(
    message: &Message,
    reducer: Option<Sender>,
    key_parts: usize,
    collation: &Collation,
) -> Result<Option<PartialAggregate>> {
    let mut columns = message.decode()?;
    let is_unpartitioned = matches!(columns.pop(), Some(Column::Bool(flag)) if flag.value(0));
    let all = PartialAggregate::from_columns(columns, key_parts);
    Ok(match reducer {
        Some(Sender { number, tasks, .. }) if is_unpartitioned => all
            .partition(SEED, tasks, collation)
            .find_map(|(reducer, own)| (reducer == number).then_some(own)),
        _ => Some(all),
    })
}

struct MergingThread {
    received: usize,
    appended: GroupTable,
    imported: GroupTable,
}

/// The finished groups of some tasks' partial aggregates. `reducer` is `None` in the caller.
pub fn merge_partial_aggregates(
    aggregate: Arc<HashAggregate>,
    blocks: ShuffleBlocks,
    reducer: Option<Sender>,
    context: TaskContext,
) -> Stream {
    deferred(move || {
        let mut sink = AggregateSink::new(&aggregate, &context);
        let mut threads = thread_states(|| MergingThread {
            received: 0,
            appended: sink.local_state(),
            imported: sink.local_state(),
        });
        let merge = |thread: &mut MergingThread, message: Message| {
            context.resources.check()?;
            let Some(partial) =
                own_groups(&message, reducer, aggregate.keys.len(), &context.collation)?
            else {
                return Ok(());
            };
            thread.received += 1;
            if thread.received <= MAX_APPENDED.get() {
                thread.appended.append(partial);
            } else {
                thread.imported.import(partial);
            }
            sink.spill_if_full(&mut thread.appended)?;
            sink.spill_if_full(&mut thread.imported)
        };
        for block in blocks {
            run_tasks(
                (0..).zip(block?.messages()),
                &mut threads,
                |thread, _, message| context.metrics.timed(|| merge(thread, message)),
            )?;
        }
        for thread in threads {
            sink.combine(thread.appended)?;
            sink.combine(thread.imported)?;
        }
        sink.finalize()
    })
}
