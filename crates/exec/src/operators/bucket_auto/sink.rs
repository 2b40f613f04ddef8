//! The life of `$bucketAuto`. Each row arrives with its key as its [`Variable::KEY`].

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column, Morsel, Objects};
use aggrow_functions::buckets::Granularity;
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::Sort;
use aggrow_value::{Arena, Collation, Name, PathSet, Result, Span, Value, Variable};

use super::boundaries::{Boundaries, SortedKeys};
use crate::operators::aggregate::{AggregateSink, HashAggregate};
use crate::operators::sort::SortSink;
use crate::primitives::sort::{SortKeys, partition_point, sort_indices};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::sink::{Sink, run_sink};
use crate::runtime::stream::{self, Stream, one_round};
use crate::runtime::transform::{Transform, run_transform};
use crate::spill::{BufferedBatch, SpillableBuffer};

pub struct BucketAuto {
    pub count: usize,
    pub granularity: Option<Granularity>,
    /// What the accumulators read of a document.
    pub paths: PathSet,
    /// Two aggregates by [`Variable::KEY`]. MongoDB merges objects in the order of the keys, and feeds the other
    /// accumulators in that of the input.
    pub in_input_order: Arc<HashAggregate>,
    pub in_key_order: Arc<HashAggregate>,
    pub outputs: Vec<BucketOutput>,
    pub span: Option<Span>,
}

/// A field of the result, and where an aggregate has it. The pipeline's names may repeat, or be `_id`.
pub struct BucketOutput {
    pub name: Name,
    pub is_in_key_order: bool,
    pub aggregate_field: Name,
}

pub struct BucketAutoSink {
    spec: Arc<BucketAuto>,
    input: SpillableBuffer,
    context: TaskContext,
}

impl BucketAutoSink {
    pub fn new(spec: &Arc<BucketAuto>, context: &TaskContext) -> BucketAutoSink {
        BucketAutoSink {
            spec: spec.clone(),
            input: SpillableBuffer::new(context),
            context: context.clone(),
        }
    }
}

impl Sink for BucketAutoSink {
    type Local = Option<BufferedBatch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<BufferedBatch> {
        None
    }

    fn sink(&self, local: &mut Option<BufferedBatch>, batch: Batch, _: u64) -> Result<()> {
        let keys = batch.metadata(Variable::KEY).missing_as_null();
        let needed = batch.with_documents(batch.documents.project(&self.spec.paths));
        *local = Some(
            self.input
                .prepare(needed.with_metadata(Variable::KEY, keys))?,
        );
        Ok(())
    }

    fn combine(&mut self, local: Option<BufferedBatch>) -> Result<()> {
        local.map_or(Ok(()), |batch| self.input.push(batch))
    }

    fn finalize(mut self) -> Result<Stream> {
        if self.input.batches.is_empty() {
            return Ok(stream::empty());
        }
        self.input.close(None);
        let buckets = buckets(&self.spec, &Arc::new(self.input), &self.context);
        let buckets = buckets.map_err(|error| error.at(self.spec.span))?;
        Ok(one_round(self.context.emit_documents(buckets)))
    }
}

