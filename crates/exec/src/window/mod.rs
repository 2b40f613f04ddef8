//! `$setWindowFields`. Its input is sorted, and is cut into chunks, one for each thread to take.

mod calculus;
mod frames;
mod pending;
mod picks;
mod sequence;
mod statistics;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Kind, Morsel, Morsels, Rows};
use aggrow_functions::accumulators::{Method, Pick, PickOrder};
use aggrow_plan::{FrameUnit, Window, WindowFunction, WindowOutput};
use aggrow_value::{Code, Collation, Error, Result, Variable, ensure};
use arrow::buffer::BooleanBuffer;
use frames::Frames;
use pending::Pending;

use crate::InOrder;
use crate::expr::projection::assign;
use crate::expr::{Scope, choose};
use crate::runtime::stream::{Stream, TaskContext};

/// A chunk of this many batches is computed at once, so that all threads can share its output.
const LARGE_CHUNK: usize = 16;

/// Makes one batch of the output.
type Piece = Box<dyn FnOnce() -> Result<Batch> + Send>;

pub fn window(input: Stream, stage: Window, context: TaskContext) -> Stream {
    let (mut pending, mut input) = (
        Pending::new(&stage, &context),
        Some(InOrder::new(input, &context.resources)),
    );
    let stage = Arc::new(stage);
    Box::new(std::iter::from_fn(move || {
        let wave = input.as_mut()?.next_wave(u64::MAX, |batch| {
            let starts = partition_starts(&stage, &batch, &context.collation)
                .map_err(|error| error.at(stage.span))?;
            Ok((batch, starts))
        });
        let (mut chunks, mut failure) = (Vec::new(), None);
        match wave {
            None => (chunks, input) = (vec![pending.take()], None),
            Some(wave) => {
                let mut add = |(batch, starts): (Batch, Vec<u32>)| {
                    pending
                        .add(batch, &starts)
                        .map_err(|error| error.at(stage.span))
                };
                failure = wave
                    .into_iter()
                    .try_for_each(|arrival| add(arrival?).map(|chunk| chunks.extend(chunk)))
                    .err();
                input.take_if(|_| failure.is_some());
            }
        }
        let mut morsels = Vec::new();
        for chunk in chunks.into_iter().filter(|chunk| chunk.len > 0) {
            let (stage, own) = (stage.clone(), context.clone());
            if chunk.len < LARGE_CHUNK * context.batch_size {
                let pieces = std::iter::once_with(move || compute(chunk, stage, &own)).flatten();
                morsels.push(Morsel::new(morsels.len(), pieces.map(|make| make())));
            } else {
                for make in context.metrics.timed(|| compute(chunk, stage, &own)) {
                    morsels.push(Morsel::lazy(morsels.len(), make));
                }
            }
        }
        morsels.extend(failure.map(|error| Morsel::failed(morsels.len(), error)));
        Some(Ok(
            context.measured(Box::new(morsels.into_iter()) as Morsels)
        ))
    }))
}

/// The rows of a sorted batch that differ from the row before them in their partition, the first included.
fn partition_starts(stage: &Window, batch: &Batch, collation: &Collation) -> Result<Vec<u32>> {
    if !stage.is_partitioned {
        return Ok(vec![0]);
    }
    let keys = batch.metadata(Variable::KEY).missing_as_null();
    ensure!(
        keys.part(Kind::Array).is_none(),
        Code::TYPE_MISMATCH,
        "a document's partition cannot be an array"
    );
    Ok(keys.changes(collation).set_indices_u32().collect())
}

/// The results of one function.
struct Results {
    values: Column,
    /// Which of them each row gets, if it is not the one with its own number.
    of_row: Option<Rows>,
}

/// Each function's results for the first `wanted` rows. Only what those rows depend on can fail.
fn results(
    batch: &Batch,
    partitions: &[Range<usize>],
    wanted: usize,
    stage: &Window,
    context: &TaskContext,
) -> Result<Vec<Results>> {
    let partitions = &partitions[..partitions.partition_point(|rows| rows.start < wanted)];
    let batch = &batch.slice(0..partitions.last().map_or(0, |rows| rows.end));
    let chunk = Chunk {
        stage,
        batch,
        scope: Scope::new(batch, context),
        partitions,
        wanted,
    };
    let result =
        |output: &WindowOutput| chunk.output(output).map_err(|error| error.at(output.span));
    stage
        .outputs
        .iter()
        .map(|output| context.resources.check().and_then(|()| result(output)))
        .collect()
}

