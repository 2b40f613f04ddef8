//! The caller's side of a query in several processes: which tasks come next, from what the last have reported.

use std::sync::Arc;
use std::time::Instant;

use aggrow_exec::Resources;
use aggrow_exec::exchange::{self, Received, Sample, Sender};
use aggrow_io::{Split, survey_together};
use aggrow_plan::cut::{Cut, Exchange, Phase, Place, Ranges};
use aggrow_plan::{Origin, Stage};
use aggrow_plan::{PredicateExt, Scan};
use aggrow_value::{Code, error};

use super::messages::{Description, Order, Report, Work, build, decode, encode};
use super::{Part, fed};
use crate::engine::Prepared;
use crate::pipeline::Sent;
use crate::{Error, Query, Result};

/// Each task of a round gives a part for each of the next, and a scheduler keeps track of them all.
const MAX_SPLITS: usize = 2048;
const MAX_BUCKETS: usize = 128;
const MAX_RANGES: usize = 512;

/// A broadcast may be this many times a partition's size.
const BROADCAST_PARTITIONS: u64 = 4;

pub struct Layout {
    /// How many tasks can run at once, and the threads and the memory of each.
    pub slots: usize,
    pub threads: usize,
    pub memory: Option<usize>,
    /// What one task should take. No more than this is not shuffled, but merged in the caller.
    pub partition_bytes: u64,
    /// The sizes of blocks of Arrow that stand in for the pipeline's own collection.
    pub blocks: Option<Vec<u64>>,
    /// Whether the result should stay in parts, if it can.
    pub leaves_parts: bool,
}

pub struct Task {
    pub order: Vec<u8>,
    /// Indexes into the parts of the round before, one task's after another's; or at first, into the blocks.
    /// None of those parts is empty.
    pub inputs: Vec<usize>,
}

pub struct Round {
    pub name: &'static str,
    pub tasks: Vec<Task>,
    /// How many each task gives.
    pub parts: usize,
    /// Whether the caller will likely want each task's last part, and may fetch it while others still run.
    pub last_is_for_caller: bool,
    pub broadcasts: Vec<Part>,
}

pub enum Step {
    /// Run them all, and ask for the next step. Of several errors the first task's counts.
    Run(Round),
    /// Feed their parts to [`Job::merge`], in order. It may not need all.
    Stream(Round),
    /// Feed those parts, joined, to [`Job::merge`].
    Merge(Vec<usize>),
    /// Those parts are the result.
    Done(Vec<usize>),
    /// Run the query as it is.
    Alone,
}

pub struct Job {
    query: Arc<Prepared>,
    layout: Layout,
    cut: Option<Cut>,
    place: Place,
    /// The phase whose tasks have been given out, and whether its documents have been dealt out since.
    phase: Option<(Phase, bool)>,
    reports: Vec<Report>,
}

/// The indexes of some sizes, in at most `count` runs of about equal total.
fn runs(sizes: &[u64], count: usize) -> Vec<Vec<usize>> {
    let size = sizes.iter().sum::<u64>().div_ceil(count as u64).max(1);
    let (mut runs, mut start) = (vec![Vec::new(); count], 0);
    for (index, bytes) in sizes.iter().enumerate() {
        runs[(((start + bytes / 2) / size) as usize).min(count - 1)].push(index);
        start += bytes;
    }
    runs.retain(|run| !run.is_empty());
    runs
}

impl Job {
    /// The time limit starts now.
    pub fn new(query: &Query, layout: Layout) -> Result<Job> {
        let mut query = Prepared::clone(&query.0);
        query.engine.allowance.start = Some(Instant::now());
        let (cut, place) = (
            Cut::new(&query.plan),
            Place {
                start: None,
                refused: None,
            },
        );
        let job = Job {
            query: Arc::new(query),
            layout,
            cut,
            place,
            phase: None,
            reports: Vec::new(),
        };
        job.check_names()
            .map_err(|error| job.failed(error))
            .map(|()| job)
    }

    /// What the merge would refuse at its start is refused before any task has run.
    fn check_names(&self) -> aggrow_value::Result<()> {
        let is_sure =
            |stage: &&Stage| !matches!(stage, Stage::Lookup(lookup) if lookup.failure.is_some());
        for plan in self
            .query
            .plan
            .stages
            .iter()
            .filter(is_sure)
            .flat_map(Stage::plans)
        {
            if let Origin::Scan(scan) = &plan.origin {
                self.query.binding.locate(&scan.collection)?;
            }
        }
        self.query.stored().map(drop)
    }

    fn failed(&self, error: aggrow_value::Error) -> Error {
        Error::new(error, self.query.pipeline.text())
    }

    /// Fails once the time is up.
    pub fn check(&self) -> Result<()> {
        Resources::new(self.query.engine.allowance.clone())
            .check()
            .map_err(|error| self.failed(error))
    }

