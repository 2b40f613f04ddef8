//! Names for collections: the caller's inputs, files given names, and the members of a database.

mod database;
mod names;
mod split;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_column::Source;
use aggrow_value::{Code, Constant, Result, bail, codes, ensure};
pub use database::Listed;
use database::{Database, Metadata};
pub use names::partition_field;
use names::{collection_name, described_collection, escape, expand};
pub use split::Split;
use tree::Tree;

use crate::files::Files;
use crate::input::Input;
use crate::{Provided, ReadOptions, Reading, s3};

codes! { INVALID_OPTIONS = 72 }

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    inputs: Vec<Input>,
    named: BTreeMap<String, Vec<Input>>,
    database: Option<Database>,
    /// By name; without one, the collection that a pipeline reads by default. They hide files of the same name.
    pub provided: BTreeMap<Option<String>, Provided>,
    /// Which database to read, of a dump that has several.
    pub database_name: Option<String>,
    /// Where `$out` and `$merge` write.
    pub output_folder: Option<PathBuf>,
    pub options: ReadOptions,
}

impl Catalog {
    /// Adds a file, a folder, a glob or `-` to the collection that a pipeline reads by default. A dump has collections
    /// of its own, and so becomes the database.
    pub fn add_input(&mut self, path: &Path) -> Result<()> {
        let tree = Tree::of(path)?;
        match Database::of_dump(&tree, path)? {
            Some(dump) => self.use_database(dump),
            None => expand(&tree, path).map(|inputs| self.inputs.extend(inputs)),
        }
    }

    pub fn add_collection(&mut self, name: &str, path: &Path) -> Result<()> {
        let asking = |input| Input {
            namespace: (None, Some(name.to_owned())),
            ..input
        };
        let inputs = expand(&Tree::of(path)?, path)?;
        self.named
            .entry(name.to_owned())
            .or_default()
            .extend(inputs.into_iter().map(asking));
        Ok(())
    }

    pub fn set_database(&mut self, path: &Path) -> Result<()> {
        self.use_database(Database::open(&Tree::of(path)?, path)?)
    }

    fn use_database(&mut self, database: Database) -> Result<()> {
        ensure!(
            self.database.is_none(),
            INVALID_OPTIONS,
            "a pipeline reads one dump; add others with --collection"
        );
        self.database = Some(database);
        Ok(())
    }

    /// Whether a pipeline could read that file.
    pub fn is_input(&self, path: &Path) -> bool {
        let given = self
            .named
            .values()
            .flatten()
            .chain(&self.inputs)
            .map(|input| &*input.path);
        let mut files = given.chain(self.database.iter().flat_map(Database::files));
        if s3::is_url(path) {
            return files.any(|input| input == path);
        }
        path.is_file()
            && files.any(|input| {
                input.is_file() && same_file::is_same_file(input, path).unwrap_or(false)
            })
    }

    /// The catalog as a pipeline on that collection sees it: with one database.
    pub fn seen_from(&self, start: Option<&str>) -> Result<Catalog> {
        let mut catalog = self.clone();
        catalog.database.as_mut().map_or(Ok(()), |database| {
            database.choose(self.database_name.as_deref(), start)
        })?;
        let inputs = catalog
            .inputs
            .iter_mut()
            .map(|input| (input.namespace.1 = start.map(str::to_owned), input).1);
        inputs
            .chain(catalog.named.values_mut().flatten())
            .for_each(|input| input.namespace.0 = self.database_name.clone());
        Ok(catalog)
    }

    /// The collection that a pipeline starts from. The inputs stand for any name that was not given a file of its own,
    /// so that a call pasted from mongosh runs on whatever file is at hand.
    pub fn start(&self, name: Option<&str>) -> Result<Located> {
        let is_given = |name: &str| {
            self.named.contains_key(name) || self.provided.contains_key(&Some(name.to_owned()))
        };
        match (
            name,
            self.database.as_ref().map(Database::collections).as_deref(),
        ) {
            (Some(name), _) if is_given(name) => self.named(name),
            _ if let Some(provided) = self.provided.get(&None) => {
                Ok(Located::provided("the input".into(), provided))
            }
            (Some(name), _) if self.inputs.is_empty() => self.named(name),
            _ if !self.inputs.is_empty() => Ok(Located::new(self.inputs.clone())),
            (_, Some([only])) => self.named(only),
            (_, Some(names)) => {
                bail!(
                    Code::INVALID_NAMESPACE,
                    "choose a collection with --from: there are [{}]",
                    names.join(", ")
                )
            }
            (_, None) => {
                let example = "name an input file, or a collection, as in db.NAME.aggregate([...])";
                bail!(
                    Code::INVALID_NAMESPACE,
                    "the pipeline has nothing to read: {example}"
                )
            }
        }
    }

