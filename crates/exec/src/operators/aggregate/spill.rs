//! `$group` for more groups than fit in memory.
//!
//! A table that overflows is written out, in partitions by the hash of its keys. Each partition is later read into a
//! table of its own, which may overflow in turn and be partitioned by another hash. A sort then restores the groups' order.
//!
//! One group cannot be partitioned. Those that are too large for a thread's share of the memory are finished last, one
//! at a time.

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

/// What one thread has made of its partitions.
struct Finisher {
    /// The groups that are finished.
    sorter: ExternalSorter,
    /// The partitions that need the memory to themselves; `None` if this thread has it now.
    postponed: Option<Vec<Partition>>,
}

struct Partition {
    /// The level at which it was written.
    level: u64,
    /// Its partial aggregates.
    blocks: Vec<SpilledBlock>,
}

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

    fn take_partitions(&self) -> impl Iterator<Item = Partition> + use<> {
        let level = self.level;
        let partitions = std::mem::take(&mut *self.blocks()).into_iter();
        partitions
            .filter(|blocks| !blocks.is_empty())
            .map(move |blocks| Partition { level, blocks })
    }

    /// The result, of these groups and of those that the tables still hold.
    pub fn finish(self, tables: Vec<GroupTable>) -> Result<Stream> {
        tables
            .into_par_iter()
            .try_for_each(|table| self.add(table))?;
        let mut threads = thread_states(|| Finisher {
            sorter: ExternalSorter::new(&self.context),
            postponed: Some(Vec::new()),
        });
        let finish = |thread: &mut Finisher, partition| {
            self.context
                .metrics
                .timed(|| self.finish_partition(partition, thread))
        };
        let partitions = (0..).zip(self.take_partitions());
        run_tasks(partitions, &mut threads, |thread, _, partition| {
            finish(thread, partition)
        })?;
        for thread in &mut threads {
            for partition in thread.postponed.take().into_iter().flatten() {
                finish(thread, partition)?;
            }
        }
        let sorters = threads.into_iter().map(|thread| thread.sorter);
        sorted_stream(sorters.collect(), &self.context)
    }

    /// Hands the finished groups of one partition to the thread's sorter, or postpones them.
    fn finish_partition(&self, partition: Partition, thread: &mut Finisher) -> Result<()> {
        let memory = self.context.memory();
        let threads = rayon::current_num_threads();
        let mut table = GroupTable::new(&self.aggregate, &self.context);
        let smaller = SpilledPartitions {
            level: partition.level + 1,
            ..SpilledPartitions::new(&self.aggregate, &self.context)
        };
        for block in &partition.blocks {
            // A table needs about twice what its columns take.
            let next_bytes = table.bytes() + 2 * block.bytes;
            if let Some(postponed) = &mut thread.postponed
                && table.len() <= 1
                && next_bytes > SMALL_BYTES.get()
                && !memory.allows(threads, next_bytes)
            {
                postponed.push(partition);
                return Ok(());
            }
            table.import(PartialAggregate::from_columns(
                block.read()?,
                self.aggregate.keys.len(),
            ));
            if table.len() == 1 {
                table.require_memory()?;
            }
            if table.is_full() && table.len() > 1 && table.bytes() > SMALL_BYTES.get() {
                smaller.add(table.take())?;
            }
        }
        if !smaller.is_empty() {
            smaller.add(table)?;
            return smaller
                .take_partitions()
                .try_for_each(|partition| self.finish_partition(partition, thread));
        }
        let groups = merge_tables(vec![table], &self.aggregate, &self.context)?;
        let sorter = &mut thread.sorter;
        sorter.push(0, &groups.order, &groups.batch(0..groups.len).pack())?;
        // The tables need the memory more.
        if !memory.allows(4 * threads, sorter.bytes()) {
            sorter.spill()?;
        }
        Ok(())
    }
}
