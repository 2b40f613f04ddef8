//! `$setWindowFields`. Its input is sorted, and is cut into chunks of whole partitions, one for each thread to take.

mod calculus;
mod frames;
mod picks;
mod sequence;
mod statistics;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Kind, Morsel, Morsels, Rows};
use aggrow_functions::accumulators::Method;
use aggrow_plan::{FrameUnit, Window, WindowFunction, WindowOutput};
use aggrow_value::{Code, Collation, Constant, PathSet, Result, Variable, ensure, equal};
use frames::Frames;

use crate::InOrder;
use crate::eval::Scope;
use crate::project::assign;
use crate::stream::{Operator, Stream};

/// A chunk of this many batches is computed at once, so that all threads can share its output.
const LARGE_CHUNK: usize = 16;

/// Makes one batch of the output.
type Piece = Box<dyn FnOnce() -> Result<Batch> + Send>;

pub fn window(input: Stream, stage: Window, operator: Operator) -> Stream {
    let (stage, mut input) = (Arc::new(stage), Some(InOrder::new(input)));
    let mut pending = Pending::default();
    Box::new(std::iter::from_fn(move || {
        let wave = input.as_mut()?.next_wave(u64::MAX, |batch| {
            let starts = partition_starts(&stage, &batch, &operator.collation).map_err(|error| error.at(stage.span))?;
            Ok((batch, starts))
        });
        let (mut chunks, mut failure) = (Vec::new(), None);
        match wave {
            None => (chunks, input) = (vec![std::mem::take(&mut pending)], None),
            Some(wave) => {
                for arrival in wave {
                    match arrival {
                        Ok((batch, starts)) => chunks.extend(pending.add(batch, starts, &operator)),
                        Err(error) => (failure, input) = (Some(error), None),
                    }
                }
            }
        }
        let mut morsels = Vec::new();
        for chunk in chunks.into_iter().filter(|chunk| chunk.len > 0) {
            let (stage, own) = (stage.clone(), operator.clone());
            if chunk.len < LARGE_CHUNK * operator.batch_size {
                let pieces = std::iter::once_with(move || chunk.finish(stage, own)).flatten();
                morsels.push(Morsel::new(morsels.len(), pieces.map(|make| make())));
            } else {
                for make in operator.metrics.timed(|| chunk.finish(stage, own)) {
                    morsels.push(Morsel::lazy(morsels.len(), make));
                }
            }
        }
        morsels.extend(failure.map(|error| Morsel::failed(morsels.len(), error)));
        Some(Ok(operator.measured(Box::new(morsels.into_iter()) as Morsels)))
    }))
}

/// The rows of a sorted batch that differ from the row before them in their partition, the first included.
fn partition_starts(stage: &Window, batch: &Batch, collation: &Collation) -> Result<Vec<u32>> {
    if !stage.is_partitioned {
        return Ok(vec![0]);
    }
    let keys = batch.metadata(Variable::KEY).missing_as_null();
    ensure!(keys.part(Kind::Array).is_none(), Code::TYPE_MISMATCH, "a document's partition cannot be an array");
    Ok(keys.changes(collation).set_indices_u32().collect())
}

/// Rows that are not yet a chunk.
#[derive(Default)]
struct Pending {
    batches: Vec<Batch>,
    len: usize,
    /// Where each partition starts.
    starts: Vec<usize>,
    last_key: Option<Constant>,
}

impl Pending {
    /// Adds a batch. If that completes enough partitions, it gives them.
    fn add(&mut self, batch: Batch, starts: Vec<u32>, operator: &Operator) -> Option<Pending> {
        let keys = batch.metadata(Variable::KEY);
        let last_key = Some(keys.constant(batch.len().checked_sub(1)?));
        let is_same =
            |last: &Constant| equal(last.get().or_null(), keys.constant(0).get().or_null(), &operator.collation);
        let goes_on = self.last_key.as_ref().is_some_and(is_same);
        self.starts.extend(starts[usize::from(goes_on)..].iter().map(|&start| self.len + start as usize));
        let last = *self.starts.last().expect("the first row starts a partition");
        if last < operator.batch_size.max(self.len) {
            (self.len, self.last_key) = (self.len + batch.len(), last_key);
            self.batches.push(batch);
            return None;
        }
        let (cut, rest) = (last - self.len, batch.slice(last - self.len..batch.len()));
        let mut chunk =
            std::mem::replace(self, Pending { len: rest.len(), batches: vec![rest], starts: vec![0], last_key });
        chunk.batches.push(batch.slice(0..cut));
        chunk.starts.pop();
        Some(Pending { len: last, ..chunk })
    }

    fn finish(self, stage: Arc<Window>, operator: Operator) -> Vec<Piece> {
        let batch = Batch::concat(self.batches).without_metadata(Variable::KEY);
        let ends = self.starts[1..].iter().chain([&self.len]);
        let partitions: Vec<Range<usize>> = self.starts.iter().zip(ends).map(|(&start, &end)| start..end).collect();
        compute(batch, partitions, stage, operator)
    }
}

