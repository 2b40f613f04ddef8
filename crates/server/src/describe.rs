//! The commands that list and measure. Sizes are those of the files, and a count reads its collection.

use ::bson::{DateTime, RawDocumentBuf};
use aggrow_engine::{Catalog, Listed};
use aggrow_value::{Code, Error, Field, Result, Value, bail, codes, ensure, error};

use crate::commands::{Command, document, whole_number};
use crate::cursors::Cursor;
use crate::queries::{chunks, counted, for_each};
use crate::withheld::ScreenedQuery;

codes! { NO_SUCH_COLLECTION = 26, IS_A_VIEW = 166 }

const ID_INDEX: Value<'static> = Value::Object(&[
    ("v", Value::Int(2)),
    ("key", Value::Object(&[("_id", Value::Int(1))])),
    ("name", Value::String("_id_")),
]);

/// Those of the documents that pass the command's filter.
fn filtered<'a>(command: &Command<'a>, documents: Vec<Value<'a>>) -> Result<ScreenedQuery> {
    let all = command.stage(
        "$documents",
        command.stage("$literal", Value::array(command.arena, documents)),
    );
    let stages = [
        all,
        command.stage("$match", Value::Object(command.object("filter")?)),
    ];
    command.prepare(
        &[
            ("aggregate", Value::Int(1)),
            ("pipeline", Value::Array(&stages)),
        ],
        Catalog::new(),
    )
}

fn own_collections(command: &Command<'_>) -> Result<Vec<Listed>> {
    command.shared.databases.listed(Some(command.database))
}

pub fn is_view(metadata: Value<'_>) -> bool {
    !metadata.get("options").get("viewOn").is_nullish()
}

/// The collection that the command names, and its metadata.
fn named<'a>(command: &Command<'a>) -> Result<(Listed, Value<'a>)> {
    let name = command.collection()?;
    let listed = own_collections(command)?
        .into_iter()
        .find(|listed| listed.collection == name);
    let listed = listed.ok_or_else(|| {
        error!(
            NO_SUCH_COLLECTION,
            "there is no collection {}",
            command.namespace(name)
        )
    })?;
    let metadata = listed.metadata()?.get().copy_to(command.arena);
    ensure!(
        !is_view(metadata),
        IS_A_VIEW,
        "{} is a view, not a collection",
        command.namespace(name)
    );
    Ok((listed, metadata))
}

fn count(command: &Command<'_>, collection: &str) -> Result<i64> {
    counted(&command.pipeline(collection, &[command.stage("$count", Value::String("n"))])?)
}

