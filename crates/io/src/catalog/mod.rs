//! Names for collections: the caller's inputs, files given names, and the members of a database.
//!
//! ```text
//! a path -> tree -> listing (what each entry is) -> walk -> file_set (repeats, strays, partitions) -> located -> a source
//!                                                -> members -> database ----------------------------^
//! ```

mod changes;
mod copies;
mod database;
mod destination;
mod file_name;
mod file_set;
mod inner;
mod listing;
mod located;
mod members;
mod metadata;
mod names;
mod partition;
mod repeats;
mod split;
mod strays;
mod tables;
mod tree;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Code, Error, Result, bail, codes, ensure, error, suggestion};
pub use changes::Change;
use database::Database;
pub use database::Listed;
pub use file_name::FileName;
use file_set::FileSet;
pub use listing::holds_documents;
pub use located::Located;
use located::Origin;
pub use metadata::Metadata;
use names::is_file_of;
pub use names::{collection_stem, fit_for_path};
pub use partition::Partition;
pub use split::{Split, survey_together};
use tree::Tree;

use crate::input::Input;
use crate::{Cache, Provided, ReadOptions, Reading, live, s3, workbook};

codes! { NAMESPACE_NOT_FOUND = 26, INVALID_OPTIONS = 72 }

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    inputs: FileSet,
    named: BTreeMap<String, FileSet>,
    database: Option<Database>,
    /// The same with all its databases, once one has been chosen.
    whole: Option<Arc<Database>>,
    /// Other databases that a script has changed.
    pub changed_databases: BTreeMap<String, Catalog>,
    /// Whether the database was among the inputs, as it is when a shell has expanded `dump/*`.
    is_dump_input: bool,
    /// By name; without one, the collection that a pipeline reads by default. They hide files of the same name.
    pub provided: BTreeMap<Option<String>, Provided>,
    /// Which database to read, of a dump that has several.
    pub database_name: Option<String>,
    /// Where `$out` and `$merge` write.
    pub output_folder: Option<PathBuf>,
    pub options: ReadOptions,
    /// These two hold while packs and workbooks are listed.
    pub temp_dir: Option<PathBuf>,
    pub memory_limit: Option<usize>,
    /// For a catalog that outlasts its queries.
    pub cache: Option<Arc<Cache>>,
    /// What a script or a server's clients have made of its collections.
    pub changes: BTreeMap<String, Change>,
    /// Whether a collection that it lacks is empty, as in MongoDB, and never an error.
    pub absent_is_empty: bool,
    /// The database that a script's `$out` or `$merge` stores in.
    target: Option<Box<Catalog>>,
}

impl Catalog {
    pub fn set_options(&mut self, options: ReadOptions) -> Result<()> {
        options.check()?;
        self.options = options;
        Ok(())
    }

    /// Adds a file, a folder, a glob or `-` to the collection that a pipeline reads by default. A dump or a server has
    /// collections of its own, and so becomes the database.
    pub fn add_input(&mut self, path: &Path) -> Result<()> {
        if live::uri(path).is_some() {
            self.set_database(path)?;
            self.is_dump_input = true;
            return Ok(());
        }
        let reading = self.reading();
        let tree = Tree::of(path, &reading)?;
        match Database::of_dump(&tree, path, &reading)? {
            Some(dump) => {
                self.use_database(dump)?;
                self.is_dump_input = true;
                Ok(())
            }
            None => self.inputs.add(tree, path, &reading),
        }
    }

    /// Of a server, it is the collection of that name.
    pub fn add_collection(&mut self, name: &str, path: &Path) -> Result<()> {
        if let Some(uri) = live::uri(path) {
            return self.add_live_collection(name, uri);
        }
        let reading = self.reading();
        let tree = Tree::of(path, &reading)?;
        self.refuse_mixture(name, self.provided.contains_key(&Some(name.to_owned())))?;
        let files = self.named.entry(name.to_owned()).or_default();
        let added = files.add(tree, path, &reading);
        if files.is_empty() {
            self.named.remove(name);
        }
        added
    }

    fn add_live_collection(&mut self, name: &str, uri: &str) -> Result<()> {
        let mut server = Catalog::default();
        server.set_database(uri.as_ref())?;
        let located = server.seen_from(Some(name))?.named(name)?;
        let Some((_, provided)) = located.provided else {
            return Err(located.absence.expect("it is there, or absent"));
        };
        let earlier = self.provided.insert(Some(name.to_owned()), provided);
        self.refuse_mixture(name, earlier.is_some() || self.named.contains_key(name))
    }

    fn refuse_mixture(&self, name: &str, has_other_source: bool) -> Result<()> {
        let is_live = matches!(
            self.provided.get(&Some(name.to_owned())),
            Some(Provided::Live(_))
        );
        ensure!(
            !(is_live && has_other_source),
            INVALID_OPTIONS,
            "the collection {name:?} is on a server, and can have no second source; use $unionWith"
        );
        Ok(())
    }

    pub fn set_database(&mut self, path: &Path) -> Result<()> {
        let reading = self.reading();
        self.use_database(match live::uri(path) {
            Some(uri) => Database::of_server(uri, self.database_name.as_deref())?,
            None => Database::open(&Tree::of(path, &reading)?, path, &reading)?,
        })
    }

