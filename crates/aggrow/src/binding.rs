//! The collections of one query.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::Source;
use aggrow_io::Located;
use aggrow_plan::{Collection, Destination};
use aggrow_value::{Code, Constant, Result, ensure};

#[derive(Debug)]
pub(crate) struct Binding {
    catalog: aggrow_io::Catalog,
    /// The collection that the command names.
    start: Option<String>,
    warnings: Mutex<Vec<String>>,
    /// The pipes that a scan has taken.
    pipes: Mutex<Vec<PathBuf>>,
}

impl Binding {
    pub fn new(catalog: aggrow_io::Catalog, start: Option<String>) -> Binding {
        Binding { catalog, start, warnings: Mutex::default(), pipes: Mutex::default() }
    }

    pub fn catalog(&self) -> &aggrow_io::Catalog {
        &self.catalog
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn locate(&self, collection: &Collection) -> Result<Located> {
        match collection {
            Collection::Named(name) if self.start.as_ref() != Some(name) => self.catalog.named(name),
            Collection::Start | Collection::Named(_) => self.catalog.start(self.start.as_deref()),
            Collection::Stored(Destination { database, collection }) => {
                self.catalog.stored(database.as_deref(), collection)
            }
        }
    }
}

impl aggrow_plan::parse::Catalog for Binding {
    /// A collection that cannot be found has none: a plan can be explained without its input.
    fn metadata(&self, collection: &Collection) -> Result<Option<Constant>> {
        let Ok(located) = self.locate(collection) else { return Ok(None) };
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(warning) = located.warning.as_ref().filter(|warning| !warnings.contains(warning)) {
            warnings.push(warning.clone());
        }
        located.metadata()
    }
}

impl aggrow_exec::Catalog for Binding {
    fn source(&self, collection: &Collection) -> Result<Arc<dyn Source>> {
        let (located, mut taken) =
            (self.locate(collection)?, self.pipes.lock().unwrap_or_else(PoisonError::into_inner));
        for pipe in located.pipes() {
            let advice = "can be read only once; save it to a file first";
            ensure!(!taken.contains(pipe), Code::FILE_STREAM_FAILED, "{} is a pipe, and {advice}", pipe.display());
            taken.push(pipe.clone());
        }
        Ok(located.source())
    }
}
