//! Seeded random documents with mixed types, absent fields, shuffled field orders and many ties.

use std::path::Path;

use aggrow::Catalog;
use aggrow_value::text::JsonMode;
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use crate::harness::{to_bson, to_json};

/// Some share a long start, so that the head of a key cannot tell them apart.
const STRINGS: &[&str] = &[
    "",
    "a",
    "b",
    "é",
    "shared start, a",
    "shared start, b",
    "shared start, b, and more",
];

pub fn scalar(rng: &mut Rng) -> Value<'static> {
    match rng.u8(..24) {
        0 => Value::Null,
        1 => Value::Double([f64::NAN, -0.0, f64::INFINITY, f64::NEG_INFINITY][rng.usize(..4)]),
        2 => Value::Bool(rng.bool()),
        3 => Value::Date(rng.i64(-2..300)),
        4 => Value::Long((1 << 53) + rng.i64(-1..3)),
        5..=7 => Value::String(STRINGS[rng.usize(..STRINGS.len())]),
        8..=10 => Value::Long(rng.i64(-3..6)),
        11..=16 => Value::Double(f64::from(rng.i32(-30..60)) / 10.0),
        _ => Value::Int(rng.i32(-3..6)),
    }
}

fn field(rng: &mut Rng) -> Value<'static> {
    if rng.u8(..12) == 0 {
        Value::Missing
    } else {
        scalar(rng)
    }
}

/// `g` is a group key; `a` may be an array of scalars; `b` and `o.c` are scalars; `rising` follows the position.
pub fn documents<'a>(rng: &mut Rng, count: i32, arena: &'a Arena) -> Vec<Value<'a>> {
    let groups = [3, 40, 700][rng.usize(..3)];
    let document = |id: i32| {
        let group = match (rng.i32(0..groups), rng.u8(..20)) {
            (_, 0) => field(rng),
            (key, 1..=3) => Value::Double(key.into()),
            (key, _) => Value::Int(key),
        };
        let a = if rng.u8(..15) == 0 {
            Value::array(arena, (0..rng.u8(..4)).map(|_| scalar(rng)))
        } else {
            field(rng)
        };
        let o = if rng.u8(..15) == 0 {
            field(rng)
        } else {
            Value::object(arena, [("c", field(rng)), ("d", Value::Int(id))])
        };
        let mut fields = [
            ("_id", Value::Int(id)),
            ("g", group),
            ("a", a),
            ("b", field(rng)),
            ("o", o),
            ("rising", Value::Int(id / 3)),
        ];
        if rng.u8(..4) == 0 {
            rng.shuffle(&mut fields[1..]);
        }
        Value::object(arena, fields)
    };
    (0..count).map(document).collect()
}

/// The same fields, each with values of one type or of a few that go together.
pub fn tidy_documents<'a>(rng: &mut Rng, count: i32, arena: &'a Arena) -> Vec<Value<'a>> {
    let columns = [(); 4].map(|()| (rng.u8(..9), [2, 30, 5000][rng.usize(..3)], rng.usize(..40)));
    let mut value = |(kind, distinct, start): (u8, i32, usize)| {
        let number = rng.i32(-distinct..distinct);
        match if kind == 8 {
            [0, 2, 2, 3, 4, 6, 7][rng.usize(..7)]
        } else {
            kind
        } {
            0 => Value::Int(number),
            1 => Value::Long(i64::from(number) * 1_000_000_000_000_001),
            2 if number == 1 => Value::Double([f64::NAN, -0.0, f64::INFINITY][rng.usize(..3)]),
            2 => Value::Double(f64::from(number) / 8.0),
            3 => Value::Date(number.into()),
            4 => Value::String(arena.alloc_str(&format!("{}{number}", "é".repeat(start / 2)))),
            5 => Value::ObjectId(std::array::from_fn(|at| {
                if at == start % 12 { number as u8 } else { 7 }
            })),
            6 => Value::Bool(number > 0),
            _ => [Value::Null, Value::Int(number)][rng.usize(..2)],
        }
    };
    let document = |id: i32| {
        let ([g, a, b, c], rising) = (columns.map(&mut value), Value::Int(id / 3));
        let o = Value::object(arena, [("c", c), ("d", Value::Int(id))]);
        Value::object(
            arena,
            [
                ("_id", Value::Int(id)),
                ("g", g),
                ("a", a),
                ("b", b),
                ("o", o),
                ("rising", rising),
            ],
        )
    };
    (0..count).map(document).collect()
}

/// The documents as one input of three files, in both row formats, and as the collection `messy`.
pub fn catalog(folder: &Path, documents: &[Value<'_>]) -> Catalog {
    let mut catalog = Catalog::new();
    for (number, part) in documents.chunks(documents.len().div_ceil(3)).enumerate() {
        let path = folder.join(format!("part-{number}"));
        std::fs::write(
            &path,
            if number == 1 {
                to_json(part, JsonMode::Canonical)
            } else {
                to_bson(part)
            },
        )
        .unwrap();
        catalog.add_collection("messy", &path).unwrap();
        catalog.add_input(path).unwrap();
    }
    catalog
}
