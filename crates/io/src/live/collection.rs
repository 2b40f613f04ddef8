//! The collections of a server, and what it tells of each.

use std::sync::{Arc, OnceLock};

use aggrow_column::ScanRequest;
use aggrow_value::{Arena, Code, Constant, Result, Type, Value, bson, codes, ensure};
use mongodb::bson::{Document, RawDocumentBuf, doc};
use mongodb::{Client, Collection};

use super::connection::{Login, call, worded};
use super::ranges::{self, Size};
use super::{Chunks, Find, LiveCollection, ServerEntry, shown};
use crate::network::{Pending, runtime};
use crate::series::BUCKETS_PREFIX;

codes! { QUERY_PLAN_KILLED = 175 }

/// The server's own collections, which mongodump leaves out too.
const UNLISTED: [&str; 2] = ["system.profile", "system.views"];

/// With these options a collection has an order of its own, or its `_id` index cannot divide it.
const UNDIVIDED: [&str; 5] = [
    "capped",
    "clusteredIndex",
    "collation",
    "timeseries",
    "viewOn",
];

/// The results of a command that gives a cursor. It goes to the member that the connection string prefers.
fn results(client: &Client, database: &str, command: Document) -> Result<Vec<Constant>> {
    let database = client.database(database);
    let preference = client.selection_criteria().cloned();
    let documents = call(async move {
        let mut run = database.run_cursor_command(command);
        if let Some(preference) = preference {
            run = run.selection_criteria(preference);
        }
        let mut cursor = run.await?;
        let mut documents: Vec<RawDocumentBuf> = Vec::new();
        while cursor.advance().await? {
            documents.push(cursor.current().to_owned());
        }
        Ok(documents)
    })?;
    let constant = |document: &RawDocumentBuf| {
        bson::check(Type::Object, document.as_bytes(), 0)?;
        bson::decode(Type::Object, document.as_bytes(), &Arena::new()).map(Constant::new)
    };
    documents.iter().map(constant).collect()
}

/// Those of the database that is asked for, or else of the connection string's, or else of all that the user may read.
pub fn list(uri: &str, asked: Option<&str>) -> Result<Vec<ServerEntry>> {
    let login = Login::new(uri);
    let client = login.client()?;
    let place = shown(uri);
    let own = client.default_database().map(|own| own.name().to_owned());
    let databases = match asked.map(str::to_owned).or(own) {
        Some(only) => vec![only],
        None => {
            let client = client.clone();
            call(async move { client.list_database_names().await })
                .map_err(|error| error.within(&place))?
        }
    };
    let mut entries = Vec::new();
    for database in databases {
        for described in described(&client, &database).map_err(|error| error.within(&place))? {
            let name = described
                .get()
                .get("name")
                .as_str()
                .unwrap_or_default()
                .to_owned();
            if UNLISTED.contains(&&*name) || name.starts_with(BUCKETS_PREFIX) {
                continue;
            }
            let collection = ServerCollection {
                login: login.clone(),
                place: place.clone(),
                database: database.clone(),
                name: name.clone(),
                described,
                metadata: OnceLock::new(),
                size: OnceLock::new(),
            };
            entries.push(ServerEntry {
                database: database.clone(),
                name,
                collection: Arc::new(collection),
            });
        }
    }
    Ok(entries)
}

/// A user who may read only some collections is told only their names.
fn described(client: &Client, database: &str) -> Result<Vec<Constant>> {
    match results(client, database, doc! {"listCollections": 1}) {
        Err(error) if error.code() == Code::UNAUTHORIZED => {
            let names =
                doc! {"listCollections": 1, "nameOnly": true, "authorizedCollections": true};
            let own = results(client, database, names)?;
            if own.is_empty() { Err(error) } else { Ok(own) }
        }
        all => all,
    }
}

/// An empty document for each one that the server counts.
fn counted(collection: Collection<RawDocumentBuf>, request: &ScanRequest) -> Result<Chunks> {
    const EMPTY_DOCUMENT: &[u8] = &[5, 0, 0, 0, 0];
    const CHUNK_DOCUMENTS: u64 = 1 << 16;
    let count = async move {
        collection
            .count_documents(doc! {})
            .await
            .map_err(|cause| worded(&cause))
    };
    let count = Pending::new(&runtime()?, count).wait_while(&*request.check)?;
    let chunk = move |start: u64| {
        Ok(EMPTY_DOCUMENT
            .repeat((count - start).min(CHUNK_DOCUMENTS) as usize)
            .into())
    };
    Ok(Box::new(
        (0..count).step_by(CHUNK_DOCUMENTS as usize).map(chunk),
    ))
}

