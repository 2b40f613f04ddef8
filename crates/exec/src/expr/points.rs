//! A column of locations as plain coordinates, for the loops of geospatial queries.

use aggrow_column::{Column, Kind, Objects, cpu, masks};
use aggrow_functions::Comparison;
use aggrow_functions::geo::{BoundingBox, Position, RegionTest, plain_point};
use aggrow_value::{Arena, Collation, Constant, Value};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};

use super::kernels::compare;

/// The coordinates of a row that is no plain point, and is left to the definition.
const OTHER: [f64; 2] = [f64::NAN; 2];

pub struct Points {
    /// `x` and `y` in turn.
    coordinates: ScalarBuffer<f64>,
    /// A row beyond them is no plain point.
    limits: Position,
}

/// Each number as a double, and NaN for anything else.
pub fn doubles(column: &Column) -> ScalarBuffer<f64> {
    match column {
        Column::Double(values) => values.values().clone(),
        Column::Int(values) => cpu::map(values.values(), f64::from).into(),
        Column::Mixed(mixed) => mixed.merge_values(|_, part| doubles(part).to_vec()).into(),
        _ => {
            let mut values = Vec::with_capacity(column.len());
            column.for_each(|value| values.push(value.as_f64().unwrap_or(f64::NAN)));
            values.into()
        }
    }
}

impl Points {
    pub fn of(column: &Column) -> Points {
        let on_plane = |coordinates| Points {
            coordinates,
            limits: Position::PLANE_LIMITS,
        };
        match column {
            Column::Array(_) if let Some(coordinates) = pairs(column) => on_plane(coordinates),
            Column::Object(objects) if let Some(coordinates) = geojson_coordinates(objects) => {
                Points {
                    coordinates,
                    limits: Position::SPHERE_LIMITS,
                }
            }
            Column::Object(objects)
                if let ([(_, x), (_, y), ..], None) = (&objects.fields[..], &objects.shapes)
                    && objects.get("type").is_none()
                    && [x, y]
                        .iter()
                        .all(|axis| axis.kind().is_some_and(Kind::is_number)) =>
            {
                on_plane(
                    cpu::zip(&doubles(x), &doubles(y), |x, y| [x, y])
                        .into_flattened()
                        .into(),
                )
            }
            Column::Document(documents) => {
                let mut arena = Arena::new();
                let read = |(row, document)| match usual_point(document) {
                    Some([x, y]) if (Position { x, y }).is_within(Position::SPHERE_LIMITS) => {
                        [x, y]
                    }
                    _ => {
                        arena.reset();
                        coordinates_of(column.value(row, &arena))
                    }
                };
                let rows = Vec::from_iter(documents.bytes_iter().enumerate().map(read));
                on_plane(rows.into_flattened().into())
            }
            Column::Mixed(mixed) => {
                let rows = mixed.merge_values(|_, part| Points::of(part).checked());
                on_plane(rows.into_flattened().into())
            }
            _ => {
                let mut rows = Vec::with_capacity(column.len());
                column.for_each(|value| rows.push(coordinates_of(value)));
                on_plane(rows.into_flattened().into())
            }
        }
    }

    /// Counts only the points within those limits as plain.
    pub fn within(self, limits: Position) -> Points {
        let limits = Position {
            x: limits.x.min(self.limits.x),
            y: limits.y.min(self.limits.y),
        };
        Points { limits, ..self }
    }

    fn rows(&self) -> &[[f64; 2]] {
        self.coordinates.as_chunks().0
    }

    fn checked(&self) -> Vec<[f64; 2]> {
        let rows = 0..self.rows().len();
        rows.map(|row| self.get(row).map_or(OTHER, |at| [at.x, at.y]))
            .collect()
    }

    /// `None` if the row is no plain point.
    #[inline]
    pub fn get(&self, row: usize) -> Option<Position> {
        let [x, y] = self.rows()[row];
        Some(Position { x, y }).filter(|position| position.is_within(self.limits))
    }

    /// The bounding test: which of those rows lie in the box, or are no plain points.
    pub fn candidates(
        &self,
        rows: std::ops::Range<usize>,
        bounding_box: BoundingBox,
    ) -> BooleanBuffer {
        let limits = self.limits;
        masks::of(
            &self.rows()[rows],
            #[inline(always)]
            move |[x, y]| {
                let position = Position { x, y };
                bounding_box.contains(position) | !position.is_within(limits)
            },
        )
    }
}

fn coordinates_of(value: Value<'_>) -> [f64; 2] {
    plain_point(value).map_or(OTHER, |at| [at.x, at.y])
}

/// The coordinates of a GeoJSON point whose BSON has only a type and two doubles. Nearly all points of a dump are so, and
/// differ in no other byte.
fn usual_point(document: &[u8]) -> Option<[f64; 2]> {
    const TYPE: &[u8] = b"\x02type\0\x06\0\0\0Point\0";
    const BEFORE_X: &[u8] = b"\x04coordinates\0\x1b\0\0\0\x010\0";
    const BEFORE_Y: &[u8] = b"\x011\0";
    let fields = document.get(4..)?.strip_suffix(b"\0")?;
    let field = fields
        .strip_prefix(TYPE)
        .or_else(|| fields.strip_suffix(TYPE))?;
    let (&x, rest) = field.strip_prefix(BEFORE_X)?.split_first_chunk()?;
    let (&y, rest) = rest.strip_prefix(BEFORE_Y)?.split_first_chunk()?;
    (rest == b"\0").then(|| [x, y].map(f64::from_le_bytes))
}

/// The items of arrays that all have two, if they are numbers.
fn pairs(column: &Column) -> Option<ScalarBuffer<f64>> {
    let Column::Array(arrays) = column else {
        return None;
    };
    let are_pairs = arrays
        .lengths()
        .fold(true, |are_pairs, length| are_pairs & (length == 2));
    are_pairs.then(|| doubles(&arrays.contiguous().items))
}

/// The coordinates of objects that are all `{type: "Point", coordinates: [x, y]}`.
fn geojson_coordinates(objects: &Objects) -> Option<ScalarBuffer<f64>> {
    (objects.fields.len() == 2).then_some(())?;
    let point = Column::Constant(Constant::fixed(Value::String("Point")), objects.len);
    let kinds = match objects.get("type")? {
        Column::Dictionary(dictionary)
            if dictionary.values.iter().all(|kind| kind == Some("Point")) =>
        {
            &point
        }
        other => other,
    };
    let are_points = match kinds {
        Column::Constant(kind, _) => kind.get() == Value::String("Point"),
        _ => !compare(Comparison::Equal, kinds, &point, Collation::SIMPLE)?.has_false(),
    };
    are_points.then(|| pairs(objects.get("coordinates")?))?
}

/// Which rows of a uniform column pass. `others` is given those that are no plain points, and tests them.
pub fn in_region<E>(
    column: &Column,
    region: &RegionTest,
    others: impl FnOnce(&Column) -> Result<BooleanBuffer, E>,
) -> Result<BooleanBuffer, E> {
    let points = Points::of(column);
    let mut passes = vec![false; column.len()];
    let mut unsettled = Vec::new();
    for row in points
        .candidates(0..column.len(), region.bounding_box())
        .set_indices()
    {
        match points.get(row) {
            Some(position) => passes[row] = region.passes_point(position),
            None => unsettled.push(row as u32),
        }
    }
    if !unsettled.is_empty() {
        let passing = others(&column.take(&unsettled.clone().into()))?;
        for place in passing.set_indices() {
            passes[unsettled[place] as usize] = true;
        }
    }
    Ok(masks::of(&passes, |passes| passes))
}
