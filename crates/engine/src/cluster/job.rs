//! The caller's side of a query in several processes: which tasks come next, from what the last have reported.

use std::sync::Arc;
use std::time::Instant;

use aggrow_exec::Resources;
use aggrow_exec::exchange::{self, Received, Sample, Sender};
use aggrow_io::{Split, survey_together};
use aggrow_plan::fragments::{Exchange, Fragment, FragmentedPlan, Position, Ranges};
use aggrow_plan::{Origin, PredicateExt, Scan, Stage};
use aggrow_value::{Code, error};

use super::ShuffleBlock;
use super::messages::{Description, Report, TaskSpec, Work, build, decode, encode};
use crate::{Error, PreparedQuery, Query, Request, Result};

/// Each task of a round gives a block for each of the next, and a scheduler keeps track of them all.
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
    /// The sizes of the Arrow tables of a dataset that stands in for the pipeline's own collection.
    pub dataset_sizes: Option<Vec<u64>>,
    /// Whether the result should stay in partitions, if it can.
    pub stays_partitioned: bool,
}

pub struct Task {
    /// For [`Worker::run`](super::Worker::run).
    pub spec: Vec<u8>,
    /// Indexes into the blocks of the round before, one task's after another's; or at first, into the dataset.
    /// None of those blocks is empty.
    pub inputs: Vec<usize>,
}

pub struct Round {
    pub name: &'static str,
    pub tasks: Vec<Task>,
    /// Each task gives a block for each.
    pub partitions: usize,
    /// Whether the caller will likely want each task's last block, and may fetch it while others still run.
    pub last_is_for_caller: bool,
    pub broadcasts: Vec<ShuffleBlock>,
}

pub enum Step {
    /// Run them all, and ask for the next step. Of several errors the first task's counts.
    Run(Round),
    /// Feed their blocks to [`Job::merge`], in order. It may not need all.
    Stream(Round),
    /// Feed those blocks, joined, to [`Job::merge`].
    Merge(Vec<usize>),
    /// Those blocks are the result.
    Done(Vec<usize>),
    /// Run the query as it is.
    Alone,
}

pub struct Job {
    query: Arc<PreparedQuery>,
    layout: Layout,
    /// `None` if the caller runs all of the query.
    fragments: Option<FragmentedPlan>,
    position: Position,
    /// The fragment whose tasks have been given out.
    running: Option<Fragment>,
    /// Whether a round since has partitioned that fragment's documents by ranges.
    is_partitioned: bool,
    reports: Vec<Report>,
}

/// A task before it has its number.
struct Assignment {
    work: Work,
    inputs: Vec<usize>,
}

impl Assignment {
    fn on_inputs(inputs: Vec<usize>) -> Assignment {
        Assignment {
            work: Work::Inputs,
            inputs,
        }
    }
}

