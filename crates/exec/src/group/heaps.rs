//! The best n rows of each group: `{$bottomN: {n: 3, sortBy: {rating: -1}, output: "$title"}}`, and with other keys
//! `$topN`, `$min`, `$max`, `$first`, `$last` and their kin.

use std::ops::Range;

use aggrow_column::{Arrays, Batch, Column, Kind, Rows, slices};
use aggrow_functions::accumulators::{Pick, PickOrder, constant_count_to_pick, count_to_pick};
use aggrow_value::{Collation, Constant, Result, Value};
use rayon::prelude::*;

use super::accumulator::{Accumulator, Input, Merge, states};
use super::extremes::Extremes;
use super::piece::{Items, numbers, numbers_of, positions, positions_of};
use crate::buckets::Buckets;
use crate::expr::Scope;
use crate::sort::best::{Best, EXCLUDED, Finished, Offer};
use crate::sort::candidates::{Candidates, Entry};
use crate::sort::keys::Keys;

pub struct GroupedHeaps {
    pick: Pick,
    /// How many keys its `sortBy` has.
    sort_keys: usize,
    best: Best,
    extremes: Extremes,
}

impl GroupedHeaps {
    pub fn new(pick: Pick, sort_keys: usize) -> GroupedHeaps {
        GroupedHeaps {
            pick,
            sort_keys,
            best: Best::default(),
            extremes: Extremes::default(),
        }
    }

    fn finish(self) -> Finished {
        let mut finished = self.best.finish();
        finished
            .candidates
            .extend(self.extremes.candidates(self.pick.from_end));
        finished
    }

    fn add_groups(&mut self, input: &Input<'_>) -> Result<()> {
        let (name, new) = (
            input.accumulation.accumulator.name,
            input.group_count - self.best.groups(),
        );
        match &input.accumulation.n {
            None => self.best.add_groups(new, 1),
            Some(n) if let Some(n) = n.as_constant() => self
                .best
                .add_groups(new, constant_count_to_pick(name, self.pick, n.get())?),
            Some(n) => {
                // The expression sees the fields of a key that is an object, and nothing of any other key.
                let is_object = |part: &Column| part.kind().is_some_and(Kind::is_object);
                let ids = input.new_ids.map_parts(|part| {
                    if is_object(part) {
                        part.clone()
                    } else {
                        Column::missing(part.len())
                    }
                });
                let counts = Scope::within(
                    &Batch::new(ids),
                    input.scope.collation,
                    input.scope.guard.resources,
                )
                .evaluate(n)?;
                counts.try_for_each(|n, _| {
                    count_to_pick(name, n).map(|n| self.best.add_groups(1, n))
                })?;
            }
        }
        Ok(())
    }
}

impl Accumulator for GroupedHeaps {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        self.add_groups(input)?;
        let &Input {
            accumulation,
            batch,
            scope,
            groups,
            order,
            position,
            ..
        } = input;
        let (expr, collation, from_end) =
            (&accumulation.input, scope.collation, self.pick.from_end);
        // An output that can fail must do so for a losing row too. Any other is computed for the contenders alone.
        let is_by_value = self.pick.order == PickOrder::Value;
        let is_eager = expr.can_fail() || is_by_value || self.pick.order == PickOrder::Present;
        let values = is_eager.then(|| scope.evaluate(expr)).transpose()?;
        let is_extreme = is_by_value && !self.pick.many && order.0.is_empty();
        if is_extreme
            && values
                .as_ref()
                .is_some_and(|values| self.extremes.update(values, input, from_end))
        {
            return Ok(());
        }
        let mut keys = match (&accumulation.sort_by, &values) {
            (Some(by), _) => Keys::of(by, batch, from_end, collation)?,
            (None, Some(values)) if is_by_value => Keys::single(values, from_end),
            _ => Keys::default(),
        };
        let is_reversed = from_end && keys.0.is_empty();
        keys.0.extend(
            order
                .0
                .iter()
                .map(|(column, descending)| (column.clone(), *descending != is_reversed)),
        );
        let offer = Offer {
            keys: &keys,
            prefixes: &[],
            groups,
            position,
            is_reversed,
            collation,
        };
        let mut prefixes = self.best.prefixes(&offer);
        let excluded = values.as_ref().and_then(|values| match self.pick.order {
            PickOrder::Value => Some(values.nullish()),
            PickOrder::Present => Some(values.mask_kinds(|kind| kind == Kind::Missing)),
            PickOrder::Position | PickOrder::SortBy => None,
        });
        excluded
            .iter()
            .flat_map(|mask| mask.set_indices())
            .for_each(|row| prefixes[row] = EXCLUDED);
        let offer = Offer {
            prefixes: &prefixes,
            ..offer
        };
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

    fn bytes(&self) -> usize {
        self.best.bytes() + self.extremes.bytes()
    }

    fn shrink(&mut self, collation: &Collation) {
        self.best.shrink(collation);
    }

    fn export(self: Box<Self>) -> Items {
        export(self.finish())
    }

