//! The pipeline of a `$lookup`, run for many outer documents at once.
//!
//! Each row carries its owner and that owner's variables. A sort and a group take the owner as their first key, and a
//! limit counts within it, so the rows of one owner stay together and in order.

use aggrow_column::{Batch, Column, Objects, Rows};
use aggrow_functions::{SortBy, SortKey};
use aggrow_plan::{Expr, Group, GroupKey, Lookup, Stage};
use aggrow_value::{Path, Result, Variable};
use arrow::buffer::BooleanBuffer;

use crate::expr::Scope;
use crate::group::group;
use crate::physical::StreamBuilder;
use crate::runtime::stream::{Collected, LazyStep, Step, TaskContext};
use crate::sort::arrange;
use crate::sort::keys::Keys;

/// `S` is a [`LazyStep`] until the join starts.
pub enum BodyStage<S = Step> {
    Rows(S),
    /// The rows `skip..end` of each owner, after a sort if there is one.
    Slice {
        by: Option<SortBy>,
        skip: u64,
        end: u64,
        context: TaskContext,
    },
    Group(Group, TaskContext),
}

/// Whether a stage can run for many owners at once.
fn is_shared(stage: &Stage, lookup: &Lookup) -> bool {
    match stage {
        Stage::Group(group) => group
            .accumulations
            .iter()
            .flat_map(|each| &each.n)
            .all(|n| n.as_constant().is_some()),
        Stage::GraphLookup(graph) => !graph.foreign.contains(&|expr| lookup.varies(expr)),
        Stage::Sort(_) | Stage::TopK(_) | Stage::Limit(_) | Stage::Skip(_) => true,
        _ => stage.is_row_wise(),
    }
}

/// `None` if the body must run for one owner at a time.
pub fn build(
    lookup: &Lookup,
    builder: &mut StreamBuilder,
) -> Result<Option<Vec<BodyStage<LazyStep>>>> {
    if !lookup
        .body
        .stages
        .iter()
        .all(|stage| is_shared(stage, lookup))
    {
        return Ok(None);
    }
    let build = |stage: &Stage| {
        let context = builder.operator(stage);
        let (by, skip, end) = match stage {
            Stage::Sort(sort) => (Some(sort.by.clone()), 0, u64::MAX),
            Stage::TopK(top) => (Some(top.sort.by.clone()), top.skip, top.k),
            Stage::Limit(count) => (None, 0, *count),
            Stage::Skip(count) => (None, *count, u64::MAX),
            Stage::Group(group) => return Ok(BodyStage::Group(group.clone(), context)),
            _ => return builder.step(stage.clone(), &context).map(BodyStage::Rows),
        };
        Ok(BodyStage::Slice {
            by,
            skip,
            end,
            context,
        })
    };
    lookup
        .body
        .stages
        .iter()
        .map(build)
        .collect::<Result<_>>()
        .map(Some)
}

impl BodyStage<LazyStep> {
    pub fn start(self) -> BodyStage {
        match self {
            BodyStage::Rows(step) => BodyStage::Rows(step()),
            BodyStage::Slice {
                by,
                skip,
                end,
                context,
            } => BodyStage::Slice {
                by,
                skip,
                end,
                context,
            },
            BodyStage::Group(group, context) => BodyStage::Group(group, context),
        }
    }
}

pub fn owners_of(batch: &Batch) -> Rows {
    let Column::Int(owners) = batch.metadata(Variable::OWNER) else {
        return Vec::new().into();
    };
    owners.values().iter().map(|&owner| owner as u32).collect()
}

/// Gives each row its owner, and the variables that the pipeline has defined for that owner.
pub fn with_owners(batch: Batch, owners: &Rows, outer: &Batch) -> Batch {
    let defined = outer
        .metadata
        .iter()
        .filter(|(variable, _)| *variable >= Variable::FIRST_DEFINED);
    let batch = defined.fold(batch, |batch, (variable, values)| {
        batch.with_metadata(*variable, values.take(owners))
    });
    batch.with_metadata(
        Variable::OWNER,
        Column::Int(
            owners
                .iter()
                .map(|&owner| owner as i32)
                .collect::<Vec<_>>()
                .into(),
        ),
    )
}

impl BodyStage {
    pub fn run(&self, mut batch: Batch, outer: &Batch) -> Result<Batch> {
        match self {
            _ if batch.is_empty() => Ok(batch),
            BodyStage::Rows(step) => Ok(Batch::concat(step(batch).collect::<Result<Vec<_>>>()?)),
            BodyStage::Slice {
                by,
                skip,
                end,
                context,
            } => {
                let owners = owners_of(&batch);
                let mut rows: Rows = (0..batch.len() as u32).collect();
                if let Some(by) = by {
                    let by = SortBy(
                        [SortKey::metadata(Variable::OWNER, false)]
                            .into_iter()
                            .chain(by.0.clone())
                            .collect(),
                    );
                    let keys = Keys::of(&by, &batch, false, &context.collation)?;
                    rows = arrange(&keys, batch.len(), 0..batch.len(), &context.collation);
                }
                let places = owners
                    .chunk_by(|a, b| a == b)
                    .flat_map(|run| 0..run.len() as u64);
                let kept: BooleanBuffer =
                    places.map(|place| (*skip..*end).contains(&place)).collect();
                batch = batch.take(&Rows::of(&kept).pick(&rows));
                context.metrics.count(batch.len());
                Ok(batch)
            }
            BodyStage::Group(stage, context) => grouped(stage, batch, outer, context),
        }
    }
}

fn grouped(stage: &Group, mut batch: Batch, outer: &Batch, context: &TaskContext) -> Result<Batch> {
    let variable = |variable| Expr::Path(variable, Path::default());
    let mut parts = stage.key.parts.clone();
    if let [only] = &mut parts[..] {
        // A key of one part takes missing as null, which it would not beside the owner.
        let keys = Scope::reading([&*only], &batch, context)
            .evaluate(only)?
            .missing_as_null();
        (batch, *only) = (
            batch.with_metadata(Variable::KEY, keys),
            variable(Variable::KEY),
        );
    }
    parts.insert(0, variable(Variable::OWNER));
    let names: Vec<_> = (0..parts.len())
        .map(|index| index.to_string().into())
        .collect();
    let key = GroupKey {
        parts,
        names: Some(names.clone()),
    };
    let mut order = stage.order.clone();
    order.iter_mut().for_each(|sort| {
        sort.by
            .0
            .insert(0, SortKey::metadata(Variable::OWNER, false))
    });
    let input = Collected {
        batches: vec![batch],
        error: None,
    }
    .stream();
    let groups = group(
        input,
        Group {
            key,
            order,
            accumulations: stage.accumulations.clone(),
        },
        context.clone(),
    );
    let groups = Collected::new(groups, context, "$lookup", "the groups of its pipeline")
        .whole()?
        .documents;
    let mut parts = names
        .into_iter()
        .map(|name| groups.descend(&["_id".into(), name]));
    let owners = owners_of(
        &Batch::new(groups.clone())
            .with_metadata(Variable::OWNER, parts.next().expect("it was added")),
    );
    let id = match &stage.key.names {
        Some(names) => {
            Objects::uniform(groups.len(), names.iter().cloned().zip(parts).collect()).into()
        }
        None => parts.next().expect("a key has a part"),
    };
    Ok(with_owners(
        Batch::new(crate::reshape::put(&groups, &["_id".into()], &id)?),
        &owners,
        outer,
    ))
}
