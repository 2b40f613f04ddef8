//! The foreign side of a `$lookup`, and which of its rows go with each outer row.

use std::collections::BTreeSet;
use std::ops::Range;

use aggrow_column::{Batch, Column, Kind, Rows, masks};
use aggrow_value::{Error, Result};
use arrow::buffer::BooleanBuffer;

use super::index::{JoinIndex, check_sought};
use super::keys::{JoinKeys, Side};
use super::spec::{Join, JoinCondition};
use crate::expr::{PhysicalExpr, Scope};
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::KeyTable;
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::row_errors::first_error;

pub struct BuildSide {
    pub rows: Batch,
    /// What ended the rows early. It counts only for a pipeline that reads past them.
    pub error: Option<Error>,
    /// `None` if every row goes with every outer one.
    index: Option<JoinIndex>,
}

/// The matches of a batch of outer rows.
pub enum Matches {
    /// For each its foreign row, or [`KeyTable::ABSENT`].
    AtMostOne(Vec<u32>),
    Several(MatchRuns),
}

pub struct MatchRuns {
    /// Where in the index the rows of each key are, and where each outer row's keys start.
    runs: Vec<Range<u32>>,
    offsets: Vec<u32>,
    /// The outer rows that go with every foreign one.
    unkeyed: BooleanBuffer,
}

/// Outer rows and foreign rows that go together, in the order of both.
pub struct Pairs {
    pub owners: Rows,
    pub foreign: Rows,
}

impl BuildSide {
    pub fn new(foreign: Materialized, join: &Join, context: &TaskContext) -> BuildSide {
        let mut error = foreign.error;
        let mut rows = Batch::concat(foreign.batches);
        let keys_of = |rows: &Batch| foreign_keys(join, rows, context);
        let keys = keys_of(&rows).unwrap_or_else(|failure| {
            let failure = first_error(&rows, failure, keys_of);
            rows = rows.slice(0..failure.row);
            error = Some(failure.error);
            keys_of(&rows).ok().flatten()
        });
        BuildSide {
            rows,
            error,
            index: keys.map(|keys| JoinIndex::new(&keys, &context.collation)),
        }
    }

    /// `outer` carries the variables of the lookup.
    pub fn matches(&self, join: &Join, outer: &Batch, context: &TaskContext) -> Result<Matches> {
        let len = outer.len();
        let Some(index) = &self.index else {
            return Ok(Matches::Several(MatchRuns {
                runs: Vec::new(),
                offsets: vec![0; len + 1],
                unkeyed: BooleanBuffer::new_set(len),
            }));
        };
        let scope = Scope::new(outer, context);
        let mut unkeyed = BooleanBuffer::new_unset(len);
        let keys = match &join.condition {
            JoinCondition::All => unreachable!("there is no index without keys"),
            JoinCondition::Fields { local, .. } => {
                let keys = JoinKeys::at(&outer.documents, local, Side::Seeking).or_null(len);
                check_sought(&keys.parts[0])?;
                keys
            }
            JoinCondition::Equal { outer, .. } => JoinKeys::single(evaluate_all(outer, &scope)?),
            JoinCondition::InForeign { outer, .. } => {
                JoinKeys::single(vec![outer.evaluate(&scope)?])
            }
            JoinCondition::InOuter { outer, .. } => {
                let arrays = outer.evaluate(&scope)?;
                // The body still has the condition, and raises its error for what is not an array.
                unkeyed = arrays.mask_kinds(|kind| kind != Kind::Array);
                JoinKeys::items(&arrays)
            }
        };
        if unkeyed.count_set_bits() == 0
            && let Some(rows) = index.find_unique(&keys, len, &context.collation)
        {
            return Ok(Matches::AtMostOne(rows));
        }
        let Buckets { offsets, items } = index.find(&keys, len, &context.collation);
        Ok(Matches::Several(MatchRuns {
            runs: index.runs(&items),
            offsets,
            unkeyed,
        }))
    }

