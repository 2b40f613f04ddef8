//! The commands that declare collections and indexes, as Mongoose, Beanie and MongoEngine do when they start.

use ::bson::{RawDocumentBuf, rawdoc};
use aggrow_engine::BsonChunks;
use aggrow_engine::indexes::{Constraints, new_index};
use aggrow_plan::parse::{ID_INDEX, indexes_of};
use aggrow_value::{Code, Collation, Constant, Field, Result, Value, bail, codes, ensure, equal};

use crate::commands::{Command, READ_ONLY};
use crate::databases::Database;
use crate::withheld::{REFUSAL, is_withheld};

codes! { NO_SUCH_INDEX = 27, EXISTS = 48, INVALID_OPTIONS = 72 }

const MAX_NAMESPACE_BYTES: usize = 255;

const CREATE_OPTIONS: &str = "\
    autoIndexId capped changeStreamPreAndPostImages clusteredIndex collation expireAfterSeconds idIndex \
    indexOptionDefaults max pipeline size storageEngine timeseries validationAction validationLevel validator viewOn";

/// The name of the command's collection, which it may make.
fn declared_name<'a>(command: &Command<'a>) -> Result<&'a str> {
    let name = command.collection()?;
    let database = command.database;
    let is_valid = !name.starts_with('.')
        && !name.contains('$')
        && !database.is_empty()
        && !database.contains(['/', '\\', '.', ' ', '"', '$', '\0'])
        && command.namespace(name).len() <= MAX_NAMESPACE_BYTES;
    ensure!(
        is_valid,
        Code::INVALID_NAMESPACE,
        "{:?} cannot name a collection",
        command.namespace(name)
    );
    ensure!(
        !is_withheld(name),
        Code::UNAUTHORIZED,
        "the collection {name:?}: {REFUSAL}"
    );
    Ok(name)
}

fn is_same(left: Value<'_>, right: Value<'_>) -> bool {
    equal(left, right, Collation::SIMPLE)
}

pub fn create(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let name = declared_name(command)?;
    command.allow_only(CREATE_OPTIONS)?;
    let is_given = |(_, value): &Field<'_>| !value.is_nullish() && *value != Value::Bool(false);
    let options: Vec<Field<'_>> = command.own_fields().skip(1).filter(is_given).collect();
    let declared = &command.shared.databases.declared;
    let _editing = declared.edit();
    let database = command.open_database()?;
    if database.has(name) {
        let metadata = database.metadata(name)?;
        let own = metadata.get().get("options");
        let agrees = |&(option, value): &Field<'_>| match option {
            "collation" => Collation::parse(value).ok() == Collation::parse(own.get(option)).ok(),
            _ => is_same(value, own.get(option)),
        };
        ensure!(
            options.iter().all(agrees)
                && own.get("viewOn").is_nullish() == command.get("viewOn").is_nullish(),
            EXISTS,
            "{} exists, with other options",
            command.namespace(name)
        );
        return Ok(rawdoc! {});
    }
    let metadata = [("options", Value::Object(&options))];
    declared.set(&database, name, Value::Object(&metadata))?;
    // Planning a query finds the faults of a view or a collation.
    if let Err(fault) = command.pipeline(name, &[]) {
        declared.remove(command.database, name);
        return Err(fault);
    }
    Ok(rawdoc! {})
}

fn with_indexes<'a>(
    command: &Command<'a>,
    metadata: Value<'a>,
    indexes: Vec<Value<'a>>,
) -> Value<'a> {
    let options = Value::Object(metadata.get("options").as_object().unwrap_or_default());
    let indexes = Value::array(command.arena, indexes);
    Value::object(command.arena, [("options", options), ("indexes", indexes)])
}

struct Additions<'a> {
    database: Database,
    /// With the new indexes.
    metadata: Value<'a>,
    new: Vec<Value<'a>>,
}

