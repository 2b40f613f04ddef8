//! The files of one collection, from the paths that were given for it.
//!
//! A shell turns `sales/*/*` into many paths before aggrow sees it. Those are therefore taken together, and held to the
//! rules of the folder that they share: the same partition fields, no markers, no strays, and no file twice.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use aggrow_value::{Code, Result, bail, ensure};

use super::file_name::FileName;
use super::listing::{Entry, Role, Siblings, refuse_database};
use super::partition::{self, Partition};
use super::repeats::{Reached, without_repeats};
use super::strays::refuse_stray_text;
use super::tables::TableGuard;
use super::tree::Tree;
use super::walk;
use crate::Reading;
use crate::input::Input;

#[derive(Clone, Debug, Default)]
pub struct FileSet {
    givens: Vec<Arc<Given>>,
    /// Whether the format was given, so that no content decides it.
    has_format: bool,
    /// Choosing them opens files, and a query asks several times.
    chosen: Arc<OnceLock<Result<Vec<Input>>>>,
}

/// One path, and the files that it stands for.
#[derive(Debug)]
struct Given {
    tree: Tree,
    path: PathBuf,
    kind: Kind,
    /// The folder below which its files lie.
    root: PathBuf,
    files: Vec<Input>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Standard input, or whatever else can be read only once.
    Pipe,
    File,
    Folder,
    Glob,
}

impl FileSet {
    /// Adds a file, a folder, a glob or `-`. A path that exists is never taken as a glob.
    pub fn add(&mut self, tree: Tree, path: &Path, reading: &Arc<Reading>) -> Result<()> {
        self.givens.push(Arc::new(Given::new(tree, path, reading)?));
        self.has_format = reading.options.format.is_some();
        self.chosen = Arc::default();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.givens.is_empty()
    }

    /// Whether all that was given is such as a README, or a dump's oplog.
    pub fn has_only_notes(&self) -> bool {
        let entries = self.entries();
        entries.iter().all(|entry| entry.role == Role::Note)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> + Clone {
        self.files().map(|file| &*file.path)
    }

    pub fn files(&self) -> impl Iterator<Item = &Input> + Clone {
        self.givens.iter().flat_map(|given| &given.files)
    }

    /// The files to read, in order, with their partitions.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        self.chosen.get_or_init(|| self.choose()).clone()
    }

    fn choose(&self) -> Result<Vec<Input>> {
        let givens = self.with_data()?;
        let root = partition::base(common_root(givens.iter().copied()));
        let mut files = Vec::new();
        for given in givens {
            files.extend(given.files.iter().map(|input| Reached {
                given: &given.path,
                partition: partition::written(root, &input.path),
                input,
            }));
        }
        let files = without_repeats(files);
        ensure!(
            !files.is_empty(),
            Code::NO_SUCH_PATH,
            "{}: there is no file of documents here",
            self.givens[0].path.display()
        );
        let written: Vec<Partition<String>> =
            files.iter().map(|file| file.partition.clone()).collect();
        let with_partition = |(file, partition): (&Reached<'_>, Partition)| Input {
            partition,
            ..file.input.clone()
        };
        let typed = files.iter().zip(partition::typed(&written));
        let inputs: Vec<Input> = typed.map(with_partition).collect();
        if !self.has_format {
            refuse_stray_text(&inputs)?;
        }
        Ok(inputs)
    }

    /// A path by itself is read whatever its name. Among several, those that hold no documents are left out.
    fn with_data(&self) -> Result<Vec<&Given>> {
        if let [only] = &self.givens[..] {
            return Ok(vec![only]);
        }
        let mut tables = TableGuard::default();
        for given in self.givens.iter().filter(|own| own.kind == Kind::File) {
            tables.check_file(&given.tree, &given.path)?;
        }
        let entries = self.entries();
        refuse_database(entries.iter())?;
        // `*.bak` asks for backups.
        let are_alike = entries.iter().all(|entry| entry.role == entries[0].role);
        let mut kept = Vec::new();
        for (given, entry) in self.givens.iter().zip(&entries) {
            match entry.role {
                Role::Note | Role::Metadata => {}
                Role::Data | Role::Hidden => kept.push(&**given),
                _ if are_alike => kept.push(given),
                Role::Leftover | Role::Unfinished | Role::Underscored | Role::Derived => bail!(
                    Code::BAD_VALUE,
                    "{} is named as a backup, a marker or unfinished work, and may not belong with the other inputs; \
                     leave it out, rename it, or ask for it with a glob in quotes",
                    given.path.display()
                ),
            }
        }
        Ok(kept)
    }

