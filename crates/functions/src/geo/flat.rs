//! The regions of the plane: `$box`, `$center` and `$polygon`. Each holds its boundary, but for some slanting edges of
//! a polygon.

use super::{BoundingBox, Position};

#[derive(Debug)]
pub(super) enum FlatRegion {
    /// By two opposite corners.
    Box([Position; 2]),
    Circle {
        centre: Position,
        radius: f64,
    },
    /// Its last corner is joined to its first. Where it overlaps itself, it has a hole.
    Polygon(Vec<Position>),
}

fn is_between(value: f64, a: f64, b: f64) -> bool {
    a.min(b) <= value && value <= a.max(b)
}

impl FlatRegion {
    pub fn bounding_box(&self) -> BoundingBox {
        match self {
            FlatRegion::Box(corners) => BoundingBox::around_flat(corners),
            FlatRegion::Polygon(corners) => BoundingBox::around_flat(corners),
            &FlatRegion::Circle { centre, radius } => {
                let reach = Position {
                    x: radius,
                    y: radius,
                };
                BoundingBox::flat(centre, reach)
            }
        }
    }

    pub fn contains(&self, point: Position) -> bool {
        match self {
            FlatRegion::Box([a, b]) => {
                is_between(point.x, a.x, b.x) && is_between(point.y, a.y, b.y)
            }
            FlatRegion::Circle { centre, radius } => centre.flat_distance(point) <= *radius,
            FlatRegion::Polygon(corners) => polygon_contains(corners, point),
        }
    }
}

/// Counts the edges that a ray from the point to the right meets. So, as in MongoDB, a point on a slanting edge is
/// inside if the polygon lies to the left of it.
fn polygon_contains(corners: &[Position], point: Position) -> bool {
    let mut is_inside = false;
    for (&from, &to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
        let is_on_level_edge =
            from.y == point.y && to.y == point.y && is_between(point.x, from.x, to.x);
        let is_on_upright_edge =
            from.x == point.x && to.x == point.x && is_between(point.y, from.y, to.y);
        if from == point || is_on_level_edge || is_on_upright_edge {
            return true;
        }
        if (from.y < point.y) != (to.y < point.y) && point.x <= from.x.max(to.x) {
            let crossing = (point.y - from.y) * (to.x - from.x) / (to.y - from.y) + from.x;
            is_inside ^= point.x <= crossing;
        }
    }
    is_inside
}
