//! A server's clients choose collections by name, and must reach only those that it lists: not a file of passwords that
//! happens to lie in the served folder.

use std::sync::Arc;

use aggrow_io::{Listed, Provided};
use aggrow_value::{Code, Error};

use crate::{Catalog, Collection};

/// Some databases of a catalog, of which a query can read only what [`ListedCatalog::collections`] shows.
pub struct ListedCatalog {
    catalog: Catalog,
}

impl ListedCatalog {
    /// Keeps the databases whose names pass the test, which may be none.
    pub fn new(mut catalog: Catalog, is_kept: impl Fn(&str) -> bool) -> ListedCatalog {
        catalog.0.keep_databases(is_kept);
        ListedCatalog { catalog }
    }

    /// The collections and views of each database.
    pub fn collections(&self) -> Vec<Listed> {
        self.catalog.0.listed()
    }

    /// Makes every read of a collection fail with code 13 and that reason.
    pub fn refuse(&mut self, collection: &str, reason: &'static str) {
        let refusal = Provided::Stream(Arc::new(move |_| {
            Err(Error::new(Code::UNAUTHORIZED, reason))
        }));
        self.catalog.set_collection(collection, Collection(refusal));
    }

    /// The catalog to prepare a query with.
    pub fn into_catalog(mut self) -> Catalog {
        self.catalog.0.keep_listed();
        self.catalog
    }
}
