//! The projection of `find`: a `$project`, and then a `$set` that narrows arrays where they lie.
//!
//! ```text
//! {title: 1, tags: {$slice: 2}, "scores.$": 1}
//!
//! Project  title, tags, scores, $position = $matchPosition(the filter's fields, the filter)
//! Set      tags = $sliceAt($tags, [], 0, 2), scores = $itemAt($scores, [], $position), $position = missing
//! ```
//!
//! There are two stages because computed fields and the filter see the arrays whole, and a narrowed one keeps its place.

use aggrow_functions::Function;
use aggrow_functions::find::{ITEM_AT, SLICE_AT};
use aggrow_value::{
    Code, Constant, Field, Name, Path, PathSet, Result, Value, Variable, bail, codes, ensure,
};

use super::matching::{FIRST_MATCH, MATCH_POSITION, finder};
use super::{Find, saturated};
use crate::parse::Parser;
use crate::parse::projection::{
    Draft, EXPRESSION_IN_EXCLUSION, INCLUSION_IN_EXCLUSION, is_flag, is_operator, joined,
};
use crate::{Action, Collection, Expr, Fields, Mode, Projection, Stage};

codes! {
    NOT_ALLOWED_HERE = 224, POSITIONAL_AND_ELEM_MATCH = 31255, ELEM_MATCH_AND_POSITIONAL = 31256,
    POSITIONAL_WITH_OBJECT = 31271, ELEM_MATCH_NOT_OBJECT = 31274, ELEM_MATCH_NESTED = 31275, TWO_POSITIONALS = 31276,
    POSITIONAL_WITH_LITERAL = 31308, POSITIONAL_NOT_LAST = 31394, POSITIONAL_EXCLUDED = 31395,
    POSITIONAL_WITHOUT_PATH = 5392900,
}

/// The field that carries the filter's position from the first stage to the second. No projection can name it.
const POSITION: &str = "$position";

/// A projection while it is read. The draft lists the paths of the three operators too, so that overlaps are refused.
#[derive(Default)]
struct FindDraft {
    draft: Draft,
    slices: Vec<Slice>,
    first_matches: Vec<(Name, Expr)>,
    positional: Option<Path>,
}

struct Slice {
    path: Path,
    /// From the end, if it is negative.
    skip: i64,
    count: i64,
}

impl Slice {
    /// `None` if the operand can only be that of the expression `$slice`.
    fn new(path: &Path, operand: Value<'_>) -> Option<Slice> {
        let path = path.clone();
        if let Value::Array(&[skip, count]) = operand {
            let count = saturated(count).filter(|&count| count > 0)?;
            return Some(Slice {
                path,
                skip: saturated(skip)?,
                count,
            });
        }
        let count = saturated(operand)?;
        Some(Slice {
            path,
            skip: count.min(0),
            count: count.saturating_abs(),
        })
    }
}

