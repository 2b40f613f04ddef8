//! The parts of a file's name.
//!
//! ```text
//! orders.json.2.gz      stem "orders", ending "json", rotation ".2", compression ".gz"
//! ```

use std::path::Path;

/// The endings that say that a file holds documents. Its content still decides how it is read.
const DATA_ENDINGS: &[&str] = &[
    "arrow", "arrows", "bson", "csv", "feather", "json", "jsonl", "ndjson", "parq", "parquet",
    "pq", "tsv",
];

/// Other endings that a rotated file may have before its number or its day.
const LOG_ENDINGS: &[&str] = &["log", "out", "txt"];

/// What is added to a file's name when it is compressed, or set aside as it is.
const COPY_ENDINGS: &[&str] = &["bz2", "gz", "gzip", "old", "xz", "zst", "zstd"];

/// The same for a zip or a tar, which may hold more than one file.
const PACK_ENDINGS: &[&str] = &["tar", "tbz", "tbz2", "tgz", "txz", "tzst", "zip"];

const WORKBOOK_ENDINGS: &[&str] = &["xlsm", "xlsx"];

pub struct FileName {
    /// The name without its endings for compression, which a file shares with its compressed copy.
    pub original: String,
    pub stem: String,
    /// In lowercase, and empty if there is none.
    pub ending: String,
    pub is_pack: bool,
}

impl FileName {
    pub fn of(path: &Path) -> FileName {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut original = &*name;
        let mut is_pack = false;
        while let (rest, ending) = split_ending(original)
            && (is_among(ending, COPY_ENDINGS) || is_among(ending, PACK_ENDINGS))
        {
            is_pack |= is_among(ending, PACK_ENDINGS);
            original = rest;
        }
        let (stem, ending) = split_ending(without_rotation(original));
        FileName {
            original: original.to_owned(),
            stem: stem.to_owned(),
            ending: ending.to_ascii_lowercase(),
            is_pack,
        }
    }

    /// That of `orders.json`, for `orders.json.tmp` or `orders.json.bak.1`.
    pub fn without_additions(self) -> FileName {
        let mut names = beginnings(&self.original).map(|(start, _)| FileName::of(start.as_ref()));
        let named_as_data = names.find(FileName::has_data_ending);
        named_as_data.unwrap_or_else(|| FileName::of(self.stem.as_ref()))
    }

    pub fn has_data_ending(&self) -> bool {
        is_among(&self.ending, DATA_ENDINGS)
    }

    pub fn is_workbook(&self) -> bool {
        is_among(&self.ending, WORKBOOK_ENDINGS)
    }

    /// For `NAME.metadata.json`, the stem of the file that it describes.
    pub fn described_stem(&self) -> Option<&str> {
        self.stem
            .strip_suffix(".metadata")
            .filter(|_| self.ending == "json")
    }
}

pub fn is_among(word: &str, known: &[&str]) -> bool {
    known.iter().any(|own| own.eq_ignore_ascii_case(word))
}

/// What follows the last dot is an ending unless it starts with a digit, as in `sales.2024`.
fn split_ending(name: &str) -> (&str, &str) {
    let is_ending = |ending: &str| ending.starts_with(|first: char| !first.is_ascii_digit());
    name.rsplit_once('.')
        .filter(|(_, ending)| is_ending(ending))
        .unwrap_or((name, ""))
}

/// Each way to cut a name at a separator: what comes before it, and the rest from it on.
pub fn beginnings(name: &str) -> impl Iterator<Item = (&str, &str)> {
    let separators = name.match_indices(['.', '-', '_', ' ']);
    separators.map(|(at, _)| name.split_at(at))
}

/// Whether what follows a name is a separator and a number, a day or a time.
pub fn is_rotation(rest: &str) -> bool {
    let is_stamp = |byte: u8| byte.is_ascii_digit() || b".-_:TZ".contains(&byte);
    rest[1..].starts_with(|first: char| first.is_ascii_digit()) && rest.bytes().all(is_stamp)
}

/// Takes off the `.1` of `app.log.1`, and the day or the time of `events.json-20240105`.
fn without_rotation(name: &str) -> &str {
    let is_rotated = |&(start, rest): &(&str, &str)| {
        let (_, ending) = split_ending(start);
        (is_among(ending, DATA_ENDINGS) || is_among(ending, LOG_ENDINGS)) && is_rotation(rest)
    };
    let rotated = beginnings(name).find(is_rotated);
    rotated.map_or(name, |(start, _)| start)
}
