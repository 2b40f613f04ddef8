//! `$bucketAuto`: the keys are sorted to find the buckets, and a `$group` by each row's bucket does the rest.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Morsel, Morsels, Objects};
use aggrow_functions::accumulators::MERGE_BUCKET;
use aggrow_functions::buckets::Granularity;
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::{Accumulation, BucketAuto, Expr, Group, GroupKey, Sort};
use aggrow_value::{
    Arena, Collation, Path, PathSet, Result, Value, Variable, compare, compare_numbers,
};

use crate::expr::Scope;
use crate::group::group;
use crate::runtime::stream::{Collected, Stream, TaskContext, deferred};
use crate::sort::keys::Keys;
use crate::sort::{arrange, partition_point, sort};
use crate::spill::SpillableBuffer;

pub fn bucket_auto(input: Stream, stage: BucketAuto, context: TaskContext) -> Stream {
    let (key, mut paths) = (stage.key.clone(), PathSet::NONE);
    stage
        .accumulations
        .iter()
        .for_each(|accumulation| accumulation.collect_paths(&mut paths));
    let keyed = context.uncounted().transform(input, move |batch, context| {
        let keys = Scope::reading([&key], batch, context)
            .evaluate(&key)?
            .missing_as_null();
        Ok(batch
            .with_documents(batch.documents.project(&paths))
            .with_metadata(Variable::KEY, keys))
    });
    deferred(move || {
        let all = Arc::new(SpillableBuffer::new(keyed, &context));
        all.error.clone().map_or(Ok(()), Err)?;
        let documents = context
            .metrics
            .timed(|| buckets(&stage, &all, &context.uncounted()));
        let documents = documents.map_err(|error| error.at(stage.span))?;
        Ok(context.emit(documents.len(), move |rows| {
            Batch::new(documents.slice(rows))
        }))
    })
}

fn by_key(rows: Stream, keep: PathSet, context: &TaskContext) -> Stream {
    let by = SortBy(vec![SortKey::metadata(Variable::KEY, false)]);
    sort(
        rows,
        Sort {
            by,
            keep,
            span: None,
        },
        context.clone(),
    )
}

/// The rows, each with its place in the input as its [`Variable::ROW_ID`].
fn with_positions(all: &Arc<SpillableBuffer>) -> Stream {
    let all = all.clone();
    let mut end = 0;
    let morsels = (0..all.batches.len()).map(move |number| {
        let start = end;
        end += all.batches[number].len() as i64;
        let all = all.clone();
        Morsel::lazy(number, move || {
            let positions = Column::Long(Vec::from_iter(start..end).into());
            Ok(all.batches[number]
                .get()?
                .with_metadata(Variable::ROW_ID, positions))
        })
    });
    deferred(move || Ok(Box::new(morsels) as Morsels))
}

fn buckets(
    stage: &BucketAuto,
    all: &Arc<SpillableBuffer>,
    context: &TaskContext,
) -> Result<Column> {
    if all.batches.is_empty() {
        return Ok(Column::missing(0));
    }
    let (arena, keys) = (
        Arena::new(),
        SpillableBuffer::new(by_key(all.stream(), PathSet::NONE, context), context),
    );
    let (lasts, bounds) = divide(stage, SortedKeys::new(keys)?, &context.collation, &arena)?;
    let (count, lasts) = (lasts.len(), Column::from_iter(lasts));
    let is_merge = |accumulation: &Accumulation| accumulation.accumulator.name == MERGE_BUCKET.name;
    let (mut merges, others): (Vec<_>, Vec<_>) =
        stage.accumulations.iter().cloned().partition(is_merge);
    for merge in &mut merges {
        let position = Expr::Path(Variable::ROW_ID, Path::default());
        merge.accumulator = &MERGE_BUCKET;
        merge.input = Expr::Array(vec![position, merge.input.clone()]);
    }
    // MongoDB merges objects in the order of the keys, and feeds the other accumulators in that of the input.
    let mut others = accumulate(others, all.stream(), &lasts, context)?.into_iter();
    let sorted = by_key(with_positions(all), PathSet::Whole, context);
    let mut merges = accumulate(merges, sorted, &lasts, context)?.into_iter();
    let bound = |name: &str, bounds: &[Value<'_>]| (name.into(), bounds.iter().copied().collect());
    let ids = Objects::uniform(
        count,
        vec![bound("min", &bounds[..count]), bound("max", &bounds[1..])],
    );
    let mut documents = Objects::uniform(count, vec![("_id".into(), ids.into())]);
    for accumulation in &stage.accumulations {
        let results = if is_merge(accumulation) {
            &mut merges
        } else {
            &mut others
        };
        let result = results.next().expect("each accumulation has a result");
        documents.fields.push((accumulation.name.clone(), result));
    }
    Ok(documents.into())
}

/// The keys by their places in the order. Reading near the last place is cheap.
struct SortedKeys {
    shelf: SpillableBuffer,
    /// Where each batch ends.
    ends: Vec<usize>,
    loaded: (usize, Column),
}

impl SortedKeys {
    fn new(shelf: SpillableBuffer) -> Result<SortedKeys> {
        shelf.error.clone().map_or(Ok(()), Err)?;
        let ends = shelf
            .batches
            .iter()
            .scan(0, |end, batch| Some((*end += batch.len(), *end).1))
            .collect();
        Ok(SortedKeys {
            shelf,
            ends,
            loaded: (usize::MAX, Column::missing(0)),
        })
    }

    fn get<'a>(&mut self, place: usize, arena: &'a Arena) -> Result<Value<'a>> {
        let number = self.ends.partition_point(|&end| end <= place);
        if self.loaded.0 != number {
            self.loaded = (
                number,
                self.shelf.batches[number].get()?.metadata(Variable::KEY),
            );
        }
        let keys = &self.loaded.1;
        Ok(keys
            .value(place + keys.len() - self.ends[number], &Arena::new())
            .copy_to(arena))
    }

    /// The first place from `start` on whose key fails a test. It looks in steps that grow, then shrink.
    fn skip(&mut self, mut start: usize, passes: impl Fn(Value<'_>) -> bool) -> Result<usize> {
        let (len, mut step, mut is_growing) = (self.ends[self.ends.len() - 1], 1, true);
        while step > 0 {
            let passed = start + step <= len && passes(self.get(start + step - 1, &Arena::new())?);
            (start, is_growing) = (start + if passed { step } else { 0 }, is_growing && passed);
            step = if is_growing { step * 2 } else { step / 2 };
        }
        Ok(start)
    }
}

