//! Record batches for a data frame: the columns of the stored format, without those that only serve to read it back.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;

use super::spool::{Block, Spooled};
use crate::stored::Layout;

pub struct PlainBatches {
    spooled: Spooled,
    layout: Layout,
    schema: SchemaRef,
    /// How many blocks have been converted, and those of them that have not been taken.
    converted: usize,
    ready: VecDeque<RecordBatch>,
}

impl PlainBatches {
    pub fn new(spooled: Spooled) -> PlainBatches {
        let layout =
            Layout::new(&spooled.profile).plain(&mut |warning| spooled.reading.warn(warning));
        let schema = Arc::new(if spooled.blocks.is_empty() {
            Schema::empty()
        } else {
            layout.schema()
        });
        PlainBatches {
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
        let PlainBatches {
            spooled,
            layout,
            converted,
            ready,
            ..
        } = self;
        if ready.is_empty() {
            let mut rest = spooled.blocks[*converted..].chunks(spooled.tasks_at_once());
            let blocks = rest.next()?;
            let convert = |block: &Block| spooled.shred(block, layout);
            let keep = |batch| {
                ready.push_back(batch);
                Ok(())
            };
            if let Err(cause) = spooled.in_order(blocks, convert, keep) {
                *converted = spooled.blocks.len();
                ready.clear();
                return Some(Err(cause.into()));
            }
            *converted += blocks.len();
        }
        ready.pop_front().map(Ok)
    }
}

impl RecordBatchReader for PlainBatches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
