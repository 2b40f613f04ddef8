//! `$group` in several processes. Tables travel as the pieces that they would be spilled as.

use std::ops::Range;

use aggrow_plan::Group;
use aggrow_value::{Code, Result, ensure};
use rayon::prelude::*;

use super::Grouper;
use super::spill::{Partitions, pieces};
use super::table::Table;
use crate::exchange::{Outbox, Parts, frozen};
use crate::schedule::{drain, share};
use crate::stream::{Operator, Stream, deferred_stream};

/// No level of spilling has this seed, so the groups of one bucket still spread there.
const SEED: u64 = u64::MAX;

/// Sends the states of a task's groups. `positions` lie after those of the tasks before it.
pub fn partial(input: Stream, stage: Group, positions: Range<u64>, outbox: &Outbox, operator: &Operator) -> Result<()> {
    let grouper = &Grouper::new(stage, false, operator);
    let send = |mut table: Table| {
        table.shrink(&operator.collation);
        pieces(table, SEED, outbox.parts(), grouper, |bucket, piece| outbox.push(bucket, frozen(&piece)))
    };
    let tables = drain(
        input,
        &operator.resources,
        || Table::new(grouper),
        |table, batch, position| {
            let fits = position + batch.len() as u64 <= positions.end - positions.start;
            ensure!(fits, Code::OVERFLOW, "a split has too many batches; cut its file into smaller ones");
            grouper.consume(table, &batch, positions.start + position, send)
        },
    )?;
    tables.into_par_iter().try_for_each(send)
}

pub fn merged(mut states: Parts, stage: Group, marks_order: bool, operator: Operator) -> Stream {
    deferred_stream(move || {
        let grouper = &Grouper::new(stage, marks_order, &operator);
        let spilled = Partitions::new(0, grouper);
        let mut tables: Vec<Table> = (0..rayon::current_num_threads()).map(|_| Table::new(grouper)).collect();
        operator.metrics.timed(|| {
            states.try_for_each(|part| {
                share((0..).zip(part?.pieces()), &mut tables, |table, _, thaw| {
                    table.import(&operator.resources.check().and_then(|()| thaw())?, grouper);
                    grouper.relieve(table, |table| spilled.add(table, grouper))
                })
            })?;
            grouper.finish(tables, spilled)
        })
    })
}