    /// What each [`Worker`](super::Worker) is made from.
    pub fn description(&self) -> Result<Vec<u8>> {
        let Prepared {
            engine,
            pipeline,
            journal,
            plan,
            binding,
            ..
        } = &*self.query;
        let description = Description {
            pipeline: Sent::new(pipeline.clone()),
            journal: journal.clone(),
            plan: plan.lines(),
            reading: binding.reading.options.clone(),
            batch_size: engine.batch_size,
            optimize: engine.optimize,
            disabled_rule: engine.disabled_rule.clone(),
            strict: engine.strict,
            threads: self.layout.threads,
            memory: engine.allowance.memory.or(self.layout.memory),
            temp_dir: engine.allowance.temp_dir.clone(),
        };
        encode(&(build(), description))
    }

    /// Takes the report of a round's next task, and gives the bytes that it has sent.
    pub fn note(&mut self, report: &[u8]) -> Result<u64> {
        let report = self.reports.push_mut(decode(report)?);
        self.query
            .binding
            .reading
            .absorb(std::mem::take(&mut report.notes));
        Ok(report.bytes)
    }

    /// How many tasks those bytes make: as many as fill all slots some number of times.
    fn tasks(&self, bytes: u64, most: usize) -> usize {
        let Layout {
            slots,
            partition_bytes,
            ..
        } = self.layout;
        let waves = bytes
            .div_ceil(partition_bytes.saturating_mul(slots as u64).max(1))
            .max(1);
        (waves as usize).saturating_mul(slots).clamp(1, most)
    }

    pub fn step(&mut self) -> Result<Step> {
        let reports = std::mem::take(&mut self.reports);
        let Some((phase, is_dealt)) = &self.phase else {
            return self.scan();
        };
        let sizes: Vec<u64> = reports
            .iter()
            .flat_map(|report| &report.sizes)
            .copied()
            .collect();
        let (total, filled) = (
            sizes.iter().sum::<u64>(),
            (0..sizes.len()).filter(|&part| sizes[part] > 0),
        );
        match &phase.exchange {
            Exchange::Gather => Ok(Step::Done(filled.collect())),
            _ if !is_dealt && (phase.is_volatile || total <= self.layout.partition_bytes) => {
                Ok(Step::Merge(filled.collect()))
            }
            Exchange::Ranges(ranges) if !is_dealt => self.deal(ranges.clone(), reports, &sizes),
            _ => {
                let mut inputs = vec![Vec::new(); reports[0].sizes.len()];
                let count = inputs.len();
                filled.for_each(|part| inputs[part % count].push(part));
                // The last part has the groups that are not in buckets, and goes to each reducer.
                let wholes = inputs.pop_if(|_| !is_dealt).unwrap_or_default();
                inputs.iter_mut().for_each(|own| own.extend(&wholes));
                let name = if *is_dealt { "sort" } else { "group" };
                self.place.start = Some(phase.end);
                self.begin(
                    name,
                    inputs
                        .into_iter()
                        .filter(|own| !own.is_empty())
                        .map(|own| (Work::Inputs, own))
                        .collect(),
                )
            }
        }
    }

    fn scan(&mut self) -> Result<Step> {
        let Some(cut) = &self.cut else {
            return Ok(Step::Alone);
        };
        let work = match &self.layout.blocks {
            Some(sizes) if cut.scan().collection == aggrow_plan::Collection::Start => {
                let splits = runs(sizes, self.tasks(sizes.iter().sum(), MAX_SPLITS));
                splits
                    .into_iter()
                    .map(|blocks| (Work::Inputs, blocks))
                    .collect()
            }
            _ => {
                let located = self.query.binding.locate(&cut.scan().collection);
                let count = |bytes| self.tasks(bytes, MAX_SPLITS);
                let splits = located
                    .and_then(|located| located.splits(count, self.layout.partition_bytes))
                    .and_then(|splits| self.surveyed(splits, cut.scan()));
                splits
                    .map_err(|error| self.failed(error))?
                    .into_iter()
                    .map(|split| (Work::Split(split), Vec::new()))
                    .collect()
            }
        };
        self.begin("scan", work)
    }

    fn surveyed(&self, mut splits: Vec<Split>, scan: &Scan) -> aggrow_value::Result<Vec<Split>> {
        let mut paths = scan.paths.clone();
        if let Some(filter) = &scan.filter {
            paths.extend(&filter.paths());
        }
        let reading = self.query.binding.reading.clone();
        let mut workers = self.query.engine.workers();
        let resources = workers.resources.clone();
        workers.run(move || {
            survey_together(&mut splits, &paths, &reading, &|| resources.check())?;
            Ok(splits)
        })
    }

