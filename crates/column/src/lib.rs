//! Schemaless documents as Arrow arrays, and the interface of the sources that yield them.
//!
//! Internal to aggrow: this interface changes without notice.

mod build;
mod encoded;
mod from_arrow;
mod id_index;
mod layout;
mod limits;
mod memory;
mod primitives;
mod read;
mod select;
mod source;
mod to_arrow;

pub use build::builder::Builder;
pub use build::field_predictor::{FieldLabel, FieldPredictor, Target};
pub use build::object_builder::ObjectBuilder;
pub use build::strings::{Case, StringBuilder, Substrings, recased};
pub use encoded::EncodedBatch;
pub use from_arrow::{ArrowReader, Extension};
pub use id_index::{IdEntries, IdIndex};
pub use layout::arrays::{Arrays, ContiguousArrays};
pub use layout::batch::Batch;
pub use layout::column::{Column, Dictionary, Kind};
pub use layout::fixed::{Decimals, FixedBytes, ObjectIds};
pub use layout::mixed::Mixed;
pub use layout::objects::{Objects, Shapes};
pub use limits::Limit;
pub use memory::{Gauge, MemoryConsumer, MemoryPool, Reservation, THREAD_BYTES, Usage};
pub use primitives::rows::Rows;
pub use primitives::threshold::Threshold;
pub use primitives::{cpu, masks, slices};
pub use read::edit::EditedFields;
pub use read::key_prefixes::KeyPrefixes;
pub use read::repeats::Repeats;
pub use read::row_sizes::ranges_of_sizes;
pub use read::size::Extent;
pub use source::{
    Batches, Bound, Detail, DynamicFilter, Membership, Morsel, Morsels, RowFilter, ScanRequest,
    Source, is_plain_operand,
};
pub use to_arrow::ArrowColumn;