struct ServerCollection {
    login: Login,
    place: String,
    database: String,
    name: String,
    /// Its entry in `listCollections`.
    described: Constant,
    metadata: OnceLock<Constant>,
    size: OnceLock<Option<Size>>,
}

impl ServerCollection {
    fn options(&self) -> Value<'_> {
        self.described.get().get("options")
    }

    fn results(&self, command: Document) -> Result<Vec<Constant>> {
        results(&self.login.client()?, &self.database, command)
    }

    fn is_view(&self) -> bool {
        self.described.get().get("type").as_str() == Some("view")
    }

    /// An estimate. A sharded collection has one for each shard.
    fn size(&self) -> Option<Size> {
        let ask = || {
            let stages = [
                doc! {"$collStats": {"storageStats": {}}},
                doc! {"$project": {"count": "$storageStats.count", "size": "$storageStats.size"}},
            ];
            let command = doc! {"aggregate": &self.name, "pipeline": stages.to_vec(), "cursor": {}};
            let shards = self.results(command).ok()?;
            let sum = |name| {
                let each = shards.iter().map(|shard| shard.get().get(name).as_f64());
                each.sum::<Option<f64>>().map(|sum| sum as u64)
            };
            Some(Size {
                documents: sum("count")?,
                bytes: sum("size")?,
            })
        };
        *self
            .size
            .get_or_init(|| if self.is_view() { None } else { ask() })
    }
}

impl LiveCollection for ServerCollection {
    fn name(&self) -> String {
        format!("{}, collection {:?}", self.place, self.name)
    }

    fn metadata(&self) -> Result<Constant> {
        if let Some(known) = self.metadata.get() {
            return Ok(known.clone());
        }
        let listed = (!self.is_view()).then(|| self.results(doc! {"listIndexes": &self.name}));
        let indexes = match listed {
            Some(Err(error)) if error.code() != Code::UNAUTHORIZED => {
                return Err(error.within(self.name()));
            }
            Some(Ok(indexes)) => indexes,
            _ => Vec::new(),
        };
        let indexes = Vec::from_iter(indexes.iter().map(Constant::get));
        let fields = [
            ("options", self.options()),
            ("indexes", Value::Array(&indexes)),
            ("collectionName", Value::String(&self.name)),
            ("type", self.described.get().get("type")),
        ];
        let fields = Vec::from_iter(fields.into_iter().filter(|(_, value)| !value.is_missing()));
        let metadata = Constant::new(Value::Object(&fields));
        Ok(self.metadata.get_or_init(|| metadata).clone())
    }

    fn bytes(&self) -> Option<u64> {
        self.size().map(|size| size.bytes)
    }

    fn estimated_count(&self) -> Option<u64> {
        self.size().map(|size| size.documents)
    }

    fn find(&self, find: Find, request: &Arc<ScanRequest>) -> Result<Chunks> {
        let client = self.login.client()?;
        let collection = client.database(&self.database).collection(&self.name);
        if find.is_count {
            return counted(collection, request);
        }
        let is_divisible = self.size().is_some_and(Size::is_large)
            && find.filter.is_none()
            && !find.needs_storage_order;
        if !is_divisible {
            return ranges::read(collection, find, self.size(), false, request);
        }
        // A cursor fails if its collection is dropped or replaced, but the next range would just find nothing.
        let database = self.database.clone();
        let name = self.name.clone();
        let described = move || {
            let command = doc! {"listCollections": 1, "filter": {"name": &name}};
            results(&client, &database, command)
                .map(|mut all| all.pop().unwrap_or(Constant::MISSING))
        };
        let uuid = |described: &Constant| Constant::new(described.get().get("info").get("uuid"));
        let before = described().unwrap_or(Constant::MISSING);
        let options = before.get().get("options");
        if uuid(&before).get().is_missing()
            || UNDIVIDED.iter().any(|name| options.get(name).is_truthy())
        {
            return ranges::read(collection, find, self.size(), false, request);
        }
        let chunks = ranges::read(collection, find, self.size(), true, request)?;
        let still_there = move || {
            ensure!(
                uuid(&described()?).is_identical(&uuid(&before)),
                QUERY_PLAN_KILLED,
                "it was dropped, renamed or replaced while it was read"
            );
            Ok(())
        };
        let fault = std::iter::once_with(still_there).filter_map(Result::err);
        Ok(Box::new(chunks.chain(fault.map(Err))))
    }
}
