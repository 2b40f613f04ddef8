//! Reads and checks the geometry in a query or in a document.

use aggrow_value::{Code, Result, Value, bail, ensure, suggestion};
use s2rst::s2::Point;
use s2rst::s2::polyline::Polyline;

use super::Position;
use super::geometry::Geometry;
use super::polygon::Polygon;
use super::position::is_legacy;
use super::ring::{Ring, Winding};

const BAD: Code = Code::BAD_VALUE;

const TYPES: [&str; 7] = [
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
];

/// What a document has at a geospatial path.
pub(super) enum Location {
    /// A legacy pair need not be on the sphere.
    Point(Position),
    Geometry(Geometry),
}

impl Location {
    /// An object that starts with two numbers is a legacy pair, unless it is also valid GeoJSON.
    pub fn read(value: Value<'_>) -> Result<Location> {
        let pair = || Position::read_leading(value).map(Location::Point);
        match is_legacy(value) {
            true if value.get("type").is_missing() => pair(),
            true => Location::read_geojson(value).or_else(|error| pair().map_err(|_| error)),
            false => Location::read_geojson(value),
        }
    }

    fn read_geojson(value: Value<'_>) -> Result<Location> {
        if value.get("type") == Value::String("Point") {
            return read_point(value).map(Location::Point);
        }
        let shapes = read_shapes(value)?;
        ensure!(
            winding(value)? == Winding::Either,
            BAD,
            "only the polygon of a query can have a strict winding order"
        );
        Ok(Location::Geometry(shapes))
    }
}

pub(super) fn read_shapes(geometry: Value<'_>) -> Result<Geometry> {
    let mut shapes = Geometry::default();
    if geometry.get("type") != Value::String("GeometryCollection") {
        add_geometry(geometry, &mut shapes)?;
        return Ok(shapes);
    }
    each("geometry", geometry.get("geometries"), |member| {
        ensure!(
            winding(member)? == Winding::Either,
            BAD,
            "a collection's members cannot have a strict winding order"
        );
        add_geometry(member, &mut shapes)
    })?;
    Ok(shapes)
}

/// The coordinates of a GeoJSON point. Its `type` is not read.
pub(super) fn read_point(geometry: Value<'_>) -> Result<Position> {
    check_plain_winding(geometry)?;
    Position::read_leading(geometry.get("coordinates"))?.checked_on_sphere()
}

fn add_geometry(geometry: Value<'_>, shapes: &mut Geometry) -> Result<()> {
    let coordinates = geometry.get("coordinates");
    let kind = geometry.get("type");
    if kind != Value::String("Polygon") {
        check_plain_winding(geometry)?;
    }
    match kind.as_str() {
        Some("Point") => shapes.points.push(read_point(geometry)?.to_point()),
        Some("LineString") => shapes.lines.push(line(coordinates)?),
        Some("Polygon") => shapes
            .polygons
            .push(polygon(coordinates, winding(geometry)?)?),
        Some("MultiPoint") => shapes.points.extend(vertices(coordinates)?),
        Some("MultiLineString") => shapes.lines.extend(each("line", coordinates, line)?),
        Some("MultiPolygon") => {
            let read = |rings| polygon(rings, Winding::Either);
            shapes.polygons.extend(each("polygon", coordinates, read)?);
        }
        Some("GeometryCollection") => bail!(BAD, "a GeometryCollection cannot hold another"),
        Some("Feature" | "FeatureCollection") => {
            bail!(
                BAD,
                "{kind} is no geometry; a feature has one as its field geometry"
            )
        }
        Some(name) => bail!(BAD, "GeoJSON has no type {kind}{}", suggestion(name, TYPES)),
        None => bail!(
            BAD,
            "a location is GeoJSON with a type, such as \"Point\", or a pair of numbers, not {geometry}"
        ),
    }
    Ok(())
}

/// Reads the one or more items of an array. An error names its item, counted from 1.
fn each<'v, T>(
    noun: &str,
    array: Value<'v>,
    mut read: impl FnMut(Value<'v>) -> Result<T>,
) -> Result<Vec<T>> {
    let Value::Array(items @ [_, ..]) = array else {
        bail!(
            BAD,
            "it needs an array with at least one {noun}, not {array}"
        );
    };
    let numbered = (1..).zip(items).map(|(number, &item)| {
        read(item).map_err(|error| error.within(format_args!("{noun} {number}")))
    });
    numbered.collect()
}

fn vertices(positions: Value<'_>) -> Result<Vec<Point>> {
    each("position", positions, |position| {
        ensure!(
            position.as_array().is_some(),
            BAD,
            "it must be an array such as [2.35, 48.86], not {position}"
        );
        Ok(Position::read_leading(position)?
            .checked_on_sphere()?
            .to_point())
    })
}

fn line(positions: Value<'_>) -> Result<Polyline> {
    let mut vertices = vertices(positions)?;
    vertices.dedup();
    ensure!(
        vertices.len() >= 2,
        BAD,
        "a line needs at least two different positions"
    );
    Ok(Polyline::new(vertices))
}

fn polygon(rings: Value<'_>, winding: Winding) -> Result<Polygon> {
    let rings = each("ring", rings, |positions| {
        Ring::new(vertices(positions)?, winding)
    })?;
    Polygon::new(rings, winding)
}

fn check_plain_winding(geometry: Value<'_>) -> Result<()> {
    ensure!(
        winding(geometry)? == Winding::Either,
        BAD,
        "only a Polygon can have a strict winding order"
    );
    Ok(())
}

/// What the coordinate reference system says.
fn winding(geometry: Value<'_>) -> Result<Winding> {
    let system = geometry.get("crs");
    if system.is_missing() {
        return Ok(Winding::Either);
    }
    let (Value::String("name"), Value::String(name)) =
        (system.get("type"), system.get("properties").get("name"))
    else {
        bail!(
            BAD,
            "crs is {{type: \"name\", properties: {{name: NAME}}}}, not {system}"
        );
    };
    match name {
        "EPSG:4326" | "urn:ogc:def:crs:OGC:1.3:CRS84" => Ok(Winding::Either),
        "urn:x-mongodb:crs:strictwinding:EPSG:4326" => Ok(Winding::Strict),
        _ => bail!(
            BAD,
            "the crs {name:?} is not known; coordinates are longitudes and latitudes, as in EPSG:4326"
        ),
    }
}
