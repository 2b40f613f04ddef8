//! Keeps a `notes.txt`, a script or a notebook from being read as a part of a collection.
//!
//! Any text with a few commas in each line passes for CSV, and many kinds of file are JSON. So text whose name is unlike
//! those of the other files counts only if it is JSON under an ending that says nothing, or starts as one of them does.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use aggrow_value::{Code, Result, bail};

use super::file_name::FileName;
use crate::input::Input;
use crate::json::{BYTE_ORDER_MARK, Json};

/// The endings that name no kind of file, or a kind of documents.
const OPEN_ENDINGS: &[&str] = &[
    "",
    "dat",
    "data",
    "ejson",
    "jl",
    "jsonlines",
    "ldjson",
    "log",
    "out",
    "txt",
];

#[derive(PartialEq, Eq, Hash)]
enum Start {
    /// Also that of a file that cannot be opened, which its scan will report.
    Blank,
    Binary,
    /// With the name of its first field.
    Json(Vec<u8>),
    /// With its first line.
    Text(Vec<u8>),
}

struct File<'a> {
    input: &'a Input,
    name: FileName,
}

pub fn refuse_stray_text(inputs: &[Input]) -> Result<()> {
    let stored = inputs.iter().filter(|input| !input.is_pipe());
    let files: Vec<File<'_>> = stored.map(File::new).collect();
    if files.len() < 2 {
        return Ok(());
    }
    if let Some(workbook) = files.iter().find(|file| file.name.is_workbook())
        && let Some(other) = files.iter().find(|file| !file.name.is_workbook())
    {
        bail!(
            Code::FAILED_TO_PARSE,
            "{} is a workbook, and may be a report on {} or its source; move it away, or choose files with a glob",
            workbook.input.name(),
            other.input.name()
        );
    }
    let usual_ending = usual_ending(&files);
    let is_usual = |file: &File<'_>| Some(&*file.name.ending) == usual_ending;
    let usual = || files.iter().filter(|file| is_usual(file));
    // `TODO` has the ending of `part-0` but no number, and the ending of `users` but no documents.
    let is_series = usual().any(File::is_numbered);
    let has_documents = |file: &File<'_>| matches!(file.start(), Start::Binary | Start::Json(_));
    let are_tables = !is_series && !usual().any(has_documents);
    let is_trusted = |file: &File<'_>| {
        file.name.has_data_ending() || (is_usual(file) && (are_tables || file.is_numbered()))
    };
    let mut unread_starts = files
        .iter()
        .filter(|file| is_usual(file) || matches!(&*file.name.ending, "csv" | "tsv"))
        .map(|file| (file, file.start()))
        .filter(|(file, start)| is_trusted(file) || matches!(start, Start::Json(_)));
    let mut starts = HashSet::new();
    for file in files.iter().filter(|file| !is_trusted(file)) {
        let start = match file.start() {
            Start::Blank | Start::Binary => continue,
            Start::Json(_) if is_usual(file) || is_open(&file.name.ending) => continue,
            start => start,
        };
        while !starts.contains(&start) {
            let Some((_, next)) = unread_starts.next() else {
                bail!(
                    Code::FAILED_TO_PARSE,
                    "{} is unlike the other files, and may hold no documents; move it away, choose files with a glob, \
                     or give it the ending .json or .csv to have it read",
                    file.input.name()
                );
            };
            starts.insert(next);
        }
    }
    Ok(())
}

fn is_open(ending: &str) -> bool {
    OPEN_ENDINGS.contains(&ending)
}

/// The ending that most files have, if none is named as data. In a tie an open one wins, and then the first by the
/// alphabet, so that no ending wins over `txt`.
fn usual_ending<'a>(files: &'a [File<'_>]) -> Option<&'a str> {
    if files.iter().any(|file| file.name.has_data_ending()) {
        return None;
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for file in files {
        *counts.entry(&file.name.ending).or_default() += 1;
    }
    let rank = |&(ending, count): &(&str, usize)| (Reverse(count), !is_open(ending));
    let most = counts.into_iter().min_by_key(rank);
    most.map(|(ending, _)| ending)
}

impl File<'_> {
    fn new(input: &Input) -> File<'_> {
        let name = FileName::of(&input.path);
        File { input, name }
    }

    fn is_numbered(&self) -> bool {
        self.name.stem.bytes().any(|byte| byte.is_ascii_digit())
    }

    fn start(&self) -> Start {
        let Ok(opened) = self.input.open(&Arc::default()) else {
            return Start::Blank;
        };
        let sample = &opened.sample;
        let text = sample.strip_prefix(BYTE_ORDER_MARK).unwrap_or(sample);
        if text.contains(&0) {
            return Start::Binary;
        }
        if Json::starts(sample) {
            let before_value = text.iter().take_while(|&&byte| byte != b':');
            let name = before_value.filter(|byte| byte.is_ascii_alphanumeric());
            return Start::Json(name.copied().collect());
        }
        let lines = text.split(|byte| matches!(byte, b'\r' | b'\n'));
        let first = lines.map(<[u8]>::trim_ascii).find(|line| !line.is_empty());
        first.map_or(Start::Blank, |line| Start::Text(line.to_vec()))
    }
}
