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
const COPY_ENDINGS: &[&str] = &["gz", "gzip", "old", "zst", "zstd"];

pub struct FileName {
    /// The name without its endings for compression, which a file shares with its compressed copy.
    pub original: String,
    pub stem: String,
    /// In lowercase, and empty if there is none.
    pub ending: String,
}

impl FileName {
    pub fn of(path: &Path) -> FileName {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut original = &*name;
        while let (rest, ending) = split_ending(original)
            && is_among(ending, COPY_ENDINGS)
        {
            original = rest;
        }
        let (stem, ending) = split_ending(without_rotation(original));
        FileName {
            original: original.to_owned(),
            stem: stem.to_owned(),
            ending: ending.to_ascii_lowercase(),
        }
    }

    pub fn has_data_ending(&self) -> bool {
        is_among(&self.ending, DATA_ENDINGS)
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

/// Takes off the `.1` of `app.log.1`, and the day or the time of `events.json-20240105`.
fn without_rotation(name: &str) -> &str {
    let is_rotation = |suffix: &str| {
        suffix.starts_with(|first: char| first.is_ascii_digit())
            && suffix
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b".-_:TZ".contains(&byte))
    };
    let ends_before = |&at: &usize| {
        let (_, ending) = split_ending(&name[..at]);
        (is_among(ending, DATA_ENDINGS) || is_among(ending, LOG_ENDINGS))
            && is_rotation(&name[at + 1..])
    };
    let mut separators = name.match_indices(['.', '-', '_']).map(|(at, _)| at);
    separators.find(ends_before).map_or(name, |at| &name[..at])
}
