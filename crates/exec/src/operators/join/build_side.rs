//! The foreign side of a `$lookup` in memory, and which of its rows go with each outer row.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Column, Reservation, Rows, cpu, masks};
use aggrow_value::{Error, PathSet};
use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;

use super::index::{IndexBuilder, JoinIndex, Lifetime};
use super::sizes::{RowSizes, RowSizesBuilder, Volume, Volumes};
use super::sought::{SoughtKeys, keyed_rows};
use super::spec::Join;
use crate::primitives::buckets::Buckets;
use crate::primitives::key_table::KeyTable;
use crate::runtime::context::TaskContext;

/// What an entry of an index takes while that is built, if its key is a new one.
const PLACE_BYTES: usize = 64;

pub struct BuildSide {
    pub rows: Batch,
    pub lifetime: Lifetime,
    /// What ended the rows early. It counts only for a pipeline that reads past them.
    pub error: Option<Error>,
    /// `None` if every row goes with every outer one.
    index: Option<JoinIndex>,
    sizes: RowSizes,
    total_bytes: usize,
    /// If the sizes are uneven: for each place in the index and for its end, the bytes of the rows at earlier places.
    bytes_before: Vec<usize>,
    _reservation: Reservation,
}

/// The matches of a batch of outer rows.
pub enum Matches {
    /// For each its foreign row, or [`KeyTable::ABSENT`].
    AtMostOne(Vec<u32>),
    Several(MatchRuns),
}

pub struct MatchRuns {
    /// Where in the index the rows of each key are, and where each outer row's keys start.
    runs: Vec<Range<u32>>,
    offsets: Vec<u32>,
    /// The outer rows that go with every foreign one.
    unkeyed: BooleanBuffer,
}

/// Outer rows and foreign rows that go together, in the order of both.
pub struct Pairs {
    pub owners: Rows,
    pub foreign: Rows,
}

/// Indexes one batch after another. It reserves the most that it will take, so that its owner can stop in time.
pub struct SideBuilder<'a> {
    join: &'a Join,
    context: &'a TaskContext,
    lifetime: Lifetime,
    kept_paths: &'a PathSet,
    batches: Vec<Batch>,
    index: Option<IndexBuilder>,
    sizes: RowSizesBuilder,
    /// What the rows hold.
    pub row_bytes: usize,
    /// That of a row's key, after which no more rows are taken.
    pub error: Option<Error>,
    pub reservation: Reservation,
}

impl<'a> SideBuilder<'a> {
    pub fn new(join: &'a Join, lifetime: Lifetime, context: &'a TaskContext) -> SideBuilder<'a> {
        let new_index = |key_parts| IndexBuilder::new(key_parts, lifetime, context);
        SideBuilder {
            join,
            context,
            lifetime,
            kept_paths: &PathSet::Whole,
            batches: Vec::new(),
            index: join.condition.key_parts().map(new_index),
            sizes: RowSizesBuilder::default(),
            row_bytes: 0,
            error: None,
            reservation: context.reserve(),
        }
    }

    /// Drops what only the keys need, so the rows cannot be indexed again.
    pub fn without_keys(mut self) -> SideBuilder<'a> {
        self.kept_paths = &self.join.kept_paths;
        self
    }

    pub fn push(&mut self, mut batch: Batch) {
        if self.error.is_some() {
            return;
        }
        if let Some(index) = &mut self.index {
            let mut len = 0;
            for keyed in keyed_rows(self.join, batch.clone(), self.context) {
                match keyed {
                    Ok(keyed) => {
                        let collation = &self.context.collation;
                        index.push(&keyed.keys, &keyed.wildcards, keyed.rows.len(), collation);
                        len += keyed.rows.len();
                    }
                    Err(error) => {
                        self.error = Some(error);
                        break;
                    }
                }
            }
            batch = batch.slice(0..len);
        }
        batch = batch.with_documents(batch.documents.project(self.kept_paths));
        self.sizes.push(&batch.documents);
        self.row_bytes += batch.bytes();
        self.batches.push(batch);
        let index_bytes = self.index.as_ref().map_or(0, IndexBuilder::peak_bytes);
        // Joining the batches will copy them.
        self.reservation
            .set(2 * self.row_bytes + index_bytes + self.sizes.bytes());
    }

    /// `later_error` is what came after the last batch.
    pub fn finish(mut self, later_error: Option<Error>) -> BuildSide {
        let rows = Batch::concat(self.batches);
        let index = self.index.map(IndexBuilder::finish);
        let total_bytes = self.sizes.total();
        let sizes = self.sizes.finish();
        let mut bytes_before = Vec::new();
        if let (RowSizes::Uneven(_), Some(index)) = (&sizes, &index) {
            let mut bytes = 0;
            bytes_before.reserve_exact(index.place_count() + 1);
            for place in 0..index.place_count() as u32 {
                bytes_before.push(bytes);
                bytes += sizes.of(index.row_at(place));
            }
            bytes_before.push(bytes);
        }
        let index_bytes = index.as_ref().map_or(0, JoinIndex::bytes);
        self.reservation
            .set(self.row_bytes + index_bytes + sizes.bytes() + size_of_val(&bytes_before[..]));
        BuildSide {
            rows,
            lifetime: self.lifetime,
            error: self.error.or(later_error),
            index,
            sizes,
            total_bytes,
            bytes_before,
            _reservation: self.reservation,
        }
    }
}

