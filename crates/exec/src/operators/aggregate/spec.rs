//! A hash aggregate as the planner has chosen it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Column, Objects};
use aggrow_functions::accumulators::Pick;
use aggrow_functions::{Function, SortBy};
use aggrow_plan::Sort;
use aggrow_value::{Constant, Name, PathSet, Span};

use crate::expr::PhysicalExpr;

pub struct HashAggregate {
    /// The parts of the `_id`, and their names if it is an object of them.
    pub keys: Vec<PhysicalExpr>,
    pub key_names: Option<Vec<Name>>,
    pub functions: Vec<AggregateFunction>,
    /// A sort that the input has not had, but counts as having had.
    pub order: Option<Sort>,
    /// Whether that sort starts with the group's key, which then ties within each group and is compared last there.
    pub order_starts_with_key: bool,
    /// What it reads of a document.
    pub paths: PathSet,
    /// Whether the results carry the keys of their order as metadata, for a sort in another process.
    pub emits_order: bool,
}

/// One output field.
pub struct AggregateFunction {
    pub field: Name,
    /// As the pipeline names it.
    pub accumulator: &'static str,
    pub input: PhysicalExpr,
    pub algorithm: Algorithm,
    pub span: Option<Span>,
}

pub enum Algorithm {
    Sum,
    Average,
    Heaps(Arc<Heaps>),
    Deviation {
        is_sample: bool,
    },
    /// With the definition of `$mergeObjects`.
    MergeObjects(&'static Function),
    Collect(Collection),
}

/// What is kept of each group's values, and what is made of them.
#[derive(Clone)]
pub enum Collection {
    Values,
    DistinctValues,
    /// The items of arrays. This and the next have the definition of the accumulator.
    Items(&'static Function),
    DistinctItems(&'static Function),
    /// The numbers, of which a function computes the result.
    Numbers {
        function: &'static Function,
        parameter: Option<Constant>,
    },
}

impl Collection {
    pub fn is_distinct(&self) -> bool {
        matches!(
            self,
            Collection::DistinctValues | Collection::DistinctItems(_)
        )
    }
}

/// The best n rows of each group.
pub struct Heaps {
    pub pick: Pick,
    pub size: HeapSize,
    pub sort_by: Option<SortBy>,
    /// Whether the output is computed only for the rows that may win.
    pub defers_output: bool,
    /// Whether numbers and dates need only a running minimum or maximum.
    pub keeps_extremes: bool,
}

pub enum HeapSize {
    One,
    Constant(Constant),
    /// Its document is the group's key.
    PerGroup(PhysicalExpr),
}

impl HashAggregate {
    /// The `_id` that the parts of a key make.
    pub fn id(&self, mut parts: Vec<Column>) -> Column {
        match &self.key_names {
            Some(names) => {
                Objects::uniform(parts[0].len(), names.iter().cloned().zip(parts).collect()).into()
            }
            None => parts.remove(0),
        }
    }
}

impl Display for HashAggregate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.key_names {
            Some(names) => {
                let parts = names
                    .iter()
                    .zip(&self.keys)
                    .map(|(name, key)| format!("{name}: {key}"));
                write!(
                    f,
                    "HashAggregate _id={{{}}}",
                    Vec::from_iter(parts).join(", ")
                )?;
            }
            None => write!(f, "HashAggregate _id={}", self.keys[0])?,
        }
        if let Some(sort) = &self.order {
            write!(f, " in order {}", sort.by)?;
        }
        self.functions
            .iter()
            .try_for_each(|function| write!(f, ", {}={function}", function.field))
    }
}

impl Display for AggregateFunction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}", self.accumulator, self.input)?;
        match &self.algorithm {
            Algorithm::Sum | Algorithm::Average => f.write_str(") using running sums"),
            Algorithm::Heaps(heaps) => heaps.fmt(f),
            Algorithm::Deviation { .. } => f.write_str(") using running moments"),
            Algorithm::MergeObjects(_) => f.write_str(") using the last value of each field"),
            Algorithm::Collect(kept) if kept.is_distinct() => {
                f.write_str(") using all distinct values")
            }
            Algorithm::Collect(_) => f.write_str(") using all values"),
        }
    }
}

/// The rest of its function's line.
impl Display for Heaps {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.size {
            HeapSize::One => {}
            HeapSize::Constant(n) => write!(f, ", n={}", n.get())?,
            HeapSize::PerGroup(n) => write!(f, ", n={n}")?,
        }
        if let Some(by) = &self.sort_by {
            write!(f, ", by={by}")?;
        }
        f.write_str(match self {
            Heaps {
                keeps_extremes: true,
                ..
            } => ") using running extremes",
            Heaps {
                defers_output: true,
                ..
            } => ") using grouped heaps with late output",
            _ => ") using grouped heaps",
        })
    }
}
