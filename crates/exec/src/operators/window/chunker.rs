//! Divides sorted rows into chunks that can be computed apart.
//!
//! A chunk is usually whole partitions. Where every function looks only a few rows around, a long partition is divided
//! too, and the chunks overlap by that much. Running totals and their like add a [carry](super::carry). Of any other
//! partition that outgrows the memory, only what the functions read is held, and the documents wait on disk.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Reservation};
use aggrow_value::{Constant, Result, Variable, equal};
use rayon::prelude::*;

use super::carry::carry_after;
use super::chunk::{Carry, Chunk};
use super::spec::{Reach, Window};
use crate::expr::Scope;
use crate::runtime::context::TaskContext;
use crate::spill::{BufferedBatch, SpillFiles};

/// A partition that can be divided is, once its chunk takes one part in this many of the memory.
const MEMORY_FRACTION: usize = 8;

/// A slice of a sort's output holds on to all its neighbours. That only matters in a chunk of more batches than this.
const SHORT_CHUNK_BATCHES: usize = 4;

pub struct ChunkRows {
    pub documents: Vec<BufferedBatch>,
    /// What the functions read of them.
    pub inputs: Vec<Batch>,
    pub len: usize,
    partition_starts: Vec<usize>,
    /// The rows at each end that are there only for the others to see.
    pub margins: Reach,
    pub carry: Carry,
    pub reservation: Reservation,
    document_bytes: usize,
    input_bytes: usize,
    /// Where the documents go, once they have outgrown the memory.
    files: Option<Arc<SpillFiles>>,
}

impl ChunkRows {
    fn new(context: &TaskContext) -> ChunkRows {
        ChunkRows {
            documents: Vec::new(),
            inputs: Vec::new(),
            len: 0,
            partition_starts: Vec::new(),
            margins: Reach::default(),
            carry: Carry::default(),
            reservation: context.reserve(),
            document_bytes: 0,
            input_bytes: 0,
            files: None,
        }
    }

    pub fn is_spilled(&self) -> bool {
        self.files.is_some()
    }

    fn bytes(&self) -> usize {
        self.input_bytes + self.document_bytes
    }

    pub fn partitions(&self) -> Vec<Range<usize>> {
        let ends = self.partition_starts[1..].iter().chain([&self.len]);
        self.partition_starts
            .iter()
            .zip(ends)
            .map(|(&start, &end)| start..end)
            .collect()
    }

    /// The documents from a row on.
    fn documents_from(&self, start: usize) -> Result<Vec<Batch>> {
        let mut tail = Vec::new();
        let mut end = self.len;
        for batch in self.documents.iter().rev() {
            if end <= start {
                break;
            }
            let first = batch.len().saturating_sub(end - start);
            tail.insert(0, batch.load()?.slice(first..batch.len()));
            end -= batch.len();
        }
        Ok(tail)
    }
}

pub struct Chunker {
    window: Arc<Window>,
    /// The rows that are not yet a chunk.
    pending: ChunkRows,
    last_key: Option<Constant>,
    context: TaskContext,
}

impl Chunker {
    pub fn new(window: &Arc<Window>, context: &TaskContext) -> Chunker {
        Chunker {
            window: window.clone(),
            pending: ChunkRows::new(context),
            last_key: None,
            context: context.clone(),
        }
    }

