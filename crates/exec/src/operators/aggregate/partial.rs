//! A table's groups as columns, to be spilled, or sent to another process.

use aggrow_column::{Column, Rows, cpu};
use aggrow_value::Collation;
use foldhash::quality::FixedState;

use super::state_rows::{StateRows, numbers_column, numbers_of};
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::hash_rows;

/// Its groups are numbered by the rows of their keys.
pub struct PartialAggregate {
    /// The parts of the keys.
    pub(super) keys: Vec<Column>,
    /// Those of the groups' first rows, and then those of each accumulator.
    pub(super) states: Vec<StateRows>,
}

/// Where a group goes when its aggregate is partitioned.
#[derive(Clone, Copy)]
struct Destination {
    partition: u32,
    group: u32,
}

/// A row of a state, with its group's number in its partition.
#[derive(Clone, Copy, Default)]
struct MovedRow {
    row: u32,
    group: u32,
}

impl PartialAggregate {
    pub(super) fn len(&self) -> usize {
        self.keys[0].len()
    }

    pub fn bytes(&self) -> usize {
        let states = self
            .states
            .iter()
            .map(|state| size_of_val(&state.groups[..]) + state.values.bytes());
        self.keys.iter().map(Column::bytes).chain(states).sum()
    }

    pub fn into_columns(self) -> Vec<Column> {
        let states = self
            .states
            .into_iter()
            .flat_map(|state| [numbers_column(state.groups), state.values]);
        self.keys.into_iter().chain(states).collect()
    }

    /// Undoes [`PartialAggregate::into_columns`], for keys of that many parts.
    pub fn from_columns(mut columns: Vec<Column>, key_parts: usize) -> PartialAggregate {
        let mut rest = columns.split_off(key_parts).into_iter();
        let states = std::iter::from_fn(|| {
            Some(StateRows {
                groups: numbers_of(rest.next()?),
                values: rest.next()?,
            })
        });
        PartialAggregate {
            keys: columns,
            states: states.collect(),
        }
    }

    /// Its groups in `count` partitions, by a hash of their keys. Gives those that are not empty, each with its number,
    /// and makes them one at a time.
    pub fn partition(
        self,
        seed: u64,
        count: usize,
        collation: &Collation,
    ) -> impl Iterator<Item = (usize, PartialAggregate)> + use<> {
        let hashes = hash_rows(&self.keys, &FixedState::with_seed(seed), collation);
        let partitions = cpu::map(&hashes, |hash| (((hash >> 32) * count as u64) >> 32) as u32);
        let key_rows = Buckets::scatter(count, || {
            partitions
                .iter()
                .map(|&partition| partition as usize)
                .zip(0..)
        });
        let mut sizes = vec![0; count];
        let mut destinations = Vec::with_capacity(partitions.len());
        for &partition in &partitions {
            let size = &mut sizes[partition as usize];
            destinations.push(Destination {
                partition,
                group: *size,
            });
            *size += 1;
        }
        let state_rows: Vec<_> = self
            .states
            .iter()
            .map(|state| scatter(state, &destinations, count))
            .collect();
        (0..count)
            .filter(move |&partition| sizes[partition] > 0)
            .map(move |partition| {
                let rows = Rows::from(key_rows.get(partition).to_vec());
                let states = self.states.iter().zip(&state_rows);
                let own = PartialAggregate {
                    keys: self.keys.iter().map(|part| part.take(&rows)).collect(),
                    states: states
                        .map(|(state, rows)| take(state, rows.get(partition)))
                        .collect(),
                };
                (partition, own)
            })
    }
}

fn scatter(state: &StateRows, destinations: &[Destination], count: usize) -> Buckets<MovedRow> {
    // They are gathered first, since the scatter reads them twice.
    let destinations: Vec<Destination> = state
        .groups
        .iter()
        .map(|&group| destinations[group as usize])
        .collect();
    Buckets::scatter(count, || {
        (0..)
            .zip(&destinations)
            .map(|(row, &Destination { partition, group })| {
                (partition as usize, MovedRow { row, group })
            })
    })
}

fn take(state: &StateRows, rows: &[MovedRow]) -> StateRows {
    StateRows {
        groups: rows.iter().map(|moved| moved.group).collect(),
        values: state
            .values
            .take(&rows.iter().map(|moved| moved.row).collect()),
    }
}
