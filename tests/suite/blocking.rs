//! Sorts, groups and windows keep no more than their results need, and what they keep stays within the memory limit.

use aggrow::{Catalog, Engine, Pipeline};
use aggrow_value::Arena;
use fastrand::Rng;

use crate::harness::{assert_same, engine, engines, run};
use crate::inputs::parse;
use crate::messy;

/// Stages that give `count` documents, numbered by `i`.
fn numbers(count: usize) -> String {
    format!("{{$documents: [{{i: {{$range: [0, {count}]}}}}]}}, {{$unwind: '$i'}}")
}

/// An expression for a string of 64 KiB, which ends with the text of another expression.
fn long_text(end: &str) -> String {
    format!(
        "{{$concat: ['{}', {{$toString: {end}}}]}}",
        "x".repeat(1 << 16)
    )
}

#[track_caller]
fn check(engine: &Engine, stages: &str, expected: &str) {
    let arena = Arena::new();
    let context = &stages[stages.len().saturating_sub(300)..];
    let results = run(engine, &format!("[{stages}]"), &Catalog::new(), &arena).expect(context);
    assert_same(&results, parse(expected, &arena), context);
}

fn analyze(engine: &Engine, stages: &str) -> String {
    let pipeline = Pipeline::from_text(&format!("[{stages}]"));
    let query = engine.prepare(&pipeline, &Catalog::new()).unwrap();
    query.run().unwrap().analyze().unwrap()
}

fn tight() -> Engine {
    engine(2, 8).memory_limit(4 << 20)
}

#[test]
fn deviations_and_merged_objects_keep_no_input() {
    let stages = format!(
        "{}, {{$group: {{_id: null, pop: {{$stdDevPop: {{$mod: ['$i', 2]}}}},
            last: {{$mergeObjects: {{a: '$i', b: {{$toString: '$i'}}}}}}}}}}",
        numbers(100_000)
    );
    let engine = engine(1, 512).memory_limit(1 << 20);
    let report = analyze(&engine, &stages);
    assert!(report.contains("nothing spilled"), "{report}");
    let rounded = format!("{stages}, {{$set: {{pop: {{$round: ['$pop', 9]}}}}}}");
    check(
        &engine,
        &rounded,
        "[{_id: null, pop: 0.5, last: {a: 99999, b: '99999'}}]",
    );
}

#[test]
fn deviations_treat_odd_numbers_as_the_definition_does() {
    let stages = "{$documents: [{g: 1, v: 1}, {g: 2, v: Infinity}, {g: 3, v: 'a'}, {g: 1, v: Decimal128('3')},
        {g: 4, v: NaN}, {g: 1, v: [9]}, {g: 4, v: 2}, {g: 1}, {g: 5, v: Long('7')}]},
        {$group: {_id: '$g', pop: {$stdDevPop: '$v'}, sample: {$stdDevSamp: '$v'}}}";
    let expected = "[{_id: 1, pop: Double(1), sample: 1.4142135623730951}, {_id: 2, pop: NaN, sample: null},
        {_id: 3, pop: null, sample: null}, {_id: 4, pop: NaN, sample: NaN}, {_id: 5, pop: Double(0), sample: null}]";
    for engine in engines() {
        check(&engine, stages, expected);
    }
}

#[test]
fn accumulators_agree_with_their_definitions_on_all_values() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let documents = messy::documents(&mut Rng::with_seed(1), 300, &arena);
    let catalog = messy::catalog(folder.path(), &documents);
    let array = "{$cond: [{$isArray: '$a'}, '$a', ['$b']]}";
    let direct = format!(
        "[{{$group: {{_id: '$g', merged: {{$mergeObjects: '$$ROOT'}}, parts: {{$mergeObjects: {{b: '$b', a: '$a'}}}},
            items: {{$concatArrays: {array}}}, set: {{$setUnion: {array}}}}}}}]"
    );
    let items = "{$reduce: {input: '$items', initialValue: [], in: {$concatArrays: ['$$value', '$$this']}}}";
    let defined = format!(
        "[{{$group: {{_id: '$g', merged: {{$push: '$$ROOT'}}, parts: {{$push: {{b: '$b', a: '$a'}}}},
            items: {{$push: {array}}}}}}}, {{$set: {{merged: {{$mergeObjects: '$merged'}},
            parts: {{$mergeObjects: '$parts'}}, items: {items}}}}}, {{$set: {{set: {{$setUnion: '$items'}}}}}}]"
    );
    let expected = run(&engine(1, 8192), &defined, &catalog, &arena).unwrap();
    for engine in engines() {
        assert_same(
            &run(&engine, &direct, &catalog, &arena).unwrap(),
            &expected,
            &direct,
        );
    }
}

