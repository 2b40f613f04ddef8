//! `$near`, `$nearSphere` and `$geoNear`: a point, and the distances from it that count.

use std::fmt;

use aggrow_value::{Code, Field, Name, Path, Result, Value, bail, codes, ensure, error};
use s2rst::s2::Point;

use super::geojson::{Location, read_point};
use super::position::{element, is_legacy, is_list};
use super::{BoundingBox, Position};

codes! {
    pub NO_PLAN = 291, OUTSIDE_INDEX = 16433, NOT_SPHERICAL_LOCATION = 16755, NOT_FLAT_LOCATION = 16804,
    MIN_NOT_NUMBER = 16893, MIN_NEGATIVE = 16894, MAX_NOT_NUMBER = 16895, MAX_NEGATIVE = 16896,
    THIRD_NEGATIVE = 18522, UNKNOWN_OPERATOR = 34413, NEAR_NOT_POINT = 5860401,
}

const BAD: Code = Code::BAD_VALUE;

/// MongoDB's, in metres.
const EARTH_RADIUS: f64 = 6_378_100.0;

/// What distances are measured in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    /// The coordinates' own, on the plane.
    Flat,
    /// On the sphere, from a legacy pair.
    Radians,
    /// On the sphere, from a GeoJSON point.
    Metres,
}

#[derive(Clone, Debug)]
pub struct Near {
    centre: Position,
    /// The centre on the sphere.
    point: Point,
    unit: Unit,
    min: f64,
    max: f64,
}

/// The indexes on the field that is measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct GeoIndexes {
    /// The least and the greatest coordinate of a `2d` index.
    pub flat_range: Option<[f64; 2]>,
    pub has_spherical: bool,
    /// Whether a query that none of them could answer is an error, as it is in MongoDB.
    pub is_required: bool,
}

/// The nearest of a document's locations.
pub struct Nearest<'a> {
    pub distance: f64,
    pub location: Value<'a>,
}

impl Near {
    /// Whether it is one of the names that start a query by distance.
    pub fn is_operator(name: &str) -> bool {
        matches!(name, "$near" | "$nearSphere" | "$geoNear")
    }

    fn new(centre: Position, unit: Unit) -> Result<Near> {
        if unit != Unit::Flat {
            centre.checked_on_sphere()?;
        }
        Ok(Near {
            centre,
            point: centre.to_point(),
            unit,
            min: 0.0,
            max: f64::INFINITY,
        })
    }

