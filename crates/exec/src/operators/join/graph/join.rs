//! The operator of `$graphLookup`: it reads its graph once, and searches it for each distinct start value.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aggrow_column::{Batch, Batches, Column, Rows};
use aggrow_value::Result;

use super::search::{Graph, GraphBuilder, check};
use super::spec::{GraphJoin, start_keys};
use super::stored::StoredGraph;
use crate::operators::join::cache::{LIGHT_WORK, ResultCache};
use crate::operators::join::foreign::spill_all;
use crate::operators::join::index::Lifetime;
use crate::operators::join::sizes::{RowSizes, admit_batch};
use crate::operators::join::subquery::{Computed, Subquery, answers};
use crate::runtime::context::TaskContext;
use crate::runtime::row_errors::attempts;
use crate::runtime::stream::{Stream, failed_batches};
use crate::runtime::transform::Transform;
use crate::spill::SpillableBuffer;

/// The work of finding one document, counted as the cache does.
const FOUND_WORK: usize = 128;

enum Foreign {
    InMemory(Box<Graph>),
    Stored(StoredGraph),
}

struct GraphProbe {
    spec: Arc<GraphJoin>,
    /// An error counts only if a document arrives.
    foreign: Result<Foreign>,
    cache: ResultCache,
    /// What the latest searches cost on average, counted as the cache does.
    work: AtomicUsize,
}

/// Reads the foreign documents. It may use the whole pool.
pub fn open_graph_join(
    spec: &Arc<GraphJoin>,
    foreign: Stream,
    context: &TaskContext,
) -> Arc<dyn Transform> {
    Arc::new(GraphProbe {
        spec: spec.clone(),
        foreign: read_graph(spec, foreign, context),
        cache: ResultCache::new(context),
        work: AtomicUsize::new(LIGHT_WORK.get()),
    })
}

fn read_graph(spec: &Arc<GraphJoin>, foreign: Stream, context: &TaskContext) -> Result<Foreign> {
    let mut buffer = SpillableBuffer::collect(foreign, context);
    if let Some(error) = buffer.error {
        return Err(error);
    }
    if !buffer.is_spilled {
        // The builder counts the rows from here on.
        buffer.reservation.set(0);
        let mut builder = GraphBuilder::new(spec, Lifetime::Long, context);
        let mut fits = true;
        for batch in &buffer.batches {
            builder.push(batch.load()?.documents);
            fits = !builder.reservation.should_spill();
            if !fits {
                break;
            }
        }
        if fits {
            return Ok(Foreign::InMemory(Box::new(builder.finish())));
        }
        drop(builder);
        spill_all(&mut buffer, context)?;
    }
    StoredGraph::new(spec, buffer.batches, context).map(Foreign::Stored)
}

/// The searches for some outer rows.
struct Searches {
    probe: Arc<GraphProbe>,
    outer: Batch,
    starts: Column,
    /// Its parameters are the variables of the enclosing lookups.
    context: TaskContext,
}

impl Searches {
    fn new(probe: &Arc<GraphProbe>, outer: &Batch, context: &TaskContext) -> Result<Searches> {
        let spec = &probe.spec;
        let starts = spec.start.evaluate_on(outer, context)?;
        if outer.len() > 1 {
            // Rows may share a long array, and each gets keys of its own.
            admit_batch(starts.written_bytes(), context)?;
        }
        check(&start_keys(&starts).parts[0]).map_err(|error| error.at(spec.span))?;
        Ok(Searches {
            probe: probe.clone(),
            outer: outer.clone(),
            starts,
            context: context.clone(),
        })
    }

    fn into_output(self) -> Batches {
        let outer = self.outer.clone();
        let spec = self.probe.spec.clone();
        let context = self.context.clone();
        Box::new(
            answers(self, outer.len(), &context).flat_map(move |answer| {
                answer.map_or_else(failed_batches, |answer| {
                    answer.put_into(&outer, &spec.output)
                })
            }),
        )
    }
}

impl Subquery for Searches {
    /// They are not known in advance. A search stops by itself when it has filled a batch.
    fn costs(&self) -> &RowSizes {
        &RowSizes::Even(0)
    }

    fn signature_columns(&self) -> Option<&[Column]> {
        let probe = &self.probe;
        let pays = probe.cache.pays_for(probe.work.load(Relaxed));
        (pays && probe.spec.restriction.is_none()).then_some(std::slice::from_ref(&self.starts))
    }

    fn cache(&self) -> &ResultCache {
        &self.probe.cache
    }

    fn gives_kept_rows(&self) -> bool {
        matches!(self.probe.foreign, Ok(Foreign::InMemory(_)))
    }

    fn compute(&self, rows: &Rows) -> Result<Computed> {
        let starts = self.starts.take(rows);
        let (searched, fixed_work) = match self.probe.foreign.as_ref().map_err(Clone::clone)? {
            Foreign::InMemory(graph) => (graph.search(&starts, &self.context), 0),
            Foreign::Stored(graph) => (graph.search(&starts, &self.context), LIGHT_WORK.get()),
        };
        let searched = searched.map_err(|error| error.at(self.probe.spec.span))?;
        let work = fixed_work + FOUND_WORK * searched.found_count / searched.arrays.len();
        self.probe.work.store(work, Relaxed);
        Ok(Computed::Arrays(searched.arrays))
    }
}

impl Transform for GraphProbe {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        if let Err(error) = &self.foreign {
            return failed_batches(error.clone());
        }
        let context = context.clone();
        let searches = attempts(batch, move |rows| Searches::new(&self, rows, &context));
        Box::new(
            searches
                .flat_map(|searches| searches.map_or_else(failed_batches, Searches::into_output)),
        )
    }
}

impl Display for GraphProbe {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.spec.fmt(f)
    }
}
