//! The best n rows of each group: `{$bottomN: {n: 3, sortBy: {rating: -1}, output: "$title"}}`, and with other keys
//! `$topN`, `$min`, `$max`, `$first`, `$last` and their kin.
//!
//! Each thread keeps a [`GroupedTopK`]. To pick from the end of an order, it ranks rows by the reversed keys, and the
//! merge puts each group's winners back into the order of the sort.

use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Column, Kind, Rows, slices};
use aggrow_functions::accumulators::{PickOrder, constant_count_to_pick, count_to_pick};
use aggrow_value::{Collation, Constant, Result, Value};
use rayon::prelude::*;

use super::accumulator::{Accumulator, AccumulatorInput, downcast_all};
use super::extremes::Extremes;
use super::merge::{Block, GroupMerge};
use super::spec::{HeapSize, Heaps};
use super::state_rows::{StateRows, numbers_column, numbers_of, positions_column, positions_of};
use crate::expr::Scope;
use crate::primitives::buckets::Buckets;
use crate::primitives::sort::{KeyColumn, SortKeys};
use crate::primitives::top_k::{Candidates, EXCLUDED, Entry, Finalists, GroupedTopK};

pub struct GroupedHeaps {
    spec: Arc<Heaps>,
    top_k: GroupedTopK,
    extremes: Extremes,
    /// How many groups the extremes cover. The heaps get them only when they are needed.
    extreme_groups: usize,
}

impl GroupedHeaps {
    pub fn new(spec: Arc<Heaps>) -> GroupedHeaps {
        GroupedHeaps {
            spec,
            top_k: GroupedTopK::default(),
            extremes: Extremes::default(),
            extreme_groups: 0,
        }
    }

    fn finish(mut self) -> Finalists {
        if self.extreme_groups > self.top_k.group_count() {
            self.top_k.grow_to(self.extreme_groups, 1);
        }
        let mut finalists = self.top_k.finish();
        finalists
            .candidates
            .extend(self.extremes.candidates(self.spec.pick.from_end));
        finalists
    }

