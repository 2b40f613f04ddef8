//! `$push`, `$addToSet`, and the accumulators that are a function of all of a group's values.
//!
//! Values are appended as whole columns, with their groups beside them, and are filed by group only at the end.

use std::ops::Range;

use aggrow_column::{Arrays, Column, Kind, Rows, pieces};
use aggrow_functions::Function;
use aggrow_value::{Collation, Constant, Result};
use arrow::buffer::BooleanBuffer;
use rayon::prelude::*;

use super::accumulator::{Accumulator, Input, Merge, states};
use super::equals::Equals;
use crate::buckets::Buckets;
use crate::eval::apply;
use crate::sort::keys::keep;
use crate::tuned;

/// The values to gather, beyond those that stayed the last time, before repeats are dropped again.
const SLACK: usize = tuned(1 << 15, 4);

pub struct Collected {
    is_distinct: bool,
    then: Option<&'static Function>,
    parameter: Option<Constant>,
    chunks: Vec<Chunk>,
    len: usize,
    /// At this many values, repeats are dropped.
    limit: usize,
}

/// Values of one batch.
struct Chunk {
    position: u64,
    groups: Vec<u32>,
    values: Column,
}

fn joined(chunks: &[Chunk]) -> (Vec<u32>, Column) {
    let values: Vec<Column> = chunks.iter().map(|chunk| chunk.values.clone()).collect();
    (pieces::join(chunks.iter().map(|chunk| &chunk.groups[..])), Column::concat(&values))
}

/// Which values are the first of their kind in their group.
fn firsts(groups: &[u32], values: &Column, collation: &Collation) -> BooleanBuffer {
    let groups = Column::Int(groups.iter().map(|&group| group as i32).collect::<Vec<_>>().into());
    Equals::new(&[groups, values.clone()], collation).are_first()
}

impl Collected {
    pub fn new(is_distinct: bool, then: Option<&'static Function>, parameter: Option<Constant>) -> Collected {
        Collected { is_distinct, then, parameter, chunks: Vec::new(), len: 0, limit: SLACK }
    }

    fn drop_repeats(&mut self, collation: &Collation) {
        let (groups, values) = joined(&self.chunks);
        let (firsts, mut start) = (firsts(&groups, &values, collation), 0);
        let kept = firsts.count_set_bits();
        // Where most values are new, it is not worth looking again soon, nor copying them.
        if kept > self.len / 2 {
            return self.limit = 8 * self.len;
        }
        self.chunks.retain_mut(|chunk| {
            let rows = Rows::of(&firsts.slice(start, chunk.groups.len()));
            start += chunk.groups.len();
            (chunk.groups, chunk.values) = (rows.pick(&chunk.groups), keep(&chunk.values, &rows));
            !rows.is_empty()
        });
        (self.len, self.limit) = (kept, 4 * kept + SLACK);
    }
}

impl Accumulator for Collected {
    fn update(&mut self, input: &Input<'_>) -> Result<()> {
        let values = input.scope.evaluate(&input.accumulation.input)?;
        let rows = Rows::of(&values.mask_kinds(|kind| kind != Kind::Missing));
        self.chunks.push(Chunk {
            position: input.position,
            groups: rows.pick(input.groups),
            values: keep(&values, &rows),
        });
        self.len += rows.len();
        if self.is_distinct && self.len >= self.limit {
            self.drop_repeats(input.scope.collation);
        }
        Ok(())
    }

    fn merge(self: Box<Self>, others: Vec<Box<dyn Accumulator>>, merge: &Merge<'_>) -> Result<Vec<Column>> {
        let (is_distinct, then, parameter) = (self.is_distinct, self.then, self.parameter.clone());
        let renumbered = |(thread, mut state): (usize, Collected)| {
            state.chunks.par_iter_mut().for_each(|chunk| merge.renumber(thread, &mut chunk.groups));
            state.chunks
        };
        let mut chunks: Vec<Chunk> = states(*self, others).into_iter().enumerate().flat_map(renumbered).collect();
        chunks.sort_unstable_by_key(|chunk| chunk.position);
        let (groups, values) = joined(&std::mem::take(&mut chunks));
        let kept = is_distinct.then(|| Rows::of(&firsts(&groups, &values, merge.collation)));
        let (kept, groups) = (kept.as_deref(), &groups[..]);
        let rows = merge.by_block(kept.map_or(groups.len(), <[u32]>::len), |places| {
            let rows = places.map(move |place| kept.map_or(place as u32, |kept| kept[place]));
            rows.map(move |row| (groups[row as usize], [groups[row as usize], row]))
        });
        let finish = |(block, groups): (usize, Range<usize>)| {
            let filed = Buckets::new(groups.len(), || {
                rows.get(block).iter().map(|&[group, row]| (group as usize - groups.start, row))
            });
            let arrays = Arrays::column(filed.offsets, values.take(&filed.items.into()));
            let Some(function) = then else { return Ok(arrays) };
            let parameter = parameter.clone().map(|parameter| Column::Constant(parameter, groups.len()));
            apply(
                function,
                0,
                &[arrays].into_iter().chain(parameter).collect::<Vec<_>>(),
                groups.len(),
                merge.collation,
            )
        };
        merge.blocks().map(finish).collect::<Vec<_>>().into_iter().collect()
    }
}
