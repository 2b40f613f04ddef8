//! Deals documents out by ranges of their sort keys, whose bounds come from samples.
//!
//! Equal keys are told apart by the number of the task that deals them. Those tasks are in the order of the input, so
//! many ties can spread over several ranges and still keep their order.

use aggrow_column::{Batch, Column, KeyPrefixes, Rows, Threshold};
use aggrow_plan::fragments::Ranges;
use aggrow_value::{Collation, Constant, Result, Value};
use rayon::prelude::*;

use super::part::{Outbox, frozen, thawed};
use crate::InOrder;
use crate::buckets::Buckets;
use crate::runtime::stream::{Stream, TaskContext};
use crate::sort::keys::Keys;
use crate::sort::{arrange, keys_of, partition_point};

/// A task looks at one row in this many, and reports this many of those.
const STRIDE: Threshold = Threshold::new(128, 2);
const SAMPLED_ROWS: usize = 256;

/// Rows are dealt out once there are this many for each range, or they take this much. A smaller piece would not be
/// worth a large dictionary.
const PIECE_ROWS: Threshold = Threshold::new(64 << 10, 4);
const HELD_BYTES: usize = 64 << 20;

fn keys(ranges: &Ranges, batch: &Batch, collation: &Collation) -> Result<Keys> {
    let mut keys = keys_of(&ranges.sort, batch, collation)?;
    keys.0.truncate(if ranges.is_by_partition {
        1
    } else {
        usize::MAX
    });
    Ok(keys)
}

fn with_task(mut keys: Keys, ranges: &Ranges, task: usize) -> Keys {
    let number = Column::Constant(Constant::fixed(Value::Int(task as i32)), keys.0[0].0.len());
    keys.0
        .extend((!ranges.is_by_partition).then(|| (number.expanded(), false)));
    keys
}

/// Keys that fail are left out; sorting them raises the error.
pub fn sample(ranges: &Ranges, batch: &Batch, collation: &Collation) -> Option<Keys> {
    let rows: Rows = (0..batch.len() as u32).step_by(STRIDE.get()).collect();
    Some(
        keys(ranges, &batch.take(&rows), collation)
            .ok()?
            .map(Column::compacted),
    )
}

pub fn thinned(samples: Vec<Keys>) -> Option<Vec<u8>> {
    let all = Keys::concat(samples);
    let len = all.0.first()?.0.len();
    let rows: Rows = (0..len as u32)
        .step_by(len.div_ceil(SAMPLED_ROWS))
        .collect();
    Some(frozen(&[all.map(|key| key.take(&rows)).pack()]).bytes)
}

/// What a task has reported of its documents.
pub struct Sample {
    pub keys: Vec<u8>,
    pub bytes: u64,
    /// The task that will deal them out.
    pub dealer: usize,
}

/// The first keys of all but the first of that many ranges, which should get equal bytes.
pub fn bounds(
    ranges: &Ranges,
    samples: &[Sample],
    count: usize,
    collation: &Collation,
) -> Result<Vec<u8>> {
    let (mut all, mut weights) = (Vec::new(), Vec::new());
    for Sample {
        keys,
        bytes,
        dealer,
    } in samples
    {
        let packed = thawed(keys)?.remove(0);
        weights.resize(
            weights.len() + packed.len(),
            *bytes as f64 / packed.len() as f64,
        );
        all.push(with_task(Keys::unpack(&packed), ranges, *dealer));
    }
    if all.is_empty() {
        return Ok(frozen(&[]).bytes);
    }
    let (all, share) = (
        Keys::concat(all),
        weights.iter().sum::<f64>() / count as f64,
    );
    let (mut firsts, mut before) = (Vec::new(), 0.0);
    for &row in arrange(&all, weights.len(), 0..weights.len(), collation).iter() {
        firsts.resize(((before / share) as usize).min(count - 1), row);
        before += weights[row as usize];
    }
    let firsts = Rows::from(firsts);
    Ok(frozen(&[all.map(|key| key.take(&firsts)).pack()]).bytes)
}

/// For each row, how many bounds are not above it. Nearly always the prefixes settle that.
fn places(keys: &Keys, bounds: &Keys, collation: &Collation) -> Vec<u32> {
    let prefixes = |keys: &Keys| {
        keys.0.first().map_or(Vec::new(), |(key, down)| {
            KeyPrefixes::default().of(key, *down, collation)
        })
    };
    let limits = prefixes(bounds);
    let place = |(row, prefix): (usize, u64)| {
        let below = limits.partition_point(|&limit| limit < prefix);
        if limits.get(below) != Some(&prefix) {
            return below as u32;
        }
        let is_reached = |at| {
            limits[below + at] == prefix && keys.compare(row, bounds, below + at, collation).is_ge()
        };
        (below + partition_point(limits.len() - below, is_reached)) as u32
    };
    prefixes(keys).into_iter().enumerate().map(place).collect()
}

pub fn deal(
    input: Stream,
    ranges: &Ranges,
    bounds: &[u8],
    task: usize,
    outbox: &Outbox,
    context: &TaskContext,
) -> Result<()> {
    let (bounds, collation) = (
        thawed(bounds)?
            .first()
            .map(Keys::unpack)
            .unwrap_or_default(),
        &context.collation,
    );
    let place = |batch: Batch| {
        Ok((
            places(
                &with_task(keys(ranges, &batch, collation)?, ranges, task),
                &bounds,
                collation,
            ),
            batch,
        ))
    };
    let send = |held: Vec<(Vec<u32>, Batch)>| {
        let (places, batches): (Vec<_>, Vec<_>) = held.into_iter().unzip();
        let (places, all) = (places.concat(), Batch::concat(batches).pack());
        let filed = Buckets::<u32>::new(outbox.parts(), || {
            places.iter().map(|&place| place as usize).zip(0..)
        });
        let filled = (0..outbox.parts())
            .into_par_iter()
            .filter(|&part| !filed.get(part).is_empty());
        filled.try_for_each(|part| {
            outbox.push(part, frozen(&[all.take(&filed.get(part).to_vec().into())]))
        })
    };
    let (mut input, mut held, mut rows, mut bytes) =
        (InOrder::new(input, &context.resources), Vec::new(), 0, 0);
    for placed in std::iter::from_fn(|| input.next_wave(u64::MAX, place)).flatten() {
        let (_, batch) = held.push_mut(placed?);
        (rows, bytes) = (rows + batch.len(), bytes + batch.bytes());
        if rows >= PIECE_ROWS.get() * outbox.parts() || bytes >= HELD_BYTES {
            send(std::mem::take(&mut held))?;
            (rows, bytes) = (0, 0);
        }
    }
    if held.is_empty() { Ok(()) } else { send(held) }
}
