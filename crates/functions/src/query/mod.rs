//! The query language of `$match`: a tree of tests on paths.

mod bits;
mod schema;
mod test;
mod value_set;

use std::convert::Infallible;
use std::fmt;

use aggrow_value::{Collation, Name, Path, Result, Value};
pub use bits::Bits;
pub use schema::{Rule, Schema};
pub use test::Test;
pub use value_set::ValueSet;

/// A condition on a document. `E` is the expression of an `$expr`.
#[derive(Clone, Debug)]
pub enum Query<E> {
    And(Vec<Query<E>>),
    Or(Vec<Query<E>>),
    Not(Box<Query<E>>),
    /// Some value at the path passes the test.
    Field(Path, Test),
    Expr(E),
}

/// A query without `$expr`, as in `$elemMatch`.
pub type PlainQuery = Query<Infallible>;

impl<E> Query<E> {
    /// All of the queries, without needless nesting.
    pub fn all(queries: impl IntoIterator<Item = Query<E>>) -> Query<E> {
        let mut conjuncts: Vec<_> = queries
            .into_iter()
            .flat_map(Query::into_conjuncts)
            .collect();
        if conjuncts.len() == 1 {
            conjuncts.remove(0)
        } else {
            Query::And(conjuncts)
        }
    }

    pub fn negated(self) -> Query<E> {
        Query::Not(Box::new(self))
    }

    pub fn into_conjuncts(self) -> Vec<Query<E>> {
        if let Query::And(conjuncts) = self {
            conjuncts
        } else {
            vec![self]
        }
    }

    pub fn conjuncts(&self) -> &[Query<E>] {
        if let Query::And(conjuncts) = self {
            conjuncts
        } else {
            std::slice::from_ref(self)
        }
    }
}

impl PlainQuery {
    /// Whether a document matches.
    pub fn matches(&self, document: Value<'_>, collation: &Collation) -> Result<bool> {
        self.decide(&|path, test| matches_at(document, path, test, collation))
    }

    fn decide(&self, passes: &dyn Fn(&Path, &Test) -> Result<bool>) -> Result<bool> {
        match self {
            Query::And(queries) => Ok(!any(queries, |query| Ok(!query.decide(passes)?))?),
            Query::Or(queries) => any(queries, |query| query.decide(passes)),
            Query::Not(query) => Ok(!query.decide(passes)?),
            Query::Field(path, test) => passes(path, test),
            Query::Expr(never) => match *never {},
        }
    }
}

fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut passes: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    for item in items {
        if passes(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether some value at a path below `value` passes the test.
///
/// On the way, an array offers each of its objects, and the item that a numeric name indexes. At the end, it offers
/// itself and its items. Where the path breaks off outside an array, the test sees `Missing`.
pub fn matches_at(
    value: Value<'_>,
    path: &[Name],
    test: &Test,
    collation: &Collation,
) -> Result<bool> {
    match (value, path) {
        (Value::Array(items), []) if test.looks_at_items() => {
            any(items.iter().chain([&value]), |&candidate| {
                test.passes(candidate, collation)
            })
        }
        (_, []) => test.passes(value, collation),
        (Value::Array(items), [name, rest @ ..]) => {
            let mut objects = items.iter().filter(|item| matches!(item, Value::Object(_)));
            if any(&mut objects, |&object| {
                matches_at(object, path, test, collation)
            })? {
                return Ok(true);
            }
            match Path::index(name).and_then(|index| items.get(index)) {
                Some(&item) if rest.is_empty() => test.passes(item, collation),
                Some(&item @ (Value::Object(_) | Value::Array(_))) => {
                    matches_at(item, rest, test, collation)
                }
                _ => Ok(false),
            }
        }
        (_, [name, rest @ ..]) => matches_at(value.get(name), rest, test, collation),
    }
}

impl<E: fmt::Display> fmt::Display for Query<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |queries: &[Query<E>], word| {
            queries
                .iter()
                .map(Query::to_string)
                .collect::<Vec<_>>()
                .join(word)
        };
        match self {
            Query::And(queries) if queries.is_empty() => f.write_str("true"),
            Query::Or(queries) if queries.is_empty() => f.write_str("false"),
            Query::And(queries) => write!(f, "({})", joined(queries, " and ")),
            Query::Or(queries) => write!(f, "({})", joined(queries, " or ")),
            Query::Not(query) => write!(f, "not {query}"),
            Query::Field(path, test) if path.is_empty() => write!(f, "{test}"),
            Query::Field(path, test) => write!(f, "{path} {test}"),
            Query::Expr(expression) => write!(f, "{expression}"),
        }
    }
}
