//! How much joins and writing stages compute and hold: each answer once, each inner collection once, and on disk what
//! does not fit.

use std::fmt::Write;
use std::fs;

use aggrow::{Catalog, Engine, Pipeline};
use aggrow_value::Arena;
use fastrand::Rng;
use tempfile::TempDir;

use crate::harness::{assert_same, engine, run};
use crate::inputs::parse;
use crate::messy;

const ROWS: usize = 600;

/// A database whose collection `c` has ten categories in `g`, and a chain through `next`. `t` has even `_id`s.
fn database() -> (TempDir, Catalog) {
    let folder = tempfile::tempdir().unwrap();
    let mut lines = String::new();
    for id in 0..ROWS {
        let category = id % 10;
        let next = id + 1;
        writeln!(lines, r#"{{"_id": {id}, "g": {category}, "next": {next}}}"#).unwrap();
    }
    fs::write(folder.path().join("c.jsonl"), lines).unwrap();
    let even = (0..200)
        .rev()
        .map(|id| format!("{{\"_id\": {}}}\n", 2 * id));
    fs::write(folder.path().join("t.jsonl"), String::from_iter(even)).unwrap();
    let mut catalog = Catalog::new();
    catalog.set_database(folder.path()).unwrap();
    catalog.set_output_folder(folder.path().join("out"));
    (folder, catalog)
}

fn on_c(stages: &str) -> String {
    format!("db.c.aggregate([{stages}])")
}

fn analyze(engine: &Engine, pipeline: &str, catalog: &Catalog) -> String {
    let query = engine.prepare(&Pipeline::from_text(pipeline), catalog);
    query.unwrap().run().unwrap().analyze().unwrap()
}

/// The cells of the report's lines for an operator: its rows, time, memory and spilled bytes.
fn lines_of<'a>(report: &'a str, operator: &str) -> Vec<[&'a str; 4]> {
    const WIDTH: usize = 12;
    let is_own = |line: &&str| {
        let text = line.get(5 * WIDTH..);
        text.is_some_and(|text| text.trim_start().starts_with(operator))
    };
    let cells = |line: &'a str| std::array::from_fn(|cell| line[cell * WIDTH..][..WIDTH].trim());
    report.lines().filter(is_own).map(cells).collect()
}

fn rows_of(report: &str, operator: &str) -> Vec<usize> {
    let lines = lines_of(report, operator);
    Vec::from_iter(lines.iter().map(|[rows, ..]| rows.parse().unwrap()))
}

fn has_spilled(report: &str, operator: &str) -> bool {
    let lines = lines_of(report, operator);
    lines.last().is_some_and(|[.., spilled]| *spilled != "0")
}

#[test]
fn each_key_is_computed_once_unless_the_pipeline_is_random() {
    let (_folder, catalog) = database();
    let by_fields = "localField: 'g', foreignField: 'g', pipeline: [";
    let by_variable =
        "let: {g: '$g', unread: '$_id'}, pipeline: [{$match: {$expr: {$eq: ['$g', '$$g']}}},";
    for key in [by_fields, by_variable] {
        for (body, rows) in [
            ("{$sort: {next: -1}}, {$limit: 3}", 3 * 10),
            (
                "{$sort: {next: -1}}, {$limit: 3}, {$facet: {a: []}}",
                3 * 10,
            ),
            ("{$sample: {size: 3}}", 3 * ROWS),
        ] {
            let lookup = format!("{{$lookup: {{from: 'c', as: 'j', {key} {body}]}}}}");
            let report = analyze(&engine(1, 7), &on_c(&lookup), &catalog);
            assert_eq!(rows_of(&report, "TopK"), [rows], "{report}");
        }
    }
}

#[test]
fn a_large_result_in_demand_outlasts_those_that_fill_the_cache() {
    let (_folder, catalog) = database();
    // Every second document has the key 0, and the others each have their own.
    let stages = "{$set: {k: {$cond: [{$mod: ['$_id', 2]}, 0, '$_id']}}},
        {$lookup: {from: 'c', as: 'j', localField: 'k', foreignField: '_id', pipeline: [
            {$project: {a: {$range: [0, {$cond: ['$_id', 1000, 50000]}]}}}, {$facet: {f: []}}]}},
        {$project: {n: {$size: {$first: {$first: '$j.f.a'}}}}}";
    let report = analyze(&engine(1, 7).memory_limit(2 << 20), &on_c(stages), &catalog);
    assert_eq!(rows_of(&report, "Facet"), [ROWS / 2], "{report}");
}

