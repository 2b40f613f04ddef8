//! A window operator as the planner has chosen it.

use std::fmt::{self, Display, Formatter};

use aggrow_functions::SortBy;
use aggrow_plan::{Fields, WindowOutput, describe_fields};
use aggrow_value::{PathSet, Span};

use crate::expr::PhysicalExpr;

pub struct Window {
    /// Whether documents carry their partition as [`Variable::KEY`](aggrow_value::Variable::KEY).
    pub is_partitioned: bool,
    /// The order within a partition.
    pub sort_by: SortBy,
    pub columns: Vec<WindowColumn>,
    /// Where the columns go, by their indexes.
    pub fields: Fields,
    /// What the functions read of a document.
    pub paths: PathSet,
    /// If every function looks only so far, a long partition is divided too.
    pub reach: Option<Reach>,
    /// Whether some also look back to the partition's start, of which they need only a [carry](super::carry). It is
    /// then divided only if the memory is short.
    pub is_running: bool,
    pub span: Option<Span>,
}

pub struct WindowColumn {
    /// The function and its frame.
    pub output: WindowOutput,
    pub input: PhysicalExpr,
    /// What its frames, its order and its results need for each row.
    pub working_bytes: usize,
}

/// Some rows before a row, and some after it.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub before: usize,
    pub after: usize,
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Window {}",
            describe_fields(&self.fields, "", &self.columns)
        )?;
        match self.reach {
            Some(_) if self.is_running => {
                f.write_str(" in chunks of whole partitions, or of what fits")
            }
            Some(Reach { before, after }) => {
                write!(f, " in chunks that overlap by {} rows", before + after)
            }
            None => f.write_str(" in chunks of whole partitions"),
        }
    }
}

impl Display for WindowColumn {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.output.describe(&self.input, f)
    }
}
