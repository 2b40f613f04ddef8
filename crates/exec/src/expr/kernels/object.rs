//! Functions of objects that are held as columns, which only name those columns anew.

use aggrow_column::{Column, Kind, Objects};
use aggrow_functions::Context;

use super::operand::constant;

/// Wider objects are searched by name too slowly here.
const MAX_FIELDS: usize = 64;

pub fn get_field(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let name = constant(&arguments[0])?.as_str()?;
    let objects = &arguments[1];
    objects
        .kind()?
        .is_object()
        .then(|| objects.descend(&[name.into()]))
}

/// It takes objects that all have the same fields in one order.
pub fn merge(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let mut merged = Objects::uniform(arguments.first()?.len(), Vec::new());
    for argument in arguments {
        match argument {
            Column::Object(objects)
                if objects.shapes.is_none() && objects.fields.len() <= MAX_FIELDS =>
            {
                for (name, values) in &objects.fields {
                    values.part(Kind::Missing).is_none().then_some(())?;
                    merged.set(name, values.clone());
                }
            }
            _ if constant(argument)?.is_nullish() => {}
            _ => return None,
        }
    }
    Some(merged.into())
}