    /// At most how many foreign rows go with an outer one.
    #[inline]
    pub fn count(&self, matches: &MatchRuns, row: usize) -> usize {
        if matches.unkeyed.value(row) {
            self.rows.len()
        } else {
            matches.keyed_count(row)
        }
    }

    /// The foreign rows that go with any outer one, rising.
    pub fn matched(&self, matches: &Matches) -> Rows {
        let mut rows = match (matches, &self.index) {
            (Matches::AtMostOne(rows), _) => rows
                .iter()
                .copied()
                .filter(|&row| row != KeyTable::ABSENT)
                .collect(),
            (Matches::Several(MatchRuns { runs, unkeyed, .. }), Some(index))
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

    /// The pairs of some outer rows, which are counted from the first of them.
    pub fn pairs(&self, matches: &Matches, outer: Range<usize>) -> Pairs {
        match matches {
            Matches::Several(runs) => self.pairs_of_runs(runs, outer),
            Matches::AtMostOne(rows) => {
                let rows = &rows[outer];
                let owners = Rows::of(&masks::of(rows, |row| row != KeyTable::ABSENT));
                Pairs {
                    foreign: owners.pick(rows),
                    owners,
                }
            }
        }
    }

    fn pairs_of_runs(&self, matches: &MatchRuns, outer: Range<usize>) -> Pairs {
        let mut places = Vec::with_capacity(outer.len());
        for run in outer.clone().flat_map(|row| matches.runs_of(row)) {
            places.extend(run.clone());
        }
        let found = self
            .index
            .as_ref()
            .map_or(Vec::new(), |index| index.rows_at(&places.into()));
        let mut owners = Vec::with_capacity(found.len());
        let mut foreign = Vec::with_capacity(found.len());
        let mut start = 0;
        for (owner, row) in (0..).zip(outer) {
            let own = &found[start..start + matches.keyed_count(row)];
            start += own.len();
            match own {
                _ if matches.unkeyed.value(row) => foreign.extend(0..self.rows.len() as u32),
                &[only] => foreign.push(only),
                _ if own.is_sorted_by(|a, b| a < b) => foreign.extend_from_slice(own),
                // Several keys of one outer row may lead to the same foreign rows.
                _ => foreign.extend(own.iter().copied().collect::<BTreeSet<u32>>()),
            }
            owners.resize(foreign.len(), owner);
        }
        Pairs {
            owners: owners.into(),
            foreign: foreign.into(),
        }
    }
}

impl MatchRuns {
    #[inline]
    fn runs_of(&self, row: usize) -> &[Range<u32>] {
        &self.runs[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }

    #[inline]
    fn keyed_count(&self, row: usize) -> usize {
        self.runs_of(row).iter().map(Range::len).sum()
    }
}

fn evaluate_all(exprs: &[PhysicalExpr], scope: &Scope<'_>) -> Result<Vec<Column>> {
    exprs.iter().map(|expr| expr.evaluate(scope)).collect()
}

/// `None` if the rows cannot be indexed.
fn foreign_keys(join: &Join, rows: &Batch, context: &TaskContext) -> Result<Option<JoinKeys>> {
    let scope = || Scope::opening(&join.foreign_paths, rows, context);
    Ok(match &join.condition {
        JoinCondition::All => None,
        JoinCondition::Fields { foreign, .. } => {
            let mut keys = JoinKeys::at(&rows.documents, foreign, Side::Sought);
            keys.parts[0] = keys.parts[0].missing_as_null();
            Some(keys)
        }
        JoinCondition::Equal { foreign, .. } => {
            Some(JoinKeys::single(evaluate_all(foreign, &scope())?))
        }
        JoinCondition::InOuter { foreign, .. } => {
            Some(JoinKeys::single(vec![foreign.evaluate(&scope())?]))
        }
        JoinCondition::InForeign { foreign, .. } => {
            let arrays = foreign.evaluate(&scope())?;
            (arrays.kind() == Some(Kind::Array)).then(|| JoinKeys::items(&arrays))
        }
    })
}
