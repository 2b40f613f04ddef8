//! The databases under the served path. A client's names are only ever compared with those that are there, and never
//! become a path. The path is listed for each command, so that a new file is a collection at once.

use std::path::PathBuf;

use aggrow_engine::{Catalog, Listed, ListedCatalog};
use aggrow_value::Result;

use crate::withheld::{REFUSAL, is_withheld};

pub struct Databases {
    empty: Catalog,
    path: PathBuf,
    chosen: Option<String>,
}

/// A folder's name without what a database's cannot have.
fn served_name(name: &str) -> String {
    if name.is_empty() {
        "files".to_owned()
    } else {
        name.replace(['/', '\\', '.', ' ', '"', '$'], "_")
    }
}

impl Databases {
    pub fn new(empty: Catalog, path: PathBuf, chosen: Option<String>) -> Result<Databases> {
        let databases = Databases {
            empty,
            path,
            chosen: chosen.as_deref().map(served_name),
        };
        let is_usable = !databases.listed(None)?.is_empty() || databases.chosen.is_none();
        aggrow_value::ensure!(
            is_usable,
            aggrow_value::Code::INVALID_NAMESPACE,
            "--database names none that is there"
        );
        Ok(databases)
    }

    /// With that database alone, or with all. One that is not there is empty.
    pub fn catalog(&self, database: Option<&str>) -> Result<ListedCatalog> {
        let mut catalog = self.empty.clone();
        catalog.set_database(&self.path)?;
        let is_kept = |name: &str| {
            [database, self.chosen.as_deref()]
                .iter()
                .flatten()
                .all(|own| *own == served_name(name))
        };
        let mut catalog = ListedCatalog::new(catalog, is_kept);
        // Every stage and view finds its collection here, so none can reach the file behind such a name.
        for listed in catalog.collections() {
            if is_withheld(&listed.collection) {
                catalog.refuse(&listed.collection, REFUSAL);
            }
        }
        Ok(catalog)
    }

    pub fn listed(&self, database: Option<&str>) -> Result<Vec<Listed>> {
        let mut all = self.catalog(database)?.collections();
        all.retain(|listed| !is_withheld(&listed.collection));
        for listed in &mut all {
            listed.database = served_name(&listed.database);
        }
        Ok(all)
    }

    /// The name of the only database, if there is just one.
    pub fn only(&self) -> Option<String> {
        let all = self.listed(None).ok()?;
        all.first()
            .filter(|first| all.iter().all(|other| other.database == first.database))
            .map(|it| it.database.clone())
    }
}
