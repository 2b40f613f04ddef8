//! Where in a pack its database is. People pack a dump from any folder above it: `backups/monday/dump/shop/…`.

use std::path::{Path, PathBuf};

use aggrow_value::Result;

use super::file_name::FileName;
use super::listing::{self, Entry, Role, holds_documents};
use super::tree::Tree;

/// The deepest folder of a pack that holds all its metadata, if it has any.
pub fn described_folder(tree: &Tree, path: &Path) -> Option<PathBuf> {
    let pack = &tree.container()?.file.path;
    let is_metadata = |file: &&Path| {
        FileName::of(file).described_stem().is_some()
            && file.strip_prefix(pack).is_ok_and(holds_documents)
    };
    let folders = tree
        .listed_below(path)
        .filter(is_metadata)
        .filter_map(Path::parent);
    let common = folders.reduce(|common, folder| {
        let shared = common.ancestors().find(|own| folder.starts_with(own));
        shared.unwrap_or(path)
    });
    common.map(Path::to_owned)
}

/// Inside a pack, the file or the folder at which its folders stop having just one entry. Any other path is itself.
pub fn lone_entry(tree: &Tree, path: &Path) -> Result<PathBuf> {
    let counts = |entry: &Entry| !matches!(entry.role, Role::Note | Role::Hidden | Role::Leftover);
    let mut inner = path.to_owned();
    while tree.container().is_some() && tree.is_folder(&inner) {
        let mut entries = listing::entries(tree, &inner)?.into_iter().filter(counts);
        let (Some(only), None) = (entries.next(), entries.next()) else {
            break;
        };
        inner = only.path;
    }
    Ok(inner)
}

/// The files of a pack that are named as data, apart from the notes of a dump.
pub fn data_files<'a>(tree: &'a Tree, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    tree.listed_below(path).filter(move |file| {
        let name = FileName::of(file);
        let is_note = matches!(&*name.original, "oplog.bson" | "prelude.json")
            || name.described_stem().is_some();
        let inner = tree
            .container()
            .and_then(|pack| file.strip_prefix(&pack.file.path).ok());
        name.has_data_ending() && !is_note && inner.is_some_and(holds_documents)
    })
}
