//! Counts, and sums of ints, over frames of documents. They are exact, so each is the difference of two running totals,
//! and the frames need not be listed.

use aggrow_column::Column;
use aggrow_functions::accumulators::Method;
use aggrow_plan::{Bound, WindowFunction, WindowOutput};
use aggrow_value::Value;
use rayon::prelude::*;

use super::chunk::Chunk;
use crate::expr::kernels::narrowed;
use crate::primitives::parallel::par_ranges;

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
            let mut running = vec![0; ints.len() + 1];
            let mut total = 0;
            for (after, &int) in running[1..].iter_mut().zip(ints.values()) {
                total += i64::from(int);
                *after = total;
            }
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
    // An unbounded frame reaches further than any partition is long.
    const FAR: i64 = 1 << 32;
    let distance = |bound: &Bound| bound.distance()?.as_exact_i64();
    let lower = distance(&output.frame.lower).unwrap_or(-FAR);
    let upper = distance(&output.frame.upper).unwrap_or(FAR);
    let partitions = chunk.partitions;
    let totals_of = |rows: std::ops::Range<usize>| {
        let first = partitions.partition_point(|own| own.end <= rows.start);
        let mut totals = Vec::with_capacity(rows.len());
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
    Column::concat(&par_ranges(chunk.len()).map(totals_of).collect::<Vec<_>>())
}
