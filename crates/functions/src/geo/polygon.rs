//! A polygon of the sphere: a ring, and the rings of its holes.

use std::iter::once;

use aggrow_value::{Code, Result, bail, ensure};
use s2rst::s2::edge_crossings::{Crossing, crossing_sign, intersection, vertex_crossing};
use s2rst::s2::edge_distances::{distance_fraction, project};
use s2rst::s2::{Cell, Loop, Point, Rect};

use super::ring::{Ring, Winding};

/// A line that strays no further from a polygon, in radians, still counts as within it.
const STRAY: f64 = 1e-10;

#[derive(Debug)]
pub(super) struct Polygon {
    shell: Ring,
    holes: Vec<Ring>,
    winding: Winding,
}

/// A part of a line's edge that does not cross a polygon's boundary.
struct Stretch {
    from: Point,
    to: Point,
    is_inside: bool,
}

impl Polygon {
    pub fn new(mut rings: Vec<Ring>, winding: Winding) -> Result<Polygon> {
        ensure!(
            winding == Winding::Either || rings.len() == 1,
            Code::BAD_VALUE,
            "a polygon with a strict winding order cannot have holes"
        );
        if rings.len() > 1 {
            check_holes(&rings)?;
        }
        let shell = rings.remove(0);
        Ok(Polygon {
            shell,
            holes: rings,
            winding,
        })
    }

    pub fn bound(&self) -> Rect {
        self.shell.boundary.bound()
    }

    fn rings(&self) -> impl Iterator<Item = &Ring> {
        once(&self.shell).chain(&self.holes)
    }

    fn surrounds(&self, point: Point) -> bool {
        self.shell.surrounds(point) && !self.holes.iter().any(|hole| hole.surrounds(point))
    }

    /// Whether a point is within it, which one on the boundary is too.
    pub fn holds(&self, point: Point) -> bool {
        self.surrounds(point) || self.meets_cell_on_boundary(point) == Some(true)
    }

    /// MongoDB takes a point for the smallest S2 cell around it, about a centimetre wide.
    pub fn intersects_point(&self, point: Point) -> bool {
        self.meets_cell_on_boundary(point)
            .unwrap_or_else(|| self.surrounds(point))
    }

    /// `None` if the point is not that near the boundary.
    fn meets_cell_on_boundary(&self, point: Point) -> Option<bool> {
        self.rings().any(|ring| ring.passes_near(point)).then(|| {
            let shell = Ring::from(Loop::from_cell(&Cell::from_point(point)));
            self.intersects(&Polygon {
                shell,
                holes: Vec::new(),
                winding: Winding::Either,
            })
        })
    }

    pub fn contains(&self, other: &Polygon) -> bool {
        let spares = |hole: &Ring| !hole.intersects(&other.shell) || other.has_hole_around(hole);
        self.shell.contains(&other.shell) && self.holes.iter().all(spares)
    }

    pub fn intersects(&self, other: &Polygon) -> bool {
        self.shell.intersects(&other.shell)
            && !self.has_hole_around(&other.shell)
            && !other.has_hole_around(&self.shell)
    }

    fn has_hole_around(&self, ring: &Ring) -> bool {
        self.holes.iter().any(|hole| hole.contains(ring))
    }

    pub fn contains_line(&self, line: &[Point]) -> bool {
        let stretches = self.stretches(line);
        let strays = |stretch: &Stretch| {
            !stretch.is_inside && stretch.from.distance(stretch.to).radians() > STRAY
        };
        stretches.iter().any(|stretch| stretch.is_inside) && !stretches.iter().any(strays)
    }

    /// A line that only touches it counts if its winding order is strict, and else does not.
    pub fn intersects_line(&self, line: &[Point]) -> bool {
        if self.winding == Winding::Strict {
            return self.surrounds(line[0])
                || line.array_windows().any(|&edge| self.shell.meets(edge));
        }
        self.stretches(line).iter().any(|stretch| stretch.is_inside)
    }

    /// The line, cut wherever it crosses the boundary.
    fn stretches(&self, line: &[Point]) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut is_inside = self.surrounds(line[0]);
        for &[start, end] in line.array_windows() {
            let mut from = start;
            for to in self.crossings(start, end).into_iter().chain([end]) {
                if from != to {
                    stretches.push(Stretch {
                        from,
                        to,
                        is_inside,
                    });
                }
                from = to;
                is_inside = !is_inside;
            }
            // The edge's end was no crossing.
            is_inside = !is_inside;
        }
        stretches
    }

    /// Where an edge enters or leaves, in order.
    fn crossings(&self, start: Point, end: Point) -> Vec<Point> {
        let mut crossings = Vec::new();
        for ring in self.rings() {
            for edge in ring.edges_near([start, end]) {
                let [a, b] = ring.edge(edge);
                match crossing_sign(start, end, a, b) {
                    Crossing::Cross => crossings.push(intersection(start, end, a, b)),
                    Crossing::MaybeCross if vertex_crossing(start, end, a, b) => {
                        crossings.push(if start == a || start == b { start } else { end });
                    }
                    _ => {}
                }
            }
        }
        let progress = |point: &Point| distance_fraction(*point, start, end);
        crossings.sort_by(|a, b| progress(a).total_cmp(&progress(b)));
        crossings
    }

    /// In radians. It is 0 inside.
    pub fn distance(&self, point: Point) -> f64 {
        if self.surrounds(point) {
            return 0.0;
        }
        distance_to_edges(point, self.rings().flat_map(Ring::edges))
    }
}

/// In radians.
pub(super) fn distance_to_edges(point: Point, edges: impl Iterator<Item = [Point; 2]>) -> f64 {
    edges
        .map(|[a, b]| point.distance(project(point, a, b)).radians())
        .fold(f64::INFINITY, f64::min)
}

/// The rings after the first must be holes in it, which lie apart.
fn check_holes(rings: &[Ring]) -> Result<()> {
    if let Some(outside) = rings[1..].iter().position(|hole| !rings[0].contains(hole)) {
        bail!(
            Code::BAD_VALUE,
            "ring {} is a hole, and must lie inside the first ring",
            outside + 2
        );
    }
    let whole =
        s2rst::s2::Polygon::from_loops(rings.iter().map(|ring| ring.boundary.clone()).collect());
    let holes = whole.loops().iter().filter(|ring| ring.depth() == 1);
    ensure!(
        holes.count() == rings.len() - 1 && whole.find_validation_error().is_none(),
        Code::BAD_VALUE,
        "the holes of a polygon must not overlap, nor share an edge with another ring"
    );
    ensure!(
        whole.is_normalized(),
        Code::BAD_VALUE,
        "a hole shares at most one position with the first ring"
    );
    Ok(())
}
