//! `$geoWithin` and `$geoIntersects`.

use std::f64::consts::PI;
use std::fmt;

use aggrow_value::{Code, Constant, Result, Value, bail, ensure, suggestion};
use s2rst::s1::Angle;
use s2rst::s2::Cap;

use super::flat::FlatRegion;
use super::geojson::{Location, read_shapes};
use super::geometry::{Geometry, circle_holds};
use super::position::{element, elements, is_legacy, is_list};
use super::{BoundingBox, Position};

const BAD: Code = Code::BAD_VALUE;

const SPECIFIERS: [&str; 5] = ["$geometry", "$box", "$center", "$centerSphere", "$polygon"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    Within,
    Intersects,
}

#[derive(Debug)]
enum Region {
    Flat(FlatRegion),
    /// `$centerSphere`.
    Circle(Cap),
    Geometry(Geometry),
}

/// A test of a document's value. One that is no valid location fails it.
#[derive(Debug)]
pub struct RegionTest {
    relation: Relation,
    region: Region,
    bounding_box: BoundingBox,
    written: Constant,
}

impl Relation {
    fn name(self) -> &'static str {
        match self {
            Relation::Within => "$geoWithin",
            Relation::Intersects => "$geoIntersects",
        }
    }
}

impl RegionTest {
    /// Reads an operand such as `{$box: [[0, 0], [5, 5]]}`.
    pub fn parse(relation: Relation, operand: Value<'_>) -> Result<RegionTest> {
        let operator = relation.name();
        let Value::Object(&[(specifier, shape)] | &[("$uniqueDocs", _), (specifier, shape)]) =
            operand
        else {
            bail!(
                BAD,
                "{operator} takes one shape, as in {{$geometry: ...}}, not {operand}"
            );
        };
        let region = Region::parse(specifier, shape)?;
        match (relation, &region) {
            (Relation::Intersects, Region::Flat(_)) => {
                bail!(BAD, "$geoIntersects takes $geometry, not {specifier}")
            }
            (Relation::Within, Region::Geometry(shapes)) => ensure!(
                !shapes.polygons.is_empty(),
                BAD,
                "$geoWithin needs a shape with an area, such as a Polygon"
            ),
            _ => {}
        }
        let bounding_box = match &region {
            Region::Flat(flat) => flat.bounding_box(),
            Region::Circle(cap) => {
                BoundingBox::around_circle(cap.center(), cap.angle_radius().radians())
            }
            Region::Geometry(shapes) => BoundingBox::around_rect(shapes.bound()),
        };
        Ok(RegionTest {
            relation,
            region,
            bounding_box,
            written: Constant::new(operand),
        })
    }

    /// No point outside it passes.
    pub fn bounding_box(&self) -> BoundingBox {
        self.bounding_box
    }

    pub fn passes(&self, value: Value<'_>) -> bool {
        if !is_list(value) {
            return false;
        }
        match Location::read(value) {
            Ok(Location::Point(position)) => self.passes_point(position),
            Ok(Location::Geometry(shapes)) => self.passes_shapes(&shapes),
            Err(_) => false,
        }
    }

    pub fn passes_point(&self, position: Position) -> bool {
        match &self.region {
            Region::Flat(flat) => flat.contains(position),
            _ if !position.is_on_sphere() => false,
            Region::Circle(cap) => {
                self.relation == Relation::Within && circle_holds(*cap, position.to_point())
            }
            Region::Geometry(own) if self.relation == Relation::Within => {
                let point = position.to_point();
                own.polygons.iter().any(|polygon| polygon.holds(point))
            }
            Region::Geometry(own) => own.intersects_point(position.to_point()),
        }
    }

    fn passes_shapes(&self, shapes: &Geometry) -> bool {
        match (&self.region, self.relation) {
            (Region::Geometry(own), Relation::Within) => own.contains(shapes),
            (Region::Geometry(own), Relation::Intersects) => own.intersects(shapes),
            (Region::Circle(cap), Relation::Within) => shapes.lies_in_circle(*cap),
            // MongoDB lets `$geoIntersects` have a `$centerSphere`, and finds nothing.
            (Region::Circle(_), Relation::Intersects) | (Region::Flat(_), _) => false,
        }
    }
}

impl Region {
    fn parse(specifier: &str, shape: Value<'_>) -> Result<Region> {
        ensure!(
            SPECIFIERS.contains(&specifier),
            BAD,
            "{specifier:?} is none of {}{}",
            SPECIFIERS.join(", "),
            suggestion(specifier, SPECIFIERS)
        );
        ensure!(
            is_list(shape),
            BAD,
            "{specifier} takes an object or an array, not {shape}"
        );
        let corner = |index| Position::read_pair(element(shape, index));
        Ok(match specifier {
            "$box" => Region::Flat(FlatRegion::Box([corner(0)?, corner(1)?])),
            "$center" => Region::Flat(FlatRegion::Circle {
                centre: corner(0)?,
                radius: radius(specifier, shape)?,
            }),
            "$centerSphere" => {
                let centre = corner(0)?.checked_on_sphere()?.to_point();
                let radians = radius(specifier, shape)?.min(PI);
                Region::Circle(Cap::from_center_angle(centre, Angle::from_radians(radians)))
            }
            "$polygon" => {
                let corners = elements(shape).map(Position::read_pair);
                let corners = corners.collect::<Result<Vec<_>>>()?;
                ensure!(
                    corners.len() >= 3,
                    BAD,
                    "$polygon needs at least three corners"
                );
                Region::Flat(FlatRegion::Polygon(corners))
            }
            _ if is_legacy(shape) => Region::Geometry(Geometry {
                points: vec![Position::read_pair(shape)?.checked_on_sphere()?.to_point()],
                ..Geometry::default()
            }),
            _ => Region::Geometry(read_shapes(shape)?),
        })
    }
}

fn radius(specifier: &str, circle: Value<'_>) -> Result<f64> {
    match element(circle, 1).as_f64() {
        Some(radius) if radius >= 0.0 && element(circle, 2).is_missing() => Ok(radius),
        _ => bail!(
            BAD,
            "{specifier} takes [centre, radius], with a radius that is not negative, not {circle}"
        ),
    }
}

impl fmt::Display for RegionTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.relation.name(), self.written)
    }
}
