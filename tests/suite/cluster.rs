//! Jobs for several processes, whose tasks run here one after another. Their answers must be those of one process.

mod splits;

use std::fs;
use std::path::Path;

use aggrow::{Catalog, Engine, Format, Pipeline, Query};
use aggrow_engine::PreparedQuery;
use aggrow_engine::cluster::{Job, Layout, ShuffleBlock, Step, TaskInputs, Worker};
use aggrow_value::text::JsonMode;
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use crate::fuzz::pipelines::Generator;
use crate::harness::{assert_same, catalog_of, converted, decoded, engine, run, to_bson, to_json};
use crate::inputs::parse;
use crate::messy;

#[derive(Debug)]
pub struct RoundReport {
    name: &'static str,
    /// The bytes that each task has sent.
    sent: Vec<u64>,
}

type Rounds = Vec<RoundReport>;

pub fn layout(slots: usize, partition_bytes: u64) -> Layout {
    Layout {
        slots,
        threads: 1,
        memory: None,
        partition_bytes,
        dataset_sizes: None,
        stays_partitioned: false,
    }
}

fn joined(blocks: &[ShuffleBlock], indexes: &[usize]) -> ShuffleBlock {
    assert!(indexes.iter().all(|&index| blocks[index].bytes() > 0));
    ShuffleBlock::from_batches(
        &indexes
            .iter()
            .flat_map(|&index| blocks[index].clone().into_batches())
            .map(Result::unwrap)
            .collect::<Vec<_>>(),
    )
    .unwrap()
}

/// Runs the tasks, and gives the query for the rest.
fn rest(query: &Query, layout: Layout, rounds: &mut Rounds) -> aggrow::Result<Query> {
    let mut job = Job::new(query, layout)?;
    let mut held = Vec::new();
    let engine = Engine::new();
    let description = job.description()?;
    loop {
        let (round, is_last) = match job.step()? {
            Step::Run(round) => (round, false),
            Step::Stream(round) => (round, true),
            Step::Merge(inputs) => return Ok(job.merge([Some(joined(&held, &inputs))].into_iter())),
            Step::Done(_) => unreachable!("no partitions were asked for"),
            Step::Alone => return Ok(query.clone()),
        };
        let mut blocks = Vec::new();
        let mut sent = Vec::new();
        for task in round.tasks {
            let inputs = TaskInputs {
                dataset: None,
                shuffled: joined(&held, &task.inputs),
                broadcasts: round.broadcasts.clone(),
            };
            let output = Worker::new(&engine, &description)?.run(&task.spec, inputs)?;
            sent.push(job.note(&output.report)?);
            blocks.extend(output.blocks);
        }
        rounds.push(RoundReport {
            name: round.name,
            sent,
        });
        if is_last {
            return Ok(job.merge(blocks.into_iter().map(Some)));
        }
        held = blocks;
    }
}

pub fn run_as_job<'a>(
    engine: &Engine,
    pipeline: &str,
    catalog: &Catalog,
    layout: Layout,
    arena: &'a Arena,
) -> aggrow::Result<(Vec<Value<'a>>, Rounds)> {
    let query = engine.prepare(&Pipeline::from_text(pipeline), catalog)?;
    let mut bytes = Vec::new();
    let mut rounds = Vec::new();
    let outcome = rest(&query, layout, &mut rounds)
        .and_then(|rest| rest.run()?.write(Format::Bson, &mut bytes));
    outcome.inspect_err(|error| assert_ne!(error.code(), 1, "{pipeline}: {error}"))?;
    Ok((decoded(&bytes, arena), rounds))
}

#[track_caller]
fn check(engine: &Engine, pipeline: &str, catalog: &Catalog, layout: Layout) -> Rounds {
    let arena = Arena::new();
    match (
        run_as_job(engine, pipeline, catalog, layout, &arena),
        run(engine, pipeline, catalog, &arena),
    ) {
        (Ok((actual, rounds)), Ok(expected)) => {
            assert_same(&actual, &expected, pipeline);
            rounds
        }
        (Err(_), Err(_)) => Vec::new(),
        (actual, expected) => panic!(
            "{pipeline}\ngives {:?}\ninstead of {:?}",
            actual.err(),
            expected.err()
        ),
    }
}

fn names(rounds: &Rounds) -> Vec<&str> {
    rounds.iter().map(|round| round.name).collect()
}

