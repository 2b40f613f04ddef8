//! Files as sources of documents, the catalog that names them, and the output formats.
//!
//! Internal to aggrow: this interface changes without notice.

mod batches;
mod bson;
mod budget;
mod cache;
mod catalog;
mod chunking;
mod csv;
mod excerpt;
mod files;
mod input;
mod ipc;
mod json;
pub mod live;
#[cfg(any(feature = "mongodb", feature = "s3"))]
mod network;
mod options;
pub mod output;
mod parquet;
mod profile;
mod provided;
mod reading;
mod s3;
mod series;
mod stored;
mod workbook;

pub use cache::{Cache, Fact};
pub use catalog::{
    Catalog, Change, Listed, Located, Split, collection_stem, fit_for_path, holds_collections,
    survey_together,
};
pub use csv::read_back;
pub use input::archive::CollectionSize;
pub use options::{DateOrder, InputFormat, Quoting, ReadOptions};
pub use profile::{BatchProfile, Profile, Profiler, Samples};
pub use provided::{Provided, RecordBatches};
pub use reading::{FieldUse, Loss, Notes, Reading};
pub use series::Series;
pub use stored::{DeclaredSchema, FixedColumns, Library, needs_column};
