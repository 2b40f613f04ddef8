//! Memory limits, temporary files, time limits and cancellation.

use std::num::NonZeroUsize;

use aggrow::{Catalog, Format, Pipeline};
use aggrow_value::Arena;
use fastrand::Rng;

use crate::harness::{assert_same, engine, run};
use crate::messy;

const ALL_TIME: &str = "window: {documents: ['unbounded', 'current']}";

fn blocking_pipelines() -> Vec<String> {
    let fixed = [
        "[{$sort: {b: 1, a: -1}}]",
        "[{$set: {x: '$$REMOVE'}}, {$set: {y: 1}}, {$sort: {'o.c': -1}}, {$set: {x: [true, '$b']}}]",
        "[{$sort: {b: -1}}, {$skip: 300}, {$limit: 40}]",
        "[{$group: {_id: '$g', low: {$bottomN: {n: 3, sortBy: {b: 1}, output: '$$ROOT'}}, max: {$max: '$b'}}}]",
        "[{$group: {_id: {g: '$g', c: '$o.c'}, all: {$push: '$a'}, set: {$addToSet: '$b'}, last: {$last: '$_id'}}}]",
        "[{$group: {_id: '$b', n: {$sum: 1}, mean: {$avg: '$_id'}, long: {$sum: {$toLong: '$_id'}},
            huge: {$sum: Long('4611686018427387904')}, exact: {$sum: {$toDecimal: '$rising'}}}}]",
        "[{$group: {_id: null, set: {$addToSet: '$g'}, all: {$push: '$_id'}}}]",
        "[{$sort: {b: 1}}, {$group: {_id: '$g', first: {$first: '$_id'}, last: {$lastN: {n: 2, input: '$a'}}}}]",
        "[{$lookup: {from: 'messy', localField: 'a', foreignField: 'a', as: 'j', pipeline: [{$limit: 3}]}}]",
        "[{$limit: 60}, {$lookup: {from: 'messy', as: 'j', let: {g: '$g'},
            pipeline: [{$match: {$expr: {$eq: ['$g', '$$g']}}}, {$sort: {b: 1}}]}}, {$unwind: '$j'}]",
        "[{$limit: 5}, {$lookup: {from: 'messy', as: 'j', let: {i: '$_id'}, pipeline: [{$match: {$expr: {$lt: ['$_id', '$$i']}}}]}}]",
        "[{$setWindowFields: {sortBy: {b: 1}, output: {s: {$push: '$_id', window: {documents: [-2, 1]}}, n: {$shift: {output: '$g', by: 3}}}}}]",
        "[{$setWindowFields: {partitionBy: '$g', sortBy: {b: 1}, output: {n: {$documentNumber: {}}}}}, {$match: {n: {$lt: 3}}}]",
        "[{$bucketAuto: {groupBy: '$b', buckets: 7, output: {ids: {$push: '$_id'}, o: {$mergeObjects: {i: '$_id'}}}}}]",
        "[{$facet: {few: [{$limit: 2}], sorted: [{$sort: {a: 1}}], n: [{$count: 'n'}]}}]",
    ];
    let whole = format!(
        "[{{$setWindowFields: {{sortBy: {{b: 1}}, output: {{s: {{$sum: '$rising', {ALL_TIME}}}, r: {{$rank: {{}}}}}}}}}}]"
    );
    fixed
        .into_iter()
        .map(str::to_owned)
        .chain([whole])
        .collect()
}

