//! `{$stdDevPop: "$price"}` and `$stdDevSamp`: one [`Spread`] for each group, however many rows it has.

use aggrow_column::{Column, Kind};
use aggrow_value::{Collation, Result};
use rayon::prelude::*;

use super::accumulator::{Accumulator, AccumulatorInput, downcast_all, prefetching};
use super::merge::{Block, GroupMerge};
use super::state_rows::{StateRows, pack_columns, unpack_columns};
use crate::primitives::spread::Spread;

pub struct Deviations {
    is_sample: bool,
    spreads: Vec<Spread>,
}

impl Deviations {
    pub fn new(is_sample: bool) -> Deviations {
        Deviations {
            is_sample,
            spreads: Vec::new(),
        }
    }

    #[inline]
    fn add(&mut self, groups: &[u32], spreads: impl Iterator<Item = Spread>) {
        let all = &mut self.spreads[..];
        for (group, more) in prefetching(groups, all).zip(spreads) {
            all[group] = all[group].merge(more);
        }
    }
}

/// For each row, its number as a double.
fn numbers(values: &Column) -> Vec<Option<f64>> {
    match values {
        Column::Mixed(mixed) => mixed.merge_values(|_, child| numbers(child)),
        Column::Int(ints) => ints.values().iter().map(|&int| Some(int.into())).collect(),
        Column::Double(doubles) => doubles.values().iter().copied().map(Some).collect(),
        _ if matches!(
            values.kind(),
            Some(Kind::Int | Kind::Long | Kind::Double | Kind::Decimal)
        ) =>
        {
            let mut numbers = Vec::with_capacity(values.len());
            values.for_each(|value| numbers.push(value.as_f64()));
            numbers
        }
        _ => vec![None; values.len()],
    }
}

impl Accumulator for Deviations {
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        self.spreads.resize(input.group_count, Spread::default());
        match input.values()? {
            Column::Double(doubles) => self.add(
                input.groups,
                doubles.values().iter().copied().map(Spread::of),
            ),
            values => {
                let spread = |number: Option<f64>| number.map(Spread::of).unwrap_or_default();
                self.add(input.groups, numbers(&values).into_iter().map(spread));
            }
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        2 * size_of_val(&self.spreads[..])
    }

    fn export(self: Box<Self>) -> StateRows {
        let column = |part: fn(&Spread) -> f64| {
            Column::Double(Vec::from_iter(self.spreads.iter().map(part)).into())
        };
        StateRows {
            groups: (0..self.spreads.len() as u32).collect(),
            values: pack_columns([
                column(|spread| spread.count),
                column(|spread| spread.mean),
                column(|spread| {
                    if spread.has_infinite {
                        f64::NAN
                    } else {
                        spread.squares
                    }
                }),
            ]),
        }
    }

    fn import(&mut self, state: StateRows, group_count: usize, _: &Collation) {
        self.spreads.resize(group_count, Spread::default());
        let Some(
            [
                Column::Double(counts),
                Column::Double(means),
                Column::Double(squares),
            ],
        ) = unpack_columns(state.values)
        else {
            return;
        };
        let spread = |row: usize| Spread {
            count: counts.value(row),
            mean: means.value(row),
            squares: squares.value(row),
            has_infinite: squares.value(row).is_nan(),
        };
        self.add(&state.groups, (0..state.groups.len()).map(spread));
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>> {
        let is_sample = self.is_sample;
        let states = downcast_all(*self, others);
        let moves = merge.moves();
        let results = |block: Block| {
            let spreads = moves.fold(
                &states,
                &block,
                Spread::default(),
                |spread, state, group| {
                    *spread = spread.merge(state.spreads.get(group).copied().unwrap_or_default());
                },
            );
            spreads
                .iter()
                .map(|spread| spread.deviation(is_sample))
                .collect()
        };
        Ok(merge.blocks().map(results).collect())
    }
}
