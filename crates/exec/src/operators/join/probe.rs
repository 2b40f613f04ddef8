//! The streaming half of a `$lookup`: from a batch of outer rows to the same rows with their arrays.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use aggrow_column::{Batch, Batches, Column, Reservation, Rows, masks};
use aggrow_value::{Code, Result, Variable};

use super::body::{BodyOperator, Variables, with_owners};
use super::build_side::{BuildSide, Matches, SideBuilder, take_rising};
use super::cache::{HEAVY_WORK, LIGHT_WORK, ResultCache};
use super::foreign::{Candidates, StoredSide};
use super::index::Lifetime;
use super::sizes::{MAX_PAIRS, RowSizes, Volume, Volumes, max_batch_bytes};
use super::sought::SoughtKeys;
use super::subquery::{Computed, Subquery, answers};
use super::task::{JoinTask, OuterRows, one_array};
use crate::primitives::key_table::KeyTable;
use crate::primitives::paths::put;
use crate::runtime::context::{Parameters, TaskContext};
use crate::runtime::ordered::batches_in_order;
use crate::runtime::row_errors::attempts;
use crate::runtime::stream::failed_batches;
use crate::runtime::transform::Transform;

/// The work of a pair apart from its row, counted as bytes.
const PAIR_WORK: usize = 64;

pub enum Foreign {
    Indexed(Arc<BuildSide>),
    Stored(StoredSide),
    /// It differs between outer documents.
    Correlated,
}

/// A `$lookup` that answers each batch as it comes. One that spills both sides has many, each with a few foreign rows.
pub struct Probe {
    task: Arc<JoinTask>,
    foreign: Foreign,
    /// What the body's pair filter reads of the indexed rows.
    filter_columns: Option<Batch>,
    _reservation: Reservation,
}

impl Probe {
    pub fn new(task: Arc<JoinTask>, foreign: Foreign) -> Probe {
        let first_operator = task.batched_body.first().map(|stage| &stage.operator);
        let mut reservation = task.context.reserve();
        let mut filter_columns = None;
        if let (Foreign::Indexed(side), Some(BodyOperator::PairFilter(filter))) =
            (&foreign, first_operator)
        {
            let documents = side.rows.documents.project(&filter.predicate.paths());
            reservation.set(documents.bytes());
            filter_columns = Some(side.rows.with_documents(documents));
        }
        Probe {
            task,
            foreign,
            filter_columns,
            _reservation: reservation,
        }
    }

    /// Whether the body may run for many outer rows at once.
    fn is_batched(&self) -> bool {
        self.task.join.is_batched
            && match &self.foreign {
                Foreign::Indexed(side) => side.error.is_none(),
                Foreign::Stored(side) => side.error.is_none(),
                Foreign::Correlated => false,
            }
    }

    /// Whether `len` outer rows with those matches should share the arrays of equal signatures.
    fn should_share(&self, matches: &Volumes, len: usize, signature_columns: &[Column]) -> bool {
        let task = &self.task;
        if !task.join.is_deterministic || !self.is_batched() {
            return task.join.is_deterministic;
        }
        let mut work = matches.mean_bytes(PAIR_WORK);
        if task.join.has_inner_join || matches!(self.foreign, Foreign::Stored(_)) {
            work += LIGHT_WORK.get();
        } else if task.has_empty_body() && work < HEAVY_WORK.get() {
            // All that it would save is one copy.
            return false;
        }
        // A long array that the rows share would be written into each signature.
        let signature_bytes = || signature_columns.iter().map(Column::written_bytes);
        task.cache.pays_for(work) && signature_bytes().sum::<usize>() / len <= work
    }

    /// Those of one outer row's matches that pass the pair filter, which is quick since its columns are at hand. The
    /// body runs that filter again, and raises its errors. `None` if the body must see them all.
    fn prefilter(&self, rows: &Rows, variables: &Variables) -> Option<Rows> {
        let columns = self.filter_columns.as_ref()?;
        let stage = self.task.batched_body.first()?;
        let BodyOperator::PairFilter(filter) = &stage.operator else {
            return None;
        };
        if !self.task.join.is_deterministic {
            return None;
        }
        let owners = vec![0; rows.len()].into();
        let pairs = with_owners(take_rising(columns, rows), &owners, variables);
        let kept = filter.predicate.mask(&pairs, &stage.context).ok()?;
        Some(Rows::of(&kept).pick(rows))
    }

    fn find(&self, keys: &SoughtKeys) -> Result<Found> {
        Ok(match &self.foreign {
            Foreign::Indexed(side) => {
                let matches = side.matches(keys, &self.task.context);
                Found::Matches(match self.task.join.match_limit {
                    Some(limit) => side.limited(matches, limit),
                    None => matches,
                })
            }
            Foreign::Stored(side) => Found::Candidates(side.candidates(keys)?),
            Foreign::Correlated => Found::Nothing,
        })
    }

