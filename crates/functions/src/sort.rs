//! Sort specifications, and the values by which they place a document.

use std::cmp::Ordering;
use std::fmt;

use aggrow_value::{
    Arena, Code, Collation, Name, Path, PathSet, Result, Value, Variable, codes, compare, ensure,
};

codes! { AMBIGUOUS_INDEX = 16746 }

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    /// The document, or else something that travels beside it, which has no path and counts whole.
    pub variable: Variable,
    pub path: Path,
    pub descending: bool,
    pub arrays: ArrayKeys,
}

/// What a sort key makes of the arrays on its path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArrayKeys {
    /// Each offers its elements, as in `$sort`.
    Elements,
    /// The path is evaluated as in an expression, and only the array that this gives offers its elements. So `a.b` of
    /// `{a: [{b: 1}, {}]}` is 1, where `$sort` would find null too.
    Evaluated,
    /// An array at the path, which has one name, counts as it stands.
    Whole,
}

impl SortKey {
    pub fn field(path: Path, descending: bool) -> SortKey {
        SortKey {
            variable: Variable::ROOT,
            path,
            descending,
            arrays: ArrayKeys::Elements,
        }
    }

    pub fn metadata(variable: Variable, descending: bool) -> SortKey {
        SortKey {
            variable,
            path: Path::default(),
            descending,
            arrays: ArrayKeys::Elements,
        }
    }

    pub fn is_field(&self) -> bool {
        self.variable == Variable::ROOT
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortBy(pub Vec<SortKey>);

/// How far one key has been followed: the value reached, and the number of names used.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    value: Value<'a>,
    depth: usize,
    /// An array in an array is a key as it stands.
    is_final: bool,
}

impl SortBy {
    /// The same keys as `$topN` and its relatives read them.
    pub fn evaluated(mut self) -> SortBy {
        for key in &mut self.0 {
            key.arrays = ArrayKeys::Evaluated;
        }
        self
    }

    /// Adds what the sort reads of a document.
    pub fn collect_paths(&self, paths: &mut PathSet) {
        self.0
            .iter()
            .filter(|key| key.is_field())
            .for_each(|key| paths.insert(key.path.before_index()));
    }

    /// Whether some document could make [`SortBy::values`] fail.
    pub fn can_fail(&self) -> bool {
        self.0.len() > 1
            || self
                .0
                .iter()
                .any(|key| key.path.before_index().len() < key.path.len())
    }

    /// One value for each key, all of which are fields. Missing counts as null, and an empty array as undefined.
    ///
    /// An array offers each of its elements, and the choice that sorts first wins. Keys that pass through the same
    /// array move through it together; two different arrays are an error.
    pub fn values<'a>(
        &self,
        document: Value<'a>,
        collation: &Collation,
        arena: &'a Arena,
    ) -> Result<&'a [Value<'a>]> {
        let cursors = arena.alloc_slice_fill_iter(self.0.iter().map(|key| match key.arrays {
            ArrayKeys::Whole => Cursor {
                value: document.get(&key.path[0]),
                depth: 1,
                is_final: true,
            },
            ArrayKeys::Evaluated => Cursor {
                value: evaluate(document, &key.path, arena),
                depth: key.path.len(),
                is_final: false,
            },
            ArrayKeys::Elements => Cursor {
                value: document,
                depth: 0,
                is_final: false,
            },
        }));
        self.best(cursors, collation, arena)
    }

    fn best<'a>(
        &self,
        cursors: &mut [Cursor<'a>],
        collation: &Collation,
        arena: &'a Arena,
    ) -> Result<&'a [Value<'a>]> {
        let mut array: Option<(&[_], &[Value<'a>])> = None;
        for (cursor, key) in cursors.iter_mut().zip(&self.0) {
            if let Some(items) = cursor.advance(&key.path)? {
                let place = &key.path[..cursor.depth];
                let (first, _) = *array.get_or_insert((place, items));
                let first_name = || first.join(".");
                let name = || place.join(".");
                ensure!(
                    first == place,
                    Code::BAD_VALUE,
                    "cannot sort by two arrays: {} and {}",
                    first_name(),
                    name()
                );
            }
        }
        let Some((_, items)) = array else {
            return Ok(
                arena.alloc_slice_fill_iter(cursors.iter().map(|cursor| cursor.value.or_null()))
            );
        };
        let mut best: &[Value<'a>] = &[];
        for &item in if items.is_empty() {
            &[Value::Undefined]
        } else {
            items
        } {
            let inside = arena.alloc_slice_copy(cursors);
            for (cursor, key) in inside
                .iter_mut()
                .zip(&self.0)
                .filter(|(cursor, _)| !cursor.is_final)
            {
                let goes_on = cursor.depth < key.path.len();
                cursor.value = if goes_on && item.as_object().is_none() {
                    Value::Null
                } else {
                    item
                };
                cursor.is_final = !goes_on;
            }
            let candidate = self.best(inside, collation, arena)?;
            if best.is_empty() || self.compare(candidate, best, collation).is_lt() {
                best = candidate;
            }
        }
        Ok(best)
    }

    /// The order of two results of [`SortBy::values`].
    pub fn compare(
        &self,
        left: &[Value<'_>],
        right: &[Value<'_>],
        collation: &Collation,
    ) -> Ordering {
        let mut orders = self
            .0
            .iter()
            .zip(left.iter().zip(right))
            .map(|(key, (&left, &right))| {
                if key.descending {
                    compare(right, left, collation)
                } else {
                    compare(left, right, collation)
                }
            });
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

/// What a path gives in an expression: over an array, the array of what it gives in each of the objects there.
fn evaluate<'a>(value: Value<'a>, path: &[Name], arena: &'a Arena) -> Value<'a> {
    match (value, path) {
        (_, []) => value,
        (Value::Array(items), _) => {
            let found = items
                .iter()
                .filter(|item| item.as_object().is_some())
                .map(|&item| evaluate(item, path, arena));
            Value::array(arena, found.filter(|value| !value.is_missing()))
        }
        (_, [name, rest @ ..]) => evaluate(value.get(name), rest, arena),
    }
}

impl<'a> Cursor<'a> {
    /// Follows the path to its end, or to an array whose elements must be tried, which it returns.
    fn advance(&mut self, path: &Path) -> Result<Option<&'a [Value<'a>]>> {
        while !self.is_final {
            match (self.value, path.get(self.depth)) {
                (Value::Array(items), Some(name)) if let Some(index) = Path::index(name) => {
                    let is_clear = items.iter().all(|item| item.get(name).is_missing());
                    ensure!(
                        is_clear,
                        AMBIGUOUS_INDEX,
                        "in the sort key {path}, {name} is both an index and a field"
                    );
                    self.value = items.get(index).copied().unwrap_or(Value::Missing);
                    self.depth += 1;
                    // An empty array has no element to offer, here as anywhere.
                    self.is_final =
                        self.depth == path.len() && !matches!(self.value, Value::Array([]));
                }
                (Value::Array(items), _) => return Ok(Some(items)),
                (value, Some(name)) => {
                    self.value = value.get(name);
                    self.depth += 1;
                }
                (_, None) => self.is_final = true,
            }
        }
        Ok(None)
    }
}

impl fmt::Display for SortBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |key: &SortKey| {
            if key.is_field() {
                key.path.to_string()
            } else {
                key.variable.to_string()
            }
        };
        let keys = self.0.iter().map(|key| {
            format!(
                "{} {}",
                name(key),
                if key.descending { "desc" } else { "asc" }
            )
        });
        write!(f, "[{}]", keys.collect::<Vec<_>>().join(", "))
    }
}