#[test]
fn only_identical_variables_share_a_result() {
    let arena = Arena::new();
    let values = "[1, 1.0, Long(1), 0.0, -0.0, 'a', 'A', {x: 1, y: 2}, {y: 2, x: 1}, [1], [1.0], null, 1, 'A']";
    let pipeline = format!(
        "db.aggregate([{{$documents: [{{v: {values}}}]}}, {{$unwind: '$v'}},
            {{$lookup: {{as: 'j', let: {{v: '$v'}}, pipeline: [{{$documents: [{{v: '$$v'}}]}}]}}}},
            {{$group: {{_id: null, all: {{$push: {{$first: '$j.v'}}}}}}}}],
            {{collation: {{locale: 'en', strength: 2}}}})"
    );
    let results = run(&engine(2, 5), &pipeline, &Catalog::new(), &arena).unwrap();
    let expected = format!("[{{_id: null, all: {values}}}]");
    assert_same(&results, parse(&expected, &arena), "the variables");
}

#[test]
fn an_error_stays_with_the_first_row_of_its_key() {
    let arena = Arena::new();
    let (_folder, catalog) = database();
    let lookup = "{$set: {k: {$floor: {$divide: ['$_id', 10]}}}},
        {$lookup: {from: 'c', as: 'j', localField: 'k', foreignField: 'g',
            pipeline: [{$limit: 1}, {$set: {q: {$divide: [1, {$subtract: ['$g', 4]}]}}}]}},
        {$match: {j: {$ne: []}}}";
    let first = |count: usize| {
        let pipeline = on_c(&format!("{lookup}, {{$limit: {count}}}"));
        run(&engine(2, 25), &pipeline, &catalog, &arena)
    };
    assert_eq!(first(40).unwrap().len(), 40);
    assert!(first(41).unwrap_err().message().contains("$divide"));
}

#[test]
fn a_collection_inside_a_lookup_is_read_once() {
    let (_folder, catalog) = database();
    let graph = "from: 'c', startWith: '$next', connectFromField: 'next', connectToField: '_id', maxDepth: 1, as: 'k'";
    for inner in [
        "{$lookup: {from: 'c', localField: 'next', foreignField: '_id', as: 'k'}}".to_owned(),
        format!("{{$graphLookup: {{{graph}}}}}"),
        format!(
            "{{$graphLookup: {{{graph}, restrictSearchWithMatch: {{$expr: {{$gt: ['$_id', '$$id']}}}}}}}}"
        ),
        "{$unionWith: 'c'}".to_owned(),
        "{$unionWith: {coll: 'c', pipeline: [{$match: {$expr: {$gt: ['$_id', '$$id']}}}]}}"
            .to_owned(),
        "{$unionWith: {coll: 'c', pipeline: [{$match: {$expr: {$eq: ['$_id', '$$id']}}}]}}"
            .to_owned(),
    ] {
        let stages = format!(
            "{{$match: {{g: 0}}}}, {{$lookup: {{from: 'c', localField: '_id', foreignField: '_id', let: {{id: '$_id'}},
                as: 'j', pipeline: [{inner}, {{$facet: {{all: []}}}}]}}}}"
        );
        let report = analyze(&engine(2, 64), &on_c(&stages), &catalog);
        assert_eq!(
            rows_of(&report, "Scan"),
            [ROWS / 10, ROWS / 10, ROWS],
            "{report}"
        );
        assert_eq!(rows_of(&report, "Facet"), [ROWS / 10], "{report}");
    }
}