    /// The output where it takes no pairs and no body, and is no larger than a batch. That is the usual join by `_id`.
    /// An inner join gives the match itself, which the `$unwind` after it passes on as it does any object.
    fn join_directly(&self, outer: &Batch, found: &Found) -> Option<Batch> {
        let join = &self.task.join;
        let (Foreign::Indexed(side), Found::Matches(matches)) = (&self.foreign, found) else {
            return None;
        };
        let foreign = &side.rows.documents;
        let fits = outer.len() * foreign.cell_bytes() <= self.task.context.memory().batch_bytes();
        if !join.gives_matches || side.error.is_some() || !fits {
            return None;
        }
        let (outer, values) = match matches {
            Matches::AtMostOne(rows) if join.is_inner => {
                let has_match = masks::of(rows, |row| row != KeyTable::ABSENT);
                let matched = Rows::of(&has_match).pick(rows);
                (outer.filter(&has_match), foreign.take(&matched))
            }
            _ => (outer.clone(), side.views(matches)?),
        };
        Some(outer.with_documents(put(&outer.documents, &join.output, &values).ok()?))
    }

    fn join(self: Arc<Self>, outer: OuterRows) -> Result<Batches> {
        let batch = outer.batch.clone();
        let task = self.task.clone();
        let found = self.find(&outer.keys)?;
        if let Some(joined) = self.join_directly(&batch, &found) {
            return Ok(Box::new(std::iter::once(Ok(joined))));
        }
        let answers = answers(Probed::new(self, outer, found), batch.len(), &task.context);
        Ok(Box::new(answers.flat_map(move |answer| {
            answer.map_or_else(failed_batches, |answer| {
                answer.put_into(&batch, &task.join.output)
            })
        })))
    }
}

impl Transform for Probe {
    fn transform(self: Arc<Self>, batch: Batch, context: &TaskContext) -> Batches {
        let task = self.task.clone();
        let context = context.clone();
        let outer_rows = attempts(batch, move |rows| task.evaluate(rows, &context));
        Box::new(outer_rows.flat_map(move |outer| {
            let outer = outer.map_err(|error| error.at(self.task.join.span));
            let output = outer.and_then(|outer| self.clone().join(outer));
            output.unwrap_or_else(failed_batches)
        }))
    }
}

impl Display for Probe {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.task.join.fmt(f)
    }
}

/// Outer rows that have been looked up.
struct Probed {
    probe: Arc<Probe>,
    outer: OuterRows,
    found: Found,
    costs: RowSizes,
    signature_columns: Option<Vec<Column>>,
}

/// What each kind of [`Foreign`] has found.
enum Found {
    Matches(Matches),
    Candidates(Candidates),
    Nothing,
}

impl Probed {
    fn new(probe: Arc<Probe>, outer: OuterRows, found: Found) -> Probed {
        let context = &probe.task.context;
        let len = outer.batch.len();
        let volumes = match (&probe.foreign, &found) {
            (Foreign::Indexed(side), Found::Matches(matches)) => side.volumes(matches),
            (Foreign::Stored(side), Found::Candidates(candidates)) => side.volumes(candidates),
            _ => Volumes::Even(Volume::default()),
        };
        let variables = outer.variables.iter().map(|(_, values)| values);
        let variable_bytes: usize = variables.clone().map(Column::cell_bytes).sum();
        let min_pair_bytes = context.memory().batch_bytes() / MAX_PAIRS.get();
        let cost = |volume: &Volume| {
            let bytes = volume.bytes + volume.rows * variable_bytes;
            bytes.max(volume.rows * min_pair_bytes)
        };
        let columns = Vec::from_iter(outer.sought.columns.iter().chain(variables).cloned());
        let is_shared = probe.should_share(&volumes, len, &columns);
        Probed {
            costs: volumes.weighed(cost),
            signature_columns: is_shared.then_some(columns),
            probe,
            outer,
            found,
        }
    }

    fn variables(&self, rows: &Rows) -> Vec<(Variable, Column)> {
        let variables = self.outer.variables.iter();
        Vec::from_iter(variables.map(|(variable, values)| (*variable, values.take(rows))))
    }

    fn keys(&self, rows: &Rows) -> Result<SoughtKeys> {
        let sought = self.outer.sought.take(rows);
        sought.keys(&self.probe.task.join.condition)
    }

    fn arrays_for_batch(&self, rows: &Rows) -> Result<Column> {
        let task = &self.probe.task;
        let variables = self.variables(rows);
        match (&self.probe.foreign, &self.found) {
            (Foreign::Indexed(side), Found::Matches(matches)) => {
                let filter_columns = self.probe.filter_columns.as_ref();
                let pairs = side.pairs(matches, rows);
                task.arrays_of_pairs(&side.rows, filter_columns, pairs, &variables, rows.len())
            }
            (Foreign::Stored(stored), Found::Candidates(candidates)) => {
                let mut builder = SideBuilder::new(&task.join, Lifetime::Short, &task.context);
                for batch in stored.read(candidates, rows, &task.context) {
                    builder.push(batch?);
                }
                let side = builder.finish(None);
                let matches = side.matches(&self.keys(rows)?, &task.context);
                let pairs = side.pairs(&matches, &(0..rows.len() as u32).collect());
                let arrays = task.arrays_of_pairs(&side.rows, None, pairs, &variables, rows.len());
                side.error.map_or(arrays, Err)
            }
            _ => unreachable!("a correlated join is not batched"),
        }
    }

