//! The expression operators that are not plain calls: they quote, choose a branch, or bind variables.

use aggrow_functions::expressions::{
    SIMILARITY_COSINE, SIMILARITY_DOT_PRODUCT, SIMILARITY_EUCLIDEAN,
};
use aggrow_functions::{Named, Parameter};
use aggrow_value::{Code, Constant, Result, Value, bail, codes, ensure};

use super::Parser;
use super::expression::WRONG_ARGUMENT_COUNT;
use super::variables::check_user_name;
use crate::{Expr, Loop, LoopKind, Switch, Variable};

codes! {
    BRANCHES_NOT_ARRAY = 40061, NO_BRANCHES = 40068, IF_NULL_NEEDS_TWO = 1257300, REDUCE_NAMES_CLASH = 9298401,
    MAP_NAMES_CLASH = 9375801, FILTER_NAMES_CLASH = 9375802,
}

type Form = fn(&mut Parser<'_>, &str, Value<'_>) -> Result<Expr>;

pub(super) const FORMS: &[(&str, Form)] = &[
    ("$literal", |_, _, value| {
        Ok(Expr::Constant(Constant::new(value)))
    }),
    ("$const", |_, _, value| {
        Ok(Expr::Constant(Constant::new(value)))
    }),
    ("$and", |parser, _, operands| {
        parser.positional(operands).map(Expr::And)
    }),
    ("$or", |parser, _, operands| {
        parser.positional(operands).map(Expr::Or)
    }),
    ("$ifNull", if_null),
    ("$cond", cond),
    ("$switch", switch),
    ("$let", bind),
    ("$map", map),
    ("$filter", filter),
    ("$reduce", reduce),
    ("$expr", |parser, _, operand| parser.expression(operand)),
    ("$function", |parser, name, arguments| {
        parser.function(name, arguments)
    }),
    ("$meta", |parser, _, kind| parser.meta(kind)),
    ("$getField", |parser, name, arguments| {
        parser.get_field(name, arguments)
    }),
    ("$setField", |parser, name, arguments| {
        parser.set_field(name, arguments)
    }),
    ("$unsetField", |parser, name, arguments| {
        parser.unset_field(name, arguments)
    }),
    ("$zip", |parser, name, arguments| {
        parser.zip(name, arguments)
    }),
    ("$median", |parser, name, arguments| {
        parser.median(name, arguments)
    }),
    ("$percentile", |parser, name, arguments| {
        parser.percentile(name, arguments)
    }),
    ("$rand", |parser, name, arguments| {
        parser.rand(name, arguments)
    }),
    ("$currentDate", |parser, name, arguments| {
        parser.current_date(name, arguments)
    }),
    ("$createUUID", |parser, name, arguments| {
        parser.create_uuid(name, arguments)
    }),
    ("$sigmoid", |parser, name, arguments| {
        parser.sigmoid(name, arguments)
    }),
    ("$similarityCosine", |parser, name, arguments| {
        parser.similarity(&SIMILARITY_COSINE, name, arguments)
    }),
    ("$similarityDotProduct", |parser, name, arguments| {
        parser.similarity(&SIMILARITY_DOT_PRODUCT, name, arguments)
    }),
    ("$similarityEuclidean", |parser, name, arguments| {
        parser.similarity(&SIMILARITY_EUCLIDEAN, name, arguments)
    }),
];

pub(super) const fn required(name: &'static str, if_omitted: i32) -> Parameter {
    Parameter::required(name, Code(if_omitted))
}

pub(super) const fn optional(name: &'static str) -> Parameter {
    Parameter::optional(name)
}

