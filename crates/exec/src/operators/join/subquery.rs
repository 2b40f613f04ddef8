//! Gives each row of an outer batch its array, for `$lookup` and `$graphLookup` alike.
//!
//! It works on a *window* of rows at a time, which ends when their distinct arrays fill a batch. Where that pays, only the first
//! row with each signature is computed, unless the cache has it; the others get views of its array.
//!
//! ```text
//! signatures   a   b   a   c   b
//! cached           B
//! computed     A           C
//! arrays       A   B   A   C   B
//! ```
//!
//! Rows are computed in their order and failures are never kept, so an error stays with the earliest row that has it.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Rows};
use aggrow_value::{Path, Result};
use hashbrown::HashMap;

use super::cache::{ResultCache, SharedArray, Signature, write_signature};
use super::pieces::starting_at;
use super::sizes::RowSizes;
use crate::primitives::paths::put;
use crate::runtime::context::TaskContext;
use crate::runtime::split::batches_that_fit;
use crate::runtime::tally::Tally;

/// What a join does for the rows of one outer batch.
pub trait Subquery: Send + 'static {
    /// About how many bytes it takes to compute each row.
    fn costs(&self) -> &RowSizes;

    /// The columns whose values decide each row's array; or `None` if sharing arrays is wrong, or would not pay.
    fn signature_columns(&self) -> Option<&[Column]>;

    fn cache(&self) -> &ResultCache;

    /// Whether the items of its arrays are foreign rows that stay in memory anyway.
    fn gives_kept_rows(&self) -> bool;

    /// The result for the first of those rows, and perhaps for more. An error is that of the first.
    fn compute(&self, rows: &Rows) -> Result<Computed>;
}

pub enum Computed {
    /// One for each of the first rows.
    Arrays(Column),
    /// The items of the first row, which are to be unwound and need never be one array. No batch is empty.
    Pieces(Batches),
}

/// The arrays of some outer rows.
pub struct Answer {
    pub rows: Range<usize>,
    pub arrays: Column,
    /// If this is a piece of one row's array, the index of its first item.
    pub first_index: usize,
}

impl Answer {
    /// Its rows of the outer batch, with their arrays at a path.
    pub fn put_into(self, outer: &Batch, path: &Path) -> Batches {
        let outer = outer.slice(self.rows);
        let path = path.clone();
        batches_that_fit(outer.len(), move |rows| {
            let outer = outer.slice(rows.clone());
            let documents = put(&outer.documents, &path, &self.arrays.slice(rows))?;
            Ok(starting_at(
                outer.with_documents(documents),
                self.first_index,
            ))
        })
    }
}

type Answers = Box<dyn Iterator<Item = Result<Answer>> + Send>;

/// The answers for `len` rows, in order. An error ends them.
pub fn answers(
    subquery: impl Subquery,
    len: usize,
    context: &TaskContext,
) -> impl Iterator<Item = Result<Answer>> + Send + 'static {
    let mut windows = Windows {
        subquery,
        pending: 0..len,
        max_computed: len,
        context: context.clone(),
    };
    let mut has_failed = false;
    let answers = std::iter::from_fn(move || windows.next()).flatten();
    let mut answers = Box::new(answers) as Answers;
    std::iter::from_fn(move || {
        let answer = (!has_failed).then(|| answers.next())??;
        has_failed = answer.is_err();
        Some(answer)
    })
}

struct Windows<S> {
    subquery: S,
    pending: Range<usize>,
    /// The most rows to ask for. It follows how many the subquery has managed.
    max_computed: usize,
    context: TaskContext,
}

/// The rows of a window by their signatures, each of which has a slot.
#[derive(Default)]
struct Window {
    slot_of_row: Vec<u32>,
    /// `None` where the array must be computed.
    slots: Vec<Option<SharedArray>>,
    /// The first row and the signature of each such slot.
    missing_rows: Vec<u32>,
    missing_signatures: Vec<Signature>,
}

impl<S: Subquery> Windows<S> {
    fn next(&mut self) -> Option<Answers> {
        if self.pending.is_empty() {
            return None;
        }
        self.subquery.cache().give_way();
        Some(match self.subquery.signature_columns() {
            Some(columns) => self.answer_shared(self.shared_window(columns)),
            None => self.answer_each(),
        })
    }

    fn compute(&mut self, rows: &Rows) -> Result<Computed> {
        self.context.resources.check()?;
        let computed = self.subquery.compute(rows)?;
        let count = match &computed {
            Computed::Arrays(arrays) => arrays.len(),
            Computed::Pieces(_) => 1,
        };
        if count < rows.len() || 2 * count > self.max_computed {
            self.max_computed = 2 * count;
        }
        Ok(computed)
    }

