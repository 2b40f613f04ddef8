//! Blocking operators: those that keep state from one batch to the next, such as a sort or an aggregate.
//!
//! ```text
//! thread 1   local_state -> sink, sink, sink -.
//! thread 2   local_state -> sink, sink, sink --+-> combine, combine -> finalize -> output
//! ```
//!
//! An *ordered* sink, such as a limit or a window, must see its input in order. It has a local state for each batch,
//! and those are combined in the order of the input. Between them it may flush the output that is complete, and it may
//! end its input early.

use std::ops::ControlFlow;

use aggrow_column::{Batch, Morsels};
use aggrow_value::{Error, Result};

use super::context::TaskContext;
use super::ordered::OrderedStream;
use super::scheduler::{drain, thread_states};
use super::stream::{Stream, deferred, or_failure};

/// A value of this type is the global state of one run of an operator.
pub trait Sink: Send + Sync + Sized + 'static {
    type Local: Send;

    const IS_ORDERED: bool = false;

    fn local_state(&self) -> Self::Local;

    /// Takes a batch that has rows, on any thread. `position` is that of its first row, by which a sink breaks ties; an
    /// ordered sink has no use for it, and gets 0.
    fn sink(&self, local: &mut Self::Local, batch: Batch, position: u64) -> Result<()>;

    /// Takes over a local state, on the driving thread.
    fn combine(&mut self, local: Self::Local) -> Result<()>;

    /// The output that has not been flushed. It is called on the driving thread, and may use the whole pool.
    fn finalize(self) -> Result<Stream>;

    /// For an ordered sink: how many more rows it can use. At 0 its input stops, and no later error is raised.
    fn rows_wanted(&self) -> u64 {
        u64::MAX
    }

    /// For an ordered sink: a round of the output that is complete. It gets no more input until this gives `None`.
    fn flush(&mut self) -> Option<Morsels> {
        None
    }

    /// For an ordered sink: called in place of [`Sink::finalize`] if a row has failed, after the last flush.
    fn fail(self, error: Error) -> Result<Stream> {
        Err(error)
    }
}

/// The output of a sink. Nothing runs until its first round is asked for.
pub fn run_sink<S: Sink>(sink: S, input: Stream, context: TaskContext) -> Stream {
    if !S::IS_ORDERED {
        return deferred(move || run_in_parallel(sink, input, &context));
    }
    let mut running = Some(OrderedRun {
        sink,
        input: OrderedStream::new(input, &context),
        failure: None,
        context,
    });
    let mut rest = None;
    Box::new(std::iter::from_fn(move || {
        if let Some(round) = running.as_mut().and_then(OrderedRun::next_round) {
            return Some(Ok(round));
        }
        if let Some(run) = running.take() {
            rest = Some(or_failure(run.end()));
        }
        rest.as_mut()?.next()
    }))
}

fn run_in_parallel<S: Sink>(mut sink: S, input: Stream, context: &TaskContext) -> Result<Stream> {
    let mut locals = thread_states(|| sink.local_state());
    drain(
        input,
        &context.resources,
        &mut locals,
        |local, batch, position| context.metrics.timed(|| sink.sink(local, batch, position)),
    )?;
    for local in locals {
        sink.combine(local)?;
    }
    sink.finalize()
}

struct OrderedRun<S> {
    sink: S,
    input: OrderedStream,
    failure: Option<Error>,
    context: TaskContext,
}

impl<S: Sink> OrderedRun<S> {
    /// Feeds the sink until it flushes. `None` once it has had all its input, and flushed all that it will.
    fn next_round(&mut self) -> Option<Morsels> {
        loop {
            if let Some(round) = self.sink.flush() {
                return Some(round);
            }
            if self.feed().is_break() {
                return None;
            }
        }
    }

    fn feed(&mut self) -> ControlFlow<()> {
        let wanted = self.sink.rows_wanted();
        if wanted == 0 || self.failure.is_some() {
            return ControlFlow::Break(());
        }
        let sink = &self.sink;
        let metrics = &self.context.metrics;
        let locals = self.input.map_next(wanted, |batch| {
            let mut local = sink.local_state();
            if !batch.is_empty() {
                metrics.timed(|| sink.sink(&mut local, batch, 0))?;
            }
            Ok(local)
        });
        let Some(locals) = locals else {
            return ControlFlow::Break(());
        };
        for local in locals {
            if self.sink.rows_wanted() == 0 || self.failure.is_some() {
                break;
            }
            self.failure = local.and_then(|local| self.sink.combine(local)).err();
        }
        ControlFlow::Continue(())
    }

    fn end(self) -> Result<Stream> {
        // The operators before this one give their memory back first.
        drop(self.input);
        match self.failure {
            Some(error) => self.sink.fail(error),
            None => self.sink.finalize(),
        }
    }
}
