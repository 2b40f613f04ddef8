//! Geospatial queries: which locations lie in a region, and how far they are from a point.
//!
//! MongoDB has two models. In the *flat* one, a pair of numbers is a point of a plane. In the *spherical* one it is a
//! longitude and a latitude, an edge is the shortest way between its ends, and the geometry is that of the S2 library.
//!
//! No index is built. Each query has a [`BoundingBox`] around what it can match, which rules out most points by a few
//! comparisons, before any trigonometry.

mod bounding_box;
mod flat;
mod geojson;
mod geometry;
mod near;
mod polygon;
mod position;
mod region;
mod ring;

pub use bounding_box::BoundingBox;
pub use near::{GeoIndexes, NO_PLAN, Near, Nearest};
pub use position::{Position, plain_point};
pub use region::{RegionTest, Relation};
