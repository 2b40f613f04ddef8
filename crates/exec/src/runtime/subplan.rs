//! How an operator runs a plan inside it, such as a branch of `$facet` or the pipeline of a `$lookup`.

use std::sync::Arc;

use super::context::Parameters;
use super::stream::Stream;

type Start = dyn Fn(Option<Stream>, &Parameters) -> Stream + Send + Sync;

/// A plan whose choices are made and whose expressions are compiled. It can run any number of times.
#[derive(Clone)]
pub struct Subplan(Arc<Start>);

impl Subplan {
    pub fn new(
        start: impl Fn(Option<Stream>, &Parameters) -> Stream + Send + Sync + 'static,
    ) -> Subplan {
        Subplan(Arc::new(start))
    }

    /// The output of a plan that has an origin of its own.
    pub fn run(&self, parameters: &Parameters) -> Stream {
        (self.0)(None, parameters)
    }

    /// The output of a plan that reads what the enclosing operator gives it.
    pub fn run_on(&self, input: Stream, parameters: &Parameters) -> Stream {
        (self.0)(Some(input), parameters)
    }
}