const COND: Named = Named {
    parameters: &[
        required("if", 17080),
        required("then", 17081),
        required("else", 17082),
    ],
    if_not_object: WRONG_ARGUMENT_COUNT,
    if_unknown: Code(17083),
};
const SWITCH: Named = Named {
    parameters: &[required("branches", NO_BRANCHES.0), optional("default")],
    if_not_object: Code(40060),
    if_unknown: Code(40067),
};
const BRANCH: Named = Named {
    parameters: &[required("case", 40064), required("then", 40065)],
    if_not_object: Code(40062),
    if_unknown: Code(40063),
};
const LET: Named = Named {
    parameters: &[required("vars", 16876), required("in", 16877)],
    if_not_object: Code(16874),
    if_unknown: Code(16875),
};
const MAP: Named = Named {
    parameters: &[
        required("input", 16880),
        required("in", 16882),
        optional("as"),
        optional("arrayIndexAs"),
    ],
    if_not_object: Code(16878),
    if_unknown: Code(16879),
};
const FILTER: Named = Named {
    parameters: &[
        required("input", 28648),
        required("cond", 28650),
        optional("as"),
        optional("arrayIndexAs"),
        optional("limit"),
    ],
    if_not_object: Code(28646),
    if_unknown: Code(28647),
};
const REDUCE: Named = Named {
    parameters: &[
        required("input", 40077),
        required("initialValue", 40078),
        required("in", 40079),
        optional("as"),
        optional("arrayIndexAs"),
        optional("valueAs"),
    ],
    if_not_object: Code(40075),
    if_unknown: Code(40076),
};

fn if_null(parser: &mut Parser<'_>, _: &str, operands: Value<'_>) -> Result<Expr> {
    let operands = parser.positional(operands)?;
    ensure!(
        operands.len() >= 2,
        IF_NULL_NEEDS_TWO,
        "$ifNull takes at least 2 arguments, not {}",
        operands.len()
    );
    Ok(Expr::IfNull(operands))
}

fn cond(parser: &mut Parser<'_>, name: &str, arguments: Value<'_>) -> Result<Expr> {
    let parts = match arguments {
        Value::Object(_) => parser.expressions(&parser.named(name, arguments, &COND)?)?,
        _ => parser.positional(arguments)?,
    };
    let count = parts.len();
    let Ok([case, then, otherwise]) = <[Expr; 3]>::try_from(parts) else {
        bail!(WRONG_ARGUMENT_COUNT, "$cond takes 3 arguments, not {count}");
    };
    Ok(Expr::Switch(Box::new(Switch {
        branches: vec![(case, then)],
        default: Some(otherwise),
        folds_dead_branches: true,
        span: None,
    })))
}

fn switch(parser: &mut Parser<'_>, name: &str, arguments: Value<'_>) -> Result<Expr> {
    let arguments = parser.named(name, arguments, &SWITCH)?;
    let Value::Array(written) = arguments[0] else {
        bail!(
            BRANCHES_NOT_ARRAY,
            "$switch takes an array of branches, not {}",
            arguments[0].type_name()
        );
    };
    ensure!(
        !written.is_empty(),
        NO_BRANCHES,
        "$switch needs at least one branch"
    );
    let mut branches = Vec::new();
    for &branch in written {
        let parts = parser.named("a branch of $switch", branch, &BRANCH)?;
        branches.push((parser.expression(parts[0])?, parser.expression(parts[1])?));
    }
    let default = optional_expression(parser, arguments[1])?;
    Ok(Expr::Switch(Box::new(Switch {
        branches,
        default,
        folds_dead_branches: false,
        span: parser.span(name),
    })))
}

fn optional_expression(parser: &mut Parser<'_>, value: Value<'_>) -> Result<Option<Expr>> {
    (!value.is_missing())
        .then(|| parser.expression(value))
        .transpose()
}

