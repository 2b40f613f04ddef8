//! Top-k, for `[{$sort: {score: -1}}, {$limit: 10}]`.
//!
//! Each thread keeps its own best k. The worst of those is a threshold for all threads, and as a *dynamic filter* for the
//! scan too. Where k rows do not fit in memory, the candidates go through an external sort.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Batch, Column, DynamicFilter, Reservation};
use aggrow_plan::Sort;
use aggrow_value::{Collation, Result};
use rayon::prelude::*;

use super::limit::{Limit, LimitSink};
use crate::primitives::key_table::KeyTable;
use crate::primitives::sort::{
    ExternalSorter, SortKeys, emit_in_order, first_in_order, smallest_rows, sort_indices_at,
};
use crate::primitives::top_k::{Candidates, GroupedTopK, KeySource};
use crate::runtime::context::TaskContext;
use crate::runtime::sink::{Sink, run_sink};
use crate::runtime::stream::{Stream, one_round};

/// The rows `skip..k` of a sort.
pub struct TopK {
    pub sort: Sort,
    pub k: u64,
    pub skip: u64,
    /// Whether it is the first k for each value of the first key. Some later ones may then come with them.
    pub is_per_key: bool,
    /// Whether the winners stay in the order of the input, since they will be sorted again.
    pub is_partial: bool,
    /// Whether what it carries of each document has the sort keys, so that they need not be kept beside it.
    pub carries_keys: bool,
}

impl TopK {
    /// The threshold of one run.
    pub fn new_dynamic_filter(&self) -> Arc<DynamicFilter> {
        let keys = &self.sort.by.0;
        Arc::new(DynamicFilter::new(
            keys[0].path.clone(),
            keys[0].descending,
            keys.len() > 1,
        ))
    }

    fn keys(&self, batch: &Batch, collation: &Collation) -> Result<SortKeys> {
        let mut keys = SortKeys::of_stage(&self.sort, batch, collation)?;
        if self.is_per_key {
            // Within a group the first key is the same, so it goes last, and leaves the prefix to the next one.
            keys.columns.rotate_left(1);
        }
        Ok(keys)
    }

    /// The places of the result among that many sorted candidates.
    fn places(&self, len: usize) -> Range<usize> {
        if self.is_per_key {
            return 0..len;
        }
        let end = self.k.min(len as u64);
        self.skip.min(end) as usize..end as usize
    }
}

pub struct TopKSink {
    spec: Arc<TopK>,
    dynamic_filter: Arc<DynamicFilter>,
    key_source: KeySource,
    threads: Vec<ThreadTopK>,
    context: TaskContext,
}

pub struct ThreadTopK {
    top_k: GroupedTopK,
    /// Numbers the values of the first key, if it is a top-k for each of them.
    groups: KeyTable,
    reservation: Reservation,
    spilled: ExternalSorter,
}

impl TopKSink {
    pub fn new(
        spec: &Arc<TopK>,
        dynamic_filter: Arc<DynamicFilter>,
        context: &TaskContext,
    ) -> TopKSink {
        let mut key_source = KeySource::Separate;
        if spec.carries_keys {
            let spec = spec.clone();
            let collation = context.collation.clone();
            key_source = KeySource::InOutputs(Arc::new(move |outputs: &Column| {
                spec.keys(&Batch::unpack(outputs), &collation)
                    .expect("they were found before")
            }));
        }
        TopKSink {
            spec: spec.clone(),
            dynamic_filter,
            key_source,
            threads: Vec::new(),
            context: context.clone(),
        }
    }

    fn new_key_table(&self) -> KeyTable {
        KeyTable::with_sparse_bytes(1, self.context.memory().batch_bytes())
    }

