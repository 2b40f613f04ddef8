//! The documents that a cursor has yet to give. Its query holds memory while the client is away, so it can be
//! *suspended*: the next documents go to a temporary file, and the query ends.
//!
//! If the query gives the same documents each time, few or none need go to the file. It runs again once the file has
//! been read, and skips what it gave before. A hash of those bytes shows that its inputs have not changed, so a client
//! gets all of one answer, or an error. Each suspension writes more than was read so far, so the time stays linear.
//! Any other query runs to its end into the file, unless its result is so large that it had better keep running.

use std::hash::Hasher;

use aggrow_engine::{BsonChunks, PreparedQuery, SharedLimit};
use aggrow_plan::{Accumulation, Expr, Plan, Stage};
use aggrow_value::{Result, codes, ensure};
use twox_hash::XxHash64;

use crate::listener::Shared;
use crate::spool::Spool;
use crate::watch;
use crate::withheld::ScreenedQuery;

codes! { INPUT_CHANGED = 175 }

/// A query that is suspended again writes this many times what it has given.
const GROWTH: u64 = 4;

/// And at least a full batch.
const MIN_SPOOL_BYTES: u64 = 16 << 20;

/// No cursor has more than this on disk.
const MAX_SPOOL_BYTES: u64 = 1 << 30;

pub struct Results {
    query: ScreenedQuery,
    is_repeatable: bool,
    /// The next documents. It is never empty.
    spool: Option<Spool>,
    /// Where those after them come from.
    rest: Rest,
    /// All that has come from the query, for the client or for the file.
    given: Digest,
    was_resumed: bool,
}

enum Rest {
    Running(Box<Run>),
    /// The query must run again.
    Suspended,
    Ended(Result<()>),
}

#[derive(Default, Clone)]
struct Digest {
    bytes: u64,
    hasher: XxHash64,
}

impl Digest {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.hasher.write(bytes);
    }
}

struct Run {
    chunks: BsonChunks,
    chunk: Vec<u8>,
    at: usize,
}

impl Run {
    fn start(query: &ScreenedQuery) -> Result<Run> {
        let chunks = query.query.run().and_then(BsonChunks::new);
        Ok(Run {
            chunks: chunks?,
            chunk: Vec::new(),
            at: 0,
        })
    }

    /// Some whole documents, which stay the next. There are none at the end.
    fn unread(&mut self) -> Result<&[u8]> {
        while self.at == self.chunk.len()
            && let Some(chunk) = self.chunks.next()
        {
            self.chunk = chunk?;
            self.at = 0;
        }
        Ok(&self.chunk[self.at..])
    }

    /// The first bytes of [`Run::unread`].
    fn take(&mut self, len: usize, digest: &mut Digest) -> &[u8] {
        let bytes = &self.chunk[self.at..self.at + len];
        self.at += len;
        digest.add(bytes);
        bytes
    }

    /// Skips what an earlier run gave.
    fn catch_up(&mut self, earlier: &Digest) -> Result<()> {
        let mut own = Digest::default();
        loop {
            let len = (earlier.bytes - own.bytes).min(self.unread()?.len() as u64);
            self.take(len as usize, &mut own);
            if len == 0 || own.bytes == earlier.bytes {
                break;
            }
        }
        ensure!(
            own.bytes == earlier.bytes && own.hasher.finish() == earlier.hasher.finish(),
            INPUT_CHANGED,
            "the cursor's files changed while it was waiting for its client"
        );
        Ok(())
    }
}

impl Results {
    pub fn start(query: ScreenedQuery) -> Result<Results> {
        Ok(Results {
            is_repeatable: is_repeatable(PreparedQuery::of(&query.query).written_plan()),
            spool: None,
            rest: Rest::Running(Box::new(Run::start(&query)?)),
            query,
            given: Digest::default(),
            was_resumed: false,
        })
    }

    /// What its query has reserved. `None` if that is not running.
    pub fn reserved_bytes(&self) -> Option<usize> {
        match &self.rest {
            Rest::Running(run) => Some(run.chunks.reserved_bytes()),
            _ => None,
        }
    }

    /// Whether it has no next document until it is [resumed](Results::resume).
    pub fn must_resume(&self) -> bool {
        self.spool.is_none() && matches!(self.rest, Rest::Suspended)
    }

