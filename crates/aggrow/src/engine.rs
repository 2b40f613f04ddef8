//! Settings, and the way from a pipeline to its results.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aggrow_exec::{Allowance, Resources, constant_evaluator, execute};
use aggrow_plan::optimize::optimize;
use aggrow_plan::{Destination, Plan, Stage};
use aggrow_value::{Code, Collation, error};

use crate::binding::Binding;
use crate::cancel::Running;
use crate::error::printable;
use crate::{Catalog, Error, Pipeline, Result, Results};

/// Large enough to make the cost of a batch vanish, small enough that its columns stay in the cache.
const DEFAULT_BATCH_SIZE: usize = 8192;
/// Row numbers within a batch have 32 bits, and `$unwind` multiplies them.
const MAX_BATCH_SIZE: usize = 1 << 20;
/// Room for the deepest pipeline on the deepest document. Only what is used is ever mapped.
const STACK_BYTES: usize = 64 << 20;

/// The settings with which pipelines run. Only [`Engine::strict`] can change an answer.
#[derive(Clone, Debug)]
pub struct Engine {
    threads: Option<NonZeroUsize>,
    batch_size: usize,
    optimize: bool,
    disabled_rule: Option<String>,
    strict: bool,
    allowance: Allowance,
}

impl Default for Engine {
    fn default() -> Engine {
        Engine {
            threads: None,
            batch_size: DEFAULT_BATCH_SIZE,
            optimize: true,
            disabled_rule: None,
            strict: false,
            allowance: Allowance::default(),
        }
    }
}

impl Engine {
    /// An engine with the default settings.
    pub fn new() -> Engine {
        Engine::default()
    }

    /// Sets the number of threads. The default is one for each core.
    pub fn threads(self, threads: NonZeroUsize) -> Engine {
        Engine { threads: Some(threads), ..self }
    }

    /// Sets the most rows that a source puts in a batch.
    pub fn batch_size(self, rows: NonZeroUsize) -> Engine {
        Engine { batch_size: rows.get().min(MAX_BATCH_SIZE), ..self }
    }

    /// Sets how much memory each run may take for what it holds; the rest goes to temporary files. The default is two
    /// thirds of what the machine or its container has.
    pub fn memory_limit(mut self, bytes: usize) -> Engine {
        self.allowance.memory = Some(bytes);
        self
    }

    /// Sets the folder of temporary files. The default is the system's.
    pub fn temp_dir(mut self, folder: impl Into<PathBuf>) -> Engine {
        self.allowance.temp_dir = Some(folder.into());
        self
    }

    /// Makes each run fail with code 50 once it has taken this long.
    pub fn timeout(mut self, time: Duration) -> Engine {
        self.allowance.time = Some(time);
        self
    }

    /// With `false`, turns off the optimizer's rules that serve only speed.
    pub fn optimize(self, optimize: bool) -> Engine {
        Engine { optimize, ..self }
    }

    /// With `true`, refuses what MongoDB refuses and aggrow would accept, such as `$bottomN` without `output`.
    pub fn strict(self, strict: bool) -> Engine {
        Engine { strict, ..self }
    }

    /// Turns off one rule, for the tests that compare it on against off. Not part of the stable interface.
    #[doc(hidden)]
    pub fn without_rule(self, rule: &str) -> Engine {
        Engine { disabled_rule: Some(rule.to_owned()), ..self }
    }

    /// Parses and optimizes a pipeline, with the views, collations and text indexes that the catalog has now.
    pub fn prepare(&self, pipeline: &Pipeline, catalog: &Catalog) -> Result<Query> {
        let (text, resources) = (pipeline.text().clone(), Resources::new(self.allowance.clone()));
        let evaluate = &constant_evaluator(&resources);
        let (written, collation, binding) =
            pipeline.parse(catalog, self.strict, evaluate).map_err(|error| Error::new(error, &text))?;
        self.allowance.temp_dir.iter().for_each(|folder| binding.reading.set_temp_dir(folder));
        let mut plan = written.clone();
        let is_enabled = |rule: &str| self.optimize && self.disabled_rule.as_deref() != Some(rule);
        let rules = optimize(&mut plan, evaluate, &collation, &is_enabled).map_err(|error| Error::new(error, &text))?;
        Ok(Query { engine: self.clone(), binding: Arc::new(binding), text, written, plan, collation, rules })
    }
}

/// A pipeline that is ready to run, any number of times.
#[derive(Clone, Debug)]
pub struct Query {
    engine: Engine,
    pub(crate) binding: Arc<Binding>,
    text: Arc<str>,
    pub(crate) written: Plan,
    plan: Plan,
    pub(crate) collation: Collation,
    rules: Vec<&'static str>,
}

impl Query {
    /// The plan before and after optimizing, and the rules that fired. It is for people: its form may change.
    pub fn explain(&self) -> String {
        let indented =
            |plan: &Plan| plan.lines().iter().map(|line| format!("  {}\n", printable(line))).collect::<String>();
        let rules = if self.rules.is_empty() { "none".to_owned() } else { self.rules.join(", ") };
        format!("Plan:\n{}Rules: {rules}\nOptimized plan:\n{}", indented(&self.written), indented(&self.plan))
    }

    /// Starts the query. The work is done as the results are taken.
    pub fn run(&self) -> Result<Results> {
        let resources = Resources::new(self.engine.allowance.clone());
        let start = || {
            let stored = match self.plan.stages.last() {
                Some(Stage::Store(store)) => {
                    let Destination { database, collection } = &store.destination;
                    Some(
                        self.binding
                            .catalog()
                            .output_file(database.as_deref(), collection)
                            .map_err(|error| error.at(store.span))?,
                    )
                }
                _ => None,
            };
            let execution = execute(
                self.plan.clone(),
                self.collation.clone(),
                self.binding.clone(),
                self.engine.batch_size,
                &resources,
            )?;
            let threads = self.engine.threads.map_or(0, NonZeroUsize::get);
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
            Ok((execution, stored, pool.map_err(|cause| error!(Code::INTERNAL, "cannot start the threads: {cause}"))?))
        };
        let (execution, stored, pool) = start().map_err(|error| Error::new(error, &self.text))?;
        let (reading, text) = (self.binding.reading.clone(), self.text.clone());
        Ok(Results {
            output: Some(execution.output),
            metrics: execution.metrics,
            running: Running(resources),
            stored,
            pool,
            reading,
            style: Default::default(),
            text,
        })
    }

    /// What may surprise the user but is no error, such as a collection that the database lacks, or rows that were
    /// skipped. The list grows while the query runs.
    pub fn warnings(&self) -> Vec<String> {
        self.binding.reading.warnings().iter().map(|warning| printable(warning)).collect()
    }

    /// How many bytes its runs have read, and how many their files have. The latter is 0 for a pipe.
    pub fn progress(&self) -> (u64, u64) {
        (self.binding.reading.read_bytes.load(Relaxed), self.binding.reading.total_bytes.load(Relaxed))
    }
}
