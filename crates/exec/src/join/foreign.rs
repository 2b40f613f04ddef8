//! The foreign side of a `$lookup`, and which of its rows go with each outer row.

use std::collections::BTreeSet;
use std::ops::Range;

use aggrow_column::{Batch, Column, Kind, Rows, masks};
use aggrow_plan::{Expr, JoinKey};
use aggrow_value::{Error, Result};
use arrow::buffer::BooleanBuffer;

use super::index::{Index, check_sought};
use super::keys::{Keys, Reading};
use crate::buckets::Buckets;
use crate::expr::Scope;
use crate::group::KeyTable;
use crate::runtime::row_errors::first_error;
use crate::runtime::stream::{Collected, TaskContext};

pub struct Foreign {
    pub rows: Batch,
    /// What ended the rows early. It counts only for a pipeline that reads past them.
    pub error: Option<Error>,
    /// `None` if every row goes with every outer one.
    index: Option<Index>,
}

/// The matches of a batch of outer rows.
pub enum Matches {
    /// For each its foreign row, or [`KeyTable::ABSENT`].
    Only(Vec<u32>),
    Several(Runs),
}

pub struct Runs {
    /// Where in the index the rows of each key are, and where each outer row's keys start.
    runs: Vec<Range<u32>>,
    offsets: Vec<u32>,
    /// The outer rows that go with every foreign one.
    unkeyed: BooleanBuffer,
}

impl Foreign {
    pub fn new(
        Collected { batches, mut error }: Collected,
        key: &JoinKey,
        context: &TaskContext,
    ) -> Foreign {
        let mut rows = Batch::concat(batches);
        let keys_of = |rows: &Batch| foreign_keys(key, rows, context);
        let keys = keys_of(&rows).unwrap_or_else(|failure| {
            let (row, failure) = first_error(&rows, failure, keys_of);
            (rows, error) = (rows.slice(0..row), Some(failure));
            keys_of(&rows).ok().flatten()
        });
        Foreign {
            rows,
            error,
            index: keys.map(|keys| Index::new(&keys, &context.collation)),
        }
    }

    /// `outer` carries the variables of the lookup.
    pub fn matches(&self, key: &JoinKey, outer: &Batch, context: &TaskContext) -> Result<Matches> {
        let (len, scope) = (outer.len(), Scope::new(outer, context));
        let mut unkeyed = BooleanBuffer::new_unset(len);
        let Some(index) = &self.index else {
            return Ok(Matches::Several(Runs {
                runs: Vec::new(),
                offsets: vec![0; len + 1],
                unkeyed: !&unkeyed,
            }));
        };
        let keys = match key {
            JoinKey::Fields { local, .. } => {
                let keys = Keys::at(&outer.documents, local, Reading::Offered).or_null(len);
                check_sought(&keys.parts[0]).map(|()| keys)?
            }
            JoinKey::InOuter(arrays, _) => {
                let arrays = scope.evaluate(arrays)?;
                unkeyed = arrays.mask_kinds(|kind| kind != Kind::Array);
                Keys::items(&arrays)
            }
            _ => Keys::single(evaluated(key.outer_expressions(), &scope)?),
        };
        if unkeyed.count_set_bits() == 0
            && let Some(rows) = index.find_only(&keys, len, &context.collation)
        {
            return Ok(Matches::Only(rows));
        }
        let Buckets { offsets, items } = index.find(&keys, len, &context.collation);
        Ok(Matches::Several(Runs {
            runs: index.runs(&items),
            offsets,
            unkeyed,
        }))
    }

    /// At most how many foreign rows go with an outer one.
    #[inline]
    pub fn count(&self, matches: &Matches, row: usize) -> usize {
        let Matches::Several(matches) = matches else {
            return 1;
        };
        if matches.unkeyed.value(row) {
            self.rows.len()
        } else {
            matches.runs(row).iter().map(Range::len).sum()
        }
    }

    /// The foreign rows that go with any outer one, rising.
    pub fn matched(&self, matches: &Matches) -> Rows {
        let mut rows = match (matches, &self.index) {
            (Matches::Only(rows), _) => rows
                .iter()
                .copied()
                .filter(|&row| row != KeyTable::ABSENT)
                .collect(),
            (Matches::Several(Runs { runs, unkeyed, .. }), Some(index))
                if unkeyed.count_set_bits() == 0 =>
            {
                let mut runs = runs.clone();
                runs.sort_unstable_by_key(|run| run.start);
                runs.dedup();
                index.rows_at(&runs.into_iter().flatten().collect())
            }
            _ => return (0..self.rows.len() as u32).collect(),
        };
        rows.sort_unstable();
        rows.dedup();
        rows.into()
    }

    /// Each pair of one of those outer rows, counted from the first, and a foreign row; in the order of both.
    pub fn pairs(&self, matches: &Matches, outer: Range<usize>) -> (Rows, Rows) {
        let matches = match matches {
            Matches::Several(runs) => runs,
            Matches::Only(rows) => {
                let owners = Rows::of(&masks::of(&rows[outer.clone()], |row| {
                    row != KeyTable::ABSENT
                }));
                return (owners.clone(), owners.pick(&rows[outer]));
            }
        };
        let mut places = Vec::with_capacity(outer.len());
        outer
            .clone()
            .flat_map(|row| matches.runs(row))
            .flat_map(Range::clone)
            .for_each(|place| places.push(place));
        let found = self
            .index
            .as_ref()
            .map_or(Vec::new(), |index| index.rows_at(&places.into()));
        let (mut owners, mut rows, mut found) = (
            Vec::with_capacity(found.len()),
            Vec::with_capacity(found.len()),
            &found[..],
        );
        for (owner, row) in (0..).zip(outer) {
            match found
                .split_off(..matches.runs(row).iter().map(Range::len).sum())
                .unwrap_or_default()
            {
                _ if matches.unkeyed.value(row) => rows.extend(0..self.rows.len() as u32),
                &[only] => rows.push(only),
                own if own.is_sorted_by(|a, b| a < b) => rows.extend_from_slice(own),
                own => rows.extend(own.iter().copied().collect::<BTreeSet<u32>>()),
            }
            owners.resize(rows.len(), owner);
        }
        (owners.into(), rows.into())
    }
}

impl Runs {
    #[inline]
    fn runs(&self, row: usize) -> &[Range<u32>] {
        &self.runs[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

fn evaluated(exprs: Vec<&Expr>, scope: &Scope<'_>) -> Result<Vec<Column>> {
    exprs.into_iter().map(|expr| scope.evaluate(expr)).collect()
}

fn foreign_keys(key: &JoinKey, rows: &Batch, context: &TaskContext) -> Result<Option<Keys>> {
    let values = evaluated(
        key.foreign_expressions(),
        &Scope::reading(key.foreign_expressions(), rows, context),
    )?;
    Ok(match key {
        JoinKey::All => None,
        JoinKey::Fields { foreign, .. } => {
            let keys = Keys::at(&rows.documents, foreign, Reading::Queried);
            Some(Keys {
                parts: vec![keys.parts[0].missing_as_null()],
                ..keys
            })
        }
        JoinKey::InForeign(..) => {
            (values[0].kind() == Some(Kind::Array)).then(|| Keys::items(&values[0]))
        }
        JoinKey::Equal(_) | JoinKey::InOuter(..) => Some(Keys::single(values)),
    })
}
