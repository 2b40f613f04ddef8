//! The `find` command, as the pipeline that it stands for: `$match`, `$sort`, `$skip`, `$limit` and `$project`.
//!
//! Only the projection needs a parser of its own, since it has three operators that a pipeline lacks.

mod matching;
mod projection;

use aggrow_value::{Arena, Code, Error, Field, Result, Span, Value, bail, ensure, field};

use super::{Command, Hint, Target};

/// Options that concern a server's cursor, and not which documents it gives.
pub(super) const CURSOR_OPTIONS: &[&str] =
    &["allowPartialResults", "noCursorTimeout", "singleBatch"];

/// Those that need an index, a record's place, or a collection that grows.
const REFUSED_OPTIONS: &[&str] = &[
    "awaitData",
    "max",
    "min",
    "returnKey",
    "showRecordId",
    "tailable",
];

/// Those that become stages.
pub(super) const CLAUSES: &[&str] = &["filter", "sort", "skip", "limit", "projection"];

/// A `find` command as it was written.
#[derive(Clone, Copy)]
pub struct Find<'a> {
    pub fields: &'a [Field<'a>],
}

impl<'a> Find<'a> {
    pub(super) fn command(self, source: &'a str, arena: &'a Arena) -> Result<Command<'a>> {
        let collection = match field(self.fields, "find") {
            Value::String(name) if !name.is_empty() && !name.contains('\0') => name,
            other => bail!(
                Code::INVALID_NAMESPACE,
                "find takes a collection's name, not {other}"
            ),
        };
        let target = Target::Collection(collection.to_owned());
        let mut command = Command::new(source, target, Value::Missing);
        command.find = Some(self);
        command.is_query = true;
        for &(name, value) in &self.fields[1..] {
            if REFUSED_OPTIONS.contains(&name) {
                if value.is_truthy() && value != Value::Object(&[]) {
                    let refusal = Error::unsupported(format_args!("find's {name}"));
                    return Err(refusal.at(Span::locate(source, name)));
                }
            } else if !CLAUSES.contains(&name) && !CURSOR_OPTIONS.contains(&name) {
                command.set_option(name, value)?;
            }
        }
        command.pipeline = self.pipeline(source, arena)?;
        let sort = field(self.fields, "sort");
        if !sort.get("$natural").is_missing() {
            let order = Hint::parse(sort)?;
            ensure!(
                command.hint.is_none() || command.hint == order,
                Code::BAD_VALUE,
                "a sort by $natural takes no other hint"
            );
            command.hint = order;
        }
        Ok(command)
    }

    /// A stage for each clause that is given and not empty.
    fn pipeline(self, source: &str, arena: &'a Arena) -> Result<Value<'a>> {
        let mut stages = Vec::new();
        for &clause in CLAUSES {
            let Some(&(name, value)) = self.fields.iter().find(|(name, _)| *name == clause) else {
                continue;
            };
            let stage =
                stage_of(name, value).map_err(|error| error.at(Span::locate(source, name)))?;
            stages.extend(stage.map(|stage| Value::object(arena, [stage])));
        }
        Ok(Value::array(arena, stages))
    }

    fn filter(self) -> &'a [Field<'a>] {
        field(self.fields, "filter").as_object().unwrap_or_default()
    }

    /// If there is one, it is the last stage of the command's pipeline.
    pub(super) fn projection(self) -> Option<&'a [Field<'a>]> {
        field(self.fields, "projection")
            .as_object()
            .filter(|fields| !fields.is_empty())
    }
}

fn stage_of<'a>(clause: &str, value: Value<'a>) -> Result<Option<Field<'a>>> {
    if let "skip" | "limit" = clause {
        if value.is_nullish() {
            return Ok(None);
        }
        let Some(count) = saturated(value) else {
            bail!(
                Code::TYPE_MISMATCH,
                "{clause} takes a number, not {}",
                value.type_name()
            );
        };
        ensure!(count >= 0, Code::BAD_VALUE, "{clause} cannot be negative");
        let stage = if clause == "skip" { "$skip" } else { "$limit" };
        return Ok((count > 0).then_some((stage, Value::Long(count))));
    }
    let Value::Object(fields) = value else {
        bail!(
            Code::TYPE_MISMATCH,
            "{clause} takes an object, not {}",
            value.type_name()
        );
    };
    Ok(match clause {
        _ if fields.is_empty() => None,
        "filter" => Some(("$match", value)),
        "projection" => Some(("$project", value)),
        _ if value.get("$natural").is_missing() => Some(("$sort", value)),
        _ => None,
    })
}

/// The whole part of a number, or the nearest that 64 bits hold. NaN is 0.
fn saturated(number: Value<'_>) -> Option<i64> {
    number
        .as_truncated_i64()
        .or_else(|| Some(number.as_f64()? as i64))
}
