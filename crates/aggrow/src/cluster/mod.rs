//! A query in several processes. A [`Job`] says which tasks to run, and a [`Worker`] runs one; whoever has a scheduler
//! carries their bytes and [`Part`]s between them. A task gives the same result however often it is run.

mod job;
mod messages;
mod worker;

use std::path::Path;
use std::sync::Arc;

use aggrow_exec::exchange::Received;
use aggrow_io::Profile;
use aggrow_plan::Plan;
use aggrow_plan::cut::Cut;
use aggrow_value::{Code, error};
use arrow::array::{AsArray, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema};
pub use job::{Job, Layout, Round, Step, Task};
use messages::{decode, encode};
pub use worker::{Inputs, Worker};

use crate::engine::{Feed, Prepared};
use crate::error::printable;
use crate::{Error, Query, Result};

/// Documents or states, as Arrow.
#[derive(Clone, Debug, Default)]
pub struct Part(aggrow_exec::exchange::Part);

impl Part {
    pub fn batches(self) -> impl RecordBatchReader + Send {
        let schema = Arc::new(Schema::new(vec![Field::new(
            "piece",
            DataType::LargeBinary,
            false,
        )]));
        let batch = |pieces| RecordBatch::try_new(schema.clone(), vec![Arc::new(pieces)]);
        RecordBatchIterator::new(self.0.0.into_iter().map(batch).collect::<Vec<_>>(), schema)
    }

    /// The parts whose batches those are, joined.
    pub fn of(batches: &[RecordBatch]) -> Result<Part> {
        let pieces = batches
            .iter()
            .map(|batch| batch.columns().first()?.as_binary_opt().cloned());
        let pieces = pieces
            .collect::<Option<_>>()
            .map(aggrow_exec::exchange::Part);
        pieces
            .map(Part)
            .ok_or_else(|| plain(error!(Code::INTERNAL, "what a task has sent is damaged")))
    }

    pub fn bytes(&self) -> u64 {
        self.0.bytes()
    }
}

fn plain(error: aggrow_value::Error) -> Error {
    Error::new(error, "")
}

/// The query, with another plan that runs on what was received.
fn fed(query: &Prepared, plan: Plan, received: Received, profile: Option<Profile>) -> Query {
    let feed = Arc::new(Feed {
        received: Some(received).into(),
        profile: profile.into(),
    });
    let mut query = query.clone();
    (query.plan, query.feed) = (plan, feed);
    Query(Arc::new(query))
}

/// Where the plan is cut, for people to read.
pub fn explain_cut(query: &Query) -> String {
    let whole = || vec!["All in the caller, since it reads no collection".to_owned()];
    let lines = Cut::new(&query.0.plan).map_or_else(whole, |cut| cut.lines());
    lines
        .iter()
        .map(|line| format!("  {}\n", printable(line)))
        .collect()
}

/// Runs a query, to learn which columns its documents need.
pub fn profile(query: &Query) -> Result<Vec<u8>> {
    encode(&query.run()?.profile()?)
}

/// The profile of the parts with those, in that order.
pub fn joined_profiles<'a>(profiles: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<u8>> {
    let mut whole = Profile::default();
    profiles
        .into_iter()
        .try_for_each(|profile| decode(profile).map(|profile| whole.merge(profile)))?;
    encode(&whole)
}

/// Whether S3 has an object at a path, or below it.
pub fn has_objects(url: &Path) -> Result<bool> {
    aggrow_io::output::has_objects(url).map_err(plain)
}

pub fn remove_object(url: &Path) -> Result<()> {
    aggrow_io::output::remove_object(url).map_err(plain)
}
