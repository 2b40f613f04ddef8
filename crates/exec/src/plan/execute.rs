//! Connects the operators of a physical plan: each gets a context, its input stream, and its children ready to run.
//!
//! No choice is made here, and nothing runs until the output is pulled.

use std::sync::Arc;

use aggrow_column::{DynamicFilter, Source};
use aggrow_value::Result;

use super::physical::{BatchedForm, Catalog, Lookup, Node, Operator, Origin, PhysicalPlan};
use crate::exchange::{ShuffleBlocks, merge_partial_aggregates};
use crate::operators::aggregate::AggregateSink;
use crate::operators::bucket_auto::BucketAutoSink;
use crate::operators::densify::DensifySink;
use crate::operators::facet::FacetSink;
use crate::operators::fetch::FetchSink;
use crate::operators::join::{
    BodyOperator, BodyStage, GraphJoinTask, JoinTask, NestedLookup, run_lookup,
};
use crate::operators::limit::LimitSink;
use crate::operators::sort::SortSink;
use crate::operators::top_k::TopKSink;
use crate::operators::window::WindowSink;
use crate::operators::write::{MergeSink, UniqueIdsSink};
use crate::runtime::bounded::bounded;
use crate::runtime::context::TaskContext;
use crate::runtime::sink::run_sink;
use crate::runtime::stream::{Stream, or_failure};
use crate::runtime::subplan::Subplan;
use crate::runtime::transform::{Transform, run_transform};

/// What a plan's origin is given.
pub enum Input {
    None,
    Documents(Stream),
    PartialAggregates(ShuffleBlocks),
}

#[derive(Clone)]
pub struct Runner {
    catalog: Arc<dyn Catalog>,
    context: TaskContext,
}

/// What one run of a scan has in common with the operators right after it.
#[derive(Default)]
struct ScanLinks {
    /// For the fetch.
    source: Option<Arc<dyn Source>>,
    /// For the top-k.
    dynamic_filter: Option<Arc<DynamicFilter>>,
}

impl Runner {
    pub fn new(catalog: &Arc<dyn Catalog>, context: &TaskContext) -> Runner {
        Runner {
            catalog: catalog.clone(),
            context: context.clone(),
        }
    }

    pub fn run(&self, plan: &PhysicalPlan, input: Input) -> Result<Stream> {
        let mut links = ScanLinks::default();
        let mut stream = plan
            .origin
            .metrics
            .measure(self.origin(plan, input, &mut links)?);
        let mut is_bounded = matches!(plan.origin.kind, Origin::Scan(..));
        for node in &plan.operators {
            if !is_bounded && node.kind.writes_rows_out() {
                stream = bounded(stream, &self.context);
            }
            is_bounded = false;
            stream = node
                .metrics
                .measure(self.operator(node, stream, &mut links)?);
        }
        Ok(stream)
    }

    fn origin(&self, plan: &PhysicalPlan, input: Input, links: &mut ScanLinks) -> Result<Stream> {
        let context = self.context.with_metrics(&plan.origin.metrics);
        Ok(match (&plan.origin.kind, input) {
            (Origin::Scan(scan, planned), _) => {
                let source = planned
                    .take()
                    .map_or_else(|| self.catalog.source(&scan.collection), Ok)?;
                if let Some(Operator::TopK(top_k)) = plan.operators.first().map(|node| &node.kind)
                    && scan.dynamic_filter_key.is_some()
                {
                    links.dynamic_filter = Some(top_k.new_dynamic_filter());
                }
                links.source = Some(source.clone());
                scan.run(source, links.dynamic_filter.clone(), &context)
            }
            (Origin::Documents(documents), _) => documents.clone().run(context),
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
        Ok(match &node.kind {
            Operator::Transform(_) | Operator::GraphLookup { .. } => {
                run_transform(self.transform(node), input, context)
            }
            Operator::Limit(limit) => run_sink(LimitSink::new(*limit), input, context),
            Operator::Sort(sort) => run_sink(SortSink::new(sort, &context), input, context),
            Operator::TopK(top_k) => {
                let filter = links
                    .dynamic_filter
                    .take()
                    .unwrap_or_else(|| top_k.new_dynamic_filter());
                run_sink(TopKSink::new(top_k, filter, &context), input, context)
            }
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
            Operator::Lookup(lookup) => run_lookup(self.join_task(lookup, context), input),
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

    /// An operator that treats each document on its own.
    fn transform(&self, node: &Node<Operator>) -> Arc<dyn Transform> {
        match &node.kind {
            Operator::Transform(transform) => transform.clone(),
            Operator::GraphLookup { join, foreign } => {
                Arc::new(GraphJoinTask::new(join, self.subplan(foreign)))
            }
            Operator::Lookup(lookup) => {
                let context = self.context.with_metrics(&node.metrics);
                Arc::new(NestedLookup::new(self.join_task(lookup, context)))
            }
            _ => unreachable!("it needs more than one document at a time"),
        }
    }

    fn join_task(&self, lookup: &Lookup, context: TaskContext) -> JoinTask {
        let body_stage = |(node, form): (&Node<Operator>, &BatchedForm)| BodyStage {
            operator: match form {
                BatchedForm::Unchanged => BodyOperator::Transform(self.transform(node)),
                BatchedForm::PairFilter(filter) => BodyOperator::PairFilter(filter.clone()),
                BatchedForm::Slice(slice) => BodyOperator::Slice(slice.clone()),
                BatchedForm::Group(group) => BodyOperator::Group(group.clone()),
            },
            context: self.context.with_metrics(&node.metrics),
        };
        JoinTask {
            join: lookup.join.clone(),
            foreign: self.subplan(&lookup.foreign),
            body: self.subplan(&lookup.body),
            batched_body: lookup
                .body
                .operators
                .iter()
                .zip(&lookup.batched_body)
                .map(body_stage)
                .collect(),
            context,
        }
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
