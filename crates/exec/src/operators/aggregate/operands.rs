//! The keys and the accumulators' inputs for some rows. They are computed before any group changes, so that a batch
//! that makes too much can be taken again in smaller ranges.
//!
//! Only they are written out, and so only they decide how many rows a table takes at once. After `{$unwind: "$a"}`, a
//! `{$max: {$arrayElemAt: ["$b", "$i"]}}` takes whole batches, however long the array that their rows share.

use std::ops::Range;

use aggrow_column::{Batch, Column, Objects};
use aggrow_value::{Code, Name, PathSet, Result};

use super::spec::{AggregateFunction, Algorithm, HashAggregate};
use crate::expr::Scope;
use crate::runtime::context::TaskContext;

pub struct Operands {
    pub batch: Batch,
    pub keys: Vec<Column>,
    /// For each function. `None` if it computes its input itself, as it does to fail in its turn.
    pub inputs: Vec<Option<Column>>,
}

impl Operands {
    /// The batch has been opened.
    pub fn of(aggregate: &HashAggregate, batch: Batch, context: &TaskContext) -> Result<Operands> {
        let scope = Scope::new(&batch, context);
        let keys = aggregate.keys.iter().map(|key| key.compute(&scope));
        let mut keys: Vec<Column> = keys.collect::<Result<_>>()?;
        if let [only] = &mut keys[..] {
            *only = only.missing_as_null();
        }
        let input = |function: &AggregateFunction| {
            if !keeps_input(&function.algorithm) {
                return Ok(None);
            }
            match function.input.compute(&scope) {
                Err(error) if error.code() == Code::EXCEEDED_MEMORY_LIMIT => Err(error),
                values => Ok(values.ok()),
            }
        };
        let inputs = aggregate.functions.iter().map(input);
        Ok(Operands {
            inputs: inputs.collect::<Result<_>>()?,
            keys,
            batch,
        })
    }

    /// Ranges of rows whose keys and inputs take at most `max_bytes` once each row has its own. `None` for all at once.
    pub fn ranges(&self, aggregate: &HashAggregate, max_bytes: usize) -> Option<Vec<Range<usize>>> {
        let sort_keys = self.batch.documents.project(&sort_paths(aggregate));
        let inputs = self.inputs.iter().flatten();
        let columns = self.keys.iter().chain(inputs).chain([&sort_keys]);
        if !columns.clone().any(Column::may_share) {
            return None;
        }
        let fields = columns.map(|column| (Name::default(), column.clone()));
        let together = Column::from(Objects::uniform(self.batch.len(), fields.collect()));
        Some(together.ranges_within(max_bytes)).filter(|ranges| ranges.len() > 1)
    }

    pub fn slice(&self, rows: Range<usize>) -> Operands {
        let slice = |column: &Column| column.slice(rows.clone());
        let inputs = self.inputs.iter().map(|input| input.as_ref().map(slice));
        Operands {
            batch: self.batch.slice(rows.clone()),
            keys: self.keys.iter().map(slice).collect(),
            inputs: inputs.collect(),
        }
    }
}

/// The others keep a number, or compute their input for only a few rows. Each does best to compute it when it is needed,
/// while it stays in the processor's cache.
fn keeps_input(algorithm: &Algorithm) -> bool {
    match algorithm {
        Algorithm::Sum | Algorithm::Average | Algorithm::Deviation { .. } => false,
        Algorithm::Heaps(heaps) => !heaps.defers_output,
        Algorithm::MergeObjects(_) | Algorithm::Collect(_) => true,
    }
}

fn sort_paths(aggregate: &HashAggregate) -> PathSet {
    let mut paths = PathSet::NONE;
    for function in &aggregate.functions {
        if let Algorithm::Heaps(heaps) = &function.algorithm
            && let Some(by) = &heaps.sort_by
        {
            by.collect_paths(&mut paths);
        }
    }
    if let Some(sort) = &aggregate.order {
        sort.by.collect_paths(&mut paths);
    }
    paths
}
