//! A closed boundary on the sphere, and the area on its left.
//!
//! It is an S2 loop, which has an index of its edges. The relations between two rings are put together here from the
//! library's crossings and wedges, because its own `contains_loop` denies some rings that lie well inside.

use aggrow_value::{Code, Result, ensure};
use s2rst::s1::Angle;
use s2rst::s2::crossing_edge_query::CrossingEdgeQuery;
use s2rst::s2::edge_crossings::{Crossing, crossing_sign};
use s2rst::s2::shape_util::find_self_intersection;
use s2rst::s2::wedge_relations::{wedge_contains, wedge_intersects};
use s2rst::s2::{Cap, Loop, Point, Region, loop_measures};

/// More than the width of the smallest S2 cell, in radians.
const CELL_WIDTH: f64 = 1e-8;

/// Which side of a ring is its inside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Winding {
    /// The smaller side, whichever way the ring runs.
    Either,
    /// The left side, which may be more than half the sphere.
    Strict,
}

#[derive(Clone, Debug)]
pub(super) struct Ring {
    pub boundary: Loop,
    /// A circle around it and its surroundings. That rules out a point far more quickly than its rectangle does, which
    /// counts where a polygon has thousands of holes or parts.
    circle: Cap,
}

impl From<Loop> for Ring {
    fn from(boundary: Loop) -> Ring {
        let circle = boundary
            .cap_bound()
            .expanded(Angle::from_radians(CELL_WIDTH));
        Ring { boundary, circle }
    }
}

/// How the boundaries of two rings meet.
enum Contact {
    None,
    Crossing,
    /// They share only vertices, and perhaps the edges between those.
    Touching(Vec<Corner>),
}

/// A shared vertex, and its neighbours in each ring.
struct Corner {
    vertex: Point,
    own: [Point; 2],
    other: [Point; 2],
}

impl Corner {
    fn passes(&self, test: fn(Point, Point, Point, Point, Point) -> bool) -> bool {
        test(
            self.own[0],
            self.vertex,
            self.own[1],
            self.other[0],
            self.other[1],
        )
    }
}

impl Ring {
    /// The last of the vertices is the first again.
    pub fn new(mut vertices: Vec<Point>, winding: Winding) -> Result<Ring> {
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
        Ok(ring.into())
    }

    /// Counts on past the last vertex, to the first again.
    fn vertex(&self, index: usize) -> Point {
        self.boundary.vertex(index % self.boundary.num_vertices())
    }

    pub fn edge(&self, index: usize) -> [Point; 2] {
        [self.vertex(index), self.vertex(index + 1)]
    }

    pub fn edges(&self) -> impl Iterator<Item = [Point; 2]> {
        (0..self.boundary.num_vertices()).map(|index| self.edge(index))
    }

    /// The numbers of the edges that may meet that one.
    pub fn edges_near(&self, [start, end]: [Point; 2]) -> impl Iterator<Item = usize> {
        let mut query = CrossingEdgeQuery::new(self.boundary.shape_index());
        let candidates = query.candidates(start, end, &self.boundary, 0);
        candidates.into_iter().map(|edge| edge as usize)
    }

    /// Whether an edge crosses the boundary, or shares a vertex with it.
    pub fn meets(&self, [start, end]: [Point; 2]) -> bool {
        let mut edges = self.edges_near([start, end]).map(|index| self.edge(index));
        edges.any(|[a, b]| crossing_sign(start, end, a, b) != Crossing::DoNotCross)
    }

    /// Of rings that share an edge or a vertex, only one has its points by this test.
    pub fn surrounds(&self, point: Point) -> bool {
        self.circle.contains_point(point) && self.boundary.contains_point(&point)
    }

    /// Whether an edge may pass through the smallest cell around the point.
    pub fn passes_near(&self, point: Point) -> bool {
        let mut index = self.boundary.shape_index().iter();
        if !self.circle.contains_point(point) || !index.locate_point(point) {
            return false;
        }
        let shapes = index.index_cell().into_iter().flat_map(|cell| &cell.shapes);
        shapes.flat_map(|shape| &shape.edges).any(|&edge| {
            let [start, end] = self.edge(edge as usize);
            let normal = start.point_cross(end).0;
            normal.dot(point.0).abs() <= CELL_WIDTH * normal.norm()
        })
    }

    pub fn contains(&self, other: &Ring) -> bool {
        self.boundary
            .subregion_bound()
            .contains(other.boundary.bound())
            && match self.contact(other) {
                Contact::None => {
                    self.surrounds(other.vertex(0)) && !other.surrounds(self.vertex(0))
                }
                Contact::Crossing => false,
                Contact::Touching(corners) => {
                    corners.iter().all(|corner| corner.passes(wedge_contains))
                }
            }
    }

    /// Rings that only touch do not intersect.
    pub fn intersects(&self, other: &Ring) -> bool {
        self.boundary.bound().intersects(other.boundary.bound())
            && match self.contact(other) {
                Contact::None => self.surrounds(other.vertex(0)) || other.surrounds(self.vertex(0)),
                Contact::Crossing => true,
                Contact::Touching(corners) => {
                    corners.iter().any(|corner| corner.passes(wedge_intersects))
                }
            }
    }

    /// It takes time for each of the other's edges.
    fn contact(&self, other: &Ring) -> Contact {
        let mut corners = Vec::new();
        for (other_index, [start, end]) in other.edges().enumerate() {
            for index in self.edges_near([start, end]) {
                let [own_start, own_end] = self.edge(index);
                if crossing_sign(start, end, own_start, own_end) == Crossing::Cross {
                    return Contact::Crossing;
                }
                if own_end == end {
                    corners.push(Corner {
                        vertex: end,
                        own: [own_start, self.vertex(index + 2)],
                        other: [start, other.vertex(other_index + 2)],
                    });
                }
            }
        }
        if corners.is_empty() {
            Contact::None
        } else {
            Contact::Touching(corners)
        }
    }
}
