//! The planner's choices as `explain` prints them, and the figures that `--analyze` adds.

use aggrow::{Catalog, Engine, Pipeline};
use aggrow_value::Arena;
use fastrand::Rng;

use crate::harness::{assert_same, catalog_of, engine, gzip, run, to_bson};
use crate::messy;

fn physical_plan(pipeline: &str, catalog: &Catalog) -> String {
    let query = Engine::new().prepare(&Pipeline::from_text(pipeline), catalog);
    let text = query.unwrap().explain();
    text.split_once("Physical plan:\n").unwrap().1.to_owned()
}

#[test]
fn the_choices_match_their_snapshot() {
    let pipelines = [
        "[{$match: {g: {$ne: 1}}}, {$sort: {b: 1, a: -1}}, {$limit: 20}]",
        "[{$sort: {b: 1}}, {$limit: 5}, {$project: {_id: 0, b: 1}}]",
        "[{$sort: {b: 1}}, {$limit: 5000}]",
        "[{$unwind: '$a'}, {$sort: {a: 1}}, {$skip: 2}]",
        "[{$group: {_id: '$g', a: {$bottomN: {n: 3, sortBy: {b: -1}, output: '$c'}}, b: {$max: '$b'}, c: {$avg: '$b'}}}]",
        "[{$group: {_id: {$toLower: '$g'}, a: {$last: {$abs: '$b'}}, b: {$addToSet: {$toLower: '$g'}}}}]",
        "[{$group: {_id: null, a: {$min: '$a'}, b: {$max: '$o.b'}, n: {$sum: 1}}}]",
        "[{$bucketAuto: {groupBy: '$b', buckets: 4, output: {n: {$sum: 1}}}}]",
        "[{$setWindowFields: {sortBy: {t: 1}, output: {s: {$sum: '$b', window: {documents: [-2, 1]}}}}}]",
        "[{$setWindowFields: {partitionBy: '$g', sortBy: {t: 1}, output: {r: {$rank: {}}}}}]",
        "[{$lookup: {from: 'f', localField: 'a', foreignField: 'b', as: 'r'}}]",
        "[{$lookup: {from: 'f', let: {v: '$a'}, as: 'r', pipeline: [{$match: {$expr: {$lt: ['$b', '$$v']}}}, {$count: 'n'}]}}]",
        "[{$lookup: {from: 'f', let: {v: '$a'}, as: 'r', pipeline: [{$match: {$expr: {$eq: ['$b', '$$v']}}}, {$facet: {x: [{$limit: 1}]}}]}}]",
        "[{$lookup: {let: {v: '$a'}, as: 'r', pipeline: [{$documents: '$$v'}]}}]",
        "[{$unionWith: 'f'}, {$merge: {into: 'm', whenMatched: [{$set: {n: '$$new.n'}}]}}]",
        "[{$geoNear: {near: [2, 48], spherical: true, key: 'at', query: {g: 1}, distanceField: 'd'}}, {$limit: 10}]",
        "[{$rankFusion: {input: {pipelines: {a: [{$match: {g: 1}}, {$sort: {b: 1}}, {$limit: 5}], b: [{$geoNear: {near: [0, 0], key: 'at'}}, {$limit: 5}]}}}}]",
    ];
    let explained = pipelines
        .map(|pipeline| format!("{pipeline}\n{}", physical_plan(pipeline, &Catalog::new())));
    insta::assert_snapshot!(explained.join("\n"));
}

