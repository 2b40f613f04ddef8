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
mod options;
pub mod output;
mod parquet;
mod profile;
mod provided;
mod reading;
mod s3;
mod stored;

pub use cache::{Cache, Fact};
pub use catalog::{Catalog, Change, Listed, Located, Split, survey_together};
pub use csv::read_back;
pub use input::archive::CollectionSize;
pub use options::{DateOrder, InputFormat, Quoting, ReadOptions};
pub use profile::{BatchProfile, Profile, Profiler, Samples};
pub use provided::{Provided, RecordBatches};
pub use reading::{FieldUse, Loss, Notes, Reading};
pub use stored::{DeclaredSchema, Library, needs_column};
