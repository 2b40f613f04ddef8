//! Turns a logical plan into a stream of operators. Nothing runs until the stream is pulled.

use std::sync::Arc;

use aggrow_column::{Batch, Column, CutOff, Source};
use aggrow_plan::{Collection, Origin, Plan, Scan, Stage};
use aggrow_value::{Collation, Result, Variable};

use crate::eval::Scope;
use crate::exchange::{Received, Sender};
use crate::sort::{self, Ranking};
use crate::stream::{Collected, LazyStep, Operator, Stream};
use crate::{
    InOrder, Metrics, Resources, bucket_auto, densify, facet, filter, group, join, limit, project,
    reshape, scan,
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
                let operator = self.operator(&stage);
                Some(group::merged(part, stage, task, operator))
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

    pub(crate) fn operator(&mut self, description: &impl ToString) -> Operator {
        let describe = |_| "  ".repeat(self.depth) + &description.to_string();
        let metrics = Arc::new(Metrics::new(
            self.metrics.as_ref().map(describe).unwrap_or_default(),
        ));
        self.metrics
            .iter_mut()
            .for_each(|all| all.push(metrics.clone()));
        Operator {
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
        let operator = self.operator(&plan.origin);
        let origin = match plan.origin {
            Origin::Input => operator
                .transform(input.expect("the enclosing stage gives it"), |batch, _| {
                    Ok(batch.clone())
                }),
            Origin::Documents(expr, span) => scan::documents(expr, span, operator),
            Origin::Scan(scan) => self.scan(
                scan,
                stages.next_if(|stage| matches!(stage, Stage::TopK(_))),
                needs_order,
                operator,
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
        operator: Operator,
    ) -> Result<Stream> {
        let source = self.catalog.source(&scan.collection)?;
        let Some(stage @ Stage::TopK(top)) = &next else {
            return Ok(scan::scan(source, scan, None, false, needs_order, operator));
        };
        let fetch_from = (top.fetch_late && source.can_fetch()).then(|| source.clone());
        if fetch_from.is_none() {
            scan.paths.extend(&top.sort.keep);
        }
        let ranking = Ranking::new(top.clone(), fetch_from, &self.collation);
        let has_statistics = self.collation.is_simple() && top.sort.by.0[0].is_field();
        let cut_off: Option<Arc<CutOff>> = has_statistics.then(|| ranking.cut_off.clone());
        let input = scan::scan(
            source,
            scan,
            cut_off,
            ranking.fetch_from.is_some(),
            needs_order,
            operator,
        );
        Ok(sort::top_k(input, ranking, self.operator(stage)))
    }

    fn stage(&mut self, input: Stream, stage: Stage) -> Result<Stream> {
        let operator = self.operator(&stage);
        Ok(match stage {
            Stage::Group(stage) => group::group(input, stage, operator),
            Stage::BucketAuto(stage) => bucket_auto::bucket_auto(input, stage, operator),
            Stage::Sort(stage) => sort::sort(input, stage, operator),
            Stage::TopK(top) => {
                sort::top_k(input, Ranking::new(top, None, &self.collation), operator)
            }
            Stage::Limit(count) => limit::slice(input, 0, count, operator),
            Stage::Skip(count) => limit::slice(input, count, u64::MAX, operator),
            Stage::Window(stage) => window::window(input, stage, operator),
            Stage::Densify(stage) => densify::densify(input, stage, operator),
            Stage::Union(other) => {
                let both = Box::new(input.chain(self.nested(|builder| builder.plan(other, None))?));
                operator.transform(both, |batch, _| Ok(batch.clone()))
            }
            Stage::Facet(facets) => {
                self.nested(|builder| facet::facet(input, facets, operator, builder))?
            }
            Stage::Store(stage) => {
                self.nested(|builder| store::store(input, *stage, operator, builder))?
            }
            Stage::Lookup(stage) => {
                self.nested(|builder| join::lookup(input, *stage, operator, builder))?
            }
            other => operator.expand(input, self.step(other, &operator)?),
        })
    }

    /// A stage that treats each document on its own.
    pub(crate) fn step(&mut self, stage: Stage, operator: &Operator) -> Result<LazyStep> {
        Ok(match stage {
            Stage::Match(predicate) => operator.step(move |batch, operator| {
                Ok(batch.filter(&filter::mask(&predicate, batch, operator)?))
            }),
            Stage::Project(projection) => {
                operator.step(move |batch, operator| project::project(&projection, batch, operator))
            }
            Stage::Replace(expr, span) => operator.step(move |batch, operator| {
                reshape::replace(&expr, batch, operator).map_err(|error| error.at(span))
            }),
            Stage::Redact(stage) => {
                operator.step(move |batch, operator| reshape::redact(&stage, batch, operator))
            }
            Stage::Annotate(variable, expr) => operator.step(move |batch, operator| {
                let values: Column = Scope::reading([&expr], batch, operator).evaluate(&expr)?;
                Ok(batch.clone().with_metadata(variable, values))
            }),
            Stage::Search(stage) => operator.step(move |batch: &Batch, _| {
                Ok(batch.clone().with_metadata(
                    Variable::TEXT_SCORE,
                    search::scores(&stage, &batch.documents)?,
                ))
            }),
            Stage::Unwind(stage) => unwind::unwind(stage, operator),
            Stage::Lookup(stage) => {
                self.nested(|builder| join::lookup_step(*stage, operator.clone(), builder))?
            }
            Stage::GraphLookup(stage) => {
                self.nested(|builder| join::graph_lookup(*stage, operator.clone(), builder))?
            }
            other => unreachable!("{other} needs more than one document at a time"),
        })
    }
}
