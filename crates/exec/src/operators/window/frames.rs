//! The rows that each row's window holds, and a way to total them without starting again for each.

use std::ops::Range;

use aggrow_column::Rows;
use aggrow_functions::dates;
use aggrow_plan::{Bound, Frame, FrameUnit};
use aggrow_value::{Arena, Collation, Result, Value, arithmetic, bail, codes, compare};

use super::chunk::Chunk;

codes! { DATE_NEEDS_UNIT = 5429413, RANGE_NEEDS_NUMBER = 5429414, UNIT_NEEDS_DATE = 5429513 }

pub struct Frames {
    /// Neither their starts nor their ends ever fall, and no two neighbours are equal.
    pub ranges: Vec<Range<usize>>,
    /// Which of them each row has.
    pub of_row: Rows,
    /// Whether rows leave a window. MongoDB then uses other algorithms, and some results have other types.
    pub slides: bool,
}

impl Frames {
    pub fn new(frame: &Frame, chunk: &Chunk<'_>) -> Result<Frames> {
        if let (FrameUnit::Documents, Bound::Unbounded, Bound::Unbounded) =
            (frame.unit, &frame.lower, &frame.upper)
        {
            return Ok(Frames::of_partitions(chunk));
        }
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let mut of_row = Vec::with_capacity(chunk.len());
        let mut push = |range: Range<usize>| {
            if ranges.last() != Some(&range) {
                ranges.push(range);
            }
            of_row.push(ranges.len() as u32 - 1);
        };
        if frame.unit == FrameUnit::Documents {
            let [lower, upper] =
                [&frame.lower, &frame.upper].map(|bound| bound.distance()?.as_exact_i64());
            for (partition, wanted) in chunk.wanted_rows() {
                let at = |row: usize, by: i64| {
                    (row as i64 + by).clamp(partition.start as i64, partition.end as i64) as usize
                };
                for row in wanted {
                    push(
                        lower.map_or(partition.start, |by| at(row, by))
                            ..upper.map_or(partition.end, |by| at(row, by + 1)),
                    );
                }
            }
        } else {
            by_value(frame, chunk, push)?;
        }
        Ok(Frames {
            ranges,
            of_row: of_row.into(),
            slides: frame.slides(),
        })
    }

    fn of_partitions(chunk: &Chunk<'_>) -> Frames {
        let mut ranges = Vec::new();
        let mut of_row = Vec::with_capacity(chunk.len());
        for (partition, wanted) in chunk.wanted_rows().filter(|(_, wanted)| !wanted.is_empty()) {
            of_row.extend(std::iter::repeat_n(ranges.len() as u32, wanted.len()));
            ranges.push(partition.clone());
        }
        Frames {
            ranges,
            of_row: of_row.into(),
            slides: false,
        }
    }

    /// The same frames over other rows: `first` gives the first of those that belong to a row, or come after it.
    pub fn mapped(mut self, first: impl Fn(usize) -> usize) -> Frames {
        for range in &mut self.ranges {
            *range = first(range.start)..first(range.end);
        }
        self
    }

    /// For each frame, whether it is in the chunk's first partition and reaches back to its start.
    pub fn are_carried_into(&self) -> impl Iterator<Item = bool> {
        self.ranges
            .iter()
            .map(|range| range.start == 0 && !self.slides)
    }

    /// The rows that are in some frame, rising.
    pub fn covered(&self) -> impl Iterator<Item = usize> {
        let mut covered_end = 0;
        self.ranges.iter().flat_map(move |range| {
            let new_rows = range.start.max(covered_end)..range.end;
            covered_end = range.end;
            new_rows
        })
    }

    /// Combines the rows of each frame, at a constant cost for each row and without ever subtracting, so that no
    /// rounding error outlives its rows. The window is a front, held as totals of its suffixes, and a running back.
    pub fn fold<'a, T: Copy + 'a>(
        &'a self,
        empty: T,
        of_row: impl Fn(usize) -> T + 'a,
        combine: impl Fn(T, T) -> T + 'a,
    ) -> impl Iterator<Item = T> + 'a {
        // The front ends at `middle`, and the back is the rows `middle..end`.
        let mut front = Vec::new();
        let mut back = empty;
        let mut middle = 0;
        let mut end = 0;
        self.ranges.iter().map(move |range| {
            if range.start >= end {
                back = empty;
                middle = range.start;
                end = range.start;
            } else if range.start > middle {
                front.clear();
                front.extend((range.start..end).rev().scan(empty, |suffix, row| {
                    *suffix = combine(of_row(row), *suffix);
                    Some(*suffix)
                }));
                back = empty;
                middle = end;
            }
            back = (end..range.end).fold(back, |back, row| combine(back, of_row(row)));
            end = range.end;
            if range.start < middle {
                combine(front[middle - 1 - range.start], back)
            } else {
                back
            }
        })
    }
}

fn by_value(frame: &Frame, chunk: &Chunk<'_>, mut push: impl FnMut(Range<usize>)) -> Result<()> {
    let values = chunk.sort_values();
    let arena = Arena::new();
    let value = |row| values.value(row, &arena);
    let shifted = |from: Value<'_>, bound: &Bound| -> Result<Option<Value<'static>>> {
        let by = bound.distance();
        match (from, frame.unit) {
            (Value::Date(date), FrameUnit::Time(unit)) => by
                .and_then(|by| by.as_exact_i64())
                .map(|by| dates::add(date, unit, by).map(Value::Date))
                .transpose(),
            (_, FrameUnit::Time(_)) => {
                bail!(
                    UNIT_NEEDS_DATE,
                    "a range with a unit needs a date to sort by, not {from}"
                )
            }
            (Value::Date(_), _) => bail!(DATE_NEEDS_UNIT, "a range over dates needs a unit"),
            _ if from.is_number() => Ok(by.and_then(|by| arithmetic::add(from, by))),
            _ => bail!(
                RANGE_NEEDS_NUMBER,
                "a range needs a number to sort by, not {from}"
            ),
        }
    };
    for (partition, wanted) in chunk.wanted_rows() {
        let mut start = partition.start;
        let mut end = partition.start;
        for row in wanted {
            let lower = shifted(value(row), &frame.lower)?;
            let upper = shifted(value(row), &frame.upper)?;
            let order = |other, bound| compare(value(other), bound, Collation::SIMPLE);
            start += (start..partition.end)
                .take_while(|&other| lower.is_some_and(|lower| order(other, lower).is_lt()))
                .count();
            end = end.max(start);
            end += (end..partition.end)
                .take_while(|&other| upper.is_none_or(|upper| order(other, upper).is_le()))
                .count();
            let first = if let Bound::Current = frame.lower {
                row
            } else {
                start
            };
            let after = if let Bound::Current = frame.upper {
                row + 1
            } else {
                end
            };
            push(first..after.max(first));
        }
    }
    Ok(())
}
