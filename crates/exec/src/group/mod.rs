//! `$group`.
//!
//! Each thread numbers the keys that it meets and updates its own accumulators, one vector for all groups. At the end
//! the threads' keys are matched, and the accumulators are merged in parallel, a block of the result at a time.

mod accumulator;
mod collect;
mod equals;
mod exchange;
mod extremes;
mod finish;
mod heaps;
mod identity;
mod interner;
mod piece;
mod spill;
mod sum;
mod table;

use aggrow_column::{Batch, Column, Objects};
use aggrow_plan::Group;
use aggrow_value::{PathSet, Result};
pub use exchange::{merged, partial};
pub use interner::KeyTable;
use spill::Partitions;
use table::Table;

use crate::runtime::row_errors::first_error;
use crate::runtime::schedule::drain;
use crate::runtime::stream::{Stream, TaskContext, deferred, deferred_stream};

pub fn group(input: Stream, stage: Group, context: TaskContext) -> Stream {
    deferred_stream(move || {
        let grouper = &Grouper::new(stage, false, &context);
        let spilled = Partitions::new(0, grouper);
        let timed = |table: &mut Table, batch: Batch, position| {
            context.metrics.timed(|| {
                grouper.consume(table, &batch, position, |table| spilled.add(table, grouper))
            })
        };
        let tables = drain(input, &context.resources, || Table::new(grouper), timed)?;
        context.metrics.timed(|| grouper.finish(tables, spilled))
    })
}

/// What all threads of one `$group` share.
struct Grouper<'a> {
    stage: Group,
    paths: PathSet,
    /// Whether the results carry the keys of their order as metadata.
    marks_order: bool,
    context: &'a TaskContext,
}

impl<'a> Grouper<'a> {
    fn new(stage: Group, marks_order: bool, context: &'a TaskContext) -> Grouper<'a> {
        Grouper {
            paths: stage.paths(),
            stage,
            marks_order,
            context,
        }
    }

    fn consume(
        &self,
        table: &mut Table,
        batch: &Batch,
        position: u64,
        take: impl Fn(Table) -> Result<()>,
    ) -> Result<()> {
        let alone = |rows: &Batch| Table::new(self).consume(rows, position, self);
        table
            .consume(batch, position, self)
            .map_err(|error| first_error(batch, error, alone).1)?;
        self.relieve(table, take)
    }

    /// Hands over a table that has outgrown the memory, and starts a new one.
    fn relieve(&self, table: &mut Table, take: impl Fn(Table) -> Result<()>) -> Result<()> {
        if table.overflows() {
            take(std::mem::replace(table, Table::new(self)))
        } else {
            Ok(())
        }
    }

    /// The `_id` that the parts of a key make.
    fn id(&self, mut parts: Vec<Column>) -> Column {
        match &self.stage.key.names {
            Some(names) => {
                Objects::uniform(parts[0].len(), names.iter().cloned().zip(parts).collect()).into()
            }
            None => parts.remove(0),
        }
    }

    fn finish(&self, mut tables: Vec<Table>, spilled: Partitions) -> Result<Stream> {
        tables.retain(|table| table.len() > 0);
        if !spilled.is_empty() {
            return spilled.finish(tables, self);
        } else if tables.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let groups = finish::groups(tables, self)?;
        let morsels = self
            .context
            .emit(groups.len, move |rows| groups.batch(rows));
        Ok(deferred(|| Ok(morsels)))
    }
}
