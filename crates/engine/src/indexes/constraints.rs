//! What MongoDB checks before it stores a document: the collection's validator, and its unique indexes, `_id` among them.

use std::collections::HashSet;

use aggrow_column::Reservation;
use aggrow_plan::parse::index_collation;
use aggrow_value::{
    Arena, Collation, Constant, Error, Path, Result, Value, bson, codes, error, sort_key,
};

use crate::distinct::values_at;
use crate::{BsonChunks, Catalog, Collection, Engine, Pipeline, SharedLimit};

codes! { INVALID_ID = 53, FAILED_VALIDATION = 121, DUPLICATE_KEY = 11000 }

/// What a key takes in a set, besides its bytes.
const KEY_OVERHEAD_BYTES: usize = 48;

/// It is sparse because a file's documents need not have an `_id`.
const ID_INDEX: Value<'static> = Value::Object(&[
    ("key", Value::Object(&[("_id", Value::Int(1))])),
    ("name", Value::String("_id_")),
    ("sparse", Value::Bool(true)),
]);

pub struct Constraints {
    validator: Option<Constant>,
    indexes: Vec<UniqueIndex>,
    limit: SharedLimit,
    reservation: Reservation,
}

struct UniqueIndex {
    name: String,
    paths: Vec<Path>,
    is_sparse: bool,
    /// Which documents a partial index has.
    filter: Option<Constant>,
    collation: Collation,
    keys: HashSet<Box<[u8]>>,
}

#[derive(Clone, Copy)]
pub struct Rules {
    /// Whether no document is taken after the first that violates something.
    pub is_ordered: bool,
    pub validates: bool,
}

impl Rules {
    pub const USUAL: Rules = Rules {
        is_ordered: true,
        validates: true,
    };

    /// For the documents that a collection has already, whose keys must only be noted.
    pub const LENIENT: Rules = Rules {
        is_ordered: false,
        validates: false,
    };
}

/// What came of some documents.
#[derive(Default)]
pub struct Admission {
    pub accepted: Vec<u8>,
    /// Why the first that was not accepted was not.
    pub violation: Option<Error>,
}

fn query(value: Value<'_>) -> Option<Constant> {
    matches!(value, Value::Object([_, ..])).then(|| Constant::new(value))
}

fn unique_indexes<'a>(metadata: Value<'a>) -> impl Iterator<Item = Value<'a>> {
    let indexes = metadata.get("indexes").as_array().unwrap_or_default();
    indexes
        .iter()
        .copied()
        .filter(|index| index.get("unique").is_truthy())
}

fn validator(metadata: Value<'_>) -> Option<Constant> {
    let options = metadata.get("options");
    let is_enforced = options.get("validationAction") != Value::String("warn")
        && options.get("validationLevel") != Value::String("off");
    query(options.get("validator")).filter(|_| is_enforced)
}

/// Which of the documents match, if there is a filter.
fn matching(engine: &Engine, filter: Option<&Constant>, documents: &[u8]) -> Result<Vec<bool>> {
    let Some(filter) = filter else {
        return Ok(bson::documents(documents).map(|_| true).collect());
    };
    let mut command = Vec::new();
    bson::write_document(&mut command, &[("$match", filter.get())]);
    let mut catalog = Catalog::new();
    catalog.0.options.keeps_id_in_place = true;
    catalog.set_input(Collection::from_bson(documents.to_vec()));
    let query = engine.prepare(&Pipeline::from_bson(&command), &catalog)?;
    let chunks = BsonChunks::new(query.run()?)?;
    let matches = chunks.collect::<Result<Vec<_>, _>>()?.concat();
    let mut matches = bson::documents(&matches).peekable();
    Ok(bson::documents(documents)
        .map(|document| matches.next_if_eq(&document).is_some())
        .collect())
}

impl UniqueIndex {
    fn new(index: Value<'_>, metadata: Value<'_>) -> Result<UniqueIndex> {
        let fields = index.get("key").as_object().unwrap_or_default();
        Ok(UniqueIndex {
            name: index.get("name").as_str().unwrap_or_default().to_owned(),
            paths: fields.iter().map(|(path, _)| Path::split(path)).collect(),
            is_sparse: index.get("sparse").is_truthy(),
            filter: query(index.get("partialFilterExpression")),
            collation: index_collation(index, metadata)?,
            keys: HashSet::new(),
        })
    }

