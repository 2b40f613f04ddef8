//! The window functions that treat a partition as a curve over its sort key, and `$minMaxScaler`.

use aggrow_column::{Batch, Builder, Column};
use aggrow_plan::FrameUnit;
use aggrow_value::arithmetic::{add, divide, multiply, subtract};
use aggrow_value::{Arena, Code, Collation, Result, Sum, Value, bail, codes, ensure, equal, error};

use super::chunk::Chunk;
use super::frames::Frames;
use super::picks::{NOWHERE, least};
use super::statistics::sums;
use crate::expr::{PhysicalExpr, Scope};
use crate::primitives::sort::{Ranking, SortKeys};
use crate::runtime::row_errors::{RowError, first_error};

codes! {
    INTEGRAL_NEEDS_NUMBERS = 5423900, INTEGRAL_UNIT_NEEDS_DATE = 5423901, INTEGRAL_DATE_NEEDS_UNIT = 5423902,
    UNIT_NEEDS_DATE = 5624900, DATE_NEEDS_UNIT = 5624901, SORT_NOT_NUMBER = 5624902, INPUT_IS_NULL = 5624903,
    SORT_REPEATS = 6050106, ENTERING_NOT_NUMBER = 9522903, SLIDING_SCALE_NEEDS_NUMBER = 10487000,
    SCALE_NEEDS_NUMBER = 10487001, RANGE_SCALE_NEEDS_NUMBER = 10487004,
}

const NUMBERS: &str = "the operands were checked to be numbers";

/// How far one number is above another, or one date after another in milliseconds.
fn difference(to: Value<'_>, from: Value<'_>) -> Result<Value<'static>> {
    let result = match (to, from) {
        (Value::Date(to), Value::Date(from)) => subtract(Value::Long(to), Value::Long(from)),
        _ => subtract(to, from),
    };
    result.ok_or_else(|| error!(Code::TYPE_MISMATCH, "cannot subtract {from} from {to}"))
}

pub fn derivative(
    times: &Column,
    values: &Column,
    frames: &Frames,
    unit: Option<i64>,
) -> Result<Column> {
    let arena = Arena::new();
    let slope = |range: &std::ops::Range<usize>| {
        let Some(ends) = (!range.is_empty()).then(|| [range.start, range.end - 1]) else {
            return Ok(Value::Null);
        };
        let times = ends.map(|row| times.value(row, &arena));
        let values = ends.map(|row| values.value(row, &arena));
        for time in times {
            match (time, unit) {
                (Value::Date(_), Some(_)) => {}
                (Value::Date(_), None) => {
                    bail!(DATE_NEEDS_UNIT, "over dates, $derivative needs a unit")
                }
                (_, Some(_)) => bail!(
                    UNIT_NEEDS_DATE,
                    "with a unit, $derivative needs a date to sort by, not {time}"
                ),
                (_, None) => {
                    ensure!(
                        time.is_number(),
                        SORT_NOT_NUMBER,
                        "$derivative needs a number to sort by, not {time}"
                    )
                }
            }
        }
        ensure!(
            !values.iter().any(Value::is_nullish),
            INPUT_IS_NULL,
            "the input of $derivative is null or missing"
        );
        let run = difference(times[1], times[0])?;
        let rise = difference(values[1], values[0])?;
        let slope = divide(rise, run).filter(|_| run.is_truthy());
        Ok(unit
            .map_or(slope, |unit| multiply(slope?, Value::Long(unit)))
            .unwrap_or(Value::Null))
    };
    frames.ranges.iter().map(slope).collect()
}

/// By the trapezoidal rule.
pub fn integral(
    times: &Column,
    values: &Column,
    frames: &Frames,
    unit: Option<i64>,
) -> Result<Column> {
    let arena = Arena::new();
    let point = |row| (times.value(row, &arena), values.value(row, &arena));
    for (time, value) in frames.covered().map(point) {
        let is_valid = value.is_number() && (time.is_number() || matches!(time, Value::Date(_)));
        ensure!(
            is_valid,
            INTEGRAL_NEEDS_NUMBERS,
            "$integral needs numbers over numbers or dates, not {value} at {time}"
        );
        ensure!(
            unit.is_none() || !time.is_number(),
            INTEGRAL_UNIT_NEEDS_DATE,
            "with a unit, $integral needs dates"
        );
        ensure!(
            unit.is_some() || time.is_number(),
            INTEGRAL_DATE_NEEDS_UNIT,
            "over dates, $integral needs a unit"
        );
    }
    let area_after = |row: usize| {
        let (from, left) = point(row);
        let (to, right) = point(row + 1);
        let doubled = difference(to, from)
            .ok()
            .and_then(|width| multiply(add(left, right)?, width));
        doubled
            .and_then(|doubled| divide(doubled, Value::Double(2.0)))
            .expect(NUMBERS)
    };
    let ranges = frames
        .ranges
        .iter()
        .map(|range| range.start..range.end.saturating_sub(1).max(range.start))
        .collect();
    let gaps = Frames {
        ranges,
        of_row: frames.of_row.clone(),
        slides: frames.slides,
    };
    let has_nan = frames.fold(
        false,
        |row| times.value(row, &arena).is_nan() || values.value(row, &arena).is_nan(),
        |a, b| a | b,
    );
    let result = |((sum, has_nan), range): ((Sum, bool), &std::ops::Range<usize>)| match unit {
        _ if range.is_empty() => Value::Null,
        _ if has_nan => Value::Double(f64::NAN),
        Some(unit) => divide(sum.total(), Value::Long(unit)).expect(NUMBERS),
        None => sum.total(),
    };
    Ok(sums(&gaps, area_after)
        .zip(has_nan)
        .zip(&frames.ranges)
        .map(result)
        .collect())
}

