//! Takes each window function to the algorithm that computes it for a chunk.

use std::ops::Range;

use aggrow_column::Column;
use aggrow_functions::accumulators::{Accumulator, Method, Pick, PickOrder};
use aggrow_plan::{Accumulation, FrameUnit, WindowFunction, WindowOutput};
use aggrow_value::Result;

use super::chunk::{Chunk, Totals};
use super::cursor::FrameCursor;
use super::frames::Frames;
use super::output::Results;
use super::percentiles::Percentiles;
use super::spec::WindowColumn;
use super::{calculus, merged_objects, picks, sequence, statistics, totals};

pub fn compute(column: &WindowColumn, chunk: &Chunk<'_>, carried: &Totals) -> Result<Results> {
    let WindowColumn { output, input, .. } = column;
    let own_input = || chunk.evaluate(input, || 0..chunk.wanted);
    Ok(Results::for_each_row(match &output.function {
        WindowFunction::Rank { is_dense } => {
            Column::Int(sequence::ranks(chunk, *is_dense, carried.rank)?.into())
        }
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
        _ => return compute_framed(column, chunk, carried),
    }))
}

fn compute_framed(column: &WindowColumn, chunk: &Chunk<'_>, carried: &Totals) -> Result<Results> {
    let output = &column.output;
    let whole_input = match output.frame.unit {
        FrameUnit::Documents => column.input.evaluate(&chunk.scope).ok(),
        _ => None,
    };
    if let Some(input) = &whole_input
        && carried.count == 0
        && let Some(values) = totals::by_rows(chunk, output, input)
    {
        return Ok(Results::for_each_row(values));
    }
    let frames = Frames::new(&output.frame, chunk)?;
    let input = match whole_input {
        Some(input) => input,
        None => framed_input(column, chunk, &frames)?,
    };
    over_frames(output, chunk, &input, frames, carried)
}

/// The input of a function that has frames. It fails only where MongoDB would evaluate it.
fn framed_input(
    WindowColumn { output, input, .. }: &WindowColumn,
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

fn over_frames(
    output: &WindowOutput,
    chunk: &Chunk<'_>,
    values: &Column,
    frames: Frames,
    carried: &Totals,
) -> Result<Results> {
    let of_frames = match &output.function {
        WindowFunction::Accumulate(accumulation, n) => {
            return accumulate(accumulation, *n, chunk, values, frames, carried);
        }
        WindowFunction::Covariance { is_sample } => {
            statistics::covariance(values, &frames, *is_sample)
        }
        WindowFunction::Derivative(unit) => {
            calculus::derivative(&chunk.sort_values(), values, &frames, *unit)?
        }
        WindowFunction::Integral(unit) => {
            calculus::integral(&chunk.sort_values(), values, &frames, *unit)?
        }
        _ => unreachable!("{} has no frame", output.name),
    };
    Ok(Results::for_each_frame(of_frames, frames))
}

fn accumulate(
    accumulation: &Accumulation,
    n: usize,
    chunk: &Chunk<'_>,
    values: &Column,
    frames: Frames,
    carried: &Totals,
) -> Result<Results> {
    let Accumulator { name, method } = *accumulation.accumulator;
    let of_frames = match (method, name) {
        (Method::Count, _) => statistics::count(&frames, carried.count),
        (Method::Sum, _) => statistics::sum(values, &frames, carried.sum),
        (Method::Average, _) => statistics::average(values, &frames, carried.sum),
        (_, "$stdDevPop") => statistics::deviation(values, &frames, false, carried.spread),
        (_, "$stdDevSamp") => statistics::deviation(values, &frames, true, carried.spread),
        (Method::Pick(pick), _) => {
            return picks::pick(
                chunk,
                pick,
                accumulation.sort_by.as_ref(),
                n,
                values,
                frames,
            );
        }
        (_, "$median" | "$percentile") => {
            let percentiles = Percentiles::new(values, accumulation.parameter.as_ref());
            return Ok(Results::Followed(FrameCursor::new(frames, percentiles)));
        }
        (
            Method::Collect {
                then: Some(definition),
                ..
            },
            "$mergeObjects",
        ) => {
            return merged_objects::merged(definition, values, frames).map(Results::Followed);
        }
        (Method::Collect { distinct, then }, _) => {
            return picks::collected(chunk, values, frames, then.map(|_| name), distinct);
        }
    };
    Ok(Results::for_each_frame(of_frames, frames))
}
