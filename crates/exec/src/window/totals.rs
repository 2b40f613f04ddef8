//! Counts, and sums of ints, over frames of documents. They are exact, so each is the difference of two running totals,
//! and the frames need not be listed.

use aggrow_column::Column;
use aggrow_functions::accumulators::Method;
use aggrow_plan::{WindowFunction, WindowOutput};
use aggrow_value::Value;
use rayon::prelude::*;

use super::Chunk;
use crate::buckets::shares;
use crate::expr::kernels::narrowed;

/// `None` for any other function or values.
pub fn by_rows(chunk: &Chunk<'_>, output: &WindowOutput, values: &Column) -> Option<Column> {
    let WindowFunction::Accumulate(accumulation, _) = &output.function else {
        return None;
    };
    Some(match (accumulation.accumulator.method, values) {
        (Method::Count, _) => differences(chunk, output, |row| row as i64),
        (Method::Sum, Column::Constant(constant, _)) if let Value::Int(int) = constant.get() => {
            differences(chunk, output, |row| row as i64 * i64::from(int))
        }
        (Method::Sum, Column::Int(ints)) => {
            let (mut running, mut total) = (Vec::with_capacity(ints.len() + 1), 0);
            running.push(0);
            running.extend(
                ints.values()
                    .iter()
                    .map(|&int| (total += i64::from(int), total).1),
            );
            differences(chunk, output, |row| running[row])
        }
        _ => return None,
    })
}

/// `before` gives the total of the rows before one.
fn differences(
    chunk: &Chunk<'_>,
    output: &WindowOutput,
    before: impl Fn(usize) -> i64 + Sync,
) -> Column {
    let (frame, partitions) = (&output.frame, chunk.partitions);
    let [lower, upper] =
        [(&frame.lower, i32::MIN), (&frame.upper, i32::MAX)].map(|(bound, unbounded)| {
            bound
                .distance()
                .and_then(|by| by.as_exact_i64())
                .unwrap_or(2 * i64::from(unbounded))
        });
    let share = |rows: std::ops::Range<usize>| {
        let (first, mut totals) = (
            partitions.partition_point(|own| own.end <= rows.start),
            Vec::with_capacity(rows.len()),
        );
        for partition in partitions[first..]
            .iter()
            .take_while(|own| own.start < rows.end)
        {
            let at = |row: usize, by: i64| {
                (row as i64 + by)
                    .max(partition.start as i64)
                    .min(partition.end as i64) as usize
            };
            let rows = partition.start.max(rows.start)..partition.end.min(rows.end);
            totals.extend(rows.map(|row| before(at(row, upper + 1)) - before(at(row, lower))));
        }
        narrowed(&totals)
    };
    Column::concat(&shares(chunk.scope.len).map(share).collect::<Vec<_>>())
}
