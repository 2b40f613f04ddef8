//! The projection of `find`. `$project` does most of it; `$slice`, `$elemMatch` and the positional `$`, which a pipeline
//! lacks, are applied to its documents.

use aggrow_engine::PreparedQuery;
use aggrow_functions::Comparison;
use aggrow_functions::query::{Query, Test, matches_at};
use aggrow_plan::{Predicate, Stage};
use aggrow_value::{
    Arena, Collation, Error, Field, Name, Path, Result, Value, bail, codes, ensure, error,
};

use crate::commands::Command;

codes! {
    POSITIONAL_AND_ELEM_MATCH = 31255, ELEM_MATCH_AND_POSITIONAL = 31256, ELEM_MATCH_NOT_OBJECT = 31274,
    ELEM_MATCH_NESTED = 31275, TWO_POSITIONALS = 31276, POSITIONAL_NOT_LAST = 31394, POSITIONAL_EXCLUDED = 31395,
    NO_POSITION = 51246, POSITION_PAST_END = 51247,
}

/// The field in which the positional operator gets the document as the filter saw it.
const ORIGINAL: &str = "\u{1}original";

/// Conditions, each met by passing any of its tests.
type Tests = Vec<(Path, Vec<Test>)>;

#[derive(Default)]
pub struct Projection {
    /// Each with how many items to skip, from the end if negative, and how many to keep.
    slices: Vec<(Path, i64, i64)>,
    first_matches: Tests,
    /// With the filter's conditions.
    positional: Option<(Path, Tests)>,
    collation: Collation,
}

/// What is read of a projection, before it is known whether that includes or excludes.
#[derive(Default)]
struct Draft<'a> {
    /// The fields that `$project` can take; and all, as an inclusion would name them.
    plain: Vec<Field<'a>>,
    included: Vec<Field<'a>>,
    slices: Vec<(&'a str, i64, i64)>,
    first_matches: Vec<Field<'a>>,
    positional: Option<&'a str>,
}

fn is_flag(value: Value<'_>) -> bool {
    value.is_number() || matches!(value, Value::Bool(_))
}

/// `None` for the expression of that name.
fn slice_of(operand: Value<'_>) -> Option<(i64, i64)> {
    match operand {
        Value::Array([skip, count]) => skip
            .as_truncated_i64()
            .zip(count.as_truncated_i64().filter(|&count| count > 0)),
        _ => operand
            .as_truncated_i64()
            .map(|count| (count.min(0), count.saturating_abs())),
    }
}

impl<'a> Draft<'a> {
    fn read(&mut self, prefix: &str, fields: &[Field<'a>], arena: &'a Arena) -> Result<()> {
        for &(name, value) in fields {
            let path = &*arena.alloc_str(&format!("{prefix}{name}"));
            ensure!(
                !path.contains(".$."),
                POSITIONAL_NOT_LAST,
                "the positional $ can only end a path"
            );
            match (value, path.strip_suffix(".$")) {
                (_, Some(array)) if is_flag(value) => {
                    ensure!(
                        value.is_truthy(),
                        POSITIONAL_EXCLUDED,
                        "the positional $ cannot exclude"
                    );
                    let (is_alone, is_first) = (
                        self.first_matches.is_empty(),
                        self.positional.replace(array).is_none(),
                    );
                    ensure!(
                        is_alone,
                        ELEM_MATCH_AND_POSITIONAL,
                        "$elemMatch rules out a positional $"
                    );
                    ensure!(
                        is_first,
                        TWO_POSITIONALS,
                        "only one positional $ is allowed"
                    );
                    self.add_plain((array, value));
                }
                (Value::Object(&[("$slice", operand)]), _)
                    if let Some((skip, count)) = slice_of(operand) =>
                {
                    self.slices.push((path, skip, count));
                    self.included.push((path, Value::Bool(true)));
                }
                (Value::Object([("$elemMatch", operand)]), _) => {
                    ensure!(
                        operand.as_object().is_some(),
                        ELEM_MATCH_NOT_OBJECT,
                        "$elemMatch takes an object"
                    );
                    ensure!(
                        !path.contains('.'),
                        ELEM_MATCH_NESTED,
                        "$elemMatch cannot project a nested field"
                    );
                    ensure!(
                        self.positional.is_none(),
                        POSITIONAL_AND_ELEM_MATCH,
                        "a positional $ rules out $elemMatch"
                    );
                    self.first_matches.push((path, value));
                    // It takes its place among the computed fields.
                    self.included
                        .push((path, Value::String(arena.alloc_str(&format!("${path}")))));
                }
                (Value::Object(inner @ [(first, _), ..]), _) if !first.starts_with('$') => {
                    self.read(&format!("{path}."), inner, arena)?;
                }
                _ => self.add_plain((path, value)),
            }
        }
        Ok(())
    }

    fn add_plain(&mut self, field: Field<'a>) {
        self.plain.push(field);
        self.included.push(field);
    }

    /// Whether the fields that it does not name are left out.
    fn is_inclusion(&self) -> bool {
        let decides = |&(name, value): &Field<'_>| match value {
            Value::Object([("$meta", _)]) => None,
            _ if is_flag(value) => (name != "_id").then_some(value.is_truthy()),
            _ => Some(true),
        };
        let has_id = self
            .plain
            .iter()
            .any(|&(name, value)| name == "_id" && value.is_truthy());
        self.plain
            .iter()
            .find_map(decides)
            .unwrap_or(has_id || (self.slices.is_empty() && !self.first_matches.is_empty()))
    }
}

