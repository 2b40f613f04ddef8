//! Expressions, predicates and projections in the form in which operators hold them.

use std::fmt;

use aggrow_column::{Batch, Column};
use aggrow_plan::{Expr, Predicate, PredicateExt, Projection};
use aggrow_value::{Collation, PathSet, Result};
use arrow::buffer::BooleanBuffer;

use super::{Scope, predicate, projection};
use crate::runtime::stream::TaskContext;

/// Compiles the expressions of one operator.
pub struct Compiler;

impl Compiler {
    /// `exprs` are all that the operator will compile, and evaluate in one scope.
    pub fn new<'e>(_exprs: impl IntoIterator<Item = &'e Expr>, _collation: &Collation) -> Compiler {
        Compiler
    }

    pub fn compile(&mut self, expr: &Expr) -> PhysicalExpr {
        PhysicalExpr(expr.clone())
    }
}

#[derive(Clone, Debug)]
pub struct PhysicalExpr(Expr);

impl PhysicalExpr {
    /// An expression that shares nothing with another.
    pub fn compile(expr: &Expr, collation: &Collation) -> PhysicalExpr {
        Compiler::new([expr], collation).compile(expr)
    }

    /// A value for each row. An error means that some row fails; with no rows there is none.
    pub fn evaluate(&self, scope: &Scope<'_>) -> Result<Column> {
        scope.evaluate(&self.0)
    }

    /// The same, for a caller who tries fewer rows itself when these make too much.
    pub fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        scope.compute(&self.0)
    }

    /// What it reads of the document.
    pub fn paths(&self) -> PathSet {
        let mut paths = PathSet::NONE;
        self.0.collect_paths(&mut paths);
        paths
    }

    /// Evaluates it alone on a batch.
    pub fn evaluate_on(&self, batch: &Batch, context: &TaskContext) -> Result<Column> {
        self.evaluate(&Scope::opening(&self.paths(), batch, context))
    }
}

impl fmt::Display for PhysicalExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug)]
pub struct PhysicalPredicate(Predicate);

impl PhysicalPredicate {
    pub fn compile(predicate: &Predicate, _collation: &Collation) -> PhysicalPredicate {
        PhysicalPredicate(predicate.clone())
    }

    /// What it reads of the document.
    pub fn paths(&self) -> PathSet {
        self.0.paths()
    }

    /// Which rows match.
    pub fn mask(&self, batch: &Batch, context: &TaskContext) -> Result<BooleanBuffer> {
        predicate::mask(&self.0, batch, context)
    }
}

#[derive(Clone, Debug)]
pub struct PhysicalProjection(Projection);

impl PhysicalProjection {
    pub fn compile(projection: &Projection, _collation: &Collation) -> PhysicalProjection {
        PhysicalProjection(projection.clone())
    }

    pub fn apply(&self, batch: &Batch, context: &TaskContext) -> Result<Batch> {
        projection::project(&self.0, batch, context)
    }
}
