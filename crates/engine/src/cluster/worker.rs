//! A task's side of a query in several processes. It plans the caller's pipeline again, checks that it has the caller's
//! plan, and runs one fragment of that on its inputs.

use std::num::NonZeroUsize;
use std::sync::Arc;

use aggrow_column::Source;
use aggrow_exec::exchange::{Received, Sender, Sent, ShuffleBlocks};
use aggrow_plan::fragments::{Exchange, FragmentedPlan, Position};
use aggrow_plan::{Origin, Plan};
use aggrow_value::{Code, error};

use super::messages::{Description, Report, TaskSpec, Work, build, decode, decode_start, encode};
use super::{ResultProfile, ShuffleBlock};
use crate::snapshot::Recorder;
use crate::{Catalog, Collection, Engine, Error, Pipeline, PreparedQuery, Query, Result};

pub struct Worker {
    query: Arc<PreparedQuery>,
}

/// What a task's [`inputs`](super::Task::inputs) and its round's broadcasts stand for.
#[derive(Default)]
pub struct TaskInputs {
    /// For the first round of a job on a dataset.
    pub dataset: Option<Collection>,
    /// For later rounds: the blocks, joined in order.
    pub shuffled: ShuffleBlock,
    pub broadcasts: Vec<ShuffleBlock>,
}

#[derive(Debug)]
pub struct TaskOutput {
    /// For [`Job::note`](super::Job::note).
    pub report: Vec<u8>,
    /// One for each partition.
    pub blocks: Vec<ShuffleBlock>,
}

struct Sources {
    split: Option<Arc<dyn Source>>,
    broadcasts: Vec<ShuffleBlock>,
}

impl aggrow_exec::Catalog for Sources {
    fn source(
        &self,
        collection: &aggrow_plan::Collection,
    ) -> aggrow_value::Result<Arc<dyn Source>> {
        let source = match collection {
            aggrow_plan::Collection::Broadcast(number) => self
                .broadcasts
                .get(*number)
                .map(|block| Arc::new(block.0.clone()) as _),
            _ => self.split.clone(),
        };
        source.ok_or_else(|| error!(Code::INTERNAL, "a task lacks an input"))
    }
}

fn only(block: ShuffleBlock) -> ShuffleBlocks {
    Box::new(std::iter::once(Ok(block.0)))
}

impl Worker {
    /// Of the engine, only its idle threads and its way to be cancelled count.
    pub fn new(engine: &Engine, description: &[u8]) -> Result<Worker> {
        let (theirs, rest) = decode_start::<String>(description)?;
        if theirs != build() {
            return Err(Error::plain(error!(
                Code::BAD_VALUE,
                "a worker has aggrow {}, and the caller {theirs}",
                build()
            )));
        }
        let job: Description = decode(rest)?;
        let mut engine = engine
            .clone()
            .threads(NonZeroUsize::new(job.threads).unwrap_or(NonZeroUsize::MIN));
        engine.options = job.options;
        engine.allowance.memory = job.memory;
        engine.allowance.temp_dir = job.temp_dir;
        let mut catalog = Catalog::new();
        catalog.0.options = job.reading;
        let pipeline = Pipeline(Arc::new(job.request));
        let Query(query) =
            engine.prepare_with(&pipeline, &catalog, Recorder::replaying(job.snapshot))?;
        if query.plan.lines() != job.plan {
            return Err(Error::plain(error!(
                Code::BAD_VALUE,
                "a worker plans the pipeline otherwise; install the caller's aggrow"
            )));
        }
        Ok(Worker { query })
    }

    pub fn run(self, spec: &[u8], inputs: TaskInputs) -> Result<TaskOutput> {
        let spec: TaskSpec = decode(spec)?;
        let sender = Sender {
            number: spec.number,
            tasks: spec.tasks,
            blocks: spec.partitions,
            defers_errors: spec.defers_errors,
            max_bytes: u64::MAX,
            max_unpartitioned_bytes: spec.max_unpartitioned_bytes,
        };
        let query = self.query.clone();
        let mut threads = query.engine.run_threads();
        let resources = threads.resources.clone();
        let sent = threads.run(move || {
            let fragments =
                FragmentedPlan::new(&query.plan).expect("a job with tasks has fragments");
            let fragment = fragments.fragment(Position {
                start: spec.start,
                refused: spec.refused,
            });
            let reading = &query.binding.reading;
            let split = match (&spec.work, inputs.dataset) {
                (Work::Split(split), _) => Some(split.source(reading)),
                (_, Some(Collection(dataset))) => {
                    Some(dataset.source(format!("split {}", spec.number), reading)?)
                }
                (_, None) => None,
            };
            let sources = Sources {
                split,
                broadcasts: inputs.broadcasts,
            };
            let executor = query.executor(Arc::new(sources), &resources);
            let received = match (&spec.work, &fragment.exchange) {
                (Work::Partition(bounds), Exchange::Ranges(ranges)) => {
                    return executor.partition(inputs.shuffled.0, ranges, bounds, sender);
                }
                _ if spec.start.is_none() => None,
                _ if fragment.merges_groups => Some(Received::Groups(only(inputs.shuffled))),
                _ => Some(Received::Documents(only(inputs.shuffled))),
            };
            executor.send(&fragment.plan, received, fragment.exchange, sender)
        });
        let Sent {
            blocks,
            sizes,
            sample,
        } = sent.map_err(|error| self.query.pipeline.locate(error))?;
        let blocks: Vec<_> = blocks.into_iter().map(ShuffleBlock).collect();
        let report = Report {
            bytes: blocks.iter().map(ShuffleBlock::bytes).sum(),
            sizes,
            sample,
            notes: self.query.binding.reading.notes().clone(),
        };
        Ok(TaskOutput {
            report: encode(&report)?,
            blocks,
        })
    }

    /// A query, to be run once, that gives one partition of the job's result. With the profile of the whole result, it
    /// has the columns of the whole.
    pub fn results(&self, block: ShuffleBlock, profile: Option<ResultProfile>) -> Query {
        let received = Received::Documents(only(block));
        let profile = profile.map(|ResultProfile(profile)| profile);
        self.query
            .on_remote_input(Plan::new(Origin::Input), received, profile)
    }
}
