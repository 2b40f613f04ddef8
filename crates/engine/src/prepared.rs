//! All that planning leaves behind. A [`Query`] runs from it, the comparer reasons about its plan, and the server and
//! the command check its inputs before they let it run.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_exec::exchange::Received;
use aggrow_exec::{Allowance, Execution, Executor, Resources, constant_evaluator};
use aggrow_io::{Located, Loss, Profile};
use aggrow_plan::fragments::FragmentedPlan;
use aggrow_plan::optimize::optimize;
use aggrow_plan::{Collection, Destination, Plan, Stage};
use aggrow_value::bson::payload_size;
use aggrow_value::{Collation, Result};

use crate::binding::Binding;
use crate::explain::{UnreadSources, indented};
use crate::pipeline::Parsed;
use crate::snapshot::{PlanningSnapshot, Recorder};
use crate::{Catalog, Engine, Pipeline, Query};

/// A pipeline that has been bound to its collections, parsed and optimized.
#[derive(Clone, Debug)]
pub struct PreparedQuery {
    pub(crate) engine: Engine,
    pub(crate) pipeline: Pipeline,
    pub(crate) snapshot: PlanningSnapshot,
    pub(crate) catalog: Catalog,
    pub(crate) binding: Arc<Binding>,
    /// The plan before and after optimizing, and the rules that fired.
    pub(crate) written: Plan,
    pub(crate) plan: Plan,
    pub(crate) rules: Vec<&'static str>,
    pub(crate) collation: Collation,
    pub(crate) remote_input: Arc<RemoteInput>,
}

/// A collection or a view that a query reads.
pub struct QueryInput {
    /// How the plan refers to it.
    pub collection: Collection,
    /// Its files and its metadata.
    pub located: Located,
}

/// What other processes give a query, for its one run.
#[derive(Default)]
pub(crate) struct RemoteInput {
    received: Mutex<Option<Received>>,
    /// That of the whole result, if the query gives a partition of it.
    profile: Mutex<Option<Profile>>,
}

impl RemoteInput {
    fn take_received(&self) -> Option<Received> {
        self.received
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
    }

    pub fn take_profile(&self) -> Option<Profile> {
        self.profile
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
    }
}

impl std::fmt::Debug for RemoteInput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RemoteInput").finish_non_exhaustive()
    }
}

impl PreparedQuery {
    /// The one that a query runs from.
    pub fn of(query: &Query) -> &PreparedQuery {
        &query.0
    }

    pub(crate) fn new(
        engine: Engine,
        pipeline: Pipeline,
        catalog: Catalog,
        recorder: Recorder,
        resources: &Arc<Resources>,
    ) -> Result<PreparedQuery> {
        let evaluate = &constant_evaluator(resources);
        let options = &engine.options;
        let Parsed {
            plan: written,
            collation,
            binding,
        } = pipeline.0.parse(&catalog, options, evaluate, &recorder)?;
        if let Some(folder) = &engine.allowance.temp_dir {
            binding.reading.set_temp_dir(folder);
        }
        if let Some(bytes) = engine.allowance.memory {
            binding.reading.set_memory_limit(bytes);
        }
        let mut plan = written.clone();
        let rules = optimize(&mut plan, evaluate, &collation, &|rule| {
            options.is_enabled(rule)
        })?;
        Ok(PreparedQuery {
            engine,
            pipeline,
            snapshot: recorder.finish(),
            catalog,
            binding: Arc::new(binding),
            written,
            plan,
            rules,
            collation,
            remote_input: Arc::default(),
        })
    }

    /// The plan before any optimizer rule.
    pub fn written_plan(&self) -> &Plan {
        &self.written
    }

    /// The size in BSON of the constants in the optimized plan's expressions. A short pipeline can fold into large ones.
    pub fn constant_bytes(&self) -> usize {
        let bytes = Cell::new(0);
        self.plan.contains(&|expr| {
            let own = expr
                .as_constant()
                .map(|constant| payload_size(constant.get()));
            bytes.set(bytes.get() + own.unwrap_or(0));
            false
        });
        bytes.get()
    }

