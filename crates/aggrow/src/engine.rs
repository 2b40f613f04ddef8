//! Settings, and the way from a pipeline to its results.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aggrow_exec::exchange::Received;
use aggrow_exec::{Allowance, Execution, Resources, StreamBuilder, constant_evaluator};
use aggrow_io::Profile;
use aggrow_plan::optimize::optimize;
use aggrow_plan::{Destination, Plan, Stage};
use aggrow_value::Collation;
use serde::Serialize;

use crate::binding::Binding;
use crate::error::printable;
use crate::journal::{Journal, Pen};
use crate::workers::{Threads, Workers};
use crate::{Catalog, Error, Pipeline, Result, Results};

/// Large enough to make the cost of a batch vanish, small enough that its columns stay in the cache.
const DEFAULT_BATCH_SIZE: usize = 8192;
/// Row numbers within a batch have 32 bits, and `$unwind` multiplies them.
const MAX_BATCH_SIZE: usize = 1 << 20;

/// The settings with which pipelines run. Only [`Engine::strict`] can change an answer.
///
/// Any number of threads may use one at once. An engine and its clones keep the threads of finished runs for the next.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(crate) threads: Threads,
    pub(crate) batch_size: usize,
    pub(crate) optimize: bool,
    pub(crate) disabled_rule: Option<String>,
    pub(crate) strict: bool,
    pub(crate) allowance: Allowance,
}

impl Default for Engine {
    fn default() -> Engine {
        Engine {
            threads: Threads::default(),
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
    pub fn threads(mut self, threads: NonZeroUsize) -> Engine {
        (self.threads.count, self.threads.given) = (Some(threads), None);
        self
    }

    /// Runs on the caller's pool, and starts no thread. The deepest pipelines need stacks of 64 MiB. A
    /// [`Source`](crate::Source) must not wait for other work on that pool.
    pub fn thread_pool(mut self, pool: Arc<rayon::ThreadPool>) -> Engine {
        self.threads.given = Some(pool);
        self
    }

    /// Has a thread that waits for a query ask this every 20 ms, and cancel the query once it is `true`.
    pub fn cancel_when(mut self, is_time: impl Fn() -> bool + Send + Sync + 'static) -> Engine {
        self.threads.cancel_when = Some(Arc::new(is_time));
        self
    }

    /// Sets the most rows that a source puts in a batch.
    pub fn batch_size(self, rows: NonZeroUsize) -> Engine {
        Engine {
            batch_size: rows.get().min(MAX_BATCH_SIZE),
            ..self
        }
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

    /// With `true`, refuses what MongoDB refuses and aggrow would accept, such as `$bottomN` without `output`. A
    /// collection that the database lacks is then empty, as in MongoDB, and not an error.
    pub fn strict(self, strict: bool) -> Engine {
        Engine { strict, ..self }
    }

    /// Turns off one rule, for the tests that compare it on against off. Not part of the stable interface.
    #[doc(hidden)]
    pub fn without_rule(self, rule: &str) -> Engine {
        Engine {
            disabled_rule: Some(rule.to_owned()),
            ..self
        }
    }

    /// Parses and optimizes a pipeline, with the views, collations and text indexes that the catalog has now.
    pub fn prepare(&self, pipeline: &Pipeline, catalog: &Catalog) -> Result<Query> {
        self.prepare_by(pipeline, catalog, None)
    }

    pub(crate) fn prepare_by(
        &self,
        pipeline: &Pipeline,
        catalog: &Catalog,
        journal: Option<Journal>,
    ) -> Result<Query> {
        let (engine, own, catalog) = (self.clone(), pipeline.clone(), catalog.clone());
        let mut workers = self.workers();
        let resources = workers.resources.clone();
        let prepared =
            workers.run(move || Prepared::new(engine, own, catalog, Pen::new(journal), &resources));
        prepared
            .map(|prepared| Query(Arc::new(prepared)))
            .map_err(|error| Error::new(error, pipeline.text()))
    }

    pub(crate) fn workers(&self) -> Workers {
        Workers::new(&self.threads, Resources::new(self.allowance.clone()))
    }
}

/// A pipeline that is ready to run, any number of times.
#[derive(Clone, Debug)]
pub struct Query(pub(crate) Arc<Prepared>);

#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    pub engine: Engine,
    pub pipeline: Pipeline,
    pub journal: Journal,
    catalog: Catalog,
    pub binding: Arc<Binding>,
    pub written: Plan,
    pub plan: Plan,
    pub collation: Collation,
    rules: Vec<&'static str>,
    pub feed: Arc<Feed>,
}

/// What other processes give a query, for its one run.
#[derive(Default)]
pub(crate) struct Feed {
    pub received: Mutex<Option<Received>>,
    /// That of the whole result, if the query gives a part of it.
    pub profile: Mutex<Option<Profile>>,
}

impl std::fmt::Debug for Feed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Feed").finish_non_exhaustive()
    }
}

