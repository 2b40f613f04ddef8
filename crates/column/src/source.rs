//! What the executor asks of a collection. It is defined here so that the executor knows no file format, and no reader
//! knows an operator.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aggrow_value::{Collation, Constant, Error, Path, PathSet, Result, Value, compare};
use arrow::buffer::BooleanBuffer;

use crate::{Batch, Column, IdIndex, KeyPrefixes, MemoryConsumer, masks};

/// Batches in order. An error ends them, after the rows that came before it.
pub type Batches = Box<dyn Iterator<Item = Result<Batch>> + Send>;

/// A stretch of the input for one thread. The work is done as its batches are pulled.
pub struct Morsel {
    /// Its place in the input, counted from zero without gaps.
    pub number: u64,
    pub batches: Batches,
}

/// Threads take turns at this iterator, so `next` should be quick, and must not use the thread pool.
pub type Morsels = Box<dyn Iterator<Item = Morsel> + Send>;

impl Morsel {
    pub fn new(
        number: usize,
        batches: impl Iterator<Item = Result<Batch>> + Send + 'static,
    ) -> Morsel {
        Morsel {
            number: number as u64,
            batches: Box::new(batches),
        }
    }

    /// A morsel of one batch, made when it is pulled.
    pub fn lazy(number: usize, make: impl FnOnce() -> Result<Batch> + Send + 'static) -> Morsel {
        Morsel::new(number, std::iter::once_with(make))
    }

    pub fn failed(number: usize, error: Error) -> Morsel {
        Morsel::lazy(number, || Err(error))
    }
}

pub trait Source: Send + Sync {
    /// The documents that pass the request's filter, with at least its paths. Morsels come in the order of their
    /// numbers, unless the request has a dynamic filter.
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels;

    /// How large its input is, if that is known.
    fn bytes(&self) -> Option<u64> {
        None
    }

    /// Whether a scan costs only as much as the paths that it reads, so that scanning again for other paths is cheap.
    fn reads_paths_apart(&self) -> bool {
        false
    }

    /// Whether [`Source::fetch`] works. It does not for a pipe.
    fn can_fetch(&self) -> bool;

    /// The documents with those row ids, which are in rising order.
    fn fetch(&self, row_ids: &[u64], paths: &PathSet) -> Result<Column>;

    /// How many documents it has, if it remembers that from one query to the next. The first time it scans them, by
    /// the request, which asks for nothing.
    fn remembered_count(&self, _: ScanRequest) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The same for an index, by whose row ids it can fetch.
    fn id_index(&self, _: ScanRequest) -> Result<Option<Arc<IdIndex>>> {
        Ok(None)
    }
}

pub struct ScanRequest {
    pub paths: PathSet,
    /// If not, an object of which only some paths are needed may have those fields in any order.
    pub needs_order: bool,
    pub detail: Detail,
    pub filter: Option<RowFilter>,
    pub dynamic_filter: Option<Arc<DynamicFilter>>,
    /// Whether batches carry [`Variable::ROW_ID`](aggrow_value::Variable::ROW_ID). Ids rise in input order.
    pub row_ids: bool,
    /// The most rows in a batch.
    pub batch_size: usize,
    /// It has the most bytes in a batch, and counts the buffers that the source holds.
    pub memory: MemoryConsumer,
    /// Fails once the query has been stopped. A source asks it during long work that gives no batch.
    pub check: Arc<dyn Fn() -> Result<()> + Send + Sync>,
}

/// What matters of a scan's documents. A source may give any others that agree with them in that.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    All,
    /// The least and the greatest value at each path, apart from null and missing.
    Extremes,
    /// Those, and how many documents there are.
    ExtremesAndCount,
}

pub struct RowFilter {
    /// What `keeps` reads.
    pub paths: PathSet,
    /// Conditions that every kept document meets, which a source may hold against its statistics.
    pub bounds: Vec<Bound>,
    pub memberships: Vec<Membership>,
    pub keeps: Box<Mask>,
}

impl RowFilter {
    /// Keeps the documents that both keep.
    pub fn and(mut self, other: RowFilter) -> RowFilter {
        self.paths.extend(&other.paths);
        self.bounds.extend(other.bounds);
        self.memberships.extend(other.memberships);
        RowFilter {
            keeps: Box::new(move |documents| {
                Ok(&(self.keeps)(documents)? & &(other.keeps)(documents)?)
            }),
            ..self
        }
    }
}