pub fn linear_fill(chunk: &Chunk<'_>, input: &PhysicalExpr) -> Result<Column> {
    // How far the wanted rows look ahead depends on the values, so a row's error counts only once it is reached.
    let (values, failure) = match input.evaluate(&chunk.scope) {
        Ok(values) => (values, None),
        Err(error) => {
            let evaluate = |rows: &Batch| input.evaluate(&Scope::new(rows, chunk.context));
            let RowError { row, error } = first_error(chunk.batch, error, evaluate);
            (evaluate(&chunk.batch.slice(0..row))?, Some(error))
        }
    };
    let times = chunk.sort_values();
    let arena = Arena::new();
    let mut results = Builder::default();
    let point = |row| (times.value(row, &arena), values.value(row, &arena));
    for rows in chunk.partitions {
        let mut known: Option<usize> = None;
        for row in rows.clone() {
            if results.len() >= chunk.wanted {
                break;
            }
            if let Some(error) = failure.as_ref().filter(|_| row == values.len()) {
                return Err(error.clone());
            }
            let (time, value) = point(row);
            ensure!(
                value.is_nullish() || value.is_number(),
                Code::TYPE_MISMATCH,
                "only numbers can be filled, not {value}"
            );
            let is_point = time.is_number() || matches!(time, Value::Date(_));
            ensure!(
                is_point,
                Code::TYPE_MISMATCH,
                "linear filling needs a number or a date to sort by, not {time}"
            );
            let previous = (row > rows.start).then(|| times.value(row - 1, &arena));
            ensure!(
                previous.is_none_or(|previous| previous.is_number() == time.is_number()),
                Code::TYPE_MISMATCH,
                "linear filling sorts by numbers or by dates, but {time} follows a number"
            );
            let repeats = previous.is_some_and(|previous| equal(time, previous, Collation::SIMPLE));
            ensure!(
                !repeats,
                SORT_REPEATS,
                "linear filling needs distinct values to sort by, but {time} repeats"
            );
            if value.is_nullish() {
                if known.is_none() {
                    results.push(Value::Null);
                }
                continue;
            }
            for between in results.len()..row {
                let (from, first) = point(known.expect("a gap follows a value"));
                let slope =
                    divide(difference(value, first)?, difference(time, from)?).expect(NUMBERS);
                let rise = multiply(slope, difference(times.value(between, &arena), from)?)
                    .expect(NUMBERS);
                results.push(add(first, rise).expect(NUMBERS));
            }
            results.push(value);
            known = Some(row);
        }
        (results.len()..rows.end).for_each(|_| results.push(Value::Null));
    }
    Ok(results.finish())
}

/// Checks that `$minMaxScaler` meets only numbers. MongoDB's code depends on the frame, and on how it meets the value.
pub fn check_scalable(values: &Column, frames: &Frames, unit: FrameUnit) -> Result<()> {
    let arena = Arena::new();
    let value = |row| values.value(row, &arena);
    let refusal = |code, row| error!(code, "$minMaxScaler needs numbers, not {}", value(row));
    if !frames.slides {
        let code = match unit {
            FrameUnit::Documents => SCALE_NEEDS_NUMBER,
            _ => RANGE_SCALE_NEEDS_NUMBER,
        };
        let wrong = frames.covered().find(|&row| !value(row).is_number());
        return wrong.map_or(Ok(()), |row| Err(refusal(code, row)));
    }
    if let Some(row) = (0..frames.of_row.len()).find(|&row| !value(row).is_number()) {
        return Err(refusal(SLIDING_SCALE_NEEDS_NUMBER, row));
    }
    let is_wrong = |&row: &usize| !value(row).is_number() && !value(row).is_nullish();
    let wrong = frames.covered().find(is_wrong);
    wrong.map_or(Ok(()), |row| Err(refusal(ENTERING_NOT_NUMBER, row)))
}

/// Maps each row's window, from its least value to its greatest, onto the range between the two bounds.
pub fn scale(
    chunk: &Chunk<'_>,
    values: &Column,
    frames: &Frames,
    [bottom, top]: [Value<'_>; 2],
) -> Column {
    let arena = Arena::new();
    let value = |row| values.value(row, &arena);
    let nullish = values.nullish();
    let [lows, highs] = [false, true].map(|descending| {
        let order = Ranking::new(&SortKeys::single(values, descending), chunk.collation());
        let mut places = order.places();
        nullish.set_indices().for_each(|row| places[row] = NOWHERE);
        least(&order, &places, frames).collect::<Vec<_>>()
    });
    let scaled = |(row, &frame): (usize, &u32)| {
        let [low, high] = [&lows, &highs].map(|ends| value(ends[frame as usize].unwrap_or(row)));
        if equal(low, high, Collation::SIMPLE) {
            return Some(bottom);
        }
        let fraction = divide(subtract(value(row), low)?, subtract(high, low)?)?;
        add(multiply(fraction, subtract(top, bottom)?)?, bottom)
    };
    frames
        .of_row
        .iter()
        .enumerate()
        .map(|row| scaled(row).expect(NUMBERS))
        .collect()
}
