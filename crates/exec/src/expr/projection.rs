//! `$project`, `$addFields` and `$unset`, as changes to the set of columns.

use std::fmt::{self, Display, Formatter};

use aggrow_column::{Batch, Column, EditedFields, Kind, Objects, Rows};
use aggrow_plan::{Action, Fields, Mode, Places, Projection, describe_fields};
use aggrow_value::{Collation, Name, PathSet, Result};

use super::compiled::{Compiler, PhysicalExpr};
use super::guard::Guard;
use super::scope::Scope;
use crate::runtime::context::TaskContext;

const MAKER: &str = "a stage that computes fields";

/// A compiled [`Projection`].
#[derive(Clone, Debug)]
pub struct PhysicalProjection {
    mode: Mode,
    places: Places,
    placeholders: Vec<Name>,
    fields: Fields,
    expressions: Vec<PhysicalExpr>,
    /// What the expressions and the output read of a document.
    input_paths: PathSet,
    /// What the expressions alone read.
    expression_paths: PathSet,
}

impl PhysicalProjection {
    pub fn compile(projection: &Projection, collation: &Collation) -> PhysicalProjection {
        let mut compiler = Compiler::new(&projection.expressions, collation);
        let mut expression_paths = PathSet::NONE;
        for expr in &projection.expressions {
            expr.collect_paths(&mut expression_paths);
        }
        PhysicalProjection {
            mode: projection.mode,
            places: projection.places,
            placeholders: projection.placeholders.clone(),
            fields: projection.fields.clone(),
            expressions: projection
                .expressions
                .iter()
                .map(|expr| compiler.compile(expr))
                .collect(),
            input_paths: projection.input_paths(PathSet::Whole),
            expression_paths,
        }
    }

    pub fn apply(&self, batch: &Batch, context: &TaskContext) -> Result<Batch> {
        // BSON is opened once, for the expressions and for the output.
        let opened = batch.with_documents(batch.documents.project(&self.input_paths));
        let scope = Scope::opening(&self.expression_paths, &opened, context);
        let projector = Projector {
            mode: self.mode,
            fields: &self.fields,
            places: self.places,
            placeholders: &self.placeholders,
            computed: PhysicalExpr::compute_all(&self.expressions, &scope)?,
            guard: scope.guard,
        };
        let documents = projector.apply(&self.fields, &opened.documents, None)?;
        let mut actions = self.fields.iter().map(|(_, action)| action);
        if actions.any(|action| matches!(action, Action::Nested(_)) && action.computes()) {
            // A value may have gone into every item of an array.
            scope.guard.admit_values(&documents, MAKER)?;
        } else if !self.expressions.is_empty() {
            let fields = projector
                .computed
                .into_iter()
                .map(|values| (Name::default(), values));
            let new_fields = Objects::uniform(batch.len(), fields.collect());
            scope.guard.admit_values(&new_fields.into(), MAKER)?;
        }
        Ok(batch.with_documents(documents))
    }
}

impl Display for PhysicalProjection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let fields = describe_fields(&self.fields, "", &self.expressions);
        write!(f, "{} {fields}", self.mode)
    }
}

/// Sets fields to the columns with their indexes, as `$addFields` does. Code 146 asks for fewer rows.
pub fn assign(fields: &Fields, batch: &Batch, computed: Vec<Column>) -> Result<Batch> {
    Ok(batch.with_documents(
        Projector {
            mode: Mode::Add,
            fields,
            places: Places::Usual,
            placeholders: &[],
            computed,
            guard: Guard {
                can_split: batch.len() > 1,
                ..Guard::NONE
            },
        }
        .apply(fields, &batch.documents, None)?,
    ))
}

struct Projector<'a> {
    mode: Mode,
    /// The top of the tree of actions.
    fields: &'a Fields,
    places: Places,
    placeholders: &'a [Name],
    computed: Vec<Column>,
    guard: Guard<'a>,
}

