//! `$map`, `$filter` and `$reduce`. The body runs on columns of items, not once for each item.

use aggrow_column::{Arrays, Column, Kind, Rows};
use aggrow_plan::{Expr, Loop, LoopKind, Variable};
use aggrow_value::{Arena, Code, Constant, Result, Value, bail, codes, ensure};
use arrow::buffer::{BooleanBuffer, MutableBuffer};
use arrow::util::bit_util::set_bit;

use super::Scope;
use super::branch::{choose, truth};
use super::guard::check_nesting;

codes! {
    MAP_NEEDS_ARRAY = 16883, FILTER_NEEDS_ARRAY = 28651, REDUCE_NEEDS_ARRAY = 40080, LIMIT_NOT_INT = 327391,
    LIMIT_NOT_POSITIVE = 327392,
}

/// `$reduce` looks this often at how deep its value has become.
const NESTING_INTERVAL: usize = 256;

/// A value that doubles in each step would soon fill any memory.
const MAX_REDUCED_BYTES: usize = 256 << 20;

pub fn evaluate(each: &Loop, scope: &Scope<'_>) -> Result<Column> {
    let input = scope.compute(&each.input)?;
    let is_array = input.mask_kinds(|kind| kind == Kind::Array);
    if let Some(row) = (!&(&is_array | &input.nullish())).set_indices().next() {
        let code = match each.kind {
            LoopKind::Map => MAP_NEEDS_ARRAY,
            LoopKind::Filter { .. } => FILTER_NEEDS_ARRAY,
            LoopKind::Reduce { .. } => REDUCE_NEEDS_ARRAY,
        };
        bail!(
            code,
            "{} needs an array as input, not {}",
            each.kind.name(),
            input.value(row, &Arena::new()).type_name()
        );
    }
    scope.guard.admit([&input], each.kind.name())?;
    let Some(Column::Array(arrays)) = input.part(Kind::Array).map(Column::expanded) else {
        return Ok(Column::null(scope.len));
    };
    let scope = scope.filter(&is_array);
    let results = match &each.kind {
        LoopKind::Map => arrays.with_items(
            all_items(each, &arrays, &scope)
                .compute(&each.body)?
                .missing_as_null(),
        ),
        LoopKind::Filter { limit: None } => arrays.with_some_items(
            &arrays.items,
            &truth(&all_items(each, &arrays, &scope).compute(&each.body)?),
        ),
        LoopKind::Filter { limit: Some(limit) } => filter_up_to(each, limit, &arrays, &scope)?,
        LoopKind::Reduce { initial, value } => reduce(each, initial, *value, &arrays, &scope)?,
    };
    scope.guard.admit([&results], each.kind.name())?;
    Ok(choose(
        &is_array,
        results,
        Column::null(input.len() - arrays.len()),
    ))
}

/// A scope with a row for each item of each array.
fn all_items<'a>(each: &Loop, arrays: &Arrays, scope: &Scope<'a>) -> Scope<'a> {
    let mut inner = scope.take(&arrays.parents());
    inner.bind(each.item, arrays.items.clone());
    if each.body.uses(each.index) {
        inner.bind(
            each.index,
            Column::Int(
                arrays
                    .indexes()
                    .map(|index| index as i32)
                    .collect::<Vec<_>>()
                    .into(),
            ),
        );
    }
    inner
}

/// A scope with the item at one index of those rows' arrays.
fn items_at<'a>(
    each: &Loop,
    arrays: &Arrays,
    scope: &Scope<'a>,
    rows: &Rows,
    index: usize,
) -> Scope<'a> {
    let mut inner = scope.take(rows);
    inner.bind(
        each.item,
        arrays.items.take(
            &rows
                .iter()
                .map(|&row| arrays.offsets[row as usize] + index as u32)
                .collect(),
        ),
    );
    inner.bind(
        each.index,
        Column::Constant(Constant::fixed(Value::Int(index as i32)), rows.len()),
    );
    inner
}

/// Goes an index at a time, since the condition must not run on items after the last that is wanted.
fn filter_up_to(each: &Loop, limit: &Expr, arrays: &Arrays, scope: &Scope<'_>) -> Result<Column> {
    let has_items = BooleanBuffer::collect_bool(scope.len, |row| !arrays.range(row).is_empty());
    let unread = Column::null(scope.len - has_items.count_set_bits());
    let mut wanted = Vec::with_capacity(scope.len);
    choose(&has_items, scope.filter(&has_items).compute(limit)?, unread).try_for_each(
        |limit, _| {
            let count = if limit.is_nullish() {
                Some(i32::MAX)
            } else {
                limit.as_exact_i32()
            };
            let Some(count) = count else {
                bail!(
                    LIMIT_NOT_INT,
                    "$filter needs a 32-bit integer as limit, not {limit}"
                )
            };
            ensure!(
                count > 0,
                LIMIT_NOT_POSITIVE,
                "$filter needs a limit above 0, not {count}"
            );
            wanted.push(count);
            Ok(())
        },
    )?;
    let mut kept = MutableBuffer::new_null(arrays.items.len());
    let mut rows: Rows = (0..scope.len as u32).collect();
    for index in 0.. {
        rows = rows
            .iter()
            .copied()
            .filter(|&row| wanted[row as usize] > 0 && index < arrays.range(row as usize).len())
            .collect();
        if rows.is_empty() {
            break;
        }
        for at in
            truth(&items_at(each, arrays, scope, &rows, index).compute(&each.body)?).set_indices()
        {
            wanted[rows[at] as usize] -= 1;
            set_bit(&mut kept, arrays.range(rows[at] as usize).start + index);
        }
    }
    Ok(arrays.with_some_items(
        &arrays.items,
        &BooleanBuffer::new(kept.into(), 0, arrays.items.len()),
    ))
}

/// Goes an index at a time, over the rows whose arrays are that long.
fn reduce(
    each: &Loop,
    initial: &Expr,
    value: Variable,
    arrays: &Arrays,
    scope: &Scope<'_>,
) -> Result<Column> {
    let mut running = scope.compute(initial)?;
    let mut rows: Rows = (0..scope.len as u32).collect();
    let (mut finished, mut part_of_row) = (Vec::new(), vec![0; scope.len]);
    for index in 0.. {
        let goes_on = BooleanBuffer::collect_bool(rows.len(), |at| {
            index < arrays.range(rows[at] as usize).len()
        });
        if goes_on.count_set_bits() < rows.len() {
            let ends = !&goes_on;
            ends.set_indices()
                .for_each(|at| part_of_row[rows[at] as usize] = finished.len());
            finished.push(running.filter(&ends).compacted());
            (running, rows) = (running.filter(&goes_on), Rows::of(&goes_on).pick(&rows));
        }
        if rows.is_empty() {
            break;
        }
        let mut inner = items_at(each, arrays, scope, &rows, index);
        inner.bind(value, running);
        running = inner.compute(&each.body)?;
        let fits = running.extent().0 <= MAX_REDUCED_BYTES;
        ensure!(
            fits,
            Code::EXCEEDED_MEMORY_LIMIT,
            "$reduce would make a value of over {} MiB",
            MAX_REDUCED_BYTES >> 20
        );
        if index % NESTING_INTERVAL == NESTING_INTERVAL - 1 {
            check_nesting(&running, each.kind.name())?;
        }
    }
    Ok(Column::merge(part_of_row.into_iter(), finished))
}
