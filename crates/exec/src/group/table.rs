//! One thread's groups.

use aggrow_column::{Batch, Column, Kind, Rows};
use aggrow_value::{Collation, Result};

use super::accumulator::{self, Accumulator, Input, Items};
use super::interner::KeyTable;
use super::spill::numbers_of;
use super::{Grouper, heaps};
use crate::eval::Scope;
use crate::resources::Reservation;
use crate::sort::best::{Best, Offer};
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
    pub leaders: Best,
    pub accumulators: Vec<Box<dyn Accumulator>>,
    pub reservation: Reservation,
}

/// The groups that one batch has added to a table, in the order of their first rows.
pub struct Arrival {
    pub position: u64,
    pub groups: Vec<u32>,
    /// The parts of their keys.
    pub keys: Vec<Column>,
}

/// Each part of the keys of some arrivals.
pub fn keys_of_all<'a>(arrivals: impl Iterator<Item = &'a Arrival> + Clone, parts: usize) -> Vec<Column> {
    let part = |part: usize| arrivals.clone().map(|arrival| arrival.keys[part].clone()).collect::<Vec<_>>();
    (0..parts).map(|index| Column::concat(&part(index))).collect()
}

impl Table {
    pub fn new(grouper: &Grouper<'_>) -> Table {
        Table {
            ids: KeyTable::new(grouper.stage.key.parts.len()),
            appended: 0,
            arrivals: Vec::new(),
            arrival_bytes: 0,
            leaders: Best::default(),
            accumulators: grouper.stage.accumulations.iter().map(accumulator::new).collect(),
            reservation: grouper.operator.resources.reserve(),
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len() + self.appended
    }

    /// The memory that it has, and will need to finish.
    pub fn bytes(&self) -> usize {
        let states: usize = self.accumulators.iter().map(|state| state.bytes()).sum();
        self.ids.bytes() + 2 * self.arrival_bytes + WORKING_BYTES * self.len() + self.leaders.bytes() + states
    }

    pub fn overflows(&mut self) -> bool {
        self.reservation.overflows_at(self.bytes())
    }

    /// The group of each row, and the keys of the new groups.
    fn enter(&mut self, parts: &[Column], position: u64, grouper: &Grouper<'_>) -> (Vec<u32>, Vec<Column>) {
        let (groups, mut rows) = self.ids.intern(parts, &grouper.operator.collation);
        let keys_at = |rows: &[u32]| {
            let rows = Rows::from(rows.to_vec());
            parts.iter().map(|part| part.take(&rows).compacted()).collect::<Vec<Column>>()
        };
        let (new_keys, is_sorted) = (keys_at(&rows), rows.is_sorted());
        if !rows.is_empty() {
            rows.sort_unstable();
            let keys = if is_sorted { new_keys.clone() } else { keys_at(&rows) };
            self.arrival_bytes += keys.iter().map(Column::bytes).sum::<usize>();
            self.arrivals.push(Arrival {
                position,
                groups: rows.iter().map(|&row| groups[row as usize]).collect(),
                keys,
            });
        }
        (groups, new_keys)
    }

    pub fn consume(&mut self, batch: &Batch, position: u64, grouper: &Grouper<'_>) -> Result<()> {
        let (stage, collation) = (&grouper.stage, &grouper.operator.collation);
        let batch = &batch.with_documents(batch.documents.cut(&grouper.paths));
        let scope = &Scope::new(batch, grouper.operator);
        let mut parts = scope.evaluate_all(&stage.key.parts)?;
        if let [only] = &mut parts[..] {
            *only = only.missing_as_null();
        }
        let (groups, new_keys) = self.enter(&parts, position, grouper);
        let (groups, new_ids, group_count) = (&groups[..], &grouper.id(new_keys), self.len());
        let order = &stage.order.as_ref().map_or(Ok(Keys::default()), |sort| keys_of(sort, batch, collation))?;
        if stage.order.is_some() {
            self.leaders.add_groups(group_count - self.leaders.groups(), 1);
            let offer = Offer { keys: order, heads: &[], groups, position, is_reversed: false, collation };
            let offer = Offer { heads: &self.leaders.heads(&offer), ..offer };
            let rows = self.leaders.contenders(&offer, u64::MAX);
            self.leaders.add(&offer, &rows, &grouper.id(parts).take(&rows));
        }
        for (accumulation, state) in stage.accumulations.iter().zip(&mut self.accumulators) {
            let input = Input { accumulation, batch, scope, groups, group_count, new_ids, order, position };
            state.update(&input).map_err(|error| error.at(accumulation.span))?;
        }
        Ok(())
    }

    pub fn shrink(&mut self, collation: &Collation) {
        self.leaders.shrink(collation);
        self.accumulators.iter_mut().for_each(|state| state.shrink(collation));
    }

    /// Its groups, the parts of their keys, and the items of the leaders and of each accumulator.
    pub fn export(self, grouper: &Grouper<'_>) -> (Vec<u32>, Vec<Column>, Vec<Items>, Reservation) {
        let Table { ids, arrivals, leaders, accumulators, reservation, .. } = self;
        drop(ids);
        let groups: Vec<u32> = arrivals.iter().flat_map(|arrival| arrival.groups.iter().copied()).collect();
        let (keys, mut leaders) = (keys_of_all(arrivals.iter(), grouper.stage.key.parts.len()), leaders.finish());
        if leaders.candidates.is_empty() {
            let positions =
                arrivals.iter().flat_map(|arrival| (arrival.position..).take(arrival.groups.len())).collect();
            // Their `_id`s are the keys, which need not travel twice.
            let outputs = Column::missing(groups.len());
            leaders.candidates.push(Candidates { keys: Keys::default(), positions, groups: groups.clone(), outputs });
            leaders.wanted = vec![1; groups.len()];
        }
        let states = accumulators.into_iter().map(|state| state.export());
        (groups, keys, [heaps::export(leaders)].into_iter().chain(states).collect(), reservation)
    }

    /// Adds a piece of a table that was exported.
    pub fn import(&mut self, piece: &[Column], grouper: &Grouper<'_>) {
        let (groups, _) = self.enter(&piece[..grouper.stage.key.parts.len()], self.arrivals.len() as u64, grouper);
        self.add_states(
            piece,
            &groups,
            |state, items, count, collation| state.import(items, count, collation),
            grouper,
        );
    }

    /// Adds a piece without looking up its keys, which are matched only at the end. Such a table takes nothing else.
    pub fn append(&mut self, piece: &[Column], grouper: &Grouper<'_>) {
        let keys = piece[..grouper.stage.key.parts.len()].to_vec();
        let groups: Vec<u32> = (self.appended as u32..).take(keys[0].len()).collect();
        self.appended += groups.len();
        self.arrival_bytes += keys.iter().map(Column::bytes).sum::<usize>();
        self.add_states(
            piece,
            &groups,
            |state, items, count, collation| state.append(items, count, collation),
            grouper,
        );
        self.arrivals.push(Arrival { position: self.arrivals.len() as u64, groups, keys });
    }

    fn add_states(
        &mut self,
        piece: &[Column],
        groups: &[u32],
        add: fn(&mut dyn Accumulator, Items, usize, &Collation),
        grouper: &Grouper<'_>,
    ) {
        let ((keys, states), collation) = (piece.split_at(grouper.stage.key.parts.len()), &grouper.operator.collation);
        let rows = |pair: &[Column]| Rows::from(numbers_of(&pair[0]));
        let items = |pair: &[Column]| Items { groups: rows(pair).pick(groups), values: pair[1].clone() };
        let ((leaders, states), count) = (states.split_at(2), self.len());
        let ids = |sent: &Column| match sent.kind() {
            Some(Kind::Missing) => grouper.id(keys.to_vec()).take(&rows(leaders)),
            _ => sent.clone(),
        };
        heaps::import(&mut self.leaders, items(leaders), ids, count, collation);
        let states = self.accumulators.iter_mut().zip(states.chunks(2));
        states.for_each(|(state, pair)| add(&mut **state, items(pair), count, collation));
    }
}
