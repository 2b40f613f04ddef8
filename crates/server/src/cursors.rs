//! Results that wait for their clients. A query runs at most one prefetch ahead of what has been asked for, and those
//! that have waited longest are [suspended](crate::results) when they hold too much together.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use ::bson::RawDocumentBuf;
use aggrow_engine::{Reservation, SharedLimit};
use aggrow_value::{Code, Constant, Result, Type, Value, bson, codes, ensure, error};

use crate::listener::Shared;
use crate::results::Results;
use crate::withheld::ScreenedQuery;
use crate::{MAX_DOCUMENT_BYTES, lock, random, watch};

codes! { NOT_FOUND = 43, TOO_MANY = 261, IN_USE = 292, pub TOO_LARGE = 10334 }

/// The queries of idle cursors together keep at most one part in this many of the memory.
const IDLE_FRACTION: usize = 3;

/// While they have more than twice that and more than this, no cursor is opened.
const MIN_IDLE_BYTES: usize = 16 << 20;

/// A command waits this long for them to be suspended, and then fails.
const MAX_WAIT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What a running query holds besides its reservations: the batch that each operator is in the middle of.
const UNRESERVED_BYTES: usize = 2 << 20;

/// The plans of all cursors together take at most one part in this many, since no plan can be suspended.
const PLAN_FRACTION: usize = 4;

/// A plan up to this size is never refused.
const SMALL_PLAN_BYTES: usize = 32 << 10;

pub struct Cursor {
    namespace: String,
    results: Results,
    plan_bytes: usize,
    time_left: Option<Duration>,
    /// What it had at first. Running its query again may take as long, and takes nothing from what is left.
    max_time: Option<Duration>,
}

impl Cursor {
    pub fn open(namespace: String, query: ScreenedQuery) -> Result<Cursor> {
        Ok(Cursor {
            namespace,
            plan_bytes: query.plan_bytes,
            results: Results::start(query)?,
            time_left: None,
            max_time: None,
        })
    }

    pub fn set_time(&mut self, max_time: Option<Duration>, time_left: Option<Duration>) {
        self.max_time = max_time;
        self.time_left = time_left;
    }

    /// Appends the next batch, and tells whether more may follow.
    fn fill(&mut self, most: usize, shared: &Shared, out: &mut Vec<u8>) -> Result<bool> {
        if self.results.must_resume() {
            let mut time = self.max_time;
            watch::within(&mut time, || self.results.resume(shared))?;
        }
        watch::within(&mut self.time_left, || fill(&mut self.results, most, out))
    }

    /// A reply with the next batch, under that name. `settle` is told whether more may follow, and gives the id.
    fn reply(
        &mut self,
        name: &str,
        most: usize,
        shared: &Shared,
        settle: impl FnOnce(bool) -> Result<i64>,
    ) -> Result<RawDocumentBuf> {
        let mut out = Vec::new();
        let reply_start = bson::begin_document(&mut out);
        bson::begin_element(&mut out, Type::Object, "cursor");
        let cursor_start = bson::begin_document(&mut out);
        bson::begin_element(&mut out, Type::Array, name);
        let batch_start = bson::begin_document(&mut out);
        let has_more = self.fill(most, shared, &mut out);
        let id = settle(matches!(has_more, Ok(true)))?;
        has_more?;
        bson::end_document(&mut out, batch_start);
        bson::write_element(&mut out, "id", Value::Long(id));
        bson::write_element(&mut out, "ns", Value::String(&self.namespace));
        bson::end_document(&mut out, cursor_start);
        bson::end_document(&mut out, reply_start);
        RawDocumentBuf::from_bytes(out).map_err(|cause| error!(Code::INTERNAL, "{cause}"))
    }
}

