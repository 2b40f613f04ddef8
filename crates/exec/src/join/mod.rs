//! `$lookup`, as a hash join: the foreign side is read and indexed once, and each thread probes it with its batches.
//!
//! The pipeline of a lookup means: for each outer document, make its variables constants, and run it. That is done
//! only where [`body`] cannot run it for a whole batch, or fails, since only that says which errors count.

mod body;
mod foreign;
mod graph;
mod index;
mod keys;
mod spill;

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Threshold};
use aggrow_plan::optimize::bind;
use aggrow_plan::{Lookup, Plan, PredicateExt, Stage};
use aggrow_value::{Result, Variable};
use body::{BodyStage, owners_of, with_owners};
use foreign::{Foreign, Matches};
pub use graph::graph_lookup;

use crate::expr::{Scope, constant_evaluator};
use crate::physical::StreamBuilder;
use crate::reshape::put;
use crate::runtime::resources::Reservation;
use crate::runtime::row_errors::first_error;
use crate::runtime::stream::{Collected, LazyStep, Stream, TaskContext, deferred_stream};
use crate::spill::{Shelved, SpillableBuffer};

/// The pairs to aim at in one batch, which bounds the memory of a join that multiplies its rows.
const MAX_PAIRS: Threshold = Threshold::new(1 << 16, 8);

/// What the joins of one `$lookup` share. There is one join, unless the foreign side has been spilled.
struct Prepared {
    stage: Lookup,
    body: Option<Vec<BodyStage>>,
    context: TaskContext,
    builder: StreamBuilder,
}

struct Join {
    prepared: Arc<Prepared>,
    /// `None` if it differs between outer documents.
    foreign: Option<Foreign>,
    /// What the body's first stage reads of the foreign rows, if that is a filter: most pairs get no further.
    filtered: Option<Batch>,
    _reservation: Reservation,
}

type LazyPrepared = Box<dyn FnOnce() -> Arc<Prepared> + Send>;

/// The foreign side, if it is the same for all outer documents, and the rest.
fn prepare(
    stage: Lookup,
    context: TaskContext,
    builder: &mut StreamBuilder,
) -> Result<(Option<Stream>, LazyPrepared)> {
    let is_shared = stage.failure.is_none() && !stage.foreign.contains(&|expr| stage.varies(expr));
    let foreign = is_shared
        .then(|| builder.plan(stage.foreign.clone(), None))
        .transpose()?;
    let body = if is_shared {
        body::build(&stage, builder)?
    } else {
        None
    };
    let builder = builder.unmeasured();
    let start = move || {
        let body = body.map(|stages| stages.into_iter().map(BodyStage::start).collect());
        Arc::new(Prepared {
            stage,
            body,
            context,
            builder,
        })
    };
    Ok((foreign, Box::new(start)))
}

pub fn lookup(
    mut input: Stream,
    stage: Lookup,
    context: TaskContext,
    builder: &mut StreamBuilder,
) -> Result<Stream> {
    let (foreign, prepared) = prepare(stage, context.clone(), builder)?;
    Ok(deferred_stream(move || {
        // What blocks in the input goes first, so that it has the memory to itself.
        let Some(first) = input.next().transpose()? else {
            return Ok(input);
        };
        let input = Box::new(std::iter::once(Ok(first)).chain(input));
        let join = match foreign.map(|foreign| SpillableBuffer::new(foreign, &context)) {
            Some(shelf) if shelf.is_spilled => {
                return context
                    .metrics
                    .timed(|| spill::join(input, shelf, prepared()));
            }
            Some(SpillableBuffer {
                batches,
                error,
                reservation,
                ..
            }) => {
                let batches = batches.iter().map(Shelved::get).collect::<Result<_>>()?;
                context.metrics.timed(|| {
                    Join::new(prepared(), Some(Collected { batches, error }), reservation)
                })
            }
            None => Join::new(prepared(), None, context.resources.reserve()),
        };
        Ok(context.expand(
            input,
            Box::new(move || Arc::new(move |batch| join.clone().join(batch))),
        ))
    }))
}

