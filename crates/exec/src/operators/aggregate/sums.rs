//! `$sum`, `$avg` and `$count`: one vector for each kind of number, allocated when that kind first appears.
//!
//! The type of a total follows its widest input, so each group also notes whether it has had a long, a double or a decimal.

use aggrow_column::{Builder, Column, Threshold, cpu};
use aggrow_value::{Collation, Decimal, DoubleDouble, Result, Sum, Value};
use hashbrown::HashMap;
use rayon::prelude::*;

use super::accumulator::{Accumulator, AccumulatorInput, downcast_all, prefetching};
use super::few_groups::{FEW_GROUPS, counts, in_lanes};
use super::merge::{Block, GroupMerge, Moves};
use super::state_rows::StateRows;
use crate::expr::kernels::narrowed;

/// A few groups are totalled by [`in_lanes`] in a batch that has this many rows for each, which repays merging the lanes.
const ROWS_PER_GROUP: Threshold = Threshold::new(32, 2);

/// Merging lanes of doubles costs more, and so needs this many rows.
const MIN_ROWS_FOR_DOUBLE_LANES: usize = 256;

#[derive(Default)]
pub struct Sums {
    averages: bool,
    /// How many numbers each group has had; kept only for an average.
    counts: Vec<u64>,
    integers: Vec<i64>,
    has_long: Vec<bool>,
    doubles: Vec<DoubleDouble>,
    has_double: Vec<bool>,
    decimals: Vec<Decimal>,
    has_decimal: Vec<bool>,
    /// What would have overflowed in `integers`.
    excess: HashMap<u32, i128>,
}

/// The group of each row of a batch.
#[derive(Clone, Copy)]
struct Grouping<'a> {
    groups: &'a [u32],
    group_count: usize,
}

impl Grouping<'_> {
    fn has_few_groups(self) -> bool {
        self.group_count <= FEW_GROUPS.min(self.groups.len() / ROWS_PER_GROUP.get())
    }
}

impl Sums {
    pub fn new(averages: bool) -> Sums {
        Sums {
            averages,
            ..Sums::default()
        }
    }

    fn add(&mut self, column: &Column, rows: Grouping<'_>) {
        match column {
            Column::Mixed(mixed) => {
                for (kind, child) in mixed.children() {
                    let groups = &mixed.rows_of(kind).pick::<_, Vec<_>>(rows.groups);
                    self.add(child, Grouping { groups, ..rows });
                }
            }
            Column::Constant(constant, _) => match constant.get() {
                Value::Int(int) => {
                    self.add_constant(int.into(), rows);
                    self.count(rows);
                }
                number if number.is_number() => self.add(&column.expanded(), rows),
                _ => {}
            },
            Column::Int(ints) => {
                self.add_ints(ints.values(), rows);
                self.count(rows);
            }
            Column::Long(longs) => {
                self.add_longs(longs.values(), rows);
                mark(&mut self.has_long, rows);
                self.count(rows);
            }
            Column::Double(doubles) => {
                self.add_doubles(doubles.values(), rows);
                mark(&mut self.has_double, rows);
                self.count(rows);
            }
            Column::Decimal(decimals) => {
                match rows.has_few_groups().then(|| decimals.uniform_digits()) {
                    Some(Some((digits, exponent))) => self.add_digits(&digits, exponent, rows),
                    _ => self.add_decimals(decimals.decimals(), rows),
                }
                self.count(rows);
            }
            _ => {}
        }
    }

    fn add_constant(&mut self, int: i64, rows: Grouping<'_>) {
        if rows.group_count == 1 {
            self.add_totals([int * rows.groups.len() as i64].into_iter(), 1);
        } else if rows.has_few_groups() {
            let totals = counts(rows.groups).map(|count| int * count as i64);
            self.add_totals(totals, rows.group_count);
        } else {
            self.add_integers(std::iter::repeat(int), rows);
        }
    }

