//! A table's groups as columns, to be spilled or sent.

use aggrow_column::{Column, Rows, cpu};
use aggrow_value::{Collation, Result};
use arrow::array::PrimitiveArray;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType};
use foldhash::quality::FixedState;

use super::equals::hashes;
use crate::buckets::Buckets;

/// A state as rows, any of which can be imported apart from those of other groups.
pub struct Items {
    pub groups: Vec<u32>,
    pub values: Column,
}

/// Its groups are numbered by the rows of their keys.
pub struct Piece {
    /// The parts of the keys.
    pub keys: Vec<Column>,
    /// Those of the leaders, and then of each accumulator.
    pub states: Vec<Items>,
}

pub fn numbers(numbers: Vec<u32>) -> Column {
    Column::Int(bytemuck::cast_vec::<_, i32>(numbers).into())
}

pub fn positions(positions: Vec<u64>) -> Column {
    Column::Long(bytemuck::cast_vec::<_, i64>(positions).into())
}

pub fn numbers_of(column: Column) -> Vec<u32> {
    if let Column::Int(numbers) = column {
        unsigned(numbers)
    } else {
        Vec::new()
    }
}

pub fn positions_of(column: Column) -> Vec<u64> {
    if let Column::Long(positions) = column {
        unsigned(positions)
    } else {
        Vec::new()
    }
}

/// They are copied only if the array is shared.
fn unsigned<T: ArrowPrimitiveType, U: ArrowNativeType>(array: PrimitiveArray<T>) -> Vec<U> {
    ScalarBuffer::from(array.into_parts().1.into_inner()).into()
}

impl Piece {
    pub fn len(&self) -> usize {
        self.keys[0].len()
    }

    pub fn bytes(&self) -> usize {
        let states = self
            .states
            .iter()
            .map(|items| size_of_val(&items.groups[..]) + items.values.bytes());
        self.keys.iter().map(Column::bytes).chain(states).sum()
    }

    pub fn into_columns(self) -> Vec<Column> {
        let states = self
            .states
            .into_iter()
            .flat_map(|items| [numbers(items.groups), items.values]);
        self.keys.into_iter().chain(states).collect()
    }

    /// Undoes [`Piece::into_columns`], for keys of that many parts.
    pub fn of(mut columns: Vec<Column>, parts: usize) -> Piece {
        let mut rest = columns.split_off(parts).into_iter();
        let states = std::iter::from_fn(|| {
            Some(Items {
                groups: numbers_of(rest.next()?),
                values: rest.next()?,
            })
        });
        Piece {
            keys: columns,
            states: states.collect(),
        }
    }

    /// Cuts it into `count` partitions by a hash of its keys, and gives those that have groups.
    pub fn split(
        self,
        seed: u64,
        count: usize,
        collation: &Collation,
        mut take: impl FnMut(usize, Piece) -> Result<()>,
    ) -> Result<()> {
        let hashes = hashes(&self.keys, &FixedState::with_seed(seed), collation);
        let partitions = cpu::map(&hashes, |hash| (((hash >> 32) * count as u64) >> 32) as u32);
        let rows = Buckets::new(count, || {
            partitions
                .iter()
                .map(|&partition| partition as usize)
                .zip(0..)
        });
        // For each group, its partition and its number there.
        let mut sizes = vec![0; count];
        let place = |&partition: &u32| {
            sizes[partition as usize] += 1;
            (partition, sizes[partition as usize] - 1)
        };
        let places: Vec<(u32, u32)> = partitions.iter().map(place).collect();
        let file = |items: &Items| {
            let places: Vec<_> = items
                .groups
                .iter()
                .map(|&group| places[group as usize])
                .collect();
            let entry = |(item, &(partition, number))| (partition as usize, [number, item]);
            Buckets::<[u32; 2]>::new(count, || (0..).zip(&places).map(entry))
        };
        let filed: Vec<_> = self.states.iter().map(file).collect();
        for partition in (0..count).filter(|&partition| !rows.get(partition).is_empty()) {
            let own = Rows::from(rows.get(partition).to_vec());
            let items = |(all, filed): (&Items, &Buckets<[u32; 2]>)| {
                let (groups, own): (_, Vec<u32>) = filed
                    .get(partition)
                    .iter()
                    .map(|&[group, item]| (group, item))
                    .unzip();
                Items {
                    groups,
                    values: all.values.take(&own.into()),
                }
            };
            let keys = self.keys.iter().map(|part| part.take(&own)).collect();
            take(
                partition,
                Piece {
                    keys,
                    states: self.states.iter().zip(&filed).map(items).collect(),
                },
            )?;
        }
        Ok(())
    }
}
