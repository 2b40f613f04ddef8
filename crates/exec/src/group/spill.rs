//! `$group` for more groups than fit in memory.
//!
//! A table that overflows is written out, in partitions by the hash of its keys. Each partition is later read into a
//! table of its own, which may overflow in turn and be split by another hash. A sort then restores the groups' order.

use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::Threshold;
use aggrow_value::Result;
use rayon::prelude::*;

use super::piece::Piece;
use super::table::Table;
use super::{Grouper, finish};
use crate::runtime::schedule::share;
use crate::runtime::stream::Stream;
use crate::sort::sorter::{Sorter, sorted};
use crate::spill::{Spill, Stored};

const PARTITIONS: Threshold = Threshold::new(64, 4);

/// A partition that takes less than this is not split again, whatever the limit.
const SMALL_BYTES: Threshold = Threshold::new(1 << 20, 32 << 10);

pub struct Partitions {
    /// How many times these groups have been split before.
    level: u64,
    spill: Arc<Spill>,
    pieces: Mutex<Vec<(usize, Stored)>>,
}

impl Partitions {
    pub fn new(level: u64, grouper: &Grouper<'_>) -> Partitions {
        Partitions {
            level,
            spill: Spill::new(&grouper.context.resources),
            pieces: Mutex::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_empty()
    }

    pub fn add(&self, table: Table, grouper: &Grouper<'_>) -> Result<()> {
        let Some((all, _reservation)) = table.export(grouper) else {
            return Ok(());
        };
        all.split(
            self.level,
            PARTITIONS.get(),
            &grouper.context.collation,
            |partition, piece| {
                let stored = self.spill.write(&piece.into_columns())?;
                self.pieces
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push((partition, stored));
                Ok(())
            },
        )
    }

    fn into_pieces(self) -> impl Iterator<Item = Vec<Stored>> {
        let mut partitions = vec![Vec::new(); PARTITIONS.get()];
        for (partition, piece) in self
            .pieces
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
        {
            partitions[partition].push(piece);
        }
        partitions.into_iter().filter(|pieces| !pieces.is_empty())
    }

    /// The result, of these groups and of those that the tables still hold.
    pub fn finish(self, tables: Vec<Table>, grouper: &Grouper<'_>) -> Result<Stream> {
        tables
            .into_par_iter()
            .try_for_each(|table| self.add(table, grouper))?;
        let mut sorters: Vec<Sorter> = (0..rayon::current_num_threads())
            .map(|_| Sorter::new(grouper.context))
            .collect();
        share(
            (0..).zip(self.into_pieces()),
            &mut sorters,
            |sorter, _, pieces| reduce(pieces, 1, sorter, grouper),
        )?;
        sorted(sorters, grouper.context)
    }
}

/// Hands the finished groups of a partition to the sorter.
fn reduce(
    pieces: Vec<Stored>,
    level: u64,
    sorter: &mut Sorter,
    grouper: &Grouper<'_>,
) -> Result<()> {
    let (mut table, smaller, context) = (
        Table::new(grouper),
        Partitions::new(level, grouper),
        grouper.context,
    );
    for piece in pieces {
        table.import(
            Piece::of(piece.read()?, grouper.stage.key.parts.len()),
            grouper,
        );
        if table.len() == 1 {
            context
                .resources
                .require(table.bytes(), "$group", "the values of one group")?;
        }
        if table.overflows() && table.len() > 1 && table.bytes() > SMALL_BYTES.get() {
            smaller.add(std::mem::replace(&mut table, Table::new(grouper)), grouper)?;
        }
    }
    if !smaller.is_empty() {
        smaller.add(table, grouper)?;
        return smaller
            .into_pieces()
            .try_for_each(|pieces| reduce(pieces, level + 1, sorter, grouper));
    }
    let groups = finish::groups(vec![table], grouper)?;
    let documents = groups.batch(0..groups.len).pack();
    sorter.push(0, &groups.order, &documents, context)?;
    // The tables need the memory more.
    if context
        .resources
        .allows(4 * rayon::current_num_threads(), sorter.bytes())
    {
        Ok(())
    } else {
        sorter.spill(context)
    }
}