    fn add_ints(&mut self, ints: &[i32], rows: Grouping<'_>) {
        let integers = ints.iter().map(|&int| i64::from(int));
        if rows.group_count == 1 {
            let total = cpu::vectorized(
                &mut (),
                #[inline(always)]
                |()| integers.sum(),
            );
            self.add_totals([total].into_iter(), 1);
        } else if rows.has_few_groups() {
            let lanes = in_lanes(rows.groups, ints, |total: &mut i64, int| {
                *total += i64::from(int)
            });
            self.add_totals(
                lanes.iter().map(|lanes| lanes.iter().sum()),
                rows.group_count,
            );
        } else {
            self.add_integers(integers, rows);
        }
    }

    fn add_longs(&mut self, longs: &[i64], rows: Grouping<'_>) {
        if rows.group_count == 1 {
            // The halves of a batch's longs add up without overflow.
            let add = |(high, low): (i64, i64), &long: &i64| {
                (high + (long >> 32), low + (long & 0xFFFF_FFFF))
            };
            let (high, low) = cpu::vectorized(
                &mut (),
                #[inline(always)]
                |()| longs.iter().fold((0, 0), add),
            );
            self.add_wide(0, (i128::from(high) << 32) + i128::from(low), 1);
        } else if rows.has_few_groups() {
            let lanes = in_lanes(rows.groups, longs, |total: &mut i128, long| {
                *total += i128::from(long)
            });
            for (group, lanes) in (0..rows.group_count as u32).zip(lanes) {
                self.add_wide(group, lanes.iter().sum(), rows.group_count);
            }
        } else {
            self.add_integers(longs.iter().copied(), rows);
        }
    }

    fn add_wide(&mut self, group: u32, integer: i128, group_count: usize) {
        let narrow = i64::try_from(integer).unwrap_or(0);
        let groups = &[group];
        self.add_integers(
            [narrow].into_iter(),
            Grouping {
                groups,
                group_count,
            },
        );
        if integer != i128::from(narrow) {
            *self.excess.entry(group).or_default() += integer;
        }
    }

    /// Adds an integer to each of a few groups.
    fn add_totals(&mut self, totals: impl Iterator<Item = i64>, group_count: usize) {
        let groups = &Vec::from_iter(0..group_count as u32);
        self.add_integers(
            totals,
            Grouping {
                groups,
                group_count,
            },
        );
    }

    #[inline]
    fn add_integers(&mut self, integers: impl Iterator<Item = i64>, rows: Grouping<'_>) {
        self.integers.resize(rows.group_count, 0);
        let totals = &mut self.integers[..];
        for (group, integer) in prefetching(rows.groups, totals).zip(integers) {
            let total = &mut totals[group];
            match total.checked_add(integer) {
                Some(sum) => *total = sum,
                None => {
                    *self.excess.entry(group as u32).or_default() += i128::from(*total);
                    *total = integer;
                }
            }
        }
    }

    fn add_doubles(&mut self, doubles: &[f64], rows: Grouping<'_>) {
        self.doubles
            .resize(rows.group_count, DoubleDouble::default());
        let totals = &mut self.doubles[..];
        let repays_lanes = doubles.len() >= MIN_ROWS_FOR_DOUBLE_LANES;
        if repays_lanes && rows.group_count == 1 {
            totals[0].merge(cpu::vectorized(
                &mut (),
                #[inline(always)]
                |()| DoubleDouble::of_all(doubles),
            ));
        } else if repays_lanes && rows.has_few_groups() {
            for (total, lanes) in
                totals
                    .iter_mut()
                    .zip(in_lanes(rows.groups, doubles, DoubleDouble::add))
            {
                lanes.into_iter().for_each(|lane| total.merge(lane));
            }
        } else {
            for (group, &double) in prefetching(rows.groups, totals).zip(doubles) {
                totals[group].add(double);
            }
        }
    }