    /// The command's collation, or else its collection's.
    pub fn collation(&self) -> &Collation {
        &self.collation
    }

    /// Its collections, for the executor to run other plans on.
    pub fn sources(&self) -> Arc<dyn aggrow_exec::Catalog> {
        self.binding.clone()
    }

    /// Resources for such plans, without the engine's limits.
    pub fn unlimited_resources(&self) -> Arc<Resources> {
        Resources::new(Allowance {
            javascript: self.engine.allowance.javascript,
            ..Allowance::default()
        })
    }

    /// The collections and views that it reads, some of them more than once.
    pub fn inputs(&self) -> Result<Vec<QueryInput>> {
        let locate = |collection| {
            let located = self.binding.locate(&collection)?;
            Ok(QueryInput {
                collection,
                located,
            })
        };
        self.binding.mentioned().into_iter().map(locate).collect()
    }

    /// The most that the format of any file that it has read cannot carry.
    pub fn input_loss(&self) -> Loss {
        self.binding.reading.loss()
    }

    /// Whether it ends in `$out` or `$merge`.
    pub fn stores(&self) -> bool {
        self.destination().is_some()
    }

    /// The collection of that stage.
    pub fn destination(&self) -> Option<&Destination> {
        match self.written.stages.last() {
            Some(Stage::Store(store)) => Some(&store.destination),
            _ => None,
        }
    }

    /// The logical plan before and after optimizing, and the rules that fired, for people to read.
    pub fn explain_logical(&self) -> String {
        let rules = if self.rules.is_empty() {
            "none".to_owned()
        } else {
            self.rules.join(", ")
        };
        let written = indented(self.written.lines());
        let optimized = indented(self.plan.lines());
        format!("Plan:\n{written}Rules: {rules}\nOptimized plan:\n{optimized}")
    }

    /// The physical plan that a run would have now, for people to read.
    pub(crate) fn explain_physical(self: &Arc<Self>) -> String {
        let mut threads = self.engine.run_threads();
        let sources = Arc::new(UnreadSources(self.binding.clone()));
        let executor = self.executor(sources, &threads.resources);
        let query = self.clone();
        let lines = match threads.run(move || Ok(executor.plan(&query.plan)?.lines())) {
            Ok(lines) => lines.into_iter().map(|line| line.text).collect(),
            Err(error) => vec![error.to_string()],
        };
        format!("Physical plan:\n{}", indented(lines))
    }

    /// The fragments that several processes would run, for people to read.
    pub fn explain_fragments(&self) -> String {
        let lines = match FragmentedPlan::new(&self.plan) {
            Some(fragments) => fragments.lines(),
            None => {
                vec!["All in the caller, since it reads no collection, or one backwards".to_owned()]
            }
        };
        indented(lines)
    }

    /// A query, to be run once, that has another plan and reads what other processes have sent.
    pub(crate) fn on_remote_input(
        &self,
        plan: Plan,
        received: Received,
        profile: Option<Profile>,
    ) -> Query {
        let mut query = self.clone();
        query.plan = plan;
        query.remote_input = Arc::new(RemoteInput {
            received: Some(received).into(),
            profile: profile.into(),
        });
        Query(Arc::new(query))
    }

    pub(crate) fn executor(
        &self,
        catalog: Arc<dyn aggrow_exec::Catalog>,
        resources: &Arc<Resources>,
    ) -> Executor {
        Executor::new(
            catalog,
            self.collation.clone(),
            self.engine.options.batch_size,
            resources,
        )
    }

    /// The file of `$out` or `$merge`.
    pub(crate) fn stored_file(&self) -> Result<Option<PathBuf>> {
        let Some(Stage::Store(store)) = self.plan.stages.last() else {
            return Ok(None);
        };
        if self.binding.catalog().has_target() {
            return Ok(None);
        }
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

    pub(crate) fn start(&self, resources: &Arc<Resources>) -> Result<Execution> {
        let executor = self.executor(self.binding.clone(), resources);
        executor.execute(&self.plan, self.remote_input.take_received())
    }
}
