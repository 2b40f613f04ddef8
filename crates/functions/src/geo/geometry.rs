//! Any GeoJSON geometry, as the points, lines and polygons that it is made of.

use std::f64::consts::PI;

use s2rst::s2::polyline::Polyline;
use s2rst::s2::{Cap, Cell, CellId, Point, Rect, Region};

use super::polygon::{Polygon, distance_to_edges};

#[derive(Debug, Default)]
pub(super) struct Geometry {
    pub points: Vec<Point>,
    pub lines: Vec<Polyline>,
    pub polygons: Vec<Polygon>,
}

impl Geometry {
    pub fn bound(&self) -> Rect {
        let points = self
            .points
            .iter()
            .map(|&point| Cell::from_point(point).rect_bound());
        let lines = self.lines.iter().map(Polyline::rect_bound);
        let polygons = self.polygons.iter().map(Polygon::bound);
        points
            .chain(lines)
            .chain(polygons)
            .fold(Rect::empty(), Rect::union)
    }

    /// A point counts as the smallest cell around it.
    pub fn intersects_point(&self, point: Point) -> bool {
        let is_same = |own: &Point| CellId::from_point(own) == CellId::from_point(&point);
        let passes = |line: &Polyline| line.intersects_cell(&Cell::from_point(point));
        self.polygons
            .iter()
            .any(|polygon| polygon.intersects_point(point))
            || self.points.iter().any(is_same)
            || self.lines.iter().any(passes)
    }

    pub fn intersects(&self, other: &Geometry) -> bool {
        let meets_line = |line: &Polyline| {
            self.lines.iter().any(|own| own.intersects(line))
                || self.polygons.iter().any(|own| own.intersects_line(line))
        };
        let meets_polygon = |polygon: &Polygon| {
            self.lines.iter().any(|own| polygon.intersects_line(own))
                || self.polygons.iter().any(|own| own.intersects(polygon))
        };
        other
            .points
            .iter()
            .any(|&point| self.intersects_point(point))
            || self
                .points
                .iter()
                .any(|&point| other.intersects_point(point))
            || other.lines.iter().any(meets_line)
            || other.polygons.iter().any(meets_polygon)
    }

    /// Whether each of the other's parts lies in one of these polygons.
    pub fn contains(&self, other: &Geometry) -> bool {
        let in_one = |test: &dyn Fn(&Polygon) -> bool| self.polygons.iter().any(test);
        (other.points.iter()).all(|&point| in_one(&|own| own.holds(point)))
            && (other.lines.iter()).all(|line| in_one(&|own| own.contains_line(line)))
            && (other.polygons.iter()).all(|polygon| in_one(&|own| own.contains(polygon)))
    }

    pub fn lies_in_circle(&self, circle: Cap) -> bool {
        let opposite = Point(-circle.center().0);
        let clearance = PI - circle.angle_radius().radians();
        self.points.iter().all(|&point| circle_holds(circle, point))
            && self
                .edge_distances(opposite)
                .all(|distance| distance > clearance || circle.is_full())
    }

    /// From the point to the nearest part, in radians.
    pub fn distance(&self, point: Point) -> f64 {
        let points = self.points.iter().map(|own| point.distance(*own).radians());
        points
            .chain(self.edge_distances(point))
            .fold(f64::INFINITY, f64::min)
    }

    /// To each line and each polygon.
    fn edge_distances(&self, point: Point) -> impl Iterator<Item = f64> {
        let to_line =
            move |line: &Polyline| distance_to_edges(point, line.array_windows().copied());
        let to_polygon = move |polygon: &Polygon| polygon.distance(point);
        let lines = self.lines.iter().map(to_line);
        lines.chain(self.polygons.iter().map(to_polygon))
    }
}

pub(super) fn circle_holds(circle: Cap, point: Point) -> bool {
    circle.contains_point(point) || circle.intersects_cell(&Cell::from_point(point))
}