    /// A collection by its name: one that was added, an only input with that stem, or one of the database.
    pub fn named(&self, name: &str) -> Result<Located> {
        match (self.named.get(name), &self.inputs[..], &self.database) {
            _ if let Some(provided) = self.provided.get(&Some(name.to_owned())) => Ok(
                Located::provided(format!("the collection {name:?}"), provided),
            ),
            (Some(inputs), ..) => Ok(Located::new(inputs.clone())),
            (_, [only], _) if collection_name(&only.path).as_deref() == Some(name) => {
                Ok(Located::new(self.inputs.clone()))
            }
            (.., Some(database)) => database.locate(name),
            _ => bail!(
                Code::INVALID_NAMESPACE,
                "there is no collection {name:?}; give it with --db or --collection"
            ),
        }
    }

    /// Those that were given a name, and those of the database.
    pub fn collection_names(&self) -> Result<Vec<String>> {
        let chosen = self.seen_from(None)?;
        let given = self
            .named
            .keys()
            .chain(self.provided.keys().flatten())
            .map(String::as_str);
        let names: BTreeSet<&str> = given
            .chain(chosen.database.iter().flat_map(Database::collections))
            .collect();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    pub fn listed(&self) -> Vec<Listed> {
        self.database
            .as_ref()
            .map(Database::contents)
            .unwrap_or_default()
    }

    pub fn keep_databases(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.database
            .iter_mut()
            .for_each(|database| database.keep(&is_kept));
    }

    /// The file that `$out` or `$merge` writes.
    pub fn output_file(&self, database: Option<&str>, collection: &str) -> Result<PathBuf> {
        let Some(folder) = &self.output_folder else {
            bail!(
                INVALID_OPTIONS,
                "$out and $merge write a file, and need its folder as --out-dir"
            );
        };
        let folder = database.map_or(folder.clone(), |name| folder.join(escape(name)));
        let path = folder.join(escape(collection) + ".bson");
        ensure!(
            !self.is_input(&path),
            INVALID_OPTIONS,
            "{} is an input, and will not be overwritten",
            path.display()
        );
        Ok(path)
    }

    /// What `$merge` finds in its collection: the file that it wrote before, or else the collection of that name.
    pub fn stored(&self, database: Option<&str>, collection: &str) -> Result<Located> {
        let path = self.output_file(database, collection)?;
        let is_own = database
            .is_none_or(|name| self.database.as_ref().is_some_and(|own| own.has_name(name)));
        let is_known = is_own && (self.database.is_some() || self.named(collection).is_ok());
        let original = if is_known {
            self.named(collection)?
        } else {
            Located::new(Vec::new())
        };
        let original = Located {
            warning: None,
            ..original
        };
        let tree = Tree::of(&path)?;
        Ok(if tree.find(&path).is_ok() {
            Located {
                inputs: vec![tree.input(path)],
                provided: None,
                ..original
            }
        } else {
            original
        })
    }
}

/// A collection's files, or else what the caller provided, with its name in messages.
pub struct Located {
    provided: Option<(String, Provided)>,
    inputs: Vec<Input>,
    metadata: Option<Metadata>,
    pub warning: Option<String>,
}

impl Located {
    /// One file has the metadata that lies beside it.
    fn new(inputs: Vec<Input>) -> Located {
        let beside = |file: &Path| {
            if s3::is_url(file) {
                return Some(Metadata::Guessed(names::metadata_beside(file)?));
            }
            let (name, folder) = (
                collection_name(file)?,
                file.parent().filter(|folder| folder.is_dir()),
            );
            let mut files = Tree::Local
                .entries(folder.unwrap_or(Path::new(".")))
                .ok()?
                .into_iter();
            files
                .find(|path| described_collection(path).as_ref() == Some(&name))
                .map(Input::new)
                .map(Metadata::File)
        };
        let metadata = if let [only] = &inputs[..] {
            beside(&only.path)
        } else {
            None
        };
        Located {
            provided: None,
            metadata,
            inputs,
            warning: None,
        }
    }

    fn provided(name: String, provided: &Provided) -> Located {
        Located {
            provided: Some((name, provided.clone())),
            ..Located::new(Vec::new())
        }
    }

    /// The `options` and `indexes` that mongodump noted.
    pub fn metadata(&self) -> Result<Option<Constant>> {
        self.metadata.as_ref().map_or(Ok(None), Metadata::read)
    }

    pub fn names(&self) -> Vec<String> {
        self.inputs.iter().map(Input::name).collect()
    }

    /// Those that can be read only once.
    pub fn pipes(&self) -> impl Iterator<Item = String> {
        self.inputs
            .iter()
            .filter(|input| input.is_pipe())
            .map(Input::name)
    }

    pub fn source(self, reading: &Arc<Reading>) -> Result<Arc<dyn Source>> {
        if let Some((name, provided)) = self.provided {
            return provided.source(name, reading);
        }
        reading
            .total_bytes
            .fetch_add(self.inputs.iter().map(Input::len).sum(), Relaxed);
        Ok(Arc::new(Files::new(self.inputs, reading.clone())))
    }
}
