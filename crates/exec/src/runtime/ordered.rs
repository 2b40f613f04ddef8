//! Runs a stream's morsels in parallel, and gives their batches in order. The output of a query needs that, and so
//! does `$limit`.
//!
//! Each call runs a few morsels ahead. That lookahead starts at one morsel and doubles, so a consumer who wants little
//! costs little, and nothing runs while a slow consumer is busy.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aggrow_column::{Batch, Batches, Morsels, Reservation};
use aggrow_value::Result;
use rayon::prelude::*;

use super::context::TaskContext;
use super::metrics::untimed;
use super::scheduler::run_tasks;
use super::stream::Stream;

/// The greatest lookahead, for each thread. More would even out the morsels' sizes, but hold more results in memory.
const MORSELS_PER_THREAD: usize = 4;

/// The batches of one call may take one part in this many of the memory. What is made of them takes as much again.
const MEMORY_FRACTION: usize = 16;

pub struct OrderedStream {
    stream: Stream,
    round: Option<Morsels>,
    /// How many morsels the next call runs.
    lookahead: usize,
    /// The morsels that the last call left. The first stopped when its memory was full, and the others wait for it.
    started: VecDeque<StartedMorsel>,
    context: TaskContext,
    reservation: Reservation,
}

struct StartedMorsel {
    /// `None` at its end.
    rest: Option<Batches>,
    ready: Vec<Result<Batch>>,
    ready_rows: u64,
    ready_bytes: usize,
}

impl StartedMorsel {
    fn new(batches: Batches) -> StartedMorsel {
        StartedMorsel {
            rest: Some(batches),
            ready: Vec::new(),
            ready_rows: 0,
            ready_bytes: 0,
        }
    }

    /// Pulls batches until there are enough rows, or until they take one part in `fraction` of the memory.
    fn advance(&mut self, enough: u64, fraction: usize, context: &TaskContext) -> Result<()> {
        let memory = context.memory();
        let has_room =
            |bytes| memory.allows(fraction, bytes) && (bytes == 0 || !memory.is_crowded());
        while let Some(rest) = &mut self.rest
            && has_room(self.ready_bytes)
        {
            let next = if self.ready_rows < enough {
                rest.next()
            } else {
                None
            };
            match next.map(|batch| context.resources.check().and(batch)) {
                Some(Ok(batch)) => {
                    let batch = batch.without_dropped_items();
                    self.ready_rows += batch.len() as u64;
                    self.ready_bytes += batch.bytes().max(batch.written_bytes());
                    self.ready.push(Ok(batch));
                }
                Some(Err(error)) => {
                    self.rest = None;
                    self.ready.push(Err(error.clone()));
                    return Err(error);
                }
                None => self.rest = None,
            }
        }
        Ok(())
    }

    fn take_ready(&mut self) -> Vec<Result<Batch>> {
        self.ready_rows = 0;
        self.ready_bytes = 0;
        std::mem::take(&mut self.ready)
    }
}

fn through_first_error<T>(mut results: Vec<Result<T>>) -> Vec<Result<T>> {
    if let Some(at) = results.iter().position(Result::is_err) {
        results.truncate(at + 1);
    }
    results
}

impl OrderedStream {
    pub(crate) fn new(stream: Stream, context: &TaskContext) -> OrderedStream {
        OrderedStream {
            stream,
            round: None,
            lookahead: 1,
            started: VecDeque::new(),
            context: context.clone(),
            reservation: context.reserve(),
        }
    }

    /// The next batches, or `None` at the end. Only the last result may be an error.
    ///
    /// A morsel is abandoned once it has given `enough` rows, so the caller must stop after that many.
    pub fn next_batches(&mut self, enough: u64) -> Option<Vec<Result<Batch>>> {
        if self.round.is_none() && self.started.is_empty() {
            match self.stream.next()? {
                Ok(round) => self.round = Some(round),
                Err(error) => return Some(vec![Err(error)]),
            }
        }
        if self.context.memory().is_crowded() {
            self.lookahead = self.started.len().max(1);
        }
        self.advance(enough);
        let bytes = self.started.iter().map(|morsel| morsel.ready_bytes).sum();
        self.reservation.set(bytes);
        let mut batches = Vec::new();
        while let Some(first) = self.started.front_mut() {
            batches.extend(first.take_ready());
            if first.rest.is_some() {
                break;
            }
            self.started.pop_front();
        }
        Some(through_first_error(batches))
    }

    /// The memory of the batches that it gave last, for a caller who still holds them when it asks for more.
    pub fn hand_over(&mut self) -> Reservation {
        let waiting: usize = self.started.iter().map(|morsel| morsel.ready_bytes).sum();
        self.reservation
            .split_off(self.reservation.bytes() - waiting)
    }

    /// The same as [`OrderedStream::next_batches`], with `map` applied to the batches in parallel.
    pub fn map_next<T: Send>(
        &mut self,
        enough: u64,
        map: impl Fn(Batch) -> Result<T> + Sync,
    ) -> Option<Vec<Result<T>>> {
        let batches = self.next_batches(enough)?.into_par_iter().with_max_len(1);
        let results = untimed(|| batches.map(|batch| map(batch?)).collect());
        Some(through_first_error(results))
    }

    fn advance(&mut self, enough: u64) {
        let threads = rayon::current_num_threads();
        let max_lookahead = threads * MORSELS_PER_THREAD;
        let round = &mut self.round;
        let context = &self.context;
        // A batch of one large row exceeds its morsel's part of the memory, so their total is watched too.
        let waiting = self.started.iter().map(|morsel| morsel.ready_bytes);
        let ready_bytes = AtomicUsize::new(waiting.sum());
        let new_morsels = std::iter::from_fn(|| {
            if !context
                .memory()
                .allows(MEMORY_FRACTION, ready_bytes.load(Relaxed))
            {
                return None;
            }
            let Some(morsel) = round.as_mut()?.next() else {
                *round = None;
                return None;
            };
            Some(StartedMorsel::new(morsel.batches))
        });
        let morsels = std::mem::take(&mut self.started)
            .into_iter()
            .chain(new_morsels)
            .take(self.lookahead);
        let mut advanced: Vec<Vec<(u64, StartedMorsel)>> = Vec::new();
        advanced.resize_with(threads.min(self.lookahead), Vec::new);
        // An error stops further morsels. It is not lost, since it stays among its morsel's results.
        let _ = run_tasks(
            (0..).zip(morsels),
            &mut advanced,
            |advanced, number, mut morsel| {
                let before = morsel.ready_bytes;
                let outcome = morsel.advance(enough, MEMORY_FRACTION * max_lookahead, context);
                ready_bytes.fetch_add(morsel.ready_bytes - before, Relaxed);
                advanced.push((number, morsel));
                outcome
            },
        );
        let mut advanced: Vec<_> = advanced.into_iter().flatten().collect();
        advanced.sort_by_key(|(number, _)| *number);
        self.started = advanced.into_iter().map(|(_, morsel)| morsel).collect();
        self.lookahead = (self.lookahead * 2).min(max_lookahead);
    }
}

/// Those batches of a stream that have rows. Pulling them may use the whole pool.
pub fn batches_in_order(stream: Stream, context: &TaskContext) -> Batches {
    let mut stream = OrderedStream::new(stream, context);
    let batches = std::iter::from_fn(move || stream.next_batches(u64::MAX)).flatten();
    Box::new(batches.filter(|batch| !batch.as_ref().is_ok_and(Batch::is_empty)))
}
