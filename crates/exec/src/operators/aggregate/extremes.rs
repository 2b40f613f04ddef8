//! `$min` and `$max` of numbers and dates: one value for each group and type, in place of a heap.

use std::cmp::Ordering;

use aggrow_column::{Column, Kind, Rows, Threshold, cpu, masks};
use aggrow_value::Decimal;
use aggrow_value::sort_key::ordered_bits;
use rayon::prelude::*;

use super::accumulator::{AccumulatorInput, prefetching};
use super::merge::{Block, GroupMerge};
use crate::primitives::sort::SortKeys;
use crate::primitives::top_k::Candidates;

const NOWHERE: u64 = u64::MAX;

/// With this many rows of a batch for each group, a better value is rare.
const ROWS_PER_GROUP: Threshold = Threshold::new(8, 2);

/// What an extreme takes, with what it will need as a candidate.
const EXTREME_BYTES: usize = 96;

/// Each vector has an entry for each group, from when that type first appears.
#[derive(Default)]
pub struct Extremes {
    ints: Vec<Extreme<i32>>,
    longs: Vec<Extreme<i64>>,
    doubles: Vec<Extreme<f64>>,
    decimals: Vec<Extreme<[u8; 16]>>,
    dates: Vec<Extreme<Millis>>,
}

#[derive(Clone, Copy)]
struct Extreme<T> {
    value: T,
    /// That of the first row with the value, or `NOWHERE` if the group has had none of its type.
    position: u64,
}

#[derive(Clone, Copy, Default)]
struct Millis(i64);

/// A type that has a vector in [`Extremes`].
trait Ranked: Copy + Default + Send + Sync {
    fn order(self, other: Self) -> Ordering;
    fn column(values: Vec<Self>) -> Column;
    fn of(extremes: &Extremes) -> &[Extreme<Self>];
}

macro_rules! ranked {
    ($($type:ty, $field:ident, $order:expr, $column:expr;)*) => {$(
        impl Ranked for $type {
            #[inline(always)]
            fn order(self, other: Self) -> Ordering {
                $order(self, other)
            }

            fn column(values: Vec<Self>) -> Column {
                $column(values)
            }

            fn of(extremes: &Extremes) -> &[Extreme<Self>] {
                &extremes.$field
            }
        }
    )*};
}

ranked! {
    i32, ints, |a: i32, b| a.cmp(&b), |all: Vec<i32>| Column::Int(all.into());
    i64, longs, |a: i64, b| a.cmp(&b), |all: Vec<i64>| Column::Long(all.into());
    f64, doubles, |a, b| ordered_bits(a).cmp(&ordered_bits(b)), |all: Vec<f64>| Column::Double(all.into());
    [u8; 16], decimals, |a, b| Decimal::from_bytes(a).compare(Decimal::from_bytes(b)),
        |all: Vec<[u8; 16]>| Column::Decimal(all.into());
    Millis, dates, |a: Millis, b: Millis| a.0.cmp(&b.0),
        |all: Vec<Millis>| Column::Date(Vec::from_iter(all.into_iter().map(|date| date.0)).into());
}

impl<T: Ranked> Extreme<T> {
    fn none() -> Extreme<T> {
        Extreme {
            value: T::default(),
            position: NOWHERE,
        }
    }
}

/// How a better value compares with a worse one.
fn side(is_max: bool) -> Ordering {
    if is_max {
        Ordering::Greater
    } else {
        Ordering::Less
    }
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
        use Kind::{Date, Decimal, Double, Int, Long, Missing, Null};
        Kind::ALL
            .into_iter()
            .filter(|&kind| values.part(kind).is_some())
            .all(|kind| matches!(kind, Missing | Null | Int | Long | Double | Decimal | Date))
    }

    pub fn update(&mut self, values: &Column, input: &AccumulatorInput<'_>, is_max: bool) {
        let &AccumulatorInput {
            groups,
            group_count,
            position,
            ..
        } = input;
        if group_count == 1
            && let Some(row) = best_row(values, is_max)
        {
            let rows = TypedRows {
                groups: &[0],
                positions: position + row as u64..,
                group_count,
            };
            self.add(&values.slice(row..row + 1), rows, is_max);
            return;
        }
        if let Column::Decimal(decimals) = values
            && group_count < groups.len() / ROWS_PER_GROUP.get()
            && let Some((digits, _)) = decimals.uniform_digits()
        {
            let best = best_rows(&digits, groups, group_count, is_max);
            let rows = TypedRows {
                groups: &best.pick::<_, Vec<_>>(groups),
                positions: best.iter().map(|&row| position + u64::from(row)),
                group_count,
            };
            self.add(&values.take(&best), rows, is_max);
            return;
        }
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
        match values.expanded() {
            Column::Int(ints) => keep(&mut self.ints, ints.values().iter().copied(), rows, is_max),
            Column::Long(longs) => keep(
                &mut self.longs,
                longs.values().iter().copied(),
                rows,
                is_max,
            ),
            Column::Double(doubles) => keep(
                &mut self.doubles,
                doubles.values().iter().copied(),
                rows,
                is_max,
            ),
            Column::Decimal(decimals) => keep(
                &mut self.decimals,
                decimals.values().iter().copied(),
                rows,
                is_max,
            ),
            Column::Date(dates) => keep(
                &mut self.dates,
                dates.values().iter().copied().map(Millis),
                rows,
                is_max,
            ),
            _ => {}
        }
    }

    fn len(&self) -> usize {
        self.ints.len()
            + self.longs.len()
            + self.doubles.len()
            + self.decimals.len()
            + self.dates.len()
    }

    pub fn bytes(&self) -> usize {
        EXTREME_BYTES * self.len()
    }

    /// Which type wins is left to the merge of the heaps.
    pub fn candidates(&self, is_max: bool) -> Vec<Candidates> {
        let all = [
            candidates(&self.ints, is_max),
            candidates(&self.longs, is_max),
            candidates(&self.doubles, is_max),
            candidates(&self.decimals, is_max),
            candidates(&self.dates, is_max),
        ];
        all.into_iter()
            .filter(|candidates| candidates.len() > 0)
            .collect()
    }

    /// The results of each block, if all threads have had values of only one type.
    pub fn merge(
        threads: &[&Extremes],
        merge: &GroupMerge<'_>,
        is_max: bool,
    ) -> Option<Vec<Column>> {
        merged::<i32>(threads, merge, is_max)
            .or_else(|| merged::<i64>(threads, merge, is_max))
            .or_else(|| merged::<f64>(threads, merge, is_max))
            .or_else(|| merged::<[u8; 16]>(threads, merge, is_max))
            .or_else(|| merged::<Millis>(threads, merge, is_max))
    }
}

