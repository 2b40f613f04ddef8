//! The parts of a loop's body that do not depend on its item, such as the `$sum` here:
//!
//! ```text
//! {$map: {input: "$prices", in: {$divide: ["$$this", {$sum: "$prices"}]}}}
//! ```
//!
//! Each is computed once for a row of the scope around the loop, when the first of that row's items reaches it. So it
//! runs on no row that it would otherwise have been spared, and adds no error.

use std::fmt::{self, Display, Formatter};

use aggrow_column::Column;
use aggrow_value::Result;

use super::memo::SubexpressionId;
use super::node::{Node, Operation};
use super::scope::Scope;

pub struct InvariantNode {
    pub id: SubexpressionId,
    pub node: Node,
}

impl Operation for InvariantNode {
    fn compute(&self, scope: &Scope<'_>) -> Result<Column> {
        scope.outside_loop(self.id, |outer| self.node.compute(outer))
    }
}

impl Display for InvariantNode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}