    fn add_decimals(&mut self, decimals: impl Iterator<Item = Decimal>, rows: Grouping<'_>) {
        self.decimals.resize(rows.group_count, Decimal::ZERO);
        let totals = &mut self.decimals[..];
        for (group, decimal) in prefetching(rows.groups, totals).zip(decimals) {
            totals[group] = totals[group] + decimal;
        }
        mark(&mut self.has_decimal, rows);
    }

    /// Adds the decimals of a few groups as integers. No batch has enough of them for a total of 34 digits.
    fn add_digits(&mut self, digits: &[i64], exponent: i32, rows: Grouping<'_>) {
        let lanes = in_lanes(rows.groups, digits, |total: &mut Option<i128>, digits| {
            *total = Some(total.unwrap_or(0) + i128::from(digits))
        });
        for (group, lanes) in (0..).zip(lanes) {
            if let Some(total) = lanes.into_iter().flatten().reduce(|a, b| a + b) {
                let groups = &[group];
                self.add_decimals(
                    Decimal::scaled(total, exponent).into_iter(),
                    Grouping { groups, ..rows },
                );
            }
        }
    }

    /// Counts the rows for an average.
    fn count(&mut self, rows: Grouping<'_>) {
        if !self.averages {
            return;
        }
        self.counts.resize(rows.group_count, 0);
        let totals = &mut self.counts[..];
        if let [only] = totals {
            *only += rows.groups.len() as u64;
        } else if rows.has_few_groups() {
            for (total, count) in totals.iter_mut().zip(counts(rows.groups)) {
                *total += count;
            }
        } else {
            for &group in rows.groups {
                totals[group as usize] += 1;
            }
        }
    }

    fn has_only_integers(&self) -> bool {
        self.doubles.is_empty() && self.decimals.is_empty() && self.excess.is_empty()
    }

    /// Whether `integers` is all that there is to it.
    fn has_only_ints(&self) -> bool {
        !self.averages && self.has_long.is_empty() && self.has_only_integers()
    }

    fn add_sum(&mut self, group: u32, sum: Sum, group_count: usize) {
        let row = Grouping {
            groups: &[group],
            group_count,
        };
        self.add_wide(group, sum.integers, group_count);
        if sum.has_long {
            mark(&mut self.has_long, row);
        }
        if let Some(doubles) = sum.doubles {
            self.doubles.resize(group_count, DoubleDouble::default());
            self.doubles[group as usize].merge(doubles);
            mark(&mut self.has_double, row);
        }
        if self.averages {
            self.counts.resize(group_count, 0);
            self.counts[group as usize] += sum.count;
        }
        if let Some(decimals) = sum.decimals {
            self.add_decimals([decimals].into_iter(), row);
        }
    }

    fn add_group_to(&self, group: usize, sum: &mut Sum) {
        sum.count += self.counts.get(group).unwrap_or(&0);
        sum.integers += i128::from(*self.integers.get(group).unwrap_or(&0));
        sum.has_long |= self.has_long.get(group) == Some(&true);
        if self.has_double.get(group) == Some(&true) {
            sum.doubles
                .get_or_insert_default()
                .merge(self.doubles[group]);
        }
        if self.has_decimal.get(group) == Some(&true) {
            let own = self.decimals[group];
            sum.decimals = Some(sum.decimals.map_or(own, |earlier| earlier + own));
        }
        if !self.excess.is_empty() {
            sum.integers += self.excess.get(&(group as u32)).unwrap_or(&0);
        }
    }

    fn group_count(&self) -> usize {
        self.integers
            .len()
            .max(self.doubles.len())
            .max(self.decimals.len())
    }
}

fn mark(flags: &mut Vec<bool>, rows: Grouping<'_>) {
    flags.resize(rows.group_count, false);
    // With few groups, all are soon marked, and looking at them is cheaper than marking them again.
    if rows.group_count > rows.groups.len() / 8 || flags.contains(&false) {
        for &group in rows.groups {
            flags[group as usize] = true;
        }
    }
}

