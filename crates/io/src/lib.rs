//! Files as sources of documents, the catalog that names them, and the output formats.
//!
//! Internal to aggrow: this interface changes without notice.

mod bson;
mod catalog;
mod chunks;
mod detect;
mod file;
mod files;
mod json;
mod output;
mod parquet;
mod replace;
mod row_source;

pub use catalog::{Catalog, Located};
pub use output::Format;
pub use replace::Replacement;