#[test]
fn spilling_changes_no_answer_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let spills = tempfile::tempdir().unwrap();
    for seed in 0..4 {
        let arena = Arena::new();
        let mut rng = Rng::with_seed(seed);
        let documents =
            [messy::documents, messy::tidy_documents][seed as usize / 3](&mut rng, 500, &arena);
        let catalog = messy::catalog(folder.path(), &documents);
        for pipeline in blocking_pipelines() {
            let expected = run(&engine(1, 8192), &pipeline, &catalog, &arena).unwrap();
            let limited = |limit| {
                engine(1 + seed as usize, 40)
                    .temp_dir(spills.path())
                    .memory_limit(limit)
            };
            for limit in [0, rng.usize(20_000..200_000)] {
                assert_same(
                    &run(&limited(limit), &pipeline, &catalog, &arena).unwrap(),
                    &expected,
                    &pipeline,
                );
            }
            let query = limited(0)
                .prepare(&Pipeline::from_text(&pipeline), &catalog)
                .unwrap();
            let report = query.run().unwrap().analyze().unwrap();
            assert!(
                report.contains(" spilled") && !report.contains("nothing spilled"),
                "{pipeline}\n{report}"
            );
        }
    }
    assert_eq!(std::fs::read_dir(spills.path()).unwrap().count(), 0);
}

/// That many documents, each with a megabyte in `s`.
fn megabytes(count: usize) -> String {
    let text = "x".repeat(1 << 16);
    format!(
        "{{$documents: [{{i: {{$range: [0, {count}]}}}}]}}, {{$unwind: '$i'}},
         {{$set: {{s: {{$concat: [{{$toString: '$i'}}, {{$reduce: {{input: [1, 2, 3, 4], initialValue: '{text}',
            in: {{$concat: ['$$value', '$$value']}}}}}}]}}}}}}"
    )
}

#[test]
fn a_value_that_cannot_be_spilled_names_its_stage_and_the_limit() {
    for (stage, name) in [
        ("{$group: {_id: null, all: {$push: '$s'}}}", "$group"),
        ("{$facet: {all: [{$skip: 0}]}}", "$facet"),
    ] {
        let pipeline = format!("[{}, {stage}]", megabytes(40));
        let error = run(
            &engine(2, 8).memory_limit(8 << 20),
            &pipeline,
            &Catalog::new(),
            &Arena::new(),
        )
        .unwrap_err();
        assert_eq!(error.code(), 146, "{error}");
        assert!(
            error.message().starts_with(name) && error.message().ends_with("memory limit of 8 MiB"),
            "{error}"
        );
    }
}

#[test]
fn a_value_that_grows_without_bound_is_refused() {
    let repeated = |step: &str, times| {
        format!(
            "{{$set: {{v: {{$reduce: {{input: {{$range: [0, {times}]}}, initialValue: '$a', in: {step}}}}}}}}}"
        )
    };
    let doubling = "{$set: {a: {x: '$a', y: '$a'}}},".repeat(60);
    let cases = [
        (repeated("['$$value', '$$value']", 60), 146),
        (repeated("{l: '$$value', r: '$$value'}", 60), 146),
        (repeated("['$$value']", 100_000), 15),
        (
            repeated(
                "{$setField: {input: {}, field: 'f', value: '$$value'}}",
                100_000,
            ),
            15,
        ),
        (
            "{$set: {r: {$range: [0, 100000]}}}, {$set: {v: {$map: {input: '$r', in: '$r'}}}}"
                .to_owned(),
            146,
        ),
        (doubling, 146),
        (
            format!("{{$set: {{'{}b': ['$b']}}}},", "b.".repeat(150)).repeat(20),
            15,
        ),
    ];
    for (stages, code) in cases {
        let pipeline = format!("[{{$documents: [{{a: 1}}, {{a: 2}}]}}, {stages}]");
        let error = run(
            &engine(2, 8).memory_limit(8 << 20),
            &pipeline,
            &Catalog::new(),
            &Arena::new(),
        )
        .unwrap_err();
        assert_eq!(error.code(), code, "{stages}: {error}");
    }
}

