//! The `distinct` command, for the server and for scripts. The engine finds the distinct parts of documents that hold the
//! key, and the values are then taken out of those.

use aggrow_value::{
    Arena, Code, Constant, Name, Path, Result, Value, bail, bson, codes, compare, ensure, equal,
};

use crate::{BsonChunks, PreparedQuery, Query};

codes! { DISTINCT_TOO_LARGE = 17217 }

/// The values must fit one document of a reply.
const MAX_BYTES: usize = 16 << 20;

/// The key of a `distinct`.
pub struct Distinct(Path);

impl Distinct {
    /// Takes the command's `key`.
    pub fn new(key: Value<'_>) -> Result<Distinct> {
        match key {
            Value::String(key) => Path::parse(key).map(Distinct),
            Value::Missing => bail!(Code::MISSING_ARGUMENT, "distinct needs a key"),
            other => bail!(
                Code::TYPE_MISMATCH,
                "key takes a string, not {}",
                other.type_name()
            ),
        }
    }

    /// The stages that follow the command's query.
    pub fn stages<'a>(&self, arena: &'a Arena) -> [Value<'a>; 2] {
        let Distinct(key) = self;
        // A projection would not follow an index into an array.
        let names = 1 + key[1..]
            .iter()
            .take_while(|name| Path::index(name).is_none())
            .count();
        let id = if &*key[0] == "_id" {
            Value::Missing
        } else {
            Value::Int(0)
        };
        let kept = [
            (&*arena.alloc_str(&key[..names].join(".")), Value::Int(1)),
            ("_id", id),
        ];
        [
            Value::object(arena, [("$project", Value::object(arena, kept))]),
            Value::Object(&[("$group", Value::Object(&[("_id", Value::String("$$ROOT"))]))]),
        ]
    }

    /// Runs a query that ends in those stages, and gives the values in their order.
    pub fn values(&self, query: &Query) -> Result<Vec<Constant>> {
        let collation = PreparedQuery::of(query).collation();
        let settle = |values: &mut Vec<Constant>| {
            values.sort_by(|a, b| compare(a.get(), b.get(), collation));
            values.dedup_by(|a, b| equal(a.get(), b.get(), collation));
            let bytes = bson::payload_size(Value::Array(
                &values.iter().map(Constant::get).collect::<Vec<_>>(),
            ));
            ensure!(
                bytes <= MAX_BYTES,
                DISTINCT_TOO_LARGE,
                "the distinct values take over 16 MiB; use $group"
            );
            Ok(values.len())
        };
        let mut values = Vec::new();
        let mut settled = 0;
        let mut arena = Arena::new();
        for chunk in BsonChunks::new(query.run()?)? {
            for group in bson::documents(&chunk?) {
                arena.reset();
                let group = Value::Object(bson::decode_document(group, &arena)?);
                values_at(group.get("_id"), &self.0, &mut |value| {
                    values.push(Constant::new(value))
                });
            }
            if values.len() > 2 * settled {
                settled = settle(&mut values)?;
            }
        }
        settle(&mut values)?;
        Ok(values)
    }
}

/// Finds the values at a path. Arrays on the way offer their objects, or the item with that index. One at the end offers its items.
pub fn values_at<'v>(value: Value<'v>, path: &[Name], found: &mut dyn FnMut(Value<'v>)) {
    match (value, path) {
        (Value::Missing, _) => {}
        (Value::Array(items), []) => items.iter().copied().for_each(found),
        (_, []) => found(value),
        (Value::Array(items), [name, rest @ ..]) if let Some(index) = Path::index(name) => {
            if let Some(&item) = items.get(index) {
                values_at(item, rest, found);
            }
        }
        (Value::Array(items), _) => {
            items
                .iter()
                .filter(|item| item.as_object().is_some())
                .for_each(|&item| values_at(item, path, found));
        }
        (_, [name, rest @ ..]) => values_at(value.get(name), rest, found),
    }
}
