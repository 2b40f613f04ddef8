//! The collections that a pipeline can read.

use std::path::Path;

use crate::{Error, Result};

/// The collections that a pipeline can read. Files are opened when a query runs.
#[derive(Clone, Debug, Default)]
pub struct Catalog(pub(crate) aggrow_io::Catalog);

impl Catalog {
    /// A catalog with no collection.
    pub fn new() -> Catalog {
        Catalog::default()
    }

    /// Adds a file, a folder, a glob, or `-` for standard input, to the collection that the pipeline starts from.
    pub fn add_input(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.0.add_input(path.as_ref()).map_err(|error| Error::new(error, ""))
    }

    /// Adds a file, a folder or a glob to the collection of that name.
    pub fn add_collection(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.0.add_collection(name, path.as_ref()).map_err(|error| Error::new(error, ""))
    }

    /// Makes each file in a folder a collection, named by its stem. A collection that the folder lacks is empty.
    pub fn set_database(&mut self, folder: impl AsRef<Path>) -> Result<()> {
        self.0.set_database(folder.as_ref()).map_err(|error| Error::new(error, ""))
    }

    /// Sets the folder in which `$out` and `$merge` write `NAME.bson`. Without one they are refused.
    pub fn set_output_folder(&mut self, folder: impl AsRef<Path>) {
        self.0.set_output_folder(folder.as_ref());
    }

    /// Whether a pipeline could read that file.
    pub fn is_input(&self, path: impl AsRef<Path>) -> bool {
        self.0.is_input(path.as_ref())
    }
}
