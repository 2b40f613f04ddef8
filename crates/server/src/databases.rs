//! The databases under the served path. A client's names are only ever compared with those that are there, and never
//! become a path. The path is listed for each command, so that a new file is a collection at once.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_engine::SharedLimit;
use aggrow_io::{Cache, Catalog, Located, Provided, holds_collections};
use aggrow_value::{Code, Constant, Error, Result, Value, codes, ensure};

use crate::declared::Declared;
use crate::withheld::{REFUSAL, is_withheld};

codes! { pub NO_SUCH_COLLECTION = 26, IS_A_VIEW = 166 }

pub struct Databases {
    /// It has the options for reading, the cache, and no collection.
    empty: Catalog,
    path: PathBuf,
    chosen: Option<String>,
    pub cache: Arc<Cache>,
    pub declared: Declared,
    /// While a catalog has a pack open, listing it again does not decompress it again.
    last_listed: Mutex<Catalog>,
}

/// One database as it is now. One that is not there is empty.
pub struct Database {
    pub name: String,
    /// A client never gets a file that is not named as data, such as a list of passwords in the served folder.
    pub catalog: Catalog,
    /// The collections and views that have files.
    pub stored: BTreeSet<String>,
    /// Those that are only in memory.
    pub made: BTreeSet<String>,
}

/// A folder's name without what a database's cannot have.
fn served_name(name: &str) -> String {
    if name.is_empty() {
        "files".to_owned()
    } else {
        name.replace(['/', '\\', '.', ' ', '"', '$'], "_")
    }
}

pub fn is_view(metadata: Value<'_>) -> bool {
    !metadata.get("options").get("viewOn").is_nullish()
}

impl Databases {
    pub fn new(
        mut empty: Catalog,
        path: PathBuf,
        chosen: Option<String>,
        limit: &SharedLimit,
    ) -> Result<Databases> {
        let cache = Arc::new(Cache::new(limit.memory()));
        empty.cache = Some(cache.clone());
        let databases = Databases {
            empty,
            path,
            chosen: chosen.as_deref().map(served_name),
            cache,
            declared: Declared::new(limit),
            last_listed: Mutex::default(),
        };
        ensure!(
            !databases.sizes()?.is_empty() || databases.chosen.is_none(),
            Code::INVALID_NAMESPACE,
            "--database names none that is there"
        );
        Ok(databases)
    }

    /// With that database alone, or with all.
    fn files(&self, database: Option<&str>) -> Result<Catalog> {
        let mut catalog = self.empty.clone();
        catalog.set_database(&self.path)?;
        if holds_collections(&self.path) {
            *self
                .last_listed
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = catalog.clone();
        }
        catalog.keep_databases(|name| {
            [database, self.chosen.as_deref()]
                .iter()
                .flatten()
                .all(|own| *own == served_name(name))
        });
        catalog.keep_listed();
        Ok(catalog)
    }

    pub fn open(&self, name: &str) -> Result<Database> {
        let mut catalog = self.files(Some(name))?;
        let mut stored = catalog.member_names();
        // Every stage and view finds its collection here, so none can reach the file behind such a name.
        for withheld in stored.extract_if(.., |collection| is_withheld(collection)) {
            let refusal = Arc::new(|_: &_| Err(Error::new(Code::UNAUTHORIZED, REFUSAL)));
            catalog
                .provided
                .insert(Some(withheld), Provided::Stream(refusal));
        }
        let mut database = Database {
            name: name.to_owned(),
            catalog,
            stored,
            made: BTreeSet::new(),
        };
        self.declared.apply(&mut database);
        Ok(database)
    }

    /// The bytes of each database's files.
    pub fn sizes(&self) -> Result<BTreeMap<String, u64>> {
        let mut sizes =
            BTreeMap::from_iter(self.declared.databases().into_iter().map(|name| (name, 0)));
        for listed in self.files(None)?.listed() {
            if !is_withheld(&listed.collection) {
                *sizes.entry(served_name(&listed.database)).or_default() += listed.bytes;
            }
        }
        Ok(sizes)
    }

    /// The name of the only database, if there is just one.
    pub fn only(&self) -> Option<String> {
        let mut names = self.sizes().ok()?.into_keys();
        names.next().filter(|_| names.len() == 0)
    }
}

impl Database {
    /// Those of its collections and views, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stored.union(&self.made).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.stored.contains(name) || self.made.contains(name)
    }

    pub fn locate(&self, name: &str) -> Result<Located> {
        // Compass knows these errors by their words.
        ensure!(
            self.has(name),
            NO_SUCH_COLLECTION,
            "Collection [{}.{name}] not found",
            self.name
        );
        self.catalog.named(name)
    }

    /// The `options` and `indexes` of a collection or a view.
    pub fn metadata(&self, name: &str) -> Result<Constant> {
        Ok(self.locate(name)?.metadata()?.unwrap_or(Constant::MISSING))
    }

    /// The same for what must be a collection.
    pub fn collection_metadata(&self, name: &str) -> Result<Constant> {
        let metadata = self.metadata(name)?;
        ensure!(
            !is_view(metadata.get()),
            IS_A_VIEW,
            "{}.{name} is a view, not a collection",
            self.name
        );
        Ok(metadata)
    }
}
