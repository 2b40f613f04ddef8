//! Reads `feb.json` and `feb.json.gz` once. `gzip --keep` and `zstd` leave a file beside its compressed copy, and
//! unpacking leaves a pack beside its files.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use aggrow_value::{Code, Result, ensure};

use super::file_name::FileName;
use crate::input::Input;
use crate::input::file::{Stream, io_error};

const BUFFER_BYTES: usize = 1 << 16;

/// The path that a file shares with its compressed copies.
pub fn original_path(input: &Input) -> PathBuf {
    let name = FileName::of(&input.path);
    input.path.with_file_name(name.original)
}

/// Where unpacking puts a member: beside its pack, or in a folder that is named after that.
fn unpacked_paths(input: &Input) -> Option<[PathBuf; 2]> {
    let pack = &input.container.as_ref()?.file.path;
    let inner = input.path.strip_prefix(pack).ok()?;
    let folder = pack.with_file_name(FileName::of(pack).original);
    Some([pack.with_file_name(inner), folder.join(inner)])
}

/// Keeps the first of a file and its copies. If they differ, one may be stale or unfinished, which is an error.
pub fn without_copies(inputs: &[Input]) -> Result<Vec<Input>> {
    let path_of = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
    let mut by_stem = HashMap::new();
    for input in inputs {
        let name = FileName::of(&input.path);
        if name.has_data_ending() {
            let stem = path_of(input.path.with_file_name(name.stem));
            by_stem.entry(stem).or_insert(input);
        }
    }
    let loose = inputs.iter().filter(|input| input.container.is_none());
    let loose: HashSet<PathBuf> = loose.map(|input| path_of(input.path.clone())).collect();
    let source_of = |input: &Input| {
        let mut unpacked = unpacked_paths(input).into_iter().flatten().map(path_of);
        if let Some(unpacked) = unpacked.find(|path| loose.contains(path)) {
            return unpacked;
        }
        let original = original_path(input);
        let is_packed = original != input.path;
        let original = path_of(original);
        match by_stem.get(&original) {
            // `feb.gz` is named after `feb.json`.
            Some(source) if is_packed => path_of(original_path(source)),
            _ => original,
        }
    };
    let mut firsts: HashMap<PathBuf, &Input> = HashMap::new();
    let mut kept = Vec::new();
    for input in inputs {
        match firsts.entry(source_of(input)) {
            Entry::Occupied(first) if first.get().path != input.path => ensure!(
                have_same_content(first.get(), input)?,
                Code::BAD_VALUE,
                "{} is named as a copy of {}, but their contents differ; remove one, or rename it to have both read",
                input.name(),
                first.get().name()
            ),
            entry => {
                entry.or_insert(input);
                kept.push(input.clone());
            }
        }
    }
    Ok(kept)
}

fn have_same_content(left: &Input, right: &Input) -> Result<bool> {
    let mut left = Unpacked::open(left)?;
    let mut right = Unpacked::open(right)?;
    loop {
        let ours = left.peek()?;
        let theirs = right.peek()?;
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        left.stream.consume(length);
        right.stream.consume(length);
    }
}

struct Unpacked<'a> {
    input: &'a Input,
    stream: BufReader<Stream>,
}

impl Unpacked<'_> {
    fn open(input: &Input) -> Result<Unpacked<'_>> {
        let opened = input
            .open(&Arc::default())
            .map_err(|cause| io_error(&cause).within(input.name()))?;
        Ok(Unpacked {
            input,
            stream: BufReader::with_capacity(BUFFER_BYTES, opened.into_stream()),
        })
    }

    fn peek(&mut self) -> Result<&[u8]> {
        self.stream
            .fill_buf()
            .map_err(|cause| io_error(&cause).within(self.input.name()))
    }
}