/// The documents in files of several formats, and again as the collection `other`.
fn files(folder: &Path, documents: &[Value<'_>]) -> Catalog {
    let mut catalog = Catalog::new();
    let own = folder.join("own");
    fs::create_dir(&own).unwrap();
    for (number, some) in documents.chunks(documents.len().div_ceil(5)).enumerate() {
        let (ending, bytes) = match number % 3 {
            0 => ("bson", to_bson(some)),
            1 => ("json", to_json(some, JsonMode::Canonical)),
            _ => (
                "parquet",
                converted(
                    &engine(1, 64),
                    &catalog_of(folder, "t.bson", &to_bson(some)),
                    Format::Parquet,
                ),
            ),
        };
        fs::write(own.join(format!("{number}.{ending}")), bytes).unwrap();
    }
    catalog.add_input(&own).unwrap();
    catalog.add_collection("other", own.join("0.bson")).unwrap();
    catalog
}

#[test]
fn random_pipelines_give_what_one_process_gives() {
    let seeds = std::env::var("AGGROW_CLUSTER_SEEDS").map_or(6, |count| count.parse().unwrap());
    let mut seen = Vec::new();
    for seed in 0..seeds {
        let folder = tempfile::tempdir().unwrap();
        let arena = Arena::new();
        let mut rng = Rng::with_seed(seed);
        let catalog = files(folder.path(), &messy::documents(&mut rng, 300, &arena));
        let mut generator = Generator(rng.fork());
        for _ in 0..40 {
            let pipeline = format!("db.c.aggregate([{}])", generator.stages().join(", "));
            let engine = engine(2, [3, 64][rng.usize(..2)]).optimize(rng.u8(..5) > 0);
            let engine = if rng.u8(..5) == 0 {
                engine.memory_limit(0)
            } else {
                engine
            };
            let layout = Layout {
                threads: rng.usize(1..3),
                ..layout(rng.usize(2..5), [3000, 6000, 1 << 20][rng.usize(..3)])
            };
            seen.extend(
                check(&engine, &pipeline, &catalog, layout)
                    .into_iter()
                    .map(|round| round.name),
            );
        }
    }
    assert!(
        ["scan", "group", "partition", "sort"]
            .iter()
            .all(|name| seen.contains(name))
    );
}

#[test]
fn each_stage_is_shuffled_in_its_way() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let catalog = files(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(1), 600, &arena),
    );
    let group = "{$group: {_id: '$rising', n: {$sum: 1}, all: {$push: '$b'}}}";
    let window = "sortBy: {b: 1}, output: {r: {$documentNumber: {}}}";
    let lookup = "{$lookup: {from: 'other', localField: 'rising', foreignField: '_id', as: 'j', pipeline: [{$project: {o: '$o.d'}}]}}";
    for (pipeline, expected) in [
        (
            "{$sort: {b: -1}}, {$skip: 7}, {$limit: 90}".to_owned(),
            "scan",
        ),
        ("{$sort: {b: -1}}".to_owned(), "scan partition sort"),
        (
            "{$match: {_id: {$gt: 300}}}, {$sort: {b: -1}}".to_owned(),
            "scan partition sort",
        ),
        (group.to_owned(), "scan group partition sort"),
        (format!("{group}, {{$limit: 40}}"), "scan group"),
        (
            format!("{group}, {{$unwind: '$all'}}, {{$sort: {{n: 1}}}}, {{$limit: 50}}"),
            "scan group",
        ),
        (
            format!(
                "{group}, {{$group: {{_id: '$n', last: {{$lastN: {{n: 4, input: '$_id'}}}}}}}}"
            ),
            "scan group group",
        ),
        (
            format!("{group}, {{$group: {{_id: '$n', all: {{$push: '$_id'}}}}}}"),
            "scan group partition sort group",
        ),
        (
            format!("{{$setWindowFields: {{partitionBy: '$g', {window}}}}}, {{$count: 'n'}}"),
            "scan partition sort",
        ),
        (
            format!(
                "{{$setWindowFields: {{partitionBy: '$rising', {window}}}}}, {{$match: {{r: 1}}}}"
            ),
            "scan partition sort",
        ),
        (
            format!("{lookup}, {{$sort: {{j: 1}}}}"),
            "scan partition sort",
        ),
        // This collection is too large to broadcast, so the caller does the rest.
        (
            format!(
                "{group}, {{$lookup: {{from: 'c', localField: '_id', foreignField: 'g', as: 'j'}}}}, {{$sort: {{n: 1}}}}"
            ),
            "scan group",
        ),
        (
            "{$match: {$sampleRate: 1}}, {$set: {r: {$lt: [{$rand: {}}, 2]}}}, {$sort: {b: 1}}"
                .to_owned(),
            "scan",
        ),
    ] {
        let rounds = check(
            &engine(2, 64),
            &format!("db.c.aggregate([{pipeline}])"),
            &catalog,
            layout(3, 4000),
        );
        assert_eq!(names(&rounds).join(" "), expected, "{pipeline}");
        assert!(
            rounds.iter().take(2).all(|round| round.sent.len() > 1),
            "{pipeline}: {rounds:?}"
        );
    }
}