    fn add_groups(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        let name = input.function.accumulator;
        match &self.spec.size {
            HeapSize::One => self.top_k.grow_to(input.group_count, 1),
            HeapSize::Constant(n) => {
                let n = constant_count_to_pick(name, self.spec.pick, n.get())?;
                self.top_k.grow_to(input.group_count, n);
            }
            HeapSize::PerGroup(n) => {
                // The expression sees the fields of a key that is an object, and nothing of any other key.
                let ids = input.new_ids.map_parts(|part| match part.kind() {
                    Some(kind) if kind.is_object() => part.clone(),
                    _ => Column::missing(part.len()),
                });
                let sizes = n.evaluate(&Scope::new(&Batch::new(ids), input.context))?;
                sizes.try_for_each(|n, _| -> Result<()> {
                    self.top_k
                        .grow_to(self.top_k.group_count() + 1, count_to_pick(name, n)?);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// The keys by which the best row is the least.
    fn keys(&self, input: &AccumulatorInput<'_>, values: Option<&Column>) -> Result<SortKeys> {
        let pick = self.spec.pick;
        let mut keys = match (&self.spec.sort_by, values) {
            (Some(by), _) => {
                SortKeys::of(by, input.batch, pick.from_end, &input.context.collation)?
            }
            (None, Some(values)) if pick.order == PickOrder::Value => {
                SortKeys::single(values, pick.from_end)
            }
            _ => SortKeys::default(),
        };
        keys.columns
            .extend(input.order.columns.iter().map(|key| KeyColumn {
                values: key.values.clone(),
                descending: key.descending != self.later_wins(),
            }));
        Ok(keys)
    }

    /// Whether it picks from the end of the input's own order, as `$last` does.
    fn later_wins(&self) -> bool {
        let pick = self.spec.pick;
        let has_sort_keys = self
            .spec
            .sort_by
            .as_ref()
            .is_some_and(|by| !by.0.is_empty());
        pick.from_end && pick.order != PickOrder::Value && !has_sort_keys
    }
}

impl Accumulator for GroupedHeaps {
    fn update(&mut self, input: &AccumulatorInput<'_>) -> Result<()> {
        if !self.spec.keeps_extremes {
            self.add_groups(input)?;
        }
        let pick = self.spec.pick;
        let values = if self.spec.defers_output {
            None
        } else {
            Some(input.values()?)
        };
        match values.as_ref().filter(|_| self.spec.keeps_extremes) {
            Some(values) if Extremes::can_take(values) => {
                self.extremes.update(values, input, pick.from_end);
                self.extreme_groups = input.group_count;
                return Ok(());
            }
            Some(_) => self.add_groups(input)?,
            None => {}
        }
        let keys = self.keys(input, values.as_ref())?;
        let later_wins = self.later_wins();
        let mut rows = self.top_k.input(
            &keys,
            input.groups,
            input.position,
            later_wins,
            &input.context.collation,
        );
        let excluded = values.as_ref().and_then(|values| match pick.order {
            PickOrder::Value => Some(values.nullish()),
            PickOrder::Present => Some(values.mask_kinds(|kind| kind == Kind::Missing)),
            PickOrder::Position | PickOrder::SortBy => None,
        });
        for row in excluded.iter().flat_map(|mask| mask.set_indices()) {
            rows.prefixes[row] = EXCLUDED;
        }
        let contenders = self.top_k.contenders(&rows, u64::MAX);
        let outputs = match values {
            // The key is the output.
            _ if pick.order == PickOrder::Value => Column::missing(contenders.len()),
            Some(values) => values.take(&contenders).missing_as_null(),
            None if contenders.len() == input.batch.len() => input.values()?.missing_as_null(),
            None => input
                .function
                .input
                .evaluate(&input.scope.take(&contenders))?
                .missing_as_null(),
        };
        self.top_k.add(&rows, &contenders, &outputs);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.top_k.bytes() + self.extremes.bytes()
    }

    fn prune(&mut self, collation: &Collation) {
        self.top_k.drop_surplus(collation);
    }

    fn shrink(&mut self, collation: &Collation) {
        self.top_k.shrink(collation);
    }

    fn export(self: Box<Self>) -> StateRows {
        export(self.finish())
    }

    fn import(&mut self, state: StateRows, group_count: usize, collation: &Collation) {
        let known = self.top_k.group_count();
        let Some(Exported { candidates, wanted }) = Exported::of(state) else {
            self.top_k.grow_to(group_count, 1);
            return;
        };
        let groups = candidates.groups.iter().copied();
        if let Column::Constant(n, _) = wanted {
            let n = n.get().as_exact_i64().unwrap_or(1) as u32;
            self.top_k.grow_to(group_count, n as usize);
            for group in groups.filter(|&group| (group as usize) < known) {
                self.top_k.set_wanted(group, n);
            }
        } else {
            self.top_k.grow_to(group_count, 1);
            for (group, n) in groups.zip(numbers_of(wanted)) {
                self.top_k.set_wanted(group, n);
            }
        }
        self.top_k.push(candidates, collation);
    }

    fn merge(
        self: Box<Self>,
        others: Vec<Box<dyn Accumulator>>,
        merge: &GroupMerge<'_>,
    ) -> Result<Vec<Column>> {
        let pick = self.spec.pick;
        let sort_keys = self.spec.sort_by.as_ref().map_or(0, |by| by.0.len());
        let states = downcast_all(*self, others);
        let extremes = Vec::from_iter(states.iter().map(|state| &state.extremes));
        if states.iter().all(|state| state.top_k.group_count() == 0)
            && let Some(results) = Extremes::merge(&extremes, merge, pick.from_end)
        {
            return Ok(results);
        }
        let threads = states.into_par_iter().map(GroupedHeaps::finish).collect();
        let Winners { candidates, blocks } =
            select_winners(threads, merge, |candidates, winners| {
                if pick.from_end && pick.order != PickOrder::Value {
                    restore_sort_order(winners, &candidates.keys, sort_keys, merge.collation);
                }
            });
        let outputs = match candidates.keys.columns.first() {
            Some(key) if pick.order == PickOrder::Value => &key.values,
            _ => &candidates.outputs,
        };
        let results = |BlockWinners { rows, counts }| {
            let values = outputs.take(&rows);
            if pick.many {
                return Arrays::with_lengths(counts.into_iter(), values);
            }
            let nulls = Column::null(counts.len() - rows.len());
            Column::merge(
                counts.iter().map(|&count| count as usize),
                vec![nulls, values],
            )
        };
        Ok(blocks.into_par_iter().map(results).collect())
    }
}

/// Turns winners from the end of an order, the best first, back into that order. Those that are equal in the first
/// `sort_keys` keys stay in the order of the input.
#[inline]
fn restore_sort_order(
    winners: &mut [Entry],
    keys: &SortKeys,
    sort_keys: usize,
    collation: &Collation,
) {
    let is_tie = |a: &Entry, b: &Entry| {
        let is_equal = |key: &KeyColumn| {
            key.values
                .compare(a.row as usize, &key.values, b.row as usize, collation)
                .is_eq()
        };
        a.prefix == b.prefix && sort_keys > 0 && keys.columns[..sort_keys].iter().all(is_equal)
    };
    winners.reverse();
    winners.chunk_by_mut(is_tie).for_each(<[Entry]>::reverse);
}

/// A row for each candidate: its keys, and then its position, its output and how many rows its group wants.
pub fn export(Finalists { wanted, candidates }: Finalists) -> StateRows {
    let Candidates {
        mut keys,
        positions,
        groups,
        outputs,
    } = Candidates::concat(candidates);
    let wanted = match wanted[..] {
        [n, ..] if wanted.iter().all(|&own| own == n) => {
            Column::Constant(Constant::fixed(Value::Long(n.into())), groups.len())
        }
        _ => numbers_column(groups.iter().map(|&group| wanted[group as usize]).collect()),
    };
    keys.columns
        .extend([positions_column(positions), outputs, wanted].map(KeyColumn::ascending));
    StateRows {
        groups,
        values: keys.pack(),
    }
}

struct Exported {
    candidates: Candidates,
    /// For each candidate, how many rows its group wants.
    wanted: Column,
}

impl Exported {
    /// Undoes [`export`]. `None` if there are no rows.
    fn of(StateRows { groups, values }: StateRows) -> Option<Exported> {
        if groups.is_empty() {
            return None;
        }
        let mut keys = SortKeys::unpack(values);
        let wanted = keys.columns.pop()?.values;
        let outputs = keys.columns.pop()?.values;
        let positions = positions_of(keys.columns.pop()?.values);
        Some(Exported {
            candidates: Candidates {
                keys,
                positions,
                groups,
                outputs,
            },
            wanted,
        })
    }
}

/// The candidates in what [`export`] gave, if there are any.
pub fn exported_candidates(state: StateRows) -> Option<Candidates> {
    Exported::of(state).map(|exported| exported.candidates)
}

pub struct Winners {
    /// Those of all threads.
    pub candidates: Candidates,
    pub blocks: Vec<BlockWinners>,
}

pub struct BlockWinners {
    /// Rows of the candidates, one group after another.
    pub rows: Rows,
    /// How many each group has.
    pub counts: Vec<u32>,
}

/// Selects each merged group's winners from the finalists of all threads. `reorder` gets them with the best first.
pub fn select_winners(
    threads: Vec<Finalists>,
    merge: &GroupMerge<'_>,
    reorder: impl Fn(&Candidates, &mut [Entry]) + Sync,
) -> Winners {
    let collation = merge.collation;
    let mut wanted = vec![0; merge.group_count];
    let mut parts = Vec::new();
    for (thread, finalists) in threads.into_iter().enumerate() {
        // A group that was imported without candidates has not learnt its n, and wants one.
        for (&group, n) in merge.targets[thread].iter().zip(finalists.wanted) {
            wanted[group as usize] = n.max(wanted[group as usize]);
        }
        parts.extend(finalists.candidates.into_iter().map(|part| (thread, part)));
    }
    let prepare = |(thread, mut part): (usize, Candidates)| {
        merge.renumber(thread, &mut part.groups);
        (part.prefixes(collation), part)
    };
    let (prefixes, parts): (Vec<_>, Vec<_>) = parts.into_par_iter().map(prepare).unzip();
    let prefixes = slices::join_owned(prefixes);
    let candidates = Candidates::concat(parts);
    let by_block = merge.scatter_to_blocks(candidates.len(), |rows| {
        let pairs = prefixes[rows.clone()]
            .iter()
            .zip(&candidates.groups[rows.clone()]);
        pairs.zip(rows).map(|((&prefix, &group), row)| {
            let row = row as u32;
            (group, Entry { prefix, row, group })
        })
    });
    let select = |Block { number, groups }| {
        let entries = || {
            by_block
                .get(number)
                .iter()
                .map(|&entry| (entry.group as usize - groups.start, entry))
        };
        let mut by_group = Buckets::scatter(groups.len(), entries);
        let mut rows = Vec::new();
        let mut counts = Vec::with_capacity(groups.len());
        for (group, &n) in wanted[groups.clone()].iter().enumerate() {
            let winners = candidates.select(by_group.get_mut(group), n as usize, collation);
            winners.sort_unstable_by(|a, b| candidates.compare(a, b, collation));
            reorder(&candidates, winners);
            rows.extend(winners.iter().map(|entry| entry.row));
            counts.push(winners.len() as u32);
        }
        BlockWinners {
            rows: rows.into(),
            counts,
        }
    };
    let blocks = merge.blocks().map(select).collect();
    Winners { candidates, blocks }
}
