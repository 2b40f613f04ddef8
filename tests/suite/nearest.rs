//! The nearest vectors against a plain model, since no mongod here has `$vectorSearch`; and what geospatial queries and
//! fusions do on files that MongoDB could not hold.

use std::sync::Arc;

use aggrow::{Catalog, Engine, Format, Pipeline};
use aggrow_value::text::{self, JsonMode};
use aggrow_value::{Arena, Value};
use arrow::array::{ArrayRef, FixedSizeListArray, Int32Array, RecordBatch};
use arrow::datatypes::Float32Type;
use arrow::ipc::writer::FileWriter;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;

use crate::command::{Outcome, aggrow};
use crate::harness::{
    assert_same, catalog_of, converted, decoded, engine, engines, run, to_bson, to_json,
};

const ROWS: i32 = 400;
/// Two whole blocks of the kernel, and a rest.
const DIMENSIONS: usize = 37;

/// Eighths, which floats hold and sum exactly.
fn vector(rng: &mut Rng) -> Vec<f32> {
    Vec::from_iter((0..DIMENSIONS).map(|_| f32::from(rng.i8(-16..=16)) / 8.0))
}

fn score(similarity: &str, left: &[f32], right: &[f32]) -> f64 {
    let sum = |term: fn(f64, f64) -> f64| -> f64 {
        left.iter()
            .zip(right)
            .map(|(&a, &b)| term(a.into(), b.into()))
            .sum()
    };
    match similarity {
        "cosine" => {
            (1.0 + sum(|a, b| a * b) / (sum(|a, _| a * a).sqrt() * sum(|_, b| b * b).sqrt())) / 2.0
        }
        "dotProduct" => (1.0 + sum(|a, b| a * b)) / 2.0,
        _ => 1.0 / (1.0 + sum(|a, b| (a - b) * (a - b)).sqrt()),
    }
}

/// The same documents as arrays, as binary vectors and as fixed-size lists, each with its file's name.
fn files(vectors: &[Option<Vec<f32>>]) -> Vec<(&'static str, Vec<u8>)> {
    let arena = Arena::new();
    let array = |own: &[f32]| {
        let number = |&item: &f32| match item.fract() {
            0.0 => Value::Int(item as i32),
            _ => Value::Double(item.into()),
        };
        Value::array(&arena, own.iter().map(number))
    };
    let binary = |own: &[f32]| {
        let bytes = [0x27, 0]
            .into_iter()
            .chain(own.iter().flat_map(|item| item.to_le_bytes()));
        Value::Binary(9, arena.alloc_slice_copy(&Vec::from_iter(bytes)))
    };
    let documents = |is_binary: fn(i32) -> bool| {
        Vec::from_iter((0..).zip(vectors).map(|(id, own)| {
            let stored = own.as_ref().map_or(Value::Null, |own| {
                if is_binary(id) {
                    binary(own)
                } else {
                    array(own)
                }
            });
            Value::object(&arena, [("_id", Value::Int(id)), ("v", stored)])
        }))
    };
    let items = vectors
        .iter()
        .map(|own| own.as_ref().map(|own| own.iter().copied().map(Some)));
    let lists =
        FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(items, DIMENSIONS as i32);
    let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(0..ROWS));
    let table = RecordBatch::try_from_iter([("_id", ids), ("v", Arc::new(lists))]).unwrap();
    let mut parquet = ArrowWriter::try_new(Vec::new(), table.schema(), None).unwrap();
    parquet.write(&table).unwrap();
    let mut arrow = FileWriter::try_new(Vec::new(), &table.schema()).unwrap();
    arrow.write(&table).unwrap();
    vec![
        (
            "arrays.jsonl",
            to_json(&documents(|_| false), JsonMode::Relaxed),
        ),
        ("binary.bson", to_bson(&documents(|_| true))),
        ("both.bson", to_bson(&documents(|id| id % 3 == 0))),
        ("lists.parquet", parquet.into_inner().unwrap()),
        ("lists.arrow", arrow.into_inner().unwrap()),
    ]
}

