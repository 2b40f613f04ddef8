//! The models on collections that cross the release thresholds, with default batches, with spilling, and as a job for
//! several processes.

use std::process::Command;

use aggrow::{Catalog, Pipeline};
use aggrow_column::Threshold;
use aggrow_value::{Arena, Value};
use fastrand::Rng;

use super::{Order, Subject, as_parquet, stages};
use crate::cluster::{layout, run_as_job};
use crate::harness::{assert_same, engine, run};
use crate::messy::{self, Tidy, TidyColumn};

/// The largest threshold on rows is 262,144: two megabytes of numbers, which several threads then copy.
const ROWS: i32 = 270_000;

/// Thresholds belong to a process. If this one's are shrunken, it runs the calling test in another, and says so.
fn has_run_elsewhere() -> bool {
    if !Threshold::are_shrunken() {
        return false;
    }
    assert!(std::env::var_os("AGGROW_THRESHOLDS").is_none());
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("AGGROW_THRESHOLDS", "release")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && said.contains(" 1 passed;"),
        "{said}"
    );
    true
}

fn check<const MEMORY_LIMIT: usize>(
    rng: &mut Rng,
    catalog: &Catalog,
    pipeline: &str,
    expected: &[Value<'_>],
) {
    let usual = engine(rng.usize(2..=4), 8192);
    for engine in [usual.clone(), usual.clone().memory_limit(MEMORY_LIMIT)] {
        let arena = Arena::new();
        let actual = run(&engine, pipeline, catalog, &arena).unwrap();
        assert_same(&actual, expected, &format!("{pipeline} under {engine:?}"));
    }
    let arena = Arena::new();
    let layout = layout([2, 12][rng.usize(..2)], 16 << 20);
    let (actual, _) = run_as_job(&usual, pipeline, catalog, layout, &arena).unwrap();
    assert_same(&actual, expected, &format!("{pipeline} as a job"));
}

fn check_models(rng: &mut Rng, subject: &Subject<'_>) {
    stages::sort(rng, subject);
    stages::grouped_heaps(rng, subject);
    stages::accumulators(rng, subject);
    stages::query(rng, subject);
    stages::join(rng, subject);
}

/// A check with that limit would prove nothing about spilling if these documents fitted.
fn assert_spills(catalog: &Catalog, memory_limit: usize, pipeline: &str) {
    let engine = engine(2, 8192).memory_limit(memory_limit);
    let query = engine
        .prepare(&Pipeline::from_text(pipeline), catalog)
        .unwrap();
    let report = query.run().unwrap().analyze().unwrap();
    assert!(
        report.contains(" spilled") && !report.contains("nothing spilled"),
        "{pipeline}\n{report}"
    );
}

fn column(kind: Tidy, bound: i32) -> TidyColumn {
    TidyColumn {
        kind,
        bound,
        start: 0,
    }
}

/// Above 32,768 groups, their heaps are filled a block of groups at a time.
#[test]
fn mixed_types_in_many_groups() {
    if has_run_elsewhere() {
        return;
    }
    let rng = &mut Rng::with_seed(1);
    let arena = &Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let documents = &messy::grouped_documents(rng, ROWS, 40_000, arena);
    let catalog = &messy::catalog(folder.path(), documents);
    let check = check::<{ 8 << 20 }>;
    check_models(
        rng,
        &Subject {
            catalog,
            documents,
            arena,
            check,
        },
    );
}

/// Each group has more than the 65,536 matches that a join puts in one batch, and than the 131,072 ties that one thread
/// of a sort breaks alone.
#[test]
fn typed_parquet_columns_in_two_groups() {
    if has_run_elsewhere() {
        return;
    }
    let rng = &mut Rng::with_seed(2);
    let arena = &Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let columns = [
        column(Tidy::Int, 1),
        column(Tidy::Double, 100_000),
        column(Tidy::String, 5000),
        column(Tidy::Date, 30),
    ];
    let documents = &messy::documents_of(rng, ROWS, columns, arena);
    let catalog = &as_parquet(folder.path(), &messy::catalog(folder.path(), documents));
    const MEMORY_LIMIT: usize = 4 << 20;
    for stage in [
        "{$sort: {a: 1}}",
        "{$group: {_id: '$g', all: {$push: '$a'}, set: {$addToSet: '$b'}}}",
        "{$limit: 1}, {$lookup: {from: 'messy', localField: 'g', foreignField: 'g', as: 'j'}}, {$unwind: '$j'}",
    ] {
        assert_spills(catalog, MEMORY_LIMIT, &format!("[{stage}]"));
    }
    let check = check::<MEMORY_LIMIT>;
    check_models(
        rng,
        &Subject {
            catalog,
            documents,
            arena,
            check,
        },
    );

    let order = Order(vec![("g", true), ("b", false), ("a", true)]);
    check(
        rng,
        catalog,
        &format!("[{{$sort: {}}}]", order.text()),
        &order.sorted(documents),
    );
}

/// Group keys lie on both sides of the four million that index an array, and strings share more than the 256 bytes that
/// the radix sort follows.
#[test]
fn sparse_integers_and_long_strings() {
    if has_run_elsewhere() {
        return;
    }
    let rng = &mut Rng::with_seed(3);
    let arena = &Arena::new();
    let folder = tempfile::tempdir().unwrap();
    let long = TidyColumn {
        start: 400,
        ..column(Tidy::String, 5000)
    };
    let columns = [column(Tidy::Int, 8_000_000), long, long, long];
    let documents = &messy::documents_of(rng, 20_000, columns, arena);
    let catalog = &messy::catalog(folder.path(), documents);
    // That array alone takes 16 MiB.
    let check = check::<{ 48 << 20 }>;
    check_models(
        rng,
        &Subject {
            catalog,
            documents,
            arena,
            check,
        },
    );
}

/// The arrays of one batch would take 64 MiB, and an expression may make 32.
#[test]
fn expressions_that_make_too_much_for_one_batch() {
    if has_run_elsewhere() {
        return;
    }
    let pipeline = "[{$documents: [{i: {$range: [0, 4000]}}]}, {$unwind: '$i'},
        {$project: {n: {$size: {$range: [0, {$add: ['$i', 2000]}]}}}}]";
    let arena = Arena::new();
    let expected: Vec<_> = (2000..6000)
        .map(|n| Value::object(&arena, [("n", Value::Int(n))]))
        .collect();
    let actual = run(&engine(2, 8192), pipeline, &Catalog::new(), &arena).unwrap();
    assert_same(&actual, &expected, pipeline);
}
