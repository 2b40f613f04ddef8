//! Sets a metadata column, such as a window's partition or the random number by which `$sample` chooses.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches};
use aggrow_value::Variable;

use crate::expr::PhysicalExpr;
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

pub struct Annotate {
    pub variable: Variable,
    pub value: PhysicalExpr,
}

impl Transform for Annotate {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, context| {
            let values = self.value.evaluate_on(rows, context)?;
            Ok(rows.clone().with_metadata(self.variable, values))
        })
    }
}

impl Display for Annotate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Annotate {}={}", self.variable, self.value)
    }
}