    /// The answer of the next pending rows.
    fn advance(&mut self, computed: Result<Computed>) -> Answers {
        let first = self.pending.start;
        match computed {
            Err(error) => Box::new(std::iter::once(Err(error))),
            Ok(Computed::Arrays(arrays)) => {
                self.pending.start += arrays.len();
                Box::new(std::iter::once(Ok(Answer {
                    rows: first..self.pending.start,
                    arrays,
                    first_index: 0,
                })))
            }
            Ok(Computed::Pieces(pieces)) => {
                self.pending.start += 1;
                let mut item_count = 0;
                Box::new(pieces.map(move |piece| {
                    let items = piece?.documents;
                    let first_index = item_count;
                    item_count += items.len();
                    Ok(Answer {
                        rows: first..first + 1,
                        arrays: Arrays::column(vec![0, items.len() as u32], items),
                        first_index,
                    })
                }))
            }
        }
    }

    fn answer_each(&mut self) -> Answers {
        let max_bytes = self.context.memory().batch_bytes();
        let first = self.pending.start;
        let last_end = self.pending.end.min(first + self.max_computed);
        let count = self
            .subquery
            .costs()
            .count_within(first..last_end, max_bytes);
        let end = first + count.max(1);
        let computed = self.compute(&(first as u32..end as u32).collect());
        self.advance(computed)
    }

    fn shared_window(&self, columns: &[Column]) -> Window {
        let max_bytes = self.context.memory().batch_bytes();
        let costs = self.subquery.costs();
        let cache = self.subquery.cache().read();
        let mut window = Window::default();
        let mut slots: HashMap<Signature, u32> = HashMap::new();
        let mut signature = Vec::new();
        let mut bytes = Tally::default();
        for row in self.pending.clone() {
            write_signature(columns, row, &mut signature);
            if let Some(&slot) = slots.get(&signature[..]) {
                window.slot_of_row.push(slot);
                continue;
            }
            let cached = cache.fetch(&signature);
            bytes.add_unshared(signature.len());
            match cached {
                Some(array) => bytes.add(array.bytes),
                None => bytes.add_unshared(costs.of(row as u32)),
            }
            let is_full = bytes.without_largest() > max_bytes
                || (cached.is_none() && window.missing_rows.len() == self.max_computed);
            if is_full && !window.slots.is_empty() {
                break;
            }
            if cached.is_none() {
                window.missing_rows.push(row as u32);
                window.missing_signatures.push(signature[..].into());
            }
            let slot = window.slots.len() as u32;
            slots.insert(signature[..].into(), slot);
            window.slot_of_row.push(slot);
            window.slots.push(cached.cloned());
        }
        window
    }

    fn answer_shared(&mut self, mut window: Window) -> Answers {
        let mut new = Vec::new();
        // A failure, or pieces, for the row after the window.
        let mut unshared = None;
        if !window.missing_rows.is_empty() {
            match self.compute(&window.missing_rows.clone().into()) {
                Ok(Computed::Arrays(arrays)) => {
                    window.missing_signatures.truncate(arrays.len());
                    let cache = self.subquery.cache();
                    let compacts = !self.subquery.gives_kept_rows();
                    new = cache.insert(window.missing_signatures, arrays, compacts);
                }
                other => unshared = Some(other),
            }
        }
        let first = self.pending.start;
        if let Some(&end) = window.missing_rows.get(new.len()) {
            window.slot_of_row.truncate(end as usize - first);
        }
        let len = window.slot_of_row.len();
        self.subquery.cache().count(len - new.len(), new.len());
        self.pending.start += len;
        let mut new = new.into_iter();
        let slots = window.slots.into_iter();
        let slots = Vec::from_iter(slots.map_while(|cached| cached.or_else(|| new.next())));
        let shared = views(first, &slots, window.slot_of_row.into());
        match unshared {
            Some(computed) => Box::new(shared.chain(self.advance(computed))),
            None => shared,
        }
    }
}

/// The rows from `first` on, each with a view of its slot's array.
fn views(first: usize, slots: &[SharedArray], slot_of_row: Rows) -> Answers {
    if slots.is_empty() {
        return Box::new(std::iter::empty());
    }
    let mut columns: Vec<&Column> = Vec::new();
    let mut numbers = HashMap::new();
    let mut places = Vec::with_capacity(slots.len());
    for slot in slots {
        let number = *numbers.entry(Arc::as_ptr(&slot.block)).or_insert_with(|| {
            columns.push(&slot.block.arrays);
            columns.len() as u32 - 1
        });
        places.push((number, slot.row));
    }
    let distinct = Column::gather(&columns, places.into_iter());
    Box::new(std::iter::once(Ok(Answer {
        arrays: distinct.take(&slot_of_row),
        rows: first..first + slot_of_row.len(),
        first_index: 0,
    })))
}
