//! What a script or a server's clients have inserted, indexed and dropped. It lies over the files, which stay as they are.

use aggrow_value::{Constant, Result};

use super::file_name::FileName;
use super::names::collection_name;
use super::{Catalog, Located};
use crate::Provided;

/// What has become of one collection.
#[derive(Clone, Debug)]
pub enum Change {
    Dropped,
    /// The documents of its files, with other options or indexes.
    Described(Constant),
    /// The same with their own options, and this array of indexes.
    Indexed(Constant),
    Replaced {
        documents: Provided,
        metadata: Constant,
    },
}

impl Catalog {
    /// Has `$out` and `$merge` write no file, but give their documents. `$merge` finds its collection in `target`.
    pub fn set_target(&mut self, target: Catalog) {
        self.target = Some(Box::new(target));
    }

    pub fn has_target(&self) -> bool {
        self.target.is_some()
    }

    /// The collection of that name, as it is now.
    pub fn find(&self, name: &str) -> Result<Option<Located>> {
        Ok(match self.changes.get(name) {
            None => self.find_unchanged(name)?,
            Some(Change::Dropped) => None,
            Some(Change::Described(metadata)) => self
                .find_unchanged(name)?
                .map(|located| located.with_metadata(metadata)),
            Some(Change::Indexed(indexes)) => self
                .find_unchanged(name)?
                .map(|located| located.with_indexes(indexes))
                .transpose()?,
            Some(Change::Replaced {
                documents,
                metadata,
            }) => {
                let located = Located::provided(format!("the collection {name:?}"), documents);
                Some(located.with_metadata(metadata))
            }
        })
    }

    /// One with the same options, and no collection.
    pub fn emptied(&self) -> Catalog {
        Catalog {
            output_folder: self.output_folder.clone(),
            options: self.options.clone(),
            ..Catalog::default()
        }
    }

    /// The name that each file of the inputs would have as a collection.
    pub fn input_names(&self) -> Vec<String> {
        let name = |path| collection_name(&FileName::of(path));
        self.inputs.paths().map(name).collect()
    }

    /// Whether files were given as the collection of that name.
    pub fn has_given(&self, name: &str) -> bool {
        self.named.contains_key(name)
    }

    /// Whether its dump or folder has a collection of that name, in whichever database.
    pub fn has_member(&self, name: &str) -> bool {
        self.database
            .iter()
            .any(|database| database.collections().contains(&name))
    }

    /// Makes the inputs the collection of that name, and of no other.
    pub fn name_inputs(&mut self, name: &str) -> Result<()> {
        if self.has_inputs() && !self.has_given(name) {
            self.start(Some(name))?;
            self.named
                .insert(name.to_owned(), std::mem::take(&mut self.inputs));
        }
        Ok(())
    }

    /// Those of the dump or the folder, in order.
    pub fn database_names(&self) -> Vec<String> {
        let names = self.database.iter().flat_map(|database| database.names());
        names.map(str::to_owned).collect()
    }

    /// Something in its database that may hold documents, and that no collection has.
    pub fn unread_path(&self) -> Option<&std::path::Path> {
        self.database.as_ref()?.unread_path()
    }

    /// Whether its database is an archive, whose collections have no files of their own.
    pub fn is_archive(&self) -> bool {
        self.database
            .as_ref()
            .is_some_and(|database| database.is_archive)
    }
}
