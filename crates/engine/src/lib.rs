//! What every front end stands on: it binds a pipeline to its collections, plans it, runs it on a pool of threads, and
//! hands over the results.
//!
//! The crate `aggrow` re-exports the types that are stable, so each `pub` method of those is public API. What the
//! server, the comparer, the command and the Python package need beyond that is a method of a type that `aggrow` leaves
//! out. Those change without notice:
//!
//! | Type | Gives |
//! |---|---|
//! | [`Request`] | The command in a [`Pipeline`] |
//! | [`PreparedQuery`] | The plan and the inputs of a [`Query`] |
//! | [`QueryOptions`] | The settings of an [`Engine`] that shape a plan |
//! | [`BsonChunks`] | [`Results`] as BSON, many documents at a time |
//! | [`DataFrame`] | [`Results`] as the record batches that one library can hold |
//! | [`Waiter`] | Work for the thread that waits for a query |
//! | [`Presentation`] | [`Results`] as the command shows them |
//! | [`Distinct`] | The `distinct` command |
//! | [`ScriptPlace`] | Errors that point into a script |
//! | [`Analysis`] | What `explain` reports of a run |
//! | [`indexes`] | `createIndexes`, and the checks of an insert |
//! | [`QueryPools`], [`SharedLimit`] | Threads and memory that many queries have in common |
//! | [`cluster::Job`], [`cluster::Worker`] | A query in several processes |

#![warn(missing_docs)]

mod binding;
mod catalog;
#[allow(missing_docs, reason = "it is internal")]
pub mod cluster;
mod collection;
mod distinct;
mod engine;
mod error;
mod explain;
mod field_uses;
mod format;
#[allow(missing_docs, reason = "it is internal")]
pub mod indexes;
mod pipeline;
mod prepared;
mod query;
mod results;
mod snapshot;
mod threads;

pub use aggrow_column::Reservation;
pub use aggrow_io::output::coloured;
pub use aggrow_io::{DateOrder, InputFormat, Library, Quoting, ReadOptions};
pub use catalog::Catalog;
pub use collection::{Collection, Condition, Scan, Source, SourceBatches, SourceError};
pub use distinct::Distinct;
pub use engine::{Engine, QueryOptions};
pub use error::{Error, Result, ScriptPlace, printable, printable_message};
pub use explain::Analysis;
pub use format::Format;
pub use pipeline::{Pipeline, Request};
pub use prepared::{PreparedQuery, QueryInput};
pub use query::Query;
pub use results::{BsonChunks, Canceller, Counts, DataFrame, Documents, Presentation, Results};
pub use threads::{QueryPools, SharedLimit, Waiter};
