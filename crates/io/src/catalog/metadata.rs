//! What mongodump notes about a collection: its name, its options and its indexes.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Arena, Code, Constant, Result, text};

use super::file_name::FileName;
use crate::input::Input;
use crate::input::file::io_error;
use crate::s3;

/// The names that `NAME.metadata.json` may have.
const SUFFIXES: [&str; 3] = [".metadata.json", ".metadata.json.gz", ".metadata.json.zst"];

#[derive(Clone, Debug)]
pub enum Metadata {
    File(Input),
    /// That which may lie beside this file of documents.
    Beside(PathBuf),
    Known(Constant),
}

impl Metadata {
    pub fn read(&self) -> Result<Option<Constant>> {
        match self {
            Metadata::File(input) => parse(input).map(Some),
            Metadata::Beside(file) => beside(file)?.as_ref().map(parse).transpose(),
            Metadata::Known(metadata) => Ok(Some(metadata.clone())),
        }
    }

    pub fn collection_name(&self) -> Result<Option<String>> {
        let name =
            |metadata: Constant| Some(metadata.get().get("collectionName").as_str()?.to_owned());
        Ok(self.read()?.and_then(name))
    }
}

fn parse(input: &Input) -> Result<Constant> {
    let mut text = String::new();
    input
        .open(&Arc::default())
        .and_then(|opened| opened.into_stream().read_to_string(&mut text))
        .map_err(|cause| io_error(&cause))
        .and_then(|_| text::parse(&text, &Arena::new()).map(Constant::new))
        .map_err(|error| error.within(input.name()))
}

/// Where the metadata of a file of documents may be.
pub fn paths_beside(file: &Path) -> [PathBuf; 3] {
    let stem = FileName::of(file).stem;
    SUFFIXES.map(|suffix| file.with_file_name(format!("{stem}{suffix}")))
}

fn beside(file: &Path) -> Result<Option<Input>> {
    let mut found = paths_beside(file).into_iter().map(existing);
    found.find_map(Result::transpose).transpose()
}

/// Whether the root of a dump has the writes that came while it was made.
pub fn has_oplog(root: &Path) -> bool {
    ["oplog.bson", "oplog.bson.gz"].iter().any(|name| {
        let oplog = existing(root.join(name));
        matches!(oplog, Ok(Some(input)) if input.len() > 0)
    })
}

/// The root of the dump that the file is a collection of, if that has an oplog.
pub fn dump_with_oplog(file: &Input) -> Option<PathBuf> {
    if file.ending() != "bson" {
        return None;
    }
    let real_path = file.path.canonicalize().unwrap_or(file.path.clone());
    let root = real_path.ancestors().nth(2)?;
    (has_oplog(root) && matches!(beside(&real_path), Ok(Some(_)))).then(|| root.to_owned())
}

/// To keys that may not list its bucket, S3 says that an object is forbidden when it is not there. A key that
/// cannot be used is left for the file of documents to report.
fn existing(path: PathBuf) -> Result<Option<Input>> {
    if !s3::is_url(&path) {
        return Ok(path.is_file().then(|| Input::new(path)));
    }
    match s3::locate(&path).and_then(|(bucket, key)| bucket.stamp(key)) {
        Ok(stamp) => Ok(stamp.map(|stamp| Input {
            stamp: Some(stamp),
            ..Input::new(path)
        })),
        Err(error) if [Code::UNAUTHORIZED, Code::BAD_VALUE].contains(&error.code()) => Ok(None),
        Err(error) => Err(error.within(path.display())),
    }
}
