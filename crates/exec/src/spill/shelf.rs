//! Batches that are kept to be read again: in memory while they fit, and else all on disk.

use std::sync::Arc;

use aggrow_column::{Batch, Morsel, Morsels};
use aggrow_value::{Error, Result};
use rayon::prelude::*;

use super::{Spill, Stored};
use crate::InOrder;
use crate::runtime::resources::Reservation;
use crate::runtime::stream::{Stream, TaskContext, deferred};

#[derive(Clone)]
pub enum Shelved {
    Held(Batch),
    /// With its number of rows.
    Stored(Stored, usize),
}

impl Shelved {
    pub fn stored(batch: &Batch, spill: &Arc<Spill>) -> Result<Shelved> {
        Ok(Shelved::Stored(
            spill.write(&[batch.clone().pack()])?,
            batch.len(),
        ))
    }

    pub fn len(&self) -> usize {
        match self {
            Shelved::Held(batch) => batch.len(),
            Shelved::Stored(_, len) => *len,
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Shelved::Held(batch) => batch.bytes(),
            Shelved::Stored(stored, _) => stored.bytes,
        }
    }

    pub fn get(&self) -> Result<Batch> {
        match self {
            Shelved::Held(batch) => Ok(batch.clone()),
            Shelved::Stored(stored, _) => Ok(Batch::unpack(&stored.read()?[0])),
        }
    }

    pub fn store(&mut self, spill: &Arc<Spill>) -> Result<()> {
        if let Shelved::Held(batch) = self {
            *self = Shelved::stored(batch, spill)?;
        }
        Ok(())
    }
}

/// All that a stream gave. No batch is empty.
pub struct SpillableBuffer {
    pub batches: Vec<Shelved>,
    /// What ended it early.
    pub error: Option<Error>,
    pub is_spilled: bool,
    pub reservation: Reservation,
}

impl SpillableBuffer {
    /// It leaves half of the memory to whatever works on the batches.
    pub fn new(stream: Stream, context: &TaskContext) -> SpillableBuffer {
        let reservation = context.resources.reserve();
        let mut shelf = SpillableBuffer {
            batches: Vec::new(),
            error: None,
            is_spilled: false,
            reservation,
        };
        shelf.error = shelf
            .fill(
                InOrder::new(stream, &context.resources),
                &Spill::new(&context.resources),
            )
            .err();
        shelf.reservation.set(shelf.reservation.bytes() / 2);
        shelf
    }

    fn fill(&mut self, mut input: InOrder, spill: &Arc<Spill>) -> Result<()> {
        loop {
            let is_spilled = self.is_spilled;
            let shelve = |batch: Batch| {
                if is_spilled {
                    Shelved::stored(&batch, spill)
                } else {
                    Ok(Shelved::Held(batch.compacted()))
                }
            };
            let Some(wave) = input.next_wave(u64::MAX, shelve) else {
                return Ok(());
            };
            for batch in wave {
                let batch = batch?;
                let bytes = self.reservation.bytes() + 2 * batch.bytes();
                self.batches.extend((batch.len() > 0).then_some(batch));
                self.is_spilled = self.is_spilled || self.reservation.overflows_at(bytes);
            }
            if self.is_spilled && !is_spilled {
                self.batches
                    .par_iter_mut()
                    .try_for_each(|batch| batch.store(spill))?;
                self.reservation.set(0);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(Shelved::len).sum()
    }

    pub fn morsels(self: &Arc<Self>) -> Morsels {
        let (shelf, count) = (self.clone(), self.batches.len());
        let batches = (0..count).map(move |number| {
            let shelf = shelf.clone();
            Morsel::lazy(number, move || shelf.batches[number].get())
        });
        Box::new(batches.chain(self.error.clone().map(|error| Morsel::failed(count, error))))
    }

    pub fn stream(self: &Arc<Self>) -> Stream {
        let shelf = self.clone();
        deferred(move || Ok(shelf.morsels()))
    }
}
