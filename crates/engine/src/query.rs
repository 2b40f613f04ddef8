//! The public handle of a prepared query. Its clones, and the runs that it starts, hold one [`PreparedQuery`].

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aggrow_exec::Execution;
use serde::Serialize;

use crate::{PreparedQuery, Result, Results, printable_message};

/// A pipeline that is ready to run, any number of times.
#[derive(Clone, Debug)]
pub struct Query(pub(crate) Arc<PreparedQuery>);

impl Query {
    /// The logical plan before and after optimizing, the rules that fired, and the physical plan. It is for people: its
    /// form may change.
    pub fn explain(&self) -> String {
        self.0.explain_logical() + &self.0.explain_physical()
    }

    /// The same query with other [values](crate::Pipeline::with_values) for its variables. It is planned anew, in some
    /// microseconds, because a value can decide what a scan skips.
    pub fn with_values(&self, values: &impl Serialize) -> Result<Query> {
        let pipeline = self.0.pipeline.clone().with_values(values)?;
        self.0.engine.prepare(&pipeline, &self.0.catalog)
    }

    /// Starts the query. The work is done as the results are taken.
    pub fn run(&self) -> Result<Results> {
        let pipeline = self.0.pipeline.clone();
        let stored = self
            .0
            .stored_file()
            .map_err(|error| pipeline.locate(error))?;
        let prepared = self.0.clone();
        let mut threads = self.0.engine.run_threads();
        let resources = threads.resources.clone();
        let started = threads.run(move || prepared.start(&resources));
        let Execution { output, plan } = started.map_err(|error| pipeline.locate(error))?;
        Ok(Results {
            output: Some(output),
            plan,
            threads,
            stored,
            reading: self.0.binding.reading.clone(),
            cancel_when: self.0.engine.threads.cancel_when.clone(),
            whole_profile: self.0.remote_input.take_profile(),
            style: Default::default(),
            fixed_columns: None,
            pipeline,
        })
    }

    /// What may surprise the user but is no error, such as a dump's oplog that is not replayed, or rows that were
    /// skipped. The list grows while the query runs.
    pub fn warnings(&self) -> Vec<String> {
        let warnings = self.0.binding.reading.warnings();
        warnings
            .iter()
            .map(|warning| printable_message(warning))
            .collect()
    }

    /// How many bytes its runs have read, and how many their files have. The latter is 0 for a pipe.
    pub fn progress(&self) -> (u64, u64) {
        let reading = &self.0.binding.reading;
        (
            reading.read_bytes.load(Relaxed),
            reading.total_bytes.load(Relaxed),
        )
    }
}
