//! Writes a column at a path of a column of objects, as `$lookup` does with its `as`, and `$unwind` with each item.
//! Code 146 asks for fewer rows.

use aggrow_column::{Column, EditedFields, Kind, Objects};
use aggrow_value::{Name, Result};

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
        (_, Some(Kind::Object | Kind::Document)) => {
            column.edit_fields(EditedFields::named(&[name]), column.len() > 1, &mut edit)
        }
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
        (_, Some(Kind::Object | Kind::Document)) => {
            column.edit_fields(EditedFields::named(&[name]), column.len() > 1, &mut edit)
        }
        _ => Ok(column.clone()),
    }
}
