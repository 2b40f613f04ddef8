//! The files that a command reads, and so must not write.

use std::path::{Path, PathBuf};

use aggrow::Catalog;
use same_file::Handle;

use crate::failure::Failure;

pub struct Sources<'a> {
    pub catalog: &'a Catalog,
    /// As they were given, with `-` for standard input.
    pub inputs: &'a [PathBuf],
    pub pipelines: &'a [PathBuf],
}

impl<'a> Sources<'a> {
    /// For a command that takes no pipeline.
    pub fn new(catalog: &'a Catalog, inputs: &'a [PathBuf]) -> Sources<'a> {
        Sources {
            catalog,
            inputs,
            pipelines: &[],
        }
    }

    /// Fails if the target is one of them, by whatever name or link.
    pub fn protect(&self, target: &Path) -> Result<(), Failure> {
        let is_among = |files: &[PathBuf]| files.iter().any(|file| is_same_file(file, target));
        let role = if is_among(self.pipelines) {
            "the pipeline's own file"
        } else if self.catalog.is_input(target) || is_among(self.inputs) {
            "an input"
        } else {
            return Ok(());
        };
        Err(Failure::Usage(format!(
            "{target:?} is {role}, and will not be overwritten"
        )))
    }
}

/// Only regular files are compared, since opening a pipe would wait for its other end.
pub fn is_same_file(source: &Path, target: &Path) -> bool {
    let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok())?;
    let source = if source == Path::new("-") {
        Handle::stdin().ok()
    } else {
        open(source)
    };
    source.is_some() && source == open(target)
}
