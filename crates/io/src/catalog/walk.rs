//! Finds the files that a folder or a glob stands for. A folder is the glob `FOLDER/**`, so both follow the same rules,
//! on this machine and in S3.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use aggrow_value::{Code, Result, bail, ensure, error};
use glob::Pattern;

use super::file_name::FileName;
use super::listing::{self, Entry, Role};
use super::tree::{Identity, Tree};

/// One part of a glob, between two slashes.
enum Step {
    /// `**`
    AnyDepth,
    Name(Pattern),
}

/// The files below `root` that match the glob, or all if it is empty, in the order of their paths.
pub fn files(tree: &Tree, root: &Path, glob: &Path, only_folders: bool) -> Result<Vec<PathBuf>> {
    let mut steps = glob
        .iter()
        .map(|part| step(&part.to_string_lossy()))
        .collect::<Result<Vec<_>>>()?;
    if only_folders {
        steps.push(Step::AnyDepth);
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
    Ok(walk.files)
}

fn step(part: &str) -> Result<Step> {
    if part == "**" {
        return Ok(Step::AnyDepth);
    }
    Pattern::new(part)
        .map(Step::Name)
        .map_err(|cause| error!(Code::BAD_VALUE, "in the glob, {part}: {cause}"))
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
        if let [] | [Step::AnyDepth] = steps {
            refuse_database(folder, &entries)?;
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
                let name = entry.path.file_name().unwrap_or_default();
                let fits = pattern.matches(&name.to_string_lossy())
                    && (entry.is_folder || rest.is_empty());
                // `*` leaves backups out, but `*.bak` asks for them.
                let is_asked =
                    || Role::of(pattern.as_str().as_ref(), entry.is_folder) == entry.role;
                if fits && (is_asked() || counts(entry)?) {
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
        let descends = matches!(steps, [] | [Step::AnyDepth, ..]);
        if !(descends && self.is_loop(path)) {
            self.links.push_back((path.clone(), steps));
        }
        Ok(())
    }

    /// Whether a link leads to a folder that holds the link or the root, as one to `..` does.
    fn is_loop(&self, link: &Path) -> bool {
        let target = self.tree.real_path(link);
        let holds = |folder: &Path| self.tree.real_path(folder).starts_with(&target);
        holds(self.root) || link.parent().is_some_and(holds)
    }
}

/// The collections of a dump are not parts of one.
fn refuse_database(folder: &Path, entries: &[Entry]) -> Result<()> {
    let count = |is_wanted: fn(&Entry) -> bool| entries.iter().filter(|own| is_wanted(own)).count();
    let described = count(|entry| entry.role == Role::Metadata);
    let dumped = count(|entry| FileName::of(&entry.path).ending == "bson");
    ensure!(
        described < 2 || dumped < 2,
        Code::INVALID_NAMESPACE,
        "{} is a dump of several collections; give it with --db, or choose its files with a glob",
        folder.display()
    );
    Ok(())
}

/// Whether an entry that was not asked for is a part of the collection. It fails if that is open.
fn counts(entry: &Entry) -> Result<bool> {
    let path = entry.path.display();
    match entry.role {
        Role::Data => Ok(true),
        Role::Metadata | Role::Note | Role::Hidden | Role::Leftover => Ok(false),
        Role::Unfinished => bail!(
            Code::BAD_VALUE,
            "{path} is named as an unfinished file; rename or remove it, or choose files with a glob"
        ),
        Role::Underscored => bail!(
            Code::BAD_VALUE,
            "some tools read a folder such as {path}, and some leave it out; \
             rename it, or choose with a glob such as [!_]* or _*"
        ),
    }
}
