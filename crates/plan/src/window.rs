//! `$setWindowFields` and `$densify`. Both follow a sort, which is a stage of its own.

use aggrow_functions::SortBy;
use aggrow_functions::dates::TimeUnit;
use aggrow_value::{Constant, Decimal, Path, PathSet, Span, Value};

use crate::{Accumulation, Expr, Fields};

#[derive(Clone, Debug)]
pub struct Window {
    /// Whether documents carry their partition as [`Variable::KEY`](aggrow_value::Variable::KEY).
    pub is_partitioned: bool,
    /// The order within a partition.
    pub sort_by: SortBy,
    pub outputs: Vec<WindowOutput>,
    /// Where the outputs go, by their indexes.
    pub fields: Fields,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub struct WindowOutput {
    pub name: &'static str,
    pub function: WindowFunction,
    pub input: Expr,
    pub frame: Frame,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum WindowFunction {
    /// An accumulator of `$group`, with its constant `n`. Its input is the output's.
    Accumulate(Box<Accumulation>, usize),
    Covariance {
        is_sample: bool,
    },
    /// With the milliseconds in its unit, if the sort is by date.
    Derivative(Option<i64>),
    Integral(Option<i64>),
    /// `$minMaxScaler`, with the least and the greatest result.
    Scale(Constant, Constant),
    Rank {
        is_dense: bool,
    },
    DocumentNumber,
    Shift {
        by: i32,
        default: Constant,
    },
    /// `$locf`.
    CarryForward,
    LinearFill,
    /// `$expMovingAvg`, with the weight of the newest value.
    MovingAverage(Decimal),
}

/// The documents of a partition that a function sees.
#[derive(Clone, Debug)]
pub struct Frame {
    pub unit: FrameUnit,
    pub lower: Bound,
    pub upper: Bound,
}

#[derive(Clone, Debug)]
pub enum Bound {
    /// The partition's end.
    Unbounded,
    /// The current document itself, even among others with the same sort key.
    Current,
    Distance(Constant),
}

impl Bound {
    pub fn distance(&self) -> Option<Value<'_>> {
        match self {
            Bound::Unbounded => None,
            Bound::Current => Some(Value::Int(0)),
            Bound::Distance(distance) => Some(distance.get()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameUnit {
    Documents,
    /// Differences of the sort key, which is a number.
    Range,
    Time(TimeUnit),
}

impl Frame {
    pub const WHOLE: Frame = Frame {
        unit: FrameUnit::Documents,
        lower: Bound::Unbounded,
        upper: Bound::Unbounded,
    };

    pub fn is_whole(&self) -> bool {
        !self.slides() && self.upper.distance().is_none()
    }

    /// Whether documents leave it as it moves on.
    pub fn slides(&self) -> bool {
        self.lower.distance().is_some()
    }
}

impl Window {
    /// Adds what the stage reads of a document.
    pub fn collect_paths(&self, paths: &mut PathSet) {
        for output in &self.outputs {
            use WindowFunction::*;
            if output.frame.unit != FrameUnit::Documents
                || matches!(
                    output.function,
                    Rank { .. } | Derivative(_) | Integral(_) | LinearFill
                )
            {
                self.sort_by.collect_paths(paths);
            }
            output.input.collect_paths(paths);
            if let Accumulate(accumulation, _) = &output.function {
                accumulation.collect_paths(paths);
            }
        }
    }
}

/// Adds a document for each step of a field that a partition lacks.
#[derive(Clone, Debug)]
pub struct Densify {
    pub field: Path,
    pub partition: Vec<Path>,
    pub step: Constant,
    /// The step's unit, if the field is a date.
    pub unit: Option<TimeUnit>,
    pub bounds: DensifyBounds,
    /// The most documents that it may add.
    pub limit: u64,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum DensifyBounds {
    /// From the least value of all documents to the greatest.
    Full,
    /// The same within each partition.
    Partition,
    /// From the first, to before the second.
    Between(Constant, Constant),
}

impl Densify {
    /// The partition's paths, and then the field.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.partition.iter().chain([&self.field])
    }
}
