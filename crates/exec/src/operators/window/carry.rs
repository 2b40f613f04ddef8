//! A running total, a rank or `$locf` looks back to the start of its partition, which may not fit in memory. Yet little of
//! the rows that have passed still matters, so such a partition can be divided too. The next chunk starts like this:
//!
//! ```text
//! dropped rows   only their number and their totals are carried
//! witnesses      the passed rows that a later window may still pick, such as the least value so far
//! margin         the last few rows, which bounded windows still see
//! ```

use aggrow_column::{Batch, Column, Rows};
use aggrow_functions::accumulators::{Method, Pick, PickOrder};
use aggrow_plan::{Accumulation, WindowFunction};
use aggrow_value::Result;
use arrow::buffer::BooleanBuffer;

use super::chunk::{Carry, Chunk, Totals};
use super::sequence;
use super::spec::WindowColumn;
use crate::primitives::sort::{SortKeys, smallest_rows};
use crate::primitives::spread::Spread;

/// What follows from the first `passed` rows of a chunk that has one partition and more rows than that. Gives the
/// witnesses too.
pub fn carry_after(chunk: &Chunk<'_>, passed: usize) -> Result<(Carry, Batch)> {
    let columns = &chunk.window.columns;
    let mut is_witness = vec![false; passed];
    for column in columns {
        for &row in witnesses(column, chunk, passed)?.iter() {
            is_witness[row as usize] = true;
        }
    }
    let is_witness = BooleanBuffer::from(is_witness);
    let dropped = Rows::of(&!&is_witness);
    let totals = (0..columns.len()).map(|column| totals(column, chunk, &dropped, passed));
    let carry = Carry {
        dropped: chunk.carry.dropped + dropped.len(),
        witnesses: passed - dropped.len(),
        totals: totals.collect::<Result<_>>()?,
    };
    Ok((carry, chunk.batch.take(&Rows::of(&is_witness)).compacted()))
}

/// The rows, of the first `passed`, that a function may still pick.
fn witnesses(column: &WindowColumn, chunk: &Chunk<'_>, passed: usize) -> Result<Rows> {
    let values = || {
        column
            .input
            .evaluate(&chunk.scope)
            .map(|all| all.slice(0..passed))
    };
    match &column.output.function {
        WindowFunction::CarryForward => {
            let last = (!&values()?.nullish()).set_indices_u32().last();
            Ok(last.into_iter().collect())
        }
        WindowFunction::Accumulate(accumulation, n)
            if let Method::Pick(pick) = accumulation.accumulator.method
                && !column.output.frame.slides() =>
        {
            let n = if pick.many { passed.min(*n) } else { 1 };
            picked(accumulation, pick, n, &values()?, chunk)
        }
        _ => Ok(Vec::new().into()),
    }
}

/// The best `n` of the chunk's first rows, which have those values.
fn picked(
    accumulation: &Accumulation,
    pick: Pick,
    n: usize,
    values: &Column,
    chunk: &Chunk<'_>,
) -> Result<Rows> {
    let len = values.len();
    let collation = chunk.collation();
    if let Some(by) = &accumulation.sort_by {
        let keys = SortKeys::of(by, &chunk.batch.slice(0..len), pick.from_end, collation)?;
        return Ok(smallest_rows(&keys, n, collation));
    }
    if pick.order == PickOrder::Position {
        let start = if pick.from_end { len - n } else { 0 };
        return Ok((start as u32..(start + n) as u32).collect());
    }
    let present = Rows::of(&!&values.nullish());
    let keys = SortKeys::single(&values.take(&present), pick.from_end);
    Ok(smallest_rows(&keys, n, collation).pick(&present))
}

/// What the function with that index carries once those rows are dropped too.
fn totals(index: usize, chunk: &Chunk<'_>, dropped: &Rows, passed: usize) -> Result<Totals> {
    let WindowColumn { output, input, .. } = &chunk.window.columns[index];
    let mut totals = chunk.carry.totals(index);
    match &output.function {
        WindowFunction::Rank { is_dense } => {
            totals.rank = Some(sequence::ranks(chunk, *is_dense, totals.rank)?[passed]);
        }
        WindowFunction::Accumulate(accumulation, _) if !output.frame.slides() => {
            totals.count += dropped.len();
            let values = || input.evaluate(&chunk.scope.take(dropped));
            match accumulation.accumulator.method {
                Method::Sum | Method::Average => values()?.for_each(|value| totals.sum.add(value)),
                Method::Collect { .. } => values()?.for_each(|value| {
                    let own = value.as_f64().map(Spread::of).unwrap_or_default();
                    totals.spread = totals.spread.merge(own);
                }),
                Method::Count | Method::Pick(_) => {}
            }
        }
        _ => {}
    }
    Ok(totals)
}
