//! The operators that are plain calls, but whose arguments are written in a way that no signature describes.

use aggrow_functions::{Function, Named, Parameter, dates, expressions};
use aggrow_value::{Code, Constant, Result, Value, bail, codes, ensure};

use super::Parser;
use super::forms::{optional, required};
use crate::{Call, Expr, Switch};

codes! {
    INPUTS_NOT_ARRAY = 34461, DEFAULTS_NOT_ARRAY = 34462, LONGEST_NOT_BOOL = 34463, NO_INPUTS = 34465,
    DEFAULTS_NEED_LONGEST = 34466, DEFAULT_COUNT = 34467, RAND_TAKES_NOTHING = 3040501, FIELD_NOT_CONSTANT = 4161106,
    FIELD_NOT_STRING = 4161107, FIELD_IS_REFERENCE = 4161108, PERCENTILE_NOT_OBJECT = 7436200,
    MEDIAN_NOT_OBJECT = 7436201, P_NOT_CONSTANT = 7750300, NUL_IN_FIELD = 9534700, VECTORS_NOT_ARRAY = 10413205,
    SCORE_NOT_BOOL = 10413206, VECTOR_COUNT = 10413209, CURRENT_DATE_TAKES_NOTHING = 9428201,
    UUID_TAKES_NOTHING = 10081901,
}

const ZIP: Named = Named {
    parameters: &[
        optional("inputs"),
        optional("defaults"),
        optional("useLongestLength"),
    ],
    if_not_object: Code(34460),
    if_unknown: Code(34464),
};
const GET_FIELD: Named = Named {
    parameters: &[required("field", 3041702), required("input", 3041703)],
    if_not_object: Code::EXPECTED_OBJECT,
    if_unknown: Code(3041701),
};
const SET_FIELD: Named = Named {
    parameters: &[
        required("field", 4161102),
        required("value", 4161103),
        required("input", 4161109),
    ],
    if_not_object: Code(4161100),
    if_unknown: Code(4161101),
};
const UNSET_FIELD: Named = Named {
    parameters: &[SET_FIELD.parameters[0], SET_FIELD.parameters[2]],
    ..SET_FIELD
};
const SIMILARITY: Named = Named {
    parameters: &[optional("vectors"), optional("score")],
    if_not_object: Code(10413208),
    if_unknown: Code(10413207),
};
const PERCENTILE_PARAMETERS: &[Parameter] = &[
    Parameter::required("input", Code::MISSING_ARGUMENT),
    Parameter::required("method", Code::MISSING_ARGUMENT),
    Parameter::required("p", Code::MISSING_ARGUMENT),
];

fn fixed(value: Value<'static>) -> Expr {
    Expr::Constant(Constant::fixed(value))
}