#[test]
fn rows_that_make_too_much_together_are_taken_in_pieces() {
    let arena = Arena::new();
    let range = "{$range: [0, {$add: ['$i', 9000]}]}";
    let rows = "{$documents: [{i: {$range: [0, 50]}}]}, {$unwind: '$i'}";
    let total = "{$group: {_id: null, n: {$sum: '$n'}}}";
    for stages in [
        format!("{{$set: {{r: {range}}}}}, {{$set: {{n: {{$size: '$r'}}}}}}, {total}"),
        format!("{{$group: {{_id: null, n: {{$sum: {{$size: {range}}}}}}}}}"),
        format!("{{$set: {{r: {range}, n: 1}}}}, {{$unwind: '$r'}}, {total}"),
    ] {
        let results = run(
            &engine(2, 8192),
            &format!("[{rows}, {stages}]"),
            &Catalog::new(),
            &arena,
        )
        .unwrap();
        assert_same(
            &results,
            crate::inputs::parse("[{_id: null, n: 451225}]", &arena),
            &stages,
        );
    }
}

#[test]
fn a_folder_that_takes_no_files_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(2, 8)
        .memory_limit(0)
        .temp_dir(folder.path().join("absent"));
    let sort = "[{$documents: [{a: 2}, {a: 1}]}, {$sort: {a: 1}}]";
    assert!(
        run(&engine, sort, &Catalog::new(), &Arena::new())
            .unwrap_err()
            .message()
            .contains("absent")
    );
    let large = Pipeline::from_text("[{$documents: [{a: {$range: [0, 1000000]}}]}]");
    let results = engine
        .prepare(&large, &Catalog::new())
        .unwrap()
        .run()
        .unwrap();
    assert!(
        results
            .write(Format::Parquet, Vec::new())
            .unwrap_err()
            .message()
            .contains("absent")
    );
}

/// It would take hours, in batches that each take little.
const ENDLESS: &str = "[{$documents: [{a: {$range: [0, 9000]}}]}, {$unwind: '$a'},
    {$lookup: {as: 'b', pipeline: [{$documents: [{c: {$range: [0, 9000]}}]}, {$unwind: '$c'}]}}, {$unwind: '$b'},
    {$match: {$expr: {$gt: [{$size: {$range: [0, {$add: ['$a', 1]}]}}, 0]}}}, {$sort: {'b.c': 1}}, {$limit: 1}]";

#[test]
fn a_query_stops_at_its_time_limit_or_when_it_is_cancelled() {
    let engine = aggrow::Engine::new().threads(NonZeroUsize::MIN);
    let folder = tempfile::tempdir().unwrap();
    let start = |engine: &aggrow::Engine| {
        engine
            .prepare(&Pipeline::from_text(ENDLESS), &Catalog::new())?
            .run()
    };
    // On a busy machine the time may be up before the query has started.
    let hurried = start(&engine.clone().timeout(std::time::Duration::from_millis(30)));
    let saved =
        hurried.and_then(|results| results.save(Format::Bson, folder.path().join("out.bson")));
    assert_eq!(saved.unwrap_err().code(), 50);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);

    let results = start(&engine).unwrap();
    let canceller = results.canceller();
    let waiting = std::thread::spawn(|| results.write(Format::Json, Vec::new()));
    canceller.cancel();
    assert_eq!(waiting.join().unwrap().unwrap_err().code(), 11601);
}

#[test]
fn a_file_that_shrinks_while_it_is_read_is_an_error() {
    struct Shrinking(std::path::PathBuf);
    impl std::io::Write for Shrinking {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            std::fs::write(&self.0, "").map(|()| bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let catalog = crate::harness::catalog_of(
        folder.path(),
        "long.jsonl",
        "{\"a\": 1}\n".repeat(9000).as_bytes(),
    );
    let results = engine(2, 8)
        .prepare(&Pipeline::from_text("[]"), &catalog)
        .unwrap()
        .run()
        .unwrap();
    let error = results
        .write(Format::Json, Shrinking(folder.path().join("long.jsonl")))
        .unwrap_err();
    assert!(
        error
            .message()
            .contains("long.jsonl: the file became shorter"),
        "{error}"
    );
}