    /// A document has a key for each item of an array. It fails if the index has one of them already.
    fn new_keys(&self, document: Value<'_>) -> Result<Vec<Box<[u8]>>> {
        let mut keys = vec![Vec::new()];
        let mut is_absent = true;
        for path in &self.paths {
            let mut values = Vec::new();
            values_at(document, path, &mut |value| values.push(value));
            is_absent &= values.is_empty();
            values.extend(values.is_empty().then_some(Value::Null));
            let longer = |key: &Vec<_>| {
                values
                    .iter()
                    .map(|&value| [key, &[value][..]].concat())
                    .collect::<Vec<_>>()
            };
            keys = keys.iter().flat_map(longer).collect();
        }
        if self.is_sparse && is_absent {
            return Ok(Vec::new());
        }
        let checked = |key: Vec<Value<'_>>| {
            let mut bytes = Vec::new();
            sort_key::write(Value::Array(&key), &self.collation, &mut bytes);
            if !self.keys.contains(&bytes[..]) {
                return Ok(bytes.into());
            }
            let fields = self
                .paths
                .iter()
                .zip(key)
                .map(|(path, value)| format!("{path}: {value}"));
            let fields = Vec::from_iter(fields).join(", ");
            Err(error!(
                DUPLICATE_KEY,
                "E11000 duplicate key {{ {fields} }} in the unique index {}", self.name
            ))
        };
        keys.into_iter().map(checked).collect()
    }
}

impl Constraints {
    /// Those of a collection with that metadata, while it is empty.
    pub fn new(metadata: Value<'_>, limit: &SharedLimit) -> Result<Constraints> {
        let indexes = [ID_INDEX].into_iter().chain(unique_indexes(metadata));
        Ok(Constraints {
            validator: validator(metadata),
            ..Constraints::of_indexes(indexes, metadata, limit)?
        })
    }

    /// Fails if two of a collection's documents have one key in that index.
    pub fn check_unique(
        index: Value<'_>,
        metadata: Value<'_>,
        documents: BsonChunks,
        engine: &Engine,
        limit: &SharedLimit,
    ) -> Result<()> {
        let mut constraints = Constraints::of_indexes([index], metadata, limit)?;
        for chunk in documents {
            let admission = constraints.admit(engine, &chunk?, Rules::USUAL)?;
            admission.violation.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn of_indexes<'a>(
        indexes: impl IntoIterator<Item = Value<'a>>,
        metadata: Value<'_>,
        limit: &SharedLimit,
    ) -> Result<Constraints> {
        let indexes = indexes
            .into_iter()
            .map(|index| UniqueIndex::new(index, metadata));
        Ok(Constraints {
            validator: None,
            indexes: indexes.collect::<Result<_>>()?,
            limit: limit.clone(),
            reservation: limit.reserve(),
        })
    }

    /// Whether there are none but the index on `_id`.
    pub fn are_usual(metadata: Value<'_>) -> bool {
        validator(metadata).is_none() && unique_indexes(metadata).next().is_none()
    }

    /// Takes the documents that violate nothing.
    pub fn admit(&mut self, engine: &Engine, documents: &[u8], rules: Rules) -> Result<Admission> {
        let validator = self.validator.as_ref().filter(|_| rules.validates);
        let are_valid = matching(engine, validator, documents)?;
        let are_indexed = self
            .indexes
            .iter()
            .map(|index| matching(engine, index.filter.as_ref(), documents));
        let are_indexed = are_indexed.collect::<Result<Vec<_>>>()?;
        let mut admission = Admission::default();
        let mut arena = Arena::new();
        for (row, bytes) in bson::documents(documents).enumerate() {
            arena.reset();
            let document = Value::Object(bson::decode_document(bytes, &arena)?);
            match self.add(document, are_valid[row], |index| are_indexed[index][row]) {
                Ok(()) => admission.accepted.extend_from_slice(bytes),
                Err(violation) => {
                    admission.violation.get_or_insert(violation);
                    if rules.is_ordered {
                        break;
                    }
                }
            }
        }
        self.limit.memory().require(
            self.reservation.bytes(),
            "a unique index",
            "the keys of the collection",
        )?;
        Ok(admission)
    }

    fn add(
        &mut self,
        document: Value<'_>,
        is_valid: bool,
        is_in_index: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let id = document.get("_id");
        if matches!(id, Value::Array(_) | Value::Regex(_)) {
            return Err(error!(
                INVALID_ID,
                "an _id cannot be of the type {}",
                id.type_name()
            ));
        }
        if !is_valid {
            return Err(error!(
                FAILED_VALIDATION,
                "Document failed validation: {document}"
            ));
        }
        let new_keys = |(at, index): (usize, &UniqueIndex)| {
            if is_in_index(at) {
                index.new_keys(document)
            } else {
                Ok(Vec::new())
            }
        };
        let keys = self
            .indexes
            .iter()
            .enumerate()
            .map(new_keys)
            .collect::<Result<Vec<_>>>()?;
        let bytes: usize = keys
            .iter()
            .flatten()
            .map(|key| key.len() + KEY_OVERHEAD_BYTES)
            .sum();
        self.reservation.set(self.reservation.bytes() + bytes);
        for (index, keys) in self.indexes.iter_mut().zip(keys) {
            index.keys.extend(keys);
        }
        Ok(())
    }
}