#[test]
fn merging_fails_at_the_earliest_row() {
    let pipeline = "[{$documents: [{g: 1, v: {}}, {g: 2, v: 'text'}, {g: 1, v: true}]},
        {$group: {_id: '$g', v: {$mergeObjects: '$v'}}}]";
    for engine in engines() {
        let error = run(&engine, pipeline, &Catalog::new(), &Arena::new()).unwrap_err();
        assert_eq!(error.code(), 40400);
        assert!(error.message().ends_with("not string"), "{error}");
    }
}

#[test]
fn one_group_of_long_values_needs_room_only_for_its_result() {
    let stages = format!(
        "{}, {{$set: {{s: {}}}}}, {{$set: {{pair: ['$s', '$i']}}}},
         {{$group: {{_id: null, set: {{$addToSet: '$s'}}, union: {{$setUnion: '$pair'}},
            merged: {{$mergeObjects: {{s: '$s', i: '$i'}}}}}}}},
         {{$project: {{set: {{$size: '$set'}}, union: {{$size: '$union'}}, i: '$merged.i'}}}}",
        numbers(700),
        long_text("{$mod: ['$i', 3]}")
    );
    check(
        &tight(),
        &stages,
        "[{_id: null, set: 3, union: 703, i: 699}]",
    );
}

#[test]
fn long_keys_with_a_long_common_start_are_merged_in_order() {
    let text = long_text("{$mod: [{$multiply: ['$i', 7]}, 10]}");
    for key in [text.clone(), format!("{{o: {text}}}")] {
        let stages = format!(
            "{}, {{$set: {{k: {key}}}}}, {{$sort: {{k: -1, i: -1}}}}, {{$group: {{_id: null, all: {{$push: '$i'}}}}}}",
            numbers(100)
        );
        let mut order = Vec::from_iter(0..100);
        order.sort_by_key(|&i| std::cmp::Reverse((i * 7 % 10, i)));
        for engine in [engine(2, 8), engine(2, 8).memory_limit(1 << 20)] {
            check(
                &engine,
                &stages,
                &format!("[{{_id: null, all: {order:?}}}]"),
            );
        }
    }
}

#[test]
fn a_top_k_on_disk_merges_only_rows_that_can_win() {
    let sort = format!(
        "{}, {{$set: {{s: {}}}}}, {{$sort: {{s: -1}}}}",
        numbers(256),
        long_text("'$i'")
    );
    let top = format!("{sort}, {{$skip: 1}}, {{$limit: 2}}");
    let engine = engine(1, 1).memory_limit(0);
    let spilled_mib = |stages: &str| {
        let report = analyze(&engine, stages);
        let before = report.rsplit_once(" MiB spilled").expect(&report).0;
        before.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()
    };
    assert!(2.0 * spilled_mib(&top) < spilled_mib(&sort));
    let numbers = format!("{top}, {{$project: {{i: 1}}}}");
    check(&engine, &numbers, "[{i: 98}, {i: 97}]");
}

#[test]
fn wide_documents_keep_the_places_of_missing_fields_through_a_sort() {
    let fields = Vec::from_iter((0..500).map(|field| format!("f{field}: '$i'"))).join(", ");
    let stages = format!(
        "{}, {{$set: {{a: {{$cond: [{{$lt: ['$i', 2]}}, '$$REMOVE', 0]}}, {fields}}}}}, {{$sort: {{i: -1}}}},
         {{$set: {{a: 1}}}}",
        numbers(6)
    );
    let arena = Arena::new();
    let results = |engine| run(&engine, &format!("[{stages}]"), &Catalog::new(), &arena).unwrap();
    assert_same(
        &results(engine(2, 2).memory_limit(0)),
        &results(engine(1, 8192)),
        "wide",
    );
}

