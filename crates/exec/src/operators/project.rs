//! `$project`, `$set` and `$unset`. They change which columns a batch has, and copy none.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches};

use crate::expr::PhysicalProjection;
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

pub struct Project {
    pub projection: PhysicalProjection,
}

impl Transform for Project {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, context| {
            self.projection.apply(rows, context)
        })
    }
}

impl Display for Project {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.projection.fmt(f)
    }
}
