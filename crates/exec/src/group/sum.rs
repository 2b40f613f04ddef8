//! `$sum`, `$avg` and `$count`: one vector for each kind of number, allocated when that kind first appears.

use std::ops::Range;

use aggrow_column::{Builder, Column, Threshold};
use aggrow_value::{Collation, DoubleDouble, Result, Sum, Value};
use hashbrown::HashMap;

use rayon::prelude::*;

use super::accumulator::{Accumulator, Input, Merge, fetching_ahead, states};
use super::piece::Items;
use crate::buckets::Buckets;
use crate::expr::kernels::narrowed;

/// Up to this many groups are totalled by [`in_lanes`], in a batch that has rows enough to repay merging the lanes.
const FEW_GROUPS: usize = 32;
const ROWS_PER_GROUP: Threshold = Threshold::new(32, 2);
const LANES: usize = 4;

#[derive(Default)]
pub struct Sums {
    averages: bool,
    /// How many ints, longs and doubles each group has had; kept only for an average.
    counts: Vec<u64>,
    integers: Vec<i64>,
    has_long: Vec<bool>,
    doubles: Vec<DoubleDouble>,
    has_double: Vec<bool>,
    /// Decimals, and integers that would overflow.
    rare: HashMap<u32, Sum>,
}

impl Sums {
    pub fn new(averages: bool) -> Sums {
        Sums {
            averages,
            ..Sums::default()
        }
    }

    fn add(&mut self, column: &Column, groups: &[u32], group_count: usize) {
        let are_few = group_count <= FEW_GROUPS.min(groups.len() / ROWS_PER_GROUP.get());
        let each_group = || Vec::from_iter(0..group_count as u32);
        match column {
            Column::Mixed(mixed) => {
                for (kind, child) in mixed.children() {
                    self.add(
                        child,
                        &mixed.rows_of(kind).pick::<_, Vec<_>>(groups),
                        group_count,
                    );
                }
                return;
            }
            Column::Constant(constant, _) => match constant.get() {
                Value::Int(int) if group_count == 1 => self.add_integers(
                    [i64::from(int) * groups.len() as i64].into_iter(),
                    groups,
                    1,
                ),
                Value::Int(int) if are_few => {
                    let totals = counts(groups).map(|count| i64::from(int) * count as i64);
                    self.add_integers(totals, &each_group(), group_count)
                }
                Value::Int(int) => {
                    self.add_integers(std::iter::repeat(int.into()), groups, group_count)
                }
                number if number.is_number() => {
                    return self.add(&column.expanded(), groups, group_count);
                }
                _ => return,
            },
            Column::Int(array) if group_count == 1 => self.add_integers(
                [array.values().iter().map(|&int| i64::from(int)).sum()].into_iter(),
                groups,
                1,
            ),
            Column::Int(array) if are_few => {
                let lanes = in_lanes(groups, array.values(), |total: &mut i64, int| {
                    *total += i64::from(int)
                });
                self.add_integers(
                    lanes.iter().map(|lanes| lanes.iter().sum()),
                    &each_group(),
                    group_count,
                )
            }
            Column::Int(array) => self.add_integers(
                array.values().iter().map(|&int| int.into()),
                groups,
                group_count,
            ),
            Column::Long(array) => {
                self.add_integers(array.values().iter().copied(), groups, group_count);
                mark(&mut self.has_long, groups, group_count);
            }
            Column::Double(array) => {
                self.doubles.resize(group_count, DoubleDouble::default());
                let totals = &mut self.doubles[..];
                // The lanes of a single group stay in registers.
                let (rows, rest) = if group_count == 1 && array.len() >= 256 {
                    array.values().as_chunks::<8>()
                } else {
                    (&[][..], &array.values()[..])
                };
                if !rows.is_empty() {
                    let mut lanes = [DoubleDouble::default(); 8];
                    rows.iter().for_each(|row| {
                        lanes
                            .iter_mut()
                            .zip(row)
                            .for_each(|(lane, &double)| lane.add(double))
                    });
                    lanes.into_iter().for_each(|lane| totals[0].merge(lane));
                }
                if group_count > 1 && rest.len() >= 256 && are_few {
                    let lanes = in_lanes(groups, rest, DoubleDouble::add);
                    totals.iter_mut().zip(lanes).for_each(|(total, own)| {
                        own.into_iter().for_each(|lane| total.merge(lane))
                    });
                } else {
                    fetching_ahead(groups, totals)
                        .zip(rest)
                        .for_each(|(group, &double)| totals[group].add(double));
                }
                mark(&mut self.has_double, groups, group_count);
            }
            Column::Decimal(decimals) => {
                for (&group, decimal) in groups.iter().zip(decimals.decimals()) {
                    self.rare
                        .entry(group)
                        .or_default()
                        .add(Value::Decimal(decimal));
                }
                return;
            }
            _ => return,
        }
        if self.averages {
            self.counts.resize(group_count, 0);
            let totals = &mut self.counts[..];
            if are_few {
                totals
                    .iter_mut()
                    .zip(counts(groups))
                    .for_each(|(total, count)| *total += count);
            } else {
                groups.iter().for_each(|&group| totals[group as usize] += 1);
            }
        }
    }

