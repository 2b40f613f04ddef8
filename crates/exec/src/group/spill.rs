//! `$group` for more groups than fit in memory.
//!
//! A table that overflows is written out, in partitions by the hash of its keys. Each partition is later read into a
//! table of its own, which may overflow in turn and be split by another hash. A sort then restores the groups' order.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Column, Rows, cpu};
use aggrow_value::Result;
use foldhash::quality::FixedState;
use rayon::prelude::*;

use super::accumulator::Items;
use super::equals::hashes;
use super::table::Table;
use super::{Grouper, finish};
use crate::buckets::Buckets;
use crate::schedule::share;
use crate::sort::sorter::{Sorter, sorted};
use crate::spill::{Spill, Stored};
use crate::stream::Stream;
use crate::tuned;

const PARTITIONS: usize = tuned(64, 4);

/// A partition that takes less than this is not split again, whatever the limit.
const SMALL_BYTES: usize = tuned(1 << 20, 32 << 10);

pub struct Partitions {
    /// How many times these groups have been split before.
    level: u64,
    spill: Arc<Spill>,
    pieces: Mutex<Vec<(usize, Stored)>>,
}

pub fn numbers(numbers: &[u32]) -> Column {
    Column::Int(cpu::map(numbers, |number| number as i32).into())
}

pub fn numbers_of(column: &Column) -> Vec<u32> {
    if let Column::Int(numbers) = column { cpu::map(numbers.values(), |number| number as u32) } else { Vec::new() }
}

/// Cuts a table into `count` partitions by a hash of its keys. A piece is the parts of its groups' keys, and then for
/// each state a column of groups and one of items.
pub fn pieces(
    table: Table,
    seed: u64,
    count: usize,
    grouper: &Grouper<'_>,
    mut take: impl FnMut(usize, Vec<Column>) -> Result<()>,
) -> Result<()> {
    if table.len() == 0 {
        return Ok(());
    }
    let (groups, keys, states, _reservation) = table.export(grouper);
    let hashes = hashes(&keys, &FixedState::with_seed(seed), &grouper.operator.collation);
    let partition_of = |hash: u64| (((hash >> 32) * count as u64) >> 32) as usize;
    let rows = Buckets::new(count, || hashes.iter().map(|&hash| partition_of(hash)).zip(0..));
    // For each group, its partition and its number there.
    let mut places = vec![(0, 0); groups.len()];
    for partition in 0..count {
        (0..)
            .zip(rows.get(partition))
            .for_each(|(number, &row): (u32, &u32)| places[groups[row as usize] as usize] = (partition as u32, number));
    }
    let file = |items: &Items| {
        let places: Vec<(u32, u32)> = items.groups.iter().map(|&group| places[group as usize]).collect();
        let entries = || (0..).zip(&places).map(|(item, &(partition, number))| (partition as usize, [number, item]));
        Buckets::<[u32; 2]>::new(count, entries)
    };
    let filed: Vec<_> = states.iter().map(file).collect();
    for partition in (0..count).filter(|&partition| !rows.get(partition).is_empty()) {
        let own = Rows::from(rows.get(partition).to_vec());
        let mut piece: Vec<Column> = keys.iter().map(|part| part.take(&own)).collect();
        for (items, filed) in states.iter().zip(&filed) {
            let (groups, own): (Vec<u32>, Vec<u32>) =
                filed.get(partition).iter().map(|&[group, item]| (group, item)).unzip();
            piece.extend([numbers(&groups), items.values.take(&own.into())]);
        }
        take(partition, piece)?;
    }
    Ok(())
}

impl Partitions {
    pub fn new(level: u64, grouper: &Grouper<'_>) -> Partitions {
        Partitions { level, spill: Spill::new(&grouper.operator.resources), pieces: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    pub fn add(&self, table: Table, grouper: &Grouper<'_>) -> Result<()> {
        pieces(table, self.level, PARTITIONS, grouper, |partition, piece| {
            let stored = self.spill.write(&piece)?;
            self.pieces.lock().unwrap_or_else(PoisonError::into_inner).push((partition, stored));
            Ok(())
        })
    }

    fn into_pieces(self) -> impl Iterator<Item = Vec<Stored>> {
        let mut partitions = vec![Vec::new(); PARTITIONS];
        for (partition, piece) in self.pieces.into_inner().unwrap_or_else(PoisonError::into_inner) {
            partitions[partition].push(piece);
        }
        partitions.into_iter().filter(|pieces| !pieces.is_empty())
    }

    /// The result, of these groups and of those that the tables still hold.
    pub fn finish(self, tables: Vec<Table>, grouper: &Grouper<'_>) -> Result<Stream> {
        tables.into_par_iter().try_for_each(|table| self.add(table, grouper))?;
        let mut sorters: Vec<Sorter> =
            (0..rayon::current_num_threads()).map(|_| Sorter::new(grouper.operator)).collect();
        share((0..).zip(self.into_pieces()), &mut sorters, |sorter, _, pieces| reduce(pieces, 1, sorter, grouper))?;
        sorted(sorters, grouper.operator)
    }
}

/// Hands the finished groups of a partition to the sorter.
fn reduce(pieces: Vec<Stored>, level: u64, sorter: &mut Sorter, grouper: &Grouper<'_>) -> Result<()> {
    let (mut table, smaller, operator) = (Table::new(grouper), Partitions::new(level, grouper), grouper.operator);
    for piece in pieces {
        table.import(&piece.read()?, grouper);
        if table.len() == 1 {
            operator.resources.require(table.bytes(), "$group", "the values of one group")?;
        }
        if table.overflows() && table.len() > 1 && table.bytes() > SMALL_BYTES {
            smaller.add(std::mem::replace(&mut table, Table::new(grouper)), grouper)?;
        }
    }
    if !smaller.is_empty() {
        smaller.add(table, grouper)?;
        return smaller.into_pieces().try_for_each(|pieces| reduce(pieces, level + 1, sorter, grouper));
    }
    let groups = finish::groups(vec![table], grouper)?;
    let documents = groups.batch(0..groups.len).pack();
    sorter.push(0, &groups.order, &documents, operator)?;
    // The tables need the memory more.
    if operator.resources.allows(4 * rayon::current_num_threads(), sorter.bytes()) {
        Ok(())
    } else {
        sorter.spill(operator)
    }
}
