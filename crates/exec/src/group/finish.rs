//! From the threads' tables to finished groups.

use std::ops::Range;

use aggrow_column::{Batch, Column, Objects, Rows, slices};
use aggrow_value::{Result, Variable};
use rayon::prelude::*;

use super::accumulator::Merge;
use super::equals::Equals;
use super::piece::positions;
use super::table::{Arrival, Table, keys_of_all};
use super::{Grouper, heaps};
use crate::runtime::resources::Reservation;
use crate::sort::arrange;
use crate::sort::best::Finished;
use crate::sort::keys::Keys;

/// Documents, in the order of their groups' first rows.
pub struct Groups {
    pub len: usize,
    /// What that order was found from, if the tables had leaders or the results carry it.
    pub order: Keys,
    marks_order: bool,
    blocks: Vec<Objects>,
    block_bits: u32,
    _reservation: Reservation,
}

impl Groups {
    pub fn batch(&self, rows: Range<usize>) -> Batch {
        let keys = self.order.0.iter().filter(|_| self.marks_order).enumerate();
        let metadata = keys
            .map(|(number, (key, _))| (Variable::order(number), key.slice(rows.clone())))
            .collect();
        Batch {
            documents: self.slice(rows),
            metadata,
        }
    }

    fn slice(&self, rows: Range<usize>) -> Column {
        let piece = |block: usize| {
            let (start, objects) = (block << self.block_bits, &self.blocks[block]);
            Column::from(objects.clone())
                .slice(rows.start.saturating_sub(start)..objects.len.min(rows.end - start))
        };
        Column::concat(
            &(rows.start >> self.block_bits..=(rows.end - 1) >> self.block_bits)
                .map(piece)
                .collect::<Vec<_>>(),
        )
    }
}

/// No table is empty.
pub fn groups(mut tables: Vec<Table>, grouper: &Grouper<'_>) -> Result<Groups> {
    let leaders: Option<Vec<Finished>> = (!arrive_in_order(&tables)).then(|| {
        tables
            .iter_mut()
            .map(|table| table.take_leaders(grouper))
            .collect()
    });
    let (mut merge, arrived) = unite(&mut tables, grouper);
    let (ids, order) = match leaders {
        Some(leaders) => follow_leaders(leaders, &mut merge),
        None => arrived.in_order(&merge, grouper),
    };
    let mut blocks: Vec<Objects> = ids
        .into_iter()
        .map(|ids| Objects::uniform(ids.len(), vec![("_id".into(), ids)]))
        .collect();
    let (mut threads, mut reservation) = (Vec::new(), grouper.context.resources.reserve());
    for table in tables {
        threads.push(table.accumulators.into_iter());
        reservation.join(table.reservation);
    }
    for accumulation in &grouper.stage.accumulations {
        grouper.context.resources.check()?;
        let mut states: Vec<_> = threads.iter_mut().filter_map(Iterator::next).collect();
        let results = states
            .remove(0)
            .merge(states, &merge)
            .map_err(|error| error.at(accumulation.span))?;
        blocks
            .iter_mut()
            .zip(results)
            .for_each(|(block, values)| block.fields.push((accumulation.name.clone(), values)));
    }
    reservation.set(reservation.bytes() / 2);
    let (marks_order, block_bits) = (grouper.marks_order, merge.block_bits);
    Ok(Groups {
        len: merge.groups,
        order,
        marks_order,
        blocks,
        block_bits,
        _reservation: reservation,
    })
}

/// Whether the arrivals, by their positions, have the groups in the order of their first rows.
fn arrive_in_order(tables: &[Table]) -> bool {
    let arrivals = tables.iter().flat_map(|table| &table.arrivals);
    let mut spans: Vec<_> = arrivals
        .filter_map(|arrival| Some((arrival.position, *arrival.positions.last()?)))
        .collect();
    spans.sort_unstable();
    !tables.iter().any(Table::has_leaders) && spans.is_sorted_by(|a, b| a.1 < b.0)
}

/// The arrivals of all tables, their keys, and the row among those at which each merged group first comes.
struct Arrived {
    arrivals: Vec<(usize, Arrival)>,
    keys: Vec<Column>,
    firsts: Rows,
}

impl Arrived {
    /// The `_id`s of each block, and the positions of the groups if the results will carry them.
    fn in_order(self, merge: &Merge<'_>, grouper: &Grouper<'_>) -> (Vec<Column>, Keys) {
        let ids = |(_, groups): (usize, Range<usize>)| {
            grouper.id(self
                .keys
                .iter()
                .map(|part| part.take(&self.firsts.slice(groups.clone())))
                .collect())
        };
        let all = || {
            slices::join(
                self.arrivals
                    .iter()
                    .map(|(_, arrival)| &arrival.positions[..]),
            )
        };
        let order = grouper
            .marks_order
            .then(|| Keys::single(&positions(self.firsts.pick(&all())), false));
        (merge.blocks().map(ids).collect(), order.unwrap_or_default())
    }
}

/// Numbers the groups of all threads in the order of their arrivals.
fn unite<'a>(tables: &mut [Table], grouper: &Grouper<'a>) -> (Merge<'a>, Arrived) {
    let own = |(thread, table): (usize, &mut Table)| {
        std::mem::take(&mut table.arrivals)
            .into_iter()
            .map(move |arrival| (thread, arrival))
    };
    let mut arrivals: Vec<(usize, Arrival)> = tables.iter_mut().enumerate().flat_map(own).collect();
    arrivals.sort_unstable_by_key(|(_, arrival)| arrival.position);
    let keys = keys_of_all(
        arrivals.iter().map(|(_, arrival)| arrival),
        grouper.stage.key.parts.len(),
    );
    let collation = &grouper.context.collation;
    let equals = if tables.len() == 1 && tables[0].appended == 0 {
        Equals::none(keys[0].len())
    } else {
        Equals::new(&keys, collation)
    };
    let (firsts, mut numbers) = (Rows::of(&equals.are_first()), vec![0; keys[0].len()]);
    (0..)
        .zip(firsts.iter())
        .for_each(|(number, &row)| numbers[row as usize] = number);
    let targets = |(thread, table): (usize, &Table)| {
        let (mut targets, mut start) = (vec![0; table.len()], 0);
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
    let merge = Merge::new(
        firsts.len(),
        tables.par_iter().enumerate().map(targets).collect(),
        collation,
    );
    (
        merge,
        Arrived {
            arrivals,
            keys,
            firsts,
        },
    )
}

/// Renumbers the merged groups in the order of their leaders. Gives the `_id`s of each block, and the leaders' keys.
fn follow_leaders(threads: Vec<Finished>, merge: &mut Merge<'_>) -> (Vec<Column>, Keys) {
    let (all, blocks) = heaps::winners(threads, merge, |_, _| {});
    let (leaders, keys) = (
        Rows::from(slices::join(blocks.iter().map(|(rows, _)| &rows[..]))),
        all.total_order(),
    );
    let order = arrange(
        &keys.map(|key| key.take(&leaders)),
        merge.groups,
        0..merge.groups,
        merge.collation,
    );
    let (leaders, mut places): (Rows, _) = (order.pick(&leaders), vec![0; merge.groups]);
    (0..)
        .zip(order.iter())
        .for_each(|(place, &group)| places[group as usize] = place);
    merge.targets.par_iter_mut().for_each(|own| {
        own.iter_mut()
            .for_each(|group| *group = places[*group as usize])
    });
    (
        merge
            .blocks()
            .map(|(_, groups)| all.outputs.take(&leaders.slice(groups)))
            .collect(),
        keys.map(|key| key.take(&leaders)),
    )
}
