//! The life of `$bucketAuto`. Each row arrives with its key as its [`Variable::KEY`].

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column, Morsel, Objects, Reservation, Rows};
use aggrow_functions::buckets::Granularity;
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::Sort;
use aggrow_value::{Arena, Name, Path, PathSet, Result, Span, Variable};

use super::boundaries::{Boundaries, SortedKeys};
use super::merged_objects::BucketObjects;
use crate::expr::PhysicalExpr;
use crate::operators::aggregate::{AggregateSink, HashAggregate};
use crate::operators::sort::SortSink;
use crate::primitives::sort::partition_point;
use crate::runtime::bounded::bounded;
use crate::runtime::context::TaskContext;
use crate::runtime::ordered::OrderedStream;
use crate::runtime::sink::{Sink, run_sink};
use crate::runtime::stream::{self, Stream, one_round};
use crate::runtime::transform::{Transform, run_transform};
use crate::spill::{BufferedBatch, SpillableBuffer};

pub struct BucketAuto {
    pub count: usize,
    pub granularity: Option<Granularity>,
    /// What the accumulators read of a document.
    pub paths: PathSet,
    /// The accumulators but `$mergeObjects`, by [`Variable::KEY`].
    pub aggregate: Arc<HashAggregate>,
    pub outputs: Vec<BucketOutput>,
    pub span: Option<Span>,
}

/// A field of the result.
pub struct BucketOutput {
    pub name: Name,
    pub source: OutputSource,
}

pub enum OutputSource {
    /// A field of the aggregate, which has names of its own. The pipeline's may repeat, or be `_id`.
    Aggregate(Name),
    MergedObjects {
        input: PhysicalExpr,
        span: Option<Span>,
    },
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
        buckets.map_err(|error| error.at(self.spec.span))
    }
}

fn buckets(
    spec: &Arc<BucketAuto>,
    input: &Arc<SpillableBuffer>,
    context: &TaskContext,
) -> Result<Stream> {
    let (ids, numbering) = divide(spec, input, context)?;
    let mut reservation = context.reserve();
    reservation.set(ids.bytes() + numbering.last_keys.bytes());
    let groups = aggregate(&spec.aggregate, input.replay(), &numbering, context)?;
    let merged = merge_objects(spec, input, &numbering, &mut reservation, context)?;
    let documents = BucketDocuments {
        spec: spec.clone(),
        ids,
        merged,
        _reservation: reservation,
    };
    Ok(run_transform(Arc::new(documents), groups, context.clone()))
}

/// The `_id` of each bucket, and what tells a row its bucket.
fn divide(
    spec: &BucketAuto,
    input: &Arc<SpillableBuffer>,
    context: &TaskContext,
) -> Result<(Column, Arc<NumberBuckets>)> {
    let arena = Arena::new();
    let keys = SpillableBuffer::collect(
        sorted_by_key(input.replay(), PathSet::NONE, context),
        context,
    );
    let Boundaries { last_keys, bounds } =
        SortedKeys::new(keys)?.divide(spec.count, spec.granularity.as_ref(), context, &arena)?;
    let count = last_keys.len();
    let bounds = Column::from_iter(bounds);
    let fields = vec![
        ("min".into(), bounds.slice(0..count)),
        ("max".into(), bounds.slice(1..count + 1)),
    ];
    let numbering = NumberBuckets {
        last_keys: Column::from_iter(last_keys),
    };
    Ok((Objects::uniform(count, fields).into(), Arc::new(numbering)))
}

fn sorted_by_key(rows: Stream, keep: PathSet, context: &TaskContext) -> Stream {
    sorted(rows, SortKey::metadata(Variable::KEY, false), keep, context)
}

