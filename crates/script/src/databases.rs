//! The databases of one run: those of the files, with what the script has changed lying over them, and any that it makes.
//!
//! No file is ever changed. The first insert into a collection copies it to a [`Scratch`].

mod inputs;
mod writes;

use std::collections::BTreeMap;
use std::path::PathBuf;

use aggrow_engine::{
    Engine, Pipeline, PreparedQuery, Query, QueryOptions, Request, ScriptPlace, SharedLimit,
};
use aggrow_io::{Catalog, Change, Located};
use aggrow_value::text::{JsonMode, write_json};
use aggrow_value::{Code, Constant, Result, Value, bail, codes, ensure};

use crate::scratch::Scratch;
use aggrow_engine::indexes::Constraints;

codes! { NAMESPACE_NOT_FOUND = 26 }

/// The database in which mongosh starts.
pub const DEFAULT_NAME: &str = "test";

/// A query that has not been prepared, and the collections as they were when the script gave it.
#[derive(Clone)]
pub struct Subject {
    pub pipeline: Pipeline,
    pub catalog: aggrow_engine::Catalog,
}

pub struct Databases {
    engine: Engine,
    limit: SharedLimit,
    is_strict: bool,
    /// What the command line sets for every query, such as a collation.
    options: Pipeline,
    files: Catalog,
    /// The names of the databases in the files.
    stored: Vec<String>,
    /// The one in which the script starts. Of several, it is the one that has the first collection which is asked for.
    home: Option<String>,
    /// The name that the command line's inputs have been given.
    input_name: Option<String>,
    changed: BTreeMap<String, Changed>,
    /// Those that a query has read, and so no other can.
    pipes: Vec<String>,
    /// The files under `--out-dir` that have been written, each with the database whose collection it holds.
    saved: BTreeMap<PathBuf, String>,
}

#[derive(Default)]
struct Changed {
    was_dropped: bool,
    collections: BTreeMap<String, Entry>,
}

enum Entry {
    Dropped,
    Described(Constant),
    Own(Box<Own>),
}

/// A collection or a view that the script has made or copied.
struct Own {
    metadata: Constant,
    documents: Scratch,
    /// They are worked out for the first insert.
    constraints: Option<Constraints>,
}

impl Entry {
    fn own(metadata: Constant, documents: Scratch) -> Entry {
        Entry::Own(Box::new(Own {
            metadata,
            documents,
            constraints: None,
        }))
    }

    fn change(&self) -> Change {
        match self {
            Entry::Dropped => Change::Dropped,
            Entry::Described(metadata) => Change::Described(metadata.clone()),
            Entry::Own(own) => Change::Replaced {
                documents: own.documents.documents(),
                metadata: own.metadata.clone(),
            },
        }
    }
}

/// The only database of a catalog, or else the only one with that collection.
fn chosen(files: &Catalog, collection: Option<&str>) -> Option<String> {
    files.seen_from(collection).ok()?.database_names().pop()
}

impl Databases {
    pub fn new(
        mut engine: Engine,
        limit: SharedLimit,
        files: Catalog,
        options: Pipeline,
    ) -> Databases {
        let stored = files.database_names();
        let only = || {
            if stored.is_empty() {
                Some(DEFAULT_NAME.to_owned())
            } else {
                chosen(&files, None)
            }
        };
        Databases {
            is_strict: QueryOptions::of(&mut engine).is_strict(),
            home: files.database_name.clone().or_else(only),
            engine,
            limit,
            options,
            files,
            stored,
            input_name: None,
            changed: BTreeMap::new(),
            pipes: Vec::new(),
            saved: BTreeMap::new(),
        }
    }

    pub fn home(&self) -> Option<&str> {
        self.home.as_deref()
    }

    /// The name of a database. `None` stands for the one in which the script started.
    pub fn resolve(&mut self, database: Option<&str>, collection: Option<&str>) -> Result<String> {
        if database.is_none() && self.home.is_none() {
            self.home = chosen(&self.files, collection);
        }
        match database.or(self.home()) {
            Some(name) => Ok(name.to_owned()),
            None => bail!(
                Code::INVALID_NAMESPACE,
                "there are the databases [{}]; choose one with use or --database",
                self.stored.join(", ")
            ),
        }
    }

    /// The name that a database has in the files. `--database` may give the only one there another.
    fn stored_name<'a>(&'a self, database: &'a str) -> Option<&'a str> {
        match &self.stored[..] {
            all if all.iter().any(|name| name == database) => Some(database),
            [only] if self.files.database_name.as_deref() == Some(database) => Some(only),
            _ => None,
        }
    }

    /// Without a database, the files that were given are in every one.
    fn has_files(&self, database: &str) -> bool {
        let was_dropped = self
            .changed
            .get(database)
            .is_some_and(|changed| changed.was_dropped);
        !was_dropped && (self.stored.is_empty() || self.stored_name(database).is_some())
    }

    /// That of one database, from which a join reaches the others as the script has left them.
    fn catalog(&self, database: &str) -> Result<Catalog> {
        let mut catalog = self.own_catalog(database)?;
        for name in self.changed.keys() {
            catalog
                .changed_databases
                .insert(name.clone(), self.own_catalog(name)?);
        }
        Ok(catalog)
    }

