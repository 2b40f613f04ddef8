//! The streaming half of a `$lookup`: from a batch of outer rows to the same rows with their arrays.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Reservation, Rows};
use aggrow_plan::optimize::check_constants;
use aggrow_value::Result;

use super::body::{BodyOperator, BodyStage, defined_variables, owners_of, with_owners};
use super::build_side::{BuildSide, Matches, Pairs};
use super::spec::{Join, MAX_PAIRS};
use crate::expr::{Scope, constant_evaluator};
use crate::primitives::paths::put;
use crate::runtime::context::{Parameters, TaskContext};
use crate::runtime::materialized::Materialized;
use crate::runtime::row_errors::{RowError, first_error};
use crate::runtime::stream::Stream;
use crate::runtime::subplan::Subplan;
use crate::runtime::transform::Transform;

/// One run of a `$lookup`, with its children.
pub struct JoinTask {
    pub join: Arc<Join>,
    pub foreign: Subplan,
    /// The body for one outer document, whose variables are its parameters.
    pub body: Subplan,
    /// The same for many, if the join [is batched](Join::is_batched).
    pub batched_body: Vec<BodyStage>,
    pub context: TaskContext,
}

/// Outer rows that have been looked up.
pub struct Probed {
    /// The rows, with their variables as metadata.
    outer: Batch,
    /// `None` if each has a foreign side of its own.
    pub matches: Option<Matches>,
}

impl JoinTask {
    pub(super) fn open_body(&self) {
        self.batched_body.iter().for_each(BodyStage::open);
    }

    pub(super) fn probe(&self, batch: &Batch, build_side: Option<&BuildSide>) -> Result<Probed> {
        if let Some(error) = &self.join.failure {
            return Err(error.clone());
        }
        let mut outer = batch.clone();
        if !self.join.variables.is_empty() {
            let scope = Scope::opening(&self.join.outer_paths, batch, &self.context);
            for (variable, value) in &self.join.variables {
                outer = outer.with_metadata(*variable, value.evaluate(&scope)?);
            }
        }
        let matches = build_side.map(|side| side.matches(&self.join, &outer, &self.context));
        Ok(Probed {
            matches: matches.transpose()?,
            outer,
        })
    }

    /// The outer rows with their arrays, and without this lookup's variables.
    fn output(&self, outer: &Batch, arrays: &Column) -> Result<Batch> {
        let documents = put(&outer.documents, &self.join.output, arrays)?;
        let variables = self.join.variables.iter();
        Ok(
            variables.fold(outer.with_documents(documents), |batch, (variable, _)| {
                batch.without_metadata(*variable)
            }),
        )
    }

    /// Those of the enclosing lookups, and the variables of one outer row.
    fn parameters(&self, outer: &Batch) -> Parameters {
        let own =
            defined_variables(outer).map(|(variable, values)| (*variable, values.constant(0)));
        self.context.parameters.iter().cloned().chain(own).collect()
    }

    fn collect_for_document(&self, rows: Stream) -> Materialized {
        Materialized::collect(
            rows,
            &self.context,
            "$lookup",
            "the result for one document",
        )
    }
}

/// A `$lookup` whose build side is in memory. A spilled one has many, each with a few foreign rows.
pub struct Probe {
    task: Arc<JoinTask>,
    /// `None` if it differs between outer documents.
    build_side: Option<BuildSide>,
    /// What the body's pair filter reads of the foreign rows.
    filter_columns: Option<Batch>,
    _reservation: Reservation,
}

impl Probe {
    /// `reservation` is for the foreign rows.
    pub fn new(
        task: Arc<JoinTask>,
        foreign: Option<Materialized>,
        reservation: Reservation,
    ) -> Probe {
        let build_side = foreign.map(|rows| BuildSide::new(rows, &task.join, &task.context));
        let first_operator = task.batched_body.first().map(|stage| &stage.operator);
        let filter_columns = match (&build_side, first_operator) {
            (Some(BuildSide { rows, .. }), Some(BodyOperator::PairFilter(filter))) => {
                Some(rows.with_documents(rows.documents.project(&filter.predicate.paths())))
            }
            _ => None,
        };
        Probe {
            task,
            build_side,
            filter_columns,
            _reservation: reservation,
        }
    }

    fn join(self: Arc<Self>, batch: Batch) -> Batches {
        let probe = |rows: &Batch| self.task.probe(rows, self.build_side.as_ref());
        let probed = match probe(&batch) {
            Ok(probed) => probed,
            Err(error) => {
                let RowError { row, error } = first_error(&batch, error, probe);
                let error = error.at(self.task.join.span);
                let before = (row > 0).then(|| self.join(batch.slice(0..row)));
                return Box::new(before.into_iter().flatten().chain([Err(error)]));
            }
        };
        let mut pending = self.bounded_ranges(&probed);
        pending.reverse();
        Box::new(std::iter::from_fn(move || {
            self.next_output(&probed, &mut pending)
        }))
    }

