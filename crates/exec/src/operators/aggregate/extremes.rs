//! `$min` and `$max` of numbers and dates: one value for each group and type, in place of a heap.

use aggrow_column::{Column, Kind, Rows, masks};
use aggrow_value::sort_key::ordered_bits;

use super::accumulator::{AccumulatorInput, prefetching};
use crate::primitives::sort::SortKeys;
use crate::primitives::top_k::Candidates;

const NOWHERE: u64 = u64::MAX;

/// What an extreme takes, with what it will need as a candidate.
const EXTREME_BYTES: usize = 96;

/// Each vector has an entry for each group, from when that type first appears.
#[derive(Default)]
pub struct Extremes {
    ints: Vec<Extreme<i32>>,
    longs: Vec<Extreme<i64>>,
    doubles: Vec<Extreme<f64>>,
    dates: Vec<Extreme<i64>>,
}

#[derive(Clone, Copy)]
struct Extreme<T> {
    value: T,
    /// That of the first row with the value, or `NOWHERE` if the group has had none of its type.
    position: u64,
}

/// The rows of one type in a batch.
struct TypedRows<'a, P> {
    groups: &'a [u32],
    positions: P,
    group_count: usize,
}

impl Extremes {
    /// Whether a column has only numbers, dates, null and missing.
    pub fn can_take(values: &Column) -> bool {
        let is_known = |kind| {
            matches!(
                kind,
                Kind::Missing | Kind::Null | Kind::Int | Kind::Long | Kind::Double | Kind::Date
            )
        };
        Kind::ALL
            .into_iter()
            .filter(|&kind| values.part(kind).is_some())
            .all(is_known)
    }

    pub fn update(&mut self, values: &Column, input: &AccumulatorInput<'_>, is_max: bool) {
        let &AccumulatorInput {
            groups,
            group_count,
            position,
            ..
        } = input;
        let Column::Mixed(mixed) = values else {
            let positions = position..;
            self.add(
                values,
                TypedRows {
                    groups,
                    positions,
                    group_count,
                },
                is_max,
            );
            return;
        };
        for (kind, child) in mixed.children() {
            let rows = mixed.rows_of(kind);
            let groups = &rows.pick::<_, Vec<_>>(groups);
            let positions = rows.iter().map(|&row| position + u64::from(row));
            self.add(
                child,
                TypedRows {
                    groups,
                    positions,
                    group_count,
                },
                is_max,
            );
        }
    }

    fn add(
        &mut self,
        values: &Column,
        rows: TypedRows<'_, impl Iterator<Item = u64>>,
        is_max: bool,
    ) {
        let flip = if is_max { -1 } else { 0 };
        match values.expanded() {
            Column::Int(ints) => keep_least(&mut self.ints, ints.values(), rows, |int| {
                i64::from(int) ^ flip
            }),
            Column::Long(longs) => {
                keep_least(&mut self.longs, longs.values(), rows, |long| long ^ flip)
            }
            Column::Date(dates) => {
                keep_least(&mut self.dates, dates.values(), rows, |date| date ^ flip)
            }
            Column::Double(doubles) => {
                keep_least(&mut self.doubles, doubles.values(), rows, |double| {
                    ordered_bits(double) ^ flip as u64
                })
            }
            _ => {}
        }
    }

    pub fn bytes(&self) -> usize {
        EXTREME_BYTES * (self.ints.len() + self.longs.len() + self.doubles.len() + self.dates.len())
    }

    /// Which type wins is left to the merge of the heaps.
    pub fn candidates(&self, is_max: bool) -> Vec<Candidates> {
        let all = [
            candidates(&self.ints, is_max, |ints| Column::Int(ints.into())),
            candidates(&self.longs, is_max, |longs| Column::Long(longs.into())),
            candidates(&self.doubles, is_max, |doubles| {
                Column::Double(doubles.into())
            }),
            candidates(&self.dates, is_max, |dates| Column::Date(dates.into())),
        ];
        all.into_iter()
            .filter(|candidates| candidates.len() > 0)
            .collect()
    }
}

/// Keeps for each group the value with the least key.
#[inline]
fn keep_least<T: Copy + Default, K: Ord>(
    extremes: &mut Vec<Extreme<T>>,
    values: &[T],
    rows: TypedRows<'_, impl Iterator<Item = u64>>,
    key: impl Fn(T) -> K,
) {
    let none = Extreme {
        value: T::default(),
        position: NOWHERE,
    };
    extremes.resize(rows.group_count, none);
    let extremes = &mut extremes[..];
    let groups = prefetching(rows.groups, extremes);
    for ((&value, position), group) in values.iter().zip(rows.positions).zip(groups) {
        let own = &mut extremes[group];
        let is_better = (key(value) < key(own.value)) | (own.position == NOWHERE);
        own.value = std::hint::select_unpredictable(is_better, value, own.value);
        own.position = std::hint::select_unpredictable(is_better, position, own.position);
    }
}

fn candidates<T: Copy>(
    extremes: &[Extreme<T>],
    is_max: bool,
    column: impl Fn(Vec<T>) -> Column,
) -> Candidates {
    let groups = Rows::of(&masks::of(extremes, |extreme| extreme.position != NOWHERE));
    let found = groups.iter().map(|&group| extremes[group as usize]);
    let (values, positions) = found
        .map(|extreme| (extreme.value, extreme.position))
        .unzip();
    Candidates {
        keys: SortKeys::single(&column(values), is_max),
        positions,
        groups: groups.to_vec(),
        outputs: Column::missing(groups.len()),
    }
}
