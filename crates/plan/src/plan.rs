//! The logical plan: where documents come from, and the stages that they pass through.

use aggrow_functions::SortBy;
use aggrow_value::{Collation, Path, PathSet, Span};

use crate::{Expr, Group, Predicate, PredicateExt, Projection};

#[derive(Clone, Debug)]
pub struct Plan {
    pub origin: Origin,
    pub stages: Vec<Stage>,
    pub collation: Collation,
}

#[derive(Clone, Debug)]
pub enum Origin {
    Scan(Scan),
    /// `$documents`: an expression that gives an array of objects.
    Documents(Expr, Option<Span>),
}

#[derive(Clone, Debug)]
pub struct Scan {
    /// `None` if the pipeline names no collection, and reads the caller's input.
    pub collection: Option<String>,
    /// What the stages need of each document.
    pub paths: PathSet,
    /// Drops documents as they are read. It cannot fail.
    pub filter: Option<Predicate>,
}

#[derive(Clone, Debug)]
pub enum Stage {
    Match(Predicate),
    Project(Projection),
    Unwind(Unwind),
    Group(Group),
    Sort(Sort),
    TopK(TopK),
    Limit(u64),
    Skip(u64),
}

#[derive(Clone, Debug)]
pub struct Unwind {
    pub path: Path,
    /// Whether a document with no items there stays.
    pub preserve: bool,
    /// Where to put each item's index.
    pub index: Option<Path>,
}

#[derive(Clone, Debug)]
pub struct Sort {
    pub by: SortBy,
    /// What later stages need, and the sort must therefore carry.
    pub keep: PathSet,
    pub span: Option<Span>,
}

/// The documents `skip..k` of a sort.
#[derive(Clone, Debug)]
pub struct TopK {
    pub sort: Sort,
    pub k: u64,
    pub skip: u64,
    /// Whether the scan reads only the sort keys, and `sort.keep` is fetched for the winners alone.
    pub fetch_late: bool,
}

impl Stage {
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Stage::Match(predicate) => predicate.expressions_mut(),
            Stage::Project(projection) => projection.expressions.iter_mut().collect(),
            Stage::Group(group) => group.expressions_mut(),
            Stage::Unwind(_) | Stage::Sort(_) | Stage::TopK(_) | Stage::Limit(_) | Stage::Skip(_) => Vec::new(),
        }
    }

    /// What the stage must read of its input to give those parts of its output.
    pub fn input_paths(&self, mut output: PathSet) -> PathSet {
        match self {
            Stage::Project(projection) => return projection.input_paths(&output),
            Stage::Group(group) => return group.paths(),
            Stage::Match(predicate) => predicate.collect_paths(&mut output),
            Stage::Unwind(unwind) => output.insert_under(&unwind.path, &PathSet::NONE),
            Stage::Sort(sort) | Stage::TopK(TopK { sort, .. }) => sort.by.collect_paths(&mut output),
            Stage::Limit(_) | Stage::Skip(_) => {}
        }
        output
    }
}
