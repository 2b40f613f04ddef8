//! One test of a `$match` on one path, such as `{"items.price": {$gt: 5}}`.
//!
//! It follows the path through the columns, so that the test runs on typed values. Where arrays make that irregular,
//! it hands those rows to the query's definition.

use std::fmt::{self, Display, Formatter};

use aggrow_column::masks::{self, filled};
use aggrow_column::{Column, Dictionary, Kind, Rows};
use aggrow_functions::query::{Test, matches_at};
use aggrow_plan::Variable;
use aggrow_value::{Name, Path, Result, Value};
use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use super::kernels::{compare, truth};
use super::node::BY_ROW;
use super::scope::Scope;

#[derive(Debug)]
pub struct FieldTest {
    path: Path,
    test: Test,
    /// Whether only an item of an array can pass, never the array itself.
    fails_on_arrays: bool,
}

impl FieldTest {
    pub fn new(path: &Path, test: &Test) -> FieldTest {
        let is_plain =
            |value: &Value<'_>| !matches!(value, Value::Array(_) | Value::MinKey | Value::MaxKey);
        let fails_on_arrays = match test {
            Test::Compare(_, operand) => is_plain(&operand.get()),
            Test::In(set) => set.values().iter().all(is_plain),
            _ => matches!(test, Test::Regex(_) | Test::Mod { .. } | Test::Bits(_)),
        };
        FieldTest {
            path: path.clone(),
            test: test.clone(),
            fails_on_arrays,
        }
    }

    pub fn mask(&self, scope: &Scope<'_>) -> Result<BooleanBuffer> {
        let (column, rest) = scope.nearest(Variable::ROOT, &self.path);
        self.at_path(&column, rest, scope)
    }

    /// [`matches_at`] for each row.
    fn at_path(&self, column: &Column, path: &[Name], scope: &Scope<'_>) -> Result<BooleanBuffer> {
        let is_exists = matches!(self.test, Test::Exists);
        let matches = |value: Value<'_>| matches_at(value, path, &self.test, scope.collation);
        match (column, path) {
            (Column::Mixed(_), []) if is_exists => {
                Ok(column.mask_kinds(|kind| kind != Kind::Missing))
            }
            (Column::Mixed(_), _) => column.mask_parts(|part| self.at_path(part, path, scope)),
            (Column::Constant(constant, len), _) => Ok(filled(*len, matches(constant.get())?)),
            (Column::Array(_), []) if is_exists => Ok(filled(column.len(), true)),
            (Column::Array(arrays), []) if self.fails_on_arrays => {
                arrays.any_item(|items| self.passes(items, scope))
            }
            (Column::Array(arrays), [name, ..]) if Path::index(name).is_none() => {
                let in_objects = |part: &Column| match part.kind() {
                    Some(Kind::Object | Kind::Document) => self.at_path(part, path, scope),
                    _ => Ok(filled(part.len(), false)),
                };
                arrays.any_item(|items| items.mask_parts(in_objects))
            }
            (Column::Array(_), _) => row_by_row(column, scope, matches),
            (_, []) => self.passes(column, scope),
            (_, [name, rest @ ..]) => {
                self.at_path(&column.descend(std::slice::from_ref(name)), rest, scope)
            }
        }
    }

    /// [`Test::passes`] for each row.
    fn passes(&self, column: &Column, scope: &Scope<'_>) -> Result<BooleanBuffer> {
        let len = column.len();
        let passes = |value: Value<'_>| self.test.passes(value, scope.collation);
        match (column, &self.test) {
            (Column::Mixed(_), _) => column.mask_parts(|part| self.passes(part, scope)),
            (Column::Constant(constant, _), _) => Ok(filled(len, passes(constant.get())?)),
            (_, Test::Exists) => Ok(filled(len, true)),
            (Column::Dictionary(dictionary), _) if dictionary.values.views().len() < len => {
                self.passes_by_entry(dictionary, scope)
            }
            (_, Test::Compare(comparison, operand))
                if let Some(mask) = compare(
                    *comparison,
                    column,
                    &Column::Constant(operand.clone(), len),
                    scope.collation,
                ) =>
            {
                Ok(mask)
            }
            (Column::Int(ints), Test::In(set)) => Ok(masks::of(ints.values(), |int| {
                set.contains_integer(int.into())
            })),
            (Column::Long(longs), Test::In(set)) => {
                Ok(masks::of(longs.values(), |long| set.contains_integer(long)))
            }
            (Column::String(strings), Test::In(set)) => {
                Ok(BooleanBuffer::collect_bool(len, |row| {
                    set.contains_text(strings.value(row))
                }))
            }
            _ => row_by_row(column, scope, passes),
        }
    }

    /// Tests each entry of a dictionary once.
    fn passes_by_entry(&self, dictionary: &Dictionary, scope: &Scope<'_>) -> Result<BooleanBuffer> {
        let Dictionary { codes, values } = dictionary;
        let passing = self.passes(&Column::String((**values).clone()), scope)?;
        let mut found = passing.set_indices().map(|code| code as u32);
        Ok(match (found.next(), found.next()) {
            (None, _) => filled(codes.len(), false),
            (Some(only), None) => masks::of(codes, move |code| code == only),
            _ => {
                let passing: Vec<bool> = passing.iter().collect();
                masks::of(&codes.pick::<_, Vec<bool>>(&passing), |passes| passes)
            }
        })
    }
}

/// Tests a large value once for all the rows that share it.
fn row_by_row(
    column: &Column,
    scope: &Scope<'_>,
    test: impl Fn(Value<'_>) -> Result<bool>,
) -> Result<BooleanBuffer> {
    let Some(repeats) = column.repeats() else {
        return each_row(column, scope, test);
    };
    let of_rows = |rows: &Rows| each_row(&column.take(rows), scope, test).map(Column::bools);
    Ok(truth(&repeats.compute_once(of_rows)?))
}

fn each_row(
    column: &Column,
    scope: &Scope<'_>,
    test: impl Fn(Value<'_>) -> Result<bool>,
) -> Result<BooleanBuffer> {
    if let Some(metrics) = scope.metrics {
        metrics.count_fallback(column.len());
    }
    let mut mask = BooleanBufferBuilder::new(column.len());
    column.try_for_each(|value, _| -> Result<()> {
        mask.append(test(value)?);
        Ok(())
    })?;
    Ok(mask.finish())
}

impl Display for FieldTest {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{} ", self.path)?;
        }
        match &self.test {
            Test::In(set) => write!(f, "$in set({set:?})"),
            test @ (Test::Compare(..) | Test::Exists) => test.fmt(f),
            test => write!(f, "{test} {BY_ROW}"),
        }
    }
}
