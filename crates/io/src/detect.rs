//! Opens an input, and tells its format from its first bytes.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use aggrow_column::Source;
use aggrow_value::{Error, Result};

use crate::bson::Bson;
use crate::file::{Blob, Content, io_error};
use crate::json::Json;
use crate::parquet::ParquetSource;
use crate::row_source::RowSource;

/// The endings of the files that count as collections in a folder. Those that aggrow cannot read are among them, so
/// that asking for one is refused rather than answered as if it were empty.
pub const ENDINGS: &[&str] = &["bson", "json", "jsonl", "ndjson", "parquet", "csv", "tsv", "arrow", "gz", "zst"];

const UNSUPPORTED: &[(&[u8], &str)] = &[
    (b"\x1f\x8b\x08", "gzip files; unpack it into a pipe, and read -"),
    (b"\x28\xb5\x2f\xfd", "zstd files; unpack it into a pipe, and read -"),
    (b"\x6d\xe2\x99\x81", "mongodump archives"),
    (b"ARROW1", "Arrow files"),
];

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// How messages name an input.
pub fn display_name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

pub fn open(path: &Path) -> Result<Arc<dyn Source>> {
    let name = display_name(path);
    let opened = peek(path).map_err(|cause| io_error(&cause));
    opened.and_then(|(start, content)| source(path, &name, &start, content)).map_err(|error| error.within(&name))
}

fn peek(path: &Path) -> io::Result<(Vec<u8>, Content)> {
    let mut start = Vec::new();
    let mut stream: Box<dyn Read + Send> = if is_stdin(path) {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            let blob = Blob::File(Arc::new(file), metadata.len());
            blob.reader(0).take(8).read_to_end(&mut start)?;
            return Ok((start, Content::Seekable(blob)));
        }
        Box::new(file)
    };
    (&mut stream).take(8).read_to_end(&mut start)?;
    Ok((start.clone(), Content::Stream(Box::new(Cursor::new(start).chain(stream)))))
}

fn source(path: &Path, name: &str, start: &[u8], content: Content) -> Result<Arc<dyn Source>> {
    let ending = path.extension().and_then(|ending| ending.to_str()).unwrap_or_default().to_ascii_lowercase();
    if let Some((_, what)) = UNSUPPORTED.iter().find(|(magic, _)| ending != "bson" && start.starts_with(magic)) {
        return Err(Error::unsupported(what));
    }
    Ok(match (start, ending.as_str()) {
        ([b'P', b'A', b'R', b'1', ..], _) => Arc::new(ParquetSource::open(name, seekable(content)?)?),
        ([0xFF, 0xFE, _, 0, _, 0, ..] | [0xFE, 0xFF, 0, _, 0, ..], _) if ending != "bson" => {
            return Err(Error::unsupported("UTF-16 text; save it as UTF-8"));
        }
        (_, "csv" | "tsv") => return Err(Error::unsupported("CSV files")),
        // The high byte of a document's length is a byte that no JSON text has.
        ([_, _, _, ..b'\t', ..], _) => Arc::new(RowSource::<Bson>::new(name, content)),
        _ if is_text(start) && ending != "parquet" => Arc::new(RowSource::<Json>::new(name, content)),
        (_, "parquet") => Arc::new(ParquetSource::open(name, seekable(content)?)?),
        (_, "bson") => Arc::new(RowSource::<Bson>::new(name, content)),
        _ => Arc::new(RowSource::<Json>::new(name, content)),
    })
}

fn is_text(start: &[u8]) -> bool {
    start.len() >= 4 && matches!(start.trim_ascii_start(), [b'{' | b'[', ..])
}

/// Parquet's index is at its end, so a pipe of it is read whole.
fn seekable(content: Content) -> Result<Blob> {
    match content {
        Content::Seekable(blob) => Ok(blob),
        Content::Stream(mut stream) => {
            let mut bytes = Vec::new();
            stream.read_to_end(&mut bytes).map_err(|cause| io_error(&cause))?;
            Ok(Blob::Memory(bytes.into()))
        }
    }
}
