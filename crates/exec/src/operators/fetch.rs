//! Late materialization: reads the rest of a top-k's winners, by their row ids.
//!
//! For `[{$sort: {score: -1}}, {$limit: 10}]` the scan then decodes one column, and only ten documents are read whole.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Source};
use aggrow_value::{PathSet, Result, Variable};

use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Collector;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream, one_round};

pub struct FetchSink {
    source: Arc<dyn Source>,
    paths: PathSet,
    winners: Collector,
    context: TaskContext,
}

impl FetchSink {
    /// `source` is the one that gave the row ids.
    pub fn new(source: Arc<dyn Source>, paths: &PathSet, context: &TaskContext) -> FetchSink {
        FetchSink {
            source,
            paths: paths.clone(),
            winners: Collector::new(context, "$sort", "its winners"),
            context: context.clone(),
        }
    }
}

impl Sink for FetchSink {
    type Local = Option<Batch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<Batch> {
        None
    }

    fn sink(&self, local: &mut Option<Batch>, batch: Batch, _: u64) -> Result<()> {
        *local = Some(batch);
        Ok(())
    }

    fn combine(&mut self, local: Option<Batch>) -> Result<()> {
        local.map_or(Ok(()), |batch| self.winners.push(batch))
    }

    fn finalize(self) -> Result<Stream> {
        let winners = self.winners.into_batch();
        if winners.is_empty() {
            return Ok(stream::empty());
        }
        let Column::Long(ids) = winners.metadata(Variable::ROW_ID) else {
            unreachable!("the scan was asked for row ids")
        };
        let ids = ids.values().iter().map(|&id| id as u64);
        let mut rising: Vec<u64> = ids.clone().collect();
        rising.sort_unstable();
        let places = ids.map(|id| rising.partition_point(|&other| other < id) as u32);
        let documents = self
            .source
            .fetch(&rising, &self.paths)?
            .take(&places.collect());
        Ok(one_round(self.context.emit_documents(documents)))
    }
}