#[test]
fn joins_on_disk_give_what_they_give_in_memory() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let documents = messy::documents(&mut Rng::with_seed(5), 150, &arena);
    let catalog = messy::catalog(folder.path(), &documents);
    let nested = |inner: &str| {
        format!(
            "{{$lookup: {{from: 'messy', localField: '_id', foreignField: '_id', as: 'j', pipeline: [
                {{$lookup: {{from: 'messy', as: 'k', {inner}}}}}]}}}}"
        )
    };
    let graph = |rest: &str| {
        format!("{{$graphLookup: {{from: 'messy', as: 'j', depthField: 'depth', {rest}}}}}")
    };
    let cases = [
        (nested("localField: 'a', foreignField: 'a'"), "HashJoin"),
        (
            nested("let: {b: '$b'}, pipeline: [{$match: {$expr: {$in: ['$$b', ['$b', '$g']]}}}]"),
            "HashJoin",
        ),
        (
            nested(
                "let: {i: '$_id'}, pipeline: [{$match: {$expr: {$lt: ['$_id', '$$i']}}}, {$count: 'n'}]",
            ),
            "NestedLoopJoin",
        ),
        (
            graph("startWith: '$_id', connectFromField: 'rising', connectToField: '_id'"),
            "GraphJoin",
        ),
        (
            graph(
                "startWith: ['$rising', 7], connectFromField: '_id', connectToField: 'rising', maxDepth: 1",
            ),
            "GraphJoin",
        ),
    ];
    for (stage, operator) in cases {
        let pipeline = format!("[{stage}]");
        let expected = run(&engine(1, 8192), &pipeline, &catalog, &arena).unwrap();
        let limited = engine(2, 40).memory_limit(0);
        let results = run(&limited, &pipeline, &catalog, &arena).unwrap();
        assert_same(&results, &expected, &pipeline);
        let report = analyze(&limited, &pipeline, &catalog);
        assert!(has_spilled(&report, operator), "{report}");
    }
}

#[test]
fn a_giant_row_on_disk_keeps_its_place_among_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let line = |id: usize| {
        let text = "x".repeat(if id == 2 { 1 << 20 } else { id });
        format!("{{\"_id\": {id}, \"g\": 0, \"s\": \"{text}\"}}\n")
    };
    let lines = String::from_iter((0..5).map(line));
    fs::write(folder.path().join("c.jsonl"), lines).unwrap();
    let mut catalog = Catalog::new();
    catalog.set_database(folder.path()).unwrap();
    let stages = on_c(
        "{$limit: 2},
        {$graphLookup: {from: 'c', startWith: 0, connectFromField: 'none', connectToField: 'g', as: 'j'}},
        {$project: {n: {$map: {input: '$j', in: {$strLenBytes: '$$this.s'}}}}}",
    );
    let engine = engine(2, 1).memory_limit(0);
    let report = analyze(&engine, &stages, &catalog);
    assert!(has_spilled(&report, "GraphJoin"), "{report}");
    let arena = Arena::new();
    let results = run(&engine, &stages, &catalog, &arena).unwrap();
    let expected = "[{_id: 0, n: [0, 1, 1048576, 3, 4]}, {_id: 1, n: [0, 1, 1048576, 3, 4]}]";
    assert_same(&results, parse(expected, &arena), "the lengths");
}

#[test]
fn matches_that_are_unwound_come_in_pieces_and_keep_their_indexes() {
    let arena = Arena::new();
    let (_folder, catalog) = database();
    let stages = "{$limit: 2}, {$lookup: {from: 'c', as: 'j', pipeline: [{$set: {pad: {$range: [0, 100]}}}]}},
        {$unwind: {path: '$j', includeArrayIndex: 'index'}},
        {$group: {_id: {$eq: ['$index', '$j._id']}, n: {$sum: 1}, pads: {$sum: {$size: '$j.pad'}}}}";
    let limited = engine(2, 16).memory_limit(0);
    let results = run(&limited, &on_c(stages), &catalog, &arena).unwrap();
    let expected = parse("[{_id: true, n: 1200, pads: 120000}]", &arena);
    assert_same(&results, expected, stages);
    let report = analyze(&limited, &on_c(stages), &catalog);
    assert!(rows_of(&report, "NestedLoopJoin")[0] > 2, "{report}");
}