    /// The build side and the matches, if the body may run for many of those rows at once.
    fn batchable<'a>(&'a self, probed: &'a Probed) -> Option<(&'a BuildSide, &'a Matches)> {
        let side = self.build_side.as_ref()?;
        (self.task.join.is_batched && side.error.is_none())
            .then_some((side, probed.matches.as_ref()?))
    }

    /// Runs of outer rows that have a bounded number of pairs.
    fn bounded_ranges(&self, probed: &Probed) -> Vec<Range<usize>> {
        let len = probed.outer.len();
        let of_size = |size: usize| {
            (0..len)
                .step_by(size)
                .map(|start| start..len.min(start + size))
                .collect()
        };
        let (side, runs) = match self.batchable(probed) {
            None => return of_size(1),
            Some((_, Matches::AtMostOne(_))) => return of_size(MAX_PAIRS.get()),
            Some((side, Matches::Several(runs))) => (side, runs),
        };
        let mut ranges = Vec::new();
        let mut start = 0;
        let mut pairs = 0;
        for row in 0..len {
            pairs += side.count(runs, row);
            if pairs >= MAX_PAIRS.get() || row + 1 == len {
                ranges.push(start..row + 1);
                start = row + 1;
                pairs = 0;
            }
        }
        ranges
    }

    /// The output for the last of the pending ranges. A range that fails is halved, down to single documents.
    fn next_output(
        &self,
        probed: &Probed,
        pending: &mut Vec<Range<usize>>,
    ) -> Option<Result<Batch>> {
        loop {
            let rows = pending.pop()?;
            let outer = probed.outer.slice(rows.clone());
            let batched = self.batchable(probed).map(|(side, matches)| {
                self.arrays_for_batch(side, side.pairs(matches, rows.clone()), &outer)
            });
            let arrays = match batched {
                Some(Ok(arrays)) => Ok(arrays),
                _ if rows.len() == 1 => self.array_for_document(&outer),
                _ => {
                    let middle = rows.start.midpoint(rows.end);
                    pending.extend([middle..rows.end, rows.start..middle]);
                    continue;
                }
            };
            return Some(arrays.and_then(|arrays| self.task.output(&outer, &arrays)));
        }
    }

    fn arrays_for_batch(
        &self,
        side: &BuildSide,
        mut pairs: Pairs,
        outer: &Batch,
    ) -> Result<Column> {
        let mut body = &self.task.batched_body[..];
        if let Some(columns) = &self.filter_columns {
            pairs = filter_pairs(&body[0], columns, &pairs, outer)?;
            body = &body[1..];
        }
        let mut results = side.rows.take(&pairs.foreign);
        let mut owners = pairs.owners;
        if !body.is_empty() {
            results = with_owners(results, &owners, outer);
            for stage in body {
                results = stage.run(results, outer)?;
            }
            owners = owners_of(&results);
        }
        let mut lengths = vec![0; outer.len()];
        for &owner in owners.iter() {
            lengths[owner as usize] += 1;
        }
        Ok(Arrays::with_lengths(lengths.into_iter(), results.documents))
    }

    /// What the pipeline means: it runs with one outer row's variables as constants.
    fn array_for_document(&self, outer: &Batch) -> Result<Column> {
        let task = &self.task;
        let parameters = task.parameters(outer);
        let evaluate = constant_evaluator(&task.context.resources);
        check_constants(
            &task.join.checked_expressions,
            &parameters,
            &evaluate,
            &task.context.collation,
        )?;
        let own_side;
        let side = match &self.build_side {
            Some(side) => side,
            None => {
                let foreign = task.collect_for_document(task.foreign.run(&parameters));
                own_side = BuildSide::new(foreign, &task.join, &task.context);
                &own_side
            }
        };
        let pairs = side.pairs(&side.matches(&task.join, outer, &task.context)?, 0..1);
        let matched = Materialized {
            batches: vec![side.rows.take(&pairs.foreign)],
            error: side.error.clone(),
        };
        let results = task.body.run_on(matched.into_stream(), &parameters);
        let items = task.collect_for_document(results).into_batch()?.documents;
        Ok(Arrays::column(vec![0, items.len() as u32], items))
    }
}

/// The pairs that pass the body's first stage. `columns` are what it reads of all foreign rows.
fn filter_pairs(stage: &BodyStage, columns: &Batch, pairs: &Pairs, outer: &Batch) -> Result<Pairs> {
    let BodyOperator::PairFilter(filter) = &stage.operator else {
        unreachable!("only a pair filter has columns of its own")
    };
    let context = &stage.context;
    let kept = Rows::of(&context.metrics.timed(|| {
        let rows = with_owners(columns.take(&pairs.foreign), &pairs.owners, outer);
        filter.predicate.mask(&rows, context)
    })?);
    context.metrics.count_rows(kept.len());
    Ok(Pairs {
        owners: kept.pick(&pairs.owners),
        foreign: kept.pick(&pairs.foreign),
    })
}

impl Transform for Probe {
    fn transform(self: Arc<Self>, batch: Batch, _: &TaskContext) -> Batches {
        self.join(batch)
    }
}

impl Display for Probe {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.task.join.fmt(f)
    }
}