    /// Reads the operators on a field, the first of which is `$near` or its like.
    pub fn parse(operators: &[Field<'_>]) -> Result<Near> {
        let mut found = None;
        let mut min = None;
        let mut max = None;
        for &(name, value) in operators {
            match name {
                _ if Near::is_operator(name) => {
                    ensure!(is_list(value), BAD, "{name} takes a point, not {value}");
                    found = Some((name, value));
                }
                "$minDistance" => min = Some(limit(name, value, MIN_NOT_NUMBER, MIN_NEGATIVE)?),
                "$maxDistance" => max = Some(limit(name, value, MAX_NOT_NUMBER, MAX_NEGATIVE)?),
                "$uniqueDocs" => {}
                _ => bail!(
                    UNKNOWN_OPERATOR,
                    "{name} cannot stand beside {}",
                    operators[0].0
                ),
            }
        }
        let (name, operand) = found.expect("the first operator is one");
        if !operand.get("$geometry").is_missing() {
            ensure!(
                operators.len() == 1,
                BAD,
                "with $geometry, the distances go inside {name}, and nothing stands beside it"
            );
            return Near::of_geometry(name, operand);
        }
        let near = Near::of_point(operand, name == "$nearSphere")?;
        Ok(near.between(min, max))
    }

    /// Reads the values of `$geoNear`'s `near`, `minDistance` and `maxDistance`. The last may be left out.
    pub fn of_stage(arguments: &[Value<'_>], is_spherical: bool) -> Result<Near> {
        let point = arguments[0];
        ensure!(
            is_list(point),
            NEAR_NOT_POINT,
            "$geoNear takes a GeoJSON point or a pair of numbers as near, not {point}"
        );
        let distance = |name, index: usize| {
            let read = |&value: &Value<'_>| limit(name, value, Code::TYPE_MISMATCH, BAD);
            arguments.get(index).map(read).transpose()
        };
        let min = distance("minDistance", 1)?;
        let max = distance("maxDistance", 2)?;
        Ok(Near::of_point(point, is_spherical)?.between(min, max))
    }

    fn between(self, min: Option<f64>, max: Option<f64>) -> Near {
        Near {
            min: min.unwrap_or(self.min),
            max: max.unwrap_or(self.max),
            ..self
        }
    }

    /// A legacy pair may have the greatest distance as a third number.
    fn of_point(point: Value<'_>, is_spherical: bool) -> Result<Near> {
        if !is_legacy(point) {
            return Near::of_geojson(point);
        }
        let unit = if is_spherical {
            Unit::Radians
        } else {
            Unit::Flat
        };
        let third = element(point, 2).as_f64();
        let (Some(max), Value::Missing) = (third, element(point, 3)) else {
            return Near::new(Position::read_pair(point)?, unit);
        };
        let centre = Position::read_leading(point)?;
        ensure!(
            max >= 0.0,
            THIRD_NEGATIVE,
            "the third number of {point} is the greatest distance, and cannot be negative"
        );
        Ok(Near::new(centre, unit)?.between(None, Some(max)))
    }

    fn of_geojson(point: Value<'_>) -> Result<Near> {
        let kind = point.get("type");
        ensure!(
            !is_legacy(point) && (kind.is_missing() || kind == Value::String("Point")),
            BAD,
            "distances are measured from a GeoJSON Point, not from {point}"
        );
        Near::new(read_point(point)?, Unit::Metres)
    }

    /// `{$geometry: POINT, $minDistance: ..., $maxDistance: ...}`.
    fn of_geometry(operator: &str, operand: Value<'_>) -> Result<Near> {
        let mut near = Near::of_geojson(operand.get("$geometry"))?;
        for &(name, value) in operand.as_object().unwrap_or_default() {
            let distance = match name {
                "$geometry" => continue,
                "$minDistance" => &mut near.min,
                "$maxDistance" => &mut near.max,
                _ => bail!(BAD, "{operator} has no argument {name:?}"),
            };
            *distance = limit(name, value, BAD, BAD)?;
            ensure!(distance.is_finite(), BAD, "{name} must be finite");
        }
        Ok(near)
    }

    pub fn is_flat(&self) -> bool {
        self.unit == Unit::Flat
    }

    /// The coordinates that a valid point can have.
    pub fn limits(&self) -> Position {
        match self.unit {
            Unit::Flat => Position::PLANE_LIMITS,
            Unit::Radians | Unit::Metres => Position::SPHERE_LIMITS,
        }
    }

    /// No point outside it counts, or is as near as `cutoff`.
    pub fn bounding_box(&self, cutoff: f64) -> BoundingBox {
        let reach = self.max.min(cutoff);
        match self.unit {
            Unit::Flat => BoundingBox::flat(self.centre, Position { x: reach, y: reach }),
            Unit::Radians => BoundingBox::around_circle(self.point, reach),
            Unit::Metres => BoundingBox::around_circle(self.point, reach / EARTH_RADIUS),
        }
    }

    /// The distance of a point within [`Near::limits`], if it counts.
    pub fn of_position(&self, position: Position) -> Option<f64> {
        self.counted(self.length_to(position))
    }

    /// On the sphere a length is in metres, whatever the unit.
    fn length_to(&self, position: Position) -> f64 {
        match self.unit {
            Unit::Flat => self.centre.flat_distance(position),
            _ => self.point.distance(position.to_point()).radians() * EARTH_RADIUS,
        }
    }

    /// The length in the query's unit, if it is neither too short nor too long.
    fn counted(&self, length: f64) -> Option<f64> {
        let scale = if self.unit == Unit::Radians {
            EARTH_RADIUS
        } else {
            1.0
        };
        (self.min * scale <= length && length <= self.max * scale).then(|| length / scale)
    }

    /// The nearest location at a document's path, if its distance counts.
    ///
    /// MongoDB's index refuses a document with an invalid location, so here that is an error. A `2d` index also lets in
    /// values that its queries pass over.
    pub fn of_document<'a>(
        &self,
        document: Value<'a>,
        path: &Path,
        indexes: &GeoIndexes,
    ) -> Result<Option<Nearest<'a>>> {
        let mut nearest: Option<Nearest<'a>> = None;
        each_location(document, path, &mut |location| {
            let distance = match self.length_to_location(location) {
                Ok(length) => length,
                Err(_) if indexes.flat_range.is_some() => return Ok(()),
                Err(error) => {
                    let code = if self.is_flat() {
                        NOT_FLAT_LOCATION
                    } else {
                        NOT_SPHERICAL_LOCATION
                    };
                    bail!(
                        code,
                        "a document's {path} is no valid location: {error}; it is {location}"
                    );
                }
            };
            if nearest
                .as_ref()
                .is_none_or(|known| distance < known.distance)
            {
                nearest = Some(Nearest { distance, location });
            }
            Ok(())
        })?;
        Ok(nearest.and_then(|nearest| {
            let distance = self.counted(nearest.distance)?;
            Some(Nearest {
                distance,
                ..nearest
            })
        }))
    }