fn scaled(bytes: u64, scale: Value<'_>) -> Result<Value<'static>> {
    let scale = whole_number("scale", scale)?.unwrap_or(1);
    ensure!(scale > 0, Code::BAD_VALUE, "scale must be at least 1");
    Ok(Value::integer(bytes as i64 / scale))
}

pub fn databases(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let all = command.shared.databases.listed(None)?;
    let arena = command.arena;
    let entry = |own: &[Listed]| {
        let bytes = Value::Long(own.iter().map(|listed| listed.bytes as i64).sum());
        let fields = [
            ("name", Value::String(arena.alloc_str(&own[0].database))),
            ("sizeOnDisk", bytes),
            ("empty", Value::Bool(false)),
        ];
        Value::object(
            arena,
            fields
                .into_iter()
                .take(if command.get("nameOnly").is_truthy() {
                    1
                } else {
                    3
                }),
        )
    };
    let mut kept = Vec::new();
    let listing = filtered(
        command,
        all.chunk_by(|a, b| a.database == b.database)
            .map(entry)
            .collect(),
    )?;
    for chunk in chunks(&listing.query)? {
        for_each(&chunk?, |entry| kept.push(entry.copy_to(arena)))?;
    }
    let total = kept
        .iter()
        .filter_map(|entry| entry.get("sizeOnDisk").as_exact_i64())
        .sum();
    document(&[
        ("databases", Value::Array(&kept)),
        ("totalSize", Value::Long(total)),
        ("totalSizeMb", Value::Long(total >> 20)),
    ])
}

pub fn collections(command: &Command<'_>) -> Result<Cursor> {
    let arena = command.arena;
    let entry = |listed: &Listed| {
        let metadata = listed.metadata()?.get().copy_to(arena);
        let fields = [
            ("name", Value::String(arena.alloc_str(&listed.collection))),
            (
                "type",
                Value::String(if is_view(metadata) {
                    "view"
                } else {
                    "collection"
                }),
            ),
            (
                "options",
                Value::Object(metadata.get("options").as_object().unwrap_or_default()),
            ),
            ("info", Value::Object(&[("readOnly", Value::Bool(true))])),
        ];
        Ok(Value::object(
            arena,
            fields
                .into_iter()
                .take(if command.get("nameOnly").is_truthy() {
                    2
                } else {
                    4
                }),
        ))
    };
    let all = own_collections(command)?
        .iter()
        .map(entry)
        .collect::<Result<_>>()?;
    Cursor::open(
        command.namespace("$cmd.listCollections"),
        filtered(command, all)?,
    )
}

/// Those that the dump noted. None is built.
fn noted_indexes(metadata: Value<'_>) -> &[Value<'_>] {
    metadata.get("indexes").as_array().unwrap_or(&[ID_INDEX])
}

pub fn indexes(command: &Command<'_>) -> Result<Cursor> {
    let (listed, metadata) = named(command)?;
    Cursor::open(
        command.namespace(&listed.collection),
        filtered(command, noted_indexes(metadata).to_vec())?,
    )
}

pub fn database_statistics(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let mut collections = 0;
    let mut views = 0;
    let mut objects = 0;
    let mut bytes = 0;
    for listed in own_collections(command)? {
        if is_view(listed.metadata()?.get()) {
            views += 1;
        } else {
            collections += 1;
            bytes += listed.bytes;
            objects += match count(command, &listed.collection) {
                Err(withheld) if withheld.code() == Code::UNAUTHORIZED => 0,
                counted => counted?,
            };
        }
    }
    let size = scaled(bytes, command.get("scale"))?;
    document(&[
        ("db", Value::String(command.database)),
        ("collections", Value::Long(collections)),
        ("views", Value::Long(views)),
        ("objects", Value::Long(objects)),
        (
            "avgObjSize",
            Value::Double(bytes as f64 / objects.max(1) as f64),
        ),
        ("dataSize", size),
        ("storageSize", size),
        ("indexes", Value::Long(0)),
        ("indexSize", Value::Int(0)),
        ("totalSize", size),
        (
            "scaleFactor",
            Value::Long(whole_number("scale", command.get("scale"))?.unwrap_or(1)),
        ),
    ])
}

fn storage_at_scale<'a>(command: &Command<'a>, scale: Value<'_>) -> Result<&'a [Field<'a>]> {
    let (listed, _) = named(command)?;
    let count = count(command, &listed.collection)?;
    let size = scaled(listed.bytes, scale)?;
    Ok(command.arena.alloc_slice_copy(&[
        (
            "ns",
            Value::String(
                command
                    .arena
                    .alloc_str(&command.namespace(&listed.collection)),
            ),
        ),
        ("size", size),
        ("count", Value::integer(count)),
        (
            "avgObjSize",
            Value::integer(listed.bytes as i64 / count.max(1)),
        ),
        ("storageSize", size),
        ("capped", Value::Bool(false)),
        ("nindexes", Value::Int(0)),
        ("totalIndexSize", Value::Int(0)),
        ("indexSizes", Value::Object(&[])),
        ("totalSize", size),
    ]))
}

pub fn storage<'a>(command: &Command<'a>) -> Result<&'a [Field<'a>]> {
    storage_at_scale(command, command.get("scale"))
}

/// The document of the stage `$collStats`.
pub fn collection_statistics<'a>(command: &Command<'a>, options: Value<'a>) -> Result<Value<'a>> {
    let Value::Object(options) = options else {
        bail!(Code::TYPE_MISMATCH, "$collStats takes an object")
    };
    let namespace = Value::String(
        command
            .arena
            .alloc_str(&command.namespace(command.collection()?)),
    );
    let mut fields = vec![
        ("ns", namespace),
        ("localTime", Value::Date(DateTime::now().timestamp_millis())),
    ];
    for &(name, option) in options {
        fields.push(match name {
            "count" => (
                name,
                Value::integer(count(command, &named(command)?.0.collection)?),
            ),
            "storageStats" => (
                name,
                Value::Object(storage_at_scale(command, option.get("scale"))?),
            ),
            _ => return Err(Error::unsupported(format_args!("{name} of $collStats"))),
        });
    }
    Ok(Value::object(command.arena, fields))
}
