//! The tests that a query applies to one value.

use std::fmt;
use std::sync::Arc;

use aggrow_value::{Arena, Collation, Constant, Result, Type, Value, compare};

use super::{Bits, PlainQuery, Schema, ValueSet, any};
use crate::geo::RegionTest;
use crate::{Comparison, Regex};

#[derive(Clone, Debug)]
pub enum Test {
    /// Never `NotEqual`: `$ne` negates the whole search for an equal value.
    Compare(Comparison, Constant),
    In(ValueSet),
    Regex(Regex),
    Exists,
    Type(Vec<Type>),
    Size(usize),
    Mod {
        divisor: i64,
        remainder: i64,
    },
    Bits(Bits),
    /// `$geoWithin` and `$geoIntersects`.
    Region(Arc<RegionTest>),
    /// `$jsonSchema`, and the object that it was read from.
    Schema(Schema, Constant),
    /// `$elemMatch` on the fields of an item.
    ItemFields(Box<PlainQuery>),
    /// `$elemMatch` on an item itself; the query's paths are empty.
    ItemValue(Box<PlainQuery>),
}

impl Test {
    /// Whether an array at the end of the path also passes when one of its items does.
    pub fn looks_at_items(&self) -> bool {
        !matches!(
            self,
            Test::Size(_) | Test::Schema(..) | Test::ItemFields(_) | Test::ItemValue(_)
        )
    }

    pub fn passes(&self, value: Value<'_>, collation: &Collation) -> Result<bool> {
        Ok(match (self, value) {
            (Test::Compare(comparison, operand), _) => {
                compares(value, *comparison, operand.get(), collation)
            }
            (Test::In(set), _) => set.contains(value.or_null()),
            (Test::Regex(regex), Value::String(text) | Value::Symbol(text)) => {
                regex.is_match(text)?
            }
            (Test::Regex(regex), Value::Regex(&(pattern, flags))) => {
                pattern == regex.pattern && flags == regex.flags
            }
            (Test::Exists, _) => !value.is_missing(),
            (Test::Type(types), _) => types.contains(&value.type_of()),
            (Test::Size(size), Value::Array(items)) => items.len() == *size,
            (&Test::Mod { divisor, remainder }, _) => value
                .as_truncated_i64()
                .is_some_and(|number| number.wrapping_rem(divisor) == remainder),
            (Test::Bits(bits), _) => bits.passes(value),
            (Test::Region(region), _) => region.passes(value),
            (Test::Schema(schema, _), _) => schema.accepts(value)?,
            (Test::ItemFields(query), Value::Array(items)) => any(items, |&item| match item {
                Value::Object(_) => query.matches(item, collation),
                Value::Array(inner) => matches_by_index(query, inner, collation),
                _ => Ok(false),
            })?,
            (Test::ItemValue(query), Value::Array(items)) => any(items, |&item| {
                query.decide(&|_, test| test.passes(item, collation))
            })?,
            _ => false,
        })
    }
}

/// Inside `$elemMatch`, an array counts as an object whose names are its indexes.
fn matches_by_index(
    query: &PlainQuery,
    items: &[Value<'_>],
    collation: &Collation,
) -> Result<bool> {
    let arena = Arena::new();
    let fields = items
        .iter()
        .enumerate()
        .map(|(index, &item)| (&*arena.alloc_str(&index.to_string()), item));
    query.matches(Value::object(&arena, fields), collation)
}

/// A query compares only within a type, counts missing as null, and lets NaN equal NaN but order nothing.
/// MinKey and MaxKey bound every type.
fn compares(
    value: Value<'_>,
    comparison: Comparison,
    operand: Value<'_>,
    collation: &Collation,
) -> bool {
    let value = value.or_null();
    let is_comparable =
        value.type_of().rank() == operand.type_of().rank() && value.is_nan() == operand.is_nan();
    (is_comparable || matches!(operand, Value::MinKey | Value::MaxKey))
        && comparison.accepts(compare(value, operand, collation))
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Test::Compare(comparison, operand) => write!(f, "{} {operand:?}", comparison.name()),
            Test::In(set) => write!(f, "$in {set:?}"),
            Test::Regex(regex) => write!(f, "$regex {regex:?}"),
            Test::Exists => f.write_str("$exists"),
            Test::Type(types) => write!(
                f,
                "$type {}",
                types.iter().map(|t| t.name()).collect::<Vec<_>>().join("|")
            ),
            Test::Size(size) => write!(f, "$size {size}"),
            Test::Mod { divisor, remainder } => write!(f, "$mod [{divisor}, {remainder}]"),
            Test::Bits(bits) => write!(f, "{bits}"),
            Test::Region(region) => write!(f, "{region}"),
            Test::Schema(_, written) => write!(f, "$jsonSchema {written:?}"),
            Test::ItemFields(query) | Test::ItemValue(query) => write!(f, "$elemMatch {{{query}}}"),
        }
    }
}
