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
use aggrow_functions::accumulators::Method;
use aggrow_plan::{FrameUnit, Window, WindowFunction, WindowOutput};
use aggrow_value::{Code, Collation, Result, Variable, ensure};
use frames::Frames;
use pending::Pending;

use crate::InOrder;
use crate::eval::Scope;
use crate::project::assign;
use crate::stream::{Operator, Stream};

/// A chunk of this many batches is computed at once, so that all threads can share its output.
const LARGE_CHUNK: usize = 16;

/// Makes one batch of the output.
type Piece = Box<dyn FnOnce() -> Result<Batch> + Send>;

pub fn window(input: Stream, stage: Window, operator: Operator) -> Stream {
    let (mut pending, mut input) = (
        Pending::new(&stage, &operator),
        Some(InOrder::new(input, &operator.resources)),
    );
    let stage = Arc::new(stage);
    Box::new(std::iter::from_fn(move || {
        let wave = input.as_mut()?.next_wave(u64::MAX, |batch| {
            let starts = partition_starts(&stage, &batch, &operator.collation)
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
            let (stage, own) = (stage.clone(), operator.clone());
            if chunk.len < LARGE_CHUNK * operator.batch_size {
                let pieces = std::iter::once_with(move || compute(chunk, stage, &own)).flatten();
                morsels.push(Morsel::new(morsels.len(), pieces.map(|make| make())));
            } else {
                for make in operator.metrics.timed(|| compute(chunk, stage, &own)) {
                    morsels.push(Morsel::lazy(morsels.len(), make));
                }
            }
        }
        morsels.extend(failure.map(|error| Morsel::failed(morsels.len(), error)));
        Some(Ok(
            operator.measured(Box::new(morsels.into_iter()) as Morsels)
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

/// The results of each function, as [`Chunk::output`] gives them.
type Results = Vec<(Column, Option<Rows>)>;

fn results(
    batch: &Batch,
    partitions: &[Range<usize>],
    stage: &Window,
    operator: &Operator,
) -> Result<Results> {
    let chunk = Chunk {
        stage,
        batch,
        scope: Scope::new(batch, operator),
        partitions,
    };
    let result =
        |output: &WindowOutput| chunk.output(output).map_err(|error| error.at(output.span));
    stage
        .outputs
        .iter()
        .map(|output| operator.resources.check().and_then(|()| result(output)))
        .collect()
}

/// The output for a chunk. The partitions before one that fails still come out.
fn compute(mut chunk: pending::Rows, stage: Arc<Window>, operator: &Operator) -> Vec<Piece> {
    let (partitions, read) = (
        chunk.partitions(),
        Batch::concat(std::mem::take(&mut chunk.read)),
    );
    let (mut wanted, mut failure) = (chunk.margins[0]..chunk.len - chunk.margins[1], None);
    let outputs = results(&read, &partitions, &stage, operator).unwrap_or_else(|error| {
        let alone = |rows: &Range<usize>| {
            results(
                &read.slice(rows.clone()),
                std::slice::from_ref(&(0..rows.len())),
                &stage,
                operator,
            )
        };
        let (first, error) = (0..)
            .zip(&partitions)
            .find_map(|(at, rows)| Some((at, alone(rows).err()?)))
            .unwrap_or((0, error));
        let before = (first > 0)
            .then(|| {
                results(
                    &read.slice(0..partitions[first].start),
                    &partitions[..first],
                    &stage,
                    operator,
                )
                .ok()
            })
            .flatten();
        (wanted.end, failure) = (
            before.as_ref().map_or(0, |_| partitions[first].start),
            Some(error),
        );
        before.unwrap_or_default()
    });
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
                let values = shared.0.iter().map(|(values, of_row)| match of_row {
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
            WindowFunction::Shift { by, default } => {
                sequence::shift(self, &output.input, *by, default)?
            }
            WindowFunction::CarryForward => sequence::carry_forward(self, &input()?),
            WindowFunction::LinearFill => calculus::linear_fill(self, &input()?)?,
            WindowFunction::MovingAverage(alpha) => {
                sequence::moving_average(self, &input()?, *alpha)
            }
            WindowFunction::Scale(least, most) => calculus::scale(
                self,
                &input()?,
                &Frames::new(&output.frame, self)?,
                [least.get(), most.get()],
            )?,
            _ => {
                let values = (output.frame.unit == FrameUnit::Documents)
                    .then(input)
                    .transpose()?;
                if let Some(totals) = values
                    .as_ref()
                    .and_then(|values| totals::by_rows(self, output, values))
                {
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