/// The results for the rows before the first that fails, and that row's error.
struct Outcome {
    outputs: Vec<Results>,
    len: usize,
    failure: Option<Error>,
}

/// Bisects for the longest prefix of `len` rows for which `results` succeeds.
fn until_error(len: usize, results: impl Fn(usize) -> Result<Vec<Results>>) -> Outcome {
    let mut outcome = Outcome {
        outputs: Vec::new(),
        len: 0,
        failure: None,
    };
    let mut failing = len + 1;
    let mut wanted = len;
    while wanted > outcome.len {
        match results(wanted) {
            Ok(outputs) => {
                outcome.outputs = outputs;
                outcome.len = wanted;
            }
            Err(error) => {
                let is_of_no_row = error.code() == Code::EXCEEDED_MEMORY_LIMIT;
                outcome.failure = Some(error);
                failing = if is_of_no_row { outcome.len } else { wanted };
            }
        }
        wanted = outcome.len.midpoint(failing);
    }
    outcome
}

/// The output for a chunk. The rows before one that fails still come out, so that a `$limit` may end without it.
fn compute(mut chunk: pending::Rows, stage: Arc<Window>, context: &TaskContext) -> Vec<Piece> {
    let partitions = chunk.partitions();
    let read = Batch::concat(std::mem::take(&mut chunk.read));
    let Outcome {
        outputs,
        len,
        failure,
    } = until_error(chunk.len, |wanted| {
        results(&read, &partitions, wanted, &stage, context)
    });
    let wanted = chunk.margins[0]..len.min(chunk.len - chunk.margins[1]);
    let (shared, mut pieces, mut end) = (
        Arc::new((outputs, chunk.reservation)),
        Vec::<Piece>::new(),
        0,
    );
    for batch in chunk.whole {
        let start = end;
        end += batch.len();
        let (rows, shared, stage) = (
            start.max(wanted.start)..end.min(wanted.end),
            shared.clone(),
            stage.clone(),
        );
        if !rows.is_empty() {
            pieces.push(Box::new(move || {
                let values = shared
                    .0
                    .iter()
                    .map(|Results { values, of_row }| match of_row {
                        Some(of_row) => values.take(&of_row.slice(rows.clone())),
                        None => values.slice(rows.clone()),
                    });
                assign(
                    &stage.fields,
                    &batch.get()?.slice(rows.start - start..rows.end - start),
                    values.collect(),
                )
            }));
        }
    }
    pieces.extend(failure.map(|error| Box::new(|| Err(error)) as Piece));
    pieces
}

/// Partitions, each in its order.
struct Chunk<'a> {
    stage: &'a Window,
    batch: &'a Batch,
    scope: Scope<'a>,
    partitions: &'a [Range<usize>],
    /// How many rows need results. The others are the end of the last partition, and are there for those to see.
    wanted: usize,
}

