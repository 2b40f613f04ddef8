//! Calls of functions: by a vector kernel where one fits the types, else by the definition, row by row.

use aggrow_column::{Builder, Column, Dictionary, Kind};
use aggrow_functions::{Context, Function, Signature};
use aggrow_plan::Call;
use aggrow_value::bson::payload_size;
use aggrow_value::{Arena, Collation, Result};

use super::branch::choose;
use super::{Guard, Scope};
use crate::expr::kernels;

/// The guard is asked whenever the results have grown by this much, with each row counted as at least the second.
const GUARD_BYTES: [usize; 2] = [1 << 16, 1 << 8];

pub fn evaluate(call: &Call, scope: &Scope<'_>) -> Result<Column> {
    let mut arguments = Vec::with_capacity(call.arguments.len());
    let mut failed_fallbacks = Vec::new();
    for (index, argument) in call.arguments.iter().enumerate() {
        arguments.push(match scope.compute(argument) {
            Err(_) if call.function.fallbacks.contains(&index) => {
                failed_fallbacks.push(index);
                Column::null(scope.len)
            }
            // The error counts only for rows whose call has not ended at a null before it.
            Err(_) if call.function.stops_at_null && !arguments.is_empty() => {
                let ended = arguments
                    .iter()
                    .map(Column::nullish)
                    .reduce(|a, b| &a | &b)
                    .expect("there is an argument");
                let values = scope.filter(&!&ended).compute(argument)?;
                choose(&ended, Column::null(ended.count_set_bits()), values)
            }
            Err(_) if call.function.is_fallback(index) => {
                failed_fallbacks.push(index);
                Column::null(scope.len)
            }
            values => values?,
        });
    }
    for index in failed_fallbacks {
        arguments[index] = fallback_where_returned(call, index, &arguments, scope)?;
    }
    apply(
        call.function,
        call.omitted,
        &arguments,
        scope.len,
        scope.collation,
        scope.guard,
    )
}

/// Whether the call names an argument that is missing in every row. A kernel would take it as left out.
fn names_missing_argument(function: &Function, omitted: u32, arguments: &[Column]) -> bool {
    let is_missing =
        |column: &Column| matches!(column, Column::Constant(value, _) if value.get().is_missing());
    matches!(
        function.signature,
        Signature::Named(_) | Signature::DateInZone(_)
    ) && arguments
        .iter()
        .enumerate()
        .any(|(index, column)| omitted >> index & 1 == 0 && is_missing(column))
}

/// Evaluates a fallback on the rows that return it. A trial in which it alone is missing shows which they are.
fn fallback_where_returned(
    call: &Call,
    fallback: usize,
    arguments: &[Column],
    scope: &Scope<'_>,
) -> Result<Column> {
    let mut trial = arguments.to_vec();
    for (index, column) in trial
        .iter_mut()
        .enumerate()
        .filter(|&(index, _)| call.function.is_fallback(index))
    {
        *column = if index == fallback {
            Column::missing(scope.len)
        } else {
            Column::null(scope.len)
        };
    }
    let results = apply(
        call.function,
        call.omitted,
        &trial,
        scope.len,
        scope.collation,
        scope.guard,
    )?;
    let returned = results.mask_kinds(|kind| kind == Kind::Missing);
    let values = scope.filter(&returned).compute(&call.arguments[fallback])?;
    Ok(choose(
        &returned,
        values,
        Column::null(scope.len - returned.count_set_bits()),
    ))
}

/// The function's result for each row of its arguments.
pub fn apply(
    function: &Function,
    omitted: u32,
    arguments: &[Column],
    len: usize,
    collation: &Collation,
    guard: Guard<'_>,
) -> Result<Column> {
    let again =
        |arguments: &[Column], len| apply(function, omitted, arguments, len, collation, guard);
    let mut varying = arguments
        .iter()
        .enumerate()
        .filter(|(_, column)| !matches!(column, Column::Constant(..)));
    let resized = |len, replaced: usize, by: &Column| -> Vec<Column> {
        let resize = |(index, column): (usize, &Column)| match column {
            Column::Constant(constant, _) if index != replaced => {
                Column::Constant(constant.clone(), len)
            }
            _ => by.clone(),
        };
        arguments.iter().enumerate().map(resize).collect()
    };
    match (varying.next(), varying.next()) {
        _ if function.is_volatile => {}
        (None, _) if len > 1 => {
            return Ok(Column::Constant(
                by_definition(function, omitted, arguments, 1, collation, guard)?.constant(0),
                len,
            ));
        }
        // An unused entry of the dictionary may fail, in which case the rows decide.
        (Some((index, Column::Dictionary(Dictionary { codes, values }))), None)
            if values.views().len() < len =>
        {
            let distinct = Column::String((**values).clone());
            if let Ok(results) = again(&resized(distinct.len(), index, &distinct), distinct.len()) {
                guard.admit_bytes(results.bytes_of(codes), function.name)?;
                return Ok(results.take(codes));
            }
        }
        _ => {}
    }
    if let Some(kernel) = kernels::find(function.name)
        && !names_missing_argument(function, omitted, arguments)
    {
        if let Some(result) = kernel(function.name, arguments, collation) {
            return Ok(result);
        }
        if let Some(Column::Mixed(mixed)) = arguments
            .iter()
            .find(|column| matches!(column, Column::Mixed(_)))
        {
            return mixed.try_map(|kind, child| {
                let rows = mixed.rows_of(kind);
                again(
                    &arguments
                        .iter()
                        .map(|column| column.take(&rows))
                        .collect::<Vec<_>>(),
                    child.len(),
                )
            });
        }
    }
    by_definition(function, omitted, arguments, len, collation, guard)
}

pub fn by_definition(
    function: &Function,
    omitted: u32,
    arguments: &[Column],
    len: usize,
    collation: &Collation,
    guard: Guard<'_>,
) -> Result<Column> {
    let (mut results, mut arena, mut bytes, mut unchecked) =
        (Builder::default(), Arena::new(), 0, 0);
    for row in 0..len {
        arena.reset();
        let values =
            arena.alloc_slice_fill_iter(arguments.iter().map(|column| column.value(row, &arena)));
        let result = (function.evaluate)(
            &Context {
                name: function.name,
                arena: &arena,
                collation,
                omitted,
            },
            values,
        )?;
        let size = payload_size(result);
        (bytes, unchecked) = (bytes + size, unchecked + size.max(GUARD_BYTES[1]));
        if unchecked >= GUARD_BYTES[0] {
            unchecked = guard.admit_bytes(bytes, function.name).map(|()| 0)?;
        }
        results.push(result);
    }
    Ok(results.finish())
}
