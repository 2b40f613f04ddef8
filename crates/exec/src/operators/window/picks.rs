//! The window functions whose results are made of the window's own values.
//!
//! The rows of a chunk are ordered once. A window is then a set of places in that order, which are small integers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use aggrow_column::{Arrays, Builder, Column, Kind, Rows};
use aggrow_functions::accumulators::{Pick, PickOrder};
use aggrow_functions::{Context, Function, SortBy};
use aggrow_value::{Arena, Code, Collation, Constant, Result, Value, bail, ensure};

use super::chunk::Chunk;
use super::frames::{Frames, Move};
use super::sequence::take_or_null;
use crate::primitives::sort::{Ranking, SortKeys};

/// The most array items in the results of one chunk.
const MAX_ITEMS: usize = 1 << 28;

/// The place of a row that is never picked.
pub const NOWHERE: u32 = u32::MAX;

/// Arrays in the making, as rows of a column.
struct Lists {
    offsets: Vec<u32>,
    rows: Vec<u32>,
}

impl Lists {
    fn new() -> Lists {
        Lists {
            offsets: vec![0],
            rows: Vec::new(),
        }
    }

    fn push(&mut self, rows: impl Iterator<Item = u32>) {
        if self.rows.len() <= MAX_ITEMS {
            self.rows.extend(rows);
            self.offsets.push(self.rows.len() as u32);
        }
    }

    fn of_ranges(ranges: impl Iterator<Item = Range<usize>>) -> Lists {
        let mut lists = Lists::new();
        ranges.for_each(|range| lists.push(range.start as u32..range.end as u32));
        lists
    }

    fn finish(self, values: &Column) -> Result<Column> {
        let fits = self.rows.len() <= MAX_ITEMS;
        ensure!(
            fits,
            Code::EXCEEDED_MEMORY_LIMIT,
            "the windows of one partition hold over {MAX_ITEMS} items in all"
        );
        Ok(Arrays::column(
            self.offsets,
            values.take(&self.rows.into()).missing_as_null(),
        ))
    }
}

/// For each frame, the row with the least place.
pub fn least<'a>(
    order: &'a Ranking,
    places: &'a [u32],
    frames: &'a Frames,
) -> impl Iterator<Item = Option<usize>> + 'a {
    frames
        .fold(NOWHERE, |row| places[row], u32::min)
        .map(|place| order.rows.get(place as usize).map(|&row| row as usize))
}

pub fn pick(
    chunk: &Chunk<'_>,
    pick: Pick,
    by: Option<&SortBy>,
    n: usize,
    values: &Column,
    frames: &Frames,
) -> Result<Column> {
    let collation = chunk.collation();
    let order = match by {
        Some(by) => Ranking::new(
            &SortKeys::of(by, chunk.batch, pick.from_end, collation)?,
            collation,
        ),
        None if pick.order == PickOrder::Position => return by_position(pick, n, values, frames),
        // In a sliding window, MongoDB takes the latest of equal greatest values.
        None if pick.from_end && frames.slides => {
            let rising = Ranking::new(&SortKeys::single(values, false), collation);
            Ranking {
                rows: rising.rows.iter().rev().copied().collect(),
                dense_ranks: Vec::new(),
            }
        }
        None => Ranking::new(&SortKeys::single(values, pick.from_end), collation),
    };
    let mut places = order.places();
    if by.is_none() {
        values
            .nullish()
            .set_indices()
            .for_each(|row| places[row] = NOWHERE);
    }
    if !pick.many {
        return Ok(take_or_null(least(&order, &places, frames), values));
    }
    let mut window = BTreeSet::new();
    let mut lists = Lists::new();
    let mut best = Vec::new();
    frames.walk(|change| match change {
        Move::Enter(row) if places[row] == NOWHERE => {}
        Move::Enter(row) => {
            window.insert(places[row]);
            if !frames.slides && window.len() > n {
                window.pop_last();
            }
        }
        Move::Leave(row) => {
            window.remove(&places[row]);
        }
        Move::Arrive => {
            best.clear();
            best.extend(window.iter().take(n).map(|&place| place as usize));
            if pick.from_end && by.is_some() {
                // Back into the order of the sort, in which equal keys stay in the order of the input.
                best.sort_unstable_by_key(|&place| {
                    (std::cmp::Reverse(order.dense_ranks[place]), place)
                });
            }
            lists.push(best.iter().map(|&place| order.rows[place]));
        }
    });
    lists.finish(values)
}

