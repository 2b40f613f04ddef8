//! `$sort`, and top-k for `[{$sort: {score: -1}}, {$limit: 10}]`.
//!
//! In a top-k each thread keeps its own best k. The worst of those is a cut-off for all threads and for the scan.

pub mod best;
pub mod candidates;
pub mod keys;
mod order;
mod ordered;
mod words;

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, CutOff, Morsels, Source};
use aggrow_plan::{Sort, TopK};
use aggrow_value::{Collation, PathSet, Result, Variable};
use best::{Best, Offer};
use candidates::Candidates;
use keys::Keys;
pub use order::arrange;
pub use ordered::Ordered;

use crate::group::KeyTable;
use crate::row_errors::first_error;
use crate::schedule::drain;
use crate::stream::{Operator, Stream, deferred};

pub fn keys_of(stage: &Sort, batch: &Batch, collation: &Collation) -> Result<Keys> {
    let keys_of = |batch: &Batch| Keys::of(&stage.by, batch, false, collation);
    keys_of(batch).map_err(|error| first_error(batch, error, keys_of).1.at(stage.span))
}

fn packed(batch: &Batch, paths: &PathSet) -> Column {
    batch.with_documents(batch.documents.cut(paths)).pack()
}

pub fn sort(input: Stream, stage: Sort, operator: Operator) -> Stream {
    deferred(move || {
        let held = drain(input, Vec::new, |held, batch, position| {
            operator.metrics.timed(|| {
                let keys = keys_of(&stage, &batch, &operator.collation)?.map(Column::compacted);
                held.push((position, (keys, packed(&batch, &stage.keep).compacted())));
                Ok(())
            })
        })?;
        Ok(operator.metrics.timed(|| {
            let mut held: Vec<_> = held.into_iter().flatten().collect();
            held.sort_unstable_by_key(|(position, _)| *position);
            let (keys, outputs): (Vec<Keys>, Vec<Column>) = held.into_iter().map(|(_, rows)| rows).unzip();
            let len = outputs.iter().map(Column::len).sum();
            let order = arrange(&Keys::concat(keys), len, 0..len, &operator.collation);
            let outputs = Column::concat(&outputs);
            operator.emit(len, move |rows| Batch::unpack(&outputs.take(&order.slice(rows))))
        }))
    })
}

pub struct Ranking {
    top: TopK,
    pub cut_off: Arc<CutOff>,
    /// The source to fetch the winners from. The input then has only the sort keys and row ids.
    pub fetch_from: Option<Arc<dyn Source>>,
}

struct Thread {
    best: Best,
    partitions: KeyTable,
}

impl Ranking {
    pub fn new(top: TopK, fetch_from: Option<Arc<dyn Source>>) -> Ranking {
        let (first, keys) = (&top.sort.by.0[0], top.sort.by.0.len());
        Ranking { cut_off: Arc::new(CutOff::new(first.path.clone(), first.descending, keys > 1)), top, fetch_from }
    }

    fn places(&self, len: usize) -> Range<usize> {
        let [skip, k] = [self.top.skip.min(self.top.k), self.top.k].map(|place| place.min(len as u64) as usize);
        skip..k
    }

    fn consume(
        &self,
        Thread { best, partitions }: &mut Thread,
        batch: &Batch,
        position: u64,
        collation: &Collation,
    ) -> Result<()> {
        let mut keys = keys_of(&self.top.sort, batch, collation)?;
        // Within a partition its key is the same, so it goes last, and leaves the head to the next one.
        keys.0.rotate_left(self.top.is_per_key.into());
        let groups = match keys.0.last().filter(|_| self.top.is_per_key) {
            Some((key, _)) => partitions.intern(std::slice::from_ref(key), collation).0,
            None => vec![0; batch.len()],
        };
        best.add_groups(partitions.len().max(1) - best.groups(), self.places(usize::MAX).end.max(1));
        let offer = Offer { keys: &keys, heads: &[], groups: &groups, position, is_reversed: false, collation };
        let offer = Offer { heads: &best.heads(&offer), ..offer };
        let rows = best.contenders(&offer, self.cut_off.head());
        if !rows.is_empty() {
            let paths = if self.fetch_from.is_some() { &PathSet::NONE } else { &self.top.sort.keep };
            let outputs =
                if rows.len() < batch.len() { packed(&batch.take(&rows), paths) } else { packed(batch, paths) };
            best.add(&offer, &rows, &outputs);
        }
        if !self.top.is_per_key {
            self.cut_off.tighten(best.highest_bar());
        }
        Ok(())
    }

    fn finish(self, threads: Vec<Thread>, operator: &Operator) -> Result<Morsels> {
        let mut all =
            Candidates::concat(threads.into_iter().flat_map(|thread| thread.best.finish().candidates).collect());
        if self.top.is_per_key && all.len() > 0 {
            all.keys.0.rotate_right(1);
        }
        let places = if self.top.is_per_key { 0..all.len() } else { self.places(all.len()) };
        let (order, outputs) = (arrange(&all.total_order(), all.len(), places, &operator.collation), all.outputs);
        let Some(source) = self.fetch_from.filter(|_| !order.is_empty()) else {
            return Ok(operator.emit(order.len(), move |rows| Batch::unpack(&outputs.take(&order.slice(rows)))));
        };
        let documents = fetch(&*source, &Batch::unpack(&outputs.take(&order)), &self.top.sort.keep)?;
        Ok(operator.emit(documents.len(), move |rows| Batch::new(documents.slice(rows))))
    }
}

pub fn top_k(input: Stream, ranking: Ranking, operator: Operator) -> Stream {
    deferred(move || {
        let new = || Thread { best: Best::default(), partitions: KeyTable::new(1) };
        let threads = drain(input, new, |thread, batch, position| {
            operator.metrics.timed(|| ranking.consume(thread, &batch, position, &operator.collation))
        })?;
        operator.metrics.timed(|| ranking.finish(threads, &operator))
    })
}

/// The documents with a batch's row ids, in the batch's order.
fn fetch(source: &dyn Source, batch: &Batch, paths: &PathSet) -> Result<Column> {
    let Column::Long(ids) = batch.metadata(Variable::ROW_ID) else { unreachable!("the scan was asked for row ids") };
    let mut rising: Vec<u64> = ids.values().iter().map(|&id| id as u64).collect();
    rising.sort_unstable();
    let places = ids.values().iter().map(|&id| rising.partition_point(|&other| other < id as u64) as u32);
    Ok(source.fetch(&rising, paths)?.take(&places.collect()))
}
