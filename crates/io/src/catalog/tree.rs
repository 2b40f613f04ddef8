//! Files and folders: those of this machine, or the objects that one listing of S3 has found.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

use aggrow_value::{Code, Result, error};
use glob::{MatchOptions, Pattern};

use crate::file::io_error;
use crate::input::{Input, Stamp};
use crate::s3;

pub enum Tree {
    Local,
    Listed(BTreeMap<PathBuf, Stamp>),
}

/// The objects in a folder, at any depth.
fn below<'a>(
    objects: &'a BTreeMap<PathBuf, Stamp>,
    folder: &'a Path,
) -> impl Iterator<Item = &'a Path> {
    let later = objects.range::<Path, _>((Excluded(folder), Unbounded));
    later
        .map(|(path, _)| &**path)
        .take_while(move |path| path.starts_with(folder))
}

impl Tree {
    /// One that has all that the path stands for.
    pub fn of(path: &Path) -> Result<Tree> {
        let objects = s3::is_url(path).then(|| s3::objects(path)).transpose();
        Ok(objects
            .map_err(|error| error.within(path.display()))?
            .map_or(Tree::Local, Tree::Listed))
    }

    /// Fails if nothing is there.
    pub fn find(&self, path: &Path) -> Result<()> {
        let found = match self {
            Tree::Local => std::fs::metadata(path)
                .map(drop)
                .map_err(|cause| io_error(&cause)),
            Tree::Listed(_) if self.is_file(path) || self.is_folder(path) => Ok(()),
            Tree::Listed(_) => Err(error!(
                Code::NO_SUCH_PATH,
                "there is no such object, and none below it"
            )),
        };
        found.map_err(|error| error.within(path.display()))
    }

    pub fn is_file(&self, path: &Path) -> bool {
        if let Tree::Listed(objects) = self {
            objects.contains_key(path)
        } else {
            path.is_file()
        }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        if let Tree::Listed(objects) = self {
            below(objects, path).next().is_some()
        } else {
            path.is_dir()
        }
    }

    pub fn input(&self, path: PathBuf) -> Input {
        let stamp = if let Tree::Listed(objects) = self {
            objects.get(&path).cloned()
        } else {
            None
        };
        Input {
            stamp,
            ..Input::new(path)
        }
    }

    pub fn folder_name(&self, folder: &Path) -> Option<String> {
        let folder = if let Tree::Local = self {
            &folder.canonicalize().ok()?
        } else {
            folder
        };
        Some(folder.file_name()?.to_str()?.to_owned())
    }

    /// What a folder holds, in the order of the names.
    pub fn entries(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths: Vec<PathBuf> = match self {
            Tree::Local => {
                let listed = std::fs::read_dir(folder)
                    .and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
                listed.map_err(|cause| io_error(&cause).within(folder.display()))?
            }
            Tree::Listed(objects) => {
                self.find(folder)?;
                let child = |path: &Path| {
                    Some(
                        path.ancestors()
                            .find(|own| own.parent() == Some(folder))?
                            .to_owned(),
                    )
                };
                below(objects, folder).filter_map(child).collect()
            }
        };
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// The files and folders that match a pattern.
    pub fn glob(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let invalid = |cause| error!(Code::BAD_VALUE, "{pattern}: {cause}");
        let Tree::Listed(objects) = self else {
            let failed =
                |cause: glob::GlobError| io_error(cause.error()).within(cause.path().display());
            return glob::glob(pattern)
                .map_err(invalid)?
                .map(|found| found.map_err(failed))
                .collect();
        };
        let (wants_folders, pattern) = (
            pattern.ends_with('/'),
            Pattern::new(pattern.trim_end_matches('/')).map_err(invalid)?,
        );
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        let outermost = |path: &PathBuf| {
            let matching = path
                .ancestors()
                .skip(wants_folders.into())
                .filter(|own| pattern.matches_path_with(own, options));
            matching.last().map(Path::to_owned)
        };
        let mut found: Vec<PathBuf> = objects.keys().filter_map(outermost).collect();
        found.dedup();
        Ok(found)
    }
}
