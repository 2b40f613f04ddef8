//! The variables in scope, and references to them.

use std::collections::HashMap;

use aggrow_value::{
    Code, Constant, Field, Path, Result, Value, bail, clock, codes, ensure, suggestion,
};

use super::Parser;
use crate::{Expr, Variable};

codes! {
    LONE_DOLLAR = 16872, UNDEFINED_VARIABLE = 17276, SYSTEM_VARIABLE_UNAVAILABLE = 51144, SETS_SYSTEM_VARIABLE = 4738901,
    COMMAND_LET_READS_FIELD = 4890500, NO_SEARCH_META = 6347902, NO_CLUSTER_TIME = 10071200,
}

pub(super) struct Variables {
    /// Innermost last.
    scope: Vec<Binding>,
    /// For each name, the place in `scope` of its innermost binding.
    innermost: HashMap<String, usize>,
    count: u32,
}

struct Binding {
    name: String,
    /// A variable or, if the command bound the name, a constant.
    meaning: Expr,
    /// The place of the outer binding that it hides.
    hidden: Option<usize>,
}

impl Variables {
    pub fn new() -> Variables {
        let system = [
            ("ROOT", Expr::root()),
            ("CURRENT", Expr::root()),
            ("REMOVE", Expr::Constant(Constant::MISSING)),
            (
                "NOW",
                Expr::Constant(Constant::fixed(Value::Date(clock::now()))),
            ),
            (
                "USER_ROLES",
                Expr::Constant(Constant::fixed(Value::Array(&[]))),
            ),
        ];
        let mut variables = Variables {
            scope: Vec::new(),
            innermost: HashMap::new(),
            count: Variable::FIRST_DEFINED.0,
        };
        for (name, meaning) in system {
            variables.bind(name, meaning);
        }
        variables
    }

    fn bind(&mut self, name: &str, meaning: Expr) {
        let hidden = self.innermost.insert(name.to_owned(), self.scope.len());
        self.scope.push(Binding {
            name: name.to_owned(),
            meaning,
            hidden,
        });
    }

    /// Ends the bindings from that place on.
    fn unbind_from(&mut self, start: usize) {
        for Binding { name, hidden, .. } in self.scope.drain(start..).rev() {
            match hidden {
                Some(place) => self.innermost.insert(name, place),
                None => self.innermost.remove(&name),
            };
        }
    }

    fn meaning(&self, name: &str) -> Option<&Expr> {
        Some(&self.scope[*self.innermost.get(name)?].meaning)
    }

    pub fn fresh(&mut self) -> Variable {
        self.count += 1;
        Variable(self.count - 1)
    }
}

fn check_name(name: &str, first_is_allowed: fn(&u8) -> bool) -> Result<()> {
    let is_valid = name
        .bytes()
        .next()
        .is_some_and(|first| first_is_allowed(&first) || !first.is_ascii())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii());
    let rule = "it starts with a lowercase letter, and goes on with letters, digits and _";
    ensure!(
        is_valid,
        Code::FAILED_TO_PARSE,
        "{name:?} cannot name a variable: {rule}"
    );
    Ok(())
}

/// Checks the name of a variable that a pipeline defines.
pub(super) fn check_user_name(name: &str) -> Result<()> {
    if name == "CURRENT" {
        Ok(())
    } else {
        check_name(name, u8::is_ascii_lowercase)
    }
}

fn mentions_now(expression: Value<'_>) -> bool {
    match expression {
        Value::String(text) => text == "$$NOW",
        Value::Object(fields) => fields
            .iter()
            .any(|&(name, inner)| name != "$literal" && mentions_now(inner)),
        Value::Array(items) => items.iter().any(|&item| mentions_now(item)),
        _ => false,
    }
}

impl Parser<'_> {
    /// Evaluates the command's `let`, whose variables are then constants.
    pub(super) fn bind_command_variables(&mut self, variables: &[Field<'_>]) -> Result<()> {
        for &(name, value) in variables {
            let constant = self.at(name, |parser| {
                ensure!(
                    name != "NOW" && name != "CLUSTER_TIME",
                    SETS_SYSTEM_VARIABLE,
                    "let cannot set $${name}"
                );
                check_user_name(name)?;
                let expr = parser.expression(value)?;
                let is_refused = parser.settings.strict && mentions_now(value);
                ensure!(
                    !is_refused,
                    SYSTEM_VARIABLE_UNAVAILABLE,
                    "$$NOW is not set until let has been evaluated"
                );
                ensure!(
                    !expr.uses(Variable::ROOT),
                    COMMAND_LET_READS_FIELD,
                    "let has no document to read a field of"
                );
                parser.evaluate(&expr)
            })?;
            self.variables.bind(name, Expr::Constant(constant));
        }
        Ok(())
    }

    /// Runs a step of the parse with more variables in scope.
    pub(super) fn with_variables<T>(
        &mut self,
        variables: &[(&str, Variable)],
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.with_names(
            variables
                .iter()
                .map(|&(name, variable)| (name, Expr::Path(variable, Path::default()))),
            step,
        )
    }

    /// The same for names that stand for variables or for constants.
    pub(super) fn with_names<'n, T>(
        &mut self,
        names: impl IntoIterator<Item = (&'n str, Expr)>,
        step: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.variables.scope.len();
        for (name, meaning) in names {
            self.variables.bind(name, meaning);
        }
        let result = step(self);
        self.variables.unbind_from(outer);
        result
    }

    /// `$path` or `$$variable.path`, given without its first `$`.
    pub(super) fn reference(&mut self, text: &str) -> Result<Expr> {
        ensure!(
            !text.is_empty(),
            LONE_DOLLAR,
            "\"$\" alone is not a field path; the string is {{$literal: \"$\"}}"
        );
        let (name, path) = match text.strip_prefix('$') {
            None => ("CURRENT", Path::parse(text)?),
            Some(variable) => {
                let name = variable.split('.').next().unwrap_or_default();
                check_name(name, u8::is_ascii_alphabetic)?;
                (name, Path::parse(variable)?[1..].iter().cloned().collect())
            }
        };
        match self.variables.meaning(name).cloned() {
            Some(Expr::Path(variable, _)) => Ok(Expr::Path(variable, path)),
            Some(constant) if path.is_empty() => Ok(constant),
            Some(constant) => {
                let variable = self.variables.fresh();
                Ok(Expr::Let(
                    vec![(variable, constant)],
                    Box::new(Expr::Path(variable, path)),
                ))
            }
            None if name == "SEARCH_META" => bail!(
                NO_SEARCH_META,
                "$$SEARCH_META needs a $search stage before it"
            ),
            None if name == "CLUSTER_TIME" => {
                bail!(NO_CLUSTER_TIME, "files have no $$CLUSTER_TIME")
            }
            None if matches!(name, "JS_SCOPE" | "IS_MR") => {
                bail!(SYSTEM_VARIABLE_UNAVAILABLE, "$${name} is not set")
            }
            None => {
                let scope = self.variables.scope.iter();
                let hint = suggestion(name, scope.map(|binding| binding.name.as_str()));
                bail!(
                    UNDEFINED_VARIABLE,
                    "the variable $${name} is not defined{hint}"
                )
            }
        }
    }
}
