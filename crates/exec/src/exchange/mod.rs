//! The ends of a task that is one of several processes: what it receives, and what it sends.

mod part;
mod ranges;

use aggrow_column::Batch;
use aggrow_plan::Plan;
use aggrow_plan::cut::{Exchange, Ranges};
use aggrow_value::{Code, Result, ensure};
pub use part::Part;
pub(crate) use part::{Outbox, frozen};
pub use ranges::{Sample, bounds};

use crate::stream::{Operator, Stream, deferred};
use crate::{InOrder, StreamBuilder, group};

/// A part is asked for only when those before it have been used.
pub type Parts = Box<dyn Iterator<Item = Result<Part>> + Send>;

pub enum Received {
    /// In order.
    Documents(Parts),
    /// States of the plan's first stage, in any order.
    Groups(Parts),
}

/// A task's place in its phase, and how it sends.
#[derive(Clone, Copy)]
pub struct Sender {
    pub number: usize,
    pub tasks: usize,
    pub parts: usize,
    /// Whether an error is sent in its place among the documents, since the receiver may not read that far.
    pub defers_errors: bool,
    /// More than this is an error, with the code for too little memory.
    pub most_bytes: u64,
}

pub struct Sent {
    pub parts: Vec<Part>,
    /// Of documents that will be dealt out by ranges.
    pub sample: Option<Vec<u8>>,
}

impl StreamBuilder {
    /// Runs a task to its end, on the current pool.
    pub fn send(mut self, plan: Plan, received: Option<Received>, exchange: Exchange, sender: Sender) -> Result<Sent> {
        let (stream, operator) = (self.receiving(plan, received, true)?, self.operator(&""));
        let outbox = Outbox::new(sender.parts, &operator.resources);
        let sample = match exchange {
            Exchange::Groups(stage) => {
                let positions = (u64::MAX >> 1) / sender.tasks as u64;
                let first = positions * sender.number as u64;
                group::partial(stream, stage, first..first + positions, &outbox, &operator).map(|()| None)
            }
            Exchange::Ranges(ranges) => documents(stream, Some(&ranges), sender, &outbox, &operator),
            Exchange::Gather => documents(stream, None, sender, &outbox, &operator),
        }?;
        Ok(Sent { parts: outbox.finish(), sample })
    }

    /// Deals documents out to the ranges with those [`bounds`].
    pub fn deal(mut self, part: Part, ranges: &Ranges, bounds: &[u8], sender: Sender) -> Result<Sent> {
        let operator = self.operator(&"");
        let outbox = Outbox::new(sender.parts, &operator.resources);
        ranges::deal(deferred(|| Ok(part.morsels())), ranges, bounds, sender.number, &outbox, &operator)?;
        Ok(Sent { parts: outbox.finish(), sample: None })
    }
}

/// Gives the sample.
fn documents(
    stream: Stream,
    ranges: Option<&Ranges>,
    sender: Sender,
    outbox: &Outbox,
    operator: &Operator,
) -> Result<Option<Vec<u8>>> {
    let freeze = |batch: Batch| {
        let batch = match ranges {
            _ if batch.is_empty() => return Ok(None),
            Some(ranges) => batch.with_documents(batch.documents.cut(&ranges.sort.keep)),
            None => batch,
        };
        let sample = ranges.and_then(|ranges| ranges::sample(ranges, &batch, &operator.collation));
        Ok(Some((frozen(&[batch.pack()]), sample)))
    };
    let (mut input, mut samples) = (InOrder::new(stream, &operator.resources), Vec::new());
    for outcome in std::iter::from_fn(|| input.next_wave(u64::MAX, freeze)).flatten().filter_map(Result::transpose) {
        match outcome {
            Ok((piece, sample)) => outbox.push(0, piece).map(|()| samples.extend(sample))?,
            Err(error) if sender.defers_errors && operator.resources.check().is_ok() => {
                return outbox.push(0, part::failure(&error)).map(|()| None);
            }
            Err(error) => return Err(error),
        }
        ensure!(outbox.bytes() as u64 <= sender.most_bytes, Code::EXCEEDED_MEMORY_LIMIT, "it is too large to send");
    }
    Ok(ranges::thinned(samples))
}
