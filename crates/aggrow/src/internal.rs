//! What the comparer, the server and the Python package must see. Internal to aggrow: it changes without notice.

use std::sync::Arc;

pub use aggrow_io::Listed;
use aggrow_io::{Located, Reading};
use aggrow_plan::parse::Command;
use aggrow_plan::{Collection, Plan, Stage};
use aggrow_value::{Arena, Collation};

pub use crate::cluster::*;
pub use crate::documents::Chunks;
pub use crate::error::printable;
use crate::{Catalog, Engine, Error, Pipeline, Query, Result, Results};

pub fn command<'a>(pipeline: &'a Pipeline, arena: &'a Arena) -> Result<Command<'a>> {
    pipeline
        .command(arena)
        .map_err(|error| Error::new(error, pipeline.text()))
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
    (
        &query.0.written,
        &query.0.collation,
        query.0.binding.clone(),
    )
}

pub fn reading(query: &Query) -> &Reading {
    &query.0.binding.reading
}

/// The collections and views that the query reads, some of them more than once.
pub fn collections(query: &Query) -> aggrow_value::Result<Vec<(Collection, Located)>> {
    let locate = |collection| {
        query
            .0
            .binding
            .locate(&collection)
            .map(|located| (collection, located))
    };
    query
        .0
        .binding
        .mentioned()
        .into_iter()
        .map(locate)
        .collect()
}

pub fn chunks(results: Results) -> Result<Chunks> {
    results.chunks()
}

/// Whether it ends in `$out` or `$merge`.
pub fn stores(query: &Query) -> bool {
    matches!(query.0.written.stages.last(), Some(Stage::Store(_)))
}

/// An engine whose runs, with those of its clones, share one memory limit and one set of threads.
pub fn shared(mut engine: Engine) -> Engine {
    (engine.allowance.shared, engine.threads.lanes) = (Some(Arc::default()), Some(Arc::default()));
    engine
}

/// Ends the idle threads of such an engine.
pub fn rest(engine: &Engine) {
    engine.threads.lanes.iter().for_each(|lanes| lanes.rest());
}

/// What every database of the catalog holds.
pub fn listed(catalog: &Catalog) -> Vec<Listed> {
    catalog.0.listed()
}

/// Leaves the catalog only the databases whose names pass the test, which may be none.
pub fn keep_databases(catalog: &mut Catalog, is_kept: impl Fn(&str) -> bool) {
    catalog.0.keep_databases(is_kept);
}

/// The catalog in which a pipeline can read only what is [`listed`].
pub fn only_listed(catalog: &Catalog) -> Catalog {
    let mut catalog = catalog.clone();
    catalog.0.keep_listed();
    catalog
}
