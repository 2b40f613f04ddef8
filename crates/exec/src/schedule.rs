//! Runs morsels on the current rayon pool: into thread-local states, or back into their order.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use aggrow_column::{Batch, Morsel, Morsels};
use aggrow_value::Result;
use rayon::prelude::*;

use crate::stream::Stream;

/// A position is a morsel's number above a row's number in that morsel's output.
const ROW_BITS: u32 = 34;

/// The morsels of a wave, for each thread. More would even out their sizes, but hold more results in memory.
const WAVE_PER_THREAD: usize = 4;

/// Gives each state a thread, which takes morsels until there are none or one fails. The morsels that are under way
/// then finish, so that the error returned is the earliest.
fn share<S: Send>(
    morsels: impl Iterator<Item = Morsel> + Send,
    states: &mut [S],
    work: impl Fn(&mut S, Morsel) -> Result<()> + Sync,
) -> Result<()> {
    let (morsels, failed) = (Mutex::new(morsels.fuse()), AtomicBool::new(false));
    let errors = states.par_iter_mut().with_max_len(1).filter_map(|state| {
        while !failed.load(Relaxed) {
            let morsel = morsels.lock().unwrap_or_else(PoisonError::into_inner).next()?;
            let number = morsel.number;
            if let Err(error) = work(state, morsel) {
                failed.store(true, Relaxed);
                return Some((number, error));
            }
        }
        None
    });
    errors.min_by_key(|(number, _)| *number).map_or(Ok(()), |(_, error)| Err(error))
}

/// Feeds the whole stream to one state for each thread. `consume` gets each batch with the position of its first
/// row. Positions rise in the order of the stream, and a state sees them rise too, unless the scan has a cut-off.
pub fn drain<S: Send>(
    stream: Stream,
    new_state: impl Fn() -> S,
    consume: impl Fn(&mut S, Batch, u64) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let mut states: Vec<S> = (0..rayon::current_num_threads()).map(|_| new_state()).collect();
    let mut earlier_morsels = 0;
    for round in stream {
        let mut count = 0;
        share(round?.inspect(|_| count += 1), &mut states, |state, morsel| {
            let mut position = (earlier_morsels + morsel.number) << ROW_BITS;
            for batch in morsel.batches {
                let batch = batch?;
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
}

impl InOrder {
    pub(crate) fn new(stream: Stream) -> InOrder {
        InOrder { stream, round: None, wave: 1 }
    }

    /// Runs the next wave, and `finish` on each of its batches, in parallel. Only the last result may be an error.
    ///
    /// A morsel is abandoned once it has given `enough` rows, so the caller must stop after that many.
    pub fn next_wave<T: Send>(
        &mut self,
        enough: u64,
        finish: impl Fn(Batch) -> Result<T> + Sync,
    ) -> Option<Vec<Result<T>>> {
        let threads = rayon::current_num_threads();
        let round = match &mut self.round {
            Some(round) => round,
            None => match self.stream.next()? {
                Ok(round) => self.round.insert(round),
                Err(error) => return Some(vec![Err(error)]),
            },
        };
        let mut states: Vec<Vec<(u64, Result<T>)>> = (0..threads.min(self.wave)).map(|_| Vec::new()).collect();
        let mut count = 0;
        // Errors stay among the results, in their places.
        _ = share(round.take(self.wave).inspect(|_| count += 1), &mut states, |results, mut morsel| {
            let mut rows = 0;
            while rows < enough
                && let Some(batch) = morsel.batches.next()
            {
                rows += batch.as_ref().map_or(0, |batch| batch.len() as u64);
                let result = batch.and_then(&finish);
                let outcome = result.as_ref().map(drop).map_err(Clone::clone);
                results.push((morsel.number, result));
                outcome?;
            }
            Ok(())
        });
        if count < self.wave {
            self.round = None;
        }
        self.wave = (self.wave * 2).min(threads * WAVE_PER_THREAD);
        let mut results: Vec<_> = states.into_iter().flatten().collect();
        results.sort_by_key(|(number, _)| *number);
        results.truncate(results.iter().position(|(_, result)| result.is_err()).map_or(usize::MAX, |at| at + 1));
        Some(results.into_iter().map(|(_, result)| result).collect())
    }
}