#[test]
fn groups_that_one_task_sends_whole_reach_the_reducers_of_their_buckets() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let key = |id: i32| {
        if id < 1000 {
            format!("{}.0", id % 7 * 100)
        } else {
            (id % 700).to_string()
        }
    };
    let line = |id: i32| {
        format!(
            "{:<30}\n",
            format!("{{\"g\": {}, \"v\": {}}}", key(id), id % 3)
        )
    };
    let catalog = catalog_of(
        folder.path(),
        "a.jsonl",
        String::from_iter((0..3000).map(line)).as_bytes(),
    );
    let group = "{$group: {_id: '$g', n: {$sum: '$v'}, last: {$last: '$v'}}}";
    for pipeline in [
        format!("[{group}]"),
        format!("[{{$sort: {{v: -1}}}}, {group}]"),
    ] {
        let rounds = check(&engine(2, 64), &pipeline, &catalog, layout(3, 32_000));
        assert_eq!(names(&rounds)[..2], ["scan", "group"], "{pipeline}");
        assert!(
            20 * rounds[0].sent[0] < rounds[0].sent[2] && rounds[1].sent.len() == 3,
            "{rounds:?}"
        );
    }
    let (groups, _) = run_as_job(
        &engine(2, 64),
        &format!("[{group}]"),
        &catalog,
        layout(3, 32_000),
        &arena,
    )
    .unwrap();
    assert_same(
        &groups[..1],
        parse("[{_id: 0.0, n: 145, last: 1}]", &arena),
        group,
    );
}

#[test]
fn a_deep_page_has_its_ties_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let catalog = files(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(4), 3000, &arena),
    );
    for (by, skip) in [
        ("g: 1", 60),
        ("g: -1, b: 1", 400),
        ("rising: -1", 150),
        ("absent: 1", 1100),
        ("b: 1", 2995),
    ] {
        let pipeline =
            format!("[{{$set: {{x: 1}}}}, {{$sort: {{{by}}}}}, {{$skip: {skip}}}, {{$limit: 20}}]");
        for threads in [1, 2] {
            let rounds = check(
                &engine(2, 16),
                &pipeline,
                &catalog,
                Layout {
                    threads,
                    ..layout(2, 1 << 30)
                },
            );
            assert_eq!(names(&rounds), ["scan"], "{pipeline}");
        }
    }
}

#[test]
fn deviations_merged_objects_and_unions_merge_across_tasks() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let catalog = files(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(1), 600, &arena),
    );
    for key in ["'$g'", "'$rising'"] {
        let pipeline = format!(
            "db.c.aggregate([{{$group: {{_id: {key}, spread: {{$stdDevSamp: '$_id'}}, merged: {{$mergeObjects: '$$ROOT'}},
                union: {{$setUnion: {{$cond: [{{$isArray: '$a'}}, '$a', []]}}}}}}}},
                {{$set: {{spread: {{$round: ['$spread', 6]}}}}}}])"
        );
        check(&engine(2, 64), &pipeline, &catalog, layout(3, 4000));
    }
}

#[test]
fn a_task_that_saw_only_nulls_does_not_shorten_a_group() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let value = |id: i32| {
        if id < 8 {
            id.to_string()
        } else {
            "null".to_owned()
        }
    };
    let line = |id: i32| format!("{{\"g\": {}, \"v\": {}}}\n", id % 2, value(id));
    let catalog = catalog_of(
        folder.path(),
        "a.jsonl",
        String::from_iter((0..4000).map(line)).as_bytes(),
    );
    let pipeline = "[{$group: {_id: '$g', most: {$maxN: {n: 3, input: '$v'}}}}]";
    for slots in [2, 3, 12] {
        let (groups, _) = run_as_job(
            &engine(2, 64),
            pipeline,
            &catalog,
            layout(slots, 6000),
            &arena,
        )
        .unwrap();
        assert_same(
            &groups,
            parse(
                "[{_id: 0, most: [6, 4, 2]}, {_id: 1, most: [7, 5, 3]}]",
                &arena,
            ),
            pipeline,
        );
    }
}