#[test]
fn windows_may_give_more_items_than_fit_in_memory() {
    for (function, total) in [
        (
            "{$push: '$i', window: {documents: ['unbounded', 'current']}}",
            450_015_000,
        ),
        ("{$lastN: {n: 20000, input: '$i'}}", 600_000_000),
        ("{$addToSet: '$i'}", 900_000_000),
        (
            "{$minN: {n: 50, input: '$i'}, window: {documents: [-99, 0]}}",
            1_498_775,
        ),
    ] {
        let stages = format!(
            "{}, {{$setWindowFields: {{sortBy: {{i: 1}}, output: {{w: {function}}}}}}},
             {{$project: {{n: {{$size: '$w'}}}}}}, {{$group: {{_id: null, n: {{$sum: '$n'}}}}}}",
            numbers(30_000)
        );
        check(
            &engine(2, 8192).memory_limit(16 << 20),
            &stages,
            &format!("[{{_id: null, n: {total}}}]"),
        );
    }
}

#[test]
fn windows_over_long_values_are_divided_by_bytes() {
    let text = long_text("'$i'");
    for window in [
        "sortBy: {i: 1}, output: {w: {$shift: {output: '$s', by: 0}}}",
        "sortBy: {i: 1}, output: {w: {$locf: '$s'}}",
        "partitionBy: '$i', output: {w: {$max: '$s'}}",
    ] {
        let stages = format!(
            "{}, {{$set: {{s: {text}}}}}, {{$setWindowFields: {{{window}}}}},
             {{$match: {{$expr: {{$eq: ['$w', '$s']}}}}}}, {{$count: 'n'}}",
            numbers(600)
        );
        check(&tight(), &stages, "[{n: 600}]");
    }
}

#[test]
fn running_windows_are_the_same_in_a_divided_partition() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let documents = messy::documents(&mut Rng::with_seed(2), 900, &arena);
    let catalog = messy::catalog(folder.path(), &documents);
    let accumulators = [
        "$sum: '$_id'",
        "$avg: '$rising'",
        "$count: {}",
        "$stdDevSamp: '$g'",
        "$first: '$a'",
        "$lastN: {n: 4, input: '$a'}",
        "$max: '$b'",
        "$minN: {n: 3, input: '$b'}",
        "$bottomN: {n: 3, sortBy: {g: 1}, output: '$_id'}",
        "$top: {sortBy: {b: 1}, output: '$_id'}",
    ];
    let others = "rank: {$rank: {}}, dense: {$denseRank: {}}, number: {$documentNumber: {}}, filled: {$locf: '$a'},
        shifted: {$shift: {output: '$_id', by: -2}}, near: {$sum: '$_id', window: {documents: [-3, 1]}}";
    for (partition, upper) in [("null", 0), ("{$mod: ['$_id', 2]}", 2), ("null", -4)] {
        let output = |(index, accumulator)| {
            format!("w{index}: {{{accumulator}, window: {{documents: ['unbounded', {upper}]}}}}")
        };
        let outputs = Vec::from_iter(accumulators.iter().enumerate().map(output)).join(", ");
        let pipeline = format!(
            "[{{$setWindowFields: {{partitionBy: {partition}, sortBy: {{g: 1}}, output: {{{outputs}, {others}}}}}}},
              {{$set: {{w3: {{$round: ['$w3', 8]}}}}}}]"
        );
        let expected = run(&engine(1, 8192), &pipeline, &catalog, &arena).unwrap();
        for batch_size in [3, 50] {
            let divided = run(
                &engine(2, batch_size).memory_limit(0),
                &pipeline,
                &catalog,
                &arena,
            );
            assert_same(&divided.unwrap(), &expected, &pipeline);
        }
    }
}

#[test]
fn the_branches_of_a_facet_count_together() {
    let facet = |branches: usize| {
        let branches =
            Vec::from_iter((0..branches).map(|number| format!("f{number}: [{{$skip: 0}}]")));
        let pipeline = format!(
            "[{}, {{$set: {{s: {}}}}}, {{$facet: {{{}}}}}]",
            numbers(100),
            long_text("'$i'"),
            branches.join(", ")
        );
        run(&tight(), &pipeline, &Catalog::new(), &Arena::new()).map(|results| results.len())
    };
    assert_eq!(facet(1).unwrap(), 1);
    assert_eq!(facet(10).unwrap_err().code(), 146);
}

#[test]
fn the_buckets_need_not_fit_in_memory_together() {
    let stages = format!(
        "{}, {{$bucketAuto: {{groupBy: '$i', buckets: 100, output: {{all: {{$push: {}}}}}}}}},
         {{$group: {{_id: {{$size: '$all'}}, last: {{$last: '$_id'}}}}}}",
        numbers(600),
        long_text("'$i'")
    );
    check(&tight(), &stages, "[{_id: 6, last: {min: 594, max: 599}}]");
}
