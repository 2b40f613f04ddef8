//! What a `$lookup`'s condition reads on each side: the values that outer rows look for, and the keys of foreign rows.

use aggrow_column::{Batch, Column, Kind, Rows};
use aggrow_value::Result;
use arrow::buffer::BooleanBuffer;

use super::index::check_sought;
use super::keys::{JoinKeys, Side};
use super::sizes::admit_batch;
use super::spec::{Join, JoinCondition};
use crate::expr::{PhysicalExpr, Scope};
use crate::runtime::context::TaskContext;
use crate::runtime::row_errors::attempts;

/// The values that decide the matches of some outer rows.
pub struct Sought {
    pub columns: Vec<Column>,
    len: usize,
}

/// The keys of some outer rows.
pub struct SoughtKeys {
    /// `None` if the join has no key.
    pub keys: Option<JoinKeys>,
    /// The rows that go with every foreign one.
    pub unkeyed: BooleanBuffer,
}

impl Sought {
    /// `outer` carries the variables of the lookup.
    pub fn of(condition: &JoinCondition, outer: &Batch, context: &TaskContext) -> Result<Sought> {
        let scope = || Scope::new(outer, context);
        let columns = match condition {
            JoinCondition::All => Vec::new(),
            JoinCondition::Fields { local, .. } => {
                vec![outer.documents.project_path(local.before_index())]
            }
            JoinCondition::Equal { outer, .. } => evaluate_all(outer, &scope())?,
            JoinCondition::InForeign { outer, .. } | JoinCondition::InOuter { outer, .. } => {
                vec![outer.evaluate(&scope())?]
            }
        };
        Ok(Sought {
            columns,
            len: outer.len(),
        })
    }

    pub fn take(&self, rows: &Rows) -> Sought {
        Sought {
            columns: Vec::from_iter(self.columns.iter().map(|column| column.take(rows))),
            len: rows.len(),
        }
    }

    pub fn keys(&self, condition: &JoinCondition) -> Result<SoughtKeys> {
        let mut unkeyed = BooleanBuffer::new_unset(self.len);
        let keys = match condition {
            JoinCondition::All => {
                unkeyed = BooleanBuffer::new_set(self.len);
                None
            }
            JoinCondition::Fields { local, .. } => {
                let keys = JoinKeys::at(&self.columns[0], local, Side::Seeking).or_null(self.len);
                check_sought(&keys.parts[0])?;
                Some(keys)
            }
            JoinCondition::Equal { .. } | JoinCondition::InForeign { .. } => {
                Some(JoinKeys::single(self.columns.clone()))
            }
            JoinCondition::InOuter { .. } => {
                // The body raises the error for what is not an array.
                unkeyed = self.columns[0].mask_kinds(|kind| kind != Kind::Array);
                Some(JoinKeys::items(&self.columns[0]))
            }
        };
        Ok(SoughtKeys { keys, unkeyed })
    }
}

/// Foreign rows with their keys.
pub struct KeyedRows {
    pub rows: Batch,
    pub keys: JoinKeys,
    /// The rows that go with every outer one.
    pub wildcards: Rows,
}

/// The rows of a batch with their keys, up to the first whose key fails. The join must have a key.
pub fn keyed_rows(
    join: &Join,
    batch: Batch,
    context: &TaskContext,
) -> impl Iterator<Item = Result<KeyedRows>> {
    attempts(batch, move |rows| {
        let scope = || Scope::opening(&join.foreign_paths, rows, context);
        let mut wildcards = Rows::from(Vec::new());
        let keys = match &join.condition {
            JoinCondition::All => unreachable!("it has no key"),
            JoinCondition::Fields { foreign, .. } => {
                let mut keys = JoinKeys::at(&rows.documents, foreign, Side::Sought);
                keys.parts[0] = keys.parts[0].missing_as_null();
                keys
            }
            JoinCondition::Equal { foreign, .. } => {
                JoinKeys::single(evaluate_all(foreign, &scope())?)
            }
            JoinCondition::InOuter { foreign, .. } => {
                JoinKeys::single(vec![foreign.evaluate(&scope())?])
            }
            JoinCondition::InForeign { foreign, .. } => {
                let arrays = foreign.evaluate(&scope())?;
                if rows.len() > 1 {
                    // Rows may share a long array, and each gets keys of its own.
                    admit_batch(arrays.written_bytes(), context)?;
                }
                // The body raises the error for what is not an array.
                wildcards = Rows::of(&arrays.mask_kinds(|kind| kind != Kind::Array));
                JoinKeys::items(&arrays)
            }
        };
        Ok(KeyedRows {
            rows: rows.clone(),
            keys,
            wildcards,
        })
    })
}

fn evaluate_all(exprs: &[PhysicalExpr], scope: &Scope<'_>) -> Result<Vec<Column>> {
    exprs.iter().map(|expr| expr.evaluate(scope)).collect()
}
