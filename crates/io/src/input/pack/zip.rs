//! The members of a zip file. Each is checked against its checksum as its last byte is read.

use std::io::{self, Read};

use self_cell::{MutBorrow, self_cell};
use zip::ZipArchive;
use zip::read::ZipFile;
use zip::result::ZipError;

use super::PackMember;
use crate::input::compression::{DECODER_BYTES, Decompressing};
use crate::input::file::{Blob, BlobReader, Content, Stream};

type Borrowed<'a> = ZipFile<'a, BlobReader>;

self_cell!(
    /// A member beside the copy of the archive that it borrows.
    struct Unzipping {
        owner: MutBorrow<ZipArchive<BlobReader>>,
        #[not_covariant]
        dependent: Borrowed,
    }
);

impl Read for Unzipping {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with_dependent_mut(|_, file| file.read(buffer))
    }
}

fn worded(cause: ZipError) -> io::Error {
    match cause {
        ZipError::Io(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => cause,
        ZipError::Io(_) | ZipError::InvalidArchive(_) => {
            io::Error::other(format!("the zip file is damaged or incomplete: {cause}"))
        }
        _ => io::Error::other(format!("cannot unpack its zip data: {cause}")),
    }
}

pub fn members(blob: &Blob) -> io::Result<Vec<(String, PackMember)>> {
    let archive = ZipArchive::new(blob.reader(0)).map_err(worded)?;
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(worded)?;
        let name = entry.name().map_err(worded)?.into_owned();
        if entry.is_dir() {
            continue;
        }
        let own = archive.clone();
        let open = move || {
            let decoder = Unzipping::try_new(MutBorrow::new(own.clone()), |archive| {
                archive.borrow_mut().by_index(index)
            });
            let member = Decompressing {
                codec: "zip",
                decoder: decoder.map_err(worded)?,
            };
            Ok(Content::Stream(Stream::new(member, DECODER_BYTES)))
        };
        let member = match entry.is_symlink() {
            true => PackMember::link(),
            false => PackMember {
                len: entry.size(),
                open: Box::new(open),
            },
        };
        members.push((name, member));
    }
    Ok(members)
}
