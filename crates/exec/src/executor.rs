//! What the engine calls: plan a query, run it, or run one task of a job.

use std::sync::Arc;

use aggrow_column::{Batch, Column};
use aggrow_plan::fragments::{Exchange, Ranges};
use aggrow_plan::{Plan, Stage};
use aggrow_value::{Collation, Result};

use crate::exchange::{
    DocumentSink, Outbox, PartialAggregateSink, RangePartitionSink, Received, Sender, Sent,
    ShuffleBlock,
};
use crate::plan::{Catalog, Input, PhysicalPlan, Planner, Runner, plan_aggregate};
use crate::runtime::bounded::bounded;
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::ordered::OrderedStream;
use crate::runtime::resources::Resources;
use crate::runtime::sink::{Sink, run_sink};
use crate::runtime::stream::{Stream, one_round};

/// The collections, settings and resources of one run.
pub struct Executor {
    catalog: Arc<dyn Catalog>,
    context: TaskContext,
}

/// A query that is ready to run.
pub struct Execution {
    /// Pull it inside the rayon pool that should do the work.
    pub output: OrderedStream,
    /// Its metrics grow as the output is pulled.
    pub plan: Arc<PhysicalPlan>,
}

impl Executor {
    pub fn new(
        catalog: Arc<dyn Catalog>,
        collation: Collation,
        batch_size: usize,
        resources: &Arc<Resources>,
    ) -> Executor {
        Executor {
            catalog,
            context: TaskContext::new(collation, batch_size, resources),
        }
    }

    /// An output of documents that are at hand, which need no plan.
    pub fn output_of(documents: Column, resources: &Arc<Resources>) -> OrderedStream {
        let context =
            TaskContext::new(Collation::SIMPLE.clone(), documents.len().max(1), resources);
        let stream = Materialized::of(vec![Batch::new(documents)]).into_stream();
        OrderedStream::new(stream, &context)
    }

    fn planner(&self) -> Planner<'_> {
        Planner::new(&*self.catalog, &self.context.collation)
    }

    pub fn plan(&self, plan: &Plan) -> Result<PhysicalPlan> {
        self.planner().plan_query(plan, &self.context)
    }

    /// `received` is for a plan whose origin is its input. `task` is `None` in the caller.
    fn start(
        &self,
        plan: &Plan,
        received: Option<Received>,
        task: Option<Sender>,
    ) -> Result<(Arc<PhysicalPlan>, Stream)> {
        let (physical, input) = match received {
            None => (self.plan(plan)?, Input::None),
            Some(Received::Documents(blocks)) => {
                let rounds = blocks.map(|block| Ok(block?.morsels()));
                (self.plan(plan)?, Input::Documents(Box::new(rounds)))
            }
            Some(Received::Groups(blocks)) => (
                self.planner().plan_merging(plan, task)?,
                Input::PartialAggregates(blocks),
            ),
        };
        let output = Runner::new(&self.catalog, &self.context).run(&physical, input)?;
        Ok((Arc::new(physical), bounded(output, &self.context)))
    }

    /// Plans a query and connects its operators. Nothing runs until the output is pulled.
    pub fn execute(&self, plan: &Plan, received: Option<Received>) -> Result<Execution> {
        let (plan, output) = self.start(plan, received, None)?;
        let output = OrderedStream::new(output, &self.context);
        Ok(Execution { output, plan })
    }

    /// Runs a task to its end, on the current pool.
    pub fn send(
        &self,
        plan: &Plan,
        received: Option<Received>,
        exchange: Exchange,
        sender: Sender,
    ) -> Result<Sent> {
        let (_, output) = self.start(plan, received, Some(sender))?;
        let context = &self.context;
        let outbox = Arc::new(Outbox::new(sender.blocks, context));
        match exchange {
            Exchange::Groups(group) => {
                let aggregate = plan_aggregate(&group, &context.collation);
                self.finish(
                    PartialAggregateSink::new(aggregate, sender, &outbox, context),
                    output,
                )?;
            }
            Exchange::Ranges(ranges) => self.finish(
                DocumentSink::new(Some(ranges), true, sender, &outbox, context),
                output,
            )?,
            Exchange::Gather => {
                let will_be_sorted = matches!(plan.stages.last(), Some(Stage::TopK(_)));
                self.finish(
                    DocumentSink::new(None, will_be_sorted, sender, &outbox, context),
                    output,
                )?;
            }
        }
        Ok(outbox.take())
    }

    /// Runs a task that partitions documents into the ranges with those [bounds](crate::exchange::range_bounds).
    pub fn partition(
        &self,
        documents: ShuffleBlock,
        ranges: &Ranges,
        bounds: &[u8],
        sender: Sender,
    ) -> Result<Sent> {
        let outbox = Arc::new(Outbox::new(sender.blocks, &self.context));
        let sink = RangePartitionSink::new(ranges, bounds, sender.number, &outbox, &self.context)?;
        self.finish(sink, one_round(documents.morsels()))?;
        Ok(outbox.take())
    }

    /// Runs a sink that sends all it has, and so has no output.
    fn finish(&self, sink: impl Sink, input: Stream) -> Result<()> {
        run_sink(sink, input, self.context.clone()).try_for_each(|round| round.map(drop))
    }
}
