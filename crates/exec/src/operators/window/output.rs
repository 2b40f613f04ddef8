//! Puts the results of a chunk into its documents, a batch at a time. A batch ends early once the results that were made
//! for it fill [`batch_bytes`](aggrow_column::MemoryPool::batch_bytes).

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batches, Column, Reservation, Rows};
use aggrow_value::Result;

use super::cursor::FrameCursor;
use super::frames::Frames;
use super::spec::Window;
use crate::expr::assign;
use crate::runtime::split::batches_that_fit;
use crate::spill::BufferedBatch;

/// The results of one function.
pub enum Results {
    Ready {
        values: Column,
        /// Which of them each row gets, if rows have frames in common.
        of_row: Option<Rows>,
    },
    /// They are made as they are taken.
    Followed(FrameCursor),
}

impl Results {
    pub fn for_each_row(values: Column) -> Results {
        Results::Ready {
            values,
            of_row: None,
        }
    }

    pub fn for_each_frame(values: Column, frames: Frames) -> Results {
        let are_shared = frames.ranges.len() < frames.of_row.len();
        Results::Ready {
            values,
            of_row: are_shared.then_some(frames.of_row),
        }
    }

    fn cursor(&mut self) -> Option<&mut FrameCursor> {
        match self {
            Results::Ready { .. } => None,
            Results::Followed(cursor) => Some(cursor),
        }
    }

    /// Those of the next batch. A cursor has been given its rows.
    fn take(&mut self, rows: Range<usize>) -> Column {
        match self {
            Results::Ready {
                values,
                of_row: Some(of_row),
            } => values.take(&of_row.slice(rows)),
            Results::Ready {
                values,
                of_row: None,
            } => values.slice(rows),
            Results::Followed(cursor) => cursor.take(),
        }
    }
}

/// Gives the batches of a chunk's output.
pub struct ChunkOutput {
    pub window: Arc<Window>,
    pub columns: Vec<Results>,
    /// The documents that are left, and the row of the chunk at which they start.
    pub documents: VecDeque<BufferedBatch>,
    pub start: usize,
    /// The rows of the chunk that have yet to come out.
    pub rows: Range<usize>,
    pub batch_bytes: usize,
    pub reservation: Arc<Reservation>,
}

/// One batch of the output, before its documents are loaded and given their new fields.
pub struct OutputBatch {
    window: Arc<Window>,
    documents: BufferedBatch,
    /// Those of the documents that come out.
    rows: Range<usize>,
    columns: Vec<Column>,
    _reservation: Arc<Reservation>,
}

impl OutputBatch {
    pub fn assemble(self) -> Result<Batches> {
        let documents = self.documents.load()?.slice(self.rows.clone());
        Ok(batches_that_fit(documents.len(), move |rows| {
            let columns = self.columns.iter().map(|column| column.slice(rows.clone()));
            assign(
                &self.window.fields,
                &documents.slice(rows.clone()),
                columns.collect(),
            )
        }))
    }
}

impl ChunkOutput {
    /// Gives the cursors as many of those rows as fit a batch, and at least one. Gives the row after them.
    fn follow(&mut self, rows: Range<usize>) -> usize {
        let mut cursors = Vec::from_iter(self.columns.iter_mut().filter_map(Results::cursor));
        if cursors.is_empty() {
            return rows.end;
        }
        let mut bytes = 0;
        for row in rows.clone() {
            let mut needs_result = false;
            for cursor in &mut cursors {
                needs_result |= cursor.seek(row);
            }
            if needs_result && bytes >= self.batch_bytes {
                return row;
            }
            for cursor in &mut cursors {
                bytes += cursor.push();
            }
        }
        rows.end
    }

    fn next_batch(&mut self) -> Result<OutputBatch> {
        while self.start + self.documents[0].len() <= self.rows.start {
            self.start += self.documents[0].len();
            self.documents.pop_front();
        }
        let first = self.rows.start;
        let last_end = self.rows.end.min(self.start + self.documents[0].len());
        let end = self.follow(first..last_end);
        self.rows.start = end;
        if end < last_end {
            // The next batch needs the same documents.
            self.documents[0] = BufferedBatch::InMemory(self.documents[0].load()?);
        }
        Ok(OutputBatch {
            window: self.window.clone(),
            documents: self.documents[0].clone(),
            rows: first - self.start..end - self.start,
            columns: self
                .columns
                .iter_mut()
                .map(|column| column.take(first..end))
                .collect(),
            _reservation: self.reservation.clone(),
        })
    }
}

impl Iterator for ChunkOutput {
    type Item = Result<OutputBatch>;

    fn next(&mut self) -> Option<Result<OutputBatch>> {
        if self.rows.is_empty() {
            return None;
        }
        let batch = self.next_batch();
        if batch.is_err() {
            self.rows.start = self.rows.end;
        }
        Some(batch)
    }
}
