//! The values that a scope has computed for common subexpressions, and for those that a loop does not change.
//!
//! A subexpression runs where it would without a memo, on the same rows, unless its value is here already. Failures are
//! not kept. So a memo never adds an error, and never changes one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use aggrow_column::{Column, Rows};
use aggrow_value::Result;
use hashbrown::HashMap;

/// A scope for some of the rows starts with at most this many of the latest values. Each costs a list of rows, and a
/// `$switch` makes such a scope for every branch.
const MAX_INHERITED: usize = 64;

/// Unique in the process, so that expressions from several compilers can run in one scope.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SubexpressionId(u64);

impl SubexpressionId {
    pub fn fresh() -> SubexpressionId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        SubexpressionId(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key {
    pub subexpression: SubexpressionId,
    /// The number of the latest binding that it reads. Bindings form a stack, so that one settles all the others.
    pub binding: Option<u64>,
}

/// Some rows of a column, not yet gathered.
#[derive(Clone)]
pub struct Selection {
    pub column: Column,
    /// `None` for all, in order.
    pub rows: Option<Rows>,
}

impl Selection {
    pub fn all(column: Column) -> Selection {
        Selection { column, rows: None }
    }

    pub fn take(&self, rows: &Rows) -> Selection {
        let rows = match &self.rows {
            Some(earlier) => rows.pick(earlier),
            None => rows.clone(),
        };
        Selection {
            column: self.column.clone(),
            rows: Some(rows),
        }
    }

    /// Gathers these rows of the column, or of one of its fields.
    pub fn gather(&self, column: &Column) -> Column {
        match &self.rows {
            Some(rows) if rows.len() > column.len() => column.repeat_rows(rows),
            Some(rows) => column.take(rows),
            None => column.clone(),
        }
    }

    /// What that allocates, if rows are repeated, as they are for a loop's items; and else nothing.
    pub fn repeated_bytes(&self, column: &Column) -> usize {
        match &self.rows {
            Some(rows) if rows.len() > column.len() => rows.len() * column.repeated_cell_bytes(),
            _ => 0,
        }
    }
}

/// Clones see each other's values, since they are for the same rows.
#[derive(Clone, Default)]
pub struct Memo(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    values: Vec<(Key, Selection)>,
    bindings: u64,
}

impl Memo {
    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().expect("nothing panics while it holds a memo")
    }

    /// A number above that of every binding that this memo's keys can name.
    pub fn number_binding(&self) -> u64 {
        let mut contents = self.lock();
        contents.bindings += 1;
        contents.bindings
    }

    pub fn get(&self, key: Key) -> Option<Selection> {
        let contents = self.lock();
        let (_, values) = contents.values.iter().rfind(|(known, _)| *known == key)?;
        Some(values.clone())
    }

    pub fn insert(&self, key: Key, values: Column) {
        self.lock().values.push((key, Selection::all(values)));
    }

    /// A memo of its own for some of the rows, which starts with what this one has.
    pub fn take(&self, rows: &Rows) -> Memo {
        let contents = self.lock();
        let first = contents.values.len().saturating_sub(MAX_INHERITED);
        let values = contents.values[first..]
            .iter()
            .map(|(key, values)| (*key, values.take(rows)));
        Memo(Arc::new(Mutex::new(Contents {
            values: values.collect(),
            bindings: contents.bindings,
        })))
    }
}

/// The values of a loop's invariant subexpressions, for those rows around the loop that have needed them so far.
#[derive(Default)]
pub struct Invariants(Mutex<HashMap<SubexpressionId, Invariant>>);

struct Invariant {
    values: Column,
    /// Where each row's value is among those.
    places: Vec<u32>,
}

const UNKNOWN: u32 = u32::MAX;

impl Invariants {
    /// The values for some of `len` rows. `compute` gives those of the rows that are new.
    pub fn get(
        &self,
        subexpression: SubexpressionId,
        len: usize,
        rows: &Rows,
        compute: impl FnOnce(&Rows) -> Result<Column>,
    ) -> Result<Selection> {
        let known = self.lock().remove(&subexpression);
        let mut known = known.unwrap_or_else(|| Invariant {
            values: Column::missing(0),
            places: vec![UNKNOWN; len],
        });
        let mut new_rows = Vec::new();
        for &row in rows.iter() {
            let place = &mut known.places[row as usize];
            if *place == UNKNOWN {
                *place = (known.values.len() + new_rows.len()) as u32;
                new_rows.push(row);
            }
        }
        if !new_rows.is_empty() {
            known.values = Column::concat(&[known.values, compute(&new_rows.into())?]);
        }
        let values = Selection {
            column: known.values.clone(),
            rows: Some(rows.pick(&known.places)),
        };
        self.lock().insert(subexpression, known);
        Ok(values)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SubexpressionId, Invariant>> {
        self.0.lock().expect("nothing panics while it holds a memo")
    }
}