/// The output for whole partitions. Those before one that fails still come out.
fn compute(batch: Batch, partitions: Vec<Range<usize>>, stage: Arc<Window>, operator: Operator) -> Vec<Piece> {
    let mut paths = PathSet::NONE;
    stage.collect_paths(&mut paths);
    let read = batch.with_documents(batch.documents.cut(&paths));
    let chunk =
        Chunk { stage: &stage, batch: &read, scope: Scope::new(&read, &operator.collation), partitions: &partitions };
    let outputs = stage.outputs.iter().map(|output| chunk.output(output).map_err(|error| error.at(output.span)));
    match outputs.collect::<Result<Vec<_>>>() {
        Ok(outputs) => {
            let (len, shared) = (batch.len(), Arc::new((batch, outputs)));
            let piece = |start: usize| -> Piece {
                let (rows, shared, stage) =
                    (start..len.min(start + operator.batch_size), shared.clone(), stage.clone());
                Box::new(move || {
                    let (batch, outputs) = &*shared;
                    let values = outputs.iter().map(|(values, of_row)| match of_row {
                        Some(of_row) => values.take(&of_row.slice(rows.clone())),
                        None => values.slice(rows.clone()),
                    });
                    assign(&stage.fields, &batch.slice(rows.clone()), values.collect())
                })
            };
            (0..len).step_by(operator.batch_size).map(piece).collect()
        }
        Err(error) if partitions.len() == 1 => vec![Box::new(|| Err(error))],
        Err(_) => {
            let alone = |rows: Range<usize>| {
                compute(batch.slice(rows.clone()), vec![0..rows.len(); 1], stage.clone(), operator.clone())
            };
            partitions.into_iter().flat_map(alone).collect()
        }
    }
}

/// Whole partitions, each in its order.
struct Chunk<'a> {
    stage: &'a Window,
    batch: &'a Batch,
    scope: Scope<'a>,
    partitions: &'a [Range<usize>],
}

impl Chunk<'_> {
    /// The value of the only sort key in each row.
    fn sort_values(&self) -> Column {
        let key = &self.stage.sort_by.0[0];
        self.scope.path(key.variable, &key.path)
    }

    /// The results, and which of them each row gets, if it is not the one with its own number.
    fn output(&self, output: &WindowOutput) -> Result<(Column, Option<Rows>)> {
        let input = || self.scope.evaluate(&output.input);
        let for_each_row = match &output.function {
            WindowFunction::Rank { is_dense } => sequence::ranks(self, *is_dense)?,
            WindowFunction::DocumentNumber => sequence::numbers(self),
            WindowFunction::Shift { by, default } => sequence::shift(self, &output.input, *by, default)?,
            WindowFunction::CarryForward => sequence::carry_forward(self, &input()?),
            WindowFunction::LinearFill => calculus::linear_fill(self, &input()?)?,
            WindowFunction::MovingAverage(alpha) => sequence::moving_average(self, &input()?, *alpha),
            WindowFunction::Scale(least, most) => {
                calculus::scale(self, &input()?, &Frames::new(&output.frame, self)?, [least.get(), most.get()])?
            }
            _ => {
                let values = (output.frame.unit == FrameUnit::Documents).then(input).transpose()?;
                if let Some(totals) = values.as_ref().and_then(|values| totals::by_rows(self, output, values)) {
                    return Ok((totals, None));
                }
                let frames = Frames::new(&output.frame, self)?;
                let are_shared = frames.ranges.len() < self.scope.len;
                return Ok((
                    self.over_frames(output, &values.map_or_else(input, Ok)?, &frames)?,
                    are_shared.then_some(frames.of_row),
                ));
            }
        };
        Ok((for_each_row, None))
    }

    /// A result for each distinct frame.
    fn over_frames(&self, output: &WindowOutput, values: &Column, frames: &Frames) -> Result<Column> {
        let collation = self.scope.collation;
        let (accumulation, n) = match &output.function {
            WindowFunction::Accumulate(accumulation, n) => (accumulation, *n),
            WindowFunction::Covariance { is_sample } => return Ok(statistics::covariance(values, frames, *is_sample)),
            WindowFunction::Derivative(unit) => {
                return calculus::derivative(&self.sort_values(), values, frames, *unit);
            }
            WindowFunction::Integral(unit) => return calculus::integral(&self.sort_values(), values, frames, *unit),
            _ => unreachable!("{} has no frame", output.name),
        };
        match (accumulation.accumulator.method, output.name) {
            (Method::Count, _) => Ok(statistics::count(frames)),
            (Method::Sum, _) => Ok(statistics::sum(values, frames)),
            (Method::Average, _) => Ok(statistics::average(values, frames)),
            (Method::Pick(pick), _) => picks::pick(self, pick, accumulation.sort_by.as_ref(), n, values, frames),
            (_, "$stdDevPop" | "$stdDevSamp") => {
                Ok(statistics::deviation(values, frames, output.name == "$stdDevSamp"))
            }
            (_, "$median" | "$percentile") => {
                Ok(statistics::percentiles(values, frames, accumulation.parameter.as_ref()))
            }
            (Method::Collect { then: Some(merge), .. }, "$mergeObjects") => picks::merged(merge, values, frames),
            (Method::Collect { distinct, then }, name) => {
                picks::collected(values, frames, then.map(|_| name), distinct.then_some(collation))
            }
        }
    }
}
