//! The best n rows of each group: `{$bottomN: {n: 3, sortBy: {rating: -1}, output: "$title"}}`, and with other keys
//! `$topN`, `$min`, `$max`, `$first`, `$last` and their kin.

use std::ops::Range;

use aggrow_column::{Arrays, Batch, Column, Kind, pieces};
use aggrow_functions::accumulators::{Pick, PickOrder, constant_count_to_pick, count_to_pick};
use aggrow_value::{Collation, Result};
use rayon::prelude::*;

use super::accumulator::{Accumulator, Input, Merge, states};
use crate::buckets::Buckets;
use crate::eval::Scope;
use crate::sort::best::{Best, EXCLUDED, Offer};
use crate::sort::candidates::{Candidates, Entry};
use crate::sort::keys::Keys;

pub struct GroupedHeaps {
    pick: Pick,
    best: Best,
}

impl GroupedHeaps {
    pub fn new(pick: Pick) -> GroupedHeaps {
        GroupedHeaps { pick, best: Best::default() }
    }

    fn add_groups(&mut self, input: &Input<'_>) -> Result<()> {
        let (name, new) = (input.accumulation.accumulator.name, input.group_count - self.best.groups());
        match &input.accumulation.n {
            None => self.best.add_groups(new, 1),
            Some(n) if let Some(n) = n.as_constant() => {
                self.best.add_groups(new, constant_count_to_pick(name, self.pick, n.get())?)
            }
            Some(n) => {
                // The expression sees the fields of a key that is an object, and nothing of any other key.
                let is_object = |part: &Column| part.kind().is_some_and(Kind::is_object);
                let ids = input
                    .new_ids
                    .map_parts(|part| if is_object(part) { part.clone() } else { Column::missing(part.len()) });
                let counts = Scope::new(&Batch::new(ids), input.scope.collation).evaluate(n)?;
                counts.try_for_each(|n, _| count_to_pick(name, n).map(|n| self.best.add_groups(1, n)))?;
            }
        }
        Ok(())
    }
}

impl Accumulator for GroupedHeaps {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        self.add_groups(input)?;
        let &Input { accumulation, batch, scope, groups, position, .. } = input;
        let (expr, collation, from_end) = (&accumulation.input, scope.collation, self.pick.from_end);
        // An output that can fail must do so for a losing row too. Any other is computed for the contenders alone.
        let is_by_value = self.pick.order == PickOrder::Value;
        let values = (expr.can_fail() || is_by_value).then(|| scope.evaluate(expr)).transpose()?;
        let keys = match (&accumulation.sort_by, &values) {
            (Some(by), _) => Keys::of(by, batch, from_end, collation)?,
            (None, Some(values)) if is_by_value => Keys::single(values, from_end),
            _ => Keys::default(),
        };
        let flip = if from_end { u64::MAX >> 1 } else { 0 };
        let mut heads = match keys.0.first() {
            Some((column, descending)) => self.best.heads.of(column, *descending, collation),
            None => (position..position + groups.len() as u64).map(|position| position ^ flip).collect(),
        };
        if is_by_value {
            keys.0[0].0.nullish().set_indices().for_each(|row| heads[row] = EXCLUDED);
        }
        let offer = Offer { keys: &keys, heads: &heads, groups, position, collation };
        let rows = self.best.contenders(&offer, u64::MAX);
        let outputs = match values {
            _ if is_by_value => Column::missing(rows.len()),
            Some(values) => values.take(&rows).missing_as_null(),
            None if rows.len() == scope.len => scope.evaluate(expr)?.missing_as_null(),
            None => scope.take(&rows).evaluate(expr)?.missing_as_null(),
        };
        self.best.add(&offer, &rows, &outputs);
        Ok(())
    }

    fn merge(self: Box<Self>, others: Vec<Box<dyn Accumulator>>, merge: &Merge<'_>) -> Result<Vec<Column>> {
        let (pick, mut wanted, mut parts) = (self.pick, vec![0; merge.groups], Vec::new());
        for (thread, state) in states(*self, others).into_iter().enumerate() {
            let (own, candidates) = state.best.finish();
            merge.targets[thread].iter().zip(own).for_each(|(&group, n)| wanted[group as usize] = n);
            parts.extend(candidates.into_iter().map(|candidates| (thread, candidates)));
        }
        let prepare = |(thread, mut part): (usize, Candidates)| {
            merge.renumber(thread, &mut part.groups);
            (part.heads(merge.collation), part)
        };
        let (heads, parts): (Vec<_>, Vec<_>) = parts.into_par_iter().map(prepare).unzip();
        let (heads, mut all) = (pieces::join_owned(heads), Candidates::concat(parts));
        if let Some((values, _)) = all.keys.0.first().filter(|_| pick.order == PickOrder::Value) {
            all.outputs = values.clone();
        }
        let entries = merge.by_block(all.len(), |rows| {
            let pairs = heads[rows.clone()].iter().zip(&all.groups[rows.clone()]);
            pairs.zip(rows).map(|((&head, &group), row)| (group, Entry { head, row: row as u32, group }))
        });
        let finish = |(block, groups): (usize, Range<usize>)| {
            let entries = || entries.get(block).iter().map(|&entry| (entry.group as usize - groups.start, entry));
            results(pick, &all, Buckets::new(groups.len(), entries), &wanted[groups], merge.collation)
        };
        Ok(merge.blocks().map(finish).collect())
    }
}

fn results(pick: Pick, all: &Candidates, mut filed: Buckets<Entry>, wanted: &[u32], collation: &Collation) -> Column {
    let (mut rows, mut counts) = (Vec::with_capacity(filed.items.len()), Vec::with_capacity(wanted.len()));
    for (group, &n) in wanted.iter().enumerate() {
        let winners = all.select(filed.get_mut(group), n as usize, collation);
        winners.sort_unstable_by(|a, b| all.order(a, b, collation));
        if pick.from_end && pick.order != PickOrder::Value {
            // Back into the order of the sort, in which equal keys stay in the order of the input.
            let tie = |a: &Entry, b: &Entry| {
                a.head == b.head && all.keys.compare(a.row as usize, &all.keys, b.row as usize, collation).is_eq()
            };
            winners.reverse();
            winners.chunk_by_mut(tie).for_each(<[Entry]>::reverse);
        }
        rows.extend(winners.iter().map(|entry| entry.row));
        counts.push(winners.len() as u32);
    }
    let values = all.outputs.take(&rows.into());
    if pick.many {
        return Arrays::with_lengths(counts.into_iter(), values);
    }
    let nulls = Column::null(counts.len() - values.len());
    Column::merge(counts.iter().map(|&count| count as usize), vec![nulls, values])
}