fn search<'a>(
    engine: &Engine,
    pipeline: &Pipeline,
    catalog: &Catalog,
    arena: &'a Arena,
) -> Vec<Value<'a>> {
    let mut bytes = Vec::new();
    let results = engine.prepare(pipeline, catalog).unwrap().run().unwrap();
    results.write(Format::Bson, &mut bytes).unwrap();
    decoded(&bytes, arena)
}

#[test]
fn the_nearest_vectors_are_those_of_a_plain_model() {
    let mut rng = Rng::with_seed(1);
    // Vectors repeat, so that scores tie.
    let pool = Vec::from_iter((0..150).map(|_| vector(&mut rng)));
    let vectors =
        Vec::from_iter((0..ROWS).map(|_| rng.choice(&pool).cloned().filter(|_| rng.u8(..20) > 0)));
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    for (name, content) in files(&vectors) {
        let catalog = catalog_of(folder.path(), name, &content);
        for (similarity, limit, least_id) in [
            ("cosine", 10, 0),
            ("dotProduct", 3, 250),
            ("euclidean", 1000, 30),
        ] {
            let query = vector(&mut rng);
            let searched = (0..).zip(&vectors).filter(|&(id, _)| id >= least_id);
            let mut best = Vec::from_iter(
                searched
                    .filter_map(|(id, own)| Some((id, score(similarity, own.as_ref()?, &query)))),
            );
            best.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            best.truncate(limit);
            let expected = Vec::from_iter(best.iter().map(|&(id, score)| {
                Value::object(
                    &arena,
                    [("_id", Value::Int(id)), ("score", Value::Double(score))],
                )
            }));
            let written = format!(
                "[{{$vectorSearch: {{path: 'v', queryVector: {query:?}, limit: {limit}, filter: {{_id: {{$gte: {least_id}}}}}}}}},
                  {{$project: {{score: {{$meta: 'vectorSearchScore'}}}}}}]"
            );
            let pipeline = Pipeline::from_text(&written).with_similarity(similarity);
            for engine in engines() {
                assert_same(
                    &search(&engine, &pipeline, &catalog, &arena),
                    &expected,
                    &format!("{name} by {similarity}"),
                );
            }
        }
    }
}

#[track_caller]
fn output(pipeline: &str, flags: &[&str], input: &str) -> String {
    let Outcome {
        status,
        out,
        errors,
    } = aggrow(&[&["run", pipeline], flags].concat(), input);
    assert_eq!((status, &*errors), (0, ""), "{pipeline}");
    out
}

#[track_caller]
fn assert_fails(pipeline: &str, flags: &[&str], input: &str, parts: &[&str]) {
    let Outcome { status, errors, .. } = aggrow(&[&["run", pipeline], flags].concat(), input);
    assert!(
        status == 1 && parts.iter().all(|part| errors.contains(part)),
        "{errors}"
    );
}

#[test]
fn a_search_index_gives_the_similarity_and_the_length() {
    let start = "db.c.insertMany([{_id: 1, v: [3, 4], k: 1}, {_id: 2, v: [0, 1], k: 2}, {_id: 3, v: [0, 0, 0]}, {_id: 4, v: 'none'}]);
        db.c.createSearchIndex('near', 'vectorSearch', {fields: [{type: 'vector', path: 'v', numDimensions: 2, similarity: 'euclidean'},
            {type: 'filter', path: 'k'}]});";
    let script = |options: &str| {
        format!(
            "{start} db.c.aggregate([{{$vectorSearch: {{index: 'near', path: 'v', numCandidates: 9, limit: 9, {options}}}}},
                {{$project: {{s: {{$meta: 'score'}}}}}}])"
        )
    };
    let strict = ["--strict"];
    assert_eq!(
        output(&script("queryVector: [0, 0]"), &strict, ""),
        "{\"_id\":2,\"s\":0.5}\n{\"_id\":1,\"s\":0.16666666666666666}\n"
    );
    assert_eq!(
        output(
            &script("queryVector: [3, 4], filter: {k: {$in: [1]}}"),
            &strict,
            ""
        ),
        "{\"_id\":1,\"s\":1.0}\n"
    );
    assert_fails(
        &script("queryVector: [0, 0, 0]"),
        &[],
        "",
        &["has 3 numbers", "2 dimensions", "10413202"],
    );
    assert_fails(
        &script("queryVector: [0, 0], filter: {_id: 1}"),
        &strict,
        "",
        &["no _id"],
    );
    assert_eq!(
        output(
            &format!("{start} db.c.getSearchIndexes().map((index) => index.queryable)"),
            &[],
            ""
        ),
        "true\n"
    );
    assert_fails(
        &format!("{start} db.c.dropSearchIndex('near'); db.c.dropSearchIndex('near')"),
        &[],
        "",
        &["code 27"],
    );
    assert_fails(
        &format!("{start} db.c.createSearchIndex({{mappings: {{dynamic: true}}}})"),
        &[],
        "",
        &["code 238"],
    );
}

