//! Reads a collection through several cursors at once, each on a range of its `_id` index, and gives their documents in
//! the order of the ranges.
//!
//! ```text
//! bounds    each is found by skipping so many keys of the index from the one before
//! ranges    [ ..b1)   [b1..b2)   [b2..b3)   …   [bn.. ]        a few are under way
//! ```
//!
//! The bounds are those of the index, `min` and `max`, and not conditions, which would match only `_id`s of their own
//! type. One cursor reads instead where there is a filter, so that the server can choose an index; and where `_id` does not
//! rise in the order of storage, since ranges would then jump about the disk, and give another order than mongodump's.

use std::sync::Arc;

use aggrow_column::{Reservation, ScanRequest, Threshold};
use aggrow_value::bson::Elements;
use aggrow_value::{Code, Error, Result, error};
use bytes::Bytes;
use futures_util::TryStreamExt;
use mongodb::Collection;
use mongodb::bson::{Document, RawBsonRef, RawDocumentBuf, doc};
use mongodb::options::{FindOptions, Hint};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::connection::worded;
use super::{Chunks, Find};
use crate::network::{Pending, runtime};

/// About how much of a collection one range is, and one reply. More spares round trips, and takes memory.
const RANGE_BYTES: Threshold = Threshold::new(4 << 20, 16 << 10);
/// A range takes at most one part in so many of the memory.
const RANGE_FRACTION: usize = 64;
const RANGES_AHEAD: usize = 3;
/// A collection of fewer ranges is not divided.
const MIN_RANGES: u64 = 4;
/// How many documents at each end show whether `_id` rises.
const PROBED_DOCUMENTS: i64 = 256;

#[derive(Clone, Copy)]
pub struct Size {
    pub documents: u64,
    pub bytes: u64,
}

impl Size {
    pub fn is_large(self) -> bool {
        self.bytes >= MIN_RANGES * RANGE_BYTES.get() as u64
    }
}

/// One cursor's chunks. `None` follows the last, so that a task which has died is not taken for an end.
type RangeChunks = Receiver<Result<Option<Bytes>>>;

fn lost() -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "the connection to MongoDB was lost"
    )
}

fn id_index() -> Hint {
    Hint::Keys(doc! {"_id": 1})
}

fn parsed(bytes: Vec<u8>) -> Result<Document> {
    Document::from_reader(&bytes[..]).map_err(|cause| error!(Code::BAD_VALUE, "{cause}"))
}

pub fn read(
    collection: Collection<RawDocumentBuf>,
    find: Find,
    size: Option<Size>,
    may_divide: bool,
    request: &Arc<ScanRequest>,
) -> Result<Chunks> {
    let range_bytes = RANGE_BYTES
        .get()
        .min(request.memory.limit() / RANGE_FRACTION);
    let range_documents = |size: Size| {
        let document_bytes = size.bytes / size.documents.max(1);
        (range_bytes as u64 / document_bytes.max(1)).max(1) as u32
    };
    let mut options = FindOptions::default();
    options.projection = find.projection.map(parsed).transpose()?;
    options.batch_size = size.map(range_documents);
    let query = RangeQuery {
        collection,
        filter: find.filter.map(parsed).transpose()?.unwrap_or_default(),
        options,
    };
    let (sender, ranges) = mpsc::channel(RANGES_AHEAD);
    let mut reservation = request.memory.reserve();
    reservation.set((RANGES_AHEAD + 1) * range_bytes);
    Ok(Box::new(ChunkReader {
        _starting: Pending::new(&runtime()?, query.start_all(may_divide, sender)),
        queue: Some(ChunkQueue {
            ranges,
            current: None,
        }),
        request: request.clone(),
        _reservation: reservation,
    }))
}

#[derive(Clone)]
struct RangeQuery {
    collection: Collection<RawDocumentBuf>,
    filter: Document,
    options: FindOptions,
}

impl RangeQuery {
    /// Starts one range after another, as the reader makes room. `None` follows the last.
    async fn start_all(
        self,
        may_divide: bool,
        ranges: Sender<Result<Option<RangeChunks>>>,
    ) -> Result<()> {
        let outcome = self.start_each(may_divide, &ranges).await;
        _ = ranges.send(outcome.map(|()| None)).await;
        Ok(())
    }

    async fn start_each(
        mut self,
        may_divide: bool,
        ranges: &Sender<Result<Option<RangeChunks>>>,
    ) -> Result<()> {
        let is_divided = may_divide && self.suits_ranges().await?;
        if is_divided {
            self.options.hint = Some(id_index());
            self.options.sort = Some(doc! {"_id": 1});
        }
        loop {
            let room = ranges.reserve().await.map_err(|_| lost())?;
            self.options.max = if is_divided {
                self.next_bound().await?
            } else {
                None
            };
            let (sender, chunks) = mpsc::channel(1);
            tokio::spawn(self.clone().send_all(sender));
            room.send(Ok(Some(chunks)));
            match self.options.max.take() {
                Some(bound) => self.options.min = Some(bound),
                None => return Ok(()),
            }
        }
    }

