//! Finds the collections of a folder, a dump, an archive, a workbook or a server.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use aggrow_value::Result;

use super::file_name::FileName;
use super::listing::{self, Entry, Role};
use super::metadata::{Metadata, has_oplog};
use super::names::{collection_name, dumped_name};
use super::tree::Tree;
use crate::input::archive::Archive;
use crate::input::{Input, Opened};
use crate::series::BUCKETS_PREFIX;
use crate::{Reading, live, workbook};

/// `mongodump --oplog` puts it beside the databases, under this name.
const OPLOG: &str = "oplog";

/// A part of a collection.
#[derive(Clone, Debug)]
pub struct Member {
    pub database: String,
    pub collection: String,
    pub part: Part,
}

#[derive(Clone, Debug)]
pub enum Part {
    Documents(Input),
    Metadata(Metadata),
    /// A file whose name does not say that it holds documents, such as `users.txt` or `report.pdf`.
    OtherFile(Input),
    /// Such a file where only those that are named as data may be read.
    Withheld(Input),
    /// A folder or an unfinished file. It is not read, and the collection of its name may be incomplete without it.
    Unread(Input),
}

#[derive(Clone, Debug)]
pub struct Members {
    pub all: Vec<Member>,
    /// Whether the dump has the writes that came while it was made.
    pub has_oplog: bool,
}

impl Members {
    /// Those of the URI's database, or of the one that is asked for, or else of all.
    pub fn of_server(uri: &str, asked: Option<&str>) -> Result<Members> {
        let member = |listed: live::ServerEntry| Member {
            database: listed.database,
            collection: listed.name,
            part: Part::Metadata(Metadata::Live(listed.collection)),
        };
        Ok(Members {
            all: live::list(uri, asked)?.into_iter().map(member).collect(),
            has_oplog: false,
        })
    }

    pub fn of_workbook(input: &Input, reading: &Reading) -> Result<Members> {
        let member = |sheet: String| Member {
            database: FileName::of(&input.path).stem,
            part: Part::Documents(Input {
                collection: Some(sheet.clone()),
                ..input.clone()
            }),
            collection: sheet,
        };
        let sheets = workbook::sheet_names(input, reading)?;
        Ok(Members {
            all: sheets.into_iter().map(member).collect(),
            has_oplog: false,
        })
    }

    pub fn of_archive(opened: Opened, input: &Input) -> Result<Members> {
        let mut members = Members {
            all: Vec::new(),
            has_oplog: false,
        };
        for listed in Archive::new(opened.into_stream())?.members {
            if listed.database.is_empty() && listed.collection == OPLOG {
                members.has_oplog = true;
                continue;
            }
            let documents = Input {
                database: Some(listed.database.clone()),
                collection: Some(listed.collection.clone()),
                ..input.clone()
            };
            let metadata = Metadata::Known(listed.metadata);
            let parts = [Part::Documents(documents), Part::Metadata(metadata)];
            members.all.extend(parts.map(|part| Member {
                database: listed.database.clone(),
                collection: listed.collection.clone(),
                part,
            }));
        }
        Ok(members)
    }

    /// A folder's own collections; or, if it is the root of a dump, those of the folders in it.
    pub fn of_folder(tree: &Tree, folder: &Path) -> Result<Members> {
        let entries = listing::entries(tree, folder)?;
        let own = own_members(tree, folder, &entries)?;
        let is_collection = |member: &Member| match member.part {
            Part::Documents(ref input) => {
                member.collection != OPLOG && !FileName::of(&input.path).is_workbook()
            }
            Part::Metadata(_) => true,
            Part::OtherFile(_) | Part::Withheld(_) | Part::Unread(_) => false,
        };
        if !own.iter().any(is_collection) {
            let inner = inner_members(tree, &entries)?;
            if has_metadata(&inner) {
                return Ok(Members {
                    all: inner,
                    has_oplog: has_oplog(folder, &tree.input(folder.to_owned())),
                });
            }
        }
        let real_path = tree.real_path(folder);
        let has_oplog = |root| has_oplog(root, &tree.input(folder.to_owned()));
        Ok(Members {
            has_oplog: has_metadata(&own) && real_path.parent().is_some_and(has_oplog),
            all: own,
        })
    }

