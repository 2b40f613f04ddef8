//! `$lookup`, as a hash join: the foreign side is read and indexed once, and each thread probes it with its batches.
//!
//! The pipeline of a lookup means: for each outer document, make its variables constants, and run it. That is done
//! only where [`body`] cannot run it for a whole batch, or fails, since only that says which errors count.

mod body;
mod foreign;
mod graph;
mod index;
mod keys;

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column};
use aggrow_plan::optimize::bind;
use aggrow_plan::{Lookup, Plan, PredicateExt, Stage};
use aggrow_value::{Result, Variable};
use body::{BodyStage, owners_of, with_owners};
use foreign::{Foreign, Matches};
pub use graph::graph_lookup;

use crate::eval::{Scope, evaluate_constant};
use crate::physical::StreamBuilder;
use crate::reshape::put;
use crate::row_errors::first_error;
use crate::stream::{Collected, LazyStep, Operator, Stream};
use crate::{filter, tuned};

/// The pairs to aim at in one batch, which bounds the memory of a join that multiplies its rows.
const MAX_PAIRS: usize = tuned(1 << 16, 8);

struct Join {
    stage: Lookup,
    /// `None` if it differs between outer documents.
    foreign: Option<Foreign>,
    /// What the body's first stage reads of the foreign rows, if that is a filter: most pairs get no further.
    filtered: Option<Batch>,
    body: Option<Vec<BodyStage>>,
    operator: Operator,
    builder: StreamBuilder,
}

pub fn lookup(stage: Lookup, operator: Operator, builder: &mut StreamBuilder) -> Result<LazyStep> {
    let is_shared = stage.failure.is_none() && !stage.foreign.contains(&|expr| stage.varies(expr));
    let foreign = is_shared.then(|| builder.plan(stage.foreign.clone(), None)).transpose()?;
    let body = if is_shared { body::build(&stage, builder)? } else { None };
    let builder = builder.unmeasured();
    Ok(Box::new(move || {
        let foreign = foreign.map(Collected::new);
        let foreign =
            foreign.map(|rows| operator.metrics.timed(|| Foreign::new(rows, &stage.key, &operator.collation)));
        let filtered = match (&foreign, stage.body.stages.first()) {
            (Some(Foreign { rows, .. }), Some(Stage::Match(predicate))) => {
                Some(rows.with_documents(rows.documents.cut(&predicate.paths())))
            }
            _ => None,
        };
        let body = body.map(|stages| stages.into_iter().map(BodyStage::start).collect());
        let join = Arc::new(Join { stage, foreign, filtered, body, operator, builder });
        Arc::new(move |batch| join.clone().join(batch))
    }))
}

impl Join {
    fn join(self: Arc<Self>, batch: Batch) -> Batches {
        let (outer, matches) = match self.operator.metrics.timed(|| self.probe(&batch)) {
            Ok(probed) => probed,
            Err(error) => {
                let (row, error) = first_error(&batch, error, |rows| self.probe(rows));
                let (error, before) =
                    (error.at(self.stage.span), (row > 0).then(|| self.clone().join(batch.slice(0..row))));
                return Box::new(before.into_iter().flatten().chain([Err(error)]));
            }
        };
        let mut pending = self.pieces(batch.len(), matches.as_ref());
        pending.reverse();
        let metrics = self.operator.metrics.clone();
        metrics.measured(std::iter::from_fn(move || {
            loop {
                let rows = pending.pop()?;
                let (own, matches) = (outer.slice(rows.clone()), matches.as_ref());
                let arrays = match self.together(&own, matches, rows.clone()) {
                    Some(Ok(arrays)) => Ok(arrays),
                    Some(Err(_)) if rows.len() > 1 => {
                        let middle = rows.start + rows.len() / 2;
                        pending.extend([middle..rows.end, rows.start..middle]);
                        continue;
                    }
                    _ => (0..own.len())
                        .map(|row| self.alone(&own.slice(row..row + 1)))
                        .collect::<Result<Vec<_>>>()
                        .map(|arrays| Column::concat(&arrays)),
                };
                let documents = arrays.and_then(|arrays| put(&own.documents, &self.stage.output, &arrays, true));
                let metadata = own
                    .metadata
                    .into_iter()
                    .filter(|(variable, _)| self.stage.variables.iter().all(|(own, _)| own != variable));
                return Some(documents.map(|documents| Batch { documents, metadata: metadata.collect() }));
            }
        }))
    }

