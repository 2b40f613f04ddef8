//! The members of a tar file. Each is a stretch of it, and is read in parallel as any file is.

use std::io;

use tar::{Archive, EntryType};

use super::PackMember;
use crate::input::file::{Blob, Content, Piece};

const BLOCK_BYTES: u64 = 512;

pub fn members(blob: &Blob) -> io::Result<Vec<(String, PackMember)>> {
    let damaged =
        |cause| io::Error::other(format!("the tar file is damaged or incomplete: {cause}"));
    let mut archive = Archive::new(blob.reader(0));
    let mut members = Vec::new();
    let mut end = 0;
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        let start = entry.raw_file_position();
        let len = entry.size();
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        end = start;
        let member = match entry.header().entry_type() {
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            EntryType::Regular | EntryType::Continuous => {
                end = start.saturating_add(len);
                let content = blob.pieces(&Piece::joined(Vec::from_iter(Some(start..end))));
                let open = Box::new(move || Ok(Content::Seekable(content.clone())));
                PackMember { len, open }
            }
            _ => PackMember::link(),
        };
        members.push((name, member));
    }
    // Only the empty block at its end shows that no member is missing.
    if blob.len().saturating_sub(end) < BLOCK_BYTES {
        return Err(io::Error::other(
            "the tar file is incomplete: it is cut off",
        ));
    }
    Ok(members)
}