    /// The matches of one outer row, in batches that are made as they are pulled.
    fn matches_of(&self, row: u32, parameters: &Parameters) -> Result<Batches> {
        let task = &self.probe.task;
        let only = Rows::from(vec![row]);
        let (batches, error) = match (&self.probe.foreign, &self.found) {
            (Foreign::Indexed(side), Found::Matches(matches)) => {
                let matched = side.matched(matches, row as usize..row as usize + 1);
                let lists = side.in_batches(matched, &task.context);
                let probe = self.probe.clone();
                let variables = self.variables(&only);
                let foreign = side.rows.clone();
                let batches = lists.map(move |rows| {
                    let rows = probe.prefilter(&rows, &variables).unwrap_or(rows);
                    Ok(take_rising(&foreign, &rows))
                });
                (Box::new(batches) as Batches, side.error.clone())
            }
            (Foreign::Stored(side), Found::Candidates(candidates)) => {
                let candidates = side.read(candidates, &only, &task.context);
                let batches = matching(task.clone(), candidates, self.keys(&only)?);
                (batches, side.error.clone())
            }
            _ => {
                let all = batches_in_order(task.foreign.run(parameters), &task.context);
                (matching(task.clone(), all, self.keys(&only)?), None)
            }
        };
        Ok(Box::new(batches.chain(error.map(Err))))
    }

    /// If `is_suspect` is not set, the row comes here only for its size, and its constants matter only if it fails.
    fn array_for_document(&self, row: u32, is_suspect: bool) -> Result<Computed> {
        let task = &self.probe.task;
        if let (Foreign::Indexed(side), Found::Matches(matches)) =
            (&self.probe.foreign, &self.found)
            && task.has_empty_body()
            && !is_suspect
        {
            let matched = side.matched(matches, row as usize..row as usize + 1);
            // Many matches that are to be unwound need never be one array.
            let most = if task.join.is_unwound {
                MAX_PAIRS.get()
            } else {
                usize::MAX
            };
            let matched: Rows = matched.take(most).collect();
            if matched.len() < most {
                return Ok(one_array(take_rising(&side.rows, &matched)));
            }
        }
        let variables = self.outer.variables.iter();
        let parameters: Parameters = variables
            .map(|(variable, values)| (*variable, values.constant(row as usize)))
            .collect();
        if is_suspect {
            task.check_constants(&parameters)?;
        }
        let computed = task.run_body(self.matches_of(row, &parameters)?, &parameters);
        if computed.is_err() && !is_suspect {
            task.check_constants(&parameters)?;
        }
        computed
    }
}

/// Those of some foreign rows that go with one outer row.
fn matching(task: Arc<JoinTask>, foreign: Batches, keys: SoughtKeys) -> Batches {
    if keys.keys.is_none() {
        return foreign;
    }
    Box::new(foreign.flat_map(move |batch| {
        let side = match batch {
            Ok(batch) => Arc::new(BuildSide::of(batch, &task.join, &task.context)),
            Err(error) => return vec![Err(error)],
        };
        let matched = side.matched(&side.matches(&keys, &task.context), 0..1);
        let mut results = vec![Ok(take_rising(&side.rows, &matched.collect()))];
        results.extend(side.error.clone().map(Err));
        results
    }))
}

impl Subquery for Probed {
    fn costs(&self) -> &RowSizes {
        &self.costs
    }

    fn signature_columns(&self) -> Option<&[Column]> {
        self.signature_columns.as_deref()
    }

    fn cache(&self) -> &ResultCache {
        &self.probe.task.cache
    }

    fn gives_kept_rows(&self) -> bool {
        let is_lasting = matches!(&self.probe.foreign, Foreign::Indexed(side) if side.lifetime == Lifetime::Long);
        is_lasting && self.probe.task.has_empty_body()
    }

    /// A batch that fails is halved, down to a single document.
    fn compute(&self, rows: &Rows) -> Result<Computed> {
        let mut is_suspect = !self.probe.is_batched();
        // A row that is too large for a batch comes alone.
        let fits = self.costs.of(rows[0]) <= max_batch_bytes(&self.probe.task.context);
        let mut count = if fits && !is_suspect { rows.len() } else { 0 };
        while count > 0 {
            match self.arrays_for_batch(&rows.slice(0..count)) {
                Ok(arrays) => return Ok(Computed::Arrays(arrays)),
                Err(error) => is_suspect = error.code() != Code::EXCEEDED_MEMORY_LIMIT,
            }
            count /= 2;
        }
        self.array_for_document(rows[0], is_suspect)
    }
}
