//! The Parquet and Arrow that aggrow writes.

use aggrow::{Catalog, Format};
use aggrow_value::{Arena, Decimal, Value};
use fastrand::Rng;

use crate::harness::{assert_same, catalog_of, converted, engine, repository, run, to_bson};
use crate::inputs::{EVERY_TYPE, parse};
use crate::messy;

/// Some are the names of the format's own columns.
const NAMES: &[&str] = &[
    "a", "b", "c", "A", "a$string", "a$type", "value", "", "a.b", "é",
];

fn random<'a>(rng: &mut Rng, depth: u8, rare: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
    match rng.u8(..12) {
        0..=2 if depth > 0 => object(rng, depth - 1, rare, arena),
        3..=4 if depth > 0 => Value::array(
            arena,
            (0..rng.u8(..4)).map(|_| random(rng, depth - 1, rare, arena)),
        ),
        5 => rare[rng.usize(..rare.len())],
        6 => Value::Decimal(
            Decimal::parse_exact(&format!("{}E{}", rng.i32(-999..999), rng.i32(-4..2))).unwrap(),
        ),
        _ => messy::scalar(rng),
    }
}

fn object<'a>(rng: &mut Rng, depth: u8, rare: &[Value<'a>], arena: &'a Arena) -> Value<'a> {
    let fields = (0..rng.u8(..5)).map(|_| {
        (
            NAMES[rng.usize(..NAMES.len())],
            random(rng, depth, rare, arena),
        )
    });
    Value::object(arena, fields.collect::<Vec<_>>())
}

#[test]
fn random_documents_come_back_byte_for_byte() {
    let (arena, folder) = (Arena::new(), tempfile::tempdir().unwrap());
    let rare = parse(EVERY_TYPE, &arena)
        .iter()
        .flat_map(|document| document.as_object().unwrap());
    let rare: Vec<_> = rare.map(|&(_, value)| value).collect();
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (count, depth) = ([1, 3, 30, 200][rng.usize(..4)], rng.u8(..3));
        let bson = to_bson(&Vec::from_iter(
            (0..count).map(|_| object(&mut rng, depth, &rare, &arena)),
        ));
        let (source, engine) = (
            catalog_of(folder.path(), "source.bson", &bson),
            engine(2, rng.usize(1..100)),
        );
        for format in [
            Format::Bson,
            Format::Canonical,
            Format::Parquet,
            Format::Arrow,
        ] {
            let copy = catalog_of(folder.path(), "copy", &converted(&engine, &source, format));
            assert!(
                converted(&engine, &copy, Format::Bson) == bson,
                "seed {seed} through {format:?}"
            );
        }
    }
}

#[test]
fn queries_give_the_answers_of_the_original() {
    let pipelines = [
        "[{$match: {b: {$gt: 2}}}]",
        "[{$match: {'o.c': null}}, {$project: {a: 1, 'o.d': 1}}]",
        "[{$sort: {b: -1, _id: 1}}, {$limit: 7}]",
        "[{$unwind: '$a'}, {$group: {_id: '$g', low: {$bottomN: {n: 2, sortBy: {a: 1, _id: 1}, output: '$o'}}}}]",
        "[{$group: {_id: {$type: '$b'}, n: {$sum: 1}}}]",
    ];
    let (arena, folder, engine) = (Arena::new(), tempfile::tempdir().unwrap(), engine(2, 50));
    let original = messy::catalog(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(4), 900, &arena),
    );
    for format in [Format::Parquet, Format::Arrow] {
        let copy = catalog_of(
            folder.path(),
            "copy",
            &converted(&engine, &original, format),
        );
        for pipeline in pipelines {
            let [actual, expected] =
                [&copy, &original].map(|catalog| run(&engine, pipeline, catalog, &arena).unwrap());
            assert_same(&actual, &expected, pipeline);
        }
    }
}

/// Before a `$group`, the columns that hold the order of fields are read only for what it takes whole.
#[test]
fn a_group_keeps_the_order_of_fields_wherever_it_shows() {
    let text = "[{o: {x: 1, y: {p: 1, q: 2}}, k: 1}, {k: 2, o: {y: {q: 2, p: 1}, x: 1}},
        {k: 1, o: [{y: {q: 3, p: 4}, x: 5}, {x: 5, y: {p: 4, q: 3}}]}]";
    let pipelines = [
        "[{$match: {k: 1, 'o.x': {$gt: 0}}}, {$group: {_id: {x: '$o.x', k: '$k'}, ys: {$push: '$o.y'}}}]",
        "[{$unwind: '$o'}, {$group: {_id: '$o', ks: {$push: '$k'}}}]",
        "[{$match: {'o.x': 1, 'o.y': {q: 2, p: 1}}}, {$group: {_id: '$k', all: {$push: '$$ROOT'}}}]",
        "[{$project: {k: 1, 'o.x': 1, 'o.y.p': 1, 'o.y.q': 1}}, {$group: {_id: null, all: {$push: '$$ROOT'}}}]",
        "[{$match: {k: {$gt: 0}, 'o.x': {$gt: 0}}}, {$project: {k: 1, 'o.x': 1, 'o.y': 1}}]",
    ];
    let (arena, folder, engine) = (Arena::new(), tempfile::tempdir().unwrap(), engine(2, 50));
    let original = catalog_of(folder.path(), "source.bson", &to_bson(parse(text, &arena)));
    let copy = catalog_of(
        folder.path(),
        "copy",
        &converted(&engine, &original, Format::Parquet),
    );
    for pipeline in pipelines {
        let [actual, expected] =
            [&copy, &original].map(|catalog| run(&engine, pipeline, catalog, &arena).unwrap());
        assert!(!expected.is_empty());
        assert_same(&actual, &expected, pipeline);
    }
}

/// These files are never written again.
#[test]
fn files_of_version_1_open_whole() {
    for name in ["version-1.parquet", "version-1.arrow"] {
        let mut catalog = Catalog::new();
        catalog
            .add_input(repository("tests/stored").join(name))
            .unwrap();
        let expected = std::fs::read(repository("tests/stored/version-1.bson")).unwrap();
        assert!(
            converted(&engine(2, 4), &catalog, Format::Bson) == expected,
            "{name}"
        );
    }
}
