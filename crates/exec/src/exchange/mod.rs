//! The ends of a task that is one of several processes: what it receives, and what it sends.

mod part;
mod ranges;

use aggrow_column::{Batch, Threshold};
use aggrow_plan::fragments::{Exchange, Ranges};
use aggrow_plan::{Plan, Stage};
use aggrow_value::{Code, Result, ensure};
pub use part::Part;
pub(crate) use part::{Outbox, frozen};
pub use ranges::{Sample, bounds};

use crate::runtime::stream::{Stream, TaskContext, deferred};
use crate::{InOrder, StreamBuilder, group};

/// Batches that will be sorted are joined up to this size. One batch alone would not be worth a large dictionary, and
/// strings sort far slower than codes.
const JOINED_ROWS: Threshold = Threshold::new(128 << 10, 16);
const JOINED_BYTES: usize = 16 << 20;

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
    /// More than this, once thawed, is an error, with the code for too little memory.
    pub most_bytes: u64,
    /// Groups that take no more than this may be sent whole.
    pub whole_bytes: u64,
}

pub struct Sent {
    pub parts: Vec<Part>,
    /// The memory that each takes once it is thawed.
    pub sizes: Vec<u64>,
    /// Of documents that will be dealt out by ranges.
    pub sample: Option<Vec<u8>>,
}

impl StreamBuilder {
    /// Runs a task to its end, on the current pool.
    pub fn send(
        mut self,
        plan: Plan,
        received: Option<Received>,
        exchange: Exchange,
        sender: Sender,
    ) -> Result<Sent> {
        let are_ranked = matches!(plan.stages.last(), Some(Stage::TopK(_)));
        let (stream, context) = (
            self.receiving(plan, received, Some(sender))?,
            self.operator(&""),
        );
        let outbox = Outbox::new(sender.parts, &context.resources);
        let sample = match exchange {
            Exchange::Groups(stage) => {
                group::partial(stream, stage, sender, &outbox, &context).map(|()| None)
            }
            Exchange::Ranges(ranges) => {
                documents(stream, Some(&ranges), true, sender, &outbox, &context)
            }
            Exchange::Gather => documents(stream, None, are_ranked, sender, &outbox, &context),
        }?;
        Ok(outbox.finish(sample))
    }

    /// Deals documents out to the ranges with those [`bounds`].
    pub fn deal(
        mut self,
        part: Part,
        ranges: &Ranges,
        bounds: &[u8],
        sender: Sender,
    ) -> Result<Sent> {
        let context = self.operator(&"");
        let outbox = Outbox::new(sender.parts, &context.resources);
        ranges::deal(
            deferred(|| Ok(part.morsels())),
            ranges,
            bounds,
            sender.number,
            &outbox,
            &context,
        )?;
        Ok(outbox.finish(None))
    }
}

/// Gives the sample.
fn documents(
    stream: Stream,
    ranges: Option<&Ranges>,
    will_be_sorted: bool,
    sender: Sender,
    outbox: &Outbox,
    context: &TaskContext,
) -> Result<Option<Vec<u8>>> {
    let prepare = |batch: Batch| match ranges {
        _ if batch.is_empty() => Ok(None),
        Some(ranges) => {
            let batch = batch.with_documents(batch.documents.project(&ranges.sort.keep));
            Ok(Some((
                ranges::sample(ranges, &batch, &context.collation),
                batch,
            )))
        }
        None => Ok(Some((None, batch))),
    };
    let send = |held: &mut Vec<Batch>| {
        if !held.is_empty() {
            outbox.push(0, frozen(&[Batch::concat(held.drain(..)).pack()]))?;
        }
        ensure!(
            outbox.thawed_bytes() as u64 <= sender.most_bytes,
            Code::EXCEEDED_MEMORY_LIMIT,
            "it is too large to send"
        );
        Ok(())
    };
    let (mut input, mut samples) = (InOrder::new(stream, &context.resources), Vec::new());
    let (mut held, mut rows, mut bytes) = (Vec::new(), 0, 0);
    for outcome in std::iter::from_fn(|| input.next_wave(u64::MAX, prepare))
        .flatten()
        .filter_map(Result::transpose)
    {
        let (sample, batch) = match outcome {
            Err(error) if sender.defers_errors && context.resources.check().is_ok() => {
                return outbox.push(0, part::failure(&error)).map(|()| None);
            }
            outcome => outcome?,
        };
        (rows, bytes) = (rows + batch.len(), bytes + batch.bytes());
        samples.extend(sample);
        held.push(batch);
        if !will_be_sorted || rows >= JOINED_ROWS.get() || bytes >= JOINED_BYTES {
            send(&mut held)?;
            (rows, bytes) = (0, 0);
        }
    }
    send(&mut held).map(|()| ranges::thinned(samples))
}