impl Parser<'_> {
    fn call_of(
        &self,
        function: &'static Function,
        name: &str,
        arguments: Vec<Expr>,
    ) -> Result<Expr> {
        Ok(Expr::Call(Call {
            function,
            arguments,
            omitted: 0,
            span: self.span(name),
        }))
    }

    pub(super) fn rand(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        check_empty(name, arguments, RAND_TAKES_NOTHING)?;
        self.call_of(&expressions::RAND, name, Vec::new())
    }

    pub(super) fn create_uuid(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        check_empty(name, arguments, UUID_TAKES_NOTHING)?;
        self.call_of(&expressions::CREATE_UUID, name, Vec::new())
    }

    pub(super) fn current_date(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        check_empty(name, arguments, CURRENT_DATE_TAKES_NOTHING)?;
        self.call_of(&dates::CURRENT_DATE, name, Vec::new())
    }

    /// An array here is the one argument, not a list of them.
    pub(super) fn sigmoid(&mut self, name: &str, argument: Value<'_>) -> Result<Expr> {
        let argument = self.expression(argument)?;
        self.call_of(&expressions::SIGMOID, name, vec![argument])
    }

    pub(super) fn zip(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        let arguments = self.named(name, arguments, &ZIP)?;
        let mut inputs = self.listed(name, "inputs", arguments[0], INPUTS_NOT_ARRAY)?;
        let mut defaults = self.listed(name, "defaults", arguments[1], DEFAULTS_NOT_ARRAY)?;
        let is_longest = flag(name, "useLongestLength", arguments[2], LONGEST_NOT_BOOL)?;
        let count = inputs.len();
        let given = defaults.len();
        ensure!(
            count > 0,
            NO_INPUTS,
            "$zip needs at least one array in inputs"
        );
        ensure!(
            is_longest || given == 0,
            DEFAULTS_NEED_LONGEST,
            "$zip takes defaults only with useLongestLength"
        );
        ensure!(
            given == 0 || given == count,
            DEFAULT_COUNT,
            "$zip has {count} inputs but {given} defaults"
        );
        if is_longest {
            defaults.resize(count, fixed(Value::Null));
            for default in &mut defaults {
                // No default fails if none is used. The test evaluates the inputs again, so they must repeat.
                if default.can_fail() && !inputs.iter().any(Expr::is_volatile) {
                    let is_used =
                        self.call_of(&expressions::ZIP_USES_DEFAULTS, name, inputs.clone())?;
                    *default = Expr::Switch(Box::new(Switch {
                        branches: vec![(is_used, default.clone())],
                        default: Some(fixed(Value::Null)),
                        folds_dead_branches: true,
                        span: self.span(name),
                    }));
                }
            }
            inputs.append(&mut defaults);
        }
        self.call_of(
            if is_longest {
                &expressions::ZIP_LONGEST
            } else {
                &expressions::ZIP
            },
            name,
            inputs,
        )
    }

    /// A named argument that is written as an array of expressions, or left out.
    fn listed(
        &mut self,
        operator: &str,
        parameter: &str,
        written: Value<'_>,
        code: Code,
    ) -> Result<Vec<Expr>> {
        match written {
            Value::Missing => Ok(Vec::new()),
            Value::Array(items) => self.expressions(items),
            _ => bail!(
                code,
                "{operator} takes an array of expressions as {parameter}, not {written}"
            ),
        }
    }

    /// A name alone stands for that field of `$$CURRENT`.
    pub(super) fn get_field(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        let arguments = match arguments {
            Value::Object(fields)
                if !fields
                    .first()
                    .is_some_and(|(first, _)| first.starts_with('$')) =>
            {
                self.named(name, arguments, &GET_FIELD)?
            }
            field => vec![field, Value::String("$$CURRENT")],
        };
        let arguments = self.expressions(&arguments)?;
        self.call_of(&expressions::GET_FIELD, name, arguments)
    }

    pub(super) fn set_field(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        let written = self.named(name, arguments, &SET_FIELD)?;
        let input = self.expression(written[2])?;
        let value = self.expression(written[1])?;
        let field = self.field_to_set(name, written[0])?;
        let arguments = vec![before_removal(input, &field), field, value];
        self.call_of(&expressions::SET_FIELD, name, arguments)
    }

    pub(super) fn unset_field(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        let written = self.named(name, arguments, &UNSET_FIELD)?;
        let arguments = vec![
            self.expression(written[1])?,
            self.field_to_set(name, written[0])?,
        ];
        self.call_of(&expressions::UNSET_FIELD, name, arguments)
    }

    fn field_to_set(&mut self, operator: &str, written: Value<'_>) -> Result<Expr> {
        let field = self.expression(written)?;
        let is_reference = written.as_str().is_some_and(|text| text.starts_with('$'));
        ensure!(
            !is_reference,
            FIELD_IS_REFERENCE,
            "{operator} needs a constant field: write {{$literal: {written}}}"
        );
        let constant = field.as_constant().map(Constant::get);
        match if let Value::Object([]) = written {
            Some(written)
        } else {
            constant
        } {
            Some(Value::String(name)) if name.contains('\0') => {
                bail!(NUL_IN_FIELD, "the name {name:?} holds a NUL character")
            }
            Some(Value::String(_)) => Ok(field),
            Some(other) => bail!(
                FIELD_NOT_STRING,
                "{operator} needs a string as field, not {}",
                other.type_name()
            ),
            None => bail!(
                FIELD_NOT_CONSTANT,
                "{operator} needs a constant field, not {written}"
            ),
        }
    }

    /// An array alone stands for the vectors.
    pub(super) fn similarity(
        &mut self,
        function: &'static Function,
        name: &str,
        written: Value<'_>,
    ) -> Result<Expr> {
        let written = match written {
            Value::Array(_) => vec![written, Value::Missing],
            _ => self.named(name, written, &SIMILARITY)?,
        };
        let mut arguments = self.listed(name, "vectors", written[0], VECTORS_NOT_ARRAY)?;
        let is_score = flag(name, "score", written[1], SCORE_NOT_BOOL)?;
        ensure!(
            arguments.len() == 2,
            VECTOR_COUNT,
            "{name} takes 2 vectors, not {}",
            arguments.len()
        );
        arguments.push(fixed(Value::Bool(is_score)));
        self.call_of(function, name, arguments)
    }

    pub(super) fn median(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        let (input, _) = self.percentile_arguments(name, arguments, false, MEDIAN_NOT_OBJECT)?;
        self.call_of(&expressions::MEDIAN, name, vec![input])
    }

    pub(super) fn percentile(&mut self, name: &str, arguments: Value<'_>) -> Result<Expr> {
        let (input, p) = self.percentile_arguments(name, arguments, true, PERCENTILE_NOT_OBJECT)?;
        self.call_of(
            &expressions::PERCENTILE,
            name,
            [input].into_iter().chain(p.map(Expr::Constant)).collect(),
        )
    }

    /// The input of `$median` or `$percentile`, and the `p` of the latter.
    pub(super) fn percentile_arguments(
        &mut self,
        name: &str,
        arguments: Value<'_>,
        has_p: bool,
        if_not_object: Code,
    ) -> Result<(Expr, Option<Constant>)> {
        let parameters = &PERCENTILE_PARAMETERS[..2 + usize::from(has_p)];
        let named = Named {
            parameters,
            if_not_object,
            if_unknown: Code::UNKNOWN_ARGUMENT,
        };
        let arguments = self.named(name, arguments, &named)?;
        let method = arguments[1];
        let expected = "takes the method \"approximate\"";
        let code = if method.is_nullish() {
            Code::MISSING_ARGUMENT
        } else {
            Code::TYPE_MISMATCH
        };
        ensure!(
            method.as_str().is_some(),
            code,
            "{name} {expected}, not {method}"
        );
        let input = self.expression(arguments[0])?;
        let p = arguments.get(2).map(|&p| self.fractions(p)).transpose()?;
        ensure!(
            method.as_str() == Some("approximate"),
            Code::BAD_VALUE,
            "{name} {expected}, not {method}"
        );
        Ok((input, p))
    }

    fn fractions(&mut self, written: Value<'_>) -> Result<Constant> {
        let first_own = self.variables.fresh();
        let p = self.expression(written)?;
        let reads_outside =
            p.contains(&|expr| matches!(expr, Expr::Path(variable, _) if *variable < first_own));
        ensure!(
            !reads_outside && !p.is_volatile(),
            P_NOT_CONSTANT,
            "$percentile needs a constant p, not {written}"
        );
        let p = self.evaluate(&p)?;
        expressions::check_fractions(p.get())?;
        Ok(p)
    }
}

