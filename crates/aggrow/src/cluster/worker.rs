//! Runs the tasks of a job.

use std::num::NonZeroUsize;
use std::sync::Arc;

use aggrow_column::Source;
use aggrow_exec::exchange::{self, Parts, Received, Sender, Sent};
use aggrow_plan::cut::{Cut, Exchange, Place};
use aggrow_plan::{Origin, Plan};
use aggrow_value::{Code, error};

use super::messages::{Description, Order, Report, Work, build, decode, decode_start, encode};
use super::{Part, fed, plain};
use crate::{Catalog, Collection, Engine, Error, Query, Result};

pub struct Worker(Query);

/// What a task's [`inputs`](super::Task::inputs) and its round's broadcasts stand for.
#[derive(Default)]
pub struct Inputs {
    /// For the first round of a job on blocks.
    pub blocks: Option<Collection>,
    /// For later rounds: the parts, joined in order.
    pub part: Part,
    pub broadcasts: Vec<Part>,
}

struct Sources {
    split: Option<Arc<dyn Source>>,
    broadcasts: Vec<Part>,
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
                .map(|part| Arc::new(part.0.clone()) as _),
            _ => self.split.clone(),
        };
        source.ok_or_else(|| error!(Code::INTERNAL, "a task lacks an input"))
    }
}

fn only(part: exchange::Part) -> Parts {
    Box::new(std::iter::once(Ok(part)))
}

impl Worker {
    /// Of the engine, only its idle threads and its way to be cancelled count.
    pub fn new(engine: &Engine, description: &[u8]) -> Result<Worker> {
        let (theirs, rest) = decode_start::<String>(description)?;
        if theirs != build() {
            return Err(plain(error!(
                Code::BAD_VALUE,
                "a worker has aggrow {}, and the caller {theirs}",
                build()
            )));
        }
        let job: Description = decode(rest)?;
        let mut engine = engine
            .clone()
            .threads(NonZeroUsize::new(job.threads).unwrap_or(NonZeroUsize::MIN));
        (engine.batch_size, engine.strict) = (job.batch_size, job.strict);
        (engine.optimize, engine.disabled_rule) = (job.optimize, job.disabled_rule);
        (engine.allowance.memory, engine.allowance.temp_dir) = (job.memory, job.temp_dir);
        let mut catalog = Catalog::new();
        catalog.0.options = job.reading;
        let query = engine.prepare_by(&job.pipeline.received(), &catalog, Some(job.journal))?;
        if query.0.plan.lines() != job.plan {
            return Err(plain(error!(
                Code::BAD_VALUE,
                "a worker plans the pipeline otherwise; install the caller's aggrow"
            )));
        }
        Ok(Worker(query))
    }

    /// Gives the task's report and its parts.
    pub fn run(
        self,
        order: &[u8],
        Inputs {
            blocks,
            part: Part(part),
            broadcasts,
        }: Inputs,
    ) -> Result<(Vec<u8>, Vec<Part>)> {
        let Order {
            start,
            refused,
            number,
            tasks,
            parts,
            defers_errors,
            whole_bytes,
            work,
        } = decode(order)?;
        let sender = Sender {
            number,
            tasks,
            parts,
            defers_errors,
            most_bytes: u64::MAX,
            whole_bytes,
        };
        let (query, mut workers) = (self.0.0.clone(), self.0.0.engine.workers());
        let resources = workers.resources.clone();
        let sent = workers.run(move || {
            let phase = Cut::new(&query.plan)
                .expect("a job has a cut")
                .phase(Place { start, refused });
            let reading = &query.binding.reading;
            let split = match (&work, blocks) {
                (Work::Split(split), _) => Some(split.source(reading)),
                (_, blocks) => blocks
                    .map(|blocks| blocks.0.source(format!("split {number}"), reading))
                    .transpose()?,
            };
            let builder = query.builder(Arc::new(Sources { split, broadcasts }), &resources);
            let received = match (&work, &phase.exchange) {
                (Work::Deal(bounds), Exchange::Ranges(ranges)) => {
                    return builder.deal(part, ranges, bounds, sender);
                }
                _ if start.is_none() => None,
                _ if phase.merges_groups => Some(Received::Groups(only(part))),
                _ => Some(Received::Documents(only(part))),
            };
            builder.send(phase.plan, received, phase.exchange, sender)
        });
        let Sent {
            parts,
            sizes,
            sample,
        } = sent.map_err(|error| Error::new(error, self.0.0.pipeline.text()))?;
        let (bytes, notes) = (
            parts.iter().map(|part| part.bytes()).sum(),
            self.0.0.binding.reading.notes().clone(),
        );
        Ok((
            encode(&Report {
                bytes,
                sizes,
                sample,
                notes,
            })?,
            parts.into_iter().map(Part).collect(),
        ))
    }

    /// A query, to be run once, that gives a part of the job's result. With the profile of the whole, it has its columns.
    pub fn results(&self, part: Part, profile: Option<&[u8]>) -> Result<Query> {
        let received = Received::Documents(only(part.0));
        Ok(fed(
            &self.0.0,
            Plan::new(Origin::Input),
            received,
            profile.map(decode).transpose()?,
        ))
    }
}