#[test]
fn writing_stages_on_disk_give_what_they_give_in_memory() {
    let arena = Arena::new();
    let append = "[{$set: {all: {$concatArrays: [{$ifNull: ['$all', []]}, ['$$new.next']]}}}]";
    let divide = "[{$set: {q: {$divide: [1, {$subtract: ['$$new.next', 300]}]}}}]";
    let merge = |id: &str, rest: &str| {
        format!("{{$set: {{_id: {id}}}}}, {{$merge: {{into: 't', {rest}}}}}")
    };
    let cases = [
        (merge("{$mod: ['$_id', 250]}", "whenMatched: 'merge'"), None),
        (merge("'$g'", &format!("whenMatched: {append}")), None),
        (merge("'$next'", "whenNotMatched: 'discard'"), None),
        (merge("'$next'", "whenNotMatched: 'fail'"), Some("for 1")),
        (merge("'$next'", "whenMatched: 'fail'"), Some("for 2")),
        (
            merge("'$g'", &format!("whenMatched: {divide}")),
            Some("zero"),
        ),
        ("{$out: 't'}".to_owned(), None),
        (
            "{$set: {_id: {$mod: ['$next', 450]}}}, {$out: 't'}".to_owned(),
            Some("_id 1"),
        ),
    ];
    for (stages, failure) in cases {
        let stored = |engine: Engine| {
            let (folder, catalog) = database();
            run(&engine, &on_c(&stages), &catalog, &arena)?;
            let mut written = Catalog::new();
            written.set_database(folder.path().join("out")).unwrap();
            run(&engine, "db.t.aggregate([])", &written, &arena)
        };
        let in_memory = stored(engine(1, 8192));
        let on_disk = stored(engine(2, 32).memory_limit(0));
        let Some(ending) = failure else {
            assert_same(&on_disk.unwrap(), &in_memory.unwrap(), &stages);
            continue;
        };
        for error in [in_memory.unwrap_err(), on_disk.unwrap_err()] {
            assert!(error.message().ends_with(ending), "{stages}: {error}");
        }
    }
    let (_folder, catalog) = database();
    let report = analyze(
        &engine(2, 32).memory_limit(0),
        &on_c("{$merge: 't'}"),
        &catalog,
    );
    assert!(has_spilled(&report, "Merge"), "{report}");
    assert!(has_spilled(&report, "CheckUniqueIds"), "{report}");
}

#[test]
fn a_nested_lookup_counts_unwound_indexes_on_from_piece_to_piece() {
    let folder = tempfile::tempdir().unwrap();
    let document = |count: usize| {
        let fields = (0..count).map(|field| format!(", \"f{field}\": \"\""));
        format!("{{\"g\": 0{}}}\n", String::from_iter(fields))
    };
    fs::write(folder.path().join("c.jsonl"), document(0)).unwrap();
    fs::write(folder.path().join("wide.jsonl"), document(130)).unwrap();
    fs::write(folder.path().join("many.jsonl"), document(400).repeat(340)).unwrap();
    let mut catalog = Catalog::new();
    catalog.set_database(folder.path()).unwrap();
    let fields = String::from_iter((0..400).map(|field| format!("f{field}: 1, ")));
    let pipeline = on_c(&format!(
        "{{$lookup: {{from: 'wide', localField: 'g', foreignField: 'g', as: 'z', pipeline: [
            {{$lookup: {{from: 'many', localField: 'g', foreignField: 'g', as: 'r', pipeline: [{{$project: {{{fields}}}}}]}}}},
            {{$unwind: {{path: '$r', includeArrayIndex: 'i'}}}},
        ]}}}},
        {{$project: {{are_counted: {{$eq: ['$z.i', {{$range: [0, 340]}}]}}, n: {{$size: {{$objectToArray: {{$first: '$z'}}}}}}}}}}"
    ));
    let arena = Arena::new();
    for limit in [1 << 20, 16 << 20] {
        let engine = engine(1, 8192).memory_limit(limit);
        let actual = run(&engine, &pipeline, &catalog, &arena).unwrap();
        assert_same(
            &actual,
            parse("[{are_counted: true, n: 133}]", &arena),
            "the indexes",
        );
    }
}