impl BuildSide {
    /// For rows that are known to fit.
    pub fn of(rows: Batch, join: &Join, context: &TaskContext) -> BuildSide {
        let mut builder = SideBuilder::new(join, Lifetime::Short, context);
        builder.push(rows);
        builder.finish(None)
    }

    /// About how many times their own bytes some of its rows take while they are indexed. Long arrays of keys raise it.
    pub fn growth(&self) -> usize {
        let places = self.index.as_ref().map_or(0, JoinIndex::place_count);
        2 + PLACE_BYTES * places / self.rows.bytes()
    }

    pub fn matches(&self, sought: &SoughtKeys, context: &TaskContext) -> Matches {
        let unkeyed = sought.unkeyed.clone();
        let len = unkeyed.len();
        let (Some(index), Some(keys)) = (&self.index, &sought.keys) else {
            return Matches::Several(MatchRuns {
                runs: Vec::new(),
                offsets: vec![0; len + 1],
                unkeyed,
            });
        };
        if unkeyed.count_set_bits() == 0
            && let Some(rows) = index.find_unique(keys, len, &context.collation)
        {
            return Matches::AtMostOne(rows);
        }
        let Buckets { offsets, items } = index.find(keys, len, &context.collation);
        Matches::Several(MatchRuns {
            runs: index.runs(&items),
            offsets,
            unkeyed,
        })
    }

    /// The first matches, as far as a `$limit` can use them.
    pub fn limited(&self, matches: Matches, limit: u32) -> Matches {
        let Matches::Several(mut matches) = matches else {
            return matches;
        };
        if limit == 1
            && let Some(index) = &self.index
            && let Some(runs) = matches.only_runs()
        {
            let first = |run: Range<u32>| {
                if run.is_empty() {
                    KeyTable::ABSENT
                } else {
                    index.row_at(run.start)
                }
            };
            return Matches::AtMostOne(runs.map(first).collect());
        }
        for run in &mut matches.runs {
            run.end = run.end.min(run.start.saturating_add(limit));
        }
        Matches::Several(matches)
    }

    /// Each outer row's matches as a view of the foreign rows, if they lie together there. That is so for a single match,
    /// and for any number of rows that have no fields, as when only the `$size` of the array is needed.
    pub fn views(&self, matches: &Matches) -> Option<Column> {
        let documents = &self.rows.documents;
        let (starts, lengths) = match (matches, documents) {
            (Matches::AtMostOne(rows), _) => (
                cpu::map(rows, |row| if row == KeyTable::ABSENT { 0 } else { row }),
                cpu::map(rows, |row| u32::from(row != KeyTable::ABSENT)),
            ),
            (Matches::Several(matches), Column::Object(objects)) if objects.fields.is_empty() => {
                let lengths = Vec::from_iter(matches.only_runs()?.map(|run| run.len() as u32));
                (vec![0; lengths.len()], lengths)
            }
            _ => return None,
        };
        Arrays::from_views(starts, lengths, documents.clone()).map(Column::from)
    }

    /// A foreign row counts once for each key that leads to it.
    pub fn volumes(&self, matches: &Matches) -> Volumes {
        let of_match = |&row: &u32| match row {
            KeyTable::ABSENT => Volume::default(),
            _ => Volume {
                rows: 1,
                bytes: self.sizes.of(row),
            },
        };
        let of_run = |run: &Range<u32>| Volume {
            rows: run.len(),
            bytes: match self.sizes {
                RowSizes::Even(bytes) => run.len() * bytes,
                RowSizes::Uneven(_) => {
                    self.bytes_before[run.end as usize] - self.bytes_before[run.start as usize]
                }
            },
        };
        let all = Volume {
            rows: self.rows.len(),
            bytes: self.total_bytes,
        };
        match matches {
            Matches::AtMostOne(_) if let RowSizes::Even(bytes) = self.sizes => {
                Volumes::Even(Volume { rows: 1, bytes })
            }
            Matches::AtMostOne(rows) => Volumes::Uneven(rows.iter().map(of_match).collect()),
            Matches::Several(matches) => {
                let of_row = |(row, is_unkeyed): (usize, bool)| {
                    if is_unkeyed {
                        all
                    } else {
                        matches.runs_of(row).iter().map(of_run).sum()
                    }
                };
                Volumes::Uneven(matches.unkeyed.iter().enumerate().map(of_row).collect())
            }
        }
    }

