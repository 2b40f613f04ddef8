//! Schemaless documents as Arrow arrays, and the interface of the sources that yield them.
//!
//! Internal to aggrow: this interface changes without notice.

mod arrays;
mod batch;
mod builder;
mod column;
mod combine;
mod compare;
pub mod cpu;
mod encode;
mod encoded;
mod from_arrow;
mod headers;
mod key_prefixes;
pub mod masks;
mod mixed;
mod navigate;
mod object_builder;
mod objects;
pub mod pieces;
mod rows;
mod select;
mod size;
mod source;
mod threshold;
mod views;

pub use arrays::Arrays;
pub use batch::Batch;
pub use builder::Builder;
pub use column::{Column, Dictionary, Kind};
pub use encoded::EncodedBatch;
pub use from_arrow::{ArrowReader, Extension};
pub use headers::{Header, Headers, Target};
pub use key_prefixes::KeyPrefixes;
pub use mixed::Mixed;
pub use object_builder::ObjectBuilder;
pub use objects::{Objects, Shapes};
pub use rows::Rows;
pub use source::{Batches, Bound, DynamicFilter, Morsel, Morsels, RowFilter, ScanRequest, Source};
pub use threshold::Threshold;
