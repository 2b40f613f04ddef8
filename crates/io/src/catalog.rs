//! Names for collections: the caller's inputs, files given names, and the files of a folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_column::Source;
use aggrow_value::{Arena, Code, Constant, Error, Result, bail, codes, ensure, error, text};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::detect::{self, ENDINGS};
use crate::file::io_error;
use crate::files::Files;

codes! { NO_OUTPUT_FOLDER = 72 }

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    inputs: Vec<PathBuf>,
    named: BTreeMap<String, Vec<PathBuf>>,
    database: Option<Database>,
    output_folder: Option<PathBuf>,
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

    /// Whether a pipeline could read that file.
    pub fn is_input(&self, path: &Path) -> bool {
        let Ok(path) = std::fs::canonicalize(path) else { return false };
        self.files().any(|input| std::fs::canonicalize(input).is_ok_and(|input| input == path))
    }

    /// The collection that a pipeline starts from. The inputs stand for any name that was not given a file of its own,
    /// so that a call pasted from mongosh runs on whatever file is at hand.
    pub fn start(&self, name: Option<&str>) -> Result<Located> {
        match name {
            Some(name) if self.inputs.is_empty() || self.named.contains_key(name) => self.named(name),
            _ if !self.inputs.is_empty() => Ok(Located::new(self.inputs.clone())),
            _ => {
                let example = "name an input file, or a collection, as in db.NAME.aggregate([...])";
                bail!(Code::INVALID_NAMESPACE, "the pipeline has nothing to read: {example}")
            }
        }
    }

    /// A collection by its name: one that was added, an only input with that stem, or one of the database.
    pub fn named(&self, name: &str) -> Result<Located> {
        match (self.named.get(name), &self.inputs[..], &self.database) {
            (Some(files), ..) => Ok(Located::new(files.clone())),
            (_, [only], _) if collection_name(only).as_deref() == Some(name) => Ok(Located::new(self.inputs.clone())),
            (.., Some(database)) => database.locate(name),
            _ => bail!(Code::INVALID_NAMESPACE, "there is no collection {name:?}; give it with --db or --collection"),
        }
    }

    pub fn set_output_folder(&mut self, folder: &Path) {
        self.output_folder = Some(folder.to_owned());
    }

    /// The file that `$out` or `$merge` writes.
    pub fn output_file(&self, database: Option<&str>, collection: &str) -> Result<PathBuf> {
        let Some(folder) = &self.output_folder else {
            bail!(NO_OUTPUT_FOLDER, "$out and $merge write a file, and need its folder as --out-dir");
        };
        let folder = database.map_or(folder.clone(), |name| folder.join(escape(name)));
        let path = folder.join(escape(collection) + ".bson");
        ensure!(!self.is_input(&path), NO_OUTPUT_FOLDER, "{} is an input, and will not be overwritten", path.display());
        Ok(path)
    }

    /// What `$merge` finds in its collection: the file that it wrote before, or else the collection of that name.
    pub fn stored(&self, database: Option<&str>, collection: &str) -> Result<Located> {
        let (path, own) = (self.output_file(database, collection)?, self.database.as_ref().map(|own| &own.folder));
        let is_own = database
            .is_none_or(|name| own.and_then(|own| own.canonicalize().ok()).is_some_and(|own| own.ends_with(name)));
        let is_known = is_own && (own.is_some() || self.named(collection).is_ok());
        let original = if is_known { self.named(collection)? } else { Located::new(Vec::new()) };
        Ok(Located { files: if path.exists() { vec![path] } else { original.files }, warning: None, ..original })
    }
}

/// A collection's files.
pub struct Located {
    files: Vec<PathBuf>,
    metadata: Option<PathBuf>,
    pub warning: Option<String>,
}

impl Located {
    /// One file has the metadata that lies beside it.
    fn new(files: Vec<PathBuf>) -> Located {
        let metadata = if let [only] = &files[..] { collection_name(only).zip(only.parent()) } else { None };
        Located { metadata: metadata.and_then(|(name, folder)| metadata_file(folder, &name)), files, warning: None }
    }

    /// The `options` and `indexes` that mongodump noted.
    pub fn metadata(&self) -> Result<Option<Constant>> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path).map_err(|cause| io_error(&cause))?;
            text::parse(&text, &Arena::new()).map(Constant::new)
        };
        self.metadata.as_ref().map(|path| read(path).map_err(|error| error.within(path.display()))).transpose()
    }

    /// Those that can be read only once.
    pub fn pipes(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|path| detect::is_stdin(path) || !path.is_file())
    }

    pub fn source(&self) -> Arc<dyn Source> {
        Arc::new(Files(self.files.clone()))
    }
}

impl Database {
    fn locate(&self, name: &str) -> Result<Located> {
        let (files, metadata) =
            (self.collections.get(name).cloned().unwrap_or_default(), metadata_file(&self.folder, name));
        if let [first, second, ..] = &files[..] {
            let (first, second) = (first.display(), second.display());
            bail!(
                Code::INVALID_NAMESPACE,
                "the collection {name:?} could be {first} or {second}; give one as the input"
            );
        }
        let warning = (files.is_empty() && metadata.is_none()).then(|| {
            let names = self.collections.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("{} has no collection {name:?}, so it is empty; it has [{names}]", self.folder.display())
        });
        Ok(Located { files, metadata, warning })
    }
}

fn metadata_file(folder: &Path, collection: &str) -> Option<PathBuf> {
    let describes = |path: &PathBuf| {
        let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".metadata.json"));
        stem.is_some_and(|stem| unescape(stem) == collection)
    };
    entries(if folder.as_os_str().is_empty() { Path::new(".") } else { folder }).ok()?.into_iter().find(describes)
}

/// A name as the stem of a file. Like mongodump, it writes what a path could not hold as `%` and two digits.
fn escape(name: &str) -> String {
    const RESERVED: &AsciiSet =
        &CONTROLS.add(b'%').add(b'/').add(b'\\').add(b':').add(b'*').add(b'?').add(b'"').add(b'<').add(b'>').add(b'|');
    let escaped = |character: char| match character.is_ascii() {
        true => utf8_percent_encode(&character.to_string(), RESERVED).to_string(),
        false => character.to_string(),
    };
    name.chars().map(escaped).collect()
}

fn unescape(stem: &str) -> String {
    percent_decode_str(stem).decode_utf8().map_or_else(|_| stem.to_owned(), Into::into)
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
    (!is_about_dump).then(|| unescape(stem))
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
