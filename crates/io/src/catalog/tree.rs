//! Files and folders: those of this machine, or the objects that one listing of S3 has found.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};

use aggrow_value::{Code, Result, error};

use crate::input::file::io_error;
use crate::input::{Input, Stamp};
use crate::s3;

#[derive(Debug)]
pub enum Tree {
    Local,
    Listed {
        /// The listing has every object whose URL starts so.
        start: String,
        objects: BTreeMap<PathBuf, Stamp>,
    },
}

/// What all the paths to one file or folder have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    #[cfg(unix)]
    device_and_inode: (u64, u64),
    #[cfg(not(unix))]
    real_path: PathBuf,
}

impl Identity {
    #[cfg(unix)]
    pub fn of(path: &Path) -> Option<Identity> {
        use std::os::unix::fs::MetadataExt;
        let metadata = or_current(path).metadata().ok()?;
        let device_and_inode = (metadata.dev(), metadata.ino());
        Some(Identity { device_and_inode })
    }

    #[cfg(not(unix))]
    pub fn of(path: &Path) -> Option<Identity> {
        let real_path = or_current(path).canonicalize().ok()?;
        Some(Identity { real_path })
    }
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

/// The empty path is the folder of a bare file name, but the system does not take it as one.
fn or_current(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() {
        Path::new(".")
    } else {
        folder
    }
}

impl Tree {
    /// One that has all that the path stands for.
    pub fn of(path: &Path) -> Result<Tree> {
        if !s3::is_url(path) {
            return Ok(Tree::Local);
        }
        let objects = s3::objects(path).map_err(|error| error.within(path.display()))?;
        let url = path.to_string_lossy();
        let start = match url.find(['*', '?', '[']) {
            Some(wildcard) => url[..wildcard].to_owned(),
            None => format!("{}/", url.trim_end_matches('/')),
        };
        Ok(Tree::Listed { start, objects })
    }

    /// Fails if nothing is there.
    pub fn find(&self, path: &Path) -> Result<()> {
        let found = match self {
            Tree::Local => path.metadata().map(drop).map_err(|cause| io_error(&cause)),
            Tree::Listed { .. } if self.is_file(path) || self.is_folder(path) => Ok(()),
            Tree::Listed { .. } => Err(error!(
                Code::NO_SUCH_PATH,
                "there is no such object, and none below it"
            )),
        };
        found.map_err(|error| error.within(path.display()))
    }

    pub fn is_file(&self, path: &Path) -> bool {
        match self {
            Tree::Local => path.is_file(),
            Tree::Listed { objects, .. } => objects.contains_key(path),
        }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        match self {
            Tree::Local => path.is_dir(),
            Tree::Listed { objects, .. } => below(objects, path).next().is_some(),
        }
    }

    pub fn is_link(&self, path: &Path) -> bool {
        matches!(self, Tree::Local) && path.is_symlink()
    }

    /// Whether it is a link to a folder that holds it, as one to `..` is.
    pub fn is_loop(&self, path: &Path) -> bool {
        let holds = |folder: &Path| self.real_path(folder).starts_with(self.real_path(path));
        self.is_link(path) && path.parent().is_some_and(holds)
    }

    /// An object has none, since only one path leads to it.
    pub fn identity(&self, path: &Path) -> Option<Identity> {
        match self {
            Tree::Local => Identity::of(path),
            Tree::Listed { .. } => None,
        }
    }

    /// The absolute path without links, if there is one.
    pub fn real_path(&self, path: &Path) -> PathBuf {
        let real = match self {
            Tree::Local => or_current(path).canonicalize().ok(),
            Tree::Listed { .. } => None,
        };
        real.unwrap_or_else(|| path.to_owned())
    }

    pub fn input(&self, path: PathBuf) -> Input {
        let stamp = match self {
            Tree::Local => None,
            Tree::Listed { objects, .. } => objects.get(&path).cloned(),
        };
        Input {
            stamp,
            ..Input::new(path)
        }
    }

    /// What a folder holds, in the order of the names.
    pub fn entries(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths: Vec<PathBuf> = match self {
            Tree::Local => std::fs::read_dir(or_current(folder))
                .and_then(|all| all.map(|own| Ok(folder.join(own?.file_name()))).collect())
                .map_err(|cause| io_error(&cause).within(folder.display()))?,
            Tree::Listed { objects, .. } => {
                let child = |path: &Path| {
                    let child = path.ancestors().find(|own| own.parent() == Some(folder));
                    child.map(Path::to_owned)
                };
                below(objects, folder).filter_map(child).collect()
            }
        };
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// What a folder holds that may not exist, and that a listing may not have covered. One that the user may not list
    /// holds nothing.
    pub fn probe(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let url = format!("{}/", folder.display());
        match self {
            Tree::Listed { start, .. } if s3::is_url(folder) && !url.starts_with(start) => {
                match Tree::of(url.as_ref()) {
                    Err(error) if error.code() == Code::UNAUTHORIZED => Ok(Vec::new()),
                    tree => tree?.entries(folder),
                }
            }
            _ => Ok(self.entries(folder).unwrap_or_default()),
        }
    }
}