fn is_equality(test: &Test) -> bool {
    matches!(
        test,
        Test::Compare(Comparison::Equal, _) | Test::In(_) | Test::Regex(_)
    )
}

/// The conditions on fields that a filter consists of, and the collation that they are under.
fn tests_of(command: &Command<'_>, filter: &[Field<'_>]) -> Result<(Tests, Collation)> {
    let stage = [("$match", Value::Object(filter))];
    let query = command.pipeline(command.collection()?, &[Value::Object(&stage)])?;
    let plan = PreparedQuery::of(&query).written_plan();
    let collation = PreparedQuery::of(&query).collation();
    let conjuncts = if let Some(Stage::Match(predicate)) = plan.stages.last() {
        predicate.conjuncts()
    } else {
        &[]
    };
    // Besides a test, an `$or` counts that could be an `$in`.
    let test = |conjunct: &Predicate| {
        let branches = if let Query::Or(branches) = conjunct {
            branches
        } else {
            std::slice::from_ref(conjunct)
        };
        let Query::Field(path, _) = branches.first()? else {
            return None;
        };
        let own = |branch: &Predicate| match branch {
            Query::Field(own, test)
                if own == path && (branches.len() == 1 || is_equality(test)) =>
            {
                Some(test.clone())
            }
            _ => None,
        };
        Some((
            path.clone(),
            branches.iter().map(own).collect::<Option<_>>()?,
        ))
    };
    Ok((
        conjuncts.iter().filter_map(test).collect(),
        collation.clone(),
    ))
}

