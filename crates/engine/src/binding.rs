//! Resolves the collections that one query names. The parser asks it for their metadata and the executor for their
//! documents, so both see the same files.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::Source;
use aggrow_io::{Located, Reading};
use aggrow_plan::{Collection, Destination};
use aggrow_value::{Code, Constant, Result, Value, ensure};

/// The metadata of a collection that its database lacks.
const ABSENT: Constant = Constant::fixed(Value::Object(&[("isAbsent", Value::Bool(true))]));

#[derive(Debug)]
pub(crate) struct Binding {
    catalog: aggrow_io::Catalog,
    /// The collection that the command names.
    start: Option<String>,
    /// Whether a collection that the database lacks is empty, as in MongoDB, and not an error.
    is_strict: bool,
    pub reading: Arc<Reading>,
    /// The pipes that a scan has taken.
    pipes: Mutex<Vec<String>>,
    /// Those that the parser has asked about.
    mentioned: Mutex<Vec<Collection>>,
}

impl Binding {
    pub fn new(
        catalog: &aggrow_io::Catalog,
        start: Option<String>,
        is_strict: bool,
    ) -> Result<Binding> {
        let reading = Reading::new(catalog.options.clone()).with_cache(catalog.cache.clone());
        Ok(Binding {
            catalog: catalog.seen_from(start.as_deref())?,
            start,
            is_strict,
            reading: Arc::new(reading),
            pipes: Mutex::default(),
            mentioned: Mutex::default(),
        })
    }

    pub fn catalog(&self) -> &aggrow_io::Catalog {
        &self.catalog
    }

    pub fn mentioned(&self) -> Vec<Collection> {
        self.mentioned
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn locate(&self, collection: &Collection) -> Result<Located> {
        match collection {
            Collection::Named(name) if self.start.as_ref() != Some(name) => {
                self.catalog.named(name)
            }
            Collection::Start | Collection::Named(_) => self.catalog.start(self.start.as_deref()),
            Collection::Qualified { database, name } => self.catalog.in_database(database, name),
            Collection::Stored(Destination {
                database,
                collection,
            }) => self.catalog.stored(database.as_deref(), collection),
            Collection::Broadcast(_) => unreachable!("only the plan of a task has one"),
        }
    }

    /// The parser asks this of every collection that a pipeline names, so a mistyped name fails here, even in a stage that
    /// no document would reach. Without a database there is no such check: a plan can be explained without its input.
    pub fn metadata(&self, collection: &Collection) -> Result<Option<Constant>> {
        self.mentioned
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(collection.clone());
        let Ok(located) = self.locate(collection) else {
            return Ok(None);
        };
        match located.absence.clone() {
            Some(_) if self.is_strict => return Ok(Some(ABSENT)),
            Some(absence) => return Err(absence),
            None => {}
        }
        if let Some(warning) = located.warning() {
            self.reading.warn(warning);
        }
        located.planned_metadata()
    }
}

impl aggrow_exec::Catalog for Binding {
    fn source(&self, collection: &Collection) -> Result<Arc<dyn Source>> {
        let located = self.locate(collection)?;
        let mut taken = self.pipes.lock().unwrap_or_else(PoisonError::into_inner);
        for pipe in located.pipes() {
            let advice = "can be read only once; save it to a file first";
            ensure!(
                !taken.contains(&pipe),
                Code::FILE_STREAM_FAILED,
                "{pipe} is a pipe, and {advice}"
            );
            taken.push(pipe);
        }
        located.source(&self.reading)
    }
}