/// The totals of a block of groups that have had only ints. `None` if one overflows.
fn merge_ints(states: &[Sums], moves: &Moves, block: &Block) -> Option<Column> {
    let mut has_overflowed = false;
    let totals = moves.fold(states, block, 0i64, |total, state, group| {
        let (sum, overflows) = total.overflowing_add(*state.integers.get(group).unwrap_or(&0));
        *total = sum;
        has_overflowed |= overflows;
    });
    (!has_overflowed).then(|| narrowed(&totals))
}

/// The means of a block of groups that have had only integers. `None` if one has had none, or no double holds its total.
fn merge_integer_means(states: &[Sums], moves: &Moves, block: &Block) -> Option<Column> {
    let totals = moves.fold(states, block, (0i128, 0), |(total, count), state, group| {
        *total += i128::from(*state.integers.get(group).unwrap_or(&0));
        *count += state.counts.get(group).unwrap_or(&0);
    });
    let is_plain =
        |&(total, count): &(i128, u64)| count > 0 && total.abs() < 1 << f64::MANTISSA_DIGITS;
    let mean = |(total, count): (i128, u64)| total as i64 as f64 / count as f64;
    totals
        .iter()
        .all(is_plain)
        .then(|| Column::Double(cpu::map(&totals, mean).into()))
}

/// The totals of groups that have had only decimals. `None` if one has had none.
fn merge_decimals(states: &[Sums], moves: &Moves, block: &Block) -> Option<Column> {
    let totals = moves.fold(states, block, None, |total, state, group| {
        if state.has_decimal.get(group) == Some(&true) {
            let own = state.decimals[group];
            *total = Some(total.map_or(own, |earlier| earlier + own));
        }
    });
    let totals = totals.into_iter().map(|total| total.map(Decimal::to_bytes));
    Some(Column::Decimal(totals.collect::<Option<Vec<_>>>()?.into()))
}

/// The results of groups that have had only doubles. `None` if one has had none.
fn merge_doubles(states: &[Sums], moves: &Moves, block: &Block) -> Option<Column> {
    let start = (DoubleDouble::default(), 0);
    let totals = moves.fold(states, block, start, |(total, count), state, group| {
        if state.has_double.get(group) == Some(&true) {
            total.merge(state.doubles[group]);
            *count += state.counts.get(group).unwrap_or(&1);
        }
    });
    let results = match states[0].averages {
        _ if totals.iter().any(|&(_, count)| count == 0) => return None,
        true => cpu::map(&totals, |(total, count)| total.value() / count as f64),
        false => cpu::map(&totals, |(total, _)| total.value()),
    };
    Some(Column::Double(results.into()))
}