    /// The foreign rows that go with any of those outer rows, rising.
    pub fn matched(
        self: &Arc<Self>,
        matches: &Matches,
        outer: Range<usize>,
    ) -> Box<dyn Iterator<Item = u32> + Send> {
        let matches = match matches {
            Matches::AtMostOne(rows) => {
                let rows = rows[outer].iter().copied();
                let found = rows.filter(|&row| row != KeyTable::ABSENT).collect();
                return Box::new(distinct(found).into_iter());
            }
            Matches::Several(matches) => matches,
        };
        if outer.clone().any(|row| matches.unkeyed.value(row)) {
            return Box::new(0..self.rows.len() as u32);
        }
        let own = matches.offsets[outer.start] as usize..matches.offsets[outer.end] as usize;
        let mut runs = matches.runs[own].to_vec();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup();
        let place_count: usize = runs.iter().map(Range::len).sum();
        let is_one_run = runs.len() <= 1;
        let side = self.clone();
        let rows = runs.into_iter().flatten().map(move |place| {
            let index = side.index.as_ref().expect("runs lie in an index");
            index.row_at(place)
        });
        let len = self.rows.len();
        if is_one_run {
            return Box::new(rows);
        }
        if place_count < len / u32::BITS as usize {
            return Box::new(distinct(rows.collect()).into_iter());
        }
        // Arrays of keys on both sides lead to each row many times, so a list of them could outgrow the index.
        let mut is_matched = BooleanBufferBuilder::new(len);
        is_matched.append_n(len, false);
        rows.for_each(|row| is_matched.set_bit(row as usize, true));
        let is_matched = is_matched.finish();
        Box::new((0..len as u32).filter(move |&row| is_matched.value(row as usize)))
    }

    /// Divides foreign rows into lists that each make a batch.
    pub fn in_batches(
        self: &Arc<Self>,
        mut rows: Box<dyn Iterator<Item = u32> + Send>,
        context: &TaskContext,
    ) -> impl Iterator<Item = Rows> + Send + use<> {
        let side = self.clone();
        let max_bytes = context.memory().batch_bytes();
        let max_rows = context.batch_size;
        std::iter::from_fn(move || {
            let mut batch = Vec::new();
            let mut bytes = 0;
            while batch.len() < max_rows
                && bytes < max_bytes
                && let Some(row) = rows.next()
            {
                bytes += side.sizes.of(row);
                batch.push(row);
            }
            (!batch.is_empty()).then(|| batch.into())
        })
    }

    /// The pairs of some outer rows. An owner is a place in that list.
    pub fn pairs(&self, matches: &Matches, outer: &Rows) -> Pairs {
        match matches {
            Matches::Several(runs) => self.pairs_of_runs(runs, outer),
            Matches::AtMostOne(rows) => {
                let rows: Vec<u32> = outer.pick(rows);
                let owners = Rows::of(&masks::of(&rows, |row| row != KeyTable::ABSENT));
                Pairs {
                    foreign: owners.pick(&rows),
                    owners,
                }
            }
        }
    }

    fn pairs_of_runs(&self, matches: &MatchRuns, outer: &Rows) -> Pairs {
        let outer = outer.iter().map(|&row| row as usize);
        let mut places = Vec::with_capacity(outer.len());
        for run in outer.clone().flat_map(|row| matches.runs_of(row)) {
            places.extend(run.clone());
        }
        let mut found = self
            .index
            .as_ref()
            .map_or(Vec::new(), |index| index.rows_at(&places.into()));
        let mut owners = Vec::with_capacity(found.len());
        let mut foreign = Vec::with_capacity(found.len());
        let mut start = 0;
        for (owner, row) in (0..).zip(outer) {
            let runs = matches.runs_of(row);
            let own = &mut found[start..][..runs.iter().map(Range::len).sum()];
            start += own.len();
            match own {
                _ if matches.unkeyed.value(row) => foreign.extend(0..self.rows.len() as u32),
                &mut [only] => foreign.push(only),
                _ if runs.len() <= 1 => foreign.extend_from_slice(own),
                _ => {
                    // Several keys of one outer row may lead to the same foreign rows.
                    own.sort_unstable();
                    foreign.extend(own.chunk_by(|a, b| a == b).map(|same| same[0]));
                }
            }
            owners.resize(foreign.len(), owner);
        }
        Pairs {
            owners: owners.into(),
            foreign: foreign.into(),
        }
    }
}

impl MatchRuns {
    /// The run of each outer row, which may be empty; if none has more than one.
    fn only_runs(&self) -> Option<impl Iterator<Item = Range<u32>>> {
        let bounds = self.offsets.iter().zip(&self.offsets[1..]);
        let are_single = self.unkeyed.count_set_bits() == 0
            && bounds.clone().all(|(start, end)| end - start <= 1);
        are_single.then(|| {
            bounds.map(|(&start, &end)| {
                if start < end {
                    self.runs[start as usize].clone()
                } else {
                    0..0
                }
            })
        })
    }

    #[inline]
    fn runs_of(&self, row: usize) -> &[Range<u32>] {
        &self.runs[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

fn distinct(mut rows: Vec<u32>) -> Vec<u32> {
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// Some rows of a batch, which rise. If they have no gap, nothing is copied.
pub fn take_rising(batch: &Batch, rows: &Rows) -> Batch {
    match (rows.first(), rows.last()) {
        (Some(&first), Some(&last)) if (last - first) as usize + 1 == rows.len() => {
            batch.slice(first as usize..last as usize + 1)
        }
        _ => batch.take(rows),
    }
}
