//! Cuts sorted rows into chunks that can be computed apart.
//!
//! A chunk is usually whole partitions. Where every function looks only a few rows around, a long partition is cut
//! too, and the chunks overlap by that much. Of any other partition that outgrows the memory, only what the functions
//! read is held, and the documents wait on disk.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::Batch;
use aggrow_plan::{FrameUnit, Window, WindowFunction, WindowOutput};
use aggrow_value::{Constant, PathSet, Result, Variable, equal};
use rayon::prelude::*;

use crate::runtime::resources::Reservation;
use crate::runtime::stream::TaskContext;
use crate::spill::{Shelved, Spill};

/// What the frames and the results of a function need for each row.
const WORKING_BYTES: usize = 24;

pub struct Rows {
    /// The documents, and what the functions read of them.
    pub whole: Vec<Shelved>,
    pub read: Vec<Batch>,
    pub len: usize,
    /// Where each partition starts.
    pub starts: Vec<usize>,
    /// How many rows at each end are there only for the others to see.
    pub margins: [usize; 2],
    pub reservation: Reservation,
}

/// The rows that are not yet a chunk.
pub struct Pending {
    rows: Rows,
    last_key: Option<Constant>,
    whole_bytes: usize,
    read_bytes: usize,
    spill: Option<Arc<Spill>>,
    paths: PathSet,
    /// How many rows before and after its own a row's results depend on, if there is such a bound.
    reach: Option<[usize; 2]>,
    outputs: usize,
    context: TaskContext,
}

/// A function that can fail has none, since the rows of a margin would fail in frames that are cut short.
fn reach(output: &WindowOutput) -> Option<[usize; 2]> {
    let [lower, upper] = match &output.function {
        _ if output.input.can_fail() || output.input.is_volatile() => return None,
        WindowFunction::Shift { by, .. } => [i64::from(*by); 2],
        WindowFunction::Accumulate(accumulation, _)
            if output.frame.unit == FrameUnit::Documents =>
        {
            if accumulation.can_refuse() {
                return None;
            }
            [
                output.frame.lower.distance()?.as_exact_i64()?,
                output.frame.upper.distance()?.as_exact_i64()?,
            ]
        }
        _ => return None,
    };
    Some([(-lower).max(0) as usize, upper.max(0) as usize])
}

impl Rows {
    fn new(context: &TaskContext) -> Rows {
        Rows {
            whole: Vec::new(),
            read: Vec::new(),
            len: 0,
            starts: Vec::new(),
            margins: [0; 2],
            reservation: context.resources.reserve(),
        }
    }

    pub fn partitions(&self) -> Vec<Range<usize>> {
        self.starts
            .iter()
            .zip(self.starts[1..].iter().chain([&self.len]))
            .map(|(&start, &end)| start..end)
            .collect()
    }

    /// The documents from a row on.
    fn tail(&self, start: usize) -> Result<Vec<Batch>> {
        let (mut tail, mut end) = (Vec::new(), self.len);
        for batch in self.whole.iter().rev() {
            if end > start {
                tail.insert(
                    0,
                    batch
                        .get()?
                        .slice(batch.len().saturating_sub(end - start)..batch.len()),
                );
            }
            end -= batch.len();
        }
        Ok(tail)
    }
}

impl Pending {
    pub fn new(stage: &Window, context: &TaskContext) -> Pending {
        let mut paths = PathSet::NONE;
        stage.collect_paths(&mut paths);
        let widest = |[a, b]: [usize; 2], output| reach(output).map(|[c, d]| [a.max(c), b.max(d)]);
        Pending {
            rows: Rows::new(context),
            last_key: None,
            whole_bytes: 0,
            read_bytes: 0,
            spill: None,
            paths,
            reach: stage.outputs.iter().try_fold([0; 2], widest),
            outputs: stage.outputs.len(),
            context: context.clone(),
        }
    }

    /// Adds a batch, with the rows at which its partition differs from the row before. That may complete a chunk.
    pub fn add(&mut self, batch: Batch, starts: &[u32]) -> Result<Option<Rows>> {
        let (keys, len) = (batch.metadata(Variable::KEY), self.rows.len);
        let Some(last_row) = batch.len().checked_sub(1) else {
            return Ok(None);
        };
        let is_same = |last: Constant| {
            equal(
                last.get().or_null(),
                keys.constant(0).get().or_null(),
                &self.context.collation,
            )
        };
        let goes_on = self
            .last_key
            .replace(keys.constant(last_row))
            .is_some_and(is_same);
        self.rows.starts.extend(
            starts[usize::from(goes_on)..]
                .iter()
                .map(|&start| len + start as usize),
        );
        let (batch, last) = (
            batch.without_metadata(Variable::KEY),
            self.rows.starts[self.rows.starts.len() - 1],
        );
        if last >= self.context.batch_size.max(len) {
            self.rows.starts.pop();
            self.push(batch.slice(0..last - len))?;
            let chunk = self.take();
            self.rows.starts.push(0);
            return self
                .push(batch.slice(last - len..batch.len()))
                .map(|()| Some(chunk));
        }
        self.push(batch)?;
        let long = |[before, after]: &[usize; 2]| {
            self.rows.len - last >= 2 * self.context.batch_size + 8 * (before + after)
        };
        let Some([before, after]) = self.reach.filter(long) else {
            return Ok(None);
        };
        let mut chunk = self.take();
        (chunk.margins[1], self.rows.margins[0], self.rows.starts) = (after, before, vec![0]);
        chunk
            .tail(chunk.len - before - after)?
            .into_iter()
            .try_for_each(|batch| self.push(batch))?;
        Ok(Some(chunk))
    }

    pub fn take(&mut self) -> Rows {
        (self.whole_bytes, self.read_bytes, self.spill) = (0, 0, None);
        std::mem::replace(&mut self.rows, Rows::new(&self.context))
    }

    fn push(&mut self, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        // A slice of a sort's output holds on to all its neighbours, which only matters for one that stays long.
        let batch = if self.rows.whole.len() < 4 {
            batch
        } else {
            batch.compacted()
        };
        let rows = &mut self.rows;
        let read = batch.with_documents(batch.documents.project(&self.paths));
        rows.len += batch.len();
        self.read_bytes += 2 * read.bytes() + WORKING_BYTES * self.outputs * batch.len();
        self.whole_bytes += batch.bytes();
        rows.read.push(read);
        rows.whole.push(Shelved::Held(batch));
        if let Some(spill) = &self.spill {
            rows.whole
                .last_mut()
                .map_or(Ok(()), |last| last.store(spill))?;
        } else if rows
            .reservation
            .overflows_at(self.read_bytes + self.whole_bytes)
        {
            let spill = self.spill.insert(Spill::new(&self.context.resources));
            rows.whole
                .par_iter_mut()
                .try_for_each(|batch| batch.store(spill))?;
        } else {
            return Ok(());
        }
        rows.reservation.set(self.read_bytes);
        self.context.resources.require(
            self.read_bytes,
            "$setWindowFields",
            "what its functions read of one partition",
        )
    }
}
