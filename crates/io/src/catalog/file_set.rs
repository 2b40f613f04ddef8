//! The files of one collection, from the paths that were given for it.
//!
//! A shell turns `sales/*/*` into many paths before aggrow sees it. Those are therefore taken together, and give what the
//! glob itself would: the same partition fields, no markers, and no file twice.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aggrow_value::{Code, Result, bail, ensure};

use super::file_name::FileName;
use super::listing::{Role, role_in_dump};
use super::partition::{self, Partition};
use super::strays::refuse_stray_text;
use super::tree::{Identity, Tree};
use super::{tables, walk};
use crate::ReadOptions;
use crate::input::Input;

#[derive(Clone, Debug, Default)]
pub struct FileSet(Vec<Arc<Given>>);

/// One path, and the files that it stands for.
#[derive(Debug)]
struct Given {
    path: PathBuf,
    kind: Kind,
    /// The folder below which its files lie.
    root: PathBuf,
    files: Vec<File>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    File,
    Folder,
    Glob,
}

#[derive(Debug)]
struct File {
    input: Input,
    identity: Option<Identity>,
    is_link: bool,
}

impl FileSet {
    /// Adds a file, a folder, a glob or `-`. A path that exists is never taken as a glob.
    pub fn add(&mut self, tree: &Tree, path: &Path, options: &ReadOptions) -> Result<()> {
        let kind = match tree.find(path) {
            _ if path == Path::new("-") => Kind::File,
            Ok(()) if tree.is_folder(path) => Kind::Folder,
            Ok(()) => Kind::File,
            Err(_) if path.to_string_lossy().contains(['*', '?', '[']) => Kind::Glob,
            Err(error) => return Err(error),
        };
        let root = path
            .ancestors()
            .find(|folder| tree.is_folder(folder))
            .unwrap_or(Path::new(""));
        let paths = match kind {
            Kind::File => vec![path.to_owned()],
            Kind::Folder | Kind::Glob => find_files(tree, root, path, options)?,
        };
        let file = |path: PathBuf| File {
            identity: tree.identity(&path),
            is_link: tree.is_link(&path),
            input: tree.input(path),
        };
        self.0.push(Arc::new(Given {
            path: path.to_owned(),
            kind,
            root: root.to_owned(),
            files: paths.into_iter().map(file).collect(),
        }));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.0.iter().flat_map(|given| &given.files);
        files.map(|file| &*file.input.path)
    }

    /// The files to read, in order, with their partitions.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        let givens = self.with_data()?;
        let files: Vec<&File> = givens.iter().flat_map(|given| &given.files).collect();
        let root = common_root(&givens);
        let written = |file: &&File| {
            let below = file.input.path.strip_prefix(root).ok();
            let folders = below.and_then(Path::parent);
            folders.map(partition::written).unwrap_or_default()
        };
        let mut partitions: Vec<Partition<String>> = files.iter().map(written).collect();
        let repeats = repeats(&files, &partitions);
        repeats.iter().for_each(|&index| partitions[index].clear());
        let inputs = files.iter().zip(partition::typed(&partitions)).enumerate();
        Ok(inputs
            .filter(|(index, _)| !repeats.contains(index))
            .map(|(_, (file, partition))| Input {
                partition,
                ..file.input.clone()
            })
            .collect())
    }

    /// A path by itself is read whatever its name. Among several, those that hold no documents are left out.
    fn with_data(&self) -> Result<Vec<&Given>> {
        if let [only] = &self.0[..] {
            return Ok(vec![only]);
        }
        let is_local_file = |given: &&Arc<Given>| given.kind == Kind::File && given.path.is_file();
        let files = self.0.iter().filter(is_local_file);
        for folder in BTreeSet::from_iter(files.map(|given| &given.root)) {
            tables::refuse_around(&Tree::Local, folder)?;
        }
        let stems: HashSet<String> = self.paths().map(|path| FileName::of(path).stem).collect();
        let mut kept = Vec::new();
        for given in &self.0 {
            match given.role(&stems) {
                Role::Data | Role::Hidden | Role::Underscored => kept.push(&**given),
                Role::Note | Role::Metadata => {}
                Role::Leftover | Role::Unfinished => bail!(
                    Code::BAD_VALUE,
                    "{} is named as a backup or as unfinished work, and may repeat the other inputs; \
                     leave it out, or rename it to have it read",
                    given.path.display()
                ),
            }
        }
        ensure!(
            !kept.is_empty(),
            Code::NO_SUCH_PATH,
            "none of the inputs is a file of documents"
        );
        Ok(kept)
    }
}

impl Given {
    fn role(&self, stems: &HashSet<String>) -> Role {
        match self.kind {
            Kind::Glob => Role::Data,
            Kind::Folder => Role::of(&self.path, true),
            Kind::File => role_in_dump(&self.files[0].input, stems)
                .unwrap_or_else(|| Role::of(&self.path, false)),
        }
    }
}

/// The files of a folder or a glob, which starts at `root`.
fn find_files(
    tree: &Tree,
    root: &Path,
    path: &Path,
    options: &ReadOptions,
) -> Result<Vec<PathBuf>> {
    let glob = path.strip_prefix(root).expect("it is an ancestor");
    let only_folders = path.to_string_lossy().ends_with('/');
    let files = walk::files(tree, root, glob, only_folders)?;
    tables::refuse_files(tree, root, files.iter().map(PathBuf::as_path))?;
    ensure!(
        !files.is_empty(),
        Code::NO_SUCH_PATH,
        "{}: there is no file of documents here",
        path.display()
    );
    if options.format.is_none() {
        refuse_stray_text(tree, &files)?;
    }
    Ok(files)
}

/// The deepest folder that holds all that was given. The `key=value` folders below it are partitions.
fn common_root<'a>(givens: &[&'a Given]) -> &'a Path {
    let is_stored = |given: &&&Given| given.files.iter().all(|file| !file.input.is_pipe());
    let roots = givens.iter().filter(is_stored).map(|given| &*given.root);
    let common = roots.reduce(|common, root| {
        let shared = common.ancestors().find(|folder| root.starts_with(folder));
        shared.unwrap_or(Path::new(""))
    });
    common.unwrap_or(&givens[0].root)
}

/// The files that another path also leads to. The path with the most partition keys stays, and then one that is no link.
///
/// A file is read twice if the same path is given twice, or if it stands for two values of the same keys, as after a tool
/// has linked the equal files of two partitions.
fn repeats(files: &[&File], partitions: &[Partition<String>]) -> HashSet<usize> {
    let mut best_first: Vec<usize> = (0..files.len()).collect();
    best_first.sort_by_key(|&index| (Reverse(partitions[index].len()), files[index].is_link));
    let keys = |index: usize| partitions[index].iter().map(|(key, _)| key);
    let mut best: HashMap<&Identity, usize> = HashMap::new();
    let mut seen = HashSet::new();
    let mut repeats = HashSet::new();
    for index in best_first {
        let Some(identity) = &files[index].identity else {
            continue;
        };
        let first = *best.entry(identity).or_insert(index);
        let is_same_path = files[index].input.path == files[first].input.path;
        let is_new_partition =
            keys(index).eq(keys(first)) && seen.insert((identity, &partitions[index]));
        if !is_same_path && !is_new_partition {
            repeats.insert(index);
        }
    }
    repeats
}
