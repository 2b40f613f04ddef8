//! Writing a file so that it is either as it was, or whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
#[cfg(target_os = "linux")]
use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};
use tempfile::NamedTempFile;

use super::{Check, Relay};
use crate::s3::{self, Upload};

#[cfg(target_os = "linux")]
const OPEN_FILES: &str = "/proc/self/fd";

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A file beside its target, which takes the target's place on [`Replacement::commit`], and is removed otherwise.
pub enum Replacement {
    Draft(NamedTempFile, PathBuf),
    /// A draft that has no name until it is whole, so that not even a killed process leaves it behind.
    #[cfg(target_os = "linux")]
    Nameless(File, PathBuf),
    /// A device, a pipe or an open descriptor, which can only be written to.
    Direct(Relay),
    Object(Box<dyn Upload>),
}

impl Replacement {
    pub fn new(path: &Path, check: &Check) -> io::Result<Replacement> {
        refuse_server(path)?;
        if s3::is_url(path) {
            let upload = s3::locate(path).and_then(|(bucket, key)| bucket.upload(key));
            return upload.map(Replacement::Object).map_err(io::Error::other);
        }
        // Following a link replaces the file that it points to, and keeps the link.
        let mut target = path.to_owned();
        for _ in 0..MAX_LINKS {
            #[cfg(unix)]
            if let Some(file) = descriptor(&target)? {
                return Relay::open(|| Ok(file), check).map(Replacement::Direct);
            }
            let Ok(next) = fs::read_link(&target) else {
                break;
            };
            target = folder_of(&target).join(next);
        }
        let existing = match fs::metadata(path) {
            Ok(metadata) if !metadata.is_file() => {
                let path = path.to_owned();
                return Relay::open(|| File::create(path), check).map(Replacement::Direct);
            }
            Ok(metadata) => {
                check_writable(path)?;
                Some(metadata)
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        let permit = |file: &File| {
            existing
                .as_ref()
                .map_or(Ok(()), |old| file.set_permissions(old.permissions()))
        };
        #[cfg(target_os = "linux")]
        if Path::new(OPEN_FILES).is_dir()
            && let Ok(file) = open(
                folder_of(&target),
                OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC,
                Mode::from(0o666),
            )
        {
            let file = file.into();
            return permit(&file).map(|()| Replacement::Nameless(file, target));
        }
        let draft = beside(&target, |name| File::create_new(name))?;
        permit(draft.as_file()).map(|()| Replacement::Draft(draft, target))
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Replacement::Draft(draft, _) => draft,
            #[cfg(target_os = "linux")]
            Replacement::Nameless(file, _) => file,
            Replacement::Direct(relay) => relay,
            Replacement::Object(upload) => upload,
        }
    }

    pub fn commit(self) -> io::Result<()> {
        match self {
            Replacement::Draft(draft, target) => draft
                .persist(target)
                .map(drop)
                .map_err(|refusal| refusal.error),
            #[cfg(target_os = "linux")]
            Replacement::Nameless(file, target) => {
                let source = format!("{OPEN_FILES}/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
                let named = beside(&target, |name| {
                    Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
                })?;
                named.persist(target).map_err(|refusal| refusal.error)
            }
            Replacement::Direct(mut relay) => relay.flush(),
            Replacement::Object(upload) => upload.commit(),
        }
    }
}

/// Its URI would pass for a folder's name, password and all.
fn refuse_server(path: &Path) -> io::Result<()> {
    match crate::live::uri(path) {
        Some(_) => Err(io::Error::other(
            "aggrow only reads from a server; write BSON for mongorestore",
        )),
        None => Ok(()),
    }
}

/// A rename needs only the right to change the folder, and root may open any file, so neither would respect its mode.
fn check_writable(file: &Path) -> io::Result<()> {
    if fs::metadata(file)?.permissions().readonly() {
        return Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            "the file is read-only, and will not be overwritten",
        ));
    }
    File::options().write(true).open(file).map(drop)
}

/// The open file that a path such as `/dev/fd/1` stands for. It is written where its descriptor stands, so that
/// `-o /dev/stdout >> log` appends.
#[cfg(unix)]
fn descriptor(path: &Path) -> io::Result<Option<File>> {
    use std::os::fd::{BorrowedFd, RawFd};

    let number = path
        .file_name()
        .and_then(|name| name.to_str()?.parse::<RawFd>().ok());
    let (Some(number), Ok(folder)) = (number, folder_of(path).canonicalize()) else {
        return Ok(None);
    };
    if Path::new("/dev/fd")
        .canonicalize()
        .is_ok_and(|own| own == folder)
    {
        fs::symlink_metadata(path)?;
        // SAFETY: the descriptor has just been seen open, and is borrowed only to be duplicated. Opening its path
        // instead would give an offset that the shell does not share, and fails for a socket.
        let borrowed = unsafe { BorrowedFd::borrow_raw(number) };
        return Ok(Some(borrowed.try_clone_to_owned()?.into()));
    }
    let is_of_another_process = folder.starts_with("/proc") && folder.ends_with("fd");
    is_of_another_process
        .then(|| File::options().append(true).open(path))
        .transpose()
}

/// Makes the folders above a file. S3 needs none.
pub fn make_folders(file: &Path) -> io::Result<()> {
    refuse_server(file)?;
    file.parent()
        .filter(|_| !s3::is_url(file))
        .map_or(Ok(()), fs::create_dir_all)
}

/// Whether S3 has an object at a path, or below it.
pub fn has_objects(url: &Path) -> aggrow_value::Result<bool> {
    let objects = s3::objects(url).map_err(|error| error.within(url.display()))?;
    Ok(objects
        .iter()
        .any(|(path, stamp)| path.starts_with(url) && (path != url || stamp.len > 0)))
}

pub fn remove_object(url: &Path) -> aggrow_value::Result<()> {
    s3::locate(url)
        .and_then(|(bucket, key)| bucket.delete(key))
        .map_err(|error| error.within(url.display()))
}

fn folder_of(file: &Path) -> &Path {
    file.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Makes something under a new name in a file's folder.
fn beside<T>(
    file: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new()
        .prefix(".aggrow-")
        .make_in(folder_of(file), make)
}

/// Compresses what is written to a file whose name ends in `.gz` or `.zst`.
pub enum Compressor<W: Write> {
    None(W),
    Gzip(GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressor<W> {
    pub fn new(path: &Path, out: W) -> io::Result<Compressor<W>> {
        Ok(
            match path.extension().map(|ending| ending.to_ascii_lowercase()) {
                Some(ending) if ending == "gz" => {
                    Compressor::Gzip(GzEncoder::new(out, flate2::Compression::fast()))
                }
                Some(ending) if ending == "zst" => {
                    let mut encoder = zstd::Encoder::new(out, 0)?;
                    encoder.include_checksum(true)?;
                    Compressor::Zstd(encoder)
                }
                _ => Compressor::None(out),
            },
        )
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Compressor::None(out) => out,
            Compressor::Gzip(out) => out,
            Compressor::Zstd(out) => out,
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Compressor::None(out) => Ok(out),
            Compressor::Gzip(out) => out.finish(),
            Compressor::Zstd(out) => out.finish(),
        }?
        .flush()
    }
}
