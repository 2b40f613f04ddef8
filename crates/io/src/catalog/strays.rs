//! Keeps a `notes.txt` or a script from being read as a part of its folder's collection.
//!
//! Any text with a few commas in each line passes for CSV. So text whose name is unlike those of the other files counts
//! only if it is JSON, or has the header of one of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use aggrow_value::{Code, Result, bail};

use super::file_name::FileName;
use super::tree::Tree;
use crate::input::Input;
use crate::json::{BYTE_ORDER_MARK, Json};

pub fn refuse_stray_text(tree: &Tree, files: &[PathBuf]) -> Result<()> {
    let names: Vec<FileName> = files.iter().map(|file| FileName::of(file)).collect();
    let usual_ending = usual_ending(&names);
    let is_usual = |name: &FileName| name.has_data_ending() || Some(&*name.ending) == usual_ending;
    let may_be_table = |name: &FileName| {
        matches!(&*name.ending, "csv" | "tsv") || Some(&*name.ending) == usual_ending
    };
    let header = |file: &PathBuf| first_line_of_text(&tree.input(file.clone()));
    let named_files = || files.iter().zip(&names);
    let mut unread_headers = named_files()
        .filter(|(_, name)| may_be_table(name))
        .filter_map(|(file, _)| header(file));
    let mut headers = HashSet::new();
    for (file, _) in named_files().filter(|(_, name)| !is_usual(name)) {
        let Some(line) = header(file) else {
            continue;
        };
        while !headers.contains(&line) {
            let Some(next) = unread_headers.next() else {
                bail!(
                    Code::FAILED_TO_PARSE,
                    "{} is neither JSON nor a table like the other files; move it away, choose files with a glob, \
                     or give it the ending .csv to have it read",
                    file.display()
                );
            };
            headers.insert(next);
        }
    }
    Ok(())
}

/// The ending that most files have, if none is named as data. In a tie the first by the alphabet wins, and so no ending
/// wins over `txt`.
fn usual_ending(names: &[FileName]) -> Option<&str> {
    if names.iter().any(FileName::has_data_ending) {
        return None;
    }
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for name in names {
        *counts.entry(&name.ending).or_default() += 1;
    }
    let most = counts.into_iter().min_by_key(|&(_, count)| Reverse(count));
    most.map(|(ending, _)| ending)
}

/// `None` if the file is binary, blank or JSON, or cannot be opened, which its scan will report.
fn first_line_of_text(input: &Input) -> Option<Vec<u8>> {
    let sample = input.open(&Arc::default()).ok()?.sample;
    if sample.contains(&0) || Json::starts(&sample) {
        return None;
    }
    let text = sample.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&sample);
    let lines = text.split(|byte| matches!(byte, b'\r' | b'\n'));
    let first = lines.map(<[u8]>::trim_ascii).find(|line| !line.is_empty());
    first.map(<[u8]>::to_vec)
}
