//! Collections that have no file: those that the caller provides, and those of a server.

use std::fmt;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_column::{Column, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{PathSet, Result};
use arrow::array::RecordBatch;
use bytes::Bytes;

use crate::batches::{ROW_BITS, Typed, morsels, typing};
use crate::bson::Bson;
use crate::chunking::row_source::RowSource;
use crate::input::file::{Blob, Content};
use crate::live::{Chunks, Find, LiveCollection};
use crate::{ReadOptions, Reading};

pub type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

type Open = dyn Fn(&ScanRequest) -> Result<RecordBatches> + Send + Sync;

/// Gives the chunk with that number, or `None` after the last.
type Feed = dyn Fn(usize, &ScanRequest) -> Result<Option<Bytes>> + Send + Sync;

#[derive(Clone)]
pub enum Provided {
    Bson(Bytes),
    /// BSON that is asked for a chunk at a time, and only as far as it is needed.
    Fed(Arc<Feed>),
    /// BSON in the first so many bytes of a file, which may grow meanwhile.
    Spooled(Arc<File>, u64),
    Table(Arc<[RecordBatch]>),
    Stream(Arc<Open>),
    Live(Arc<dyn LiveCollection>),
}

impl fmt::Debug for Provided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Provided::Bson(bytes) => write!(f, "{} bytes of BSON", bytes.len()),
            Provided::Fed(_) => f.write_str("a stream of BSON"),
            Provided::Spooled(_, len) => write!(f, "{len} bytes of BSON in a file"),
            Provided::Table(batches) => write!(f, "{} record batches", batches.len()),
            Provided::Stream(_) => f.write_str("a stream of record batches"),
            Provided::Live(collection) => collection.fmt(f),
        }
    }
}

impl Provided {
    pub fn source(self, name: String, reading: &Arc<Reading>) -> Result<Arc<dyn Source>> {
        let bson =
            |blob| RowSource::new(&name, Content::Seekable(blob), Bson::new(reading), reading);
        Ok(match self {
            Provided::Bson(bytes) => Arc::new(bson(Blob::of(bytes))),
            Provided::Spooled(file, len) => Arc::new(bson(Blob::new(file, len, Arc::default()))),
            Provided::Fed(feed) => Arc::new(Fed {
                name,
                feed,
                reading: reading.clone(),
            }),
            Provided::Table(batches) => {
                let batches = batches
                    .iter()
                    .cloned()
                    .map(typing(reading))
                    .collect::<Result<_>>();
                Arc::new(Table {
                    batches: batches.map_err(|error| error.within(&name))?,
                    name,
                })
            }
            Provided::Live(collection) => Arc::new(Live {
                collection,
                reading: reading.clone(),
            }),
            Provided::Stream(open) => Arc::new(Stream {
                name,
                open,
                reading: reading.clone(),
            }),
        })
    }
}

struct Table {
    name: String,
    batches: Vec<Typed>,
}

impl Source for Table {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let has_cut_off = request.dynamic_filter.is_some();
        let all = morsels(
            &self.name,
            self.batches.clone().into_iter().map(Ok).enumerate(),
            request,
        );
        if !has_cut_off {
            return all;
        }
        // Tables often rise or fall with the key. One end then gives a threshold that spares nearly all other rows.
        let mut all: Vec<Morsel> = all.collect();
        let last = all.pop();
        Box::new(last.into_iter().chain(all))
    }

    fn can_fetch(&self) -> bool {
        self.batches
            .iter()
            .all(|typed| typed.batch.num_rows() as u64 >> ROW_BITS == 0)
    }

    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column> {
        let parts = row_ids
            .chunk_by(|a, b| a >> ROW_BITS == b >> ROW_BITS)
            .map(|ids| {
                let index = (ids[0] >> ROW_BITS) as usize;
                let rows = ids.iter().map(|&id| id as u32 as usize);
                let place = format_args!("{}, record batch {index}", self.name);
                self.batches[index]
                    .fetch(rows, paths)
                    .map_err(|error| error.within(place))
            });
        Ok(Column::concat(&parts.collect::<Result<Vec<_>>>()?))
    }
}

struct Fed {
    name: String,
    feed: Arc<Feed>,
    reading: Arc<Reading>,
}

impl Source for Fed {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let feed = self.feed.clone();
        let own = request.clone();
        let chunks = (0..).map_while(move |number| feed(number, &own).transpose());
        morsels_of_chunks(&self.name, Box::new(chunks), &self.reading, request)
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}

/// A morsel for each chunk, up to the first error.
fn morsels_of_chunks(
    name: &str,
    mut chunks: Chunks,
    reading: &Arc<Reading>,
    request: Arc<ScanRequest>,
) -> Morsels {
    let name = name.to_owned();
    let reading = reading.clone();
    let mut offset = 0;
    let mut has_failed = false;
    Box::new((0..).map_while(move |number| {
        if has_failed {
            return None;
        }
        let chunk = match chunks.next()? {
            Ok(chunk) => chunk,
            Err(error) => {
                has_failed = true;
                return Some(Morsel::failed(number, error));
            }
        };
        let start = offset;
        offset += chunk.len() as i64;
        let content = Content::Seekable(Blob::of(chunk));
        let rows = RowSource::new(&name, content, Bson::new(&reading), &reading);
        let batches = rows.scan(request.clone()).flat_map(|morsel| morsel.batches);
        let batches = batches.map(move |batch| Ok(batch?.with_row_ids_from(start)));
        Some(Morsel::new(number, batches))
    }))
}

struct Live {
    collection: Arc<dyn LiveCollection>,
    reading: Arc<Reading>,
}

impl Live {
    fn chunks(&self, request: &Arc<ScanRequest>) -> Result<Chunks> {
        let needs_storage_order = self.reading.needs_storage_order.load(Relaxed);
        let find = Find::new(
            request,
            self.collection.metadata()?.get(),
            needs_storage_order,
        );
        if find.filter.is_none() && find.projection.is_none() {
            (self.reading.total_bytes).fetch_add(self.bytes().unwrap_or(0), Relaxed);
        }
        self.collection.find(find, request)
    }
}

impl Source for Live {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let name = self.collection.name();
        let chunks = self.chunks(&request);
        let chunks = chunks.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
        let place = name.clone();
        let progress = self.reading.clone();
        let chunks = chunks.map(move |chunk| {
            let chunk = chunk.map_err(|error| error.within(&place))?;
            progress.read_bytes.fetch_add(chunk.len() as u64, Relaxed);
            Ok(chunk)
        });
        // Its documents have been imported already. A view may well have its `_id` last.
        let options = ReadOptions {
            keeps_id_in_place: true,
            ..ReadOptions::default()
        };
        morsels_of_chunks(
            &name,
            Box::new(chunks),
            &Arc::new(Reading::new(options)),
            request,
        )
    }

    fn bytes(&self) -> Option<u64> {
        self.collection.bytes()
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}

struct Stream {
    name: String,
    open: Arc<Open>,
    reading: Arc<Reading>,
}

impl Source for Stream {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let mut typed = typing(&self.reading);
        match (self.open)(&request) {
            Ok(batches) => morsels(
                &self.name,
                batches.map(move |batch| typed(batch?)).enumerate(),
                request,
            ),
            Err(error) => Box::new(std::iter::once(Morsel::failed(0, error.within(&self.name)))),
        }
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}
