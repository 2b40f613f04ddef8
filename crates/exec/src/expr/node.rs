//! What the nodes of a compiled expression have in common, so that each kind can hold others without knowing them.

use std::fmt::{self, Display, Formatter};

use aggrow_column::Column;
use aggrow_value::{Constant, Result};
use arrow::buffer::BooleanBuffer;

use super::scope::Scope;
use crate::runtime::split::split_to_fit_within;
use crate::runtime::tally::Tally;

/// One kind of node. It displays as `explain` prints it.
pub trait Operation: Display + Send + Sync {
    /// A value for each row of a scope that has some.
    fn compute(&self, scope: &Scope<'_>) -> Result<Column>;

    /// Whether it only names values that are there already.
    fn is_view(&self) -> bool {
        false
    }

    /// Its value, if that is the same for all rows.
    fn as_constant(&self) -> Option<&Constant> {
        None
    }
}

/// The values of this many nodes fit together, since each has been admitted.
const FEW_NODES: usize = 4;

pub struct Node(Box<dyn Operation>);

impl Node {
    pub fn new(operation: impl Operation + 'static) -> Node {
        Node(Box::new(operation))
    }

    /// A value for each row. With no rows nothing runs, which is why an untaken branch raises no error.
    pub fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        if scope.len == 0 {
            return Ok(Column::missing(0));
        }
        self.0.compute(scope)
    }

    /// The same for the rows whose bit is set.
    pub fn compute_where(&self, scope: &Scope<'_>, mask: &BooleanBuffer) -> Result<Column> {
        match self.0.as_constant() {
            Some(constant) => Ok(Column::Constant(constant.clone(), mask.count_set_bits())),
            None => self.compute(&scope.filter(mask)),
        }
    }

    /// The same in ranges of at most `max_rows`, which shrink while they make too much.
    pub fn compute_in_ranges(&self, scope: &Scope<'_>, max_rows: usize) -> Result<Column> {
        let mut parts = Vec::new();
        let mut bytes = 0;
        let compute = |rows| self.compute(&scope.slice(rows));
        for (rows, part) in split_to_fit_within(scope.len, max_rows, compute) {
            if rows.len() == scope.len {
                return part;
            }
            let part = part?.compacted();
            bytes += part.bytes();
            scope.guard.whole().admit_bytes(bytes, "an expression")?;
            parts.push(part);
        }
        Ok(Column::concat(&parts))
    }
}

/// The values of nodes that are all held at once.
pub fn compute_all<'n>(
    nodes: impl ExactSizeIterator<Item = &'n Node>,
    scope: &Scope<'_>,
) -> Result<Vec<Column>> {
    let mut held = HeldValues::new(nodes.len());
    nodes
        .map(|node| held.admit(node, node.compute(scope)?, scope))
        .collect()
}

/// Guards the values of many nodes together, as those of a wide projection.
pub struct HeldValues {
    are_few: bool,
    sizes: Tally,
}

impl HeldValues {
    pub fn new(nodes: usize) -> HeldValues {
        HeldValues {
            are_few: nodes <= FEW_NODES,
            sizes: Tally::default(),
        }
    }

    pub fn admit(&mut self, node: &Node, values: Column, scope: &Scope<'_>) -> Result<Column> {
        if !self.are_few && !node.0.is_view() {
            self.sizes.add(values.bytes());
            let bytes = self.sizes.without_largest();
            scope.guard.admit_bytes(bytes, "an expression")?;
        }
        Ok(values)
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What `explain` puts after the name of a function or a test that has no kernel.
pub const BY_ROW: &str = "[by row]";

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(separator)
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    joined(items, ", ")
}
