//! The settings that a caller chooses once, and under which any number of pipelines are then prepared and run.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aggrow_exec::{Allowance, Resources};
use serde::{Deserialize, Serialize};

use crate::snapshot::Recorder;
use crate::threads::{RunThreads, ThreadOptions};
use crate::{Catalog, Pipeline, PreparedQuery, Query, Result};

/// Large enough to make the cost of a batch vanish, small enough that its columns stay in the cache.
const DEFAULT_BATCH_SIZE: usize = 8192;
/// Row numbers within a batch have 32 bits, and `$unwind` multiplies them.
const MAX_BATCH_SIZE: usize = 1 << 20;

/// The settings with which pipelines run. Only [`Engine::strict`] can change an answer.
///
/// Any number of threads may use one at once. An engine and its clones keep the threads of finished runs for the next.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(crate) threads: ThreadOptions,
    pub(crate) options: QueryOptions,
    pub(crate) allowance: Allowance,
}

impl Default for Engine {
    fn default() -> Engine {
        Engine {
            threads: ThreadOptions::default(),
            options: QueryOptions::default(),
            allowance: Allowance {
                #[cfg(feature = "javascript")]
                javascript: Some(aggrow_javascript::Interpreters::for_run),
                ..Allowance::default()
            },
        }
    }
}

/// The settings of an engine that shape a plan, and that a worker in another process must therefore have too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryOptions {
    pub(crate) batch_size: usize,
    optimize: bool,
    disabled_rule: Option<String>,
    pub(crate) strict: bool,
    javascript: bool,
}

impl Default for QueryOptions {
    fn default() -> QueryOptions {
        QueryOptions {
            batch_size: DEFAULT_BATCH_SIZE,
            optimize: true,
            disabled_rule: None,
            strict: false,
            javascript: true,
        }
    }
}

impl QueryOptions {
    /// Those of an engine.
    pub fn of(engine: &mut Engine) -> &mut QueryOptions {
        &mut engine.options
    }

    /// Turns off one optimizer rule, for the tests that compare it on against off.
    pub fn disable_rule(&mut self, rule: &str) {
        self.disabled_rule = Some(rule.to_owned());
    }

    /// Whether MongoDB's rules hold where aggrow has its own.
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    pub(crate) fn javascript_refusal(&self) -> Option<&'static str> {
        if !cfg!(feature = "javascript") {
            return Some("it was built without the feature `javascript`");
        }
        (!self.javascript)
            .then_some("JavaScript is turned off, as it is in a server without --javascript")
    }

    pub(crate) fn is_enabled(&self, rule: &str) -> bool {
        self.optimize && self.disabled_rule.as_deref() != Some(rule)
    }
}

impl Engine {
    /// An engine with the default settings.
    pub fn new() -> Engine {
        Engine::default()
    }

    /// Sets the number of threads. The default is one for each core.
    pub fn threads(mut self, threads: NonZeroUsize) -> Engine {
        self.threads.count = Some(threads);
        self.threads.given = None;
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
    pub fn batch_size(mut self, rows: NonZeroUsize) -> Engine {
        self.options.batch_size = rows.get().min(MAX_BATCH_SIZE);
        self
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
    pub fn optimize(mut self, optimize: bool) -> Engine {
        self.options.optimize = optimize;
        self
    }

    /// With `true`, refuses what MongoDB refuses and aggrow would accept, such as `$bottomN` without `output`. A
    /// collection that the database lacks is then empty, as in MongoDB, and not an error.
    pub fn strict(mut self, strict: bool) -> Engine {
        self.options.strict = strict;
        self
    }

    /// With `false`, refuses `$function`, `$accumulator` and `$where`. Without the feature `javascript` they are always
    /// refused.
    pub fn javascript(mut self, is_allowed: bool) -> Engine {
        self.options.javascript = is_allowed;
        self
    }

    /// Parses and optimizes a pipeline, with the views, collations and text indexes that the catalog has now.
    pub fn prepare(&self, pipeline: &Pipeline, catalog: &Catalog) -> Result<Query> {
        self.prepare_with(pipeline, catalog, Recorder::recording())
    }

    /// Parsing recurses as deep as the pipeline nests, and so runs on the pool, whose stacks have room for that.
    pub(crate) fn prepare_with(
        &self,
        pipeline: &Pipeline,
        catalog: &Catalog,
        recorder: Recorder,
    ) -> Result<Query> {
        let engine = self.clone();
        let own_pipeline = pipeline.clone();
        let catalog = catalog.clone();
        let mut threads = self.run_threads();
        let resources = threads.resources.clone();
        let prepared = threads
            .run(move || PreparedQuery::new(engine, own_pipeline, catalog, recorder, &resources));
        let prepared = prepared.map_err(|error| pipeline.locate(error))?;
        Ok(Query(Arc::new(prepared)))
    }

    pub(crate) fn run_threads(&self) -> RunThreads {
        RunThreads::new(&self.threads, Resources::new(self.allowance.clone()))
    }
}