    fn add(&self, thread: &mut ThreadTopK, batch: &Batch, position: u64) -> Result<()> {
        let collation = &self.context.collation;
        let keys = self.spec.keys(batch, collation)?;
        let groups = match keys.columns.last() {
            Some(key) if self.spec.is_per_key => {
                thread
                    .groups
                    .intern(std::slice::from_ref(&key.values), collation)
                    .ids
            }
            _ => vec![0; batch.len()],
        };
        let k = usize::try_from(self.spec.k).unwrap_or(usize::MAX);
        thread.top_k.grow_to(thread.groups.len().max(1), k.max(1));
        let input = thread
            .top_k
            .input(&keys, &groups, position, false, collation);
        let rows = thread
            .top_k
            .contenders(&input, self.dynamic_filter.prefix());
        if !rows.is_empty() {
            let contenders = if rows.len() < batch.len() {
                batch.take(&rows)
            } else {
                batch.clone()
            };
            let outputs =
                contenders.with_documents(contenders.documents.project(&self.spec.sort.keep));
            thread.top_k.add(&input, &rows, &outputs.pack());
        }
        if !self.spec.is_per_key {
            self.dynamic_filter
                .tighten(thread.top_k.highest_threshold());
        }
        Ok(())
    }

    /// Takes the candidates of some threads, with their keys in the order of the sort.
    fn take_candidates(&self, threads: &mut [ThreadTopK]) -> Candidates {
        let candidates = threads.iter_mut().flat_map(|thread| {
            let empty = GroupedTopK::new(self.key_source.clone());
            std::mem::replace(&mut thread.top_k, empty)
                .finish()
                .candidates
        });
        let mut all = self.key_source.concat(candidates);
        if self.spec.is_per_key && all.len() > 0 {
            all.keys.columns.rotate_right(1);
        }
        all
    }

    fn spill(&self, thread: &mut ThreadTopK) -> Result<()> {
        let all = self.take_candidates(std::slice::from_mut(thread));
        thread.groups = self.new_key_table();
        thread.reservation.set(0);
        thread.spilled.push(0, &all.total_order(), &all.outputs)?;
        thread.spilled.spill()
    }

    fn finalize_spilled(self, mut threads: Vec<ThreadTopK>) -> Result<Stream> {
        threads
            .par_iter_mut()
            .try_for_each(|thread| self.spill(thread))?;
        let sorters = threads.into_iter().map(|thread| thread.spilled).collect();
        let places = self.spec.places(usize::MAX);
        let sorted = first_in_order(sorters, places.end, &self.context)?;
        let limit = Limit {
            skip: places.start as u64,
            limit: places.len() as u64,
        };
        Ok(run_sink(LimitSink::new(limit), sorted, self.context))
    }
}

impl Sink for TopKSink {
    type Local = ThreadTopK;

    fn local_state(&self) -> ThreadTopK {
        ThreadTopK {
            top_k: GroupedTopK::new(self.key_source.clone()),
            groups: self.new_key_table(),
            reservation: self.context.reserve(),
            spilled: ExternalSorter::new(&self.context),
        }
    }

    fn sink(&self, thread: &mut ThreadTopK, batch: Batch, position: u64) -> Result<()> {
        self.add(thread, &batch, position)?;
        thread
            .reservation
            .set(thread.top_k.bytes() + thread.groups.bytes());
        if thread.reservation.should_spill() {
            self.spill(thread)?;
        }
        Ok(())
    }

    fn combine(&mut self, thread: ThreadTopK) -> Result<()> {
        self.threads.push(thread);
        Ok(())
    }

    fn finalize(mut self) -> Result<Stream> {
        let mut threads = std::mem::take(&mut self.threads);
        if threads.iter().any(|thread| thread.spilled.has_spilled()) {
            return self.finalize_spilled(threads);
        }
        let all = self.take_candidates(&mut threads);
        let keys = all.total_order();
        let places = self.spec.places(all.len());
        let collation = &self.context.collation;
        let order = if self.spec.is_partial {
            all.by_position(smallest_rows(&keys, places.end, collation))
        } else {
            sort_indices_at(&keys, places, collation)
        };
        drop(threads);
        let mut reservation = self.context.reserve();
        reservation.set(all.outputs.bytes());
        Ok(one_round(emit_in_order(
            all.outputs,
            order,
            reservation,
            &self.context,
        )))
    }
}

impl Display for TopK {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "TopK k={}", self.k)?;
        if self.is_per_key {
            f.write_str(" for each key")?;
        }
        if self.skip > 0 {
            write!(f, " skip={}", self.skip)?;
        }
        write!(f, " {}", self.sort)
    }
}
