//! Takes each window function to the algorithm that computes it for a chunk.

use std::ops::Range;

use aggrow_column::{Column, Rows};
use aggrow_functions::accumulators::{Method, Pick, PickOrder};
use aggrow_plan::{FrameUnit, WindowFunction, WindowOutput};
use aggrow_value::Result;

use super::chunk::Chunk;
use super::frames::Frames;
use super::spec::WindowColumn;
use super::{calculus, picks, sequence, statistics, totals};

/// The results of one function.
pub struct Results {
    values: Column,
    /// Which of them each row gets, if rows have frames in common.
    of_row: Option<Rows>,
}

impl Results {
    fn for_each_row(values: Column) -> Results {
        Results {
            values,
            of_row: None,
        }
    }

    pub fn of_rows(&self, rows: Range<usize>) -> Column {
        match &self.of_row {
            Some(of_row) => self.values.take(&of_row.slice(rows)),
            None => self.values.slice(rows),
        }
    }
}

pub fn compute(column: &WindowColumn, chunk: &Chunk<'_>) -> Result<Results> {
    let WindowColumn { output, input } = column;
    let own_input = || chunk.evaluate(input, || 0..chunk.wanted);
    Ok(Results::for_each_row(match &output.function {
        WindowFunction::Rank { is_dense } => sequence::ranks(chunk, *is_dense)?,
        WindowFunction::DocumentNumber => sequence::numbers(chunk),
        WindowFunction::Shift { by, default } => sequence::shift(chunk, input, *by, default)?,
        WindowFunction::CarryForward => sequence::carry_forward(chunk, &own_input()?),
        WindowFunction::LinearFill => calculus::linear_fill(chunk, input)?,
        WindowFunction::MovingAverage(alpha) => {
            sequence::moving_average(chunk, &own_input()?, *alpha)
        }
        WindowFunction::Scale(least, most) => {
            let frames = Frames::new(&output.frame, chunk)?;
            let values = framed_input(column, chunk, &frames)?;
            calculus::check_scalable(&values, &frames, output.frame.unit)?;
            calculus::scale(chunk, &values, &frames, [least.get(), most.get()])
        }
        _ => return compute_framed(column, chunk),
    }))
}

fn compute_framed(column: &WindowColumn, chunk: &Chunk<'_>) -> Result<Results> {
    let output = &column.output;
    let whole_input = match output.frame.unit {
        FrameUnit::Documents => column.input.evaluate(&chunk.scope).ok(),
        _ => None,
    };
    if let Some(input) = &whole_input
        && let Some(values) = totals::by_rows(chunk, output, input)
    {
        return Ok(Results::for_each_row(values));
    }
    let frames = Frames::new(&output.frame, chunk)?;
    let input = match whole_input {
        Some(input) => input,
        None => framed_input(column, chunk, &frames)?,
    };
    Ok(Results {
        values: over_frames(output, chunk, &input, &frames)?,
        of_row: (frames.ranges.len() < chunk.wanted).then_some(frames.of_row),
    })
}

/// The input of a function that has frames. It fails only where MongoDB would evaluate it.
fn framed_input(
    WindowColumn { output, input }: &WindowColumn,
    chunk: &Chunk<'_>,
    frames: &Frames,
) -> Result<Column> {
    let filled = || frames.ranges.iter().filter(|rows| !rows.is_empty());
    match &output.function {
        WindowFunction::Derivative(_) => chunk.evaluate(input, || {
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
            chunk.evaluate(input, || filled().map(end))
        }
        // MongoDB evaluates each document as a sliding window passes it, even if no window holds it.
        _ if frames.slides => chunk.evaluate(input, || frames.covered().chain(0..chunk.wanted)),
        _ => chunk.evaluate(input, || frames.covered()),
    }
}

/// A result for each distinct frame.
fn over_frames(
    output: &WindowOutput,
    chunk: &Chunk<'_>,
    values: &Column,
    frames: &Frames,
) -> Result<Column> {
    let (accumulation, n) = match &output.function {
        WindowFunction::Accumulate(accumulation, n) => (accumulation, *n),
        WindowFunction::Covariance { is_sample } => {
            return Ok(statistics::covariance(values, frames, *is_sample));
        }
        WindowFunction::Derivative(unit) => {
            return calculus::derivative(&chunk.sort_values(), values, frames, *unit);
        }
        WindowFunction::Integral(unit) => {
            return calculus::integral(&chunk.sort_values(), values, frames, *unit);
        }
        _ => unreachable!("{} has no frame", output.name),
    };
    match (accumulation.accumulator.method, output.name) {
        (Method::Count, _) => Ok(statistics::count(frames)),
        (Method::Sum, _) => Ok(statistics::sum(values, frames)),
        (Method::Average, _) => Ok(statistics::average(values, frames)),
        (Method::Pick(pick), _) => picks::pick(
            chunk,
            pick,
            accumulation.sort_by.as_ref(),
            n,
            values,
            frames,
        ),
        (_, "$stdDevPop") => Ok(statistics::deviation(values, frames, false)),
        (_, "$stdDevSamp") => Ok(statistics::deviation(values, frames, true)),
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
            distinct.then_some(chunk.collation()),
        ),
    }
}
