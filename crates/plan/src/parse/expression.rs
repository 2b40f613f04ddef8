//! Expressions: literals, references, and calls by the signatures in the function table.

use std::collections::HashSet;

use aggrow_functions::{Function, Signature, expressions};
use aggrow_value::{Constant, Field, Name, Path, Result, Value, codes, ensure};

use super::forms::FORMS;
use super::{Category, Parser};
use crate::{Call, Expr};

codes! {
    pub(super) UNKNOWN_EXPRESSION = 168, OPERATOR_NOT_ALONE = 15983, pub(super) WRONG_ARGUMENT_COUNT = 16020,
    DUPLICATE_FIELD = 16406,
}

impl Parser<'_> {
    pub(super) fn expression(&mut self, value: Value<'_>) -> Result<Expr> {
        match value {
            Value::String(text) if let Some(rest) = text.strip_prefix('$') => {
                self.at(text, |parser| parser.reference(rest))
            }
            Value::Object(fields @ [(name, arguments), ..]) if name.starts_with('$') => {
                self.at(name, |parser| {
                    ensure!(
                        fields.len() == 1,
                        OPERATOR_NOT_ALONE,
                        "{name} must be the only field of its object"
                    );
                    parser.operator(name, *arguments)
                })
            }
            Value::Object(fields) => self.object(fields).map(Expr::Object),
            Value::Array(items) => self.expressions(items).map(Expr::Array),
            _ => Ok(Expr::Constant(Constant::new(value))),
        }
    }

    pub(super) fn expressions(&mut self, values: &[Value<'_>]) -> Result<Vec<Expr>> {
        values.iter().map(|&value| self.expression(value)).collect()
    }

    /// The items of an array, or one argument that stands alone.
    pub(super) fn positional(&mut self, arguments: Value<'_>) -> Result<Vec<Expr>> {
        self.expressions(arguments.as_array().unwrap_or(&[arguments]))
    }

    pub(super) fn object(&mut self, fields: &[Field<'_>]) -> Result<Vec<(Name, Expr)>> {
        let mut parsed = Vec::new();
        let mut names = HashSet::new();
        for &(name, value) in fields {
            let expr = self.at(name, |parser| {
                Path::check_name(name)?;
                let is_new = names.insert(name);
                ensure!(is_new, DUPLICATE_FIELD, "the field {name:?} is given twice");
                parser.expression(value)
            })?;
            parsed.push((name.into(), expr));
        }
        Ok(parsed)
    }

    fn operator(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        if let Some((_, form)) = FORMS.iter().find(|(known, _)| *known == name) {
            return form(self, name, arguments);
        }
        let function = expressions::find(name)
            .ok_or_else(|| Category::Expression.unknown(name, UNKNOWN_EXPRESSION))?;
        self.call(function, name, arguments)
    }

    fn call(
        &mut self,
        function: &'static Function,
        name: &str,
        written: Value<'_>,
    ) -> Result<Expr> {
        let mut call = Call {
            function,
            arguments: Vec::new(),
            omitted: 0,
            span: self.span(name),
        };
        let (least, most, code) = match function.signature {
            Signature::Exactly(count) => (count, count, WRONG_ARGUMENT_COUNT),
            Signature::Between(least, most, code) => (least, most, code),
            Signature::Any => (0, usize::MAX, WRONG_ARGUMENT_COUNT),
            Signature::DateInZone(named) if !names_arguments(written) => {
                call.omitted = !1;
                (1, 1, named.if_not_object)
            }
            Signature::Named(named) | Signature::DateInZone(named) => {
                for (index, value) in self.named(name, written, &named)?.into_iter().enumerate() {
                    call.omitted |= u32::from(value.is_missing()) << index;
                    let is_literal = named.parameters[index].is_literal;
                    call.arguments.push(if is_literal {
                        Expr::Constant(Constant::new(value))
                    } else {
                        self.expression(value)?
                    });
                }
                return Ok(Expr::Call(call));
            }
        };
        call.arguments = self.positional(written)?;
        let count = call.arguments.len();
        let expected = match most {
            1 if least == 1 => "1 argument".to_owned(),
            usize::MAX => format!("at least {least} arguments"),
            _ if least == most => format!("{least} arguments"),
            _ => format!("{least} to {most} arguments"),
        };
        ensure!(
            (least..=most).contains(&count),
            code,
            "{name} takes {expected}, not {count}"
        );
        if let Signature::DateInZone(named) = function.signature {
            call.arguments.resize(
                named.parameters.len(),
                Expr::Constant(Constant::new(Value::Missing)),
            );
        }
        Ok(Expr::Call(call))
    }
}

/// Whether a value is an object of named arguments rather than an expression.
fn names_arguments(written: Value<'_>) -> bool {
    written.as_object().is_some_and(|fields| {
        fields
            .first()
            .is_none_or(|(name, _)| !name.starts_with('$'))
    })
}
