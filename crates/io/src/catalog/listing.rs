//! What each entry of a folder is. Whatever is not known to be something else is data, and is read by its content.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Code, Result, bail};
use memchr::memmem;

use super::file_name::{FileName, beginnings, is_among, is_rotation};
use super::tree::Tree;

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
    /// A name such as `_old` or `_manifest`. Spark and Hive leave it out, and other tools read it.
    Underscored,
    /// `a.json.save` beside `a.json`. It may be a backup, an unfinished copy, or more documents.
    Derived,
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

/// The folders of Hadoop, Impala, Jupyter, macOS and Python, and those of the tables that `tables` refuses.
const WORK_FOLDERS: &[&str] = &[
    ".ipynb_checkpoints",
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
            _ if WORK_FOLDERS.contains(&name) => Role::Leftover,
            _ if name.starts_with('.') => Role::Hidden,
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
        let is_marker = name
            .strip_prefix('_')
            .is_some_and(|rest| !rest.starts_with(|first: char| first.is_ascii_digit()));
        match name {
            _ if is_note => Role::Note,
            _ if name.starts_with('.') => Role::Hidden,
            _ if is_backup => Role::Leftover,
            _ if is_among(&parts.ending, UNFINISHED_ENDINGS) => Role::Unfinished,
            _ if is_marker => Role::Underscored,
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

/// Whether a path inside a pack is more than what a desktop or a tool leaves around.
pub fn holds_documents(member: &Path) -> bool {
    let is_left_out = |role| matches!(role, Role::Note | Role::Hidden | Role::Leftover);
    let mut folders = member.ancestors().skip(1);
    !is_left_out(Role::of(member, false)) && !folders.any(|own| is_left_out(Role::of(own, true)))
}

pub struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
    pub role: Role,
}

/// What a folder holds, in the order of the names. In S3, one name may be both a file and a folder.
pub fn entries(tree: &Tree, folder: &Path) -> Result<Vec<Entry>> {
    let paths = tree.entries(folder)?;
    let is_file = |path: &Path| tree.is_file(path) || !tree.is_folder(path);
    let siblings = Siblings::new(paths.iter().map(|path| &**path).filter(|own| is_file(own)));
    let mut entries = Vec::new();
    for path in paths {
        if is_file(&path) {
            entries.push(Entry {
                role: siblings.role(tree, &path),
                is_folder: false,
                path: path.clone(),
            });
        }
        if tree.is_folder(&path) {
            entries.push(Entry {
                role: Role::of(&path, true),
                is_folder: true,
                path,
            });
        }
    }
    Ok(entries)
}

/// The collections of a dump are not parts of one.
pub fn refuse_database<'a>(entries: impl Iterator<Item = &'a Entry> + Clone) -> Result<()> {
    let is_bson = |entry: &&Entry| FileName::of(&entry.path).ending == "bson";
    if entries.clone().filter(is_bson).count() < 2 {
        return Ok(());
    }
    let mut described = HashSet::new();
    for note in entries.filter(|own| own.role == Role::Metadata) {
        if !described.insert(note.path.parent()) {
            bail!(
                Code::INVALID_NAMESPACE,
                "{} is from a dump of several collections; give its folder with --db, or choose only BSON files",
                note.path.display()
            );
        }
    }
    Ok(())
}

/// The files among which one is judged, without their endings for compression.
pub struct Siblings {
    originals: HashSet<PathBuf>,
    /// Without any ending.
    stems: HashSet<PathBuf>,
}

impl Siblings {
    pub fn new<'a>(files: impl Iterator<Item = &'a Path>) -> Siblings {
        let mut originals = HashSet::new();
        let mut stems = HashSet::new();
        let may_be_data =
            |file: &&Path| matches!(Role::of(file, false), Role::Data | Role::Underscored);
        for file in files.filter(may_be_data) {
            let name = FileName::of(file);
            originals.insert(file.with_file_name(name.original));
            stems.insert(file.with_file_name(name.stem));
        }
        Siblings { originals, stems }
    }

    pub fn role(&self, tree: &Tree, file: &Path) -> Role {
        let by_name = Role::of(file, false);
        if !matches!(by_name, Role::Data | Role::Underscored) {
            return by_name;
        }
        let name = FileName::of(file);
        if self.is_derived(file, &name) {
            return Role::Derived;
        }
        self.role_in_dump(tree, file, &name).unwrap_or(by_name)
    }

    /// Only a dot extends a name that has no ending, since Hive writes `000000_0_copy_1` beside `000000_0`.
    fn is_derived(&self, file: &Path, name: &FileName) -> bool {
        let extends = |(start, rest): (&str, &str)| {
            self.originals.contains(&file.with_file_name(start))
                && !is_rotation(rest)
                && (rest.starts_with('.') || !FileName::of(start.as_ref()).ending.is_empty())
        };
        !name.has_data_ending() && beginnings(&name.original).any(extends)
    }

    /// The role of a file that mongodump writes beside its collections. Other people use the same names for data and for
    /// notes of their own, so a file with no BSON beside it is known by its fields.
    fn role_in_dump(&self, tree: &Tree, file: &Path, name: &FileName) -> Option<Role> {
        let has_field = |fields: &[&str]| {
            let opened = tree.input(file.to_owned()).open(&Arc::default());
            opened.is_ok_and(|opened| {
                let is_there =
                    |field: &&str| memmem::find(&opened.sample, field.as_bytes()).is_some();
                fields.iter().any(is_there)
            })
        };
        let has = |original: String| self.originals.contains(&file.with_file_name(original));
        if let Some(stem) = name.described_stem() {
            let fields = ["collation", "collectionName", "indexes", "viewOn"];
            if has(format!("{stem}.bson")) || has_field(&fields) {
                return Some(Role::Metadata);
            }
            let describes = self.stems.contains(&file.with_file_name(stem));
            return describes.then_some(Role::Note);
        }
        let is_dumped = |own: &PathBuf| {
            let name = FileName::of(own);
            name.ending == "bson" && has(format!("{}.metadata.json", name.stem))
        };
        let is_note = match &*name.original {
            "prelude.json" => {
                self.originals.iter().any(is_dumped)
                    || has_field(&["ToolVersion"])
                    || is_above_dump(tree, file)
            }
            "oplog.bson" => is_above_dump(tree, file),
            _ => false,
        };
        is_note.then_some(Role::Note)
    }
}

/// Whether a folder beside the file is a dumped database.
fn is_above_dump(tree: &Tree, file: &Path) -> bool {
    let entries = |folder: &Path| tree.probe(folder).unwrap_or_default();
    let beside = file.parent().map(entries).unwrap_or_default();
    let folders = beside.iter().filter(|own| !tree.is_file(own));
    let mut inner = folders.flat_map(|folder| entries(folder));
    inner.any(|own| FileName::of(&own).described_stem().is_some())
}