    /// Runs the query again, up to where it was.
    pub fn resume(&mut self, shared: &Shared) -> Result<()> {
        self.query.check(shared)?;
        let mut run = Run::start(&self.query)?;
        run.catch_up(&self.given)?;
        self.rest = Rest::Running(Box::new(run));
        self.was_resumed = true;
        Ok(())
    }

    /// The length of the next document, or `None` at the end. It stays the next, and so does an error.
    pub fn next_len(&mut self) -> Result<Option<usize>> {
        if let Some(spool) = &mut self.spool {
            return spool.next_len().map(Some);
        }
        let length = self.unread()?.first_chunk();
        Ok(length.map(|&length| u32::from_le_bytes(length) as usize))
    }

    /// The same as [`Run::unread`]. It lets go of a query that has ended.
    fn unread(&mut self) -> Result<&[u8]> {
        if let Rest::Running(run) = &mut self.rest {
            match run.unread() {
                Ok([]) => self.rest = Rest::Ended(Ok(())),
                Ok(_) => {}
                Err(error) => self.rest = Rest::Ended(Err(watch::named(error))),
            }
        }
        match &mut self.rest {
            Rest::Running(run) => run.unread(),
            Rest::Ended(outcome) => outcome.clone().map(|()| &[][..]),
            Rest::Suspended => unreachable!("it is resumed before it is read"),
        }
    }

    /// Appends the next document, which has that length.
    pub fn take(&mut self, len: usize, out: &mut Vec<u8>) -> Result<()> {
        match (&mut self.spool, &mut self.rest) {
            (Some(spool), _) => spool.take(len, out)?,
            (None, Rest::Running(run)) => out.extend_from_slice(run.take(len, &mut self.given)),
            (None, _) => unreachable!("there is no next document"),
        }
        self.spool.take_if(|spool| spool.unread_bytes() == 0);
        Ok(())
    }

    fn spooled_bytes(&self) -> u64 {
        self.spool.as_ref().map_or(0, Spool::unread_bytes)
    }

    /// Ends the query if it can be run again, and enough of its documents are in the file.
    pub fn try_suspend(&mut self) {
        let delivered = self.given.bytes - self.spooled_bytes();
        let enough = (GROWTH * delivered).clamp(MIN_SPOOL_BYTES, MAX_SPOOL_BYTES);
        let has_enough = !self.was_resumed || self.spooled_bytes() >= enough;
        if self.is_repeatable && has_enough && matches!(self.rest, Rest::Running(_)) {
            self.rest = Rest::Suspended;
        }
    }

    /// Whether [`Results::spool_some`] would bring the end of its query nearer.
    pub fn can_spool(&self) -> bool {
        matches!(self.rest, Rest::Running(_)) && self.spooled_bytes() < MAX_SPOOL_BYTES
    }

    /// Moves the next few documents to the file. A failure waits for the client, after the documents before it.
    pub fn spool_some(&mut self, limit: &SharedLimit) {
        let len = self.unread().map_or(0, <[u8]>::len);
        let Rest::Running(run) = &mut self.rest else {
            return;
        };
        let documents = run.take(len, &mut self.given);
        let outcome = match &mut self.spool {
            Some(spool) => spool.push(documents),
            None => Spool::new(limit).and_then(|mut spool| {
                spool.push(documents)?;
                self.spool = Some(spool);
                Ok(())
            }),
        };
        if outcome.is_err() {
            self.rest = Rest::Ended(outcome);
        }
    }
}

/// Whether every run gives the same bytes. Nothing may be random, and no numbers may be summed, since the last digits
/// of a sum depend on which thread took which rows.
fn is_repeatable(plan: &Plan) -> bool {
    let is_exact = |accumulation: &Accumulation| match accumulation.accumulator.name {
        "$sum" => accumulation
            .input
            .as_constant()
            .is_some_and(|constant| constant.get().as_exact_i32().is_some()),
        "$avg" | "$stdDevPop" | "$stdDevSamp" => false,
        _ => true,
    };
    let is_stage_repeatable = |stage: &Stage| match stage {
        Stage::Group(group) => group.accumulations.iter().all(is_exact),
        Stage::BucketAuto(buckets) => buckets.accumulations.iter().all(is_exact),
        Stage::Window(_) => false,
        _ => stage.plans().into_iter().all(is_repeatable),
    };
    !plan.contains(&Expr::is_volatile) && plan.stages.iter().all(is_stage_repeatable)
}