    /// Adds a batch that has rows, with those at which its partition differs from the row before, the first included.
    /// That may complete a chunk.
    pub fn add(&mut self, batch: Batch, starts: &[u32]) -> Result<Option<ChunkRows>> {
        let keys = batch.metadata(Variable::KEY);
        let batch = batch.without_metadata(Variable::KEY);
        let first_key = keys.constant(0);
        let is_same = |last: &Constant| {
            equal(
                last.get().or_null(),
                first_key.get().or_null(),
                &self.context.collation,
            )
        };
        let starts = if self.last_key.as_ref().is_some_and(is_same) {
            &starts[1..]
        } else {
            starts
        };
        self.last_key = Some(keys.constant(batch.len() - 1));
        let len = self.pending.len;
        self.pending
            .partition_starts
            .extend(starts.iter().map(|&start| len + start as usize));
        let last_start = *self
            .pending
            .partition_starts
            .last()
            .expect("the first row starts a partition");
        let batch_bytes = self.context.memory().batch_bytes();
        let is_enough =
            last_start >= self.context.batch_size || self.pending.bytes() >= batch_bytes;
        if last_start >= len && is_enough {
            return self
                .end_before_last_partition(&batch, last_start - len)
                .map(Some);
        }
        self.push(batch)?;
        match self.window.reach {
            Some(reach) if self.is_long(self.pending.len - last_start, reach) => {
                self.end_within_partition(reach).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether the last partition, which has that many rows so far, is worth dividing.
    fn is_long(&self, len: usize, reach: Reach) -> bool {
        let overlap = reach.before + reach.after;
        let memory = self.context.memory();
        let bytes = self.pending.bytes();
        let is_large = bytes >= memory.batch_bytes() && !memory.allows(MEMORY_FRACTION, bytes);
        let has_many_rows = len >= 2 * self.context.batch_size + 8 * overlap;
        let is_mostly_new = len > 2 * (overlap + self.pending.carry.witnesses);
        (has_many_rows && !self.window.is_running) || (is_large && is_mostly_new)
    }

    /// Completes a chunk with the rows of a batch before its last partition, which starts at that row.
    fn end_before_last_partition(&mut self, batch: &Batch, start: usize) -> Result<ChunkRows> {
        self.pending.partition_starts.pop();
        self.push(batch.slice(0..start))?;
        let chunk = self.take();
        self.pending.partition_starts.push(0);
        self.push(batch.slice(start..batch.len()))?;
        Ok(chunk)
    }

    /// Completes a chunk here. The next one starts early enough for its first result to see all that it needs.
    fn end_within_partition(&mut self, reach: Reach) -> Result<ChunkRows> {
        let mut chunk = self.take();
        chunk.margins.after = reach.after;
        self.pending.margins.before = reach.before;
        self.pending.partition_starts.push(0);
        let margin_start = chunk.len - reach.before - reach.after;
        if self.window.is_running {
            self.carry_from(&mut chunk, margin_start)?;
        }
        for batch in chunk.documents_from(margin_start)? {
            self.push(batch)?;
        }
        Ok(chunk)
    }

    /// Starts the pending rows with what still matters of a chunk's last partition, before that row.
    fn carry_from(&mut self, rows: &mut ChunkRows, end: usize) -> Result<()> {
        let start = rows.partition_starts[rows.partition_starts.len() - 1];
        let inputs = Batch::concat(std::mem::take(&mut rows.inputs));
        let batch = &inputs.slice(start..rows.len);
        rows.inputs.push(inputs);
        let none = Carry::default();
        let whole = 0..batch.len();
        let partition = Chunk {
            window: &self.window,
            batch,
            scope: Scope::new(batch, &self.context),
            partitions: std::slice::from_ref(&whole),
            wanted: batch.len(),
            carry: if start == 0 { &rows.carry } else { &none },
            context: &self.context,
        };
        let (carry, witnesses) = carry_after(&partition, end - start)?;
        self.pending.margins.before += carry.witnesses;
        self.pending.carry = carry;
        self.push(witnesses)
    }

    /// The pending rows, as a chunk.
    pub fn take(&mut self) -> ChunkRows {
        std::mem::replace(&mut self.pending, ChunkRows::new(&self.context))
    }

    fn push(&mut self, mut batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let rows = &mut self.pending;
        if rows.documents.len() >= SHORT_CHUNK_BATCHES {
            batch = batch.compacted();
        }
        let inputs = batch.with_documents(batch.documents.project(&self.window.paths));
        rows.len += batch.len();
        let working_bytes: usize = self
            .window
            .columns
            .iter()
            .map(|column| column.working_bytes)
            .sum();
        rows.input_bytes += 2 * inputs.bytes() + working_bytes * batch.len();
        rows.document_bytes += batch.bytes();
        rows.inputs.push(inputs);
        if let Some(files) = &rows.files {
            rows.documents.push(BufferedBatch::spilled(&batch, files)?);
        } else {
            rows.documents.push(BufferedBatch::InMemory(batch));
            rows.reservation.set(rows.bytes());
            if !rows.reservation.should_spill() {
                return Ok(());
            }
            let files = rows.files.insert(SpillFiles::new(&self.context));
            rows.documents
                .par_iter_mut()
                .try_for_each(|batch| batch.spill(files))?;
        }
        rows.reservation.set(rows.input_bytes);
        self.context.memory().require(
            rows.input_bytes,
            "$setWindowFields",
            "what its functions read of one partition",
        )
    }
}
