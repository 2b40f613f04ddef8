//! The record batches of a data frame, whose columns are designed once all its documents are in the spool.

use std::collections::VecDeque;
use std::sync::Arc;

use aggrow_column::Reservation;
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use rayon::ThreadPool;

use super::Check;
use super::parts::{Growth, Part};
use super::spool::{Spool, Spooled};
use crate::stored::{Layout, Library};

pub struct PlainBatches {
    spooled: Spooled,
    layout: Layout,
    schema: SchemaRef,
    parts: Vec<Part>,
    /// How many parts have been converted, and those of them that have not been taken.
    converted: usize,
    ready: VecDeque<RecordBatch>,
    reservation: Reservation,
}

impl PlainBatches {
    pub fn new(
        spool: Spool,
        library: Library,
        pool: &Arc<ThreadPool>,
        check: Check,
    ) -> PlainBatches {
        let (profile, spooled) = spool.finish(pool, check);
        let layout = Layout::for_frame(&profile, library, &|warning| {
            spooled.reading().warn(warning)
        });
        let schema = Arc::new(if spooled.blocks.is_empty() {
            Schema::empty()
        } else {
            layout.schema()
        });
        PlainBatches {
            parts: Growth::of_layout(&layout).parts(&spooled.blocks),
            reservation: spooled.memory().reserve(),
            spooled,
            layout,
            schema,
            converted: 0,
            ready: VecDeque::new(),
        }
    }
}

impl Iterator for PlainBatches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            self.reservation.set(0);
            let (parts, reservation) = self.spooled.next_tasks(&self.parts[self.converted..]);
            if parts.is_empty() {
                return None;
            }
            self.reservation = reservation;
            self.converted += parts.len();
            match self
                .spooled
                .run(parts, |part| self.spooled.shred(part, &self.layout))
            {
                Ok(batches) => self.ready.extend(batches.into_iter().flatten()),
                Err(cause) => {
                    self.converted = self.parts.len();
                    return Some(Err(cause.into()));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl RecordBatchReader for PlainBatches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