/// Each bucket's last key; and where each starts, and the last one ends. Equal keys stay together.
fn divide<'a>(
    stage: &BucketAuto,
    mut keys: SortedKeys,
    collation: &Collation,
    arena: &'a Arena,
) -> Result<(Vec<Value<'a>>, Vec<Value<'a>>)> {
    let len = keys.shelf.len();
    let size = ((len as f64 / stage.count as f64).round() as usize).max(1);
    let (mut lasts, mut bounds, mut start) = (Vec::new(), vec![keys.get(0, arena)?], 0);
    if let Some(granularity) = &stage.granularity {
        [0, len - 1]
            .into_iter()
            .try_for_each(|place| Granularity::check(keys.get(place, arena)?))?;
        bounds[0] = granularity.round(bounds[0], false)?;
    }
    while start < len {
        let least_end = if lasts.len() + 1 == stage.count {
            len
        } else {
            len.min(start + size)
        };
        let last = keys.get(least_end - 1, arena)?;
        start = keys.skip(least_end, |key| compare(key, last, collation).is_eq())?;
        if let Some(granularity) = &stage.granularity {
            let bound = granularity.round(last, true)?;
            start = keys.skip(start, |key| compare_numbers(key, bound).is_lt())?;
            bounds.push(if start < len && !bound.is_truthy() {
                granularity.round(keys.get(start, arena)?, false)?
            } else {
                bound
            });
        } else {
            bounds.push(keys.get(start.min(len - 1), arena)?);
        }
        lasts.push(keys.get(start - 1, arena)?);
    }
    Ok((lasts, bounds))
}

/// A column for each accumulation, with a row for each bucket.
fn accumulate(
    mut accumulations: Vec<Accumulation>,
    rows: Stream,
    lasts: &Column,
    context: &TaskContext,
) -> Result<Vec<Column>> {
    if accumulations.is_empty() {
        return Ok(Vec::new());
    }
    // The pipeline's names may repeat, or be `_id`.
    (0..)
        .zip(&mut accumulations)
        .for_each(|(index, accumulation)| accumulation.name = format!("{index}").into());
    let names: Vec<_> = accumulations
        .iter()
        .map(|accumulation| accumulation.name.clone())
        .collect();
    let lasts = lasts.clone();
    let numbered = context.transform(rows, move |batch, TaskContext { collation, .. }| {
        let keys = batch.metadata(Variable::KEY);
        let number = |row| {
            partition_point(lasts.len(), |bucket| {
                lasts.compare(bucket, &keys, row, collation).is_lt()
            }) as i32
        };
        Ok(batch.clone().with_metadata(
            Variable::KEY,
            Column::Int((0..keys.len()).map(number).collect::<Vec<_>>().into()),
        ))
    });
    let key = GroupKey {
        parts: vec![Expr::Path(Variable::KEY, Path::default())],
        names: None,
    };
    let groups = group(
        numbered,
        Group {
            key,
            accumulations,
            order: None,
        },
        context.clone(),
    );
    let groups = Collected::new(groups, context, "$bucketAuto", "its buckets")
        .whole()?
        .documents;
    let numbers = Keys::single(&groups.descend(&["_id".into()]), false);
    let groups = groups.take(&arrange(
        &numbers,
        groups.len(),
        0..groups.len(),
        Collation::SIMPLE,
    ));
    Ok(names
        .into_iter()
        .map(|name| groups.descend(&[name]))
        .collect())
}
