//! The rows that window functions are computed on at one time.

use std::ops::Range;

use aggrow_column::{Batch, Column};
use aggrow_value::{Collation, Result, Sum};
use arrow::buffer::BooleanBuffer;

use super::spec::Window;
use crate::expr::{PhysicalExpr, Scope, choose};
use crate::primitives::spread::Spread;
use crate::runtime::context::TaskContext;

/// Partitions, each in its order.
pub struct Chunk<'a> {
    pub window: &'a Window,
    pub batch: &'a Batch,
    pub scope: Scope<'a>,
    pub partitions: &'a [Range<usize>],
    /// How many rows need results. The others are the end of the last partition, and are there for those to see.
    pub wanted: usize,
    pub carry: &'a Carry,
    pub context: &'a TaskContext,
}

/// What a chunk knows of the rows of its first partition that it does not have: see [`carry`](super::carry).
#[derive(Default)]
pub struct Carry {
    pub dropped: usize,
    /// How many of the chunk's first rows are witnesses.
    pub witnesses: usize,
    /// For each function; or none, if no row has passed.
    pub totals: Vec<Totals>,
}

/// What one function carries.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// These three are of the dropped rows.
    pub count: usize,
    pub sum: Sum,
    pub spread: Spread,
    /// That of the first row after the witnesses.
    pub rank: Option<i32>,
}

impl Carry {
    /// Those of the function with that index.
    pub fn totals(&self, column: usize) -> Totals {
        self.totals.get(column).copied().unwrap_or_default()
    }
}

impl Chunk<'_> {
    pub fn len(&self) -> usize {
        self.batch.len()
    }

    pub fn collation(&self) -> &Collation {
        &self.context.collation
    }

    /// The value of the only sort key in each row.
    pub fn sort_values(&self) -> Column {
        let key = &self.window.sort_by.0[0];
        self.scope.path(key.variable, &key.path)
    }

    /// For each partition, all of its rows, and those of them that need results.
    pub fn wanted_rows(&self) -> impl Iterator<Item = (&Range<usize>, Range<usize>)> {
        self.partitions
            .iter()
            .map(|rows| (rows, rows.start..rows.end.min(self.wanted)))
    }

    /// A function's input. It fails only for a row that the function reads, and may be missing in the others.
    pub fn evaluate<I: Iterator<Item = usize>>(
        &self,
        input: &PhysicalExpr,
        rows_read: impl FnOnce() -> I,
    ) -> Result<Column> {
        if let Ok(values) = input.evaluate(&self.scope) {
            return Ok(values);
        }
        let mut is_read = vec![false; self.len()];
        rows_read().for_each(|row| is_read[row] = true);
        let is_read = BooleanBuffer::from(is_read);
        let values = input.evaluate(&self.scope.filter(&is_read))?;
        let unread = Column::missing(self.len() - values.len());
        Ok(choose(&is_read, values, unread))
    }
}
