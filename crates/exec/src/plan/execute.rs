//! Connects the operators of a physical plan: each gets a context, its input stream, and its children ready to run.
//!
//! No choice is made here, and nothing runs until the output is pulled.

use std::sync::Arc;

use aggrow_column::{DynamicFilter, RowFilter, Source};
use aggrow_value::Result;
use hashbrown::HashMap;

use super::physical::{BatchedForm, Catalog, Lookup, Node, NodeId, Operator, Origin, PhysicalPlan};
use crate::exchange::{ShuffleBlocks, merge_partial_aggregates};
use crate::operators::aggregate::AggregateSink;
use crate::operators::branches::{Branch, BranchesSink};
use crate::operators::bucket_auto::BucketAutoSink;
use crate::operators::densify::DensifySink;
use crate::operators::facet::FacetSink;
use crate::operators::fetch::FetchSink;
use crate::operators::join::{
    BodyOperator, BodyStage, JoinStrategy, JoinTask, ResultCache, key_filter, open_graph_join,
    open_nested_lookup, run_lookup,
};
use crate::operators::limit::LimitSink;
use crate::operators::measure::Measure;
use crate::operators::sort::SortSink;
use crate::operators::top_k::{TopK, TopKSink};
use crate::operators::window::WindowSink;
use crate::operators::write::{MergeSink, UniqueIdsSink};
use crate::runtime::bounded::bounded;
use crate::runtime::context::TaskContext;
use crate::runtime::read_ahead::read_ahead;
use crate::runtime::sink::run_sink;
use crate::runtime::stream::{Stream, deferred, or_failure};
use crate::runtime::subplan::Subplan;
use crate::runtime::transform::{Transform, run_transform};
use crate::spill::SpillableBuffer;

/// What a plan's origin is given.
pub enum Input {
    None,
    Documents(Stream),
    /// For a scan on the foreign side of a join: which rows the outer side can match.
    KeyFilter(RowFilter),
    PartialAggregates(ShuffleBlocks),
}

#[derive(Clone)]
pub struct Runner {
    catalog: Arc<dyn Catalog>,
    context: TaskContext,
    inner: Arc<InnerInputs>,
}

/// What the pipeline of a `$lookup` reads besides its matches, by the node that reads it. That pipeline runs many times
/// and on any thread, so these are read and indexed beforehand, on the driving thread.
#[derive(Default)]
struct InnerInputs {
    joins: HashMap<NodeId, Arc<dyn Transform>>,
    shared_rows: HashMap<NodeId, Arc<SpillableBuffer>>,
}

/// What one run of a scan has in common with the operators right after it.
#[derive(Default)]
struct ScanLinks {
    /// For the fetch.
    source: Option<Arc<dyn Source>>,
    /// For the top-k.
    dynamic_filter: Option<Arc<DynamicFilter>>,
}

impl ScanLinks {
    fn start_measure(&mut self, measure: &Measure) -> Arc<dyn Transform> {
        let measure = measure.with_new_threshold();
        self.dynamic_filter.clone_from(&measure.threshold);
        Arc::new(measure)
    }

    fn start_top_k(&mut self, top_k: &Arc<TopK>, context: &TaskContext) -> TopKSink {
        let shared = self.dynamic_filter.take();
        TopKSink::new(
            top_k,
            shared.unwrap_or_else(|| top_k.new_dynamic_filter()),
            context,
        )
    }
}

impl Runner {
    pub fn new(catalog: &Arc<dyn Catalog>, context: &TaskContext) -> Runner {
        Runner {
            catalog: catalog.clone(),
            context: context.clone(),
            inner: Arc::default(),
        }
    }

    pub fn run(&self, plan: &PhysicalPlan, input: Input) -> Result<Stream> {
        let mut links = ScanLinks::default();
        let stream = plan
            .origin
            .metrics
            .measure(self.origin(plan, input, &mut links)?);
        let is_bounded = matches!(plan.origin.kind, Origin::Scan(..));
        self.operators(&plan.operators, stream, is_bounded, &mut links)
    }

