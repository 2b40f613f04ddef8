//! The documents that a cursor has yet to give. Its query holds memory while the client is away, so it can be
//! *suspended*: the next documents go to a temporary file, and the query ends.
//!
//! If the query gives the same documents each time, few or none need go to the file. It runs again once the file has
//! been read, and skips what it gave before. A hash of those bytes shows that its inputs have not changed, so a client
//! gets all of one answer, or an error. Each suspension writes more than was read so far, so the time stays linear.
//! Any other query runs to its end into the file.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, BufReader, Read, Seek, Write};

use aggrow_engine::{BsonChunks, PreparedQuery, SharedLimit};
use aggrow_plan::{Accumulation, Expr, Plan, Stage};
use aggrow_value::{Code, Error, Result, codes, ensure, error};
use twox_hash::XxHash64;

use crate::commands::inner;
use crate::listener::Shared;
use crate::watch;
use crate::withheld::ScreenedQuery;

codes! { INPUT_CHANGED = 175 }

/// A query that is suspended again writes this many times what it has given.
const GROWTH: u64 = 4;

/// And at least a full batch.
const MIN_SPOOL_BYTES: u64 = 16 << 20;

pub struct Results {
    query: ScreenedQuery,
    state: State,
    /// All that has come from the query, for the client or for the file.
    given: Digest,
    was_resumed: bool,
}

enum State {
    Running(Run),
    /// The file comes first.
    Suspended(Option<Spool>, Rest),
}

enum Rest {
    /// It comes from running the query again.
    Rerun,
    /// The query has ended so.
    End(Result<()>),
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
            chunks: chunks.map_err(inner)?,
            chunk: Vec::new(),
            at: 0,
        })
    }

    /// Some whole documents, which stay the next. There are none at the end.
    fn unread(&mut self) -> Result<&[u8]> {
        while self.at == self.chunk.len()
            && let Some(chunk) = self.chunks.next()
        {
            self.chunk = chunk.map_err(inner)?;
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

/// Documents in a temporary file.
struct Spool {
    file: BufReader<File>,
    unread_bytes: u64,
}

impl Spool {
    fn next_len(&mut self) -> io::Result<usize> {
        let mut length = [0; 4];
        self.file.read_exact(&mut length)?;
        self.file.seek_relative(-(length.len() as i64))?;
        Ok(u32::from_le_bytes(length) as usize)
    }

    fn take(&mut self, len: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        out.resize(start + len, 0);
        self.unread_bytes -= len as u64;
        self.file.read_exact(&mut out[start..])
    }
}

fn spool_failure(cause: io::Error) -> Error {
    error!(
        Code::FILE_STREAM_FAILED,
        "the temporary file of a cursor: {cause}"
    )
}

impl Results {
    pub fn start(query: ScreenedQuery) -> Result<Results> {
        Ok(Results {
            state: State::Running(Run::start(&query)?),
            query,
            given: Digest::default(),
            was_resumed: false,
        })
    }

    /// What its query has reserved. `None` if that is not running.
    pub fn reserved_bytes(&self) -> Option<usize> {
        match &self.state {
            State::Running(run) => Some(run.chunks.reserved_bytes()),
            State::Suspended(..) => None,
        }
    }

    /// The length of the next document, or `None` at the end. It stays the next, and so does an error.
    pub fn next_len(&mut self, shared: &Shared) -> Result<Option<usize>> {
        let outcome = self.advance(shared).map_err(watch::named);
        if let Ok(None) | Err(_) = outcome {
            self.state = State::Suspended(None, Rest::End(outcome.clone().map(drop)));
        }
        outcome
    }

    fn advance(&mut self, shared: &Shared) -> Result<Option<usize>> {
        match &mut self.state {
            State::Running(run) => {
                let length = run.unread()?.first_chunk();
                Ok(length.map(|&length| u32::from_le_bytes(length) as usize))
            }
            State::Suspended(Some(spool), _) if spool.unread_bytes > 0 => {
                spool.next_len().map(Some).map_err(spool_failure)
            }
            State::Suspended(_, Rest::End(outcome)) => outcome.clone().map(|()| None),
            State::Suspended(_, Rest::Rerun) => {
                self.query.check(shared)?;
                let mut run = Run::start(&self.query)?;
                run.catch_up(&self.given)?;
                self.state = State::Running(run);
                self.was_resumed = true;
                self.advance(shared)
            }
        }
    }

    /// Appends the next document, which has that length.
    pub fn take(&mut self, len: usize, out: &mut Vec<u8>) -> Result<()> {
        match &mut self.state {
            State::Running(run) => out.extend_from_slice(run.take(len, &mut self.given)),
            State::Suspended(Some(spool), _) => spool.take(len, out).map_err(spool_failure)?,
            State::Suspended(None, _) => unreachable!("there is no next document"),
        }
        Ok(())
    }

    /// Ends the query, and keeps what is needed to go on. A failure waits for the client, after the documents before it.
    pub fn suspend(&mut self, limit: &SharedLimit) {
        let State::Running(run) = &mut self.state else {
            return;
        };
        let plan = PreparedQuery::of(&self.query.query).written_plan();
        let enough = match (is_repeatable(plan), self.was_resumed) {
            (true, false) => 0,
            (true, true) => MIN_SPOOL_BYTES.max(GROWTH * self.given.bytes),
            (false, _) => u64::MAX,
        };
        self.state = match enough {
            0 => State::Suspended(None, Rest::Rerun),
            _ => spool(run, &mut self.given, enough, limit).unwrap_or_else(|cause| {
                State::Suspended(None, Rest::End(Err(spool_failure(cause))))
            }),
        };
    }
}

/// Writes the next documents to a file, until they have `enough` bytes.
fn spool(run: &mut Run, given: &mut Digest, enough: u64, limit: &SharedLimit) -> io::Result<State> {
    let mut file = limit.temp_file()?;
    let mut unread_bytes = 0;
    let rest = loop {
        let len = match run.unread() {
            Ok([]) => break Rest::End(Ok(())),
            Ok(_) if unread_bytes >= enough => break Rest::Rerun,
            Ok(documents) => documents.len(),
            Err(error) => break Rest::End(Err(watch::named(error))),
        };
        file.write_all(run.take(len, given))?;
        unread_bytes += len as u64;
    };
    file.rewind()?;
    let spool = Spool {
        file: BufReader::new(file),
        unread_bytes,
    };
    Ok(State::Suspended(Some(spool), rest))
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
