//! One thread's groups.

use std::num::NonZero;

use aggrow_column::{Batch, Column, Kind, Rows, slices};
use aggrow_value::{Collation, Result};

use super::accumulator::{self, Accumulator, Input};
use super::interner::KeyTable;
use super::piece::{Items, Piece};
use super::{Grouper, heaps};
use crate::expr::Scope;
use crate::runtime::resources::Reservation;
use crate::sort::best::{Best, Finished, Offer};
use crate::sort::candidates::Candidates;
use crate::sort::keys::Keys;
use crate::sort::keys_of;

/// What matching a key with those of other threads needs, beside a copy of it.
const WORKING_BYTES: usize = 32;

pub struct Table {
    ids: KeyTable,
    /// The groups that are not in `ids`. Their keys may repeat.
    pub appended: usize,
    pub arrivals: Vec<Arrival>,
    arrival_bytes: usize,
    /// The first row of each group, with its `_id`. It is kept only where rows do not come in the order that counts.
    leaders: Best,
    pub accumulators: Vec<Box<dyn Accumulator>>,
    pub reservation: Reservation,
}

/// The groups that one batch has added to a table, in the order of their first rows.
pub struct Arrival {
    pub position: u64,
    /// Those of each group, if they come from another process. They rise.
    pub positions: Vec<u64>,
    pub groups: Vec<u32>,
    /// The parts of their keys.
    pub keys: Vec<Column>,
}

/// Each part of the keys of some arrivals.
pub fn keys_of_all<'a>(
    arrivals: impl Iterator<Item = &'a Arrival> + Clone,
    parts: usize,
) -> Vec<Column> {
    let part = |part: usize| {
        arrivals
            .clone()
            .map(|arrival| arrival.keys[part].clone())
            .collect::<Vec<_>>()
    };
    (0..parts)
        .map(|index| Column::concat(&part(index)))
        .collect()
}

