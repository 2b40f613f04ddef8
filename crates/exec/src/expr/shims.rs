//! Evaluates logical forms by compiling them for each call, for the operators that do not hold compiled ones.

use aggrow_column::{Batch, Column};
use aggrow_plan::{Expr, Predicate, Projection};
use aggrow_value::{PathSet, Result};
use arrow::buffer::BooleanBuffer;

use super::{PhysicalExpr, PhysicalPredicate, PhysicalProjection, Scope};
use crate::runtime::stream::TaskContext;

impl<'a> Scope<'a> {
    pub fn evaluate(&self, expr: &Expr) -> Result<Column> {
        PhysicalExpr::compile(expr, self.collation).evaluate(self)
    }

    pub fn compute(&self, expr: &Expr) -> Result<Column> {
        PhysicalExpr::compile(expr, self.collation).compute(self)
    }

    pub fn evaluate_all(&self, exprs: &[Expr]) -> Result<Vec<Column>> {
        exprs.iter().map(|expr| self.evaluate(expr)).collect()
    }

    pub fn reading<'e>(
        exprs: impl IntoIterator<Item = &'e Expr>,
        batch: &Batch,
        context: &'a TaskContext,
    ) -> Scope<'a> {
        let mut paths = PathSet::NONE;
        for expr in exprs {
            expr.collect_paths(&mut paths);
        }
        Scope::opening(&paths, batch, context)
    }
}

pub fn mask(predicate: &Predicate, batch: &Batch, context: &TaskContext) -> Result<BooleanBuffer> {
    PhysicalPredicate::compile(predicate, &context.collation).mask(batch, context)
}

pub fn project(projection: &Projection, batch: &Batch, context: &TaskContext) -> Result<Batch> {
    PhysicalProjection::compile(projection, &context.collation).apply(batch, context)
}
