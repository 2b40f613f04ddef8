//! The table of stages, and the parsers of the small ones.

use aggrow_functions::{Named, Parameter};
use aggrow_value::{Code, Path, PathSet, Result, Value, bail, codes, ensure, error};

use super::command::Target;
use super::{Category, Parser};
use crate::{Origin, Plan, Scan, Sort, Stage, Unwind};

codes! {
    LIMIT_IS_ZERO = 15958, SORT_NOT_OBJECT = 15973, NO_SORT_KEY = 15976, UNWIND_PATH_NUL = 16419, UNWIND_PATH_NOT_STRING = 28808,
    UNWIND_PRESERVE_NOT_BOOL = 28809, UNWIND_INDEX_NOT_STRING = 28810, UNWIND_NO_PATH = 28812, UNWIND_PATH_NO_DOLLAR = 28818,
    UNWIND_INDEX_DOLLAR = 28822, STAGE_NOT_ALONE = 40323, UNKNOWN_STAGE = 40324, NOT_FIRST_STAGE = 40602,
    INVALID_SKIP = 5107200, INVALID_LIMIT = 5107201, TOO_MANY_STAGES = 7749501,
}

const MAX_STAGES: usize = 1000;

/// Parses a stage from its name, as written, and its specification. One stage may stand for several of the plan.
type StageParser = fn(&mut Parser<'_>, &str, Value<'_>) -> Result<Vec<Stage>>;

pub(super) const STAGES: &[(&str, StageParser)] = &[
    ("$addFields", |parser, _, fields| parser.add_fields(fields)),
    ("$count", |parser, _, name| parser.count(name)),
    ("$group", |parser, _, fields| parser.group(fields)),
    ("$limit", limit),
    ("$match", |parser, _, query| Ok(vec![Stage::Match(parser.predicate(query)?)])),
    ("$project", |parser, _, fields| parser.project(fields)),
    ("$set", |parser, _, fields| parser.add_fields(fields)),
    ("$skip", |_, name, count| Ok(vec![Stage::Skip(whole_number(name, count, INVALID_SKIP)?)])),
    ("$sort", sort),
    ("$sortByCount", |parser, _, key| parser.sort_by_count(key)),
    ("$unset", |parser, _, paths| parser.unset(paths)),
    ("$unwind", unwind),
];

impl Parser<'_> {
    pub(super) fn pipeline(&mut self, pipeline: Value<'_>, target: &Target) -> Result<Plan> {
        let Value::Array(written) = pipeline else {
            bail!(Code::TYPE_MISMATCH, "a pipeline is an array of stages, not {}", pipeline.type_name());
        };
        ensure!(written.len() <= MAX_STAGES, TOO_MANY_STAGES, "a pipeline has at most {MAX_STAGES} stages");
        let collection = if let Target::Collection(name) = target { Some(name.clone()) } else { None };
        let origin = Origin::Scan(Scan { collection, paths: PathSet::Whole, filter: None });
        let mut plan = Plan { origin, stages: Vec::new(), collation: self.collation.clone() };
        for (index, &stage) in written.iter().enumerate() {
            let (name, specification) = self.stage_parts(index, stage)?;
            self.at(name, |parser| {
                if name == "$documents" {
                    let has_collection = matches!(target, Target::Collection(_));
                    ensure!(
                        !has_collection,
                        Code::INVALID_NAMESPACE,
                        "$documents needs db.aggregate(), with no collection"
                    );
                    ensure!(index == 0, NOT_FIRST_STAGE, "$documents can only be the first stage");
                    plan.origin = Origin::Documents(parser.expression(specification)?, parser.span(name));
                    return Ok(());
                }
                let known = STAGES.iter().find(|(known, _)| *known == name);
                let (_, parse) = known.ok_or_else(|| Category::Stage.unknown(name, UNKNOWN_STAGE))?;
                plan.stages.extend(parse(parser, name, specification)?);
                Ok(())
            })?;
        }
        let lacks_documents = *target == Target::Database && matches!(plan.origin, Origin::Scan(_));
        ensure!(!lacks_documents, Code::INVALID_NAMESPACE, "without a collection, the first stage must be $documents");
        Ok(plan)
    }

    fn stage_parts<'v>(&self, index: usize, stage: Value<'v>) -> Result<(&'v str, Value<'v>)> {
        let number = index + 1;
        match stage {
            Value::Object(&[only]) => Ok(only),
            Value::Object([]) => bail!(STAGE_NOT_ALONE, "stage {number} is empty"),
            Value::Object([(first, _), (second, _), ..]) => {
                Err(error!(STAGE_NOT_ALONE, "{second} shares its object with {first}; each stage needs its own")
                    .at(self.span(second)))
            }
            other => bail!(Code::TYPE_MISMATCH, "stage {number} must be an object, not {}", other.type_name()),
        }
    }
}

fn whole_number(stage: &str, value: Value<'_>, code: Code) -> Result<u64> {
    let number = value.as_exact_i64().and_then(|number| number.try_into().ok());
    number.ok_or_else(|| error!(code, "{stage} takes a whole number below 2^63 that is not negative, not {value}"))
}

fn limit(_: &mut Parser<'_>, name: &str, count: Value<'_>) -> Result<Vec<Stage>> {
    let count = whole_number(name, count, INVALID_LIMIT)?;
    ensure!(count > 0, LIMIT_IS_ZERO, "$limit must be at least 1");
    Ok(vec![Stage::Limit(count)])
}

fn sort(parser: &mut Parser<'_>, name: &str, keys: Value<'_>) -> Result<Vec<Stage>> {
    let Value::Object(keys) = keys else {
        bail!(SORT_NOT_OBJECT, "$sort takes an object such as {{a: 1}}, not {keys}")
    };
    ensure!(!keys.is_empty(), NO_SORT_KEY, "$sort needs at least one key");
    Ok(vec![Stage::Sort(Sort { by: parser.sort_by(keys)?, keep: PathSet::Whole, span: parser.span(name) })])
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
        other => bail!(UNWIND_PRESERVE_NOT_BOOL, "preserveNullAndEmptyArrays is true or false, not {other}"),
    };
    let index = match arguments[2] {
        Value::Missing => None,
        Value::String(path) if path.starts_with('$') => bail!(UNWIND_INDEX_DOLLAR, "includeArrayIndex takes no $"),
        Value::String(path) if !path.is_empty() => Some(Path::parse(path)?),
        other => bail!(UNWIND_INDEX_NOT_STRING, "includeArrayIndex takes a field's name, not {other}"),
    };
    let path = match arguments[0] {
        Value::Missing | Value::String("") => bail!(UNWIND_NO_PATH, "$unwind needs a path"),
        Value::String(text) => parser.at(text, |_| match text.strip_prefix('$') {
            Some(path) if path.contains('\0') => bail!(UNWIND_PATH_NUL, "{path:?} holds a NUL character"),
            Some(path) => Path::parse(path),
            None => bail!(UNWIND_PATH_NO_DOLLAR, "the path of $unwind starts with $: \"${text}\""),
        })?,
        other => bail!(UNWIND_PATH_NOT_STRING, "the path of $unwind is a string, not {}", other.type_name()),
    };
    Ok(vec![Stage::Unwind(Unwind { path, preserve, index })])
}
