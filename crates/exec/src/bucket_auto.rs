//! `$bucketAuto`: the keys are sorted to number the buckets, and a `$group` by that number does the rest.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Objects, Rows};
use aggrow_functions::buckets::Granularity;
use aggrow_plan::{Accumulation, BucketAuto, Expr, Group, GroupKey};
use aggrow_value::{Arena, Collation, Path, PathSet, Result, Value, Variable, compare_numbers};

use crate::eval::Scope;
use crate::group::group;
use crate::sort::Ordered;
use crate::sort::keys::Keys;
use crate::stream::{Collected, Operator, Stream, deferred};

pub fn bucket_auto(input: Stream, stage: BucketAuto, operator: Operator) -> Stream {
    let (key, mut paths) = (stage.key.clone(), PathSet::NONE);
    stage.accumulations.iter().for_each(|accumulation| accumulation.collect_paths(&mut paths));
    let keyed = operator.uncounted().transform(input, move |batch, collation| {
        let keys = Scope::reading([&key], batch, collation).evaluate(&key)?.missing_as_null().compacted();
        Ok(batch.with_documents(batch.documents.cut(&paths).compacted()).with_metadata(Variable::KEY, keys))
    });
    deferred(move || {
        let all = Collected::new(keyed).whole()?;
        let documents =
            operator.metrics.timed(|| buckets(&stage, all, &operator)).map_err(|error| error.at(stage.span))?;
        Ok(operator.emit(documents.len(), move |rows| Batch::new(documents.slice(rows))))
    })
}

fn buckets(stage: &BucketAuto, all: Batch, operator: &Operator) -> Result<Column> {
    if all.is_empty() {
        return Ok(all.documents);
    }
    let (keys, arena) = (all.metadata(Variable::KEY), Arena::new());
    let order = Ordered::new(&Keys::single(&keys, false), &operator.collation);
    let (ranges, bounds) = divide(stage, &order, |place| keys.value(order.rows[place] as usize, &arena))?;
    let mut numbers = vec![0; all.len()];
    for (number, range) in (0..).zip(&ranges) {
        order.rows[range.clone()].iter().for_each(|&row| numbers[row as usize] = number);
    }
    let all = Arc::new(all.with_metadata(Variable::KEY, Column::Int(numbers.into())));
    // MongoDB merges objects in the order of the keys, and feeds the other accumulators in that of the input.
    let follows_keys = |accumulation: &Accumulation| accumulation.accumulator.name == "$mergeObjects";
    let (by_key, by_input) = stage.accumulations.iter().cloned().partition(follows_keys);
    let results = [accumulate(by_input, &all, None, operator)?, accumulate(by_key, &all, Some(order.rows), operator)?];
    let bound = |name: &str, bounds: &[Value<'_>]| (name.into(), bounds.iter().copied().collect());
    let ids = Objects::uniform(ranges.len(), vec![bound("min", &bounds[..ranges.len()]), bound("max", &bounds[1..])]);
    let (mut documents, mut used) = (Objects::uniform(ranges.len(), vec![("_id".into(), ids.into())]), [0, 0]);
    for accumulation in &stage.accumulations {
        let side = usize::from(follows_keys(accumulation));
        documents.fields.push((accumulation.name.clone(), results[side][used[side]].clone()));
        used[side] += 1;
    }
    Ok(documents.into())
}

/// Each bucket's places in the order; and where each starts, and the last one ends. Equal keys stay together.
fn divide<'a>(
    stage: &BucketAuto,
    order: &Ordered,
    key: impl Fn(usize) -> Value<'a>,
) -> Result<(Vec<Range<usize>>, Vec<Value<'a>>)> {
    let len = order.rows.len();
    let size = ((len as f64 / stage.count as f64).round() as usize).max(1);
    let (mut ranges, mut bounds, mut start) = (Vec::new(), vec![key(0)], 0);
    if let Some(granularity) = &stage.granularity {
        [0, len - 1].into_iter().try_for_each(|place| Granularity::check(key(place)))?;
        bounds[0] = granularity.round(key(0), false)?;
    }
    while start < len {
        let mut end = if ranges.len() + 1 == stage.count { len } else { len.min(start + size) };
        let last = key(end - 1);
        end = order.classes.partition_point(|&class| class <= order.classes[end - 1]);
        if let Some(granularity) = &stage.granularity {
            let bound = granularity.round(last, true)?;
            end += (end..len).take_while(|&place| compare_numbers(key(place), bound).is_lt()).count();
            bounds.push(if end < len && !bound.is_truthy() { granularity.round(key(end), false)? } else { bound });
        } else {
            bounds.push(key(end.min(len - 1)));
        }
        ranges.push(std::mem::replace(&mut start, end)..end);
    }
    Ok((ranges, bounds))
}

/// A column for each accumulation, with a row for each bucket.
fn accumulate(
    mut accumulations: Vec<Accumulation>,
    all: &Arc<Batch>,
    order: Option<Rows>,
    operator: &Operator,
) -> Result<Vec<Column>> {
    if accumulations.is_empty() {
        return Ok(Vec::new());
    }
    // The pipeline's names may repeat, or be `_id`.
    (0..).zip(&mut accumulations).for_each(|(index, accumulation)| accumulation.name = format!("{index}").into());
    let names: Vec<_> = accumulations.iter().map(|accumulation| accumulation.name.clone()).collect();
    let key = GroupKey { parts: vec![Expr::Path(Variable::KEY, Path::default())], names: None };
    let (all, operator) = (all.clone(), operator.uncounted());
    let rows = operator.emit(all.len(), move |rows| match &order {
        Some(order) => all.take(&order[rows].to_vec().into()),
        None => all.slice(rows),
    });
    let groups = group(deferred(|| Ok(rows)), Group { key, accumulations, order: None }, operator);
    let groups = Collected::new(groups).whole()?.documents;
    let numbers = Keys::single(&groups.descend(&["_id".into()]), false);
    let groups = groups.take(&Ordered::new(&numbers, Collation::SIMPLE).rows);
    Ok(names.into_iter().map(|name| groups.descend(&[name])).collect())
}
