//! Restates a condition on a stage's output as one on its input. `None` means that no restatement is known to keep
//! exactly the same documents.

use aggrow_functions::query::{Query, Test};
use aggrow_value::{Collation, Constant, Name, Path, Value, Variable};

use crate::{Action, Expr, Fields, GroupKey, Mode, Predicate, Projection};

/// The condition with each test's path, and each `$expr`, replaced.
fn restate(
    condition: &Predicate,
    of_test: &dyn Fn(&Path, &Test) -> Option<Path>,
    of_expr: &dyn Fn(&Expr) -> Option<Expr>,
) -> Option<Predicate> {
    let one = |query: &Predicate| restate(query, of_test, of_expr);
    let all = |queries: &[Predicate]| queries.iter().map(one).collect::<Option<_>>();
    Some(match condition {
        Query::And(queries) => Query::And(all(queries)?),
        Query::Or(queries) => Query::Or(all(queries)?),
        Query::Not(query) => one(query)?.negated(),
        Query::Field(path, test) => Query::Field(of_test(path, test)?, test.clone()),
        Query::Expr(expr) => Query::Expr(of_expr(expr)?),
    })
}

/// The expression with each of its paths into the document replaced.
fn substitute(expr: &Expr, source: &dyn Fn(&Path) -> Option<Expr>) -> Option<Expr> {
    if let Expr::Path(Variable::ROOT, path) = expr {
        return source(path);
    }
    let mut copy = expr.clone();
    for child in copy.children_mut() {
        *child = substitute(child, source)?;
    }
    Some(copy)
}

/// The path in the document of what is at `rest` in the expression's value, if that is a copy of a top-level field.
/// A dotted path is no such copy: it collects values from arrays, and a query on it would find others.
fn copied_from(expr: &Expr, rest: &[Name]) -> Option<Path> {
    match expr {
        Expr::Path(Variable::ROOT, path) if path.len() == 1 => {
            Some(path.iter().chain(rest).cloned().collect())
        }
        Expr::Object(fields) => {
            let (name, rest) = rest.split_first()?;
            copied_from(find(fields, name)?, rest)
        }
        _ => None,
    }
}

fn find<'a, T>(fields: &'a [(Name, T)], name: &Name) -> Option<&'a T> {
    fields
        .iter()
        .find(|(known, _)| known == name)
        .map(|(_, found)| found)
}

/// Whether the test passes only where its path leads to a value, and the path names no item by its index.
fn needs_a_value(path: &Path, test: &Test) -> bool {
    let passes_missing = test.passes(Value::Missing, Collation::SIMPLE);
    path.before_index().len() == path.len() && matches!(passes_missing, Ok(false))
}

pub fn ahead_of_projection(condition: &Predicate, projection: &Projection) -> Option<Predicate> {
    let source = |path: &Path| {
        let (name, rest) = path.split_first()?;
        match projection.fields.find(name) {
            Some(Action::Compute(index)) => copied_from(&projection.expressions[*index], rest),
            _ => passes_through(&path[..1], &projection.fields, projection.mode)
                .then(|| path.clone()),
        }
    };
    // Setting `a.x` turns the scalars in an array `a` into objects, and including it drops them. A test of `a.y` can
    // tell, unless it needs a value.
    let of_test = |path: &Path, test: &Test| {
        let is_unaffected =
            needs_a_value(path, test) && passes_through(path, &projection.fields, projection.mode);
        source(path).or_else(|| is_unaffected.then(|| path.clone()))
    };
    let of_path = |path: &Path| Some(Expr::Path(Variable::ROOT, source(path)?));
    restate(condition, &of_test, &|expr| substitute(expr, &of_path))
}

/// Whether a projection leaves the values at a path as they are.
fn passes_through(path: &[Name], fields: &Fields, mode: Mode) -> bool {
    let Some((name, rest)) = path.split_first() else {
        return false;
    };
    match fields.find(name) {
        None => mode != Mode::Include,
        Some(Action::Listed) => mode == Mode::Include,
        Some(Action::Compute(_)) => false,
        Some(Action::Nested(inner)) => passes_through(rest, inner, mode),
    }
}

