//! The window functions that follow a partition row by row, and have no frame.

use std::ops::Range;

use aggrow_column::{Builder, Column, Kind, Rows};
use aggrow_value::{Arena, Constant, Decimal, Result, Value};
use arrow::array::BooleanBufferBuilder;

use super::chunk::Chunk;
use crate::expr::{PhysicalExpr, choose};
use crate::primitives::sort::SortKeys;

/// Where the numbers of a partition start in this chunk. Those of witnesses do not matter.
fn first_number(chunk: &Chunk<'_>, partition: &Range<usize>) -> i32 {
    let dropped = if partition.start == 0 {
        chunk.carry.dropped
    } else {
        0
    };
    1 + dropped as i32
}

pub fn numbers(chunk: &Chunk<'_>) -> Column {
    let numbers = |rows: &Range<usize>| (first_number(chunk, rows)..).take(rows.len());
    Column::Int(Vec::from_iter(chunk.partitions.iter().flat_map(numbers)).into())
}

/// `carried` is the rank of the first row after the chunk's witnesses.
pub fn ranks(chunk: &Chunk<'_>, is_dense: bool, carried: Option<i32>) -> Result<Vec<i32>> {
    let keys = SortKeys::of(&chunk.window.sort_by, chunk.batch, false, chunk.collation())?;
    let changes = keys
        .columns
        .iter()
        .map(|key| key.values.changes(chunk.collation()));
    let changes = changes
        .reduce(|any, own| &any | &own)
        .expect("a rank has a sort");
    let mut ranks = Vec::with_capacity(chunk.len());
    for rows in chunk.partitions {
        let numbered = (first_number(chunk, rows)..).zip(rows.clone());
        ranks.extend(numbered.scan(0, |rank, (number, row)| {
            if let Some(carried) = carried.filter(|_| row == chunk.carry.witnesses) {
                *rank = carried;
            } else if number == 1 || changes.value(row) {
                *rank = if is_dense { *rank + 1 } else { number };
            }
            Some(*rank)
        }));
    }
    Ok(ranks)
}

/// For each source, what `values` gives for that row; and the default where there is none.
pub fn take_or<E>(
    sources: impl Iterator<Item = Option<usize>>,
    values: impl FnOnce(&Rows) -> Result<Column, E>,
    default: &Constant,
) -> Result<Column, E> {
    let mut rows = Vec::new();
    let mut is_found = BooleanBufferBuilder::new(sources.size_hint().0);
    for source in sources {
        is_found.append(source.is_some());
        rows.extend(source.map(|row| row as u32));
    }
    let is_found = is_found.finish();
    let defaults = Column::Constant(default.clone(), is_found.len() - rows.len());
    Ok(choose(&is_found, values(&rows.into())?, defaults))
}

/// For each source, that row of the column; and null where there is none, or it is missing.
pub fn take_or_null(sources: impl Iterator<Item = Option<usize>>, values: &Column) -> Column {
    let Ok(taken) = take_or(
        sources,
        |rows| Ok::<_, std::convert::Infallible>(values.take(rows).missing_as_null()),
        &Constant::NULL,
    );
    taken
}

pub fn shift(
    chunk: &Chunk<'_>,
    output: &PhysicalExpr,
    by: i32,
    default: &Constant,
) -> Result<Column> {
    let sources = chunk.wanted_rows().flat_map(|(rows, wanted)| {
        wanted.map(move |row| {
            row.checked_add_signed(by as isize)
                .filter(|source| rows.contains(source))
        })
    });
    // A missing output is the default too.
    let or_default = |rows: &Rows| {
        let values = output.evaluate(&chunk.scope.take(rows))?;
        let is_missing = values.mask_kinds(|kind| kind == Kind::Missing);
        let defaults = Column::Constant(default.clone(), is_missing.count_set_bits());
        Ok(choose(&is_missing, defaults, values.filter(&!&is_missing)))
    };
    take_or(sources, or_default, default)
}

pub fn carry_forward(chunk: &Chunk<'_>, values: &Column) -> Column {
    let nullish = &values.nullish();
    let sources = chunk.partitions.iter().flat_map(|rows| {
        rows.clone().scan(None, move |last, row| {
            *last = if nullish.value(row) { *last } else { Some(row) };
            Some(*last)
        })
    });
    take_or_null(sources, values)
}

/// MongoDB computes in decimals throughout, and gives doubles until it has met a decimal. A partition without one is
/// computed in doubles here, which is much quicker and differs only by rounding.
pub fn moving_average(chunk: &Chunk<'_>, values: &Column, alpha: Decimal) -> Column {
    let rest = Decimal::from(1) - alpha;
    let [new_weight, old_weight] = [alpha, rest].map(Decimal::to_f64);
    let arena = Arena::new();
    let mut results = Builder::default();
    let is_decimal = |value: Value<'_>| matches!(value, Value::Decimal(_));
    let may_have_decimals = values.part(Kind::Decimal).is_some();
    for rows in chunk.partitions {
        let partition = rows.clone().map(|row| values.value(row, &arena));
        if may_have_decimals && partition.clone().any(is_decimal) {
            let mut average: Option<Decimal> = None;
            let mut has_met_decimal = false;
            for value in partition {
                has_met_decimal |= is_decimal(value);
                if let Some(new) = value.as_decimal() {
                    average = Some(average.map_or(new, |old| new * alpha + old * rest));
                }
                results.push(match average {
                    None => Value::Null,
                    Some(average) if has_met_decimal => Value::Decimal(average),
                    Some(average) => Value::Double(average.to_f64()),
                });
            }
        } else {
            let mut average: Option<f64> = None;
            for value in partition {
                if let Some(new) = value.as_f64() {
                    average = Some(average.map_or(new, |old| new * new_weight + old * old_weight));
                }
                results.push(average.map_or(Value::Null, Value::Double));
            }
        }
    }
    results.finish()
}
