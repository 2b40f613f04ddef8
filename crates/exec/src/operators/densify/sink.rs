//! The life of `$densify`. One gap may need any number of documents, so its output is made a bounded round at a time.

use std::collections::VecDeque;

use aggrow_column::{Batch, Morsels};
use aggrow_plan::Densify;
use aggrow_value::{Result, Span};

use super::gaps::{Cursor, Filled, Gaps};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::sink::Sink;
use crate::runtime::stream::Stream;

pub struct DensifySink {
    gaps: Gaps,
    /// Where the output has got to, and the batches after that.
    cursor: Option<Cursor>,
    waiting: VecDeque<Batch>,
    /// A round ends at this many rows, or this many bytes.
    round_rows: usize,
    round_bytes: usize,
    span: Option<Span>,
}

impl DensifySink {
    pub fn new(stage: &Densify, context: &TaskContext) -> DensifySink {
        DensifySink {
            gaps: Gaps::new(stage.clone(), context),
            cursor: None,
            waiting: VecDeque::new(),
            round_rows: context.batch_size * rayon::current_num_threads(),
            round_bytes: context.memory().batch_bytes() * rayon::current_num_threads(),
            span: stage.span,
        }
    }

    /// The next batch of the output, unless that needs more input.
    fn fill(&mut self) -> Option<Result<Filled>> {
        if self.cursor.as_ref().is_none_or(Cursor::is_at_end) {
            match self.gaps.enter(self.waiting.pop_front()?) {
                Ok(cursor) => self.cursor = Some(cursor),
                Err(error) => return Some(Err(error)),
            }
        }
        Some(self.gaps.fill(self.cursor.as_mut()?))
    }
}

impl Sink for DensifySink {
    type Local = Option<Batch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<Batch> {
        None
    }

    fn sink(&self, local: &mut Option<Batch>, batch: Batch, _: u64) -> Result<()> {
        *local = Some(batch);
        Ok(())
    }

    fn combine(&mut self, local: Option<Batch>) -> Result<()> {
        self.waiting.extend(local);
        Ok(())
    }

    fn flush(&mut self) -> Option<Morsels> {
        let mut output = Materialized::default();
        let mut rows = 0;
        let mut bytes = 0;
        while output.error.is_none()
            && rows < self.round_rows
            && bytes < self.round_bytes
            && let Some(filled) = self.fill()
        {
            let failure = match filled {
                Ok(Filled { batch, failure }) => {
                    rows += batch.len();
                    bytes += batch.bytes();
                    output.batches.push(batch);
                    failure
                }
                Err(error) => Some(error),
            };
            output.error = failure.map(|error| error.at(self.span));
        }
        (rows > 0 || output.error.is_some()).then(|| output.into_morsels())
    }

    /// Fills each partition up to the end of its range.
    fn finalize(mut self) -> Result<Stream> {
        self.cursor = Some(self.gaps.end());
        Ok(Box::new(std::iter::from_fn(move || self.flush().map(Ok))))
    }
}