impl Chunk<'_> {
    /// The value of the only sort key in each row.
    fn sort_values(&self) -> Column {
        let key = &self.stage.sort_by.0[0];
        self.scope.path(key.variable, &key.path)
    }

    /// The rows of each partition that need results, after all of its rows.
    fn wanted_rows(&self) -> impl Iterator<Item = (&Range<usize>, Range<usize>)> {
        self.partitions
            .iter()
            .map(|rows| (rows, rows.start..rows.end.min(self.wanted)))
    }

    /// A function's input. It fails only for a row that the function reads, and may be missing in the others.
    fn input<I: Iterator<Item = usize>>(
        &self,
        output: &WindowOutput,
        read: impl FnOnce() -> I,
    ) -> Result<Column> {
        self.scope.evaluate(&output.input).or_else(|_| {
            let mut is_read = vec![false; self.scope.len];
            read().for_each(|row| is_read[row] = true);
            let is_read = BooleanBuffer::from(is_read);
            let values = self.scope.filter(&is_read).evaluate(&output.input)?;
            let unread = Column::missing(self.scope.len - values.len());
            Ok(choose(&is_read, values, unread))
        })
    }

    /// The input of a function that has frames.
    fn framed_input(&self, output: &WindowOutput, frames: &Frames) -> Result<Column> {
        let filled = || frames.ranges.iter().filter(|rows| !rows.is_empty());
        match &output.function {
            WindowFunction::Derivative(_) => self.input(output, || {
                filled().flat_map(|rows| [rows.start, rows.end - 1])
            }),
            WindowFunction::Accumulate(accumulation, _)
                if let Method::Pick(Pick {
                    order: PickOrder::Position,
                    many: false,
                    from_end,
                }) = accumulation.accumulator.method =>
            {
                let end = |rows: &Range<usize>| if from_end { rows.end - 1 } else { rows.start };
                self.input(output, || filled().map(end))
            }
            // MongoDB evaluates each document as a sliding window passes it, even if no window holds it.
            _ if frames.slides => self.input(output, || frames.covered().chain(0..self.wanted)),
            _ => self.input(output, || frames.covered()),
        }
    }

    fn output(&self, output: &WindowOutput) -> Result<Results> {
        let own_input = || self.input(output, || 0..self.wanted);
        let values = match &output.function {
            WindowFunction::Rank { is_dense } => sequence::ranks(self, *is_dense)?,
            WindowFunction::DocumentNumber => sequence::numbers(self),
            WindowFunction::Shift { by, default } => {
                sequence::shift(self, &output.input, *by, default)?
            }
            WindowFunction::CarryForward => sequence::carry_forward(self, &own_input()?),
            WindowFunction::LinearFill => calculus::linear_fill(self, &output.input)?,
            WindowFunction::MovingAverage(alpha) => {
                sequence::moving_average(self, &own_input()?, *alpha)
            }
            WindowFunction::Scale(least, most) => {
                let frames = Frames::new(&output.frame, self)?;
                let values = self.framed_input(output, &frames)?;
                calculus::check_scalable(&values, &frames, output.frame.unit)?;
                calculus::scale(self, &values, &frames, [least.get(), most.get()])
            }
            _ => return self.framed_output(output),
        };
        Ok(Results {
            values,
            of_row: None,
        })
    }

    fn framed_output(&self, output: &WindowOutput) -> Result<Results> {
        let whole_input = (output.frame.unit == FrameUnit::Documents)
            .then(|| self.scope.evaluate(&output.input).ok())
            .flatten();
        if let Some(input) = &whole_input
            && let Some(values) = totals::by_rows(self, output, input)
        {
            return Ok(Results {
                values,
                of_row: None,
            });
        }
        let frames = Frames::new(&output.frame, self)?;
        let input = match whole_input {
            Some(input) => input,
            None => self.framed_input(output, &frames)?,
        };
        let are_shared = frames.ranges.len() < self.wanted;
        Ok(Results {
            values: self.over_frames(output, &input, &frames)?,
            of_row: are_shared.then_some(frames.of_row),
        })
    }

    /// A result for each distinct frame.
    fn over_frames(
        &self,
        output: &WindowOutput,
        values: &Column,
        frames: &Frames,
    ) -> Result<Column> {
        let collation = self.scope.collation;
        let (accumulation, n) = match &output.function {
            WindowFunction::Accumulate(accumulation, n) => (accumulation, *n),
            WindowFunction::Covariance { is_sample } => {
                return Ok(statistics::covariance(values, frames, *is_sample));
            }
            WindowFunction::Derivative(unit) => {
                return calculus::derivative(&self.sort_values(), values, frames, *unit);
            }
            WindowFunction::Integral(unit) => {
                return calculus::integral(&self.sort_values(), values, frames, *unit);
            }
            _ => unreachable!("{} has no frame", output.name),
        };
        match (accumulation.accumulator.method, output.name) {
            (Method::Count, _) => Ok(statistics::count(frames)),
            (Method::Sum, _) => Ok(statistics::sum(values, frames)),
            (Method::Average, _) => Ok(statistics::average(values, frames)),
            (Method::Pick(pick), _) => {
                picks::pick(self, pick, accumulation.sort_by.as_ref(), n, values, frames)
            }
            (_, "$stdDevPop" | "$stdDevSamp") => Ok(statistics::deviation(
                values,
                frames,
                output.name == "$stdDevSamp",
            )),
            (_, "$median" | "$percentile") => Ok(statistics::percentiles(
                values,
                frames,
                accumulation.parameter.as_ref(),
            )),
            (
                Method::Collect {
                    then: Some(merge), ..
                },
                "$mergeObjects",
            ) => picks::merged(merge, values, frames),
            (Method::Collect { distinct, then }, name) => picks::collected(
                values,
                frames,
                then.map(|_| name),
                distinct.then_some(collation),
            ),
        }
    }
}
