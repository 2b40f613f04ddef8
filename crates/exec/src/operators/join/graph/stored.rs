//! A graph that does not fit in memory.
//!
//! One breadth-first search from the start values of many outer rows finds all that any of them can reach. Each step
//! reads only the documents that it finds, so its work follows the size of the results, and not that of the graph.

use std::sync::Arc;

use aggrow_column::{Column, ranges_of_sizes};
use aggrow_value::{Code, Result};
use hashbrown::HashSet;

use super::search::{Graph, GraphBuilder, Searched};
use super::spec::{GraphJoin, start_keys};
use crate::operators::join::disk_table::{DiskTable, DiskTableWriter, Location};
use crate::operators::join::index::Lifetime;
use crate::operators::join::sizes::admit_batch;
use crate::runtime::context::TaskContext;
use crate::runtime::tally::Tally;
use crate::spill::BufferedBatch;

/// What a reached document takes beside its BSON: in the sets of both searches, and in the index of the second.
const REACHED_BYTES: usize = 128;

pub struct StoredGraph {
    spec: Arc<GraphJoin>,
    table: Arc<DiskTable>,
}

impl StoredGraph {
    pub fn new(
        spec: &Arc<GraphJoin>,
        batches: Vec<BufferedBatch>,
        context: &TaskContext,
    ) -> Result<StoredGraph> {
        let mut writer = DiskTableWriter::new(context)?;
        for batch in batches {
            let batch = batch.load()?;
            writer.push(&batch, &spec.targets(&batch.documents), &[])?;
        }
        Ok(StoredGraph {
            spec: spec.clone(),
            table: writer.finish()?,
        })
    }

    /// See [`Graph::search`].
    pub fn search(&self, starts: &Column, context: &TaskContext) -> Result<Searched> {
        let mut starts = starts.clone();
        loop {
            match self.reachable(&starts, context) {
                Err(error) if error.code() == Code::EXCEEDED_MEMORY_LIMIT && starts.len() > 1 => {
                    starts = starts.slice(0..starts.len() / 2);
                }
                reached => return self.subgraph(&reached?, context)?.search(&starts, context),
            }
        }
    }

    /// The documents that any search from those values may find, rising. It fails if they are too many.
    fn reachable(&self, starts: &Column, context: &TaskContext) -> Result<Vec<Location>> {
        let memory = context.memory();
        let mut reservation = context.reserve();
        let mut seen_hashes = HashSet::new();
        let mut seen = HashSet::new();
        let mut bytes = Tally::default();
        let mut frontier = self.table.hashes(&start_keys(starts));
        frontier.retain(|&hash| seen_hashes.insert(hash));
        let mut depth = 0;
        while !frontier.is_empty() {
            let mut locations = self.table.locations(self.table.find(&frontier)?);
            frontier.clear();
            while let mut found = locations.next_within(memory.batch_bytes())?
                && !found.is_empty()
            {
                found.retain(|&location| seen.insert(location));
                for location in &found {
                    bytes.add(location.len as usize);
                }
                bytes.add_unshared(REACHED_BYTES * found.len());
                if starts.len() > 1 {
                    admit_batch(bytes.without_largest(), context)?;
                }
                memory.require(bytes.total(), "$graphLookup", "the result for one document")?;
                reservation.set(REACHED_BYTES * seen.len());
                if found.is_empty() || self.spec.max_depth == Some(depth) {
                    continue;
                }
                let mut rows = self.table.fetch(&found)?;
                if let Some(restriction) = &self.spec.restriction {
                    rows = rows.filter(&restriction.mask(&rows, context)?);
                }
                let leads = self.table.hashes(&self.spec.leads(&rows.documents));
                frontier.extend(leads.into_iter().filter(|&hash| seen_hashes.insert(hash)));
            }
            depth += 1;
        }
        let mut reached = Vec::from_iter(seen);
        reached.sort_unstable();
        Ok(reached)
    }

    fn subgraph(&self, locations: &[Location], context: &TaskContext) -> Result<Graph> {
        let mut builder = GraphBuilder::new(&self.spec, Lifetime::Short, context);
        let sizes = locations.iter().map(|location| location.len as usize);
        for range in ranges_of_sizes(sizes, context.memory().batch_bytes()) {
            builder.push(self.table.fetch(&locations[range])?.documents);
        }
        Ok(builder.finish())
    }
}
