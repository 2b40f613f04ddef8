//! `$setWindowFields` and `$densify`. Both follow a sort, which is a stage of its own.

use aggrow_functions::SortBy;
use aggrow_functions::dates::TimeUnit;
use aggrow_value::{Constant, Decimal, Path, PathSet, Span};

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

/// The documents of a partition that a function sees. A bound is a distance from the current document; `None` is the
/// partition's end.
#[derive(Clone, Debug)]
pub struct Frame {
    pub unit: FrameUnit,
    pub lower: Option<Constant>,
    pub upper: Option<Constant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameUnit {
    Documents,
    /// Differences of the sort key, which is a number.
    Range,
    Time(TimeUnit),
}

impl Frame {
    pub const WHOLE: Frame = Frame { unit: FrameUnit::Documents, lower: None, upper: None };
}

impl Window {
    /// Adds what the stage reads of a document.
    pub fn collect_paths(&self, paths: &mut PathSet) {
        self.sort_by.collect_paths(paths);
        for output in &self.outputs {
            output.input.collect_paths(paths);
            if let WindowFunction::Accumulate(accumulation, _) = &output.function {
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
