//! `$sort`, and top-k for `[{$sort: {score: -1}}, {$limit: 10}]`. A full sort is a top-k that never fills.
//!
//! Each thread buffers candidates, and whenever it holds twice k it keeps the best k. The worst of those is a cut-off
//! for all threads and for the scan. From then on nearly every row loses to one compare of its head, and gets neither
//! a key nor a copy.

pub mod candidates;
pub mod keys;
mod order;
mod ordered;

use std::sync::Arc;

use aggrow_column::{Batch, Column, CutOff, Morsels, Rows, Source};
use aggrow_plan::Sort;
use aggrow_value::{Collation, PathSet, Result, Variable, sort_key};
use candidates::{Candidates, Entry, gather};
use keys::SortKeys;
pub use ordered::Ordered;
use rayon::prelude::*;

use crate::row_errors::first_error;
use crate::schedule::drain;
use crate::stream::{Operator, Stream, deferred};

/// The rows `skip..k` of a sort.
pub struct Ranking {
    sort: Sort,
    skip: usize,
    k: usize,
    pub cut_off: Arc<CutOff>,
    /// The source to fetch the winners from. The input then has only the sort keys and row ids.
    pub fetch_from: Option<Arc<dyn Source>>,
}

impl Ranking {
    pub fn new(sort: Sort, skip: u64, k: u64, fetch_from: Option<Arc<dyn Source>>) -> Ranking {
        let first = &sort.by.0[0];
        let cut_off = Arc::new(CutOff::new(first.path.clone(), first.descending, sort.by.0.len() > 1));
        let [skip, k] = [skip, k].map(|count| usize::try_from(count).unwrap_or(usize::MAX));
        Ranking { sort, skip, k, cut_off, fetch_from }
    }
}

pub fn rank(input: Stream, ranking: Ranking, operator: Operator) -> Stream {
    deferred(move || {
        let buffers = drain(input, Buffer::default, |buffer, batch, position| {
            operator.metrics.timed(|| buffer.consume(&ranking, &batch, position, &operator.collation))
        })?;
        operator.metrics.timed(|| finish(buffers, ranking, &operator))
    })
}

/// One thread's candidates.
#[derive(Default)]
struct Buffer {
    candidates: Candidates,
    entries: Vec<Entry>,
    /// The worst of the best k, once there have been that many.
    worst: Option<Entry>,
}

impl Buffer {
    fn consume(&mut self, ranking: &Ranking, batch: &Batch, position: u64, collation: &Collation) -> Result<()> {
        let keys_of = |batch: &Batch| SortKeys::of(&ranking.sort.by, batch, false, collation);
        let keys = keys_of(batch).map_err(|error| first_error(batch, error, keys_of).1.at(ranking.sort.span))?;
        let mut rows = self.contenders(ranking, &keys, batch.len(), position);
        rows.retain(|&row| {
            let entry = self.candidates.push_key(position + u64::from(row), |out| keys.write(row as usize, out));
            let enters = self.worst.is_none_or(|worst| self.candidates.is_before(entry, worst));
            if enters {
                self.entries.push(entry)
            } else {
                self.candidates.pop_key()
            }
            enters
        });
        if rows.is_empty() {
            return Ok(());
        }
        let keep = if ranking.fetch_from.is_some() { &PathSet::NONE } else { &ranking.sort.keep };
        let kept = if rows.len() == batch.len() { batch.clone() } else { batch.take(&Rows::from(rows)) };
        self.candidates.push_outputs(&kept.with_documents(kept.documents.cut(keep)).pack());
        let room = if self.worst.is_some() { ranking.k.saturating_mul(2) } else { ranking.k };
        if self.entries.len() >= room {
            self.keep_best(ranking);
        }
        Ok(())
    }

