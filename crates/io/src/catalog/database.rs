//! A folder or an archive whose members are collections. A whole dump may hold several databases.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Arena, Code, Constant, Result, bail, ensure, text};

use super::Located;
use super::names::{collection_name, described_collection, entries};
use crate::archive::{self, Archive};
use crate::file::io_error;
use crate::input::Input;

/// The databases that a server keeps for itself. They count only if they are asked for.
const INTERNAL: [&str; 3] = ["admin", "config", "local"];

#[derive(Clone, Debug)]
pub enum Metadata {
    File(PathBuf),
    Known(Constant),
}

impl Metadata {
    pub fn read(&self) -> Result<Constant> {
        let path = match self {
            Metadata::File(path) => path,
            Metadata::Known(metadata) => return Ok(metadata.clone()),
        };
        let mut text = String::new();
        let read = Input::new(path.clone())
            .open(&Arc::default())
            .and_then(|opened| opened.into_stream().read_to_string(&mut text));
        let parsed =
            read.map_err(|cause| io_error(&cause)).and_then(|_| text::parse(&text, &Arena::new()).map(Constant::new));
        parsed.map_err(|error| error.within(path.display()))
    }
}

/// A collection's documents, or its metadata, or both.
#[derive(Clone, Debug)]
struct Member {
    database: String,
    collection: String,
    input: Option<Input>,
    metadata: Option<Metadata>,
}

#[derive(Clone, Debug)]
pub struct Database {
    path: PathBuf,
    members: Vec<Member>,
}

/// A collection or a view.
pub struct Listed {
    pub database: String,
    pub collection: String,
    /// The size of its file. The collections of an archive count equal parts of it.
    pub bytes: u64,
    metadata: Option<Metadata>,
}

impl Listed {
    /// The `options` and `indexes` that mongodump noted.
    pub fn metadata(&self) -> Result<Constant> {
        self.metadata.as_ref().map_or(Ok(Constant::MISSING), Metadata::read)
    }
}

impl Database {
    /// In the order of their names.
    pub fn contents(&self) -> Vec<Listed> {
        let (mut all, parts) = (BTreeMap::new(), if self.path.is_file() { self.members.len() as u64 } else { 1 });
        for Member { database, collection, input, metadata } in self.members.iter().cloned() {
            let new = Listed { database: database.clone(), collection: collection.clone(), bytes: 0, metadata: None };
            let listed = all.entry((database, collection)).or_insert(new);
            listed.bytes += input.and_then(|input| input.path.metadata().ok()).map_or(0, |file| file.len() / parts);
            listed.metadata = listed.metadata.take().or(metadata);
        }
        all.into_values().collect()
    }

    pub fn keep(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.members.retain(|member| is_kept(&member.database));
    }

    pub fn open(path: &Path) -> Result<Database> {
        let members = if path.is_file() {
            archive_members(path).map_err(|error| error.within(path.display()))?
        } else {
            folder_members(path)?
        };
        Ok(Database { path: path.to_owned(), members })
    }

    /// The database, if the path is the work of mongodump.
    pub fn of_dump(path: &Path) -> Result<Option<Database>> {
        if path.is_dir() {
            return Ok(Some(Database::open(path)?)
                .filter(|folder| folder.members.iter().any(|member| member.metadata.is_some())));
        }
        let is_archive = || {
            Input::new(path.to_owned())
                .open(&Arc::default())
                .is_ok_and(|opened| opened.sample.starts_with(archive::MAGIC))
        };
        let is_plain = collection_name(path).is_some() && Input::new(path.to_owned()).ending() != "bson";
        (path.is_file() && !is_plain && is_archive()).then(|| Database::open(path)).transpose()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.members.iter().filter_map(|member| Some(&*member.input.as_ref()?.path))
    }

    fn listed<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
        let mut names: Vec<&str> = names.map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn collections(&self) -> Vec<&str> {
        Database::listed(self.members.iter().map(|member| &member.collection))
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.members.first().is_some_and(|member| member.database == name)
    }

