//! A *pack* is a zip or a tar file. It is read as the folder that unpacking it would make, so that its members have
//! paths such as `backup.zip/dump/shop/orders.bson`. No file is ever made under such a name.
//!
//! A member of a zip is decompressed as it is read. A compressed tar has no index, and is decompressed once, into a
//! temporary file without a name; its members are then stretches of that file.

#[cfg(feature = "packs")]
mod tar;
#[cfg(feature = "packs")]
mod zip;

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use aggrow_value::{Code, Error, error};
use serde::{Deserialize, Serialize};

use super::file::Content;
use super::{Input, Opened, Stamp};
use crate::cache::Version;
use crate::catalog::holds_documents;
use crate::{Reading, workbook};

/// Where the header of a tar has its signature.
const TAR_SIGNATURE_AT: usize = 257;

/// Those that some catalog still holds. A server lists its path anew for each command.
static OPEN: Mutex<Vec<OpenPack>> = Mutex::new(Vec::new());

struct OpenPack {
    path: PathBuf,
    version: Version,
    pack: Weak<Pack>,
}

#[derive(Clone, Copy)]
pub enum PackKind {
    Zip,
    Tar,
}

impl PackKind {
    pub fn of(start: &[u8], ending: &str) -> Option<PackKind> {
        let signature = start.get(TAR_SIGNATURE_AT..).unwrap_or_default();
        match start {
            _ if workbook::is_office_file(start, ending) => None,
            // A member, or the end of an empty one.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(PackKind::Zip),
            _ if signature.starts_with(b"ustar\x0000") || signature.starts_with(b"ustar  \0") => {
                Some(PackKind::Tar)
            }
            _ => None,
        }
    }
}

pub struct Pack {
    /// Its files, by their paths inside it.
    members: BTreeMap<PathBuf, PackMember>,
}

struct PackMember {
    len: u64,
    open: Box<dyn Fn() -> io::Result<Content> + Send + Sync>,
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pack of {} files", self.members.len())
    }
}

/// The pack that an input is a member of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Container {
    pub file: Box<Input>,
    /// Another process opens it again.
    #[serde(skip)]
    pack: Option<Arc<Pack>>,
}

impl Container {
    /// `None` if the file is no pack.
    pub fn of(file: Input, reading: &Arc<Reading>) -> io::Result<Option<Container>> {
        let pack = Pack::shared(&file, reading)?;
        Ok(pack.map(|pack| Container {
            file: Box::new(file),
            pack: Some(pack),
        }))
    }

    pub fn stamps(&self) -> BTreeMap<PathBuf, Stamp> {
        let members = self.pack.iter().flat_map(|pack| &pack.members);
        let stamped =
            |(path, member): (&PathBuf, &PackMember)| (self.file.path.join(path), member.stamp());
        members.map(stamped).collect()
    }

    /// The member with that whole path, if there is one.
    pub fn member(&self, path: PathBuf, reading: &Arc<Reading>) -> io::Result<Option<Input>> {
        let pack = self.pack(reading)?;
        let stamp = self.find(&pack, &path).map(PackMember::stamp);
        Ok(stamp.map(|stamp| Input {
            stamp: Some(stamp),
            container: Some(self.clone()),
            ..Input::new(path)
        }))
    }

    pub fn open(&self, path: &Path, reading: &Arc<Reading>) -> io::Result<Content> {
        let pack = self.pack(reading)?;
        let member = self.find(&pack, path).ok_or(io::ErrorKind::NotFound)?;
        (member.open)()
    }

    fn find<'a>(&self, pack: &'a Pack, path: &Path) -> Option<&'a PackMember> {
        pack.members.get(path.strip_prefix(&self.file.path).ok()?)
    }

    fn pack(&self, reading: &Arc<Reading>) -> io::Result<Arc<Pack>> {
        match &self.pack {
            Some(pack) => Ok(pack.clone()),
            None => Pack::shared(&self.file, reading)?
                .ok_or_else(|| io::Error::other("its pack has changed since the query began")),
        }
    }
}

impl PackMember {
    fn stamp(&self) -> Stamp {
        Stamp {
            len: self.len,
            tag: None,
        }
    }
}

impl Pack {
    fn shared(file: &Input, reading: &Arc<Reading>) -> io::Result<Option<Arc<Pack>>> {
        let all = || OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let version = Version::of(file);
        let is_same =
            |own: &&OpenPack| own.path == file.path && Some(&own.version) == version.as_ref();
        if let Some(pack) = all()
            .iter()
            .filter(is_same)
            .find_map(|own| own.pack.upgrade())
        {
            return Ok(Some(pack));
        }
        // The reader of a file that cannot be opened will say why.
        let Ok(opened) = file.decompressed(reading) else {
            return Ok(None);
        };
        let Some(kind) = PackKind::of(&opened.sample, &file.ending()) else {
            return Ok(None);
        };
        let pack = Arc::new(Pack::list(kind, opened, reading)?);
        let mut all = all();
        all.retain(|own| own.pack.strong_count() > 0);
        all.extend(version.map(|version| OpenPack {
            path: file.path.clone(),
            version,
            pack: Arc::downgrade(&pack),
        }));
        Ok(Some(pack))
    }

    #[cfg(feature = "packs")]
    pub fn list(kind: PackKind, opened: Opened, reading: &Reading) -> io::Result<Pack> {
        let blob = opened.into_local_blob(reading)?.uncounted();
        let named = match kind {
            PackKind::Zip => zip::members(&blob)?,
            PackKind::Tar => tar::members(&blob)?,
        };
        // Of two with one name the later counts, as after unpacking.
        let mut members = BTreeMap::new();
        for (name, member) in named {
            members.insert(member_path(&name)?, member);
        }
        Ok(Pack { members })
    }

    #[cfg(not(feature = "packs"))]
    pub fn list(_: PackKind, _: Opened, _: &Reading) -> io::Result<Pack> {
        Err(left_out())
    }

    /// For a pack that stands where a file does.
    pub fn only_file(&self) -> io::Result<Content> {
        let mut files = self
            .members
            .iter()
            .filter(|(path, _)| holds_documents(path));
        let refusal = |count| {
            let advice = "a pack of several is read only if it is given by its own path";
            refused(error!(Code::BAD_VALUE, "it has {count} files; {advice}"))
        };
        match (files.next(), files.count()) {
            (Some((_, only)), 0) => (only.open)(),
            (first, others) => Err(refusal(others + usize::from(first.is_some()))),
        }
    }
}

fn refused(error: Error) -> io::Error {
    io::Error::other(error)
}

#[cfg(not(feature = "packs"))]
pub fn left_out() -> io::Error {
    refused(Error::unsupported(
        "zip, tar, xz or bzip2 without the Cargo feature \"packs\"",
    ))
}

/// Some programs of Windows write backslashes.
#[cfg(feature = "packs")]
fn member_path(name: &str) -> io::Result<PathBuf> {
    let parts = name
        .split(['/', '\\'])
        .filter(|part| !matches!(*part, "" | "."));
    if parts.clone().any(|part| part == "..") || parts.clone().next().is_none() {
        let name = crate::excerpt::excerpt(name);
        return Err(refused(error!(
            Code::BAD_VALUE,
            "the name of its member {name:?} leads out of it"
        )));
    }
    Ok(parts.collect())
}

#[cfg(feature = "packs")]
impl PackMember {
    /// A link may lead anywhere, and leaving it out could leave out documents.
    fn link() -> PackMember {
        let cause = "it is a link or a special file, which is not followed in a pack";
        PackMember {
            len: 0,
            open: Box::new(move || Err(io::Error::other(cause))),
        }
    }
}