    #[inline]
    fn add_integers(
        &mut self,
        integers: impl Iterator<Item = i64>,
        groups: &[u32],
        group_count: usize,
    ) {
        self.integers.resize(group_count, 0);
        let totals = &mut self.integers[..];
        for (group, integer) in fetching_ahead(groups, totals).zip(integers) {
            let total = &mut totals[group];
            match total.checked_add(integer) {
                Some(sum) => *total = sum,
                None => {
                    self.rare.entry(group as u32).or_default().integers +=
                        i128::from(std::mem::replace(total, integer))
                }
            }
        }
    }

    /// Whether `integers` is all that there is to it.
    fn has_only_ints(&self) -> bool {
        !self.averages
            && self.has_long.is_empty()
            && self.doubles.is_empty()
            && self.rare.is_empty()
    }

    fn add_sum(&mut self, group: u32, sum: Sum, group_count: usize) {
        let narrow = i64::try_from(sum.integers).unwrap_or(0);
        self.add_integers([narrow].into_iter(), &[group], group_count);
        if sum.has_long {
            mark(&mut self.has_long, &[group], group_count);
        }
        if let Some(doubles) = sum.doubles {
            self.doubles.resize(group_count, DoubleDouble::default());
            self.doubles[group as usize].merge(doubles);
            mark(&mut self.has_double, &[group], group_count);
        }
        if self.averages {
            self.counts.resize(group_count, 0);
            self.counts[group as usize] += sum.count;
        }
        let rest = Sum {
            integers: sum.integers - i128::from(narrow),
            decimals: sum.decimals,
            ..Sum::default()
        };
        if rest.integers != 0 || rest.decimals.is_some() {
            self.rare.entry(group).or_default().merge(&rest);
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
        if !self.rare.is_empty()
            && let Some(rare) = self.rare.get(&(group as u32))
        {
            sum.count += rare.count;
            sum.integers += rare.integers;
            sum.decimals = sum
                .decimals
                .into_iter()
                .chain(rare.decimals)
                .reduce(|a, b| a + b);
        }
    }
}

/// Several totals for each of a few groups. One would wait for itself whenever the group comes again soon.
#[inline]
fn in_lanes<V: Copy, T: Copy + Default>(
    groups: &[u32],
    values: &[V],
    add: impl Fn(&mut T, V),
) -> [[T; LANES]; FEW_GROUPS] {
    let mut totals = [[T::default(); LANES]; FEW_GROUPS];
    let mut add_each = |groups: &[u32], values: &[V]| {
        for (lane, (&group, &value)) in groups.iter().zip(values).enumerate() {
            add(&mut totals[group as usize % FEW_GROUPS][lane], value);
        }
    };
    let ((groups, last_groups), (values, last_values)) =
        (groups.as_chunks::<LANES>(), values.as_chunks::<LANES>());
    groups
        .iter()
        .zip(values)
        .for_each(|(groups, values)| add_each(groups, values));
    add_each(last_groups, last_values);
    totals
}

/// The rows of each of a few groups.
fn counts(groups: &[u32]) -> impl Iterator<Item = u64> {
    in_lanes(groups, groups, |count: &mut u64, _| *count += 1)
        .into_iter()
        .map(|lanes| lanes.iter().sum())
}

fn mark(flags: &mut Vec<bool>, groups: &[u32], group_count: usize) {
    flags.resize(group_count, false);
    // With few groups, all are soon marked, and looking at them is cheaper than marking them again.
    if group_count > groups.len() / 8 || flags.contains(&false) {
        groups
            .iter()
            .for_each(|&group| flags[group as usize] = true);
    }
}

impl Accumulator for Sums {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        self.add(
            &input.scope.evaluate(&input.accumulation.input)?,
            input.groups,
            input.group_count,
        );
        Ok(())
    }

    fn bytes(&self) -> usize {
        let (counts, integers, doubles) =
            (self.counts.len(), self.integers.len(), self.doubles.len());
        16 * (counts + integers + 2 * doubles)
            + 24 * integers.max(doubles)
            + 2 * self.rare.allocation_size()
    }