    /// The round that runs the phase at the job's place.
    fn begin(&mut self, name: &'static str, work: Vec<(Work, Vec<usize>)>) -> Result<Step> {
        let cut = self.cut.as_ref().expect("a job without one has no rounds");
        let (mut phase, mut broadcasts) = (cut.phase(self.place), Vec::new());
        while let Some((stage, plan)) = phase.broadcasts.get(broadcasts.len()) {
            match self.broadcast(plan.clone()) {
                Ok(part) => broadcasts.push(part),
                Err(error) if error.code() == Code::EXCEEDED_MEMORY_LIMIT => {
                    self.place.refused = Some(*stage);
                    phase = cut.phase(self.place);
                    broadcasts.truncate(phase.broadcasts.len());
                }
                Err(error) => return Err(self.failed(error)),
            }
        }
        let (parts, is_streamed) = match phase.exchange {
            Exchange::Groups(_) if !phase.is_volatile => (
                work.len().max(self.layout.slots).min(MAX_BUCKETS) + 1,
                false,
            ),
            Exchange::Gather => (
                1,
                !self.layout.leaves_parts
                    || phase.is_volatile
                    || !cut.rest(phase.end).stages.is_empty(),
            ),
            _ => (1, false),
        };
        let last_is_for_caller = is_streamed || matches!(phase.exchange, Exchange::Groups(_));
        let round = Round {
            name,
            tasks: self.orders(work, parts, is_streamed)?,
            parts,
            last_is_for_caller,
            broadcasts,
        };
        self.phase = Some((phase, false));
        Ok(if is_streamed {
            Step::Stream(round)
        } else {
            Step::Run(round)
        })
    }

    fn orders(
        &self,
        work: Vec<(Work, Vec<usize>)>,
        parts: usize,
        defers_errors: bool,
    ) -> Result<Vec<Task>> {
        let (Place { start, refused }, tasks) = (self.place, work.len());
        let whole_bytes = self.layout.partition_bytes / tasks.max(1) as u64;
        let task = |(number, (work, inputs))| {
            let order = Order {
                start,
                refused,
                number,
                tasks,
                parts,
                defers_errors,
                whole_bytes,
                work,
            };
            Ok(Task {
                order: encode(&order)?,
                inputs,
            })
        };
        work.into_iter().enumerate().map(task).collect()
    }

    fn broadcast(&self, plan: aggrow_plan::Plan) -> aggrow_value::Result<Part> {
        let most_bytes = self
            .layout
            .partition_bytes
            .saturating_mul(BROADCAST_PARTITIONS);
        let sender = Sender {
            number: 0,
            tasks: 1,
            parts: 1,
            defers_errors: true,
            most_bytes,
            whole_bytes: 0,
        };
        let mut workers = self.query.engine.workers();
        let builder = self
            .query
            .builder(self.query.binding.clone(), &workers.resources);
        Ok(Part(
            workers
                .run(move || builder.send(plan, None, Exchange::Gather, sender))?
                .parts
                .remove(0),
        ))
    }

    /// The round that deals out the documents of the one before, each of whose tasks has sent one part.
    fn deal(&mut self, ranges: Ranges, mut reports: Vec<Report>, sizes: &[u64]) -> Result<Step> {
        let parts = self.tasks(sizes.iter().sum(), MAX_RANGES);
        let (mut dealers, mut samples) = (runs(sizes, parts), Vec::new());
        dealers
            .iter_mut()
            .for_each(|inputs| inputs.retain(|&part| sizes[part] > 0));
        for (dealer, inputs) in dealers.iter().enumerate() {
            let sample = |&part: &usize| {
                Some(Sample {
                    keys: reports[part].sample.take()?,
                    bytes: sizes[part],
                    dealer,
                })
            };
            samples.extend(inputs.iter().filter_map(sample));
        }
        let collation = self.query.collation.clone();
        let bounds = self
            .query
            .engine
            .workers()
            .run(move || exchange::bounds(&ranges, &samples, parts, &collation));
        let bounds = bounds.map_err(|error| self.failed(error))?;
        let work = dealers
            .into_iter()
            .map(|inputs| (Work::Deal(bounds.clone()), inputs))
            .collect();
        self.phase
            .iter_mut()
            .for_each(|(_, is_dealt)| *is_dealt = true);
        let tasks = self.orders(work, parts, false)?;
        Ok(Step::Run(Round {
            name: "deal",
            tasks,
            parts,
            last_is_for_caller: false,
            broadcasts: Vec::new(),
        }))
    }

    /// The query, to be run once, that does the rest. `None` among the parts makes it fail.
    pub fn merge(&self, parts: impl Iterator<Item = Option<Part>> + Send + 'static) -> Query {
        let ((phase, _), cut) = self
            .phase
            .as_ref()
            .zip(self.cut.as_ref())
            .expect("a step has asked for it");
        let lost = || {
            error!(
                Code::FILE_STREAM_FAILED,
                "the result of a task has not arrived"
            )
        };
        let parts = Box::new(parts.map(move |part| part.map(|part| part.0).ok_or_else(lost)));
        let received = match phase.exchange {
            Exchange::Groups(_) => Received::Groups(parts),
            _ => Received::Documents(parts),
        };
        fed(&self.query, cut.rest(phase.end), received, None)
    }
}
