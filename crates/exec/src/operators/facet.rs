//! `$facet`: the input is buffered, and each branch runs over it in turn, on all threads.
//!
//! The result is one document, so the outputs of all branches must fit in memory together.

use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Objects};
use aggrow_value::{Error, Name, Result};

use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Collector;
use crate::runtime::sink::Sink;
use crate::runtime::stream::{Stream, one_round};
use crate::runtime::subplan::Subplan;
use crate::spill::{BufferedBatch, SpillableBuffer};

pub struct FacetSink {
    branches: Vec<(Name, Subplan)>,
    input: SpillableBuffer,
    context: TaskContext,
}

impl FacetSink {
    pub fn new(branches: Vec<(Name, Subplan)>, context: &TaskContext) -> FacetSink {
        FacetSink {
            branches,
            input: SpillableBuffer::new(context),
            context: context.clone(),
        }
    }

    fn run_branches(mut self, input_error: Option<Error>) -> Result<Stream> {
        self.input.close(input_error);
        let input = Arc::new(self.input);
        let mut document = Objects::uniform(1, Vec::new());
        let mut outputs = Collector::new(&self.context, "$facet", "its result");
        for (name, branch) in &self.branches {
            outputs.push_all(branch.run_on(input.replay(), &self.context.parameters))?;
            let items = outputs.take_batch().documents;
            document.set(name, Arrays::column(vec![0, items.len() as u32], items));
        }
        let result = Batch::new(document.into());
        Ok(one_round(self.context.emit(1, move |_| {
            let _reserved = &outputs;
            result.clone()
        })))
    }
}

impl Sink for FacetSink {
    type Local = Option<BufferedBatch>;

    const IS_ORDERED: bool = true;

    fn local_state(&self) -> Option<BufferedBatch> {
        None
    }

    fn sink(&self, local: &mut Option<BufferedBatch>, batch: Batch, _: u64) -> Result<()> {
        *local = Some(self.input.prepare(batch)?);
        Ok(())
    }

    fn combine(&mut self, local: Option<BufferedBatch>) -> Result<()> {
        local.map_or(Ok(()), |batch| self.input.push(batch))
    }

    fn finalize(self) -> Result<Stream> {
        self.run_branches(None)
    }

    /// The error counts only if a branch reads that far.
    fn fail(self, error: Error) -> Result<Stream> {
        self.run_branches(Some(error))
    }
}
