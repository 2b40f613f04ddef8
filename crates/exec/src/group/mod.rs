//! `$group`.
//!
//! Each thread numbers the keys that it meets and updates its own accumulators, one vector for all groups. At the end
//! the threads' keys are matched, and the accumulators are merged in parallel, a block of the result at a time.

mod accumulator;
mod collect;
mod equals;
mod extremes;
mod heaps;
mod identity;
mod interner;
mod sum;

use accumulator::{Accumulator, Input, Merge};
use aggrow_column::{Batch, Column, Morsels, Objects, Rows, pieces};
use aggrow_plan::Group;
use aggrow_value::{Collation, PathSet, Result};
use equals::Equals;
pub use interner::KeyTable;
use rayon::prelude::*;

use crate::eval::Scope;
use crate::row_errors::first_error;
use crate::schedule::drain;
use crate::sort::best::{Best, Finished, Offer};
use crate::sort::keys::Keys;
use crate::sort::{arrange, keys_of};
use crate::stream::{Operator, Stream, deferred};

pub fn group(input: Stream, stage: Group, operator: Operator) -> Stream {
    deferred(move || {
        let grouper = Grouper { paths: stage.paths(), stage, collation: &operator.collation };
        let tables = drain(
            input,
            || grouper.table(),
            |table, batch, position| {
                let alone = |rows: &Batch| grouper.consume(&mut grouper.table(), rows, position);
                let outcome = operator.metrics.timed(|| grouper.consume(table, &batch, position));
                outcome.map_err(|error| first_error(&batch, error, alone).1)
            },
        )?;
        operator.metrics.timed(|| grouper.finish(tables, &operator))
    })
}

struct Grouper<'a> {
    stage: Group,
    paths: PathSet,
    collation: &'a Collation,
}

/// One thread's groups.
struct Table {
    ids: KeyTable,
    arrivals: Vec<Arrival>,
    /// If the stage has an order: the first row of each group in it, with its `_id`.
    leaders: Best,
    accumulators: Vec<Box<dyn Accumulator>>,
}

/// The groups that one batch has added to a table, in the order of their first rows.
struct Arrival {
    position: u64,
    groups: Vec<u32>,
    /// The parts of their keys.
    keys: Vec<Column>,
}

