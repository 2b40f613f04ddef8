//! The documents between two stages, and how the engine is run on them.

use aggrow_plan::{Expr, Origin, Plan, Stage, Variable};
use aggrow_value::{Constant, Name, Path, PathSet, Result, Value};

use super::Walk;
use super::choice::{Run, collect_open, map_at};
use crate::Reason;

/// The number of a document's run, while it is in the engine.
pub const RUN: Variable = Variable(u32::MAX);
/// A row is an object of its document, and of what travels beside it.
pub const DOCUMENT: &str = "document";

fn all_beside() -> impl Iterator<Item = Variable> {
    [RUN, Variable::RANDOM, Variable::KEY, Variable::ROW_ID]
        .into_iter()
        .chain(Variable::SEARCH_METADATA)
}

#[derive(Clone)]
pub struct Flow<'a> {
    /// As long as nothing is open, the plan that gives the documents. They are held only once they must be.
    pub pending: Option<Plan>,
    pub runs: Vec<Run<'a>>,
    pub inexact: PathSet,
}

pub fn name_of(variable: Variable) -> &'static str {
    variable.system_name().unwrap_or("run")
}

pub fn field(name: &str) -> Expr {
    Expr::Path(Variable::ROOT, Path::from_iter([name.into()]))
}

pub fn beside(variable: Variable) -> (Name, Expr) {
    (
        name_of(variable).into(),
        Expr::Path(variable, Path::default()),
    )
}

pub fn run_of(row: Value<'_>) -> Option<usize> {
    row.get(name_of(RUN)).as_exact_i64().map(|run| run as usize)
}

pub fn in_sequence(rows: Vec<Value<'_>>) -> impl Iterator<Item = Run<'_>> {
    rows.into_iter()
        .map(|row| Run::new(vec![row], Reason::Order))
}

impl<'a> Flow<'a> {
    pub fn is_ordered(&self) -> bool {
        self.runs.iter().all(|run| run.rows.len() == 1)
    }

    pub fn rows(&mut self) -> impl Iterator<Item = &mut Value<'a>> {
        self.runs.iter_mut().flat_map(|run| &mut run.rows)
    }

    /// Makes it these rows, in any order.
    pub fn scatter(&mut self, rows: Vec<Value<'a>>) {
        self.pending = None;
        self.runs = Vec::from_iter((!rows.is_empty()).then(|| Run::new(rows, Reason::Order)));
    }

    pub fn open_paths(&mut self) -> PathSet {
        let mut open = PathSet::NONE;
        for row in self.rows() {
            collect_open(row.get(DOCUMENT), &mut Vec::new(), &mut open);
        }
        open
    }
}

impl<'a> Walk<'a, '_> {
    /// The rows that the stages make of a flow.
    pub fn execute(
        &self,
        flow: &Flow<'a>,
        stages: impl IntoIterator<Item = Stage>,
    ) -> Result<Vec<Value<'a>>> {
        let mut plan = flow.pending.clone().unwrap_or_else(|| {
            let numbered = flow
                .runs
                .iter()
                .zip(0..)
                .flat_map(|(run, number)| run.rows.iter().map(move |row| (row, number)));
            let rows = numbered.map(|(row, number)| {
                let others = row
                    .as_object()
                    .unwrap_or_default()
                    .iter()
                    .filter(|(name, _)| *name != name_of(RUN));
                Value::object(
                    self.arena,
                    others.copied().chain([(name_of(RUN), Value::Long(number))]),
                )
            });
            let rows = Expr::Constant(Constant::new(Value::Array(&rows.collect::<Vec<_>>())));
            let unpack =
                all_beside().map(|variable| Stage::Annotate(variable, field(name_of(variable))));
            let stages = unpack
                .chain([Stage::Replace(field(DOCUMENT), None)])
                .collect();
            Plan {
                origin: Origin::Documents(rows, None),
                stages,
            }
        });
        let row = Expr::Object(
            [(DOCUMENT.into(), Expr::root())]
                .into_iter()
                .chain(all_beside().map(beside))
                .collect(),
        );
        plan.stages
            .extend(stages.into_iter().chain([Stage::Replace(row, None)]));
        self.runner.collect(plan, self.arena)
    }

    pub fn hold(&self, flow: &mut Flow<'a>) -> Result<()> {
        if flow.pending.is_some() {
            flow.runs = in_sequence(self.execute(flow, [])?).collect();
            flow.pending = None;
        }
        Ok(())
    }

    /// Its runs, of bare documents.
    pub fn documents(&self, flow: &mut Flow<'a>) -> Result<Vec<Run<'a>>> {
        self.hold(flow)?;
        for row in flow.rows() {
            *row = row.get(DOCUMENT);
        }
        Ok(std::mem::take(&mut flow.runs))
    }

    /// Applies a stage whose every output comes from one input, and stays in that one's run.
    pub fn pass(&self, flow: &mut Flow<'a>, stage: &Stage) -> Result<()> {
        if let Some(plan) = &mut flow.pending {
            plan.stages.push(stage.clone());
            return Ok(());
        }
        let rows = self.execute(flow, [stage.clone()])?;
        let mut runs = Vec::new();
        for rows in rows.chunk_by(|&a, &b| run_of(a) == run_of(b)) {
            match &flow.runs[run_of(rows[0]).expect("it went in with one")] {
                Run { rows: before, .. } if before.len() == 1 => {
                    runs.extend(in_sequence(rows.to_vec()))
                }
                before if before.is_cut() => runs.push(Run {
                    rows: rows.to_vec(),
                    ..*before
                }),
                before => runs.push(Run::new(rows.to_vec(), before.reason)),
            }
        }
        flow.runs = runs;
        Ok(())
    }

    /// Leaves the order of the arrays at a path open.
    pub fn open_sets(&mut self, flow: &mut Flow<'a>, path: &[Name]) -> Result<()> {
        self.hold(flow)?;
        let path = [&[DOCUMENT.into()], path].concat();
        let arena = self.arena;
        for row in flow.rows() {
            *row = map_at(*row, &path, arena, &mut |set| {
                self.choices.add_set(set, arena)
            });
        }
        Ok(())
    }

    /// Follows aggrow's own choice on those paths.
    pub fn settle(&mut self, flow: &mut Flow<'a>, paths: PathSet) {
        self.doubt("a later stage depends on a choice that MongoDB leaves open");
        let paths = PathSet::Fields([(DOCUMENT.into(), paths)].into());
        for row in flow.rows() {
            *row = self.choices.settle(*row, &paths, self.arena);
        }
    }
}