impl Projection {
    /// Adds the stage, and gives what is left to do after it.
    pub fn new<'a>(
        command: &Command<'a>,
        stages: &mut Vec<Value<'a>>,
    ) -> Result<Option<Projection>> {
        let (mut draft, mut projection) = (Draft::default(), Projection::default());
        draft.read("", command.object("projection")?, command.arena)?;
        let is_inclusion = draft.is_inclusion();
        let mut fields = if is_inclusion {
            draft.included.clone()
        } else {
            draft.plain.clone()
        };
        fields.extend(
            draft
                .positional
                .map(|_| (ORIGINAL, Value::String("$$ROOT"))),
        );
        if fields.len() < draft.included.len() {
            // Only to have overlapping paths refused.
            let all = Value::object(
                command.arena,
                draft
                    .included
                    .iter()
                    .map(|&(path, _)| (path, Value::Bool(true))),
            );
            command.pipeline(command.collection()?, &[command.stage("$project", all)])?;
        }
        let is_only_meta = |&(_, value): &Field<'_>| matches!(value, Value::Object([("$meta", _)]));
        let name = if !is_inclusion && fields.iter().all(is_only_meta) {
            "$set"
        } else {
            "$project"
        };
        stages.extend(
            (!fields.is_empty()).then(|| command.stage(name, Value::object(command.arena, fields))),
        );
        for (path, skip, count) in draft.slices {
            projection.slices.push((Path::parse(path)?, skip, count));
        }
        if !draft.first_matches.is_empty() {
            (projection.first_matches, projection.collation) =
                tests_of(command, &draft.first_matches)?;
        } else if let Some(path) = draft.positional {
            let tests;
            (tests, projection.collation) = tests_of(command, command.object("filter")?)?;
            projection.positional = Some((Path::parse(path)?, tests));
        }
        let is_needed = projection.slices.len() + projection.first_matches.len() > 0
            || projection.positional.is_some();
        Ok(is_needed.then_some(projection))
    }

    pub fn apply<'v>(&self, mut document: Value<'v>, arena: &'v Arena) -> Result<Value<'v>> {
        if let Some((path, tests)) = &self.positional {
            let position = self.position(document.get(ORIGINAL), tests)?;
            document = with_field(document, ORIGINAL, Value::Missing, arena);
            document = at_position(document, path, position, arena)?;
        }
        for (path, skip, count) in &self.slices {
            document = sliced(document, path, *skip, *count, arena);
        }
        for (path, test) in &self.first_matches {
            let items = document.get(&path[0]).as_array().unwrap_or_default();
            let found = self
                .first_match(items, &[], test)?
                .map(|index| Value::Array(&items[index..=index]));
            document = with_field(document, &path[0], found.unwrap_or(Value::Missing), arena);
        }
        Ok(document)
    }

    fn first_match(
        &self,
        items: &[Value<'_>],
        path: &[Name],
        tests: &[Test],
    ) -> Result<Option<usize>> {
        for ((index, item), test) in items
            .iter()
            .enumerate()
            .flat_map(|item| tests.iter().map(move |test| (item, test)))
        {
            if matches_at(
                Value::Array(std::slice::from_ref(item)),
                path,
                test,
                &self.collation,
            )? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Where in an array the filter matched.
    fn position(&self, document: Value<'_>, tests: &Tests) -> Result<Option<usize>> {
        let mut position = None;
        for (path, test) in tests {
            let (mut value, mut rest) = (document, &path[..]);
            while let (Value::Object(_), [name, after @ ..]) = (value, rest) {
                (value, rest) = (value.get(name), after);
            }
            let is_about_items =
                !rest.is_empty() || !matches!(test[..], [Test::Size(_) | Test::Schema(..)]);
            let items = value
                .as_array()
                .filter(|_| is_about_items)
                .unwrap_or_default();
            match (position, self.first_match(items, rest, test)?) {
                // MongoDB leaves open which of them counts.
                (Some(earlier), Some(index)) if earlier != index => {
                    return Err(Error::unsupported(
                        "a positional $ whose conditions match at different places; see $elemMatch",
                    ));
                }
                (_, index) => position = position.or(index),
            }
        }
        Ok(position)
    }
}

fn with_field<'v>(object: Value<'v>, name: &str, value: Value<'v>, arena: &'v Arena) -> Value<'v> {
    let replaced = |&(own, old): &Field<'v>| (own, if own == name { value } else { old });
    object.as_object().map_or(object, |fields| {
        Value::object(arena, fields.iter().map(replaced))
    })
}

/// Cuts the first array along the path to one item.
fn at_position<'v>(
    value: Value<'v>,
    path: &[Name],
    position: Option<usize>,
    arena: &'v Arena,
) -> Result<Value<'v>> {
    Ok(match (value, path) {
        (Value::Array(items), _) => {
            let Some(index) = position else {
                bail!(
                    NO_POSITION,
                    "the positional $ needs a condition on an array"
                )
            };
            let short = || {
                error!(
                    POSITION_PAST_END,
                    "the filter matched at a place that the projected array lacks"
                )
            };
            Value::Array(items.get(index..=index).ok_or_else(short)?)
        }
        (Value::Object(_), [name, rest @ ..]) => with_field(
            value,
            name,
            at_position(value.get(name), rest, position, arena)?,
            arena,
        ),
        _ => value,
    })
}

fn sliced<'v>(
    value: Value<'v>,
    path: &[Name],
    skip: i64,
    count: i64,
    arena: &'v Arena,
) -> Value<'v> {
    match (value, path) {
        (Value::Array(items), []) => {
            let len = items.len() as i64;
            let start = if skip < 0 {
                len.saturating_add(skip).max(0)
            } else {
                skip.min(len)
            };
            Value::Array(&items[start as usize..start.saturating_add(count).min(len) as usize])
        }
        (Value::Array(items), _) => {
            let inside = |&item: &Value<'v>| {
                item.as_object()
                    .map_or(item, |_| sliced(item, path, skip, count, arena))
            };
            Value::array(arena, items.iter().map(inside))
        }
        (Value::Object(_), [name, rest @ ..]) => with_field(
            value,
            name,
            sliced(value.get(name), rest, skip, count, arena),
            arena,
        ),
        _ => value,
    }
}
