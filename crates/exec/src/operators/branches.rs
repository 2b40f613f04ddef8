//! Several top-k over one scan, as the pipelines of a `$rankFusion` are:
//!
//! ```text
//! Scan -+- Filter, Measure, TopK - Fetch, Window -+- one after another
//!       +- TextScore, Filter, TopK - Fetch, Window -+
//! ```
//!
//! Each batch goes through every branch on the thread that read it, so the input is parsed once and never held.

use std::sync::Arc;

use aggrow_column::{Batch, Batches};
use aggrow_value::Result;

use super::top_k::{ThreadTopK, TopKSink};
use crate::runtime::context::TaskContext;
use crate::runtime::metrics::Metrics;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{Stream, deferred};
use crate::runtime::transform::{Transform, transformed};

pub struct Branch {
    /// Each with its context. None gives more rows than it gets.
    pub transforms: Vec<(Arc<dyn Transform>, Arc<TaskContext>)>,
    pub top_k: TopKSink,
    pub top_k_metrics: Arc<Metrics>,
    /// Runs the branch's later operators on the winners.
    pub rest: Box<dyn FnOnce(Stream) -> Result<Stream> + Send + Sync>,
}

pub struct BranchesSink(pub Vec<Branch>);

impl Branch {
    fn sink(&self, local: &mut ThreadTopK, batch: Batch, mut position: u64) -> Result<()> {
        let mut batches: Batches = Box::new(std::iter::once(Ok(batch)));
        for (transform, context) in &self.transforms {
            batches = transformed(batches, transform.clone(), context.clone());
            batches = context.metrics.measure_batches(batches);
        }
        for batch in batches {
            let batch = batch?;
            let rows = batch.len() as u64;
            if rows > 0 {
                self.top_k_metrics
                    .timed(|| self.top_k.sink(local, batch, position))?;
            }
            position += rows;
        }
        Ok(())
    }
}

impl Sink for BranchesSink {
    type Local = Vec<ThreadTopK>;

    fn local_state(&self) -> Vec<ThreadTopK> {
        self.0
            .iter()
            .map(|branch| branch.top_k.local_state())
            .collect()
    }

    fn sink(&self, locals: &mut Vec<ThreadTopK>, batch: Batch, position: u64) -> Result<()> {
        let mut branches = self.0.iter().zip(locals);
        branches.try_for_each(|(branch, local)| branch.sink(local, batch.clone(), position))
    }

    fn combine(&mut self, locals: Vec<ThreadTopK>) -> Result<()> {
        let mut branches = self.0.iter_mut().zip(locals);
        branches.try_for_each(|(branch, local)| branch.top_k.combine(local))
    }

    fn finalize(self) -> Result<Stream> {
        let finish = |branch: Branch| {
            deferred(move || (branch.rest)(branch.top_k_metrics.measure(branch.top_k.finalize()?)))
        };
        Ok(Box::new(self.0.into_iter().flat_map(finish)))
    }
}
