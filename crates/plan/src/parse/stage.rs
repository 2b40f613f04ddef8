//! The table of stages, and the parsers of the small ones.

use aggrow_functions::expressions::RAND;
use aggrow_functions::{Named, Parameter, SortBy, SortKey};
use aggrow_value::{
    Code, Constant, Path, Result, Rounding, Value, Variable, bail, codes, ensure, error,
};

use super::{Parser, fusion};
use crate::{Expr, Redact, Stage, Unwind};

codes! {
    LIMIT_IS_ZERO = 15958, SORT_NOT_OBJECT = 15973, NO_SORT_KEY = 15976, UNWIND_PATH_NUL = 16419, SIZE_NOT_NUMBER = 28746,
    SIZE_NOT_POSITIVE = 28747, UNWIND_PATH_NOT_STRING = 28808, UNWIND_PRESERVE_NOT_BOOL = 28809,
    UNWIND_INDEX_NOT_STRING = 28810, UNWIND_NO_PATH = 28812, UNWIND_PATH_NO_DOLLAR = 28818, UNWIND_INDEX_DOLLAR = 28822,
    REPLACE_NOT_OBJECT = 40229, INVALID_SKIP = 5107200, INVALID_LIMIT = 5107201,
}

/// Parses a stage from its name, as written, and its specification. One stage may stand for several of the plan.
type StageParser = fn(&mut Parser<'_>, &str, Value<'_>) -> Result<Vec<Stage>>;

pub(super) const STAGES: &[(&str, StageParser)] = &[
    ("$addFields", |parser, _, fields| parser.add_fields(fields)),
    ("$bucket", |parser, name, options| {
        parser.bucket(name, options)
    }),
    ("$bucketAuto", |parser, name, options| {
        parser.bucket_auto(name, options)
    }),
    ("$count", |parser, _, name| parser.count(name)),
    ("$densify", |parser, name, options| {
        parser.densify(name, options)
    }),
    ("$facet", |parser, _, facets| parser.facet(facets)),
    ("$fill", |parser, name, options| parser.fill(name, options)),
    ("$geoNear", |parser, name, options| {
        parser.geo_near(name, options)
    }),
    ("$graphLookup", |parser, name, options| {
        parser.graph_lookup(name, options)
    }),
    ("$group", |parser, _, fields| parser.group(fields)),
    ("$limit", limit),
    ("$lookup", |parser, name, options| {
        parser.lookup(name, options)
    }),
    ("$match", |parser, _, query| parser.matching(query)),
    ("$merge", |parser, name, options| {
        parser.merge(name, options)
    }),
    ("$out", |parser, name, options| parser.out(name, options)),
    ("$project", |parser, _, fields| parser.project(fields)),
    ("$rankFusion", fusion::misplaced),
    ("$redact", redact),
    ("$replaceRoot", |parser, name, options| {
        replace(
            parser,
            name,
            parser
                .options(name, options, REPLACE_NOT_OBJECT, &["newRoot"])?
                .required_any("newRoot")?,
        )
    }),
    ("$replaceWith", replace),
    ("$sample", |parser, name, options| {
        parser.in_written_order(options, &[SIZE_NOT_POSITIVE], |parser, part| {
            sample(parser, name, part)
        })
    }),
    ("$score", |parser, name, options| {
        parser.score(name, options)
    }),
    ("$scoreFusion", fusion::misplaced),
    ("$set", |parser, _, fields| parser.add_fields(fields)),
    ("$setWindowFields", |parser, name, options| {
        parser.set_window_fields(name, options)
    }),
    ("$skip", |_, name, count| {
        Ok(vec![Stage::Skip(whole_number(name, count, INVALID_SKIP)?)])
    }),
    ("$sort", sort),
    ("$sortByCount", |parser, name, key| {
        parser.sort_by_count(name, key)
    }),
    ("$unionWith", |parser, name, options| {
        parser.union_with(name, options)
    }),
    ("$unset", |parser, _, paths| parser.unset(paths)),
    ("$unwind", unwind),
    ("$vectorSearch", |parser, name, options| {
        parser.vector_search(name, options)
    }),
];

fn replace(parser: &mut Parser<'_>, name: &str, replacement: Value<'_>) -> Result<Vec<Stage>> {
    Ok(vec![Stage::Replace(
        parser.expression(replacement)?,
        parser.span(name),
    )])
}

fn redact(parser: &mut Parser<'_>, name: &str, verdict: Value<'_>) -> Result<Vec<Stage>> {
    let current = parser.variables.fresh();
    let verdicts = [("KEEP", "keep"), ("PRUNE", "prune"), ("DESCEND", "descend")];
    let verdicts =
        verdicts.map(|(name, word)| (name, Expr::Constant(Constant::fixed(Value::String(word)))));
    let names = verdicts
        .into_iter()
        .chain([("CURRENT", Expr::Path(current, Path::default()))]);
    let verdict = parser.with_names(names, |parser| parser.expression(verdict))?;
    Ok(vec![Stage::Redact(Redact {
        current,
        verdict,
        span: parser.span(name),
    })])
}

