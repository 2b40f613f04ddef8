//! Writing a file so that it is either as it was, or whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

/// A file beside its target, which takes the target's place on [`Replacement::commit`], and is removed otherwise.
pub enum Replacement {
    Draft(NamedTempFile, PathBuf),
    /// A device or a pipe, which can only be written to.
    Direct(File),
}

impl Replacement {
    pub fn new(path: &Path) -> io::Result<Replacement> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return File::create(path).map(Replacement::Direct);
        }
        // Following a link replaces the file that it points to, and keeps the link.
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().prefix(".aggrow-").make_in(folder, |name| File::create_new(name))?;
        existing.map_or(Ok(()), |metadata| draft.as_file().set_permissions(metadata.permissions()))?;
        Ok(Replacement::Draft(draft, target))
    }

    pub fn file(&self) -> &File {
        match self {
            Replacement::Draft(draft, _) => draft.as_file(),
            Replacement::Direct(file) => file,
        }
    }

    pub fn commit(self) -> io::Result<()> {
        let Replacement::Draft(draft, target) = self else { return Ok(()) };
        draft.persist(target).map(drop).map_err(|refusal| refusal.error)
    }
}

/// Compresses what is written to a file whose name ends in `.gz` or `.zst`.
pub enum Compressor<W: Write> {
    None(W),
    Gzip(GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Compressor<W> {
    pub fn new(path: &Path, out: W) -> io::Result<Compressor<W>> {
        Ok(match path.extension().map(|ending| ending.to_ascii_lowercase()) {
            Some(ending) if ending == "gz" => Compressor::Gzip(GzEncoder::new(out, flate2::Compression::fast())),
            Some(ending) if ending == "zst" => Compressor::Zstd(zstd::Encoder::new(out, 0)?),
            _ => Compressor::None(out),
        })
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