    /// Keeps one database: the one asked for, or the only one, or the only one with that collection.
    pub fn choose(&mut self, asked: Option<&str>, collection: Option<&str>) -> Result<()> {
        let all = Database::listed(self.members.iter().map(|member| &member.database));
        let holds = |name: &&str| {
            self.members.iter().any(|member| member.database == *name && Some(&*member.collection) == collection)
        };
        let mut fitting: Vec<&str> =
            all.iter().copied().filter(|name| asked.is_none_or(|asked| asked == *name)).collect();
        for keeps in [&(|name: &&str| !INTERNAL.contains(name)) as &dyn Fn(&&str) -> bool, &holds] {
            if fitting.iter().any(keeps) {
                fitting.retain(keeps);
            }
        }
        let is_clear = fitting.len() == 1 || all.is_empty();
        ensure!(
            is_clear,
            Code::INVALID_NAMESPACE,
            "{} has the databases [{}]; choose one with --database",
            self.path.display(),
            all.join(", ")
        );
        let chosen = fitting.first().map(|name| name.to_string());
        self.members.retain(|member| Some(&member.database) == chosen.as_ref());
        Ok(())
    }

    pub fn locate(&self, name: &str) -> Result<Located> {
        let members = || self.members.iter().filter(|member| member.collection == name);
        let inputs: Vec<Input> = members().filter_map(|member| member.input.clone()).collect();
        if let [first, second, ..] = &inputs[..] {
            let (first, second) = (first.name(), second.name());
            bail!(
                Code::INVALID_NAMESPACE,
                "the collection {name:?} could be {first} or {second}; give one as the input"
            );
        }
        let warning = members().next().is_none().then(|| {
            format!(
                "{} has no collection {name:?}, so it is empty; it has [{}]",
                self.path.display(),
                self.collections().join(", ")
            )
        });
        Ok(Located { provided: None, inputs, metadata: members().find_map(|member| member.metadata.clone()), warning })
    }
}

fn archive_members(path: &Path) -> Result<Vec<Member>> {
    let input = Input::new(path.to_owned());
    let opened = input.open(&Arc::default()).map_err(|cause| io_error(&cause))?;
    let is_archive = opened.sample.starts_with(archive::MAGIC);
    ensure!(
        is_archive,
        Code::BAD_VALUE,
        "a database is a folder or an archive of mongodump; give another file as the input"
    );
    let member = |archive::Member { database, collection, metadata }| {
        let input = Input { namespace: (Some(database.clone()), Some(collection.clone())), ..input.clone() };
        Member { database, collection, input: Some(input), metadata: Some(Metadata::Known(metadata)) }
    };
    Ok(Archive::new(opened.into_stream())?.members.into_iter().map(member).collect())
}

/// A folder's own collections; or, if it is the root of a dump, those of the folders in it.
fn folder_members(folder: &Path) -> Result<Vec<Member>> {
    let own = |folder: &Path| -> Result<Vec<Member>> {
        let name = folder.canonicalize().ok().and_then(|folder| Some(folder.file_name()?.to_str()?.to_owned()));
        let member = |path: PathBuf| {
            let database = name.clone().unwrap_or_default();
            Some(match described_collection(&path) {
                Some(collection) => Member { database, collection, input: None, metadata: Some(Metadata::File(path)) },
                None => Member {
                    database,
                    collection: collection_name(&path)?,
                    input: Some(Input::new(path)),
                    metadata: None,
                },
            })
        };
        Ok(entries(folder)?.into_iter().filter(|path| path.is_file()).filter_map(member).collect())
    };
    let members = own(folder)?;
    if members.iter().any(|member| member.collection != "oplog") {
        return Ok(members);
    }
    let inner = entries(folder)?.into_iter().filter(|path| path.is_dir()).filter_map(|folder| own(&folder).ok());
    let dumped: Vec<Member> =
        inner.filter(|members| members.iter().any(|member| member.metadata.is_some())).flatten().collect();
    Ok(if dumped.is_empty() { members } else { dumped })
}
