//! `$group` for more groups than fit in memory.
//!
//! A table that overflows is written out, in partitions by the hash of its keys. Each partition is later read into a
//! table of its own, which may overflow in turn and be partitioned by another hash. A sort then restores the groups' order.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aggrow_column::Threshold;
use aggrow_value::Result;
use rayon::prelude::*;

use super::finish::merge_tables;
use super::partial::PartialAggregate;
use super::spec::HashAggregate;
use super::table::GroupTable;
use crate::primitives::sort::{ExternalSorter, sorted_stream};
use crate::runtime::context::TaskContext;
use crate::runtime::scheduler::{run_tasks, thread_states};
use crate::runtime::stream::Stream;
use crate::spill::{SpillFiles, SpilledBlock};

const PARTITIONS: Threshold = Threshold::new(64, 4);

/// A partition that takes less than this is not partitioned again, whatever the limit.
const SMALL_BYTES: Threshold = Threshold::new(1 << 20, 32 << 10);

pub struct SpilledPartitions {
    aggregate: Arc<HashAggregate>,
    /// How many times these groups have been partitioned before. It seeds the hash.
    level: u64,
    files: Arc<SpillFiles>,
    /// The partial aggregates of each partition.
    blocks: Mutex<Vec<Vec<SpilledBlock>>>,
    context: TaskContext,
}

impl SpilledPartitions {
    pub fn new(aggregate: &Arc<HashAggregate>, context: &TaskContext) -> SpilledPartitions {
        SpilledPartitions {
            aggregate: aggregate.clone(),
            level: 0,
            files: SpillFiles::new(context),
            blocks: Mutex::new(vec![Vec::new(); PARTITIONS.get()]),
            context: context.clone(),
        }
    }

    fn blocks(&self) -> MutexGuard<'_, Vec<Vec<SpilledBlock>>> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_empty(&self) -> bool {
        self.blocks().iter().all(Vec::is_empty)
    }

    pub fn add(&self, table: GroupTable) -> Result<()> {
        let Some((all, _reservation)) = table.export() else {
            return Ok(());
        };
        for (partition, partial) in
            all.partition(self.level, PARTITIONS.get(), &self.context.collation)
        {
            let block = self.files.write(&partial.into_columns())?;
            self.blocks()[partition].push(block);
        }
        Ok(())
    }

    fn take_partitions(&self) -> impl Iterator<Item = Vec<SpilledBlock>> + use<> {
        let partitions = std::mem::take(&mut *self.blocks());
        partitions.into_iter().filter(|blocks| !blocks.is_empty())
    }

    /// The result, of these groups and of those that the tables still hold.
    pub fn finish(self, tables: Vec<GroupTable>) -> Result<Stream> {
        tables
            .into_par_iter()
            .try_for_each(|table| self.add(table))?;
        let mut sorters = thread_states(|| ExternalSorter::new(&self.context));
        run_tasks(
            (0..).zip(self.take_partitions()),
            &mut sorters,
            |sorter, _, blocks| {
                self.context
                    .metrics
                    .timed(|| self.finish_partition(blocks, sorter))
            },
        )?;
        sorted_stream(sorters, &self.context)
    }

    /// Hands the finished groups of one partition to the sorter.
    fn finish_partition(
        &self,
        blocks: Vec<SpilledBlock>,
        sorter: &mut ExternalSorter,
    ) -> Result<()> {
        let memory = self.context.memory();
        let mut table = GroupTable::new(&self.aggregate, &self.context);
        let smaller = SpilledPartitions {
            level: self.level + 1,
            ..SpilledPartitions::new(&self.aggregate, &self.context)
        };
        for block in blocks {
            table.import(PartialAggregate::from_columns(
                block.read()?,
                self.aggregate.keys.len(),
            ));
            if table.len() == 1 {
                memory.require(table.bytes(), "$group", "the values of one group")?;
            }
            if table.is_full() && table.len() > 1 && table.bytes() > SMALL_BYTES.get() {
                smaller.add(table.take())?;
            }
        }
        if !smaller.is_empty() {
            smaller.add(table)?;
            return smaller
                .take_partitions()
                .try_for_each(|blocks| smaller.finish_partition(blocks, sorter));
        }
        let groups = merge_tables(vec![table], &self.aggregate, &self.context)?;
        sorter.push(0, &groups.order, &groups.batch(0..groups.len).pack())?;
        // The tables need the memory more.
        if !memory.allows(4 * rayon::current_num_threads(), sorter.bytes()) {
            sorter.spill()?;
        }
        Ok(())
    }
}