impl Grouper<'_> {
    fn table(&self) -> Table {
        let parts = self.stage.key.parts.len();
        let accumulators = self.stage.accumulations.iter().map(accumulator::new).collect();
        Table { ids: KeyTable::new(parts), arrivals: Vec::new(), leaders: Best::default(), accumulators }
    }

    /// The `_id` that the parts of a key make.
    fn id(&self, mut parts: Vec<Column>) -> Column {
        match &self.stage.key.names {
            Some(names) => Objects::uniform(parts[0].len(), names.iter().cloned().zip(parts).collect()).into(),
            None => parts.remove(0),
        }
    }

    fn consume(&self, table: &mut Table, batch: &Batch, position: u64) -> Result<()> {
        let batch = batch.with_documents(batch.documents.cut(&self.paths));
        let scope = Scope::new(&batch, self.collation);
        let mut parts = scope.evaluate_all(&self.stage.key.parts)?;
        if let [only] = &mut parts[..] {
            *only = only.missing_as_null();
        }
        let (groups, first_rows) = table.ids.intern(&parts, self.collation);
        let keys_at = |rows: Vec<u32>| {
            let rows = Rows::from(rows);
            parts.iter().map(|part| part.take(&rows).compacted()).collect::<Vec<Column>>()
        };
        let new_keys = keys_at(first_rows.clone());
        if !first_rows.is_empty() {
            let (is_sorted, mut rows) = (first_rows.is_sorted(), first_rows);
            rows.sort_unstable();
            let groups = rows.iter().map(|&row| groups[row as usize]).collect();
            table.arrivals.push(Arrival {
                position,
                groups,
                keys: if is_sorted { new_keys.clone() } else { keys_at(rows) },
            });
        }
        let (new_ids, group_count) = (&self.id(new_keys), table.ids.len());
        let order =
            &self.stage.order.as_ref().map_or(Ok(Keys::default()), |sort| keys_of(sort, &batch, self.collation))?;
        if self.stage.order.is_some() {
            let (leaders, collation) = (&mut table.leaders, self.collation);
            leaders.add_groups(group_count - leaders.groups(), 1);
            let offer = Offer { keys: order, heads: &[], groups: &groups, position, is_reversed: false, collation };
            let offer = Offer { heads: &leaders.heads(&offer), ..offer };
            let rows = leaders.contenders(&offer, u64::MAX);
            leaders.add(&offer, &rows, &self.id(parts).take(&rows));
        }
        for (accumulation, state) in self.stage.accumulations.iter().zip(&mut table.accumulators) {
            let (batch, scope, groups) = (&batch, &scope, &groups[..]);
            let input = Input { accumulation, batch, scope, groups, group_count, new_ids, order, position };
            state.update(&input).map_err(|error| error.at(accumulation.span))?;
        }
        Ok(())
    }

    /// Numbers the groups of all threads in the order of their first rows, and gives their `_id`s by that number.
    fn unite(&self, tables: &mut [Table]) -> (Merge<'_>, Vec<Column>) {
        let own = |(thread, table): (usize, &mut Table)| {
            std::mem::take(&mut table.arrivals).into_iter().map(move |arrival| (thread, arrival))
        };
        let mut arrivals: Vec<(usize, Arrival)> = tables.iter_mut().enumerate().flat_map(own).collect();
        arrivals.sort_unstable_by_key(|(_, arrival)| arrival.position);
        let part = |part: usize| {
            Column::concat(&arrivals.iter().map(|(_, arrival)| arrival.keys[part].clone()).collect::<Vec<_>>())
        };
        let keys: Vec<Column> = (0..self.stage.key.parts.len()).map(part).collect();
        let equals = if tables.len() == 1 { Equals::none(keys[0].len()) } else { Equals::new(&keys, self.collation) };
        let (firsts, mut numbers) = (Rows::of(&equals.are_first()), vec![0; keys[0].len()]);
        (0..).zip(firsts.iter()).for_each(|(number, &row)| numbers[row as usize] = number);
        let targets = |(thread, table): (usize, &Table)| {
            let (mut targets, mut start) = (vec![0; table.ids.len()], 0);
            for (owner, Arrival { groups, .. }) in &arrivals {
                if *owner == thread {
                    (start..)
                        .zip(groups)
                        .for_each(|(row, &group)| targets[group as usize] = numbers[equals.first(row)]);
                }
                start += groups.len();
            }
            targets
        };
        let merge = Merge::new(firsts.len(), tables.par_iter().enumerate().map(targets).collect(), self.collation);
        let ids = merge
            .blocks()
            .map(|(_, groups)| self.id(keys.iter().map(|part| part.take(&firsts.slice(groups.clone()))).collect()));
        let ids = ids.collect();
        (merge, ids)
    }

    fn finish(&self, mut tables: Vec<Table>, operator: &Operator) -> Result<Morsels> {
        tables.retain(|table| table.ids.len() > 0);
        if tables.is_empty() {
            return Ok(Box::new(std::iter::empty()));
        }
        let (mut merge, mut ids) = self.unite(&mut tables);
        if self.stage.order.is_some() {
            ids = follow_leaders(
                tables.iter_mut().map(|table| std::mem::take(&mut table.leaders).finish()).collect(),
                &mut merge,
            );
        }
        let mut blocks: Vec<Objects> =
            ids.into_iter().map(|ids| Objects::uniform(ids.len(), vec![("_id".into(), ids)])).collect();
        let mut threads: Vec<_> = tables.into_iter().map(|table| table.accumulators.into_iter()).collect();
        for accumulation in &self.stage.accumulations {
            let mut states: Vec<_> = threads.iter_mut().filter_map(Iterator::next).collect();
            let results = states.remove(0).merge(states, &merge).map_err(|error| error.at(accumulation.span))?;
            blocks
                .iter_mut()
                .zip(results)
                .for_each(|(block, values)| block.fields.push((accumulation.name.clone(), values)));
        }
        let bits = merge.block_bits;
        Ok(operator.emit(merge.groups, move |rows| {
            let piece = |block: usize| {
                let (start, objects) = (block << bits, &blocks[block]);
                Column::from(objects.clone()).slice(rows.start.saturating_sub(start)..objects.len.min(rows.end - start))
            };
            Batch::new(Column::concat(&(rows.start >> bits..=(rows.end - 1) >> bits).map(piece).collect::<Vec<_>>()))
        }))
    }
}

/// Renumbers the merged groups in the order of their leaders, and gives the `_id`s of those.
fn follow_leaders(threads: Vec<Finished>, merge: &mut Merge<'_>) -> Vec<Column> {
    let (all, blocks) = heaps::winners(threads, merge, |_, _| {});
    let leaders = Rows::from(pieces::join(blocks.iter().map(|(rows, _)| &rows[..])));
    let order =
        arrange(&all.total_order().map(|key| key.take(&leaders)), merge.groups, 0..merge.groups, merge.collation);
    let mut places = vec![0; merge.groups];
    (0..).zip(order.iter()).for_each(|(place, &group)| places[group as usize] = place);
    merge.targets.par_iter_mut().for_each(|own| own.iter_mut().for_each(|group| *group = places[*group as usize]));
    merge.blocks().map(|(_, groups)| all.outputs.take(&order.slice(groups).pick(&leaders))).collect()
}
