//! What a server does to a document on its way in: it gets a valid `_id`, first, and a top-level `Timestamp(0, 0)` becomes
//! the present time.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use aggrow_column::{Batch, Batches, Builder, Column, Kind, Objects};
use aggrow_functions::expressions;
use aggrow_value::{Arena, Collation, Field, Result, Span, Value, codes, ensure};

use crate::expr::{Guard, apply, choose};
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

codes! { DOLLAR_IN_ID = 52, INVALID_ID = 53 }

pub struct StoredForm {
    pub span: Option<Span>,
}

impl Transform for StoredForm {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, _| {
            as_stored(&rows.documents)
                .map(Batch::new)
                .map_err(|error| error.at(self.span))
        })
    }
}

impl Display for StoredForm {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("AddMissingIds")
    }
}

pub fn as_stored(documents: &Column) -> Result<Column> {
    if documents.is_empty() {
        return Ok(documents.clone());
    }
    let elapsed = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let now = Value::Timestamp(elapsed.as_secs() << 32 | 1);
    let mut edit = |objects: Objects, _| {
        let ids = complete_ids(
            objects
                .get("_id")
                .cloned()
                .unwrap_or(Column::missing(objects.len)),
        )?;
        let mut objects =
            objects.filter_map(|_, child| Some(child.map_parts(|part| stamp(part, now))));
        objects.set(&"_id".into(), ids);
        objects.put_id_first();
        Ok(objects.into())
    };
    documents.try_map_parts(|part| match part {
        Column::Document(_) => bson_as_stored(part, now),
        _ => part.edit_objects(false, &mut edit),
    })
}

/// The same for documents that are BSON, which may be too wide for columns.
fn bson_as_stored(documents: &Column, now: Value<'_>) -> Result<Column> {
    let ids = complete_ids(documents.descend(&["_id".into()]))?;
    let mut stored = Builder::default();
    let mut arena = Arena::new();
    for row in 0..documents.len() {
        arena.reset();
        let fields = documents.value(row, &arena).as_object().unwrap_or_default();
        let old_id = fields.iter().position(|&(name, _)| name == "_id");
        let others = (0..)
            .zip(fields)
            .filter(|&(place, _)| Some(place) != old_id);
        let others = others.map(|(_, &(name, value))| (name, stamped(value, now)));
        let id = ("_id", ids.value(row, &arena));
        stored.push(Value::object(&arena, std::iter::once(id).chain(others)));
    }
    Ok(stored.finish())
}

fn stamped<'a>(value: Value<'a>, now: Value<'a>) -> Value<'a> {
    match value {
        Value::Timestamp(0) => now,
        _ => value,
    }
}

/// Checks the ids, and creates those that are missing.
fn complete_ids(ids: Column) -> Result<Column> {
    for kind in [Kind::Array, Kind::Object, Kind::Document, Kind::Other] {
        if let Some(part) = ids.part(kind) {
            part.try_for_each(|id, _| check_id(id))?;
        }
    }
    let are_missing = ids.mask_kinds(|kind| kind == Kind::Missing);
    let create = expressions::find("$createObjectId").expect("it is in the table");
    let created = apply(
        create,
        0,
        &[],
        are_missing.count_set_bits(),
        Collation::SIMPLE,
        Guard::NONE,
    )?;
    Ok(choose(&are_missing, created, ids.filter(&!&are_missing)))
}

/// A uniform column, with `now` for each empty timestamp.
fn stamp(part: &Column, now: Value<'_>) -> Column {
    if part.kind() != Some(Kind::Other) {
        return part.clone();
    }
    let mut values = Builder::default();
    part.for_each(|value| values.push(stamped(value, now)));
    values.finish()
}

fn check_id(id: Value<'_>) -> Result<()> {
    ensure!(
        !matches!(id, Value::Array(_) | Value::Regex(_) | Value::Undefined),
        INVALID_ID,
        "an _id cannot be {id}"
    );
    let is_reserved =
        |(name, _): &Field<'_>| name.starts_with('$') && !matches!(*name, "$ref" | "$id" | "$db");
    ensure!(
        !id.as_object().unwrap_or_default().iter().any(is_reserved),
        DOLLAR_IN_ID,
        "a name in an _id cannot start with $"
    );
    Ok(())
}
