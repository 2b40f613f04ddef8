//! `$push`, `$addToSet`, and the accumulators that are a function of all of a group's values.
//!
//! Values are appended as whole columns, with their groups beside them, and are filed by group only at the end.

use aggrow_column::{Arrays, Column, Kind, Rows};
use aggrow_functions::Function;
use aggrow_value::{Collation, Constant, Result};

use super::accumulator::{Accumulator, Buckets, Input, Share, downcast};
use super::interner::KeyTable;
use crate::eval::apply;

pub struct Collected {
    /// The pairs of a group and a value that have been seen, if values must be distinct.
    seen: Option<KeyTable>,
    then: Option<&'static Function>,
    parameter: Option<Constant>,
    group_count: usize,
    groups: Vec<u32>,
    positions: Vec<u64>,
    chunks: Vec<Column>,
    /// Once sealed: the numbers of each group's values.
    filed: Buckets<u32>,
}

impl Collected {
    pub fn new(distinct: bool, then: Option<&'static Function>, parameter: Option<Constant>) -> Collected {
        let (seen, filed) = (distinct.then(|| KeyTable::new(2)), Buckets { offsets: Vec::new(), items: Vec::new() });
        Collected {
            seen,
            then,
            parameter,
            group_count: 0,
            groups: Vec::new(),
            positions: Vec::new(),
            chunks: Vec::new(),
            filed,
        }
    }
}

/// The rows whose pair of group and value is new to the table, in order.
fn first_occurrences(table: &mut KeyTable, groups: &[u32], values: &Column, collation: &Collation) -> Rows {
    let groups = Column::Long(groups.iter().map(|&group| i64::from(group)).collect::<Vec<_>>().into());
    table.intern(&[groups, values.clone()], collation).1.into()
}

impl Accumulator for Collected {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        let values = input.scope.evaluate(&input.accumulation.input)?;
        let present = values.mask_kinds(|kind| kind != Kind::Missing);
        let (mut rows, mut values) = (Rows::of(&present), values.filter(&present));
        if let Some(seen) = &mut self.seen {
            let new = first_occurrences(seen, &rows.pick::<_, Vec<_>>(input.groups), &values, input.scope.collation);
            (rows, values) = (new.pick(&rows), values.take(&new));
        }
        self.group_count = input.group_count;
        self.groups.extend(rows.iter().map(|&row| input.groups[row as usize]));
        self.positions.extend(rows.iter().map(|&row| input.position + u64::from(row)));
        self.chunks.push(values.compacted());
        Ok(())
    }

    fn seal(&mut self) {
        self.seen = self.seen.take().map(|_| KeyTable::sparse(2));
        self.chunks = vec![Column::concat(&self.chunks)];
        let groups = std::mem::take(&mut self.groups);
        self.filed =
            Buckets::new(self.group_count, || (0..).zip(&groups).map(|(at, &group)| (group as usize, at..at + 1)));
    }

    fn merge(&self, shares: &[Share<'_, dyn Accumulator>], groups: usize, collation: &Collation) -> Result<Column> {
        let shares = downcast::<Collected>(shares);
        let mut merged = Buckets::new(groups, || {
            (0u32..).zip(&shares).flat_map(|(part, share)| {
                let Collected { filed, positions, .. } = share.state;
                let place = move |&at: &u32| (positions[at as usize], part, at);
                share.pairs().map(move |(from, to)| (to, filed.items[filed.range(from)].iter().map(place)))
            })
        });
        for group in 0..groups {
            // Each thread's values are in order already, and this sort merges such runs.
            let range = merged.range(group);
            merged.items[range].sort_by_key(|&(position, ..)| position);
        }
        let parts: Vec<&Column> = shares.iter().map(|share| &share.state.chunks[0]).collect();
        let values = Column::gather(&parts, merged.items.iter().map(|&(_, part, at)| (part, at)));
        let mut arrays = Arrays::column(merged.offsets, values);
        if let (Some(_), Column::Array(all), 2..) = (&self.seen, &arrays, shares.len()) {
            let parents = all.parents();
            let kept = first_occurrences(&mut KeyTable::new(2), &parents, &all.items, collation);
            let mut lengths = vec![0; groups];
            kept.iter().for_each(|&item| lengths[parents[item as usize] as usize] += 1);
            arrays = Arrays::with_lengths(lengths.into_iter(), all.items.take(&kept));
        }
        match self.then {
            Some(function) => {
                let parameter = self.parameter.clone().map(|parameter| Column::Constant(parameter, groups));
                apply(function, 0, &[arrays].into_iter().chain(parameter).collect::<Vec<_>>(), groups, collation)
            }
            None => Ok(arrays),
        }
    }
}