fn additions<'a>(command: &Command<'a>, name: &str) -> Result<Additions<'a>> {
    let Value::Array(specifications @ [_, ..]) = command.get("indexes") else {
        bail!(
            Code::BAD_VALUE,
            "createIndexes takes an array of one or more indexes"
        );
    };
    let database = command.open_database()?;
    let metadata = match database.has(name) {
        true => database.collection_metadata(name)?,
        false => Constant::MISSING,
    };
    let mut metadata = metadata.get().copy_to(command.arena);
    let mut new = Vec::new();
    for &specification in specifications {
        if let Some(index) = new_index(specification, metadata, command.arena)? {
            metadata = with_indexes(command, metadata, [indexes_of(metadata), &[index]].concat());
            new.push(index);
        }
    }
    let metadata = with_indexes(command, metadata, indexes_of(metadata).to_vec());
    Ok(Additions {
        database,
        metadata,
        new,
    })
}

pub fn create_indexes(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let name = declared_name(command)?;
    command.allow_only("commitQuorum indexes")?;
    let shared = command.shared;
    // This reads the collection, for which other declarations need not wait.
    let Additions { metadata, new, .. } = additions(command, name)?;
    for index in new
        .into_iter()
        .filter(|index| index.get("unique").is_truthy())
    {
        let query = command.pipeline(name, &indexed_fields(command, index))?;
        let documents = BsonChunks::new(query.run()?)?;
        Constraints::check_unique(index, metadata, documents, &shared.engine, &shared.limit)?;
    }

    let _editing = shared.databases.declared.edit();
    let Additions {
        database,
        metadata,
        new,
    } = additions(command, name)?;
    if !new.is_empty() || !database.has(name) {
        shared.databases.declared.set(&database, name, metadata)?;
    }
    let count = indexes_of(metadata).len() as i32;
    Ok(rawdoc! {
        "numIndexesBefore": count - new.len() as i32,
        "numIndexesAfter": count,
        "createdCollectionAutomatically": !database.has(name),
    })
}

/// A stage that leaves little but what an index reads, if that is easily told.
fn indexed_fields<'a>(command: &Command<'a>, index: Value<'a>) -> Vec<Value<'a>> {
    if !index.get("partialFilterExpression").is_missing() {
        return Vec::new();
    }
    let key = index.get("key").as_object().unwrap_or_default();
    let mut names: Vec<&str> = key
        .iter()
        .filter_map(|(path, _)| path.split('.').next())
        .collect();
    names.sort_unstable();
    names.dedup();
    let kept = names.into_iter().map(|name| (name, Value::Int(1)));
    vec![command.stage("$project", Value::object(command.arena, kept))]
}

pub fn drop_indexes(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let name = command.collection()?;
    let declared = &command.shared.databases.declared;
    let _editing = declared.edit();
    let database = command.open_database()?;
    let metadata = database
        .collection_metadata(name)?
        .get()
        .copy_to(command.arena);
    let asked = command.get("index");
    let sought = asked.as_array().unwrap_or(std::slice::from_ref(&asked));
    let mut indexes = indexes_of(metadata).to_vec();
    let count = indexes.len();
    let is_named = |index: &Value<'_>, sought| {
        is_same(index.get("name"), sought) || is_same(index.get("key"), sought)
    };
    for &sought in sought {
        ensure!(
            !is_named(&ID_INDEX, sought),
            INVALID_OPTIONS,
            "the index on _id cannot be dropped"
        );
        if sought == Value::String("*") {
            indexes.retain(|index| is_named(index, ID_INDEX.get("name")));
            continue;
        }
        let Some(at) = indexes.iter().position(|index| is_named(index, sought)) else {
            bail!(NO_SUCH_INDEX, "there is no index {sought}");
        };
        indexes.remove(at);
    }
    declared.set(&database, name, with_indexes(command, metadata, indexes))?;
    Ok(rawdoc! {"nIndexesWas": count as i32})
}

/// Only what a client has made can be dropped.
pub fn drop(command: &Command<'_>) -> Result<RawDocumentBuf> {
    let name = command.collection()?;
    let declared = &command.shared.databases.declared;
    let _editing = declared.edit();
    ensure!(
        !command.open_database()?.stored.contains(name) && !is_withheld(name),
        READ_ONLY,
        "aggrow serve is read-only, and refuses to drop a collection that has files"
    );
    declared.remove(command.database, name);
    Ok(rawdoc! {})
}
