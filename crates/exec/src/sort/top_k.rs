//! Top-k, for `[{$sort: {score: -1}}, {$limit: 10}]`.
//!
//! Each thread keeps its own best k. The worst of those is a cut-off for all threads and for the scan. Where k rows do
//! not fit in memory, the candidates go through a sort on disk.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, DynamicFilter, Source};
use aggrow_plan::TopK;
use aggrow_value::{Collation, PathSet, Result, Variable};
use rayon::prelude::*;

use super::best::{Best, Offer};
use super::candidates::{Candidates, Mover};
use super::keys::Keys;
use super::order::least;
use super::sorter::{Sorter, sorted};
use super::{arrange, keys_of, packed};
use crate::group::KeyTable;
use crate::limit;
use crate::runtime::resources::Reservation;
use crate::runtime::schedule::drain;
use crate::runtime::stream::{Collected, Stream, TaskContext, deferred, deferred_stream};

pub struct Ranking {
    top: TopK,
    pub dynamic_filter: Arc<DynamicFilter>,
    /// The source to fetch the winners from. The input then has only the sort keys and row ids.
    pub fetch_from: Option<Arc<dyn Source>>,
    mover: Mover,
}

struct Thread {
    best: Best,
    partitions: KeyTable,
    reservation: Reservation,
    sorter: Sorter,
}

fn keys(top: &TopK, batch: &Batch, collation: &Collation) -> Result<Keys> {
    let mut keys = keys_of(&top.sort, batch, collation)?;
    // Within a partition its key is the same, so it goes last, and leaves the prefix to the next one.
    keys.0.rotate_left(top.is_per_key.into());
    Ok(keys)
}

impl Ranking {
    pub fn new(top: TopK, fetch_from: Option<Arc<dyn Source>>, collation: &Collation) -> Ranking {
        let (own, collation) = (top.clone(), collation.clone());
        let find = move |outputs: &Column| {
            keys(&own, &Batch::unpack(outputs), &collation).expect("they were found before")
        };
        // The winners of a partial one have their keys, since they will be sorted again.
        let mover = Mover((top.is_partial && fetch_from.is_none()).then(|| Arc::new(find) as _));
        let (first, keys) = (&top.sort.by.0[0], top.sort.by.0.len());
        Ranking {
            dynamic_filter: Arc::new(DynamicFilter::new(
                first.path.clone(),
                first.descending,
                keys > 1,
            )),
            top,
            fetch_from,
            mover,
        }
    }

    fn places(&self, len: usize) -> Range<usize> {
        let [skip, k] =
            [self.top.skip.min(self.top.k), self.top.k].map(|place| place.min(len as u64) as usize);
        skip..k
    }

    fn consume(
        &self,
        Thread {
            best, partitions, ..
        }: &mut Thread,
        batch: &Batch,
        position: u64,
        collation: &Collation,
    ) -> Result<()> {
        let keys = keys(&self.top, batch, collation)?;
        let groups = match keys.0.last().filter(|_| self.top.is_per_key) {
            Some((key, _)) => partitions.intern(std::slice::from_ref(key), collation).0,
            None => vec![0; batch.len()],
        };
        best.add_groups(
            partitions.len().max(1) - best.groups(),
            self.places(usize::MAX).end.max(1),
        );
        let offer = Offer {
            keys: &keys,
            prefixes: &[],
            groups: &groups,
            position,
            is_reversed: false,
            collation,
        };
        let offer = Offer {
            prefixes: &best.prefixes(&offer),
            ..offer
        };
        let rows = best.contenders(&offer, self.dynamic_filter.prefix());
        if !rows.is_empty() {
            let paths = if self.fetch_from.is_some() {
                &PathSet::NONE
            } else {
                &self.top.sort.keep
            };
            let outputs = if rows.len() < batch.len() {
                packed(&batch.take(&rows), paths)
            } else {
                packed(batch, paths)
            };
            best.add(&offer, &rows, &outputs);
        }
        if !self.top.is_per_key {
            self.dynamic_filter.tighten(best.highest_bar());
        }
        Ok(())
    }