    /// What was given, as if the folder that they share held it.
    fn entries(&self) -> Vec<Entry> {
        let root = common_root(self.givens.iter().map(|given| &**given));
        let siblings = Siblings::new(self.paths());
        let entry = |given: &Arc<Given>| Entry {
            path: given.path.clone(),
            is_folder: given.kind == Kind::Folder,
            role: given.role(root, &siblings),
        };
        self.givens.iter().map(entry).collect()
    }
}

impl Given {
    fn new(tree: Tree, path: &Path, reading: &Arc<Reading>) -> Result<Given> {
        let kind = match tree.find(path) {
            _ if path == Path::new("-") => Kind::Pipe,
            Ok(()) if tree.is_folder(path) => Kind::Folder,
            Ok(()) if tree.is_file(path) => Kind::File,
            Ok(()) => Kind::Pipe,
            Err(_) if path.to_string_lossy().contains(['*', '?', '[']) => Kind::Glob,
            Err(error) => return Err(error),
        };
        let root = path
            .ancestors()
            .find(|folder| tree.is_folder(folder))
            .unwrap_or(Path::new(""));
        let paths = match kind {
            Kind::Pipe | Kind::File => vec![path.to_owned()],
            Kind::Folder | Kind::Glob => walk::files(&tree, root, path)?,
        };
        ensure!(
            kind != Kind::Glob || !paths.is_empty(),
            Code::NO_SUCH_PATH,
            "{}: there is no file of documents here",
            path.display()
        );
        let mut files = Vec::new();
        for path in paths {
            let name = FileName::of(&path);
            // One such as `a.csv.zip` is a compressed file, and is opened only when it is read.
            let may_be_folder =
                name.is_pack && !name.has_data_ending() && tree.container().is_none();
            let pack = (may_be_folder && kind != Kind::Pipe).then(|| tree.of_pack(&path, reading));
            match pack.transpose()?.flatten() {
                Some(pack) => files.extend(Given::new(pack, &path, reading)?.files),
                None => files.push(tree.input(path)),
            }
        }
        Ok(Given {
            path: path.to_owned(),
            kind,
            root: root.to_owned(),
            files,
            tree,
        })
    }

    /// Its own role, unless a folder between `root` and it has one that a walk would not have entered.
    fn role(&self, root: &Path, siblings: &Siblings) -> Role {
        let own = match self.kind {
            Kind::Pipe | Kind::Glob => return Role::Data,
            Kind::Folder if self.path == root => Role::Data,
            Kind::Folder if self.tree.is_loop(&self.path) => Role::Note,
            Kind::Folder => Role::of(&self.path, true),
            Kind::File => siblings.role(&self.tree, &self.path),
        };
        if matches!(own, Role::Note | Role::Metadata) || root.has_root() != self.path.has_root() {
            return own;
        }
        let role_of_folder = |folder: &Path| {
            if self.tree.is_loop(folder) {
                Role::Leftover
            } else {
                Role::of(folder, true)
            }
        };
        let is_below_root = |folder: &&Path| folder.starts_with(root) && *folder != root;
        let folders = self.path.ancestors().skip(1).take_while(is_below_root);
        let mut roles = folders.map(role_of_folder);
        let closed = roles.find(|role| !matches!(role, Role::Data | Role::Hidden));
        closed.unwrap_or(own)
    }
}

/// The deepest folder that holds all that was given.
fn common_root<'a>(givens: impl Iterator<Item = &'a Given>) -> &'a Path {
    let stored = givens.filter(|given| given.kind != Kind::Pipe);
    let common = stored.map(|given| &*given.root).reduce(|common, root| {
        let shared = common.ancestors().find(|folder| root.starts_with(folder));
        shared.unwrap_or(Path::new(""))
    });
    common.unwrap_or(Path::new(""))
}
