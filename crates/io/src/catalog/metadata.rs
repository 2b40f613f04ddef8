//! What mongodump notes about a collection: its name, its options and its indexes.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Arena, Constant, Result, text};

use super::file_name::FileName;
use crate::input::Input;
use crate::input::file::io_error;
use crate::live::LiveCollection;
use crate::series::BUCKETS_PREFIX;

/// The names that `NAME.metadata.json` may have.
const SUFFIXES: [&str; 3] = [".metadata.json", ".metadata.json.gz", ".metadata.json.zst"];

#[derive(Clone, Debug)]
pub enum Metadata {
    File(Box<Input>),
    /// That which may lie beside this file of documents.
    Beside(Box<Input>),
    Known(Constant),
    Live(Arc<dyn LiveCollection>),
}

impl Metadata {
    pub fn read(&self) -> Result<Option<Constant>> {
        match self {
            Metadata::File(input) => parse(input).map(Some),
            Metadata::Beside(file) => beside(file)?.as_ref().map(parse).transpose(),
            Metadata::Known(metadata) => Ok(Some(metadata.clone())),
            Metadata::Live(collection) => collection.metadata().map(Some),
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

/// Where the metadata of a file of documents may be. Buckets have that of their time series.
pub fn paths_beside(file: &Path) -> [PathBuf; 3] {
    let stem = FileName::of(file).stem;
    let stem = stem.strip_prefix(BUCKETS_PREFIX).unwrap_or(&stem);
    SUFFIXES.map(|suffix| file.with_file_name(format!("{stem}{suffix}")))
}

fn beside(file: &Input) -> Result<Option<Input>> {
    let paths = paths_beside(&file.path).into_iter();
    let mut found = paths.map(|path| file.neighbour(path));
    found.find_map(Result::transpose).transpose()
}

/// Whether the root of a dump has the writes that came while it was made. `member` is any path in that dump.
pub fn has_oplog(root: &Path, member: &Input) -> bool {
    ["oplog.bson", "oplog.bson.gz"].iter().any(|name| {
        let oplog = member.neighbour(root.join(name));
        matches!(oplog, Ok(Some(input)) if input.len() > 0)
    })
}

/// The root of the dump that the file is a collection of, if that has an oplog.
pub fn dump_with_oplog(file: &Input) -> Option<PathBuf> {
    if file.ending() != "bson" {
        return None;
    }
    let real = Input {
        path: file.path.canonicalize().unwrap_or(file.path.clone()),
        ..file.clone()
    };
    let root = real.path.ancestors().nth(2)?;
    (has_oplog(root, &real) && matches!(beside(&real), Ok(Some(_)))).then(|| root.to_owned())
}
