//! The parser: from a command, as values, to a logical plan. It raises MongoDB's codes, at places in the text.

mod command;
mod expression;
mod forms;
mod group;
mod irregular;
mod json_schema;
mod known;
mod projection;
mod query;
mod sort;
mod stage;
mod variables;

use aggrow_functions::{Named, Parameter};
use aggrow_value::{Collation, Result, Span, Value, bail, error, suggestion};
pub use command::Command;
pub use known::{Category, supported};
use variables::Variables;

use crate::{Evaluator, Plan};

/// What parsing needs besides the command.
#[derive(Clone, Copy)]
pub struct Settings {
    /// Refuse what aggrow accepts and MongoDB does not.
    pub strict: bool,
    pub evaluate: Evaluator,
}

pub fn parse(command: &Command<'_>, settings: Settings) -> Result<Plan> {
    let collation = command.collation.map(Collation::parse).transpose()?.unwrap_or_default();
    let mut parser = Parser { source: command.source, settings, collation, variables: Variables::new() };
    parser.bind_command_variables(command.variables)?;
    parser.pipeline(command.pipeline, &command.target)
}

/// The state of one parse. Each file of this module adds the methods for its part of the language.
struct Parser<'a> {
    source: &'a str,
    settings: Settings,
    collation: Collation,
    variables: Variables,
}

impl Parser<'_> {
    /// Where a name or a string of the pipeline was written.
    fn span(&self, text: &str) -> Option<Span> {
        Span::locate(self.source, text)
    }

    /// Runs a step of the parse, and points its error at `text` unless it has a closer place.
    fn at<T>(&mut self, text: &str, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        step(self).map_err(|error| error.at(self.span(text)))
    }

    /// The arguments in an object, in the order of the parameters; `Missing` for one that is left out.
    fn named<'v>(&self, operator: &str, arguments: Value<'v>, named: &Named) -> Result<Vec<Value<'v>>> {
        let Value::Object(fields) = arguments else {
            bail!(named.if_not_object, "{operator} takes an object of arguments, not {}", arguments.type_name());
        };
        let mut values = vec![Value::Missing; named.parameters.len()];
        let names = || named.parameters.iter().map(|parameter| parameter.name);
        for &(name, value) in fields {
            let Some(index) = names().position(|known| known == name) else {
                let error =
                    error!(named.if_unknown, "{operator} has no argument {name:?}{}", suggestion(name, names()));
                return Err(error.at(self.span(name)));
            };
            values[index] = value;
        }
        for (parameter, value) in named.parameters.iter().zip(&values) {
            if let (&Parameter { name, if_omitted: Some(code), .. }, Value::Missing) = (parameter, value) {
                bail!(code, "{operator} needs the argument {name:?}");
            }
        }
        Ok(values)
    }
}