/// Appends documents as the items of an array, and tells whether more may follow. An error that comes after a full
/// batch waits for the next.
fn fill(results: &mut Results, most: usize, out: &mut Vec<u8>) -> Result<bool> {
    let start = out.len();
    for index in 0..most {
        if results.must_resume() {
            return Ok(true);
        }
        let Some(len) = results.next_len()? else {
            return Ok(false);
        };
        ensure!(
            len <= MAX_DOCUMENT_BYTES,
            TOO_LARGE,
            "a result has {len} bytes, and a client takes at most 16 MiB"
        );
        if index > 0 && out.len() - start + len > MAX_DOCUMENT_BYTES {
            return Ok(true);
        }
        bson::write_index(out, Type::Object, index);
        results.take(len, out)?;
    }
    Ok(most == 0 || results.must_resume() || !matches!(results.next_len(), Ok(None)))
}

struct Entry {
    /// It is locked while it gives a batch, or writes to its file.
    cursor: Arc<Mutex<Cursor>>,
    /// Set while a thread writes its documents to disk. Clearing it stops that thread.
    is_spooling: Arc<AtomicBool>,
    /// What its query held when that was last known.
    query_bytes: usize,
    /// Whether a connection has asked for a batch, and not had it yet.
    is_in_use: bool,
    namespace: String,
    session: Constant,
    last_used: Instant,
    plan: Reservation,
}

impl Entry {
    /// Suspends its query if that does not fit the room, which it otherwise takes. One that must first write to disk
    /// does so on a thread of its own, since that may take as long as the query.
    fn fit_into(&mut self, room: &mut usize, limit: &SharedLimit) {
        let Ok(mut cursor) = self.cursor.try_lock() else {
            return;
        };
        let held = |results: &Results| {
            results
                .reserved_bytes()
                .map_or(0, |bytes| bytes + UNRESERVED_BYTES)
        };
        if let Some(rest) = room.checked_sub(held(&cursor.results)) {
            *room = rest;
        } else {
            cursor.results.try_suspend();
            if cursor.results.can_spool() && !self.is_spooling.swap(true, Relaxed) {
                let cursor = Arc::downgrade(&self.cursor);
                let is_spooling = self.is_spooling.clone();
                let limit = limit.clone();
                let spawned =
                    std::thread::Builder::new().spawn(move || spool(&cursor, &is_spooling, &limit));
                if spawned.is_err() {
                    self.is_spooling.store(false, Relaxed);
                }
            }
        }
        self.query_bytes = held(&cursor.results);
    }
}

/// Writes a cursor's documents to disk, until its query can end, its client returns, or it is closed.
fn spool(cursor: &Weak<Mutex<Cursor>>, is_spooling: &AtomicBool, limit: &SharedLimit) {
    while is_spooling.load(Relaxed)
        && let Some(cursor) = cursor.upgrade()
    {
        let Cursor {
            results, time_left, ..
        } = &mut *lock(&cursor);
        if !results.can_spool() {
            break;
        }
        watch::timed(time_left, || results.spool_some(limit));
        results.try_suspend();
    }
    is_spooling.store(false, Relaxed);
}

pub struct Cursors {
    open: Mutex<HashMap<i64, Entry>>,
    most: usize,
    timeout: Duration,
}

impl Cursors {
    pub fn new(most: usize, timeout: Duration) -> Cursors {
        Cursors {
            open: Mutex::default(),
            most,
            timeout,
        }
    }

    /// The reply with the first batch. With `is_only` there will be no other.
    pub fn start(
        &self,
        mut cursor: Cursor,
        most: usize,
        is_only: bool,
        session: Value<'_>,
        shared: &Shared,
    ) -> Result<RawDocumentBuf> {
        let mut id = 0;
        let reply = cursor.reply("firstBatch", most, shared, |has_more| {
            if has_more && !is_only {
                id = i64::from_le_bytes(random()?) & i64::MAX | 1;
            }
            Ok(id)
        })?;
        if id != 0 {
            self.insert(id, cursor, session, shared)?;
        }
        Ok(reply)
    }

