//! Results that wait for their clients. A query runs at most one prefetch ahead of what has been asked for.

use std::collections::HashMap;
use std::iter::Peekable;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ::bson::RawDocumentBuf;
use aggrow_value::{Code, Constant, Result, Type, Value, bson, codes, ensure, error};

use crate::{MAX_DOCUMENT_BYTES, random, watch};

codes! { NOT_FOUND = 43, TOO_MANY = 261, IN_USE = 292, pub TOO_LARGE = 10334 }

/// BSON, some whole documents at a time.
pub type Chunks = Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>;

pub struct Cursor {
    namespace: String,
    chunks: Peekable<Chunks>,
    chunk: Vec<u8>,
    at: usize,
    pub time_left: Option<Duration>,
}

impl Cursor {
    pub fn new(namespace: String, chunks: Chunks) -> Cursor {
        Cursor {
            namespace,
            chunks: chunks.peekable(),
            chunk: Vec::new(),
            at: 0,
            time_left: None,
        }
    }

    /// The next document, which stays the next.
    fn peek(&mut self) -> Result<Option<&[u8]>> {
        while self.at == self.chunk.len() {
            let Some(chunk) = self.chunks.next().transpose()? else {
                return Ok(None);
            };
            self.chunk = chunk;
            self.at = 0;
        }
        let rest = &self.chunk[self.at..];
        Ok(rest
            .first_chunk()
            .map(|&length| &rest[..u32::from_le_bytes(length) as usize]))
    }

    /// Appends documents as the items of an array, and tells whether more may follow. An error that comes after a
    /// full batch waits for the next.
    fn fill(&mut self, most: usize, out: &mut Vec<u8>) -> Result<bool> {
        let start = out.len();
        for index in 0..most {
            let Some(document) = self.peek()? else {
                return Ok(false);
            };
            let len = document.len();
            ensure!(
                len <= MAX_DOCUMENT_BYTES,
                TOO_LARGE,
                "a result has {len} bytes, and a client takes at most 16 MiB"
            );
            if index > 0 && out.len() - start + len > MAX_DOCUMENT_BYTES {
                return Ok(true);
            }
            bson::write_index(out, Type::Object, index);
            out.extend_from_slice(document);
            self.at += len;
        }
        Ok(most == 0 || self.at < self.chunk.len() || self.chunks.peek().is_some())
    }
}

struct Entry {
    /// `None` while a connection is taking a batch.
    cursor: Option<Cursor>,
    namespace: String,
    session: Constant,
    last_used: Instant,
}

pub struct Cursors {
    open: Mutex<HashMap<i64, Entry>>,
    most: usize,
    timeout: Duration,
}

/// Makes a reply of a cursor's next batch. `settle` is told whether more may follow, and gives the id.
fn reply(
    mut cursor: Cursor,
    name: &str,
    most: usize,
    settle: impl FnOnce(Option<Cursor>) -> Result<i64>,
) -> Result<RawDocumentBuf> {
    let mut out = Vec::new();
    let mut time_left = cursor.time_left;
    let namespace = cursor.namespace.clone();
    let reply_start = bson::begin_document(&mut out);
    bson::begin_element(&mut out, Type::Object, "cursor");
    let cursor_start = bson::begin_document(&mut out);
    bson::begin_element(&mut out, Type::Array, name);
    let batch_start = bson::begin_document(&mut out);
    let has_more = watch::within(&mut time_left, || cursor.fill(most, &mut out));
    let id = settle(matches!(has_more, Ok(true)).then_some(Cursor {
        time_left,
        ..cursor
    }))?;
    has_more?;
    bson::end_document(&mut out, batch_start);
    bson::write_element(&mut out, "id", Value::Long(id));
    bson::write_element(&mut out, "ns", Value::String(&namespace));
    bson::end_document(&mut out, cursor_start);
    bson::end_document(&mut out, reply_start);
    RawDocumentBuf::from_bytes(out).map_err(|cause| error!(Code::INTERNAL, "{cause}"))
}

impl Cursors {
    pub fn new(most: usize, timeout: Duration) -> Cursors {
        Cursors {
            open: Mutex::default(),
            most,
            timeout,
        }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<i64, Entry>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The reply with the first batch. With `is_only` there will be no other.
    pub fn start(
        &self,
        cursor: Cursor,
        most: usize,
        is_only: bool,
        session: Value<'_>,
    ) -> Result<RawDocumentBuf> {
        reply(cursor, "firstBatch", most, |rest| {
            let Some(cursor) = rest.filter(|_| !is_only) else {
                return Ok(0);
            };
            let id = i64::from_le_bytes(random()?) & i64::MAX | 1;
            let mut open = self.open();
            ensure!(
                open.len() < self.most,
                TOO_MANY,
                "{} cursors are open, which is the most; close some",
                self.most
            );
            let namespace = cursor.namespace.clone();
            let session = Constant::new(session);
            open.insert(
                id,
                Entry {
                    cursor: Some(cursor),
                    namespace,
                    session,
                    last_used: Instant::now(),
                },
            );
            Ok(id)
        })
    }

    pub fn more(&self, id: i64, namespace: &str, most: usize) -> Result<RawDocumentBuf> {
        let mut open = self.open();
        let entry = open
            .get_mut(&id)
            .ok_or_else(|| error!(NOT_FOUND, "the cursor {id} has expired, or was closed"))?;
        ensure!(
            entry.namespace == namespace,
            Code::UNAUTHORIZED,
            "the cursor {id} belongs to another collection"
        );
        let cursor = entry
            .cursor
            .take()
            .ok_or_else(|| error!(IN_USE, "the cursor {id} is in use"))?;
        drop(open);
        reply(cursor, "nextBatch", most, |rest| {
            let mut open = self.open();
            // If it was closed meanwhile, the next request finds that out.
            let entry = open.remove(&id);
            let Some(cursor) = rest else { return Ok(0) };
            open.extend(entry.map(|entry| {
                (
                    id,
                    Entry {
                        cursor: Some(cursor),
                        last_used: Instant::now(),
                        ..entry
                    },
                )
            }));
            Ok(id)
        })
    }

    pub fn kill(&self, id: i64) -> bool {
        let entry = self.open().remove(&id);
        entry.is_some()
    }

    pub fn end_sessions(&self, sessions: &[Value<'_>]) {
        let sessions: Vec<Constant> = sessions
            .iter()
            .map(|&session| Constant::new(session))
            .collect();
        self.remove(|entry| {
            sessions
                .iter()
                .any(|session| session.is_identical(&entry.session))
        });
    }

    pub fn expire(&self) {
        self.remove(|entry| entry.cursor.is_some() && entry.last_used.elapsed() > self.timeout);
    }

    /// They are dropped outside the lock, since freeing a large one takes a while.
    fn remove(&self, has_ended: impl Fn(&Entry) -> bool) {
        let ended: Vec<_> = self
            .open()
            .extract_if(|_, entry| has_ended(entry))
            .collect();
        drop(ended);
    }
}
