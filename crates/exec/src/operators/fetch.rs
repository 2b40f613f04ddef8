//! Late materialization: reads the rest of a top-k's winners, by their row ids.
//!
//! For `[{$sort: {score: -1}}, {$limit: 10}]` the scan then decodes one column, and only ten documents are read whole.
//! Their sizes are not known before they are read, so they are read a few at a time, in the order of the source, and a
//! sort that can spill puts them back into the order of the top-k.

use std::sync::Arc;

use aggrow_column::{Batch, Column, Source, Threshold};
use aggrow_value::{PathSet, Result, Variable};

use crate::primitives::sort::{ExternalSorter, SortKeys, sorted_stream};
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Collector;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{self, Stream};

/// The first read has as many documents as would fill a batch if each took this much.
const ASSUMED_DOCUMENT_BYTES: Threshold = Threshold::new(512 << 10, 64 << 10);

/// A read has at most this many times the documents of the one before, whose sizes may not be typical.
const MAX_GROWTH: usize = 16;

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
        let ids = ids.values();
        let mut places = Vec::from_iter(0..ids.len() as i32);
        places.sort_unstable_by_key(|&place| ids[place as usize] as u64);
        let batch_bytes = self.context.memory().batch_bytes();
        let read_bytes = batch_bytes * rayon::current_num_threads();
        let mut sorter = ExternalSorter::new(&self.context);
        let mut count = batch_bytes / ASSUMED_DOCUMENT_BYTES.get();
        let mut unread = &places[..];
        while !unread.is_empty() {
            let (own, rest) = unread.split_at(count.clamp(1, unread.len()));
            unread = rest;
            let rising = Vec::from_iter(own.iter().map(|&place| ids[place as usize] as u64));
            let documents = self.source.fetch(&rising, &self.paths)?;
            count = own.len() * read_bytes / documents.bytes().max(read_bytes / MAX_GROWTH);
            let keys = SortKeys::single(&Column::Int(own.to_vec().into()), false);
            let rows = own.iter().map(|&place| place as u32).collect();
            sorter.push(
                0,
                &keys,
                &winners.take(&rows).with_documents(documents).pack(),
            )?;
        }
        sorted_stream(vec![sorter], &self.context)
    }
}
