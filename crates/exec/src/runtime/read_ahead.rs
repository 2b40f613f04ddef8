//! Finds out whether a stream is short, by reading its start. Nothing is lost or done twice: what has been read comes first
//! in the stream that goes on, and a morsel that was left half done goes on where it was.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aggrow_column::{Batch, Batches, Morsel, Morsels};
use aggrow_value::Result;

use super::context::TaskContext;
use super::scheduler::{run_tasks, thread_states};
use super::stream::{Stream, empty};

/// What is read ahead may take one part in this many of the memory.
const MEMORY_FRACTION: usize = 32;

pub struct Ahead {
    /// The stream's batches, if it has ended without an error.
    pub all: Option<Vec<Batch>>,
    /// The whole stream.
    pub stream: Stream,
}

struct Started {
    number: u64,
    read: Vec<Result<Batch>>,
    /// `None` at its end.
    rest: Option<Batches>,
}

/// Reads until the stream ends, or has given more than `max_rows`. Call it on the driving thread.
pub fn read_ahead(mut stream: Stream, max_rows: usize, context: &TaskContext) -> Ahead {
    let mut round = match stream.next() {
        Some(Ok(round)) => round.fuse(),
        ended => {
            return Ahead {
                all: None,
                stream: Box::new(ended.into_iter()),
            };
        }
    };
    let rows = AtomicUsize::new(0);
    let bytes = AtomicUsize::new(0);
    let memory = context.memory();
    let has_room = || {
        rows.load(Relaxed) <= max_rows
            && memory.allows(MEMORY_FRACTION, bytes.load(Relaxed))
            && !memory.is_crowded()
    };
    let mut has_ended = false;
    let morsels = std::iter::from_fn(|| {
        let morsel = has_room().then(|| round.next())?;
        has_ended = morsel.is_none();
        morsel.map(|morsel| (morsel.number, morsel.batches))
    });
    let mut threads: Vec<Vec<Started>> = thread_states(Vec::new);
    // An error stops further morsels. It is not lost, since it stays among its morsel's batches.
    let outcome = run_tasks(morsels, &mut threads, |started, number, batches| {
        let morsel = started.push_mut(Started {
            number,
            read: Vec::new(),
            rest: Some(batches),
        });
        while let Some(rest) = morsel.rest.as_mut().filter(|_| has_room()) {
            match rest
                .next()
                .map(|batch| context.resources.check().and(batch))
            {
                Some(Ok(batch)) if batch.is_empty() => {}
                Some(Ok(batch)) => {
                    let batch = batch.compacted();
                    rows.fetch_add(batch.len(), Relaxed);
                    bytes.fetch_add(batch.bytes(), Relaxed);
                    morsel.read.push(Ok(batch));
                }
                Some(Err(error)) => {
                    morsel.rest = None;
                    morsel.read.push(Err(error.clone()));
                    return Err(error);
                }
                None => morsel.rest = None,
            }
        }
        Ok(())
    });
    let mut started: Vec<Started> = threads.into_iter().flatten().collect();
    started.sort_by_key(|morsel| morsel.number);
    let mut all = None;
    if has_ended && outcome.is_ok() && started.iter().all(|morsel| morsel.rest.is_none()) {
        stream = match stream.next() {
            Some(next) => Box::new(std::iter::once(next).chain(stream)),
            None => {
                let batches = started.iter().flat_map(|morsel| &morsel.read).flatten();
                all = Some(batches.cloned().collect());
                empty()
            }
        };
    }
    let mut reservation = context.reserve();
    reservation.set(bytes.into_inner());
    let reservation = Arc::new(reservation);
    let resumed = Vec::from_iter(started.into_iter().map(|Started { number, read, rest }| {
        let reservation = reservation.clone();
        let read = read.into_iter().inspect(move |_| {
            let _reserved = &reservation;
        });
        Morsel::new(number as usize, read.chain(rest.into_iter().flatten()))
    }));
    let first: Morsels = Box::new(resumed.into_iter().chain(round));
    Ahead {
        all,
        stream: Box::new(std::iter::once(Ok(first)).chain(stream)),
    }
}
