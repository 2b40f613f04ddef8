//! The pipeline of a `$lookup`, run for many outer documents at once.
//!
//! Each row carries its *owner*, which is the outer row that it is paired with, and that owner's variables. A sort and a
//! group take the owner as their first key, and a limit counts within it. So the rows of one owner stay together and in
//! order.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column, Objects, Rows};
use aggrow_functions::SortBy;
use aggrow_value::{Code, Name, Result, Variable, ensure};
use arrow::buffer::BooleanBuffer;

use super::pieces::is_later_piece;
use super::sizes::admit_batch;
use crate::expr::PhysicalExpr;
use crate::operators::aggregate::{AggregateSink, HashAggregate};
use crate::operators::filter::Filter;
use crate::primitives::paths::put;
use crate::primitives::sort::{SortKeys, sort_indices};
use crate::runtime::bounded::bounded;
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::ordered::batches_in_order;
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
    /// The lookups' variables that it does not read.
    pub unread_variables: Vec<Variable>,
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

/// The variables that a lookup's pipeline reads, with a value for each outer row.
pub type Variables = [(Variable, Column)];

/// Gives each row its owner, and that owner's variables.
pub fn with_owners(mut batch: Batch, owners: &Rows, variables: &Variables) -> Batch {
    for (variable, values) in variables {
        batch = batch.with_metadata(*variable, values.take(owners));
    }
    let owners = Vec::from_iter(owners.iter().map(|&owner| owner as i32));
    batch.with_metadata(Variable::OWNER, Column::Int(owners.into()))
}

impl BodyStage {
    /// It fails with the code of the memory limit if its output is too large for one batch.
    pub fn run(&self, batch: Batch, variables: &Variables) -> Result<Batch> {
        if batch.is_empty() {
            return Ok(batch);
        }
        let context = &self.context;
        let output = context.metrics.timed(|| match &self.operator {
            BodyOperator::PairFilter(_) => unreachable!("the join runs it"),
            BodyOperator::Transform(transform) => {
                one_batch(transform.clone().transform(batch, context), context)
            }
            BodyOperator::Slice(slice) => slice.apply(&batch, context),
            BodyOperator::Group(group) => group.apply(batch, variables, context),
        })?;
        context.metrics.count_rows(output.len());
        Ok(output)
    }
}

/// Joins the output of a stage, which may have multiplied its rows or their size.
fn one_batch(batches: Batches, context: &TaskContext) -> Result<Batch> {
    let mut all = Vec::new();
    let mut bytes = 0;
    for batch in batches {
        let batch = batch?;
        ensure!(
            !is_later_piece(&batch),
            Code::EXCEEDED_MEMORY_LIMIT,
            "the pieces of an array must stay in batches of their own"
        );
        let metadata = batch.metadata.iter().map(|(_, values)| values.cell_bytes());
        bytes += batch.documents.written_bytes() + batch.len() * metadata.sum::<usize>();
        admit_batch(bytes, context)?;
        all.push(batch);
    }
    Ok(Batch::concat(all))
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
    fn apply(
        &self,
        mut batch: Batch,
        variables: &Variables,
        context: &TaskContext,
    ) -> Result<Batch> {
        if let Some(key) = &self.only_key {
            let keys = key.evaluate_on(&batch, context)?.missing_as_null();
            batch = batch.with_metadata(Variable::KEY, keys);
        }
        for variable in &self.unread_variables {
            batch = batch.without_metadata(*variable);
        }
        let input = bounded(Materialized::of(vec![batch]).into_stream(), context);
        let groups = run_sink(
            AggregateSink::new(&self.aggregate, context),
            input,
            context.clone(),
        );
        let groups = one_batch(batches_in_order(groups, context), context)?.documents;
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
        Ok(with_owners(Batch::new(documents), &owners, variables))
    }
}