/// The input of a `$setField`, less a removal of that very field. A field that is removed and set keeps its place.
fn before_removal(input: Expr, field: &Expr) -> Expr {
    let field = field.as_constant().map(Constant::get);
    match input {
        Expr::Call(Call {
            function,
            mut arguments,
            ..
        }) if matches!(function.name, "$setField" | "$unsetField")
            && arguments[1].as_constant().map(Constant::get) == field
            && arguments[2..].iter().all(|value| !value.can_fail()) =>
        {
            arguments.swap_remove(0)
        }
        _ => input,
    }
}

/// A named argument that is written as a bool, and is false if left out.
fn flag(operator: &str, parameter: &str, written: Value<'_>, code: Code) -> Result<bool> {
    match written {
        Value::Missing => Ok(false),
        Value::Bool(truth) => Ok(truth),
        _ => bail!(
            code,
            "{operator} takes true or false as {parameter}, not {written}"
        ),
    }
}

fn check_empty(name: &str, arguments: Value<'_>, if_not_empty: Code) -> Result<()> {
    match arguments {
        Value::Object([]) | Value::Array([]) => Ok(()),
        Value::Object(_) | Value::Array(_) => {
            bail!(if_not_empty, "{name} takes {{}}, not {arguments}")
        }
        _ => bail!(Code::EXPECTED_OBJECT, "{name} takes {{}}, not {arguments}"),
    }
}