#[test]
fn winners_are_fetched_only_from_a_source_that_can_and_are_the_same() {
    let arena = Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let bytes = to_bson(&messy::documents(&mut Rng::with_seed(3), 400, &arena));
    let plain = catalog_of(folder.path(), "plain.bson", &bytes);
    let compressed = catalog_of(folder.path(), "compressed.bson.gz", &gzip(&bytes));
    for pipeline in [
        "[{$match: {g: {$ne: 1}}}, {$sort: {b: 1, a: -1}}, {$limit: 20}]",
        "[{$sort: {b: -1}}, {$skip: 390}, {$limit: 30}, {$project: {o: 1}}]",
    ] {
        assert!(physical_plan(pipeline, &plain).contains("Fetch"));
        assert!(!physical_plan(pipeline, &compressed).contains("Fetch"));
        let fetched = run(&engine(2, 32), pipeline, &plain, &arena).unwrap();
        assert!(fetched.len() >= 10);
        assert_same(
            &fetched,
            &run(&engine(2, 32), pipeline, &compressed, &arena).unwrap(),
            pipeline,
        );
    }
}

struct Figures {
    rows: u64,
    has_memory: bool,
    has_spilled: bool,
    row_by_row: u64,
}

/// Those of the first operator whose line starts with that name.
fn figures(report: &str, operator: &str) -> Figures {
    const WIDTH: usize = 12;
    let is_own = |line: &&str| {
        line.get(5 * WIDTH..)
            .is_some_and(|text| text.trim_start().starts_with(operator))
    };
    let line = report
        .lines()
        .find(is_own)
        .unwrap_or_else(|| panic!("no {operator} in\n{report}"));
    let cell = |column: usize| line[column * WIDTH..][..WIDTH].trim();
    Figures {
        rows: cell(0).parse().unwrap(),
        has_memory: cell(2) != "0",
        has_spilled: cell(3) != "0",
        row_by_row: cell(4).parse().unwrap(),
    }
}

fn analyze(engine: Engine, stages: &str) -> String {
    let pipeline =
        format!("[{{$documents: [{{i: {{$range: [0, 1000]}}}}]}}, {{$unwind: '$i'}}, {stages}]");
    let query = engine.prepare(&Pipeline::from_text(&pipeline), &Catalog::new());
    query.unwrap().run().unwrap().analyze().unwrap()
}

#[test]
fn each_operator_has_its_own_rows_memory_spill_and_fallbacks() {
    let stages = "{$match: {i: {$lt: 600}}}, {$set: {a: {$add: ['$i', 1]}, b: {$tanh: '$i'}}}, {$sort: {a: -1}}, {$skip: 50}";
    let report = analyze(engine(2, 64), stages);
    let rows =
        ["Unwind", "Filter", "Set", "Sort", "Skip"].map(|operator| figures(&report, operator).rows);
    assert_eq!(rows, [1000, 600, 600, 600, 550], "{report}");
    assert_eq!(figures(&report, "Filter").row_by_row, 0, "{report}");
    assert_eq!(figures(&report, "Set").row_by_row, 600, "{report}");
    assert!(
        figures(&report, "Sort").has_memory && !figures(&report, "Set").has_memory,
        "{report}"
    );
    assert!(!figures(&report, "Sort").has_spilled, "{report}");

    let report = analyze(engine(2, 64).memory_limit(0), stages);
    assert!(
        figures(&report, "Sort").has_spilled && !figures(&report, "Skip").has_spilled,
        "{report}"
    );
    assert_eq!(figures(&report, "Sort").rows, 600, "{report}");
}

#[test]
fn the_operators_inside_a_lookup_are_counted_however_it_runs() {
    for (last_stage, operator, rows) in [
        ("{$count: 'n'}", "HashAggregate", 3),
        ("{$facet: {all: []}}", "Facet", 1000),
    ] {
        let stages = format!(
            "{{$lookup: {{let: {{v: '$i'}}, as: 'r', pipeline: [{{$documents: [{{j: 1}}, {{j: 2}}, {{j: 3}}]}},
                {{$match: {{$expr: {{$gt: ['$j', '$$v']}}}}}}, {last_stage}]}}}}"
        );
        let report = analyze(engine(2, 64), &stages);
        assert_eq!(figures(&report, "NestedLoopJoin").rows, 1000, "{report}");
        assert_eq!(figures(&report, "Filter").rows, 6, "{report}");
        assert_eq!(figures(&report, operator).rows, rows, "{report}");
    }
}
