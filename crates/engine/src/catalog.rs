//! Where a caller says which files and data are which collections. Nothing is read here but the listings of folders, so
//! one catalog serves any number of queries.

use std::path::Path;

use aggrow_io::ReadOptions;

use crate::{Collection, Engine, Error, Result};

/// The collections that a pipeline can read. Their documents are read when a query runs.
#[derive(Clone, Debug, Default)]
pub struct Catalog(pub(crate) aggrow_io::Catalog);

impl Engine {
    /// Lets `add` add paths to a catalog, within the engine's [timeout](Engine::timeout) and until it is
    /// [cancelled](Engine::cancel_when). A large folder or a prefix in S3 may take minutes to list. A listing that has
    /// been given up goes on to its end on another thread. A compressed tar is decompressed in the engine's
    /// [folder](Engine::temp_dir).
    pub fn list(
        &self,
        mut catalog: Catalog,
        add: impl FnOnce(&mut Catalog) -> Result<()> + Send + 'static,
    ) -> Result<Catalog> {
        catalog.0.temp_dir = self.allowance.temp_dir.clone().or(catalog.0.temp_dir);
        catalog.0.memory_limit = self.allowance.memory.or(catalog.0.memory_limit);
        let list = move || add(&mut catalog).map(|()| catalog);
        if self.allowance.time.is_none() && self.threads.cancel_when.is_none() {
            return list();
        }
        let listed = self.run_threads().run(move || Ok(list()));
        listed.map_err(Error::plain)?
    }
}

impl Catalog {
    /// A catalog with no collection.
    pub fn new() -> Catalog {
        Catalog::default()
    }

    /// Adds a file, a folder, a glob, or `-` for standard input, to the collection that the pipeline starts from.
    /// A zip or a tar counts as a folder. A dump or a `mongodb://` URI becomes the database instead.
    pub fn add_input(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.0.add_input(path.as_ref()).map_err(Error::plain)
    }

    /// Adds a file, a folder or a glob to the collection of that name. A `mongodb://` URI gives the server's collection
    /// of that name.
    pub fn add_collection(&mut self, name: &str, path: impl AsRef<Path>) -> Result<()> {
        self.0
            .add_collection(name, path.as_ref())
            .map_err(Error::plain)
    }

    /// Makes documents that the program has the collection that the pipeline starts from, in place of any files.
    pub fn set_input(&mut self, collection: Collection) {
        self.0.provided.insert(None, collection.0);
    }

    /// Makes them the collection of that name, in place of any files.
    pub fn set_collection(&mut self, name: &str, collection: Collection) {
        self.0.provided.insert(Some(name.to_owned()), collection.0);
    }

    /// The names of its collections and views, in order.
    pub fn collection_names(&self) -> Result<Vec<String>> {
        self.0.collection_names().map_err(Error::plain)
    }

    /// Makes each file in a folder a collection, named by its stem; or each member of a dump, each sheet of a
    /// workbook, or each collection at a `mongodb://` URI. To read a collection that it lacks is an error, unless the
    /// engine is strict.
    pub fn set_database(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.0.set_database(path.as_ref()).map_err(Error::plain)
    }

    /// Chooses among the databases of a dump that has several. For a server, call it before the URI is added.
    pub fn set_database_name(&mut self, name: &str) {
        self.0.database_name = Some(name.to_owned());
    }

    /// Sets the folder in which `$out` and `$merge` write `NAME.bson`. Without one they are refused.
    pub fn set_output_folder(&mut self, folder: impl AsRef<Path>) {
        self.0.output_folder = Some(folder.as_ref().to_owned());
    }

    /// Sets how all its files are read.
    pub fn set_read_options(&mut self, options: &ReadOptions) -> Result<()> {
        self.0.set_options(options.clone()).map_err(Error::plain)
    }

    /// Whether a pipeline could read that file.
    pub fn is_input(&self, path: impl AsRef<Path>) -> bool {
        self.0.is_input(path.as_ref())
    }
}

#[doc(hidden)]
impl From<aggrow_io::Catalog> for Catalog {
    fn from(files: aggrow_io::Catalog) -> Catalog {
        Catalog(files)
    }
}

#[doc(hidden)]
impl From<Catalog> for aggrow_io::Catalog {
    fn from(Catalog(files): Catalog) -> aggrow_io::Catalog {
        files
    }
}
