//! Names for collections: the caller's inputs, files given names, and the files of a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_column::Source;
use aggrow_value::{Code, Error, Result, bail, ensure, error};

use crate::detect::{self, ENDINGS};
use crate::file::io_error;
use crate::files::Files;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    inputs: Vec<PathBuf>,
    named: BTreeMap<String, Vec<PathBuf>>,
    database: Option<Database>,
}

#[derive(Clone, Debug)]
struct Database {
    folder: PathBuf,
    collections: BTreeMap<String, Vec<PathBuf>>,
}

impl Catalog {
    /// Adds a file, a folder, a glob or `-` to the collection that a pipeline reads by default.
    pub fn add_input(&mut self, path: &Path) -> Result<()> {
        self.inputs.extend(expand(path)?);
        Ok(())
    }

    pub fn add_collection(&mut self, name: &str, path: &Path) -> Result<()> {
        self.named.entry(name.to_owned()).or_default().extend(expand(path)?);
        Ok(())
    }

    /// Makes each file in a folder a collection, named by its stem.
    pub fn set_database(&mut self, folder: &Path) -> Result<()> {
        if folder.is_file() {
            return Err(Error::unsupported("a database that is one file; give its folder").within(folder.display()));
        }
        let mut collections: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
        for path in entries(folder)?.into_iter().filter(|path| path.is_file()) {
            if let Some(name) = collection_name(&path) {
                collections.entry(name).or_default().push(path);
            }
        }
        self.database = Some(Database { folder: folder.to_owned(), collections });
        Ok(())
    }

    /// Every file that a pipeline could read.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let in_database = self.database.iter().flat_map(|database| database.collections.values());
        self.named.values().chain(in_database).flatten().chain(&self.inputs)
    }

    /// The collection that a pipeline starts from. The inputs stand for any name that was not given a file of its own,
    /// so that a call pasted from mongosh runs on whatever file is at hand.
    pub fn source(&self, name: Option<&str>, warnings: &mut Vec<String>) -> Result<Arc<dyn Source>> {
        let files = match (name, &self.database) {
            (Some(name), _) if let Some(files) = self.named.get(name) => files.clone(),
            _ if !self.inputs.is_empty() => self.inputs.clone(),
            (Some(name), Some(database)) => database.files(name, warnings)?,
            (Some(name), None) => bail!(Code::INVALID_NAMESPACE, "there is no input for the collection {name:?}"),
            (None, _) => {
                let example = "name an input file, or a collection, as in db.NAME.aggregate([...])";
                bail!(Code::INVALID_NAMESPACE, "the pipeline has nothing to read: {example}")
            }
        };
        Ok(Arc::new(Files(files)))
    }
}

impl Database {
    fn files(&self, name: &str, warnings: &mut Vec<String>) -> Result<Vec<PathBuf>> {
        let has_metadata = self.check_metadata(name)?;
        let files = self.collections.get(name).cloned().unwrap_or_default();
        if let [first, second, ..] = &files[..] {
            let (first, second) = (first.display(), second.display());
            bail!(
                Code::INVALID_NAMESPACE,
                "the collection {name:?} could be {first} or {second}; give one as the input"
            );
        }
        if files.is_empty() && !has_metadata {
            let names = self.collections.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            warnings.push(format!(
                "{} has no collection {name:?}, so it is empty; it has [{names}]",
                self.folder.display()
            ));
        }
        Ok(files)
    }

    /// Whether the collection has metadata. What would change its answers is refused.
    fn check_metadata(&self, name: &str) -> Result<bool> {
        let wanted = format!("{name}.metadata.json");
        let Some(path) =
            entries(&self.folder)?.into_iter().find(|path| path.file_name().is_some_and(|file| *file == *wanted))
        else {
            return Ok(false);
        };
        let read = || {
            let text = std::fs::read(&path).map_err(|cause| io_error(&cause))?;
            let metadata: serde_json::Value =
                serde_json::from_slice(&text).map_err(|cause| error!(Code::FAILED_TO_PARSE, "{cause}"))?;
            let unsupported =
                [("viewOn", "views"), ("collation", "a default collation"), ("timeseries", "time series")];
            match unsupported.into_iter().find(|(option, _)| !metadata["options"][option].is_null()) {
                Some((_, what)) => Err(Error::unsupported(what)),
                None => Ok(true),
            }
        };
        read().map_err(|error| error.within(path.display()))
    }
}

/// The collection that a file in a folder holds, if it holds one.
fn collection_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?;
    let (mut stem, ending) =
        name.rsplit_once('.').filter(|(_, ending)| ENDINGS.contains(&&*ending.to_ascii_lowercase()))?;
    if matches!(ending, "gz" | "zst") {
        stem = stem.rsplit_once('.')?.0;
    }
    let is_about_dump = stem.ends_with(".metadata") || (stem == "prelude" && name.starts_with("prelude.json"));
    (!is_about_dump).then(|| stem.to_owned())
}

/// What a folder holds, in the order of the names.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(|cause| io_error(&cause).within(folder.display()))?;
    paths.sort();
    Ok(paths)
}

/// The files that a path stands for. A path that exists is never taken as a glob.
fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    match (std::fs::metadata(path), path.to_str().filter(|text| text.contains(['*', '?', '[']))) {
        _ if detect::is_stdin(path) => files.push(path.to_owned()),
        (Ok(metadata), _) if metadata.is_dir() => collect_folder(path, &mut files)?,
        (Ok(_), _) => files.push(path.to_owned()),
        (Err(_), Some(pattern)) => {
            for found in glob::glob(pattern).map_err(|cause| error!(Code::BAD_VALUE, "{pattern}: {cause}"))? {
                files.extend(expand(&found.map_err(|cause| io_error(cause.error()).within(cause.path().display()))?)?);
            }
        }
        (Err(cause), None) => return Err(io_error(&cause).within(path.display())),
    }
    ensure!(!files.is_empty(), Code::NO_SUCH_PATH, "{}: there is no BSON, JSON or Parquet file here", path.display());
    Ok(files)
}

fn collect_folder(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for path in entries(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_dir() && name.contains('=') {
            return Err(Error::unsupported("folders partitioned by key=value").within(path.display()));
        } else if path.is_dir() && !name.starts_with(['.', '_']) {
            collect_folder(&path, files)?;
        } else if path.is_file() && collection_name(&path).is_some() {
            files.push(path);
        }
    }
    Ok(())
}
