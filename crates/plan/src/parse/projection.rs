//! `$project`, `$addFields` and `$unset`. Dotted paths and nested objects mean the same, so each is put into one tree, which
//! is also where two paths are found to overlap.

use aggrow_value::{Code, Field, Name, Path, Result, Value, bail, codes, ensure, error};

use super::Parser;
use super::expression::UNKNOWN_EXPRESSION;
use crate::{Action, Expr, Fields, Mode, Projection, Stage};

codes! {
    PROJECT_NOT_OBJECT = 15969, UNSET_WRONG_TYPE = 31002, UNSET_EMPTY = 31119, UNSET_NOT_STRINGS = 31120,
    COLLIDES_WITH_PARENT = 31249, COLLIDES = 31250, pub EXPRESSION_IN_EXCLUSION = 31252,
    pub INCLUSION_IN_EXCLUSION = 31253, EXCLUSION_IN_INCLUSION = 31254, LITERAL_IN_EXCLUSION = 31310,
    POSITIONAL = 31324, UNKNOWN_IN_PROJECTION = 31325,
    CONFLICTING_PATHS = 40176, OPERATOR_NOT_ALONE = 40181, DOT_IN_NESTED_NAME = 40183, SET_NOT_OBJECT = 40272,
    EMPTY_NESTED = 51270, EMPTY_PROJECTION = 51272, UNSET_NUL = 9527900,
}

/// A projection while it is read. Its mode is open until a field other than `_id` decides it.
#[derive(Default)]
pub(super) struct Draft {
    pub mode: Option<Mode>,
    pub fields: Fields,
    pub expressions: Vec<Expr>,
    /// Whether `_id` is included or excluded, if the pipeline says.
    pub id: Option<bool>,
}

impl Draft {
    pub fn insert(&mut self, path: &Path, action: Action) -> Result<()> {
        let is_add = self.mode == Some(Mode::Add);
        let collision = |code: Code| {
            error!(
                if is_add { CONFLICTING_PATHS } else { code },
                "{path} overlaps another path of this stage"
            )
        };
        let (last, parents) = path.split_last().expect("a parsed path has a name");
        let mut fields = &mut self.fields;
        for name in parents {
            let parent = fields.find_or_push(name, || Action::Nested(Fields::new()));
            let Action::Nested(inner) = parent else {
                return Err(collision(COLLIDES_WITH_PARENT));
            };
            fields = inner;
        }
        if fields.find(last).is_some() {
            return Err(collision(COLLIDES));
        }
        fields.push(last.clone(), action);
        Ok(())
    }

    pub fn compute(&mut self, path: &Path, expr: Expr) -> Result<()> {
        self.expressions.push(expr);
        self.insert(path, Action::Compute(self.expressions.len() - 1))
    }

    fn list(&mut self, path: &Path, included: bool) -> Result<()> {
        self.insert(path, Action::Listed)?;
        if matches!(&path[..], [name] if &**name == "_id") {
            self.id = Some(included);
        } else if included {
            self.decide(Mode::Include, path, INCLUSION_IN_EXCLUSION)?;
        } else {
            self.decide(Mode::Exclude, path, EXCLUSION_IN_INCLUSION)?;
        }
        Ok(())
    }

    pub fn decide(&mut self, mode: Mode, path: &Path, if_mixed: Code) -> Result<()> {
        let rule = "$project either keeps and computes fields, or drops them; only _id may differ";
        ensure!(
            *self.mode.get_or_insert(mode) == mode,
            if_mixed,
            "{path} does not fit the fields before it: {rule}"
        );
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Stage> {
        let keeps = self.id == Some(true) || !self.expressions.is_empty();
        let mode = self
            .mode
            .unwrap_or(if keeps { Mode::Include } else { Mode::Exclude });
        let is_id = |(name, _): &(Name, Action)| &**name == "_id";
        match self.id {
            Some(included) if included != (mode == Mode::Include) => {
                self.fields.retain(|field| !is_id(field))
            }
            None if mode == Mode::Include && !self.fields.iter().any(is_id) => {
                let id = ("_id".into(), Action::Listed);
                self.fields = std::iter::once(id).chain(self.fields).collect();
            }
            _ => {}
        }
        let projection = Projection::new(mode, self.fields, self.expressions);
        vec![Stage::Project(projection)]
    }
}

/// Whether it includes or excludes a field, and does not compute it.
pub(super) fn is_flag(value: Value<'_>) -> bool {
    value.is_number() || matches!(value, Value::Bool(_))
}

pub(super) fn is_operator(value: Value<'_>) -> bool {
    matches!(value, Value::Object([(name, _), ..]) if name.starts_with('$') && Path::check_name(name).is_err())
}

pub(super) fn joined(parent: &Path, name: &str) -> Result<Path> {
    Path::parse(name)?;
    Path::parse(&if parent.is_empty() {
        name.to_owned()
    } else {
        format!("{parent}.{name}")
    })
}

impl Parser<'_> {
    pub(super) fn project(&mut self, specification: Value<'_>) -> Result<Vec<Stage>> {
        let Value::Object(fields) = specification else {
            bail!(
                PROJECT_NOT_OBJECT,
                "$project takes an object, not {}",
                specification.type_name()
            );
        };
        ensure!(
            !fields.is_empty(),
            EMPTY_PROJECTION,
            "$project needs at least one field"
        );
        let mut draft = Draft::default();
        self.project_fields(&mut draft, &Path::default(), fields)?;
        Ok(draft.finish())
    }

