//! The commands and stages that measure collections. A size is that of the documents as BSON, whatever their files are,
//! and a storage size is that of the files. The first measure of a collection reads it.

use ::bson::{Bson, DateTime, Document, bson, doc};
use aggrow_io::{CollectionSize, Fact};
use aggrow_plan::parse::indexes_of;
use aggrow_value::{Code, Error, Result, Value, bail, ensure, text};

use crate::commands::{Command, to_bson, whole_number};
use crate::databases::{Database, is_view};
use crate::queries::{chunks, for_each};
use crate::watch;

const TOTALS: &str =
    "{$group: {_id: null, count: {$count: {}}, bytes: {$sum: {$bsonSize: '$$ROOT'}}}}";

struct Measured(CollectionSize);

impl Fact for Measured {}

fn measure(command: &Command<'_>, database: &Database, name: &str) -> Result<CollectionSize> {
    let stages = [text::parse(TOTALS, command.arena)?];
    let fields = [
        ("aggregate", Value::String(name)),
        ("pipeline", Value::Array(&stages)),
    ];
    // This refuses a collection of secrets.
    let totals = command.prepare(&fields, database.catalog.clone())?.query;
    let cache = &command.shared.databases.cache;
    let located = database.locate(name)?;
    if let Some(size) = located.size_in_archive(cache) {
        return Ok(size);
    }
    let read = || {
        let mut size = CollectionSize {
            stored_bytes: located.bytes(),
            ..CollectionSize::default()
        };
        for chunk in chunks(&totals)? {
            for_each(&chunk?, |totals| {
                let total = |name| totals.get(name).as_exact_i64().unwrap_or_default() as u64;
                size.count = total("count");
                size.bson_bytes = total("bytes");
            })?;
        }
        Ok(Measured(size))
    };
    located.remembered(cache, read).map(|measured| measured.0)
}

/// An int if that holds it, as MongoDB reports sizes.
fn number(value: u64) -> Bson {
    i32::try_from(value).map_or(Bson::Int64(value as i64), Bson::Int32)
}

fn scale_of(scale: Value<'_>) -> Result<u64> {
    let scale = whole_number("scale", scale)?.unwrap_or(1);
    ensure!(scale > 0, Code::BAD_VALUE, "scale must be at least 1");
    Ok(scale as u64)
}

/// A collection that cannot be read counts as empty. A query on it says why.
pub fn database(command: &Command<'_>) -> Result<Document> {
    let scale = scale_of(command.get("scale"))?;
    let database = command.open_database()?;
    let mut collections = 0;
    let mut views = 0;
    let mut indexes = 0;
    let mut total = CollectionSize::default();
    for name in database.names() {
        let metadata = database.metadata(name).ok();
        let metadata = metadata
            .as_ref()
            .map_or(Value::Missing, |metadata| metadata.get());
        if is_view(metadata) {
            views += 1;
            continue;
        }
        collections += 1;
        indexes += indexes_of(metadata).len() as i64;
        let size = measure(command, &database, name).unwrap_or_default();
        watch::check()?;
        total.count += size.count;
        total.bson_bytes += size.bson_bytes;
        total.stored_bytes += size.stored_bytes;
    }
    let stored = total.stored_bytes as f64 / scale as f64;
    Ok(doc! {
        "db": command.database,
        "collections": Bson::Int64(collections),
        "views": Bson::Int64(views),
        "objects": total.count as i64,
        "avgObjSize": total.bson_bytes as f64 / total.count.max(1) as f64,
        "dataSize": total.bson_bytes as f64 / scale as f64,
        "storageSize": stored,
        "indexes": indexes,
        "indexSize": 0.0,
        "totalSize": stored,
        "scaleFactor": scale as i64,
    })
}

fn storage(
    size: CollectionSize,
    metadata: Value<'_>,
    indexes: &[Value<'_>],
    scale: u64,
) -> Document {
    let names = indexes
        .iter()
        .filter_map(|index| index.get("name").as_str());
    let options = metadata.get("options");
    let is_capped = options.get("capped").is_truthy();
    let mut statistics = doc! {
        "size": number(size.bson_bytes / scale),
        "count": number(size.count),
        "avgObjSize": number(size.bson_bytes / size.count.max(1)),
        "numOrphanDocs": 0,
        "storageSize": number(size.stored_bytes / scale),
        "freeStorageSize": 0,
        "capped": is_capped,
        "nindexes": indexes.len() as i32,
        "indexBuilds": [],
        "totalIndexSize": 0,
        "indexSizes": Document::from_iter(names.map(|name| (name.to_owned(), bson!(0)))),
        "totalSize": number(size.stored_bytes / scale),
        "scaleFactor": number(scale),
    };
    if is_capped {
        let limit = |name| options.get(name).as_truncated_i64().unwrap_or(0) as u64;
        statistics.insert("max", number(limit("max")));
        statistics.insert("maxSize", number(limit("size") / scale));
    }
    statistics
}

fn storage_of(command: &Command<'_>, database: &Database, scale: Value<'_>) -> Result<Document> {
    let name = command.collection()?;
    let scale = scale_of(scale)?;
    let metadata = database.collection_metadata(name)?;
    let size = measure(command, database, name)?;
    Ok(storage(
        size,
        metadata.get(),
        indexes_of(metadata.get()),
        scale,
    ))
}

/// The command `collStats`, for which a collection that is not there is empty.
pub fn collection(command: &Command<'_>) -> Result<Document> {
    let name = command.collection()?;
    let database = command.open_database()?;
    let scale = command.get("scale");
    let mut statistics = doc! {"ns": command.namespace(name)};
    statistics.extend(match database.has(name) {
        true => storage_of(command, &database, scale)?,
        false => storage(
            CollectionSize::default(),
            Value::Missing,
            &[],
            scale_of(scale)?,
        ),
    });
    Ok(statistics)
}

/// The document of the stage `$collStats`.
pub fn collection_stage(command: &Command<'_>, options: Value<'_>) -> Result<Document> {
    let Value::Object(options) = options else {
        bail!(Code::TYPE_MISMATCH, "$collStats takes an object")
    };
    let name = command.collection()?;
    let database = command.open_database()?;
    let mut statistics = doc! {
        "ns": command.namespace(name),
        "host": &command.shared.host,
        "localTime": DateTime::now(),
    };
    for &(part, option) in options {
        let value = match part {
            "count" => {
                database.collection_metadata(name)?;
                number(measure(command, &database, name)?.count)
            }
            "storageStats" => storage_of(command, &database, option.get("scale"))?.into(),
            "latencyStats" => command
                .shared
                .activity
                .latencies(&command.namespace(name))
                .into(),
            _ => return Err(Error::unsupported(format_args!("{part} of $collStats"))),
        };
        statistics.insert(part, value);
    }
    Ok(statistics)
}

/// The documents of the stage `$indexStats`. No use of an index is counted.
pub fn index_stage(command: &Command<'_>) -> Result<Vec<Document>> {
    let name = command.collection()?;
    let database = command.open_database()?;
    if !database.has(name) {
        return Ok(Vec::new());
    }
    let entry = |&index: &Value<'_>| {
        Ok(doc! {
            "name": to_bson(index.get("name"))?,
            "key": to_bson(index.get("key"))?,
            "host": &command.shared.host,
            "accesses": {"ops": 0_i64, "since": command.shared.activity.start_time},
            "spec": to_bson(index)?,
        })
    };
    indexes_of(database.collection_metadata(name)?.get())
        .iter()
        .map(entry)
        .collect()
}
