//! Reads a file once, however many links, folders and globs lead to it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::partition::Partition;
use super::tree::Identity;
use crate::input::Input;

/// One way to a file.
pub struct Reached<'a> {
    /// The path that was given, and led to it.
    pub given: &'a Path,
    pub input: &'a Input,
    pub partition: Partition<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Target<'a> {
    Local(Identity),
    /// An object in S3, or standard input.
    Named(&'a Path),
}

pub fn without_repeats(files: Vec<Reached<'_>>) -> Vec<Reached<'_>> {
    let mut ways: HashMap<Target<'_>, Vec<usize>> = HashMap::new();
    for (index, file) in files.iter().enumerate() {
        let path = &file.input.path;
        let target = Identity::of(path).map_or(Target::Named(path), Target::Local);
        ways.entry(target).or_default().push(index);
    }
    let repeated: HashSet<usize> = ways
        .into_values()
        .filter(|ways| ways.len() > 1)
        .flat_map(|ways| repeats(&files, ways))
        .collect();
    let numbered = files.into_iter().enumerate();
    let kept = numbered.filter(|(index, _)| !repeated.contains(index));
    kept.map(|(_, file)| file).collect()
}

/// The ways to one file that do not count. That with the most partition keys does, and then that with the fewest links.
///
/// Another counts if the same path was given again, or if the file lies in a second folder with other values of the same
/// keys, as after a tool has linked the equal files of two partitions.
fn repeats(files: &[Reached<'_>], mut ways: Vec<usize>) -> Vec<usize> {
    ways.sort_by_cached_key(|&index| {
        let file = &files[index];
        let links = file.input.path.ancestors().filter(|own| own.is_symlink());
        (Reverse(file.partition.len()), links.count())
    });
    let keys = |index: usize| files[index].partition.iter().map(|(key, _)| key);
    let best = ways[0];
    let mut counted = HashSet::new();
    let mut folders = HashSet::new();
    let mut partitions = HashSet::new();
    ways.retain(|&index| {
        let file = &files[index];
        let way = (file.given, &file.input.path);
        let is_other_partition = keys(index).eq(keys(best))
            && folders.insert(file.input.path.parent().and_then(Identity::of))
            && partitions.insert(&file.partition);
        if is_other_partition {
            counted.insert(way);
        }
        !counted.contains(&way)
    });
    ways
}
