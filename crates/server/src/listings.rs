//! The commands that list databases, collections and indexes.

use ::bson::RawDocumentBuf;
use aggrow_io::Catalog;
use aggrow_plan::parse::indexes_of;
use aggrow_value::{Constant, Field, Result, Value};

use crate::commands::{Command, document};
use crate::cursors::Cursor;
use crate::databases::is_view;
use crate::queries::{chunks, for_each};
use crate::withheld::ScreenedQuery;

/// Those of the documents that pass the command's filter.
fn filtered<'a>(command: &Command<'a>, documents: Vec<Value<'a>>) -> Result<ScreenedQuery> {
    let mut stages = vec![
        command.documents_stage(documents),
        command.stage("$match", Value::Object(command.object("filter")?)),
    ];
    if command.get("nameOnly").is_truthy() {
        let kept = Value::Object(&[("name", Value::Int(1)), ("type", Value::Int(1))]);
        stages.push(command.stage("$project", kept));
    }
    let fields = [
        ("aggregate", Value::Int(1)),
        ("pipeline", Value::Array(&stages)),
    ];
    command.prepare(&fields, Catalog::default())
}

pub fn databases(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let arena = command.arena;
    let entry = |(name, bytes): (String, u64)| {
        let fields = [
            ("name", Value::String(arena.alloc_str(&name))),
            ("sizeOnDisk", Value::Long(bytes as i64)),
            ("empty", Value::Bool(false)),
        ];
        Value::object(arena, fields)
    };
    let all = command.shared.databases.sizes()?.into_iter().map(entry);
    let mut kept = Vec::new();
    for chunk in chunks(&filtered(command, all.collect())?.query)? {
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
    let database = command.open_database()?;
    let entry = |name: &str| {
        // A query on it reports what is wrong with a collection.
        let metadata = database.metadata(name).unwrap_or(Constant::MISSING);
        let metadata = metadata.get().copy_to(arena);
        let kind = if is_view(metadata) {
            "view"
        } else {
            "collection"
        };
        let options = metadata.get("options").as_object().unwrap_or_default();
        let fields: [Field<'_>; 4] = [
            ("name", Value::String(arena.alloc_str(name))),
            ("type", Value::String(kind)),
            ("options", Value::Object(options)),
            ("info", Value::Object(&[("readOnly", Value::Bool(true))])),
        ];
        Value::object(arena, fields)
    };
    Cursor::open(
        command.namespace("$cmd.listCollections"),
        filtered(command, database.names().map(entry).collect())?,
    )
}

pub fn indexes(command: &Command<'_>) -> Result<Cursor> {
    let name = command.collection()?;
    let metadata = command.open_database()?.collection_metadata(name)?;
    let indexes = indexes_of(metadata.get().copy_to(command.arena));
    Cursor::open(
        command.namespace(name),
        filtered(command, indexes.to_vec())?,
    )
}
