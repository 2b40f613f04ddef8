//! Sorts rows that arrive in batches: in memory while they fit, and else by way of sorted runs on disk.

use std::sync::Arc;

use aggrow_column::{Batch, Column};
use aggrow_value::Result;
use rayon::prelude::*;

use super::arrange;
use super::keys::Keys;
use super::runs::{self, Run};
use crate::runtime::resources::Reservation;
use crate::runtime::stream::{Stream, TaskContext, deferred};
use crate::spill::Spill;

/// What sorting needs for each row, beside two copies of it.
const WORKING_BYTES: usize = 24;

/// One thread's rows.
pub struct Sorter {
    /// Keys and packed batches, each with the position of its first row.
    held: Vec<(u64, (Keys, Column))>,
    reservation: Reservation,
    runs: Vec<Run>,
    spill: Arc<Spill>,
}

impl Sorter {
    pub fn new(context: &TaskContext) -> Sorter {
        let (reservation, spill) = (context.resources.reserve(), Spill::new(&context.resources));
        Sorter {
            held: Vec::new(),
            reservation,
            runs: Vec::new(),
            spill,
        }
    }

    pub fn bytes(&self) -> usize {
        self.reservation.bytes()
    }

    pub fn has_spilled(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Adds a packed batch. Rows with equal keys come out in the order of their positions.
    pub fn push(
        &mut self,
        position: u64,
        keys: &Keys,
        outputs: &Column,
        context: &TaskContext,
    ) -> Result<()> {
        let (keys, outputs) = (keys.map(Column::compacted), outputs.compacted());
        let bytes =
            self.bytes() + 2 * (keys.bytes() + outputs.bytes()) + WORKING_BYTES * outputs.len();
        self.held
            .extend((!outputs.is_empty()).then_some((position, (keys, outputs))));
        if self.reservation.overflows_at(bytes) {
            self.spill(context)
        } else {
            Ok(())
        }
    }

    pub fn spill(&mut self, context: &TaskContext) -> Result<()> {
        if !self.held.is_empty() {
            let rows = self.held.iter().flat_map(|(first, (_, outputs))| {
                *first as i64..*first as i64 + outputs.len() as i64
            });
            let positions = Column::Long(rows.collect::<Vec<_>>().into());
            let (mut keys, outputs) = joined(std::mem::take(&mut self.held));
            keys.0.push((positions, false));
            self.runs
                .push(Run::write(&keys, &outputs, &self.spill, context)?);
        }
        self.reservation.set(0);
        Ok(())
    }
}

fn joined(held: Vec<(u64, (Keys, Column))>) -> (Keys, Column) {
    let (keys, outputs): (Vec<Keys>, Vec<Column>) = held.into_iter().map(|(_, rows)| rows).unzip();
    (Keys::concat(keys), Column::concat(&outputs))
}

/// The rows of all threads, in order.
pub fn sorted(mut threads: Vec<Sorter>, context: &TaskContext) -> Result<Stream> {
    if threads.iter().any(Sorter::has_spilled) {
        threads
            .par_iter_mut()
            .try_for_each(|sorter| sorter.spill(context))?;
        return runs::merged(
            threads.into_iter().flat_map(|sorter| sorter.runs).collect(),
            context,
        );
    }
    let (mut held, mut reservation) = (Vec::new(), context.resources.reserve());
    for mut sorter in threads {
        held.append(&mut sorter.held);
        reservation.join(sorter.reservation);
    }
    held.sort_unstable_by_key(|(position, _)| *position);
    let (keys, outputs) = joined(held);
    let order = arrange(&keys, outputs.len(), 0..outputs.len(), &context.collation);
    reservation.set(reservation.bytes() / 2);
    let morsels = context.emit_holding(reservation, order.len(), move |rows| {
        Batch::unpack(&outputs.take(&order.slice(rows)))
    });
    Ok(deferred(|| Ok(morsels)))
}