    fn insert(&self, id: i64, cursor: Cursor, session: Value<'_>, shared: &Shared) -> Result<()> {
        let mut open = lock(&self.open);
        ensure!(
            open.len() < self.most,
            TOO_MANY,
            "{} cursors are open, which is the most; close some",
            self.most
        );
        let earlier_plans: usize = open.values().map(|entry| entry.plan.bytes()).sum();
        ensure!(
            cursor.plan_bytes <= SMALL_PLAN_BYTES
                || earlier_plans <= shared.limit.bytes() / PLAN_FRACTION,
            Code::EXCEEDED_MEMORY_LIMIT,
            "the queries of the open cursors fill their part of the memory limit; close some"
        );
        let mut plan = shared.limit.reserve();
        plan.set(cursor.plan_bytes);
        let entry = Entry {
            namespace: cursor.namespace.clone(),
            cursor: Arc::new(Mutex::new(cursor)),
            is_spooling: Arc::default(),
            query_bytes: 0,
            is_in_use: false,
            session: Constant::new(session),
            last_used: Instant::now(),
            plan,
        };
        open.insert(id, entry);
        Ok(())
    }

    /// Takes a cursor for one connection.
    fn claim(&self, id: i64, namespace: &str) -> Result<Arc<Mutex<Cursor>>> {
        let mut open = lock(&self.open);
        let entry = open
            .get_mut(&id)
            .ok_or_else(|| error!(NOT_FOUND, "the cursor {id} has expired, or was closed"))?;
        ensure!(
            entry.namespace == namespace,
            Code::UNAUTHORIZED,
            "the cursor {id} belongs to another collection"
        );
        ensure!(!entry.is_in_use, IN_USE, "the cursor {id} is in use");
        entry.is_in_use = true;
        entry.is_spooling.store(false, Relaxed);
        Ok(entry.cursor.clone())
    }

    pub fn more(
        &self,
        id: i64,
        namespace: &str,
        most: usize,
        shared: &Shared,
    ) -> Result<RawDocumentBuf> {
        let cursor = self.claim(id, namespace)?;
        self.make_room(shared);
        lock(&cursor).reply("nextBatch", most, shared, |has_more| {
            if !has_more {
                self.kill(id);
                return Ok(0);
            }
            // If it was closed meanwhile, the next request finds that out.
            if let Some(entry) = lock(&self.open).get_mut(&id) {
                entry.is_in_use = false;
                entry.last_used = Instant::now();
            }
            Ok(id)
        })
    }

    /// Suspends the cursors that have waited longest, so that the queries of the rest are within their part of the memory.
    /// Gives what those of all idle cursors hold for now.
    pub fn make_room(&self, shared: &Shared) -> usize {
        let mut open = lock(&self.open);
        let mut idle = Vec::from_iter(open.values_mut().filter(|entry| !entry.is_in_use));
        idle.sort_unstable_by_key(|entry| Reverse(entry.last_used));
        let mut room = shared.limit.bytes() / IDLE_FRACTION;
        for entry in &mut idle {
            entry.fit_into(&mut room, &shared.limit);
        }
        idle.iter().map(|entry| entry.query_bytes).sum()
    }

    /// The same, before a new cursor is opened. It waits while the suspensions lag far behind.
    pub fn wait_for_room(&self, shared: &Shared) -> Result<()> {
        let start = Instant::now();
        let most = MIN_IDLE_BYTES.max(shared.limit.bytes() / IDLE_FRACTION * 2);
        while self.make_room(shared) > most {
            ensure!(
                start.elapsed() < MAX_WAIT,
                Code::EXCEEDED_MEMORY_LIMIT,
                "idle cursors that cannot be suspended fill the memory limit; read or close some"
            );
            watch::check()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    pub fn kill(&self, id: i64) -> bool {
        let entry = lock(&self.open).remove(&id);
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
        self.remove(|entry| !entry.is_in_use && entry.last_used.elapsed() > self.timeout);
    }

    /// They are dropped outside the lock, since freeing a large one takes a while.
    fn remove(&self, has_ended: impl Fn(&Entry) -> bool) {
        let ended: Vec<_> = lock(&self.open)
            .extract_if(|_, entry| has_ended(entry))
            .collect();
        drop(ended);
    }
}