impl Parser<'_> {
    pub(in crate::parse) fn find_projection(
        &mut self,
        find: Find<'_>,
        fields: &[Field<'_>],
    ) -> Result<Vec<Stage>> {
        // On a view MongoDB runs a pipeline, and the projection is then that of a pipeline.
        let metadata = self.settings.catalog.metadata(&Collection::Start)?;
        if metadata
            .is_some_and(|metadata| !metadata.get().get("options").get("viewOn").is_missing())
        {
            return self.project(Value::Object(fields));
        }
        let mut projection = FindDraft::default();
        self.find_fields(&mut projection, &Path::default(), fields)?;
        if projection.positional.is_some() {
            let position = self.position(find.filter())?;
            projection.draft.compute(&Path::split(POSITION), position)?;
        }
        Ok(projection.finish())
    }

    fn find_fields(
        &mut self,
        projection: &mut FindDraft,
        parent: &Path,
        fields: &[Field<'_>],
    ) -> Result<()> {
        for &(name, value) in fields {
            self.at(name, |parser| {
                parser.find_field(projection, parent, name, value)
            })?;
        }
        Ok(())
    }

    fn find_field(
        &mut self,
        projection: &mut FindDraft,
        parent: &Path,
        name: &str,
        value: Value<'_>,
    ) -> Result<()> {
        ensure!(
            !name.contains(".$."),
            POSITIONAL_NOT_LAST,
            "the positional $ can only end a path"
        );
        if let Some(array) = name.strip_suffix(".$") {
            ensure!(
                !array.is_empty(),
                POSITIONAL_WITHOUT_PATH,
                "the positional $ follows the path of an array"
            );
            return projection.add_positional(joined(parent, array)?, value);
        }
        let path = joined(parent, name)?;
        match value {
            Value::Object(&[("$slice", operand)]) => {
                if let Some(slice) = Slice::new(&path, operand)
                    && projection.draft.insert(&path, Action::Listed).is_ok()
                {
                    projection.slices.push(slice);
                    return Ok(());
                }
                // What fails as the operator of `find` is read again as the expression of that name.
                ensure!(
                    projection.draft.mode != Some(Mode::Exclude),
                    EXPRESSION_IN_EXCLUSION,
                    "this $slice overlaps another path, or is an expression among fields that are dropped"
                );
            }
            Value::Object(&[("$elemMatch", operand)]) => {
                return self.first_match(projection, &path, operand);
            }
            Value::Object(inner @ [_, ..]) if !is_operator(value) => {
                return self.find_fields(projection, &path, inner);
            }
            _ => {}
        }
        self.project_fields(&mut projection.draft, parent, &[(name, value)])
    }

    fn first_match(
        &mut self,
        projection: &mut FindDraft,
        path: &Path,
        operand: Value<'_>,
    ) -> Result<()> {
        let Value::Object(conditions) = operand else {
            bail!(
                ELEM_MATCH_NOT_OBJECT,
                "$elemMatch takes an object, not {operand}"
            );
        };
        let [name] = &path[..] else {
            bail!(
                ELEM_MATCH_NESTED,
                "$elemMatch cannot project a nested field"
            );
        };
        ensure!(
            projection.positional.is_none(),
            POSITIONAL_AND_ELEM_MATCH,
            "a positional $ rules out $elemMatch"
        );
        refuse_operator(conditions, "$where", Code::BAD_VALUE, "$elemMatch")?;
        refuse_operator(conditions, "$jsonSchema", NOT_ALLOWED_HERE, "$elemMatch")?;
        let condition = [("$elemMatch", operand)];
        let filter = [("", Value::Object(&condition))];
        // This reports its faults now, and at their places.
        self.predicate(&filter)?;
        projection.draft.insert(path, Action::Listed)?;
        let arguments = vec![top_field(name), Expr::constant(Value::Object(&filter))];
        projection
            .first_matches
            .push((name.clone(), Expr::call(&FIRST_MATCH, arguments)));
        Ok(())
    }

    /// The index at which the filter matches. It reads only the fields that the filter tests.
    fn position(&self, filter: &[Field<'_>]) -> Result<Expr> {
        refuse_operator(filter, "$text", Code::BAD_VALUE, "the positional $")?;
        refuse_operator(filter, "$expr", NOT_ALLOWED_HERE, "the positional $")?;
        refuse_operator(filter, "$jsonSchema", NOT_ALLOWED_HERE, "the positional $")?;
        let finder = finder(Value::Object(filter), &self.collation)?;
        let mut names: Vec<&Name> = finder.paths().filter_map(|path| path.first()).collect();
        names.sort();
        names.dedup();
        let tested = names
            .into_iter()
            .map(|name| (name.clone(), top_field(name)));
        let arguments = vec![
            Expr::Object(tested.collect()),
            Expr::constant(Value::Object(filter)),
        ];
        Ok(Expr::call(&MATCH_POSITION, arguments))
    }
}

impl FindDraft {
    fn add_positional(&mut self, array: Path, value: Value<'_>) -> Result<()> {
        ensure!(
            value.as_object().is_none(),
            POSITIONAL_WITH_OBJECT,
            "the positional $ takes 1 or true, not an object"
        );
        ensure!(
            is_flag(value),
            POSITIONAL_WITH_LITERAL,
            "the positional $ takes 1 or true, not {value}"
        );
        ensure!(
            value.is_truthy(),
            POSITIONAL_EXCLUDED,
            "the positional $ cannot exclude"
        );
        ensure!(
            self.first_matches.is_empty(),
            ELEM_MATCH_AND_POSITIONAL,
            "$elemMatch rules out a positional $"
        );
        ensure!(
            self.positional.is_none(),
            TWO_POSITIONALS,
            "only one positional $ is allowed"
        );
        self.draft.insert(&array, Action::Listed)?;
        self.draft
            .decide(Mode::Include, &array, INCLUSION_IN_EXCLUSION)?;
        self.positional = Some(array);
        Ok(())
    }

    /// If no field has decided it, `_id: 1` includes; then `$slice` keeps all else; then `$elemMatch` includes.
    fn mode(&self) -> Mode {
        let keeps_others = !self.slices.is_empty() || self.first_matches.is_empty();
        match self.draft.mode {
            Some(decided) => decided,
            None if self.draft.id != Some(true) && keeps_others => Mode::Exclude,
            None => Mode::Include,
        }
    }

    fn finish(self) -> Vec<Stage> {
        let mode = self.mode();
        let FindDraft {
            mut draft,
            slices,
            first_matches,
            positional,
        } = self;
        draft.mode = Some(mode);
        let mut narrowing = Narrowing::default();
        let mut unlisted = PathSet::NONE;
        for (name, first_match) in first_matches {
            if mode == Mode::Include {
                // It takes its place among the computed fields.
                let index = draft.expressions.len();
                draft.expressions.push(first_match);
                let action = draft.fields.find_mut(&name).expect("it was inserted");
                *action = Action::Compute(index);
            } else {
                unlisted.insert(std::slice::from_ref(&name));
                *narrowing.value_of(&name) = first_match;
            }
        }
        if let Some(path) = positional {
            let position = POSITION.into();
            narrowing.apply(&ITEM_AT, &path, [top_field(&position)]);
            *narrowing.value_of(&position) = Expr::Constant(Constant::MISSING);
        }
        for Slice { path, skip, count } in slices {
            if mode == Mode::Exclude {
                unlisted.insert(&path);
            }
            narrowing.apply(
                &SLICE_AT,
                &path,
                [skip, count].map(|number| Expr::constant(Value::Long(number))),
            );
        }
        draft.fields = without(draft.fields, &unlisted);
        let mut stages = if draft.fields.is_empty() {
            Vec::new()
        } else {
            draft.finish()
        };
        stages.extend(narrowing.finish());
        stages
    }
}

/// The second stage: new values for some top-level fields.
#[derive(Default)]
struct Narrowing {
    fields: Fields,
    expressions: Vec<Expr>,
}

impl Narrowing {
    /// At first it is the value that the field has.
    fn value_of(&mut self, name: &Name) -> &mut Expr {
        let known = self.fields.position(name);
        let index = known.unwrap_or(self.fields.len());
        if known.is_none() {
            self.fields.push(name.clone(), Action::Compute(index));
            self.expressions.push(top_field(name));
        }
        &mut self.expressions[index]
    }

    /// Passes a path's top-level field through a function that takes it, the rest of the path, and those arguments.
    fn apply(
        &mut self,
        function: &'static Function,
        path: &Path,
        more: impl IntoIterator<Item = Expr>,
    ) {
        let rest: Vec<_> = path[1..].iter().map(|name| Value::String(name)).collect();
        let value = self.value_of(&path[0]);
        let mut arguments = vec![value.clone(), Expr::constant(Value::Array(&rest))];
        arguments.extend(more);
        *value = Expr::call(function, arguments);
    }

    fn finish(self) -> Option<Stage> {
        let is_needed = !self.fields.is_empty();
        is_needed.then(|| Stage::Project(Projection::new(Mode::Add, self.fields, self.expressions)))
    }
}

/// The tree without those paths, and without the parents that have nothing else.
fn without(fields: Fields, paths: &PathSet) -> Fields {
    let remaining = |(name, action): (Name, Action)| match (action, paths.get(&name)) {
        (action, None) => Some((name, action)),
        (Action::Nested(inner), Some(below)) => {
            let inner = without(inner, below);
            (!inner.is_empty()).then_some((name, Action::Nested(inner)))
        }
        _ => None,
    };
    fields.into_iter().filter_map(remaining).collect()
}

/// Fails if a query has that operator, at its top or under `$and`, `$or` or `$nor`.
fn refuse_operator(query: &[Field<'_>], operator: &str, code: Code, user: &str) -> Result<()> {
    for &(name, value) in query {
        ensure!(
            name != operator,
            code,
            "{operator} cannot be used with {user} in a projection"
        );
        if let ("$and" | "$or" | "$nor", Value::Array(queries)) = (name, value) {
            for inner in queries.iter().filter_map(Value::as_object) {
                refuse_operator(inner, operator, code, user)?;
            }
        }
    }
    Ok(())
}

fn top_field(name: &Name) -> Expr {
    Expr::Path(Variable::ROOT, Path::from_iter([name.clone()]))
}