    fn import(&mut self, items: Items, group_count: usize, collation: &Collation) {
        import(&mut self.best, items, group_count, collation);
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &Merge<'_>,
    ) -> Result<Vec<Column>> {
        let (pick, sort_keys) = (self.pick, self.sort_keys);
        let threads = states(*self, others)
            .into_par_iter()
            .map(GroupedHeaps::finish)
            .collect();
        let arrange = |all: &Candidates, winners: &mut [Entry]| {
            if pick.from_end && pick.order != PickOrder::Value {
                // Back into the order of the sort, in which equal keys stay in the order of the input.
                let is_equal = |(key, _): &(Column, bool), a: &Entry, b: &Entry| {
                    key.compare(a.row as usize, key, b.row as usize, merge.collation)
                        .is_eq()
                };
                let tie = |a: &Entry, b: &Entry| {
                    a.prefix == b.prefix
                        && sort_keys > 0
                        && all.keys.0[..sort_keys]
                            .iter()
                            .all(|key| is_equal(key, a, b))
                };
                winners.reverse();
                winners.chunk_by_mut(tie).for_each(<[Entry]>::reverse);
            }
        };
        let (all, blocks) = winners(threads, merge, arrange);
        let outputs = all
            .keys
            .0
            .first()
            .filter(|_| pick.order == PickOrder::Value)
            .map_or(&all.outputs, |(key, _)| key);
        let results = |(rows, counts): (Rows, Vec<u32>)| match outputs.take(&rows) {
            values if pick.many => Arrays::with_lengths(counts.into_iter(), values),
            values => Column::merge(
                counts.iter().map(|&count| count as usize),
                vec![Column::null(counts.len() - rows.len()), values],
            ),
        };
        Ok(blocks.into_par_iter().map(results).collect())
    }
}

/// Each candidate's keys, and then its position, its output and how many rows its group wants.
pub fn export(Finished { wanted, candidates }: Finished) -> Items {
    let Candidates {
        mut keys,
        positions: own,
        groups,
        outputs,
    } = Candidates::concat(candidates);
    let wanted = match wanted[..] {
        [n, ..] if wanted.iter().all(|&own| own == n) => {
            Column::Constant(Constant::fixed(Value::Long(n.into())), own.len())
        }
        _ => numbers(groups.iter().map(|&group| wanted[group as usize]).collect()),
    };
    keys.0
        .extend([positions(own), outputs, wanted].map(|column| (column, false)));
    Items {
        groups,
        values: keys.pack(),
    }
}

/// Undoes [`export`], but leaves what the groups want as its column. `None` if there are no items.
pub fn candidates(Items { groups, values }: Items) -> Option<(Candidates, Column)> {
    let mut keys = Keys::into_unpacked(values);
    let mut last = || Some(keys.0.pop().filter(|_| !groups.is_empty())?.0);
    let (wanted, outputs, positions) = (last()?, last()?, positions_of(last()?));
    Some((
        Candidates {
            keys,
            positions,
            groups,
            outputs,
        },
        wanted,
    ))
}

pub fn import(best: &mut Best, items: Items, group_count: usize, collation: &Collation) {
    let known = best.groups();
    let Some((candidates, wanted)) = candidates(items) else {
        return best.add_groups(group_count - known, 1);
    };
    let groups = candidates.groups.iter().copied();
    if let Column::Constant(n, _) = wanted {
        let n = n.get().as_exact_i64().unwrap_or(1) as u32;
        best.add_groups(group_count - known, n as usize);
        groups
            .filter(|&group| (group as usize) < known)
            .for_each(|group| best.want(group, n));
    } else {
        best.add_groups(group_count - known, 1);
        groups
            .zip(numbers_of(wanted))
            .for_each(|(group, n)| best.want(group, n));
    }
    best.push(candidates, collation);
}

/// The candidates of all threads; and for each block, the rows among them of its groups' winners, and how many each
/// group has. `arrange` gets a group's winners with the best first.
pub fn winners(
    threads: Vec<Finished>,
    merge: &Merge<'_>,
    arrange: impl Fn(&Candidates, &mut [Entry]) + Sync,
) -> (Candidates, Vec<(Rows, Vec<u32>)>) {
    let (mut wanted, mut parts, collation) = (vec![0; merge.groups], Vec::new(), merge.collation);
    for (
        thread,
        Finished {
            wanted: own,
            candidates,
        },
    ) in threads.into_iter().enumerate()
    {
        // A group that was imported without candidates has not learnt its n, and wants one.
        merge.targets[thread]
            .iter()
            .zip(own)
            .for_each(|(&group, n)| wanted[group as usize] = n.max(wanted[group as usize]));
        parts.extend(
            candidates
                .into_iter()
                .map(|candidates| (thread, candidates)),
        );
    }
    let prepare = |(thread, mut part): (usize, Candidates)| {
        merge.renumber(thread, &mut part.groups);
        (part.prefixes(collation), part)
    };
    let (prefixes, parts): (Vec<_>, Vec<_>) = parts.into_par_iter().map(prepare).unzip();
    let (prefixes, all) = (slices::join_owned(prefixes), Candidates::concat(parts));
    let entries = merge.by_block(all.len(), |rows| {
        let pairs = prefixes[rows.clone()].iter().zip(&all.groups[rows.clone()]);
        pairs.zip(rows).map(|((&prefix, &group), row)| {
            (
                group,
                Entry {
                    prefix,
                    row: row as u32,
                    group,
                },
            )
        })
    });
    let select = |(block, groups): (usize, Range<usize>)| {
        let entries = || {
            entries
                .get(block)
                .iter()
                .map(|&entry| (entry.group as usize - groups.start, entry))
        };
        let (mut filed, mut rows, mut counts) = (
            Buckets::new(groups.len(), entries),
            Vec::new(),
            Vec::with_capacity(groups.len()),
        );
        for (group, &n) in wanted[groups.clone()].iter().enumerate() {
            let winners = all.select(filed.get_mut(group), n as usize, collation);
            winners.sort_unstable_by(|a, b| all.order(a, b, collation));
            arrange(&all, winners);
            rows.extend(winners.iter().map(|entry| entry.row));
            counts.push(winners.len() as u32);
        }
        (rows.into(), counts)
    };
    let blocks = merge.blocks().map(select).collect();
    (all, blocks)
}
