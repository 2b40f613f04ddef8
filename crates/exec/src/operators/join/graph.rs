//! `$graphLookup`. The edges are resolved to key numbers once, so each search is a walk over integers.

use std::fmt::{self, Display, Formatter};
use std::sync::{Arc, OnceLock};

use aggrow_column::{Arrays, Batch, Batches, Column, Kind, Reservation, Rows};
use aggrow_value::{Error, Path, Result, Span, Value};
use hashbrown::HashSet;

use super::index::{JoinIndex, check_sought};
use super::keys::{JoinKeys, Side};
use super::spec::MAX_PAIRS;
use crate::expr::PhysicalExpr;
use crate::primitives::buckets::Buckets;
use crate::primitives::paths::put;
use crate::runtime::context::TaskContext;
use crate::runtime::materialized::Materialized;
use crate::runtime::row_errors::{RowError, first_error};
use crate::runtime::stream::failed_batches;
use crate::runtime::subplan::Subplan;
use crate::runtime::transform::Transform;

/// For each document, the foreign documents that can be reached from `start`.
pub struct GraphJoin {
    pub start: PhysicalExpr,
    /// A document leads to those whose value at `to` is its own at `from`.
    pub from: Path,
    pub to: Path,
    pub max_depth: Option<u64>,
    /// Where to put each found document's distance.
    pub depth: Option<Path>,
    pub output: Path,
    pub span: Option<Span>,
}

/// One run of it.
pub struct GraphJoinTask {
    spec: Arc<GraphJoin>,
    foreign: Subplan,
    graph: OnceLock<Result<Arc<Graph>>>,
}

impl GraphJoinTask {
    pub fn new(spec: &Arc<GraphJoin>, foreign: Subplan) -> GraphJoinTask {
        GraphJoinTask {
            spec: spec.clone(),
            foreign,
            graph: OnceLock::new(),
        }
    }
}

impl Transform for GraphJoinTask {
    fn open(&self, context: &TaskContext) {
        let foreign = self.foreign.run(&context.parameters);
        let foreign =
            Materialized::collect(foreign, context, "$graphLookup", "the foreign documents")
                .into_batch();
        let graph = foreign.map(|rows| Arc::new(Graph::new(&self.spec, rows.documents, context)));
        self.graph.get_or_init(|| graph);
    }

    fn transform(self: Arc<Self>, batch: Batch, _: &TaskContext) -> Batches {
        match self.graph.get().expect("it has been opened") {
            Ok(graph) => graph.clone().join(batch),
            Err(error) => failed_batches(error.clone()),
        }
    }
}

impl Display for GraphJoin {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "GraphJoin as={} start={} from={} to={}",
            self.output, self.start, self.from, self.to
        )?;
        self.max_depth
            .iter()
            .try_for_each(|depth| write!(f, " maxDepth={depth}"))
    }
}

impl Display for GraphJoinTask {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.spec.fmt(f)
    }
}

struct Graph {
    spec: Arc<GraphJoin>,
    documents: Column,
    index: JoinIndex,
    /// For each document, the keys that it leads to.
    edges: Buckets<u32>,
    /// The documents that lead to a value that cannot be looked for, rising.
    dead_ends: Vec<RowError>,
    context: TaskContext,
    _reservation: Reservation,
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
    fn new(spec: &Arc<GraphJoin>, documents: Column, context: &TaskContext) -> Graph {
        let targets =
            JoinKeys::at(&documents, &spec.to, Side::Sought).null_in_gaps(documents.len());
        let index = JoinIndex::new(&targets, &context.collation);
        let leads = JoinKeys::at(&documents, &spec.from, Side::Seeking);
        let mut dead_ends = Vec::new();
        if check(&leads.parts[0]).is_err() {
            for (at, &row) in leads.rows.iter().enumerate() {
                if let Err(error) = check(&leads.parts[0].slice(at..at + 1)) {
                    dead_ends.push(RowError {
                        row: row as usize,
                        error,
                    });
                }
            }
        }
        let mut reservation = context.reserve();
        reservation.set(documents.bytes());
        Graph {
            spec: spec.clone(),
            edges: index.find(&leads, documents.len(), &context.collation),
            documents,
            index,
            dead_ends,
            context: context.clone(),
            _reservation: reservation,
        }
    }

    /// For each row, the keys that its search starts from.
    fn starts(&self, batch: &Batch) -> Result<Buckets<u32>> {
        let values = self.spec.start.evaluate_on(batch, &self.context)?;
        let keys = JoinKeys::at(&values, &[], Side::Seeking);
        check(&keys.parts[0]).map_err(|error| error.at(self.spec.span))?;
        Ok(self.index.find(&keys, batch.len(), &self.context.collation))
    }

    fn join(self: Arc<Self>, batch: Batch) -> Batches {
        let starts = match self.starts(&batch) {
            Ok(starts) => starts,
            Err(error) => {
                let RowError { row, error } = first_error(&batch, error, |rows| self.starts(rows));
                return Box::new(self.join(batch.slice(0..row)).chain([Err(error)]));
            }
        };
        let mut next = 0;
        let mut walk = Walk::default();
        Box::new(std::iter::from_fn(move || {
            let first = next;
            let mut offsets = vec![0];
            walk.rows.clear();
            walk.depths.clear();
            while next < batch.len() && walk.rows.len() < MAX_PAIRS.get() {
                match self.search(starts.get(next), &mut walk) {
                    Ok(()) => offsets.push(walk.rows.len() as u32),
                    Err(error) if next == first => return Some(Err(error.at(self.spec.span))),
                    // The rows before it come out first, and then it fails again.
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
                frontier.extend_from_slice(self.edges.get(row as usize));
            }
        }
        Ok(())
    }

    fn output(&self, batch: Batch, offsets: Vec<u32>, walk: &Walk) -> Result<Batch> {
        let len = offsets[batch.len()] as usize;
        let mut found = self.documents.take(&Rows::from(walk.rows[..len].to_vec()));
        if let (Some(path), 1..) = (&self.spec.depth, len) {
            found = put(
                &found,
                path,
                &Column::Long(walk.depths[..len].to_vec().into()),
            )?;
        }
        Ok(batch.with_documents(put(
            &batch.documents,
            &self.spec.output,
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
