//! `$function`, `$where` and `$accumulator`.
//!
//! An `$accumulator` becomes a `$push` of its arguments, and a `$set` after the group that runs the code over each group's
//! array. So it sees its rows in their order however many threads there are, and its `merge` is never called.

use aggrow_functions::javascript::{ACCUMULATE_ARGUMENTS, ACCUMULATOR, COMPILE, FUNCTION, WHERE};
use aggrow_functions::{Function, accumulators};
use aggrow_value::{
    Code, Constant, Error, Field, Name, Path, Result, Value, Variable, bail, codes, ensure, error,
};

use super::Parser;
use super::bucket::N_READS_KEY;
use crate::{Accumulation, Action, Call, Expr, Mode, Projection, Stage};

codes! {
    FUNCTION_NOT_OBJECT = 31260, NO_BODY = 31261, BODY_NOT_CODE = 31262, NO_ARGS = 31263, NO_LANG = 31418,
    LANG_NOT_JS = 31419, BODY_NOT_CONSTANT = 31432, CODE_NOT_CONSTANT = 4544701, NOT_CODE = 4544702,
    ACCUMULATOR_NOT_OBJECT = 4544703, ACCUMULATOR_LANG_NOT_STRING = 4544704, ACCUMULATOR_LANG_NOT_JS = 4544705,
    UNKNOWN_ACCUMULATOR_ARGUMENT = 4544706, NO_INIT = 4544707, NO_ACCUMULATE = 4544708, NO_MERGE = 4544709,
    NO_ACCUMULATE_ARGS = 4544710, WHERE_HAS_SCOPE = 4649201,
}

/// What `initArgs` sees as its document: the group's key if that is an object, and else nothing.
const KEY_AS_DOCUMENT: Value<'static> = Value::Object(&[(
    "$cond",
    Value::Array(&[
        Value::Object(&[(
            "$eq",
            Value::Array(&[
                Value::Object(&[("$type", Value::String("$$ROOT._id"))]),
                Value::String("object"),
            ]),
        )]),
        Value::String("$$ROOT._id"),
        Value::Object(&[]),
    ]),
)]);

/// Whether `initArgs` may read the group's key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyAccess {
    Allowed,
    Refused,
}

fn text(code: &str) -> Expr {
    Expr::Constant(Constant::new(Value::String(code)))
}

