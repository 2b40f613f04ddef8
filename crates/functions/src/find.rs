//! What the projection of `find` can do and a pipeline cannot: `{a: {$slice: 2}}`, `{a: {$elemMatch: ...}}` and
//! `{"a.$": 1}`. Each narrows an array where it lies in the document. No pipeline can name these functions.

use aggrow_value::{Arena, Collation, Field, Name, Path, Result, Value, bail, codes};

use crate::query::{Query, Test, matches_at};
use crate::{Comparison, Context, Function, Signature};

codes! { NO_POSITION = 51246, POSITION_PAST_END = 51247 }

/// Takes a value, an array of the names along a path, how many items to skip (from the end if negative), and how many
/// to keep. Each array at the end of the path is sliced.
pub static SLICE_AT: Function =
    Function::new("$sliceAt", Signature::Exactly(4), slice_at).infallible();

/// Takes a value, an array of the names along a path, and an index or missing. The first array along the path keeps
/// only that item.
pub static ITEM_AT: Function = Function::new("$itemAt", Signature::Exactly(3), item_at);

fn slice_at<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let &[
        value,
        Value::Array(path),
        Value::Long(skip),
        Value::Long(count),
    ] = arguments
    else {
        unreachable!("the parser gives all but the first as constants");
    };
    Ok(sliced(value, path, skip, count, cx.arena))
}

fn sliced<'a>(
    value: Value<'a>,
    path: &[Value<'_>],
    skip: i64,
    count: i64,
    arena: &'a Arena,
) -> Value<'a> {
    match (value, path) {
        (Value::Array(items), []) => {
            let len = items.len() as i64;
            let start = if skip < 0 {
                len.saturating_add(skip).max(0)
            } else {
                skip.min(len)
            };
            let end = start.saturating_add(count).min(len);
            Value::Array(&items[start as usize..end as usize])
        }
        // The path leads into the objects of an array, but not into the arrays of an array.
        (Value::Array(items), _) => {
            let inside = |&item: &Value<'a>| match item {
                Value::Object(_) => sliced(item, path, skip, count, arena),
                _ => item,
            };
            Value::array(arena, items.iter().map(inside))
        }
        (Value::Object(fields), [Value::String(name), rest @ ..]) => {
            let inner = sliced(value.get(name), rest, skip, count, arena);
            with_field(fields, name, inner, arena)
        }
        _ => value,
    }
}

fn item_at<'a>(cx: &Context<'a>, arguments: &[Value<'a>]) -> Result<Value<'a>> {
    let &[value, Value::Array(path), index] = arguments else {
        unreachable!("the parser gives the path as a constant");
    };
    let index = index.as_exact_i64().map(|index| index as usize);
    narrowed(value, path, index, cx.arena)
}

fn narrowed<'a>(
    value: Value<'a>,
    path: &[Value<'_>],
    index: Option<usize>,
    arena: &'a Arena,
) -> Result<Value<'a>> {
    match (value, path) {
        (Value::Array(items), _) => {
            let Some(index) = index else {
                bail!(
                    NO_POSITION,
                    "the positional $ needs a condition on an array"
                );
            };
            let Some(item) = items.get(index..=index) else {
                bail!(
                    POSITION_PAST_END,
                    "the filter matched at a place that the projected array lacks"
                );
            };
            Ok(Value::Array(item))
        }
        (Value::Object(fields), [Value::String(name), rest @ ..]) => {
            let inner = narrowed(value.get(name), rest, index, arena)?;
            Ok(with_field(fields, name, inner, arena))
        }
        _ => Ok(value),
    }
}

/// The object with another value in a field, if it has that field.
fn with_field<'a>(
    fields: &[Field<'a>],
    name: &str,
    value: Value<'a>,
    arena: &'a Arena,
) -> Value<'a> {
    let replaced = |&(own, old): &Field<'a>| (own, if own == name { value } else { old });
    Value::object(arena, fields.iter().map(replaced))
}

/// The conditions of a filter that can say at which item of an array a document matches.
///
/// Those are the tests on paths that must all hold. A negation names no item, and neither does an `$or`, unless it could
/// be written as an `$in`.
pub struct PositionFinder {
    /// The first that matches at an item decides.
    conditions: Vec<Condition>,
}

/// Some value at the path passes one of the tests.
struct Condition {
    path: Path,
    tests: Vec<Test>,
}

impl PositionFinder {
    pub fn new<E>(filter: &Query<E>) -> PositionFinder {
        let mut conditions = Vec::new();
        collect_conditions(filter, &mut conditions);
        conditions.sort_by(|a, b| {
            a.precedence()
                .cmp(&b.precedence())
                .then_with(|| a.path[..].cmp(&b.path[..]))
        });
        conditions.reverse();
        PositionFinder { conditions }
    }