    fn length_to_location(&self, location: Value<'_>) -> Result<f64> {
        match (Location::read(location)?, self.unit) {
            (Location::Point(position), Unit::Flat) => Ok(self.length_to(position)),
            (Location::Point(position), _) => Ok(self.length_to(position.checked_on_sphere()?)),
            (Location::Geometry(_), Unit::Flat) => {
                bail!(
                    BAD,
                    "on the plane only points have a distance; measure from a GeoJSON point"
                )
            }
            (Location::Geometry(shapes), _) => Ok(shapes.distance(self.point) * EARTH_RADIUS),
        }
    }
}

fn limit(name: &str, value: Value<'_>, if_not_number: Code, if_negative: Code) -> Result<f64> {
    let distance = value.as_f64();
    let distance =
        distance.ok_or_else(|| error!(if_not_number, "{name} is a number, not {value}"))?;
    ensure!(
        distance >= 0.0,
        if_negative,
        "{name} must be 0 or more, not {value}"
    );
    Ok(distance)
}

/// Visits what is at a path, through the arrays on the way. At its end there may be a list of locations.
fn each_location<'a>(
    value: Value<'a>,
    path: &[Name],
    visit: &mut dyn FnMut(Value<'a>) -> Result<()>,
) -> Result<()> {
    match (value, path) {
        (Value::Array([]) | Value::Object([]), _) => Ok(()),
        _ if value.is_nullish() => Ok(()),
        (Value::Array(items @ [first, ..]), []) if is_list(*first) => items
            .iter()
            .try_for_each(|&item| each_location(item, &[], visit)),
        (_, []) => visit(value),
        (Value::Array(_), [name, rest @ ..]) if let Some(index) = Path::index(name) => {
            each_location(element(value, index), rest, visit)
        }
        (Value::Array(items), _) => items
            .iter()
            .try_for_each(|&item| each_location(item, path, visit)),
        (_, [name, rest @ ..]) => each_location(value.get(name), rest, visit),
    }
}

impl GeoIndexes {
    /// Fails where MongoDB would find no index to answer with.
    pub fn check(&self, near: &Near, path: &Path) -> Result<()> {
        if !self.is_required {
            return Ok(());
        }
        let (is_served, kind) = match near.unit {
            Unit::Flat => (self.flat_range.is_some(), "2d"),
            Unit::Radians => (
                self.flat_range.is_some() || self.has_spherical,
                "2d or 2dsphere",
            ),
            Unit::Metres => (self.has_spherical, "2dsphere"),
        };
        ensure!(
            is_served,
            NO_PLAN,
            "a query {near} needs a {kind} index on {path}"
        );
        if let (Unit::Flat, Some([least, greatest])) = (near.unit, self.flat_range) {
            let is_inside = |coordinate| (least..=greatest).contains(coordinate);
            ensure!(
                is_inside(&near.centre.x) && is_inside(&near.centre.y),
                OUTSIDE_INDEX,
                "the index on {path} has only coordinates from {least} to {greatest}"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Near {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.unit {
            Unit::Flat => "on the plane",
            Unit::Radians => "in radians",
            Unit::Metres => "in metres",
        };
        write!(f, "from [{}, {}] {unit}", self.centre.x, self.centre.y)?;
        if self.min > 0.0 {
            write!(f, " min={}", self.min)?;
        }
        if self.max.is_finite() {
            write!(f, " max={}", self.max)?;
        }
        Ok(())
    }
}
