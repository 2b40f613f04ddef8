//! MongoDB aggregation pipelines, run directly on dumps, JSON, CSV, Parquet and Arrow.
//!
//! ```
//! use aggrow::{Catalog, Engine, Format, Pipeline};
//!
//! let pipeline = Pipeline::from_text("[{$documents: [{a: 2}, {a: 1}]}, {$sort: {a: 1}}, {$limit: 1}]");
//! let mut output = Vec::new();
//! Engine::new().prepare(&pipeline, &Catalog::new())?.run()?.write(Format::Json, &mut output)?;
//! assert_eq!(output, b"{\"a\":1}\n");
//! # Ok::<(), aggrow::Error>(())
//! ```

#![warn(missing_docs)]

mod binding;
mod cancel;
mod catalog;
mod engine;
mod error;
#[doc(hidden)]
pub mod internal;
mod pipeline;
mod results;

pub use cancel::Canceller;
pub use catalog::{Catalog, InputFormat, ReadOptions};
pub use engine::{Engine, Query};
pub use error::{Error, Result};
pub use pipeline::Pipeline;
pub use results::{Format, Results};
