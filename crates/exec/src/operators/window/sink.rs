//! The life of the window operator. It gives out each chunk as a morsel, so the thread that takes it does the work.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Kind, Morsel, Morsels, Reservation};
use aggrow_value::{Code, Error, Result, Variable, ensure};

use super::chunk::Chunk;
use super::chunker::{ChunkRows, Chunker};
use super::functions::{self, Results};
use super::spec::Window;
use crate::expr::{Scope, assign};
use crate::runtime::context::TaskContext;
use crate::runtime::sink::Sink;
use crate::runtime::stream::Stream;
use crate::spill::BufferedBatch;

/// A chunk of this many batches is computed by the driving thread, so that each batch of its output can be a morsel.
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
        let mut morsels = Vec::new();
        for rows in self.complete.drain(..).filter(|rows| rows.len > 0) {
            if rows.len < LARGE_CHUNK_BATCHES * self.context.batch_size {
                let window = self.window.clone();
                let context = self.context.clone();
                let outputs =
                    std::iter::once_with(move || compute(rows, window, &context)).flatten();
                morsels.push(Morsel::new(
                    morsels.len(),
                    outputs.map(|output| output?.assemble()),
                ));
            } else {
                for output in compute(rows, self.window.clone(), &self.context) {
                    morsels.push(Morsel::lazy(morsels.len(), || output?.assemble()));
                }
            }
        }
        (!morsels.is_empty()).then(|| Box::new(morsels.into_iter()) as Morsels)
    }

    fn finalize(mut self) -> Result<Stream> {
        self.complete.push(self.chunker.take());
        Ok(Box::new(self.flush().map(Ok).into_iter()))
    }
}

/// The results of all functions for a chunk.
struct ChunkResults {
    window: Arc<Window>,
    columns: Vec<Results>,
    _reservation: Reservation,
}

/// One batch of the output, before its documents are loaded and given their new fields.
struct OutputBatch {
    results: Arc<ChunkResults>,
    documents: BufferedBatch,
    /// Where the documents start in the chunk, and the rows of the chunk that come out.
    start: usize,
    rows: Range<usize>,
}

impl OutputBatch {
    fn assemble(self) -> Result<Batch> {
        let OutputBatch {
            results,
            documents,
            start,
            rows,
        } = self;
        let documents = documents
            .load()?
            .slice(rows.start - start..rows.end - start);
        let columns = results
            .columns
            .iter()
            .map(|column| column.of_rows(rows.clone()));
        assign(&results.window.fields, &documents, columns.collect())
    }
}

/// The output for a chunk. The rows before one that fails still come out, so that a `$limit` may end without it.
fn compute(
    mut rows: ChunkRows,
    window: Arc<Window>,
    context: &TaskContext,
) -> Vec<Result<OutputBatch>> {
    let partitions = rows.partitions();
    let inputs = Batch::concat(std::mem::take(&mut rows.inputs));
    let Computed {
        columns,
        len,
        failure,
    } = longest_without_error(rows.len, |wanted| {
        compute_first(wanted, &inputs, &partitions, &window, context)
    });
    let wanted = rows.margins.before..len.min(rows.len - rows.margins.after);
    let results = Arc::new(ChunkResults {
        window,
        columns,
        _reservation: rows.reservation,
    });
    let mut outputs = Vec::new();
    let mut end = 0;
    for documents in rows.documents {
        let start = end;
        end += documents.len();
        let rows = start.max(wanted.start)..end.min(wanted.end);
        if !rows.is_empty() {
            let results = results.clone();
            outputs.push(Ok(OutputBatch {
                results,
                documents,
                start,
                rows,
            }));
        }
    }
    outputs.extend(failure.map(Err));
    outputs
}

/// Each function's results for the first `wanted` rows. Only what those rows depend on can fail.
fn compute_first(
    wanted: usize,
    inputs: &Batch,
    partitions: &[Range<usize>],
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
        context,
    };
    let mut columns = Vec::new();
    for column in &window.columns {
        context.resources.check()?;
        let results = functions::compute(column, &chunk);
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