    fn operators(
        &self,
        nodes: &[Node<Operator>],
        mut stream: Stream,
        mut is_bounded: bool,
        links: &mut ScanLinks,
    ) -> Result<Stream> {
        for node in nodes {
            if !is_bounded && node.kind.writes_rows_out() {
                stream = bounded(stream, &self.context);
            }
            is_bounded = false;
            stream = node.metrics.measure(self.operator(node, stream, links)?);
        }
        Ok(stream)
    }

    fn origin(&self, plan: &PhysicalPlan, input: Input, links: &mut ScanLinks) -> Result<Stream> {
        let context = self.context.with_metrics(&plan.origin.metrics);
        Ok(match (&plan.origin.kind, input) {
            (Origin::Scan(scan, planned), input) => {
                let source = planned
                    .take()
                    .map_or_else(|| self.catalog.source(&scan.collection), Ok)?;
                if let Some(Operator::TopK(top_k)) = plan.operators.first().map(|node| &node.kind)
                    && scan.dynamic_filter_key.is_some()
                {
                    links.dynamic_filter = Some(top_k.new_dynamic_filter());
                }
                links.source = Some(source.clone());
                let key_filter = match input {
                    Input::KeyFilter(filter) => Some(filter),
                    _ => None,
                };
                scan.run(source, links.dynamic_filter.clone(), key_filter, &context)
            }
            (Origin::Documents(documents), _) => documents.clone().run(context),
            (Origin::Shared(_), _) => self.inner.shared_rows[&plan.origin.id()].replay(),
            (Origin::Input, Input::Documents(stream)) => stream,
            (Origin::MergeAggregates { aggregate, reducer }, Input::PartialAggregates(blocks)) => {
                merge_partial_aggregates(aggregate.clone(), blocks, *reducer, context)
            }
            (Origin::Input | Origin::MergeAggregates { .. }, _) => {
                unreachable!("a plan is given the input that it needs")
            }
        })
    }

    fn operator(
        &self,
        node: &Node<Operator>,
        input: Stream,
        links: &mut ScanLinks,
    ) -> Result<Stream> {
        let context = self.context.with_metrics(&node.metrics);
        if let Some(join) = self.inner.joins.get(&node.id()) {
            return Ok(run_transform(join.clone(), input, context));
        }
        Ok(match &node.kind {
            Operator::Transform(transform) => run_transform(transform.clone(), input, context),
            Operator::Measure(measure) => {
                run_transform(links.start_measure(measure), input, context)
            }
            Operator::Branches(plans) => {
                let branches = plans
                    .iter()
                    .map(|plan| self.branch(plan, links.source.clone()));
                run_sink(BranchesSink(branches.collect()), input, context)
            }
            Operator::GraphLookup { join, foreign, .. } => {
                let join = join.clone();
                let foreign = self.bounded_subplan(foreign);
                after_first_round(input, move |input| {
                    let graph = open_graph_join(&join, foreign.run(&context.parameters), &context);
                    Ok(run_transform(graph, input, context))
                })
            }
            Operator::Limit(limit) => run_sink(LimitSink::new(*limit), input, context),
            Operator::Sort(sort) => run_sink(SortSink::new(sort, &context), input, context),
            Operator::TopK(top_k) => run_sink(links.start_top_k(top_k, &context), input, context),
            Operator::Fetch(paths) => {
                let source = links
                    .source
                    .take()
                    .expect("only a plan with a scan fetches");
                run_sink(FetchSink::new(source, paths, &context), input, context)
            }
            Operator::HashAggregate(aggregate) => {
                run_sink(AggregateSink::new(aggregate, &context), input, context)
            }
            Operator::BucketAuto(buckets) => {
                run_sink(BucketAutoSink::new(buckets, &context), input, context)
            }
            Operator::Window(window) => run_sink(WindowSink::new(window, &context), input, context),
            Operator::Densify(densify) => {
                run_sink(DensifySink::new(densify, &context), input, context)
            }
            Operator::Lookup(lookup) => {
                let runner = self.clone();
                let lookup = lookup.clone();
                after_first_round(input, move |input| {
                    runner.start_lookup(&lookup, input, context)
                })
            }
            Operator::Union(other) => Box::new(input.chain(self.run(other, Input::None)?)),
            Operator::Facet(branches) => {
                let branches = branches
                    .iter()
                    .map(|(name, plan)| (name.clone(), self.subplan(plan)));
                run_sink(FacetSink::new(branches.collect(), &context), input, context)
            }
            Operator::Merge {
                merge,
                existing,
                update,
            } => {
                let sink = MergeSink::new(
                    merge,
                    self.subplan(existing),
                    self.subplan(update),
                    &context,
                );
                run_sink(sink, input, context)
            }
            Operator::UniqueIds { span, .. } => {
                run_sink(UniqueIdsSink::new(*span, &context), input, context)
            }
        })
    }

