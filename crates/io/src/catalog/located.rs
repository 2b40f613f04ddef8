//! A collection that the catalog has found but not read. The planner asks it for its metadata, a scan for its source, and
//! a job for its splits.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_column::Source;
use aggrow_value::{Constant, Error, Result, Value};

use super::copies::{original_path, without_copies};
use super::metadata::{Metadata, dump_with_oplog};
use crate::files::Files;
use crate::input::Input;
use crate::input::archive::{self, CollectionSize};
use crate::live::LiveCollection;
use crate::{Cache, Fact, Provided, Reading};

/// A collection's files, or else what the caller provided. By default it is empty.
#[derive(Default)]
pub struct Located {
    /// With its name in messages.
    pub(super) provided: Option<(String, Provided)>,
    pub(super) inputs: Vec<Input>,
    metadata: Option<Metadata>,
    /// If the database lacks the collection, the error that says so. MongoDB reads such a collection as empty.
    pub absence: Option<Error>,
    pub(super) origin: Origin,
}

/// What tells whether a collection is from a dump with an oplog.
#[derive(Default)]
pub(super) enum Origin {
    #[default]
    Plain,
    /// Files that were given, and may lie in one.
    Files,
    DumpWithOplog(PathBuf),
}

impl Located {
    pub(super) fn new(inputs: Vec<Input>, metadata: Option<Metadata>) -> Located {
        Located {
            inputs,
            metadata,
            ..Located::default()
        }
    }

    /// One file has the metadata that lies beside it.
    pub(super) fn files(inputs: Vec<Input>) -> Located {
        let is_only = |first: &&Input| {
            let path = original_path(first);
            !first.is_pipe() && inputs.iter().all(|input| original_path(input) == path)
        };
        let only = inputs.first().filter(is_only);
        let metadata = only.map(|input| Metadata::Beside(Box::new(input.clone())));
        Located {
            origin: Origin::Files,
            ..Located::new(inputs, metadata)
        }
    }

    pub(super) fn provided(name: String, provided: &Provided) -> Located {
        let metadata = match provided {
            Provided::Live(collection) => Some(Metadata::Live(collection.clone())),
            _ => None,
        };
        Located {
            provided: Some((name, provided.clone())),
            metadata,
            ..Located::default()
        }
    }

    pub(super) fn absent(error: Error) -> Located {
        Located {
            absence: Some(error),
            ..Located::default()
        }
    }

    /// The same collection with the documents of another file.
    pub(super) fn with_file(self, input: Input) -> Located {
        Located::new(vec![input], self.metadata)
    }

    pub(super) fn with_metadata(self, metadata: &Constant) -> Located {
        Located {
            metadata: Some(Metadata::Known(metadata.clone())),
            ..self
        }
    }

    pub(super) fn with_indexes(self, indexes: &Constant) -> Result<Located> {
        let own = self.metadata()?.unwrap_or(Constant::MISSING);
        let fields = [
            ("options", own.get().get("options")),
            ("indexes", indexes.get()),
        ];
        let fields = Vec::from_iter(fields.into_iter().filter(|(_, value)| !value.is_missing()));
        Ok(self.with_metadata(&Constant::new(Value::Object(&fields))))
    }

    /// A fact about its files, which is made only if the cache lacks it.
    pub fn remembered<F: Fact>(
        &self,
        cache: &Cache,
        make: impl Fn() -> Result<F>,
    ) -> Result<Arc<F>> {
        let known = match self.inputs.is_empty() {
            true => None,
            false => cache.get_or_make(&self.inputs, &make)?,
        };
        known.map_or_else(|| make().map(Arc::new), Ok)
    }

    /// What the table of contents says, if it is an intact collection of an archive.
    pub fn size_in_archive(&self, cache: &Cache) -> Option<CollectionSize> {
        match &self.inputs[..] {
            [only] => archive::size(only, cache),
            _ => None,
        }
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        match &self.provided {
            Some((_, Provided::Spooled(_, len))) => *len,
            Some((_, Provided::Live(collection))) => collection.bytes().unwrap_or(0),
            _ => self.inputs.iter().map(Input::len).sum(),
        }
    }

    /// The `options` and `indexes` that mongodump noted.
    pub fn metadata(&self) -> Result<Option<Constant>> {
        self.metadata.as_ref().map_or(Ok(None), Metadata::read)
    }

    /// The same for a plan. A server runs its views itself, so to a plan they are collections with a collation.
    pub fn planned_metadata(&self) -> Result<Option<Constant>> {
        let metadata = self.metadata()?;
        let options = metadata.as_ref().map(|own| own.get().get("options"));
        let Some(view) =
            options.filter(|own| self.live().is_some() && !own.get("viewOn").is_missing())
        else {
            return Ok(metadata);
        };
        let options = [("collation", view.get("collation"))];
        Ok(Some(Constant::new(Value::Object(&[(
            "options",
            Value::Object(&options),
        )]))))
    }

    pub fn live(&self) -> Option<&dyn LiveCollection> {
        match &self.provided {
            Some((_, Provided::Live(collection))) => Some(&**collection),
            _ => None,
        }
    }

    pub fn warning(&self) -> Option<String> {
        if let Some(collection) = self.live()
            && collection
                .metadata()
                .ok()?
                .get()
                .get("options")
                .is_missing()
        {
            return Some(format!(
                "{}: the user may not list it, so its collation and its indexes are not known",
                collection.name()
            ));
        }
        let dump = match &self.origin {
            Origin::Plain => None,
            Origin::Files => self.inputs.first().and_then(dump_with_oplog),
            Origin::DumpWithOplog(path) => Some(path.clone()),
        };
        Some(format!(
            "the oplog of {} is not replayed: each collection is as mongodump read it, \
             without the writes that mongorestore --oplogReplay would add",
            dump?.display()
        ))
    }

    pub fn names(&self) -> Vec<String> {
        self.inputs.iter().map(Input::name).collect()
    }

    /// Those that can be read only once.
    pub fn pipes(&self) -> impl Iterator<Item = String> {
        self.inputs
            .iter()
            .filter(|input| input.is_pipe())
            .map(Input::name)
    }

    pub fn source(self, reading: &Arc<Reading>) -> Result<Arc<dyn Source>> {
        if let Some((name, provided)) = self.provided {
            return provided.source(name, reading);
        }
        let inputs = without_copies(&self.inputs)?;
        let bytes = inputs.iter().map(Input::len).sum();
        reading.total_bytes.fetch_add(bytes, Relaxed);
        Ok(Arc::new(Files::new(inputs, None, reading.clone())))
    }
}
