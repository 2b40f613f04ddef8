//! Partitions documents by ranges of their sort keys, whose bounds come from samples.
//!
//! Equal keys are told apart by the number of the task that partitions them. Those tasks are in the order of the input,
//! so many ties can spread over several ranges and still keep their order.

use std::sync::Arc;

use aggrow_column::{Batch, Column, KeyPrefixes, Rows, Threshold};
use aggrow_plan::fragments::Ranges;
use aggrow_value::{Collation, Result};
use rayon::prelude::*;

use super::block::{decode, encode};
use super::outbox::Outbox;
use crate::primitives::buckets::Buckets;
use crate::primitives::sort::{KeyColumn, SortKeys, partition_point, sort_indices};
use crate::runtime::context::TaskContext;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream};

/// A task looks at one row in this many, and reports this many of those.
const STRIDE: Threshold = Threshold::new(128, 2);
const SAMPLED_ROWS: usize = 256;

/// Rows are sent once there are this many for each range, or they take this much. A smaller message would not be worth a
/// large dictionary.
const MESSAGE_ROWS: Threshold = Threshold::new(64 << 10, 4);
const UNSENT_BYTES: usize = 64 << 20;

fn range_keys(ranges: &Ranges, batch: &Batch, collation: &Collation) -> Result<SortKeys> {
    let mut keys = SortKeys::of_stage(&ranges.sort, batch, collation)?;
    if ranges.is_by_partition {
        keys.columns.truncate(1);
    }
    Ok(keys)
}

/// Adds the task's number as the last key, unless equal keys must stay together.
fn with_task(mut keys: SortKeys, ranges: &Ranges, task: usize) -> SortKeys {
    if !ranges.is_by_partition {
        let numbers = Column::Int(vec![task as i32; keys.rows()].into());
        keys.columns.push(KeyColumn::ascending(numbers));
    }
    keys
}

/// Keys that fail are left out; sorting them raises the error.
pub fn sample_keys(ranges: &Ranges, batch: &Batch, collation: &Collation) -> Option<SortKeys> {
    let rows: Rows = (0..batch.len() as u32).step_by(STRIDE.get()).collect();
    let keys = range_keys(ranges, &batch.take(&rows), collation).ok()?;
    Some(keys.map(Column::compacted))
}

/// What a task reports of the samples of its batches.
pub fn encode_sample(samples: Vec<SortKeys>) -> Option<Vec<u8>> {
    let all = SortKeys::concat(samples);
    let len = all.rows();
    if len == 0 {
        return None;
    }
    let rows: Rows = (0..len as u32)
        .step_by(len.div_ceil(SAMPLED_ROWS))
        .collect();
    Some(encode(&[all.take(&rows).pack()]).bytes)
}

fn decode_keys(message: &[u8]) -> Result<SortKeys> {
    Ok(decode(message)?
        .pop()
        .map(SortKeys::unpack)
        .unwrap_or_default())
}

/// What a task has reported of its documents.
pub struct Sample {
    pub keys: Vec<u8>,
    pub bytes: u64,
    /// The task that will partition them.
    pub task: usize,
}

/// The first keys of all but the first of that many ranges, which should get equal bytes.
pub fn range_bounds(
    ranges: &Ranges,
    samples: &[Sample],
    count: usize,
    collation: &Collation,
) -> Result<Vec<u8>> {
    if samples.is_empty() {
        return Ok(encode(&[]).bytes);
    }
    let mut all = Vec::new();
    // For each sampled row, the bytes that it stands for.
    let mut weights = Vec::new();
    for sample in samples {
        let keys = decode_keys(&sample.keys)?;
        weights.resize(
            weights.len() + keys.rows(),
            sample.bytes as f64 / keys.rows() as f64,
        );
        all.push(with_task(keys, ranges, sample.task));
    }
    let all = SortKeys::concat(all);
    let range_bytes = weights.iter().sum::<f64>() / count as f64;
    let mut first_rows = Vec::new();
    let mut bytes_before = 0.0;
    for &row in sort_indices(&all, collation).iter() {
        first_rows.resize(((bytes_before / range_bytes) as usize).min(count - 1), row);
        bytes_before += weights[row as usize];
    }
    Ok(encode(&[all.take(&first_rows.into()).pack()]).bytes)
}