    pub fn directly_in(tree: &Tree, folder: &Path) -> Result<Vec<Member>> {
        own_members(tree, folder, &listing::entries(tree, folder)?)
    }
}

pub fn has_metadata(members: &[Member]) -> bool {
    let is_metadata = |member: &Member| matches!(member.part, Part::Metadata(_));
    members.iter().any(is_metadata)
}

/// Those of the folders among the entries. One that cannot be listed, such as `lost+found`, is no database.
fn inner_members(tree: &Tree, entries: &[Entry]) -> Result<Vec<Member>> {
    let is_database =
        |entry: &&Entry| entry.is_folder && matches!(entry.role, Role::Data | Role::Underscored);
    let is_dumped = |member: &Member| matches!(member.part, Part::Documents(_) | Part::Metadata(_));
    let mut members = Vec::new();
    for Entry { path, .. } in entries.iter().filter(is_database) {
        let inner = listing::entries(tree, path).unwrap_or_default();
        let own = own_members(tree, path, &inner)?;
        if own.iter().any(is_dumped) {
            members.extend(own);
        }
    }
    Ok(members)
}

fn own_members(tree: &Tree, folder: &Path, entries: &[Entry]) -> Result<Vec<Member>> {
    let real_path = tree.real_path(folder);
    let database = match tree.container() {
        Some(pack) if pack.file.path == folder => FileName::of(folder).original.into(),
        _ => real_path.file_name().unwrap_or_default().to_string_lossy(),
    };
    let noted = noted_names(tree, entries);
    let names = entries.iter().map(|entry| FileName::of(&entry.path));
    let data_stems = names
        .filter(FileName::has_data_ending)
        .map(|name| name.stem);
    let data_stems: HashSet<String> = data_stems.collect();
    let mut members = Vec::new();
    for entry in entries {
        let input = tree.input(entry.path.clone());
        let mut name = FileName::of(&entry.path);
        let part = match entry.role {
            Role::Note | Role::Hidden | Role::Leftover => continue,
            Role::Metadata => {
                name.stem = name.described_stem().unwrap_or_default().to_owned();
                Part::Metadata(Metadata::File(Box::new(input)))
            }
            Role::Unfinished | Role::Derived => {
                name = name.without_additions();
                Part::Unread(input)
            }
            _ if entry.is_folder => Part::Unread(input),
            _ if name.has_data_ending() => {
                if let Some(series) = name.stem.strip_prefix(BUCKETS_PREFIX)
                    && noted.contains_key(series)
                {
                    name.stem = series.to_owned();
                }
                Part::Documents(input)
            }
            // Beside a file of data with its name, it is that file's source or a report on it.
            _ if name.is_workbook() && !data_stems.contains(&name.stem) => Part::Documents(input),
            _ if is_packed_data(&name) => {
                name = FileName::of(name.stem.as_ref());
                Part::Documents(input)
            }
            _ => Part::OtherFile(input),
        };
        members.push(Member {
            database: database.to_string(),
            collection: noted
                .get(&name.stem)
                .cloned()
                .unwrap_or_else(|| collection_name(&name)),
            part,
        });
    }
    Ok(members)
}

/// `orders.json.2.7z` cannot be read, but it is a part of `orders`, which would be incomplete without it.
fn is_packed_data(name: &FileName) -> bool {
    let packings = ["7z", "br", "deflate", "lz4", "lzo", "snappy"];
    packings.contains(&&*name.ending) && FileName::of(name.stem.as_ref()).has_data_ending()
}

/// The collection of each stem that has metadata. The file is read only where the stem leaves the name open: versions of
/// mongodump differ on `+`, and a name that was cut has `%24` before its hash. So a file that was renamed is the
/// collection of its new name, as it is for mongorestore.
fn noted_names(tree: &Tree, entries: &[Entry]) -> HashMap<String, String> {
    let mut names = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.role == Role::Metadata) {
        let name = FileName::of(&entry.path);
        let stem = name.described_stem().expect("it is named as metadata");
        let noted = if stem.contains(['+', '%']) {
            // A query on the collection reports a fault in its metadata.
            let metadata = Metadata::File(Box::new(tree.input(entry.path.clone())));
            metadata.collection_name().ok().flatten()
        } else {
            None
        };
        names.insert(stem.to_owned(), noted.unwrap_or_else(|| dumped_name(stem)));
    }
    names
}
