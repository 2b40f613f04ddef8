//! A folder or an archive whose members are collections. A whole dump may hold several databases.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Arena, Code, Constant, Result, bail, ensure, text};

use super::Located;
use super::names::{collection_name, described_collection};
use super::tree::Tree;
use crate::archive::{self, Archive};
use crate::file::io_error;
use crate::input::Input;
use crate::s3;

/// The databases that a server keeps for itself. They count only if they are asked for.
const INTERNAL: [&str; 3] = ["admin", "config", "local"];

#[derive(Clone, Debug)]
pub enum Metadata {
    File(Input),
    /// An object that may not be there, without the ending for compression that it may have.
    Guessed(PathBuf),
    Known(Constant),
}

impl Metadata {
    pub fn read(&self) -> Result<Option<Constant>> {
        let input = match self {
            Metadata::File(input) => input,
            Metadata::Guessed(path) => {
                let paths = [
                    path.clone(),
                    path.with_added_extension("gz"),
                    path.with_added_extension("zst"),
                ];
                let found = paths
                    .into_iter()
                    .find_map(|path| object(path).transpose())
                    .transpose()?;
                return found.map_or(Ok(None), |input| Metadata::File(input).read());
            }
            Metadata::Known(metadata) => return Ok(Some(metadata.clone())),
        };
        let mut text = String::new();
        let read = input
            .open(&Arc::default())
            .and_then(|opened| opened.into_stream().read_to_string(&mut text));
        let parsed = read
            .map_err(|cause| io_error(&cause))
            .and_then(|_| text::parse(&text, &Arena::new()).map(Constant::new));
        parsed.map(Some).map_err(|error| error.within(input.name()))
    }
}

/// To keys that may not list its bucket, S3 says that an object is forbidden when it is not there.
fn object(path: PathBuf) -> Result<Option<Input>> {
    match s3::locate(&path).and_then(|(bucket, key)| bucket.stamp(key)) {
        Ok(stamp) => Ok(stamp.map(|stamp| Input {
            stamp: Some(stamp),
            ..Input::new(path)
        })),
        Err(error) if error.code() == Code::UNAUTHORIZED => Ok(None),
        Err(error) => Err(error.within(path.display())),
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
    is_archive: bool,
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
        Ok(self
            .metadata
            .as_ref()
            .map_or(Ok(None), Metadata::read)?
            .unwrap_or(Constant::MISSING))
    }
}

impl Database {
    /// In the order of their names.
    pub fn contents(&self) -> Vec<Listed> {
        let (mut all, parts) = (
            BTreeMap::new(),
            if self.is_archive {
                self.members.len() as u64
            } else {
                1
            },
        );
        for Member {
            database,
            collection,
            input,
            metadata,
        } in self.members.iter().cloned()
        {
            let new = Listed {
                database: database.clone(),
                collection: collection.clone(),
                bytes: 0,
                metadata: None,
            };
            let listed = all.entry((database, collection)).or_insert(new);
            listed.bytes += input.map_or(0, |input| input.len() / parts);
            listed.metadata = listed.metadata.take().or(metadata);
        }
        all.into_values().collect()
    }

    pub fn keep(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.members.retain(|member| is_kept(&member.database));
    }

    pub fn open(tree: &Tree, path: &Path) -> Result<Database> {
        let is_archive = tree.is_file(path);
        let members = if is_archive {
            archive_members(&tree.input(path.to_owned()))
                .map_err(|error| error.within(path.display()))?
        } else {
            folder_members(tree, path)?
        };
        Ok(Database {
            path: path.to_owned(),
            is_archive,
            members,
        })
    }