fn buckets(
    spec: &BucketAuto,
    input: &Arc<SpillableBuffer>,
    context: &TaskContext,
) -> Result<Column> {
    let arena = Arena::new();
    let keys = SpillableBuffer::collect(
        sorted_by_key(input.replay(), PathSet::NONE, context),
        context,
    );
    let Boundaries { last_keys, bounds } = SortedKeys::new(keys)?.divide(
        spec.count,
        spec.granularity.as_ref(),
        &context.collation,
        &arena,
    )?;
    let count = last_keys.len();
    let numbering = Arc::new(NumberBuckets {
        last_keys: Column::from_iter(last_keys),
    });
    let in_input_order = aggregate(&spec.in_input_order, input.replay(), &numbering, context)?;
    let sorted = sorted_by_key(with_row_numbers(input), PathSet::Whole, context);
    let in_key_order = aggregate(&spec.in_key_order, sorted, &numbering, context)?;
    let field = |name: &str, bounds: &[Value<'_>]| (name.into(), bounds.iter().copied().collect());
    let ids = Objects::uniform(
        count,
        vec![field("min", &bounds[..count]), field("max", &bounds[1..])],
    );
    let mut documents = Objects::uniform(count, vec![("_id".into(), ids.into())]);
    for output in &spec.outputs {
        let groups = if output.is_in_key_order {
            &in_key_order
        } else {
            &in_input_order
        };
        let values = groups.descend(std::slice::from_ref(&output.aggregate_field));
        documents.fields.push((output.name.clone(), values));
    }
    Ok(documents.into())
}

fn sorted_by_key(rows: Stream, keep: PathSet, context: &TaskContext) -> Stream {
    let by = SortBy(vec![SortKey::metadata(Variable::KEY, false)]);
    let sort = Arc::new(Sort {
        by,
        keep,
        span: None,
    });
    run_sink(SortSink::new(&sort, context), rows, context.clone())
}

/// The rows, each with its place in the input as its [`Variable::ROW_ID`].
fn with_row_numbers(input: &Arc<SpillableBuffer>) -> Stream {
    let input = input.clone();
    let mut end = 0;
    one_round(Box::new((0..input.batches.len()).map(move |number| {
        let start = end;
        end += input.batches[number].len() as i64;
        let input = input.clone();
        Morsel::lazy(number, move || {
            let numbers = Column::Long(Vec::from_iter(start..end).into());
            Ok(input.batches[number]
                .load()?
                .with_metadata(Variable::ROW_ID, numbers))
        })
    })))
}

/// A document for each bucket, in order; or none, if the aggregate has nothing to compute.
fn aggregate(
    aggregate: &Arc<HashAggregate>,
    rows: Stream,
    numbering: &Arc<NumberBuckets>,
    context: &TaskContext,
) -> Result<Column> {
    if aggregate.functions.is_empty() {
        return Ok(Column::missing(0));
    }
    let numbered = run_transform(numbering.clone(), rows, context.clone());
    let groups = run_sink(
        AggregateSink::new(aggregate, context),
        numbered,
        context.clone(),
    );
    let groups = Materialized::collect(groups, context, "$bucketAuto", "its buckets")
        .into_batch()?
        .documents;
    let numbers = SortKeys::single(&groups.descend(&["_id".into()]), false);
    Ok(groups.take(&sort_indices(&numbers, Collation::SIMPLE)))
}

/// Replaces each row's key by the number of its bucket.
struct NumberBuckets {
    last_keys: Column,
}

impl Transform for NumberBuckets {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        let keys = batch.metadata(Variable::KEY);
        let bucket_of = |row| {
            let is_before = |bucket| {
                self.last_keys
                    .compare(bucket, &keys, row, &context.collation)
                    .is_lt()
            };
            partition_point(self.last_keys.len(), is_before) as i32
        };
        let numbers = Column::Int(Vec::from_iter((0..keys.len()).map(bucket_of)).into());
        Box::new(std::iter::once(Ok(
            batch.with_metadata(Variable::KEY, numbers)
        )))
    }
}

impl Display for NumberBuckets {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "NumberBuckets count={}", self.last_keys.len())
    }
}

impl Display for BucketAuto {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "BucketAuto {} count={}", Variable::KEY, self.count)?;
        if let Some(series) = &self.granularity {
            write!(f, " granularity={}", series.name)?;
        }
        for output in &self.outputs {
            let mut functions = self
                .in_input_order
                .functions
                .iter()
                .chain(&self.in_key_order.functions);
            if let Some(function) =
                functions.find(|function| function.field == output.aggregate_field)
            {
                write!(f, ", {}={function}", output.name)?;
            }
        }
        Ok(())
    }
}
