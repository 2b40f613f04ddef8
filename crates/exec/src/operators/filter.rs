//! `$match`, where it could not go into the scan.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches};

use crate::expr::PhysicalPredicate;
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

pub struct Filter {
    pub predicate: PhysicalPredicate,
}

impl Transform for Filter {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, context| {
            Ok(rows.filter(&self.predicate.mask(rows, context)?))
        })
    }
}

impl Display for Filter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "Filter {}", self.predicate)
    }
}
