//! The keywords of `$jsonSchema`.

use aggrow_functions::query::{Rule, Schema, Test};
use aggrow_functions::{Comparison, Regex};
use aggrow_value::{
    Code, Constant, Error, Field, Path, Result, Type, Value, bail, ensure, error, field,
};

use super::Parser;

const WRONG_TYPE: Code = Code::TYPE_MISMATCH;
const INVALID: Code = Code::FAILED_TO_PARSE;

/// What a schema describes. MongoDB does not look into the rules for scalars where they cannot apply.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Document,
    Value,
}

impl Parser<'_> {
    pub(super) fn json_schema(&mut self, written: Value<'_>) -> Result<Test> {
        Ok(Test::Schema(
            self.schema("$jsonSchema", written, Subject::Document)?,
            Constant::new(written),
        ))
    }

    fn schema(&mut self, owner: &str, written: Value<'_>, subject: Subject) -> Result<Schema> {
        let keywords = object(owner, written)?;
        let mut rules = Vec::new();
        for (index, &(keyword, value)) in keywords.iter().enumerate() {
            rules.extend(self.at(keyword, |parser| {
                ensure!(
                    field(&keywords[..index], keyword).is_missing(),
                    INVALID,
                    "{keyword} is given twice"
                );
                parser.rules(keyword, value, keywords, subject)
            })?);
        }
        rules.extend(self.items(keywords)?);
        rules.extend(self.other_properties(keywords)?);
        Ok(Schema(rules))
    }

    fn rules(
        &mut self,
        keyword: &str,
        value: Value<'_>,
        all: &[Field<'_>],
        subject: Subject,
    ) -> Result<Vec<Rule>> {
        let is_given = |keyword| !field(all, keyword).is_missing();
        let rule = match keyword {
            "type" if is_given("bsonType") => {
                bail!(INVALID, "a schema has type or bsonType, not both")
            }
            "type" | "bsonType" => Rule::Passes(Test::Type(types(keyword, value)?)),
            "enum" => {
                let values = array(keyword, value)?;
                let rule = Rule::one_of_values(values).filter(|_| !values.is_empty());
                rule.ok_or_else(|| {
                    error!(
                        INVALID,
                        "enum takes one or more different values, not {value}"
                    )
                })?
            }
            "allOf" => Rule::AllOf(self.alternatives(keyword, value, subject)?),
            "anyOf" => Rule::AnyOf(self.alternatives(keyword, value, subject)?),
            "oneOf" => Rule::OneOf(self.alternatives(keyword, value, subject)?),
            "not" => Rule::Not(self.schema(keyword, value, subject)?),

            "minimum" if field(all, "exclusiveMinimum") == Value::Bool(true) => {
                bound(Comparison::Greater, value)?
            }
            "maximum" if field(all, "exclusiveMaximum") == Value::Bool(true) => {
                bound(Comparison::Less, value)?
            }
            "minimum" => bound(Comparison::GreaterOrEqual, value)?,
            "maximum" => bound(Comparison::LessOrEqual, value)?,
            "exclusiveMinimum" if !is_given("minimum") => {
                bail!(INVALID, "{keyword} needs minimum beside it")
            }
            "exclusiveMaximum" if !is_given("maximum") => {
                bail!(INVALID, "{keyword} needs maximum beside it")
            }
            "exclusiveMinimum" | "exclusiveMaximum" => {
                return boolean(keyword, value).map(|_| Vec::new());
            }
            "multipleOf" => multiple_of(value, subject)?,

            "minLength" => Rule::Length(count(keyword, value)?..=usize::MAX),
            "maxLength" => Rule::Length(0..=count(keyword, value)?),
            "pattern" if subject == Subject::Value => {
                Rule::Pattern(Regex::new(string(keyword, value)?, "")?)
            }
            "pattern" | "title" | "description" => {
                return string(keyword, value).map(|_| Vec::new());
            }

            "minItems" => Rule::ItemCount(count(keyword, value)?..=usize::MAX),
            "maxItems" => Rule::ItemCount(0..=count(keyword, value)?),
            "uniqueItems" => {
                return Ok(Vec::from_iter(
                    boolean(keyword, value)?.then_some(Rule::UniqueItems),
                ));
            }

            "minProperties" => Rule::PropertyCount(count(keyword, value)?..=usize::MAX),
            "maxProperties" => Rule::PropertyCount(0..=count(keyword, value)?),
            "required" => return required(keyword, value),
            "properties" => {
                let property = |&(name, schema): &Field<'_>| {
                    Ok(Rule::Property(
                        Path::parse_in_query(name)?,
                        self.schema(name, schema, Subject::Value)?,
                    ))
                };
                return object(keyword, value)?.iter().map(property).collect();
            }
            "dependencies" => {
                return object(keyword, value)?
                    .iter()
                    .map(|&field| self.dependency(field, subject))
                    .collect();
            }

            // These make sense only together.
            "items" | "additionalItems" | "patternProperties" | "additionalProperties" => {
                return Ok(Vec::new());
            }
            "encrypt" | "encryptMetadata" => {
                object(keyword, value)?;
                return Err(Error::unsupported(format_args!(
                    "the keyword {keyword} of $jsonSchema"
                )));
            }
            _ => bail!(INVALID, "$jsonSchema has no keyword {keyword:?}"),
        };
        Ok(vec![rule])
    }

    fn alternatives(
        &mut self,
        keyword: &str,
        value: Value<'_>,
        subject: Subject,
    ) -> Result<Vec<Schema>> {
        let schemas = array(keyword, value)?;
        ensure!(
            !schemas.is_empty(),
            Code::BAD_VALUE,
            "{keyword} needs at least one schema"
        );
        schemas
            .iter()
            .map(|&schema| self.schema(keyword, schema, subject))
            .collect()
    }

    fn dependency(&mut self, (name, needed): Field<'_>, subject: Subject) -> Result<Rule> {
        let schema = match needed {
            Value::Array(_) => Schema(required(name, needed)?),
            _ => self.schema(name, needed, subject)?,
        };
        Ok(Rule::Dependency(Path::parse_in_query(name)?, schema))
    }

    /// A schema, or a boolean for all or nothing.
    fn additional(&mut self, keyword: &str, keywords: &[Field<'_>]) -> Result<Schema> {
        match field(keywords, keyword) {
            Value::Missing | Value::Bool(true) => Ok(Schema::default()),
            Value::Bool(false) => Ok(Schema::never()),
            schema => self.schema(keyword, schema, Subject::Value),
        }
    }

    fn items(&mut self, keywords: &[Field<'_>]) -> Result<Option<Rule>> {
        let additional = self.additional("additionalItems", keywords)?;
        let mut item = |schema| self.schema("items", schema, Subject::Value);
        Ok(match field(keywords, "items") {
            Value::Missing => None,
            Value::Array(first) => Some(Rule::Items(
                first.iter().copied().map(item).collect::<Result<_>>()?,
                additional,
            )),
            schema => Some(Rule::Items(Vec::new(), item(schema)?)),
        })
    }

    fn other_properties(&mut self, keywords: &[Field<'_>]) -> Result<Option<Rule>> {
        let members = |keyword| match field(keywords, keyword) {
            Value::Missing => Ok(&[][..]),
            value => object(keyword, value),
        };
        let mut patterns = Vec::new();
        for &(pattern, schema) in members("patternProperties")? {
            let schema = self.schema(pattern, schema, Subject::Value)?;
            let regex =
                Regex::new(pattern, "").map_err(|cause| error!(Code::BAD_VALUE, "{cause}"))?;
            patterns.push((regex, schema));
        }
        let named = members("properties")?
            .iter()
            .map(|&(name, _)| name.into())
            .collect();
        let additional = self.additional("additionalProperties", keywords)?;
        let restricts = !patterns.is_empty() || !additional.0.is_empty();
        Ok(restricts.then_some(Rule::OtherProperties {
            named,
            patterns,
            additional,
        }))
    }
}

fn wrong_type(owner: &str, expected: &str, value: Value<'_>) -> Error {
    error!(
        WRONG_TYPE,
        "in a schema, {owner} takes {expected}, not {value}"
    )
}

fn object<'v>(owner: &str, value: Value<'v>) -> Result<&'v [Field<'v>]> {
    value
        .as_object()
        .ok_or_else(|| wrong_type(owner, "an object", value))
}

