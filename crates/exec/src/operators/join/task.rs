//! What a `$lookup` does wherever its foreign rows are: it evaluates the outer rows, and runs its body on their matches.

use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Morsel, Rows};
use aggrow_plan::optimize::check_constants;
use aggrow_value::{Result, Variable};

use super::body::{BodyOperator, BodyStage, Variables, owners_of, with_owners};
use super::build_side::Pairs;
use super::cache::ResultCache;
use super::sizes::{admit_batch, max_batch_bytes};
use super::sought::{Sought, SoughtKeys};
use super::spec::Join;
use super::subquery::Computed;
use crate::expr::{Scope, constant_evaluator};
use crate::runtime::context::{Parameters, TaskContext};
use crate::runtime::materialized::Materialized;
use crate::runtime::ordered::batches_in_order;
use crate::runtime::stream::{Stream, deferred, one_round};
use crate::runtime::subplan::Subplan;

/// One run of a `$lookup`, with its children.
pub struct JoinTask {
    pub join: Arc<Join>,
    pub foreign: Subplan,
    /// The body for one outer document, whose variables are its parameters.
    pub body: Subplan,
    /// The same for many, if the join [is batched](Join::is_batched).
    pub batched_body: Vec<BodyStage>,
    pub cache: ResultCache,
    pub context: TaskContext,
}

/// Outer rows, with all that decides their arrays.
pub struct OuterRows {
    pub batch: Batch,
    /// Those that the pipeline reads.
    pub variables: Vec<(Variable, Column)>,
    pub sought: Sought,
    pub keys: SoughtKeys,
}

impl JoinTask {
    /// Those of a join that is not correlated. Nothing runs until they are asked for.
    pub fn foreign_rows(&self) -> Stream {
        let foreign = self.foreign.clone();
        deferred(move || Ok(foreign.run(&Parameters::default())))
    }

    /// The variables of the enclosing lookups are in the batch, or are parameters of `context`.
    pub(super) fn evaluate(&self, batch: &Batch, context: &TaskContext) -> Result<OuterRows> {
        let join = &self.join;
        if let Some(error) = &join.failure {
            return Err(error.clone());
        }
        let mut outer = batch.clone();
        if !join.variables.is_empty() {
            let scope = Scope::opening(&join.outer_paths, batch, context);
            for (variable, value) in &join.variables {
                outer = outer.with_metadata(*variable, value.evaluate(&scope)?);
            }
        }
        let sought = Sought::of(&join.condition, &outer, context)?;
        if batch.len() > 1 {
            // Rows may share a long array, and each gets keys of its own.
            admit_batch(
                sought.columns.iter().map(Column::written_bytes).sum(),
                context,
            )?;
        }
        let values = |&variable: &Variable| {
            let mut parameters = context.parameters.iter();
            let values = match parameters.find(|(known, _)| *known == variable) {
                Some((_, value)) => Column::Constant(value.clone(), batch.len()),
                None => outer.metadata(variable),
            };
            (variable, values)
        };
        Ok(OuterRows {
            batch: batch.clone(),
            variables: join.read_variables.iter().map(values).collect(),
            keys: sought.keys(&join.condition)?,
            sought,
        })
    }

    pub(super) fn has_empty_body(&self) -> bool {
        self.join.is_batched && self.batched_body.is_empty()
    }

    /// Runs the body for many outer rows at once. `filter_columns` are what its pair filter reads of the foreign rows.
    pub(super) fn arrays_of_pairs(
        &self,
        foreign: &Batch,
        filter_columns: Option<&Batch>,
        mut pairs: Pairs,
        variables: &Variables,
        outer_len: usize,
    ) -> Result<Column> {
        let mut body = &self.batched_body[..];
        if let [first, rest @ ..] = body
            && let BodyOperator::PairFilter(filter) = &first.operator
        {
            let context = &first.context;
            let columns = filter_columns.unwrap_or(foreign);
            let kept = Rows::of(&context.metrics.timed(|| {
                let rows = with_owners(columns.take(&pairs.foreign), &pairs.owners, variables);
                filter.predicate.mask(&rows, context)
            })?);
            context.metrics.count_rows(kept.len());
            pairs = Pairs {
                owners: kept.pick(&pairs.owners),
                foreign: kept.pick(&pairs.foreign),
            };
            body = rest;
        }
        let mut results = foreign.take(&pairs.foreign);
        let mut owners = pairs.owners;
        if !body.is_empty() {
            results = with_owners(results, &owners, variables);
            for stage in body {
                results = stage.run(results, variables)?;
            }
            owners = owners_of(&results);
        }
        let mut lengths = vec![0; outer_len];
        for &owner in owners.iter() {
            lengths[owner as usize] += 1;
        }
        Ok(Arrays::with_lengths(lengths.into_iter(), results.documents))
    }

    /// Fails if a constant of the pipeline does, once those variables are known.
    pub(super) fn check_constants(&self, parameters: &Parameters) -> Result<()> {
        let evaluate = constant_evaluator(&self.context.resources);
        let expressions = &self.join.checked_expressions;
        check_constants(expressions, parameters, &evaluate, &self.context.collation)
    }

    /// What the pipeline means: it runs on one outer row's matches, with that row's variables as constants.
    pub(super) fn run_body(&self, matches: Batches, parameters: &Parameters) -> Result<Computed> {
        let input = one_round(Box::new(std::iter::once(Morsel::new(0, matches))));
        let results = self.body.run_on(input, parameters);
        if !self.join.is_unwound {
            let what = "the result for one document";
            let items = Materialized::collect(results, &self.context, "$lookup", what);
            return Ok(one_array(items.into_batch()?));
        }
        let mut results = batches_in_order(results, &self.context);
        let mut first = Vec::new();
        let mut bytes = 0;
        let mut rows = 0;
        while let Some(batch) = results.next() {
            let batch = batch.map(|batch| batch.compacted());
            bytes += batch.as_ref().map_or(0, Batch::written_bytes);
            rows += batch.as_ref().map_or(0, Batch::len);
            // One large document gains nothing by it, and an array can be kept for the next outer row.
            let must_stream =
                batch.is_err() || (rows > 1 && bytes > max_batch_bytes(&self.context));
            first.push(batch);
            if must_stream {
                return Ok(Computed::Pieces(Box::new(first.into_iter().chain(results))));
            }
        }
        Ok(one_array(Batch::concat(first.into_iter().flatten())))
    }
}

pub fn one_array(items: Batch) -> Computed {
    Computed::Arrays(Arrays::column(vec![0, items.len() as u32], items.documents))
}