fn taken<T>(place: &Mutex<Option<T>>) -> Option<T> {
    place.lock().unwrap_or_else(PoisonError::into_inner).take()
}

impl Prepared {
    fn new(
        engine: Engine,
        pipeline: Pipeline,
        catalog: Catalog,
        pen: Pen,
        resources: &Arc<Resources>,
    ) -> aggrow_value::Result<Prepared> {
        let evaluate = &constant_evaluator(resources);
        let (written, collation, binding) =
            pipeline.parse(&catalog, engine.strict, evaluate, &pen)?;
        engine
            .allowance
            .temp_dir
            .iter()
            .for_each(|folder| binding.reading.set_temp_dir(folder));
        let mut plan = written.clone();
        let is_enabled =
            |rule: &str| engine.optimize && engine.disabled_rule.as_deref() != Some(rule);
        let rules = optimize(&mut plan, evaluate, &collation, &is_enabled)?;
        let (journal, binding, feed) =
            (pen.journal.into_inner(), Arc::new(binding), Arc::default());
        Ok(Prepared {
            engine,
            pipeline,
            journal,
            catalog,
            binding,
            written,
            plan,
            collation,
            rules,
            feed,
        })
    }

    pub fn builder(
        &self,
        catalog: Arc<dyn aggrow_exec::Catalog>,
        resources: &Arc<Resources>,
    ) -> StreamBuilder {
        StreamBuilder::new(
            self.collation.clone(),
            catalog,
            self.engine.batch_size,
            resources,
        )
    }

    /// The file of `$out` or `$merge`.
    pub fn stored(&self) -> aggrow_value::Result<Option<PathBuf>> {
        let Some(Stage::Store(store)) = self.plan.stages.last() else {
            return Ok(None);
        };
        let Destination {
            database,
            collection,
        } = &store.destination;
        let file = self
            .binding
            .catalog()
            .output_file(database.as_deref(), collection);
        file.map(Some).map_err(|error| error.at(store.span))
    }

    fn start(
        &self,
        resources: &Arc<Resources>,
    ) -> aggrow_value::Result<(Execution, Option<PathBuf>)> {
        let (stored, builder) = (
            self.stored()?,
            self.builder(self.binding.clone(), resources),
        );
        Ok((
            builder.execute(self.plan.clone(), taken(&self.feed.received))?,
            stored,
        ))
    }
}

impl Query {
    /// The plan before and after optimizing, and the rules that fired. It is for people: its form may change.
    pub fn explain(&self) -> String {
        let Prepared {
            written,
            plan,
            rules,
            ..
        } = &*self.0;
        let indented = |plan: &Plan| {
            plan.lines()
                .iter()
                .map(|line| format!("  {}\n", printable(line)))
                .collect::<String>()
        };
        let rules = if rules.is_empty() {
            "none".to_owned()
        } else {
            rules.join(", ")
        };
        format!(
            "Plan:\n{}Rules: {rules}\nOptimized plan:\n{}",
            indented(written),
            indented(plan)
        )
    }

    /// The same query with other [values](Pipeline::with_values) for its variables. It is planned anew, in some
    /// microseconds, because a value can decide what a scan skips.
    pub fn with_values(&self, values: &impl Serialize) -> Result<Query> {
        self.0.engine.prepare(
            &self.0.pipeline.clone().with_values(values)?,
            &self.0.catalog,
        )
    }

    /// Starts the query. The work is done as the results are taken.
    pub fn run(&self) -> Result<Results> {
        let (prepared, text) = (self.0.clone(), self.0.pipeline.text().clone());
        let mut workers = self.0.engine.workers();
        let resources = workers.resources.clone();
        let started = workers.run(move || prepared.start(&resources));
        let (Execution { output, metrics }, stored) =
            started.map_err(|error| Error::new(error, &text))?;
        let (reading, whole) = (self.0.binding.reading.clone(), taken(&self.0.feed.profile));
        Ok(Results {
            output: Some(output),
            metrics,
            workers,
            stored,
            reading,
            whole,
            style: Default::default(),
            text,
        })
    }

    /// What may surprise the user but is no error, such as a dump's oplog that is not replayed, or rows that were
    /// skipped. The list grows while the query runs.
    pub fn warnings(&self) -> Vec<String> {
        self.0
            .binding
            .reading
            .warnings()
            .iter()
            .map(|warning| printable(warning))
            .collect()
    }

    /// How many bytes its runs have read, and how many their files have. The latter is 0 for a pipe.
    pub fn progress(&self) -> (u64, u64) {
        let reading = &self.0.binding.reading;
        (
            reading.read_bytes.load(Relaxed),
            reading.total_bytes.load(Relaxed),
        )
    }
}
