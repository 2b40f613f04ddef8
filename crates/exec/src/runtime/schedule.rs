//! Runs morsels on the current rayon pool: into thread-local states, or back into their order.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Batch, Batches, Morsels};
use aggrow_value::Result;
use rayon::prelude::*;

use crate::Resources;
use crate::runtime::resources::Reservation;
use crate::runtime::stream::Stream;

/// A position is a morsel's number above a row's number in that morsel's output.
const ROW_BITS: u32 = 34;

/// The morsels of a wave, for each thread. More would even out their sizes, but hold more results in memory.
const WAVE_PER_THREAD: usize = 4;

/// A wave's batches may take one part in this many of the memory. What is made of them takes as much again.
const WAVE_FRACTION: usize = 16;

/// Gives each state a thread, which takes numbered tasks until there are none or one fails. The tasks that are under
/// way then finish, so that the error returned is the earliest.
pub fn share<S: Send, T>(
    tasks: impl Iterator<Item = (u64, T)> + Send,
    states: &mut [S],
    work: impl Fn(&mut S, u64, T) -> Result<()> + Sync,
) -> Result<()> {
    let (tasks, failed) = (Mutex::new(tasks.fuse()), AtomicBool::new(false));
    let errors = states.par_iter_mut().with_max_len(1).filter_map(|state| {
        while !failed.load(Relaxed) {
            let (number, task) = tasks
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .next()?;
            if let Err(error) = work(state, number, task) {
                failed.store(true, Relaxed);
                return Some((number, error));
            }
        }
        None
    });
    errors
        .min_by_key(|(number, _)| *number)
        .map_or(Ok(()), |(_, error)| Err(error))
}

/// Feeds the whole stream to one state for each thread. `consume` gets each batch with the position of its first
/// row. Positions rise in the order of the stream, and a state sees them rise too, unless the scan has a cut-off.
pub fn drain<S: Send>(
    stream: Stream,
    resources: &Resources,
    new_state: impl Fn() -> S,
    consume: impl Fn(&mut S, Batch, u64) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let mut states: Vec<S> = (0..rayon::current_num_threads())
        .map(|_| new_state())
        .collect();
    let mut earlier_morsels = 0;
    for round in stream {
        let mut count = 0;
        let morsels = round?
            .inspect(|_| count += 1)
            .map(|morsel| (morsel.number, morsel.batches));
        share(morsels, &mut states, |state, number, batches| {
            let mut position = (earlier_morsels + number) << ROW_BITS;
            for batch in batches {
                let batch = resources.check().and(batch)?;
                let rows = batch.len() as u64;
                if rows > 0 {
                    consume(state, batch, position)?;
                }
                position += rows;
            }
            Ok(())
        })?;
        earlier_morsels += count;
    }
    Ok(states)
}

/// Yields a stream's batches in order, a wave of morsels at a time. Waves start at one morsel and grow, so that a
/// consumer who wants little costs little, and nothing runs ahead of one who is slow.
pub struct InOrder {
    stream: Stream,
    round: Option<Morsels>,
    wave: usize,
    /// The morsels that the last wave left: the first had given its share of memory, and the others wait for it.
    started: VecDeque<Started>,
    resources: Arc<Resources>,
    reservation: Reservation,
}

struct Started {
    /// `None` at the end.
    batches: Option<Batches>,
    ready: Vec<Result<Batch>>,
    rows: u64,
    bytes: usize,
}

