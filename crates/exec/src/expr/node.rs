//! What the nodes of a compiled expression have in common, so that each kind can hold others without knowing them.

use std::fmt::{self, Display, Formatter};

use aggrow_column::Column;
use aggrow_value::Result;

use super::scope::Scope;

/// One kind of node. It displays as `explain` prints it.
pub trait Operation: Display + Send + Sync {
    /// A value for each row of a scope that has some.
    fn compute(&self, scope: &Scope<'_>) -> Result<Column>;
}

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
