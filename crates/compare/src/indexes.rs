//! The indexes without which MongoDB cannot run a pipeline: those for `$text`, and for queries by distance.

use aggrow_plan::{Collection, Distance, Measure, Metric, Origin, Plan, QueryPoint, Stage};
use aggrow_value::{Arena, Value};

const SIMPLE: Value<'static> = Value::Object(&[("locale", Value::String("simple"))]);

/// The collection's own, and those that stand for what the caller has only named: the fields of a text index, and those
/// that are measured.
pub fn needed<'a>(
    metadata: Value<'a>,
    text_fields: &[(String, u32)],
    measures: &[&Measure],
    arena: &'a Arena,
) -> Vec<Value<'a>> {
    let is_needed = |index: &&Value<'_>| {
        let key = index.get("key").as_object().unwrap_or_default();
        let is_geospatial = key
            .iter()
            .any(|(_, kind)| matches!(kind, Value::String("2d" | "2dsphere")));
        is_geospatial || (text_fields.is_empty() && !index.get("weights").is_missing())
    };
    let own = metadata
        .get("indexes")
        .as_array()
        .unwrap_or_default()
        .iter()
        .filter(is_needed);
    let without_namespace = |index: &Value<'a>| {
        let fields = index.as_object().unwrap_or_default().iter().copied();
        Value::object(arena, fields.filter(|(name, _)| *name != "ns"))
    };
    let mut indexes = Vec::from_iter(own.map(without_namespace));
    indexes.extend((!text_fields.is_empty()).then(|| text_index(text_fields, arena)));
    for index in measures
        .iter()
        .filter_map(|measure| geospatial_index(measure, arena))
    {
        if !indexes.contains(&index) {
            indexes.push(index);
        }
    }
    indexes
}

fn text_index<'a>(fields: &[(String, u32)], arena: &'a Arena) -> Value<'a> {
    let each = |value: fn(u32) -> Value<'a>| {
        Value::object(
            arena,
            fields
                .iter()
                .map(|(path, weight)| (&*arena.alloc_str(path), value(*weight))),
        )
    };
    let index = [
        ("key", each(|_| Value::String("text"))),
        ("name", Value::String("text")),
        ("weights", each(|weight| Value::integer(weight.into()))),
        ("collation", SIMPLE),
    ];
    Value::object(arena, index)
}

/// `None` if the collection has one that serves.
fn geospatial_index<'a>(measure: &Measure, arena: &'a Arena) -> Option<Value<'a>> {
    let Metric::Distance(Distance {
        target, indexes, ..
    }) = &measure.metric
    else {
        return None;
    };
    let (kind, is_served) = match target {
        _ if indexes.is_required => return None,
        QueryPoint::Fixed(near) if near.is_flat() => ("2d", indexes.flat_range.is_some()),
        _ => ("2dsphere", indexes.has_spherical),
    };
    let path = &*arena.alloc_str(&measure.path.to_string());
    let index = [
        ("key", Value::object(arena, [(path, Value::String(kind))])),
        (
            "name",
            Value::String(arena.alloc_str(&format!("{path}_{kind}"))),
        ),
        ("collation", SIMPLE),
    ];
    (!is_served).then(|| Value::object(arena, index))
}

/// The stages, at any depth, that measure the documents of that collection. `input` is what an inner plan reads.
pub fn measures<'p>(
    plan: &'p Plan,
    collection: &Collection,
    input: Option<&Collection>,
) -> Vec<&'p Measure> {
    let read = match &plan.origin {
        Origin::Scan(scan) => Some(&scan.collection),
        Origin::Input => input,
        Origin::Documents(..) => None,
    };
    let mut found = Vec::new();
    for stage in &plan.stages {
        let inner_input = match stage {
            Stage::Measure(measure) if read == Some(collection) => {
                found.push(measure);
                continue;
            }
            Stage::Lookup(lookup) if let Origin::Scan(scan) = &lookup.foreign.origin => {
                Some(&scan.collection)
            }
            _ => read,
        };
        for inner in stage.plans() {
            found.extend(measures(inner, collection, inner_input));
        }
    }
    found
}