impl Started {
    /// Pulls batches until there are enough rows, or one of that many parts of the memory is full.
    fn advance(&mut self, enough: u64, parts: usize, resources: &Resources) -> Result<()> {
        let has_room =
            |bytes| resources.allows(parts, bytes) && (bytes == 0 || !resources.is_crowded());
        while let Some(batches) = self.batches.as_mut().filter(|_| has_room(self.bytes)) {
            match (self.rows < enough)
                .then(|| batches.next())
                .flatten()
                .map(|batch| resources.check().and(batch))
            {
                Some(Ok(batch)) => {
                    (self.rows, self.bytes) =
                        (self.rows + batch.len() as u64, self.bytes + batch.bytes());
                    self.ready.push(Ok(batch));
                }
                Some(Err(error)) => {
                    self.batches = None;
                    self.ready.push(Err(error.clone()));
                    return Err(error);
                }
                None => self.batches = None,
            }
        }
        Ok(())
    }
}

fn until_error<T>(mut results: Vec<Result<T>>) -> Vec<Result<T>> {
    results.truncate(
        results
            .iter()
            .position(Result::is_err)
            .map_or(usize::MAX, |at| at + 1),
    );
    results
}

impl InOrder {
    pub(crate) fn new(stream: Stream, resources: &Arc<Resources>) -> InOrder {
        let (resources, reservation) = (resources.clone(), resources.reserve());
        InOrder {
            stream,
            round: None,
            wave: 1,
            started: VecDeque::new(),
            resources,
            reservation,
        }
    }

    /// Runs the next wave, and `finish` on each of its batches, in parallel. Only the last result may be an error.
    ///
    /// A morsel is abandoned once it has given `enough` rows, so the caller must stop after that many.
    pub fn next_wave<T: Send>(
        &mut self,
        enough: u64,
        finish: impl Fn(Batch) -> Result<T> + Sync,
    ) -> Option<Vec<Result<T>>> {
        let batches = self.next_batches(enough)?;
        Some(until_error(
            batches
                .into_par_iter()
                .with_max_len(1)
                .map(|batch| batch.and_then(&finish))
                .collect(),
        ))
    }

    /// The same with nothing to finish.
    pub fn next_batches(&mut self, enough: u64) -> Option<Vec<Result<Batch>>> {
        if self.round.is_none() && self.started.is_empty() {
            match self.stream.next()? {
                Ok(round) => self.round = Some(round),
                Err(error) => return Some(vec![Err(error)]),
            }
        }
        if self.resources.is_crowded() {
            self.wave = self.started.len().max(1);
        }
        self.advance(enough);
        self.reservation
            .set(self.started.iter().map(|morsel| morsel.bytes).sum());
        let mut batches = Vec::new();
        while let Some(first) = self.started.front_mut() {
            batches.append(&mut first.ready);
            (first.rows, first.bytes) = (0, 0);
            if self
                .started
                .pop_front_if(|first| first.batches.is_none())
                .is_none()
            {
                break;
            }
        }
        Some(until_error(batches))
    }

    fn advance(&mut self, enough: u64) {
        let (threads, round, resources) = (
            rayon::current_num_threads(),
            &mut self.round,
            &self.resources,
        );
        let new = std::iter::from_fn(|| {
            let morsel = round.as_mut()?.next();
            round.take_if(|_| morsel.is_none());
            Some(Started {
                batches: Some(morsel?.batches),
                ready: Vec::new(),
                rows: 0,
                bytes: 0,
            })
        });
        let morsels = (0..).zip(
            std::mem::take(&mut self.started)
                .into_iter()
                .chain(new)
                .take(self.wave),
        );
        let mut states: Vec<Vec<(u64, Started)>> =
            (0..threads.min(self.wave)).map(|_| Vec::new()).collect();
        // An error stays among the results, in its place.
        _ = share(morsels, &mut states, |done, number, mut morsel| {
            let outcome =
                morsel.advance(enough, WAVE_FRACTION * threads * WAVE_PER_THREAD, resources);
            done.push((number, morsel));
            outcome
        });
        let mut done: Vec<_> = states.into_iter().flatten().collect();
        done.sort_by_key(|(number, _)| *number);
        self.started = done.into_iter().map(|(_, morsel)| morsel).collect();
        self.wave = (self.wave * 2).min(threads * WAVE_PER_THREAD);
    }
}