const SAMPLE: Named = Named {
    parameters: &[Parameter::required("size", Code(28749))],
    if_not_object: Code(28745),
    if_unknown: Code(28748),
};

/// A top-k by a random number.
fn sample(parser: &mut Parser<'_>, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
    let written = parser.named(name, specification, &SAMPLE)?[0];
    let size = match (written, written.as_f64()) {
        (Value::Decimal(size), _) if let Some(size) = size.to_i64(Rounding::HalfEven) => size,
        (_, Some(size)) => size as i64,
        (_, None) => bail!(
            SIZE_NOT_NUMBER,
            "the size of $sample is a number, not {written}"
        ),
    };
    ensure!(
        size > 0,
        SIZE_NOT_POSITIVE,
        "the size of $sample must be at least 1, not {written}"
    );
    let random = Expr::call(&RAND, []);
    let sort = parser.sorting(
        SortBy(vec![SortKey::metadata(Variable::RANDOM, true)]),
        name,
    );
    Ok(vec![
        Stage::Annotate(Variable::RANDOM, random),
        sort,
        Stage::Limit(size as u64),
    ])
}

fn whole_number(stage: &str, value: Value<'_>, code: Code) -> Result<u64> {
    let number = value
        .as_exact_i64()
        .and_then(|number| number.try_into().ok());
    number.ok_or_else(|| {
        error!(
            code,
            "{stage} takes a whole number below 2^63 that is not negative, not {value}"
        )
    })
}

fn limit(_: &mut Parser<'_>, name: &str, count: Value<'_>) -> Result<Vec<Stage>> {
    let count = whole_number(name, count, INVALID_LIMIT)?;
    ensure!(count > 0, LIMIT_IS_ZERO, "$limit must be at least 1");
    Ok(vec![Stage::Limit(count)])
}

fn sort(parser: &mut Parser<'_>, name: &str, keys: Value<'_>) -> Result<Vec<Stage>> {
    let Value::Object(keys) = keys else {
        bail!(
            SORT_NOT_OBJECT,
            "$sort takes an object such as {{a: 1}}, not {keys}"
        )
    };
    ensure!(
        !keys.is_empty(),
        NO_SORT_KEY,
        "$sort needs at least one key"
    );
    let by = parser.sort_by(keys)?;
    Ok(vec![parser.sorting(by, name)])
}

const UNWIND: Named = Named {
    parameters: &[
        Parameter::optional("path"),
        Parameter::optional("preserveNullAndEmptyArrays"),
        Parameter::optional("includeArrayIndex"),
    ],
    if_not_object: Code(15981),
    if_unknown: Code(28811),
};

fn unwind(parser: &mut Parser<'_>, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
    let arguments = match specification {
        Value::String(_) => vec![specification, Value::Missing, Value::Missing],
        _ => parser.named(name, specification, &UNWIND)?,
    };
    let preserve = match arguments[1] {
        Value::Missing => false,
        Value::Bool(preserve) => preserve,
        other => bail!(
            UNWIND_PRESERVE_NOT_BOOL,
            "preserveNullAndEmptyArrays is true or false, not {other}"
        ),
    };
    let index = match arguments[2] {
        Value::Missing => None,
        Value::String(path) if path.starts_with('$') => {
            bail!(UNWIND_INDEX_DOLLAR, "includeArrayIndex takes no $")
        }
        Value::String(path) if !path.is_empty() => Some(Path::parse(path)?),
        other => bail!(
            UNWIND_INDEX_NOT_STRING,
            "includeArrayIndex takes a field's name, not {other}"
        ),
    };
    let path = match arguments[0] {
        Value::Missing | Value::String("") => bail!(UNWIND_NO_PATH, "$unwind needs a path"),
        Value::String(text) => parser.at(text, |_| match text.strip_prefix('$') {
            Some(path) if path.contains('\0') => {
                bail!(UNWIND_PATH_NUL, "{path:?} holds a NUL character")
            }
            Some(path) => Path::parse(path),
            None => bail!(
                UNWIND_PATH_NO_DOLLAR,
                "the path of $unwind starts with $: \"${text}\""
            ),
        })?,
        other => bail!(
            UNWIND_PATH_NOT_STRING,
            "the path of $unwind is a string, not {}",
            other.type_name()
        ),
    };
    Ok(vec![Stage::Unwind(Unwind {
        path,
        preserve,
        index,
    })])
}