impl Parser<'_> {
    fn check_javascript(&self, operator: &str) -> Result<()> {
        match self.settings.javascript_refusal {
            Some(reason) => Err(Error::unsupported(format_args!(
                "{operator} here: {reason}"
            ))),
            None => Ok(()),
        }
    }

    fn javascript_call(
        &self,
        function: &'static Function,
        name: &str,
        arguments: Vec<Expr>,
    ) -> Expr {
        Expr::Call(Call {
            function,
            arguments,
            omitted: 0,
            span: self.span(name),
        })
    }

    pub(super) fn function(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        self.check_javascript(name)?;
        ensure!(
            arguments.as_object().is_some(),
            FUNCTION_NOT_OBJECT,
            "$function takes an object of arguments, not {}",
            arguments.type_name()
        );
        let [body, args, lang] = ["body", "args", "lang"].map(|name| arguments.get(name));
        ensure!(
            !body.is_missing(),
            NO_BODY,
            "$function needs the argument \"body\""
        );
        let body = self.expression(body)?;
        let code = match body.as_constant().map(Constant::get) {
            Some(Value::String(code) | Value::Code(code)) => text(code),
            Some(other) => bail!(
                BODY_NOT_CODE,
                "the body of $function is a string or code, not {other}"
            ),
            None => bail!(
                BODY_NOT_CONSTANT,
                "the body of $function must be a constant"
            ),
        };
        ensure!(
            !args.is_missing(),
            NO_ARGS,
            "$function needs the argument \"args\""
        );
        let args = self.expression(args)?;
        ensure!(
            !lang.is_missing(),
            NO_LANG,
            "$function needs the argument \"lang\""
        );
        ensure!(
            lang == Value::String("js"),
            LANG_NOT_JS,
            "lang must be \"js\", not {lang}"
        );
        Ok(self.javascript_call(&FUNCTION, name, vec![code, args]))
    }

    pub(super) fn where_clause(&mut self, name: &str, code: Value<'_>) -> Result<Expr> {
        ensure!(
            self.allows_where,
            Code::BAD_VALUE,
            "$where cannot stand in a pipeline; use $expr with $function"
        );
        self.check_javascript(name)?;
        let code = match code {
            Value::String(code) | Value::Code(code) => code,
            Value::CodeWithScope(_) => {
                bail!(WHERE_HAS_SCOPE, "the code of $where cannot have a scope")
            }
            other => bail!(
                Code::BAD_VALUE,
                "$where takes a string or code, not {other}"
            ),
        };
        ensure!(
            !code.is_empty(),
            Code::BAD_VALUE,
            "the code of $where is empty"
        );
        self.evaluate(&self.javascript_call(&COMPILE, name, vec![text(code)]))?;
        let field = |name: &str| {
            (
                Name::from(name),
                Expr::Path(Variable::ROOT, Path::split(name)),
            )
        };
        let document = match fields_read(code) {
            Some(names) => Expr::Object(names.into_iter().map(field).collect()),
            None => Expr::root(),
        };
        Ok(self.javascript_call(&WHERE, name, vec![text(code), document]))
    }

    /// The code of one of an `$accumulator`'s functions.
    fn accumulator_code(&mut self, name: &str, written: Value<'_>) -> Result<Expr> {
        match self.constant(written, CODE_NOT_CONSTANT, name)?.get() {
            Value::String(code) | Value::Code(code) => Ok(text(code)),
            other => Err(error!(NOT_CODE, "{name} is a string or code, not {other}")),
        }
    }

    /// Checks an `$accumulator`, and gives the part of it that runs in the group.
    pub(super) fn collected_arguments(
        &mut self,
        field: &str,
        operator: &str,
        arguments: Value<'_>,
    ) -> Result<Accumulation> {
        self.check_javascript(operator)?;
        let Value::Object(given) = arguments else {
            bail!(
                ACCUMULATOR_NOT_OBJECT,
                "$accumulator takes an object of arguments, not {}",
                arguments.type_name()
            );
        };
        for &(name, value) in given {
            self.at(name, |parser| match (name, value) {
                ("init" | "accumulate" | "merge" | "finalize", _) => {
                    parser.accumulator_code(name, value).map(drop)
                }
                ("initArgs" | "accumulateArgs", _) | ("lang", Value::String("js")) => Ok(()),
                ("lang", Value::String(_)) => {
                    bail!(ACCUMULATOR_LANG_NOT_JS, "lang must be \"js\", not {value}")
                }
                ("lang", _) => bail!(ACCUMULATOR_LANG_NOT_STRING, "lang is a string, not {value}"),
                _ => bail!(
                    UNKNOWN_ACCUMULATOR_ARGUMENT,
                    "$accumulator has no argument {name:?}"
                ),
            })?;
        }
        let required = [
            ("init", NO_INIT),
            ("accumulate", NO_ACCUMULATE),
            ("merge", NO_MERGE),
            ("accumulateArgs", NO_ACCUMULATE_ARGS),
        ];
        for (name, code) in required {
            ensure!(
                !arguments.get(name).is_missing(),
                code,
                "$accumulator needs the argument {name:?}"
            );
        }
        let row_arguments = self.expression(arguments.get("accumulateArgs"))?;
        Ok(Accumulation {
            name: field.into(),
            accumulator: accumulators::find("$push").expect("$push is in the table"),
            input: match row_arguments {
                Expr::Array(_) => row_arguments,
                _ => self.javascript_call(&ACCUMULATE_ARGUMENTS, operator, vec![row_arguments]),
            },
            n: None,
            sort_by: None,
            parameter: None,
            span: self.span(operator),
        })
    }

    /// The stage that runs the code of the `$accumulator`s among a group's fields, which have been checked.
    pub(super) fn custom_accumulators(
        &mut self,
        fields: &[Field<'_>],
        key_access: KeyAccess,
    ) -> Result<Option<Stage>> {
        let mut actions = Vec::new();
        let mut results = Vec::new();
        for &(name, value) in fields {
            if let Value::Object(&[(operator @ "$accumulator", arguments)]) = value {
                actions.push((Name::from(name), Action::Compute(results.len())));
                results.push(self.at(operator, |parser| {
                    parser.accumulated(name, operator, arguments, key_access)
                })?);
            }
        }
        let set = Projection::new(Mode::Add, actions.into_iter().collect(), results);
        Ok((!set.expressions.is_empty()).then_some(Stage::Project(set)))
    }

    fn accumulated(
        &mut self,
        field: &str,
        operator: &str,
        arguments: Value<'_>,
        key_access: KeyAccess,
    ) -> Result<Expr> {
        let code = |parser: &mut Self, name| match arguments.get(name) {
            Value::Missing => Ok(Expr::Constant(Constant::NULL)),
            written => parser.accumulator_code(name, written),
        };
        let arguments = vec![
            code(self, "init")?,
            code(self, "accumulate")?,
            code(self, "finalize")?,
            self.initial_arguments(arguments.get("initArgs"), key_access)?,
            Expr::Path(Variable::ROOT, [Name::from(field)].into_iter().collect()),
        ];
        Ok(self.javascript_call(&ACCUMULATOR, operator, arguments))
    }

    fn initial_arguments(&mut self, written: Value<'_>, key_access: KeyAccess) -> Result<Expr> {
        if written.is_missing() {
            return Ok(Expr::Array(Vec::new()));
        }
        let key = self.variables.fresh();
        let arguments = self.with_variables(&[("ROOT", key), ("CURRENT", key)], |parser| {
            parser.expression(written)
        })?;
        ensure!(
            key_access == KeyAccess::Allowed || !arguments.uses(key),
            N_READS_KEY,
            "in $bucketAuto, initArgs cannot read a field"
        );
        Ok(Expr::Let(
            vec![(key, self.expression(KEY_AS_DOCUMENT)?)],
            Box::new(arguments),
        ))
    }
}

/// The fields that the code of a `$where` reads, if it only ever names its document as in `this.price`. The scan then
/// reads no others.
fn fields_read(code: &str) -> Option<Vec<&str>> {
    let is_word = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
    let ways_around = [
        "\\u",
        "eval",
        "Function",
        "constructor",
        "globalThis",
        "__proto__",
    ];
    if ways_around.iter().any(|way| code.contains(way)) {
        return None;
    }
    let mut names = Vec::new();
    for (start, word) in code.match_indices("this").chain(code.match_indices("obj")) {
        let rest = &code[start + word.len()..];
        if code[..start].ends_with(is_word) || rest.starts_with(is_word) {
            continue;
        }
        let rest = rest.strip_prefix('.')?;
        let (name, after) = rest.split_at(
            rest.find(|character| !is_word(character))
                .unwrap_or(rest.len()),
        );
        // A method, such as `hasOwnProperty`, sees all fields. A comment could hide that it is called.
        let may_be_called = ["(", "`", "?.(", "//", "/*"]
            .iter()
            .any(|call| after.trim_start().starts_with(call));
        if name.is_empty() || may_be_called {
            return None;
        }
        names.push(name);
    }
    names.sort_unstable();
    names.dedup();
    Some(names)
}
