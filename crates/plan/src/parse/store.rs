//! `$out` and `$merge`.

use std::collections::HashSet;

use aggrow_value::{Code, Error, Field, Path, Result, Value, bail, codes, ensure, error};

use super::Parser;
use super::options::Options;
use super::pipeline::named_collection;
use crate::{Collection, Destination, Merge, Stage, Store, WhenMatched, WhenNotMatched};

codes! {
    OUT_NAME_HAS_DOLLAR = 20, NOT_AN_UPDATE = 72, OUT_WRONG_TYPE = 16990, OUT_TO_SYSTEM = 17385, MERGE_TO_SYSTEM = 31319,
    MERGE_TO_ADMIN = 31320, OUT_TO_ADMIN = 31321, ON_TWICE = 31465, ON_ITEM_NOT_STRING = 51134, INTO_WRONG_TYPE = 51178,
    MODES_CLASH = 51181, NO_UNIQUE_INDEX = 51183, ON_WRONG_TYPE = 51186, ON_EMPTY = 51187, WHEN_MATCHED_WRONG_TYPE = 51191,
    LET_WITHOUT_PIPELINE = 51199, NEW_REDEFINED = 51273, INTO_NO_COLLECTION = 5786801,
}

const UPDATES: [&str; 6] = [
    "$addFields",
    "$set",
    "$project",
    "$unset",
    "$replaceRoot",
    "$replaceWith",
];

/// Checks the names, which become a folder and a file. The codes are for a `$`, a system collection and `admin`.
fn destination(
    database: Option<&str>,
    collection: &str,
    [dollar, system, admin]: [Code; 3],
) -> Result<Destination> {
    named_collection(collection)?;
    if let Some(name) = database {
        let is_valid =
            (1..64).contains(&name.len()) && !name.contains(['/', '\\', '.', ' ', '"', '$', '\0']);
        ensure!(
            is_valid,
            Code::INVALID_NAMESPACE,
            "{name:?} cannot name a database"
        );
        ensure!(
            name != "admin",
            admin,
            "a pipeline cannot write to the database admin"
        );
    }
    ensure!(
        !collection.contains('$'),
        dollar,
        "the name of a collection cannot hold a $"
    );
    ensure!(
        !collection.starts_with("system."),
        system,
        "a pipeline cannot write to a system collection"
    );
    Ok(Destination {
        database: database.map(str::to_owned),
        collection: collection.to_owned(),
    })
}

