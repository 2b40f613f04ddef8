//! Gives each document its distance from a point, or its similarity to a vector, and drops those that have none.
//!
//! ```text
//! [{$geoNear: {near: PARIS, key: "location"}}, {$limit: 10}]        Scan, Measure, TopK, Fetch
//! ```
//!
//! Where a top-k by that measure follows, this reads its threshold, and drops what cannot win. For distances that is a
//! circle which shrinks as the scan goes on, so nearly all points fail a bounding test, and are never measured.

mod distance;
mod similarity;

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column, DynamicFilter, Rows};
use aggrow_plan::{self as logical, Metric};
use aggrow_value::{Path, Result};

use crate::expr::PhysicalExpr;
use crate::runtime::context::TaskContext;
use crate::runtime::transform::{Transform, map_rows};

#[derive(Clone)]
pub struct Measure {
    pub logical: Arc<logical::Measure>,
    /// The arguments of a target that varies.
    pub arguments: Option<Arc<PhysicalExpr>>,
    /// How many the following top-k keeps, if it is by this measure.
    pub k: Option<u64>,
    /// That top-k's threshold, in one run.
    pub threshold: Option<Arc<DynamicFilter>>,
}

/// The rows that have a measure, in order.
#[derive(Default)]
struct Measured {
    rows: Vec<u32>,
    values: Vec<f64>,
}

impl Measured {
    fn push(&mut self, row: usize, value: f64) {
        self.rows.push(row as u32);
        self.values.push(value);
    }
}

impl Measure {
    /// The operator for one run, with a new threshold if a top-k will keep one.
    pub fn with_new_threshold(&self) -> Measure {
        let is_descending = self.logical.sort_key().descending;
        let threshold = || Arc::new(DynamicFilter::new(Path::default(), is_descending, false));
        Measure {
            threshold: self.k.map(|_| threshold()),
            ..self.clone()
        }
    }

    /// No row whose key prefix is greater can win.
    fn prefix(&self) -> u64 {
        self.threshold
            .as_ref()
            .map_or(u64::MAX, |threshold| threshold.prefix())
    }

    fn apply(&self, batch: &Batch, context: &TaskContext) -> Result<Batch> {
        match &self.logical.metric {
            Metric::Distance(distance) => distance::measure(self, distance, batch, context),
            Metric::Similarity(query) => similarity::measure(self, query, batch),
        }
    }

    fn output(&self, batch: &Batch, measured: Measured) -> Batch {
        let kept = match measured.rows.len() == batch.len() {
            true => batch.clone(),
            false => batch.take(&Rows::from(measured.rows)),
        };
        kept.with_metadata(
            self.logical.sort_key().variable,
            Column::Double(measured.values.into()),
        )
    }
}

impl Transform for Measure {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        map_rows(batch, context, move |rows, context| {
            self.apply(rows, context)
                .map_err(|error| error.at(self.logical.span))
        })
    }
}

impl Display for Measure {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.logical.fmt(f)?;
        if self.k.is_some() {
            f.write_str(" within the top-k's threshold")?;
        }
        Ok(())
    }
}
