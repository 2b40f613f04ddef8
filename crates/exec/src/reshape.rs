//! `$replaceWith` and `$redact`, and setting a path of a column.

use aggrow_column::{Batch, Column, Kind, Objects, Rows};
use aggrow_plan::{Expr, Redact};
use aggrow_value::{Name, Result, Value, bail, codes, error};

use crate::expr::Scope;
use crate::runtime::stream::TaskContext;

codes! { UNKNOWN_VERDICT = 17053, ROOT_NOT_OBJECT = 40228 }

pub fn replace(expr: &Expr, batch: &Batch, context: &TaskContext) -> Result<Batch> {
    let scope = Scope::reading([expr], batch, context);
    let documents = scope.compute(expr)?;
    scope.guard.admit([&documents], "$replaceWith")?;
    if let Some(row) = documents
        .mask_kinds(|kind| !kind.is_object())
        .set_indices()
        .next()
    {
        bail!(
            ROOT_NOT_OBJECT,
            "a document can only be replaced by an object, not {:?}",
            documents.constant(row)
        );
    }
    Ok(batch.with_documents(documents))
}

pub fn redact(stage: &Redact, batch: &Batch, context: &TaskContext) -> Result<Batch> {
    let documents = redacted(
        stage,
        &batch.documents,
        &Scope::reading([&stage.verdict], batch, context),
    )?;
    let stays = documents.mask_kinds(|kind| kind != Kind::Missing);
    Ok(batch.with_documents(documents).filter(&stays))
}

/// A column at any depth, with missing for what is pruned. The scope has the document that each row belongs to.
fn redacted(stage: &Redact, column: &Column, scope: &Scope<'_>) -> Result<Column> {
    match (column, column.kind()) {
        (Column::Mixed(mixed), _) => {
            mixed.try_map(|kind, child| redacted(stage, child, &scope.take(&mixed.rows_of(kind))))
        }
        (_, Some(Kind::Array)) if let Column::Array(arrays) = column.expanded() => {
            let arrays = arrays.contiguous();
            let items = redacted(stage, &arrays.items, &scope.take(&arrays.parents()))?;
            Ok(arrays.with_some_items(&items, &items.mask_kinds(|kind| kind != Kind::Missing)))
        }
        (_, Some(Kind::Object | Kind::Document)) if !column.is_empty() => {
            let verdicts = verdicts(stage, column, scope)?;
            let rows_with = |verdict| -> Rows {
                (0..)
                    .zip(&verdicts)
                    .filter(|&(_, &own)| own == verdict)
                    .map(|(row, _)| row)
                    .collect()
            };
            let (kept, entered) = (rows_with(0), rows_with(2));
            let pruned = Column::missing(column.len() - kept.len() - entered.len());
            let mut edit = |mut objects: Objects, start: usize| {
                let scope = scope.take(&entered[start..start + objects.len].to_vec().into());
                for (_, child) in &mut objects.fields {
                    *child = redacted(stage, child, &scope)?;
                }
                Ok(objects.without_missing().into())
            };
            let edited = if entered.is_empty() {
                Column::missing(0)
            } else {
                column.take(&entered).edit_objects(&mut edit)?
            };
            Ok(Column::merge(
                verdicts.into_iter(),
                vec![column.take(&kept), pruned, edited],
            ))
        }
        _ => Ok(column.clone()),
    }
}

/// For each object, 0 to keep it, 1 to prune it, or 2 to descend.
fn verdicts(stage: &Redact, objects: &Column, scope: &Scope<'_>) -> Result<Vec<usize>> {
    let mut scope = scope.clone();
    scope.bind(stage.current, objects.clone());
    let mut verdicts = Vec::with_capacity(objects.len());
    scope.evaluate(&stage.verdict)?.try_for_each(|verdict, _| {
        let index = ["keep", "prune", "descend"]
            .iter()
            .position(|word| verdict == Value::String(word));
        let unknown = || {
            error!(
                UNKNOWN_VERDICT,
                "$redact needs $$KEEP, $$PRUNE or $$DESCEND, not {verdict}"
            )
            .at(stage.span)
        };
        index.map(|index| verdicts.push(index)).ok_or_else(unknown)
    })?;
    Ok(verdicts)
}

/// Sets a path of objects. Where it meets anything else, it makes an object.
pub fn put(column: &Column, path: &[Name], values: &Column) -> Result<Column> {
    let Some((name, rest)) = path.split_first() else {
        return Ok(values.clone());
    };
    let mut edit = |mut objects: Objects, start: usize| {
        let child = objects
            .get(name)
            .cloned()
            .unwrap_or(Column::missing(objects.len));
        let own = values.slice(start..start + objects.len);
        objects.set(name, put(&child, rest, &own)?);
        Ok(objects.into())
    };
    match (column, column.kind()) {
        (Column::Mixed(mixed), _) => {
            mixed.try_map(|kind, child| put(child, path, &values.take(&mixed.rows_of(kind))))
        }
        (_, Some(Kind::Object | Kind::Document)) => column.edit_objects(&mut edit),
        _ => edit(Objects::uniform(column.len(), Vec::new()), 0),
    }
}

/// Replaces what is at a path of objects. A row that lacks the path gets no place for it, and its value is missing.
pub fn overwrite(column: &Column, path: &[Name], values: &Column) -> Result<Column> {
    let Some((name, rest)) = path.split_first() else {
        return Ok(values.clone());
    };
    let mut edit = |mut objects: Objects, start: usize| {
        let own = values.slice(start..start + objects.len);
        if let Some((_, child)) = objects.fields.iter_mut().find(|(known, _)| known == name) {
            *child = overwrite(child, rest, &own)?;
        }
        Ok(objects.into())
    };
    match (column, column.kind()) {
        (Column::Mixed(mixed), _) => {
            mixed.try_map(|kind, child| overwrite(child, path, &values.take(&mixed.rows_of(kind))))
        }
        (_, Some(Kind::Object | Kind::Document)) => column.edit_objects(&mut edit),
        _ => Ok(column.clone()),
    }
}