#[test]
fn without_an_index_a_vector_that_does_not_fit_is_an_error() {
    let pipeline = "[{$vectorSearch: {path: 'v', queryVector: [1, 0], limit: 1}}]";
    let flags = ["-", "--similarity", "cosine"];
    assert_fails(pipeline, &["-"], "", &["--similarity", "code 27"]);
    assert_fails(
        pipeline,
        &flags,
        r#"{"v": [1e200, 1e200]}"#,
        &["fit floats"],
    );
    let nested = pipeline.replace("'v'", "'a.v'");
    assert_fails(
        &nested,
        &flags,
        r#"{"a": [{"v": [1, 0]}]}"#,
        &["$unwind", "code 238"],
    );
    assert_fails(
        pipeline,
        &flags,
        r#"{"v": [1, 0]} {"_id": 7, "v": [1, 0, 0]}"#,
        &["v has 3 numbers", "_id 7", "10413202"],
    );
    assert_fails(
        pipeline,
        &flags,
        r#"{"v": [1, 0]} {"_id": 8, "v": [1, null]}"#,
        &["_id 8", "10413200"],
    );
    assert_fails(
        pipeline,
        &flags,
        r#"{"v": "[1, 0]"}"#,
        &["no vector", "10413200"],
    );
}

#[test]
fn bad_geometry_is_an_error_that_names_its_place() {
    let near = "[{$geoNear: {near: {type: 'Point', coordinates: [0, 0]}, key: 'at'}}, {$limit: 1}]";
    // The bounding test has ruled out all that is this far.
    let documents =
        r#"{"at": [0, 0]}"#.repeat(2000) + r#"{"at": {"type": "Point", "coordinates": [48, 95]}}"#;
    assert_fails(near, &["-"], &documents, &["latitude of [48, 95]", "16755"]);
    let open = "[{$match: {at: {$geoWithin: {$geometry: {type: 'MultiPolygon',
        coordinates: [[[[0, 0], [1, 0], [1, 1], [0, 0]]], [[[0, 0], [1, 0], [1, 1], [0, 1]]]]}}}}}]";
    assert_fails(
        open,
        &["-"],
        "",
        &[
            "polygon 2: ring 1: it is not closed",
            "line 1, column 17",
            "code 2",
        ],
    );
}

