//! Finds the files that a folder or a glob stands for. A folder is the glob `FOLDER/**`, so both follow the same rules,
//! on this machine and in S3.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use aggrow_value::{Code, Result, bail, ensure, error};
use glob::Pattern;

use super::listing::{self, Entry, Role, refuse_database};
use super::tables::TableGuard;
use super::tree::{Identity, Tree};
use crate::input::shown;

/// One part of a glob, between two slashes.
enum Step {
    /// `**`
    AnyDepth,
    Name(Pattern),
}

/// The files of a folder or a glob, which starts at `root`, in the order of their paths.
pub fn files(tree: &Tree, root: &Path, path: &Path) -> Result<Vec<PathBuf>> {
    let glob = path.strip_prefix(root).expect("it is an ancestor");
    // Only in the whole path can a URI's password be found and hidden, so no message names a part.
    let mut steps = glob
        .iter()
        .map(|part| step(&part.to_string_lossy()))
        .collect::<Result<Vec<_>>>()
        .map_err(|error| error.within(path.display()))?;
    if path.to_string_lossy().ends_with('/') {
        steps.push(Step::AnyDepth);
    }
    let mut tables = TableGuard::default();
    if glob.as_os_str().is_empty() {
        tables.check_folder(tree, root)?;
    }
    let mut walk = Walk {
        tree,
        root,
        visited: HashSet::new(),
        links: VecDeque::new(),
        files: Vec::new(),
    };
    walk.enter(root, &steps)?;
    while let Some((link, steps)) = walk.links.pop_front() {
        walk.enter(&link, steps)?;
    }
    walk.files.sort();
    walk.files.dedup();
    for file in &walk.files {
        tables.check_file(tree, file)?;
    }
    Ok(walk.files)
}

fn step(part: &str) -> Result<Step> {
    if part == "**" {
        return Ok(Step::AnyDepth);
    }
    Pattern::new(part).map(Step::Name).map_err(|cause| {
        error!(
            Code::BAD_VALUE,
            "this is no file, and no glob: {}", cause.msg
        )
    })
}

struct Walk<'a> {
    tree: &'a Tree,
    root: &'a Path,
    /// Each folder with the number of steps that were left in it, so that links cannot make the walk repeat itself.
    visited: HashSet<(Identity, usize)>,
    /// Links to folders wait until the end, so that a folder is read under its own name if the walk reaches that.
    links: VecDeque<(PathBuf, &'a [Step])>,
    files: Vec<PathBuf>,
}

impl<'a> Walk<'a> {
    fn enter(&mut self, folder: &Path, steps: &'a [Step]) -> Result<()> {
        if let Some(identity) = self.tree.identity(folder)
            && !self.visited.insert((identity, steps.len()))
        {
            return Ok(());
        }
        let entries = listing::entries(self.tree, folder)?;
        match steps {
            [] | [Step::AnyDepth] => refuse_database(entries.iter())?,
            [Step::Name(pattern)] | [Step::AnyDepth, Step::Name(pattern)] => {
                refuse_database(entries.iter().filter(|entry| matches(pattern, entry)))?
            }
            _ => {}
        }
        entries
            .iter()
            .try_for_each(|entry| self.offer(entry, steps))
    }

    /// Holds an entry against the next step.
    fn offer(&mut self, entry: &Entry, steps: &'a [Step]) -> Result<()> {
        match steps {
            [] | [Step::AnyDepth] if counts(entry)? => self.take(entry, &[]),
            [] | [Step::AnyDepth] => Ok(()),
            [Step::AnyDepth, rest @ ..] => {
                self.offer(entry, rest)?;
                if entry.is_folder && counts(entry)? {
                    self.take(entry, steps)?;
                }
                Ok(())
            }
            [Step::Name(pattern), rest @ ..] => {
                let fits = matches(pattern, entry) && (entry.is_folder || rest.is_empty());
                if fits && (asks_for(pattern, entry) || counts(entry)?) {
                    self.take(entry, rest)?;
                }
                Ok(())
            }
        }
    }

    fn take(&mut self, entry: &Entry, steps: &'a [Step]) -> Result<()> {
        let path = &entry.path;
        if !entry.is_folder {
            self.tree.find(path)?;
            ensure!(
                self.tree.is_file(path),
                Code::FILE_STREAM_FAILED,
                "{} is a pipe, a socket or a device; to read it, name it as an input of its own",
                path.display()
            );
            self.files.push(path.clone());
            return Ok(());
        }
        if !self.tree.is_link(path) {
            return self.enter(path, steps);
        }
        let target = self.tree.real_path(path);
        let holds_root = self.tree.real_path(self.root).starts_with(target);
        if !holds_root && !self.tree.is_loop(path) {
            self.links.push_back((path.clone(), steps));
        }
        Ok(())
    }
}

fn matches(pattern: &Pattern, entry: &Entry) -> bool {
    let name = entry.path.file_name().unwrap_or_default();
    pattern.matches(&name.to_string_lossy())
}

/// `*` leaves backups out, but `*.bak` asks for them.
fn asks_for(pattern: &Pattern, entry: &Entry) -> bool {
    match entry.role {
        Role::Derived => !pattern.as_str().ends_with(['*', '?']),
        role => Role::of(pattern.as_str().as_ref(), entry.is_folder) == role,
    }
}

/// Whether an entry that was not asked for is a part of the collection. It fails if that is open.
fn counts(entry: &Entry) -> Result<bool> {
    let path = shown(&entry.path);
    match entry.role {
        Role::Data => Ok(true),
        Role::Metadata | Role::Note | Role::Hidden | Role::Leftover => Ok(false),
        Role::Unfinished => bail!(
            Code::BAD_VALUE,
            "{path} is named as an unfinished file; rename or remove it, or choose files with a glob"
        ),
        Role::Derived => bail!(
            Code::BAD_VALUE,
            "{path} is named after a file beside it, and may be its backup or an unfinished copy; \
             rename or remove it, or choose files with a glob"
        ),
        Role::Underscored => bail!(
            Code::BAD_VALUE,
            "some tools read {path}, and some leave out what starts with _; \
             rename it, or choose with a glob such as [!_]* or _*"
        ),
    }
}
