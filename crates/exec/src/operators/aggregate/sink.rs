//! The life of the hash aggregate: a table for each thread, and then their merge.

use std::sync::Arc;

use aggrow_column::Batch;
use aggrow_value::Result;

use super::finish::merge_tables;
use super::spec::HashAggregate;
use super::spill::SpilledPartitions;
use super::table::GroupTable;
use crate::runtime::context::TaskContext;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream, one_round};

pub struct AggregateSink {
    aggregate: Arc<HashAggregate>,
    /// None is empty.
    tables: Vec<GroupTable>,
    spilled: SpilledPartitions,
    context: TaskContext,
}

impl AggregateSink {
    pub fn new(aggregate: &Arc<HashAggregate>, context: &TaskContext) -> AggregateSink {
        AggregateSink {
            aggregate: aggregate.clone(),
            tables: Vec::new(),
            spilled: SpilledPartitions::new(aggregate, context),
            context: context.clone(),
        }
    }

    /// Spills a thread's table if it has outgrown the memory.
    pub fn spill_if_full(&self, table: &mut GroupTable) -> Result<()> {
        match table.take_if_full() {
            Some(full) => self.spilled.add(full),
            None => Ok(()),
        }
    }
}

impl Sink for AggregateSink {
    type Local = GroupTable;

    fn local_state(&self) -> GroupTable {
        GroupTable::new(&self.aggregate, &self.context)
    }

    fn sink(&self, table: &mut GroupTable, batch: Batch, position: u64) -> Result<()> {
        table.consume(&batch, position, |full| self.spilled.add(full))
    }

    fn combine(&mut self, table: GroupTable) -> Result<()> {
        if table.len() > 0 {
            self.tables.push(table);
        }
        Ok(())
    }

    fn finalize(self) -> Result<Stream> {
        if !self.spilled.is_empty() {
            return self.spilled.finish(self.tables);
        }
        if self.tables.is_empty() {
            return Ok(stream::empty());
        }
        let groups = merge_tables(self.tables, &self.aggregate, &self.context)?;
        Ok(one_round(self.context.emit_sized(
            groups.len,
            groups.bytes(),
            move |rows| groups.batch(rows),
        )))
    }
}