    /// The paths that it reads.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.conditions.iter().map(|condition| &condition.path)
    }

    pub fn find(&self, document: Value<'_>, collation: &Collation) -> Result<Option<usize>> {
        for Condition { path, tests } in &self.conditions {
            let mut first = None;
            for test in tests {
                let position = position_of(document, path, test, collation)?;
                first = first.into_iter().chain(position).min();
            }
            if first.is_some() {
                return Ok(first);
            }
        }
        Ok(None)
    }
}

fn collect_conditions<E>(query: &Query<E>, conditions: &mut Vec<Condition>) {
    match query {
        Query::Field(path, test) => conditions.push(Condition {
            path: path.clone(),
            tests: vec![test.clone()],
        }),
        Query::And(queries) => {
            for query in queries {
                collect_conditions(query, conditions);
            }
        }
        Query::Or(branches) if branches.len() == 1 => collect_conditions(&branches[0], conditions),
        Query::Or(branches) => conditions.extend(as_list(branches)),
        Query::Not(_) | Query::Expr(_) => {}
    }
}

/// The branches of an `$or` as one condition, if each seeks a value or a pattern at the same path.
fn as_list<E>(branches: &[Query<E>]) -> Option<Condition> {
    let Query::Field(path, _) = branches.first()? else {
        return None;
    };
    let equality = |branch: &Query<E>| match branch {
        Query::Field(
            own,
            test @ (Test::Compare(Comparison::Equal, _) | Test::In(_) | Test::Regex(_)),
        ) if own == path => Some(test.clone()),
        _ => None,
    };
    let tests = branches.iter().map(equality).collect::<Option<_>>()?;
    Some(Condition {
        path: path.clone(),
        tests,
    })
}

impl Condition {
    /// Its one test, or the one that is left of a list that seeks only one value or pattern.
    fn sole_test(&self) -> Option<&Test> {
        let mut values = Vec::new();
        let mut others = Vec::new();
        for test in &self.tests {
            match test {
                Test::In(set) => values.extend(set.values().iter().map(|&value| (value, test))),
                Test::Compare(Comparison::Equal, value) => values.push((value.get(), test)),
                _ => others.push(test),
            }
        }
        values.dedup_by_key(|(value, _)| *value);
        match (&values[..], &others[..]) {
            (&[(_, test)], []) | ([], &[test]) => Some(test),
            _ => None,
        }
    }

    /// MongoDB's manual leaves open which condition counts if they match at different items. The server is seen to take
    /// the highest of these, then the last path by name, then the last that was written.
    fn precedence(&self) -> u8 {
        const LIST: u8 = 11;
        let Some(test) = self.sole_test() else {
            return LIST;
        };
        match test {
            Test::ItemFields(_) | Test::Schema(..) => 0,
            Test::ItemValue(_) => 1,
            Test::Size(_) => 2,
            Test::Compare(Comparison::Equal | Comparison::NotEqual, _) | Test::In(_) => 3,
            Test::Compare(Comparison::LessOrEqual, _) => 4,
            Test::Compare(Comparison::Less, _) => 5,
            Test::Compare(Comparison::Greater, _) => 6,
            Test::Compare(Comparison::GreaterOrEqual, _) => 7,
            Test::Regex(_) => 8,
            Test::Mod { .. } => 9,
            Test::Exists => 10,

            Test::Bits(bits) => match (bits.needs_all, bits.wants_set) {
                (true, true) => 12,
                (true, false) => 13,
                (false, true) => 14,
                (false, false) => 15,
            },
            Test::Type(_) => 16,
            Test::Region(_) => 17,
        }
    }
}

/// The first item that passes, of the first array along the path that the path does not index by a number.
fn position_of(
    value: Value<'_>,
    path: &[Name],
    test: &Test,
    collation: &Collation,
) -> Result<Option<usize>> {
    let items = match (value, path) {
        (Value::Array(items), _) => items,
        (_, [name, rest @ ..]) => return position_of(value.get(name), rest, test, collation),
        (_, []) => return Ok(None),
    };
    for (index, item) in items.iter().enumerate() {
        let passes = match (path, test) {
            ([], Test::ItemFields(_) | Test::ItemValue(_)) => {
                test.passes(Value::Array(std::slice::from_ref(item)), collation)?
            }
            ([], _) => test.looks_at_items() && test.passes(*item, collation)?,
            _ => matches!(item, Value::Object(_)) && matches_at(*item, path, test, collation)?,
        };
        if passes {
            return Ok(Some(index));
        }
        if let [name, rest @ ..] = path
            && Path::index(name) == Some(index)
        {
            if rest.is_empty() && test.passes(*item, collation)? {
                return Ok(None);
            }
            if !rest.is_empty() && matches_at(*item, rest, test, collation)? {
                return position_of(*item, rest, test, collation);
            }
        }
    }
    Ok(None)
}
