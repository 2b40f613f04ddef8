//! MongoDB aggregation pipelines, run directly on dumps, JSON, CSV, Parquet and Arrow.
//!
//! A [`Catalog`] names files and a program's own [`Collection`]s. An [`Engine`] makes a [`Pipeline`] a [`Query`], and
//! each run of that gives [`Results`].
//!
//! ```
//! use aggrow::{Catalog, Engine, Pipeline};
//!
//! let mut catalog = Catalog::new();
//! # let pets = concat!(env!("CARGO_MANIFEST_DIR"), "/../../datasets/pets.json");
//! catalog.add_input(pets)?;
//! let query = Engine::new().prepare(&Pipeline::from_text("[{$sortByCount: '$type'}]"), &catalog)?;
//! let counts = query.run()?.documents().collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(counts[0].get_str("_id").ok(), Some("dog"));
//! # Ok::<(), aggrow::Error>(())
//! ```
//!
//! The crate chooses no allocator, and turns a panic on its threads into an [`Error`]. With the feature `s3`, any path
//! may be an `s3://` URL; the connections to S3 are its only global state.

#![warn(missing_docs)]

mod binding;
mod cancel;
mod catalog;
#[allow(missing_docs, reason = "it is internal")]
mod cluster;
mod collection;
mod documents;
mod engine;
mod error;
mod field_uses;
mod format;
#[doc(hidden)]
pub mod internal;
mod journal;
mod lanes;
mod pipeline;
mod refused;
mod results;
mod waves;
mod workers;

pub use cancel::Canceller;
pub use catalog::{Catalog, DateOrder, InputFormat, Quoting, ReadOptions};
pub use collection::{Collection, Condition, Scan, Source, SourceBatches, SourceError};
pub use documents::Documents;
pub use engine::{Engine, Query};
pub use error::{Error, Result};
pub use format::Format;
pub use pipeline::Pipeline;
pub use results::Results;
pub use {arrow, bson, rayon};
