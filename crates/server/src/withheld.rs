//! The collections that are never served: those in which MongoDB stores password hashes and keys, and its logs of
//! writes, which hold copies of them.
//!
//! MongoDB's own are known by their names, in any database, since a dump's `admin` folder can be served under any name.
//! A key vault has the name that its application chose, and so has a copy, so their first documents give them away.

use aggrow_engine::{Catalog, Engine, Pipeline, PreparedQuery, Query, QueryInput};
use aggrow_io::Fact;
use aggrow_plan::Collection;
use aggrow_value::{Arena, Code, Result, Value, ensure, text};

use crate::commands::document;
use crate::databases::is_view;
use crate::listener::Shared;
use crate::queries::counted;

pub const REFUSAL: &str = "it may hold passwords or keys, and aggrow serve does not give it out";

/// These count also within a longer name, as in mongodump's `$admin.system.users`, or `system.users (copy)`.
const NAMES: [&str; 10] = [
    "system.users",
    "system.keys",
    "external_validation_keys",
    // Copies that upgrades make.
    "system.backup_users",
    "system.new_users",
    // The data keys of field-level encryption.
    "__keyvault",
    // Logs of writes, and the documents before them.
    "oplog.rs",
    "oplog.$main",
    "system.change_collection",
    "system.preimages",
];

/// What `mongodump --oplog` writes. Within a longer name it is an ordinary word.
const DUMPED_OPLOG: &str = "oplog";

/// Counts, among a collection's first documents, the users, data keys, cluster keys, writes and pre-images.
const PROBE: &str = r#"[
    {$limit: 100},
    {$match: {$or: [
        {"credentials.SCRAM-SHA-1": {$exists: true}},
        {"credentials.SCRAM-SHA-256": {$exists: true}},
        {"credentials.MONGODB-CR": {$exists: true}},
        {keyMaterial: {$type: "binData"}},
        {keyMaterial: {$exists: true}, masterKey: {$exists: true}},
        {"masterKey.provider": {$exists: true}},
        {purpose: {$type: "string"}, key: {$type: "binData"}},
        {op: {$type: "string"}, ns: {$type: "string"}, o: {$type: "object"}},
        {"_id.nsUUID": {$exists: true}, preImage: {$type: "object"}},
    ]}},
    {$count: "n"},
]"#;

/// Whether the name alone says so.
pub fn is_withheld(collection: &str) -> bool {
    let collection = collection.to_lowercase();
    let is_within = |name: &&str| {
        collection.match_indices(name).any(|(start, _)| {
            let before = &collection[..start];
            let after = &collection[start + name.len()..];
            !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic)
        })
    };
    collection == DUMPED_OPLOG || NAMES.iter().any(is_within)
}

/// A query with all that is needed to screen it, which is done again before each run.
pub struct ScreenedQuery {
    pub query: Query,
    /// About how much memory it holds.
    pub plan_bytes: usize,
    /// The collection that the command names.
    pub start: Option<String>,
    pub catalog: Catalog,
}

/// The first documents of a CSV file or an archive may take a whole pass, so the verdict is remembered.
struct Verdict {
    has_secrets: bool,
}

impl Fact for Verdict {}

impl ScreenedQuery {
    /// Fails if it reads secrets, also through a view or a join.
    pub fn check(&self, shared: &Shared) -> Result<()> {
        for QueryInput {
            collection,
            located,
        } in PreparedQuery::of(&self.query).inputs()?
        {
            let name = match (&collection, &self.start) {
                (Collection::Named(name), _) | (Collection::Start, Some(name)) => name,
                _ => continue,
            };
            // The collection beneath a view has its own turn, unless another server runs the view.
            let metadata = located.planned_metadata()?;
            let is_stored = located.live().is_some() || !located.names().is_empty();
            if !is_stored || metadata.is_some_and(|own| is_view(own.get())) {
                continue;
            }
            let probe = || {
                let has_secrets = has_secrets(name, &shared.engine, &self.catalog)?;
                Ok(Verdict { has_secrets })
            };
            ensure!(
                !located
                    .remembered(&shared.databases.cache, probe)?
                    .has_secrets,
                Code::UNAUTHORIZED,
                "the collection {name:?}: {REFUSAL}"
            );
        }
        Ok(())
    }
}

fn has_secrets(collection: &str, engine: &Engine, catalog: &Catalog) -> Result<bool> {
    let arena = Arena::new();
    let command = document(&[
        ("aggregate", Value::String(collection)),
        ("pipeline", text::parse(PROBE, &arena)?),
    ])?;
    let probe = engine.prepare(&Pipeline::from_bson(command.as_bytes()), catalog);
    Ok(counted(&probe?)? > 0)
}
