//! What the names of files and folders say: collections, partitions, and which files a path stands for.

use std::path::{Path, PathBuf};

use aggrow_value::{Code, Constant, Result, Value, ensure};
use percent_encoding::percent_decode_str;

use super::tree::Tree;
use crate::detect::ENDINGS;
use crate::input::Input;

/// The name of a file without its ending for compression, and then split at its last dot.
fn stem_and_ending(path: &Path) -> Option<(&str, String)> {
    let name = path
        .file_name()?
        .to_str()
        .filter(|name| !name.starts_with('.'))?;
    let (stem, ending) = name
        .strip_suffix(".gz")
        .or(name.strip_suffix(".zst"))
        .unwrap_or(name)
        .rsplit_once('.')?;
    Some((stem, ending.to_ascii_lowercase()))
}

/// The collection that a file holds, if it holds one.
pub fn collection_name(path: &Path) -> Option<String> {
    let (stem, ending) =
        stem_and_ending(path).filter(|(_, ending)| ENDINGS.contains(&ending.as_str()))?;
    let is_about_dump = ending == "json" && (stem.ends_with(".metadata") || stem == "prelude");
    (!is_about_dump).then(|| unescape(stem))
}

/// The collection that a file describes, if it is a dump's metadata.
pub fn described_collection(path: &Path) -> Option<String> {
    let (stem, _) = stem_and_ending(path).filter(|(_, ending)| ending == "json")?;
    stem.strip_suffix(".metadata").map(unescape)
}

/// Where the metadata of a file's collection would be.
pub fn metadata_beside(path: &Path) -> Option<PathBuf> {
    let (stem, _) = stem_and_ending(path).filter(|_| collection_name(path).is_some())?;
    Some(path.with_file_name(format!("{stem}.metadata.json")))
}

/// A name as the stem of a file. Like mongodump, it writes what a path could not hold as `%` and two digits.
pub fn escape(name: &str) -> String {
    let is_reserved =
        |character: char| character.is_ascii_control() || "%/\\:*?\"<>|".contains(character);
    name.chars()
        .map(|letter| {
            if is_reserved(letter) {
                format!("%{:02X}", letter as u8)
            } else {
                letter.to_string()
            }
        })
        .collect()
}

fn unescape(stem: &str) -> String {
    percent_decode_str(stem)
        .decode_utf8()
        .map_or_else(|_| stem.to_owned(), Into::into)
}

/// The files that a path stands for. A path that exists is never taken as a glob.
pub fn expand(tree: &Tree, path: &Path) -> Result<Vec<Input>> {
    let (mut files, mut root) = (Vec::new(), path);
    match (
        tree.find(path),
        path.to_str().filter(|text| text.contains(['*', '?', '['])),
    ) {
        _ if path == Path::new("-") => files.push(path.to_owned()),
        (Ok(()), _) if tree.is_folder(path) => collect_folder(tree, path, &mut files)?,
        (Ok(()), _) => files.push(path.to_owned()),
        (Err(_), Some(pattern)) => {
            root = path
                .ancestors()
                .find(|folder| tree.is_folder(folder))
                .unwrap_or(Path::new(""));
            for found in tree.glob(pattern)? {
                match found {
                    folder if tree.is_folder(&folder) => collect_folder(tree, &folder, &mut files)?,
                    file => files.extend(described_collection(&file).is_none().then_some(file)),
                }
            }
        }
        (Err(error), None) => return Err(error),
    }
    ensure!(
        !files.is_empty(),
        Code::NO_SUCH_PATH,
        "{}: there is no file of documents here",
        path.display()
    );
    let input = |file: PathBuf| {
        let folders = file
            .strip_prefix(root)
            .ok()
            .and_then(Path::parent)
            .into_iter()
            .flatten();
        let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
        Input {
            partition: pairs
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
            ..tree.input(file)
        }
    };
    Ok(files.into_iter().map(input).collect())
}

/// A folder `key=value`. The value is an integer if it is written as one, and else a string.
pub fn partition_field((key, value): &(String, String)) -> (aggrow_value::Name, Constant) {
    let text = unescape(value);
    let value = match text.parse::<i64>() {
        Ok(integer) if integer.to_string() == text => Value::integer(integer),
        _ if matches!(&**value, "__HIVE_DEFAULT_PARTITION__" | "NULL") => Value::Null,
        _ => Value::String(&text),
    };
    (unescape(key).replace('\0', "").into(), Constant::new(value))
}

fn collect_folder(tree: &Tree, folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for path in tree.entries(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if tree.is_folder(&path) && (name.contains('=') || !name.starts_with(['.', '_'])) {
            collect_folder(tree, &path, files)?;
        } else if tree.is_file(&path) && collection_name(&path).is_some() {
            files.push(path);
        }
    }
    Ok(())
}