fn by_position(pick: Pick, n: usize, values: &Column, frames: &Frames) -> Result<Column> {
    let ends = frames
        .ranges
        .iter()
        .map(|range| match (pick.from_end, n.min(range.len())) {
            (true, count) => range.end - count..range.end,
            (false, count) => range.start..range.start + count,
        });
    if pick.many {
        Lists::of_ranges(ends).finish(values)
    } else {
        Ok(take_or_null(ends.map(|mut rows| rows.next()), values))
    }
}

/// The values that are not missing; or, for the operator `flattening`, their items. Distinct ones come out sorted.
pub fn collected(
    values: &Column,
    frames: &Frames,
    flattening: Option<&str>,
    distinct: Option<&Collation>,
) -> Result<Column> {
    let is_kept = values.mask_kinds(|kind| {
        if flattening.is_some() {
            kind == Kind::Array
        } else {
            kind != Kind::Missing
        }
    });
    let is_wrong = &!&is_kept & &values.mask_kinds(|kind| kind != Kind::Missing);
    if let (Some(name), Some(row)) = (
        flattening,
        frames.covered().find(|&row| is_wrong.value(row)),
    ) {
        bail!(
            Code::TYPE_MISMATCH,
            "{name} needs arrays, not {:?}",
            values.constant(row)
        );
    }
    let mut kept_before = vec![0];
    for (row, is_kept) in is_kept.iter().enumerate() {
        kept_before.push(kept_before[row] + usize::from(is_kept));
    }
    let (values, frames) = match values.filter(&is_kept).expanded() {
        Column::Array(arrays) if flattening.is_some() => {
            let arrays = arrays.contiguous();
            let frames = frames.mapped(|row| arrays.offsets[kept_before[row]] as usize);
            (arrays.items, frames)
        }
        kept => (kept, frames.mapped(|row| kept_before[row])),
    };
    let Some(collation) = distinct else {
        return Lists::of_ranges(frames.ranges.into_iter()).finish(&values);
    };
    distinct_values(&values, &frames, collation)
}

/// The rows of a window that have one value. Their places are consecutive, and they leave in that order.
struct EqualRows {
    first_place: u32,
    count: u32,
}

fn distinct_values(values: &Column, frames: &Frames, collation: &Collation) -> Result<Column> {
    let order = Ranking::new(&SortKeys::single(values, false), collation);
    let places = order.places();
    let rank_of = |row: usize| order.dense_ranks[places[row] as usize];
    let mut window: BTreeMap<u32, EqualRows> = BTreeMap::new();
    let mut lists = Lists::new();
    frames.walk(|change| match change {
        Move::Enter(row) => {
            let none = EqualRows {
                first_place: places[row],
                count: 0,
            };
            window.entry(rank_of(row)).or_insert(none).count += 1;
        }
        Move::Leave(row) => {
            if let Some(EqualRows {
                first_place,
                count: count @ 2..,
            }) = window.remove(&rank_of(row))
            {
                let rest = EqualRows {
                    first_place: first_place + 1,
                    count: count - 1,
                };
                window.insert(rank_of(row), rest);
            }
        }
        Move::Arrive => lists.push(
            window
                .values()
                .map(|equal| order.rows[equal.first_place as usize]),
        ),
    });
    lists.finish(values)
}

/// `$mergeObjects`, whose frames only grow within a partition.
pub fn merged(merge: &Function, values: &Column, frames: &Frames) -> Result<Column> {
    let mut results = Builder::default();
    let mut arena = Arena::new();
    let mut running = Constant::NULL;
    let mut merged = 0..0;
    for range in &frames.ranges {
        if range.start != merged.start {
            running = Constant::NULL;
            merged = range.start..range.start;
        }
        arena.reset();
        let added = values.take(&(merged.end as u32..range.end as u32).collect::<Rows>());
        let objects = Value::array(
            &arena,
            [running.get()]
                .into_iter()
                .chain((0..added.len()).map(|row| added.value(row, &arena))),
        );
        let context = Context::new(merge, &arena, Collation::SIMPLE);
        running = Constant::new((merge.evaluate)(&context, &[objects])?);
        merged = range.clone();
        results.push(running.get());
    }
    Ok(results.finish())
}
