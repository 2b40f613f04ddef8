//! Functions of objects that are held as columns, which only name those columns anew or interleave them.

use aggrow_column::{Arrays, Column, Kind, Objects};
use aggrow_functions::Context;
use aggrow_value::Value;

use super::operand::{MAX_ALLOCATED_BYTES, constant};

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

/// `$objectToArray`, of objects whose fields are in one order.
pub fn to_array(_: &Context<'_>, arguments: &[Column]) -> Option<Column> {
    let [Column::Object(objects)] = arguments else {
        return None;
    };
    let fields = &objects.fields;
    let len = objects.len;
    let fits = (1..=MAX_FIELDS).contains(&fields.len())
        && arguments[0].written_bytes() <= MAX_ALLOCATED_BYTES;
    (objects.shapes.is_none() && fits).then_some(())?;
    let is_present = |(_, values): &(_, Column)| values.mask_kinds(|kind| kind != Kind::Missing);
    let are_present = Vec::from_iter(fields.iter().map(is_present));
    let mut names = Vec::new();
    let mut places = Vec::new();
    let mut offsets = vec![0];
    for row in 0..len {
        for field in (0..fields.len()).filter(|&field| are_present[field].value(row)) {
            names.push(field as u32);
            places.push((field * len + row) as u32);
        }
        offsets.push(names.len() as u32);
    }
    let all_names = Column::from_iter(fields.iter().map(|(name, _)| Value::String(name)));
    let all_values = Column::concat(&Vec::from_iter(
        fields.iter().map(|(_, values)| values.clone()),
    ));
    let count = names.len();
    let pairs = vec![
        ("k".into(), all_names.coded().take(&names.into())),
        ("v".into(), all_values.take(&places.into())),
    ];
    Some(Arrays::column(
        offsets,
        Objects::uniform(count, pairs).into(),
    ))
}
