//! `$match`: a query as a mask over a batch.
//!
//! It follows a path through the columns, so that a test runs on typed values. Where arrays make that irregular, it
//! hands those rows to the query's definition.

use aggrow_column::masks::{self, filled, spread};
use aggrow_column::{Batch, Column, Dictionary, Kind};
use aggrow_functions::query::{Query, Test, matches_at};
use aggrow_plan::{Predicate, PredicateExt, Variable};
use aggrow_value::{Collation, Name, Path, Result, Value};
use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use hashbrown::HashSet;

use crate::expr::kernels::compare::compare;
use crate::expr::{Scope, truth};
use crate::runtime::stream::TaskContext;

pub fn mask(predicate: &Predicate, batch: &Batch, context: &TaskContext) -> Result<BooleanBuffer> {
    let needed = batch.with_documents(batch.documents.project(&predicate.paths()));
    evaluate(predicate, &Scope::new(&needed, context))
}

fn evaluate(predicate: &Predicate, scope: &Scope<'_>) -> Result<BooleanBuffer> {
    match predicate {
        Query::And(queries) => undecided(queries, false, scope),
        Query::Or(queries) => Ok(!&undecided(queries, true, scope)?),
        Query::Not(query) => Ok(!&evaluate(query, scope)?),
        Query::Field(path, test) => {
            let (column, rest) = scope.nearest(Variable::ROOT, path);
            at_path(&column, rest, test, scope.collation)
        }
        Query::Expr(expr) => Ok(truth(&scope.evaluate(expr)?)),
    }
}

/// The rows for which no query gives the decisive answer. The cheap queries go first, on all rows; the others see
/// only the rows that are left, so that a plain condition guards an `$expr` beside it.
fn undecided(queries: &[Predicate], decisive: bool, scope: &Scope<'_>) -> Result<BooleanBuffer> {
    let mut open = filled(scope.len, true);
    let mut ordered: Vec<_> = queries
        .iter()
        .map(|query| (query.can_fail(), !is_cheap(query), query))
        .collect();
    ordered.sort_by_key(|&(can_fail, is_costly, _)| (can_fail, is_costly));
    for (_, is_costly, query) in ordered {
        let mask = match is_costly {
            _ if open.count_set_bits() == 0 => break,
            true => spread(&open, &evaluate(query, &scope.filter(&open))?),
            false => evaluate(query, scope)?,
        };
        open = &open & &if decisive { !&mask } else { mask };
    }
    Ok(open)
}

fn is_cheap(query: &Predicate) -> bool {
    match query {
        Query::Not(query) => is_cheap(query),
        Query::Field(_, test) => matches!(test, Test::Compare(..) | Test::Exists),
        _ => false,
    }
}

/// [`matches_at`] for each row.
fn at_path(
    column: &Column,
    path: &[Name],
    test: &Test,
    collation: &Collation,
) -> Result<BooleanBuffer> {
    match (column, path) {
        (Column::Mixed(_), []) if matches!(test, Test::Exists) => {
            Ok(column.mask_kinds(|kind| kind != Kind::Missing))
        }
        (Column::Mixed(_), _) => column.mask_parts(|part| at_path(part, path, test, collation)),
        (Column::Constant(constant, len), _) => Ok(filled(
            *len,
            matches_at(constant.get(), path, test, collation)?,
        )),
        (Column::Array(_), []) if matches!(test, Test::Exists) => Ok(filled(column.len(), true)),
        (Column::Array(arrays), []) if fails_on_arrays(test) => {
            Ok(arrays.any(&passes(&arrays.items, test, collation)?))
        }
        (Column::Array(arrays), [name, ..]) if Path::index(name).is_none() => {
            let in_objects = arrays.items.mask_parts(|part| match part.kind() {
                Some(Kind::Object | Kind::Document) => at_path(part, path, test, collation),
                _ => Ok(filled(part.len(), false)),
            });
            Ok(arrays.any(&in_objects?))
        }
        (Column::Array(_), _) => {
            row_by_row(column, |value| matches_at(value, path, test, collation))
        }
        (_, []) => passes(column, test, collation),
        (_, [name, rest @ ..]) => at_path(
            &column.descend(std::slice::from_ref(name)),
            rest,
            test,
            collation,
        ),
    }
}

/// Whether only an item of an array can pass, never the array itself.
fn fails_on_arrays(test: &Test) -> bool {
    let is_plain =
        |value: &Value<'_>| !matches!(value, Value::Array(_) | Value::MinKey | Value::MaxKey);
    match test {
        Test::Compare(_, operand) => is_plain(&operand.get()),
        Test::In(set) => set.values().iter().all(is_plain),
        _ => matches!(test, Test::Regex(_) | Test::Mod { .. } | Test::Bits(_)),
    }
}

/// [`Test::passes`] for each row.
fn passes(column: &Column, test: &Test, collation: &Collation) -> Result<BooleanBuffer> {
    let len = column.len();
    match (column, test) {
        (Column::Mixed(_), _) => column.mask_parts(|part| passes(part, test, collation)),
        (Column::Constant(constant, _), _) => {
            Ok(filled(len, test.passes(constant.get(), collation)?))
        }
        (_, Test::Exists) => Ok(filled(len, true)),
        (Column::Dictionary(Dictionary { codes, values }), _) if values.views().len() < len => {
            let passing: Vec<bool> = passes(&Column::String((**values).clone()), test, collation)?
                .iter()
                .collect();
            let mut found = (0..)
                .zip(&passing)
                .filter(|&(_, &passes)| passes)
                .map(|(code, _)| code);
            Ok(match (found.next(), found.next()) {
                (None, _) => filled(len, false),
                (Some(only), None) => masks::of(codes, move |code| code == only),
                _ => masks::of(&codes.pick::<_, Vec<bool>>(&passing), |passes| passes),
            })
        }
        (_, Test::Compare(comparison, operand))
            if let Some(mask) = compare(
                *comparison,
                column,
                &Column::Constant(operand.clone(), len),
                collation,
            ) =>
        {
            Ok(mask)
        }
        (Column::Int(ints), Test::In(set)) if set.values().len() <= len => {
            Ok(among(ints.values(), set.values()))
        }
        (Column::Long(longs), Test::In(set)) if set.values().len() <= len => {
            Ok(among(longs.values(), set.values()))
        }
        (Column::String(strings), Test::In(set))
            if collation.is_simple() && set.values().len() <= len =>
        {
            let set: HashSet<&[u8]> = set.values().iter().filter_map(text_of).collect();
            Ok(BooleanBuffer::collect_bool(len, |row| {
                set.contains(strings.value(row).as_bytes())
            }))
        }
        _ => row_by_row(column, |value| test.passes(value, collation)),
    }
}

fn text_of<'a>(value: &Value<'a>) -> Option<&'a [u8]> {
    if let Value::String(text) | Value::Symbol(text) = *value {
        Some(text.as_bytes())
    } else {
        None
    }
}

/// Which integers are in a sorted set.
fn among<T: Copy + Into<i64>>(integers: &[T], set: &[Value<'_>]) -> BooleanBuffer {
    let set: Vec<i64> = set.iter().filter_map(Value::as_exact_i64).collect();
    masks::of(integers, |integer| {
        set.binary_search(&integer.into()).is_ok()
    })
}

fn row_by_row(column: &Column, test: impl Fn(Value<'_>) -> Result<bool>) -> Result<BooleanBuffer> {
    let mut mask = BooleanBufferBuilder::new(column.len());
    column.try_for_each(|value, _| test(value).map(|passes| mask.append(passes)))?;
    Ok(mask.finish())
}
