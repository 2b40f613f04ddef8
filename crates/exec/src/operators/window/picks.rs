//! The window functions whose results are made of the window's own values.
//!
//! The rows of a chunk are ordered once. A window is then a set of places in that order, which are small integers.
//! Where the items of a result are consecutive rows, as those of `$push` are, it is a view of them and copies nothing.

use std::collections::BTreeSet;
use std::ops::Range;

use aggrow_column::{Arrays, Column, Kind, Limit};
use aggrow_functions::SortBy;
use aggrow_functions::accumulators::{Pick, PickOrder};
use aggrow_value::{Code, Result, bail};

use super::chunk::Chunk;
use super::cursor::{Follower, FrameCursor, Lists};
use super::frames::Frames;
use super::output::Results;
use super::sequence::take_or_null;
use super::sets::DistinctValues;
use crate::primitives::sort::{Ranking, SortKeys};

/// What ordering the items of arrays needs for each.
const ORDERING_BYTES: usize = 32;

/// The place of a row that is never picked.
pub const NOWHERE: u32 = u32::MAX;

/// An array for each range of the values.
fn views(values: &Column, ranges: impl Iterator<Item = Range<usize>>) -> Result<Column> {
    Limit::ITEMS.check(values.len())?;
    let (starts, lengths) = ranges
        .map(|rows| (rows.start as u32, rows.len() as u32))
        .unzip();
    let arrays = Arrays::from_views(starts, lengths, values.missing_as_null());
    Ok(arrays.expect("frames lie within their chunk").into())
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
    frames: Frames,
) -> Result<Results> {
    let collation = chunk.collation();
    let order = match by {
        Some(by) => Ranking::new(
            &SortKeys::of(by, chunk.batch, pick.from_end, collation)?,
            collation,
        ),
        None if pick.order == PickOrder::Position => {
            return Ok(Results::for_each_frame(
                by_position(pick, n, values, &frames)?,
                frames,
            ));
        }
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
        let best = take_or_null(least(&order, &places, &frames), values);
        return Ok(Results::for_each_frame(best, frames));
    }
    let best = BestRows {
        n,
        is_reversed: pick.from_end && by.is_some(),
        slides: frames.slides,
        order,
        places,
        window: BTreeSet::new(),
        written: Vec::new(),
        worst_place: NOWHERE,
        is_changed: false,
        lists: Lists::new(values),
    };
    Ok(Results::Followed(FrameCursor::new(frames, best)))
}

/// The `n` rows of a window with the least places.
struct BestRows {
    n: usize,
    /// Whether the order is that of a sort from its end.
    is_reversed: bool,
    slides: bool,
    order: Ranking,
    places: Vec<u32>,
    /// The places of the window's rows. If none leaves before all do, only the best are kept.
    window: BTreeSet<u32>,
    /// The places of the last result, and the worst that could be among them.
    written: Vec<u32>,
    worst_place: u32,
    is_changed: bool,
    lists: Lists,
}

impl Follower for BestRows {
    fn enter(&mut self, row: usize) {
        let place = self.places[row];
        if place == NOWHERE {
            return;
        }
        self.is_changed |= place <= self.worst_place;
        self.window.insert(place);
        if !self.slides && self.window.len() > self.n {
            self.window.pop_last();
        }
    }

    fn leave(&mut self, row: usize) {
        let place = self.places[row];
        let was_there = self.window.remove(&place);
        self.is_changed |= was_there && place <= self.worst_place;
    }

    fn is_changed(&self) -> bool {
        self.is_changed
    }

    fn write(&mut self) -> usize {
        self.is_changed = false;
        let best = &mut self.written;
        best.clear();
        best.extend(self.window.iter().take(self.n));
        self.worst_place = best.get(self.n - 1).copied().unwrap_or(NOWHERE);
        if self.is_reversed {
            // Back into the order of the sort, in which equal keys stay in the order of the input.
            let ranks = &self.order.dense_ranks[..];
            best.reverse();
            let ties = best.chunk_by_mut(|&a, &b| ranks[a as usize] == ranks[b as usize]);
            ties.for_each(<[u32]>::reverse);
        }
        let rows = &self.order.rows[..];
        self.lists
            .push(best.iter().map(|&place| rows[place as usize]))
    }

    fn take(&mut self) -> Column {
        self.lists.take()
    }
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
        views(values, ends)
    } else {
        Ok(take_or_null(ends.map(|mut rows| rows.next()), values))
    }
}

/// The values that are not missing; or, for the operator `flattening`, their items. Distinct ones come out sorted.
pub fn collected(
    chunk: &Chunk<'_>,
    values: &Column,
    frames: Frames,
    flattening: Option<&str>,
    is_distinct: bool,
) -> Result<Results> {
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
            // Rows may share their arrays, which are written out here.
            let ordering_bytes = usize::from(is_distinct) * ORDERING_BYTES * arrays.item_count();
            let bytes = Column::Array(arrays.clone()).written_bytes() + ordering_bytes;
            let memory = chunk.context.memory();
            memory.require(
                bytes,
                "$setWindowFields",
                "the array items of one partition",
            )?;
            let arrays = arrays.contiguous();
            let frames = frames.mapped(|row| arrays.offsets[kept_before[row]] as usize);
            (arrays.items, frames)
        }
        kept => (kept, frames.mapped(|row| kept_before[row])),
    };
    if !is_distinct {
        let arrays = views(&values, frames.ranges.iter().cloned())?;
        return Ok(Results::for_each_frame(arrays, frames));
    }
    let distinct = DistinctValues::new(&values, chunk.collation());
    Ok(Results::Followed(FrameCursor::new(frames, distinct)))
}
