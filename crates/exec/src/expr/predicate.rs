//! `$match`: a query as a mask over a batch.
//!
//! The conditions of an `$and` or an `$or` are put in order once. The cheap ones go first, on all rows. The others see
//! only the rows that are left, and those that can fail go last, so that a plain condition guards an `$expr` beside it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::Batch;
use aggrow_functions::query::{Query, Test};
use aggrow_plan::{Predicate, PredicateExt};
use aggrow_value::{Collation, PathSet, Result};
use arrow::buffer::BooleanBuffer;

use super::compiled::{Compiler, PhysicalExpr};
use super::field_test::FieldTest;
use super::kernels::truth;
use super::node::joined;
use super::scope::Scope;
use super::short_circuit::ShortCircuit;
use crate::runtime::context::TaskContext;

/// A compiled query. Cheap to clone.
#[derive(Clone, Debug)]
pub struct PhysicalPredicate {
    condition: Arc<Condition>,
    paths: Arc<PathSet>,
}

impl PhysicalPredicate {
    pub fn compile(predicate: &Predicate, collation: &Collation) -> PhysicalPredicate {
        let mut compiler = Compiler::new(predicate.expressions(), collation);
        PhysicalPredicate {
            condition: Arc::new(Condition::compile(predicate, &mut compiler)),
            paths: Arc::new(predicate.paths()),
        }
    }

    /// What it reads of the document.
    pub fn paths(&self) -> PathSet {
        PathSet::clone(&self.paths)
    }

    /// Which rows match.
    pub fn mask(&self, batch: &Batch, context: &TaskContext) -> Result<BooleanBuffer> {
        self.condition
            .mask(&Scope::opening(&self.paths, batch, context))
    }
}

/// The conditions are in the order in which they run.
impl Display for PhysicalPredicate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.condition.fmt(f)
    }
}

#[derive(Debug)]
enum Condition {
    /// `$or` if a true operand is `decisive`, `$and` if a false one is.
    Connective {
        operands: Vec<Operand>,
        decisive: bool,
    },
    Not(Box<Condition>),
    Field(FieldTest),
    Expr(PhysicalExpr),
}

#[derive(Debug)]
struct Operand {
    condition: Condition,
    is_cheap: bool,
}

impl Condition {
    fn compile(query: &Predicate, compiler: &mut Compiler) -> Condition {
        match query {
            Query::And(queries) | Query::Or(queries) => {
                let mut ordered: Vec<_> = queries.iter().collect();
                ordered.sort_by_cached_key(|query| (query.can_fail(), !is_cheap(query)));
                let operands = ordered.into_iter().map(|query| Operand {
                    condition: Condition::compile(query, compiler),
                    is_cheap: is_cheap(query),
                });
                Condition::Connective {
                    operands: operands.collect(),
                    decisive: matches!(query, Query::Or(_)),
                }
            }
            Query::Not(query) => Condition::Not(Box::new(Condition::compile(query, compiler))),
            Query::Field(path, test) => Condition::Field(FieldTest::new(path, test)),
            Query::Expr(expr) => Condition::Expr(compiler.compile(expr)),
        }
    }

    fn mask(&self, scope: &Scope<'_>) -> Result<BooleanBuffer> {
        match self {
            Condition::Connective { operands, decisive } => {
                let mut rows = ShortCircuit::new(scope, *decisive);
                for operand in operands {
                    let test = |scope: &Scope<'_>| operand.condition.mask(scope);
                    if rows.is_decided() {
                        break;
                    } else if operand.is_cheap {
                        rows.test_all(test)?;
                    } else {
                        rows.test_undecided(test)?;
                    }
                }
                Ok(rows.finish())
            }
            Condition::Not(condition) => Ok(!&condition.mask(scope)?),
            Condition::Field(test) => test.mask(scope),
            Condition::Expr(expr) => Ok(truth(&expr.evaluate(scope)?)),
        }
    }
}

fn is_cheap(query: &Predicate) -> bool {
    match query {
        Query::Not(query) => is_cheap(query),
        Query::Field(_, test) => matches!(test, Test::Compare(..) | Test::Exists),
        _ => false,
    }
}

impl Display for Condition {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Condition::Connective { operands, decisive } if operands.is_empty() => {
                (!decisive).fmt(f)
            }
            Condition::Connective { operands, decisive } => {
                let word = if *decisive { " or " } else { " and " };
                write!(
                    f,
                    "({})",
                    joined(operands.iter().map(|operand| &operand.condition), word)
                )
            }
            Condition::Not(condition) => write!(f, "not {condition}"),
            Condition::Field(test) => test.fmt(f),
            Condition::Expr(expr) => expr.fmt(f),
        }
    }
}