fn sorted(rows: Stream, key: SortKey, keep: PathSet, context: &TaskContext) -> Stream {
    let sort = Arc::new(Sort {
        by: SortBy(vec![key]),
        keep,
        span: None,
    });
    bounded(
        run_sink(SortSink::new(&sort, context), rows, context.clone()),
        context,
    )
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

/// A document for each bucket, in order, whose `_id` is the bucket's number. The aggregate has run to its end.
fn aggregate(
    aggregate: &Arc<HashAggregate>,
    rows: Stream,
    numbering: &Arc<NumberBuckets>,
    context: &TaskContext,
) -> Result<Stream> {
    let numbered = run_transform(numbering.clone(), rows, context.clone());
    let groups = run_sink(
        AggregateSink::new(aggregate, context),
        numbered,
        context.clone(),
    );
    let by_number = SortKey {
        path: Path::from_iter([Name::from("_id")]),
        ..SortKey::metadata(Variable::ROOT, false)
    };
    let mut groups = sorted(bounded(groups, context), by_number, PathSet::Whole, context);
    let first_round = groups.next().transpose()?;
    Ok(Box::new(first_round.map(Ok).into_iter().chain(groups)))
}

/// For each `$mergeObjects` among the outputs, the object of each bucket.
fn merge_objects(
    spec: &BucketAuto,
    input: &Arc<SpillableBuffer>,
    numbering: &Arc<NumberBuckets>,
    reservation: &mut Reservation,
    context: &TaskContext,
) -> Result<Vec<Column>> {
    let mut outputs = Vec::new();
    for output in &spec.outputs {
        if let OutputSource::MergedObjects { input, span } = &output.source {
            outputs.push((BucketObjects::new(input, context), *span));
        }
    }
    if outputs.is_empty() {
        return Ok(Vec::new());
    }
    let rows = sorted_by_key(with_row_numbers(input), PathSet::Whole, context);
    let mut rows = OrderedStream::new(
        run_transform(numbering.clone(), rows, context.clone()),
        context,
    );
    for batch in std::iter::from_fn(|| rows.next_batches(u64::MAX)).flatten() {
        let batch = batch?;
        for (objects, span) in &mut outputs {
            objects
                .add(&batch, reservation)
                .map_err(|error| error.at(*span))?;
        }
    }
    Ok(outputs
        .into_iter()
        .map(|(objects, _)| objects.finish())
        .collect())
}

/// Makes the results from the documents of the aggregate.
struct BucketDocuments {
    spec: Arc<BucketAuto>,
    /// For each bucket: its `_id`, and the result of each `$mergeObjects`.
    ids: Column,
    merged: Vec<Column>,
    _reservation: Reservation,
}

impl Transform for BucketDocuments {
    fn transform(self: Arc<Self>, groups: Batch, _: &TaskContext) -> Batches {
        let field = |name: &Name| groups.documents.descend(std::slice::from_ref(name));
        let Column::Int(numbers) = field(&"_id".into()).expanded() else {
            unreachable!("the buckets are numbered")
        };
        let buckets: Rows = numbers
            .values()
            .iter()
            .map(|&number| number as u32)
            .collect();
        let mut merged = self.merged.iter();
        let mut fields = vec![("_id".into(), self.ids.take(&buckets))];
        for output in &self.spec.outputs {
            let values = match &output.source {
                OutputSource::Aggregate(name) => field(name),
                OutputSource::MergedObjects { .. } => {
                    merged.next().expect("each has a column").take(&buckets)
                }
            };
            fields.push((output.name.clone(), values));
        }
        let documents = Objects::uniform(groups.len(), fields);
        Box::new(std::iter::once(Ok(Batch::new(documents.into()))))
    }
}

impl Display for BucketDocuments {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "BucketDocuments count={}", self.ids.len())
    }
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
        let mut functions = self.aggregate.functions.iter();
        for BucketOutput { name, source } in &self.outputs {
            if let OutputSource::MergedObjects { input, .. } = source {
                write!(
                    f,
                    ", {name}=$mergeObjects({input}) using the last value of each field"
                )?;
            } else if let Some(function) = functions.next() {
                write!(f, ", {name}={function}")?;
            }
        }
        Ok(())
    }
}
