//! `$group`.
//!
//! Each thread numbers the keys that it meets and updates its own accumulators, one vector for all groups. At the end
//! the groups are partitioned by the hash of their keys, and the partitions are merged in parallel.

mod accumulator;
mod collect;
mod heaps;
mod identity;
mod interner;
mod sum;

use std::hash::BuildHasher;

pub use accumulator::Buckets;
use accumulator::{Accumulator, Input, Share};
use aggrow_column::{Batch, Column, Morsels, Objects, Rows};
use aggrow_plan::Group;
use aggrow_value::{Collation, PathSet, Result};
use foldhash::quality::FixedState;
pub use interner::KeyTable;
use rayon::prelude::*;

use crate::eval::Scope;
use crate::row_errors::first_error;
use crate::schedule::drain;
use crate::stream::{Operator, Stream, deferred};
use crate::tuned;

/// The groups to aim at in a partition: few enough that its table stays in a core's own cache.
const PARTITION_GROUPS: usize = tuned(1 << 14, 16);
const MAX_PARTITIONS: usize = 1024;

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
    /// For each part of the key, its first value in each group, in chunks.
    keys: Vec<Vec<Column>>,
    first_positions: Vec<u64>,
    accumulators: Vec<Box<dyn Accumulator>>,
}

/// One thread's groups at the end of the input.
struct Sealed {
    keys: Vec<Column>,
    first_positions: Vec<u64>,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The groups in each partition.
    partitions: Vec<Rows>,
}

impl Grouper<'_> {
    fn table(&self) -> Table {
        let parts = self.stage.key.parts.len();
        let accumulators = self.stage.accumulations.iter().map(accumulator::new).collect();
        Table { ids: KeyTable::new(parts), keys: vec![Vec::new(); parts], first_positions: Vec::new(), accumulators }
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
        table.first_positions.extend(first_rows.iter().map(|&row| position + u64::from(row)));
        let first_rows = Rows::from(first_rows);
        let new_keys: Vec<Column> = parts.iter().map(|part| part.take(&first_rows).compacted()).collect();
        if !first_rows.is_empty() {
            table.keys.iter_mut().zip(&new_keys).for_each(|(chunks, new)| chunks.push(new.clone()));
        }
        let (new_ids, group_count) = (&self.id(new_keys), table.ids.len());
        for (accumulation, state) in self.stage.accumulations.iter().zip(&mut table.accumulators) {
            let (batch, scope, groups) = (&batch, &scope, &groups[..]);
            let input = Input { accumulation, batch, scope, groups, group_count, new_ids, position };
            state.update(&input).map_err(|error| error.at(accumulation.span))?;
        }
        Ok(())
    }

    fn seal(&self, table: Table, partition_count: usize) -> Sealed {
        let Table { keys, first_positions, mut accumulators, .. } = table;
        accumulators.iter_mut().for_each(|state| state.seal());
        let keys: Vec<Column> = keys.iter().map(|chunks| Column::concat(chunks)).collect();
        let mut hashes = vec![0u64; first_positions.len()];
        for part in keys.iter().filter(|_| partition_count > 1) {
            let of_part = identity::map(part, self.collation, |identity| FixedState::default().hash_one(identity));
            hashes.iter_mut().zip(of_part).for_each(|(hash, next)| *hash = hash.wrapping_mul(31).wrapping_add(next));
        }
        let mut partitions = vec![Vec::with_capacity(hashes.len() / partition_count * 9 / 8); partition_count];
        (0..).zip(hashes).for_each(|(group, hash)| partitions[hash as usize & (partition_count - 1)].push(group));
        Sealed { keys, first_positions, accumulators, partitions: partitions.into_iter().map(Rows::from).collect() }
    }

    /// The finished documents of one partition, and the position of each one's first input.
    fn merge(&self, tables: &[Sealed], partition: usize) -> Result<(Column, Vec<u64>)> {
        let mut ids = KeyTable::sparse(self.stage.key.parts.len());
        // For each merged group, the position, table and group there of its first document.
        let mut firsts: Vec<(u64, u32, u32)> = Vec::new();
        let mut targets = Vec::new();
        for (number, table) in (0..).zip(tables) {
            let from = &table.partitions[partition];
            let to = match tables.len() {
                1 => (0..from.len() as u32).collect(),
                _ => ids.intern(&table.keys.iter().map(|part| part.take(from)).collect::<Vec<_>>(), self.collation).0,
            };
            firsts.resize(ids.len().max(to.len()), (u64::MAX, 0, 0));
            for (&from, &to) in from.iter().zip(&to) {
                firsts[to as usize] = firsts[to as usize].min((table.first_positions[from as usize], number, from));
            }
            targets.push(to);
        }
        let key_part = |part: usize| {
            let columns: Vec<&Column> = tables.iter().map(|table| &table.keys[part]).collect();
            Column::gather(&columns, firsts.iter().map(|&(_, table, group)| (table, group)))
        };
        let mut fields = vec![("_id".into(), self.id((0..self.stage.key.parts.len()).map(key_part).collect()))];
        for (index, accumulation) in self.stage.accumulations.iter().enumerate() {
            let share = |(table, to)| -> Share<'_, dyn Accumulator> {
                let (table, to): (&Sealed, &Vec<u32>) = (table, to);
                Share { state: &*table.accumulators[index], from: &table.partitions[partition], to }
            };
            let shares: Vec<_> = tables.iter().zip(&targets).map(share).collect();
            let results = shares[0].state.merge(&shares, firsts.len(), self.collation);
            fields.push((accumulation.name.clone(), results.map_err(|error| error.at(accumulation.span))?));
        }
        Ok((Objects::uniform(firsts.len(), fields).into(), firsts.into_iter().map(|(position, ..)| position).collect()))
    }

    fn finish(&self, mut tables: Vec<Table>, operator: &Operator) -> Result<Morsels> {
        tables.retain(|table| table.ids.len() > 0);
        let Some(most) = tables.iter().map(|table| table.ids.len()).max() else {
            return Ok(Box::new(std::iter::empty()));
        };
        // Even a few groups are shared between the threads, since each may hold much.
        let shared = most.min(2 * tables.len() - 1);
        let count = (most / PARTITION_GROUPS).max(shared).next_power_of_two().min(MAX_PARTITIONS);
        let tables: Vec<Sealed> = tables.into_par_iter().map(|table| self.seal(table, count)).collect();
        let merged: Vec<_> = (0..count).into_par_iter().map(|partition| self.merge(&tables, partition)).collect();
        let (documents, positions): (Vec<Column>, Vec<Vec<u64>>) = merged.into_iter().collect::<Result<_>>()?;
        let mut places: Vec<(u64, u32, u32)> = Vec::with_capacity(positions.iter().map(Vec::len).sum());
        for (partition, positions) in (0..).zip(positions) {
            places.extend((0..).zip(positions).map(|(row, position)| (position, partition, row)));
        }
        if self.stage.ordered {
            places.par_sort_unstable_by_key(|&(position, ..)| position);
        }
        Ok(operator.emit(places.len(), move |rows| {
            let places = places[rows].iter().map(|&(_, partition, row)| (partition, row));
            Batch::new(Column::gather(&documents.iter().collect::<Vec<_>>(), places))
        }))
    }
}
