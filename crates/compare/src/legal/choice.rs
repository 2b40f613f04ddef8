//! Sequences whose order is partly open, and the tokens that stand for them inside documents.

use aggrow_value::{Arena, Name, PathSet, Value};

use crate::Reason;

/// The binary subtype of a token.
const TOKEN: u8 = 0xA6;
const TOKEN_FIELD: &str = "\u{1}aggrow choice";

/// Any `take` of the rows, in any order. aggrow's own come first.
#[derive(Clone)]
pub struct Run<'a> {
    pub rows: Vec<Value<'a>>,
    pub take: usize,
    pub reason: Reason,
}

impl<'a> Run<'a> {
    pub fn new(rows: Vec<Value<'a>>, reason: Reason) -> Run<'a> {
        Run {
            take: rows.len(),
            rows,
            reason,
        }
    }

    pub fn is_cut(&self) -> bool {
        self.take < self.rows.len()
    }

    pub fn own(&self) -> &[Value<'a>] {
        &self.rows[..self.take]
    }
}

/// Leaves `count` rows of the runs, after the first `skip`.
pub fn slice(runs: &mut Vec<Run<'_>>, mut skip: usize, mut count: usize) {
    for run in runs.iter_mut() {
        let skipped = skip.min(run.take);
        run.rows.rotate_left(skipped);
        run.take = (run.take - skipped).min(count);
        skip -= skipped;
        count -= run.take;
    }
    runs.retain(|run| run.take > 0);
}

/// A value that MongoDB may give in several ways.
pub struct Choice<'a> {
    pub runs: Vec<Run<'a>>,
    /// Otherwise it is the one row that is taken.
    pub is_array: bool,
    /// Choices with the same link are made from the same document, and so take the row at the same index.
    pub link: Option<usize>,
}

#[derive(Default)]
pub struct Choices<'a>(pub Vec<Choice<'a>>);

/// The index of the choice that the value stands for.
pub fn token(value: Value<'_>) -> Option<usize> {
    match value {
        Value::Binary(TOKEN, bytes) => Some(usize::from_le_bytes(
            bytes
                .strip_prefix(TOKEN_FIELD.as_bytes())?
                .try_into()
                .ok()?,
        )),
        Value::Object(&[(TOKEN_FIELD, inner)]) => token(inner),
        // An array of tokens for single values has them as objects.
        Value::Array([first @ Value::Binary(..), ..]) => token(*first),
        _ => None,
    }
}

/// Types, field order and the sign of zero count.
pub fn is_identical(left: Value<'_>, right: Value<'_>) -> bool {
    match (left, right) {
        (Value::Double(a), Value::Double(b)) => {
            a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
        }
        (Value::Decimal(a), Value::Decimal(b)) => {
            a.to_bytes() == b.to_bytes() || (a.is_nan() && b.is_nan())
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| is_identical(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter()
                    .zip(b)
                    .all(|(&(a_name, a), &(b_name, b))| a_name == b_name && is_identical(a, b))
        }
        _ => left == right,
    }
}

/// Adds the paths at which a value has tokens.
pub fn collect_open(value: Value<'_>, path: &mut Vec<Name>, open: &mut PathSet) {
    match value {
        _ if token(value).is_some() => open.insert(path),
        Value::Array(items) => items
            .iter()
            .for_each(|&item| collect_open(item, path, open)),
        Value::Object(fields) => {
            for &(name, inner) in fields
                .iter()
                .filter(|(_, inner)| matches!(inner, Value::Object(_) | Value::Array(_)))
            {
                path.push(name.into());
                collect_open(inner, path, open);
                path.pop();
            }
        }
        _ => {}
    }
}

/// Changes what is at a path of objects, if anything is.
pub fn map_at<'a>(
    value: Value<'a>,
    path: &[Name],
    arena: &'a Arena,
    change: &mut dyn FnMut(Value<'a>) -> Value<'a>,
) -> Value<'a> {
    match (value, path) {
        (_, []) => change(value),
        (Value::Object(fields), [first, rest @ ..]) => {
            let mut field = |&(name, inner)| {
                (
                    name,
                    if name == &**first {
                        map_at(inner, rest, arena, change)
                    } else {
                        inner
                    },
                )
            };
            Value::object(arena, fields.iter().map(&mut field).collect::<Vec<_>>())
        }
        _ => value,
    }
}

impl<'a> Choice<'a> {
    pub fn own(&self, arena: &'a Arena) -> Value<'a> {
        let mut rows = self.runs.iter().flat_map(Run::own).copied();
        if self.is_array {
            Value::array(arena, rows)
        } else {
            rows.next().unwrap_or(Value::Null)
        }
    }
}

impl<'a> Choices<'a> {
    /// The value that stands for a choice: aggrow's own if there is no other, and else a token. That is an object, or
    /// an array of the right length, so that it can replace a document and has a `$size`.
    pub fn add(&mut self, choice: Choice<'a>, arena: &'a Arena) -> Value<'a> {
        if choice
            .runs
            .iter()
            .all(|run| run.rows.iter().all(|&row| is_identical(row, run.rows[0])))
        {
            return choice.own(arena);
        }
        let token = Value::Binary(
            TOKEN,
            arena.alloc_slice_copy(&[TOKEN_FIELD.as_bytes(), &self.0.len().to_le_bytes()].concat()),
        );
        let value = match choice.is_array {
            true => Value::array(
                arena,
                std::iter::repeat_n(token, choice.runs.iter().map(|run| run.take).sum()),
            ),
            false => Value::object(arena, [(TOKEN_FIELD, token)]),
        };
        self.0.push(choice);
        value
    }

    /// An array in any order.
    pub fn add_set(&mut self, value: Value<'a>, arena: &'a Arena) -> Value<'a> {
        let Some(items) = value.as_array().filter(|_| token(value).is_none()) else {
            return value;
        };
        self.add(
            Choice {
                runs: vec![Run::new(items.to_vec(), Reason::Order)],
                is_array: true,
                link: None,
            },
            arena,
        )
    }

    pub fn get(&self, value: Value<'_>) -> Option<&Choice<'a>> {
        self.0.get(token(value)?)
    }

    /// Puts aggrow's own choice in the place of each token on those paths.
    pub fn settle(&self, value: Value<'a>, paths: &PathSet, arena: &'a Arena) -> Value<'a> {
        match (self.get(value), value) {
            (Some(choice), _) => self.settle(choice.own(arena), paths, arena),
            (_, Value::Array(items)) => Value::array(
                arena,
                Vec::from_iter(items.iter().map(|&item| self.settle(item, paths, arena))),
            ),
            (_, Value::Object(fields)) => {
                let field = |&(name, inner)| {
                    (
                        name,
                        paths
                            .get(name)
                            .map_or(inner, |paths| self.settle(inner, paths, arena)),
                    )
                };
                Value::object(arena, fields.iter().map(field).collect::<Vec<_>>())
            }
            _ => value,
        }
    }
}
