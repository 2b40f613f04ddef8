//! An archive has no table of contents, so each query reads all of it. A server reads it once, and remembers where each
//! collection's blocks are. Unless the archive is compressed, those are then read as a file of BSON is.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use aggrow_value::Result;

use super::{Archive, Blocks, Chosen, Step};
use crate::input::Input;
use crate::input::file::{Blob, Content, Piece, io_error};
use crate::{Cache, Fact};

/// How much of an archive one collection is.
#[derive(Clone, Copy, Default)]
pub struct CollectionSize {
    pub count: u64,
    pub bson_bytes: u64,
    /// Its share of the file.
    pub stored_bytes: u64,
}

/// The collections whose checksums are right, by their namespaces.
struct Contents(HashMap<String, Entry>);

struct Entry {
    size: CollectionSize,
    pieces: Arc<[Piece]>,
}

impl Fact for Contents {
    fn bytes(&self) -> usize {
        let bytes = |(name, entry): (&String, &Entry)| {
            name.len() + size_of::<Entry>() + size_of_val(&*entry.pieces)
        };
        self.0.iter().map(bytes).sum()
    }
}

/// What has been read of one collection.
#[derive(Default)]
struct Found {
    count: u64,
    blocks: Vec<Range<u64>>,
}

impl Found {
    fn add(&mut self, document: Range<u64>) {
        self.count += 1;
        match self.blocks.last_mut() {
            Some(block) if block.end == document.start => block.end = document.end,
            _ => self.blocks.push(document),
        }
    }
}

/// Damage ends it, and the collections that had ended by then are still listed.
fn read(input: &Input) -> Result<Contents> {
    let opened = input
        .open(&Arc::default())
        .map_err(|cause| io_error(&cause))?;
    let mut blocks = Blocks::new(Archive::new(opened.into_stream())?);
    let mut open = HashMap::<String, Found>::new();
    let mut intact = Vec::new();
    while let Ok(Some(step)) = blocks.step() {
        match step {
            Step::Document {
                namespace,
                bytes,
                end,
            } => {
                let found = match open.get_mut(namespace) {
                    Some(found) => found,
                    None => open.entry(namespace.to_owned()).or_default(),
                };
                found.add(end - bytes.len() as u64..end);
            }
            Step::Ended {
                namespace,
                is_intact,
            } => {
                let found = open.remove(&namespace).unwrap_or_default();
                intact.extend(is_intact.then_some((namespace, found)));
            }
            Step::Border => {}
        }
    }
    let stored_share = input.len() as f64 / blocks.archive.offset as f64;
    let entry = |(namespace, Found { count, blocks })| {
        let bson_bytes = blocks.iter().map(|block| block.end - block.start).sum();
        let size = CollectionSize {
            count,
            bson_bytes,
            stored_bytes: (bson_bytes as f64 * stored_share) as u64,
        };
        (
            namespace,
            Entry {
                size,
                pieces: Piece::joined(blocks),
            },
        )
    };
    Ok(Contents(intact.into_iter().map(entry).collect()))
}

/// Takes something from the entry of the input's collection.
fn look_up<T>(input: &Input, cache: &Cache, take: impl FnOnce(String, &Entry) -> T) -> Option<T> {
    let namespace = format!(
        "{}.{}",
        input.database.as_ref()?,
        input.collection.as_ref()?
    );
    let whole = Input {
        database: None,
        collection: None,
        ..input.clone()
    };
    let contents = cache.get_or_make(std::slice::from_ref(&whole), || read(&whole));
    let contents = contents.ok()??;
    let entry = contents.0.get(&namespace)?;
    Some(take(namespace, entry))
}

pub fn size(input: &Input, cache: &Cache) -> Option<CollectionSize> {
    look_up(input, cache, |_, entry| entry.size)
}

/// The input's collection, unless it is a time series. `archive` is the input's content.
pub fn seekable(input: &Input, archive: &Blob, cache: &Cache) -> Option<Chosen> {
    look_up(input, cache, |namespace, entry| Chosen {
        namespace,
        documents: Content::Seekable(archive.pieces(&entry.pieces)),
        series: None,
    })
}
