//! What each stage leaves open.

use aggrow_functions::SortBy;
use aggrow_functions::accumulators::{Method, Pick, PickOrder};
use aggrow_plan::{
    Expr, FrameUnit, Lookup, Origin, Plan, PredicateExt, Sort, Stage, Unwind, Variable, Window,
    WindowFunction,
};
use aggrow_value::{Name, PathSet, Result, Value, equal};

use super::Walk;
use super::choice::{Choice, Run, map_at, slice};
use super::flow::{DOCUMENT, Flow, in_sequence, name_of, run_of};
use super::reads::{computed_paths, inexact_after, inspected, overlaps};
use crate::Reason;
use crate::judge::is_near;

const SET_FUNCTIONS: [&str; 3] = ["$setUnion", "$setIntersection", "$setDifference"];

fn has_id(by: &SortBy) -> bool {
    by.0.iter().any(|key| key.path.to_string() == "_id")
}

/// How many of a sort's documents the following stages can reach.
fn reach(following: &[Stage]) -> Option<u64> {
    match following.split_first()? {
        (Stage::Limit(count), _) => Some(*count),
        (Stage::Skip(count), rest) => reach(rest)?.checked_add(*count),
        (stage, rest) => stage.is_one_to_one().then(|| reach(rest))?,
    }
}

