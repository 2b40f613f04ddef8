//! From what `createIndexes` is given to what `listIndexes` shows.

use aggrow_plan::parse::{ID_INDEX, index_collation, indexes_of};
use aggrow_value::{Arena, Code, Collation, Field, Result, Value, bail, codes, ensure, equal};

codes! { CANNOT_CREATE = 67, OPTIONS_CONFLICT = 85, KEY_CONFLICT = 86, UNKNOWN_OPTION = 197 }

const MAX_INDEXES: usize = 64;

const KINDS: [&str; 4] = ["2d", "2dsphere", "hashed", "text"];

const OPTIONS: &str = "\
    2dsphereIndexVersion background bits bucketSize collation default_language dropDups expireAfterSeconds hidden key \
    language_override max min name ns partialFilterExpression prepareUnique sparse storageEngine textIndexVersion unique \
    v weights wildcardProjection";

const TEXT_DEFAULTS: [Field<'static>; 3] = [
    ("default_language", Value::String("english")),
    ("language_override", Value::String("language")),
    ("textIndexVersion", Value::Int(3)),
];

fn is_same(left: Value<'_>, right: Value<'_>) -> bool {
    equal(left, right, Collation::SIMPLE)
}

/// The index as a collection with that metadata would list it. `None` if the collection has it already.
pub fn new_index<'a>(
    specification: Value<'a>,
    metadata: Value<'a>,
    arena: &'a Arena,
) -> Result<Option<Value<'a>>> {
    let index = listed_form(specification, metadata, arena)?;
    if is_same(index.get("key"), ID_INDEX.get("key")) {
        return Ok(None);
    }
    let collation = index_collation(index, metadata)?;
    let others = indexes_of(metadata);
    for &other in others {
        let agrees = |name: &str| is_same(index.get(name), other.get(name));
        let agrees_in_truth =
            |name: &str| index.get(name).is_truthy() == other.get(name).is_truthy();
        let is_text = |index: Value<'_>| !index.get("key").get("_fts").is_missing();
        let has_same_entries = agrees("key")
            && agrees("partialFilterExpression")
            && agrees_in_truth("sparse")
            && agrees_in_truth("unique")
            && index_collation(other, metadata)? == collation;
        let has_same_options =
            ["name", "expireAfterSeconds", "weights", "default_language"].map(agrees);
        let code = match has_same_entries {
            true if has_same_options == [true; 4] => return Ok(None),
            false if agrees("name") => KEY_CONFLICT,
            // A collection has only one text index.
            false if !(is_text(index) && is_text(other)) => continue,
            _ => OPTIONS_CONFLICT,
        };
        bail!(code, "the index {index} conflicts with {other}");
    }
    ensure!(
        others.len() < MAX_INDEXES,
        CANNOT_CREATE,
        "a collection has at most {MAX_INDEXES} indexes"
    );
    Ok(Some(index))
}

fn listed_form<'a>(
    specification: Value<'a>,
    metadata: Value<'a>,
    arena: &'a Arena,
) -> Result<Value<'a>> {
    let Value::Object(key @ [_, ..]) = specification.get("key") else {
        bail!(CANNOT_CREATE, "an index needs a key, such as {{name: 1}}");
    };
    for &(path, kind) in key {
        let is_known = match kind {
            Value::String(kind) => KINDS.contains(&kind),
            _ => kind.as_f64().is_some_and(|direction| direction.abs() > 0.0),
        };
        ensure!(
            is_known && path.split('.').all(|name| !name.is_empty()),
            CANNOT_CREATE,
            "an index cannot have the key {path:?}: {kind}"
        );
    }
    let name @ Value::String(_) = specification.get("name") else {
        bail!(Code::FAILED_TO_PARSE, "an index needs a name");
    };
    let mut fields = vec![
        ("v", Value::Int(2)),
        ("key", Value::Object(key)),
        ("name", name),
    ];
    for &(option, value) in specification.as_object().unwrap_or_default() {
        ensure!(
            OPTIONS.split_whitespace().any(|known| known == option),
            UNKNOWN_OPTION,
            "an index has no option {option:?}"
        );
        if !matches!(option, "v" | "key" | "name" | "ns" | "collation") && !value.is_nullish() {
            fields.push((option, value));
        }
    }
    if key
        .iter()
        .any(|&(path, kind)| kind == Value::String("text") && path != "_fts")
    {
        make_text_index(&mut fields, key, arena);
    }
    let collation = match specification.get("collation") {
        Value::Missing | Value::Null => metadata.get("options").get("collation"),
        own => own,
    };
    if !Collation::parse(collation)?.is_simple() {
        fields.push(("collation", collation));
    }
    Ok(Value::object(arena, fields))
}

/// The fields with text leave the key, and are listed with their weights.
fn make_text_index<'a>(fields: &mut Vec<Field<'a>>, key: &[Field<'a>], arena: &'a Arena) {
    let given = aggrow_value::field(fields, "weights");
    let mut weights = given.as_object().unwrap_or_default().to_vec();
    let mut stored_key = Vec::new();
    for &(path, kind) in key {
        if kind != Value::String("text") {
            stored_key.push((path, kind));
            continue;
        }
        if given.get(path).is_missing() {
            weights.push((path, Value::Int(1)));
        }
        if stored_key.iter().all(|&(name, _)| name != "_fts") {
            stored_key.extend([("_fts", kind), ("_ftsx", Value::Int(1))]);
        }
    }
    weights.sort_by_key(|&(path, _)| path);
    let made = [
        ("key", Value::object(arena, stored_key)),
        ("weights", Value::object(arena, weights)),
    ];
    for (name, value) in made {
        match fields.iter_mut().find(|(own, _)| *own == name) {
            Some(field) => *field = (name, value),
            None => fields.push((name, value)),
        }
    }
    for default in TEXT_DEFAULTS {
        if fields.iter().all(|(own, _)| *own != default.0) {
            fields.push(default);
        }
    }
}
