//! A `$lookup` as the planner has chosen to run it.

use std::fmt::{self, Display, Formatter};

use aggrow_plan::Expr;
use aggrow_value::{Error, Path, PathSet, Span, Variable};

use crate::expr::PhysicalExpr;

pub struct Join {
    pub strategy: JoinStrategy,
    pub condition: JoinCondition,
    /// Whether the body can run for many outer rows at once.
    pub is_batched: bool,
    /// Whether equal keys and variables give equal results. They do not with `$rand` or `$sample`.
    pub is_deterministic: bool,
    /// Whether the body has a join of its own, whose work does not show in the size of the matches.
    pub has_inner_join: bool,
    /// Whether the next stage unwinds the output, so that a large array may come in pieces.
    pub is_unwound: bool,
    /// Whether that stage also drops the documents without a match, and needs no index. Then a single match needs no array.
    pub is_inner: bool,
    /// The `$limit` with which the body starts. No key needs more rows.
    pub match_limit: Option<u32>,
    /// Whether the body is nothing, or only that limit.
    pub gives_matches: bool,
    /// Each reads the outer document.
    pub variables: Vec<(Variable, PhysicalExpr)>,
    /// Which of those, and of the enclosing lookups' variables, the pipeline reads apart from the condition.
    pub read_variables: Vec<Variable>,
    /// What the variables and the condition read of an outer document.
    pub outer_paths: PathSet,
    /// What the condition reads of a foreign one.
    pub foreign_paths: PathSet,
    /// What is needed of a foreign one once it is indexed.
    pub kept_paths: PathSet,
    pub output: Path,
    /// Expressions of the pipeline that may fail on its variables alone. Before it runs for one document, they are
    /// checked with that document's values, as MongoDB does.
    pub checked_expressions: Vec<Expr>,
    /// A constant inside that fails, and does so only if a document arrives.
    pub failure: Option<Error>,
    pub span: Option<Span>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JoinStrategy {
    /// The foreign plan runs once, and its rows are indexed by the condition's keys.
    Hash,
    /// It runs once, and every foreign row goes with every outer one.
    NestedLoop,
    /// It depends on the outer document, and runs again for each.
    Correlated,
}

/// Which foreign rows go with an outer one. Its outer expressions read the lookup's variables.
pub enum JoinCondition {
    All,
    /// A value at the local path matches at the foreign one, as in a query.
    Fields {
        local: Path,
        foreign: Path,
    },
    /// Each outer expression equals the foreign one in its place.
    Equal {
        outer: Vec<PhysicalExpr>,
        foreign: Vec<PhysicalExpr>,
    },
    /// The foreign expression is an item of the outer one.
    InOuter {
        outer: PhysicalExpr,
        foreign: PhysicalExpr,
    },
    /// The outer expression is an item of the foreign one.
    InForeign {
        outer: PhysicalExpr,
        foreign: PhysicalExpr,
    },
}

impl JoinCondition {
    /// How many values make a key. `None` if there is no key.
    pub fn key_parts(&self) -> Option<usize> {
        match self {
            JoinCondition::All => None,
            JoinCondition::Equal { outer, .. } => Some(outer.len()),
            _ => Some(1),
        }
    }
}

impl Display for Join {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let name = match self.strategy {
            JoinStrategy::Hash => "HashJoin",
            JoinStrategy::NestedLoop => "NestedLoopJoin",
            JoinStrategy::Correlated => "CorrelatedJoin",
        };
        write!(f, "{name} as={}", self.output)?;
        match &self.condition {
            JoinCondition::All => {}
            JoinCondition::Fields { local, foreign } => write!(f, " on=[{local} = {foreign}]")?,
            JoinCondition::Equal { outer, foreign } => {
                let pairs = outer
                    .iter()
                    .zip(foreign)
                    .map(|(outer, foreign)| format!("{outer} = {foreign}"));
                write!(f, " on=[{}]", Vec::from_iter(pairs).join(", "))?;
            }
            JoinCondition::InOuter { outer, foreign } => write!(f, " on=[{foreign} in {outer}]")?,
            JoinCondition::InForeign { outer, foreign } => write!(f, " on=[{outer} in {foreign}]")?,
        }
        for (variable, value) in &self.variables {
            write!(f, ", {variable}={value}")?;
        }
        if !self.is_batched {
            f.write_str(", one document at a time")?;
        }
        Ok(())
    }
}
