//! The bounding test: a rectangle of coordinates, outside which no point can match.

use std::f64::consts::PI;

use s2rst::s1::Angle;
use s2rst::s2::{Cap, Point, Rect};

use super::Position;

/// About 60 cm on the Earth, in radians. It is more than any rounding error, and than the cell that a point counts as.
const MARGIN: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub struct BoundingBox {
    centre: Position,
    /// Half its width and half its height.
    reach: Position,
    /// After how much `x` comes round again: 360 on the sphere, and never on the plane.
    period: f64,
}

impl BoundingBox {
    /// A rectangle of the plane, and a little more.
    pub(super) fn flat(centre: Position, reach: Position) -> BoundingBox {
        let widened = |centre: f64, reach: f64| {
            // The square of a lesser distance rounds to 0.
            reach + (centre.abs() + reach) * 1e-12 + f64::MIN_POSITIVE.sqrt()
        };
        BoundingBox {
            centre,
            reach: Position {
                x: widened(centre.x, reach.x),
                y: widened(centre.y, reach.y),
            },
            period: f64::INFINITY,
        }
    }

    pub(super) fn around_flat(corners: &[Position]) -> BoundingBox {
        let span = |of: fn(&Position) -> f64| {
            let least = corners.iter().map(of).fold(f64::INFINITY, f64::min) / 2.0;
            let greatest = corners.iter().map(of).fold(f64::NEG_INFINITY, f64::max) / 2.0;
            (least + greatest, greatest - least)
        };
        let (x, half_width) = span(|corner| corner.x);
        let (y, half_height) = span(|corner| corner.y);
        let reach = Position {
            x: half_width,
            y: half_height,
        };
        BoundingBox::flat(Position { x, y }, reach)
    }

    pub(super) fn around_rect(rect: Rect) -> BoundingBox {
        let lat = rect.lat.expanded(MARGIN);
        // A meridian's neighbours close in on it towards the poles.
        let narrowing = lat.lo.abs().max(lat.hi.abs()).cos().max(0.0);
        BoundingBox {
            centre: Position {
                x: rect.lng.center().to_degrees(),
                y: lat.center().to_degrees(),
            },
            reach: Position {
                x: (rect.lng.length() / 2.0 + MARGIN / narrowing).to_degrees(),
                y: (lat.length() / 2.0).to_degrees(),
            },
            period: 360.0,
        }
    }

    pub(super) fn around_circle(centre: Point, radians: f64) -> BoundingBox {
        let radius = Angle::from_radians((radians + MARGIN).min(PI));
        BoundingBox::around_rect(Cap::from_center_angle(centre, radius).rect_bound())
    }

    /// It has no branch, so that a loop over it is vectorized.
    #[inline(always)]
    pub fn contains(&self, position: Position) -> bool {
        let dx = (position.x - self.centre.x).abs();
        let dy = (position.y - self.centre.y).abs();
        (dy <= self.reach.y) & ((dx <= self.reach.x) | (self.period - dx <= self.reach.x))
    }
}