type Mask = dyn Fn(&Column) -> Result<BooleanBuffer> + Send + Sync;

/// Some value at the path has the operand's type, and compares with it in a way that `accepts` allows.
#[derive(Clone)]
pub struct Bound {
    pub path: Path,
    pub operand: Constant,
    pub accepts: Vec<Ordering>,
}

/// Whether a condition on it is met only by values of its own type, and those compare plainly. Null also matches a
/// missing field, and an array is sought whole as well as by its items.
pub fn is_plain_operand(operand: Value<'_>) -> bool {
    match operand {
        Value::String(_)
        | Value::Bool(_)
        | Value::Date(_)
        | Value::Timestamp(_)
        | Value::ObjectId(_)
        | Value::Binary(..) => true,
        _ => operand.is_number() && !operand.is_nan(),
    }
}

/// Some value at the path equals one of a list, under the simple collation.
#[derive(Clone)]
pub struct Membership {
    pub path: Path,
    values: Constant,
}

impl Membership {
    /// A longer list costs a source more than it saves.
    pub const MAX_VALUES: usize = 10_000;

    /// `None` unless the values are few, and [plain](is_plain_operand).
    pub fn new(path: &Path, values: &[Value<'_>]) -> Option<Membership> {
        if values.len() > Membership::MAX_VALUES || !values.iter().copied().all(is_plain_operand) {
            return None;
        }
        let mut sorted = values.to_vec();
        sorted.sort_by(|&left, &right| compare(left, right, Collation::SIMPLE));
        sorted.dedup_by(|left, right| compare(*left, *right, Collation::SIMPLE).is_eq());
        Some(Membership {
            path: path.clone(),
            values: Constant::new(Value::Array(&sorted)),
        })
    }

    /// In order.
    pub fn values(&self) -> &[Value<'_>] {
        self.values.get().as_array().unwrap_or_default()
    }
}

/// How good a document must be to enter a top-k. It tightens while the scan runs, so a source may visit its most
/// promising blocks first, and skip the hopeless ones.
pub struct DynamicFilter {
    /// The first sort key.
    pub path: Path,
    pub descending: bool,
    /// Whether there are more keys. Skipping a document could then hide the error for sorting by two arrays.
    pub has_more_keys: bool,
    prefix: AtomicU64,
}

impl DynamicFilter {
    pub fn new(path: Path, descending: bool, has_more_keys: bool) -> DynamicFilter {
        DynamicFilter {
            path,
            descending,
            has_more_keys,
            prefix: AtomicU64::new(u64::MAX),
        }
    }

    /// A document whose sort key has a greater prefix than this loses.
    pub fn prefix(&self) -> u64 {
        self.prefix.load(Relaxed)
    }

    /// The documents that may still win, under the simple collation. `None` if that is not known of any.
    pub fn contenders(
        &self,
        documents: &Column,
        prefixes: &mut KeyPrefixes,
    ) -> Option<BooleanBuffer> {
        let limit = self.prefix();
        (limit < u64::MAX && !documents.meets_array(&self.path)).then(|| {
            let prefixes = prefixes.of(
                &documents.descend(&self.path),
                self.descending,
                Collation::SIMPLE,
            );
            masks::of(&prefixes, |prefix| prefix <= limit)
        })
    }

    pub fn tighten(&self, prefix: u64) {
        self.prefix.fetch_min(prefix, Relaxed);
    }
}

impl ScanRequest {
    /// The paths of the request and of its filter.
    pub fn all_paths(&self) -> PathSet {
        let mut paths = self.paths.clone();
        self.filter
            .iter()
            .for_each(|filter| paths.extend(&filter.paths));
        paths
    }

    /// Applies the filter to a batch that has [`ScanRequest::all_paths`].
    pub fn filtered(&self, batch: Batch) -> Result<Batch> {
        let Some(filter) = &self.filter else {
            return Ok(batch);
        };
        let mask = (filter.keeps)(&batch.documents)?;
        Ok(batch
            .with_documents(batch.documents.project(&self.paths))
            .filter(&mask))
    }
}
