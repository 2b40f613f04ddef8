//! Anything whose members are collections. A whole dump or a server may hold several databases.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Code, Constant, Error, Result, bail, ensure, error};

use super::file_name::FileName;
use super::inner::{data_files, described_folder, lone_entry};
use super::located::Located;
use super::members::{Member, Members, Part, has_metadata};
use super::metadata::Metadata;
use super::names::is_file_of;
use super::tables::TableGuard;
use super::tree::{Identity, Tree};
use crate::input::file::io_error;
use crate::input::{Input, archive, detect};
use crate::series::{BUCKETS_PREFIX, Series};
use crate::{Provided, Reading, live, workbook};

/// The databases that a server keeps for itself. They count only if they are asked for.
const INTERNAL: [&str; 3] = ["admin", "config", "local"];

#[derive(Clone, Debug)]
pub struct Database {
    path: PathBuf,
    pub is_archive: bool,
    has_oplog: bool,
    members: Vec<Member>,
    /// A file of documents in its pack that is none of its members.
    stray: Option<PathBuf>,
}

/// A collection or a view.
pub struct Listed {
    pub database: String,
    pub collection: String,
    /// The size of its files. The collections of an archive count equal parts of it.
    pub bytes: u64,
    metadata: Option<Metadata>,
}

impl Listed {
    /// The `options` and `indexes` that mongodump noted.
    pub fn metadata(&self) -> Result<Constant> {
        let metadata = self.metadata.as_ref().map_or(Ok(None), Metadata::read)?;
        Ok(metadata.unwrap_or(Constant::MISSING))
    }
}

impl Database {
    pub fn open(tree: &Tree, path: &Path, reading: &Arc<Reading>) -> Result<Database> {
        tree.find(path)?;
        let is_plain_folder = tree.container().is_none() && tree.is_folder(path);
        if !is_plain_folder && let Some(dump) = Database::of_dump(tree, path, reading)? {
            return Ok(dump);
        }
        let inner = lone_entry(tree, path)?;
        let input = tree.input(inner.clone());
        let in_file = |error: Error| error.within(inner.display());
        if tree.is_file(&inner) {
            let opened = input
                .open(reading)
                .map_err(|cause| in_file(io_error(&cause)))?;
            if workbook::is_office_file(&opened.sample, &input.ending()) {
                let members = Members::of_workbook(&input, reading).map_err(in_file)?;
                return Ok(Database::new(path, members, false));
            }
        }
        let mut folders = inner.ancestors().take_while(|own| own.starts_with(path));
        let Some(folder) = folders.find(|own| tree.is_folder(own)) else {
            return Err(in_file(error!(
                Code::BAD_VALUE,
                "a database is a folder, a dump, a workbook or a server; give another file as the input"
            )));
        };
        TableGuard::default().check_folder(tree, folder)?;
        let database = Database::of_folder(tree, path, Members::of_folder(tree, folder)?);
        if let Some(stray) = database
            .stray
            .as_ref()
            .filter(|_| database.listed_names().next().is_none())
        {
            bail!(
                Code::INVALID_NAMESPACE,
                "{} has no collection at its top; give a folder inside it, such as {}",
                path.display(),
                stray.parent().unwrap_or(stray).display()
            );
        }
        Ok(database)
    }

    fn new(path: &Path, members: Members, is_archive: bool) -> Database {
        Database {
            path: path.to_owned(),
            is_archive,
            has_oplog: members.has_oplog,
            members: members.all,
            stray: None,
        }
    }

    fn of_folder(tree: &Tree, path: &Path, members: Members) -> Database {
        let mut database = Database::new(path, members, false);
        let own: HashSet<&Path> = database.inputs().map(|input| &*input.path).collect();
        let stray = data_files(tree, path).find(|file| !own.contains(file));
        database.stray = stray.map(Path::to_owned);
        database
    }

    /// Something in it that may hold documents, and that no collection has.
    pub fn unread_path(&self) -> Option<&Path> {
        let unread = self.members.iter().find_map(|member| match &member.part {
            Part::Unread(input) => Some(&*input.path),
            _ => None,
        });
        self.stray.as_deref().or(unread)
    }

    pub fn of_server(uri: &str, asked: Option<&str>) -> Result<Database> {
        let members = Members::of_server(uri, asked)?;
        Ok(Database::new(live::shown(uri).as_ref(), members, false))
    }

