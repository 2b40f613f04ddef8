//! Reads a collection. The source does the work; this tells it which paths are needed, and which rows may be dropped.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{
    Batch, Bound, Detail, DynamicFilter, Membership, Morsel, RowFilter, ScanRequest, Source,
};
use aggrow_plan::Collection;
use aggrow_value::{Path, PathSet};

use crate::expr::PhysicalPredicate;
use crate::runtime::context::TaskContext;
use crate::runtime::stream::{Stream, deferred, one_round};

/// What the columns of a batch cost apart from their rows, if there are some hundreds.
const WIDE_BYTES: usize = 64 << 10;

pub struct Scan {
    pub collection: Collection,
    pub paths: PathSet,
    pub filter: Option<ScanFilter>,
    /// Whether the order of the fields can show in the result.
    pub needs_field_order: bool,
    pub detail: Detail,
    /// Whether batches carry row ids, by which a later operator fetches more of their documents.
    pub has_row_ids: bool,
    /// The first key of the top-k that follows, if the source may skip what cannot enter it.
    pub dynamic_filter_key: Option<Path>,
    /// Whether the source is a [`Selection`](super::selection::Selection).
    pub is_by_index: bool,
}

pub struct ScanFilter {
    /// It cannot fail.
    pub predicate: Arc<PhysicalPredicate>,
    /// What it needs of a document.
    pub paths: PathSet,
    /// What it implies for single paths, which a source may hold against its statistics.
    pub bounds: Vec<Bound>,
    pub memberships: Vec<Membership>,
}

impl Scan {
    /// `key_filter` drops the rows that the join above it would not use.
    pub fn run(
        &self,
        source: Arc<dyn Source>,
        dynamic_filter: Option<Arc<DynamicFilter>>,
        key_filter: Option<RowFilter>,
        context: &TaskContext,
    ) -> Stream {
        let own_filter = self
            .filter
            .as_ref()
            .map(|filter| filter.row_filter(context));
        let request = ScanRequest {
            paths: self.paths.clone(),
            needs_order: self.needs_field_order,
            detail: self.detail,
            filter: own_filter
                .into_iter()
                .chain(key_filter)
                .reduce(RowFilter::and),
            dynamic_filter,
            row_ids: self.has_row_ids,
            ..empty_request(context)
        };
        let narrow_all = |Morsel { number, batches }| Morsel {
            number,
            batches: Box::new(batches.map(|batch| batch.map(narrowed))),
        };
        deferred(move || {
            let morsels = source.scan(Arc::new(request));
            Ok(one_round(Box::new(morsels.map(narrow_all))))
        })
    }
}

/// One for all documents, and nothing of them.
pub fn empty_request(context: &TaskContext) -> ScanRequest {
    let resources = context.resources.clone();
    ScanRequest {
        paths: PathSet::NONE,
        needs_order: false,
        detail: Detail::All,
        filter: None,
        dynamic_filter: None,
        row_ids: false,
        batch_size: context.batch_size,
        memory: context.consumer(),
        check: Arc::new(move || resources.check()),
    }
}

/// A columnar file of very wide documents gives a few rows at a time, in thousands of columns. Every operator would pay
/// for each of those columns, so such documents go on as BSON.
fn narrowed(batch: Batch) -> Batch {
    let column_bytes = batch.documents.fixed_bytes();
    if column_bytes < WIDE_BYTES || column_bytes < batch.documents.written_bytes() {
        return batch;
    }
    batch.with_documents(batch.documents.closed_if_lossless())
}

impl ScanFilter {
    fn row_filter(&self, context: &TaskContext) -> RowFilter {
        let predicate = self.predicate.clone();
        let context = context.clone();
        RowFilter {
            paths: self.paths.clone(),
            bounds: self.bounds.clone(),
            memberships: self.memberships.clone(),
            keeps: Box::new(move |documents| {
                context.metrics.count_examined(documents.len());
                predicate.mask(&Batch::new(documents.clone()), &context)
            }),
        }
    }
}

impl Display for Scan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.collection {
            Collection::Start => f.write_str("Scan")?,
            Collection::Named(name) => write!(f, "Scan {name}")?,
            Collection::Qualified { database, name } => write!(f, "Scan {database}.{name}")?,
            Collection::Stored(destination) => write!(f, "Scan {destination}")?,
            Collection::Broadcast(number) => write!(f, "Scan broadcast {}", number + 1)?,
        }
        write!(f, " paths={}", self.paths)?;
        if let Some(filter) = &self.filter {
            write!(f, " filter={}", filter.predicate)?;
        }
        if let Some(key) = &self.dynamic_filter_key {
            write!(f, " dynamic_filter={key}")?;
        }
        if self.detail != Detail::All {
            f.write_str(" for their extremes")?;
        }
        if self.is_by_index {
            f.write_str(" by the _id index")?;
        }
        if self.has_row_ids {
            f.write_str(" with row ids")?;
        }
        Ok(())
    }
}