#[test]
fn many_ties_spread_over_the_ranges() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let catalog = files(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(2), 900, &arena),
    );
    let rounds = check(
        &engine(2, 64),
        "[{$sort: {absent: 1}}]",
        &catalog,
        layout(4, 10_000),
    );
    let sent = &rounds[2].sent;
    assert!(
        sent.iter().all(|bytes| 3 * bytes < sent.iter().sum()),
        "{sent:?}"
    );
}

#[test]
fn errors_count_where_they_would_in_one_process() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let lines: String = (0..400)
        .map(|id| {
            if id == 300 {
                "{\"_id\": ?}\n".to_owned()
            } else {
                format!("{{\"_id\": {id}}}\n")
            }
        })
        .collect();
    let catalog = catalog_of(folder.path(), "a.jsonl", lines.as_bytes());
    let engine = engine(2, 8);
    let divided = "{$match: {$expr: {$divide: [1, {$subtract: ['$_id', 200]}]}}}";
    for (pipeline, fails) in [
        ("[{$limit: 290}]".to_owned(), false),
        ("[{$limit: 310}]".to_owned(), true),
        ("[{$sort: {_id: -1}}]".to_owned(), true),
        (format!("[{divided}, {{$limit: 200}}]"), false),
        (format!("[{divided}, {{$limit: 201}}]"), true),
        (format!("[{divided}, {{$count: 'n'}}]"), true),
    ] {
        let actual = run_as_job(&engine, &pipeline, &catalog, layout(3, 500), &arena)
            .map(|(documents, _)| documents.len());
        let expected = run(&engine, &pipeline, &catalog, &arena).map(|documents| documents.len());
        assert_eq!(expected.is_err(), fails, "{pipeline}");
        assert_eq!(
            actual.map_err(|error| error.to_string()),
            expected.map_err(|error| error.to_string())
        );
    }
}

#[test]
fn all_tasks_see_one_time_and_one_random_variable() {
    let folder = tempfile::tempdir().unwrap();
    let arena = Arena::new();
    let catalog = files(
        folder.path(),
        &messy::documents(&mut Rng::with_seed(3), 300, &arena),
    );
    let pipeline =
        "db.c.aggregate([{$group: {_id: ['$$NOW', new Date(), '$$r']}}], {let: {r: {$rand: {}}}})";
    let (groups, rounds) =
        run_as_job(&engine(2, 64), pipeline, &catalog, layout(8, 2000), &arena).unwrap();
    assert_eq!((groups.len(), rounds[0].sent.len() >= 8), (1, true));
}

#[test]
fn a_file_that_changes_size_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let catalog = catalog_of(folder.path(), "a.json", b"{}");
    let query = Engine::new()
        .prepare(&Pipeline::from_text("[]"), &catalog)
        .unwrap();
    let mut job = Job::new(
        &query,
        Layout {
            stays_partitioned: true,
            ..layout(1, 100)
        },
    )
    .unwrap();
    let Step::Run(round) = job.step().unwrap() else {
        panic!("there is no round")
    };
    fs::write(folder.path().join("a.json"), "{}{}").unwrap();
    let worker = Worker::new(&Engine::new(), &job.description().unwrap()).unwrap();
    let error = worker
        .run(&round.tasks[0].spec, TaskInputs::default())
        .unwrap_err();
    assert!(
        error
            .message()
            .ends_with("a.json: it had 2 bytes when the query began, and has 4 here"),
        "{error}"
    );
}

#[test]
fn explain_shows_the_fragments() {
    let pipeline = "[{$lookup: {from: 'o', localField: 'a', foreignField: 'b', as: 'j'}}, {$sortByCount: '$j.c'},
        {$setWindowFields: {partitionBy: '$count', output: {n: {$count: {}}}}}, {$facet: {first: [{$limit: 1}]}}]";
    let query = Engine::new()
        .prepare(&Pipeline::from_text(pipeline), &Catalog::new())
        .unwrap();
    insta::assert_snapshot!(PreparedQuery::of(&query).explain_fragments());
}
