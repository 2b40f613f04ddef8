//! A folder that gets all its files or none. They are written in a hidden folder inside it, and moved up at the end.
//! In S3 nothing can be moved, so they are written in their places, and removed if one fails.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use aggrow_engine::cluster::ObjectUrl;
use aggrow_io::output::make_folders;

use crate::failure::Failure;

const DRAFT_PREFIX: &str = ".aggrow-";
const INTERRUPTED: i32 = 130;

pub struct NewFolder {
    path: PathBuf,
    /// `None` in S3.
    draft: Option<DraftFolder>,
    files: Vec<PathBuf>,
}

#[derive(Clone)]
struct DraftFolder {
    path: PathBuf,
    /// The folder around it, if that was made for it.
    made: Option<PathBuf>,
}

impl DraftFolder {
    /// That of a process that was killed does not count.
    fn is_free(folder: &Path) -> io::Result<bool> {
        for entry in fs::read_dir(folder)? {
            if !entry?
                .file_name()
                .to_string_lossy()
                .starts_with(DRAFT_PREFIX)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn new(folder: &Path) -> io::Result<Option<DraftFolder>> {
        let made = (!folder.exists()).then(|| folder.to_owned());
        make_folders(&folder.join(DRAFT_PREFIX))?;
        if !DraftFolder::is_free(folder)? {
            return Ok(None);
        }
        let path = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .tempdir_in(folder)?
            .keep();
        Ok(Some(DraftFolder { path, made }))
    }

    fn remove(&self) {
        _ = fs::remove_dir_all(&self.path);
        if let Some(folder) = &self.made {
            _ = fs::remove_dir(folder);
        }
    }

    fn move_to(&self, folder: &Path) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            fs::rename(entry.path(), folder.join(entry.file_name()))?;
        }
        Ok(())
    }
}

impl NewFolder {
    pub fn new(path: &Path) -> Result<NewFolder, Failure> {
        let taken = || Failure::Usage(format!("{path:?} is not empty; name a new folder"));
        let draft = if path.to_string_lossy().starts_with("s3://") {
            if ObjectUrl(path).has_objects()? {
                return Err(taken());
            }
            None
        } else {
            Some(
                DraftFolder::new(path)
                    .map_err(|cause| Failure::io(path, &cause))?
                    .ok_or_else(taken)?,
            )
        };
        let folder = NewFolder {
            path: path.to_owned(),
            draft: draft.clone(),
            files: Vec::new(),
        };
        let interrupt = move || {
            draft.iter().for_each(DraftFolder::remove);
            std::process::exit(INTERRUPTED)
        };
        ctrlc::set_handler(interrupt)
            .map_err(|cause| Failure::io(path, &io::Error::other(cause)))?;
        Ok(folder)
    }

    /// Where to write the file of that name.
    pub fn new_file(&mut self, name: &Path) -> Result<PathBuf, Failure> {
        let shown = self.path.join(name);
        let file = self
            .draft
            .as_ref()
            .map_or(shown.clone(), |draft| draft.path.join(name));
        if self.files.contains(&file) || file.exists() {
            return Err(Failure::Usage(format!(
                "two collections would both be written to {shown:?}"
            )));
        }
        if name
            .iter()
            .any(|part| part.as_encoded_bytes().starts_with(b"."))
        {
            return Err(Failure::Usage(format!(
                "{shown:?} would be hidden, and so not read"
            )));
        }
        make_folders(&file).map_err(|cause| Failure::io(&shown, &cause))?;
        self.files.push(file.clone());
        Ok(file)
    }

    pub fn commit(mut self) -> Result<(), Failure> {
        self.files.clear();
        let moved = self
            .draft
            .iter()
            .try_for_each(|draft| draft.move_to(&self.path));
        moved.map_err(|cause| Failure::io(&self.path, &cause))
    }
}

impl Drop for NewFolder {
    fn drop(&mut self) {
        match &self.draft {
            Some(draft) => draft.remove(),
            None => self
                .files
                .iter()
                .for_each(|file| _ = ObjectUrl(file).remove()),
        }
    }
}