/// A `$lookup` in the pipeline of another. It cannot spill, since it sees its outer rows a few at a time.
pub fn lookup_step(
    stage: Lookup,
    context: TaskContext,
    builder: &mut StreamBuilder,
) -> Result<LazyStep> {
    let (foreign, prepared) = prepare(stage, context.clone(), builder)?;
    Ok(Box::new(move || {
        let foreign = foreign.map(|rows| {
            Collected::new(
                rows,
                &context,
                "a $lookup inside another",
                "its foreign documents",
            )
        });
        let mut reservation = context.resources.reserve();
        reservation.set(
            foreign
                .iter()
                .flat_map(|rows| &rows.batches)
                .map(Batch::bytes)
                .sum(),
        );
        let join = context
            .metrics
            .timed(|| Join::new(prepared(), foreign, reservation));
        Arc::new(move |batch| join.clone().join(batch))
    }))
}

impl Prepared {
    /// The outer rows with their variables, and their matches.
    fn probe(&self, batch: &Batch, foreign: Option<&Foreign>) -> Result<(Batch, Option<Matches>)> {
        let Lookup {
            variables,
            key,
            failure,
            ..
        } = &self.stage;
        failure.clone().map_or(Ok(()), Err)?;
        let context = &self.context;
        let scope = Scope::reading(variables.iter().map(|(_, value)| value), batch, context);
        let mut outer = batch.clone();
        for (variable, value) in variables {
            outer = outer.with_metadata(*variable, scope.evaluate(value)?);
        }
        let matches = foreign
            .map(|foreign| foreign.matches(key, &outer, context))
            .transpose()?;
        Ok((outer, matches))
    }
}

impl Join {
    fn new(
        prepared: Arc<Prepared>,
        foreign: Option<Collected>,
        reservation: Reservation,
    ) -> Arc<Join> {
        let foreign =
            foreign.map(|rows| Foreign::new(rows, &prepared.stage.key, &prepared.context));
        let filtered = match (&foreign, prepared.stage.body.stages.first()) {
            (Some(Foreign { rows, .. }), Some(Stage::Match(predicate))) => {
                Some(rows.with_documents(rows.documents.project(&predicate.paths())))
            }
            _ => None,
        };
        Arc::new(Join {
            prepared,
            foreign,
            filtered,
            _reservation: reservation,
        })
    }