impl Table {
    pub fn new(grouper: &Grouper<'_>) -> Table {
        Table {
            ids: KeyTable::new(grouper.stage.key.parts.len()),
            appended: 0,
            arrivals: Vec::new(),
            arrival_bytes: 0,
            leaders: Best::default(),
            accumulators: grouper
                .stage
                .accumulations
                .iter()
                .map(accumulator::new)
                .collect(),
            reservation: grouper.context.resources.reserve(),
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len() + self.appended
    }

    /// The memory that it has, and will need to finish.
    pub fn bytes(&self) -> usize {
        let states: usize = self.accumulators.iter().map(|state| state.bytes()).sum();
        self.ids.bytes()
            + 2 * self.arrival_bytes
            + WORKING_BYTES * self.len()
            + self.leaders.bytes()
            + states
    }

    pub fn overflows(&mut self) -> bool {
        self.reservation.overflows_at(self.bytes())
    }

    /// The group of each row, and the keys of the new groups.
    fn enter(
        &mut self,
        parts: &[Column],
        position: u64,
        grouper: &Grouper<'_>,
    ) -> (Vec<u32>, Vec<Column>) {
        let (groups, mut rows) = self.ids.intern(parts, &grouper.context.collation);
        let keys_at = |rows: &[u32]| {
            let rows = Rows::from(rows.to_vec());
            parts
                .iter()
                .map(|part| part.take(&rows).compacted())
                .collect::<Vec<Column>>()
        };
        let (new_keys, is_sorted) = (keys_at(&rows), rows.is_sorted());
        if !rows.is_empty() {
            rows.sort_unstable();
            let keys = if is_sorted {
                new_keys.clone()
            } else {
                keys_at(&rows)
            };
            self.arrival_bytes += keys.iter().map(Column::bytes).sum::<usize>();
            self.arrivals.push(Arrival {
                position,
                positions: Vec::new(),
                groups: rows.iter().map(|&row| groups[row as usize]).collect(),
                keys,
            });
        }
        (groups, new_keys)
    }

    pub fn consume(&mut self, batch: &Batch, position: u64, grouper: &Grouper<'_>) -> Result<()> {
        let (stage, collation) = (&grouper.stage, &grouper.context.collation);
        let batch = &batch.with_documents(batch.documents.project(&grouper.paths));
        let scope = &Scope::new(batch, grouper.context);
        let mut parts = scope.evaluate_all(&stage.key.parts)?;
        if let [only] = &mut parts[..] {
            *only = only.missing_as_null();
        }
        let (groups, new_keys) = self.enter(&parts, position, grouper);
        let (groups, new_ids, group_count) = (&groups[..], &grouper.id(new_keys), self.len());
        let order = &stage
            .order
            .as_ref()
            .map_or(Ok(Keys::default()), |sort| keys_of(sort, batch, collation))?;
        if stage.order.is_some() {
            self.leaders
                .add_groups(group_count - self.leaders.groups(), 1);
            let offer = Offer {
                keys: order,
                prefixes: &[],
                groups,
                position,
                is_reversed: false,
                collation,
            };
            let offer = Offer {
                prefixes: &self.leaders.prefixes(&offer),
                ..offer
            };
            let rows = self.leaders.contenders(&offer, u64::MAX);
            self.leaders
                .add(&offer, &rows, &grouper.id(parts).take(&rows));
        }
        for (accumulation, state) in stage.accumulations.iter().zip(&mut self.accumulators) {
            let input = Input {
                accumulation,
                batch,
                scope,
                groups,
                group_count,
                new_ids,
                order,
                position,
            };
            state
                .update(&input)
                .map_err(|error| error.at(accumulation.span))?;
        }
        Ok(())
    }

    pub fn shrink(&mut self, collation: &Collation) {
        self.leaders.shrink(collation);
        self.accumulators
            .iter_mut()
            .for_each(|state| state.shrink(collation));
    }

    pub fn has_leaders(&self) -> bool {
        self.leaders.groups() > 0
    }

    /// The first rows of the groups, for a table that has no leaders, with no outputs.
    fn first_rows(&self) -> Candidates {
        let (mut positions, groups) = (
            Vec::new(),
            slices::join(self.arrivals.iter().map(|arrival| &arrival.groups[..])),
        );
        for arrival in &self.arrivals {
            positions.extend_from_slice(&arrival.positions);
            positions
                .extend((arrival.position..).take(arrival.groups.len() - arrival.positions.len()));
        }
        Candidates {
            keys: Keys::default(),
            positions,
            outputs: Column::missing(groups.len()),
            groups,
        }
    }

    /// Its leaders; or else its groups' first rows, as such.
    pub fn take_leaders(&mut self, grouper: &Grouper<'_>) -> Finished {
        if self.has_leaders() {
            return std::mem::take(&mut self.leaders).finish();
        }
        let outputs = grouper.id(keys_of_all(
            self.arrivals.iter(),
            grouper.stage.key.parts.len(),
        ));
        Finished {
            wanted: vec![1; self.len()],
            candidates: vec![Candidates {
                outputs,
                ..self.first_rows()
            }],
        }
    }

    /// `None` if it is empty. The reservation is for the piece.
    pub fn export(mut self, grouper: &Grouper<'_>) -> Option<(Piece, Reservation)> {
        let (len, mut leaders) = (
            NonZero::new(self.len())?.get(),
            std::mem::take(&mut self.leaders).finish(),
        );
        self.ids = KeyTable::new(1);
        if leaders.candidates.is_empty() {
            // Their `_id`s are the keys, which need not travel twice.
            leaders = Finished {
                wanted: vec![1; len],
                candidates: vec![self.first_rows()],
            };
        }
        let states = self.accumulators.into_iter().map(|state| state.export());
        let mut states: Vec<Items> = [heaps::export(leaders)].into_iter().chain(states).collect();
        let groups = self.arrivals.iter().flat_map(|arrival| &arrival.groups);
        if !self
            .arrivals
            .iter()
            .all(|arrival| arrival.groups.is_sorted())
        {
            let mut rows = vec![0; len];
            groups
                .zip(0..)
                .for_each(|(&group, row)| rows[group as usize] = row);
            states
                .iter_mut()
                .flat_map(|items| &mut items.groups)
                .for_each(|group| *group = rows[*group as usize]);
        }
        let keys = keys_of_all(self.arrivals.iter(), grouper.stage.key.parts.len());
        Some((Piece { keys, states }, self.reservation))
    }

    /// Adds a piece of a table that was exported.
    pub fn import(&mut self, Piece { keys, states }: Piece, grouper: &Grouper<'_>) {
        let (groups, _) = self.enter(&keys, self.arrivals.len() as u64, grouper);
        let (count, collation, mut states) =
            (self.len(), &grouper.context.collation, states.into_iter());
        let renumber = |own: &mut [u32]| {
            own.iter_mut()
                .for_each(|group| *group = groups[*group as usize])
        };
        if let Some((mut leaders, _)) = states.next().and_then(heaps::candidates) {
            if leaders.outputs.kind() == Some(Kind::Missing) {
                leaders.outputs = grouper.id(keys).take(&leaders.groups.clone().into());
            }
            renumber(&mut leaders.groups);
            self.add_leaders(leaders, collation);
        }
        for (state, mut items) in self.accumulators.iter_mut().zip(states) {
            renumber(&mut items.groups);
            state.import(items, count, collation);
        }
    }

    /// Adds a piece of a task's table without looking up its keys, which are matched only at the end. Such a table takes
    /// nothing else.
    pub fn append(&mut self, piece: Piece, grouper: &Grouper<'_>) {
        let (first, count, collation) = (
            self.appended as u32,
            self.appended + piece.len(),
            &grouper.context.collation,
        );
        let mut states = piece.states.into_iter().map(|mut items| {
            items.groups.iter_mut().for_each(|group| *group += first);
            items
        });
        let (groups, keys, mut positions) =
            ((first..count as u32).collect(), piece.keys, Vec::new());
        self.appended = count;
        match states.next().and_then(heaps::candidates) {
            // These are one for each key, in the same order.
            Some((leaders, _)) if grouper.stage.order.is_none() => positions = leaders.positions,
            leaders => leaders
                .into_iter()
                .for_each(|(leaders, _)| self.add_leaders(leaders, collation)),
        }
        self.accumulators
            .iter_mut()
            .zip(states)
            .for_each(|(state, items)| state.append(items, count, collation));
        self.arrival_bytes +=
            keys.iter().map(Column::bytes).sum::<usize>() + size_of_val(&positions[..]);
        self.arrivals.push(Arrival {
            position: positions.first().copied().unwrap_or(0),
            positions,
            groups,
            keys,
        });
    }

    fn add_leaders(&mut self, leaders: Candidates, collation: &Collation) {
        self.leaders
            .add_groups(self.len() - self.leaders.groups(), 1);
        self.leaders.push(leaders, collation);
    }
}