impl Parser<'_> {
    pub(super) fn out(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let (database, collection) = match specification {
            Value::String(collection) => (None, collection),
            _ => {
                let options = self.options(
                    name,
                    specification,
                    OUT_WRONG_TYPE,
                    &["db", "coll", "timeseries"],
                )?;
                if options.object("timeseries")?.is_some() {
                    return Err(Error::unsupported("time series collections"));
                }
                (
                    Some(options.required("db", Options::string)?),
                    options.required("coll", Options::string)?,
                )
            }
        };
        let destination = destination(
            database,
            collection,
            [OUT_NAME_HAS_DOLLAR, OUT_TO_SYSTEM, OUT_TO_ADMIN],
        )?;
        Ok(vec![Stage::Store(Box::new(Store {
            destination,
            merge: None,
            span: self.span(name),
        }))])
    }

    pub(super) fn merge(&mut self, name: &str, specification: Value<'_>) -> Result<Vec<Stage>> {
        let short = [("into", specification)];
        let specification = if specification.as_str().is_some() {
            Value::Object(&short)
        } else {
            specification
        };
        let names = ["into", "on", "let", "whenMatched", "whenNotMatched"];
        let options = self.options(name, specification, Code::TYPE_MISMATCH, &names)?;
        let (database, collection) = match options.required_any("into")? {
            Value::String(collection) => (None, collection),
            other => {
                let into = self.options("into", other, INTO_WRONG_TYPE, &["db", "coll"])?;
                let collection = into.string("coll")?.filter(|name| !name.is_empty());
                let collection = collection
                    .ok_or_else(|| error!(INTO_NO_COLLECTION, "into needs a name as coll"))?;
                (
                    into.string("db")?.filter(|name| !name.is_empty()),
                    collection,
                )
            }
        };
        let destination = destination(
            database,
            collection,
            [Code::INVALID_NAMESPACE, MERGE_TO_SYSTEM, MERGE_TO_ADMIN],
        )?;
        let when_not_matched = match options.string("whenNotMatched")? {
            None | Some("insert") => WhenNotMatched::Insert,
            Some("discard") => WhenNotMatched::Discard,
            Some("fail") => WhenNotMatched::Fail,
            Some(other) => bail!(
                Code::BAD_VALUE,
                "whenNotMatched is insert, discard or fail, not {other:?}"
            ),
        };
        let written = options.object("let")?;
        let mut variables = Vec::new();
        let when_matched = match options.any("whenMatched") {
            None | Some(Value::String("merge")) => WhenMatched::Merge,
            Some(Value::String("replace")) => WhenMatched::Replace,
            Some(Value::String("keepExisting")) => WhenMatched::KeepExisting,
            Some(Value::String("fail")) => WhenMatched::Fail,
            Some(Value::Array(stages)) => {
                let names;
                (names, variables) = self.bindings(&with_new(written.unwrap_or_default())?)?;
                WhenMatched::Update(self.with_variables(&names, |parser| parser.update(stages))?)
            }
            Some(other) => {
                let code = if other.as_str().is_some() {
                    Code::BAD_VALUE
                } else {
                    WHEN_MATCHED_WRONG_TYPE
                };
                bail!(
                    code,
                    "whenMatched is replace, keepExisting, merge, fail or a pipeline, not {other}"
                );
            }
        };
        let only_inserts = matches!(when_matched, WhenMatched::KeepExisting | WhenMatched::Fail);
        let is_useful = !only_inserts || when_not_matched == WhenNotMatched::Insert;
        ensure!(
            is_useful,
            MODES_CLASH,
            "with that whenMatched, whenNotMatched must be insert"
        );
        ensure!(
            written.is_none() || !variables.is_empty(),
            LET_WITHOUT_PIPELINE,
            "let needs a pipeline as whenMatched"
        );
        let on = self.identifying_paths(options.any("on"), &destination)?;
        let merge = Some(Merge {
            on,
            when_matched,
            when_not_matched,
            variables,
        });
        Ok(vec![Stage::Store(Box::new(Store {
            destination,
            merge,
            span: self.span(name),
        }))])
    }

    fn update(&mut self, written: &[Value<'_>]) -> Result<Vec<Stage>> {
        let stages = self.nested("$merge", |parser| parser.stages(written))?;
        for (index, &stage) in written.iter().enumerate() {
            let (name, _) = self.stage_parts(index, stage)?;
            if !UPDATES.contains(&name) {
                return Err(
                    error!(NOT_AN_UPDATE, "whenMatched cannot hold {name}").at(self.span(name))
                );
            }
        }
        Ok(stages)
    }

    fn identifying_paths(
        &mut self,
        on: Option<Value<'_>>,
        destination: &Destination,
    ) -> Result<Vec<Path>> {
        let written = match &on {
            None => &[Value::String("_id")],
            Some(Value::Array([])) => bail!(ON_EMPTY, "on needs at least one path"),
            Some(Value::Array(paths)) => *paths,
            Some(path @ Value::String(_)) => std::slice::from_ref(path),
            Some(other) => bail!(
                ON_WRONG_TYPE,
                "on takes a path or an array of paths, not {other}"
            ),
        };
        let mut paths = Vec::new();
        let mut seen = HashSet::new();
        for path in written {
            let path = self.path(
                path.as_str()
                    .ok_or_else(|| error!(ON_ITEM_NOT_STRING, "on takes paths, not {path}"))?,
            )?;
            ensure!(seen.insert(path.clone()), ON_TWICE, "on has {path} twice");
            paths.push(path);
        }
        if self.settings.strict && paths != [Path::split("_id")] {
            let metadata = self
                .settings
                .catalog
                .metadata(&Collection::Stored(destination.clone()))?;
            let indexes = metadata
                .as_ref()
                .and_then(|metadata| metadata.get().get("indexes").as_array());
            let covers = |index: &Value<'_>| {
                let keys = index.get("key").as_object().unwrap_or_default();
                let is_same = keys.len() == paths.len()
                    && keys
                        .iter()
                        .all(|(key, _)| paths.contains(&Path::split(key)));
                is_same && index.get("unique").is_truthy()
            };
            ensure!(
                indexes.unwrap_or_default().iter().any(covers),
                NO_UNIQUE_INDEX,
                "{destination} has no unique index for on"
            );
        }
        Ok(paths)
    }
}

/// The variables of an update, among which `new` is always the incoming document.
fn with_new<'v>(written: &[Field<'v>]) -> Result<Vec<Field<'v>>> {
    let new = ("new", Value::String("$$ROOT"));
    ensure!(
        written
            .iter()
            .all(|field| field.0 != new.0 || *field == new),
        NEW_REDEFINED,
        "let cannot change $$new"
    );
    Ok([&[new], written].concat())
}
