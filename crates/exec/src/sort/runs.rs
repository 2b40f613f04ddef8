//! Sorted runs on disk, and their merge.
//!
//! A run is cut into blocks, whose first keys stay in memory. The merge loads blocks in the order of those keys, many at
//! a time. All that is loaded and lies below the next block's first key can then be sorted and given out, so the merge
//! is the same parallel sort as any other, and no row passes through a serial heap.

use std::collections::VecDeque;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Rows, Threshold};
use aggrow_value::Result;
use rayon::prelude::*;

use super::arrange;
use super::keys::Keys;
use crate::runtime::resources::Reservation;
use crate::runtime::stream::{Stream, TaskContext};
use crate::spill::{Spill, Stored};

/// The blocks that one step loads, and one block of each run, may each take one part in this many of the memory.
const FRACTION: usize = 8;

/// How many runs a merge should be able to take. It sets the size of a block, within these bounds.
const FAN_IN: usize = 256;
const MIN_BLOCK_BYTES: Threshold = Threshold::new(16 << 10, 1 << 10);
const MAX_BLOCK_BYTES: usize = 1 << 20;

/// No two rows of any runs that are merged have equal keys.
pub struct Run {
    blocks: Vec<Stored>,
    /// The first row of each block.
    firsts: Keys,
}

fn step_bytes(context: &TaskContext) -> usize {
    (context.resources.limit() / FRACTION)
        .clamp(8 * MIN_BLOCK_BYTES.get(), FAN_IN * MAX_BLOCK_BYTES)
}

impl Run {
    pub fn write(
        keys: &Keys,
        outputs: &Column,
        spill: &Arc<Spill>,
        context: &TaskContext,
    ) -> Result<Run> {
        let (len, block_bytes) = (
            outputs.len(),
            (step_bytes(context) / FAN_IN).max(MIN_BLOCK_BYTES.get()),
        );
        let order = arrange(keys, len, 0..len, &context.collation);
        let size = (block_bytes * len / (keys.bytes() + outputs.bytes())).max(1);
        let write = |block: usize| {
            let rows = order.slice(block * size..len.min((block + 1) * size));
            spill.write(&[keys.map(|key| key.take(&rows)).pack(), outputs.take(&rows)])
        };
        let blocks = (0..len.div_ceil(size))
            .into_par_iter()
            .map(write)
            .collect::<Result<_>>()?;
        let firsts: Rows = order.iter().copied().step_by(size).collect();
        Ok(Run {
            blocks,
            firsts: keys.map(|key| key.take(&firsts).compacted()),
        })
    }

    fn concat(runs: Vec<Run>) -> Run {
        let (blocks, firsts): (Vec<_>, Vec<_>) =
            runs.into_iter().map(|run| (run.blocks, run.firsts)).unzip();
        Run {
            blocks: blocks.concat(),
            firsts: Keys::concat(firsts),
        }
    }

    fn largest_block(&self) -> usize {
        self.blocks
            .iter()
            .map(|block| block.bytes)
            .max()
            .unwrap_or(0)
    }
}

struct Merger {
    all: Run,
    /// The numbers of the blocks that are not loaded, by their first keys.
    waiting: VecDeque<u32>,
    /// What is left of those that are.
    open: Vec<(Keys, Column)>,
    reservation: Reservation,
}

impl Merger {
    fn new(runs: Vec<Run>, context: &TaskContext) -> Merger {
        let all = Run::concat(runs);
        let waiting = arrange(
            &all.firsts,
            all.blocks.len(),
            0..all.blocks.len(),
            &context.collation,
        )
        .to_vec()
        .into();
        Merger {
            all,
            waiting,
            open: Vec::new(),
            reservation: context.resources.reserve(),
        }
    }

    /// Rows, in no order, that all come before those of later steps.
    fn step(&mut self, context: &TaskContext) -> Result<Option<(Keys, Column)>> {
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        while let Some(next) = self.waiting.pop_front_if(|_| bytes < step_bytes(context)) {
            blocks.push(&self.all.blocks[next as usize]);
            bytes += self.all.blocks[next as usize].bytes;
        }
        if blocks.is_empty() {
            return Ok(None);
        }
        let load = |block: &Stored| {
            block
                .read()
                .map(|columns| (Keys::unpack(&columns[0]), columns[1].clone()))
        };
        let loaded: Vec<_> = blocks.into_par_iter().map(load).collect::<Result<_>>()?;
        self.reservation
            .set(2 * bytes + self.open.len() * (bytes / loaded.len()));
        self.open.extend(loaded);
        let (mut keys, mut outputs) = (Vec::new(), Vec::new());
        self.open.retain_mut(|(own_keys, own)| {
            let is_before = |row: usize, next: u32| {
                own_keys
                    .compare(row, &self.all.firsts, next as usize, &context.collation)
                    .is_lt()
            };
            let len = own.len();
            let cut = self.waiting.front().map_or(len, |&next| {
                super::partition_point(len, |row| is_before(row, next))
            });
            if cut > 0 {
                keys.push(own_keys.map(|key| key.slice(0..cut)));
                outputs.push(own.slice(0..cut));
                (*own_keys, *own) = (own_keys.map(|key| key.slice(cut..len)), own.slice(cut..len));
            }
            cut < len
        });
        Ok(Some((Keys::concat(keys), Column::concat(&outputs))))
    }
}

/// The runs, as groups that can be merged at once.
fn grouped(runs: Vec<Run>, context: &TaskContext) -> Vec<Vec<Run>> {
    let (mut groups, mut bytes) = (vec![Vec::new()], 0);
    for run in runs {
        if groups[groups.len() - 1].len() >= 2 && bytes + run.largest_block() > step_bytes(context)
        {
            groups.push(Vec::new());
            bytes = 0;
        }
        bytes += run.largest_block();
        groups
            .last_mut()
            .expect("there is one from the start")
            .push(run);
    }
    groups
}

/// The packed batches in the runs, in order. Where the runs are too many, they are first merged into longer ones.
pub fn merged(runs: Vec<Run>, context: &TaskContext) -> Result<Stream> {
    let mut groups = grouped(runs, context);
    while groups.len() > 1 {
        let spill = Spill::new(&context.resources);
        let longer = |runs: Vec<Run>| {
            let (mut merger, mut parts) = (Merger::new(runs, context), Vec::new());
            while let Some((keys, outputs)) = merger.step(context)? {
                parts.push(Run::write(&keys, &outputs, &spill, context)?);
            }
            Ok(Run::concat(parts))
        };
        groups = grouped(
            groups.into_iter().map(longer).collect::<Result<_>>()?,
            context,
        );
    }
    let (mut merger, context) = (Merger::new(groups.remove(0), context), context.clone());
    Ok(Box::new(std::iter::from_fn(move || {
        let round = |(keys, outputs): (Keys, Column)| {
            let order = arrange(&keys, outputs.len(), 0..outputs.len(), &context.collation);
            context.emit(order.len(), move |rows| {
                Batch::unpack(&outputs.take(&order.slice(rows)))
            })
        };
        context.metrics.timed(|| {
            merger
                .step(&context)
                .map(|rows| rows.map(round))
                .transpose()
        })
    })))
}
