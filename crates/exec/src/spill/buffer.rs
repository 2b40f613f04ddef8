//! Batches that are kept to be read again, such as the input of `$facet`: in memory while they fit, and else all on disk.

use std::sync::Arc;

use aggrow_column::{Batch, Morsel, Reservation};
use aggrow_value::{Error, Result};
use rayon::prelude::*;

use super::files::{SpillFiles, SpilledBlock};
use crate::runtime::context::TaskContext;
use crate::runtime::ordered::OrderedStream;
use crate::runtime::stream::{Stream, one_round};

#[derive(Clone)]
pub enum BufferedBatch {
    InMemory(Batch),
    Spilled { block: SpilledBlock, len: usize },
}

impl BufferedBatch {
    pub fn spilled(batch: &Batch, files: &Arc<SpillFiles>) -> Result<BufferedBatch> {
        Ok(BufferedBatch::Spilled {
            block: files.write(&[batch.clone().pack()])?,
            len: batch.len(),
        })
    }

    pub fn len(&self) -> usize {
        match self {
            BufferedBatch::InMemory(batch) => batch.len(),
            BufferedBatch::Spilled { len, .. } => *len,
        }
    }

    /// The memory that it takes once it is loaded.
    pub fn bytes(&self) -> usize {
        match self {
            BufferedBatch::InMemory(batch) => batch.bytes(),
            BufferedBatch::Spilled { block, .. } => block.bytes,
        }
    }

    pub fn load(&self) -> Result<Batch> {
        match self {
            BufferedBatch::InMemory(batch) => Ok(batch.clone()),
            BufferedBatch::Spilled { block, .. } => Ok(Batch::unpack(&block.read()?[0])),
        }
    }

    pub fn spill(&mut self, files: &Arc<SpillFiles>) -> Result<()> {
        if let BufferedBatch::InMemory(batch) = self {
            *self = BufferedBatch::spilled(batch, files)?;
        }
        Ok(())
    }
}

/// It is filled as an ordered sink is: batches are [prepared](SpillableBuffer::prepare) on any thread, and
/// [pushed](SpillableBuffer::push) in order. While it fills, it reserves as much again for whatever will read it.
pub struct SpillableBuffer {
    /// None is empty.
    pub batches: Vec<BufferedBatch>,
    /// What ended the input early. It counts only for a reader who gets that far.
    pub error: Option<Error>,
    pub is_spilled: bool,
    pub reservation: Reservation,
    files: Arc<SpillFiles>,
}

impl SpillableBuffer {
    pub fn new(context: &TaskContext) -> SpillableBuffer {
        SpillableBuffer {
            batches: Vec::new(),
            error: None,
            is_spilled: false,
            reservation: context.reserve(),
            files: SpillFiles::new(context),
        }
    }

    /// A closed buffer with all that a stream gives.
    pub fn collect(stream: Stream, context: &TaskContext) -> SpillableBuffer {
        let mut buffer = SpillableBuffer::new(context);
        let outcome = buffer.fill(OrderedStream::new(stream, context), context);
        buffer.close(outcome.err());
        buffer
    }

    fn fill(&mut self, mut input: OrderedStream, context: &TaskContext) -> Result<()> {
        while let Some(batches) = input.map_next(u64::MAX, |batch| {
            context.metrics.timed(|| self.prepare(batch))
        }) {
            for batch in batches {
                self.push(batch?)?;
            }
        }
        Ok(())
    }

    pub fn prepare(&self, batch: Batch) -> Result<BufferedBatch> {
        if self.is_spilled {
            BufferedBatch::spilled(&batch, &self.files)
        } else {
            Ok(BufferedBatch::InMemory(batch.compacted()))
        }
    }

    pub fn push(&mut self, mut batch: BufferedBatch) -> Result<()> {
        if batch.len() == 0 {
            return Ok(());
        }
        if self.is_spilled {
            batch.spill(&self.files)?;
            self.batches.push(batch);
            return Ok(());
        }
        self.reservation
            .set(self.reservation.bytes() + 2 * batch.bytes());
        self.batches.push(batch);
        if self.reservation.should_spill() {
            self.is_spilled = true;
            self.batches
                .par_iter_mut()
                .try_for_each(|batch| batch.spill(&self.files))?;
            self.reservation.set(0);
        }
        Ok(())
    }

    /// Ends the input, and leaves its reader's half of the reservation to that reader.
    pub fn close(&mut self, error: Option<Error>) {
        self.error = error;
        self.reservation.set(self.reservation.bytes() / 2);
    }

    /// Its batches, and then its error.
    pub fn replay(self: &Arc<Self>) -> Stream {
        let buffer = self.clone();
        let count = self.batches.len();
        let batches = (0..count).map(move |number| {
            let buffer = buffer.clone();
            Morsel::lazy(number, move || buffer.batches[number].load())
        });
        let failure = self.error.clone().map(|error| Morsel::failed(count, error));
        one_round(Box::new(batches.chain(failure)))
    }
}
