//! The query language of `$match`, of `find`'s filter and of `$elemMatch`. It becomes a tree of tests on paths and not an
//! expression, since a test looks into arrays and compares only within a type.

use aggrow_functions::expressions::IN_BY_BYTES;
use aggrow_functions::query::{Bits, PlainQuery, Query, Test, ValueSet};
use aggrow_functions::{Comparison, Regex};
use aggrow_value::bson::stored_bytes;
use aggrow_value::{
    Code, Collation, Constant, Error, Field, Path, Result, Type, Value, bail, codes, ensure, error,
    field,
};

use super::geo::Nearness;
use super::{Catalog, Category, Parser, Settings};
use crate::{Call, Collection, Expr, Predicate, Variable};

codes! { OPTIONS_TWICE = 51074, REGEX_FLAGS_TWICE = 51075 }

const BAD: Code = Code::BAD_VALUE;

/// The operators that stand in the place of a field.
const TOP_LEVEL: &[&str] = &[
    "$and",
    "$or",
    "$nor",
    "$expr",
    "$comment",
    "$alwaysTrue",
    "$alwaysFalse",
    "$jsonSchema",
    "$sampleRate",
    "$text",
    "$where",
];

/// The operators that apply to a field.
const ON_FIELD: &[&str] = &[
    "$eq",
    "$ne",
    "$lt",
    "$lte",
    "$gt",
    "$gte",
    "$in",
    "$nin",
    "$exists",
    "$type",
    "$size",
    "$mod",
    "$regex",
    "$all",
    "$elemMatch",
    "$not",
    "$bitsAllSet",
    "$bitsAllClear",
    "$bitsAnySet",
    "$bitsAnyClear",
    "$geoWithin",
    "$geoIntersects",
    "$near",
    "$nearSphere",
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    TOP_LEVEL.iter().chain(ON_FIELD).copied()
}

/// Parses an operator of a query that is an expression, or refuses it.
type ExprParser<E> = fn(&mut Parser<'_>, Operand<'_>) -> Result<E>;

enum Operand<'v> {
    Expression(Value<'v>),
    /// The name and the code of a `$where`.
    Where(Field<'v>),
}

/// The operators of an object such as `{$gt: 1}`; `None` for a value to compare with, which a DBRef is too.
fn operators<'v>(value: Value<'v>) -> Option<&'v [Field<'v>]> {
    let is_operator = |name: &str| name.starts_with('$') && !matches!(name, "$ref" | "$id" | "$db");
    value
        .as_object()
        .filter(|fields| fields.first().is_some_and(|(name, _)| is_operator(name)))
}

fn unknown(name: &str, place: &str) -> Error {
    if names().any(|known| known == name) {
        return error!(BAD, "{name} cannot stand {place}");
    }
    Category::Query.unknown(name, BAD)
}