/// The indexes of some sizes, in at most `count` runs of about equal total.
fn runs(sizes: &[u64], count: usize) -> Vec<Vec<usize>> {
    let size = sizes.iter().sum::<u64>().div_ceil(count as u64).max(1);
    let mut runs = vec![Vec::new(); count];
    let mut start = 0;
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
        let mut query = PreparedQuery::of(query).clone();
        query.engine.allowance.start = Some(Instant::now());
        let job = Job {
            fragments: FragmentedPlan::new(&query.plan),
            query: Arc::new(query),
            layout,
            position: Position::default(),
            running: None,
            is_partitioned: false,
            reports: Vec::new(),
        };
        job.check_plan().map_err(|error| job.failed(error))?;
        Ok(job)
    }

    /// What the merge would refuse at its start is refused before any task has run.
    fn check_plan(&self) -> aggrow_value::Result<()> {
        let needs_row_ids =
            matches!(&self.query.plan.origin, Origin::Scan(scan) if scan.has_row_ids);
        if needs_row_ids && self.layout.dataset_sizes.is_some() {
            return Err(aggrow_value::Error::unsupported(
                "{$natural: -1} or a fusion on a Ray Dataset",
            ));
        }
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
        self.query.stored_file().map(drop)
    }

    fn failed(&self, error: aggrow_value::Error) -> Error {
        self.query.pipeline.locate(error)
    }

    /// Fails once the time is up.
    pub fn check(&self) -> Result<()> {
        Resources::new(self.query.engine.allowance.clone())
            .check()
            .map_err(|error| self.failed(error))
    }

    /// What each [`Worker`](super::Worker) is made from.
    pub fn description(&self) -> Result<Vec<u8>> {
        let PreparedQuery {
            engine,
            pipeline,
            snapshot,
            plan,
            binding,
            ..
        } = &*self.query;
        let description = Description {
            request: Request::of(pipeline).clone(),
            snapshot: snapshot.clone(),
            plan: plan.lines(),
            reading: binding.reading.options.clone(),
            options: engine.options.clone(),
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
        let turns = bytes
            .div_ceil(partition_bytes.saturating_mul(slots as u64).max(1))
            .max(1);
        (turns as usize).saturating_mul(slots).clamp(1, most)
    }

    pub fn step(&mut self) -> Result<Step> {
        let reports = std::mem::take(&mut self.reports);
        let Some(fragment) = &self.running else {
            return self.scan();
        };
        let sizes: Vec<u64> = reports
            .iter()
            .flat_map(|report| &report.sizes)
            .copied()
            .collect();
        let filled: Vec<usize> = (0..sizes.len()).filter(|&block| sizes[block] > 0).collect();
        let is_small = sizes.iter().sum::<u64>() <= self.layout.partition_bytes;
        match &fragment.exchange {
            Exchange::Gather => Ok(Step::Done(filled)),
            _ if !self.is_partitioned && (fragment.is_volatile || is_small) => {
                Ok(Step::Merge(filled))
            }
            Exchange::Ranges(ranges) if !self.is_partitioned => {
                self.partition_by_range(ranges.clone(), reports, &sizes)
            }
            _ => {
                self.position.start = Some(fragment.end);
                self.reduce(&filled, reports[0].sizes.len())
            }
        }
    }

    /// The round that has a task for each partition of the last one's blocks.
    fn reduce(&mut self, blocks: &[usize], partitions: usize) -> Result<Step> {
        let mut inputs = vec![Vec::new(); partitions];
        for &block in blocks {
            inputs[block % partitions].push(block);
        }
        if !self.is_partitioned {
            // A task with few groups skips hash partitioning and has them in its last block. Each reducer gets those.
            let unpartitioned = inputs.pop().unwrap_or_default();
            for own in &mut inputs {
                own.extend(&unpartitioned);
            }
        }
        inputs.retain(|own| !own.is_empty());
        let name = if self.is_partitioned { "sort" } else { "group" };
        self.begin(
            name,
            inputs.into_iter().map(Assignment::on_inputs).collect(),
        )
    }

    fn scan(&mut self) -> Result<Step> {
        let Some(fragments) = &self.fragments else {
            return Ok(Step::Alone);
        };
        let scan = fragments.scan();
        let work = match &self.layout.dataset_sizes {
            Some(sizes) if scan.collection == aggrow_plan::Collection::Start => {
                let splits = runs(sizes, self.tasks(sizes.iter().sum(), MAX_SPLITS));
                splits.into_iter().map(Assignment::on_inputs).collect()
            }
            _ => {
                let splits = self.splits(scan).map_err(|error| self.failed(error))?;
                let assign = |split| Assignment {
                    work: Work::Split(split),
                    inputs: Vec::new(),
                };
                splits.into_iter().map(assign).collect()
            }
        };
        self.begin("scan", work)
    }

    /// The splits of the scan's collection. CSV among them is surveyed here, so that all tasks read it one way.
    fn splits(&self, scan: &Scan) -> aggrow_value::Result<Vec<Split>> {
        let located = self.query.binding.locate(&scan.collection)?;
        let count = |bytes| self.tasks(bytes, MAX_SPLITS);
        let mut splits = located.splits(count, self.layout.partition_bytes)?;
        let mut paths = scan.paths.clone();
        if let Some(filter) = &scan.filter {
            paths.extend(&filter.paths());
        }
        let reading = self.query.binding.reading.clone();
        let mut threads = self.query.engine.run_threads();
        let resources = threads.resources.clone();
        threads.run(move || {
            survey_together(&mut splits, &paths, &reading, &|| resources.check())?;
            Ok(splits)
        })
    }

    /// The round that runs the fragment at the job's position.
    fn begin(&mut self, name: &'static str, work: Vec<Assignment>) -> Result<Step> {
        let fragments = self
            .fragments
            .as_ref()
            .expect("a job without them has no rounds");
        let mut fragment = fragments.fragment(self.position);
        let mut broadcasts = Vec::new();
        while let Some(broadcast) = fragment.broadcasts.get(broadcasts.len()) {
            match self.broadcast(broadcast.plan.clone()) {
                Ok(block) => broadcasts.push(block),
                Err(error) if error.code() == Code::EXCEEDED_MEMORY_LIMIT => {
                    self.position.refused = Some(broadcast.stage);
                    fragment = fragments.fragment(self.position);
                    broadcasts.truncate(fragment.broadcasts.len());
                }
                Err(error) => return Err(self.failed(error)),
            }
        }
        let is_grouping = matches!(fragment.exchange, Exchange::Groups(_));
        let partitions = if is_grouping && !fragment.is_volatile {
            work.len().max(self.layout.slots).min(MAX_BUCKETS) + 1
        } else {
            1
        };
        let is_streamed = matches!(fragment.exchange, Exchange::Gather)
            && (!self.layout.stays_partitioned
                || fragment.is_volatile
                || !fragments.rest(fragment.end).stages.is_empty());
        let round = Round {
            name,
            tasks: self.numbered(work, partitions, is_streamed)?,
            partitions,
            last_is_for_caller: is_streamed || is_grouping,
            broadcasts,
        };
        self.running = Some(fragment);
        self.is_partitioned = false;
        Ok(if is_streamed {
            Step::Stream(round)
        } else {
            Step::Run(round)
        })
    }

    fn numbered(
        &self,
        work: Vec<Assignment>,
        partitions: usize,
        defers_errors: bool,
    ) -> Result<Vec<Task>> {
        let Position { start, refused } = self.position;
        let tasks = work.len();
        let max_unpartitioned_bytes = self.layout.partition_bytes / tasks.max(1) as u64;
        let task = |(number, Assignment { work, inputs })| {
            let spec = TaskSpec {
                start,
                refused,
                number,
                tasks,
                partitions,
                defers_errors,
                max_unpartitioned_bytes,
                work,
            };
            Ok(Task {
                spec: encode(&spec)?,
                inputs,
            })
        };
        work.into_iter().enumerate().map(task).collect()
    }

    fn broadcast(&self, plan: aggrow_plan::Plan) -> aggrow_value::Result<ShuffleBlock> {
        let max_bytes = self
            .layout
            .partition_bytes
            .saturating_mul(BROADCAST_PARTITIONS);
        let sender = Sender {
            number: 0,
            tasks: 1,
            blocks: 1,
            defers_errors: true,
            max_bytes,
            max_unpartitioned_bytes: 0,
        };
        let mut threads = self.query.engine.run_threads();
        let executor = self
            .query
            .executor(self.query.binding.clone(), &threads.resources);
        let mut sent = threads.run(move || executor.send(&plan, None, Exchange::Gather, sender))?;
        Ok(ShuffleBlock(sent.blocks.remove(0)))
    }

    /// The round that partitions the documents of the one before, each of whose tasks has sent one block.
    fn partition_by_range(
        &mut self,
        ranges: Ranges,
        mut reports: Vec<Report>,
        sizes: &[u64],
    ) -> Result<Step> {
        let partitions = self.tasks(sizes.iter().sum(), MAX_RANGES);
        let mut task_inputs = runs(sizes, partitions);
        let mut samples = Vec::new();
        for (task, inputs) in task_inputs.iter_mut().enumerate() {
            inputs.retain(|&block| sizes[block] > 0);
            for &block in &*inputs {
                if let Some(keys) = reports[block].sample.take() {
                    samples.push(Sample {
                        keys,
                        bytes: sizes[block],
                        task,
                    });
                }
            }
        }
        let collation = self.query.collation.clone();
        let mut threads = self.query.engine.run_threads();
        let bounds =
            threads.run(move || exchange::range_bounds(&ranges, &samples, partitions, &collation));
        let bounds = bounds.map_err(|error| self.failed(error))?;
        let assign = |inputs| Assignment {
            work: Work::Partition(bounds.clone()),
            inputs,
        };
        let work = task_inputs.into_iter().map(assign).collect();
        self.is_partitioned = true;
        Ok(Step::Run(Round {
            name: "partition",
            tasks: self.numbered(work, partitions, false)?,
            partitions,
            last_is_for_caller: false,
            broadcasts: Vec::new(),
        }))
    }

    /// The query, to be run once, that does the rest. `None` among the blocks makes it fail.
    pub fn merge(
        &self,
        blocks: impl Iterator<Item = Option<ShuffleBlock>> + Send + 'static,
    ) -> Query {
        let fragments = self.fragments.as_ref().expect("a step has asked for it");
        let fragment = self.running.as_ref().expect("a step has asked for it");
        let arrived = |block| match block {
            Some(ShuffleBlock(block)) => Ok(block),
            None => Err(error!(
                Code::FILE_STREAM_FAILED,
                "the result of a task has not arrived"
            )),
        };
        let blocks = Box::new(blocks.map(arrived));
        let received = match fragment.exchange {
            Exchange::Groups(_) => Received::Groups(blocks),
            _ => Received::Documents(blocks),
        };
        self.query
            .on_remote_input(fragments.rest(fragment.end), received, None)
    }
}
