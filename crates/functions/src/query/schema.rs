//! What a `$jsonSchema` asks of a value. It follows draft 4 of JSON Schema, and ignores the collation.

use std::ops::RangeInclusive;

use aggrow_value::{
    Arena, Collation, Decimal, Error, Field, Name, Path, Result, Value, compare, equal,
};

use super::{Test, ValueSet, any, matches_at};
use crate::Regex;

/// Rules that must all hold. A rule for one type holds for every value of another.
#[derive(Clone, Debug, Default)]
pub struct Schema(pub Vec<Rule>);

#[derive(Clone, Debug)]
pub enum Rule {
    Passes(Test),
    /// Made by [`Rule::one_of_values`].
    Enum(ValueSet),
    AllOf(Vec<Schema>),
    AnyOf(Vec<Schema>),
    OneOf(Vec<Schema>),
    Not(Schema),

    NumberPasses(Test),
    MultipleOf(Decimal),

    Length(RangeInclusive<usize>),
    Pattern(Regex),

    ItemCount(RangeInclusive<usize>),
    UniqueItems,
    /// A schema for each of the first items, and one for the rest.
    Items(Vec<Schema>, Schema),

    PropertyCount(RangeInclusive<usize>),
    /// As in MongoDB, a name with dots is a path.
    Required(Path),
    Property(Path, Schema),
    /// The schema applies to the object if the path exists in it.
    Dependency(Path, Schema),
    /// A field must fit the schema of each pattern that matches its name, or `additional` if it is neither matched
    /// nor named.
    OtherProperties {
        named: Vec<Name>,
        patterns: Vec<(Regex, Schema)>,
        additional: Schema,
    },
}

impl Schema {
    /// The schema that nothing fits.
    pub fn never() -> Schema {
        Schema(vec![Rule::AnyOf(Vec::new())])
    }

    pub fn accepts(&self, value: Value<'_>) -> Result<bool> {
        all(&self.0, |rule| rule.holds(value))
    }
}

impl Rule {
    /// `None` if a value is repeated.
    pub fn one_of_values(values: &[Value<'_>]) -> Option<Rule> {
        let arena = Arena::new();
        distinct(values, &arena)
            .map(|values| Rule::Enum(ValueSet::new(values.to_vec(), Collation::SIMPLE)))
    }

    fn holds(&self, value: Value<'_>) -> Result<bool> {
        let exists = |path: &Path| matches_at(value, path, &Test::Exists, Collation::SIMPLE);
        Ok(match (self, value) {
            (Rule::Passes(test), _) => test.passes(value, Collation::SIMPLE)?,
            (Rule::Enum(values), _) => values.contains(with_sorted_fields(value, &Arena::new())),
            (Rule::AllOf(schemas), _) => all(schemas, |schema| schema.accepts(value))?,
            (Rule::AnyOf(schemas), _) => any(schemas, |schema| schema.accepts(value))?,
            (Rule::OneOf(schemas), _) => {
                schemas
                    .iter()
                    .map(|schema| schema.accepts(value).map(usize::from))
                    .sum::<Result<usize>>()?
                    == 1
            }
            (Rule::Not(schema), _) => !schema.accepts(value)?,
            (Rule::NumberPasses(test), _) if value.is_number() => {
                test.passes(value, Collation::SIMPLE)?
            }
            (Rule::MultipleOf(divisor), _) => value
                .as_decimal()
                .is_none_or(|number| (number % *divisor).is_zero()),
            (Rule::Length(allowed), Value::String(text)) => allowed.contains(&text.chars().count()),
            (Rule::Pattern(regex), Value::String(text)) => regex.is_match(text)?,
            (Rule::ItemCount(allowed), Value::Array(items)) => allowed.contains(&items.len()),
            (Rule::UniqueItems, Value::Array(items)) => distinct(items, &Arena::new()).is_some(),
            (Rule::Items(first, rest), Value::Array(items)) => {
                all(items.iter().enumerate(), |(index, &item)| {
                    first.get(index).unwrap_or(rest).accepts(item)
                })?
            }
            (Rule::PropertyCount(allowed), Value::Object(fields)) => {
                allowed.contains(&fields.len())
            }
            (Rule::Required(path), Value::Object(_)) => exists(path)?,
            (Rule::Property(path, schema), Value::Object(_)) => match property(value, path)? {
                Value::Missing => true,
                found => schema.accepts(found)?,
            },
            (Rule::Dependency(path, schema), Value::Object(_)) => {
                !exists(path)? || schema.accepts(value)?
            }
            (
                Rule::OtherProperties {
                    named,
                    patterns,
                    additional,
                },
                Value::Object(fields),
            ) => all(fields, |&field| {
                other_property_fits(field, named, patterns, additional)
            })?,
            _ => true,
        })
    }
}

fn all<T>(
    items: impl IntoIterator<Item = T>,
    mut holds: impl FnMut(T) -> Result<bool>,
) -> Result<bool> {
    Ok(!any(items, |item| Ok(!holds(item)?))?)
}

fn other_property_fits(
    (name, value): Field<'_>,
    named: &[Name],
    patterns: &[(Regex, Schema)],
    additional: &Schema,
) -> Result<bool> {
    let mut is_covered = named.iter().any(|known| &**known == name);
    for (pattern, schema) in patterns {
        if pattern.is_match(name)? {
            is_covered = true;
            if !schema.accepts(value)? {
                return Ok(false);
            }
        }
    }
    Ok(is_covered || additional.accepts(value)?)
}

/// The one value at a path. Where there are several, MongoDB lets each keyword choose among them.
fn property<'v>(value: Value<'v>, path: &[Name]) -> Result<Value<'v>> {
    let [name, rest @ ..] = path else {
        return Ok(value);
    };
    let Value::Array(items) = value else {
        return property(value.get(name), rest);
    };
    let indexed = Path::index(name).and_then(|index| items.get(index).copied());
    let mut only = Value::Missing;
    for candidate in items.iter().map(|item| item.get(name)).chain(indexed) {
        match property(candidate, rest)? {
            Value::Missing => {}
            found if only.is_missing() => only = found,
            _ => {
                return Err(Error::unsupported(
                    "a dotted property of $jsonSchema that leads to several values",
                ));
            }
        }
    }
    Ok(only)
}

/// A schema compares objects whatever the order of their fields.
fn with_sorted_fields<'a>(value: Value<'a>, arena: &'a Arena) -> Value<'a> {
    match value {
        Value::Array(items) => Value::array(
            arena,
            items.iter().map(|&item| with_sorted_fields(item, arena)),
        ),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|&(name, value)| (name, with_sorted_fields(value, arena)));
            let fields = arena.alloc_slice_fill_iter(fields);
            fields.sort_by_key(|&(name, _)| name);
            Value::Object(fields)
        }
        _ => value,
    }
}

/// The values with their fields sorted; `None` if two are equal.
fn distinct<'a>(values: &[Value<'a>], arena: &'a Arena) -> Option<&'a [Value<'a>]> {
    let values =
        arena.alloc_slice_fill_iter(values.iter().map(|&value| with_sorted_fields(value, arena)));
    values.sort_unstable_by(|&left, &right| compare(left, right, Collation::SIMPLE));
    values
        .windows(2)
        .all(|pair| !equal(pair[0], pair[1], Collation::SIMPLE))
        .then_some(values)
}
