//! Time series collections. mongodump writes their *buckets*, in which each field is a compressed column already. A scan
//! decodes only the fields that it needs, and passes over the buckets that their times or their meta field rule out.
//!
//! ```text
//! BSON of buckets -> bucket -> field -> deltas, interleaved -> simple8b
//!                        \-> batch
//! ```
//!
//! The encodings are those that servers have been seen to write, which `python/tests/test_time_series.py` holds them to.
//! Any other is refused.

mod batch;
mod bucket;
mod deltas;
mod field;
mod interleaved;
mod simple8b;

use std::fmt::Display;
use std::sync::Arc;

use aggrow_column::{Batch, Column, Detail, Morsel, Morsels, ScanRequest, Source};
use aggrow_value::{Arena, Code, Error, Name, PathSet, Result, Value, Variable, error};
use batch::MeasurementBatch;
use bucket::{Bucket, MAX_VALUES_PER_BYTE};

use crate::batches::split;

/// The buckets of `NAME` are the collection `system.buckets.NAME`.
pub const BUCKETS_PREFIX: &str = "system.buckets.";

/// How deep a measurement's fields lie in it.
const FIELD_DEPTH: usize = 1;

fn damaged(cause: &str) -> Error {
    error!(Code::INVALID_BSON, "the bucket is damaged: {cause}")
}

fn unknown(what: impl Display) -> Error {
    error!(
        Code::NOT_IMPLEMENTED,
        "the bucket is damaged, or has an encoding that aggrow does not know: {what}"
    )
}

/// Whether BSON starts as a bucket does, with an ObjectId and then its control.
pub fn starts_with_bucket(start: &[u8]) -> bool {
    start.get(4..9) == Some(b"\x07_id\0") && start.get(21..30) == Some(b"\x03control\0")
}

pub struct Series {
    time_field: Name,
    meta_field: Option<Name>,
}

impl Series {
    /// That of a collection's metadata, if it is a time series.
    pub fn of(metadata: Value<'_>) -> Option<Series> {
        let options = metadata.get("options").get("timeseries");
        Some(Series {
            time_field: options.get("timeField").as_str()?.into(),
            meta_field: options.get("metaField").as_str().map(Name::from),
        })
    }

    fn is_time(&self, path: &[Name]) -> bool {
        matches!(path, [name] if *name == self.time_field)
    }

    /// The measurements of some buckets. `name` is for messages.
    pub fn measurements(self, name: &str, buckets: Arc<dyn Source>) -> Arc<dyn Source> {
        Arc::new(Measurements {
            name: name.into(),
            series: Arc::new(self),
            buckets,
        })
    }
}

struct Measurements {
    name: Arc<str>,
    series: Arc<Series>,
    buckets: Arc<dyn Source>,
}

impl Source for Measurements {
    fn scan(&self, request: Arc<ScanRequest>) -> Morsels {
        let morsels = self.buckets.scan(Arc::new(ScanRequest {
            paths: PathSet::Whole,
            needs_order: true,
            detail: Detail::All,
            filter: None,
            dynamic_filter: None,
            row_ids: request.row_ids,
            batch_size: request.batch_size,
            memory: request.memory.clone(),
            check: request.check.clone(),
        }));
        let scan = Arc::new(SeriesScan {
            name: self.name.clone(),
            series: self.series.clone(),
            paths: request.all_paths(),
            request,
        });
        Box::new(morsels.map(move |Morsel { number, batches }| {
            let scan = scan.clone();
            let batches = batches.flat_map(move |buckets| scan.clone().unpack(buckets));
            Morsel::new(number as usize, batches)
        }))
    }

    fn can_fetch(&self) -> bool {
        false
    }

    fn fetch(&self, _: &[u64], _: &PathSet) -> Result<Column> {
        unreachable!("only a source that can fetch is asked to")
    }
}

struct SeriesScan {
    name: Arc<str>,
    series: Arc<Series>,
    request: Arc<ScanRequest>,
    paths: PathSet,
}

impl SeriesScan {
    fn unpack(self: Arc<Self>, buckets: Result<Batch>) -> aggrow_column::Batches {
        let buckets = match buckets {
            Ok(buckets) => buckets,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let max_bytes = self.request.memory.batch_bytes();
        let max_rows = self.request.batch_size;
        let mut row = 0;
        let batches = std::iter::from_fn(move || {
            let batch = (row < buckets.len()).then(|| self.next_batch(&buckets, &mut row))?;
            if batch.is_err() {
                row = buckets.len();
            }
            Some(batch)
        });
        let batches = batches.flat_map(move |batch| within_rows(batch, max_rows));
        Box::new(batches.flat_map(move |batch| split(batch, max_bytes)))
    }

    /// The measurements of the buckets from that row on, as many as make a batch.
    fn next_batch(&self, buckets: &Batch, row: &mut usize) -> Result<Batch> {
        let Column::Document(documents) = &buckets.documents else {
            unreachable!("whole documents of BSON have this layout");
        };
        let offsets = buckets.metadata(Variable::ROW_ID);
        let mut batch = MeasurementBatch::new(&self.series, &self.request, &self.paths);
        while *row < buckets.len() {
            let document = documents.value(*row);
            let located = |error: Error| {
                let arena = Arena::new();
                let id = bucket::find_value(document, "_id", &arena);
                error.within(format_args!("{}, bucket {id}", self.name))
            };
            let bucket = Bucket::parse(document, &self.series).map_err(located)?;
            if !bucket.is_ruled_out(&self.series, &self.request) {
                if !batch.has_room(&bucket) {
                    break;
                }
                let first_row_id = match &offsets {
                    Column::Long(offsets) => offsets.value(*row) * MAX_VALUES_PER_BYTE as i64,
                    _ => 0,
                };
                batch.add(&bucket, first_row_id).map_err(located)?;
            }
            *row += 1;
        }
        batch.finish().map_err(|error| error.within(&self.name))
    }
}

/// One bucket may have more measurements than a batch.
fn within_rows(batch: Result<Batch>, max_rows: usize) -> Vec<Result<Batch>> {
    match batch {
        Ok(batch) if batch.len() > max_rows => {
            let starts = (0..batch.len()).step_by(max_rows);
            let slice = |start: usize| Ok(batch.slice(start..batch.len().min(start + max_rows)));
            starts.map(slice).collect()
        }
        batch => vec![batch],
    }
}