    /// The rows whose heads do not rule them out.
    fn contenders(&self, ranking: &Ranking, keys: &SortKeys<'_>, len: usize, position: u64) -> Vec<u32> {
        let mut to_beat = ranking.cut_off.head().saturating_add(1);
        if to_beat == u64::MAX && ranking.k >= len {
            return (0..len as u32).collect();
        }
        if let Some(worst) = self.worst.filter(|worst| self.candidates.position(worst.slot) < position) {
            to_beat = to_beat.min(self.candidates.head_to_beat(worst));
        }
        let heads = keys.heads();
        let below = |limit: u64| -> Vec<u32> {
            // Most blocks have no contender, and their minimum shows it without a branch for each row.
            let blocks = heads
                .chunks(64)
                .zip((0..).step_by(64))
                .filter(|(block, _)| block.iter().fold(false, |any, &head| any | (head < limit)));
            blocks
                .flat_map(|(block, start)| (start..).zip(block).filter(|&(_, &head)| head < limit).map(|(row, _)| row))
                .collect()
        };
        let rows = below(to_beat);
        if rows.len() / 2 <= ranking.k {
            return rows;
        }
        // Input in the worst order makes every row a contender, but only the batch's own best k can stay.
        let mut contending: Vec<u64> = rows.iter().map(|&row| heads[row as usize]).collect();
        below(*contending.select_nth_unstable(ranking.k - 1).1 + 1)
    }

    fn keep_best(&mut self, ranking: &Ranking) {
        order::arrange(&mut self.entries, ranking.k - 1..ranking.k, &[&self.candidates]);
        self.entries.truncate(ranking.k);
        let worst = self.entries[ranking.k - 1].slot;
        // In the order of their slots, the survivors are copied in one sweep.
        let mut survives = vec![false; self.candidates.len()];
        self.entries.iter().for_each(|entry| survives[entry.slot as usize] = true);
        self.entries.clear();
        for slot in (0..survives.len() as u32).filter(|&slot| survives[slot as usize]) {
            self.entries.push(Entry { word: sort_key::head(self.candidates.sort_bytes(slot)), part: 0, slot });
        }
        let worst = self.entries.partition_point(|entry| entry.slot < worst);
        self.candidates.retain(self.entries.iter_mut());
        self.worst = Some(self.entries[worst]);
        ranking.cut_off.tighten(self.entries[worst].word);
    }
}

fn finish(mut buffers: Vec<Buffer>, ranking: Ranking, operator: &Operator) -> Result<Morsels> {
    buffers.par_iter_mut().for_each(|buffer| buffer.candidates.seal());
    let (mut parts, mut entries) =
        (Vec::new(), Vec::with_capacity(buffers.iter().map(|buffer| buffer.entries.len()).sum()));
    let cut_off = ranking.cut_off.head();
    for (part, buffer) in (0..).zip(buffers) {
        entries
            .extend(buffer.entries.iter().filter(|entry| entry.word <= cut_off).map(|&entry| Entry { part, ..entry }));
        parts.push(buffer.candidates);
    }
    let end = ranking.k.min(entries.len());
    let start = ranking.skip.min(end);
    order::arrange(&mut entries, start..end, &parts.iter().collect::<Vec<_>>());
    let winners = move |rows: std::ops::Range<usize>| {
        Batch::unpack(&gather(&parts.iter().collect::<Vec<_>>(), &entries[start + rows.start..start + rows.end]))
    };
    let Some(source) = ranking.fetch_from.filter(|_| start < end) else {
        return Ok(operator.emit(end - start, winners));
    };
    let documents = fetch(&*source, &winners(0..end - start), &ranking.sort.keep)?;
    Ok(operator.emit(documents.len(), move |rows| Batch::new(documents.slice(rows))))
}

/// The documents with a batch's row ids, in the batch's order.
fn fetch(source: &dyn Source, batch: &Batch, paths: &PathSet) -> Result<Column> {
    let Column::Long(ids) = batch.metadata(Variable::ROW_ID) else { unreachable!("the scan was asked for row ids") };
    let mut rising: Vec<u64> = ids.values().iter().map(|&id| id as u64).collect();
    rising.sort_unstable();
    let places = ids.values().iter().map(|&id| rising.partition_point(|&other| other < id as u64) as u32);
    Ok(source.fetch(&rising, paths)?.take(&places.collect()))
}
