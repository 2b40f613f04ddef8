//! A graph in memory. Its edges are resolved to key numbers once, so each search is a walk over integers.

use std::ops::Range;
use std::sync::Arc;

use aggrow_column::{Arrays, Batch, Column, Kind, Reservation, Rows};
use aggrow_value::{Error, Result, Value};
use hashbrown::HashSet;

use super::spec::{GraphJoin, start_keys};
use crate::operators::join::index::{IndexBuilder, JoinIndex, Lifetime, check_sought};
use crate::operators::join::sizes::{MAX_PAIRS, RowSizes};
use crate::primitives::buckets::Buckets;
use crate::primitives::paths::put;
use crate::runtime::context::TaskContext;
use crate::runtime::row_errors::RowError;
use crate::runtime::split::split_to_fit;
use crate::runtime::tally::Tally;

/// What a document takes beside its own bytes: its size, and where its edges start.
const ROW_BYTES: usize = size_of::<usize>() + size_of::<u32>();

pub struct Graph {
    spec: Arc<GraphJoin>,
    documents: Column,
    sizes: RowSizes,
    index: JoinIndex,
    /// For each document, the keys that it leads to.
    edges: Buckets<u32>,
    /// The documents that lead to a value that cannot be looked for, rising.
    dead_ends: Vec<RowError>,
    _reservation: Reservation,
}

/// MongoDB takes a regular expression here as a pattern or as a value, depending on what it has cached.
pub fn check(values: &Column) -> Result<()> {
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

/// Indexes one batch after another. It reserves the most that it will take, so that its owner can stop in time.
pub struct GraphBuilder<'a> {
    spec: &'a Arc<GraphJoin>,
    context: &'a TaskContext,
    batches: Vec<Column>,
    index: IndexBuilder,
    row_bytes: usize,
    pub reservation: Reservation,
}

impl<'a> GraphBuilder<'a> {
    pub fn new(
        spec: &'a Arc<GraphJoin>,
        lifetime: Lifetime,
        context: &'a TaskContext,
    ) -> GraphBuilder<'a> {
        GraphBuilder {
            spec,
            context,
            batches: Vec::new(),
            index: IndexBuilder::new(1, lifetime, context),
            row_bytes: 0,
            reservation: context.reserve(),
        }
    }

    pub fn push(&mut self, documents: Column) {
        let targets = self.spec.targets(&documents);
        let collation = &self.context.collation;
        self.index.push(&targets, &[], documents.len(), collation);
        self.row_bytes += documents.bytes() + ROW_BYTES * documents.len();
        self.batches.push(documents);
        // Joining the batches will copy them, and an edge is no larger than the value that it stands for.
        self.reservation
            .set(3 * self.row_bytes + self.index.peak_bytes());
    }

    pub fn finish(mut self) -> Graph {
        let index = self.index.finish();
        let mut edges = Buckets {
            offsets: vec![0],
            items: Vec::new(),
        };
        let mut sizes = Vec::new();
        let mut dead_ends = Vec::new();
        for documents in &self.batches {
            let leads = self.spec.leads(documents);
            if check(&leads.parts[0]).is_err() {
                for (at, &row) in leads.rows.iter().enumerate() {
                    if let Err(error) = check(&leads.parts[0].slice(at..at + 1)) {
                        let row = sizes.len() + row as usize;
                        dead_ends.push(RowError { row, error });
                    }
                }
            }
            let own = index.find(&leads, documents.len(), &self.context.collation);
            let first_edge = edges.items.len() as u32;
            let ends = own.offsets[1..].iter().map(|end| first_edge + end);
            edges.offsets.extend(ends);
            edges.items.extend(own.items);
            sizes.extend(documents.row_bytes());
        }
        dead_ends.dedup_by_key(|end| end.row);
        self.reservation
            .set(self.row_bytes + index.bytes() + size_of_val(&edges.items[..]));
        Graph {
            spec: self.spec.clone(),
            documents: Column::concat(&self.batches),
            sizes: RowSizes::new(sizes),
            index,
            edges,
            dead_ends,
            _reservation: self.reservation,
        }
    }
}

/// A document of this size counts once in a batch, however many searches find it, since their arrays share it.
const LARGE_BYTES: usize = 16 << 10;

/// The arrays that some searches have found.
pub struct Searched {
    pub arrays: Column,
    /// How many documents they have together.
    pub found_count: usize,
}

impl Graph {
    /// Searches from each of the start values, until the results fill a batch. An error is that of the first.
    pub fn search(&self, starts: &Column, context: &TaskContext) -> Result<Searched> {
        let keys = self
            .index
            .find(&start_keys(starts), starts.len(), &context.collation);
        let max_bytes = context.memory().batch_bytes();
        let mut walk = Walk::default();
        let mut offsets = vec![0];
        let mut bytes = Tally::default();
        let mut large_rows = HashSet::new();
        for row in 0..starts.len() {
            let first = walk.rows.len();
            match self.walk(keys.get(row), &mut walk, context) {
                Ok(()) => offsets.push(walk.rows.len() as u32),
                Err(error) if row == 0 => return Err(error),
                // The rows before it come out first, and then it fails again.
                Err(_) => {
                    walk.rows.truncate(first);
                    walk.depths.truncate(first);
                    break;
                }
            }
            for &row in &walk.rows[first..] {
                let size = self.sizes.of(row);
                // A depth is written into each copy.
                let is_shared = size >= LARGE_BYTES && self.spec.depth.is_none();
                if !is_shared || large_rows.insert(row) {
                    bytes.add(size);
                }
            }
            if bytes.without_largest() >= max_bytes || walk.rows.len() >= MAX_PAIRS.get() {
                break;
            }
        }
        let mut found = self.documents.take(&walk.rows.into());
        if let (Some(path), 1..) = (&self.spec.depth, found.len()) {
            let depths = Column::Long(walk.depths.into());
            let with_depths =
                |rows: Range<usize>| put(&found.slice(rows.clone()), path, &depths.slice(rows));
            let parts = split_to_fit(found.len(), with_depths).map(|(_, part)| part);
            found = Column::concat(&parts.collect::<Result<Vec<_>>>()?);
        }
        Ok(Searched {
            found_count: found.len(),
            arrays: Arrays::column(offsets, found),
        })
    }

    /// Appends the documents that the keys lead to: the nearer first, and the equally near in their own order.
    fn walk(&self, keys: &[u32], walk: &mut Walk, context: &TaskContext) -> Result<()> {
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
        frontier.extend(keys.iter().filter(|&&key| seen_keys.insert(key)));
        for depth in 0.. {
            let level = rows.len();
            for key in frontier.drain(..) {
                let found = self.index.rows(&key).iter();
                rows.extend(found.filter(|&&row| seen_rows.insert(row)));
            }
            rows[level..].sort_unstable();
            if let Some(restriction) = &self.spec.restriction
                && rows.len() > level
            {
                let found = Rows::from(rows.split_off(level));
                let kept = restriction.mask(&Batch::new(self.documents.take(&found)), context)?;
                rows.extend(kept.set_indices().map(|at| found[at]));
            }
            depths.resize(rows.len(), depth);
            if rows.len() == level || self.spec.max_depth == Some(depth as u64) {
                break;
            }
            for &row in &rows[level..] {
                if let Ok(at) = self
                    .dead_ends
                    .binary_search_by_key(&(row as usize), |end| end.row)
                {
                    return Err(self.dead_ends[at].error.clone());
                }
                let leads = self.edges.get(row as usize).iter();
                frontier.extend(leads.filter(|&&key| seen_keys.insert(key)));
            }
        }
        Ok(())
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