    pub(super) fn project_fields(
        &mut self,
        draft: &mut Draft,
        parent: &Path,
        fields: &[Field<'_>],
    ) -> Result<()> {
        fields.iter().try_for_each(|&(name, value)| {
            self.at(name, |parser| {
                ensure!(
                    !name.ends_with(".$"),
                    POSITIONAL,
                    "a pipeline has no positional projection; see $filter"
                );
                let path = joined(parent, name)?;
                match value {
                    Value::Object([]) => {
                        bail!(
                            EMPTY_NESTED,
                            "{path} lists no field; an empty object is {{$literal: {{}}}}"
                        )
                    }
                    Value::Object(inner) if !is_operator(value) || inner.len() > 1 => {
                        parser.project_fields(draft, &path, inner)
                    }
                    _ if is_flag(value) => draft.list(&path, value.is_truthy()),
                    _ => {
                        let expr = parser.projected_expression(value)?;
                        draft.compute(&path, expr)?;
                        if let Value::Object([("$meta", _)]) = value {
                            return Ok(());
                        }
                        let if_mixed = if is_operator(value) {
                            EXPRESSION_IN_EXCLUSION
                        } else {
                            LITERAL_IN_EXCLUSION
                        };
                        draft.decide(Mode::Include, &path, if_mixed)
                    }
                }
            })
        })
    }

    /// An expression, but `$project` has a code of its own for an unknown operator at the top.
    fn projected_expression(&mut self, value: Value<'_>) -> Result<Expr> {
        self.expression(value).map_err(|error| match value {
            Value::Object([(name, _), ..])
                if error.code() == UNKNOWN_EXPRESSION
                    && *name != "$elemMatch"
                    && super::Category::Expression
                        .known()
                        .all(|known| known != *name) =>
            {
                error!(UNKNOWN_IN_PROJECTION, "{error}").at(error.span())
            }
            _ => error,
        })
    }

    pub(super) fn add_fields(&mut self, specification: Value<'_>) -> Result<Vec<Stage>> {
        let Value::Object(fields) = specification else {
            bail!(
                SET_NOT_OBJECT,
                "the fields to set are an object, not {}",
                specification.type_name()
            );
        };
        let mut draft = Draft {
            mode: Some(Mode::Add),
            ..Draft::default()
        };
        self.set_fields(&mut draft, &Path::default(), fields)?;
        Ok(draft.finish())
    }

    fn set_fields(&mut self, draft: &mut Draft, parent: &Path, fields: &[Field<'_>]) -> Result<()> {
        fields.iter().try_for_each(|&(name, value)| {
            self.at(name, |parser| {
                let is_clear = parent.is_empty() || !name.contains('.');
                ensure!(
                    is_clear,
                    DOT_IN_NESTED_NAME,
                    "inside an object, the name {name:?} cannot hold a dot"
                );
                let path = joined(parent, name)?;
                match value {
                    Value::Object(inner @ [_, ..]) if !is_operator(value) => {
                        parser.set_fields(draft, &path, inner)
                    }
                    Value::Object([(operator, _), _, ..]) => {
                        bail!(
                            OPERATOR_NOT_ALONE,
                            "{operator} must be the only field of its object"
                        )
                    }
                    _ => draft.compute(&path, parser.expression(value)?),
                }
            })
        })
    }

    pub(super) fn unset(&mut self, specification: Value<'_>) -> Result<Vec<Stage>> {
        let paths = match specification {
            Value::String(_) => &[specification][..],
            Value::Array([]) => bail!(UNSET_EMPTY, "$unset needs at least one path"),
            Value::Array(paths) => paths,
            other => bail!(
                UNSET_WRONG_TYPE,
                "$unset takes a path or an array of paths, not {}",
                other.type_name()
            ),
        };
        if let Some(other) = paths.iter().find(|path| path.as_str().is_none()) {
            bail!(UNSET_NOT_STRINGS, "$unset takes paths, not {other}");
        }
        let excluded = paths.iter().filter_map(Value::as_str).map(|path| {
            ensure!(
                !path.contains('\0'),
                UNSET_NUL,
                "{path:?} holds a NUL character"
            );
            Ok((path, Value::Bool(false)))
        });
        self.project(Value::Object(&excluded.collect::<Result<Vec<_>>>()?))
    }
}
