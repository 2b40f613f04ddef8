//! A collection's name as the stem of a file, and back.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::file_name::FileName;

/// What mongodump writes as `%` and two digits. A space becomes `+`.
const ESCAPED_BY_MONGODUMP: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b' ')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// mongodump cuts and hashes a longer stem, and leaves the name to the metadata.
const MAX_STEM_BYTES: usize = 238;

/// The stem that mongodump gives a collection's file, and from which mongorestore takes its name. Where that would be
/// too long for a file, only what must be is escaped, which mongorestore reads alike.
pub fn collection_stem(collection: &str) -> String {
    let dumped = utf8_percent_encode(collection, ESCAPED_BY_MONGODUMP).to_string();
    let stem = if dumped.len() <= MAX_STEM_BYTES {
        dumped
    } else {
        fit_for_path(collection).replace('+', "%2B")
    };
    stem.replace(' ', "+")
}

/// A name in which what a path could not hold is written as `%` and two digits.
pub fn fit_for_path(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        if character.is_ascii_control() || "%/\\:*?\"<>|".contains(character) {
            escaped += &format!("%{:02X}", character as u8);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The name that a stem spells, with each `+` left as it is.
fn unescape(stem: &str) -> String {
    percent_decode_str(stem)
        .decode_utf8()
        .map_or_else(|_| stem.to_owned(), Into::into)
}

/// The name that mongorestore takes from a stem.
pub fn dumped_name(stem: &str) -> String {
    unescape(&stem.replace('+', " "))
}

/// The collection that a file holds by its name alone. A `+` is a space only between two words in the name of a BSON
/// file, and so not in `c++.bson`.
pub fn collection_name(name: &FileName) -> String {
    if name.ending == "bson" && !name.stem.split('+').any(str::is_empty) {
        dumped_name(&name.stem)
    } else {
        unescape(&name.stem)
    }
}

/// Whether a file's name stands for that collection, with a `+` in that of a BSON file read either way.
pub fn is_file_of(path: &Path, collection: &str) -> bool {
    let name = FileName::of(path);
    unescape(&name.stem) == collection
        || (name.ending == "bson" && dumped_name(&name.stem) == collection)
}
