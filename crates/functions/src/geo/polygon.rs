//! A polygon of the sphere: a ring, and the rings of its holes.
//!
//! Its relations are put together from those of S2's loops, each of which has an index of its edges. The library's own
//! polygons would index both sides again for each pair.

use std::iter::once;

use aggrow_value::{Code, Result, bail, ensure};
use s2rst::s2::crossing_edge_query::CrossingEdgeQuery;
use s2rst::s2::edge_crossings::{Crossing, crossing_sign, intersection, vertex_crossing};
use s2rst::s2::edge_distances::{distance_fraction, project};
use s2rst::s2::shape_util::find_self_intersection;
use s2rst::s2::{Cell, CellVertex, Loop, Point, Rect, Region, loop_measures};

/// A line that strays no further from a polygon, in radians, still counts as within it.
const STRAY: f64 = 1e-10;

/// Which side of a ring is its inside.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Winding {
    /// The smaller side, whichever way the ring runs.
    Either,
    /// The left side, which may be more than half the sphere.
    Strict,
}

#[derive(Debug)]
pub(super) struct Polygon {
    shell: Loop,
    holes: Vec<Loop>,
}

/// A part of a line's edge that does not cross a polygon's boundary.
struct Stretch {
    from: Point,
    to: Point,
    is_inside: bool,
}

/// The ring through those vertices, the last of which is the first again.
pub(super) fn ring(mut vertices: Vec<Point>, winding: Winding) -> Result<Loop> {
    ensure!(
        vertices.first() == vertices.last(),
        Code::BAD_VALUE,
        "it is not closed: its last position must be its first"
    );
    vertices.dedup();
    vertices.pop();
    ensure!(
        vertices.len() >= 3,
        Code::BAD_VALUE,
        "it needs at least three different positions"
    );
    if winding == Winding::Either && !loop_measures::is_normalized(&vertices) {
        vertices.reverse();
    }
    let ring = Loop::new(vertices);
    ensure!(
        find_self_intersection(ring.shape_index()).is_none(),
        Code::BAD_VALUE,
        "it crosses itself, or passes through a position twice"
    );
    Ok(ring)
}

impl Polygon {
    pub fn new(mut rings: Vec<Loop>) -> Result<Polygon> {
        ensure!(
            !rings.is_empty(),
            Code::BAD_VALUE,
            "a polygon needs at least one ring"
        );
        if rings.len() > 1 {
            check_holes(&rings)?;
        }
        let shell = rings.remove(0);
        Ok(Polygon {
            shell,
            holes: rings,
        })
    }

    pub fn bound(&self) -> Rect {
        self.shell.bound()
    }

    fn rings(&self) -> impl Iterator<Item = &Loop> {
        once(&self.shell).chain(&self.holes)
    }

    /// Of polygons that share an edge or a vertex, only one has its points by this test.
    fn surrounds(&self, point: Point) -> bool {
        self.shell.contains_point(&point)
            && !self.holes.iter().any(|hole| hole.contains_point(&point))
    }

    /// MongoDB takes a point for the smallest S2 cell around it, about a centimetre wide. So the boundary counts too.
    pub fn holds(&self, point: Point) -> bool {
        self.surrounds(point) || self.rings().any(|ring| passes_through_cell(ring, point))
    }

    pub fn contains(&self, other: &Polygon) -> bool {
        let spares =
            |hole: &Loop| !hole.intersects_loop(&other.shell) || other.has_hole_around(hole);
        self.shell.contains_loop(&other.shell) && self.holes.iter().all(spares)
    }

    pub fn intersects(&self, other: &Polygon) -> bool {
        self.shell.intersects_loop(&other.shell)
            && !self.has_hole_around(&other.shell)
            && !other.has_hole_around(&self.shell)
    }

    fn has_hole_around(&self, ring: &Loop) -> bool {
        self.holes.iter().any(|hole| hole.contains_loop(ring))
    }

    pub fn contains_line(&self, line: &[Point]) -> bool {
        let stretches = self.stretches(line);
        let strays = |stretch: &Stretch| {
            !stretch.is_inside && stretch.from.distance(stretch.to).radians() > STRAY
        };
        stretches.iter().any(|stretch| stretch.is_inside) && !stretches.iter().any(strays)
    }

    pub fn intersects_line(&self, line: &[Point]) -> bool {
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
            let mut query = CrossingEdgeQuery::new(ring.shape_index());
            for edge in query.candidates(start, end, ring, 0) {
                let [a, b] = edge_of(ring, edge);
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
        let edges = self
            .rings()
            .flat_map(|ring| (0..ring.num_vertices() as i32).map(move |edge| edge_of(ring, edge)));
        distance_to_edges(point, edges)
    }
}

/// In radians.
pub(super) fn distance_to_edges(point: Point, edges: impl Iterator<Item = [Point; 2]>) -> f64 {
    edges
        .map(|[a, b]| point.distance(project(point, a, b)).radians())
        .fold(f64::INFINITY, f64::min)
}

fn edge_of(ring: &Loop, edge: i32) -> [Point; 2] {
    [ring.vertex(edge as usize), ring.vertex(edge as usize + 1)]
}

/// Whether the ring's boundary meets the smallest cell around the point.
fn passes_through_cell(ring: &Loop, point: Point) -> bool {
    /// More than the width of such a cell, in radians.
    const NEAR: f64 = 1e-8;
    let mut index = ring.shape_index().iter();
    if !index.locate_point(point) {
        return false;
    }
    let shapes = index.index_cell().into_iter().flat_map(|cell| &cell.shapes);
    let mut edges = shapes.flat_map(|shape| &shape.edges);
    edges.any(|&edge| {
        let [a, b] = edge_of(ring, edge);
        let normal = a.point_cross(b).0;
        normal.dot(point.0).abs() <= NEAR * normal.norm() && meets(Cell::from_point(point), a, b)
    })
}

fn meets(cell: Cell, a: Point, b: Point) -> bool {
    let crosses = |corner: CellVertex| {
        let side = [corner, corner.next()].map(|corner| cell.vertex(corner));
        crossing_sign(a, b, side[0], side[1]) != Crossing::DoNotCross
    };
    CellVertex::ALL.into_iter().any(crosses)
}

/// The rings after the first must be holes in it, which lie apart.
fn check_holes(rings: &[Loop]) -> Result<()> {
    if let Some(outside) = rings[1..]
        .iter()
        .position(|hole| !rings[0].contains_loop(hole))
    {
        bail!(
            Code::BAD_VALUE,
            "ring {} is a hole, and must lie inside the first ring",
            outside + 2
        );
    }
    let whole = s2rst::s2::Polygon::from_loops(rings.to_vec());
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