#[test]
fn a_top_k_by_distance_is_the_start_of_the_whole_order() {
    let mut rng = Rng::with_seed(2);
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let layouts = [
        "[X, Y]",
        "{type: 'Point', coordinates: [X, Y]}",
        "{lng: X, lat: Y}",
        "{coordinates: [X, Y], type: 'Point'}",
        "[[X, Y], [90, 0]]",
        "null",
    ];
    for choices in [&layouts[..1], &layouts[1..2], &layouts[2..3], &layouts] {
        let documents = Vec::from_iter((0..1500).map(|id| {
            let x = format!("{:?}", f64::from(rng.i32(-36..=36)) * 5.0);
            let y = format!("{:?}", f64::from(rng.i32(-18..=18)) * 5.0);
            let at = rng
                .choice(choices)
                .unwrap()
                .replace('X', &x)
                .replace('Y', &y);
            text::parse(arena.alloc_str(&format!("{{_id: {id}, at: {at}}}")), &arena).unwrap()
        }));
        let dump = catalog_of(folder.path(), "c.bson", &to_bson(&documents));
        let parquet = catalog_of(
            folder.path(),
            "c.parquet",
            &converted(&engine(1, 8192), &dump, Format::Parquet),
        );
        for near in [
            "[179, 2]",
            "[179, 2], spherical: true",
            "{type: 'Point', coordinates: [30, -88]}",
        ] {
            let stage = format!(
                "{{$geoNear: {{near: {near}, key: 'at', distanceField: 'd', includeLocs: 'l'}}}}"
            );
            let whole = run(&engine(1, 8192), &format!("[{stage}]"), &dump, &arena).unwrap();
            for (catalog, batch_size) in [(&dump, 8192), (&dump, 50), (&parquet, 700)] {
                let first = run(
                    &engine(2, batch_size),
                    &format!("[{stage}, {{$limit: 25}}]"),
                    catalog,
                    &arena,
                )
                .unwrap();
                assert_same(&first, &whole[..25], &stage);
            }
        }
    }
}

#[test]
fn a_fusion_tells_documents_without_ids_apart_and_reads_a_pipe_once() {
    let fusion = "[{$rankFusion: {input: {pipelines: {
        near: [{$vectorSearch: {path: 'v', queryVector: [1, 0], limit: 3}}],
        high: [{$sort: {n: -1}}, {$limit: 2}]}}}}, {$project: {n: 1, s: {$round: [{$multiply: [{$meta: 'score'}, 61]}, 2]}}}]";
    let documents = r#"{"n": 1, "v": [1, 0]} {"n": 1, "v": [1, 0]} {"n": 5, "v": [1, 1]} {"n": 9, "v": [0, 1]} {"n": 2, "v": [-1, 0]}"#;
    let expected =
        "{\"n\":5,\"s\":1.95}\n{\"n\":9,\"s\":1.0}\n{\"n\":1,\"s\":1.0}\n{\"n\":1,\"s\":1.0}\n";
    assert_eq!(
        output(fusion, &["-", "--similarity", "cosine"], documents),
        expected
    );
    let folder = tempfile::tempdir().unwrap();
    let lines = catalog_of(folder.path(), "c.json", documents.as_bytes());
    catalog_of(
        folder.path(),
        "c.parquet",
        &converted(&engine(1, 8192), &lines, Format::Parquet),
    );
    for name in ["c.json", "c.parquet"] {
        let file = folder.path().join(name);
        assert_eq!(
            output(
                fusion,
                &[file.to_str().unwrap(), "--similarity", "cosine"],
                ""
            ),
            expected
        );
    }
}

#[test]
fn views_may_start_with_a_search_and_be_fused() {
    let near = "db.createView('v', 'cafes', [{$geoNear: {near: {type: 'Point', coordinates: [5, 43]}}}, {$limit: 1}]);
        db.cafes.createIndex({location: '2dsphere'}); db.v.findOne().name";
    assert_eq!(
        output(near, &["--db", "datasets", "--strict"], ""),
        "\"Harbour Beans\"\n"
    );
    let fused = "db.createView('v', 'cafes', [{$unwind: '$taste'}, {$project: {_id: 0, name: 1, taste: 1}}, {$match: {taste: {$gt: 0.5}}}]);
        db.v.aggregate([{$rankFusion: {input: {pipelines: {a: [{$sort: {taste: 1}}], b: [{$sort: {name: 1}}]}}}}, {$count: 'n'}])";
    assert_eq!(output(fused, &["--db", "datasets"], ""), "{\"n\":6}\n");
    let joined =
        "db.cafes.aggregate([{$lookup: {from: 'cafes', localField: 'a', foreignField: 'a', as: 'r',
        pipeline: [{$rankFusion: {input: {pipelines: {a: [{$sort: {name: 1}}]}}}}]}}])";
    assert_fails(
        joined,
        &["--db", "datasets"],
        "",
        &["beside localField", "code 238"],
    );
}