    fn own_catalog(&self, database: &str) -> Result<Catalog> {
        let mut catalog = if self.has_files(database) {
            let mut files = self.files.clone();
            if let Some(name) = self.stored_name(database) {
                files.database_name = Some(name.to_owned());
            }
            files.seen_from(None)?
        } else {
            self.files.emptied()
        };
        catalog.absent_is_empty = self.is_strict;
        if let Some(Changed {
            was_dropped,
            collections,
        }) = self.changed.get(database)
        {
            let changes = collections
                .iter()
                .map(|(name, entry)| (name.clone(), entry.change()));
            catalog.changes = changes.collect();
            let is_made_or_dropped = |entry| !matches!(entry, &Entry::Described(_));
            catalog.absent_is_empty |= *was_dropped || collections.values().any(is_made_or_dropped);
        }
        Ok(catalog)
    }

    fn entry(&self, database: &str, collection: &str) -> Option<&Entry> {
        self.changed.get(database)?.collections.get(collection)
    }

    /// Those that have a collection.
    pub fn names(&self) -> Result<Vec<String>> {
        let own = self.stored.iter().filter(|&name| {
            self.home.as_deref().and_then(|home| self.stored_name(home)) != Some(name)
        });
        let mut names: Vec<&String> = own.chain(self.changed.keys()).chain(&self.home).collect();
        names.sort();
        names.dedup();
        let mut kept = Vec::new();
        for name in names {
            if !self.collection_names(name)?.is_empty() {
                kept.push(name.clone());
            }
        }
        Ok(kept)
    }

    pub fn collection_names(&self, database: &str) -> Result<Vec<String>> {
        self.catalog(database)?.collection_names()
    }

    pub fn find(&self, database: &str, collection: &str) -> Result<Option<Located>> {
        self.catalog(database)?.find(collection)
    }

    /// The options and indexes of a collection, if there is one of that name.
    pub fn metadata(&self, database: &str, collection: &str) -> Result<Option<Constant>> {
        let Some(located) = self.find(database, collection)? else {
            return Ok(None);
        };
        Ok(Some(
            located
                .metadata()?
                .unwrap_or(Constant::fixed(Value::Object(&[]))),
        ))
    }

    /// An `aggregate` or a `find`. It goes to the engine as text, so that an error tells which word is at fault.
    pub fn subject(
        &mut self,
        database: &str,
        command: Value<'_>,
        place: ScriptPlace,
    ) -> Result<Subject> {
        let start = command
            .get("aggregate")
            .as_str()
            .or(command.get("find").as_str());
        if let Some(collection) = start {
            self.claim_inputs(database, collection)?;
            self.check_exists(database)?;
        }
        let mut catalog = self.catalog(database)?;
        let last_stage = command.get("pipeline").as_array().and_then(<[_]>::last);
        if let Some(&Value::Object(&[("$out" | "$merge", options)])) = last_stage {
            let target = options
                .get("into")
                .get("db")
                .as_str()
                .filter(|name| !name.is_empty());
            catalog.set_target(self.catalog(target.unwrap_or(database))?);
        }
        let mut text = Vec::new();
        write_json(&mut text, command, JsonMode::Canonical).expect("writing to memory cannot fail");
        let text = String::from_utf8(text).expect("JSON is UTF-8");
        Ok(Subject {
            pipeline: Request::of(&self.options).with_script_command(text, place),
            catalog: catalog.into(),
        })
    }

    pub fn check_exists(&self, database: &str) -> Result<()> {
        if self.is_strict || self.has_files(database) || self.changed.contains_key(database) {
            return Ok(());
        }
        bail!(NAMESPACE_NOT_FOUND, "{}", self.lack_of(database))
    }

    fn lack_of(&self, database: &str) -> String {
        let advice = match &self.stored[..] {
            [_] => format!("; --database {database} gives it that name"),
            _ => String::new(),
        };
        format!(
            "the files have no database {database:?}, only [{}]{advice}",
            self.stored.join(", ")
        )
    }

    /// The warning for a collection that is read as empty, as in MongoDB, though the script may have meant another.
    pub fn doubt_about(&self, database: &str, collection: &str) -> Result<Option<String>> {
        let Some(changed) = self
            .changed
            .get(database)
            .filter(|changed| !self.is_strict && !changed.was_dropped)
        else {
            return Ok(None);
        };
        let is_empty = match changed.collections.get(collection) {
            None => self.find(database, collection)?.is_none(),
            Some(Entry::Own(own)) => {
                own.documents.is_empty()
                    && own.metadata.get().get("options").get("viewOn").is_missing()
            }
            Some(Entry::Dropped | Entry::Described(_)) => false,
        };
        Ok(
            if is_empty && !self.has_files(database) && self.files.has_member(collection) {
                Some(format!(
                    "{database}.{collection} is empty, since {}",
                    self.lack_of(database)
                ))
            } else if is_empty && !changed.collections.contains_key(collection) {
                Some(format!(
                    "{database} has no collection {collection:?}, and so it is read as empty"
                ))
            } else {
                None
            },
        )
    }

    pub fn saves_files(&self) -> bool {
        self.files.output_folder.is_some()
    }

    /// For a query that will be run.
    pub fn prepare(&mut self, subject: &Subject) -> Result<Query> {
        let query = self.engine.prepare(&subject.pipeline, &subject.catalog)?;
        let inputs = PreparedQuery::of(&query).inputs().unwrap_or_default();
        self.take_pipes(
            inputs
                .iter()
                .flat_map(|input| input.located.pipes())
                .collect(),
        )?;
        Ok(query)
    }

    fn take_pipes(&mut self, pipes: Vec<String>) -> Result<()> {
        for pipe in &pipes {
            ensure!(
                !self.pipes.contains(pipe),
                Code::FILE_STREAM_FAILED,
                "{pipe} is a pipe, and can be read only once; save it to a file first"
            );
        }
        self.pipes.extend(pipes);
        Ok(())
    }
}
