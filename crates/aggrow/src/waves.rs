//! Takes a query's batches from the pool, in order, while the pool works on the next.

use std::sync::Arc;

use aggrow_column::Batch;
use aggrow_exec::InOrder;
use aggrow_value::Result;

use crate::workers::{Job, Workers};

type Wave<T> = Option<(InOrder, Vec<Result<T>>)>;

pub(crate) struct Waves<T> {
    /// Applied to each batch, in parallel.
    finish: Arc<dyn Fn(Batch) -> T + Send + Sync>,
    running: Option<Job<Wave<T>>>,
    ready: std::vec::IntoIter<Result<T>>,
}

impl<T: Send + 'static> Waves<T> {
    pub fn new(
        output: InOrder,
        workers: &mut Workers,
        finish: impl Fn(Batch) -> T + Send + Sync + 'static,
    ) -> Waves<T> {
        let mut waves = Waves {
            finish: Arc::new(finish),
            running: None,
            ready: Vec::new().into_iter(),
        };
        waves.start(output, workers);
        waves
    }

    fn start(&mut self, mut output: InOrder, workers: &mut Workers) {
        let finish = self.finish.clone();
        self.running = Some(workers.start(move || {
            let wave = output.next_wave(u64::MAX, |batch| Ok(finish(batch)));
            Ok(wave.map(|wave| (output, wave)))
        }));
    }

    /// Nothing follows an error.
    pub fn next(&mut self, workers: &mut Workers) -> Option<Result<T>> {
        while self.ready.as_slice().is_empty() {
            let (output, wave) = match workers.wait(self.running.take()?) {
                Ok(wave) => wave?,
                Err(error) => return Some(Err(error)),
            };
            if wave.iter().all(Result::is_ok) {
                self.start(output, workers);
            }
            self.ready = wave.into_iter();
        }
        self.ready.next()
    }
}
