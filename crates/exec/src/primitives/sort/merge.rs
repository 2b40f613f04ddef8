//! The merge of [sorted runs](super::runs).
//!
//! It loads blocks in the order of their first keys, many at a time. All that is loaded and lies below the next block's
//! first key can then be sorted and given out. So the merge is the same parallel sort as any other, and no row passes
//! through a serial heap.

use std::cmp::Ordering;
use std::sync::Arc;
use std::vec::IntoIter;

use aggrow_column::{Reservation, Threshold};
use aggrow_value::{Collation, Result};
use rayon::prelude::*;

use super::keys::{SortKeys, partition_point};
use super::radix::sort_indices;
use super::runs::{KeyedRows, Run, Section, emit_in_order, load_block, step_bytes};
use crate::runtime::context::TaskContext;
use crate::runtime::stream::Stream;
use crate::spill::{SpillFiles, SpilledBlock};

/// What a merge may hold of its runs, however low the limit is. With less, the blocks of deep or wide documents would be
/// merged two runs at a time, in many passes.
const MIN_HELD_BYTES: Threshold = Threshold::new(4 << 20, 64 << 10);

/// The next block of a run that is not loaded.
struct RunCursor {
    /// The blocks of its section, their first keys, and its number among them.
    blocks: Vec<SpilledBlock>,
    first_keys: SortKeys,
    next: usize,
    later_sections: IntoIter<Section>,
}

impl RunCursor {
    /// At the start of those sections, if there are any.
    fn new(mut sections: IntoIter<Section>) -> Result<Option<RunCursor>> {
        let Some(section) = sections.next() else {
            return Ok(None);
        };
        Ok(Some(RunCursor {
            first_keys: section.load_first_keys()?,
            blocks: section.blocks,
            next: 0,
            later_sections: sections,
        }))
    }

    /// `None` at the end of the run.
    fn advanced(mut self) -> Result<Option<RunCursor>> {
        self.next += 1;
        if self.next < self.blocks.len() {
            return Ok(Some(self));
        }
        RunCursor::new(self.later_sections)
    }

    /// The order of its block's first row and another row.
    fn compare(&self, keys: &SortKeys, row: usize, collation: &Collation) -> Ordering {
        self.first_keys.compare(self.next, keys, row, collation)
    }
}

struct Merger {
    /// The runs that have blocks left. The one whose block comes next is the last.
    waiting: Vec<RunCursor>,
    /// What is left of the blocks that are loaded, which is at most one for each run.
    loaded: Vec<KeyedRows>,
    /// The most that those and the cursors take.
    held_bytes: usize,
    reservation: Reservation,
    context: TaskContext,
}

impl Merger {
    fn new(runs: Vec<Run>, context: &TaskContext) -> Result<Merger> {
        let mut merger = Merger {
            waiting: Vec::new(),
            loaded: Vec::new(),
            held_bytes: runs.iter().map(Run::held_bytes).sum(),
            reservation: context.reserve(),
            context: context.clone(),
        };
        for run in runs {
            if let Some(cursor) = RunCursor::new(run.sections.into_iter())? {
                merger.enqueue(cursor);
            }
        }
        Ok(merger)
    }

    fn enqueue(&mut self, cursor: RunCursor) {
        let collation = &self.context.collation;
        let is_later = |other: &RunCursor| {
            other
                .compare(&cursor.first_keys, cursor.next, collation)
                .is_gt()
        };
        let place = self.waiting.partition_point(is_later);
        self.waiting.insert(place, cursor);
    }

    /// The blocks of the next step.
    fn take_blocks(&mut self) -> Result<Vec<SpilledBlock>> {
        let mut blocks = Vec::new();
        let mut bytes = 0;
        while bytes < step_bytes(&self.context)
            && let Some(cursor) = self.waiting.pop()
        {
            let block = cursor.blocks[cursor.next].clone();
            bytes += block.bytes;
            blocks.push(block);
            if let Some(cursor) = cursor.advanced()? {
                self.enqueue(cursor);
            }
        }
        self.reservation.set(2 * bytes + self.held_bytes);
        Ok(blocks)
    }

    /// Rows, in no order, that all come before those of later steps.
    fn step(&mut self) -> Result<Option<KeyedRows>> {
        let blocks = self.take_blocks()?;
        if blocks.is_empty() {
            return Ok(None);
        }
        let new: Vec<KeyedRows> = blocks.par_iter().map(load_block).collect::<Result<_>>()?;
        self.loaded.extend(new);
        let mut ready = Vec::new();
        for rows in std::mem::take(&mut self.loaded) {
            let end = self.count_ready(&rows);
            if end > 0 {
                ready.push(rows.slice(0..end));
            }
            if end < rows.len() {
                self.loaded.push(rows.slice(end..rows.len()));
            }
        }
        Ok(Some(KeyedRows::concat(ready)))
    }

    /// How many of those rows lie below every block that is waiting.
    fn count_ready(&self, rows: &KeyedRows) -> usize {
        let Some(next) = self.waiting.last() else {
            return rows.len();
        };
        let collation = &self.context.collation;
        partition_point(rows.len(), |row| {
            next.compare(&rows.keys, row, collation).is_gt()
        })
    }
}

/// The runs, in sets that can each be merged at once.
fn mergeable_sets(runs: Vec<Run>, context: &TaskContext) -> Vec<Vec<Run>> {
    let mut sets = Vec::new();
    let mut set = Vec::new();
    let mut bytes = 0;
    for run in runs {
        let own_bytes = run.held_bytes();
        if set.len() >= 2 && bytes + own_bytes > step_bytes(context).max(MIN_HELD_BYTES.get()) {
            sets.push(std::mem::take(&mut set));
            bytes = 0;
        }
        bytes += own_bytes;
        set.push(run);
    }
    sets.push(set);
    sets
}

/// It stops when the new run has `count` rows.
fn merge_into_run(
    runs: Vec<Run>,
    count: usize,
    files: &Arc<SpillFiles>,
    context: &TaskContext,
) -> Result<Run> {
    let mut merger = Merger::new(runs, context)?;
    let mut longer = Run::default();
    let mut len = 0;
    while len < count
        && let Some(rows) = merger.step()?
    {
        len += rows.len();
        let part = Run::write(&rows, files, context)?;
        longer.sections.extend(part.sections);
    }
    Ok(longer)
}

/// The rows of the runs, in order; after the first `count`, some may be left out. Where the runs are too many, they are
/// first merged into longer ones.
pub fn merged_stream(runs: Vec<Run>, count: usize, context: &TaskContext) -> Result<Stream> {
    let mut sets = mergeable_sets(runs, context);
    while sets.len() > 1 {
        let files = SpillFiles::new(context);
        let longer = sets
            .into_iter()
            .map(|runs| merge_into_run(runs, count, &files, context));
        sets = mergeable_sets(longer.collect::<Result<_>>()?, context);
    }
    let mut merger = Merger::new(sets.remove(0), context)?;
    let context = context.clone();
    let round = move |rows: KeyedRows| {
        let order = sort_indices(&rows.keys, &context.collation);
        emit_in_order(rows.payload, order, context.reserve(), &context)
    };
    let steps = std::iter::from_fn(move || merger.step().transpose());
    Ok(Box::new(steps.map(move |rows| rows.map(&round))))
}
