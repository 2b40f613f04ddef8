//! One test of a `$match` on one path, such as `{"items.price": {$gt: 5}}`.
//!
//! It follows the path through the columns, so that the test runs on typed values. Where arrays make that irregular,
//! it hands those rows to the query's definition.

use std::fmt::{self, Display, Formatter};

use aggrow_column::masks::{self, filled};
use aggrow_column::{Column, Dictionary, Kind, Rows};
use aggrow_functions::query::{PlainQuery, Query, Test, matches_at};
use aggrow_plan::Variable;
use aggrow_value::{Name, Path, PathSet, Result, Value};
use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use super::kernels::{compare, matching, members, truth, uniform_type};
use super::node::BY_ROW;
use super::points::in_region;
use super::scope::Scope;

#[derive(Debug)]
pub struct FieldTest {
    path: Path,
    test: Test,
    /// Whether only an item of an array can pass, never the array itself.
    fails_on_arrays: bool,
    /// The query of an `$elemMatch`.
    of_items: Option<Box<ItemQuery>>,
}

#[derive(Debug)]
enum ItemQuery {
    /// `$or` if a true operand is decisive, `$and` if a false one is.
    Connective(Vec<ItemQuery>, bool),
    Not(Box<ItemQuery>),
    Field(FieldTest),
}

impl ItemQuery {
    fn new(query: &PlainQuery) -> ItemQuery {
        let all = |queries: &[PlainQuery]| queries.iter().map(ItemQuery::new).collect();
        match query {
            Query::And(queries) => ItemQuery::Connective(all(queries), false),
            Query::Or(queries) => ItemQuery::Connective(all(queries), true),
            Query::Not(query) => ItemQuery::Not(ItemQuery::new(query).into()),
            Query::Field(path, test) => ItemQuery::Field(FieldTest::new(path, test)),
            Query::Expr(never) => match *never {},
        }
    }

    fn paths(&self) -> PathSet {
        let mut paths = PathSet::NONE;
        match self {
            ItemQuery::Connective(operands, _) => operands
                .iter()
                .for_each(|operand| paths.extend(&operand.paths())),
            ItemQuery::Not(query) => paths = query.paths(),
            ItemQuery::Field(test) => paths.insert(test.path.before_index()),
        }
        paths
    }

    /// Which of `len` items match, given which pass each test.
    fn mask(
        &self,
        len: usize,
        passing: &dyn Fn(&FieldTest) -> Result<BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        match self {
            ItemQuery::Connective(operands, decisive) => {
                operands
                    .iter()
                    .try_fold(filled(len, !decisive), |mask, operand| {
                        let own = operand.mask(len, passing)?;
                        Ok(if *decisive {
                            &mask | &own
                        } else {
                            &mask & &own
                        })
                    })
            }
            ItemQuery::Not(query) => Ok(!&query.mask(len, passing)?),
            ItemQuery::Field(test) => passing(test),
        }
    }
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
            of_items: match test {
                Test::ItemFields(query) | Test::ItemValue(query) => {
                    Some(ItemQuery::new(query).into())
                }
                _ => None,
            },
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
            (Column::Array(_) | Column::Object(_) | Column::Document(_), [])
                if let Test::Region(region) = &self.test =>
            {
                in_region(column, region, |others| row_by_row(others, scope, matches))
            }
            (Column::Array(_), []) if is_exists => Ok(filled(column.len(), true)),
            (Column::Array(arrays), []) if self.fails_on_arrays => {
                arrays.any_item(|items| self.passes(items, scope))
            }
            (Column::Array(_), []) if !self.test.looks_at_items() => self.passes(column, scope),
            (Column::Array(arrays), []) if let Test::Compare(..) | Test::Type(_) = self.test => {
                let has_item = arrays.any_item(|items| self.passes(items, scope))?;
                Ok(&has_item | &self.passes(column, scope)?)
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
            (_, Test::Compare(_, operand))
                if let Some(own) = uniform_type(column)
                    && own.rank() != operand.get().type_of().rank()
                    && !matches!(operand.get(), Value::MinKey | Value::MaxKey) =>
            {
                Ok(filled(len, false))
            }
            (Column::Array(arrays), Test::Compare(comparison, operand))
                if let Value::Array([]) = operand.get() =>
            {
                let lengths = Vec::from_iter(arrays.lengths());
                Ok(masks::of(&lengths, |length| {
                    comparison.accepts(length.cmp(&0))
                }))
            }
            (Column::Array(arrays), &Test::Size(size)) => {
                let lengths = Vec::from_iter(arrays.lengths());
                Ok(masks::of(&lengths, |length| length as usize == size))
            }
            (Column::Array(arrays), _)
                if let Some(query) = &self.of_items
                    && let Ok(mask) =
                        arrays.any_item(|items| self.items_matching(query, items, scope)) =>
            {
                Ok(mask)
            }
            (_, Test::In(set)) if let Some(mask) = members(column, set) => Ok(mask),
            (_, Test::Regex(regex)) if let Some(mask) = matching(column, regex) => Ok(mask),
            (_, Test::Type(types)) if let Some(own) = uniform_type(column) => {
                Ok(filled(len, types.contains(&own)))
            }
            (Column::Int(ints), &Test::Mod { divisor, remainder }) => {
                Ok(masks::of(ints.values(), |int| {
                    i64::from(int).wrapping_rem(divisor) == remainder
                }))
            }
            (Column::Long(longs), &Test::Mod { divisor, remainder }) => {
                Ok(masks::of(longs.values(), |long| {
                    long.wrapping_rem(divisor) == remainder
                }))
            }
            _ => row_by_row(column, scope, passes),
        }
    }

    /// Which items match the query of an `$elemMatch`. It tests all, so an error may be one that the definition spares.
    fn items_matching(
        &self,
        query: &ItemQuery,
        items: &Column,
        scope: &Scope<'_>,
    ) -> Result<BooleanBuffer> {
        if let Test::ItemValue(_) = self.test {
            return query.mask(items.len(), &|test| test.passes(items, scope));
        }
        items.mask_parts(|part| match part.kind() {
            Some(Kind::Object | Kind::Document) => {
                let opened = part.project(&query.paths());
                query.mask(part.len(), &|test| test.at_path(&opened, &test.path, scope))
            }
            Some(Kind::Array) => row_by_row(part, scope, |item| {
                self.test.passes(Value::Array(&[item]), scope.collation)
            }),
            _ => Ok(filled(part.len(), false)),
        })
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
            test @ (Test::Bits(_) | Test::Schema(..)) => write!(f, "{test} {BY_ROW}"),
            test => test.fmt(f),
        }
    }
}