fn array<'v>(owner: &str, value: Value<'v>) -> Result<&'v [Value<'v>]> {
    value
        .as_array()
        .ok_or_else(|| wrong_type(owner, "an array", value))
}

fn string<'v>(owner: &str, value: Value<'v>) -> Result<&'v str> {
    value
        .as_str()
        .ok_or_else(|| wrong_type(owner, "a string", value))
}

fn boolean(owner: &str, value: Value<'_>) -> Result<bool> {
    if let Value::Bool(truth) = value {
        Ok(truth)
    } else {
        Err(wrong_type(owner, "true or false", value))
    }
}

fn count(keyword: &str, value: Value<'_>) -> Result<usize> {
    let count = value.as_exact_i64().and_then(|count| count.try_into().ok());
    count.ok_or_else(|| {
        error!(
            INVALID,
            "{keyword} takes a whole number that is not negative, not {value}"
        )
    })
}

/// An array of one or more different strings.
fn names<'v>(owner: &str, value: Value<'v>) -> Result<Vec<&'v str>> {
    let mut names = array(owner, value)?
        .iter()
        .map(|&name| string(owner, name))
        .collect::<Result<Vec<_>>>()?;
    names.sort_unstable();
    let is_set = !names.is_empty() && names.windows(2).all(|pair| pair[0] != pair[1]);
    ensure!(
        is_set,
        INVALID,
        "in a schema, {owner} takes one or more different names, not {value}"
    );
    Ok(names)
}

