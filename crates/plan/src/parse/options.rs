//! The options of the stages that share MongoDB's general error codes. For these, null is the same as left out.

use aggrow_value::{Code, Field, Result, Value, bail, codes, ensure, error, field, suggestion};

use super::Parser;

codes! { GIVEN_TWICE = 40413 }

#[derive(Clone, Copy)]
pub(super) struct Options<'v> {
    operator: &'v str,
    fields: &'v [Field<'v>],
}

impl Parser<'_> {
    /// Checks that the specification is an object with no names but those.
    pub(super) fn options<'v>(
        &self,
        operator: &'v str,
        specification: Value<'v>,
        if_not_object: Code,
        names: &[&str],
    ) -> Result<Options<'v>> {
        let Value::Object(fields) = specification else {
            bail!(
                if_not_object,
                "{operator} takes an object, not {}",
                specification.type_name()
            );
        };
        for (at, (name, _)) in fields.iter().enumerate() {
            if !names.contains(name) {
                let hint = suggestion(name, names.iter().copied());
                return Err(error!(
                    Code::UNKNOWN_ARGUMENT,
                    "{operator} has no option {name:?}{hint}"
                )
                .at(self.span(name)));
            }
            ensure!(
                field(&fields[..at], name).is_missing(),
                GIVEN_TWICE,
                "{operator} has the option {name:?} twice"
            );
        }
        Ok(Options { operator, fields })
    }
}

impl<'v> Options<'v> {
    /// The value as it is written, null included.
    pub fn any(self, name: &str) -> Option<Value<'v>> {
        Some(field(self.fields, name)).filter(|value| !value.is_missing())
    }

    fn typed<T>(
        self,
        name: &str,
        expected: &str,
        read: impl Fn(Value<'v>) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.any(name).filter(|value| !value.is_nullish()) else {
            return Ok(None);
        };
        let operator = self.operator;
        read(value).map(Some).ok_or_else(|| {
            error!(
                Code::TYPE_MISMATCH,
                "{operator} takes {expected} as {name}, not {value}"
            )
        })
    }

    pub fn string(self, name: &str) -> Result<Option<&'v str>> {
        self.typed(name, "a string", |value| value.as_str())
    }

    pub fn strings(self, name: &str) -> Result<Option<Vec<&'v str>>> {
        self.typed(name, "an array of strings", |value| {
            value.as_array()?.iter().map(Value::as_str).collect()
        })
    }

    pub fn number(self, name: &str) -> Result<Option<Value<'v>>> {
        self.typed(name, "a number", |value| value.is_number().then_some(value))
    }

    pub fn flag(self, name: &str) -> Result<bool> {
        let read = |value| matches!(value, Value::Bool(_)).then(|| value.is_truthy());
        Ok(self.typed(name, "true or false", read)?.unwrap_or(false))
    }

    pub fn object(self, name: &str) -> Result<Option<&'v [Field<'v>]>> {
        self.typed(name, "an object", |value| value.as_object())
    }

    /// An option that must be given, read by one of the other methods.
    pub fn required<T>(
        self,
        name: &str,
        read: impl Fn(Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        read(self, name)?.ok_or_else(|| {
            error!(
                Code::MISSING_ARGUMENT,
                "{} needs the option {name:?}", self.operator
            )
        })
    }

    pub fn required_any(self, name: &str) -> Result<Value<'v>> {
        self.required(name, |options, name| Ok(options.any(name)))
    }
}