    fn branch(&self, plan: &Arc<PhysicalPlan>, source: Option<Arc<dyn Source>>) -> Branch {
        let mut links = ScanLinks {
            source,
            dynamic_filter: None,
        };
        let mut transforms = Vec::new();
        for (at, node) in plan.operators.iter().enumerate() {
            let context = self.context.with_metrics(&node.metrics);
            let transform = match &node.kind {
                Operator::Transform(transform) => transform.clone(),
                Operator::Measure(measure) => links.start_measure(measure),
                Operator::TopK(top_k) => {
                    let top_k = links.start_top_k(top_k, &context);
                    let runner = self.clone();
                    let plan = plan.clone();
                    let rest = move |winners| {
                        runner.operators(&plan.operators[at + 1..], winners, false, &mut links)
                    };
                    return Branch {
                        transforms,
                        top_k,
                        top_k_metrics: node.metrics.clone(),
                        rest: Box::new(rest),
                    };
                }
                _ => break,
            };
            transforms.push((transform, Arc::new(context)));
        }
        unreachable!("a branch starts with transforms and a top-k")
    }

    /// It reads the foreign side at once, so call it on the driving thread.
    fn start_lookup(
        &self,
        lookup: &Lookup,
        mut input: Stream,
        context: TaskContext,
    ) -> Result<Stream> {
        let task = self.join_task(lookup, context)?;
        let mut filter = None;
        if let Some(few) = lookup.few_outer_rows {
            let ahead = read_ahead(input, few, &task.context);
            filter = ahead.all.and_then(|outer| key_filter(&task, &outer));
            input = ahead.stream;
        }
        let foreign = match filter {
            Some(filter) => or_failure(self.run(&lookup.foreign, Input::KeyFilter(filter))),
            None => task.foreign_rows(),
        };
        run_lookup(task, input, foreign)
    }

