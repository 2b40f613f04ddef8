//! The file that `$out` or `$merge` writes. Its folder is a database like any other, and may have the collection already.

use std::path::{Path, PathBuf};

use aggrow_value::{Code, Result, bail, ensure};

use super::members::{Member, Members, Part};
use super::names::{collection_stem, fit_for_path, is_file_of};
use super::tree::Tree;
use super::{Catalog, INVALID_OPTIONS, Located};

struct Destination {
    file: PathBuf,
    /// The other files there from which a pipeline could read the collection.
    rivals: Vec<PathBuf>,
}

impl Destination {
    /// The collection's BSON file however its name is escaped, or else a new one with the name that mongodump would give it.
    pub fn find(folder: &Path, collection: &str) -> Result<Destination> {
        let members = members(folder)?;
        let files = members.iter().filter_map(|member| match &member.part {
            Part::Documents(input) => Some((&*member.collection, &input.path)),
            _ => None,
        });
        let dumped = folder.join(collection_stem(collection) + ".bson");
        let own: Vec<&PathBuf> = files
            .clone()
            .filter(|(name, _)| *name == collection)
            .map(|(_, path)| path)
            .collect();
        let file = match own[..] {
            [only] if only.extension().is_some_and(|ending| ending == "bson") => only.clone(),
            _ => dumped,
        };
        // As in a database, `a+b.bson` stands for `a+b` if no other file does.
        let is_rival = |(name, path): &(&str, &PathBuf)| {
            **path != file
                && (*name == collection || (own.is_empty() && is_file_of(path, collection)))
        };
        let rivals = files.filter(is_rival).map(|(_, path)| path.clone());
        Ok(Destination {
            rivals: rivals.collect(),
            file,
        })
    }
}

/// Keys for S3 may allow writing to a folder, and not listing it.
fn members(folder: &Path) -> Result<Vec<Member>> {
    match Tree::of_files(folder) {
        Ok(tree) if tree.is_folder(folder) => Members::directly_in(&tree, folder),
        Err(error) if error.code() != Code::UNAUTHORIZED => Err(error),
        _ => Ok(Vec::new()),
    }
}

impl Catalog {
    /// The file that `$out` or `$merge` writes.
    pub fn output_file(&self, database: Option<&str>, collection: &str) -> Result<PathBuf> {
        Ok(self.destination(database, collection)?.file)
    }

    fn destination(&self, database: Option<&str>, collection: &str) -> Result<Destination> {
        let Some(folder) = &self.output_folder else {
            bail!(
                INVALID_OPTIONS,
                "$out and $merge write a file, and need its folder as --out-dir"
            );
        };
        let folder = database.map_or(folder.clone(), |name| folder.join(fit_for_path(name)));
        let destination = Destination::find(&folder, collection)?;
        ensure!(
            !self.is_input(&destination.file),
            INVALID_OPTIONS,
            "{} is an input, and will not be overwritten",
            destination.file.display()
        );
        Ok(destination)
    }

    /// What `$merge` finds in its collection: the file that it wrote before, or else the collection of that name, or else
    /// nothing.
    pub fn stored(&self, database: Option<&str>, collection: &str) -> Result<Located> {
        if let Some(target) = &self.target
            && (self.output_folder.is_none() || target.changes.contains_key(collection))
        {
            return Ok(target.find(collection)?.unwrap_or_default());
        }
        let Destination { file: path, rivals } = self.destination(database, collection)?;
        if let Some(rival) = rivals.iter().find(|rival| !self.is_input(rival)) {
            bail!(
                Code::INVALID_NAMESPACE,
                "$merge writes {}, but {} is also named as the collection {collection:?}; convert, rename or move it",
                path.display(),
                rival.display()
            );
        }
        let is_own = database
            .is_none_or(|name| self.database.as_ref().is_some_and(|own| own.has_name(name)));
        let original = match self.target.as_deref().or(is_own.then_some(self)) {
            Some(holder) => holder.find(collection)?.unwrap_or_default(),
            None => Located::default(),
        };
        let tree = Tree::of_files(&path)?;
        Ok(if tree.find(&path).is_ok() {
            original.with_file(tree.input(path))
        } else {
            original
        })
    }
}
