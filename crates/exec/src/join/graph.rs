//! `$graphLookup`. The edges are resolved to key numbers once, so each search is a walk over integers.

use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Batches, Column, Kind, Rows};
use aggrow_plan::GraphLookup;
use aggrow_value::{Error, Result, Value};
use hashbrown::HashSet;

use super::MAX_PAIRS;
use super::index::{Index, check_sought};
use super::keys::{Keys, Reading};
use crate::buckets::Buckets;
use crate::expr::Scope;
use crate::physical::StreamBuilder;
use crate::reshape::put;
use crate::runtime::row_errors::first_error;
use crate::runtime::stream::{Collected, LazyStep, TaskContext};

struct Graph {
    stage: GraphLookup,
    documents: Column,
    index: Index,
    /// For each document, the keys that it leads to.
    edges: Buckets<u32>,
    /// The documents that lead to a value that cannot be looked for, rising.
    dead_ends: Vec<(u32, Error)>,
    context: TaskContext,
}

pub fn graph_lookup(
    stage: GraphLookup,
    context: TaskContext,
    builder: &mut StreamBuilder,
) -> Result<LazyStep> {
    let foreign = builder.plan(stage.foreign.clone(), None)?;
    Ok(Box::new(move || {
        let graph = Collected::new(foreign, &context, "$graphLookup", "the foreign documents")
            .whole()
            .map(|rows| Arc::new(Graph::new(stage, rows.documents, context)));
        Arc::new(move |batch| match &graph {
            Ok(graph) => graph.clone().join(batch),
            Err(error) => Box::new(std::iter::once(Err(error.clone()))),
        })
    }))
}

/// MongoDB takes a regular expression here as a pattern or as a value, depending on what it has cached.
fn check(values: &Column) -> Result<()> {
    check_sought(values)?;
    values.part(Kind::Other).map_or(Ok(()), |others| {
        others.try_for_each(|value, _| match value {
            Value::Regex(_) => Err(Error::unsupported(
                "connecting documents by a regular expression",
            )),
            _ => Ok(()),
        })
    })
}

impl Graph {
    fn new(stage: GraphLookup, documents: Column, context: TaskContext) -> Graph {
        let index = Index::new(
            &Keys::at(&documents, &stage.to, Reading::Queried).null_in_gaps(documents.len()),
            &context.collation,
        );
        let leads = Keys::at(&documents, &stage.from, Reading::Offered);
        let mut dead_ends = Vec::new();
        if check(&leads.parts[0]).is_err() {
            let failure = |(at, &row): (usize, &u32)| {
                Some((row, check(&leads.parts[0].slice(at..at + 1)).err()?))
            };
            dead_ends.extend(leads.rows.iter().enumerate().filter_map(failure));
        }
        let edges = index.find(&leads, documents.len(), &context.collation);
        Graph {
            stage,
            documents,
            index,
            edges,
            dead_ends,
            context,
        }
    }

    fn starts(&self, batch: &Batch) -> Result<Buckets<u32>> {
        let collation = &self.context.collation;
        let values = Scope::reading([&self.stage.start], batch, &self.context)
            .evaluate(&self.stage.start)?;
        let keys = Keys::at(&values, &[], Reading::Offered);
        check(&keys.parts[0]).map_err(|error| error.at(self.stage.span))?;
        Ok(self.index.find(&keys, batch.len(), collation))
    }

    fn join(self: Arc<Self>, batch: Batch) -> Batches {
        let starts = match self.starts(&batch) {
            Ok(starts) => starts,
            Err(error) => {
                let (row, error) = first_error(&batch, error, |rows| self.starts(rows));
                return Box::new(self.join(batch.slice(0..row)).chain([Err(error)]));
            }
        };
        let (mut next, mut walk, metrics) = (0, Walk::default(), self.context.metrics.clone());
        metrics.measured(std::iter::from_fn(move || {
            let (first, mut offsets) = (next, vec![0]);
            walk.rows.clear();
            walk.depths.clear();
            while next < batch.len() && walk.rows.len() < MAX_PAIRS.get() {
                match self.search(starts.get(next), &mut walk) {
                    Ok(()) => offsets.push(walk.rows.len() as u32),
                    Err(error) if next == first => return Some(Err(error.at(self.stage.span))),
                    Err(_) => break,
                }
                next += 1;
            }
            (next > first).then(|| self.output(batch.slice(first..next), offsets, &walk))
        }))
    }

    /// Appends the documents that the keys lead to: the nearer first, and the equally near in their own order.
    fn search(&self, keys: &[u32], walk: &mut Walk) -> Result<()> {
        let Walk {
            rows,
            depths,
            seen_keys,
            seen_rows,
            frontier,
        } = walk;
        seen_keys.clear();
        seen_rows.clear();
        frontier.clear();
        frontier.extend_from_slice(keys);
        for depth in 0.. {
            let level = rows.len();
            for key in frontier.drain(..).filter(|&key| seen_keys.insert(key)) {
                rows.extend(
                    self.index
                        .rows(&key)
                        .iter()
                        .filter(|&&row| seen_rows.insert(row)),
                );
            }
            rows[level..].sort_unstable();
            depths.resize(rows.len(), depth);
            if rows.len() == level || self.stage.max_depth == Some(depth as u64) {
                break;
            }
            for &row in &rows[level..] {
                if let Ok(at) = self.dead_ends.binary_search_by_key(&row, |(row, _)| *row) {
                    return Err(self.dead_ends[at].1.clone());
                }
                frontier.extend_from_slice(self.edges.get(row as usize));
            }
        }
        Ok(())
    }

    fn output(&self, batch: Batch, offsets: Vec<u32>, walk: &Walk) -> Result<Batch> {
        let len = offsets[batch.len()] as usize;
        let mut found = self.documents.take(&Rows::from(walk.rows[..len].to_vec()));
        if let (Some(path), 1..) = (&self.stage.depth, len) {
            found = put(
                &found,
                path,
                &Column::Long(walk.depths[..len].to_vec().into()),
            )?;
        }
        Ok(batch.with_documents(put(
            &batch.documents,
            &self.stage.output,
            &Arrays::column(offsets, found),
        )?))
    }
}

/// What searches have found, and the memory that each reuses.
#[derive(Default)]
struct Walk {
    rows: Vec<u32>,
    depths: Vec<i64>,
    seen_keys: HashSet<u32>,
    seen_rows: HashSet<u32>,
    frontier: Vec<u32>,
}
