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
//! The crate chooses no allocator, and turns a panic on its threads into an [`Error`]. The features `s3` and
//! `mongodb` let a path be an `s3://` URL or a `mongodb://` URI, and keep their connections for the whole process. `packs`
//! reads zip, tar, xz and bzip2, and `xlsx` reads and writes workbooks.

#[doc(inline)]
pub use aggrow_engine::{
    Canceller, Catalog, Collection, Condition, DateOrder, Documents, Engine, Error, Format,
    InputFormat, Pipeline, Query, Quoting, ReadOptions, Result, Results, Scan, Source,
    SourceBatches, SourceError,
};
pub use {arrow, bson, rayon};
