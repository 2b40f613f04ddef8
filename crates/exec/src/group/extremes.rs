//! `$min` and `$max` of numbers and dates: one value for each group and type, in place of a heap.

use aggrow_column::{Column, Kind, Rows, masks};
use aggrow_value::sort_key::ordered_bits;

use super::accumulator::{Input, fetching_ahead};
use crate::sort::candidates::Candidates;
use crate::sort::keys::Keys;

const NOWHERE: u64 = u64::MAX;

#[derive(Default)]
pub struct Extremes {
    /// For each group: its most extreme value of that type, and the position of the first row with it.
    ints: Vec<(i32, u64)>,
    longs: Vec<(i64, u64)>,
    doubles: Vec<(f64, u64)>,
    dates: Vec<(i64, u64)>,
}

impl Extremes {
    /// Takes a batch, unless it has values of other types.
    pub fn update(&mut self, values: &Column, input: &Input<'_>, is_max: bool) -> bool {
        let is_known = |kind| {
            matches!(
                kind,
                Kind::Missing | Kind::Null | Kind::Int | Kind::Long | Kind::Double | Kind::Date
            )
        };
        if !Kind::ALL
            .into_iter()
            .filter(|&kind| values.part(kind).is_some())
            .all(is_known)
        {
            return false;
        }
        let &Input {
            groups, position, ..
        } = input;
        if let Column::Mixed(mixed) = values {
            for (kind, part) in mixed.children() {
                let rows = mixed.rows_of(kind);
                self.add(
                    part,
                    &rows.pick::<_, Vec<_>>(groups),
                    rows.iter().map(|&row| position + u64::from(row)),
                    input,
                    is_max,
                );
            }
        } else {
            self.add(values, groups, position.., input, is_max);
        }
        true
    }

    fn add(
        &mut self,
        values: &Column,
        groups: &[u32],
        positions: impl Iterator<Item = u64>,
        input: &Input<'_>,
        is_max: bool,
    ) {
        let (count, rows, flip) = (
            input.group_count,
            (groups, positions),
            if is_max { -1 } else { 0 },
        );
        match values.expanded() {
            Column::Int(ints) => improve(&mut self.ints, count, ints.values(), rows, |int| {
                i64::from(int) ^ flip
            }),
            Column::Long(longs) => improve(&mut self.longs, count, longs.values(), rows, |long| {
                long ^ flip
            }),
            Column::Date(dates) => improve(&mut self.dates, count, dates.values(), rows, |date| {
                date ^ flip
            }),
            Column::Double(doubles) => {
                improve(&mut self.doubles, count, doubles.values(), rows, |double| {
                    ordered_bits(double) ^ flip as u64
                })
            }
            _ => {}
        }
    }

    /// The memory that it has, and will need as candidates.
    pub fn bytes(&self) -> usize {
        96 * (self.ints.len() + self.longs.len() + self.doubles.len() + self.dates.len())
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

#[inline]
fn improve<T: Copy + Default, K: Ord>(
    best: &mut Vec<(T, u64)>,
    count: usize,
    values: &[T],
    (groups, positions): (&[u32], impl Iterator<Item = u64>),
    key: impl Fn(T) -> K,
) {
    best.resize(count, (T::default(), NOWHERE));
    let best = &mut best[..];
    for ((&value, position), group) in values
        .iter()
        .zip(positions)
        .zip(fetching_ahead(groups, best))
    {
        let own = &mut best[group];
        *own = std::hint::select_unpredictable(
            (key(value) < key(own.0)) | (own.1 == NOWHERE),
            (value, position),
            *own,
        );
    }
}

fn candidates<T: Copy>(
    best: &[(T, u64)],
    is_max: bool,
    column: impl Fn(Vec<T>) -> Column,
) -> Candidates {
    let groups = Rows::of(&masks::of(best, |(_, position)| position != NOWHERE));
    let (values, positions) = groups.iter().map(|&group| best[group as usize]).unzip();
    let (keys, outputs) = (
        Keys::single(&column(values), is_max),
        Column::missing(groups.len()),
    );
    Candidates {
        keys,
        positions,
        groups: groups.to_vec(),
        outputs,
    }
}