fn bind(parser: &mut Parser<'_>, name: &str, arguments: Value<'_>) -> Result<Expr> {
    let arguments = parser.named(name, arguments, &LET)?;
    let written = match arguments[0] {
        Value::Object(written) => written,
        Value::Array([]) => &[],
        other => {
            let code = if other.as_array().is_some() {
                Code::FAILED_TO_PARSE
            } else {
                Code::EXPECTED_OBJECT
            };
            bail!(
                code,
                "$let takes an object of variables, not {}",
                other.type_name()
            );
        }
    };
    let mut names = Vec::new();
    let mut bindings = Vec::new();
    for &(name, value) in written {
        parser.at(name, |_| check_user_name(name))?;
        let variable = parser.variables.fresh();
        names.push((name, variable));
        bindings.push((variable, parser.expression(value)?));
    }
    let body = parser.with_variables(&names, |parser| parser.expression(arguments[1]))?;
    Ok(Expr::Let(bindings, Box::new(body)))
}

/// A loop's variable, under the name that the pipeline gives it or else under its usual one.
fn loop_variable<'v>(
    parser: &mut Parser<'_>,
    written: Value<'v>,
    usual: &'v str,
) -> Result<(&'v str, Variable)> {
    let name = match written {
        Value::Missing => usual,
        Value::String(name) => parser.at(name, |_| check_user_name(name)).map(|()| name)?,
        _ => bail!(
            Code::FAILED_TO_PARSE,
            "a variable's name is a string, not {written}"
        ),
    };
    Ok((name, parser.variables.fresh()))
}

/// The parts that all loops share, from their first four arguments.
fn each_item(
    parser: &mut Parser<'_>,
    name: &str,
    arguments: &[Value<'_>],
    kind: LoopKind,
    running: Option<(&str, Variable)>,
) -> Result<Expr> {
    let input = parser.expression(arguments[0])?;
    let item @ (item_name, item_variable) = loop_variable(parser, arguments[2], "this")?;
    let index @ (_, index_variable) = loop_variable(parser, arguments[3], "IDX")?;
    let (names, if_clashing) = match kind {
        LoopKind::Map => (
            vec![Value::String(item_name), arguments[3]],
            MAP_NAMES_CLASH,
        ),
        LoopKind::Filter { .. } => (
            vec![Value::String(item_name), arguments[3]],
            FILTER_NAMES_CLASH,
        ),
        LoopKind::Reduce { .. } => (
            vec![arguments[2], arguments[3], arguments[5]],
            REDUCE_NAMES_CLASH,
        ),
    };
    for (at, given) in names
        .iter()
        .enumerate()
        .filter(|(_, given)| !given.is_missing())
    {
        ensure!(
            !names[..at].contains(given),
            if_clashing,
            "{name} has two variables named {given}"
        );
    }
    let variables: Vec<_> = [Some(item), running, Some(index)]
        .into_iter()
        .flatten()
        .collect();
    let body = parser.with_variables(&variables, |parser| parser.expression(arguments[1]))?;
    Ok(Expr::Loop(Box::new(Loop {
        kind,
        input,
        item: item_variable,
        index: index_variable,
        body,
        span: parser.span(name),
    })))
}

fn map(parser: &mut Parser<'_>, name: &str, arguments: Value<'_>) -> Result<Expr> {
    let arguments = parser.named(name, arguments, &MAP)?;
    each_item(parser, name, &arguments, LoopKind::Map, None)
}

fn filter(parser: &mut Parser<'_>, name: &str, arguments: Value<'_>) -> Result<Expr> {
    let arguments = parser.named(name, arguments, &FILTER)?;
    let limit = optional_expression(parser, arguments[4])?;
    each_item(parser, name, &arguments, LoopKind::Filter { limit }, None)
}

fn reduce(parser: &mut Parser<'_>, name: &str, arguments: Value<'_>) -> Result<Expr> {
    let mut arguments = parser.named(name, arguments, &REDUCE)?;
    // `initialValue` is missed before `in` is, but belongs after the arguments that all loops share.
    arguments[1..5].rotate_left(1);
    let initial = parser.expression(arguments[4])?;
    let running @ (_, value) = loop_variable(parser, arguments[5], "value")?;
    each_item(
        parser,
        name,
        &arguments,
        LoopKind::Reduce { initial, value },
        Some(running),
    )
}
