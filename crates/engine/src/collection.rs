//! Documents that come from the embedding program and not from files: Arrow, BSON, or a [`Source`] of its own, which is
//! told what the query needs so that it can leave out the rest.

use std::cmp::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use aggrow_column::{Bound, ScanRequest};
use aggrow_io::Provided;
use aggrow_value::{Code, PathSet, Value, error};
use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use bson::Bson;
use serde::Serialize;

use crate::{Error, Result};

/// Documents that a program provides. A [`Catalog`](crate::Catalog) takes it, and cloning it copies no data.
///
/// Arrow is read as Parquet from another tool is: a null is null, and a column that BSON cannot hold is an error if
/// the pipeline needs it. Record batches need not share a schema.
#[derive(Clone, Debug)]
pub struct Collection(pub(crate) Provided);

impl Collection {
    /// Record batches in memory. Numbers, dates and the bytes of strings are used without a copy.
    pub fn from_batches(batches: impl IntoIterator<Item = RecordBatch>) -> Collection {
        Collection(Provided::Table(batches.into_iter().collect()))
    }

    /// Record batches that are made as they are needed, as by a `RecordBatchReader`. They can be read only once.
    pub fn from_reader(
        reader: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
    ) -> Collection {
        Collection::from_source(Once(Mutex::new(Some(Box::new(
            reader.map(|batch| Ok(batch?)),
        )))))
    }

    /// `bson` documents, or any values that serde turns into documents.
    pub fn from_documents(
        documents: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Collection> {
        let mut bytes = Vec::new();
        for (index, document) in documents.into_iter().enumerate() {
            bytes.extend(encoded(
                &document,
                format_args!("the document at index {index}"),
            )?);
        }
        Ok(Collection::from_bson(bytes))
    }

    /// BSON documents one after another. They are checked as they are read.
    pub fn from_bson(bytes: impl AsRef<[u8]> + Send + 'static) -> Collection {
        Collection(Provided::Bson(bytes::Bytes::from_owner(bytes)))
    }

    /// What a source gives, each time that a query reads it.
    pub fn from_source(source: impl Source) -> Collection {
        let failed = |cause: SourceError| error!(Code::FILE_STREAM_FAILED, "{cause}");
        Collection(Provided::Stream(Arc::new(move |request| {
            let conditions = request
                .filter
                .iter()
                .flat_map(|filter| &filter.bounds)
                .filter_map(Condition::of);
            let scan = Scan {
                paths: ScanRequest::all_paths(request),
                conditions: conditions.collect(),
            };
            Ok(Box::new(
                source
                    .scan(&scan)
                    .map_err(failed)?
                    .map(move |batch| batch.map_err(failed)),
            ))
        })))
    }
}

pub(crate) fn encoded(value: &impl Serialize, place: impl std::fmt::Display) -> Result<Vec<u8>> {
    bson::serialize_to_vec(value)
        .map_err(|cause| Error::new(error!(Code::BAD_VALUE, "{place}: {cause}"), ""))
}

/// Why a [`Source`] failed. The query fails with its text, and code 39.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// What a [`Source`] gives. It is dropped as soon as the query has had enough, as at a `$limit`.
pub type SourceBatches = Box<dyn Iterator<Item = Result<RecordBatch, SourceError>> + Send>;

/// A collection of the caller's own, such as a table in another system.
pub trait Source: Send + Sync + 'static {
    /// Starts to read it, on one of the engine's threads. It may leave out what `scan` does not need, and need not.
    fn scan(&self, scan: &Scan) -> Result<SourceBatches, SourceError>;
}

struct Once(Mutex<Option<SourceBatches>>);

impl Source for Once {
    fn scan(&self, _: &Scan) -> Result<SourceBatches, SourceError> {
        let batches = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        batches.ok_or_else(|| "it is a stream, and can be read only once".into())
    }
}

/// What a query needs of a [`Source`].
#[derive(Clone, Debug)]
pub struct Scan {
    paths: PathSet,
    conditions: Vec<Condition>,
}

impl Scan {
    /// Whether it needs anything of a column, or of a field inside one: `["price"]`, or `["address", "city"]`. A column
    /// such as `price$string` is needed with `price`.
    pub fn needs(&self, path: &[&str]) -> bool {
        aggrow_io::needs_column(&self.paths, path)
    }

    /// Conditions that every row meets that the query keeps. The engine tests them again.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }
}

/// The value at a path, or an item of an array there, has the type of `value`, and compares with it as one of
/// `accepts`. All numbers count as one type, and strings compare by their bytes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Condition {
    /// The name of a column, and then those of the fields inside it.
    pub path: Vec<String>,
    /// For `$gte`, `Equal` and `Greater`.
    pub accepts: Vec<Ordering>,
    /// An integer, a double that is a number, a string, a boolean, a date or an ObjectId.
    pub value: Bson,
}

impl Condition {
    fn of(bound: &Bound) -> Option<Condition> {
        let value = match bound.operand.get() {
            Value::Int(number) => number.into(),
            Value::Long(number) => number.into(),
            Value::Double(number) if !number.is_nan() => number.into(),
            Value::String(text) => text.into(),
            Value::Bool(truth) => truth.into(),
            Value::Date(millis) => bson::DateTime::from_millis(millis).into(),
            Value::ObjectId(id) => bson::oid::ObjectId::from_bytes(id).into(),
            _ => return None,
        };
        let path = bound.path.iter().map(|name| name.to_string()).collect();
        Some(Condition {
            path,
            accepts: bound.accepts.clone(),
            value,
        })
    }
}

#[doc(hidden)]
impl From<Provided> for Collection {
    fn from(provided: Provided) -> Collection {
        Collection(provided)
    }
}
