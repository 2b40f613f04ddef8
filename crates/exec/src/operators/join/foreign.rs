//! Where a `$lookup` keeps its foreign rows: indexed in memory if they fit, and else on disk.

use std::sync::Arc;

use aggrow_column::{Batch, Batches, Rows};
use aggrow_value::{Error, Result};
use arrow::buffer::BooleanBuffer;

use super::build_side::{BuildSide, SideBuilder};
use super::disk_table::{DiskTable, DiskTableWriter, Locations, Run};
use super::index::Lifetime;
use super::sizes::{Volume, Volumes};
use super::sought::{SoughtKeys, keyed_rows};
use super::spec::Join;
use crate::primitives::buckets::Buckets;
use crate::runtime::context::TaskContext;
use crate::runtime::stream::Stream;
use crate::spill::{BufferedBatch, SpillFiles, SpillableBuffer};

/// What a fetched row takes beside its BSON: its location, its view, and its entry in a small index.
const FETCHED_ROW_BYTES: usize = 64;

/// Foreign rows that have been read.
pub enum Collected {
    Indexed(Arc<BuildSide>),
    Spilled(SpillableBuffer),
}

/// Reads foreign rows, and indexes them unless they or their index outgrow the memory.
pub fn collect(rows: Stream, join: &Join, context: &TaskContext) -> Result<Collected> {
    let mut buffer = SpillableBuffer::collect(rows, context);
    if buffer.is_spilled {
        return Ok(Collected::Spilled(buffer));
    }
    // The builder counts the rows from here on.
    buffer.reservation.set(0);
    let mut builder = SideBuilder::new(join, Lifetime::Long, context).without_keys();
    for number in 0..buffer.batches.len() {
        builder.push(buffer.batches[number].load()?);
        if builder.reservation.should_spill() {
            drop(builder);
            spill_all(&mut buffer, context)?;
            return Ok(Collected::Spilled(buffer));
        }
    }
    buffer.batches.clear();
    Ok(Collected::Indexed(Arc::new(builder.finish(buffer.error))))
}

pub fn spill_all(buffer: &mut SpillableBuffer, context: &TaskContext) -> Result<()> {
    let files = SpillFiles::new(context);
    for batch in &mut buffer.batches {
        batch.spill(&files)?;
    }
    buffer.is_spilled = true;
    Ok(())
}

/// Foreign rows on disk.
pub struct StoredSide {
    /// For an outer row that goes with all of them.
    batches: Vec<BufferedBatch>,
    /// How many come before the error.
    len: usize,
    /// `None` if the join has no key.
    table: Option<Arc<DiskTable>>,
    /// What ended the rows early. It counts only for a pipeline that reads past them.
    pub error: Option<Error>,
}

/// The candidates for a batch of outer rows.
pub struct Candidates {
    runs: Buckets<Run>,
    /// The outer rows that go with every foreign one.
    unkeyed: BooleanBuffer,
}

impl StoredSide {
    pub fn new(spilled: SpillableBuffer, join: &Join, context: &TaskContext) -> Result<StoredSide> {
        let mut side = StoredSide {
            len: spilled.batches.iter().map(BufferedBatch::len).sum(),
            batches: spilled.batches,
            table: None,
            error: spilled.error,
        };
        if join.condition.key_parts().is_none() {
            return Ok(side);
        }
        let mut writer = DiskTableWriter::new(context)?;
        side.len = 0;
        'batches: for batch in &side.batches {
            for keyed in keyed_rows(join, batch.load()?, context) {
                match keyed {
                    Ok(keyed) => {
                        writer.push(&keyed.rows, &keyed.keys, &keyed.wildcards)?;
                        side.len += keyed.rows.len();
                    }
                    Err(error) => {
                        side.error = Some(error);
                        break 'batches;
                    }
                }
            }
        }
        side.table = Some(writer.finish()?);
        Ok(side)
    }

    pub fn candidates(&self, sought: &SoughtKeys) -> Result<Candidates> {
        let len = sought.unkeyed.len();
        let mut rows = Vec::new();
        let mut runs = Vec::new();
        if let (Some(table), Some(keys)) = (&self.table, &sought.keys) {
            let mut entries = Vec::from_iter(keys.rows.iter().copied().zip(table.hashes(keys)));
            if let Some(wildcard) = table.wildcard() {
                entries.extend((0..len as u32).map(|row| (row, wildcard)));
            }
            entries.sort_unstable();
            entries.dedup();
            let hashes: Vec<i64>;
            (rows, hashes) = entries.into_iter().unzip();
            runs = table.find(&hashes)?;
        }
        let entries = || {
            rows.iter()
                .map(|&row| row as usize)
                .zip(runs.iter().copied())
        };
        Ok(Candidates {
            runs: Buckets::scatter(len, entries),
            unkeyed: sought.unkeyed.clone(),
        })
    }

    pub fn volumes(&self, candidates: &Candidates) -> Volumes {
        let all = Volume {
            rows: self.len,
            bytes: self.batches.iter().map(BufferedBatch::bytes).sum(),
        };
        let of_run = |run: &Run| Volume {
            rows: run.volume.rows,
            bytes: run.volume.bytes + FETCHED_ROW_BYTES * run.volume.rows,
        };
        let of_row = |(row, is_unkeyed): (usize, bool)| {
            if is_unkeyed {
                all
            } else {
                candidates.runs.get(row).iter().map(of_run).sum()
            }
        };
        Volumes::Uneven(candidates.unkeyed.iter().enumerate().map(of_row).collect())
    }

    /// The candidates of any of those outer rows, in their order.
    pub fn read(&self, candidates: &Candidates, outer: &Rows, context: &TaskContext) -> Batches {
        let mut outer = outer.iter().map(|&row| row as usize);
        let runs = outer.clone().flat_map(|row| candidates.runs.get(row));
        match &self.table {
            Some(table) if !outer.any(|row| candidates.unkeyed.value(row)) => {
                let locations = table.locations(runs.copied().collect());
                fetched(table.clone(), locations, context.memory().batch_bytes())
            }
            _ => self.read_all(),
        }
    }

    fn read_all(&self) -> Batches {
        let mut left = self.len;
        Box::new(self.batches.clone().into_iter().map_while(move |batch| {
            let len = batch.len().min(left);
            left -= len;
            (len > 0).then(|| Ok(batch.load()?.slice(0..len)))
        }))
    }
}

fn fetched(table: Arc<DiskTable>, mut locations: Locations, max_bytes: usize) -> Batches {
    let mut next = move || -> Result<Option<Batch>> {
        let some = locations.next_within(max_bytes)?;
        (!some.is_empty()).then(|| table.fetch(&some)).transpose()
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}