fn required(owner: &str, value: Value<'_>) -> Result<Vec<Rule>> {
    names(owner, value)?
        .into_iter()
        .map(|name| Path::parse_in_query(name).map(Rule::Required))
        .collect()
}

fn bound(comparison: Comparison, limit: Value<'_>) -> Result<Rule> {
    ensure!(
        limit.is_number(),
        WRONG_TYPE,
        "in a schema, a minimum or maximum is a number, not {limit}"
    );
    Ok(Rule::NumberPasses(Test::Compare(
        comparison,
        Constant::new(limit),
    )))
}

fn multiple_of(value: Value<'_>, subject: Subject) -> Result<Rule> {
    let divisor = value
        .as_decimal()
        .ok_or_else(|| wrong_type("multipleOf", "a number", value))?;
    ensure!(
        !divisor.is_negative() && !divisor.is_zero(),
        INVALID,
        "multipleOf takes a number above 0, not {value}"
    );
    let is_usable = divisor.is_finite() || subject == Subject::Document;
    ensure!(
        is_usable,
        Code::BAD_VALUE,
        "multipleOf takes a finite number, not {value}"
    );
    Ok(Rule::MultipleOf(divisor))
}

fn types(keyword: &str, value: Value<'_>) -> Result<Vec<Type>> {
    let mut types = Vec::new();
    for name in if let Value::String(name) = value {
        vec![name]
    } else {
        names(keyword, value)?
    } {
        match (keyword, name) {
            (_, "integer") => bail!(
                INVALID,
                "$jsonSchema has no type integer; bsonType has int and long"
            ),
            (_, "number") => types.extend([Type::Int, Type::Long, Type::Double, Type::Decimal]),
            ("type", "boolean") => types.push(Type::Bool),
            ("bsonType", _) | (_, "array" | "null" | "object" | "string")
                if let Some(named) =
                    Type::from_name(name).filter(|&named| named != Type::Missing) =>
            {
                types.push(named)
            }
            _ => bail!(Code::BAD_VALUE, "there is no {keyword} {name:?}"),
        }
    }
    Ok(types)
}
