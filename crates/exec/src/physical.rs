//! Turns a logical plan into a stream of operators. Nothing runs until the stream is pulled.

use std::sync::Arc;

use aggrow_column::{Batch, Column, DynamicFilter, Source};
use aggrow_plan::{Collection, Origin, Plan, Scan, Stage};
use aggrow_value::{Collation, Result, Variable};

use crate::exchange::{Received, Sender};
use crate::expr::Scope;
use crate::runtime::stream::{Collected, LazyStep, Stream, TaskContext};
use crate::sort::{self, Ranking};
use crate::{
    InOrder, Metrics, Resources, bucket_auto, densify, facet, group, join, limit, reshape, scan,
};
use crate::{search, store, unwind, window};

/// Where a plan's collections come from.
pub trait Catalog: Send + Sync {
    fn source(&self, collection: &Collection) -> Result<Arc<dyn Source>>;
}

/// A query that is ready to run. Pull `output` inside the rayon pool that should do the work.
pub struct Execution {
    pub output: InOrder,
    /// One for each operator, in the order of the plan.
    pub metrics: Vec<Arc<Metrics>>,
}

impl Execution {
    /// Documents that are at hand.
    pub fn of(documents: Column, resources: &Arc<Resources>) -> Execution {
        let stream = Collected {
            batches: vec![Batch::new(documents)],
            error: None,
        }
        .stream();
        Execution {
            output: InOrder::new(stream, resources),
            metrics: Vec::new(),
        }
    }
}

pub fn execute(
    plan: Plan,
    collation: Collation,
    catalog: Arc<dyn Catalog>,
    batch_size: usize,
    resources: &Arc<Resources>,
) -> Result<Execution> {
    StreamBuilder::new(collation, catalog, batch_size, resources).execute(plan, None)
}

pub struct StreamBuilder {
    catalog: Arc<dyn Catalog>,
    batch_size: usize,
    collation: Collation,
    resources: Arc<Resources>,
    /// `None` if nobody will look at them.
    metrics: Option<Vec<Arc<Metrics>>>,
    /// How many stages hold the plan that is being built.
    depth: usize,
}

impl StreamBuilder {
    pub fn new(
        collation: Collation,
        catalog: Arc<dyn Catalog>,
        batch_size: usize,
        resources: &Arc<Resources>,
    ) -> Self {
        StreamBuilder {
            catalog,
            batch_size,
            collation,
            resources: resources.clone(),
            metrics: Some(Vec::new()),
            depth: 0,
        }
    }

    /// `received` is for a plan whose origin is [`Origin::Input`].
    pub fn execute(mut self, plan: Plan, received: Option<Received>) -> Result<Execution> {
        let output = InOrder::new(self.receiving(plan, received, None)?, &self.resources);
        Ok(Execution {
            output,
            metrics: self.metrics.unwrap_or_default(),
        })
    }

    /// In a task, merged groups carry the keys of their order as metadata.
    pub(crate) fn receiving(
        &mut self,
        mut plan: Plan,
        received: Option<Received>,
        task: Option<Sender>,
    ) -> Result<Stream> {
        let input = match received {
            Some(Received::Groups(part)) => {
                let Stage::Group(stage) = plan.stages.remove(0) else {
                    unreachable!("states are for a $group")
                };
                let context = self.operator(&stage);
                Some(group::merged(part, stage, task, context))
            }
            Some(Received::Documents(parts)) => {
                Some(Box::new(parts.map(|part| Ok(part?.morsels()))) as Stream)
            }
            None => None,
        };
        self.plan(plan, input)
    }

    /// A builder for plans that are made while the query runs.
    pub(crate) fn unmeasured(&self) -> StreamBuilder {
        StreamBuilder {
            catalog: self.catalog.clone(),
            collation: self.collation.clone(),
            resources: self.resources.clone(),
            metrics: None,
            ..*self
        }
    }

    pub(crate) fn operator(&mut self, description: &impl ToString) -> TaskContext {
        let describe = |_| "  ".repeat(self.depth) + &description.to_string();
        let metrics = Arc::new(Metrics::new(
            self.metrics.as_ref().map(describe).unwrap_or_default(),
        ));
        self.metrics
            .iter_mut()
            .for_each(|all| all.push(metrics.clone()));
        TaskContext {
            collation: self.collation.clone(),
            batch_size: self.batch_size,
            metrics,
            resources: self.resources.clone(),
        }
    }

