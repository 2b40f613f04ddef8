//! Sends a task's documents, in order, as one block: for the caller, or to be partitioned by ranges in the next round.

use std::sync::Arc;

use aggrow_column::{Batch, Threshold};
use aggrow_plan::fragments::Ranges;
use aggrow_value::{Code, Error, Result, ensure};

use super::block::{encode, encode_failure};
use super::outbox::Outbox;
use super::ranges::{encode_sample, sample_keys};
use super::task::Sender;
use crate::primitives::sort::SortKeys;
use crate::runtime::context::TaskContext;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream};

/// Batches that will be sorted are joined up to this size. One batch alone would not be worth a large dictionary, and
/// strings sort far slower than codes.
const JOINED_ROWS: Threshold = Threshold::new(128 << 10, 16);
const JOINED_BYTES: usize = 16 << 20;

pub struct DocumentSink {
    /// The sort that they will be partitioned for, of whose keys the task reports a sample.
    ranges: Option<Ranges>,
    will_be_sorted: bool,
    sender: Sender,
    unsent: Vec<Batch>,
    unsent_rows: usize,
    unsent_bytes: usize,
    samples: Vec<SortKeys>,
    /// Whether the task itself has failed to send, which no receiver can overlook.
    cannot_send: bool,
    outbox: Arc<Outbox>,
    context: TaskContext,
}

pub struct SampledBatch {
    batch: Batch,
    sample: Option<SortKeys>,
}

impl DocumentSink {
    pub fn new(
        ranges: Option<Ranges>,
        will_be_sorted: bool,
        sender: Sender,
        outbox: &Arc<Outbox>,
        context: &TaskContext,
    ) -> DocumentSink {
        DocumentSink {
            ranges,
            will_be_sorted,
            sender,
            unsent: Vec::new(),
            unsent_rows: 0,
            unsent_bytes: 0,
            samples: Vec::new(),
            cannot_send: false,
            outbox: outbox.clone(),
            context: context.clone(),
        }
    }

    fn send(&mut self) -> Result<()> {
        if !self.unsent.is_empty() {
            let batch = Batch::concat(self.unsent.drain(..));
            self.unsent_rows = 0;
            self.unsent_bytes = 0;
            self.outbox.push(0, encode(&[batch.pack()]))?;
        }
        let fits = self.outbox.decoded_bytes() as u64 <= self.sender.max_bytes;
        ensure!(fits, Code::EXCEEDED_MEMORY_LIMIT, "it is too large to send");
        Ok(())
    }
}

impl Sink for DocumentSink {
    type Local = Option<SampledBatch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<SampledBatch> {
        None
    }

    fn sink(&self, local: &mut Option<SampledBatch>, mut batch: Batch, _: u64) -> Result<()> {
        let mut sample = None;
        if let Some(ranges) = &self.ranges {
            batch.documents = batch.documents.project(&ranges.sort.keep);
            sample = sample_keys(ranges, &batch, &self.context.collation);
        }
        *local = Some(SampledBatch { batch, sample });
        Ok(())
    }

    fn combine(&mut self, local: Option<SampledBatch>) -> Result<()> {
        let Some(SampledBatch { batch, sample }) = local else {
            return Ok(());
        };
        self.unsent_rows += batch.len();
        self.unsent_bytes += batch.bytes();
        self.unsent.push(batch);
        self.samples.extend(sample);
        if self.will_be_sorted
            && self.unsent_rows < JOINED_ROWS.get()
            && self.unsent_bytes < JOINED_BYTES
        {
            return Ok(());
        }
        let outcome = self.send();
        self.cannot_send = outcome.is_err();
        outcome
    }

    fn finalize(mut self) -> Result<Stream> {
        self.send()?;
        self.outbox.set_sample(encode_sample(self.samples));
        Ok(stream::empty())
    }

    fn fail(self, error: Error) -> Result<Stream> {
        if !self.sender.defers_errors || self.cannot_send || self.context.resources.check().is_err()
        {
            return Err(error);
        }
        self.outbox.push(0, encode_failure(&error))?;
        Ok(stream::empty())
    }
}