    /// How files are opened while they are listed.
    fn reading(&self) -> Arc<Reading> {
        let reading = Reading::new(self.options.clone());
        if let Some(folder) = &self.temp_dir {
            reading.set_temp_dir(folder);
        }
        if let Some(bytes) = self.memory_limit {
            reading.set_memory_limit(bytes);
        }
        Arc::new(reading)
    }

    fn use_database(&mut self, database: Database) -> Result<()> {
        ensure!(
            self.database.is_none(),
            INVALID_OPTIONS,
            "a pipeline reads one dump or server; add others with --collection"
        );
        self.database = Some(database);
        Ok(())
    }

    /// Whether a pipeline could read that file.
    pub fn is_input(&self, path: &Path) -> bool {
        let given = self.named.values().chain([&self.inputs]);
        let documents = given
            .flat_map(FileSet::files)
            .map(|input| &*input.stored().path);
        let metadata = documents.clone().flat_map(metadata::paths_beside);
        let members = self.database.iter().flat_map(Database::files);
        let mut files = documents.chain(members).map(Path::to_owned).chain(metadata);
        if s3::is_url(path) {
            return files.any(|input| input == path);
        }
        path.is_file()
            && files.any(|input| {
                input.is_file() && same_file::is_same_file(&input, path).unwrap_or(false)
            })
    }

    /// The catalog as a pipeline on that collection sees it: with one database.
    pub fn seen_from(&self, start: Option<&str>) -> Result<Catalog> {
        let mut catalog = self.clone();
        if let Some(database) = &mut catalog.database {
            catalog
                .whole
                .get_or_insert_with(|| Arc::new(database.clone()));
            database.choose(self.database_name.as_deref(), start)?;
        }
        Ok(catalog)
    }

    /// A collection of any database of the dump.
    pub fn in_database(&self, database: &str, collection: &str) -> Result<Located> {
        if let Some(changed) = self.changed_databases.get(database) {
            return changed.named(collection);
        }
        if self
            .database
            .as_ref()
            .is_some_and(|own| own.has_name(database))
        {
            return self.named(collection);
        }
        let Some(whole) = self
            .whole
            .as_deref()
            .filter(|whole| whole.names().contains(database))
        else {
            let names = Vec::from_iter(self.whole.iter().flat_map(|whole| whole.names()));
            let absence = error!(
                NAMESPACE_NOT_FOUND,
                "there is no database {database:?}, only [{}]",
                names.join(", ")
            );
            return Ok(Located::absent(absence));
        };
        let mut other = whole.clone();
        other.keep(|name| name == database);
        let catalog = Catalog {
            database: Some(other),
            ..self.emptied()
        };
        catalog.named(collection)
    }

    /// The collection that a pipeline starts from. The inputs stand for any name that was not given a file of its own,
    /// so that a call pasted from mongosh runs on whatever file is at hand.
    pub fn start(&self, name: Option<&str>) -> Result<Located> {
        let is_given = |name: &str| {
            self.named.contains_key(name)
                || self.provided.contains_key(&Some(name.to_owned()))
                || self.changes.contains_key(name)
        };
        match (name, &self.database) {
            (Some(name), _) if is_given(name) => self.named(name),
            _ if let Some(provided) = self.provided.get(&None) => {
                Ok(Located::provided("the input".into(), provided))
            }
            (Some(name), Some(database))
                if self.is_dump_input && self.has_inputs() && self.has_member(name) =>
            {
                bail!(
                    Code::INVALID_NAMESPACE,
                    "{name:?} could be the collection of {}, or the other inputs; give the first with --db to read the \
                 others, or those with --collection for $unionWith",
                    database.path().display()
                )
            }
            _ if self.has_inputs() => {
                let located = self.locate(&self.inputs, name)?;
                if let Some(name) = name {
                    refuse_other_collections(&located.inputs, name)?;
                }
                Ok(located)
            }
            (Some(name), _) => self.named(name),
            (None, Some(database)) => match &database.collections()[..] {
                [only] => self.named(only),
                names => bail!(
                    Code::INVALID_NAMESPACE,
                    "choose a collection with --from: there are [{}]",
                    names.join(", ")
                ),
            },
            (None, None) => {
                let example = "name an input file, or a collection, as in db.NAME.aggregate([...])";
                bail!(
                    Code::INVALID_NAMESPACE,
                    "the pipeline has nothing to read: {example}"
                )
            }
        }
    }

    pub fn has_inputs(&self) -> bool {
        let belong_to_dump = self.is_dump_input && self.inputs.has_only_notes();
        !self.inputs.is_empty() && !belong_to_dump
    }

    /// A collection by its name: one that was added, an only input with that stem, or one of the database.
    pub fn named(&self, name: &str) -> Result<Located> {
        match self.find(name)? {
            Some(located) => Ok(located),
            None if self.absent_is_empty => Ok(Located::default()),
            None if self.database.is_some() => Ok(Located::absent(self.lacks(name))),
            None => Err(self.lacks(name)),
        }
    }