impl Parser<'_> {
    pub(super) fn predicate(&mut self, fields: &[Field<'_>]) -> Result<Predicate> {
        self.query(fields, |parser, operand| {
            let mut expr = match operand {
                Operand::Expression(value) => parser.expression(value)?,
                Operand::Where((name, code)) => parser.where_clause(name, code)?,
            };
            if !parser.collation.is_simple() {
                ignore_collation_in_lists(&mut expr);
            }
            Ok(expr)
        })
    }

    /// A query on its own, outside any pipeline. Its `$expr`, `$sampleRate` and `$where` are not read.
    pub(super) fn query_without_expressions(
        fields: &[Field<'_>],
        collation: &Collation,
    ) -> Result<Query<()>> {
        struct NoCollections;
        impl Catalog for NoCollections {
            fn metadata(&self, _: &Collection) -> Result<Option<Constant>> {
                Ok(None)
            }
        }
        let settings = Settings {
            strict: false,
            evaluate: &|_, _| unreachable!("no expression is read"),
            catalog: &NoCollections,
            text_index: &[],
            similarity: None,
            javascript_refusal: None,
        };
        let mut parser = Parser::new("", settings, collation.clone());
        parser.near = Nearness::Collecting(Vec::new());
        parser.query(fields, |_, _| Ok(()))
    }

    fn query<E>(&mut self, fields: &[Field<'_>], expr: ExprParser<E>) -> Result<Query<E>> {
        let conditions = fields
            .iter()
            .map(|&(name, value)| self.at(name, |parser| parser.condition(name, value, expr)));
        Ok(Query::all(conditions.collect::<Result<Vec<_>>>()?))
    }

    fn condition<E>(
        &mut self,
        name: &str,
        value: Value<'_>,
        expr: ExprParser<E>,
    ) -> Result<Query<E>> {
        Ok(match name {
            "$and" => Query::all(self.subqueries(name, value, expr)?),
            "$or" => Query::Or(self.subqueries(name, value, expr)?),
            "$nor" => Query::Or(self.subqueries(name, value, expr)?).negated(),
            "$expr" => Query::Expr(expr(self, Operand::Expression(value))?),
            "$where" => Query::Expr(expr(self, Operand::Where((name, value)))?),
            "$jsonSchema" => Query::Field(Path::default(), self.json_schema(value)?),
            "$sampleRate" => {
                let rate = value.as_f64().filter(|rate| (0.0..=1.0).contains(rate));
                let rate = rate.ok_or_else(|| {
                    error!(BAD, "$sampleRate takes a number from 0 to 1, not {value}")
                })?;
                let operands = [
                    Value::Object(&[("$rand", Value::Object(&[]))]),
                    Value::Double(rate),
                ];
                Query::Expr(expr(
                    self,
                    Operand::Expression(Value::Object(&[("$lt", Value::Array(&operands))])),
                )?)
            }
            "$text" if self.allows_text => {
                self.place.available.add(Variable::TEXT_SCORE);
                Query::Expr(expr(
                    self,
                    Operand::Expression(Value::Object(&[("$meta", Value::String("textScore"))])),
                )?)
            }
            "$text" => bail!(BAD, "$text cannot stand here"),
            "$comment" => Query::And(Vec::new()),
            "$alwaysTrue" | "$alwaysFalse" => {
                ensure!(
                    value.as_exact_i64() == Some(1),
                    Code::FAILED_TO_PARSE,
                    "{name} takes 1, not {value}"
                );
                if name == "$alwaysTrue" {
                    Query::And(Vec::new())
                } else {
                    Query::Or(Vec::new())
                }
            }
            _ if name.starts_with('$') && !matches!(name, "$ref" | "$id" | "$db") => {
                return Err(unknown(
                    name,
                    "without a field, as in {field: {$operator: ...}}",
                ));
            }
            _ => match operators(value) {
                Some(operators) => self.field_operators(&Path::parse_in_query(name)?, operators)?,
                None => Query::Field(Path::parse_in_query(name)?, equal_or_regex(value)?),
            },
        })
    }

    fn subqueries<E>(
        &mut self,
        name: &str,
        queries: Value<'_>,
        expr: ExprParser<E>,
    ) -> Result<Vec<Query<E>>> {
        let Value::Array(queries @ [_, ..]) = queries else {
            bail!(BAD, "{name} takes an array of one or more queries")
        };
        let parsed = queries.iter().map(|query| match query {
            Value::Object(fields) => self.query(fields, expr),
            other => bail!(BAD, "{name} takes queries, which are objects, not {other}"),
        });
        parsed.collect()
    }

    fn field_operators<E>(&mut self, path: &Path, operators: &[Field<'_>]) -> Result<Query<E>> {
        if let Some(condition) = self.geo_operators(path, operators)? {
            return Ok(condition);
        }
        let conditions = operators.iter().map(|&(name, operand)| {
            self.at(name, |parser| {
                parser.field_operator(path, name, operand, operators)
            })
        });
        Ok(Query::all(conditions.collect::<Result<Vec<_>>>()?))
    }

    fn field_operator<E>(
        &mut self,
        path: &Path,
        name: &str,
        operand: Value<'_>,
        all: &[Field<'_>],
    ) -> Result<Query<E>> {
        let passes = |test| Query::Field(path.clone(), test);
        Ok(match (name, operand) {
            ("$ne" | "$lt" | "$lte" | "$gt" | "$gte", Value::Regex(_)) => {
                bail!(BAD, "{name} cannot take a regular expression; see $not")
            }
            ("$ne", _) => passes(comparing(Comparison::Equal, operand)?).negated(),
            _ if let Some(comparison) = Comparison::from_name(name) => {
                passes(comparing(comparison, operand)?)
            }
            ("$in", Value::Array(values)) => self.one_of(path, values)?,
            ("$nin", Value::Array(values)) => self.one_of(path, values)?.negated(),
            ("$all", Value::Array(values)) => self.all_of(path, values)?,
            ("$in" | "$nin" | "$all", _) => {
                bail!(BAD, "{name} takes an array, not {}", operand.type_name())
            }
            ("$exists", _) if operand.is_truthy() => passes(Test::Exists),
            ("$exists", _) => passes(Test::Exists).negated(),
            ("$type", _) => passes(Test::Type(types(operand)?)),
            ("$size", _) => match operand.as_exact_i32().map(usize::try_from) {
                Some(Ok(size)) => passes(Test::Size(size)),
                _ => bail!(
                    BAD,
                    "$size takes a whole number that is not negative, not {operand}"
                ),
            },
            ("$mod", _) => passes(remainder(operand)?),
            ("$bitsAllSet" | "$bitsAllClear" | "$bitsAnySet" | "$bitsAnyClear", _) => {
                passes(bits(name, operand)?)
            }
            ("$regex", _) => passes(regex(all)?),
            ("$options", _) if field(all, "$regex").is_missing() => {
                bail!(BAD, "$options needs a $regex beside it")
            }
            ("$options", _) => Query::And(Vec::new()),
            ("$elemMatch", _) => passes(self.item_test(operand)?),
            ("$not", Value::Regex(_)) => passes(equal_or_regex(operand)?).negated(),
            ("$not", Value::Object(operators @ [_, ..])) => {
                self.field_operators(path, operators)?.negated()
            }
            ("$not", _) => bail!(
                BAD,
                "$not takes operators or a regular expression, not {operand}; see $ne"
            ),
            _ => return Err(unknown(name, "under a field")),
        })
    }

    fn one_of<E>(&self, path: &Path, values: &[Value<'_>]) -> Result<Query<E>> {
        let mut plain = Vec::new();
        let mut tests = Vec::new();
        for &value in values {
            ensure!(
                operators(value).is_none(),
                BAD,
                "$in takes values, not operators such as {value}"
            );
            match equal_or_regex(value)? {
                regex @ Test::Regex(_) => tests.push(regex),
                _ => plain.push(value),
            }
        }
        let set = Query::Field(
            path.clone(),
            Test::In(ValueSet::new(plain, &self.collation)),
        );
        if tests.is_empty() {
            return Ok(set);
        }
        Ok(Query::Or(
            [set]
                .into_iter()
                .chain(
                    tests
                        .into_iter()
                        .map(|test| Query::Field(path.clone(), test)),
                )
                .collect(),
        ))
    }

    fn all_of<E>(&mut self, path: &Path, values: &[Value<'_>]) -> Result<Query<E>> {
        let Some(first) = values.first() else {
            return Ok(Query::Or(Vec::new()));
        };
        let matches_items = matches!(first, Value::Object([("$elemMatch", _), ..]));
        let tests = values.iter().map(|&value| match operators(value) {
            Some([("$elemMatch", operand), ..]) if matches_items => self.item_test(*operand),
            Some([(name, _), ..]) if ON_FIELD.contains(name) => {
                bail!(BAD, "$all takes values, or only $elemMatch")
            }
            _ if matches_items => bail!(BAD, "$all takes values, or only $elemMatch"),
            _ => equal_or_regex(value),
        });
        Ok(Query::all(
            tests
                .map(|test| Ok(Query::Field(path.clone(), test?)))
                .collect::<Result<Vec<_>>>()?,
        ))
    }

    fn item_test(&mut self, operand: Value<'_>) -> Result<Test> {
        let Value::Object(fields) = operand else {
            bail!(BAD, "$elemMatch takes an object, not {operand}")
        };
        if let Some([(first, _), ..]) = operators(operand)
            && !TOP_LEVEL.contains(first)
        {
            return Ok(Test::ItemValue(Box::new(
                self.field_operators(&Path::default(), fields)?,
            )));
        }
        let query: PlainQuery = self.query(fields, |_, _| {
            bail!(
                BAD,
                "$expr, $sampleRate, $text and $where cannot stand inside $elemMatch"
            )
        })?;
        Ok(Test::ItemFields(Box::new(query)))
    }
}

/// In `$expr`, MongoDB 8.3 looks for a field in a list of plain constants by their bytes, whatever the collation.
fn ignore_collation_in_lists(expr: &mut Expr) {
    let is_plain = |item: &Expr| {
        item.as_constant()
            .is_some_and(|item| !matches!(item.get(), Value::Null | Value::Regex(_)))
    };
    match expr {
        Expr::And(operands) => operands.iter_mut().for_each(ignore_collation_in_lists),
        Expr::Call(Call {
            function,
            arguments,
            ..
        }) if function.name == "$in"
            && matches!(&arguments[..], [Expr::Path(Variable::ROOT, _), Expr::Array(items)] if items.iter().all(is_plain)) =>
        {
            *function = &IN_BY_BYTES;
        }
        _ => {}
    }
}

fn comparing(comparison: Comparison, operand: Value<'_>) -> Result<Test> {
    ensure!(
        operand != Value::Undefined,
        BAD,
        "a query cannot compare with undefined; see $type"
    );
    Ok(Test::Compare(comparison, Constant::new(operand)))
}

fn equal_or_regex(value: Value<'_>) -> Result<Test> {
    match value {
        Value::Regex((pattern, flags)) => Regex::new(pattern, flags).map(Test::Regex),
        _ => comparing(Comparison::Equal, value),
    }
}

fn regex(operators: &[Field<'_>]) -> Result<Test> {
    let options = match field(operators, "$options") {
        Value::Missing => "",
        Value::String(options) => options,
        other => bail!(BAD, "$options takes a string, not {other}"),
    };
    let regex = match field(operators, "$regex") {
        Value::String(pattern) | Value::Regex(&(pattern, "")) => Regex::new(pattern, options),
        Value::Regex((pattern, flags)) if options.is_empty() => Regex::new(pattern, flags),
        Value::Regex(_) => {
            let first = operators
                .iter()
                .find(|(name, _)| matches!(*name, "$regex" | "$options"));
            let code = if matches!(first, Some(("$regex", _))) {
                REGEX_FLAGS_TWICE
            } else {
                OPTIONS_TWICE
            };
            bail!(code, "flags are given both in $regex and in $options")
        }
        other => bail!(
            BAD,
            "$regex takes a string or a regular expression, not {other}"
        ),
    };
    regex.map(Test::Regex)
}

fn remainder(operand: Value<'_>) -> Result<Test> {
    if let Value::Array([divisor, remainder]) = operand
        && let (Some(divisor), Some(remainder)) =
            (divisor.as_truncated_i64(), remainder.as_truncated_i64())
    {
        ensure!(divisor != 0, BAD, "$mod cannot divide by zero");
        return Ok(Test::Mod { divisor, remainder });
    }
    bail!(
        BAD,
        "$mod takes [divisor, remainder], two numbers that fit 64 bits, not {operand}"
    )
}

fn bits(name: &str, operand: Value<'_>) -> Result<Test> {
    let position = |value: &Value<'_>| {
        let position = value
            .as_exact_i32()
            .and_then(|position| position.try_into().ok());
        position.ok_or_else(|| {
            error!(
                BAD,
                "a bit's position is a 32-bit integer that is not negative, not {value}"
            )
        })
    };
    let positions = match operand {
        Value::Array(positions) => positions.iter().map(position).collect::<Result<_>>()?,
        Value::Binary(subtype, mask) => Bits::positions_in(&stored_bytes(subtype, mask)),
        _ if let Some(mask @ 0..) = operand.as_exact_i64() => {
            Bits::positions_in(&mask.to_le_bytes())
        }
        _ if operand.is_number() => {
            bail!(
                Code::FAILED_TO_PARSE,
                "a mask is a 64-bit integer that is not negative, not {operand}"
            )
        }
        _ => bail!(
            BAD,
            "{name} takes an array of positions, or a number or binary data as a mask, not {operand}"
        ),
    };
    Ok(Test::Bits(Bits {
        needs_all: name.starts_with("$bitsAll"),
        wants_set: name.ends_with("Set"),
        positions,
    }))
}

fn types(operand: Value<'_>) -> Result<Vec<Type>> {
    let mut types = Vec::new();
    for &named in operand.as_array().unwrap_or(&[operand]) {
        let found = match named {
            Value::String("number") => {
                types.extend([Type::Int, Type::Long, Type::Decimal]);
                Some(Type::Double)
            }
            Value::String(name) => Type::from_name(name),
            _ if named.is_number() => named.as_exact_i64().and_then(Type::from_number),
            _ => bail!(
                Code::TYPE_MISMATCH,
                "$type takes a type's name or number, not {named}"
            ),
        };
        types.push(
            found
                .filter(|&found| found != Type::Missing)
                .ok_or_else(|| error!(BAD, "there is no type {named}"))?,
        );
    }
    ensure!(
        !types.is_empty(),
        Code::FAILED_TO_PARSE,
        "$type needs at least one type"
    );
    Ok(types)
}
