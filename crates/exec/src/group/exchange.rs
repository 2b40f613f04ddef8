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
use crate::tuned;

/// No level of spilling has this seed, so the groups of one bucket still spread there.
const SEED: u64 = u64::MAX;

/// A thread leaves this many pieces as they are, to be merged once, as the tables of threads are. Later ones are merged
/// as they come, so that memory follows the groups and not the tasks.
const APPENDED_PIECES: usize = tuned(8, 2);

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
        let mut threads: Vec<(usize, [Table; 2])> =
            (0..rayon::current_num_threads()).map(|_| (0, [Table::new(grouper), Table::new(grouper)])).collect();
        operator.metrics.timed(|| {
            states.try_for_each(|part| {
                share((0..).zip(part?.pieces()), &mut threads, |(count, tables), _, thaw| {
                    let piece = operator.resources.check().and_then(|()| thaw())?;
                    *count += 1;
                    match *count <= APPENDED_PIECES {
                        true => tables[0].append(&piece, grouper),
                        false => tables[1].import(&piece, grouper),
                    }
                    tables.iter_mut().try_for_each(|table| grouper.relieve(table, |table| spilled.add(table, grouper)))
                })
            })?;
            grouper.finish(threads.into_iter().flat_map(|(_, tables)| tables).collect(), spilled)
        })
    })
}