    fn join(self: Arc<Self>, batch: Batch) -> Batches {
        let (outer, matches) = match self
            .prepared
            .context
            .metrics
            .timed(|| self.prepared.probe(&batch, self.foreign.as_ref()))
        {
            Ok(probed) => probed,
            Err(error) => {
                let (row, error) = first_error(&batch, error, |rows| {
                    self.prepared.probe(rows, self.foreign.as_ref())
                });
                let (error, before) = (
                    error.at(self.prepared.stage.span),
                    (row > 0).then(|| self.clone().join(batch.slice(0..row))),
                );
                return Box::new(before.into_iter().flatten().chain([Err(error)]));
            }
        };
        let mut pending = self.pieces(batch.len(), matches.as_ref());
        pending.reverse();
        let metrics = self.prepared.context.metrics.clone();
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
                let documents = arrays
                    .and_then(|arrays| put(&own.documents, &self.prepared.stage.output, &arrays));
                let metadata = own.metadata.into_iter().filter(|(variable, _)| {
                    self.prepared
                        .stage
                        .variables
                        .iter()
                        .all(|(own, _)| own != variable)
                });
                return Some(documents.map(|documents| Batch {
                    documents,
                    metadata: metadata.collect(),
                }));
            }
        }))
    }

    /// Runs of outer rows that have a bounded number of pairs.
    fn pieces(&self, len: usize, matches: Option<&Matches>) -> Vec<Range<usize>> {
        let shared = self.shared(matches);
        if let Some((_, Matches::Only(_), _)) = shared {
            return (0..len)
                .step_by(MAX_PAIRS.get())
                .map(|start| start..len.min(start + MAX_PAIRS.get()))
                .collect();
        }
        let (mut pieces, mut start, mut pairs) = (Vec::new(), 0, 0);
        for row in 0..len {
            pairs += shared.map_or(MAX_PAIRS.get(), |(foreign, matches, _)| {
                foreign.count(matches, row)
            });
            if pairs >= MAX_PAIRS.get() || row + 1 == len {
                pieces.push(start..row + 1);
                (start, pairs) = (row + 1, 0);
            }
        }
        pieces
    }

    /// What running for many outer rows at once takes.
    fn shared<'a>(
        &'a self,
        matches: Option<&'a Matches>,
    ) -> Option<(&'a Foreign, &'a Matches, &'a [BodyStage])> {
        Some((
            self.foreign
                .as_ref()
                .filter(|foreign| foreign.error.is_none())?,
            matches?,
            self.prepared.body.as_ref()?,
        ))
    }

    /// The arrays for some outer rows, which are `rows` of those that were probed.
    fn together(
        &self,
        outer: &Batch,
        matches: Option<&Matches>,
        rows: Range<usize>,
    ) -> Option<Result<Column>> {
        let (foreign, matches, mut body) = self.shared(matches)?;
        let (mut owners, mut rows) = foreign.pairs(matches, rows);
        let mut run = || {
            if let (Some(filtered), Some(Stage::Match(predicate))) =
                (&self.filtered, self.prepared.stage.body.stages.first())
            {
                let pairs = with_owners(filtered.take(&rows), &owners, outer);
                let kept = aggrow_column::Rows::of(&crate::expr::predicate::mask(
                    predicate,
                    &pairs,
                    &self.prepared.context,
                )?);
                (owners, rows, body) = (kept.pick(&owners), kept.pick(&rows), &body[1..]);
            }
            let mut results = foreign.rows.take(&rows);
            if !body.is_empty() {
                results = body
                    .iter()
                    .try_fold(with_owners(results, &owners, outer), |batch, stage| {
                        stage.run(batch, outer)
                    })?;
                owners = owners_of(&results);
            }
            let mut lengths = vec![0; outer.len()];
            owners
                .iter()
                .for_each(|&owner| lengths[owner as usize] += 1);
            Ok(Arrays::with_lengths(lengths.into_iter(), results.documents))
        };
        Some(run())
    }

    /// The array for one outer row.
    fn alone(&self, outer: &Batch) -> Result<Column> {
        let (Lookup { key, body, .. }, context) = (&self.prepared.stage, &self.prepared.context);
        let run = |plan: &Plan, input: Option<Stream>| {
            let defined = outer
                .metadata
                .iter()
                .filter(|(variable, _)| *variable >= Variable::FIRST_DEFINED);
            let mut plan = plan.clone();
            bind(
                &mut plan,
                defined
                    .map(|(variable, values)| (*variable, values.constant(0)))
                    .collect(),
                &constant_evaluator(&context.resources),
                &context.collation,
            )?;
            self.prepared
                .builder
                .unmeasured()
                .plan(plan, input)
                .map(|rows| {
                    Collected::new(
                        rows,
                        &self.prepared.context,
                        "$lookup",
                        "the result for one document",
                    )
                })
        };
        let own;
        let foreign = match &self.foreign {
            Some(foreign) => foreign,
            None => {
                own = Foreign::new(run(&self.prepared.stage.foreign, None)?, key, context);
                &own
            }
        };
        let (_, rows) = foreign.pairs(&foreign.matches(key, outer, context)?, 0..1);
        let input = Collected {
            batches: vec![foreign.rows.take(&rows)],
            error: foreign.error.clone(),
        };
        let items = run(body, Some(input.stream()))?.whole()?.documents;
        Ok(Arrays::column(vec![0, items.len() as u32], items))
    }
}