    /// Documents that have only their `_id`.
    async fn ids(&self, mut options: FindOptions) -> Result<Vec<RawDocumentBuf>> {
        options.projection = Some(doc! {"_id": 1});
        let cursor = self.collection.find(doc! {}).with_options(options).await;
        let all = cursor.map_err(|cause| worded(&cause))?.try_collect().await;
        all.map_err(|cause| worded(&cause))
    }

    /// The first few in an order. They are none if the server refuses that, as one that only imitates MongoDB may.
    async fn first_ids(
        &self,
        order: Document,
        max: Option<Document>,
    ) -> Result<Vec<RawDocumentBuf>> {
        let mut options = FindOptions::default();
        options.sort = Some(order);
        options.limit = Some(PROBED_DOCUMENTS);
        options.hint = max.as_ref().map(|_| id_index());
        options.max = max;
        match self.ids(options).await {
            Err(error) if error.code() != Code::FILE_STREAM_FAILED => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// Whether `_id` rises at both ends of the collection, and the server heeds a range's bound.
    async fn suits_ranges(&self) -> Result<bool> {
        let mut first = self.first_ids(doc! {"$natural": 1}, None).await?;
        let Some(bound) = first.pop().map(|id| parsed(id.into_bytes())).transpose()? else {
            return Ok(false);
        };
        if first.is_empty() || first != self.first_ids(doc! {"_id": 1}, Some(bound)).await? {
            return Ok(false);
        }
        let last = self.first_ids(doc! {"$natural": -1}, None).await?;
        // Even a range without a `max` ends before MaxKey.
        let is_max_key =
            |id: &RawDocumentBuf| matches!(id.get("_id"), Ok(Some(RawBsonRef::MaxKey)));
        if last.is_empty() || last.iter().any(is_max_key) {
            return Ok(false);
        }
        Ok(last == self.first_ids(doc! {"_id": -1}, None).await?)
    }

    /// The end of the range that starts at `min`. `None` for the last.
    async fn next_bound(&self) -> Result<Option<Document>> {
        let mut options = self.options.clone();
        // One less than a reply holds, so that the server sees the range end and closes its cursor.
        options.skip = options
            .batch_size
            .take()
            .map(|size| u64::from(size - 1).max(1));
        options.limit = Some(1);
        let bound = self.ids(options).await?.pop();
        let bound = bound.map(|id| parsed(id.into_bytes())).transpose()?;
        // Only shards can have one `_id` many times.
        Ok(bound.filter(|bound| Some(bound) != self.options.min.as_ref()))
    }

    async fn send_all(self, chunks: Sender<Result<Option<Bytes>>>) {
        let outcome = self.send_each(&chunks).await;
        _ = chunks.send(outcome.map(|()| None)).await;
    }

    async fn send_each(self, chunks: &Sender<Result<Option<Bytes>>>) -> Result<()> {
        let failed = |cause| worded(&cause);
        let find = self.collection.find(self.filter).with_options(self.options);
        let mut cursor = find.batch().await.map_err(failed)?;
        loop {
            let room = chunks.reserve().await.map_err(|_| lost())?;
            let Some(reply) = cursor.try_next().await.map_err(failed)? else {
                return Ok(());
            };
            let array = reply.doc_slices().map_err(failed)?.as_bytes();
            let mut documents = Vec::with_capacity(array.len());
            for item in Elements::of(array)? {
                documents.extend_from_slice(item?.payload);
            }
            room.send(Ok(Some(documents.into())));
        }
    }
}

struct ChunkQueue {
    ranges: Receiver<Result<Option<RangeChunks>>>,
    current: Option<RangeChunks>,
}

impl ChunkQueue {
    /// The next chunk, and the queue of the others.
    async fn pop(mut self) -> Result<Option<(Bytes, ChunkQueue)>> {
        loop {
            if let Some(current) = &mut self.current
                && let Some(chunk) = current.recv().await.ok_or_else(lost)??
            {
                return Ok(Some((chunk, self)));
            }
            self.current = self.ranges.recv().await.ok_or_else(lost)??;
            if self.current.is_none() {
                return Ok(None);
            }
        }
    }
}

/// Dropping it ends all the tasks, each of which then closes its cursor.
struct ChunkReader {
    _starting: Pending<()>,
    /// `None` at the end.
    queue: Option<ChunkQueue>,
    request: Arc<ScanRequest>,
    _reservation: Reservation,
}

impl Iterator for ChunkReader {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        let queue = self.queue.take()?;
        let wait = |runtime| Pending::new(&runtime, queue.pop()).wait_while(&*self.request.check);
        let popped = runtime().and_then(wait).transpose()?;
        Some(popped.map(|(chunk, queue)| {
            self.queue = Some(queue);
            chunk
        }))
    }
}
