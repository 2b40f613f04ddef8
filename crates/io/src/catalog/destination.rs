//! The file that `$out` or `$merge` writes. Its folder is a database like any other, and may have the collection already.

use std::path::{Path, PathBuf};

use aggrow_value::{Code, Result};

use super::members::{Member, Members, Part};
use super::names::{collection_stem, is_file_of};
use super::tree::Tree;

pub struct Destination {
    pub file: PathBuf,
    /// The other files there from which a pipeline could read the collection.
    pub rivals: Vec<PathBuf>,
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