impl Projector<'_> {
    /// Projects a column at any depth. `owners` is the document that each row belongs to, where that is not its own
    /// number: a computed value goes into every object of an array.
    fn apply(&self, fields: &Fields, column: &Column, owners: Option<&Rows>) -> Result<Column> {
        let computes = fields.iter().any(|(_, action)| action.computes());
        let narrowed = |rows: &dyn Fn() -> Rows| {
            computes.then(|| owners.map_or_else(rows, |owners| rows().pick(owners)))
        };
        match (column, column.kind()) {
            (Column::Mixed(mixed), _) => mixed.try_map(|kind, child| {
                self.apply(fields, child, narrowed(&|| mixed.rows_of(kind)).as_ref())
            }),
            (_, Some(Kind::Object | Kind::Document)) => {
                let mut edit = |objects: Objects, start: usize| {
                    if objects.len == column.len() {
                        return self.edit(fields, objects, owners);
                    }
                    let owners =
                        narrowed(&|| (start as u32..(start + objects.len) as u32).collect());
                    self.edit(fields, objects, owners.as_ref())
                };
                if self.mode == Mode::Include {
                    return column.edit_objects(self.guard.can_split, &mut edit);
                }
                let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
                let fields = EditedFields {
                    names: &names,
                    need_places: self.places != Places::Needless,
                };
                column.edit_fields(fields, self.guard.can_split, &mut edit)
            }
            (_, Some(Kind::Array)) if let Column::Array(arrays) = column.expanded() => {
                if !computes {
                    return arrays.filter_map_items(|items| self.apply(fields, items, None));
                }
                let arrays = self.guard.contiguous(&arrays, MAKER)?;
                let items = self.apply(
                    fields,
                    &arrays.items,
                    narrowed(&|| arrays.parents()).as_ref(),
                )?;
                Ok(arrays.with_some_items(&items, &items.mask_kinds(|kind| kind != Kind::Missing)))
            }
            _ if computes => self.edit(fields, Objects::uniform(column.len(), Vec::new()), owners),
            _ if self.mode == Mode::Include => Ok(Column::missing(column.len())),
            _ => Ok(column.clone()),
        }
    }

    fn edit(&self, fields: &Fields, objects: Objects, owners: Option<&Rows>) -> Result<Column> {
        let is_top = std::ptr::eq(fields, self.fields);
        let mut objects = objects.filter_map(|name, child| {
            let stays = match fields
                .iter()
                .find(|(listed, _)| listed == name)
                .map(|(_, action)| action)
            {
                Some(Action::Nested(_)) => true,
                Some(Action::Listed) if is_top && self.placeholders.contains(name) => {
                    return Some(nulls_where_present(child));
                }
                Some(Action::Listed) if self.places == Places::Kept => {
                    return Some(Column::missing(objects.len));
                }
                Some(Action::Listed) => self.mode == Mode::Include,
                Some(Action::Compute(_)) | None => self.mode != Mode::Include,
            };
            stays.then(|| child.clone())
        });
        if self.places == Places::DroppedFromInput {
            objects = objects.without_missing();
        }
        for (name, action) in fields {
            if let Action::Nested(inner) = action
                && !action.computes()
            {
                for (_, child) in objects.fields.iter_mut().filter(|(known, _)| known == name) {
                    *child = self.apply(inner, child, owners)?;
                }
            }
        }
        if self.places == Places::Dropped {
            objects = objects.without_missing();
        }
        for (name, action) in fields {
            match action {
                Action::Listed => {}
                Action::Compute(index) => {
                    let values = &self.computed[*index];
                    objects.set(
                        name,
                        owners.map_or_else(|| values.clone(), |owners| values.take(owners)),
                    );
                }
                Action::Nested(inner) if action.computes() => {
                    let child = objects
                        .get(name)
                        .cloned()
                        .unwrap_or(Column::missing(objects.len));
                    objects.set(name, self.apply(inner, &child, owners)?);
                }
                Action::Nested(_) => {}
            }
        }
        Ok(objects.into())
    }
}

/// A document that lacks the field has no place to hold.
fn nulls_where_present(column: &Column) -> Column {
    column.map_parts(|part| match part.kind() {
        Some(Kind::Missing) => part.clone(),
        _ => Column::null(part.len()),
    })
}