    /// The database, if the path is the work of mongodump.
    pub fn of_dump(tree: &Tree, path: &Path) -> Result<Option<Database>> {
        if tree.is_folder(path) {
            return Ok(Some(Database::open(tree, path)?).filter(|folder| {
                folder
                    .members
                    .iter()
                    .any(|member| member.metadata.is_some())
            }));
        }
        let is_archive = || {
            tree.input(path.to_owned())
                .open(&Arc::default())
                .is_ok_and(|opened| opened.sample.starts_with(archive::MAGIC))
        };
        let is_plain =
            collection_name(path).is_some() && Input::new(path.to_owned()).ending() != "bson";
        (tree.is_file(path) && !is_plain && is_archive())
            .then(|| Database::open(tree, path))
            .transpose()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.members
            .iter()
            .filter_map(|member| Some(&*member.input.as_ref()?.path))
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
        self.members
            .first()
            .is_some_and(|member| member.database == name)
    }

    /// Keeps one database: the one asked for, or the only one, or the only one with that collection.
    pub fn choose(&mut self, asked: Option<&str>, collection: Option<&str>) -> Result<()> {
        let all = Database::listed(self.members.iter().map(|member| &member.database));
        let holds = |name: &&str| {
            self.members
                .iter()
                .any(|member| member.database == *name && Some(&*member.collection) == collection)
        };
        let mut fitting: Vec<&str> = all
            .iter()
            .copied()
            .filter(|name| asked.is_none_or(|asked| asked == *name))
            .collect();
        for keeps in [
            &(|name: &&str| !INTERNAL.contains(name)) as &dyn Fn(&&str) -> bool,
            &holds,
        ] {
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
        self.members
            .retain(|member| Some(&member.database) == chosen.as_ref());
        Ok(())
    }

    pub fn locate(&self, name: &str) -> Result<Located> {
        let members = || {
            self.members
                .iter()
                .filter(|member| member.collection == name)
        };
        let inputs: Vec<Input> = members()
            .filter_map(|member| member.input.clone())
            .collect();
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
        Ok(Located {
            provided: None,
            inputs,
            metadata: members().find_map(|member| member.metadata.clone()),
            warning,
        })
    }
}

fn archive_members(input: &Input) -> Result<Vec<Member>> {
    let opened = input
        .open(&Arc::default())
        .map_err(|cause| io_error(&cause))?;
    let is_archive = opened.sample.starts_with(archive::MAGIC);
    ensure!(
        is_archive,
        Code::BAD_VALUE,
        "a database is a folder or an archive of mongodump; give another file as the input"
    );
    let member = |archive::Member {
                      database,
                      collection,
                      metadata,
                  }| {
        let input = Input {
            namespace: (Some(database.clone()), Some(collection.clone())),
            ..input.clone()
        };
        Member {
            database,
            collection,
            input: Some(input),
            metadata: Some(Metadata::Known(metadata)),
        }
    };
    Ok(Archive::new(opened.into_stream())?
        .members
        .into_iter()
        .map(member)
        .collect())
}

/// A folder's own collections; or, if it is the root of a dump, those of the folders in it.
fn folder_members(tree: &Tree, folder: &Path) -> Result<Vec<Member>> {
    let own = |folder: &Path| -> Result<Vec<Member>> {
        let name = tree.folder_name(folder);
        let member = |path: PathBuf| {
            let database = name.clone().unwrap_or_default();
            Some(match described_collection(&path) {
                Some(collection) => Member {
                    database,
                    collection,
                    input: None,
                    metadata: Some(Metadata::File(tree.input(path))),
                },
                None => Member {
                    database,
                    collection: collection_name(&path)?,
                    input: Some(tree.input(path)),
                    metadata: None,
                },
            })
        };
        Ok(tree
            .entries(folder)?
            .into_iter()
            .filter(|path| tree.is_file(path))
            .filter_map(member)
            .collect())
    };
    let members = own(folder)?;
    if members.iter().any(|member| member.collection != "oplog") {
        return Ok(members);
    }
    let inner = tree
        .entries(folder)?
        .into_iter()
        .filter(|path| tree.is_folder(path))
        .filter_map(|folder| own(&folder).ok());
    let dumped: Vec<Member> = inner
        .filter(|members| members.iter().any(|member| member.metadata.is_some()))
        .flatten()
        .collect();
    Ok(if dumped.is_empty() { members } else { dumped })
}
