//! `$group` in several processes. Tables travel as the pieces that they would be spilled as.
//!
//! A small table is not cut into buckets, since the caller will likely merge it. Whole tables need no sort to restore
//! the order of their groups.

use aggrow_column::{Batch, Column, Threshold};
use aggrow_plan::Group;
use aggrow_value::{Code, Result, ensure};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::Grouper;
use super::piece::Piece;
use super::spill::Partitions;
use super::table::Table;
use crate::exchange::{Outbox, Parts, Sender, frozen};
use crate::runtime::schedule::{drain, share};
use crate::runtime::stream::{Stream, TaskContext, deferred_stream};

/// No level of spilling has this seed, so the groups of one bucket still spread there.
const SEED: u64 = u64::MAX;

/// A thread leaves this many pieces as they are, to be merged once, as the tables of threads are. Later ones are merged
/// as they come, so that memory follows the groups and not the tasks.
const APPENDED_PIECES: Threshold = Threshold::new(8, 2);

/// Sends the states of a task's groups: in buckets, or else whole, as the last part.
pub fn partial(
    input: Stream,
    stage: Group,
    sender: Sender,
    outbox: &Outbox,
    context: &TaskContext,
) -> Result<()> {
    let (grouper, buckets) = (&Grouper::new(stage, false, context), outbox.parts() - 1);
    let push = |part: usize, piece: Piece| {
        let mut columns = piece.into_columns();
        columns.push(Column::bools(BooleanBuffer::from(vec![part == buckets])));
        outbox.push(part, frozen(&columns))
    };
    let send = |mut table: Table, whole_bytes: u64| {
        table.shrink(&context.collation);
        match table.export(grouper) {
            Some((piece, _reservation)) if buckets == 0 || piece.bytes() as u64 <= whole_bytes => {
                push(buckets, piece)
            }
            Some((piece, _reservation)) => piece.split(SEED, buckets, &context.collation, push),
            None => Ok(()),
        }
    };
    // Each task's positions lie after those of the tasks before it.
    let positions = (u64::MAX >> 1) / sender.tasks as u64;
    let consume = |table: &mut Table, batch: Batch, position| {
        let fits = position + batch.len() as u64 <= positions;
        ensure!(
            fits,
            Code::OVERFLOW,
            "a split has too many batches; cut its file into smaller ones"
        );
        grouper.consume(
            table,
            &batch,
            positions * sender.number as u64 + position,
            |table| send(table, 0),
        )
    };
    let tables = drain(input, &context.resources, || Table::new(grouper), consume)?;
    // What several tables hold depends on timing, and a task that is run again must fill the same parts.
    let whole_bytes = if tables.len() == 1 && outbox.thawed_bytes() == 0 {
        sender.whole_bytes
    } else {
        0
    };
    tables
        .into_par_iter()
        .try_for_each(|table| send(table, whole_bytes))
}

/// What a reducer or the caller has to merge of those columns.
fn share_of(
    mut columns: Vec<Column>,
    reducer: Option<Sender>,
    grouper: &Grouper<'_>,
) -> Result<Option<Piece>> {
    let is_whole = matches!(columns.pop(), Some(Column::Bool(flag)) if flag.value(0));
    let (piece, mut own) = (Piece::of(columns, grouper.stage.key.parts.len()), None);
    let Some(Sender { number, tasks, .. }) = reducer.filter(|_| is_whole) else {
        return Ok(Some(piece));
    };
    piece.split(SEED, tasks, &grouper.context.collation, |bucket, piece| {
        if bucket == number {
            own = Some(piece);
        }
        Ok(())
    })?;
    Ok(own)
}

/// If any task has sent its groups whole, there is a reducer for each bucket, and they all get those.
pub fn merged(
    mut states: Parts,
    stage: Group,
    reducer: Option<Sender>,
    context: TaskContext,
) -> Stream {
    deferred_stream(move || {
        let grouper = &Grouper::new(stage, reducer.is_some(), &context);
        let spilled = Partitions::new(0, grouper);
        let mut threads: Vec<(usize, [Table; 2])> = (0..rayon::current_num_threads())
            .map(|_| (0, [Table::new(grouper), Table::new(grouper)]))
            .collect();
        context.metrics.timed(|| {
            states.try_for_each(|part| {
                share(
                    (0..).zip(part?.pieces()),
                    &mut threads,
                    |(count, tables), _, thaw| {
                        context.resources.check()?;
                        let Some(piece) = share_of(thaw()?, reducer, grouper)? else {
                            return Ok(());
                        };
                        *count += 1;
                        match *count <= APPENDED_PIECES.get() {
                            true => tables[0].append(piece, grouper),
                            false => tables[1].import(piece, grouper),
                        }
                        tables.iter_mut().try_for_each(|table| {
                            grouper.relieve(table, |table| spilled.add(table, grouper))
                        })
                    },
                )
            })?;
            grouper.finish(
                threads.into_iter().flat_map(|(_, tables)| tables).collect(),
                spilled,
            )
        })
    })
}
