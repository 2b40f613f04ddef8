//! Ordered prefetch: while the caller writes or decodes some batches, the pool already makes the next ones. It is only
//! ever one fetch ahead, which bounds memory however slow the caller is.

use std::sync::Arc;

use aggrow_column::{Batch, Reservation};
use aggrow_exec::OrderedStream;
use aggrow_value::Result;

use crate::threads::{Pending, RunThreads};

/// Some finished batches, in order, and the stream that the rest come from.
struct Fetched<T> {
    batches: Vec<Result<T>>,
    rest: OrderedStream,
}

pub(crate) struct OrderedPrefetch<T> {
    /// Applied to each batch, in parallel.
    finish: Arc<dyn Fn(Batch) -> T + Send + Sync>,
    running: Option<Pending<Option<Fetched<T>>>>,
    ready: std::vec::IntoIter<Result<T>>,
    /// For the ready ones, and the one that the caller took last.
    reservation: Option<Reservation>,
}

impl<T: Send + 'static> OrderedPrefetch<T> {
    pub fn new(
        output: OrderedStream,
        threads: &mut RunThreads,
        finish: impl Fn(Batch) -> T + Send + Sync + 'static,
    ) -> OrderedPrefetch<T> {
        let mut prefetch = OrderedPrefetch {
            finish: Arc::new(finish),
            running: None,
            ready: Vec::new().into_iter(),
            reservation: None,
        };
        prefetch.start(output, threads);
        prefetch
    }

    fn start(&mut self, mut output: OrderedStream, threads: &mut RunThreads) {
        let finish = self.finish.clone();
        self.running = Some(threads.start(move || {
            let batches = output.map_next(u64::MAX, |batch| Ok(finish(batch)));
            Ok(batches.map(|batches| Fetched {
                batches,
                rest: output,
            }))
        }));
    }

    /// Nothing follows an error.
    pub fn next(&mut self, threads: &mut RunThreads) -> Option<Result<T>> {
        while self.ready.as_slice().is_empty() {
            let Fetched { batches, mut rest } = match threads.wait(self.running.take()?) {
                Ok(fetched) => fetched?,
                Err(error) => return Some(Err(error)),
            };
            self.reservation = Some(rest.hand_over());
            if batches.iter().all(Result::is_ok) {
                self.start(rest, threads);
            }
            self.ready = batches.into_iter();
        }
        self.ready.next()
    }
}
