//! Random locations and geospatial queries. They gather where a sphere is awkward: at the poles, the antimeridian and
//! the equator.

use std::f64::consts::TAU;

use fastrand::Rng;

const NEIGHBOURHOODS: [[f64; 2]; 6] = [
    [0.0, 0.0],
    [179.0, 10.0],
    [-178.0, -5.0],
    [20.0, 86.0],
    [100.0, -88.0],
    [-73.0, 40.0],
];

const STRICT_WINDING: &str =
    "crs: {type: 'name', properties: {name: 'urn:x-mongodb:crs:strictwinding:EPSG:4326'}}";

pub struct Places<'r>(pub &'r mut Rng);

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// Where one arrives from a place, by that bearing in radians and that distance in degrees.
fn travel([longitude, latitude]: [f64; 2], bearing: f64, degrees: f64) -> [f64; 2] {
    let (sin_from, cos_from) = latitude.to_radians().sin_cos();
    let (sin_way, cos_way) = degrees.to_radians().sin_cos();
    let sin_to = sin_from * cos_way + cos_from * sin_way * bearing.cos();
    let turn = (bearing.sin() * sin_way * cos_from).atan2(cos_way - sin_from * sin_to);
    [
        (longitude + turn.to_degrees() + 180.0).rem_euclid(360.0) - 180.0,
        sin_to.asin().to_degrees(),
    ]
}

impl Places<'_> {
    fn one<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.0.choice(choices).unwrap()
    }

    fn around(&mut self, centre: [f64; 2], degrees: f64) -> [f64; 2] {
        travel(centre, self.0.f64() * TAU, self.0.f64() * degrees)
    }

    fn centre(&mut self) -> [f64; 2] {
        let neighbourhood = self.one(&NEIGHBOURHOODS);
        self.around(neighbourhood, 6.0)
    }

    pub fn pair(&mut self) -> String {
        format!("{:?}", self.centre())
    }

    pub fn point(&mut self) -> String {
        format!("{{type: 'Point', coordinates: {}}}", self.pair())
    }

    fn line(&mut self) -> String {
        let centre = self.centre();
        let count = self.one(&[2, 2, 3, 6]);
        list((0..count).map(|_| format!("{:?}", self.around(centre, 3.0))))
    }

    /// A star, in either direction. Now and then it crosses itself.
    fn ring(&mut self, centre: [f64; 2], degrees: f64) -> String {
        let count = self.one(&[3, 4, 6, 12, 50]);
        let direction = self.one(&[TAU, -TAU]);
        let wobble = if self.0.u8(..30) == 0 { 3.0 } else { 0.8 };
        let mut vertices = Vec::from_iter((0..count).map(|step| {
            let turn = (f64::from(step) + self.0.f64() * wobble) / f64::from(count);
            format!(
                "{:?}",
                travel(
                    centre,
                    direction * turn,
                    degrees * (1.0 + self.0.f64()) / 2.0
                )
            )
        }));
        vertices.push(vertices[0].clone());
        list(vertices)
    }

    fn polygon(&mut self, sizes: &[f64]) -> String {
        let centre = self.centre();
        let degrees = self.one(sizes);
        let mut rings = vec![self.ring(centre, degrees)];
        for _ in 0..self.one(&[0, 0, 0, 1, 1, 2]) {
            let middle = self.around(centre, degrees / 3.0);
            rings.push(self.ring(middle, degrees / 6.0));
        }
        list(rings)
    }

    fn part(&mut self, kinds: &[&str], sizes: &[f64]) -> String {
        let kind = self.one(kinds);
        let mut coordinates = || match kind {
            "Point" => self.pair(),
            "LineString" => self.line(),
            _ => self.polygon(sizes),
        };
        let first = coordinates();
        let second = coordinates();
        match self.0.u8(..4) {
            0 => format!("{{type: 'Multi{kind}', coordinates: [{first}, {second}]}}"),
            _ => format!("{{type: '{kind}', coordinates: {first}}}"),
        }
    }

    fn geometry(&mut self, sizes: &[f64]) -> String {
        let kinds = ["Point", "LineString", "Polygon", "Polygon"];
        if self.0.u8(..12) > 0 {
            return self.part(&kinds, sizes);
        }
        let members = [(); 2].map(|()| self.part(&kinds, sizes));
        format!(
            "{{type: 'GeometryCollection', geometries: {}}}",
            list(members)
        )
    }

    /// What a document may have. Some of its polygons are not valid.
    pub fn location(&mut self) -> String {
        match self.0.u8(..10) {
            0 => self.pair(),
            1..=2 => self.point(),
            _ => self.geometry(&[0.001, 0.3, 1.0, 4.0]),
        }
    }

    /// The operators on a field.
    pub fn condition(&mut self) -> String {
        let sizes = [3.0, 6.0, 10.0, 70.0];
        let centre = self.centre();
        let within = match self.0.u8(..14) {
            0..=3 => {
                return format!(
                    "{{$geoIntersects: {{$geometry: {}}}}}",
                    self.geometry(&sizes)
                );
            }
            4..=7 => format!("$geometry: {}", self.part(&["Polygon"], &sizes)),
            8 => {
                let operator = self.one(&["$geoWithin", "$geoIntersects"]);
                let ring = self.ring(centre, 8.0);
                return format!(
                    "{{{operator}: {{$geometry: {{type: 'Polygon', coordinates: [{ring}], {STRICT_WINDING}}}}}}}"
                );
            }
            9..=10 => format!(
                "$centerSphere: [{centre:?}, {}]",
                self.one(&[0.02, 0.05, 0.15, 1.7, 3.1, 4.0])
            ),
            11 => format!("$center: [{centre:?}, {}]", self.one(&[1, 4, 30])),
            12 => format!("$box: [{centre:?}, {}]", self.pair()),
            _ => format!("$polygon: {}", list((0..5).map(|_| self.pair()))),
        };
        format!("{{$geoWithin: {{{within}}}}}")
    }
}
