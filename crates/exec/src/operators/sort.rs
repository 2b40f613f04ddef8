//! `$sort`. Each thread gathers its batches with their keys, and one parallel sort orders them all.

use std::sync::Arc;

use aggrow_column::Batch;
use aggrow_plan::Sort;
use aggrow_value::Result;

use crate::primitives::sort::{ExternalSorter, SortKeys, sorted_stream};
use crate::runtime::context::TaskContext;
use crate::runtime::sink::Sink;
use crate::runtime::stream::Stream;

pub struct SortSink {
    sort: Arc<Sort>,
    sorters: Vec<ExternalSorter>,
    context: TaskContext,
}

impl SortSink {
    pub fn new(sort: &Arc<Sort>, context: &TaskContext) -> SortSink {
        SortSink {
            sort: sort.clone(),
            sorters: Vec::new(),
            context: context.clone(),
        }
    }
}

impl Sink for SortSink {
    type Local = ExternalSorter;

    fn local_state(&self) -> ExternalSorter {
        ExternalSorter::new(&self.context)
    }

    fn sink(&self, sorter: &mut ExternalSorter, batch: Batch, position: u64) -> Result<()> {
        let keys = SortKeys::of_stage(&self.sort, &batch, &self.context.collation)?;
        let payload = batch.with_documents(batch.documents.project(&self.sort.keep));
        sorter.push(position, &keys, &payload.pack())
    }

    fn combine(&mut self, sorter: ExternalSorter) -> Result<()> {
        self.sorters.push(sorter);
        Ok(())
    }

    fn finalize(self) -> Result<Stream> {
        sorted_stream(self.sorters, &self.context)
    }
}