/// The first row with the best of some integers or dates.
fn best_row(values: &Column, is_max: bool) -> Option<usize> {
    fn among<T: Copy + Ord>(values: &[T], is_max: bool) -> Option<usize> {
        let best = cpu::bounds(values)?[usize::from(is_max)];
        masks::of(values, |value| value == best)
            .set_indices()
            .next()
    }
    match values {
        Column::Int(ints) => among(ints.values(), is_max),
        Column::Long(longs) => among(longs.values(), is_max),
        Column::Date(dates) => among(dates.values(), is_max),
        _ => None,
    }
}

/// The first row with the best digits of each group that has rows.
fn best_rows(digits: &[i64], groups: &[u32], group_count: usize, is_max: bool) -> Rows {
    let mut best = Vec::new();
    let rows = TypedRows {
        groups,
        positions: 0..,
        group_count,
    };
    keep(&mut best, digits.iter().copied(), rows, is_max);
    let found = best.iter().filter(|extreme| extreme.position != NOWHERE);
    found.map(|extreme| extreme.position as u32).collect()
}

/// Keeps the best value of each group.
#[inline]
fn keep<T: Ranked>(
    extremes: &mut Vec<Extreme<T>>,
    values: impl Iterator<Item = T>,
    rows: TypedRows<'_, impl Iterator<Item = u64>>,
    is_max: bool,
) {
    extremes.resize(rows.group_count, Extreme::none());
    let extremes = &mut extremes[..];
    let side = side(is_max);
    // Among a few groups a better value is soon rare, and a branch spares each row the wait for the last one's store.
    let is_rarely_better = rows.group_count < rows.groups.len() / ROWS_PER_GROUP.get();
    let groups = prefetching(rows.groups, extremes);
    for ((value, position), group) in values.zip(rows.positions).zip(groups) {
        let own = &mut extremes[group];
        let is_better = (value.order(own.value) == side) | (own.position == NOWHERE);
        if !is_rarely_better {
            *own = std::hint::select_unpredictable(is_better, Extreme { value, position }, *own);
        } else if is_better {
            *own = Extreme { value, position };
        }
    }
}

fn merged<T: Ranked>(
    threads: &[&Extremes],
    merge: &GroupMerge<'_>,
    is_max: bool,
) -> Option<Vec<Column>> {
    if threads.iter().any(|own| T::of(own).len() < own.len()) {
        return None;
    }
    let threads = Vec::from_iter(threads.iter().map(|own| T::of(own)));
    let moves = merge.moves();
    let results = |block: Block| {
        let best = moves.fold(
            &threads,
            &block,
            Extreme::<T>::none(),
            |best, own, group| {
                let Some(&own) = own.get(group).filter(|own| own.position != NOWHERE) else {
                    return;
                };
                let order = own.value.order(best.value);
                if best.position == NOWHERE
                    || order == side(is_max)
                    || (order.is_eq() && own.position < best.position)
                {
                    *best = own;
                }
            },
        );
        let is_found = |extreme: &Extreme<T>| extreme.position != NOWHERE;
        let found = best.iter().filter(|extreme| is_found(extreme));
        let values = T::column(found.map(|extreme| extreme.value).collect());
        let nulls = Column::null(best.len() - values.len());
        Column::merge(
            best.iter().map(|extreme| usize::from(is_found(extreme))),
            vec![nulls, values],
        )
    };
    Some(merge.blocks().map(results).collect())
}

fn candidates<T: Ranked>(extremes: &[Extreme<T>], is_max: bool) -> Candidates {
    let groups = Rows::of(&masks::of(extremes, |extreme| extreme.position != NOWHERE));
    let found = groups.iter().map(|&group| extremes[group as usize]);
    let (values, positions) = found
        .map(|extreme| (extreme.value, extreme.position))
        .unzip();
    Candidates {
        keys: SortKeys::single(&T::column(values), is_max),
        positions,
        groups: groups.to_vec(),
        outputs: Column::missing(groups.len()),
    }
}