/// A group's key stands for all values that equal it, such as 1 and 1.0, or null and missing. So the condition must
/// treat those alike, or it would keep only a part of a group.
pub fn ahead_of_group(
    condition: &Predicate,
    key: &GroupKey,
    collation: &Collation,
) -> Option<Predicate> {
    let source = |path: &Path| {
        let (_, rest) = path.split_first().filter(|(name, _)| &***name == "_id")?;
        let Some(names) = &key.names else {
            return copied_from(&key.parts[0], rest);
        };
        let (name, rest) = rest.split_first()?;
        let part = names.iter().position(|known| known == name)?;
        copied_from(&key.parts[part], rest)
    };
    let of_test =
        |path: &Path, test: &Test| source(path).filter(|_| treats_equals_alike(test, collation));
    let of_path = |path: &Path| {
        let read = Expr::Path(Variable::ROOT, source(path)?);
        // A key of one part is null where that is missing.
        let is_only_part =
            key.parts.len() == 1 && path.len() == 1 + usize::from(key.names.is_some());
        Some(if is_only_part {
            Expr::IfNull(vec![read, Expr::Constant(Constant::NULL)])
        } else {
            read
        })
    };
    let of_expr = |expr: &Expr| substitute(expr, &of_path).filter(|_| only_compares(expr));
    restate(condition, &of_test, &of_expr)
}

fn treats_equals_alike(test: &Test, collation: &Collation) -> bool {
    fn all_do<E>(query: &Query<E>, collation: &Collation) -> bool {
        match query {
            Query::And(queries) | Query::Or(queries) => {
                queries.iter().all(|query| all_do(query, collation))
            }
            Query::Not(query) => all_do(query, collation),
            Query::Field(_, test) => treats_equals_alike(test, collation),
            Query::Expr(_) => false,
        }
    }
    match test {
        Test::Compare(..) | Test::In(_) | Test::Size(_) | Test::Mod { .. } | Test::Bits(_) => true,
        Test::Regex(_) => collation.is_simple(),
        Test::ItemFields(query) | Test::ItemValue(query) => all_do(query, collation),
        Test::Exists | Test::Type(_) | Test::Schema(..) | Test::Region(_) => false,
    }
}

/// Whether the expression is made of comparisons and logic alone, over fields and the variables of a `let`.
fn only_compares(expr: &Expr) -> bool {
    const ALLOWED: [&str; 9] = [
        "$eq", "$ne", "$lt", "$lte", "$gt", "$gte", "$cmp", "$in", "$not",
    ];
    !expr.contains(&|inner| match inner {
        Expr::Call(call) => !ALLOWED.contains(&call.function.name),
        Expr::Path(variable, _) => Variable::SEARCH_METADATA.contains(variable),
        _ => false,
    })
}

/// The condition on the object at a path, if it tests only that object's fields.
pub fn within(condition: &Predicate, object: &Path) -> Option<Predicate> {
    let of_test = |path: &Path, _: &Test| {
        let rest = path.strip_prefix(&object[..])?;
        (!rest.is_empty()).then(|| rest.iter().cloned().collect())
    };
    restate(condition, &of_test, &|_| None)
}

/// A condition that a document passed before a `$redact` if it passes this one afterwards. Redacting only takes
/// objects away, so a scalar that is found afterwards was there before.
pub fn implied_ahead_of_redact(condition: &Predicate) -> Option<Predicate> {
    let is_scalar = |value: &Value<'_>| {
        !matches!(
            value,
            Value::Object(_) | Value::Array(_) | Value::MinKey | Value::MaxKey
        )
    };
    match condition {
        Query::And(queries) => Some(Query::all(
            queries.iter().filter_map(implied_ahead_of_redact),
        )),
        Query::Or(queries) => {
            let branches = queries.iter().map(implied_ahead_of_redact);
            branches.collect::<Option<_>>().map(Query::Or)
        }
        Query::Field(path, test) if needs_a_value(path, test) => {
            let finds_scalar = match test {
                Test::Compare(_, operand) => is_scalar(&operand.get()),
                Test::In(set) => set.values().iter().all(is_scalar),
                Test::Regex(_) | Test::Mod { .. } | Test::Type(_) => true,
                _ => false,
            };
            finds_scalar.then(|| condition.clone())
        }
        _ => None,
    }
}
