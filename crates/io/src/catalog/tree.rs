//! Files and folders: those of this machine, the objects that one listing of S3 has found, or the members of a pack.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Code, Result, error};

use super::file_name::FileName;
use crate::input::file::io_error;
use crate::input::pack::Container;
use crate::input::{Input, Stamp};
use crate::{Reading, s3};

#[derive(Debug)]
pub enum Tree {
    Local,
    Listed {
        /// The listing has every object whose URL starts so.
        start: String,
        objects: BTreeMap<PathBuf, Stamp>,
        container: Option<Container>,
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
    /// One that has all that the path stands for. A pack is a folder in it, and its temporary file goes to `reading`'s.
    pub fn of(path: &Path, reading: &Arc<Reading>) -> Result<Tree> {
        let tree = Tree::of_files(path)?;
        let Some(file) = path.ancestors().find(|own| tree.is_file(own)) else {
            return Ok(tree);
        };
        let name = FileName::of(file);
        if name.has_data_ending() && !name.is_pack {
            return Ok(tree);
        }
        Ok(tree.of_pack(file, reading)?.unwrap_or(tree))
    }

    /// The tree inside one of its files, if that is a pack.
    pub fn of_pack(&self, file: &Path, reading: &Arc<Reading>) -> Result<Option<Tree>> {
        let container = Container::of(self.input(file.to_owned()), reading)
            .map_err(|cause| io_error(&cause).within(file.display()))?;
        Ok(container.map(|container| Tree::Listed {
            start: String::new(),
            objects: container.stamps(),
            container: Some(container),
        }))
    }

    /// The same in which a pack is a file like any other.
    pub fn of_files(path: &Path) -> Result<Tree> {
        if !s3::is_url(path) {
            return Ok(Tree::Local);
        }
        let objects = s3::objects(path).map_err(|error| error.within(path.display()))?;
        let url = path.to_string_lossy();
        let start = match url.find(['*', '?', '[']) {
            Some(wildcard) => url[..wildcard].to_owned(),
            None => format!("{}/", url.trim_end_matches('/')),
        };
        Ok(Tree::Listed {
            start,
            objects,
            container: None,
        })
    }

    pub fn container(&self) -> Option<&Container> {
        match self {
            Tree::Local => None,
            Tree::Listed { container, .. } => container.as_ref(),
        }
    }

    /// The files in a folder at any depth, if they have been listed.
    pub fn listed_below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let objects = match self {
            Tree::Local => None,
            Tree::Listed { objects, .. } => Some(objects),
        };
        objects
            .into_iter()
            .flat_map(|objects| below(objects, folder))
    }

    /// Fails if nothing is there.
    pub fn find(&self, path: &Path) -> Result<()> {
        let found = match self {
            Tree::Local => path.metadata().map(drop).map_err(|cause| io_error(&cause)),
            Tree::Listed { .. } if self.is_file(path) || self.is_folder(path) => Ok(()),
            _ if self.container().is_some() => {
                Err(error!(Code::NO_SUCH_PATH, "the pack has no such file"))
            }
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
            container: self.container().cloned(),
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
                match Tree::of_files(url.as_ref()) {
                    Err(error) if error.code() == Code::UNAUTHORIZED => Ok(Vec::new()),
                    tree => tree?.entries(folder),
                }
            }
            _ => Ok(self.entries(folder).unwrap_or_default()),
        }
    }
}
