//! The life of the window operator. It gives out each chunk as a morsel, so the thread that takes it does the work.

use std::iter::{once, once_with};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Kind, Morsel, Morsels};
use aggrow_value::{Code, Error, Result, Variable, ensure};

use super::chunk::{Carry, Chunk};
use super::chunker::{ChunkRows, Chunker};
use super::functions;
use super::output::{ChunkOutput, OutputBatch, Results};
use super::spec::Window;
use crate::expr::Scope;
use crate::runtime::context::TaskContext;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{Stream, failed_batches};

/// A chunk of this many batches, or one on disk, is computed by the driving thread, so that each batch of its output can be a morsel.
const LARGE_CHUNK_BATCHES: usize = 16;

pub struct WindowSink {
    window: Arc<Window>,
    chunker: Chunker,
    complete: Vec<ChunkRows>,
    context: TaskContext,
}

pub struct PartitionedBatch {
    batch: Batch,
    /// The rows that differ from the row before them in their partition, the first included.
    starts: Vec<u32>,
}

impl WindowSink {
    pub fn new(window: &Arc<Window>, context: &TaskContext) -> WindowSink {
        WindowSink {
            window: window.clone(),
            chunker: Chunker::new(window, context),
            complete: Vec::new(),
            context: context.clone(),
        }
    }

    fn partition_starts(&self, batch: &Batch) -> Result<Vec<u32>> {
        if !self.window.is_partitioned {
            return Ok(vec![0]);
        }
        let keys = batch.metadata(Variable::KEY).missing_as_null();
        ensure!(
            keys.part(Kind::Array).is_none(),
            Code::TYPE_MISMATCH,
            "a document's partition cannot be an array"
        );
        Ok(keys
            .changes(&self.context.collation)
            .set_indices_u32()
            .collect())
    }
}

impl Sink for WindowSink {
    type Local = Option<PartitionedBatch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<PartitionedBatch> {
        None
    }

    fn sink(&self, local: &mut Option<PartitionedBatch>, batch: Batch, _: u64) -> Result<()> {
        let starts = self
            .partition_starts(&batch)
            .map_err(|error| error.at(self.window.span))?;
        *local = Some(PartitionedBatch { batch, starts });
        Ok(())
    }

    fn combine(&mut self, local: Option<PartitionedBatch>) -> Result<()> {
        if let Some(PartitionedBatch { batch, starts }) = local {
            let chunk = self.chunker.add(batch, &starts);
            self.complete
                .extend(chunk.map_err(|error| error.at(self.window.span))?);
        }
        Ok(())
    }

    fn flush(&mut self) -> Option<Morsels> {
        let mut chunks: Vec<Box<dyn Iterator<Item = Batches> + Send>> = Vec::new();
        let assemble = |output: Result<OutputBatch>| {
            output
                .and_then(OutputBatch::assemble)
                .unwrap_or_else(failed_batches)
        };
        for rows in self.complete.drain(..).filter(|rows| rows.len > 0) {
            let window = self.window.clone();
            let context = self.context.clone();
            if rows.len < LARGE_CHUNK_BATCHES * context.batch_size && !rows.is_spilled() {
                let outputs = once_with(move || compute(rows, window, &context)).flatten();
                chunks.push(Box::new(once(
                    Box::new(outputs.flat_map(assemble)) as Batches
                )));
            } else {
                let alone = move |output| {
                    Box::new(once_with(move || assemble(output)).flatten()) as Batches
                };
                chunks.push(Box::new(compute(rows, window, &context).map(alone)));
            }
        }
        if chunks.is_empty() {
            return None;
        }
        let morsels = chunks.into_iter().flatten().enumerate();
        Some(Box::new(
            morsels.map(|(number, batches)| Morsel::new(number, batches)),
        ))
    }

    fn finalize(mut self) -> Result<Stream> {
        self.complete.push(self.chunker.take());
        Ok(Box::new(self.flush().map(Ok).into_iter()))
    }
}

/// The output for a chunk. The rows before one that fails still come out, so that a `$limit` may end without it.
fn compute(
    mut rows: ChunkRows,
    window: Arc<Window>,
    context: &TaskContext,
) -> impl Iterator<Item = Result<OutputBatch>> + use<> {
    let partitions = rows.partitions();
    let inputs = Batch::concat(std::mem::take(&mut rows.inputs));
    let Computed {
        columns,
        len,
        failure,
    } = longest_without_error(rows.len, |wanted| {
        compute_first(wanted, &inputs, &partitions, &rows.carry, &window, context)
    });
    let output = ChunkOutput {
        window,
        columns,
        documents: rows.documents.into(),
        start: 0,
        rows: rows.margins.before..len.min(rows.len - rows.margins.after),
        batch_bytes: context.memory().batch_bytes(),
        reservation: Arc::new(rows.reservation),
    };
    output.chain(failure.map(Err))
}

/// Each function's results for the first `wanted` rows. Only what those rows depend on can fail.
fn compute_first(
    wanted: usize,
    inputs: &Batch,
    partitions: &[Range<usize>],
    carry: &Carry,
    window: &Window,
    context: &TaskContext,
) -> Result<Vec<Results>> {
    let partitions = &partitions[..partitions.partition_point(|rows| rows.start < wanted)];
    let batch = &inputs.slice(0..partitions.last().map_or(0, |rows| rows.end));
    let chunk = Chunk {
        window,
        batch,
        scope: Scope::new(batch, context),
        partitions,
        wanted,
        carry,
        context,
    };
    let mut columns = Vec::new();
    for (index, column) in window.columns.iter().enumerate() {
        context.resources.check()?;
        let results = functions::compute(column, &chunk, &carry.totals(index));
        columns.push(results.map_err(|error| error.at(column.output.span))?);
    }
    Ok(columns)
}

/// The results for the rows before the first that fails, and that row's error.
#[derive(Default)]
struct Computed {
    columns: Vec<Results>,
    len: usize,
    failure: Option<Error>,
}

/// Bisects for the most rows, of `len`, for which `compute` succeeds.
fn longest_without_error(len: usize, compute: impl Fn(usize) -> Result<Vec<Results>>) -> Computed {
    let mut computed = Computed::default();
    let mut failing = len + 1;
    let mut wanted = len;
    while wanted > computed.len {
        match compute(wanted) {
            Ok(columns) => {
                computed.columns = columns;
                computed.len = wanted;
            }
            Err(error) => {
                let is_of_no_row = error.code() == Code::EXCEEDED_MEMORY_LIMIT;
                computed.failure = Some(error);
                failing = if is_of_no_row { computed.len } else { wanted };
            }
        }
        wanted = computed.len.midpoint(failing);
    }
    computed
}