/// For each row, how many bounds are not above it. Nearly always the key prefixes settle that.
fn range_numbers(keys: &SortKeys, bounds: &SortKeys, collation: &Collation) -> Vec<u32> {
    let prefixes = |keys: &SortKeys| match keys.columns.first() {
        Some(key) => KeyPrefixes::default().of(&key.values, key.descending, collation),
        None => Vec::new(),
    };
    let limits = prefixes(bounds);
    let number = |(row, prefix): (usize, u64)| {
        let below = limits.partition_point(|&limit| limit < prefix);
        if limits.get(below) != Some(&prefix) {
            return below as u32;
        }
        let is_reached = |at| {
            limits[below + at] == prefix && keys.compare(row, bounds, below + at, collation).is_ge()
        };
        (below + partition_point(limits.len() - below, is_reached)) as u32
    };
    prefixes(keys).into_iter().enumerate().map(number).collect()
}

/// Sends a block for each range.
pub struct RangePartitionSink {
    ranges: Ranges,
    bounds: SortKeys,
    task: usize,
    unsent: Vec<Batch>,
    /// The range of each of their rows.
    unsent_ranges: Vec<u32>,
    unsent_bytes: usize,
    outbox: Arc<Outbox>,
    context: TaskContext,
}

pub struct RangedBatch {
    batch: Batch,
    ranges: Vec<u32>,
}

impl RangePartitionSink {
    /// `bounds` is what [`range_bounds`] gave.
    pub fn new(
        ranges: &Ranges,
        bounds: &[u8],
        task: usize,
        outbox: &Arc<Outbox>,
        context: &TaskContext,
    ) -> Result<RangePartitionSink> {
        Ok(RangePartitionSink {
            ranges: ranges.clone(),
            bounds: decode_keys(bounds)?,
            task,
            unsent: Vec::new(),
            unsent_ranges: Vec::new(),
            unsent_bytes: 0,
            outbox: outbox.clone(),
            context: context.clone(),
        })
    }

    fn send(&mut self) -> Result<()> {
        let all = Batch::concat(self.unsent.drain(..)).pack();
        let ranges = std::mem::take(&mut self.unsent_ranges);
        self.unsent_bytes = 0;
        let count = self.outbox.block_count();
        let rows = Buckets::<u32>::scatter(count, || {
            ranges.iter().map(|&range| range as usize).zip(0..)
        });
        let filled = (0..count)
            .into_par_iter()
            .filter(|&range| !rows.get(range).is_empty());
        filled.try_for_each(|range| {
            let own = all.take(&rows.get(range).to_vec().into());
            self.outbox.push(range, encode(&[own]))
        })
    }
}

impl Sink for RangePartitionSink {
    type Local = Option<RangedBatch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<RangedBatch> {
        None
    }

    fn sink(&self, local: &mut Option<RangedBatch>, batch: Batch, _: u64) -> Result<()> {
        let collation = &self.context.collation;
        let keys = with_task(
            range_keys(&self.ranges, &batch, collation)?,
            &self.ranges,
            self.task,
        );
        let ranges = range_numbers(&keys, &self.bounds, collation);
        *local = Some(RangedBatch { batch, ranges });
        Ok(())
    }

    fn combine(&mut self, local: Option<RangedBatch>) -> Result<()> {
        if let Some(RangedBatch { batch, ranges }) = local {
            self.unsent_bytes += batch.bytes();
            self.unsent.push(batch);
            self.unsent_ranges.extend(ranges);
        }
        let has_enough_rows =
            self.unsent_ranges.len() >= MESSAGE_ROWS.get() * self.outbox.block_count();
        if has_enough_rows || self.unsent_bytes >= UNSENT_BYTES {
            self.send()?;
        }
        Ok(())
    }

    fn finalize(mut self) -> Result<Stream> {
        if !self.unsent.is_empty() {
            self.send()?;
        }
        Ok(stream::empty())
    }
}
