//! The plans of `$group` and `$bucketAuto`. The stages that are short for a group, such as `$count` and `$sortByCount`,
//! end here too, so the executor knows only these two.

use aggrow_functions::SortBy;
use aggrow_functions::accumulators::{Accumulator, Method, constant_count_to_pick};
use aggrow_functions::buckets::Granularity;
use aggrow_value::{Constant, Name, PathSet, Span};

use crate::{Expr, Sort};

#[derive(Clone, Debug)]
pub struct Group {
    pub key: GroupKey,
    pub accumulations: Vec<Accumulation>,
    /// A sort that the input has not had, but counts as having had. No accumulation collects its values.
    pub order: Option<Sort>,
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

/// Groups of about equal size, by the order of a key.
#[derive(Clone, Debug)]
pub struct BucketAuto {
    pub key: Expr,
    pub count: usize,
    pub granularity: Option<Granularity>,
    pub accumulations: Vec<Accumulation>,
    pub span: Option<Span>,
}

impl Accumulation {
    /// Whether it may refuse a value that its input gives.
    pub fn can_refuse(&self) -> bool {
        matches!(
            self.accumulator.name,
            "$mergeObjects" | "$concatArrays" | "$setUnion"
        ) || self.sort_by.as_ref().is_some_and(SortBy::can_fail)
            || self.n.as_ref().is_some_and(|n| n.as_constant().is_none())
    }

    /// Whether it may fail in any way: for a value, in its input, or for its `n`.
    pub fn can_fail(&self) -> bool {
        let is_invalid = |n: &Expr| match (self.accumulator.method, n.as_constant()) {
            (Method::Pick(pick), Some(n)) => {
                constant_count_to_pick(self.accumulator.name, pick, n.get()).is_err()
            }
            _ => true,
        };
        self.can_refuse() || self.input.can_fail() || self.n.as_ref().is_some_and(is_invalid)
    }

    /// Adds what it reads of a document.
    pub fn collect_paths(&self, paths: &mut PathSet) {
        self.input.collect_paths(paths);
        if let Some(sort_by) = &self.sort_by {
            sort_by.collect_paths(paths);
        }
    }
}

impl Group {
    /// What the stage reads of a document.
    pub fn paths(&self) -> PathSet {
        let mut paths = PathSet::NONE;
        if let Some(sort) = &self.order {
            sort.by.collect_paths(&mut paths);
        }
        for part in &self.key.parts {
            part.collect_paths(&mut paths);
        }
        for accumulation in &self.accumulations {
            accumulation.collect_paths(&mut paths);
        }
        paths
    }
}
