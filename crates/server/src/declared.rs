//! The collections, views and indexes that clients have declared. They change no document, and last until the server
//! stops.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use aggrow_engine::{Reservation, SharedLimit};
use aggrow_io::{Change, Provided};
use aggrow_value::{Code, Constant, Result, Value, bson, ensure};

use crate::databases::Database;
use crate::lock;

/// They take at most one part in this many of the memory.
const MEMORY_FRACTION: usize = 16;
/// What a byte of BSON takes as a constant, and what each declaration takes besides.
const BYTES_PER_BYTE: usize = 4;
const DECLARATION_BYTES: usize = 1024;

pub struct Declared {
    limit: SharedLimit,
    /// By database and collection.
    all: Mutex<BTreeMap<String, BTreeMap<String, Declaration>>>,
    editing: Mutex<()>,
}

struct Declaration {
    /// Its `options` and its `indexes`. If there are files of that name, they keep their own options.
    metadata: Constant,
    /// Whether it was made without files. Otherwise it goes when they do.
    is_made: bool,
    reservation: Reservation,
}

impl Declared {
    pub fn new(limit: &SharedLimit) -> Declared {
        Declared {
            limit: limit.clone(),
            all: Mutex::default(),
            editing: Mutex::default(),
        }
    }

    /// Hold it from reading a collection's metadata to setting it. An ODM sends many declarations at once.
    pub fn edit(&self) -> MutexGuard<'_, ()> {
        lock(&self.editing)
    }

    pub fn set(&self, database: &Database, collection: &str, metadata: Value<'_>) -> Result<()> {
        let bytes = DECLARATION_BYTES + BYTES_PER_BYTE * bson::payload_size(metadata);
        let mut all = lock(&self.all);
        let declarations = all.values().flat_map(BTreeMap::values);
        let held: usize = declarations.map(|own| own.reservation.bytes()).sum();
        ensure!(
            held + bytes <= self.limit.bytes() / MEMORY_FRACTION,
            Code::EXCEEDED_MEMORY_LIMIT,
            "the server has no room for more declared collections and indexes"
        );
        let mut declaration = Declaration {
            metadata: Constant::new(metadata),
            is_made: !database.stored.contains(collection),
            reservation: self.limit.reserve(),
        };
        declaration.reservation.set(bytes);
        let own = all.entry(database.name.clone()).or_default();
        own.insert(collection.to_owned(), declaration);
        Ok(())
    }

    pub fn remove(&self, database: &str, collection: &str) {
        lock(&self.all).retain(|name, own| {
            if name == database {
                own.remove(collection);
            }
            !own.is_empty()
        });
    }

    /// Those that have a collection without files.
    pub fn databases(&self) -> Vec<String> {
        let all = lock(&self.all);
        let made = all
            .iter()
            .filter(|(_, own)| own.values().any(|own| own.is_made));
        made.map(|(name, _)| name.clone()).collect()
    }

    pub fn apply(&self, database: &mut Database) {
        let all = lock(&self.all);
        for (
            name,
            Declaration {
                metadata, is_made, ..
            },
        ) in all.get(&database.name).into_iter().flatten()
        {
            let change = match (
                database.stored.contains(name),
                metadata.get().get("indexes"),
            ) {
                (true, Value::Missing) => continue,
                (true, indexes) => Change::Indexed(Constant::new(indexes)),
                (false, _) if *is_made => {
                    database.made.insert(name.clone());
                    Change::Replaced {
                        documents: Provided::Bson(Default::default()),
                        metadata: metadata.clone(),
                    }
                }
                (false, _) => continue,
            };
            database.catalog.changes.insert(name.clone(), change);
        }
    }
}
