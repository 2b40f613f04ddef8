//! Morsel-driven parallelism on the current rayon pool: each thread takes the next morsel until none is left.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use aggrow_column::Batch;
use aggrow_value::Result;
use rayon::prelude::*;

use super::metrics::untimed;
use super::resources::Resources;
use super::stream::Stream;

/// A position is a morsel's number above a row's number in that morsel's output.
const ROW_BITS: u32 = 34;

/// A state for each thread of the pool.
pub fn thread_states<S>(new_state: impl FnMut() -> S) -> Vec<S> {
    std::iter::repeat_with(new_state)
        .take(rayon::current_num_threads())
        .collect()
}

/// Gives each state a thread, which takes numbered tasks until there are none or one fails. The tasks that are under
/// way then finish, so that the error returned is the earliest.
///
/// The caller mostly waits here, so only what `work` times itself is counted.
pub fn run_tasks<S: Send, T>(
    tasks: impl Iterator<Item = (u64, T)> + Send,
    states: &mut [S],
    work: impl Fn(&mut S, u64, T) -> Result<()> + Sync,
) -> Result<()> {
    let tasks = Mutex::new(tasks.fuse());
    let has_failed = AtomicBool::new(false);
    let next_task = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    let failures = states.par_iter_mut().with_max_len(1).filter_map(|state| {
        while !has_failed.load(Relaxed) {
            let (number, task) = next_task()?;
            if let Err(error) = work(state, number, task) {
                has_failed.store(true, Relaxed);
                return Some((number, error));
            }
        }
        None
    });
    match untimed(|| failures.min_by_key(|(number, _)| *number)) {
        Some((_, error)) => Err(error),
        None => Ok(()),
    }
}

/// Feeds the whole stream to the states. `consume` gets each batch that has rows, with the position of its first.
///
/// Positions rise in the order of the stream. One state sees them rise too, unless the scan has a dynamic filter.
pub fn drain<S: Send>(
    stream: Stream,
    resources: &Resources,
    states: &mut [S],
    consume: impl Fn(&mut S, Batch, u64) -> Result<()> + Sync,
) -> Result<()> {
    let mut earlier_morsels = 0;
    for round in stream {
        let mut count = 0;
        let morsels = round?.map(|morsel| {
            count += 1;
            (morsel.number, morsel.batches)
        });
        run_tasks(morsels, states, |state, number, batches| {
            let mut position = (earlier_morsels + number) << ROW_BITS;
            for batch in batches {
                resources.check()?;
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
    Ok(())
}