    fn find_unchanged(&self, name: &str) -> Result<Option<Located>> {
        if let Some(provided) = self.provided.get(&Some(name.to_owned())) {
            let name = format!("the collection {name:?}");
            return Ok(Some(Located::provided(name, provided)));
        }
        if let Some(files) = self.named.get(name) {
            return self.locate(files, Some(name)).map(Some);
        }
        if self.is_only_input(name) {
            return self.locate(&self.inputs, Some(name)).map(Some);
        }
        let Some(database) = &self.database else {
            return Ok(None);
        };
        let mut found = database.locate(name)?;
        if let Some(located) = found.as_mut().filter(|_| database.has_oplog()) {
            located.origin = Origin::DumpWithOplog(database.path().to_owned());
        }
        Ok(found)
    }

    /// Whether there is one input, whose stem, metadata or sheet has that name.
    fn is_only_input(&self, name: &str) -> bool {
        let mut files = self.inputs.files();
        let (Some(only), None) = (files.next(), files.next()) else {
            return false;
        };
        let file_name = FileName::of(&only.path);
        let noted = || Metadata::Beside(Box::new(only.clone())).collection_name();
        let sheets = || workbook::sheet_names(only, &self.reading()).unwrap_or_default();
        is_file_of(&only.path, name)
            || (file_name.stem.contains("%24")
                && noted().is_ok_and(|own| own.as_deref() == Some(name)))
            || (file_name.is_workbook() && sheets().iter().any(|sheet| sheet == name))
    }

    /// Those files as the collection of that name, which an archive among them needs to know.
    fn locate(&self, files: &FileSet, name: Option<&str>) -> Result<Located> {
        let mut inputs = files.inputs()?;
        for input in &mut inputs {
            input.database = self.database_name.clone();
            input.collection = name.map(str::to_owned);
        }
        Ok(Located::files(inputs))
    }

    /// The error for a collection that is not there.
    fn lacks(&self, name: &str) -> Error {
        let known = self.known_names();
        let list = Vec::from_iter(known.iter().copied()).join(", ");
        let hint = suggestion(name, known.iter().copied());
        match &self.database {
            Some(database) => error!(
                NAMESPACE_NOT_FOUND,
                "{} has no collection {name:?}, only [{list}]{hint}",
                database.path().display()
            ),
            None if known.is_empty() => error!(
                NAMESPACE_NOT_FOUND,
                "there is no collection {name:?}; give it with --db or --collection"
            ),
            None => error!(
                NAMESPACE_NOT_FOUND,
                "there is no collection {name:?}, only [{list}]{hint}"
            ),
        }
    }

    fn known_names(&self) -> BTreeSet<&str> {
        let given = self.named.keys().chain(self.provided.keys().flatten());
        let members = self.database.iter().flat_map(Database::collections);
        let changed = self.changes.keys();
        let all = given.chain(changed).map(String::as_str).chain(members);
        all.filter(|name| !matches!(self.changes.get(*name), Some(Change::Dropped)))
            .collect()
    }

    /// Those that were given a name, and those of the database.
    pub fn collection_names(&self) -> Result<Vec<String>> {
        let chosen = self.seen_from(None)?;
        let names = chosen.known_names();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    pub fn listed(&self) -> Vec<Listed> {
        self.database
            .as_ref()
            .map(Database::contents)
            .unwrap_or_default()
    }

    /// The names in [`Catalog::listed`], which asks each file for its size.
    pub fn member_names(&self) -> BTreeSet<String> {
        let names = self.database.iter().flat_map(Database::listed_names);
        names.map(str::to_owned).collect()
    }

    pub fn keep_databases(&mut self, is_kept: impl Fn(&str) -> bool) {
        if let Some(database) = &mut self.database {
            database.keep(&is_kept);
        }
    }

    /// Lets a pipeline read only those of the database's files that [`Catalog::listed`] has.
    pub fn keep_listed(&mut self) {
        self.database.iter_mut().for_each(Database::keep_listed);
    }
}

/// Whether a path is no folder, and yet may have several collections: that of a server, a pack or a workbook.
pub fn holds_collections(path: &Path) -> bool {
    let name = FileName::of(path);
    live::uri(path).is_some() || name.is_workbook() || (name.is_pack && !name.has_data_ending())
}

/// `db.a.aggregate(...)` on `dump/shop/*.bson` may mean one of the files, or all.
fn refuse_other_collections(inputs: &[Input], name: &str) -> Result<()> {
    let is_own = |input: &&Input| is_file_of(&input.path, name);
    let is_dumped = |input: &&Input| {
        let metadata = Metadata::Beside(Box::new((*input).clone()));
        input.ending() == "bson" && matches!(metadata.read(), Ok(Some(_)))
    };
    let mut others = inputs.iter().filter(|input| !is_own(input));
    if let Some(own) = inputs.iter().find(is_own)
        && let Some(other) = others.find(is_dumped)
    {
        bail!(
            Code::INVALID_NAMESPACE,
            "{} is the collection {name:?} of a dump, and {} is another; give their folder to read one, \
             or name none to read all",
            own.name(),
            other.name()
        );
    }
    Ok(())
}
