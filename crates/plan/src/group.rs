//! The `$group` stage of a plan.

use aggrow_functions::SortBy;
use aggrow_functions::accumulators::Accumulator;
use aggrow_value::{Constant, Name, PathSet, Span};

use crate::Expr;

#[derive(Clone, Debug)]
pub struct Group {
    pub key: GroupKey,
    pub accumulations: Vec<Accumulation>,
    /// Whether groups must come out in the order of their first documents.
    pub ordered: bool,
}

/// The `_id` of a group, as one or more parts.
#[derive(Clone, Debug)]
pub struct GroupKey {
    pub parts: Vec<Expr>,
    /// The parts' names, if the key is an object of them.
    pub names: Option<Vec<Name>>,
}

/// One output field.
#[derive(Clone, Debug)]
pub struct Accumulation {
    pub name: Name,
    pub accumulator: &'static Accumulator,
    pub input: Expr,
    /// How many to pick. Its document is the group's key.
    pub n: Option<Expr>,
    pub sort_by: Option<SortBy>,
    /// What a function of the collected values takes after them: the `p` of `$percentile`.
    pub parameter: Option<Constant>,
    pub span: Option<Span>,
}

impl Group {
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        let arguments = self.accumulations.iter_mut().flat_map(|each| [&mut each.input].into_iter().chain(&mut each.n));
        self.key.parts.iter_mut().chain(arguments).collect()
    }

    /// What the stage reads of a document.
    pub fn paths(&self) -> PathSet {
        let mut paths = PathSet::NONE;
        self.key.parts.iter().for_each(|part| part.collect_paths(&mut paths));
        for accumulation in &self.accumulations {
            accumulation.input.collect_paths(&mut paths);
            accumulation.sort_by.iter().for_each(|sort_by| sort_by.collect_paths(&mut paths));
        }
        paths
    }
}
