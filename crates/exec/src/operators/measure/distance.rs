//! Distances. Plain points pass a vectorized bounding test first; any other location goes to the definition.

use std::collections::BinaryHeap;
use std::ops::Range;

use aggrow_column::{Batch, Builder, Column};
use aggrow_functions::geo::{Near, Position};
use aggrow_plan::{Distance, QueryPoint};
use aggrow_value::{Arena, Collation, Path, Result, Variable, sort_key};

use super::{Measure, Measured};
use crate::expr::points::Points;
use crate::runtime::context::TaskContext;

/// The circle is drawn again after this many rows. That costs as much as measuring a few of them.
const BLOCK_ROWS: usize = 512;

/// For a larger top-k, a heap of a batch's own would rule out too little.
const MAX_LOCAL_K: u64 = 1024;

pub(super) fn measure(
    operator: &Measure,
    distance: &Distance,
    batch: &Batch,
    context: &TaskContext,
) -> Result<Batch> {
    let path = &operator.logical.path;
    let documents = batch.documents.project_path(path.before_index());
    let locations = documents.descend(path);
    let mut scan = DistanceScan {
        operator,
        distance,
        path,
        may_pass_arrays: documents.meets_array(&path[..path.len() - 1]),
        documents: &documents,
        locations: &locations,
        measured: Measured::default(),
        nearest_locations: Builder::default(),
        arena: Arena::new(),
    };
    for rows in runs(batch) {
        let near = match (&distance.target, &operator.arguments) {
            (QueryPoint::Fixed(near), _) => near.clone(),
            (&QueryPoint::Varying { is_spherical, .. }, Some(arguments)) => {
                let first = batch.slice(rows.start..rows.start + 1);
                let values = arguments.evaluate_on(&first, context)?.constant(0);
                let near =
                    Near::of_stage(values.get().as_array().unwrap_or_default(), is_spherical)?;
                distance.indexes.check(&near, path)?;
                near
            }
            (QueryPoint::Varying { .. }, None) => {
                unreachable!("the planner compiles the arguments")
            }
        };
        scan.run(&near, rows)?;
    }
    let output = operator.output(batch, scan.measured);
    Ok(match distance.gives_location {
        true => output.with_metadata(Variable::LOCATION, scan.nearest_locations.finish()),
        false => output,
    })
}

/// The stretches of rows that belong to one outer document of a `$lookup`, and so have the same arguments. Outside a
/// lookup that is the whole batch.
fn runs(batch: &Batch) -> Vec<Range<usize>> {
    let changes = batch.metadata(Variable::OWNER).changes(Collation::SIMPLE);
    let bounds = Vec::from_iter(changes.set_indices().chain([batch.len()]));
    bounds
        .array_windows()
        .map(|&[start, end]| start..end)
        .collect()
}

struct DistanceScan<'a> {
    operator: &'a Measure,
    distance: &'a Distance,
    path: &'a Path,
    documents: &'a Column,
    /// What is at the path. It is missing too where an array is on the way.
    locations: &'a Column,
    may_pass_arrays: bool,
    measured: Measured,
    nearest_locations: Builder,
    arena: Arena,
}

impl DistanceScan<'_> {
    fn run(&mut self, near: &Near, rows: Range<usize>) -> Result<()> {
        let locations = self.locations.slice(rows.clone());
        let points = Points::of(&locations).within(near.limits());
        let absent = (!self.may_pass_arrays).then(|| locations.nullish());
        let mut cutoff = Cutoff::new(self.operator);
        let mut radius = cutoff.distance;
        let mut bounding_box = near.bounding_box(radius);
        for start in (0..rows.len()).step_by(BLOCK_ROWS) {
            if cutoff.distance < radius {
                radius = cutoff.distance;
                bounding_box = near.bounding_box(radius);
            }
            let block = start..rows.len().min(start + BLOCK_ROWS);
            for offset in points.candidates(block, bounding_box).set_indices() {
                let own = start + offset;
                if !absent.as_ref().is_some_and(|absent| absent.value(own)) {
                    self.visit(near, rows.start + own, points.get(own), &mut cutoff)?;
                }
            }
        }
        Ok(())
    }

    fn visit(
        &mut self,
        near: &Near,
        row: usize,
        position: Option<Position>,
        cutoff: &mut Cutoff,
    ) -> Result<()> {
        self.arena.reset();
        let (distance, location) = match position {
            Some(position) => (near.of_position(position), None),
            None => {
                let document = self.documents.value(row, &self.arena);
                let nearest = near.of_document(document, self.path, &self.distance.indexes)?;
                nearest
                    .map(|nearest| (nearest.distance, nearest.location))
                    .unzip()
            }
        };
        let Some(distance) = distance.filter(|&distance| cutoff.admits(distance)) else {
            return Ok(());
        };
        self.measured.push(row, distance);
        if self.distance.gives_location {
            let location = location.unwrap_or_else(|| self.locations.value(row, &self.arena));
            self.nearest_locations.push(location);
        }
        Ok(())
    }
}

/// The distance beyond which a row cannot win: by the top-k's threshold, or by the best k of the rows just seen. The
/// latter is all there is for a first batch, and inside a `$lookup`.
struct Cutoff {
    distance: f64,
    k: Option<usize>,
    /// The least distances so far, as bits, which have the same order.
    least: BinaryHeap<u64>,
}

impl Cutoff {
    fn new(operator: &Measure) -> Cutoff {
        Cutoff {
            distance: sort_key::ceiling_of_prefix(operator.prefix()).unwrap_or(f64::INFINITY),
            k: operator.k.filter(|&k| k <= MAX_LOCAL_K).map(|k| k as usize),
            least: BinaryHeap::new(),
        }
    }

    fn admits(&mut self, distance: f64) -> bool {
        if distance > self.distance {
            return false;
        }
        if let Some(k) = self.k {
            self.least.push(distance.to_bits());
            if self.least.len() > k {
                self.least.pop();
            }
            if let Some(&worst) = self.least.peek().filter(|_| self.least.len() == k) {
                self.distance = f64::from_bits(worst);
            }
        }
        true
    }
}