    /// The outer rows with their variables, and their matches.
    fn probe(&self, batch: &Batch) -> Result<(Batch, Option<Matches>)> {
        let Lookup { variables, key, failure, .. } = &self.stage;
        failure.clone().map_or(Ok(()), Err)?;
        let collation = &self.operator.collation;
        let scope = Scope::reading(variables.iter().map(|(_, value)| value), batch, collation);
        let mut outer = batch.clone();
        for (variable, value) in variables {
            outer = outer.with_metadata(*variable, scope.evaluate(value)?);
        }
        let matches = self.foreign.as_ref().map(|foreign| foreign.matches(key, &outer, collation)).transpose()?;
        Ok((outer, matches))
    }

    /// Runs of outer rows that have a bounded number of pairs.
    fn pieces(&self, len: usize, matches: Option<&Matches>) -> Vec<Range<usize>> {
        let shared = self.shared(matches);
        let (mut pieces, mut start, mut pairs) = (Vec::new(), 0, 0);
        for row in 0..len {
            pairs += shared.map_or(MAX_PAIRS, |(foreign, matches, _)| foreign.count(matches, row));
            if pairs >= MAX_PAIRS || row + 1 == len {
                pieces.push(start..row + 1);
                (start, pairs) = (row + 1, 0);
            }
        }
        pieces
    }

    /// What running for many outer rows at once takes.
    fn shared<'a>(&'a self, matches: Option<&'a Matches>) -> Option<(&'a Foreign, &'a Matches, &'a [BodyStage])> {
        Some((self.foreign.as_ref().filter(|foreign| foreign.error.is_none())?, matches?, self.body.as_ref()?))
    }

    /// The arrays for some outer rows, which are `rows` of those that were probed.
    fn together(&self, outer: &Batch, matches: Option<&Matches>, rows: Range<usize>) -> Option<Result<Column>> {
        let (foreign, matches, mut body) = self.shared(matches)?;
        let (mut owners, mut rows) = foreign.pairs(matches, rows);
        let mut run = || {
            if let (Some(filtered), Some(Stage::Match(predicate))) = (&self.filtered, self.stage.body.stages.first()) {
                let pairs = with_owners(filtered.take(&rows), &owners, outer);
                let kept = aggrow_column::Rows::of(&filter::mask(predicate, &pairs, &self.operator.collation)?);
                (owners, rows, body) = (kept.pick(&owners), kept.pick(&rows), &body[1..]);
            }
            let mut results = foreign.rows.take(&rows);
            if !body.is_empty() {
                results = body
                    .iter()
                    .try_fold(with_owners(results, &owners, outer), |batch, stage| stage.run(batch, outer))?;
                owners = owners_of(&results);
            }
            let mut lengths = vec![0; outer.len()];
            owners.iter().for_each(|&owner| lengths[owner as usize] += 1);
            Ok(Arrays::with_lengths(lengths.into_iter(), results.documents))
        };
        Some(run())
    }

    /// The array for one outer row.
    fn alone(&self, outer: &Batch) -> Result<Column> {
        let (Lookup { key, body, .. }, collation) = (&self.stage, &self.operator.collation);
        let run = |plan: &Plan, input: Option<Stream>| {
            let defined = outer.metadata.iter().filter(|(variable, _)| *variable >= Variable::FIRST_DEFINED);
            let mut plan = plan.clone();
            bind(
                &mut plan,
                defined.map(|(variable, values)| (*variable, values.constant(0))).collect(),
                evaluate_constant,
                collation,
            )?;
            self.builder.unmeasured().plan(plan, input).map(Collected::new)
        };
        let own;
        let foreign = match &self.foreign {
            Some(foreign) => foreign,
            None => {
                own = Foreign::new(run(&self.stage.foreign, None)?, key, collation);
                &own
            }
        };
        let (_, rows) = foreign.pairs(&foreign.matches(key, outer, collation)?, 0..1);
        let input = Collected { batches: vec![foreign.rows.take(&rows)], error: foreign.error.clone() };
        let items = run(body, Some(input.stream()))?.whole()?.documents;
        Ok(Arrays::column(vec![0, items.len() as u32], items))
    }
}
