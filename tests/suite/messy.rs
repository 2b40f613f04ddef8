//! Seeded random documents with mixed types, absent fields, shuffled field orders and many ties.

use std::path::Path;

use aggrow::Catalog;
use aggrow_value::text::JsonMode;
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use crate::harness::{to_bson, to_json};

/// Some share a long start, so that the prefix of a key cannot tell them apart.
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
    grouped_documents(rng, count, groups, arena)
}

pub fn grouped_documents<'a>(
    rng: &mut Rng,
    count: i32,
    groups: i32,
    arena: &'a Arena,
) -> Vec<Value<'a>> {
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

#[derive(Clone, Copy)]
pub enum Tidy {
    Int,
    Long,
    Double,
    Date,
    String,
    ObjectId,
    Bool,
    IntOrNull,
    Several,
}

/// Its values are made from the numbers in `-bound..bound`.
#[derive(Clone, Copy)]
pub struct TidyColumn {
    pub kind: Tidy,
    pub bound: i32,
    /// How many bytes its strings or ObjectIds share at their start.
    pub start: usize,
}

impl TidyColumn {
    fn random(rng: &mut Rng) -> TidyColumn {
        use Tidy::*;
        let kinds = [
            Int, Long, Double, Date, String, ObjectId, Bool, IntOrNull, Several,
        ];
        TidyColumn {
            kind: kinds[usize::from(rng.u8(..9))],
            bound: [2, 30, 5000][rng.usize(..3)],
            start: rng.usize(..40),
        }
    }

    fn value<'a>(self, rng: &mut Rng, arena: &'a Arena) -> Value<'a> {
        use Tidy::*;
        let TidyColumn { kind, bound, start } = self;
        let number = rng.i32(-bound..bound);
        let kind = match kind {
            Several => [Int, Double, Double, Date, String, Bool, IntOrNull][rng.usize(..7)],
            one => one,
        };
        match kind {
            Int => Value::Int(number),
            Long => Value::Long(i64::from(number) * 1_000_000_000_000_001),
            Double if number == 1 => Value::Double([f64::NAN, -0.0, f64::INFINITY][rng.usize(..3)]),
            Double => Value::Double(f64::from(number) / 8.0),
            Date => Value::Date(number.into()),
            String => Value::String(arena.alloc_str(&format!("{}{number}", "é".repeat(start / 2)))),
            ObjectId => Value::ObjectId(std::array::from_fn(|at| {
                if at == start % 12 { number as u8 } else { 7 }
            })),
            Bool => Value::Bool(number > 0),
            IntOrNull | Several => [Value::Null, Value::Int(number)][rng.usize(..2)],
        }
    }
}

/// The same fields, each with values of one type or of a few that go together.
pub fn tidy_documents<'a>(rng: &mut Rng, count: i32, arena: &'a Arena) -> Vec<Value<'a>> {
    let columns = [(); 4].map(|()| TidyColumn::random(rng));
    documents_of(rng, count, columns, arena)
}

/// The columns are those of `g`, `a`, `b` and `o.c`.
pub fn documents_of<'a>(
    rng: &mut Rng,
    count: i32,
    columns: [TidyColumn; 4],
    arena: &'a Arena,
) -> Vec<Value<'a>> {
    let document = |id: i32| {
        let [g, a, b, c] = columns.map(|column| column.value(rng, arena));
        let rising = Value::Int(id / 3);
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