    fn export(self: Box<Self>) -> Items {
        if self.has_only_ints()
            && self
                .integers
                .iter()
                .all(|&total| i32::try_from(total).is_ok())
        {
            return Items {
                groups: (0..self.integers.len() as u32).collect(),
                values: narrowed(&self.integers),
            };
        }
        let groups = self.integers.len().max(self.doubles.len());
        let groups = self
            .rare
            .keys()
            .fold(groups, |groups, &group| groups.max(group as usize + 1));
        let (mut values, mut bytes) = (Builder::default(), Vec::new());
        for group in 0..groups {
            let mut sum = Sum::default();
            self.add_group_to(group, &mut sum);
            values.push(match sum {
                Sum {
                    integers,
                    has_long: false,
                    doubles: None,
                    decimals: None,
                    ..
                } if !self.averages
                    && let Ok(int) = integers.try_into() =>
                {
                    Value::Int(int)
                }
                _ => Value::Binary(0, sum.encode(&mut bytes)),
            });
        }
        Items {
            groups: (0..groups as u32).collect(),
            values: values.finish(),
        }
    }

    fn import(&mut self, Items { groups, values }: Items, group_count: usize, _: &Collation) {
        if let Column::Int(ints) = &values {
            return self.add_integers(
                ints.values().iter().map(|&int| int.into()),
                &groups,
                group_count,
            );
        }
        let mut groups = groups.into_iter();
        values.for_each(|value| match (groups.next(), value) {
            (Some(group), Value::Binary(_, bytes)) => {
                self.add_sum(group, Sum::decode(bytes), group_count)
            }
            (Some(group), int) => self.add_sum(group, Sum::from_iter([int]), group_count),
            (None, _) => {}
        });
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &Merge<'_>,
    ) -> Result<Vec<Column>> {
        let (averages, states) = (self.averages, states(*self, others));
        let file = |targets: &Vec<u32>| {
            merge.by_block(targets.len(), |own| {
                targets[own.clone()]
                    .iter()
                    .zip(own)
                    .map(|(&to, from)| (to, [from as u32, to]))
            })
        };
        let moves: Vec<Buckets<[u32; 2]>> = merge.targets.par_iter().map(file).collect();
        let are_ints = states.iter().all(Sums::has_only_ints);
        let finish = |(block, groups): (usize, Range<usize>)| {
            let each = |add: &mut dyn FnMut(&Sums, &[[u32; 2]])| {
                states
                    .iter()
                    .zip(&moves)
                    .for_each(|(own, moves)| add(own, moves.get(block)))
            };
            if are_ints {
                let (mut totals, mut overflows) = (vec![0i64; groups.len()], false);
                each(&mut |own, moves| {
                    for &[from, to] in moves {
                        let total = &mut totals[to as usize - groups.start];
                        let (sum, overflowed) =
                            total.overflowing_add(*own.integers.get(from as usize).unwrap_or(&0));
                        (*total, overflows) = (sum, overflows | overflowed);
                    }
                });
                if !overflows {
                    return narrowed(&totals);
                }
            }
            let mut sums = vec![Sum::default(); groups.len()];
            each(&mut |own, moves| {
                moves.iter().for_each(|&[from, to]| {
                    own.add_group_to(from as usize, &mut sums[to as usize - groups.start])
                });
            });
            sums.iter()
                .map(if averages { Sum::average } else { Sum::total })
                .collect()
        };
        Ok(merge.blocks().map(finish).collect())
    }
}

#[cfg(test)]
#[test]
fn totals_in_lanes_are_those_of_one_value_at_a_time() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..300 {
        let (group_count, same) = (rng.usize(1..40), rng.i32(..));
        let groups: Vec<u32> = (0..rng.usize(1..700))
            .map(|_| rng.u32(..group_count as u32))
            .collect();
        let value = |_| {
            [
                Value::Int(same),
                Value::Int(rng.i32(..)),
                Value::Double(rng.f64() * 1e6),
            ][round % 3]
        };
        let values: Vec<Value<'_>> = groups.iter().map(value).collect();
        let mut column = Column::from_iter(values.iter().copied());
        if round % 3 == 0 {
            column = Column::Constant(column.constant(0), groups.len());
        }
        let mut sums = Sums::new(true);
        sums.add(&column, &groups, group_count);
        for group in 0..group_count {
            let own = values
                .iter()
                .zip(&groups)
                .filter(|&(_, &own)| own as usize == group);
            let (expected, mut sum) = (
                own.map(|(&value, _)| value).collect::<Sum>(),
                Sum::default(),
            );
            sums.add_group_to(group, &mut sum);
            assert_eq!(
                (sum.count, sum.total().as_f64()),
                (expected.count, expected.total().as_f64())
            );
        }
    }
}