impl Accumulator for Sums {
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        let &AccumulatorInput {
            groups,
            group_count,
            ..
        } = input;
        self.add(
            &input.values()?,
            Grouping {
                groups,
                group_count,
            },
        );
        Ok(())
    }

    fn bytes(&self) -> usize {
        let vectors = size_of_val(&self.counts[..])
            + size_of_val(&self.integers[..])
            + size_of_val(&self.doubles[..])
            + size_of_val(&self.decimals[..]);
        let results = 24 * self.group_count();
        2 * (vectors + self.excess.allocation_size()) + results
    }

    /// A row for each group: an int if that says all, and else its encoded sum.
    fn export(self: Box<Self>) -> StateRows {
        if self.has_only_ints()
            && self
                .integers
                .iter()
                .all(|&total| i32::try_from(total).is_ok())
        {
            return StateRows {
                groups: (0..self.integers.len() as u32).collect(),
                values: narrowed(&self.integers),
            };
        }
        let group_count = self.group_count();
        let mut values = Builder::default();
        let mut bytes = Vec::new();
        for group in 0..group_count {
            let mut sum = Sum::default();
            self.add_group_to(group, &mut sum);
            let has_only_ints =
                !self.averages && !sum.has_long && sum.doubles.is_none() && sum.decimals.is_none();
            values.push(match sum.integers.try_into() {
                Ok(int) if has_only_ints => Value::Int(int),
                _ => Value::Binary(0, sum.encode(&mut bytes)),
            });
        }
        StateRows {
            groups: (0..group_count as u32).collect(),
            values: values.finish(),
        }
    }

    fn import(
        &mut self,
        StateRows { groups, values }: StateRows,
        group_count: usize,
        _: &Collation,
    ) {
        if let Column::Int(ints) = &values {
            let rows = Grouping {
                groups: &groups,
                group_count,
            };
            self.add_integers(ints.values().iter().map(|&int| int.into()), rows);
            return;
        }
        let mut groups = groups.into_iter();
        values.for_each(|value| {
            let sum = match value {
                Value::Binary(_, bytes) => Sum::decode(bytes),
                int => Sum::from_iter([int]),
            };
            self.add_sum(
                groups.next().expect("each value has a group"),
                sum,
                group_count,
            );
        });
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>> {
        let result = if self.averages {
            Sum::average
        } else {
            Sum::total
        };
        let states = downcast_all(*self, others);
        let moves = merge.moves();
        let are_ints = states.iter().all(Sums::has_only_ints);
        let are_doubles = states
            .iter()
            .all(|state| state.integers.is_empty() && state.decimals.is_empty());
        let are_integer_means = states
            .iter()
            .all(|state| state.averages && state.has_only_integers());
        let are_decimal_sums = states
            .iter()
            .all(|state| !state.averages && state.integers.is_empty() && state.doubles.is_empty());
        let finish = |block: Block| {
            let typed = match () {
                () if are_doubles => merge_doubles(&states, moves, &block),
                () if are_ints => merge_ints(&states, moves, &block),
                () if are_integer_means => merge_integer_means(&states, moves, &block),
                () if are_decimal_sums => merge_decimals(&states, moves, &block),
                () => None,
            };
            typed.unwrap_or_else(|| {
                let add = |sum: &mut Sum, state: &Sums, group| state.add_group_to(group, sum);
                moves
                    .fold(&states, &block, Sum::default(), add)
                    .iter()
                    .map(result)
                    .collect()
            })
        };
        Ok(merge.blocks().map(finish).collect())
    }
}

#[cfg(test)]
#[test]
fn totals_in_lanes_are_those_of_one_value_at_a_time() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..300 {
        let group_count = if round % 3 == 0 { 1 } else { rng.usize(1..40) };
        let same = rng.i32(..);
        let groups: Vec<u32> = (0..rng.usize(1..700))
            .map(|_| rng.u32(..group_count as u32))
            .collect();
        let value = |_| {
            [
                Value::Int(same),
                Value::Int(rng.i32(..)),
                Value::Double(rng.f64() * 1e6),
                Value::Decimal(Decimal::scaled(rng.i32(..).into(), -2).unwrap()),
                Value::Long(rng.i64(..) >> (round % 7 * 4)),
            ][round % 5]
        };
        let values: Vec<Value<'_>> = groups.iter().map(value).collect();
        let mut column = Column::from_iter(values.iter().copied());
        if round % 5 == 0 {
            column = Column::Constant(column.constant(0), groups.len());
        }
        let mut sums = Sums::new(true);
        sums.add(
            &column,
            Grouping {
                groups: &groups,
                group_count,
            },
        );
        for group in 0..group_count {
            let own = values
                .iter()
                .zip(&groups)
                .filter(|&(_, &own)| own as usize == group);
            let expected: Sum = own.map(|(&value, _)| value).collect();
            let mut sum = Sum::default();
            sums.add_group_to(group, &mut sum);
            assert_eq!(sum.count, expected.count);
            assert_eq!(sum.total().to_string(), expected.total().to_string());
        }
    }
}