    /// The candidates of some threads, with their keys in the order of the sort.
    fn candidates<'a>(&self, threads: impl Iterator<Item = &'a mut Thread>) -> Candidates {
        let take = |thread: &mut Thread| {
            std::mem::replace(&mut thread.best, Best::new(self.mover.clone()))
        };
        let mut all = self
            .mover
            .concat(threads.map(take).flat_map(|best| best.finish().candidates));
        if self.top.is_per_key && all.len() > 0 {
            all.keys.0.rotate_right(1);
        }
        all
    }

    fn spill(&self, thread: &mut Thread, context: &TaskContext) -> Result<()> {
        let all = self.candidates(std::iter::once(&mut *thread));
        thread.partitions = KeyTable::new(1);
        thread.reservation.set(0);
        thread
            .sorter
            .push(0, &all.total_order(), &all.outputs, context)?;
        thread.sorter.spill(context)
    }

    fn winners(&self, mut threads: Vec<Thread>, context: &TaskContext) -> Result<Stream> {
        let places = |len| {
            if self.top.is_per_key {
                0..len
            } else {
                self.places(len)
            }
        };
        if threads.iter().any(|thread| thread.sorter.has_spilled()) {
            threads
                .par_iter_mut()
                .try_for_each(|thread| self.spill(thread, context))?;
            let all = sorted(
                threads.into_iter().map(|thread| thread.sorter).collect(),
                &context.uncounted(),
            )?;
            let places = places(usize::MAX);
            return Ok(limit::slice(
                all,
                places.start as u64,
                places.len() as u64,
                context.clone(),
            ));
        }
        let (all, mut reservation) = (
            self.candidates(threads.iter_mut()),
            context.resources.reserve(),
        );
        let (keys, places, collation) = (all.total_order(), places(all.len()), &context.collation);
        let order = match self.top.is_partial {
            true => all.by_position(least(&keys, all.len(), places.end, collation)),
            false => arrange(&keys, all.len(), places, collation),
        };
        let outputs = all.outputs;
        reservation.set(outputs.bytes());
        let morsels = context.emit_holding(reservation, order.len(), move |rows| {
            Batch::unpack(&outputs.take(&order.slice(rows)))
        });
        Ok(deferred(|| Ok(morsels)))
    }

    fn finish(&self, threads: Vec<Thread>, context: &TaskContext) -> Result<Stream> {
        let Some(source) = &self.fetch_from else {
            return self.winners(threads, context);
        };
        let winners = Collected::new(
            self.winners(threads, &context.uncounted())?,
            context,
            "$sort",
            "its winners",
        )
        .whole()?;
        let documents = if winners.is_empty() {
            winners.documents
        } else {
            fetch(&**source, &winners, &self.top.sort.keep)?
        };
        let morsels = context.emit(documents.len(), move |rows| {
            Batch::new(documents.slice(rows))
        });
        Ok(deferred(|| Ok(morsels)))
    }
}

pub fn top_k(input: Stream, ranking: Ranking, context: TaskContext) -> Stream {
    deferred_stream(move || {
        let new = || Thread {
            best: Best::new(ranking.mover.clone()),
            partitions: KeyTable::new(1),
            reservation: context.resources.reserve(),
            sorter: Sorter::new(&context),
        };
        let threads = drain(input, &context.resources, new, |thread, batch, position| {
            context.metrics.timed(|| {
                ranking.consume(thread, &batch, position, &context.collation)?;
                let overflows = thread
                    .reservation
                    .overflows_at(thread.best.bytes() + thread.partitions.bytes());
                if overflows {
                    ranking.spill(thread, &context)
                } else {
                    Ok(())
                }
            })
        })?;
        context.metrics.timed(|| ranking.finish(threads, &context))
    })
}

/// The documents with a batch's row ids, in the batch's order.
fn fetch(source: &dyn Source, batch: &Batch, paths: &PathSet) -> Result<Column> {
    let Column::Long(ids) = batch.metadata(Variable::ROW_ID) else {
        unreachable!("the scan was asked for row ids")
    };
    let mut rising: Vec<u64> = ids.values().iter().map(|&id| id as u64).collect();
    rising.sort_unstable();
    let places = ids
        .values()
        .iter()
        .map(|&id| rising.partition_point(|&other| other < id as u64) as u32);
    Ok(source.fetch(&rising, paths)?.take(&places.collect()))
}