    /// The database, if the path is the work of mongodump, or a pack that holds it.
    pub fn of_dump(tree: &Tree, path: &Path, reading: &Arc<Reading>) -> Result<Option<Database>> {
        let inner = match described_folder(tree, path) {
            Some(folder) => folder,
            None => lone_entry(tree, path)?,
        };
        if tree.is_folder(&inner) {
            let members = Members::of_folder(tree, &inner)?;
            if !has_metadata(&members.all) {
                return Ok(None);
            }
            TableGuard::default().check_folder(tree, &inner)?;
            return Ok(Some(Database::of_folder(tree, path, members)));
        }
        let name = FileName::of(&inner);
        if !tree.is_file(&inner) || (name.has_data_ending() && name.ending != "bson") {
            return Ok(None);
        }
        let input = tree.input(inner);
        let opened = input.open(reading).ok();
        let Some(opened) = opened.filter(|opened| opened.sample.starts_with(archive::MAGIC)) else {
            return Ok(None);
        };
        let members =
            Members::of_archive(opened, &input).map_err(|error| error.within(input.name()))?;
        Ok(Some(Database::new(path, members, true)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has_oplog(&self) -> bool {
        self.has_oplog
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.inputs().map(|input| &*input.stored().path)
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.members.iter().filter_map(|member| match &member.part {
            Part::Documents(input) | Part::OtherFile(input) => Some(input),
            Part::Metadata(Metadata::File(input)) => Some(&**input),
            Part::Metadata(_) | Part::Withheld(_) | Part::Unread(_) => None,
        })
    }

    /// The views, and the collections whose files are named as data, in the order of their names.
    pub fn contents(&self) -> Vec<Listed> {
        let has_documents = |member: &&Member| matches!(member.part, Part::Documents(_));
        let sharers = if self.is_archive {
            self.members.iter().filter(has_documents).count() as u64
        } else {
            1
        };
        let mut all = BTreeMap::new();
        for member in &self.members {
            let (bytes, metadata) = match &member.part {
                Part::Documents(input) => (input.len() / sharers, None),
                Part::Metadata(metadata) => (0, Some(metadata.clone())),
                Part::OtherFile(_) | Part::Withheld(_) | Part::Unread(_) => continue,
            };
            let namespace = (&member.database, &member.collection);
            let listed = all.entry(namespace).or_insert_with(|| Listed {
                database: member.database.clone(),
                collection: member.collection.clone(),
                bytes: 0,
                metadata: None,
            });
            listed.bytes += bytes;
            listed.metadata = listed.metadata.take().or(metadata);
        }
        all.into_values().collect()
    }

    pub fn listed_names(&self) -> impl Iterator<Item = &str> {
        let is_listed =
            |member: &&Member| matches!(member.part, Part::Documents(_) | Part::Metadata(_));
        self.members
            .iter()
            .filter(is_listed)
            .map(|member| &*member.collection)
    }

    /// The names of its collections and views. A file that is not named as data is one if its content is.
    pub fn collections(&self) -> Vec<&str> {
        let is_collection = |member: &&Member| match &member.part {
            Part::Documents(_) | Part::Metadata(_) => true,
            Part::OtherFile(input) => {
                let is_quick = !input.is_pipe() && !FileName::of(&input.path).is_pack;
                is_quick && input.len() > 0 && detect::open(input, &Arc::default()).is_ok()
            }
            Part::Withheld(_) | Part::Unread(_) => false,
        };
        let members = self.members.iter().filter(is_collection);
        let names: BTreeSet<&str> = members.map(|member| &*member.collection).collect();
        names.into_iter().collect()
    }

    /// Leaves unread the files that [`Database::contents`] does not list.
    pub fn keep_listed(&mut self) {
        for member in &mut self.members {
            if let Part::OtherFile(input) = &member.part {
                member.part = Part::Withheld(input.clone());
            }
        }
    }

    pub fn keep(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.members.retain(|member| is_kept(&member.database));
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.members
            .iter()
            .map(|member| &*member.database)
            .collect()
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.members
            .first()
            .is_some_and(|member| member.database == name)
    }

    /// Keeps one database: the one asked for, or the only one, or the only one with that collection.
    pub fn choose(&mut self, asked: Option<&str>, collection: Option<&str>) -> Result<()> {
        let all = self.names();
        let is_public = |name: &&str| !INTERNAL.contains(name);
        let has_collection = |name: &&str| {
            self.members
                .iter()
                .any(|member| member.database == *name && Some(&*member.collection) == collection)
        };
        let mut fitting = all.clone();
        fitting.retain(|name| asked.is_none_or(|asked| asked == *name));
        for is_preferred in [&is_public as &dyn Fn(&&str) -> bool, &has_collection] {
            if fitting.iter().any(is_preferred) {
                fitting.retain(is_preferred);
            }
        }
        ensure!(
            fitting.len() == 1 || all.is_empty(),
            Code::INVALID_NAMESPACE,
            "{} has the databases [{}]; choose one with --database",
            self.path.display(),
            Vec::from_iter(all).join(", ")
        );
        let chosen = fitting.first().map(|name| name.to_string());
        self.keep(|name| Some(name) == chosen.as_deref());
        Ok(())
    }

    /// `None` if nothing here has that name.
    pub fn locate(&self, name: &str) -> Result<Option<Located>> {
        let mut metadata = None;
        let mut documents = Vec::new();
        let mut other_files = Vec::new();
        let mut withheld = None;
        let mut unread = None;
        for member in self.members_of(name) {
            match &member.part {
                Part::Documents(input) => documents.push(input.clone()),
                Part::Metadata(own) => {
                    metadata.get_or_insert(own.clone());
                }
                Part::OtherFile(input) => other_files.push(input.clone()),
                Part::Withheld(input) => withheld = Some(input),
                Part::Unread(input) => unread = Some(input),
            }
        }
        if let Some(Metadata::Live(collection)) = metadata {
            return Ok(Some(Located::provided(
                name.to_owned(),
                &Provided::Live(collection),
            )));
        }
        if let (Some(file), Some(other)) = (documents.first(), unread) {
            return Err(ambiguous(name, file, other));
        }
        if !documents.is_empty() || metadata.is_some() {
            return Ok(Some(Located::new(one_series(name, documents)?, metadata)));
        }
        if let Some(input) = unread.or(withheld) {
            bail!(
                Code::INVALID_NAMESPACE,
                "{0} is not read as a collection of the database; give it with --collection {name}={0}",
                input.name()
            );
        }
        let files = one_series(name, other_files)?;
        if files.is_empty() {
            return self.locate_buckets(name);
        }
        Ok(Some(Located::new(files, None)))
    }

    /// `system.buckets.NAME` is the time series `NAME` as it is stored.
    fn locate_buckets(&self, name: &str) -> Result<Option<Located>> {
        let series = name
            .strip_prefix(BUCKETS_PREFIX)
            .map(|series| self.locate(series));
        let Some(mut series) = series.transpose()?.flatten() else {
            return Ok(None);
        };
        let is_series = |metadata: Constant| Series::of(metadata.get()).is_some();
        if !series.metadata()?.is_some_and(is_series) {
            return Ok(None);
        }
        series
            .inputs
            .retain(|input| self.is_archive || input.ending() == "bson");
        for input in &mut series.inputs {
            input.collection = Some(name.to_owned());
        }
        Ok((!series.inputs.is_empty()).then(|| Located::new(series.inputs, None)))
    }

    /// If no collection has that name, a file such as `c++.bson` that is not from a dump may still spell it.
    fn members_of(&self, name: &str) -> Vec<&Member> {
        let is_named = |member: &&Member| member.collection == name;
        let named: Vec<&Member> = self.members.iter().filter(is_named).collect();
        if !named.is_empty() || has_metadata(&self.members) {
            return named;
        }
        let spells = |member: &&Member| matches!(&member.part, Part::Documents(input) if is_file_of(&input.path, name));
        self.members.iter().filter(spells).collect()
    }
}

/// A collection may be a file with its rotated parts and compressed copies, but not files of two formats. Of the
/// links to one file, the first counts.
fn one_series(collection: &str, mut files: Vec<Input>) -> Result<Vec<Input>> {
    let series = |input: &Input| {
        let name = FileName::of(&input.path);
        (name.stem, name.ending)
    };
    if let Some(other) = files.iter().find(|own| series(own) != series(&files[0])) {
        return Err(ambiguous(collection, &files[0], other));
    }
    let mut seen = HashSet::new();
    files.retain(|file| Identity::of(&file.path).is_none_or(|identity| seen.insert(identity)));
    Ok(files)
}

fn ambiguous(collection: &str, one: &Input, other: &Input) -> Error {
    error!(
        Code::INVALID_NAMESPACE,
        "the collection {collection:?} could be {} or {}; give one as the input",
        one.name(),
        other.name()
    )
}
