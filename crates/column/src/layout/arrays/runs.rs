//! Views may overlap and leave gaps. To copy or convert each item in use once, and no other, one needs their union, in
//! time that depends on the number of views and not on the number of items.

use std::ops::Range;

/// The union of some ranges of items, as rising runs with gaps between them.
pub struct Runs {
    runs: Vec<Run>,
    len: usize,
}

struct Run {
    items: Range<usize>,
    /// How many items the earlier runs have.
    before: usize,
}

impl Runs {
    pub fn covering(ranges: impl Iterator<Item = Range<usize>>) -> Runs {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let mut runs: Vec<Run> = Vec::new();
        let mut len = 0;
        for items in ranges {
            match runs.last_mut() {
                Some(last) if items.start <= last.items.end => {
                    len += items.end.saturating_sub(last.items.end);
                    last.items.end = last.items.end.max(items.end);
                }
                _ => {
                    let before = len;
                    len += items.len();
                    runs.push(Run { items, before });
                }
            }
        }
        Runs { runs, len }
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// All the items, unless they have a gap.
    pub fn only(&self) -> Option<Range<usize>> {
        match &self.runs[..] {
            [] => Some(0..0),
            [only] => Some(only.items.clone()),
            _ => None,
        }
    }

    pub fn items(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().flat_map(|run| run.items.clone())
    }

    /// Where one of the ranges starts once the gaps are closed.
    pub fn start_of(&self, range: &Range<usize>) -> usize {
        if range.is_empty() {
            return 0;
        }
        let run = &self.runs[self
            .runs
            .partition_point(|run| run.items.end <= range.start)];
        run.before + range.start - run.items.start
    }
}
