//! What `aggrow compare` must see of a pipeline and a query. Internal to aggrow: it changes without notice.

use std::sync::Arc;

use aggrow_io::{Located, Reading};
use aggrow_plan::parse::Command;
use aggrow_plan::{Collection, Plan};
use aggrow_value::{Arena, Collation};

pub use crate::error::printable;
use crate::{Error, Pipeline, Query, Result};

pub fn command<'a>(pipeline: &'a Pipeline, arena: &'a Arena) -> Result<Command<'a>> {
    pipeline.command(arena).map_err(|error| Error::new(error, pipeline.text()))
}

/// The pipeline's options and text index, with another command.
pub fn with_command(pipeline: &Pipeline, command: Vec<u8>) -> Pipeline {
    let mut pipeline = pipeline.clone();
    pipeline.bson = Some(command);
    pipeline
}

pub fn text_index(pipeline: &Pipeline) -> &[(String, u32)] {
    &pipeline.text_index
}

/// The plan as it was written, and what it runs with.
pub fn parts(query: &Query) -> (&Plan, &Collation, Arc<dyn aggrow_exec::Catalog>) {
    (&query.written, &query.collation, query.binding.clone())
}

pub fn reading(query: &Query) -> &Reading {
    &query.binding.reading
}

/// The collections and views that the query reads, some of them more than once.
pub fn collections(query: &Query) -> aggrow_value::Result<Vec<(Collection, Located)>> {
    let locate = |collection| query.binding.locate(&collection).map(|located| (collection, located));
    query.binding.mentioned().into_iter().map(locate).collect()
}