impl<'a> Walk<'a, '_> {
    pub fn plan(&mut self, plan: &Plan, input: Option<&Flow<'a>>) -> Result<Flow<'a>> {
        let pending = Some(Plan::new(plan.origin.clone()));
        let mut flow = input.cloned().unwrap_or(Flow {
            pending,
            runs: Vec::new(),
            inexact: PathSet::NONE,
        });
        let mut may_use_index = matches!(plan.origin, Origin::Scan(_));
        for (at, stage) in plan.stages.iter().enumerate() {
            self.prepare(&mut flow, stage);
            self.stage(&mut flow, stage, &plan.stages[at + 1..])?;
            flow.inexact = inexact_after(stage, &flow.inexact);
            may_use_index &= matches!(stage, Stage::Match(_) | Stage::Search(_));
            let has_index = match stage {
                Stage::Match(predicate) => {
                    self.scope.has_indexes || predicate.paths().get("_id").is_some()
                }
                _ => true,
            };
            if may_use_index && has_index {
                let rows = self.execute(&flow, [])?;
                flow.scatter(rows);
            }
        }
        Ok(flow)
    }

    /// Settles what the stage cannot carry.
    fn prepare(&mut self, flow: &mut Flow<'a>, stage: &Stage) {
        let keeps_cuts = stage.is_one_to_one()
            || matches!(
                stage,
                Stage::Limit(_) | Stage::Skip(_) | Stage::Union(_) | Stage::Facet(_)
            );
        for run in flow
            .runs
            .iter_mut()
            .filter(|run| run.is_cut() && !keeps_cuts)
        {
            self.doubt("a later stage depends on which documents a limit or a skip has left");
            run.rows.truncate(run.take);
        }
        if !self.choices.0.is_empty() {
            let open = flow.open_paths();
            let paths = inspected(stage, &open);
            if overlaps(&paths, &open) {
                self.settle(flow, paths);
            }
        }
        if !matches!(stage, Stage::Annotate(Variable::RANDOM, _))
            && stage.contains(&Expr::is_volatile)
        {
            self.doubt("the pipeline is random");
        }
    }

    fn stage(&mut self, flow: &mut Flow<'a>, stage: &Stage, following: &[Stage]) -> Result<()> {
        let size = |count: &u64| usize::try_from(*count).unwrap_or(usize::MAX);
        match stage {
            Stage::Limit(count) if flow.pending.is_none() => slice(&mut flow.runs, 0, size(count)),
            Stage::Skip(count) if flow.pending.is_none() => {
                slice(&mut flow.runs, size(count), usize::MAX)
            }
            Stage::Sort(sort) => self.sort(flow, sort, reach(following))?,
            Stage::Unwind(unwind) => self.unwind(flow, unwind)?,
            Stage::Group(_) | Stage::BucketAuto(_) => self.group(flow, stage)?,
            Stage::Window(window) => self.window(flow, window)?,
            Stage::Lookup(lookup) => self.lookup(flow, lookup)?,
            Stage::Facet(facets) => self.facet(flow, facets)?,
            Stage::GraphLookup(graph) => self
                .pass(flow, stage)
                .and_then(|()| self.open_sets(flow, &graph.output))?,
            Stage::Project(projection) => {
                self.pass(flow, stage)?;
                for (path, index) in computed_paths(&projection.fields) {
                    if matches!(&projection.expressions[index], Expr::Call(call) if SET_FUNCTIONS.contains(&call.function.name))
                    {
                        self.open_sets(flow, &path)?;
                    }
                }
            }
            Stage::Densify(densify) => {
                let is_ordered = flow.is_ordered() && densify.partition.is_empty();
                let rows = self.execute(flow, [stage.clone()])?;
                if is_ordered {
                    flow.pending = None;
                    flow.runs = in_sequence(rows).collect();
                } else {
                    flow.scatter(rows)
                }
            }
            Stage::Union(plan) => {
                let mut other = self.plan(plan, None)?;
                self.hold(flow).and_then(|()| self.hold(&mut other))?;
                flow.runs.extend(other.runs);
                flow.inexact.extend(&other.inexact);
            }
            _ => self.pass(flow, stage)?,
        }
        Ok(())
    }

    /// The values by which a row is sorted.
    pub fn keys(&self, by: &SortBy, row: Value<'a>) -> Result<Vec<Value<'a>>> {
        let fields = SortBy(by.0.iter().filter(|key| key.is_field()).cloned().collect());
        let mut values = fields
            .values(row.get(DOCUMENT), &self.runner.collation, self.arena)?
            .iter()
            .copied();
        let value = |variable| match variable {
            Variable::ROOT => values.next().unwrap_or(Value::Null),
            Variable::RANDOM => Value::Null,
            variable => row.get(name_of(variable)).or_null(),
        };
        Ok(by.0.iter().map(|key| key.variable).map(value).collect())
    }

    /// Cuts sorted rows into runs of equal keys.
    pub fn ties(
        &self,
        by: &SortBy,
        inexact: &PathSet,
        keyed: &[(Vec<Value<'a>>, Value<'a>)],
    ) -> Vec<Run<'a>> {
        let are_tied = |left: &[Value<'_>], right: &[Value<'_>]| {
            by.0.iter()
                .zip(left.iter().zip(right))
                .all(|(key, (&left, &right))| {
                    equal(left, right, &self.runner.collation)
                        || (key.is_field() && inexact.touches(&key.path) && is_near(left, right))
                })
        };
        let reason = if by.0.iter().any(|key| key.variable == Variable::RANDOM) {
            Reason::Order
        } else {
            Reason::Tie
        };
        let runs = keyed.chunk_by(|(a, _), (b, _)| are_tied(a, b));
        runs.map(|run| Run::new(run.iter().map(|(_, row)| *row).collect(), reason))
            .collect()
    }

    /// Takes more and more of the first documents, until the last one that is needed has all its ties.
    fn sort(&mut self, flow: &mut Flow<'a>, sort: &Sort, reach: Option<u64>) -> Result<()> {
        let mut count = reach.map(|reach| reach.saturating_add(16));
        loop {
            let rows = self.execute(
                flow,
                [Stage::Sort(sort.clone())]
                    .into_iter()
                    .chain(count.map(Stage::Limit)),
            )?;
            let keyed = rows
                .iter()
                .map(|&row| Ok((self.keys(&sort.by, row)?, row)))
                .collect::<Result<Vec<_>>>()?;
            let runs = self.ties(&sort.by, &flow.inexact, &keyed);
            let closed = (rows.len() - runs.last().map_or(0, |run| run.take)) as u64;
            if count != Some(rows.len() as u64) || Some(closed) >= reach {
                flow.pending = None;
                flow.runs = runs;
                slice(
                    &mut flow.runs,
                    0,
                    reach
                        .and_then(|reach| reach.try_into().ok())
                        .unwrap_or(usize::MAX),
                );
                return Ok(());
            }
            count = count.map(|count| count.saturating_mul(16));
        }
    }

    /// The items of an array whose order is open become rows of one run.
    fn unwind(&mut self, flow: &mut Flow<'a>, unwind: &Unwind) -> Result<()> {
        let path = [&[DOCUMENT.into()], &*unwind.path].concat();
        let arena = self.arena;
        let mut is_settled = false;
        let mut opened = Vec::new();
        for run in &mut flow.runs {
            let mut is_open = false;
            let mut expand = |value| {
                let Some(choice) = self.choices.get(value) else {
                    return value;
                };
                is_settled |= unwind.index.is_some() || choice.runs.iter().any(Run::is_cut);
                is_open = true;
                choice.own(arena)
            };
            for row in &mut run.rows {
                *row = map_at(*row, &path, arena, &mut expand);
            }
            opened.push(is_open);
        }
        if is_settled {
            self.doubt("$unwind depends on a choice that MongoDB leaves open");
        }
        self.pass(flow, &Stage::Unwind(unwind.clone()))?;
        flow.runs.dedup_by(|next, run| {
            let source = run_of(run.rows[0]).filter(|&source| opened[source]);
            let joins = source.is_some() && source == run_of(next.rows[0]);
            if joins {
                run.take += next.take;
                run.rows.append(&mut next.rows);
            }
            joins
        });
        Ok(())
    }

    fn window(&mut self, flow: &mut Flow<'a>, window: &Window) -> Result<()> {
        for output in &window.outputs {
            let method = if let WindowFunction::Accumulate(accumulation, _) = &output.function {
                Some(accumulation)
            } else {
                None
            };
            let sees_all_ties =
                output.frame.is_whole() || output.frame.unit != FrameUnit::Documents;
            let is_blind = match method.map(|accumulation| accumulation.accumulator.method) {
                Some(Method::Pick(Pick { order, .. })) => {
                    sees_all_ties && order != PickOrder::Position
                }
                Some(_) => {
                    sees_all_ties
                        && !["$push", "$concatArrays", "$mergeObjects"].contains(&output.name)
                }
                None => matches!(output.function, WindowFunction::Rank { .. }),
            };
            let sort_by = method.and_then(|accumulation| accumulation.sort_by.as_ref());
            let may_tie = sort_by.is_some_and(|by| !has_id(by));
            if may_tie || (!is_blind && !flow.is_ordered()) {
                self.doubt("a window depends on the order of tied documents");
            }
        }
        self.pass(flow, &Stage::Window(window.clone()))?;
        let mut paths = computed_paths(&window.fields).into_iter();
        paths.try_for_each(|(path, index)| match window.outputs[index].name {
            "$addToSet" | "$setUnion" => self.open_sets(flow, &path),
            _ => Ok(()),
        })
    }

    /// The inner pipeline is not followed for each document, so only its order as a whole is known to be open.
    fn lookup(&mut self, flow: &mut Flow<'a>, lookup: &Lookup) -> Result<()> {
        let mut is_open = true;
        for stage in lookup.foreign.stages.iter().chain(&lookup.body.stages) {
            let is_plain = match stage {
                Stage::Sort(sort) => {
                    is_open = false;
                    has_id(&sort.by)
                }
                Stage::Limit(_) | Stage::Skip(_) => !is_open,
                Stage::Group(group) => {
                    is_open = true;
                    let mut methods = group
                        .accumulations
                        .iter()
                        .map(|accumulation| accumulation.accumulator.method);
                    methods.all(|method| {
                        matches!(method, Method::Sum | Method::Count | Method::Average)
                    })
                }
                _ => matches!(
                    stage,
                    Stage::Match(_)
                        | Stage::Measure(_)
                        | Stage::Project(_)
                        | Stage::Replace(..)
                        | Stage::Unwind(_)
                ),
            };
            if !is_plain {
                self.doubt("ties inside a $lookup's pipeline are not followed");
            }
        }
        self.pass(flow, &Stage::Lookup(lookup.clone().into()))?;
        if is_open {
            self.open_sets(flow, &lookup.output)
        } else {
            Ok(())
        }
    }

    fn facet(&mut self, flow: &mut Flow<'a>, facets: &[(Name, Plan)]) -> Result<()> {
        let mut fields = Vec::new();
        let mut inexact = PathSet::NONE;
        for (name, plan) in facets {
            let mut inner = self.plan(plan, Some(flow))?;
            let choice = Choice {
                runs: self.documents(&mut inner)?,
                is_array: true,
                link: None,
            };
            fields.push((
                &*self.arena.alloc_str(name),
                self.choices.add(choice, self.arena),
            ));
            if inner.inexact != PathSet::NONE {
                inexact.insert_under(std::slice::from_ref(name), &inner.inexact);
            }
        }
        flow.scatter(vec![Value::object(
            self.arena,
            [(DOCUMENT, Value::object(self.arena, fields))],
        )]);
        flow.inexact = inexact;
        Ok(())
    }
}
