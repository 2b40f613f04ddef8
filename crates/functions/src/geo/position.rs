//! Pairs of coordinates, as arrays and as objects.

use aggrow_value::{Code, Result, Value, bail, ensure};
use s2rst::s2::{LatLng, Point};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    /// On the sphere, the longitude in degrees.
    pub x: f64,
    /// On the sphere, the latitude in degrees.
    pub y: f64,
}

/// An item of an array, or the value of an object's field, by its place. MongoDB's geometry takes either for a list.
pub(super) fn element(list: Value<'_>, index: usize) -> Value<'_> {
    let found = match list {
        Value::Array(items) => items.get(index).copied(),
        Value::Object(fields) => fields.get(index).map(|&(_, value)| value),
        _ => None,
    };
    found.unwrap_or(Value::Missing)
}

pub(super) fn elements(list: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    (0..)
        .map(move |index| element(list, index))
        .take_while(|value| !value.is_missing())
}

pub(super) fn is_list(value: Value<'_>) -> bool {
    matches!(value, Value::Array(_) | Value::Object(_))
}

/// Whether it is meant as a legacy pair, and not as GeoJSON.
pub(super) fn is_legacy(value: Value<'_>) -> bool {
    matches!(value, Value::Array(_)) || element(value, 0).is_number()
}

/// Where a document's value lies, if it is a valid legacy pair, or a valid GeoJSON point with no other field.
#[inline]
pub fn plain_point(value: Value<'_>) -> Option<Position> {
    match value {
        Value::Object(
            [
                ("type", Value::String("Point")),
                ("coordinates", pair @ Value::Array(_)),
            ]
            | [
                ("coordinates", pair @ Value::Array(_)),
                ("type", Value::String("Point")),
            ],
        ) => Position::of_numbers(*pair).filter(|position| position.is_on_sphere()),
        // Other locations may be among a longer array's items.
        Value::Array([_, _, _, ..]) => None,
        Value::Object(_) if !value.get("type").is_missing() => None,
        _ => Position::of_numbers(value).filter(|position| position.is_finite()),
    }
}

impl Position {
    /// The greatest longitude and latitude.
    pub const SPHERE_LIMITS: Position = Position { x: 180.0, y: 90.0 };
    pub const PLANE_LIMITS: Position = Position {
        x: f64::MAX,
        y: f64::MAX,
    };

    #[inline]
    pub(super) fn of_numbers(list: Value<'_>) -> Option<Position> {
        Some(Position {
            x: element(list, 0).as_f64()?,
            y: element(list, 1).as_f64()?,
        })
    }

    /// The first two elements. An altitude or anything else may follow them.
    pub(super) fn read_leading(list: Value<'_>) -> Result<Position> {
        match Position::of_numbers(list) {
            Some(position) if position.is_finite() => Ok(position),
            _ => bail!(
                Code::BAD_VALUE,
                "a position is two finite numbers, such as [2.35, 48.86], not {list}"
            ),
        }
    }

    pub(super) fn read_pair(list: Value<'_>) -> Result<Position> {
        let position = Position::read_leading(list)?;
        ensure!(
            element(list, 2).is_missing(),
            Code::BAD_VALUE,
            "a legacy pair has only two numbers, unlike {list}"
        );
        Ok(position)
    }

    /// It has no branch, and is false for NaN.
    #[inline(always)]
    pub fn is_within(self, limits: Position) -> bool {
        (self.x.abs() <= limits.x) & (self.y.abs() <= limits.y)
    }

    fn is_finite(self) -> bool {
        self.is_within(Position::PLANE_LIMITS)
    }

    pub(super) fn is_on_sphere(self) -> bool {
        self.is_within(Position::SPHERE_LIMITS)
    }

    pub(super) fn checked_on_sphere(self) -> Result<Position> {
        let Position { x, y } = self;
        ensure!(
            x.abs() <= Position::SPHERE_LIMITS.x,
            Code::BAD_VALUE,
            "the longitude of [{x}, {y}] is not from -180 to 180"
        );
        ensure!(
            self.is_on_sphere(),
            Code::BAD_VALUE,
            "the latitude of [{x}, {y}] is not from -90 to 90; the longitude comes first"
        );
        Ok(self)
    }

    pub(super) fn to_point(self) -> Point {
        LatLng::from_degrees(self.y, self.x).to_point()
    }

    pub(super) fn flat_distance(self, other: Position) -> f64 {
        let dx = self.x - other.x;
        let dy = self.y - other.y;
        (dx * dx + dy * dy).sqrt()
    }
}
