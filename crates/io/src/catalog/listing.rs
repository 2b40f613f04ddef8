//! What each entry of a folder is. Whatever is not known to be something else is data, and is read by its content.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::Result;
use memchr::memmem;

use super::file_name::{FileName, is_among};
use super::tree::Tree;
use crate::input::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Data,
    /// A dump's `NAME.metadata.json`.
    Metadata,
    /// It holds no documents: a marker, a checksum, a README.
    Note,
    /// Its name starts with a dot.
    Hidden,
    /// It may hold documents that do not count: an editor's backup, or the work folder of a job.
    Leftover,
    /// A download or a copy that is under way, or that broke off.
    Unfinished,
    /// A folder such as `_old`. Spark and Hive leave it out, and other tools read it.
    Underscored,
}

const NOTE_NAMES: &[&str] = &[
    "_common_metadata",
    "_metadata",
    "_SUCCESS",
    "desktop.ini",
    "Icon\r",
    "MD5SUMS",
    "SHA1SUMS",
    "SHA256SUMS",
    "SHA512SUMS",
    "Thumbs.db",
];

/// The commit markers of Databricks, and the lock files of Office.
const NOTE_PREFIXES: &[&str] = &["_committed_", "_started_", "~$"];

/// The folder markers of EMR, and what Athena puts beside a result.
const NOTE_SUFFIXES: &[&str] = &["_$folder$", ".csv.metadata", ":Zone.Identifier"];

const NOTE_ENDINGS: &[&str] = &["crc", "md", "md5", "rst", "sha1", "sha256", "sha512"];

/// Documents for people, with no ending or one for prose.
const PROSE_STEMS: &[&str] = &[
    "CHANGELOG",
    "CITATION",
    "COPYING",
    "LICENCE",
    "LICENSE",
    "NOTICE",
    "README",
];
const PROSE_ENDINGS: &[&str] = &["", "cff", "html", "pdf", "txt"];

const BACKUP_ENDINGS: &[&str] = &["bak", "orig", "swp"];

const UNFINISHED_ENDINGS: &[&str] = &[
    "_copying_",
    "crdownload",
    "inprogress",
    "part",
    "partial",
    "tmp",
];

/// The folders of Hadoop, Impala, macOS and Python, and those of the tables that `tables` refuses.
const WORK_FOLDERS: &[&str] = &[
    "__MACOSX",
    "__pycache__",
    "_change_data",
    "_checkpoint",
    "_checkpoints",
    "_delta_log",
    "_impala_insert_staging",
    "_logs",
    "_spark_metadata",
    "_staging",
    "_temporary",
    "_tmp",
];

impl Role {
    /// As far as the name tells.
    pub fn of(path: &Path, is_folder: bool) -> Role {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_folder {
            Role::of_folder(&name)
        } else {
            Role::of_file(&name, &FileName::of(path))
        }
    }

    fn of_folder(name: &str) -> Role {
        match name {
            _ if name.starts_with('.') => Role::Hidden,
            _ if WORK_FOLDERS.contains(&name) => Role::Leftover,
            _ if name.starts_with('_') && !name.contains('=') => Role::Underscored,
            _ => Role::Data,
        }
    }

    fn of_file(name: &str, parts: &FileName) -> Role {
        let is_note = is_among(name, NOTE_NAMES)
            || NOTE_PREFIXES.iter().any(|start| name.starts_with(start))
            || NOTE_SUFFIXES.iter().any(|end| name.ends_with(end))
            || is_among(&parts.ending, NOTE_ENDINGS)
            || is_prose(parts);
        let is_backup = name.ends_with('~')
            || (name.starts_with('#') && name.ends_with('#'))
            || is_among(&parts.ending, BACKUP_ENDINGS);
        match name {
            _ if is_note => Role::Note,
            _ if name.starts_with('.') => Role::Hidden,
            _ if is_backup => Role::Leftover,
            _ if is_among(&parts.ending, UNFINISHED_ENDINGS) => Role::Unfinished,
            _ => Role::Data,
        }
    }
}

/// `license.txt` and `LICENSE-MIT` are prose; `license_plates.txt` and `LICENSE.csv` are not.
fn is_prose(name: &FileName) -> bool {
    let first_word = name.stem.split(['-', '.']).next().unwrap_or_default();
    let is_titled = is_among(&name.stem, PROSE_STEMS)
        || PROSE_STEMS.contains(&first_word)
        || name.stem.to_ascii_uppercase().starts_with("README");
    is_titled && is_among(&name.ending, PROSE_ENDINGS)
}

pub struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
    pub role: Role,
}

/// What a folder holds, in the order of the names.
pub fn entries(tree: &Tree, folder: &Path) -> Result<Vec<Entry>> {
    let entry = |path: PathBuf| {
        let is_folder = tree.is_folder(&path);
        Entry {
            role: Role::of(&path, is_folder),
            is_folder,
            path,
        }
    };
    let mut entries: Vec<Entry> = tree.entries(folder)?.into_iter().map(entry).collect();
    let is_data_file = |entry: &Entry| !entry.is_folder && entry.role == Role::Data;
    let stems: HashSet<String> = entries
        .iter()
        .filter(|entry| is_data_file(entry))
        .map(|entry| FileName::of(&entry.path).stem)
        .collect();
    for entry in entries.iter_mut().filter(|entry| is_data_file(entry)) {
        let input = tree.input(entry.path.clone());
        entry.role = role_in_dump(&input, &stems).unwrap_or(Role::Data);
    }
    Ok(entries)
}

/// The role of a file that mongodump writes beside its collections, which have those stems. Other people use the same
/// names for data, so a file with no collection beside it is known by its fields.
pub fn role_in_dump(input: &Input, stems: &HashSet<String>) -> Option<Role> {
    let has_field = |fields: &[&str]| {
        input.open(&Arc::default()).is_ok_and(|opened| {
            let is_there = |field: &&str| memmem::find(&opened.sample, field.as_bytes()).is_some();
            fields.iter().any(is_there)
        })
    };
    let name = FileName::of(&input.path);
    if let Some(stem) = name.described_stem() {
        let fields = ["collectionName", "indexes", "viewOn"];
        return (stems.contains(stem) || has_field(&fields)).then_some(Role::Metadata);
    }
    let is_described = |stem: &String| stems.contains(&format!("{stem}.metadata"));
    let is_prelude = name.original == "prelude.json"
        && (stems.iter().any(is_described) || has_field(&["ToolVersion"]));
    is_prelude.then_some(Role::Note)
}