    /// Reads and indexes what is the same in all runs of a plan inside a `$lookup`.
    fn open_inner(&self, plan: &PhysicalPlan, inner: &mut InnerInputs) -> Result<()> {
        if let Origin::Shared(shared) = &plan.origin.kind {
            let context = self.context.with_metrics(&plan.origin.metrics);
            let rows = SpillableBuffer::collect(self.run_bounded(shared), &context);
            inner.shared_rows.insert(plan.origin.id(), Arc::new(rows));
        }
        for node in &plan.operators {
            let context = self.context.with_metrics(&node.metrics);
            match &node.kind {
                Operator::Lookup(lookup) => {
                    let open = || open_nested_lookup(self.join_task(lookup, context)?);
                    inner.joins.insert(node.id(), node.metrics.timed(open)?);
                }
                Operator::GraphLookup {
                    join,
                    foreign,
                    is_correlated: false,
                } => {
                    let open = || open_graph_join(join, self.run_bounded(foreign), &context);
                    inner.joins.insert(node.id(), node.metrics.timed(open));
                }
                Operator::GraphLookup { foreign: plan, .. } | Operator::Union(plan) => {
                    self.open_inner(plan, inner)?;
                }
                Operator::Facet(branches) => {
                    for (_, branch) in branches {
                        self.open_inner(branch, inner)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// It reads the collections inside the lookup's pipeline, so call it on the driving thread.
    fn join_task(&self, lookup: &Lookup, context: TaskContext) -> Result<JoinTask> {
        let mut inner = InnerInputs::default();
        // With a constant that fails, the pipeline never runs.
        if lookup.join.failure.is_none() {
            if lookup.join.strategy == JoinStrategy::Correlated {
                self.open_inner(&lookup.foreign, &mut inner)?;
            }
            self.open_inner(&lookup.body, &mut inner)?;
        }
        let runner = Runner {
            inner: Arc::new(inner),
            ..self.clone()
        };
        let body_stage = |(node, form): (&Node<Operator>, &BatchedForm)| BodyStage {
            operator: match (form, &node.kind) {
                (BatchedForm::Unchanged, Operator::Transform(transform)) => {
                    BodyOperator::Transform(transform.clone())
                }
                (BatchedForm::Unchanged, Operator::Measure(measure)) => {
                    BodyOperator::Transform(Arc::new(measure.clone()))
                }
                (BatchedForm::Unchanged, _) => {
                    BodyOperator::Transform(runner.inner.joins[&node.id()].clone())
                }
                (BatchedForm::PairFilter(filter), _) => BodyOperator::PairFilter(filter.clone()),
                (BatchedForm::Slice(slice), _) => BodyOperator::Slice(slice.clone()),
                (BatchedForm::Group(group), _) => BodyOperator::Group(group.clone()),
            },
            context: self.context.with_metrics(&node.metrics),
        };
        let body = lookup.body.operators.iter().zip(&lookup.batched_body);
        Ok(JoinTask {
            join: lookup.join.clone(),
            foreign: runner.bounded_subplan(&lookup.foreign),
            body: runner.subplan(&lookup.body),
            batched_body: body.map(body_stage).collect(),
            cache: ResultCache::new(&context),
            context,
        })
    }

    /// The output of a plan with an origin of its own, for an operator that keeps it.
    fn run_bounded(&self, plan: &Arc<PhysicalPlan>) -> Stream {
        self.bounded_subplan(plan).run(&self.context.parameters)
    }

    /// A plan with an origin of its own, whose batches stay small once each row is written out.
    fn bounded_subplan(&self, plan: &Arc<PhysicalPlan>) -> Subplan {
        let subplan = self.subplan(plan);
        if plan.operators.is_empty() && matches!(plan.origin.kind, Origin::Scan(..)) {
            return subplan;
        }
        let context = self.context.clone();
        Subplan::new(move |_, parameters| bounded(subplan.run(parameters), &context))
    }

    fn subplan(&self, plan: &Arc<PhysicalPlan>) -> Subplan {
        let runner = self.clone();
        let plan = plan.clone();
        Subplan::new(move |input, parameters| {
            let mut runner = runner.clone();
            runner.context.parameters = parameters.clone();
            or_failure(runner.run(&plan, input.map_or(Input::None, Input::Documents)))
        })
    }
}

/// Starts a join once its input has a round. What blocks in that input goes first, so that it has the memory to itself.
fn after_first_round(
    mut input: Stream,
    start: impl FnOnce(Stream) -> Result<Stream> + Send + 'static,
) -> Stream {
    deferred(move || match input.next().transpose()? {
        Some(round) => start(Box::new(std::iter::once(Ok(round)).chain(input))),
        None => Ok(input),
    })
}
