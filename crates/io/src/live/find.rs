//! What a server may leave out of a scan. The scan tests its whole filter again, so the server's need only keep every
//! document that the scan's keeps.

use std::cmp::Ordering::{Equal, Greater, Less};

use aggrow_column::{Bound, ScanRequest, is_plain_operand};
use aggrow_value::{Arena, Field, Name, PathSet, Value, bson};

/// An index that has all the projected fields answers by itself, and gives null for one that is missing. No index has
/// this one.
const UNINDEXED_FIELD: &str = "_aggrow_fetch";

/// A command may have 16 MiB, and a long list of keys is not worth them.
const MAX_CONDITION_BYTES: usize = 1 << 20;
const MAX_FILTER_BYTES: usize = 8 << 20;
const MAX_PROJECTED_FIELDS: usize = 1000;

/// The parts of a `find`, as BSON. `None` leaves nothing out.
pub struct Find {
    pub filter: Option<Vec<u8>>,
    pub projection: Option<Vec<u8>>,
    /// Then there is no filter, for which the server might choose an index.
    pub needs_storage_order: bool,
    /// Whether all that matters is how many documents the collection has.
    pub is_count: bool,
}

fn encoded(fields: &[Field<'_>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    bson::write_document(&mut bytes, fields);
    bytes
}

/// Whether a server takes the name for just that.
fn is_plain_name(name: &Name) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.contains(['.', '\0'])
}

fn operator(bound: &Bound) -> Option<&'static str> {
    Some(
        match [Less, Equal, Greater].map(|order| bound.accepts.contains(&order)) {
            [true, false, false] => "$lt",
            [true, true, false] => "$lte",
            [false, true, false] => "$eq",
            [false, true, true] => "$gte",
            [false, false, true] => "$gt",
            _ => return None,
        },
    )
}

impl Find {
    /// `metadata` is that of the collection.
    pub fn new(request: &ScanRequest, metadata: Value<'_>, needs_storage_order: bool) -> Find {
        let options = metadata.get("options");
        let compares_bytes = options.as_object().is_some() && options.get("collation").is_nullish();
        Find {
            needs_storage_order,
            is_count: request.filter.is_none() && request.paths == PathSet::NONE,
            filter: filter(request, compares_bytes).filter(|_| !needs_storage_order),
            projection: projection(&request.all_paths()),
        }
    }
}

/// The scan's conditions are under the simple collation, and the server's under that of the collection.
fn filter(request: &ScanRequest, compares_bytes: bool) -> Option<Vec<u8>> {
    let filter = request.filter.as_ref()?;
    let is_sent = |operand: &Value<'_>| {
        is_plain_operand(*operand) && (compares_bytes || operand.as_str().is_none())
    };
    let bounds = filter.bounds.iter().filter_map(|bound| {
        let operand = Some(bound.operand.get()).filter(is_sent)?;
        Some((&bound.path, (operator(bound)?, operand)))
    });
    let lists = filter.memberships.iter();
    let lists = lists.filter(|own| own.values().iter().all(is_sent));
    let lists = lists.map(|own| (&own.path, ("$in", Value::Array(own.values()))));
    let arena = Arena::new();
    let mut conditions = Vec::new();
    let mut total = 0;
    for (path, test) in bounds.chain(lists) {
        let bytes = bson::document_size(&[test]);
        if path.iter().all(is_plain_name)
            && bytes <= MAX_CONDITION_BYTES
            && total + bytes <= MAX_FILTER_BYTES
        {
            let path = &*arena.alloc_str(&path.to_string());
            conditions.push(Value::object(
                &arena,
                [(path, Value::object(&arena, [test]))],
            ));
            total += bytes;
        }
    }
    (!conditions.is_empty()).then(|| encoded(&[("$and", Value::Array(&conditions))]))
}

/// Only whole fields are asked for: of `a.b`, a server would drop an `a` that is a number.
fn projection(paths: &PathSet) -> Option<Vec<u8>> {
    let PathSet::Fields(needed) = paths else {
        return None;
    };
    let names = || needed.iter().map(|(name, _)| name);
    if needed.len() > MAX_PROJECTED_FIELDS || !names().all(is_plain_name) {
        return None;
    }
    let mut fields = Vec::from_iter(names().map(|name| (&**name, Value::Int(1))));
    for (name, is_given) in [("_id", 0), (UNINDEXED_FIELD, 1)] {
        if needed.find(name).is_none() {
            fields.push((name, Value::Int(is_given)));
        }
    }
    Some(encoded(&fields))
}