    /// Builds what is inside a stage.
    pub(crate) fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let built = build(self);
        self.depth -= 1;
        built
    }

    /// `input` is for a plan whose origin is [`Origin::Input`].
    pub(crate) fn plan(&mut self, plan: Plan, input: Option<Stream>) -> Result<Stream> {
        let (needs_order, mut stages) = (
            scan::shows_order(&plan.stages),
            plan.stages.into_iter().peekable(),
        );
        let context = self.operator(&plan.origin);
        let origin = match plan.origin {
            Origin::Input => context
                .transform(input.expect("the enclosing stage gives it"), |batch, _| {
                    Ok(batch.clone())
                }),
            Origin::Documents(expr, span) => scan::documents(expr, span, context),
            Origin::Scan(scan) => self.scan(
                scan,
                stages.next_if(|stage| matches!(stage, Stage::TopK(_))),
                needs_order,
                context,
            )?,
        };
        stages.try_fold(origin, |input, stage| self.stage(input, stage))
    }

    /// A scan, together with the top-k that follows it, if one does: they share a cut-off and row ids.
    fn scan(
        &mut self,
        mut scan: Scan,
        next: Option<Stage>,
        needs_order: bool,
        context: TaskContext,
    ) -> Result<Stream> {
        let source = self.catalog.source(&scan.collection)?;
        let Some(stage @ Stage::TopK(top)) = &next else {
            return Ok(scan::scan(source, scan, None, false, needs_order, context));
        };
        let fetch_from = (top.fetch_late && source.can_fetch()).then(|| source.clone());
        if fetch_from.is_none() {
            scan.paths.extend(&top.sort.keep);
        }
        let ranking = Ranking::new(top.clone(), fetch_from, &self.collation);
        let has_statistics = self.collation.is_simple() && top.sort.by.0[0].is_field();
        let dynamic_filter: Option<Arc<DynamicFilter>> =
            has_statistics.then(|| ranking.dynamic_filter.clone());
        let input = scan::scan(
            source,
            scan,
            dynamic_filter,
            ranking.fetch_from.is_some(),
            needs_order,
            context,
        );
        Ok(sort::top_k(input, ranking, self.operator(stage)))
    }

    fn stage(&mut self, input: Stream, stage: Stage) -> Result<Stream> {
        let context = self.operator(&stage);
        Ok(match stage {
            Stage::Group(stage) => group::group(input, stage, context),
            Stage::BucketAuto(stage) => bucket_auto::bucket_auto(input, stage, context),
            Stage::Sort(stage) => sort::sort(input, stage, context),
            Stage::TopK(top) => {
                sort::top_k(input, Ranking::new(top, None, &self.collation), context)
            }
            Stage::Limit(count) => limit::slice(input, 0, count, context),
            Stage::Skip(count) => limit::slice(input, count, u64::MAX, context),
            Stage::Window(stage) => window::window(input, stage, context),
            Stage::Densify(stage) => densify::densify(input, stage, context),
            Stage::Union(other) => {
                let both = Box::new(input.chain(self.nested(|builder| builder.plan(other, None))?));
                context.transform(both, |batch, _| Ok(batch.clone()))
            }
            Stage::Facet(facets) => {
                self.nested(|builder| facet::facet(input, facets, context, builder))?
            }
            Stage::Store(stage) => {
                self.nested(|builder| store::store(input, *stage, context, builder))?
            }
            Stage::Lookup(stage) => {
                self.nested(|builder| join::lookup(input, *stage, context, builder))?
            }
            other => context.expand(input, self.step(other, &context)?),
        })
    }

    /// A stage that treats each document on its own.
    pub(crate) fn step(&mut self, stage: Stage, context: &TaskContext) -> Result<LazyStep> {
        Ok(match stage {
            Stage::Match(predicate) => context.step(move |batch, context| {
                Ok(batch.filter(&crate::expr::predicate::mask(&predicate, batch, context)?))
            }),
            Stage::Project(projection) => context.step(move |batch, context| {
                crate::expr::projection::project(&projection, batch, context)
            }),
            Stage::Replace(expr, span) => context.step(move |batch, context| {
                reshape::replace(&expr, batch, context).map_err(|error| error.at(span))
            }),
            Stage::Redact(stage) => {
                context.step(move |batch, context| reshape::redact(&stage, batch, context))
            }
            Stage::Annotate(variable, expr) => context.step(move |batch, context| {
                let values: Column = Scope::reading([&expr], batch, context).evaluate(&expr)?;
                Ok(batch.clone().with_metadata(variable, values))
            }),
            Stage::Search(stage) => context.step(move |batch: &Batch, _| {
                Ok(batch.clone().with_metadata(
                    Variable::TEXT_SCORE,
                    search::scores(&stage, &batch.documents)?,
                ))
            }),
            Stage::Unwind(stage) => unwind::unwind(stage, context),
            Stage::Lookup(stage) => {
                self.nested(|builder| join::lookup_step(*stage, context.clone(), builder))?
            }
            Stage::GraphLookup(stage) => {
                self.nested(|builder| join::graph_lookup(*stage, context.clone(), builder))?
            }
            other => unreachable!("{other} needs more than one document at a time"),
        })
    }
}
