//! The pipeline of a `$lookup`, run for many outer documents at once.
//!
//! Each row carries its *owner*, which is the outer row that it is paired with, and that owner's variables. A sort and a
//! group take the owner as their first key, and a limit counts within it. So the rows of one owner stay together and in
//! order.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Objects, Rows};
use aggrow_functions::SortBy;
use aggrow_value::{Name, Result, Variable};
use arrow::buffer::BooleanBuffer;

use crate::expr::PhysicalExpr;
use crate::operators::aggregate::{AggregateSink, HashAggregate};
use crate::operators::filter::Filter;
use crate::primitives::paths::put;
use crate::primitives::sort::{SortKeys, sort_indices};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::sink::run_sink;
use crate::runtime::transform::Transform;

pub struct BodyStage {
    pub operator: BodyOperator,
    pub context: TaskContext,
}

pub enum BodyOperator {
    /// A filter that comes first. Most pairs get no further, so the join runs it on only the columns that it reads.
    PairFilter(Arc<Filter>),
    Transform(Arc<dyn Transform>),
    Slice(Arc<OwnerSlice>),
    Group(Arc<OwnerGroup>),
}

/// Some places among the rows of each owner.
pub struct OwnerSlice {
    /// Their order, if it is not that of the input. Its first key is the owner.
    pub by: Option<SortBy>,
    pub places: Range<u64>,
}

/// A `$group` of each owner's rows.
pub struct OwnerGroup {
    /// A key of one part takes missing as null, which it would not beside the owner. So it is computed first, and the
    /// aggregate finds it in [`Variable::KEY`].
    pub only_key: Option<PhysicalExpr>,
    /// Its key is an object of the owner and then the stage's own parts.
    pub aggregate: Arc<HashAggregate>,
    /// The names of those parts in the stage's own key, if that is an object.
    pub key_names: Option<Vec<Name>>,
}

fn owner_rows(owners: &Column) -> Rows {
    match owners {
        Column::Int(owners) => owners.values().iter().map(|&owner| owner as u32).collect(),
        // A batch with no rows has no types.
        _ => Vec::new().into(),
    }
}

pub fn owners_of(batch: &Batch) -> Rows {
    owner_rows(&batch.metadata(Variable::OWNER))
}

/// The variables that the pipeline has defined for outer rows.
pub fn defined_variables(outer: &Batch) -> impl Iterator<Item = &(Variable, Column)> {
    outer
        .metadata
        .iter()
        .filter(|(variable, _)| *variable >= Variable::FIRST_DEFINED)
}

/// Gives each row its owner, and that owner's variables.
pub fn with_owners(mut batch: Batch, owners: &Rows, outer: &Batch) -> Batch {
    for (variable, values) in defined_variables(outer) {
        batch = batch.with_metadata(*variable, values.take(owners));
    }
    let owners = Vec::from_iter(owners.iter().map(|&owner| owner as i32));
    batch.with_metadata(Variable::OWNER, Column::Int(owners.into()))
}

impl BodyStage {
    /// See [`Transform::open`].
    pub fn open(&self) {
        if let BodyOperator::Transform(transform) = &self.operator {
            self.context.metrics.timed(|| transform.open(&self.context));
        }
    }

    pub fn run(&self, batch: Batch, outer: &Batch) -> Result<Batch> {
        if batch.is_empty() {
            return Ok(batch);
        }
        let context = &self.context;
        let output = context.metrics.timed(|| match &self.operator {
            BodyOperator::PairFilter(_) => unreachable!("the join runs it"),
            BodyOperator::Transform(transform) => {
                let batches = transform.clone().transform(batch, context);
                batches.collect::<Result<Vec<_>>>().map(Batch::concat)
            }
            BodyOperator::Slice(slice) => slice.apply(&batch, context),
            BodyOperator::Group(group) => group.apply(batch, outer, context),
        })?;
        context.metrics.count_rows(output.len());
        Ok(output)
    }
}

impl OwnerSlice {
    fn apply(&self, batch: &Batch, context: &TaskContext) -> Result<Batch> {
        let order: Rows = match &self.by {
            Some(by) => sort_indices(
                &SortKeys::of(by, batch, false, &context.collation)?,
                &context.collation,
            ),
            None => (0..batch.len() as u32).collect(),
        };
        let owners = owners_of(batch);
        let places = owners
            .chunk_by(|a, b| a == b)
            .flat_map(|run| 0..run.len() as u64);
        let is_kept: BooleanBuffer = places.map(|place| self.places.contains(&place)).collect();
        Ok(batch.take(&Rows::of(&is_kept).pick(&order)))
    }
}

impl OwnerGroup {
    fn apply(&self, mut batch: Batch, outer: &Batch, context: &TaskContext) -> Result<Batch> {
        if let Some(key) = &self.only_key {
            let keys = key.evaluate_on(&batch, context)?.missing_as_null();
            batch = batch.with_metadata(Variable::KEY, keys);
        }
        let input = Materialized::of(vec![batch]).into_stream();
        let groups = run_sink(
            AggregateSink::new(&self.aggregate, context),
            input,
            context.clone(),
        );
        let groups =
            Materialized::collect(groups, context, "$lookup", "the groups of its pipeline")
                .into_batch()?
                .documents;
        let names = self.aggregate.key_names.iter().flatten();
        let mut parts: Vec<Column> = names
            .map(|name| groups.descend(&["_id".into(), name.clone()]))
            .collect();
        let owners = owner_rows(&parts.remove(0));
        let ids = match &self.key_names {
            Some(names) => {
                Objects::uniform(groups.len(), names.iter().cloned().zip(parts).collect()).into()
            }
            None => parts.remove(0),
        };
        let documents = put(&groups, &["_id".into()], &ids)?;
        Ok(with_owners(Batch::new(documents), &owners, outer))
    }
}
